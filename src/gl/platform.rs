//! Queries the window system (EGL, GLX or WGL) for what glium does not expose: the current context, the current display
//! and the addresses of GL functions. The libraries are loaded at run time.

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::{io, ptr, thread};

use libloading::Library;

/// The file name of a window system's library, and the names of the functions that cugl needs from it.
struct LibraryNames {
    library: &'static str,
    current: &'static str,
    lookup: &'static str,
    /// The function that returns the current display, a function that queries a string from a display, and the integer
    /// argument for that query.
    query: Option<(&'static str, &'static str, c_int)>,
}

const EGL_VENDOR: c_int = 0x3053;
const FIRST_SCREEN: c_int = 0;

const NAMES: [LibraryNames; 3] = [
    LibraryNames {
        library: "libEGL.so.1",
        current: "eglGetCurrentContext",
        lookup: "eglGetProcAddress",
        query: Some(("eglGetCurrentDisplay", "eglQueryString", EGL_VENDOR)),
    },
    LibraryNames {
        library: "libGL.so.1",
        current: "glXGetCurrentContext",
        lookup: "glXGetProcAddressARB",
        query: Some(("glXGetCurrentDisplay", "glXQueryExtensionsString", FIRST_SCREEN)),
    },
    LibraryNames { library: "opengl32.dll", current: "wglGetCurrentContext", lookup: "wglGetProcAddress", query: None },
];

type GetCurrent = unsafe extern "system" fn() -> *const c_void;
type QueryString = unsafe extern "system" fn(*const c_void, c_int) -> *const c_char;

/// A window system's library and its functions, as [`LibraryNames`] describes them.
pub(super) struct WindowSystem {
    current: GetCurrent,
    lookup: unsafe extern "system" fn(*const c_char) -> *const c_void,
    query: Option<(GetCurrent, QueryString, c_int)>,
    library: Library,
}

impl WindowSystem {
    fn open(names: LibraryNames) -> Option<Self> {
        // Windows would search the working directory for the other systems' libraries, and any file there could have
        // the name.
        if names.library.ends_with(".dll") != cfg!(windows) {
            return None;
        }
        // SAFETY: these are the system's GL libraries and the functions' documented signatures. The library is kept
        // beside the pointers.
        unsafe {
            let library = Library::new(names.library).ok()?;
            let current = *library.get(names.current.as_bytes()).ok()?;
            let lookup = *library.get(names.lookup.as_bytes()).ok()?;
            let query = names.query.and_then(|(display, query, what)| {
                Some((*library.get(display.as_bytes()).ok()?, *library.get(query.as_bytes()).ok()?, what))
            });
            Some(Self { current, lookup, query, library })
        }
    }

    /// The window system that has a context current on this thread, and that context's handle.
    pub fn current() -> Option<(&'static Self, usize)> {
        static OPENED: [OnceLock<Option<WindowSystem>>; 3] = [const { OnceLock::new() }; 3];
        OPENED.iter().zip(NAMES).find_map(|(cell, names)| {
            let system = cell.get_or_init(|| Self::open(names)).as_ref()?;
            // SAFETY: the function has no preconditions.
            let handle = unsafe { (system.current)() }.addr();
            if handle == 0 { None } else { Some((system, handle)) }
        })
    }

    /// Makes one harmless call into the current display's driver from a short-lived thread, and waits for the thread.
    /// [`write_order`](super::write_order) explains why.
    pub fn query_from_another_thread(&self) -> io::Result<()> {
        let Some((current_display, query, what)) = self.query else { return Ok(()) };
        // SAFETY: the function has no preconditions.
        let display = unsafe { current_display() }.expose_provenance();
        if display != 0 {
            // SAFETY: the display stays valid, because it has a context current on this thread, which blocks until the
            // other thread has ended.
            let ask = move || _ = unsafe { query(ptr::with_exposed_provenance(display), what) };
            // The thread has nothing that can panic.
            _ = thread::Builder::new().spawn(ask)?.join();
        }
        Ok(())
    }

    /// The address of the GL function `name`, or null.
    pub fn function(&self, name: &str) -> *const c_void {
        let Ok(name) = CString::new(name) else { return ptr::null() };
        // SAFETY: the name is a C string, and the symbol is only taken as an address.
        unsafe {
            match (self.lookup)(name.as_ptr()) {
                // `wglGetProcAddress` does not return the functions of OpenGL 1.1, which the library exports itself.
                // Some WGL drivers also return 1, 2, 3 or -1 for a missing function, rather than null.
                missing if matches!(missing.addr(), 0..=3 | usize::MAX) => {
                    self.library.get(name.as_bytes()).map_or(ptr::null(), |symbol| *symbol)
                }
                found => found,
            }
        }
    }
}

/// The handle of this thread's current context, or 0.
pub(super) fn current_handle() -> usize {
    WindowSystem::current().map_or(0, |(_, handle)| handle)
}
