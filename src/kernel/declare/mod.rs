//! Declaring: the `kernels!` macro, and the data that it generates to describe kernels and variables to cugl.
//!
//! A *declaration* is the Rust side's account of a set of kernels: their names and the types of their parameters. The
//! `check` module compares it with the PTX.

#[allow(missing_docs)]
mod declaration;
#[allow(missing_docs)]
mod fields;
mod include;
mod macros;
mod members;

pub(crate) use declaration::Signature;
pub use declaration::{Declaration, Form, Item, Parameter, VariableType};
pub use fields::{Fields, Parts, TypeProbe, WithFields, WithoutFields};
pub(crate) use fields::{RustType, number_named};
pub use members::{Bits, Bool, Pointer, Unaligned};
