//! Allocates the new storage for a resize. It gets the old object's format, and is filled from the old contents.

use super::image::{Area, GlImage};
use super::state::{PACK, UNPACK};
use super::{CurrentContext, check_transferable, sys};
use crate::error::{Error, Result};
use crate::host::zeroed_vec;
use crate::types::object::{GlLayout, Image, Kind, Object, Storage};

impl CurrentContext<'_> {
    /// Checks the size of an image that is about to be allocated against the context's limits. Returns the image with
    /// its level count clamped to a full mip chain.
    pub fn plan_image(self, wanted: Image, samples: u32) -> Result<Image> {
        let (side_limit, depth_limit) = match wanted.kind {
            Kind::Texture3d => (sys::MAX_3D_TEXTURE_SIZE, sys::MAX_3D_TEXTURE_SIZE),
            Kind::Cubemap => (sys::MAX_CUBE_MAP_TEXTURE_SIZE, sys::MAX_ARRAY_TEXTURE_LAYERS),
            Kind::Renderbuffer => (sys::MAX_RENDERBUFFER_SIZE, sys::MAX_ARRAY_TEXTURE_LAYERS),
            _ => (sys::MAX_TEXTURE_SIZE, sys::MAX_ARRAY_TEXTURE_LAYERS),
        };
        let limits = [("a width", side_limit), ("a height", side_limit), ("a depth", depth_limit)];
        for ((what, limit), asked) in limits.into_iter().zip(wanted.size) {
            let asked = asked as usize;
            let limit = self.get_integer(limit) as usize;
            if asked > limit {
                return Err(Error::TooLarge { what, asked, limit });
            }
        }
        let image = Image { levels: wanted.levels.min(wanted.max_levels()), ..wanted };
        Storage::Image(image).check_size(samples)?;
        Ok(image)
    }

    /// Creates a texture with the format and sample count of `old`, and the size and levels of `shape`.
    ///
    /// `wrap` receives the new texture's name while the texture is bound, and takes ownership of it.
    pub fn texture_like<T>(self, old: &Object, shape: Image, wrap: impl FnOnce(u32) -> T) -> Result<T> {
        let mut new = GlImage { name: 0, shape, ..GlImage::of(old) };
        match self.checked("create an image", Storage::Image(shape).bytes(), || new = self.create_texture(new)) {
            Ok(()) => Ok(self.with_texture(new.target(), new.name, || wrap(new.name))),
            Err(error) => {
                self.delete_texture(new.name);
                Err(error)
            }
        }
    }

    /// Copies the sampling parameters of `old` to texture `name`, which [`texture_like`](Self::texture_like) created.
    pub fn sample_like(self, name: u32, old: &Object) -> Result<()> {
        let old = GlImage::of(old);
        self.checked("copy a texture's parameters", 0, || self.copy_parameters(name, &old))
    }

    /// Allocates storage for the new renderbuffer `name`, with the format and sample count of `old`.
    pub fn store_renderbuffer_like(self, name: u32, old: &Object, [width, height, _]: [u32; 3]) {
        let GlLayout { internal, samples, .. } = GlImage::of(old).layout;
        // SAFETY: the context is current.
        unsafe {
            self.api.NamedRenderbufferStorageMultisample(name, samples as i32, internal, width as i32, height as i32)
        };
    }

    /// Fills `new` with the contents of `old` where the two overlap, counted from the origin, and with zeroes
    /// elsewhere.
    pub fn initialise(self, new: &Object, old: Option<&Object>) -> Result<()> {
        self.barrier();
        let old = old.filter(|old| old.storage.bytes() > 0);
        let Storage::Buffer { bytes } = new.storage else {
            let new = GlImage::of(new);
            self.clear_image(&new);
            return match old {
                Some(old) => self.copy_overlap(&new, &GlImage::of(old)),
                None => Ok(()),
            };
        };
        let kept = old.map_or(0, |old| old.storage.bytes().min(bytes));
        self.zero_bytes(new.name, kept..bytes);
        if let Some(old) = old {
            self.copy_bytes((new.name, 0), (old.name, 0), kept);
        }
        Ok(())
    }

    /// Copies the texels that lie inside both images, level by level.
    fn copy_overlap(self, new: &GlImage, old: &GlImage) -> Result<()> {
        for level in 0..new.shape.levels.min(old.shape.levels) {
            let new_size = new.shape.level_size(level);
            let old_size = old.shape.level_size(level);
            let size = [0, 1, 2].map(|axis| new_size[axis].min(old_size[axis]));
            if !self.try_copy_on_gpu(new, old, level, size) {
                self.copy_through_host(new, old, level, size)?;
            }
        }
        Ok(())
    }

    /// Copies a box at the origin of a level with `glCopyImageSubData`. Returns false if OpenGL cannot copy `old`.
    fn try_copy_on_gpu(self, new: &GlImage, old: &GlImage, level: u32, size: [u32; 3]) -> bool {
        if !self.prepare_for_copy(old, level) {
            return false;
        }
        let copy = || {
            self.copy_texels(new, old, level, size);
            true
        };
        // On ES, glium creates textures that are incomplete or have an unsized format, and the copy fails for those.
        let may_fail = self.api.is_es && old.has_pixel_transfers();
        if may_fail { self.may_try_copy(old) && self.attempt(copy) } else { copy() }
    }

    /// Copies a box at the origin of a level through host memory.
    fn copy_through_host(
        self,
        new: &GlImage,
        old: &GlImage,
        level: u32,
        [width, height, depth]: [u32; 3],
    ) -> Result<()> {
        check_transferable(&Storage::Image(old.shape))?;
        let mut texels = zeroed_vec::<u8>(old.shape.level_bytes(level))?;
        let texels = texels.as_mut_ptr().cast();
        // The texels in host memory have the old level's pitches, so the upload must use the old shape.
        let laid_out_as_old = GlImage { shape: old.shape, ..*new };
        let layer = |z| Area { level, origin: [0, 0, z], size: [width, height, 1] };
        // SAFETY: the pixel state is neutral during both transfers, and the vector has the size of the old level.
        unsafe {
            self.with_neutral_pixel_state(&PACK, 0, || self.download_level(old, level, texels))?;
            self.with_neutral_pixel_state(&UNPACK, 0, || {
                (0..depth).try_for_each(|z| self.upload_area(&laid_out_as_old, layer(z), texels))
            })
        }
    }
}
