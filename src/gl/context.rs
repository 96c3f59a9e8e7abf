//! An OpenGL context as cugl needs it: its functions, and a way to know that it is current.

use std::ffi::{CStr, CString, c_void};
use std::{fmt, ops::Deref, rc::Rc};

use glium::backend::Facade;

use super::api;
use super::platform::{WindowSystem, current_handle};
use crate::error::{Error, Result};

/// What a context older than 4.5 must offer.
const REQUIRED: [&str; 6] = [
    "GL_ARB_direct_state_access",
    "GL_ARB_buffer_storage",
    "GL_ARB_texture_storage",
    "GL_ARB_copy_image",
    "GL_ARB_clear_buffer_object",
    "GL_ARB_clear_texture",
];

pub(crate) trait Open {
    fn open(&self) -> Result<Rc<Context>>;
}

/// What a backend is made from: any glium [`Facade`], such as a window's `Display`, or a [`RawContext`].
///
/// It must be desktop OpenGL 4.5, or 3.3 with the ARB extensions `direct_state_access`, `buffer_storage`,
/// `texture_storage`, `copy_image`, `clear_buffer_object` and `clear_texture`.
///
/// When cugl opens a context on NVIDIA's OpenGL, a short-lived thread asks EGL or GLX for a string. That makes the
/// driver keep the whole process's buffer writes in order, which it otherwise does not.
pub trait GlContext: Open {}

impl<F: Facade + ?Sized> GlContext for F {}

impl<F: Facade + ?Sized> Open for F {
    fn open(&self) -> Result<Rc<Context>> {
        let glium = self.get_context();
        make_current(glium);
        let (system, _) = WindowSystem::current().ok_or(Error::NoContext)?;
        // SAFETY: the context is current and the loader is its window system's. `Owner` keeps the context alive.
        unsafe { Context::load(Owner::Glium(glium.clone()), |name| system.function(name)) }
    }
}

/// An OpenGL context that something other than glium owns: glow, egui, SDL or your own code.
///
/// A backend made from one shares [`RawBuffer`](crate::RawBuffer)s and [`RawImage`](crate::RawImage)s. It never
/// changes which context is current: while another is, its calls fail with [`Error::WrongContext`], and a resource
/// that is dropped logs that error and leaks its registration.
#[derive(Clone)]
pub struct RawContext(Rc<Context>);

impl RawContext {
    /// Adopts the context that is current on this thread.
    ///
    /// # Safety
    /// `loader` returns that context's function of the given name, or null. The context outlives this value and every
    /// backend and resource made from it.
    pub unsafe fn new(mut loader: impl FnMut(&CStr) -> *const c_void) -> Result<Self> {
        let (_, handle) = WindowSystem::current().ok_or(Error::NoContext)?;
        let load = |name: &str| CString::new(name).map_or(std::ptr::null(), |name| loader(&name));
        // SAFETY: a context is current, and the caller vouches for the loader.
        unsafe { Context::load(Owner::Foreign(handle), load) }.map(Self)
    }
}

impl GlContext for RawContext {}

impl Open for RawContext {
    fn open(&self) -> Result<Rc<Context>> {
        Ok(self.0.clone())
    }
}

impl fmt::Debug for RawContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RawContext").field(&self.0.renderer).finish()
    }
}

enum Owner {
    Glium(Rc<glium::backend::Context>),
    /// The window system's handle for the context.
    Foreign(usize),
}

pub(crate) struct Context {
    pub(super) api: api::Gl,
    owner: Owner,
    version_number: (i32, i32),
    extensions: Vec<String>,
    /// Whether shaders can write memory behind OpenGL's back, and `glMemoryBarrier` exists to order that.
    has_barriers: bool,
    pub vendor: String,
    pub renderer: String,
    pub version: String,
}

fn make_current(glium: &glium::backend::Context) {
    // SAFETY: the closure does nothing; the call leaves the context current.
    unsafe { glium.exec_in_context(|| ()) }
}

/// Makes NVIDIA's OpenGL keep writes to a buffer in order, from now on and in the whole process.
///
/// While only one thread has ever called it, driver 580 lets `glBufferSubData` overtake what is still queued for the
/// buffer: a clear, a copy, another write, or a kernel from before the unmap. A call from a second thread ends that.
fn order_buffer_writes() {
    if let Some((system, _)) = WindowSystem::current()
        && let Err(error) = system.query_from_another_thread()
    {
        log::warn!("OpenGL may reorder writes to buffers, because a thread could not be started: {error}");
    }
}

impl Context {
    /// # Safety
    /// The owner's context is current, and `loader` returns its functions.
    unsafe fn load(owner: Owner, loader: impl FnMut(&'static str) -> *const c_void) -> Result<Rc<Self>> {
        let api = api::Gl::load_with(loader);
        if !api.GetString.is_loaded() {
            return Err(Error::invalid("the loader has no glGetString", "pass the context's `get_proc_address`"));
        }
        let text = |pointer: *const u8| {
            // SAFETY: OpenGL returns null or a C string.
            let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer.cast()) });
            text.unwrap_or_default().to_string_lossy().into_owned()
        };
        // SAFETY: the context is current.
        let [vendor, renderer, version] =
            [api::VENDOR, api::RENDERER, api::VERSION].map(|name| text(unsafe { api.GetString(name) }));

        // The version string of OpenGL ES does not begin with a number.
        let mut numbers = version.split(['.', ' ']).map(|part| part.parse().unwrap_or(0));
        let version_number = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        if version_number < (3, 3) {
            return Err(Error::UnsupportedGl { version, missing: "the features of desktop OpenGL 3.3" });
        }
        let mut count = 0;
        // SAFETY: the context is current and has these functions of OpenGL 3.0; the indices are in range.
        let extensions = unsafe {
            api.GetIntegerv(api::NUM_EXTENSIONS, &mut count);
            (0..count as u32).map(|index| text(api.GetStringi(api::EXTENSIONS, index))).collect()
        };

        let mut context =
            Self { api, owner, version_number, extensions, has_barriers: false, vendor, renderer, version };
        context.has_barriers = context.version_number >= (4, 2) || context.has("GL_ARB_shader_image_load_store");
        if let Some(missing) = REQUIRED.into_iter().find(|name| context.version_number < (4, 5) && !context.has(name)) {
            return Err(Error::UnsupportedGl { version: context.version, missing });
        }
        if context.is_nvidia() {
            order_buffer_writes();
        }
        Ok(Rc::new(context))
    }

    pub(super) fn has(&self, extension: &str) -> bool {
        self.extensions.iter().any(|name| name == extension)
    }

    pub fn is_nvidia(&self) -> bool {
        self.vendor.contains("NVIDIA")
    }

    /// Makes a glium context current, or checks that a foreign one is.
    pub fn enter(&self) -> Result<Current<'_>> {
        match self.owner {
            Owner::Glium(ref glium) => make_current(glium),
            Owner::Foreign(needed) => match current_handle() {
                current if current == needed => {}
                current => return Err(Error::WrongContext { needed, current }),
            },
        }
        Ok(Current(self))
    }

    /// Checks that `activate`, which makes the context of object `name` current, leaves this one current.
    pub fn check_owner(&self, name: u32, activate: impl FnOnce()) -> Result<()> {
        self.enter()?;
        let ours = current_handle();
        activate();
        if current_handle() == ours { Ok(()) } else { Err(Error::ForeignObject { name }) }
    }

    pub fn glium(&self) -> Result<&Rc<glium::backend::Context>> {
        match &self.owner {
            Owner::Glium(glium) => Ok(glium),
            Owner::Foreign(_) => Err(Error::NeedsGlium),
        }
    }
}

/// Shows that a context is current. It is never held across a call into the user's code or another context's.
#[derive(Clone, Copy)]
pub(crate) struct Current<'a>(&'a Context);

impl Deref for Current<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.0
    }
}

impl Current<'_> {
    pub(super) fn integer(self, name: u32) -> i32 {
        let mut value = 0;
        // SAFETY: the context is current, and this module asks only for single values.
        unsafe { self.api.GetIntegerv(name, &mut value) };
        value
    }

    /// Makes what shaders wrote visible to the copies that follow.
    pub(super) fn barrier(self) {
        if self.has_barriers {
            // SAFETY: the context is current and has the function.
            unsafe { self.api.MemoryBarrier(api::ALL_BARRIER_BITS) };
        }
    }

    /// Waits for OpenGL.
    pub fn finish(self) {
        // SAFETY: the context is current.
        unsafe { self.api.Finish() };
    }

    /// Runs `work`, which needs `bytes` of memory, and turns an OpenGL error that it raises into ours.
    ///
    /// This clears the context's error flags, so it is for creating things and not for each frame.
    pub fn checked<T>(self, action: &'static str, bytes: usize, work: impl FnOnce() -> T) -> Result<T> {
        // SAFETY: the context is current.
        let errors = || (0..16).map(|_| unsafe { self.api.GetError() }).take_while(|&code| code != api::NO_ERROR);
        errors().for_each(drop);
        let value = work();
        match errors().max() {
            None => Ok(value),
            Some(api::OUT_OF_MEMORY) => Err(Error::OutOfMemory { memory: "OpenGL", bytes }),
            Some(code) => Err(Error::Gl { action, code }),
        }
    }
}
