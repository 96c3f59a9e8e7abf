//! Creates the glium buffers and images that a backend's constructors return.

use std::rc::Rc;

use glium::buffer::{Buffer, BufferMode, BufferType};

use super::resize::{Resizable, Size};
use super::{Adapter, Shared, Texels};
use crate::backend::BackendState;
use crate::bounds::bytes_of;
use crate::error::{Error, Result};
use crate::gl::Context;
use crate::host::assert_element;
use crate::transport::Preserve;
use crate::types::format::Format;

pub(crate) trait CreateImage: Adapter + Sized {
    /// Creates an uninitialised image with up to `levels` mip levels.
    fn create(gl: &Context, format: Format, size: [u32; 3], levels: u32) -> Result<Self>;
}

/// A glium texture or renderbuffer type, which [`Backend::texture`](crate::Backend::texture) can create.
pub trait Texture: Resizable<Content = Texels> + CreateImage {}

impl<G: Resizable<Content = Texels> + CreateImage> Texture for G {}

/// The largest buffer that glium can create. It checks a new buffer's size through a 32-bit query.
pub(crate) const MAX_BUFFER_BYTES: usize = i32::MAX as usize;

/// Creates an uninitialised glium buffer of `len` elements.
pub(crate) fn allocate_buffer<T: Copy>(gl: &Context, len: usize, mode: BufferMode) -> Result<Buffer<[T]>> {
    assert_element::<T>();
    let bytes = bytes_of::<T>(len)?;
    if bytes > MAX_BUFFER_BYTES {
        return Err(Error::TooLarge { what: "a glium buffer's size in bytes", asked: bytes, limit: MAX_BUFFER_BYTES });
    }
    let glium = gl.glium()?;
    let create = || Buffer::empty_array(glium, BufferType::ArrayBuffer, len, mode);
    let created = gl.enter()?.checked("create a buffer", bytes, create)?;
    created.map_err(|_| Error::OutOfMemory { memory: "OpenGL", bytes })
}

impl<G: Texture, B> Shared<G, B> {
    pub(crate) fn new_image(state: &Rc<BackendState>, format: Format, size: G::Size, levels: u32) -> Result<Self> {
        if levels == 0 {
            return Err(Error::invalid("a texture cannot have 0 mip levels", "ask for 1 or more"));
        }
        let image = G::create(state.gl()?, format, size.sides().map(|side| side as u32), levels)?;
        let shared = Self::new(state, image, Preserve::Nothing).map_err(|(error, _)| error)?;
        Ok(Self { levels, ..shared })
    }
}
