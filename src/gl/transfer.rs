//! Copies between a GL object and tightly packed bytes, which are in host memory or in another GL buffer.

use std::ffi::c_void;
use std::ptr;

use super::image::GlImage;
use super::state::{PACK, UNPACK};
use super::{Context, CurrentContext, sys};
use crate::error::{Error, Result};
use crate::types::object::{Object, Part, Storage};

/// The memory that an object is read into or written from. It holds all the object's subresources, packed in order.
#[derive(Clone, Copy)]
pub(crate) enum PackedBytes {
    Host(*mut u8),
    /// The name of a GL buffer, and the offset in it at which the bytes start.
    Buffer(u32, usize),
}

impl PackedBytes {
    /// The pixel buffer to bind for a transfer, which is 0 for host memory.
    fn buffer(self) -> u32 {
        match self {
            Self::Host(_) => 0,
            Self::Buffer(name, _) => name,
        }
    }

    /// The pointer argument that makes a pixel transfer start `offset` bytes in.
    fn pointer(self, offset: usize) -> *mut c_void {
        match self {
            Self::Host(start) => start.wrapping_add(offset).cast(),
            Self::Buffer(_, start) => ptr::without_provenance_mut(start + offset),
        }
    }
}

/// Rejects an image whose first level is 2 GiB or more. OpenGL takes the size of a level's transfer as a 32-bit
/// integer.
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
    /// Creates a temporary buffer that holds `values`, and passes its name to `work`. Returns the buffer's contents
    /// afterwards.
    pub fn with_trial_buffer(&self, values: &[f32], work: impl FnOnce(u32) -> Result<()>) -> Result<Vec<f32>> {
        let bytes = size_of_val(values);
        let mut values = values.to_vec();
        // SAFETY: `values` has `bytes` bytes.
        let name = unsafe { self.enter()?.create_buffer(bytes, values.as_ptr().cast(), 0) };
        let outcome = work(name);
        let gl = self.enter()?;
        let object = Object::new(name, Storage::Buffer { bytes });
        // SAFETY: `values` has the buffer's size, and the part is the whole buffer.
        let read = unsafe {
            gl.read(&object, PackedBytes::Host(values.as_mut_ptr().cast()), &[Part::range(&object.storage, 0..bytes)])
        };
        gl.delete_buffer(name);
        outcome?;
        read?;
        Ok(values)
    }
}

impl CurrentContext<'_> {
    /// Copies `parts` of a buffer to the same offsets in `to`. An image is always copied whole.
    ///
    /// # Safety
    /// `to` is writable for the object's size, which passes [`check_transferable`], and the parts are the object's.
    pub unsafe fn read(self, object: &Object, to: PackedBytes, parts: &[Part]) -> Result<()> {
        if matches!((object.storage, to), (Storage::Image(_), PackedBytes::Host(_))) && self.is_nvidia() {
            // SAFETY: `read_through_buffer` has the same contract as this function.
            return unsafe { self.read_through_buffer(object, to) };
        }
        self.barrier();
        self.checked("read a shared object", object.storage.bytes(), || {
            match (object.storage, to) {
                (Storage::Buffer { .. }, PackedBytes::Host(to)) => {
                    for part in parts {
                        let start = part.start();
                        let bytes = part.bytes() as isize;
                        // SAFETY: the context is current, and the caller vouches that the part lies within `to`.
                        unsafe {
                            self.api.GetNamedBufferSubData(object.name, start as isize, bytes, to.add(start).cast())
                        };
                    }
                }
                (Storage::Buffer { .. }, PackedBytes::Buffer(name, offset)) => {
                    for part in parts {
                        self.copy_bytes((name, offset + part.start()), (object.name, part.start()), part.bytes());
                    }
                }
                // SAFETY: the caller vouches for `to`.
                (Storage::Image(_), _) => unsafe { self.read_image(&GlImage::of(object), to) }?,
            }
            Ok(())
        })?
    }

    /// Copies every level of an image to `to`.
    ///
    /// # Safety
    /// As for [`read`](Self::read).
    unsafe fn read_image(self, image: &GlImage, to: PackedBytes) -> Result<()> {
        self.as_texture(image, |texture| {
            self.copy_texels(texture, image, 0, image.shape.size);
            let first_faces = Storage::Image(image.shape).subresources().step_by(image.shape.faces() as usize);
            self.with_neutral_pixel_state(&PACK, to.buffer(), || {
                for (level, first_face) in (0..).zip(first_faces) {
                    // SAFETY: the caller vouches for `to`, of which this is the level's part.
                    unsafe { self.download_level(texture, level, to.pointer(first_face.offset)) }?;
                }
                Ok(())
            })
        })
    }

    /// Reads an image into host memory by way of a temporary buffer. NVIDIA's OpenGL may answer a direct read from a
    /// cached copy, which misses what was drawn through an EGLImage.
    ///
    /// # Safety
    /// As for [`read`](Self::read).
    unsafe fn read_through_buffer(self, image: &Object, to: PackedBytes) -> Result<()> {
        let bytes = image.storage.bytes();
        let mut buffer = Object::new(0, Storage::Buffer { bytes });
        let flags = sys::CLIENT_STORAGE_BIT | sys::MAP_READ_BIT;
        // SAFETY: no data is passed, the buffer has the image's size, and the caller vouches for `to`.
        let outcome = unsafe {
            self.checked("read a shared object", bytes, || buffer.name = self.create_buffer(bytes, ptr::null(), flags))
                .and_then(|()| self.read(image, PackedBytes::Buffer(buffer.name, 0), &[]))
                .and_then(|()| self.read(&buffer, to, &[Part::range(&buffer.storage, 0..bytes)]))
        };
        self.delete_buffer(buffer.name);
        outcome
    }

    /// Copies `parts` of the object from the same offsets in `from`.
    ///
    /// # Safety
    /// `from` is readable for the object's size, and the parts are the object's.
    pub unsafe fn write(self, object: &Object, from: PackedBytes, parts: &[Part]) -> Result<()> {
        self.barrier();
        self.checked("write a shared object", parts.iter().map(Part::bytes).sum(), || {
            match (object.storage, from) {
                (Storage::Buffer { .. }, PackedBytes::Host(from)) => {
                    for part in parts {
                        let start = part.start();
                        // SAFETY: the caller vouches that the part lies within `from`.
                        unsafe { self.write_buffer((object.name, start), from.add(start), part.bytes()) };
                    }
                }
                (Storage::Buffer { .. }, PackedBytes::Buffer(name, offset)) => {
                    for part in parts {
                        self.copy_bytes((object.name, part.start()), (name, offset + part.start()), part.bytes());
                    }
                }
                (Storage::Image(_), _) => {
                    let image = GlImage::of(object);
                    self.as_texture(&image, |texture| {
                        // SAFETY: the caller vouches for `from` and the parts, and the pixel state is made neutral
                        // below.
                        let write = |part| unsafe { self.write_part(&image, texture, part, from) };
                        self.with_neutral_pixel_state(&UNPACK, from.buffer(), || parts.iter().try_for_each(write))
                    })?;
                }
            }
            Ok(())
        })?
    }

    /// Writes one part of `image`. `texture` is the image itself or, for a renderbuffer, a temporary texture like it.
    ///
    /// # Safety
    /// As for [`write`](Self::write), and the pixel state is neutral.
    unsafe fn write_part(self, image: &GlImage, texture: &GlImage, part: &Part, from: PackedBytes) -> Result<()> {
        let area = image.area_of(part);
        let level_offset: usize = (0..area.level).map(|level| image.shape.level_bytes(level)).sum();
        // SAFETY: the caller vouches for `from`, of which this is the level's part.
        unsafe { self.upload_area(texture, area, from.pointer(level_offset)) }?;
        self.copy_box(image, texture, 0, area.origin, area.size);
        Ok(())
    }

    /// Writes host memory to buffer `name` at offset `at`, whatever the buffer's storage flags are.
    ///
    /// # Safety
    /// `from` is readable for `bytes`.
    pub(super) unsafe fn write_buffer(self, (name, at): (u32, usize), from: *const u8, bytes: usize) {
        let [is_dynamic, _] = self.buffer_usage(name);
        if is_dynamic {
            // SAFETY: the context is current, and the caller vouches for `from`.
            unsafe { self.api.NamedBufferSubData(name, at as isize, bytes as isize, from.cast()) };
        } else {
            // Without `GL_DYNAMIC_STORAGE_BIT`, a buffer accepts data only from another buffer.
            // SAFETY: the caller vouches for `from`.
            let temporary = unsafe { self.create_buffer(bytes, from, 0) };
            self.copy_bytes((name, at), (temporary, 0), bytes);
            self.delete_buffer(temporary);
        }
    }

    /// Creates a buffer with immutable storage and these `glBufferStorage` flags, and returns its name.
    ///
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

    /// Copies between buffers. `to` and `from` are each a buffer's name and an offset in it.
    pub(super) fn copy_bytes(self, to: (u32, usize), from: (u32, usize), bytes: usize) {
        if bytes > 0 {
            // SAFETY: the context is current, and OpenGL checks the ranges.
            unsafe { self.api.CopyNamedBufferSubData(from.0, to.0, from.1 as isize, to.1 as isize, bytes as isize) };
        }
    }
}
