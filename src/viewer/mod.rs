//! What a [`Viewer`](crate::Viewer) can show, and what it tells of its user.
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
//! The caller's thread only copies the array. The windows, their GL contexts and all drawing are on one thread of their
//! own, so that they answer however long the caller computes, and never hold it up.

mod camera;
mod event;
mod exit;
pub(crate) mod handle;
mod input;
mod mailbox;
mod picture;
mod threads;
mod window;

pub use event::{Button, Event};
pub use input::ViewerInput;
