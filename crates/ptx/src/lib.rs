//! Parses PTX, and describes the C++ types of its kernels.
//!
//! - [`read`] parses a module's declarations into a [`Ptx`]: its kernels, device functions and variables. It skips
//!   function bodies and initializers, and keeps a [`Reader`] at the start of each.
//! - [`code`] has the syntax of those bodies and initializers, which [`Reader::statements`] and [`Reader::initializer`]
//!   parse on demand.
//! - [`description`] has what PTX itself lacks: the C++ names, types and layouts of kernel parameters and variables.
//! - [`link`] makes one module from the PTX of several source files.
//! - [`guard`] rewrites a kernel so that it checks each of its accesses.
//! - [`cooperative`] prepares kernels that synchronise their whole grid.
//! - [`fault`] has the words for a kernel's mistakes, and [`source_line`] finds their lines in the CUDA source.
//!
//! This crate is a part of cugl, and its interface may change in any release. Depend on `cugl` and `cugl-build`
//! instead.

#![warn(missing_docs)]

pub mod code;
pub mod cooperative;
mod declarations;
pub mod description;
mod expression;
pub mod fault;
pub mod guard;
pub mod link;
mod module;
mod reader;
mod source;

pub use declarations::{read, why_not_ptx};
pub use module::{Class, Function, Ptx, RequiredDimensions, Space, Value, Variable};
pub use reader::{Reader, line_at};
pub use source::{SourceLine, keep_user_lines, source_line};

/// The result of parsing PTX.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The text is not valid PTX.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the PTX cannot be read at line {line}: {problem}")]
pub struct Error {
    /// The line of the PTX, counted from 1.
    pub line: usize,
    /// A phrase that says what is wrong.
    pub problem: String,
}
