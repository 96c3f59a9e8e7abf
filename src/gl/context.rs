//! cugl's record of an OpenGL context: its function table, its capabilities and its owner.
//!
//! [`Context::enter`] makes sure that the context is current, and returns a [`CurrentContext`]. The operations of the
//! `gl` module are methods of that type.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_void};
use std::rc::{Rc, Weak};
use std::{fmt, ops::Deref};

use glium::backend::Facade;

use super::bind::texture_points;
use super::cleanup::Cleanups;
use super::es::{self, Api};
use super::platform::{WindowSystem, current_handle};
use super::share_group::ShareGroup;
use super::sys;
use super::write_order::{EarlyBuffers, order_buffer_writes};
use crate::error::{Error, Result};

/// The extensions that a desktop context older than OpenGL 4.5 must have.
const REQUIRED: [&str; 6] = [
    "GL_ARB_direct_state_access",
    "GL_ARB_buffer_storage",
    "GL_ARB_texture_storage",
    "GL_ARB_copy_image",
    "GL_ARB_clear_buffer_object",
    "GL_ARB_clear_texture",
];

/// The extensions that cugl's own shaders need, and those needed to save and restore the state around them. NVIDIA's
/// contexts have these at any version.
const SHADER_EXTENSIONS: [&str; 11] = [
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

/// The private half of [`GlContext`], which seals that trait.
pub(crate) trait Open {
    fn open(&self) -> Result<Rc<Context>>;
}

/// An OpenGL context that a backend can be made from: any glium [`Facade`], such as a window's `Display`, or a
/// [`RawContext`].
///
/// The context must be one of these:
///
/// - Desktop OpenGL 4.5 or later.
/// - Desktop OpenGL 3.3 or later, with the ARB extensions `direct_state_access`, `buffer_storage`, `texture_storage`,
///   `copy_image`, `clear_buffer_object` and `clear_texture`.
/// - OpenGL ES 3.1 or later, with the EXT extensions `buffer_storage`, `clear_texture` and, before 3.2, `copy_image`.
///
/// On NVIDIA's driver, opening a context starts a short-lived thread, to keep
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

/// A handle to an OpenGL context that was not created through glium, but by SDL, GTK, egui or your own code.
///
/// Use it to add cugl to an app that makes its own GL calls, with glow for example. Pass it to a backend's constructor,
/// such as [`Auto::new`](crate::Auto::new), and then share the app's objects by their GL names, as
/// [`RawBuffer`](crate::RawBuffer)s and [`RawImage`](crate::RawImage)s. Such a backend cannot create or share glium's
/// objects.
///
/// ```no_run
/// use cugl::{Auto, RawContext};
/// # fn get_proc_address(_: &std::ffi::CStr) -> *const std::ffi::c_void { std::ptr::null() }
///
/// // SAFETY: the loader belongs to the current context, which outlives `gl` and `device`.
/// let gl = unsafe { RawContext::new(get_proc_address) }?;
/// let device = Auto::new(&gl)?;
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// # Which context must be current
///
/// cugl never changes which context is current. The backend works in any context of the original context's *share
/// group*, which is the set of contexts that share their objects with it. While none of them is current, the backend's
/// calls that need OpenGL fail with [`Error::WrongContext`]. A resource that is dropped during that time is released by
/// this thread's next share, map or unmap in the group, through any backend.
///
/// cugl orders its own work across the group's contexts. For the fences that the app's own draws need, see
/// [Several windows](crate::manual::guide#several-windows).
#[derive(Clone)]
pub struct RawContext(Rc<Context>);

impl RawContext {
    /// Wraps the context that is current on this thread. `loader` is the context's `get_proc_address`.
    ///
    /// # Errors
    /// - [`Error::NoContext`] if no context is current.
    /// - [`Error::UnsupportedGl`] if the context lacks a version or an extension that [`GlContext`] lists.
    /// - [`Error::InvalidArgument`] if `loader` does not find `glGetString`.
    ///
    /// # Safety
    /// `loader` must return that context's function of the given name, or null. Some context of its share group must
    /// outlive this value, and every backend and resource made from it.
    pub unsafe fn new(mut loader: impl FnMut(&CStr) -> *const c_void) -> Result<Self> {
        let (_, handle) = WindowSystem::current().ok_or(Error::NoContext)?;
        let load = |name: &str| CString::new(name).map_or(std::ptr::null(), |name| loader(&name));
        // SAFETY: a context is current, and the caller vouches for the loader.
        unsafe { Context::load(|api| Owner::Raw(ShareGroup::new(api, handle)), load) }.map(Self)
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

/// Who is responsible for keeping a context alive and making it current.
enum Owner {
    /// cugl holds glium's context, and makes it current when it needs it.
    Glium(Rc<glium::backend::Context>),
    /// The app owns the contexts of a [`RawContext`], and cugl only checks that one of them is current.
    Raw(ShareGroup),
}

/// The optional capabilities of a context.
#[derive(Clone, Copy)]
pub(super) struct Features {
    /// Whether shaders can make incoherent writes to memory, and `glMemoryBarrier` exists to order them.
    pub barriers: bool,
    pub border_colors: bool,
    /// Whether the context has all of [`SHADER_EXTENSIONS`].
    pub compute: bool,
    pub conditional_render: bool,
    pub debug_output: bool,
    pub depth_bounds: bool,
    /// Whether the app can create a context that is not flushed when it is released.
    pub flush_control: bool,
    pub pack_invert: bool,
    /// False in a no-error context, where an invalid call has undefined behaviour instead of raising an error.
    pub reports_errors: bool,
    pub srgb_control: bool,
    /// Whether the context has pipeline statistics queries.
    pub statistics: bool,
    pub texture_views: bool,
    pub viewport_array: bool,
    pub window_rectangles: bool,
}

/// A glium context, or the share group of a [`RawContext`], with the state that cugl keeps for it.
pub(crate) struct Context {
    pub(super) api: Api,
    owner: Owner,
    extensions: Vec<String>,
    pub(super) features: Features,
    /// Whether the context that was entered last has the state and formats that OpenGL 3.1 removed.
    pub(super) is_compatibility: Cell<bool>,
    /// The shaders that this context's twins share. They are deleted with the last twin.
    pub(super) twin_objects: RefCell<Weak<super::twin::SharedObjects>>,
    /// On NVIDIA's driver, the buffers that existed before cugl could keep their writes in order.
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
    /// Loads the current context's functions, checks its version and extensions, and records its capabilities.
    ///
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
            if pointer.is_null() {
                return String::new();
            }
            // SAFETY: OpenGL returns null or a C string.
            unsafe { CStr::from_ptr(pointer.cast()) }.to_string_lossy().into_owned()
        };
        // SAFETY: the context is current.
        let [vendor, renderer, version] =
            [sys::VENDOR, sys::RENDERER, sys::VERSION].map(|name| text(unsafe { api.GetString(name) }));

        let is_es = version.starts_with("OpenGL ES");
        let mut numbers =
            version.trim_start_matches("OpenGL ES ").split(['.', ' ']).map(|part| part.parse().unwrap_or(0));
        let version_number = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        let min_version = if is_es { (3, 1) } else { (3, 3) };
        if version_number < min_version {
            return Err(Error::UnsupportedGl { version, missing: "the features of OpenGL 3.3 or OpenGL ES 3.1" });
        }
        // SAFETY: the context is current, and this is one value.
        let count = super::out(|value| unsafe { api.GetIntegerv(sys::NUM_EXTENSIONS, value) }) as u32;
        // SAFETY: the context is current and has this function of OpenGL 3.0; the indices are in range.
        let extensions: Vec<_> =
            (0..count).map(|index| text(unsafe { api.GetStringi(sys::EXTENSIONS, index) })).collect();
        let has = |extension: &str| extensions.iter().any(|name| name == extension);
        // Whether a feature is core in this version of desktop OpenGL, or is present as an extension.
        let since = |version, extension: &str| !is_es && version_number >= version || has(extension);
        let missing = if is_es {
            es::missing(version_number, has)
        } else {
            REQUIRED.into_iter().find(|name| !since((4, 5), name))
        };
        if let Some(missing) = missing {
            return Err(Error::UnsupportedGl { version, missing });
        }
        // ES has the query from 3.2 on.
        let flags = if !is_es || version_number >= (3, 2) {
            // SAFETY: the context is current, and the query writes one value.
            super::out(|value| unsafe { api.GetIntegerv(sys::CONTEXT_FLAGS, value) }) as u32
        } else {
            0
        };
        let features = Features {
            barriers: is_es || since((4, 2), "GL_ARB_shader_image_load_store"),
            border_colors: !is_es || version_number >= (3, 2),
            compute: SHADER_EXTENSIONS.into_iter().all(has),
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

        let points = texture_points(is_es, version_number, has);
        let api = if is_es { Api::es(loader, has, points) } else { Api::desktop(api, points) };
        let context = Self {
            owner: owner(&api),
            api,
            extensions,
            features,
            is_compatibility: Cell::default(),
            twin_objects: RefCell::default(),
            early_buffers: RefCell::default(),
            cleanups: Cleanups::default(),
            vendor,
            renderer,
            version,
        };
        CurrentContext(&context).update_profile();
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

    /// Makes a glium context current, or checks that a context of a [`RawContext`]'s share group is current. Then runs
    /// any deferred cleanups.
    pub fn enter(&self) -> Result<CurrentContext<'_>> {
        let gl = CurrentContext(self);
        match &self.owner {
            Owner::Glium(glium) => make_current(glium),
            Owner::Raw(group) => {
                // The handle does not identify the group: the first context may be gone, and another may have its
                // address.
                let current = current_handle();
                // SAFETY: a context is current.
                if current == 0 || !unsafe { group.marker.is_in_current_group(&self.api) } {
                    return Err(Error::WrongContext { needed: group.first_context, current });
                }
                gl.update_profile();
                group.switch_to(gl, current);
            }
        }
        gl.clean_up();
        Ok(gl)
    }

    /// Checks that object `name` belongs to this context. `activate` must make the object's own context current.
    pub fn check_owner(&self, name: u32, activate: impl FnOnce()) -> Result<()> {
        let gl = self.enter()?;
        let ours = current_handle();
        let mut is_ours = false;
        // `activate` may call a function that ES lacks, and the app must not see the error that this raises.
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
            Owner::Raw(..) => Err(Error::NeedsGlium),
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
        if let Owner::Raw(group) = &self.owner {
            group.delete_later(&self.cleanups);
        }
        // Entering runs the cleanups.
        if !self.cleanups.is_empty()
            && self.enter().is_err()
            && let Owner::Raw(group) = &self.owner
        {
            self.cleanups.orphan(group.marker.clone());
        }
    }
}

/// Proof that a context is current. It must not be held across a call into the user's code or into another context.
#[derive(Clone, Copy)]
pub(crate) struct CurrentContext<'a>(&'a Context);

impl Deref for CurrentContext<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.0
    }
}

impl CurrentContext<'_> {
    pub(super) fn get_integer(self, name: u32) -> i32 {
        // SAFETY: the context is current, and callers pass only parameters that have one value.
        super::out(|value| unsafe { self.api.GetIntegerv(name, value) })
    }

    /// Records whether the current context has the compatibility profile. The contexts of one share group may differ.
    fn update_profile(self) {
        let has = |name, bit| self.get_integer(name) as u32 & bit != 0;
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

    /// Identifies the current context within a [`RawContext`]'s share group. A glium backend has only one context, for
    /// which this is 0.
    pub fn handle(self) -> usize {
        match &self.owner {
            Owner::Glium(_) => 0,
            Owner::Raw(group) => group.last_context(),
        }
    }

    /// Orders the commands issued so far before cugl's later work in the share group's other contexts.
    pub fn order_across_contexts(self) {
        if let Owner::Raw(group) = &self.owner {
            group.replace_fence(self);
        }
    }

    /// Blocks until OpenGL has finished all the commands issued so far.
    pub fn finish(self) {
        // SAFETY: the context is current.
        unsafe { self.api.Finish() };
    }
}
