//! Draws arrays and video frames into RGBA images.
//!
//! [`View::show`](crate::View::show) and [`show_planes`] do the drawing. A *sample* is one channel of one pixel of the
//! array, and may be of any [`Showable`] type. An [`ArrayLayout`] says where the samples are, and a [`Style`] says how
//! their values become colours.
//!
//! ```
//! use cugl::show::{ColorMap, Showable};
//! use cugl::{Auto, Backend, Format, Headless, ReadOnly, Style, WriteDiscard};
//!
//! fn colors(device: &Auto, row: &[impl Showable]) -> cugl::Result<Vec<[u8; 4]>> {
//!     let style = Style::new().auto_range().color_map(ColorMap::from_fn(|at| [(255.0 * at) as u8, 0, 0, 255]));
//!     let mut picture = device.texture::<glium::Texture2d>(Format::Rgba8, (row.len() as u32, 1))?;
//!     let mut samples = device.buffer_from_slice(row)?;
//!     samples.map(ReadOnly)?.view().show([row.len(), 1], &mut picture.map(WriteDiscard)?.view(), &style)?;
//!     picture.map(ReadOnly)?.view().to_vec()
//! }
//!
//! assert_eq!(colors(&Auto::new(&Headless::new()?)?, &[-7i16, 40])?, [[0, 0, 0, 255], [255, 0, 0, 255]]);
//! # Ok::<(), cugl::Error>(())
//! ```

mod cpu;
mod draw;
mod job;
mod kernels;
pub(crate) mod layout;
mod sample;
pub(crate) mod style;
pub(crate) mod video;

#[cfg(any(feature = "dlpack", feature = "viewer"))]
pub(crate) use draw::draw;
pub use draw::show_planes;
pub(crate) use job::FoundRange;
use job::Job;
pub(crate) use layout::{Addressing, ArrayLayout};
#[cfg(feature = "viewer")]
pub(crate) use sample::HasSampleType;
pub(crate) use sample::SampleType;
pub use sample::Showable;
pub use style::ColorMap;
pub(crate) use style::Style;
#[cfg(feature = "viewer")]
pub(crate) use style::ValueRange;
use video::YCbCr;
