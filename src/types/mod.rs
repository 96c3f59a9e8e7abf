//! Plain descriptions that every other layer shares.

pub mod access;
pub mod format;
pub mod info;
pub mod launch;
pub mod object;
pub mod region;
pub mod sampling;
pub mod transport;
