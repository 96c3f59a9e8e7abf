//! Binds objects temporarily, without disturbing the app's bindings.
//!
//! Saving a binding's name and restoring it afterwards is not always enough. If another context of the share group has
//! deleted the bound object, the object lives on while this context has it bound, but its name is free and may already
//! belong to another object. So it cannot be bound again. cugl therefore uses a binding point that has nothing bound,
//! wherever OpenGL offers a choice.

use super::es::Api;
use super::{CurrentContext, Namespace, out, sys};

/// A target to which an object can be bound, such as `GL_ARRAY_BUFFER`.
#[derive(Clone, Copy)]
pub(super) struct BindingPoint {
    pub target: u32,
    /// The `glGet` parameter that returns the name of the bound object.
    pub query: u32,
}

impl BindingPoint {
    pub const fn new(target: u32, query: u32) -> Self {
        Self { target, query }
    }
}

/// The buffer targets that a call may use for its only buffer or its destination, in order of preference.
pub(super) const DESTINATION_BUFFERS: [BindingPoint; 3] = [
    BindingPoint::new(sys::COPY_WRITE_BUFFER, sys::COPY_WRITE_BUFFER_BINDING),
    BindingPoint::new(sys::UNIFORM_BUFFER, sys::UNIFORM_BUFFER_BINDING),
    BindingPoint::new(sys::ARRAY_BUFFER, sys::ARRAY_BUFFER_BINDING),
];

/// The buffer targets that a copy on ES may use for its source. None is among [`DESTINATION_BUFFERS`].
pub(super) const SOURCE_BUFFERS: [BindingPoint; 3] = [
    BindingPoint::new(sys::COPY_READ_BUFFER, sys::COPY_READ_BUFFER_BINDING),
    BindingPoint::new(sys::ATOMIC_COUNTER_BUFFER, sys::ATOMIC_COUNTER_BUFFER_BINDING),
    BindingPoint::new(sys::DISPATCH_INDIRECT_BUFFER, sys::DISPATCH_INDIRECT_BUFFER_BINDING),
];

// From GL_OES_EGL_image_external.
const TEXTURE_EXTERNAL: u32 = 0x8d65;
const TEXTURE_BINDING_EXTERNAL: u32 = 0x8d67;

/// The binding points that each texture unit has in a context of this version. `has` tests for an extension.
pub(super) fn texture_points(is_es: bool, version: (u32, u32), has: impl Fn(&str) -> bool) -> Vec<BindingPoint> {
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
        .map(|(target, query, _)| BindingPoint::new(target, query))
        .collect()
}

/// Runs `work` with object `name` bound in place of the app's object `found`, and then binds `found` again.
///
/// `exists` is the `glIs*` function for the kind of object. If `found` does not exist, another context has deleted it,
/// and binding its name would raise an error or create a new, empty object. The binding is then left at 0, as if this
/// context had deleted the object.
pub(super) fn with_binding_replaced<T>(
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
    /// The name of the bound object, where `query` is a parameter such as `GL_ARRAY_BUFFER_BINDING`.
    ///
    /// # Safety
    /// The context is current.
    pub(super) unsafe fn bound_name(&self, query: u32) -> u32 {
        // SAFETY: the caller vouches for the context, and a binding is one value.
        out(|name| unsafe { self.GetIntegerv(query, name) }) as u32
    }

    /// Binds buffer `name` to the first of `points` that is empty, or to the first of all if none is. `work` receives
    /// the target.
    ///
    /// # Safety
    /// The context is current.
    pub(super) unsafe fn with_buffer<T>(&self, points: &[BindingPoint], name: u32, work: impl FnOnce(u32) -> T) -> T {
        // SAFETY: the caller vouches for the context, and a size is one value.
        unsafe {
            let empty = points.iter().find(|point| self.bound_name(point.query) == 0);
            let BindingPoint { target, query } = *empty.unwrap_or(&points[0]);
            let found = if empty.is_some() { 0 } else { self.bound_name(query) };
            let bound_size = || out(|size| self.GetBufferParameteri64v(target, sys::BUFFER_SIZE, size));
            let found_size = (found != 0).then(bound_size);
            let bind = |name| self.BindBuffer(target, name);
            let result = with_binding_replaced(found, name, |name| self.IsBuffer(name), bind, || work(target));
            // If the app's buffer was deleted, its name may have been reused since, even by cugl. A different size
            // shows that the wrong buffer was restored.
            if found_size.is_some_and(|size| self.bound_name(query) != 0 && bound_size() != size) {
                bind(0);
            }
            result
        }
    }

    /// Runs `work` with renderbuffer `name` bound. `work` receives the target.
    ///
    /// # Safety
    /// The context is current.
    pub(super) unsafe fn with_renderbuffer<T>(&self, name: u32, work: impl FnOnce(u32) -> T) -> T {
        // SAFETY: the caller vouches for the context, and these calls take no pointers.
        unsafe {
            let found = self.bound_name(sys::RENDERBUFFER_BINDING);
            let bind = |name| self.BindRenderbuffer(sys::RENDERBUFFER, name);
            with_binding_replaced(found, name, |name| self.IsRenderbuffer(name), bind, || work(sys::RENDERBUFFER))
        }
    }

    /// Runs `work` with an active texture unit on which all of `points` are empty. `work` receives the unit's index,
    /// and must leave them empty.
    ///
    /// The unit has no sampler bound either, unless the app uses every unit.
    ///
    /// # Safety
    /// The context is current.
    unsafe fn with_empty_unit<T>(&self, points: &[BindingPoint], work: impl FnOnce(u32) -> T) -> T {
        // SAFETY: the caller vouches for the context, the units are in range, and these calls take no pointers.
        unsafe {
            let is_empty = || {
                points.iter().all(|point| self.bound_name(point.query) == 0)
                    && self.bound_name(sys::SAMPLER_BINDING) == 0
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
                None => self.with_points_unbound(points, || work(0)),
            };
            self.ActiveTexture(active);
            result
        }
    }

    /// Unbinds the app's textures from `points` of the active unit while `work` runs.
    ///
    /// # Safety
    /// The context is current.
    unsafe fn with_points_unbound<T>(&self, points: &[BindingPoint], work: impl FnOnce() -> T) -> T {
        let Some((point, others)) = points.split_first() else { return work() };
        // SAFETY: the caller vouches for the context, and these calls take no pointers.
        unsafe {
            let found = self.bound_name(point.query);
            let bind = |name| self.BindTexture(point.target, name);
            with_binding_replaced(
                found,
                0,
                |name| self.IsTexture(name),
                bind,
                || self.with_points_unbound(others, work),
            )
        }
    }

    /// Runs `work` with texture `name` bound to the active unit. That may be a different unit from the one that the app
    /// left active.
    ///
    /// # Safety
    /// The context is current.
    pub(super) unsafe fn with_texture<T>(&self, target: u32, name: u32, work: impl FnOnce() -> T) -> T {
        if self.bound_texture.get() == Some((target, name)) {
            return work();
        }
        let point = self.texture_points.iter().find(|point| point.target == target);
        // SAFETY: the caller vouches for the context, and these calls take no pointers.
        unsafe {
            self.with_empty_unit(point.copied().as_slice(), |_| {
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
    /// Runs `work` with texture `name` bound to the active unit. That may be a different unit from the one that the app
    /// left active.
    pub(super) fn with_texture<T>(self, target: u32, name: u32, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context is current.
        unsafe { self.api.with_texture(target, name, work) }
    }

    /// Runs `work` with a texture and a sampler, which may be 0, bound to one unit. `work` receives the unit's index.
    pub(super) fn with_texture_and_sampler<T>(
        self,
        target: u32,
        name: u32,
        sampler: u32,
        work: impl FnOnce(u32) -> T,
    ) -> T {
        self.with_texture(target, name, || {
            let unit = self.get_integer(sys::ACTIVE_TEXTURE) as u32 - sys::TEXTURE0;
            let found = self.get_integer(sys::SAMPLER_BINDING) as u32;
            // SAFETY: the context is current, and these calls take no pointers.
            unsafe {
                let bind = |name| self.api.BindSampler(unit, name);
                with_binding_replaced(found, sampler, |name| self.api.IsSampler(name), bind, || work(unit))
            }
        })
    }

    /// Runs `work` with a buffer, which may be 0, bound to `point`.
    pub(super) fn with_buffer<T>(self, point: BindingPoint, name: u32, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context is current.
        unsafe { self.api.with_buffer(&[point], name, |_| work()) }
    }

    /// The highest index of an indexed binding point that has nothing bound. `query` is the `glGet` parameter for the
    /// binding, and `limit` is the one for the number of indices.
    pub(super) fn empty_index(self, query: u32, limit: u32) -> Option<u32> {
        // SAFETY: the context is current, the index is in range, and a binding is one value.
        let is_empty = |&index: &u32| out(|name| unsafe { self.api.GetIntegeri_v(query, index, name) }) == 0;
        (0..self.get_integer(limit) as u32).rev().find(is_empty)
    }

    /// Finds the target of texture `name`, which must exist.
    ///
    /// Mesa answers `GL_TEXTURE_TARGET` only in core profiles, no driver answers it for a buffer texture, and ES lacks
    /// the query. So this binds the texture to an empty unit, and looks for the binding point that holds it.
    pub(super) fn texture_target(self, name: u32) -> Option<u32> {
        let points = &self.api.texture_points;
        let bound_target =
            || points.iter().find(|point| self.get_integer(point.query) as u32 == name).map(|point| point.target);
        // ES can bind a texture only to a given target. A wrong target is an error, but in a no-error context Mesa
        // binds the texture to its own target instead. So the outcome is read from the bindings and not from the error.
        let try_target = |target| {
            self.attempt(|| {
                // SAFETY: the context is current.
                unsafe { self.api.BindTexture(target, name) };
                true
            });
            bound_target()
        };
        let find = |unit| {
            let target = if self.api.is_es {
                let known = self.api.known_target(name);
                let target = known.into_iter().chain(points.iter().map(|point| point.target)).find_map(try_target)?;
                self.api.record_target(name, target);
                target
            } else {
                // SAFETY: the context is current.
                unsafe { self.api.BindTextureUnit(unit, name) };
                bound_target()?
            };
            // SAFETY: the context is current.
            unsafe { self.api.BindTexture(target, 0) };
            Some(target)
        };
        // SAFETY: the context is current.
        unsafe { self.api.with_empty_unit(points, find) }
    }

    /// Binds an object and unbinds it again, unless it has been deleted.
    ///
    /// OpenGL promises that a context sees another context's writes to an object only after it has bound the object
    /// again.
    pub fn rebind(self, namespace: Namespace, name: u32) {
        if !self.exists(namespace, name) {
            return;
        }
        match namespace {
            // SAFETY: the context is current.
            Namespace::Buffer => unsafe { self.api.with_buffer(&DESTINATION_BUFFERS, name, |_| ()) },
            Namespace::Texture => _ = self.texture_target(name),
            // SAFETY: the context is current.
            Namespace::Renderbuffer if self.get_integer(sys::RENDERBUFFER_BINDING) == 0 => unsafe {
                self.api.with_renderbuffer(name, |_| ());
            },
            // Attaching the renderbuffer to a bound framebuffer counts as binding it, and leaves the app's binding
            // alone.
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
