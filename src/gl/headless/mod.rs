//! [`Headless`], an OpenGL context with nothing on screen. It uses EGL's device platform, or a hidden window on
//! Windows.

#[cfg(not(windows))]
mod egl;
#[cfg(windows)]
mod wgl;
#[cfg(windows)]
mod window;

use std::ffi::{CStr, CString, c_void};
use std::{fmt, rc::Rc};

use glium::backend::{Backend, Context, Facade};
use glium::debug::DebugCallbackBehavior;
use glutin::context::{ContextApi, ContextAttributesBuilder, GlProfile, Version};

use crate::error::{Cause, Error, Result};
#[cfg(not(windows))]
use egl as native;
#[cfg(windows)]
use wgl as native;

/// An OpenGL context that needs no window or display server, for tests, servers and off-screen rendering.
///
/// It is a glium [`Facade`], so it goes wherever a window's `Display` would: pass it to glium's constructors, and to a
/// backend's, such as [`Auto::new`](crate::Auto::new). There is no screen to draw to, so draw into textures and read
/// them back. Clones refer to the same context.
///
/// On Linux it needs EGL, from NVIDIA's driver or from Mesa, whose software renderer works without a GPU. On Windows it
/// has a hidden window, and a thread that handles the window's messages. Both end with the context.
///
/// ```
/// let gl = cugl::Headless::new()?;
/// let buffer = glium::uniforms::UniformBuffer::new(&gl, 7u32)?;
/// assert_eq!(buffer.read()?, 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Headless {
    context: Rc<Context>,
    native: Rc<native::NativeContext>,
}

fn headless_error(cause: impl Cause) -> Error {
    let source = cause.into_source();
    Error::Headless { cause: source.to_string(), source }
}

/// Calls `create` to make a core profile context. NVIDIA's driver returns exactly the version that is requested, so
/// this tries 4.5 before 3.3, the oldest that can work.
fn create_core_context<T>(create: impl Fn(ContextAttributesBuilder) -> glutin::error::Result<T>) -> Result<T> {
    let attempt = |major, minor| {
        let api = ContextApi::OpenGl(Some(Version::new(major, minor)));
        create(ContextAttributesBuilder::new().with_context_api(api).with_profile(GlProfile::Core))
    };
    attempt(4, 5).or_else(|_| attempt(3, 3)).map_err(headless_error)
}

impl Headless {
    /// Creates a context on the first device that works, and makes it current. NVIDIA's devices are tried first. On
    /// Windows the system chooses the GPU.
    ///
    /// # Errors
    /// [`Error::Headless`] if EGL or WGL is unusable, or no device can create a context.
    pub fn new() -> Result<Self> {
        let mut devices = native::devices()?;
        devices.sort_by_key(|device| !device.is_nvidia());
        let mut first_error = None;
        for device in &devices {
            match Self::open(device) {
                Ok(headless) => return Ok(headless),
                Err(error) => first_error.get_or_insert(error),
            };
        }
        Err(first_error.unwrap_or_else(|| headless_error(format!("{} lists no device", native::API))))
    }

    /// Creates a context on the device at `index` in [`devices`](Self::devices), and makes it current. The index is not
    /// a CUDA device ordinal: CUDA numbers its devices independently.
    ///
    /// # Errors
    /// - [`Error::NoSuchDevice`] if `index` is out of bounds.
    /// - [`Error::Headless`] if the device cannot create a context.
    pub fn with_device(index: usize) -> Result<Self> {
        let devices = native::devices()?;
        Self::open(devices.get(index).ok_or(Error::NoSuchDevice { api: native::API, index, count: devices.len() })?)
    }

    /// Lists a description of each EGL device. On Windows the list has one entry, because WGL offers no choice of GPU.
    ///
    /// # Errors
    /// [`Error::Headless`] if EGL is missing or cannot list its devices.
    pub fn devices() -> Result<Vec<String>> {
        Ok(native::devices()?.iter().map(native::Device::describe).collect())
    }

    /// The address of a GL function, or null, for loaders such as glow's.
    pub fn get_proc_address(&self, name: &CStr) -> *const c_void {
        self.native.get_proc_address(name)
    }

    fn open(device: &native::Device) -> Result<Self> {
        let native = Rc::new(device.open()?);
        // SAFETY: glium is told to check that the context is current before each use.
        let context = unsafe { Context::new(Offscreen(native.clone()), true, DebugCallbackBehavior::Ignore) };
        let context = context.map_err(headless_error)?;
        if context.get_opengl_vendor_string().contains("NVIDIA") {
            super::write_order::order_buffer_writes();
        }
        Ok(Self { context, native })
    }
}

impl Facade for Headless {
    fn get_context(&self) -> &Rc<Context> {
        &self.context
    }
}

impl fmt::Debug for Headless {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Headless").field(&self.context.get_opengl_renderer_string()).finish()
    }
}

/// Adapts the native context to glium's `Backend` trait.
struct Offscreen(Rc<native::NativeContext>);

// SAFETY: every method acts on the one native context that this value keeps alive.
unsafe impl Backend for Offscreen {
    fn swap_buffers(&self) -> Result<(), glium::SwapBuffersError> {
        Ok(())
    }

    unsafe fn get_proc_address(&self, name: &str) -> *const c_void {
        CString::new(name).map_or(std::ptr::null(), |name| self.0.get_proc_address(&name))
    }

    fn get_framebuffer_dimensions(&self) -> (u32, u32) {
        (0, 0)
    }

    fn resize(&self, _: (u32, u32)) {}

    fn is_current(&self) -> bool {
        self.0.is_current()
    }

    unsafe fn make_current(&self) {
        // glium's trait cannot report a failure, and carrying on would send glium's calls to another context.
        self.0.make_current().expect(native::CANNOT_SWITCH);
    }
}
