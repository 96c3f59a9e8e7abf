//! A shareable texture that stands in for an image that CUDA cannot share, and the copies between the two.
//!
//! A copy goes the fastest way that the image and the app's GL state allow:
//!
//! | Way | For | Unless |
//! |---|---|---|
//! | `glCopyImageSubData` | the twin's own format | the texture is incomplete |
//! | a blit | other colour formats, and resolving samples | the format cannot be drawn to, or the app's state forbids it |
//! | a shader | depth | the app's state forbids it, or the context is ES |
//! | pixel transfers through a buffer | everything else | |
//!
//! The last works in any state, but drivers may convert on the CPU, as cugl does where stencil values must be kept.

mod blit;
mod depth;
mod pixels;
mod rounded;
mod signed;

use std::{cell::OnceCell, rc::Rc};

use super::formats::{Class, internal_format};
use super::image::{Area, GlImage};
use super::layer::Layer;
use super::{CurrentContext, Namespace, check_transferable, out, sys};
use crate::error::Result;
use crate::types::object::{GlLayout, Image, Kind, Object, Part, Storage};

/// The GL objects that a share group's twins have in common. The last twin deletes them.
#[derive(Default)]
pub(super) struct Tools {
    /// `None` inside if the shaders cannot be had.
    shaders: OnceCell<Option<depth::Shaders>>,
}

pub(crate) struct TwinTexture {
    original: GlImage,
    twin: GlImage,
    class: Class,
    tools: Rc<Tools>,
    /// A 2D texture in the original's format, for a layer that cannot be read or written where it is.
    scratch: OnceCell<GlImage>,
    /// A buffer that holds one level of pixels.
    buffer: OnceCell<u32>,
}

/// What is to be copied.
#[derive(Clone, Copy)]
struct Areas<'a> {
    twin: &'a GlImage,
    /// `None` for everything.
    parts: Option<&'a [Part]>,
}

impl Areas<'_> {
    /// None has more than one face of a cube map.
    fn iter(self) -> impl Iterator<Item = Area> {
        let all = Storage::Image(self.twin.shape).subresources().filter(move |_| self.parts.is_none()).map(Part::whole);
        all.chain(self.parts.into_iter().flatten().copied()).map(move |part| self.twin.box_of(&part))
    }

    fn in_level(self, level: u32) -> impl Iterator<Item = Area> {
        self.iter().filter(move |area| area.level == level)
    }

    /// The levels that have any.
    fn levels(self) -> impl Iterator<Item = u32> {
        (0..self.twin.shape.levels).filter(move |&level| self.in_level(level).next().is_some())
    }
}

impl TwinTexture {
    /// A twin for `object`, which is not empty.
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
        let mut twin = GlImage { name: 0, shape: Image { kind, ..original.shape }, layout, packing: None };
        if let Err(error) = gl.checked("create a twin", bytes, || twin = gl.create_texture(twin)) {
            gl.delete_texture(twin.name);
            return Err(error);
        }

        let tools = gl.twin_tools.borrow().upgrade().unwrap_or_default();
        gl.twin_tools.replace(Rc::downgrade(&tools));
        let class = original.format().class;
        Ok(Self { original, twin, class, tools, scratch: OnceCell::new(), buffer: OnceCell::new() })
    }

    /// What a backend shares in the original's place.
    pub fn object(&self) -> Object {
        Object::new(self.twin.name, Storage::Image(self.twin.shape))
    }

    /// Why nothing can be copied back to `object`, if so.
    pub fn why_read_only(object: &Object) -> Option<String> {
        let format = GlImage::of(object.twinned.map(|_| object)?).format();
        match object.samples() {
            0 => (format.class == Class::Lossy).then(|| format.to_string()),
            _ => Some("multisampled".to_owned()),
        }
    }

    /// Copies the original to the twin.
    pub fn fetch(&self, gl: CurrentContext<'_>) -> Result<()> {
        gl.barrier();
        let (original, multisampled, all) = (&self.original, self.original.layout.samples > 0, self.everything());
        let done = gl.attempt(|| match self.class {
            Class::Shareable if !multisampled => self.settle(gl, all) && self.copy_bits(gl, &self.twin, original, all),
            Class::Shareable => self.blit_layers(gl, all, |by, twin, original| by.blit(gl, twin, original)),
            // A blit that resolves samples may not convert them as well.
            Class::Color if multisampled => self.blit_layers(gl, all, |by, twin, original| {
                self.to_scratch(gl, by, original).is_some_and(|resolved| by.blit(gl, twin, resolved))
            }),
            Class::Color => self.blit_layers(gl, all, |by, twin, original| by.blit(gl, twin, original)),
            Class::Depth | Class::DepthStencil => self.fetch_depth(gl),
            _ => false,
        });
        if done { Ok(()) } else { self.fetch_pixels(gl) }
    }

    /// Copies these parts of the twin, or else all of it, to the original, which is not [read-only](Self::why_read_only).
    pub fn send(&self, gl: CurrentContext<'_>, parts: Option<&[Part]>) -> Result<()> {
        gl.barrier();
        let areas = Areas { twin: &self.twin, parts };
        if self.original.layout.internal == sys::DEPTH_COMPONENT32 {
            return self.send_changed_depths(gl, areas);
        }
        let done = gl.attempt(|| match self.class {
            Class::Shareable => self.settle(gl, areas) && self.copy_bits(gl, &self.original, &self.twin, areas),
            Class::Color => self.blit_layers(gl, areas, |by, twin, original| by.blit(gl, original, twin)),
            Class::Depth | Class::DepthStencil => self.send_depth(gl, areas, None),
            _ => false,
        });
        if done { Ok(()) } else { self.send_pixels(gl, areas) }
    }

    /// Makes the current context see what cugl has written to the twin in another.
    pub fn rebind(&self, gl: CurrentContext<'_>) {
        gl.rebind(Namespace::Texture, self.twin.name);
    }

    pub fn delete(self, gl: CurrentContext<'_>) {
        gl.delete_texture(self.twin.name);
        self.scratch.get().into_iter().for_each(|scratch| gl.delete_texture(scratch.name));
        self.buffer.get().into_iter().for_each(|&buffer| gl.delete_buffer(buffer));
        if let Some(Tools { shaders }) = Rc::into_inner(self.tools) {
            shaders.into_inner().flatten().into_iter().for_each(|shaders| shaders.delete(gl));
        }
    }

    fn everything(&self) -> Areas<'_> {
        Areas { twin: &self.twin, parts: None }
    }

    /// Readies the areas of the original for a copy of their bits, and says whether that may be tried.
    fn settle(&self, gl: CurrentContext<'_>, areas: Areas<'_>) -> bool {
        gl.may_try_copy(&self.original) && areas.levels().all(|level| gl.settle(&self.original, level))
    }

    fn copy_bits(&self, gl: CurrentContext<'_>, to: &GlImage, from: &GlImage, areas: Areas<'_>) -> bool {
        areas.iter().for_each(|Area { level, origin, size }| gl.copy_box(to, from, level, origin, size));
        true
    }

    /// Gives `copy` each layer of the areas, of the twin and of the original, for as long as it succeeds.
    fn each_layer(&self, areas: Areas<'_>, copy: impl Fn(Layer<'_>, Layer<'_>) -> bool) -> bool {
        areas.iter().all(|Area { level, origin: [x, y, z], size: [width, height, depth] }| {
            let [origin, size] = [[x, y], [width, height]].map(|sides| sides.map(|side| side as i32));
            (z..z + depth).all(|index| {
                let layer = |image| Layer { image, level, index, origin, size };
                copy(layer(&self.twin), layer(&self.original))
            })
        })
    }

    /// The scratch texture, unless there is no memory for it.
    fn scratch(&self, gl: CurrentContext<'_>) -> Option<&GlImage> {
        if self.scratch.get().is_none() {
            let scratch = gl.texture_for(&self.original, 0);
            // SAFETY: the context is current, and the width is one value.
            if out(|width| unsafe { gl.api.GetTextureLevelParameteriv(scratch.name, 0, sys::TEXTURE_WIDTH, width) })
                == 0
            {
                gl.delete_texture(scratch.name);
                return None;
            }
            _ = self.scratch.set(scratch);
        }
        self.scratch.get()
    }
}
