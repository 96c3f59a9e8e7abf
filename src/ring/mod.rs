//! The producer's end of a [`Ring`](crate::Ring), which carries frames from a simulation thread to the GL thread.
//!
//! ```
//! use cugl::{Auto, Backend, Format, Headless, Ring};
//!
//! let device = Auto::new(&Headless::new()?)?;
//! let luma = device.texture::<glium::Texture2d>(Format::R8, (2, 1))?;
//! let (mut producer, mut ring) = Ring::in_order(vec![(luma, device.buffer_zeroed::<f32>(1)?)])?;
//!
//! // On any thread.
//! let mut slot = producer.begin()?;
//! let (mut luma, mut gain) = slot.view();
//! luma.copy_from_slice(&[16u8, 235])?;
//! gain.fill(1.5)?;
//! slot.publish("first")?;
//!
//! let ((_luma, gain), &name) = ring.take()?.next().unwrap();
//! assert_eq!((gain.read()?, name), (vec![1.5], "first"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The producer writes each frame into a *slot* of the backend's own memory, and the GL thread copies the frames that
//! it takes into shared resources. Nothing stays mapped across threads, and the producer can read a frame while OpenGL
//! is drawing it.

pub(crate) mod consumer;
mod frame;
mod producer;
mod slots;

pub use frame::Frame;
use frame::FrameResources;
pub use producer::{Producer, Slot};
