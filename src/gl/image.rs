//! Creates, copies, clears, downloads and uploads *images*, which are textures and renderbuffers, of any format.

use std::ffi::c_void;
use std::ptr;

use super::formats::{Class, GlFormat, internal_format};
use super::state::{UNPACK, with_state};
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

/// A texture or renderbuffer, with the details of how OpenGL stores it.
#[derive(Clone, Copy, Debug)]
pub(super) struct GlImage {
    pub name: u32,
    /// The image as cugl sees it. Its format is the one that pixel transfers use, and its level 0 is the base level.
    pub shape: Image,
    pub layout: GlLayout,
    /// The `format` and `type` for pixel transfers, if they are not those of the nearest shareable format.
    pub transfer_override: Option<(u32, u32)>,
}

impl GlFormat {
    /// A `format` and `type` that cover the whole texel, including the stencil bits of a depth-stencil format.
    fn whole_texel_format(self) -> (u32, u32) {
        if self.class == Class::DepthStencil {
            (sys::DEPTH_STENCIL, sys::UNSIGNED_INT_24_8)
        } else {
            self.transfer_format()
        }
    }
}

impl GlImage {
    pub fn of(object: &Object) -> Self {
        let shape = object.storage.image();
        let plain = GlLayout { internal: internal_format(shape.format), samples: 0, base_level: 0 };
        Self { name: object.name, shape, layout: object.twinned.unwrap_or(plain), transfer_override: None }
    }

    pub fn format(&self) -> GlFormat {
        GlFormat::of(self.layout.internal)
    }

    /// The `format` and `type` arguments for this image's pixel transfers.
    pub fn transfer_format(&self) -> (u32, u32) {
        self.transfer_override.unwrap_or_else(|| self.format().transfer_format())
    }

    /// Converts a part, whose columns count bytes, to an area in texels. The face of a cube map becomes the z
    /// coordinate.
    pub fn area_of(&self, part: &Part) -> Area {
        let in_texels = |[x, y, z]: [usize; 3]| [x / self.shape.format.texel_bytes(), y, z].map(|count| count as u32);
        let [x, y, z] = in_texels(part.origin);
        let index = part.of.index as u32;
        let faces = self.shape.faces();
        Area { level: index / faces, origin: [x, y, z + index % faces], size: in_texels(part.extent) }
    }

    pub fn target(&self) -> u32 {
        match self.shape.kind {
            Kind::Texture2d if self.layout.samples > 0 => sys::TEXTURE_2D_MULTISAMPLE,
            Kind::Texture2dArray if self.layout.samples > 0 => sys::TEXTURE_2D_MULTISAMPLE_ARRAY,
            kind => target(kind),
        }
    }

    /// Converts a level that is counted from the base level to OpenGL's level number.
    pub fn level(&self, level: u32) -> i32 {
        (self.layout.base_level + level) as i32
    }

    /// Whether `glGetTexImage` and `glTexSubImage*` accept the image.
    pub fn has_pixel_transfers(&self) -> bool {
        self.shape.kind != Kind::Renderbuffer && self.layout.samples == 0
    }

    /// Describes a 2D texture with the size and format of one layer of the first level. Its name is 0 until it is
    /// created.
    pub fn one_layer(&self, samples: u32) -> Self {
        let [width, height, _] = self.shape.size;
        let shape = Image { kind: Kind::Texture2d, size: [width, height, 1], levels: 1, ..self.shape };
        Self { name: 0, shape, layout: GlLayout { samples, base_level: 0, ..self.layout }, ..*self }
    }
}

impl CurrentContext<'_> {
    /// Creates a texture like `image`, with immutable, uninitialised storage. A side of 0 gets one texel, as in glium.
    pub(super) fn create_texture(self, image: GlImage) -> GlImage {
        let [w, h, d] = image.shape.size.map(|side| side.max(1) as i32);
        let levels = image.shape.levels as i32;
        let internal = image.layout.internal;
        let samples = image.layout.samples as i32;
        let [min_filter, mag_filter] = image.default_filters();
        let mut name = 0;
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
                self.api.TextureParameteri(name, sys::TEXTURE_MAG_FILTER, mag_filter as i32);
                self.api.TextureParameteri(name, sys::TEXTURE_MIN_FILTER, min_filter as i32);
            }
        }
        GlImage { name, layout: GlLayout { base_level: 0, ..image.layout }, ..image }
    }

    /// Deletes a texture that `create_texture` made.
    pub(super) fn delete_texture(self, name: u32) {
        // SAFETY: the context is current.
        unsafe { self.api.DeleteTextures(1, &name) };
    }

    /// Creates a 2D texture like one layer of `image`, which `glCopyImageSubData` can copy to and from `image`.
    ///
    /// Mesa copies a renderbuffer of an unsized format only to or from a texture of the same unsized format, and such a
    /// texture has to be mutable.
    pub(super) fn create_compatible_texture(self, image: &GlImage, samples: u32) -> GlImage {
        let mut texture = image.one_layer(samples);
        if image.shape.kind != Kind::Renderbuffer || self.is_nvidia() {
            return self.create_texture(texture);
        }
        // SAFETY: the context is current, and the query writes one value.
        let declared = out(|value| unsafe {
            self.api.GetNamedRenderbufferParameteriv(image.name, sys::RENDERBUFFER_INTERNAL_FORMAT, value)
        });
        if declared as u32 == image.layout.internal {
            return self.create_texture(texture);
        }
        let [w, h, _] = texture.shape.size.map(|side| side as i32);
        let target = texture.target();
        let (pixel_format, pixel_type) = image.format().whole_texel_format();
        // SAFETY: the context is current, only the new texture is touched, and no pixels are passed.
        unsafe {
            self.api.CreateTextures(target, 1, &mut texture.name);
            self.with_texture(target, texture.name, || match samples {
                0 => self.with_neutral_pixel_state(&UNPACK, 0, || {
                    self.api.TexParameteri(target, sys::TEXTURE_MAX_LEVEL, 0);
                    self.api.TexImage2D(target, 0, declared, w, h, 0, pixel_format, pixel_type, ptr::null());
                }),
                _ => self.api.TexImage2DMultisample(target, samples as i32, declared as u32, w, h, sys::TRUE),
            });
        }
        texture
    }

    /// Passes `image` to `work` if it is a texture. For a renderbuffer, passes a temporary, uninitialised texture like
    /// it.
    pub(super) fn as_texture<T>(self, image: &GlImage, work: impl FnOnce(&GlImage) -> T) -> T {
        if image.shape.kind != Kind::Renderbuffer {
            return work(image);
        }
        let stand_in = self.create_compatible_texture(image, image.layout.samples);
        let outcome = work(&stand_in);
        self.delete_texture(stand_in.name);
        outcome
    }

    /// Whether it is safe to try `glCopyImageSubData` on the app's image, and see if OpenGL refuses.
    ///
    /// In a no-error context, an invalid copy has undefined behaviour instead of raising an error. There the texture
    /// must be known to be complete and, on ES, to have a sized format.
    pub(super) fn may_try_copy(self, image: &GlImage) -> bool {
        if self.features.reports_errors || !image.has_pixel_transfers() {
            return true;
        }
        let get = |parameter| self.texture_parameter(image.name, parameter) as u32;
        let is_immutable = get(sys::TEXTURE_IMMUTABLE_FORMAT) != 0;
        let min_filter = get(sys::TEXTURE_MIN_FILTER);
        let has_its_levels = is_immutable
            || matches!(min_filter, sys::NEAREST | sys::LINEAR)
            || image.shape.levels == image.shape.max_levels()
            || get(sys::TEXTURE_MAX_LEVEL) < image.layout.base_level + image.shape.levels;
        let is_filtered = get(sys::TEXTURE_MAG_FILTER) != sys::NEAREST
            || !matches!(min_filter, sys::NEAREST | sys::NEAREST_MIPMAP_NEAREST);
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

    /// Calls [`copy_box`](Self::copy_box) for a box at the origin.
    pub(super) fn copy_texels(self, to: &GlImage, from: &GlImage, level: u32, size: [u32; 3]) {
        self.copy_box(to, from, level, [0; 3], size);
    }

    /// Copies a box of a level, bit for bit, to the same place in another image. Does nothing if the two are the same
    /// image.
    pub(super) fn copy_box(self, to: &GlImage, from: &GlImage, level: u32, origin: [u32; 3], size: [u32; 3]) {
        let [x, y, z] = origin.map(|start| start as i32);
        let [w, h, d] = size.map(|side| side as i32);
        if to.name == from.name && to.target() == from.target() {
            return;
        }
        // SAFETY: the context is current, and OpenGL checks the ranges.
        unsafe {
            self.api.CopyImageSubData(
                from.name,
                from.target(),
                from.level(level),
                x,
                y,
                z,
                to.name,
                to.target(),
                to.level(level),
                x,
                y,
                z,
                w,
                h,
                d,
            )
        };
    }

    /// Fills every level of an image with zeroes.
    pub(super) fn clear_image(self, image: &GlImage) {
        let (pixel_format, pixel_type) = image.format().whole_texel_format();
        self.as_texture(image, |texture| {
            for level in 0..image.shape.levels {
                // SAFETY: the context is current, and null data means zeroes.
                unsafe {
                    self.api.ClearTexImage(texture.name, texture.level(level), pixel_format, pixel_type, ptr::null())
                };
            }
            self.copy_texels(image, texture, 0, image.shape.size);
        });
    }

    /// Reads a level of a texture into `to`, which is an offset if a pixel pack buffer is bound.
    ///
    /// # Safety
    /// The pixel state is [neutral](Self::with_neutral_pixel_state), and `to` is writable for the level's size, which
    /// is under 2 GiB.
    pub(super) unsafe fn download_level(self, texture: &GlImage, level: u32, to: *mut c_void) -> Result<()> {
        let (pixel_format, pixel_type) = texture.transfer_format();
        let bytes = texture.shape.level_bytes(level) as i32;
        let number = texture.level(level);
        // SAFETY: the context is current, and the caller vouches for `to`.
        unsafe {
            if self.api.is_es {
                return self.download_level_on_es(texture, level, to);
            } else if texture.shape.kind == Kind::Cubemap {
                self.with_texture(sys::TEXTURE_CUBE_MAP, texture.name, || {
                    for face in 0..6 {
                        let to = to.wrapping_byte_add(face as usize * bytes as usize / 6);
                        self.api.GetTexImage(
                            sys::TEXTURE_CUBE_MAP_POSITIVE_X + face,
                            number,
                            pixel_format,
                            pixel_type,
                            to,
                        );
                    }
                });
            } else {
                self.api.GetTextureImage(texture.name, number, pixel_format, pixel_type, bytes, to);
            }
        }
        Ok(())
    }

    /// Writes a level of a texture from `from`, which is an offset if a pixel unpack buffer is bound.
    ///
    /// # Safety
    /// The pixel state is [neutral](Self::with_neutral_pixel_state), and `from` is readable for the level's size.
    pub(super) unsafe fn upload_level(self, texture: &GlImage, level: u32, from: *mut c_void) -> Result<()> {
        let [width, height, depth] = texture.shape.level_size(level);
        let faces = texture.shape.faces();
        (0..faces).try_for_each(|face| {
            let from = from.wrapping_byte_add(face as usize * texture.shape.level_bytes(level) / faces as usize);
            // SAFETY: the caller vouches for `from`, of which this is the face's part.
            unsafe { self.upload_box(texture, level, [0, 0, face], [width, height, depth / faces], from) }
        })
    }

    /// Writes an area of a texture. `from` holds the whole level, of which only that area is read.
    ///
    /// # Safety
    /// The pixel state is [neutral](Self::with_neutral_pixel_state), and `from` is readable for the level's size.
    pub(super) unsafe fn upload_area(
        self,
        texture: &GlImage,
        Area { level, origin, size }: Area,
        from: *mut c_void,
    ) -> Result<()> {
        let [width, height, _] = texture.shape.level_size(level);
        let [x, y, z] = origin.map(|start| start as usize);
        let first_texel = x + width as usize * (y + height as usize * z);
        // SAFETY: the context is current.
        let set_pitches = |[row, rows]: [u32; 2]| unsafe {
            self.api.PixelStorei(sys::UNPACK_ROW_LENGTH, row as i32);
            self.api.PixelStorei(sys::UNPACK_IMAGE_HEIGHT, rows as i32);
        };
        // Pitches of 0 mean that the rows and layers are as large as the box's.
        let pitches = if size[..2] == [width, height] { [0; 2] } else { [width, height] };
        with_state([0; 2], pitches, set_pitches, || {
            let from = from.wrapping_byte_add(first_texel * texture.shape.format.texel_bytes());
            // SAFETY: the caller vouches for the whole level, and with these pitches the box lies within it.
            unsafe { self.upload_box(texture, level, origin, size, from) }
        })
    }

    /// Writes a box of a level.
    ///
    /// For a cube map, the box lies on one face, which is the z of `origin`. Faces are written one by one because
    /// NVIDIA's `glTextureSubImage3D` loses five faces of a mutable cube map, or crashes.
    ///
    /// # Safety
    /// `from` is readable for the box, as the pixel storage state lays it out.
    unsafe fn upload_box(
        self,
        texture: &GlImage,
        level: u32,
        origin: [u32; 3],
        size: [u32; 3],
        from: *mut c_void,
    ) -> Result<()> {
        let name = texture.name;
        let number = texture.level(level);
        let [x, y, z] = origin.map(|start| start as i32);
        let [w, h, d] = size.map(|side| side as i32);
        // SAFETY: the context is current. `from` is the caller's pointer or, on ES, a converted copy of the same box.
        let write = |(pixel_format, pixel_type), from: *mut c_void| unsafe {
            match texture.shape.kind {
                Kind::Cubemap => self.with_texture(sys::TEXTURE_CUBE_MAP, name, || {
                    let face = sys::TEXTURE_CUBE_MAP_POSITIVE_X + origin[2];
                    self.api.TexSubImage2D(face, number, x, y, w, h, pixel_format, pixel_type, from);
                }),
                Kind::Texture2dArray | Kind::Texture3d => {
                    self.api.TextureSubImage3D(name, number, x, y, z, w, h, d, pixel_format, pixel_type, from);
                }
                _ => self.api.TextureSubImage2D(name, number, x, y, w, h, pixel_format, pixel_type, from),
            }
        };
        if self.api.is_es {
            // SAFETY: the caller vouches for `from`.
            return unsafe { self.with_es_pixels(texture, size, from, write) };
        }
        write(texture.transfer_format(), from);
        Ok(())
    }
}
