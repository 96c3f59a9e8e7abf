//! The arrays that a [`Viewer`](crate::Viewer) accepts, and the input events that it reports.
//!
//! ```
//! use cugl::{Viewer, viewer::ViewerInput};
//!
//! fn photograph(array: &impl ViewerInput, size: [usize; 2], path: &std::path::Path) -> cugl::Result<()> {
//!     let mut viewer = Viewer::off_screen()?;
//!     viewer.show(array, size)?;
//!     viewer.save(path)
//! }
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("ramp.png");
//! photograph(&[0f32, 1.0, 2.0, 3.0], [2, 2], &path)?;
//! # assert!(path.is_file());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The caller's thread only copies the array. The windows, their GL contexts and all drawing belong to a separate
//! *render thread*. A window therefore stays responsive however long the caller computes, and never blocks the caller.

mod camera;
mod canvas;
mod event;
mod exit;
pub(crate) mod handle;
mod input;
mod mailbox;
mod threads;
mod window;

pub use event::{Button, Event};
pub use input::ViewerInput;
