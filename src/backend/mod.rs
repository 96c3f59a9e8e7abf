//! The GL contexts that a [`Backend`](crate::Backend) can be created from, and descriptions of its GPU and transport.
//!
//! ```
//! use cugl::backend::GlContext;
//! use cugl::{Auto, Backend};
//!
//! fn describe(gl: &impl GlContext) -> cugl::Result<String> {
//!     Ok(match Auto::new(gl)?.cuda() {
//!         Some(cuda) => format!("{}, {}", cuda.device().name, cuda.transport().kind),
//!         None => "no GPU".into(),
//!     })
//! }
//!
//! println!("{}", describe(&cugl::Headless::new()?)?);
//! # Ok::<(), cugl::Error>(())
//! ```

pub(crate) mod auto;
pub(crate) mod cpu;
pub(crate) mod cuda;
mod state;

pub(crate) use auto::Auto;
pub(crate) use cpu::Cpu;
pub(crate) use cuda::Cuda;
pub(crate) use state::{BackendState, Graphics, HasState, TrackedResource};

pub use crate::gl::GlContext;
pub use crate::types::transport::{DeviceInfo, TransportInfo};
