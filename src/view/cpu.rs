//! The methods that only views on the [`Cpu`] backend have: access to their memory as Rust slices.

use std::ptr;

use bytemuck::Pod;

use crate::backend::Cpu;
use crate::bounds::rows;
use crate::cpu::pointer;
use crate::error::{Error, Result};
use crate::host::ALIGN;
use crate::types::access::{Access, Readable, Writable};
use crate::types::format::Texel;
use crate::view::{Dirty, ImageView, RawView, View};

impl<A> RawView<'_, A, Cpu> {
    fn check_unrecorded(&self) -> Result<()> {
        if self.queue.is_recorded() {
            return Err(Error::NotRecordable {
                problem: "Rust code cannot be recorded, and a view was asked for its slice during a recording".into(),
                remedy: "launch through `kernels!`, or run that code between replays",
            });
        }
        Ok(())
    }
}

impl<T: Pod, A: Access> View<'_, T, A, Cpu> {
    /// Returns a pointer to the elements. They are aligned and initialised, and unless the view is read-only, no other
    /// view overlaps them.
    fn elements(&self) -> Result<*mut [T]> {
        self.raw.check_unrecorded()?;
        self.raw.source.variable_uses().inspect(|uses| uses.note_slice());
        Ok(ptr::slice_from_raw_parts_mut(pointer(self.address), self.len()))
    }

    /// Returns the elements as a slice.
    ///
    /// # Errors
    /// [`Error::Access`] if run-time flags forbid reading, or [`Error::NotRecordable`] during a recording.
    pub fn as_slice(&self) -> Result<&[T]>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        // SAFETY: the elements are aligned and initialised, and nothing can write them while the view is borrowed.
        Ok(unsafe { &*self.elements()? })
    }

    /// Returns the elements as a mutable slice.
    ///
    /// # Errors
    /// [`Error::Access`] if run-time flags forbid reading or writing, or [`Error::NotRecordable`] during a recording.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]>
    where
        A: Readable + Writable,
    {
        self.raw.check_read()?;
        self.raw.check_write()?;
        self.note_written(Dirty::Possibly);
        // SAFETY: the elements are aligned and initialised. The view is writable, so no other view overlaps it, and it
        // is borrowed exclusively.
        Ok(unsafe { &mut *self.elements()? })
    }

    /// Sets each element to `value(index)`.
    ///
    /// # Errors
    /// [`Error::Access`] if run-time flags forbid writing, or [`Error::NotRecordable`] during a recording.
    pub fn fill_with(&mut self, mut value: impl FnMut(usize) -> T) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        // SAFETY: as in `as_mut_slice`.
        let elements = unsafe { &mut *self.elements()? };
        for (index, element) in elements.iter_mut().enumerate() {
            *element = value(index);
        }
        self.note_written(Dirty::Certainly);
        Ok(())
    }
}

impl<A: Access> ImageView<'_, A, Cpu> {
    /// Returns a pointer to the texels. They are aligned and initialised, and unless the view is read-only, no other
    /// view overlaps them. The faces of a cube map's level are contiguous in host memory.
    fn texels<T: Texel>(&self) -> Result<*mut [T]> {
        self.check_texel::<T>()?;
        self.raw.check_unrecorded()?;
        let address = self.copy_end([0; 3]).map_or(ALIGN as u64, |place| place.address());
        Ok(ptr::slice_from_raw_parts_mut(pointer(address), self.len()))
    }

    /// Returns the texels as a slice, row by row and layer by layer.
    ///
    /// # Errors
    /// [`Error::TypeMismatch`] if `T` is not the format's texel type, [`Error::Access`] if run-time flags forbid
    /// reading, or [`Error::NotRecordable`] during a recording.
    pub fn as_slice<T: Texel>(&self) -> Result<&[T]>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        // SAFETY: the texels are aligned and initialised, and nothing can write them while the view is borrowed.
        Ok(unsafe { &*self.texels()? })
    }

    /// Returns the texels as a mutable slice, row by row and layer by layer.
    ///
    /// # Errors
    /// [`Error::TypeMismatch`] if `T` is not the format's texel type, [`Error::Access`] if run-time flags forbid
    /// reading or writing, or [`Error::NotRecordable`] during a recording.
    pub fn as_mut_slice<T: Texel>(&mut self) -> Result<&mut [T]>
    where
        A: Readable + Writable,
    {
        self.raw.check_read()?;
        self.raw.check_write()?;
        let texels = self.texels()?;
        self.note_written(Dirty::Possibly);
        // SAFETY: the texels are aligned and initialised. The view is writable, so no other view overlaps it, and it
        // is borrowed exclusively.
        Ok(unsafe { &mut *texels })
    }

    /// Sets each texel to `value([x, y, z])`.
    ///
    /// # Errors
    /// [`Error::TypeMismatch`] if `T` is not the format's texel type, [`Error::Access`] if run-time flags forbid
    /// writing, or [`Error::NotRecordable`] during a recording.
    pub fn fill_with<T: Texel>(&mut self, mut value: impl FnMut([u32; 3]) -> T) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        let extent = self.size().map(|side| side as usize);
        // SAFETY: as in `as_mut_slice`.
        let texels = unsafe { &mut *self.texels()? };
        for (row, (y, z)) in texels.chunks_mut(extent[0].max(1)).zip(rows(extent)) {
            for (x, texel) in (0..).zip(row) {
                *texel = value([x, y as u32, z as u32]);
            }
        }
        self.note_written(Dirty::Certainly);
        Ok(())
    }
}
