//! Analyses and transformations of the IR, which prepare a function to run as a gang of lanes.
//!
//! Lanes *diverge* when a branch sends them different ways. They stay in their vectors, and a mask records which lanes
//! are *pending* at each basic block. The earliest basic block with pending lanes always runs next, so lanes
//! *reconverge* where their paths join, whether or not the control flow is structured.
//!
//! In this module, "block" means a basic block.

mod block_order;
mod constants;
mod divergence;
mod liveness;
mod reroute;
mod sections;
mod uniformity;

pub(crate) use block_order::order_blocks;
pub(crate) use constants::propagate_constants;
pub(crate) use divergence::{Divergence, leaves_code, next_candidates};
pub(crate) use sections::Sections;
pub(crate) use uniformity::{AffineOp, Uniformity};
