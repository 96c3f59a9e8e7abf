//! Direct state access, on ES too. Each function hides the driver's of its name, and has that one's safety contract.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::c_void;
use std::ptr;

use super::Api;
use crate::gl::bind::{DESTINATION_BUFFERS, SOURCE_BUFFERS};
use crate::gl::state::changed;
use crate::gl::{out, sys};

/// How many zeroes are sent at once.
const ZEROES: usize = 1 << 20;

/// The kinds of binding that a call may borrow.
#[derive(Clone, Copy)]
enum Role {
    Buffer,
    SourceBuffer,
    Texture,
    Renderbuffer,
    Framebuffer,
    SourceFramebuffer,
}

impl Api {
    /// Binds the object, and gives `work` the target.
    ///
    /// # Safety
    /// The context is current.
    unsafe fn bound<T>(&self, role: Role, name: u32, work: impl FnOnce(u32) -> T) -> T {
        // SAFETY: the caller vouches for the context.
        unsafe {
            let (target, query) = match role {
                Role::Buffer => return self.with_buffer(&DESTINATION_BUFFERS, name, work),
                Role::SourceBuffer => return self.with_buffer(&SOURCE_BUFFERS, name, work),
                Role::Renderbuffer => return self.with_renderbuffer(name, work),
                Role::Texture => {
                    let target = self.known_target(name).unwrap_or(sys::TEXTURE_2D);
                    return self.with_texture(target, name, || work(target));
                }
                Role::Framebuffer => (sys::DRAW_FRAMEBUFFER, sys::DRAW_FRAMEBUFFER_BINDING),
                Role::SourceFramebuffer => (sys::READ_FRAMEBUFFER, sys::READ_FRAMEBUFFER_BINDING),
            };
            // Contexts do not share framebuffers, so the name of the app's is always good.
            changed(self.bound_name(query), name, |name| self.raw.BindFramebuffer(target, name), || work(target))
        }
    }
}

/// Defines functions that do one thing on a desktop, and the given other on ES.
macro_rules! on_es {
    ($(fn $name:ident($api:ident, $($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)+) => {
        impl Api {$(
            pub unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
                let $api = self;
                // SAFETY: the caller vouches for the call, and on ES the same arguments go to its bound form.
                unsafe { if self.is_es $body else { self.raw.$name($($argument),*) } }
            }
        )+}
    };
}

/// Those whose bound form takes a target in place of the name.
macro_rules! by_binding {
    ($($role:ident { $($name:ident = $bound:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)+ })+) => {
        on_es! {$($(
            fn $name(api, name: u32 $(, $argument: $type)*) $(-> $result)? {
                api.bound(Role::$role, name, |target| api.raw.$bound(target, $($argument),*))
            }
        )+)+}
    };
}

type Data = *const c_void;

by_binding! {
    Buffer {
        GetNamedBufferParameteri64v = GetBufferParameteri64v(which: u32, value: *mut i64);
        NamedBufferStorage = BufferStorage(bytes: isize, data: Data, flags: u32);
        NamedBufferSubData = BufferSubData(start: isize, bytes: isize, data: Data);
        MapNamedBufferRange = MapBufferRange(start: isize, bytes: isize, access: u32) -> *mut c_void;
    }
    Renderbuffer {
        GetNamedRenderbufferParameteriv = GetRenderbufferParameteriv(which: u32, value: *mut i32);
        NamedRenderbufferStorageMultisample = RenderbufferStorageMultisample(samples: i32, internal: u32, w: i32, h: i32);
    }
    Texture {
        GetTextureParameteriv = GetTexParameteriv(which: u32, value: *mut i32);
        GetTextureLevelParameteriv = GetTexLevelParameteriv(level: i32, which: u32, value: *mut i32);
        TextureParameteri = TexParameteri(which: u32, value: i32);
        GenerateTextureMipmap = GenerateMipmap();
        TextureStorage2D = TexStorage2D(levels: i32, internal: u32, w: i32, h: i32);
        TextureStorage3D = TexStorage3D(levels: i32, internal: u32, w: i32, h: i32, d: i32);
        TextureStorage2DMultisample = TexStorage2DMultisample(samples: i32, internal: u32, w: i32, h: i32, fixed: u8);
        TextureStorage3DMultisample = TexStorage3DMultisample(samples: i32, internal: u32, w: i32, h: i32, d: i32, fixed: u8);
        TextureSubImage2D = TexSubImage2D(level: i32, x: i32, y: i32, w: i32, h: i32, layout: u32, scalar: u32, data: Data);
        TextureSubImage3D =
            TexSubImage3D(level: i32, x: i32, y: i32, z: i32, w: i32, h: i32, d: i32, layout: u32, scalar: u32, data: Data);
    }
    Framebuffer {
        NamedFramebufferRenderbuffer = FramebufferRenderbuffer(point: u32, kind: u32, renderbuffer: u32);
        NamedFramebufferTextureLayer = FramebufferTextureLayer(point: u32, texture: u32, level: i32, layer: i32);
    }
}

#[cfg(target_os = "linux")]
by_binding! {
    Buffer {
        NamedBufferAttachMemoryNV = BufferAttachMemoryNV(memory: u32, offset: u64);
    }
}

// A name becomes an object when it is first bound. cugl makes one at a time.
on_es! {
    fn CreateBuffers(api, count: i32, name: *mut u32) {
        api.raw.GenBuffers(count, name);
    }

    fn CreateFramebuffers(api, count: i32, name: *mut u32) {
        api.raw.GenFramebuffers(count, name);
    }

    fn CreateTextures(api, target: u32, count: i32, name: *mut u32) {
        api.raw.GenTextures(count, name);
        api.note_target(*name, target);
    }

    fn CopyNamedBufferSubData(api, from: u32, to: u32, from_start: isize, to_start: isize, bytes: isize) {
        api.bound(Role::SourceBuffer, from, |from| {
            api.bound(Role::Buffer, to, |to| api.raw.CopyBufferSubData(from, to, from_start, to_start, bytes));
        });
    }

    // The buffer itself may not allow a mapping, or may move to host memory for one.
    fn GetNamedBufferSubData(api, name: u32, start: isize, bytes: isize, to: *mut c_void) {
        let carrier = out(|name| api.CreateBuffers(1, name));
        api.NamedBufferStorage(carrier, bytes, ptr::null(), sys::MAP_READ_BIT | sys::CLIENT_STORAGE_BIT);
        api.CopyNamedBufferSubData(name, carrier, start, 0, bytes);
        let from = api.MapNamedBufferRange(carrier, 0, bytes, sys::MAP_READ_BIT);
        if !from.is_null() {
            to.cast::<u8>().copy_from_nonoverlapping(from.cast(), bytes as usize);
        }
        api.raw.DeleteBuffers(1, &carrier);
    }

    // cugl clears only to zeroes.
    fn ClearNamedBufferSubData(api, name: u32, _internal: u32, start: isize, bytes: isize, _layout: u32, _scalar: u32, _data: Data) {
        let zeroes = vec![0u8; ZEROES.min(bytes as usize).max(1)];
        let carrier = out(|name| api.CreateBuffers(1, name));
        api.NamedBufferStorage(carrier, zeroes.len() as isize, zeroes.as_ptr().cast(), 0);
        for done in (0..bytes).step_by(ZEROES) {
            api.CopyNamedBufferSubData(carrier, name, 0, start + done, (bytes - done).min(ZEROES as isize));
        }
        api.raw.DeleteBuffers(1, &carrier);
    }

    fn NamedFramebufferTexture(api, name: u32, point: u32, texture: u32, level: i32) {
        let of = api.known_target(texture).unwrap_or(sys::TEXTURE_2D);
        api.attach_2d(name, point, (of, texture), level);
    }

    fn CheckNamedFramebufferStatus(api, name: u32, _target: u32) -> u32 {
        api.bound(Role::Framebuffer, name, |target| api.raw.CheckFramebufferStatus(target))
    }

    fn BlitNamedFramebuffer(api, from: u32, to: u32, a: i32, b: i32, c: i32, d: i32, e: i32, f: i32, g: i32, h: i32, mask: u32, filter: u32) {
        api.bound(Role::SourceFramebuffer, from, |_| {
            api.bound(Role::Framebuffer, to, |_| api.raw.BlitFramebuffer(a, b, c, d, e, f, g, h, mask, filter));
        });
    }
}

impl Api {
    /// Attaches a 2D texture, or with a face's target that face.
    ///
    /// # Safety
    /// The context is current, and the framebuffer is cugl's.
    pub unsafe fn attach_2d(&self, framebuffer: u32, point: u32, (of, texture): (u32, u32), level: i32) {
        // SAFETY: the caller vouches for it.
        unsafe {
            self.bound(Role::Framebuffer, framebuffer, |to| {
                self.raw.FramebufferTexture2D(to, point, of, texture, level)
            })
        }
    }

    /// Runs `work` with the framebuffer bound for both reading and drawing. Until a context has had one to draw to,
    /// NVIDIA's `glReadPixels` waits for the GPU at each row, or for depth and stencil at each pixel.
    ///
    /// # Safety
    /// The context is current.
    pub unsafe fn with_framebuffer<T>(&self, framebuffer: u32, work: impl FnOnce() -> T) -> T {
        // SAFETY: the caller vouches for it.
        unsafe {
            self.bound(Role::Framebuffer, framebuffer, |_| self.bound(Role::SourceFramebuffer, framebuffer, |_| work()))
        }
    }
}
