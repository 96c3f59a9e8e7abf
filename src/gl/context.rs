//! An OpenGL context as cugl needs it: its functions, and a way to know that it is current.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_void};
use std::rc::{Rc, Weak};
use std::{fmt, ops::Deref};

use glium::backend::Facade;

use super::bind::texture_slots;
use super::cleanup::Cleanups;
use super::es::{self, Api};
use super::group::ShareGroup;
use super::platform::{WindowSystem, current_handle};
use super::sys;
use super::write_order::{EarlyBuffers, order_buffer_writes};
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
/// fail with [`Error::WrongContext`]. What is dropped meanwhile is released by this thread's next share, map or unmap
/// in one of them, through any backend.
///
/// cugl orders its own work across the contexts. For the fences that the app's own draws need, see
/// [Several windows](crate::manual::guide#several-windows).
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
        unsafe { Context::load(|api| Owner::Foreign(ShareGroup::new(api, handle)), load) }.map(Self)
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
    Foreign(ShareGroup),
}

/// What some of the contexts that cugl accepts have, and others lack.
#[derive(Clone, Copy)]
pub(super) struct Features {
    /// Whether shaders can write memory behind OpenGL's back, and `glMemoryBarrier` exists to order that.
    pub barriers: bool,
    pub border_colors: bool,
    /// All of [`FOR_SHADERS`].
    pub compute: bool,
    pub conditional_render: bool,
    pub debug_output: bool,
    pub depth_bounds: bool,
    /// Whether a context can be made so that releasing it does not flush it.
    pub flush_control: bool,
    pub pack_invert: bool,
    /// False in a no-error context, where a call that would be refused does something undefined instead.
    pub reports_errors: bool,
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
    /// The buffers that were there before cugl could keep their writes in order, on a driver that reorders them.
    pub(super) early_buffers: RefCell<Option<EarlyBuffers>>,
    pub(super) cleanups: Cleanups,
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
        // ES has the query from 3.2 on.
        let flags = match !is_es || version_number >= (3, 2) {
            // SAFETY: the context is current, and this is one value.
            true => super::out(|value| unsafe { api.GetIntegerv(sys::CONTEXT_FLAGS, value) }) as u32,
            false => 0,
        };
        let features = Features {
            barriers: is_es || since((4, 2), "GL_ARB_shader_image_load_store"),
            border_colors: !is_es || version_number >= (3, 2),
            compute: FOR_SHADERS.into_iter().all(has),
            conditional_render: since((3, 0), "GL_NV_conditional_render"),
            debug_output: since((4, 3), "GL_KHR_debug"),
            depth_bounds: has("GL_EXT_depth_bounds_test"),
            flush_control: since((4, 5), "GL_KHR_context_flush_control"),
            pack_invert: has("GL_MESA_pack_invert"),
            reports_errors: flags & sys::CONTEXT_FLAG_NO_ERROR_BIT == 0,
            srgb_control: since((3, 0), "GL_EXT_sRGB_write_control"),
            statistics: since((4, 6), "GL_ARB_pipeline_statistics_query"),
            texture_views: since((4, 3), "GL_ARB_texture_view")
                || has("GL_OES_texture_view")
                || has("GL_EXT_texture_view"),
            viewport_array: since((4, 1), "GL_ARB_viewport_array"),
            window_rectangles: has("GL_EXT_window_rectangles"),
        };

        let slots = texture_slots(is_es, version_number, has);
        let api = if is_es { Api::es(loader, has, slots) } else { Api::desktop(api, slots) };
        let context = Self {
            owner: owner(&api),
            api,
            extensions,
            features,
            is_compatibility: Cell::default(),
            twin_tools: RefCell::default(),
            early_buffers: RefCell::default(),
            cleanups: Cleanups::default(),
            vendor,
            renderer,
            version,
        };
        CurrentContext(&context).note_profile();
        if context.is_nvidia() {
            order_buffer_writes();
            context.early_buffers.replace(Some(CurrentContext(&context).find_early_buffers()));
        }
        CurrentContext(&context).clean_up();
        Ok(Rc::new(context))
    }

    pub(super) fn has(&self, extension: &str) -> bool {
        self.extensions.iter().any(|name| name == extension)
    }

    pub fn is_nvidia(&self) -> bool {
        self.vendor.contains("NVIDIA")
    }

    /// Makes a glium context current, or checks that one of a foreign one's share group is.
    pub fn enter(&self) -> Result<CurrentContext<'_>> {
        let gl = CurrentContext(self);
        match &self.owner {
            Owner::Glium(glium) => make_current(glium),
            Owner::Foreign(group) => {
                // A handle does not tell the group, as the first context may be gone and another have its address.
                let current = current_handle();
                // SAFETY: a context is current.
                if current == 0 || !unsafe { group.marker.is_here(&self.api) } {
                    return Err(Error::WrongContext { needed: group.first_context, current });
                }
                gl.note_profile();
                group.switch_to(gl, current);
            }
        }
        gl.clean_up();
        Ok(gl)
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
        for program in self.api.take_readers() {
            self.cleanups.push(move |gl| {
                // SAFETY: a context of the group is current, and the program is cugl's.
                unsafe { gl.api.DeleteProgram(program) };
                Ok(())
            });
        }
        if let Owner::Foreign(group) = &self.owner {
            group.retire(&self.cleanups);
        }
        // Entering runs the cleanups.
        if !self.cleanups.is_empty()
            && self.enter().is_err()
            && let Owner::Foreign(group) = &self.owner
        {
            self.cleanups.orphan(group.marker.clone());
        }
    }
}

/// Shows that a context is current. It is never held across a call into the user's code or another context's.
#[derive(Clone, Copy)]
pub(crate) struct CurrentContext<'a>(&'a Context);

impl Deref for CurrentContext<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.0
    }
}

impl CurrentContext<'_> {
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

    /// Tells the contexts of a [`RawContext`]'s share group apart. A glium backend has only one, for which this is 0.
    pub fn handle(self) -> usize {
        match &self.owner {
            Owner::Glium(_) => 0,
            Owner::Foreign(group) => group.last_context(),
        }
    }

    /// Orders the commands so far before cugl's later work in the share group's other contexts.
    pub fn order_across_contexts(self) {
        if let Owner::Foreign(group) = &self.owner {
            group.move_fence(self);
        }
    }

    /// Waits for OpenGL.
    pub fn finish(self) {
        // SAFETY: the context is current.
        unsafe { self.api.Finish() };
    }
}
