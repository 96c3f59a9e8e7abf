//! GL objects known only by name, which glow, egui or the user's own code owns.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::twin::{ImageAdapter, Twin, Twinnable};
use crate::bounds::whole_elements;
use crate::error::Result;
use crate::gl::{Context, Namespace, without_twin};
use crate::host::assert_element;
use crate::resource::{Adapter, Shareable, Shared, Texels};
use crate::transport::Preserve;
use crate::types::object::Object;

/// Names a GL buffer of `T`s that cugl does not own and never deletes.
///
/// ```no_run
/// use cugl::{Backend, Cpu, RawBuffer, RawContext, WriteDiscard};
/// # fn get_proc_address(_: &std::ffi::CStr) -> *const std::ffi::c_void { std::ptr::null() }
/// # let name = 1;
///
/// // SAFETY: the loader is the current context's, which outlives everything here.
/// let device = Cpu::new(&unsafe { RawContext::new(get_proc_address) }?)?;
/// // SAFETY: nothing else uses the buffer while it is mapped.
/// let mut buffer = device.share(unsafe { RawBuffer::<f32>::new(name) })?;
/// buffer.map(WriteDiscard)?.view().fill(1.0)?;
///
/// buffer.unregister()?;
/// // The owner calls glBufferData.
/// buffer.reshare()?;
///
/// drop(buffer);
/// // The owner calls glDeleteBuffers.
/// # Ok::<(), cugl::Error>(())
/// ```
#[derive(Debug)]
pub struct RawBuffer<T> {
    name: u32,
    element: PhantomData<*const T>,
}

impl<T: Pod> RawBuffer<T> {
    /// Names a buffer in the context of the backend that will share it.
    ///
    /// # Safety
    /// While the buffer is mapped, OpenGL and other backends do not use, change or delete it. If the owner gives it new
    /// storage, [`reshare`](Shared::reshare) is called before the next map: cugl notices a new size or format, but not
    /// new storage that looks the same.
    pub unsafe fn new(name: u32) -> Self {
        Self { name, element: PhantomData }
    }

    /// The GL name.
    pub fn name(&self) -> u32 {
        self.name
    }
}

impl<T: Pod> Adapter for RawBuffer<T> {
    const PRESERVE: Preserve = Preserve::Storage;

    fn describe(&self, gl: &Context) -> Result<Object> {
        assert_element::<T>();
        let object = gl.enter()?.describe_raw(Namespace::Buffer, self.name)?;
        whole_elements::<T>(&format_args!("buffer {}", self.name), 0, 0, object.storage.bytes())?;
        Ok(object)
    }
}

impl<T: Pod> Shareable for RawBuffer<T> {
    type Content = [T];
}

/// Names a GL texture or renderbuffer that cugl does not own and never deletes. OpenGL is asked for its target, format,
/// size and levels, of which those that make a complete chain are shared.
///
/// ```no_run
/// use cugl::{Backend, RawImage, Twin};
/// # let device = cugl::Cpu::new(&cugl::Headless::new()?)?;
/// # let (color, depth) = (1, 2);
///
/// // SAFETY: nothing else uses the images while they are mapped.
/// let color = device.share(unsafe { RawImage::texture(color) })?;
/// let depth = device.share(Twin(unsafe { RawImage::renderbuffer(depth) }))?;
/// # Ok::<(), cugl::Error>(())
/// ```
#[derive(Debug)]
pub struct RawImage {
    name: u32,
    namespace: Namespace,
    not_send: PhantomData<*const ()>,
}

impl RawImage {
    /// Names a 2D, 2D array, 3D, cube map or rectangle texture, or a multisampled one for a [`Twin`].
    ///
    /// The direct transport refuses a texture that has a bindless handle, or is a view that starts
    /// past the first level or layer of another. A [`Twin`] shares those on every transport.
    ///
    /// # Safety
    /// As for [`RawBuffer::new`]. Any `glTexImage*` call gives a texture new storage.
    pub unsafe fn texture(name: u32) -> Self {
        Self { name, namespace: Namespace::Texture, not_send: PhantomData }
    }

    /// Names a renderbuffer.
    ///
    /// # Safety
    /// As for [`RawBuffer::new`].
    pub unsafe fn renderbuffer(name: u32) -> Self {
        Self { name, namespace: Namespace::Renderbuffer, not_send: PhantomData }
    }

    /// The GL name.
    pub fn name(&self) -> u32 {
        self.name
    }
}

impl Adapter for RawImage {
    const PRESERVE: Preserve = Preserve::Storage;

    fn describe(&self, gl: &Context) -> Result<Object> {
        without_twin(self.describe_image(gl)?)
    }
}

impl ImageAdapter for RawImage {
    const PRESERVE: Preserve = Preserve::Storage;

    fn describe_image(&self, gl: &Context) -> Result<Object> {
        gl.enter()?.describe_raw(self.namespace, self.name)
    }
}

impl Twinnable for RawImage {}

impl Shareable for RawImage {
    type Content = Texels;
}

/// A [`RawBuffer`], a [`RawImage`] or a [`Twin`] of one.
pub trait RawName: Shareable {}

impl<T: Pod> RawName for RawBuffer<T> {}

impl RawName for RawImage {}

impl RawName for Twin<RawImage> {}

impl<G: RawName, B> Shared<G, B> {
    /// Lets go of a raw name, so that its owner can give it new storage or delete it. NVIDIA's OpenGL refuses new
    /// storage for a texture that is registered. Until [`reshare`](Self::reshare), maps fail and the backend
    /// does not list the resource.
    pub fn unregister(&mut self) -> Result<()> {
        self.resource.unregister()
    }

    /// Registers a raw name again, as it is now. The resource keeps its identity and settings, and a host mirror is
    /// resized. After an error it is unregistered.
    pub fn reshare(&mut self) -> Result<()> {
        self.rebind()
    }
}
