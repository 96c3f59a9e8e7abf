//! Shares GL objects by their *raw names*, the integers from `glGen*` or `glCreate*`. The app owns these objects.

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

/// A GL buffer of `T`s that the app owns, identified by its name (the integer from `glGenBuffers`).
///
/// Use it to share a buffer that glium did not create, such as one from glow or from your own GL calls. Pass it to
/// [`Backend::share`](crate::Backend::share), and map the result like any other resource. The buffer must already have
/// storage, and its size must be a whole number of `T`s.
///
/// cugl never deletes the buffer or replaces its storage. Before the app does either, it calls
/// [`unregister`](Shared::unregister) or drops the resource. After giving the buffer new storage, it calls
/// [`reshare`](Shared::reshare).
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
    /// Wraps the name of a buffer in the context of the backend that will share it. The name is checked when it is
    /// shared.
    ///
    /// # Safety
    /// - While the buffer is mapped, OpenGL and other backends must not use, change or delete it.
    /// - If the app gives the buffer new storage, it must call [`reshare`](Shared::reshare) before the next map. cugl
    ///   notices a new size or format, but not new storage that looks the same.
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

/// A GL texture or renderbuffer that the app owns, identified by its name (the integer from `glGenTextures` or
/// `glGenRenderbuffers`).
///
/// Use it to share an image that glium did not create, such as one from glow or egui. Pass it to
/// [`Backend::share`](crate::Backend::share), wrapped in a [`Twin`] if CUDA cannot use its format. cugl queries OpenGL
/// for the image's target, format and size, and shares the mip levels that form a complete chain.
///
/// cugl never deletes the image or replaces its storage. Before the app does either, it calls
/// [`unregister`](Shared::unregister) or drops the resource. After giving the image new storage, it calls
/// [`reshare`](Shared::reshare).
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
    /// Wraps the name of a 2D, 2D array, 3D, cube map or rectangle texture. A multisampled texture needs a [`Twin`].
    ///
    /// The [direct transport](crate::Transport::Direct) rejects a texture that has a bindless handle, and a texture
    /// view that starts past the first level or layer of its original. A [`Twin`] can share those on every transport.
    ///
    /// # Safety
    /// As for [`RawBuffer::new`]. Any `glTexImage*` call gives a texture new storage.
    pub unsafe fn texture(name: u32) -> Self {
        Self { name, namespace: Namespace::Texture, not_send: PhantomData }
    }

    /// Wraps the name of a renderbuffer.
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

/// A GL object that the app owns and shares by name: a [`RawBuffer`], a [`RawImage`] or a [`Twin`] of a `RawImage`.
///
/// Resources of these types have the methods [`unregister`](Shared::unregister) and [`reshare`](Shared::reshare).
pub trait RawName: Shareable {}

impl<T: Pod> RawName for RawBuffer<T> {}

impl RawName for RawImage {}

impl RawName for Twin<RawImage> {}

impl<G: RawName, B> Shared<G, B> {
    /// Releases the backend's hold on the GL object, so that the app can give it new storage or delete it. NVIDIA's
    /// OpenGL refuses new storage for a texture that is registered with CUDA.
    ///
    /// Until [`reshare`](Self::reshare) is called, maps fail with [`Error::Unregistered`](crate::Error::Unregistered),
    /// and the backend does not list the resource.
    ///
    /// # Errors
    /// [`Error::WrongContext`](crate::Error::WrongContext) if no context of the backend's share group is current.
    pub fn unregister(&mut self) -> Result<()> {
        self.resource.unregister()
    }

    /// Registers the GL object again, with the size and format that it has now. The resource keeps its identity and
    /// settings, and its host mirror, if it has one, is resized.
    ///
    /// # Errors
    /// As for [`unregister`](Self::unregister) and [`Backend::share`](crate::Backend::share). If the object cannot be
    /// shared again, the resource is left unregistered.
    pub fn reshare(&mut self) -> Result<()> {
        self.rebind()
    }
}
