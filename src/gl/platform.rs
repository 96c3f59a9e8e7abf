//! Asks EGL, GLX or WGL which context is current and where its functions are, since glium tells neither.

use std::ffi::{CString, c_char, c_void};
use std::sync::OnceLock;

use libloading::Library;

/// Each window system's library, its function for the current context, and its function loader.
const NAMES: [[&str; 3]; 3] = [
    ["libEGL.so.1", "eglGetCurrentContext", "eglGetProcAddress"],
    ["libGL.so.1", "glXGetCurrentContext", "glXGetProcAddressARB"],
    ["opengl32.dll", "wglGetCurrentContext", "wglGetProcAddress"],
];

pub(super) struct WindowSystem {
    current: unsafe extern "system" fn() -> *const c_void,
    lookup: unsafe extern "system" fn(*const c_char) -> *const c_void,
    library: Library,
}

impl WindowSystem {
    fn open([library, current, lookup]: [&str; 3]) -> Option<Self> {
        // SAFETY: these are the system's GL libraries and the functions' documented signatures. The library is kept
        // beside the pointers.
        unsafe {
            let library = Library::new(library).ok()?;
            let current = *library.get(current.as_bytes()).ok()?;
            let lookup = *library.get(lookup.as_bytes()).ok()?;
            Some(Self { current, lookup, library })
        }
    }

    /// The window system that has a context current on this thread, and that context's handle.
    pub fn current() -> Option<(&'static Self, usize)> {
        static OPENED: [OnceLock<Option<WindowSystem>>; 3] = [const { OnceLock::new() }; 3];
        OPENED.iter().zip(NAMES).find_map(|(cell, names)| {
            let system = cell.get_or_init(|| Self::open(names)).as_ref()?;
            // SAFETY: the function has no preconditions.
            let handle = unsafe { (system.current)() }.addr();
            (handle != 0).then_some((system, handle))
        })
    }

    pub fn function(&self, name: &str) -> *const c_void {
        let Ok(name) = CString::new(name) else { return std::ptr::null() };
        // SAFETY: the name is a C string, and the symbol is only taken as an address.
        unsafe {
            match (self.lookup)(name.as_ptr()) {
                // WGL leaves the functions of OpenGL 1.1 to the library's own exports.
                missing if missing.is_null() => self.library.get(name.as_bytes()).map_or(missing, |symbol| *symbol),
                found => found,
            }
        }
    }
}

/// The handle of this thread's current context, or 0.
pub(super) fn current_handle() -> usize {
    WindowSystem::current().map_or(0, |(_, handle)| handle)
}
