//! What views in host memory can do that others cannot.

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
        let problem = || "Rust code cannot be recorded, and a view was asked for its slice during a recording".into();
        let refusal = || Error::NotRecordable {
            problem: problem(),
            remedy: "launch through `kernels!`, or run that code between replays",
        };
        if self.queue.is_recorded() { Err(refusal()) } else { Ok(()) }
    }
}

impl<T: Pod, A: Access> View<'_, T, A, Cpu> {
    /// Aligned, initialised, and the view's alone unless it is read-only.
    fn elements(&self) -> Result<*mut [T]> {
        self.raw.check_unrecorded()?;
        Ok(ptr::slice_from_raw_parts_mut(pointer(self.address), self.len()))
    }

    /// The elements.
    pub fn as_slice(&self) -> Result<&[T]>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        // SAFETY: see `elements`; nothing writes them while the view is borrowed.
        Ok(unsafe { &*self.elements()? })
    }

    /// The elements, to change in place.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]>
    where
        A: Readable + Writable,
    {
        self.raw.check_read().and(self.raw.check_write())?;
        self.note_written(Dirty::Possibly);
        // SAFETY: see `elements`; the view is writable and borrowed exclusively.
        Ok(unsafe { &mut *self.elements()? })
    }

    /// Sets each element to what `value` gives for its index.
    pub fn fill_with(&mut self, mut value: impl FnMut(usize) -> T) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        // SAFETY: as in `as_mut_slice`.
        unsafe { &mut *self.elements()? }.iter_mut().enumerate().for_each(|(index, element)| *element = value(index));
        self.note_written(Dirty::Certainly);
        Ok(())
    }
}

impl<A: Access> ImageView<'_, A, Cpu> {
    /// Aligned, initialised, and the view's alone unless it is read-only. A level's faces follow each other in memory.
    fn texels<T: Texel>(&self) -> Result<*mut [T]> {
        self.check_texel::<T>().and(self.raw.check_unrecorded())?;
        let address = self.copy_end([0; 3]).map_or(ALIGN as u64, |place| place.address());
        Ok(ptr::slice_from_raw_parts_mut(pointer(address), self.len()))
    }

    /// The texels, row by row and layer by layer.
    pub fn as_slice<T: Texel>(&self) -> Result<&[T]>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        // SAFETY: see `texels`; nothing writes them while the view is borrowed.
        Ok(unsafe { &*self.texels()? })
    }

    /// The texels, to change in place.
    pub fn as_mut_slice<T: Texel>(&mut self) -> Result<&mut [T]>
    where
        A: Readable + Writable,
    {
        self.raw.check_read().and(self.raw.check_write())?;
        let texels = self.texels()?;
        self.note_written(Dirty::Possibly);
        // SAFETY: see `texels`; the view is writable and borrowed exclusively.
        Ok(unsafe { &mut *texels })
    }

    /// Sets each texel to what `value` gives for its `[x, y, z]`.
    pub fn fill_with<T: Texel>(&mut self, mut value: impl FnMut([u32; 3]) -> T) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        let extent = self.size().map(|side| side as usize);
        // SAFETY: as in `as_mut_slice`.
        let texels = unsafe { &mut *self.texels()? };
        for (row, (y, z)) in texels.chunks_mut(extent[0].max(1)).zip(rows(extent)) {
            (0..).zip(row).for_each(|(x, texel)| *texel = value([x, y as u32, z as u32]));
        }
        self.note_written(Dirty::Certainly);
        Ok(())
    }
}
