//! A share group: telling its contexts from all others, and ordering cugl's work across them.
//!
//! Section 5.3 of the OpenGL and OpenGL ES specifications promises that a context sees another's writes only after it
//! has waited for them, and has then [bound the object anew](super::CurrentContext::rebind).

use std::cell::Cell;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::ptr;

use super::cleanup::Cleanups;
use super::{CurrentContext, sys};

/// The share group of a [`RawContext`](super::RawContext).
pub(super) struct ShareGroup {
    /// The window system's handle for the context that the `RawContext` was made in.
    pub first_context: usize,
    pub marker: Marker,
    /// The handle of the context that was entered last.
    last_context: Cell<usize>,
    /// Follows the last commands that cugl left queued, in any of the contexts. It is null until there are some.
    fence: Cell<sys::types::GLsync>,
}

impl ShareGroup {
    /// # Safety
    /// The context with this handle is current, and these are its functions.
    pub unsafe fn new(api: &sys::Gl, context: usize) -> Self {
        Self {
            first_context: context,
            // SAFETY: the caller vouches for the context.
            marker: unsafe { Marker::new(api) },
            last_context: Cell::new(context),
            fence: Cell::new(ptr::null()),
        }
    }

    pub fn last_context(&self) -> usize {
        self.last_context.get()
    }

    /// Makes the current context, which has this handle, wait for what cugl has queued in another. The thread does not
    /// wait.
    pub fn switch_to(&self, gl: CurrentContext<'_>, context: usize) {
        if self.last_context.replace(context) != context && !self.fence.get().is_null() {
            // SAFETY: the context is current, and the fence is of its share group.
            unsafe { gl.api.WaitSync(self.fence.get(), 0, sys::TIMEOUT_IGNORED) };
        }
    }

    /// Puts the fence after the commands that the current context has been given.
    pub fn move_fence(&self, gl: CurrentContext<'_>) {
        // SAFETY: the context is current, and the old fence is null or of its share group.
        unsafe {
            let old = self.fence.replace(gl.api.FenceSync(sys::SYNC_GPU_COMMANDS_COMPLETE, 0));
            gl.api.DeleteSync(old);
            // Another context would wait for ever for a fence that was not flushed. This thread can get to another only
            // by releasing this one, which flushes it unless the app has turned that off.
            if gl.features.flush_control && gl.integer(sys::CONTEXT_RELEASE_BEHAVIOR) as u32 == sys::NONE {
                gl.api.Flush();
            }
        }
    }

    /// Has the marker and the fence deleted by `cleanups`.
    pub fn retire(&self, cleanups: &Cleanups) {
        let marker = self.marker.clone();
        let fence = self.fence.replace(ptr::null());
        cleanups.push(move |gl| {
            // SAFETY: a context of the group is current, and the fence is null or ours.
            unsafe {
                gl.api.DeleteSync(fence);
                gl.api.DeleteShader(marker.shader);
            }
            Ok(())
        });
    }
}

/// Identifies a share group, for which OpenGL has no query.
///
/// It is a shader that is never compiled, whose source no other has. Shaders are shared, and reading one costs the GPU
/// nothing.
#[derive(Clone)]
pub(super) struct Marker {
    shader: u32,
    text: String,
}

impl Marker {
    /// # Safety
    /// A context is current, and these are its functions.
    unsafe fn new(api: &sys::Gl) -> Self {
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
}
