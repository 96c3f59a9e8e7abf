//! Creates headless contexts on EGL's device platform, where a context needs no surface.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::sync::{Mutex, PoisonError};

use glutin::api::egl::{context::PossiblyCurrentContext, device, display::Display};
use glutin::config::{Api, ConfigSurfaceTypes, ConfigTemplateBuilder};
use glutin::display::GetGlDisplay;
use glutin::prelude::*;

use super::{create_core_context, headless_error};
use crate::error::Result;

pub const API: &str = "EGL";
pub const CANNOT_SWITCH: &str = "EGL cannot make its context current beside a GLX one on the same thread, or, on \
    NVIDIA's driver, beside one that was current first on another. For the latter, set __GLVND_DISALLOW_PATCHING=1";

pub struct Device {
    index: usize,
    egl: device::Device,
}

pub fn devices() -> Result<Vec<Device>> {
    let devices = device::Device::query_devices().map_err(headless_error)?;
    Ok(devices.enumerate().map(|(index, egl)| Device { index, egl }).collect())
}

impl Device {
    pub fn is_nvidia(&self) -> bool {
        self.egl.extensions().contains("EGL_NV_device_cuda")
    }

    pub fn describe(&self) -> String {
        match (self.egl.name(), self.egl.drm_device_node_path()) {
            (Some(name), _) => name.to_owned(),
            _ if self.is_nvidia() => "NVIDIA GPU".to_owned(),
            (None, Some(node)) => node.display().to_string(),
            (None, None) => "software renderer".to_owned(),
        }
    }

    /// Makes a context, and leaves it current.
    pub fn open(&self) -> Result<NativeContext> {
        let display = self.display()?;
        let template =
            ConfigTemplateBuilder::new().with_api(Api::OPENGL).with_surface_type(ConfigSurfaceTypes::empty()).build();
        // SAFETY: the template holds no native window.
        let config = unsafe { display.find_configs(template) }.map_err(headless_error)?.next();
        let config = config.ok_or_else(|| headless_error("no config"))?;
        // SAFETY: the attributes hold no native window.
        let context =
            create_core_context(|attributes| unsafe { display.create_context(&config, &attributes.build(None)) })?;
        let context = NativeContext(context.treat_as_possibly_current());
        context.make_current()?;
        Ok(context)
    }

    /// The device's display. Displays are never terminated, because that would destroy other threads' contexts too.
    fn display(&self) -> Result<Display> {
        static OPEN: Mutex<BTreeMap<usize, Display>> = Mutex::new(BTreeMap::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(display) = open.get(&self.index) {
            return Ok(display.clone());
        }
        // SAFETY: no native display is passed.
        let display = unsafe { Display::with_device(&self.egl, None) }.map_err(headless_error)?;
        Ok(open.entry(self.index).or_insert(display).clone())
    }
}

pub struct NativeContext(PossiblyCurrentContext);

impl NativeContext {
    pub fn get_proc_address(&self, name: &CStr) -> *const c_void {
        self.0.display().get_proc_address(name)
    }

    pub fn is_current(&self) -> bool {
        self.0.is_current()
    }

    pub fn make_current(&self) -> Result<()> {
        self.0.make_current_surfaceless().map_err(headless_error)?;
        // libglvnd can fail without setting an error code, which glutin takes for success.
        if self.is_current() { Ok(()) } else { Err(headless_error(CANNOT_SWITCH)) }
    }
}

impl Drop for NativeContext {
    fn drop(&mut self) {
        // EGL keeps a context alive for as long as it is current.
        if self.0.is_current()
            && let Err(error) = self.0.make_not_current_in_place()
        {
            headless_error(error).log("closing a headless context");
        }
    }
}
