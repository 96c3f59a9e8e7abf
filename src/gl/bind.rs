//! Binds cugl's objects for a moment without disturbing the app's.
//!
//! An object that another context of the share group has deleted lives on for as long as this context has it bound, but
//! its name is free and may already be another object's. It cannot be bound again, so saving and restoring a name does
//! not preserve it. cugl therefore uses a binding point that has nothing bound, wherever OpenGL offers a choice.

use super::es::Api;
use super::{CurrentContext, Namespace, out, sys};

/// A binding point.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub target: u32,
    /// The `glGet` query for the name that is bound to it.
    pub query: u32,
}

impl Slot {
    pub const fn new(target: u32, query: u32) -> Self {
        Self { target, query }
    }
}

/// The buffer targets that a call may use for its only buffer or its destination, in order of preference.
pub(super) const DESTINATION_BUFFERS: [Slot; 3] = [
    Slot::new(sys::COPY_WRITE_BUFFER, sys::COPY_WRITE_BUFFER_BINDING),
    Slot::new(sys::UNIFORM_BUFFER, sys::UNIFORM_BUFFER_BINDING),
    Slot::new(sys::ARRAY_BUFFER, sys::ARRAY_BUFFER_BINDING),
];

/// The buffer targets that a copy on ES may use for its source. None is among [`DESTINATION_BUFFERS`].
pub(super) const SOURCE_BUFFERS: [Slot; 3] = [
    Slot::new(sys::COPY_READ_BUFFER, sys::COPY_READ_BUFFER_BINDING),
    Slot::new(sys::ATOMIC_COUNTER_BUFFER, sys::ATOMIC_COUNTER_BUFFER_BINDING),
    Slot::new(sys::DISPATCH_INDIRECT_BUFFER, sys::DISPATCH_INDIRECT_BUFFER_BINDING),
];

// From GL_OES_EGL_image_external.
const TEXTURE_EXTERNAL: u32 = 0x8d65;
const TEXTURE_BINDING_EXTERNAL: u32 = 0x8d67;

/// The binding points of each texture unit in a context of this version, which `has` some extensions.
pub(super) fn texture_slots(is_es: bool, version: (u32, u32), has: impl Fn(&str) -> bool) -> Vec<Slot> {
    let on_es = |extension: &str| {
        version >= (3, 2) || has(&format!("GL_OES_{extension}")) || has(&format!("GL_EXT_{extension}"))
    };
    let has_multisample_arrays = !is_es || on_es("texture_storage_multisample_2d_array");
    let has_buffers = !is_es || on_es("texture_buffer");
    let has_cube_map_arrays = match is_es {
        true => on_es("texture_cube_map_array"),
        false => version >= (4, 0) || has("GL_ARB_texture_cube_map_array"),
    };
    let all = [
        (sys::TEXTURE_2D, sys::TEXTURE_BINDING_2D, true),
        (sys::TEXTURE_2D_ARRAY, sys::TEXTURE_BINDING_2D_ARRAY, true),
        (sys::TEXTURE_3D, sys::TEXTURE_BINDING_3D, true),
        (sys::TEXTURE_CUBE_MAP, sys::TEXTURE_BINDING_CUBE_MAP, true),
        (sys::TEXTURE_RECTANGLE, sys::TEXTURE_BINDING_RECTANGLE, !is_es),
        (sys::TEXTURE_2D_MULTISAMPLE, sys::TEXTURE_BINDING_2D_MULTISAMPLE, true),
        (sys::TEXTURE_2D_MULTISAMPLE_ARRAY, sys::TEXTURE_BINDING_2D_MULTISAMPLE_ARRAY, has_multisample_arrays),
        (sys::TEXTURE_1D, sys::TEXTURE_BINDING_1D, !is_es),
        (sys::TEXTURE_1D_ARRAY, sys::TEXTURE_BINDING_1D_ARRAY, !is_es),
        (sys::TEXTURE_BUFFER, sys::TEXTURE_BINDING_BUFFER, has_buffers),
        (sys::TEXTURE_CUBE_MAP_ARRAY, sys::TEXTURE_BINDING_CUBE_MAP_ARRAY, has_cube_map_arrays),
        (TEXTURE_EXTERNAL, TEXTURE_BINDING_EXTERNAL, is_es && has("GL_OES_EGL_image_external")),
    ];
    all.into_iter()
        .filter(|&(_, _, is_present)| is_present)
        .map(|(target, query, _)| Slot::new(target, query))
        .collect()
}

/// Runs `work` with object `name` bound in place of `found`, and then binds `found` again if it `exists`.
///
/// Otherwise another context has deleted it, and binding its name would be an error or make a new, empty object. The
/// binding is then left at 0, as if this context had deleted it.
pub(super) fn in_place_of<T>(
    found: u32,
    name: u32,
    exists: impl FnOnce(u32) -> u8,
    bind: impl Fn(u32),
    work: impl FnOnce() -> T,
) -> T {
    if found == 0 && name == 0 {
        return work();
    }
    let restored = if found != 0 && exists(found) == sys::TRUE { found } else { 0 };
    bind(name);
    let result = work();
    bind(restored);
    result
}

impl Api {
    /// The name that a binding's `query` gives.
    ///
    /// # Safety
    /// The context is current.
    pub(super) unsafe fn bound_name(&self, query: u32) -> u32 {
        // SAFETY: the caller vouches for the context, and a binding is one value.
        out(|name| unsafe { self.GetIntegerv(query, name) }) as u32
    }

    /// Binds a buffer to the first of `slots` that is empty, or else to the first, and gives `work` the target.
    ///
    /// # Safety
    /// The context is current.
    pub(super) unsafe fn with_buffer<T>(&self, slots: &[Slot], name: u32, work: impl FnOnce(u32) -> T) -> T {
        // SAFETY: the caller vouches for the context, and a size is one value.
        unsafe {
            let empty = slots.iter().find(|slot| self.bound_name(slot.query) == 0);
            let Slot { target, query } = *empty.unwrap_or(&slots[0]);
            let found = if empty.is_some() { 0 } else { self.bound_name(query) };
            let bound_size = || out(|size| self.GetBufferParameteri64v(target, sys::BUFFER_SIZE, size));
            let found_size = (found != 0).then(bound_size);
            let bind = |name| self.BindBuffer(target, name);
            let result = in_place_of(found, name, |name| self.IsBuffer(name), bind, || work(target));
            // If the app's buffer was deleted, its name may have gone to another since, even to one of cugl's.
            if found_size.is_some_and(|size| self.bound_name(query) != 0 && bound_size() != size) {
                bind(0);
            }
            result
        }
    }

    /// Binds a renderbuffer, and gives `work` the target.
    ///
    /// # Safety
    /// The context is current.
    pub(super) unsafe fn with_renderbuffer<T>(&self, name: u32, work: impl FnOnce(u32) -> T) -> T {
        // SAFETY: the caller vouches for the context, and these calls take no pointers.
        unsafe {
            let found = self.bound_name(sys::RENDERBUFFER_BINDING);
            let bind = |name| self.BindRenderbuffer(sys::RENDERBUFFER, name);
            in_place_of(found, name, |name| self.IsRenderbuffer(name), bind, || work(sys::RENDERBUFFER))
        }
    }

    /// Makes a texture unit active on which `slots` are empty, and gives `work` its number. `work` leaves them empty.
    ///
    /// The unit has no sampler either, unless the app uses every unit.
    ///
    /// # Safety
    /// The context is current.
    unsafe fn with_empty_unit<T>(&self, slots: &[Slot], work: impl FnOnce(u32) -> T) -> T {
        // SAFETY: the caller vouches for the context, the units are in range, and these calls take no pointers.
        unsafe {
            let is_empty = || {
                slots.iter().all(|slot| self.bound_name(slot.query) == 0) && self.bound_name(sys::SAMPLER_BINDING) == 0
            };
            let active = self.bound_name(sys::ACTIVE_TEXTURE);
            if is_empty() {
                return work(active - sys::TEXTURE0);
            }
            // Apps fill the units from the first, so the search starts at the last.
            let count = out(|count| self.GetIntegerv(sys::MAX_COMBINED_TEXTURE_IMAGE_UNITS, count)) as u32;
            let empty = (0..count).rev().find(|unit| {
                self.ActiveTexture(sys::TEXTURE0 + unit);
                is_empty()
            });
            let result = match empty {
                Some(unit) => work(unit),
                // The search has left unit 0 active.
                None => self.with_slots_emptied(slots, || work(0)),
            };
            self.ActiveTexture(active);
            result
        }
    }

    /// Takes the app's textures off `slots` of the active unit for the length of `work`.
    ///
    /// # Safety
    /// The context is current.
    unsafe fn with_slots_emptied<T>(&self, slots: &[Slot], work: impl FnOnce() -> T) -> T {
        let Some((slot, others)) = slots.split_first() else { return work() };
        // SAFETY: the caller vouches for the context, and these calls take no pointers.
        unsafe {
            let found = self.bound_name(slot.query);
            let bind = |name| self.BindTexture(slot.target, name);
            in_place_of(found, 0, |name| self.IsTexture(name), bind, || self.with_slots_emptied(others, work))
        }
    }

    /// Runs `work` with a texture bound to the active unit, which may be another than the app's.
    ///
    /// # Safety
    /// The context is current.
    pub(super) unsafe fn with_texture<T>(&self, target: u32, name: u32, work: impl FnOnce() -> T) -> T {
        if self.bound_texture.get() == Some((target, name)) {
            return work();
        }
        let slot = self.texture_slots.iter().find(|slot| slot.target == target);
        // SAFETY: the caller vouches for the context, and these calls take no pointers.
        unsafe {
            self.with_empty_unit(slot.copied().as_slice(), |_| {
                self.BindTexture(target, name);
                let outer = self.bound_texture.replace(Some((target, name)));
                let result = work();
                self.bound_texture.set(outer);
                self.BindTexture(target, 0);
                result
            })
        }
    }
}

impl CurrentContext<'_> {
    /// Runs `work` with a texture bound to the active unit, which may be another than the app's.
    pub(super) fn with_texture<T>(self, target: u32, name: u32, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context is current.
        unsafe { self.api.with_texture(target, name, work) }
    }

    /// Binds a texture and a sampler, which may be 0, to one unit, and gives `work` the number of that unit.
    pub(super) fn with_sampled<T>(self, target: u32, name: u32, sampler: u32, work: impl FnOnce(u32) -> T) -> T {
        self.with_texture(target, name, || {
            let unit = self.integer(sys::ACTIVE_TEXTURE) as u32 - sys::TEXTURE0;
            let found = self.integer(sys::SAMPLER_BINDING) as u32;
            // SAFETY: the context is current, and these calls take no pointers.
            unsafe {
                let bind = |name| self.api.BindSampler(unit, name);
                in_place_of(found, sampler, |name| self.api.IsSampler(name), bind, || work(unit))
            }
        })
    }

    /// Runs `work` with a buffer, which may be 0, bound to `slot`.
    pub(super) fn with_buffer<T>(self, slot: Slot, name: u32, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context is current.
        unsafe { self.api.with_buffer(&[slot], name, |_| work()) }
    }

    /// The last index of an indexed binding point at which nothing is bound. `limit` is the query for how many there
    /// are.
    pub(super) fn empty_index(self, query: u32, limit: u32) -> Option<u32> {
        // SAFETY: the context is current, the index is in range, and a binding is one value.
        let is_empty = |&index: &u32| out(|name| unsafe { self.api.GetIntegeri_v(query, index, name) }) == 0;
        (0..self.integer(limit) as u32).rev().find(is_empty)
    }

    /// The target of a texture that exists.
    ///
    /// Mesa answers `GL_TEXTURE_TARGET` only in core profiles, no driver does for a buffer texture, and ES lacks the
    /// query. So the texture is bound to an empty unit, to see where it turns up.
    pub(super) fn texture_target(self, name: u32) -> Option<u32> {
        let slots = &self.api.texture_slots;
        let holder = || slots.iter().find(|slot| self.integer(slot.query) as u32 == name).map(|slot| slot.target);
        // ES binds only to a given target. A wrong one is an error, but in a no-error context Mesa binds the texture to
        // its own target instead. So the outcome is read from the bindings and not from the error.
        let try_target = |target| {
            self.attempt(|| {
                // SAFETY: the context is current.
                unsafe { self.api.BindTexture(target, name) };
                true
            });
            holder()
        };
        let find = |unit| {
            let target = if self.api.is_es {
                let known = self.api.known_target(name);
                let target = known.into_iter().chain(slots.iter().map(|slot| slot.target)).find_map(try_target)?;
                self.api.note_target(name, target);
                target
            } else {
                // SAFETY: the context is current.
                unsafe { self.api.BindTextureUnit(unit, name) };
                holder()?
            };
            // SAFETY: as above.
            unsafe { self.api.BindTexture(target, 0) };
            Some(target)
        };
        // SAFETY: the context is current.
        unsafe { self.api.with_empty_unit(slots, find) }
    }

    /// Binds an object for a moment, unless it has been deleted.
    ///
    /// OpenGL promises that a context sees what another has written to an object only once it has bound the object
    /// anew.
    pub fn rebind(self, namespace: Namespace, name: u32) {
        if !self.exists(namespace, name) {
            return;
        }
        match namespace {
            // SAFETY: the context is current.
            Namespace::Buffer => unsafe { self.api.with_buffer(&DESTINATION_BUFFERS, name, |_| ()) },
            Namespace::Texture => _ = self.texture_target(name),
            // SAFETY: the context is current.
            Namespace::Renderbuffer if self.integer(sys::RENDERBUFFER_BINDING) == 0 => unsafe {
                self.api.with_renderbuffer(name, |_| ());
            },
            // Attaching it to a bound framebuffer counts too, and leaves the app's renderbuffer alone.
            // SAFETY: the context is current, and the framebuffer is new.
            Namespace::Renderbuffer => self.with_new_framebuffer(|_| unsafe {
                self.api.FramebufferRenderbuffer(
                    sys::DRAW_FRAMEBUFFER,
                    sys::COLOR_ATTACHMENT0,
                    sys::RENDERBUFFER,
                    name,
                );
            }),
        }
    }

    /// Runs `work` with a new framebuffer, which has no attachments, bound for reading and drawing.
    pub(super) fn with_new_framebuffer<T>(self, work: impl FnOnce(u32) -> T) -> T {
        // SAFETY: the context is current, and each call reads or writes one name.
        unsafe {
            let framebuffer = out(|name| self.api.CreateFramebuffers(1, name));
            let result = self.api.with_framebuffer(framebuffer, || work(framebuffer));
            self.api.DeleteFramebuffers(1, &framebuffer);
            result
        }
    }
}
