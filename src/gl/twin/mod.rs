//! Twins: shareable textures that stand in for images that CUDA cannot share.
//!
//! The app's image is the *original*. A *fetch* copies the original to the twin, and a *send* copies the twin back.
//! Each copy uses the fastest method that the image and the app's GL state allow:
//!
//! | Method | For | Unless |
//! |---|---|---|
//! | `glCopyImageSubData` | the twin's own format | the texture is incomplete |
//! | a blit | other colour formats, and resolving samples | the format or the app's state forbids it |
//! | a shader | depth | the app's state forbids it, or the context is ES |
//! | pixel transfers through a buffer | everything else | |
//!
//! Pixel transfers work in any state, but the driver may convert the texels on the CPU. cugl also does that itself
//! where stencil values must be kept.

mod blit;
mod depth;
mod depth32;
mod pixels;
mod snorm;

use std::{cell::OnceCell, rc::Rc};

use super::formats::{Class, internal_format};
use super::image::{Area, GlImage};
use super::layer::Layer;
use super::{CurrentContext, Namespace, check_transferable, out, sys};
use crate::error::Result;
use crate::types::object::{GlLayout, Image, Kind, Object, Part, Storage};

/// The GL objects that a share group's twins have in common. The last twin deletes them.
#[derive(Default)]
pub(super) struct SharedObjects {
    /// Set on first use. The value is `None` if the shaders failed to compile.
    shaders: OnceCell<Option<depth::Shaders>>,
}

/// A twin, with the description of its original and the temporary objects that copies between the two need.
pub(crate) struct TwinTexture {
    original: GlImage,
    twin: GlImage,
    class: Class,
    shared: Rc<SharedObjects>,
    /// A 2D texture in the original's format, for a layer that cannot be read or written in place. Created on first
    /// use.
    scratch: OnceCell<GlImage>,
    /// A pixel buffer that holds one level. Created on first use.
    buffer: OnceCell<u32>,
}

/// The areas of a twin that a copy covers.
#[derive(Clone, Copy)]
struct Areas<'a> {
    twin: &'a GlImage,
    /// `None` means the whole twin.
    parts: Option<&'a [Part]>,
}

impl Areas<'_> {
    /// Iterates over the areas. No area spans more than one face of a cube map.
    fn iter(self) -> impl Iterator<Item = Area> {
        let all = Storage::Image(self.twin.shape).subresources().filter(move |_| self.parts.is_none()).map(Part::whole);
        all.chain(self.parts.into_iter().flatten().copied()).map(move |part| self.twin.area_of(&part))
    }

    fn in_level(self, level: u32) -> impl Iterator<Item = Area> {
        self.iter().filter(move |area| area.level == level)
    }

    /// The levels that contain at least one area.
    fn levels(self) -> impl Iterator<Item = u32> {
        (0..self.twin.shape.levels).filter(move |&level| self.in_level(level).next().is_some())
    }
}

impl TwinTexture {
    /// Creates a twin for `object`, which must not be empty.
    pub fn new(gl: CurrentContext<'_>, object: &Object) -> Result<Self> {
        check_transferable(&object.storage)?;
        Self::for_image(gl, GlImage::of(object))
    }

    fn for_image(gl: CurrentContext<'_>, original: GlImage) -> Result<Self> {
        let bytes = Storage::Image(original.shape).bytes();
        let kind = match original.shape.kind {
            Kind::Renderbuffer | Kind::Rectangle => Kind::Texture2d,
            kind => kind,
        };
        let layout = GlLayout { internal: internal_format(original.shape.format), samples: 0, base_level: 0 };
        let mut twin = GlImage { name: 0, shape: Image { kind, ..original.shape }, layout, transfer_override: None };
        if let Err(error) = gl.checked("create a twin", bytes, || twin = gl.create_texture(twin)) {
            gl.delete_texture(twin.name);
            return Err(error);
        }

        let shared = gl.twin_objects.borrow().upgrade().unwrap_or_default();
        gl.twin_objects.replace(Rc::downgrade(&shared));
        let class = original.format().class;
        Ok(Self { original, twin, class, shared, scratch: OnceCell::new(), buffer: OnceCell::new() })
    }

    /// Describes the twin, which the backend shares in place of the original.
    pub fn object(&self) -> Object {
        Object::new(self.twin.name, Storage::Image(self.twin.shape))
    }

    /// The reason why a twin cannot be copied back to `object`, or `None` if it can be or `object` has no twin.
    pub fn why_read_only(object: &Object) -> Option<String> {
        object.twinned?;
        let format = GlImage::of(object).format();
        match object.samples() {
            0 => (format.class == Class::Lossy).then(|| format.to_string()),
            _ => Some("multisampled".to_owned()),
        }
    }

    /// Copies the original to the twin.
    pub fn fetch(&self, gl: CurrentContext<'_>) -> Result<()> {
        gl.barrier();
        let original = &self.original;
        let multisampled = original.layout.samples > 0;
        let all = self.all_areas();
        let done = gl.attempt(|| match self.class {
            Class::Shareable if !multisampled => {
                self.prepare_for_copy(gl, all) && self.copy_bits(gl, &self.twin, original, all)
            }
            Class::Shareable => self.blit_layers(gl, all, |blitter, twin, original| blitter.blit(gl, twin, original)),
            // A blit that resolves samples may not convert them as well.
            Class::Color if multisampled => self.blit_layers(gl, all, |blitter, twin, original| {
                self.blit_to_scratch(gl, blitter, original).is_some_and(|resolved| blitter.blit(gl, twin, resolved))
            }),
            Class::Color => self.blit_layers(gl, all, |blitter, twin, original| blitter.blit(gl, twin, original)),
            Class::Depth | Class::DepthStencil => self.fetch_depth(gl),
            _ => false,
        });
        if done { Ok(()) } else { self.fetch_pixels(gl) }
    }

    /// Copies `parts` of the twin to the original, or the whole twin if `parts` is `None`. The original must not be
    /// [read-only](Self::why_read_only).
    pub fn send(&self, gl: CurrentContext<'_>, parts: Option<&[Part]>) -> Result<()> {
        gl.barrier();
        let areas = Areas { twin: &self.twin, parts };
        if self.original.layout.internal == sys::DEPTH_COMPONENT32 {
            return self.send_changed_depths(gl, areas);
        }
        let done = gl.attempt(|| match self.class {
            Class::Shareable => {
                self.prepare_for_copy(gl, areas) && self.copy_bits(gl, &self.original, &self.twin, areas)
            }
            Class::Color => self.blit_layers(gl, areas, |blitter, twin, original| blitter.blit(gl, original, twin)),
            Class::Depth | Class::DepthStencil => self.send_depth(gl, areas, None),
            _ => false,
        });
        if done { Ok(()) } else { self.send_pixels(gl, areas) }
    }

    /// Makes the current context see what cugl has written to the twin in another context.
    pub fn rebind(&self, gl: CurrentContext<'_>) {
        gl.rebind(Namespace::Texture, self.twin.name);
    }

    pub fn delete(self, gl: CurrentContext<'_>) {
        gl.delete_texture(self.twin.name);
        if let Some(scratch) = self.scratch.get() {
            gl.delete_texture(scratch.name);
        }
        if let Some(&buffer) = self.buffer.get() {
            gl.delete_buffer(buffer);
        }
        if let Some(SharedObjects { shaders }) = Rc::into_inner(self.shared)
            && let Some(shaders) = shaders.into_inner().flatten()
        {
            shaders.delete(gl);
        }
    }

    fn all_areas(&self) -> Areas<'_> {
        Areas { twin: &self.twin, parts: None }
    }

    /// Prepares the areas of the original for [`copy_bits`](Self::copy_bits). Returns whether that copy may be tried.
    fn prepare_for_copy(&self, gl: CurrentContext<'_>, areas: Areas<'_>) -> bool {
        gl.may_try_copy(&self.original) && areas.levels().all(|level| gl.prepare_for_copy(&self.original, level))
    }

    /// Copies the areas with `glCopyImageSubData`. Always returns true, because a failure shows only as a GL error.
    fn copy_bits(&self, gl: CurrentContext<'_>, to: &GlImage, from: &GlImage, areas: Areas<'_>) -> bool {
        for Area { level, origin, size } in areas.iter() {
            gl.copy_box(to, from, level, origin, size);
        }
        true
    }

    /// Calls `copy` for each layer of the areas, with the twin's layer and the original's. Stops and returns false as
    /// soon as `copy` does.
    fn for_each_layer(&self, areas: Areas<'_>, copy: impl Fn(Layer<'_>, Layer<'_>) -> bool) -> bool {
        areas.iter().all(|Area { level, origin: [x, y, z], size: [width, height, depth] }| {
            let [origin, size] = [[x, y], [width, height]].map(|sides| sides.map(|side| side as i32));
            (z..z + depth).all(|index| {
                let layer = |image| Layer { image, level, index, origin, size };
                copy(layer(&self.twin), layer(&self.original))
            })
        })
    }

    /// The scratch texture, or `None` if there is no memory for it.
    fn scratch(&self, gl: CurrentContext<'_>) -> Option<&GlImage> {
        if self.scratch.get().is_none() {
            let scratch = gl.create_compatible_texture(&self.original, 0);
            // SAFETY: the context is current, and the width is one value.
            let width =
                out(|width| unsafe { gl.api.GetTextureLevelParameteriv(scratch.name, 0, sys::TEXTURE_WIDTH, width) });
            if width == 0 {
                gl.delete_texture(scratch.name);
                return None;
            }
            _ = self.scratch.set(scratch);
        }
        self.scratch.get()
    }
}
