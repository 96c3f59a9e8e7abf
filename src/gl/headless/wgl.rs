//! Creates headless contexts on Windows. WGL cannot create a context without a window, so each has a hidden one.

use std::ffi::{CStr, c_void};
use std::sync::{Mutex, PoisonError};
use std::{io, num::NonZeroU32, ptr};

use glutin::api::wgl::{context::PossiblyCurrentContext, display::Display, surface::Surface};
use glutin::config::ConfigTemplateBuilder;
use glutin::prelude::*;
use glutin::surface::{SurfaceAttributesBuilder, WindowSurface};
use raw_window_handle::WindowsDisplayHandle;
use windows_sys::Win32::Graphics::OpenGL::{wglGetCurrentContext, wglGetCurrentDC, wglMakeCurrent};

use super::{create_core_context, headless_error, window::HiddenWindow};
use crate::error::Result;
use crate::gl::platform::WindowSystem;

pub const API: &str = "WGL";
pub const CANNOT_SWITCH: &str = "WGL could not make a headless context current";

/// The GPU that Windows chooses for this program.
pub struct Device;

pub fn devices() -> Result<Vec<Device>> {
    Ok(vec![Device])
}

/// The process's one display. It is created once, because glutin makes a trial window and context for each display.
fn display(window: &HiddenWindow) -> Result<Display> {
    static OPEN: Mutex<Option<Display>> = Mutex::new(None);
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(display) = &*open {
        return Ok(display.clone());
    }
    // SAFETY: the window exists and its handle names its module. The display keeps neither.
    let display =
        unsafe { Display::new(WindowsDisplayHandle::new().into(), Some(window.handle())) }.map_err(headless_error)?;
    Ok(open.insert(display).clone())
}

impl Device {
    /// Always false, because WGL does not report the vendor until there is a context.
    pub fn is_nvidia(&self) -> bool {
        false
    }

    pub fn describe(&self) -> String {
        "the GPU that Windows chooses for this program".to_owned()
    }

    /// Makes a context, and leaves it current.
    pub fn open(&self) -> Result<NativeContext> {
        let window = HiddenWindow::new().map_err(|error| headless_error(format!("no hidden window ({error})")))?;
        let display = display(&window)?;
        let handle = window.handle();
        let template = ConfigTemplateBuilder::new().compatible_with_native_window(handle).build();
        // SAFETY: the window outlives the config, the context and the surface, here and in `NativeContext`.
        let config = unsafe { display.find_configs(template) }.map_err(headless_error)?.next();
        let config = config.ok_or_else(|| headless_error("no pixel format"))?;
        // SAFETY: the window outlives the context.
        let context =
            create_core_context(|builder| unsafe { display.create_context(&config, &builder.build(Some(handle))) })?;
        let one_pixel =
            SurfaceAttributesBuilder::<WindowSurface>::new().build(handle, NonZeroU32::MIN, NonZeroU32::MIN);
        // SAFETY: the window outlives the surface.
        let surface = unsafe { display.create_window_surface(&config, &one_pixel) }.map_err(headless_error)?;
        Ok(NativeContext { context: context.make_current(&surface).map_err(headless_error)?, surface, _window: window })
    }
}

/// A context with its window.
///
/// The fields must be dropped in this order. WGL releases a current context when it deletes it.
pub struct NativeContext {
    context: PossiblyCurrentContext,
    surface: Surface<WindowSurface>,
    _window: HiddenWindow,
}

impl NativeContext {
    /// WGL looks functions up for the current context only, so this context is made current during the call.
    pub fn get_proc_address(&self, name: &CStr) -> *const c_void {
        let look_up = || match (WindowSystem::current(), name.to_str()) {
            (Some((system, _)), Ok(name)) => system.function(name),
            _ => ptr::null(),
        };
        if self.is_current() {
            return look_up();
        }
        // SAFETY: these have no preconditions.
        let (surface, context) = unsafe { (wglGetCurrentDC(), wglGetCurrentContext()) };
        let address = self.make_current().map_or(ptr::null(), |()| look_up());
        // SAFETY: the pair was current on this thread a moment ago, or is null, which leaves no context current.
        if unsafe { wglMakeCurrent(surface, context) } == 0 {
            headless_error(io::Error::last_os_error()).log("restoring the current context");
        }
        address
    }

    pub fn is_current(&self) -> bool {
        self.context.is_current()
    }

    pub fn make_current(&self) -> glutin::error::Result<()> {
        self.context.make_current(&self.surface)
    }
}

#[cfg(test)]
mod tests {
    use glium::backend::Facade;
    use windows_sys::Win32::Foundation::HWND;
    use windows_sys::Win32::Graphics::Gdi::WindowFromDC;
    use windows_sys::Win32::UI::WindowsAndMessaging::{
        IsWindow, IsWindowVisible, SMTO_BLOCK, SendMessageTimeoutW, WM_CLOSE,
    };

    use super::*;
    use crate::Headless;

    fn current_window() -> HWND {
        // SAFETY: neither has preconditions.
        unsafe { WindowFromDC(wglGetCurrentDC()) }
    }

    fn exists(window: HWND) -> bool {
        // SAFETY: `IsWindow` accepts any handle.
        unsafe { IsWindow(window) != 0 }
    }

    #[test]
    fn the_window_is_hidden_and_ends_with_the_last_user_of_the_context() {
        let context = Headless::new().unwrap().get_context().clone();
        let window = current_window();
        // SAFETY: `IsWindowVisible` accepts any handle.
        assert!(exists(window) && unsafe { IsWindowVisible(window) } == 0);
        drop(context);
        assert!(!exists(window) && WindowSystem::current().is_none());
    }

    #[test]
    fn the_window_answers_while_its_user_is_busy_and_cannot_be_closed() {
        let _gl = Headless::new().unwrap();
        let window = current_window();
        // SAFETY: the message has no parameters, and its result may go nowhere.
        let close = move || unsafe { SendMessageTimeoutW(window, WM_CLOSE, 0, 0, SMTO_BLOCK, 30_000, ptr::null_mut()) };
        assert_ne!(std::thread::spawn(close).join().unwrap(), 0);
        assert!(exists(window));
    }
}
