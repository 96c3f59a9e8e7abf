//! Creates compatibility contexts with WGL, on Windows.

use std::ffi::{CStr, c_void};
use std::sync::LazyLock;

use cugl::Headless;
use glium::glutin::{api::wgl::display::Display, prelude::*};
use raw_window_handle::WindowsDisplayHandle;
use windows_sys::Win32::Graphics::Gdi::HDC;
use windows_sys::Win32::Graphics::OpenGL::{
    HGLRC, wglDeleteContext, wglGetCurrentContext, wglGetCurrentDC, wglMakeCurrent,
};

pub const API: &str = "WGL";

const MAJOR_VERSION: i32 = 0x2091;
const MINOR_VERSION: i32 = 0x2092;
const PROFILE_MASK: i32 = 0x9126;
const COMPATIBILITY_PROFILE: i32 = 2;

/// Looks up a function of the current context.
pub fn address(name: &CStr) -> *const c_void {
    static DISPLAY: LazyLock<Display> =
        // SAFETY: no window is passed.
        LazyLock::new(|| unsafe { Display::new(WindowsDisplayHandle::new().into(), None) }.unwrap());
    DISPLAY.get_proc_address(name)
}

/// The handle of this thread's current context, or 0.
pub fn current() -> HGLRC {
    // SAFETY: it has no preconditions.
    unsafe { wglGetCurrentContext() }
}

/// A second context on the hidden window of a `Headless`.
pub struct Plain {
    context: HGLRC,
    surface: HDC,
    _window: Headless,
}

impl Plain {
    pub fn new(profile: super::Profile) -> Self {
        assert_eq!(profile, super::Profile::Compatibility);
        let window = Headless::new().unwrap();
        let attributes = [MAJOR_VERSION, 4, MINOR_VERSION, 5, PROFILE_MASK, COMPATIBILITY_PROFILE, 0];
        // SAFETY: the new `Headless` is current, the types are the function's, and the attributes end with 0.
        let (surface, context) = unsafe {
            let surface = wglGetCurrentDC();
            (surface, call!(wglCreateContextAttribsARB(surface, 0isize, attributes.as_ptr()) -> HGLRC))
        };
        assert_ne!(context, 0, "{}", std::io::Error::last_os_error());
        Self { context, surface, _window: window }
    }

    pub fn is_bound(&self) -> bool {
        self.context == current()
    }

    pub fn bind(&self) {
        // SAFETY: both handles last as long as this value.
        assert_ne!(unsafe { wglMakeCurrent(self.surface, self.context) }, 0);
    }
}

impl Drop for Plain {
    fn drop(&mut self) {
        // SAFETY: the context is this value's own, and is current on no other thread.
        assert_ne!(unsafe { wglDeleteContext(self.context) }, 0);
    }
}
