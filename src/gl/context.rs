//! An OpenGL context as cugl needs it: its functions, and a way to know that it is current.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::ffi::{CStr, CString, c_void};
use std::rc::{Rc, Weak};
use std::{fmt, ops::Deref};

use glium::backend::Facade;

use super::es::{self, Api};
use super::group::Marker;
use super::platform::{WindowSystem, current_handle};
use super::sys;
use super::write_order::order_buffer_writes;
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

/// What cugl's own shaders need, and the state that they put aside. NVIDIA's contexts have these at any version.
const FOR_SHADERS: [&str; 11] = [
    "GL_ARB_compute_shader",
    "GL_ARB_shader_image_load_store",
    "GL_ARB_shader_image_size",
    "GL_ARB_explicit_uniform_location",
    "GL_ARB_separate_shader_objects",
    "GL_ARB_shader_subroutine",
    "GL_ARB_tessellation_shader",
    "GL_ARB_transform_feedback2",
    "GL_ARB_stencil_texturing",
    "GL_ARB_viewport_array",
    "GL_ARB_ES3_compatibility",
];

pub(crate) trait Open {
    fn open(&self) -> Result<Rc<Context>>;
}

/// What a backend is made from: any glium [`Facade`], such as a window's `Display`, or a [`RawContext`].
///
/// It must be desktop OpenGL 4.5, or 3.3 with the ARB extensions `direct_state_access`, `buffer_storage`,
/// `texture_storage`, `copy_image`, `clear_buffer_object` and `clear_texture`. Or it must be OpenGL ES 3.1 or later, with the
/// EXT extensions `buffer_storage`, `clear_texture` and, before 3.2, `copy_image`.
///
/// Opening a context on NVIDIA's OpenGL starts a short-lived thread, to keep
/// [buffer writes in order](crate::manual::architecture#the-order-of-writes).
pub trait GlContext: Open {}

impl<F: Facade + ?Sized> GlContext for F {}

impl<F: Facade + ?Sized> Open for F {
    fn open(&self) -> Result<Rc<Context>> {
        let glium = self.get_context();
        make_current(glium);
        let (system, _) = WindowSystem::current().ok_or(Error::NoContext)?;
        // SAFETY: the context is current and the loader is its window system's. `Owner` keeps the context alive.
        unsafe { Context::load(|_| Owner::Glium(glium.clone()), |name| system.function(name)) }
    }
}

/// An OpenGL context that something other than glium owns: glow, egui, SDL or your own code.
///
/// A backend made from one shares [`RawBuffer`](crate::RawBuffer)s and [`RawImage`](crate::RawImage)s. It works in
/// whichever context of that one's share group is current, and never changes which is. While none of them is, its calls
/// fail with [`Error::WrongContext`], and a resource that is dropped logs that error and leaks its registration.
#[derive(Clone)]
pub struct RawContext(Rc<Context>);

impl RawContext {
    /// Adopts the context that is current on this thread.
    ///
    /// # Safety
    /// `loader` returns that context's function of the given name, or null. Some context of its share group outlives this
    /// value and every backend and resource made from it.
    pub unsafe fn new(mut loader: impl FnMut(&CStr) -> *const c_void) -> Result<Self> {
        let (_, handle) = WindowSystem::current().ok_or(Error::NoContext)?;
        let load = |name: &str| CString::new(name).map_or(std::ptr::null(), |name| loader(&name));
        // SAFETY: a context is current, and the caller vouches for the loader.
        unsafe { Context::load(|api| Owner::Foreign(handle, Marker::new(api)), load) }.map(Self)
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
    /// The window system's handle for the first context, and what tells its share group.
    Foreign(usize, Marker),
}

/// What some of the contexts that cugl accepts have, and others lack.
#[derive(Clone, Copy)]
pub(super) struct Features {
    /// Whether shaders can write memory behind OpenGL's back, and `glMemoryBarrier` exists to order that.
    pub barriers: bool,
    /// All of [`FOR_SHADERS`].
    pub compute: bool,
    pub conditional_render: bool,
    pub cube_map_arrays: bool,
    pub debug_output: bool,
    pub depth_bounds: bool,
    pub pack_invert: bool,
    pub srgb_control: bool,
    pub statistics: bool,
    pub texture_views: bool,
    pub viewport_array: bool,
    pub window_rectangles: bool,
}

pub(crate) struct Context {
    pub(super) api: Api,
    owner: Owner,
    extensions: Vec<String>,
    pub(super) features: Features,
    /// Whether the state and formats that OpenGL 3.1 removed are still there, in the context that was entered last.
    pub(super) is_compatibility: Cell<bool>,
    /// What this context's twins copy with, for as long as there is one.
    pub(super) twin_tools: RefCell<Weak<super::twin::Tools>>,
    /// The buffers that were there before cugl could keep their writes in order.
    pub(super) early_buffers: RefCell<HashSet<u32>>,
    pub vendor: String,
    pub renderer: String,
    pub version: String,
}

fn make_current(glium: &glium::backend::Context) {
    // SAFETY: the closure does nothing; the call leaves the context current.
    unsafe { glium.exec_in_context(|| ()) }
}

impl Context {
    /// # Safety
    /// The owner's context is current, and `loader` returns its functions.
    unsafe fn load(
        owner: impl FnOnce(&sys::Gl) -> Owner,
        mut loader: impl FnMut(&str) -> *const c_void,
    ) -> Result<Rc<Self>> {
        let api = sys::Gl::load_with(&mut loader);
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
            [sys::VENDOR, sys::RENDERER, sys::VERSION].map(|name| text(unsafe { api.GetString(name) }));

        let is_es = version.starts_with("OpenGL ES");
        let mut numbers =
            version.trim_start_matches("OpenGL ES ").split(['.', ' ']).map(|part| part.parse().unwrap_or(0));
        let version_number = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        if version_number < if is_es { (3, 1) } else { (3, 3) } {
            return Err(Error::UnsupportedGl { version, missing: "the features of OpenGL 3.3 or OpenGL ES 3.1" });
        }
        // SAFETY: the context is current, and this is one value.
        let count = super::out(|value| unsafe { api.GetIntegerv(sys::NUM_EXTENSIONS, value) }) as u32;
        // SAFETY: the context is current and has this function of OpenGL 3.0; the indices are in range.
        let extensions: Vec<_> =
            (0..count).map(|index| text(unsafe { api.GetStringi(sys::EXTENSIONS, index) })).collect();
        let has = |extension: &str| extensions.iter().any(|name| name == extension);
        let since = |version, extension: &str| !is_es && version_number >= version || has(extension);
        let lacked = || REQUIRED.into_iter().find(|name| !since((4, 5), name));
        if let Some(missing) = if is_es { es::missing(version_number, has) } else { lacked() } {
            return Err(Error::UnsupportedGl { version, missing });
        }
        let features = Features {
            barriers: is_es || since((4, 2), "GL_ARB_shader_image_load_store"),
            compute: FOR_SHADERS.into_iter().all(has),
            conditional_render: since((3, 0), "GL_NV_conditional_render"),
            cube_map_arrays: since((4, 0), "GL_ARB_texture_cube_map_array"),
            debug_output: since((4, 3), "GL_KHR_debug"),
            depth_bounds: has("GL_EXT_depth_bounds_test"),
            pack_invert: has("GL_MESA_pack_invert"),
            srgb_control: since((3, 0), "GL_EXT_sRGB_write_control"),
            statistics: since((4, 6), "GL_ARB_pipeline_statistics_query"),
            texture_views: since((4, 3), "GL_ARB_texture_view")
                || has("GL_OES_texture_view")
                || has("GL_EXT_texture_view"),
            viewport_array: since((4, 1), "GL_ARB_viewport_array"),
            window_rectangles: has("GL_EXT_window_rectangles"),
        };

        let api = if is_es { Api::es(loader, has) } else { Api::desktop(api) };
        let (owner, (is_compatibility, twin_tools, early_buffers)) = (owner(&api), Default::default());
        let context = Self {
            api,
            owner,
            extensions,
            features,
            is_compatibility,
            twin_tools,
            early_buffers,
            vendor,
            renderer,
            version,
        };
        Current(&context).note_profile();
        if context.is_nvidia() {
            order_buffer_writes();
            context.early_buffers.replace(Current(&context).buffers());
        }
        Ok(Rc::new(context))
    }

    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub(super) fn has(&self, extension: &str) -> bool {
        self.extensions.iter().any(|name| name == extension)
    }

    pub fn is_nvidia(&self) -> bool {
        self.vendor.contains("NVIDIA")
    }

    /// Makes a glium context current, or checks that one of a foreign one's share group is.
    pub fn enter(&self) -> Result<Current<'_>> {
        match self.owner {
            Owner::Glium(ref glium) => make_current(glium),
            // A handle does not tell, as the first context may be gone and another have its address.
            Owner::Foreign(needed, ref marker) => match current_handle() {
                // SAFETY: a context is current.
                1.. if unsafe { marker.is_here(&self.api) } => Current(self).note_profile(),
                current => return Err(Error::WrongContext { needed, current }),
            },
        }
        Ok(Current(self))
    }

    /// Checks that `activate`, which makes the context of object `name` current, leaves this one current.
    pub fn check_owner(&self, name: u32, activate: impl FnOnce()) -> Result<()> {
        let (gl, ours) = (self.enter()?, current_handle());
        let mut is_ours = false;
        // It may call what ES lacks, and the app must not get that error.
        gl.attempt(|| {
            activate();
            is_ours = current_handle() == ours;
            self.enter().is_ok()
        });
        if is_ours { Ok(()) } else { Err(Error::ForeignObject { name }) }
    }

    pub fn glium(&self) -> Result<&Rc<glium::backend::Context>> {
        match &self.owner {
            Owner::Glium(glium) => Ok(glium),
            Owner::Foreign(..) => Err(Error::NeedsGlium),
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // With no context of the group current, these few objects go with the last of them.
        if (self.api.has_readers() || matches!(self.owner, Owner::Foreign(..)))
            && let Ok(gl) = self.enter()
        {
            gl.delete_readers();
            if let Owner::Foreign(_, marker) = &self.owner {
                // SAFETY: entering has found it.
                unsafe { marker.delete(&self.api) };
            }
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
        // SAFETY: the context is current, and this module asks only for single values.
        super::out(|value| unsafe { self.api.GetIntegerv(name, value) })
    }

    /// The contexts of one share group may differ in this.
    fn note_profile(self) {
        let has = |name, bit| self.integer(name) as u32 & bit != 0;
        self.is_compatibility.set(
            !self.api.is_es
                && !has(sys::CONTEXT_PROFILE_MASK, sys::CONTEXT_CORE_PROFILE_BIT)
                && !has(sys::CONTEXT_FLAGS, sys::CONTEXT_FLAG_FORWARD_COMPATIBLE_BIT),
        );
    }

    /// Makes what shaders wrote visible to the copies that follow.
    pub(super) fn barrier(self) {
        if self.features.barriers {
            // SAFETY: the context is current and has the function.
            unsafe { self.api.MemoryBarrier(sys::ALL_BARRIER_BITS) };
        }
    }

    /// Waits for OpenGL.
    pub fn finish(self) {
        // SAFETY: the context is current.
        unsafe { self.api.Finish() };
    }
}
