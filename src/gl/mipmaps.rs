//! Mipmaps that follow level 0 by themselves.

use std::ptr;

use super::image::GlImage;
use super::state::PACK;
use super::{CurrentContext, sys};
use crate::error::Result;
use crate::types::format::Format;
use crate::types::object::{Image, Kind, Object, Storage};

impl CurrentContext<'_> {
    /// Whether `write`, which writes no texels of a 2D texture that glium has bound, goes on to regenerate its mipmaps.
    ///
    /// glium keeps that setting to itself, and binds only what it has not bound already. So the write falls on a decoy
    /// that is bound in the texture's place.
    pub fn regenerates_mipmaps(self, write: impl Fn()) -> Result<bool> {
        let shape = Image { kind: Kind::Texture2d, format: Format::Rgba8, size: [2, 2, 1], levels: 2 };
        let (decoy, mut last) = (self.create_texture(GlImage::of(&Object::new(0, Storage::Image(shape)))), 0u32);
        let (layout, scalar) = decoy.client();
        // SAFETY: the context is current. The clears read one texel at most, and the last level is one texel.
        let outcome = unsafe {
            self.api.ClearTexImage(decoy.name, 0, layout, scalar, [u8::MAX; 4].as_ptr().cast());
            self.api.ClearTexImage(decoy.name, 1, layout, scalar, ptr::null());
            self.with_texture(sys::TEXTURE_2D, decoy.name, write);
            self.with_plain_pixels(&PACK, 0, || self.get_level(&decoy, 1, (&raw mut last).cast()))
        };
        self.delete_texture(decoy.name);
        outcome.map(|()| last != 0)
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
