//! Share groups, which are sets of contexts that share their objects. This module recognises the contexts of a group,
//! and orders cugl's work across them.
//!
//! Section 5.3 of the OpenGL and OpenGL ES specifications promises that a context sees another's writes only after it
//! has waited for them, and has then [bound the object again](super::CurrentContext::rebind).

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
    /// A fence after the last commands that cugl left queued, in any of the contexts. It is null until there are some.
    fence: Cell<sys::types::GLsync>,
}

impl ShareGroup {
    /// # Safety
    /// The context with handle `context` is current, and `api` holds its functions.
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

    /// Records that `context` is the handle of the current context. If cugl last worked in another one, this makes the
    /// GPU wait for that work. The thread does not block.
    pub fn switch_to(&self, gl: CurrentContext<'_>, context: usize) {
        if self.last_context.replace(context) != context && !self.fence.get().is_null() {
            // SAFETY: the context is current, and the fence is of its share group.
            unsafe { gl.api.WaitSync(self.fence.get(), 0, sys::TIMEOUT_IGNORED) };
        }
    }

    /// Replaces the fence with one that follows the commands issued so far in the current context.
    pub fn replace_fence(&self, gl: CurrentContext<'_>) {
        // SAFETY: the context is current, and the old fence is null or of its share group.
        unsafe {
            let old = self.fence.replace(gl.api.FenceSync(sys::SYNC_GPU_COMMANDS_COMPLETE, 0));
            gl.api.DeleteSync(old);
            // Another context would wait for ever for a fence that was not flushed. This thread can switch contexts
            // only by releasing this one, and releasing flushes it unless the app has turned that off.
            if gl.features.flush_control && gl.get_integer(sys::CONTEXT_RELEASE_BEHAVIOR) as u32 == sys::NONE {
                gl.api.Flush();
            }
        }
    }

    /// Adds the deletion of the marker and the fence to `cleanups`.
    pub fn delete_later(&self, cleanups: &Cleanups) {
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
/// The marker is a shader with a unique, random source, and is never compiled. Shaders are shared within a group, and
/// reading a shader's source costs the GPU nothing.
#[derive(Clone)]
pub(super) struct Marker {
    shader: u32,
    text: String,
}

impl Marker {
    /// # Safety
    /// A context is current, and `api` holds its functions.
    unsafe fn new(api: &sys::Gl) -> Self {
        let text = format!("// cugl {:016x}", RandomState::new().build_hasher().finish());
        // SAFETY: the caller vouches for the context, and the pointer and the length are those of `text`.
        unsafe {
            let shader = api.CreateShader(sys::VERTEX_SHADER);
            api.ShaderSource(shader, 1, &text.as_ptr().cast(), &(text.len() as i32));
            Self { shader, text }
        }
    }

    /// Whether the current context belongs to the share group in which the marker was created.
    ///
    /// # Safety
    /// Some context is current.
    pub unsafe fn is_in_current_group(&self, api: &sys::Gl) -> bool {
        let mut found = [0u8; 32];
        let mut len = 0;
        // SAFETY: OpenGL writes no more than the size that it is given.
        unsafe {
            if api.IsShader(self.shader) == sys::TRUE {
                api.GetShaderSource(self.shader, found.len() as i32, &mut len, found.as_mut_ptr().cast());
            }
        }
        found.get(..len as usize) == Some(self.text.as_bytes())
    }
}
