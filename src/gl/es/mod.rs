//! OpenGL ES, which has no direct state access, reads no texture back and converts few pixels.
//!
//! The rest of `gl` is written for desktop OpenGL. [`Api`] has its named calls on ES too, by binding the object and putting
//! the app's binding back, and `texels` has its pixel transfers.

mod convert;
mod named;
mod texels;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::c_void;
use std::ops::Deref;

use super::bind::Slot;
use super::sys;

/// What a context must offer: each is in a version, or else in one of some extensions.
type Requirement = ((u32, u32), &'static [&'static str]);

const NEVER: (u32, u32) = (u32::MAX, 0);

const REQUIRED: [Requirement; 3] = [
    ((3, 2), &["GL_EXT_copy_image", "GL_OES_copy_image"]),
    (NEVER, &["GL_EXT_buffer_storage"]),
    (NEVER, &["GL_EXT_clear_texture"]),
];

/// The functions that an extension gives under another name, which ends as the extension's begins.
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

/// What this version with these extensions lacks, if anything.
pub(super) fn missing(version: (u32, u32), has: impl Fn(&str) -> bool) -> Option<&'static str> {
    let lacks = |(since, extensions): &Requirement| version < *since && !extensions.iter().any(|name| has(name));
    REQUIRED.into_iter().find(lacks).map(|(_, extensions)| extensions[0])
}

/// A context's functions.
pub(crate) struct Api {
    raw: sys::Gl,
    pub is_es: bool,
    /// The binding points of each texture unit.
    pub(super) texture_slots: Vec<Slot>,
    /// The target and name of the texture that cugl has bound to the active unit, while it has one there.
    pub(super) bound_texture: Cell<Option<(u32, u32)>>,
    /// On ES, the target of each texture that cugl has made or described.
    targets: RefCell<HashMap<u32, u32>>,
    /// On ES, the programs that read texels, by the definitions that they were compiled with.
    readers: RefCell<HashMap<String, u32>>,
}

impl Api {
    pub(super) fn desktop(raw: sys::Gl, texture_slots: Vec<Slot>) -> Self {
        Self {
            raw,
            is_es: false,
            texture_slots,
            bound_texture: Cell::new(None),
            targets: RefCell::default(),
            readers: RefCell::default(),
        }
    }

    pub(super) fn es(
        mut loader: impl FnMut(&str) -> *const c_void,
        has: impl Fn(&str) -> bool,
        texture_slots: Vec<Slot>,
    ) -> Self {
        let raw = sys::Gl::load_with(|name| {
            let extensions = SUFFIXED.iter().filter(|(known, _)| *known == name).flat_map(|(_, all)| *all);
            let vendor = extensions.filter(|it| has(it)).find_map(|it| it.split('_').nth(1));
            loader(&format!("{name}{}", vendor.unwrap_or_default()))
        });
        Self { is_es: true, ..Self::desktop(raw, texture_slots) }
    }

    /// On ES, the target that a texture had when cugl made it or last described it.
    pub(super) fn known_target(&self, name: u32) -> Option<u32> {
        self.targets.borrow().get(&name).copied()
    }

    pub(super) fn note_target(&self, name: u32, target: u32) {
        self.targets.borrow_mut().insert(name, target);
    }

    /// Forgets the programs that read texels, and gives them to the caller to delete.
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
