//! Creates EGL contexts of any profile and share group.

use std::ffi::{CStr, c_void};
use std::sync::LazyLock;

use glium::glutin::api::egl::{context::PossiblyCurrentContext, device::Device, display::Display};
use glium::glutin::config::{Api, ConfigSurfaceTypes, ConfigTemplateBuilder};
use glium::glutin::context::{ContextApi, ContextAttributesBuilder, GlProfile, Robustness, Version};
use glium::glutin::prelude::*;

use super::Profile;

pub const API: &str = "EGL";

/// The same display as `Headless` chooses: NVIDIA's if there is one.
static DISPLAY: LazyLock<Display> = LazyLock::new(|| {
    let mut devices: Vec<_> = Device::query_devices().unwrap().collect();
    devices.sort_by_key(|device| !device.extensions().contains("EGL_NV_device_cuda"));
    // SAFETY: no native display is passed.
    devices.iter().find_map(|device| unsafe { Display::with_device(device, None) }.ok()).unwrap()
});

/// Mesa's software renderer, whatever else the host has.
static SOFTWARE_DISPLAY: LazyLock<Display> = LazyLock::new(|| {
    let is_software = |device: &Device| device.extensions().contains("EGL_MESA_device_software");
    let device = Device::query_devices().unwrap().find(is_software).expect("this test needs Mesa's llvmpipe");
    // SAFETY: no native display is passed.
    unsafe { Display::with_device(&device, None) }.unwrap()
});

pub fn address(name: &CStr) -> *const c_void {
    DISPLAY.get_proc_address(name)
}

/// The handle of this thread's current context, or 0.
pub fn current() -> usize {
    // SAFETY: it has this signature and no preconditions.
    unsafe { call!(eglGetCurrentContext() -> usize) }
}

pub struct Plain(PossiblyCurrentContext);

impl Plain {
    pub fn new(profile: Profile) -> Self {
        Self::sharing(profile, None)
    }

    pub fn sharing(profile: Profile, with: Option<&Self>) -> Self {
        Self::on(&DISPLAY, profile, with, Robustness::NotRobust)
    }

    /// Creates a no-error context. It always uses the software renderer, because a GL error in one is undefined
    /// behaviour.
    pub fn without_errors(profile: Profile) -> Self {
        Self::on(&SOFTWARE_DISPLAY, profile, None, Robustness::NoError)
    }

    fn on(display: &Display, profile: Profile, with: Option<&Self>, robustness: Robustness) -> Self {
        let desktop = || ContextAttributesBuilder::new().with_context_api(ContextApi::OpenGl(Some(Version::new(4, 5))));
        let (api, attributes) = match profile {
            Profile::Core => (Api::OPENGL, desktop().with_profile(GlProfile::Core)),
            Profile::Compatibility => (Api::OPENGL, desktop().with_profile(GlProfile::Compatibility)),
            Profile::Es => (
                Api::GLES3,
                ContextAttributesBuilder::new().with_context_api(ContextApi::Gles(Some(Version::new(3, 1)))),
            ),
        };
        let attributes = with
            .into_iter()
            .fold(attributes.with_robustness(robustness), |attributes, other| attributes.with_sharing(&other.0));
        let template = ConfigTemplateBuilder::new().with_api(api).with_surface_type(ConfigSurfaceTypes::empty());
        // SAFETY: nothing here holds a native window.
        let context = unsafe {
            let config = display.find_configs(template.build()).unwrap().next().unwrap();
            display.create_context(&config, &attributes.build(None)).unwrap()
        };
        Self(context.make_current_surfaceless().unwrap())
    }

    pub fn is_bound(&self) -> bool {
        self.0.is_current()
    }

    pub fn bind(&self) {
        self.0.make_current_surfaceless().unwrap();
    }
}

impl Drop for Plain {
    fn drop(&mut self) {
        if self.0.is_current() {
            self.0.make_not_current_in_place().unwrap();
        }
    }
}
