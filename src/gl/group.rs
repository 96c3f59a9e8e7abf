//! Tells the contexts of one share group from all others, which OpenGL has no query for.

use std::hash::{BuildHasher, Hasher, RandomState};

use super::sys;

/// A shader that is never compiled, whose source no other has. Shaders are shared, and reading one costs the GPU nothing.
pub(super) struct Marker {
    shader: u32,
    text: String,
}

impl Marker {
    /// # Safety
    /// A context is current, and these are its functions.
    pub unsafe fn new(api: &sys::Gl) -> Self {
        let text = format!("// cugl {:016x}", RandomState::new().build_hasher().finish());
        // SAFETY: the caller vouches for the context, and the text has that length.
        unsafe {
            let shader = api.CreateShader(sys::VERTEX_SHADER);
            api.ShaderSource(shader, 1, &text.as_ptr().cast(), &(text.len() as i32));
            Self { shader, text }
        }
    }

    /// Whether the current context is of the group in which it was made.
    ///
    /// # Safety
    /// Some context is current.
    pub unsafe fn is_here(&self, api: &sys::Gl) -> bool {
        let (mut found, mut len) = ([0u8; 32], 0);
        // SAFETY: OpenGL writes no more than the size that it is given.
        unsafe {
            if api.IsShader(self.shader) == sys::TRUE {
                api.GetShaderSource(self.shader, found.len() as i32, &mut len, found.as_mut_ptr().cast());
            }
        }
        found.get(..len as usize) == Some(self.text.as_bytes())
    }

    /// # Safety
    /// It [is here](Self::is_here).
    pub unsafe fn delete(&self, api: &sys::Gl) {
        // SAFETY: the shader is ours.
        unsafe { api.DeleteShader(self.shader) };
    }
}
