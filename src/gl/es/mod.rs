//! Support for OpenGL ES, which has no direct state access, cannot read a texture back, and converts few pixel formats.
//!
//! The rest of `gl` is written for desktop OpenGL. On ES, [`Api`] emulates the direct state access functions by binding
//! the object and then restoring the app's binding, and [`texels`] emulates the pixel transfers.

mod convert;
mod dsa;
mod texels;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::c_void;
use std::ops::Deref;

use super::bind::BindingPoint;
use super::sys;

/// A feature that cugl needs: the ES version in which it became core, and the extensions that provide it before that.
type Requirement = ((u32, u32), &'static [&'static str]);

/// The version for a feature that is not core in any.
const NEVER: (u32, u32) = (u32::MAX, 0);

const REQUIRED: [Requirement; 3] = [
    ((3, 2), &["GL_EXT_copy_image", "GL_OES_copy_image"]),
    (NEVER, &["GL_EXT_buffer_storage"]),
    (NEVER, &["GL_EXT_clear_texture"]),
];

/// Functions that extensions provide under a suffixed name. The suffix is the extension's vendor tag:
/// `GL_EXT_buffer_storage` provides `glBufferStorageEXT`.
const SUFFIXED: [(&str, &[&str]); 8] = [
    ("glCopyImageSubData", REQUIRED[0].1),
    ("glBufferStorage", REQUIRED[1].1),
    ("glClearTexImage", REQUIRED[2].1),
    ("glTexStorage3DMultisample", &["GL_OES_texture_storage_multisample_2d_array"]),
    ("glBeginConditionalRender", &["GL_NV_conditional_render"]),
    ("glEndConditionalRender", &["GL_NV_conditional_render"]),
    ("glPushDebugGroup", &["GL_KHR_debug"]),
    ("glPopDebugGroup", &["GL_KHR_debug"]),
];

/// The first required extension that an ES context of this version lacks, if any. `has` tests for an extension.
pub(super) fn missing(version: (u32, u32), has: impl Fn(&str) -> bool) -> Option<&'static str> {
    let lacks = |(since, extensions): &Requirement| version < *since && !extensions.iter().any(|name| has(name));
    REQUIRED.into_iter().find(lacks).map(|(_, extensions)| extensions[0])
}

/// A context's function table. It derefs to the driver's functions, and shadows those that ES lacks (see [`dsa`]).
pub(crate) struct Api {
    raw: sys::Gl,
    pub is_es: bool,
    /// The binding points of each texture unit.
    pub(super) texture_points: Vec<BindingPoint>,
    /// The target and name of the texture that cugl has temporarily bound to the active unit, if any.
    pub(super) bound_texture: Cell<Option<(u32, u32)>>,
    /// On ES, the target of each texture that cugl has made or described.
    targets: RefCell<HashMap<u32, u32>>,
    /// On ES, the compute programs that read texels. The key is the `#define` lines that each was compiled with.
    readers: RefCell<HashMap<String, u32>>,
}

impl Api {
    pub(super) fn desktop(raw: sys::Gl, texture_points: Vec<BindingPoint>) -> Self {
        Self {
            raw,
            is_es: false,
            texture_points,
            bound_texture: Cell::new(None),
            targets: RefCell::default(),
            readers: RefCell::default(),
        }
    }

    pub(super) fn es(
        mut loader: impl FnMut(&str) -> *const c_void,
        has: impl Fn(&str) -> bool,
        texture_points: Vec<BindingPoint>,
    ) -> Self {
        let raw = sys::Gl::load_with(|name| {
            let extensions = SUFFIXED.iter().filter(|(known, _)| *known == name).flat_map(|(_, all)| *all);
            let vendor =
                extensions.filter(|extension| has(extension)).find_map(|extension| extension.split('_').nth(1));
            loader(&format!("{name}{}", vendor.unwrap_or_default()))
        });
        Self { is_es: true, ..Self::desktop(raw, texture_points) }
    }

    /// On ES, the target that a texture had when cugl made it or last described it.
    pub(super) fn known_target(&self, name: u32) -> Option<u32> {
        self.targets.borrow().get(&name).copied()
    }

    pub(super) fn record_target(&self, name: u32, target: u32) {
        self.targets.borrow_mut().insert(name, target);
    }

    /// Removes the programs that read texels from the cache, and returns them for the caller to delete.
    pub(super) fn take_readers(&self) -> Vec<u32> {
        self.readers.take().into_values().collect()
    }
}

impl Deref for Api {
    type Target = sys::Gl;

    fn deref(&self) -> &sys::Gl {
        &self.raw
    }
}
