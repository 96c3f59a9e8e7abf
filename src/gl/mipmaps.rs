//! Automatic mipmaps: detects whether a texture's levels are regenerated when level 0 is written, and regenerates them.

use std::ptr;

use super::image::GlImage;
use super::state::PACK;
use super::{CurrentContext, sys};
use crate::error::Result;
use crate::types::format::Format;
use crate::types::object::{Image, Kind, Object, Storage};

impl CurrentContext<'_> {
    /// Whether glium regenerates the mipmaps of a 2D texture after a write. glium must have the texture bound, and
    /// `write` must write an empty rectangle to it.
    ///
    /// glium has no getter for that setting. But it skips binding a texture that it believes to be bound, so this binds
    /// a decoy texture in its place, calls `write`, and checks whether the decoy's level 1 has changed.
    pub fn regenerates_mipmaps(self, write: impl Fn()) -> Result<bool> {
        let shape = Image { kind: Kind::Texture2d, format: Format::Rgba8, size: [2, 2, 1], levels: 2 };
        let decoy = self.create_texture(GlImage::of(&Object::new(0, Storage::Image(shape))));
        let mut last = 0u32;
        let (pixel_format, pixel_type) = decoy.transfer_format();
        // SAFETY: the context is current. The clears read one texel at most, and the last level is one texel.
        let outcome = unsafe {
            self.api.ClearTexImage(decoy.name, 0, pixel_format, pixel_type, [u8::MAX; 4].as_ptr().cast());
            self.api.ClearTexImage(decoy.name, 1, pixel_format, pixel_type, ptr::null());
            self.with_texture(sys::TEXTURE_2D, decoy.name, write);
            self.with_neutral_pixel_state(&PACK, 0, || self.download_level(&decoy, 1, (&raw mut last).cast()))
        };
        self.delete_texture(decoy.name);
        outcome?;
        Ok(last != 0)
    }

    /// Whether a texture has the compatibility profile's `GL_GENERATE_MIPMAP` set.
    pub fn asks_for_mipmaps(self, texture: &Object) -> bool {
        self.is_compatibility.get() && self.texture_parameter(texture.name, sys::GENERATE_MIPMAP) != 0
    }

    pub fn generate_mipmaps(self, texture: &Object) -> Result<()> {
        // SAFETY: the context is current.
        self.checked("generate mipmaps", 0, || unsafe { self.api.GenerateTextureMipmap(texture.name) })
    }
}
