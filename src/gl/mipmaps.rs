//! Mipmaps that follow level 0 by themselves.

use std::ptr;

use super::{Current, sys};
use crate::error::Result;
use crate::types::object::Object;

impl Current<'_> {
    /// Whether `write`, which writes no texels of a 2D texture that glium has bound, goes on to regenerate its mipmaps.
    ///
    /// glium keeps that setting to itself, and binds only what it has not bound already. So the write falls on a decoy
    /// that is bound in the texture's place.
    pub fn regenerates_mipmaps(self, write: impl Fn()) -> bool {
        let (mut decoy, mut last) = (0, 0u32);
        let (layout, scalar) = (sys::RGBA, sys::UNSIGNED_BYTE);
        // SAFETY: the context is current. The clears read one texel at most, and the last level is one texel.
        unsafe {
            self.api.CreateTextures(sys::TEXTURE_2D, 1, &mut decoy);
            self.api.TextureStorage2D(decoy, 2, sys::RGBA8, 2, 2);
            self.api.ClearTexImage(decoy, 0, layout, scalar, [u8::MAX; 4].as_ptr().cast());
            self.api.ClearTexImage(decoy, 1, layout, scalar, ptr::null());
            self.with_texture(sys::TEXTURE_2D, decoy, write);
            self.with_plain_pixels(&super::state::PACK, 0, || {
                self.api.GetTextureImage(decoy, 1, layout, scalar, 4, (&raw mut last).cast());
            });
        }
        self.delete_texture(decoy);
        last != 0
    }

    /// Whether a texture has the compatibility profile's `GL_GENERATE_MIPMAP` set.
    pub fn asks_for_mipmaps(self, texture: &Object) -> bool {
        self.features.compatibility && self.texture_parameter(texture.name, sys::GENERATE_MIPMAP) != 0
    }

    pub fn generate_mipmaps(self, texture: &Object) -> Result<()> {
        // SAFETY: the context is current.
        self.checked("generate mipmaps", 0, || unsafe { self.api.GenerateTextureMipmap(texture.name) })
    }
}
