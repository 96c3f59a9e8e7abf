//! Creates GL contexts of each profile, and looks up OpenGL functions by name.

use std::ffi::{CString, c_void};
use std::rc::Rc;

use cugl::Headless;
use glium::backend::{Backend, Context, Facade};

/// Calls a GL, EGL or WGL function that glow lacks or restricts. The signature is inferred from the arguments' types.
macro_rules! call {
    ($name:ident($($argument:expr),*) $(-> $result:ty)?) => {{
        let address = crate::contexts::address(&std::ffi::CString::new(stringify!($name)).unwrap());
        assert!(!address.is_null(), "the driver lacks {}", stringify!($name));
        #[allow(clippy::missing_transmute_annotations)]
        let function: unsafe extern "system" fn($(call!(@ $argument)),*) $(-> $result)? = std::mem::transmute(address);
        function($($argument),*)
    }};
    (@ $argument:expr) => { _ };
}

#[cfg_attr(not(windows), path = "egl.rs")]
#[cfg_attr(windows, path = "wgl.rs")]
mod native;

pub use native::{API, Plain, address, current};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Core,
    /// The profile that an app gets by default.
    Compatibility,
    Es,
}

pub struct Gl(Rc<Context>);

impl Gl {
    pub fn new(profile: Profile) -> Self {
        if profile == Profile::Core {
            return Self(Headless::new().unwrap().get_context().clone());
        }
        let context = native::Plain::new(profile);
        // SAFETY: glium checks that the context is current before each use.
        Self(unsafe { Context::new(context, true, glium::debug::DebugCallbackBehavior::Ignore) }.unwrap())
    }
}

impl Facade for Gl {
    fn get_context(&self) -> &Rc<Context> {
        &self.0
    }
}

// SAFETY: every method refers to the one context that the value owns.
unsafe impl Backend for native::Plain {
    fn swap_buffers(&self) -> Result<(), glium::SwapBuffersError> {
        Ok(())
    }

    unsafe fn get_proc_address(&self, name: &str) -> *const c_void {
        address(&CString::new(name).unwrap())
    }

    fn get_framebuffer_dimensions(&self) -> (u32, u32) {
        (0, 0)
    }

    fn resize(&self, _: (u32, u32)) {}

    fn is_current(&self) -> bool {
        self.is_bound()
    }

    unsafe fn make_current(&self) {
        self.bind();
    }
}
