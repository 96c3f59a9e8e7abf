//! The direct state access (DSA) functions that cugl uses, emulated on ES.
//!
//! Each method shadows the driver's function of the same name, and has the same safety contract. On desktop OpenGL it
//! calls that function. On ES it binds the object, calls the equivalent that takes a target, and restores the binding.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::c_void;
use std::ptr;

use super::Api;
use crate::gl::bind::{DESTINATION_BUFFERS, SOURCE_BUFFERS};
use crate::gl::state::with_state;
use crate::gl::{out, sys};

/// The size in bytes of the buffer of zeroes from which ES clears a buffer.
const ZERO_CHUNK_BYTES: usize = 1 << 20;

/// The kind of binding point that an emulated call uses for an object.
#[derive(Clone, Copy)]
enum BindingKind {
    Buffer,
    SourceBuffer,
    Texture,
    Renderbuffer,
    Framebuffer,
    SourceFramebuffer,
}

impl Api {
    /// Runs `work` with object `name` bound. `work` receives the target.
    ///
    /// # Safety
    /// The context is current.
    unsafe fn with_bound<T>(&self, kind: BindingKind, name: u32, work: impl FnOnce(u32) -> T) -> T {
        // SAFETY: the caller vouches for the context.
        unsafe {
            let (target, query) = match kind {
                BindingKind::Buffer => return self.with_buffer(&DESTINATION_BUFFERS, name, work),
                BindingKind::SourceBuffer => return self.with_buffer(&SOURCE_BUFFERS, name, work),
                BindingKind::Renderbuffer => return self.with_renderbuffer(name, work),
                BindingKind::Texture => {
                    let target = self.known_target(name).unwrap_or(sys::TEXTURE_2D);
                    return self.with_texture(target, name, || work(target));
                }
                BindingKind::Framebuffer => (sys::DRAW_FRAMEBUFFER, sys::DRAW_FRAMEBUFFER_BINDING),
                BindingKind::SourceFramebuffer => (sys::READ_FRAMEBUFFER, sys::READ_FRAMEBUFFER_BINDING),
            };
            // Framebuffers are not shared, so no other context can have deleted the app's, and its name is safe to
            // restore.
            with_state(self.bound_name(query), name, |name| self.raw.BindFramebuffer(target, name), || work(target))
        }
    }
}

/// Defines methods that call the driver's function of the same name on desktop OpenGL, and run the given body on ES.
macro_rules! on_es {
    ($(fn $name:ident($api:ident, $($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)+) => {
        impl Api {$(
            pub unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
                let $api = self;
                // SAFETY: the caller upholds the GL function's contract, and the body for ES needs no more than that.
                unsafe { if self.is_es $body else { self.raw.$name($($argument),*) } }
            }
        )+}
    };
}

/// Defines methods whose ES equivalent has the same arguments, with a target in place of the object's name.
macro_rules! by_binding {
    ($($kind:ident { $($name:ident = $bound:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)+ })+) => {
        on_es! {$($(
            fn $name(api, name: u32 $(, $argument: $type)*) $(-> $result)? {
                api.with_bound(BindingKind::$kind, name, |target| api.raw.$bound(target, $($argument),*))
            }
        )+)+}
    };
}

type Data = *const c_void;

by_binding! {
    Buffer {
        GetNamedBufferParameteri64v = GetBufferParameteri64v(parameter: u32, value: *mut i64);
        NamedBufferStorage = BufferStorage(bytes: isize, data: Data, flags: u32);
        NamedBufferSubData = BufferSubData(start: isize, bytes: isize, data: Data);
        MapNamedBufferRange = MapBufferRange(start: isize, bytes: isize, access: u32) -> *mut c_void;
    }
    Renderbuffer {
        GetNamedRenderbufferParameteriv = GetRenderbufferParameteriv(parameter: u32, value: *mut i32);
        NamedRenderbufferStorageMultisample =
            RenderbufferStorageMultisample(samples: i32, internal: u32, w: i32, h: i32);
    }
    Texture {
        GetTextureParameteriv = GetTexParameteriv(parameter: u32, value: *mut i32);
        GetTextureLevelParameteriv = GetTexLevelParameteriv(level: i32, parameter: u32, value: *mut i32);
        TextureParameteri = TexParameteri(parameter: u32, value: i32);
        GenerateTextureMipmap = GenerateMipmap();
        TextureStorage2D = TexStorage2D(levels: i32, internal: u32, w: i32, h: i32);
        TextureStorage3D = TexStorage3D(levels: i32, internal: u32, w: i32, h: i32, d: i32);
        TextureStorage2DMultisample = TexStorage2DMultisample(samples: i32, internal: u32, w: i32, h: i32, fixed: u8);
        TextureStorage3DMultisample =
            TexStorage3DMultisample(samples: i32, internal: u32, w: i32, h: i32, d: i32, fixed: u8);
        TextureSubImage2D =
            TexSubImage2D(level: i32, x: i32, y: i32, w: i32, h: i32, format: u32, pixel_type: u32, data: Data);
        TextureSubImage3D = TexSubImage3D(
            level: i32, x: i32, y: i32, z: i32, w: i32, h: i32, d: i32, format: u32, pixel_type: u32, data: Data
        );
    }
    Framebuffer {
        NamedFramebufferRenderbuffer = FramebufferRenderbuffer(attachment: u32, kind: u32, renderbuffer: u32);
        NamedFramebufferTextureLayer = FramebufferTextureLayer(attachment: u32, texture: u32, level: i32, layer: i32);
    }
}

#[cfg(target_os = "linux")]
by_binding! {
    Buffer {
        NamedBufferAttachMemoryNV = BufferAttachMemoryNV(memory: u32, offset: u64);
    }
}

on_es! {
    // On ES a generated name becomes an object when it is first bound. cugl always passes a `count` of 1.
    fn CreateBuffers(api, count: i32, name: *mut u32) {
        api.raw.GenBuffers(count, name);
    }

    fn CreateFramebuffers(api, count: i32, name: *mut u32) {
        api.raw.GenFramebuffers(count, name);
    }

    fn CreateTextures(api, target: u32, count: i32, name: *mut u32) {
        api.raw.GenTextures(count, name);
        api.record_target(*name, target);
    }

    fn CopyNamedBufferSubData(api, from: u32, to: u32, from_start: isize, to_start: isize, bytes: isize) {
        api.with_bound(BindingKind::SourceBuffer, from, |from| {
            api.with_bound(BindingKind::Buffer, to, |to| {
                api.raw.CopyBufferSubData(from, to, from_start, to_start, bytes);
            });
        });
    }

    // This reads through a temporary buffer. The buffer itself may not allow mapping, or may move to host memory if it
    // is mapped.
    fn GetNamedBufferSubData(api, name: u32, start: isize, bytes: isize, to: *mut c_void) {
        let temporary = out(|name| api.CreateBuffers(1, name));
        api.NamedBufferStorage(temporary, bytes, ptr::null(), sys::MAP_READ_BIT | sys::CLIENT_STORAGE_BIT);
        api.CopyNamedBufferSubData(name, temporary, start, 0, bytes);
        let from = api.MapNamedBufferRange(temporary, 0, bytes, sys::MAP_READ_BIT);
        if !from.is_null() {
            to.cast::<u8>().copy_from_nonoverlapping(from.cast(), bytes as usize);
        }
        api.raw.DeleteBuffers(1, &temporary);
    }

    // This ignores the format and the data, because cugl clears only to zeroes.
    fn ClearNamedBufferSubData(
        api, name: u32, _internal: u32, start: isize, bytes: isize, _format: u32, _type: u32, _data: Data
    ) {
        let zeroes = vec![0u8; ZERO_CHUNK_BYTES.min(bytes as usize).max(1)];
        let temporary = out(|name| api.CreateBuffers(1, name));
        api.NamedBufferStorage(temporary, zeroes.len() as isize, zeroes.as_ptr().cast(), 0);
        for done in (0..bytes).step_by(ZERO_CHUNK_BYTES) {
            api.CopyNamedBufferSubData(temporary, name, 0, start + done, (bytes - done).min(ZERO_CHUNK_BYTES as isize));
        }
        api.raw.DeleteBuffers(1, &temporary);
    }

    fn NamedFramebufferTexture(api, name: u32, attachment: u32, texture: u32, level: i32) {
        let target = api.known_target(texture).unwrap_or(sys::TEXTURE_2D);
        api.attach_2d(name, attachment, (target, texture), level);
    }

    fn CheckNamedFramebufferStatus(api, name: u32, _target: u32) -> u32 {
        api.with_bound(BindingKind::Framebuffer, name, |target| api.raw.CheckFramebufferStatus(target))
    }

    fn BlitNamedFramebuffer(
        api, from: u32, to: u32,
        from_x0: i32, from_y0: i32, from_x1: i32, from_y1: i32,
        to_x0: i32, to_y0: i32, to_x1: i32, to_y1: i32,
        mask: u32, filter: u32
    ) {
        api.with_bound(BindingKind::SourceFramebuffer, from, |_| {
            api.with_bound(BindingKind::Framebuffer, to, |_| {
                api.raw.BlitFramebuffer(from_x0, from_y0, from_x1, from_y1, to_x0, to_y0, to_x1, to_y1, mask, filter);
            });
        });
    }
}

impl Api {
    /// Attaches a 2D texture to a framebuffer. If `target` is a face of a cube map, attaches that face.
    ///
    /// # Safety
    /// The context is current, and the framebuffer is cugl's.
    pub unsafe fn attach_2d(&self, framebuffer: u32, attachment: u32, (target, texture): (u32, u32), level: i32) {
        // SAFETY: the caller vouches for the context, and the call takes no pointers.
        unsafe {
            self.with_bound(BindingKind::Framebuffer, framebuffer, |to| {
                self.raw.FramebufferTexture2D(to, attachment, target, texture, level)
            })
        }
    }

    /// Runs `work` with the framebuffer bound for both reading and drawing.
    ///
    /// Even a read binds both. Until a context has had a draw framebuffer, NVIDIA's `glReadPixels` waits for the GPU at
    /// each row, or for depth and stencil at each pixel.
    ///
    /// # Safety
    /// The context is current.
    pub unsafe fn with_framebuffer<T>(&self, framebuffer: u32, work: impl FnOnce() -> T) -> T {
        // SAFETY: the caller vouches for the context.
        unsafe {
            self.with_bound(BindingKind::Framebuffer, framebuffer, |_| {
                self.with_bound(BindingKind::SourceFramebuffer, framebuffer, |_| work())
            })
        }
    }
}
