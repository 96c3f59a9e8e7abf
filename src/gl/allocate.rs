//! New storage for a resize: made like the old, and filled from it.

use super::image::{Area, GlImage};
use super::state::{PACK, UNPACK};
use super::{CurrentContext, check_transferable, sys};
use crate::error::{Error, Result};
use crate::host::zeroed_vec;
use crate::types::object::{Image, Kind, Object, Storage};

impl CurrentContext<'_> {
    /// Checks an image that is yet to be allocated against the context's limits, and gives it the levels that it can have.
    pub fn plan_image(self, wanted: Image, samples: u32) -> Result<Image> {
        let (side_limit, depth_limit) = match wanted.kind {
            Kind::Texture3d => (sys::MAX_3D_TEXTURE_SIZE, sys::MAX_3D_TEXTURE_SIZE),
            Kind::Cubemap => (sys::MAX_CUBE_MAP_TEXTURE_SIZE, sys::MAX_ARRAY_TEXTURE_LAYERS),
            Kind::Renderbuffer => (sys::MAX_RENDERBUFFER_SIZE, sys::MAX_ARRAY_TEXTURE_LAYERS),
            _ => (sys::MAX_TEXTURE_SIZE, sys::MAX_ARRAY_TEXTURE_LAYERS),
        };
        let limits = [("a width", side_limit), ("a height", side_limit), ("a depth", depth_limit)];
        for ((what, limit), asked) in limits.into_iter().zip(wanted.size) {
            let (asked, limit) = (asked as usize, self.integer(limit) as usize);
            if asked > limit {
                return Err(Error::TooLarge { what, asked, limit });
            }
        }
        let image = Image { levels: wanted.levels.min(wanted.max_levels()), ..wanted };
        Storage::Image(image).check_size(samples).map(|()| image)
    }

    /// The name of a new texture with the format and samples of `old`, in another shape. It is bound while `wrap` runs.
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

    /// Makes texture `name`, from [`texture_like`](Self::texture_like), be sampled as `old` is.
    pub fn sample_like(self, name: u32, old: &Object) -> Result<()> {
        let old = GlImage::of(old);
        self.checked("copy a texture's parameters", 0, || self.copy_parameters(name, &old))
    }

    /// Gives a new renderbuffer the format and samples of `old`.
    pub fn store_renderbuffer_like(self, name: u32, old: &Object, [width, height, _]: [u32; 3]) {
        let (layout, [width, height]) = (GlImage::of(old).layout, [width as i32, height as i32]);
        // SAFETY: the context is current.
        unsafe {
            self.api.NamedRenderbufferStorageMultisample(name, layout.samples as i32, layout.internal, width, height)
        };
    }

    /// Fills a new object with what it has in common with `old`, counted from the origin, and with zeroes elsewhere.
    pub fn initialise(self, new: &Object, old: Option<&Object>) -> Result<()> {
        self.barrier();
        let old = old.filter(|old| old.storage.bytes() > 0);
        let Storage::Buffer { bytes } = new.storage else {
            let new = GlImage::of(new);
            self.clear_image(&new);
            return old.into_iter().try_for_each(|old| self.copy_common(&new, &GlImage::of(old)));
        };
        let kept = old.map_or(0, |old| old.storage.bytes().min(bytes));
        self.zero_bytes(new.name, kept..bytes);
        old.into_iter().for_each(|old| self.copy_bytes((new.name, 0), (old.name, 0), kept));
        Ok(())
    }

    fn copy_common(self, new: &GlImage, old: &GlImage) -> Result<()> {
        (0..new.shape.levels.min(old.shape.levels)).try_for_each(|level| {
            let (now, was) = (new.shape.level_size(level), old.shape.level_size(level));
            let size = [0, 1, 2].map(|axis| now[axis].min(was[axis]));
            let copy = || {
                self.copy_texels(new, old, level, size);
                true
            };
            // On ES glium makes textures that are incomplete or have no size in their format, which cannot be copied.
            let may_fail = self.api.is_es && old.has_pixel_transfers();
            if self.settle(old, level) && if may_fail { self.may_try_copy(old) && self.attempt(copy) } else { copy() } {
                return Ok(());
            }
            self.transfer_common(new, old, level, size)
        })
    }

    /// Copies a box at the origin of a level through host memory.
    fn transfer_common(self, new: &GlImage, old: &GlImage, level: u32, [width, height, depth]: [u32; 3]) -> Result<()> {
        check_transferable(&Storage::Image(old.shape))?;
        let mut texels = zeroed_vec::<u8>(old.shape.level_bytes(level))?;
        let (texels, laid_out_as_old) = (texels.as_mut_ptr().cast(), GlImage { shape: old.shape, ..*new });
        let layer = |z| Area { level, origin: [0, 0, z], size: [width, height, 1] };
        // SAFETY: pixels are plain, and the vector has the size of the old level.
        unsafe {
            self.with_plain_pixels(&PACK, 0, || self.get_level(old, level, texels))?;
            self.with_plain_pixels(&UNPACK, 0, || {
                (0..depth).try_for_each(|z| self.put_area(&laid_out_as_old, layer(z), texels))
            })
        }
    }
}
