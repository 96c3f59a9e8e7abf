//! Copies between GL objects and packed bytes.

use std::ffi::c_void;
use std::ptr;

use super::image::GlImage;
use super::state::{PACK, UNPACK};
use super::{Context, CurrentContext, sys};
use crate::error::{Error, Result};
use crate::types::object::{Object, Part, Storage};

/// The other end of a transfer, which holds an object's subresources packed in order.
#[derive(Clone, Copy)]
pub(crate) enum Bytes {
    Host(*mut u8),
    /// A GL buffer, from an offset on.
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
        let (gl, object) = (self.enter()?, Object::new(name, Storage::Buffer { bytes }));
        // SAFETY: as above.
        let read = unsafe {
            gl.read(&object, Bytes::Host(values.as_mut_ptr().cast()), &[Part::range(&object.storage, 0..bytes)])
        };
        gl.delete_buffer(name);
        outcome.and(read).map(|()| values)
    }
}

impl CurrentContext<'_> {
    /// Copies these parts of a buffer, or all of an image, to the same parts of `to`.
    ///
    /// # Safety
    /// `to` is writable for the object's size, which passes [`check_transferable`], and the parts are the object's.
    pub unsafe fn read(self, object: &Object, to: Bytes, parts: &[Part]) -> Result<()> {
        if let (Storage::Image(_), Bytes::Host(_), true) = (object.storage, to, self.is_nvidia()) {
            // SAFETY: the caller vouches for it all.
            return unsafe { self.read_through_buffer(object, to) };
        }
        self.barrier();
        let ranges = parts.iter().map(|part| (part.start(), part.bytes()));
        self.checked("read a shared object", object.storage.bytes(), || {
            match (object.storage, to) {
                // SAFETY: the context is current, and the caller vouches for `to`.
                (Storage::Buffer { .. }, Bytes::Host(to)) => ranges.for_each(|(start, bytes)| unsafe {
                    self.api.GetNamedBufferSubData(object.name, start as isize, bytes as isize, to.add(start).cast());
                }),
                (Storage::Buffer { .. }, Bytes::Buffer(name, at)) => {
                    ranges.for_each(|(start, bytes)| self.copy_bytes((name, at + start), (object.name, start), bytes));
                }
                (Storage::Image(shape), _) => self.as_texture(&GlImage::of(object), |texture| {
                    self.copy_texels(texture, &GlImage::of(object), 0, shape.size);
                    let mut levels = (0..).zip(object.storage.subresources().step_by(shape.faces() as usize));
                    self.with_plain_pixels(&PACK, to.argument(0).0, || {
                        // SAFETY: the caller vouches for `to`, of which this is the level's part.
                        levels.try_for_each(|(level, first)| unsafe {
                            self.get_level(texture, level, to.argument(first.offset).1)
                        })
                    })
                })?,
            }
            Ok(())
        })?
    }

    /// NVIDIA's OpenGL may answer a read into host memory from a copy that misses what was drawn through an EGLImage.
    ///
    /// # Safety
    /// As for [`read`](Self::read).
    unsafe fn read_through_buffer(self, image: &Object, to: Bytes) -> Result<()> {
        let bytes = image.storage.bytes();
        let mut buffer = Object::new(0, Storage::Buffer { bytes });
        let flags = sys::CLIENT_STORAGE_BIT | sys::MAP_READ_BIT;
        // SAFETY: no data is passed, the buffer has the image's size, and the caller vouches for `to`.
        let outcome = unsafe {
            self.checked("read a shared object", bytes, || buffer.name = self.create_buffer(bytes, ptr::null(), flags))
                .and_then(|()| self.read(image, Bytes::Buffer(buffer.name, 0), &[]))
                .and_then(|()| self.read(&buffer, to, &[Part::range(&buffer.storage, 0..bytes)]))
        };
        self.delete_buffer(buffer.name);
        outcome
    }

    /// Replaces these parts of the object with the same parts of `from`.
    ///
    /// # Safety
    /// `from` is readable for the object's size, and the parts are the object's.
    pub unsafe fn write(self, object: &Object, from: Bytes, parts: &[Part]) -> Result<()> {
        self.barrier();
        let ranges = parts.iter().map(|part| ((object.name, part.start()), part.bytes()));
        self.checked("write a shared object", parts.iter().map(Part::bytes).sum(), || {
            match (object.storage, from) {
                (Storage::Buffer { .. }, Bytes::Host(from)) => {
                    // SAFETY: the caller vouches for `from`.
                    ranges.for_each(|(to, bytes)| unsafe { self.write_buffer(to, from.add(to.1), bytes) });
                }
                (Storage::Buffer { .. }, Bytes::Buffer(name, at)) => {
                    ranges.for_each(|(to, bytes)| self.copy_bytes(to, (name, at + to.1), bytes));
                }
                (Storage::Image(_), _) => self.as_texture(&GlImage::of(object), |texture| {
                    self.with_plain_pixels(&UNPACK, from.argument(0).0, || {
                        // SAFETY: the caller vouches for `from`.
                        parts
                            .iter()
                            .try_for_each(|part| unsafe { self.write_box(&GlImage::of(object), texture, part, from) })
                    })
                })?,
            }
            Ok(())
        })?
    }

    /// `texture` is the image, or stands in for one that is a renderbuffer.
    ///
    /// # Safety
    /// As for [`write`](Self::write), and pixels are plain.
    unsafe fn write_box(self, image: &GlImage, texture: &GlImage, part: &Part, from: Bytes) -> Result<()> {
        let area = image.box_of(part);
        let level: usize = (0..area.level).map(|level| image.shape.level_bytes(level)).sum();
        // SAFETY: the caller vouches for `from`, of which this is the level's part.
        unsafe { self.put_area(texture, area, from.argument(level).1) }?;
        self.copy_box(image, texture, 0, area.origin, area.size);
        Ok(())
    }

    /// # Safety
    /// `from` is readable for `bytes`.
    pub(super) unsafe fn write_buffer(self, (name, at): (u32, usize), from: *const u8, bytes: usize) {
        if let [true, _] = self.buffer_usage(name) {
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
}
