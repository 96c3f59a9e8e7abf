//! A texture or renderbuffer as OpenGL stores it, and what OpenGL can do with one of any format.

use std::ffi::c_void;
use std::ptr;

use super::formats::{Class, GlFormat, internal_format};
use super::state::{UNPACK, changed};
use super::{CurrentContext, out, sys, target};
use crate::error::Result;
use crate::types::object::{GlLayout, Image, Kind, Object, Part};

/// A box of texels in one level.
#[derive(Clone, Copy, Debug)]
pub(super) struct Area {
    pub level: u32,
    pub origin: [u32; 3],
    pub size: [u32; 3],
}

#[derive(Clone, Copy, Debug)]
pub(super) struct GlImage {
    pub name: u32,
    /// Its format is the one in which texels cross, and its level 0 is the base level.
    pub shape: Image,
    pub layout: GlLayout,
    /// The `format` and `type` under which texels cross, if not as those of the shape's format.
    pub packing: Option<(u32, u32)>,
}

impl GlFormat {
    /// A `format` and `type` that cover all of a texel.
    fn cleared_as(self) -> (u32, u32) {
        if self.class == Class::DepthStencil { (sys::DEPTH_STENCIL, sys::UNSIGNED_INT_24_8) } else { self.client() }
    }
}

impl GlImage {
    pub fn of(object: &Object) -> Self {
        let shape = object.storage.image();
        let plain = GlLayout { internal: internal_format(shape.format), samples: 0, base_level: 0 };
        Self { name: object.name, shape, layout: object.twinned.unwrap_or(plain), packing: None }
    }

    pub fn format(&self) -> GlFormat {
        GlFormat::of(self.layout.internal)
    }

    pub fn client(&self) -> (u32, u32) {
        self.packing.unwrap_or_else(|| self.format().client())
    }

    /// A part of the image as a box of a level. A cube map's face is its z.
    pub fn box_of(&self, part: &Part) -> Area {
        let in_texels = |[x, y, z]: [usize; 3]| [x / self.shape.format.texel_bytes(), y, z].map(|count| count as u32);
        let ([x, y, z], index, faces) = (in_texels(part.origin), part.of.index as u32, self.shape.faces());
        Area { level: index / faces, origin: [x, y, z + index % faces], size: in_texels(part.extent) }
    }

    pub fn target(&self) -> u32 {
        match self.shape.kind {
            Kind::Texture2d if self.layout.samples > 0 => sys::TEXTURE_2D_MULTISAMPLE,
            Kind::Texture2dArray if self.layout.samples > 0 => sys::TEXTURE_2D_MULTISAMPLE_ARRAY,
            kind => target(kind),
        }
    }

    /// OpenGL's number for one of the shared levels.
    pub fn level(&self, level: u32) -> i32 {
        (self.layout.base_level + level) as i32
    }

    /// Whether `glGetTexImage` and `glTexSubImage*` take it.
    pub fn has_pixel_transfers(&self) -> bool {
        self.shape.kind != Kind::Renderbuffer && self.layout.samples == 0
    }

    /// A 2D texture like one layer of the first level. It has no name until it is created.
    pub fn one_layer(&self, samples: u32) -> Self {
        let [width, height, _] = self.shape.size;
        let shape = Image { kind: Kind::Texture2d, size: [width, height, 1], levels: 1, ..self.shape };
        Self { name: 0, shape, layout: GlLayout { samples, base_level: 0, ..self.layout }, ..*self }
    }
}

impl CurrentContext<'_> {
    /// A new texture like `image`, with immutable, uninitialised storage. An empty side gets one texel, as in glium.
    pub(super) fn create_texture(self, image: GlImage) -> GlImage {
        let ([w, h, d], levels) = (image.shape.size.map(|side| side.max(1) as i32), image.shape.levels as i32);
        let (internal, samples, mut name) = (image.layout.internal, image.layout.samples as i32, 0);
        let [far, nearby] = image.default_filters();
        // SAFETY: the context is current, and only the new texture is touched.
        unsafe {
            self.api.CreateTextures(image.target(), 1, &mut name);
            match (matches!(image.shape.kind, Kind::Texture2dArray | Kind::Texture3d), samples) {
                (false, 0) => self.api.TextureStorage2D(name, levels, internal, w, h),
                (true, 0) => self.api.TextureStorage3D(name, levels, internal, w, h, d),
                (false, _) => self.api.TextureStorage2DMultisample(name, samples, internal, w, h, sys::TRUE),
                (true, _) => self.api.TextureStorage3DMultisample(name, samples, internal, w, h, d, sys::TRUE),
            }
            if samples == 0 {
                self.api.TextureParameteri(name, sys::TEXTURE_MAG_FILTER, nearby as i32);
                self.api.TextureParameteri(name, sys::TEXTURE_MIN_FILTER, far as i32);
            }
        }
        GlImage { name, layout: GlLayout { base_level: 0, ..image.layout }, ..image }
    }

    /// Deletes a texture that `create_texture` made.
    pub(super) fn delete_texture(self, name: u32) {
        // SAFETY: the context is current.
        unsafe { self.api.DeleteTextures(1, &name) };
    }

    /// A new 2D texture like one layer of `image`, with which OpenGL copies that.
    ///
    /// Mesa copies a renderbuffer of an unsized format only with a texture of that same one, which has to be mutable.
    pub(super) fn texture_for(self, image: &GlImage, samples: u32) -> GlImage {
        let mut texture = image.one_layer(samples);
        // SAFETY: the context is current, and the format is one value.
        let given = (image.shape.kind == Kind::Renderbuffer && !self.is_nvidia()).then(|| unsafe {
            out(|value| self.api.GetNamedRenderbufferParameteriv(image.name, sys::RENDERBUFFER_INTERNAL_FORMAT, value))
        });
        let Some(given) = given.filter(|&given| given as u32 != image.layout.internal) else {
            return self.create_texture(texture);
        };
        let ([w, h, _], target) = (texture.shape.size.map(|side| side as i32), texture.target());
        let (layout, scalar) = image.format().cleared_as();
        // SAFETY: the context is current, only the new texture is touched, and no pixels are passed.
        unsafe {
            self.api.CreateTextures(target, 1, &mut texture.name);
            self.with_texture(target, texture.name, || match samples {
                0 => self.with_plain_pixels(&UNPACK, 0, || {
                    self.api.TexParameteri(target, sys::TEXTURE_MAX_LEVEL, 0);
                    self.api.TexImage2D(target, 0, given, w, h, 0, layout, scalar, ptr::null());
                }),
                _ => self.api.TexImage2DMultisample(target, samples as i32, given as u32, w, h, sys::TRUE),
            });
        }
        texture
    }

    /// Lends `work` the image or, if that is a renderbuffer, a new texture like it.
    pub(super) fn as_texture<T>(self, image: &GlImage, work: impl FnOnce(&GlImage) -> T) -> T {
        if image.shape.kind != Kind::Renderbuffer {
            return work(image);
        }
        let stand_in = self.texture_for(image, image.layout.samples);
        let outcome = work(&stand_in);
        self.delete_texture(stand_in.name);
        outcome
    }

    /// Whether a copy from or to the app's image may be tried, to see if OpenGL refuses it.
    ///
    /// A no-error context refuses nothing, and does something undefined instead. There the texture must be known to be
    /// complete and, on ES, of a sized format.
    pub(super) fn may_try_copy(self, image: &GlImage) -> bool {
        if self.features.reports_errors || !image.has_pixel_transfers() {
            return true;
        }
        let get = |which| self.texture_parameter(image.name, which) as u32;
        let is_immutable = get(sys::TEXTURE_IMMUTABLE_FORMAT) != 0;
        let minifies_with = get(sys::TEXTURE_MIN_FILTER);
        let has_its_levels = is_immutable
            || matches!(minifies_with, sys::NEAREST | sys::LINEAR)
            || image.shape.levels == image.shape.max_levels()
            || get(sys::TEXTURE_MAX_LEVEL) < image.layout.base_level + image.shape.levels;
        let is_filtered = get(sys::TEXTURE_MAG_FILTER) != sys::NEAREST
            || !matches!(minifies_with, sys::NEAREST | sys::NEAREST_MIPMAP_NEAREST);
        let is_sized = || {
            let level = image.level(0);
            let target = match image.shape.kind {
                Kind::Cubemap => sys::TEXTURE_CUBE_MAP_POSITIVE_X,
                _ => image.target(),
            };
            // SAFETY: the context is current, and the format is one value.
            let query =
                |value| unsafe { self.api.GetTexLevelParameteriv(target, level, sys::TEXTURE_INTERNAL_FORMAT, value) };
            self.with_texture(image.target(), image.name, || out(query)) as u32 == image.layout.internal
        };
        has_its_levels
            && !(is_filtered && image.shape.format.is_integer())
            && (!self.api.is_es || is_immutable || is_sized())
    }

    /// [`copy_box`](Self::copy_box) at the origin.
    pub(super) fn copy_texels(self, to: &GlImage, from: &GlImage, level: u32, size: [u32; 3]) {
        self.copy_box(to, from, level, [0; 3], size);
    }

    /// Copies the bits of a box of a level to the same place. An image is not copied onto itself.
    pub(super) fn copy_box(self, to: &GlImage, from: &GlImage, level: u32, origin: [u32; 3], size: [u32; 3]) {
        let [[x, y, z], [w, h, d]] = [origin, size].map(|sides| sides.map(|side| side as i32));
        let [to, from] = [to, from].map(|image| (image.name, image.target(), image.level(level)));
        if (to.0, to.1) != (from.0, from.1) {
            // SAFETY: the context is current, and OpenGL checks the ranges.
            unsafe { self.api.CopyImageSubData(from.0, from.1, from.2, x, y, z, to.0, to.1, to.2, x, y, z, w, h, d) };
        }
    }

    pub(super) fn clear_image(self, image: &GlImage) {
        let (layout, scalar) = image.format().cleared_as();
        self.as_texture(image, |texture| {
            for level in 0..image.shape.levels {
                // SAFETY: the context is current, and null data means zeroes.
                unsafe { self.api.ClearTexImage(texture.name, texture.level(level), layout, scalar, ptr::null()) };
            }
            self.copy_texels(image, texture, 0, image.shape.size);
        });
    }

    /// Reads a level of a texture.
    ///
    /// # Safety
    /// Pixels are [plain](Self::with_plain_pixels), and `to` is writable for the level's size, which is under 2 GiB.
    pub(super) unsafe fn get_level(self, texture: &GlImage, level: u32, to: *mut c_void) -> Result<()> {
        let ((layout, scalar), bytes) = (texture.client(), texture.shape.level_bytes(level) as i32);
        let number = texture.level(level);
        // SAFETY: the context is current, and the caller vouches for `to`.
        unsafe {
            if self.api.is_es {
                return self.read_level(texture, level, to);
            } else if texture.shape.kind == Kind::Cubemap {
                self.with_texture(sys::TEXTURE_CUBE_MAP, texture.name, || {
                    for face in 0..6 {
                        let to = to.wrapping_byte_add(face as usize * bytes as usize / 6);
                        self.api.GetTexImage(sys::TEXTURE_CUBE_MAP_POSITIVE_X + face, number, layout, scalar, to);
                    }
                });
            } else {
                self.api.GetTextureImage(texture.name, number, layout, scalar, bytes, to);
            }
        }
        Ok(())
    }

    /// Writes a level of a texture.
    ///
    /// # Safety
    /// Pixels are [plain](Self::with_plain_pixels), and `from` is readable for the level's size.
    pub(super) unsafe fn put_level(self, texture: &GlImage, level: u32, from: *mut c_void) -> Result<()> {
        let ([width, height, depth], faces) = (texture.shape.level_size(level), texture.shape.faces());
        (0..faces).try_for_each(|face| {
            let from = from.wrapping_byte_add(face as usize * texture.shape.level_bytes(level) / faces as usize);
            // SAFETY: the caller vouches for `from`, of which this is the face's part.
            unsafe { self.put_box(texture, level, [0, 0, face], [width, height, depth / faces], from) }
        })
    }

    /// Writes an area of a texture from the same area of its whole level.
    ///
    /// # Safety
    /// Pixels are [plain](Self::with_plain_pixels), and `from` is readable for the level's size.
    pub(super) unsafe fn put_area(
        self,
        texture: &GlImage,
        Area { level, origin, size }: Area,
        from: *mut c_void,
    ) -> Result<()> {
        let ([width, height, _], [x, y, z]) = (texture.shape.level_size(level), origin.map(|start| start as usize));
        let texels = x + width as usize * (y + height as usize * z);
        // SAFETY: the context is current.
        let set_pitches = |[row, rows]: [u32; 2]| unsafe {
            self.api.PixelStorei(sys::UNPACK_ROW_LENGTH, row as i32);
            self.api.PixelStorei(sys::UNPACK_IMAGE_HEIGHT, rows as i32);
        };
        changed([0; 2], if size[..2] == [width, height] { [0; 2] } else { [width, height] }, set_pitches, || {
            let from = from.wrapping_byte_add(texels * texture.shape.format.texel_bytes());
            // SAFETY: with those pitches, the box is within the level.
            unsafe { self.put_box(texture, level, origin, size, from) }
        })
    }

    /// Writes a box of a level. For a cube map it is on one face, which `origin` has as its z: NVIDIA's
    /// `glTextureSubImage3D` loses five faces of a mutable cube map, or crashes.
    ///
    /// # Safety
    /// `from` is readable for the box, as the pixel storage state lays it out.
    unsafe fn put_box(
        self,
        texture: &GlImage,
        level: u32,
        origin: [u32; 3],
        size: [u32; 3],
        from: *mut c_void,
    ) -> Result<()> {
        let (name, number) = (texture.name, texture.level(level));
        let [[x, y, z], [w, h, d]] = [origin, size].map(|sides| sides.map(|side| side as i32));
        // SAFETY: the context is current, and the caller vouches for `from`, or ES has made pixels like those.
        let write = |(layout, scalar), from: *mut c_void| unsafe {
            match texture.shape.kind {
                Kind::Cubemap => self.with_texture(sys::TEXTURE_CUBE_MAP, name, || {
                    let face = sys::TEXTURE_CUBE_MAP_POSITIVE_X + origin[2];
                    self.api.TexSubImage2D(face, number, x, y, w, h, layout, scalar, from);
                }),
                Kind::Texture2dArray | Kind::Texture3d => {
                    self.api.TextureSubImage3D(name, number, x, y, z, w, h, d, layout, scalar, from);
                }
                _ => self.api.TextureSubImage2D(name, number, x, y, w, h, layout, scalar, from),
            }
        };
        if self.api.is_es {
            // SAFETY: as above.
            return unsafe { self.with_accepted(texture, size, from, write) };
        }
        write(texture.client(), from);
        Ok(())
    }
}
