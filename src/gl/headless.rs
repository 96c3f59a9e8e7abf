//! An OpenGL context with no window, on EGL's device platform.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::sync::{Mutex, PoisonError};
use std::{fmt, rc::Rc};

use glium::backend::{Backend, Context, Facade};
use glium::debug::DebugCallbackBehavior;
use glutin::api::egl::{context::PossiblyCurrentContext, device::Device, display::Display};
use glutin::config::{Api, ConfigSurfaceTypes, ConfigTemplateBuilder};
use glutin::context::{ContextApi, ContextAttributesBuilder, GlProfile, Version};
use glutin::display::GetGlDisplay;
use glutin::prelude::*;

use crate::error::{Error, Result};

/// A glium [`Facade`] that needs no window or display server. Draw into textures and read them back.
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
    display: Display,
}

fn failed(cause: impl fmt::Display) -> Error {
    Error::Headless { cause: cause.to_string() }
}

fn egl_devices() -> Result<Vec<Device>> {
    Ok(Device::query_devices().map_err(failed)?.collect())
}

fn is_nvidia(device: &Device) -> bool {
    device.extensions().contains("EGL_NV_device_cuda")
}

/// Displays stay open for good: terminating one would take down the contexts of other threads with it.
fn display_of(index: usize, device: &Device) -> Result<Display> {
    static OPEN: Mutex<BTreeMap<usize, Display>> = Mutex::new(BTreeMap::new());
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(display) = open.get(&index) {
        return Ok(display.clone());
    }
    // SAFETY: no native display is passed.
    let display = unsafe { Display::with_device(device, None) }.map_err(failed)?;
    Ok(open.entry(index).or_insert(display).clone())
}

impl Headless {
    /// Opens the first device that works, trying NVIDIA's before any other.
    pub fn new() -> Result<Self> {
        let mut devices: Vec<_> = egl_devices()?.into_iter().enumerate().collect();
        devices.sort_by_key(|(_, device)| !is_nvidia(device));
        let mut first_error = None;
        for (index, device) in devices {
            match Self::open(index, &device) {
                Ok(headless) => return Ok(headless),
                Err(error) => first_error.get_or_insert(error),
            };
        }
        Err(first_error.unwrap_or_else(|| failed("EGL lists no device")))
    }

    /// Opens the device at `index` in [`devices`](Self::devices). CUDA numbers its devices independently.
    pub fn with_device(index: usize) -> Result<Self> {
        let devices = egl_devices()?;
        Self::open(index, devices.get(index).ok_or(Error::NoSuchDevice { api: "EGL", index, count: devices.len() })?)
    }

    /// Describes each EGL device.
    pub fn devices() -> Result<Vec<String>> {
        let describe = |device: &Device| match (device.name(), device.drm_device_node_path()) {
            (Some(name), _) => name.to_owned(),
            _ if is_nvidia(device) => "NVIDIA GPU".to_owned(),
            (None, Some(node)) => node.display().to_string(),
            (None, None) => "software renderer".to_owned(),
        };
        Ok(egl_devices()?.iter().map(describe).collect())
    }

    /// The address of a GL function, or null, for loaders such as glow's.
    pub fn get_proc_address(&self, name: &CStr) -> *const c_void {
        self.display.get_proc_address(name)
    }

    fn open(index: usize, device: &Device) -> Result<Self> {
        let display = display_of(index, device)?;
        let template =
            ConfigTemplateBuilder::new().with_api(Api::OPENGL).with_surface_type(ConfigSurfaceTypes::empty()).build();
        // NVIDIA gives exactly the version asked for, so 4.5 is tried before the oldest that can work.
        let attributes = ContextAttributesBuilder::new()
            .with_context_api(ContextApi::OpenGl(Some(Version::new(3, 3))))
            .with_profile(GlProfile::Core);
        let newest = attributes.clone().with_context_api(ContextApi::OpenGl(Some(Version::new(4, 5))));
        // SAFETY: neither the template nor the attributes hold a native window.
        let context = unsafe {
            let config = display.find_configs(template).map_err(failed)?.next().ok_or_else(|| failed("no config"))?;
            display
                .create_context(&config, &newest.build(None))
                .or_else(|_| display.create_context(&config, &attributes.build(None)))
        };
        let backend = Surfaceless(context.map_err(failed)?.make_current_surfaceless().map_err(failed)?);
        // SAFETY: glium is told to check that the context is current before each use.
        let context = unsafe { Context::new(backend, true, DebugCallbackBehavior::Ignore) }.map_err(failed)?;
        Ok(Self { context, display })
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

struct Surfaceless(PossiblyCurrentContext);

// SAFETY: each method answers for the one EGL context inside.
unsafe impl Backend for Surfaceless {
    fn swap_buffers(&self) -> Result<(), glium::SwapBuffersError> {
        Ok(())
    }

    unsafe fn get_proc_address(&self, name: &str) -> *const c_void {
        CString::new(name).map_or(std::ptr::null(), |name| self.0.display().get_proc_address(&name))
    }

    fn get_framebuffer_dimensions(&self) -> (u32, u32) {
        (0, 0)
    }

    fn resize(&self, _: (u32, u32)) {}

    fn is_current(&self) -> bool {
        self.0.is_current()
    }

    unsafe fn make_current(&self) {
        // glium has no way to hear of a failure, and carrying on would send its calls to another context.
        self.0.make_current_surfaceless().expect("EGL cannot switch contexts on a thread where a GLX one is current");
    }
}

impl Drop for Surfaceless {
    fn drop(&mut self) {
        // EGL keeps a context alive for as long as it is current.
        if self.0.is_current()
            && let Err(error) = self.0.make_not_current_in_place()
        {
            failed(error).log("closing a headless context");
        }
    }
}
