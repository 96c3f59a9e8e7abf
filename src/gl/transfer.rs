//! Copies between GL objects and packed bytes, and between GL objects.

use std::ffi::c_void;
use std::{ops::Range, ptr};

use super::describe::target;
use super::{Context, Current, api, formats};
use crate::error::{Error, Result};
use crate::object::{Image, Kind, Object, Storage};

/// The other end of a transfer, which holds an object's pieces packed in order.
#[derive(Clone, Copy)]
pub(crate) enum Bytes {
    Host(*mut u8),
    /// A GL buffer, from an offset on.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    Buffer(u32, usize),
}

impl Bytes {
    /// The buffer to bind, and the pointer argument that means `offset` bytes in.
    fn argument(self, offset: usize) -> (u32, *mut c_void) {
        match self {
            Self::Host(start) => (0, start.wrapping_add(offset).cast()),
            Self::Buffer(name, start) => (name, ptr::without_provenance_mut(start + offset)),
        }
    }
}

/// The state that governs one direction of pixel transfers.
struct PixelStore {
    target: u32,
    binding: u32,
    /// The alignment first, then those that must be 0.
    parameters: [u32; 7],
}

const PACK: PixelStore = PixelStore {
    target: api::PIXEL_PACK_BUFFER,
    binding: api::PIXEL_PACK_BUFFER_BINDING,
    parameters: [
        api::PACK_ALIGNMENT,
        api::PACK_ROW_LENGTH,
        api::PACK_IMAGE_HEIGHT,
        api::PACK_SKIP_PIXELS,
        api::PACK_SKIP_ROWS,
        api::PACK_SKIP_IMAGES,
        api::PACK_SWAP_BYTES,
    ],
};

const UNPACK: PixelStore = PixelStore {
    target: api::PIXEL_UNPACK_BUFFER,
    binding: api::PIXEL_UNPACK_BUFFER_BINDING,
    parameters: [
        api::UNPACK_ALIGNMENT,
        api::UNPACK_ROW_LENGTH,
        api::UNPACK_IMAGE_HEIGHT,
        api::UNPACK_SKIP_PIXELS,
        api::UNPACK_SKIP_ROWS,
        api::UNPACK_SKIP_IMAGES,
        api::UNPACK_SWAP_BYTES,
    ],
};

/// OpenGL counts the bytes of a level's transfer in 32 bits.
pub(crate) fn check_transferable(storage: &Storage) -> Result<()> {
    let limit = i32::MAX as usize;
    match storage {
        Storage::Image(image) if image.level_bytes(0) > limit => {
            Err(Error::TooLarge { what: "a copied mip level's size in bytes", asked: image.level_bytes(0), limit })
        }
        _ => Ok(()),
    }
}

impl Context {
    /// Lends `work` the name of a new buffer that holds `values`, and returns what it holds afterwards.
    pub fn with_trial_buffer(&self, values: &[f32], work: impl FnOnce(u32) -> Result<()>) -> Result<Vec<f32>> {
        let (mut values, bytes) = (values.to_vec(), size_of_val(values));
        // SAFETY: `values` has `bytes` bytes.
        let name = unsafe { self.enter()?.create_buffer(bytes, values.as_ptr().cast(), 0) };
        let outcome = work(name);
        let (gl, object) = (self.enter()?, Object { name, storage: Storage::Buffer { bytes } });
        // SAFETY: as above.
        unsafe { gl.read(&object, Bytes::Host(values.as_mut_ptr().cast())) };
        gl.delete_buffer(name);
        outcome.map(|()| values)
    }
}

impl Current<'_> {
    /// Copies the whole object to `to`.
    ///
    /// # Safety
    /// `to` is writable for the object's size, which passes [`check_transferable`].
    pub unsafe fn read(self, object: &Object, to: Bytes) {
        self.barrier();
        match (object.storage, to) {
            // SAFETY: the context is current, and the caller vouches for `to`.
            (Storage::Buffer { bytes }, Bytes::Host(to)) => unsafe {
                self.api.GetNamedBufferSubData(object.name, 0, bytes as isize, to.cast());
            },
            (Storage::Buffer { bytes }, Bytes::Buffer(name, at)) => {
                self.copy_bytes((name, at), (object.name, 0), bytes)
            }
            (Storage::Image(image), _) => self.as_texture(object.name, &image, |texture| {
                if image.kind == Kind::Renderbuffer {
                    self.copy_texels((texture, Kind::Texture2d), (object.name, image.kind), 0, image.size);
                }
                let (layout, scalar) = formats::client_format(image.format);
                self.each_level(&PACK, &image, to, |level, at| {
                    let bytes = image.level_bytes(level) as i32;
                    // SAFETY: the context is current, and OpenGL writes at most the level's `bytes` of `to`.
                    unsafe { self.api.GetTextureImage(texture, level as i32, layout, scalar, bytes, at) };
                });
            }),
        }
    }

    /// Replaces `range` of a buffer, or all of an image, with the same part of `from`.
    ///
    /// # Safety
    /// `from` is readable for that part.
    pub unsafe fn write(self, object: &Object, from: Bytes, range: Range<usize>) {
        self.barrier();
        let (to, bytes) = ((object.name, range.start), range.len());
        match (object.storage, from) {
            // SAFETY: the caller vouches for `from`.
            (Storage::Buffer { .. }, Bytes::Host(from)) => unsafe { self.write_buffer(to, from.add(to.1), bytes) },
            (Storage::Buffer { .. }, Bytes::Buffer(name, at)) => self.copy_bytes(to, (name, at + to.1), bytes),
            (Storage::Image(image), _) => self.as_texture(object.name, &image, |texture| {
                let (layout, scalar) = formats::client_format(image.format);
                self.each_level(&UNPACK, &image, from, |level, at| {
                    let ([w, h, d], level) = (image.level_size(level).map(|side| side as i32), level as i32);
                    // SAFETY: the context is current, and with tight packing OpenGL reads just this level of `from`.
                    unsafe {
                        if matches!(image.kind, Kind::Texture2dArray | Kind::Texture3d | Kind::Cubemap) {
                            self.api.TextureSubImage3D(texture, level, 0, 0, 0, w, h, d, layout, scalar, at);
                        } else {
                            self.api.TextureSubImage2D(texture, level, 0, 0, w, h, layout, scalar, at);
                        }
                    }
                });
                if image.kind == Kind::Renderbuffer {
                    self.copy_texels((object.name, image.kind), (texture, Kind::Texture2d), 0, image.size);
                }
            }),
        }
    }

    /// Fills a new object with what it has in common with `old`, counted from the origin, and with zeroes elsewhere.
    pub fn initialise(self, new: &Object, old: Option<&Object>) {
        self.barrier();
        let old = old.filter(|old| old.storage.bytes() > 0);
        match new.storage {
            Storage::Buffer { bytes } => {
                let kept = old.map_or(0, |old| old.storage.bytes().min(bytes));
                let (start, len) = (kept as isize, (bytes - kept) as isize);
                let (layout, scalar) = (api::RED, api::UNSIGNED_BYTE);
                // SAFETY: the context is current, and null data means zeroes.
                unsafe { self.api.ClearNamedBufferSubData(new.name, api::R8, start, len, layout, scalar, ptr::null()) };
            }
            Storage::Image(image) => self.clear_image(new.name, &image),
        }
        if let Some(old) = old {
            self.copy_common(new, old);
        }
    }

    fn copy_common(self, new: &Object, old: &Object) {
        let (Storage::Image(image), Storage::Image(before)) = (new.storage, old.storage) else {
            return self.copy_bytes((new.name, 0), (old.name, 0), new.storage.bytes().min(old.storage.bytes()));
        };
        for level in 0..image.levels.min(before.levels) {
            let (now, was) = (image.level_size(level), before.level_size(level));
            let common = [0, 1, 2].map(|axis| now[axis].min(was[axis]));
            self.copy_texels((new.name, image.kind), (old.name, image.kind), level, common);
        }
    }

    fn clear_image(self, name: u32, image: &Image) {
        let (layout, scalar) = formats::client_format(image.format);
        self.as_texture(name, image, |texture| {
            for level in 0..image.levels as i32 {
                // SAFETY: the context is current, and null data means zeroes.
                unsafe { self.api.ClearTexImage(texture, level, layout, scalar, ptr::null()) };
            }
            if image.kind == Kind::Renderbuffer {
                self.copy_texels((name, image.kind), (texture, Kind::Texture2d), 0, image.size);
            }
        });
    }

    /// # Safety
    /// `from` is readable for `bytes`.
    unsafe fn write_buffer(self, (name, at): (u32, usize), from: *const u8, bytes: usize) {
        if self.buffer_parameter(name, api::BUFFER_STORAGE_FLAGS) as u32 & api::DYNAMIC_STORAGE_BIT != 0 {
            // SAFETY: the context is current, and the caller vouches for `from`.
            unsafe { self.api.NamedBufferSubData(name, at as isize, bytes as isize, from.cast()) };
        } else {
            // Immutable storage takes data only from another buffer.
            // SAFETY: as above.
            let carrier = unsafe { self.create_buffer(bytes, from, 0) };
            self.copy_bytes((name, at), (carrier, 0), bytes);
            self.delete_buffer(carrier);
        }
    }

    /// # Safety
    /// `data` is null or readable for `bytes`.
    pub(super) unsafe fn create_buffer(self, bytes: usize, data: *const u8, flags: u32) -> u32 {
        let mut name = 0;
        // SAFETY: the context is current, and the caller vouches for `data`.
        unsafe {
            self.api.CreateBuffers(1, &mut name);
            self.api.NamedBufferStorage(name, bytes as isize, data.cast(), flags);
        }
        name
    }

    /// Deletes a buffer that `create_buffer` made.
    pub(super) fn delete_buffer(self, name: u32) {
        // SAFETY: the context is current.
        unsafe { self.api.DeleteBuffers(1, &name) };
    }

    /// Each end is a buffer and an offset.
    pub(super) fn copy_bytes(self, to: (u32, usize), from: (u32, usize), bytes: usize) {
        if bytes > 0 {
            // SAFETY: the context is current, and OpenGL checks the ranges.
            unsafe { self.api.CopyNamedBufferSubData(from.0, to.0, from.1 as isize, to.1 as isize, bytes as isize) };
        }
    }

    fn copy_texels(self, to: (u32, Kind), from: (u32, Kind), level: u32, size: [u32; 3]) {
        let ([w, h, d], level) = (size.map(|side| side as i32), level as i32);
        let (from_target, to_target) = (target(from.1), target(to.1));
        // SAFETY: the context is current, and OpenGL checks the ranges.
        unsafe {
            self.api.CopyImageSubData(from.0, from_target, level, 0, 0, 0, to.0, to_target, level, 0, 0, 0, w, h, d)
        };
    }

    /// Runs `work` on the image's own name or, since a renderbuffer has no pixel transfers, on a blank twin texture.
    fn as_texture(self, name: u32, image: &Image, work: impl FnOnce(u32)) {
        if image.kind != Kind::Renderbuffer {
            return work(name);
        }
        let ([width, height, _], mut twin) = (image.size.map(|side| side as i32), 0);
        // SAFETY: the context is current, and only the new texture is touched.
        unsafe {
            self.api.CreateTextures(api::TEXTURE_2D, 1, &mut twin);
            self.api.TextureStorage2D(twin, 1, formats::internal_format(image.format), width, height);
            // With the default filters an integer texture is incomplete, and cannot be copied.
            self.api.TextureParameteri(twin, api::TEXTURE_MIN_FILTER, api::NEAREST as i32);
            self.api.TextureParameteri(twin, api::TEXTURE_MAG_FILTER, api::NEAREST as i32);
        }
        work(twin);
        // SAFETY: as above.
        unsafe { self.api.DeleteTextures(1, &twin) };
    }

    /// Calls `transfer` with each level's pointer argument, under tight packing, and then restores the state.
    fn each_level(self, store: &PixelStore, image: &Image, bytes: Bytes, transfer: impl Fn(u32, *mut c_void)) {
        let apply = |buffer: u32, values: [i32; 7]| {
            // SAFETY: the context is current, and these calls take no pointers.
            unsafe {
                self.api.BindBuffer(store.target, buffer);
                store.parameters.into_iter().zip(values).for_each(|(name, value)| self.api.PixelStorei(name, value));
            }
        };
        let found = (self.integer(store.binding) as u32, store.parameters.map(|name| self.integer(name)));
        apply(bytes.argument(0).0, [1, 0, 0, 0, 0, 0, 0]);
        let mut offset = 0;
        for level in 0..image.levels {
            transfer(level, bytes.argument(offset).1);
            offset += image.level_bytes(level);
        }
        apply(found.0, found.1);
    }
}
