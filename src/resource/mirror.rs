//! Host mirrors. A *mirror* is a [`HostBlock`] that a shared buffer owns, and that is resized with the buffer.

use std::any::Any;

use bytemuck::Pod;

use crate::bounds::check_len;
use crate::error::{Error, Result};
use crate::host::{HostAllocator, HostBlock};
use crate::resource::{MirrorInfo, Shareable, Shared};
use crate::types::access::{ReadOnly, WriteDiscard};

/// A [`HostBlock`] of any element type.
pub(crate) trait Mirror: Any {
    fn info(&self) -> MirrorInfo;

    /// Returns a block of `len` zeroes. With `keep`, it starts with this block's elements.
    fn resized(&self, allocator: &dyn HostAllocator, len: usize, keep: bool) -> Result<Box<dyn Mirror>>;
}

impl<T: Pod> Mirror for HostBlock<T> {
    fn info(&self) -> MirrorInfo {
        MirrorInfo { len: self.len(), page_locked: self.is_page_locked() }
    }

    fn resized(&self, allocator: &dyn HostAllocator, len: usize, keep: bool) -> Result<Box<dyn Mirror>> {
        let mut block = Self::zeroed(allocator, len)?;
        let kept = if keep { len.min(self.len()) } else { 0 };
        block[..kept].copy_from_slice(&self[..kept]);
        Ok(Box::new(block))
    }
}

impl<G, B> Shared<G, B> {
    pub(crate) fn set_mirror(&mut self, mirror: Option<Box<dyn Mirror>>) -> Option<Box<dyn Mirror>> {
        self.resource.mirror.set(mirror.as_ref().map(|mirror| mirror.info()));
        std::mem::replace(&mut self.mirror, mirror)
    }
}

impl<T: Pod, G: Shareable<Content = [T]>, B> Shared<G, B> {
    /// Makes `block` the buffer's host mirror, replacing any earlier one.
    ///
    /// Nothing is copied until [`upload`](Self::upload) or [`download`](Self::download) is called.
    ///
    /// ```
    /// # use cugl::{Backend, HostBlock};
    /// # let device = cugl::Cpu::new(&cugl::Headless::new()?)?;
    /// let mut numbers = device.buffer_zeroed::<u32>(3)?;
    /// numbers.attach_mirror(HostBlock::counting(&device, 3)?)?;
    /// numbers.upload()?;
    /// assert_eq!(numbers.gl().read()?, [0, 1, 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::SizeMismatch`] if the block's length is not the buffer's.
    pub fn attach_mirror(&mut self, block: HostBlock<T>) -> Result<()> {
        check_len(&self.resource, self.len(), block.len())?;
        self.set_mirror(Some(Box::new(block)));
        Ok(())
    }

    /// Removes the host mirror and returns it, if there is one.
    pub fn detach_mirror(&mut self) -> Option<HostBlock<T>> {
        let mirror: Box<dyn Any> = self.set_mirror(None)?;
        mirror.downcast().ok().map(|block| *block)
    }

    /// Returns the host mirror, if there is one.
    pub fn mirror(&self) -> Option<&HostBlock<T>> {
        (self.mirror.as_deref()? as &dyn Any).downcast_ref()
    }

    /// Returns the host mirror's elements, to change them before an upload.
    pub fn mirror_mut(&mut self) -> Option<&mut [T]> {
        (self.mirror.as_deref_mut()? as &mut dyn Any).downcast_mut::<HostBlock<T>>().map(|block| &mut **block)
    }

    /// Copies the host mirror into the buffer, in one map-unmap cycle.
    ///
    /// # Errors
    /// [`Error::NoMirror`] if the buffer has no mirror, or any error of [`map`](Self::map).
    pub fn upload(&mut self) -> Result<()> {
        self.with_mirror(|buffer, block| {
            let mut mapped = buffer.map(WriteDiscard)?;
            mapped.view().copy_from_slice(block)?;
            mapped.unmap()
        })
    }

    /// Copies the buffer into the host mirror, in one map-unmap cycle.
    ///
    /// # Errors
    /// [`Error::NoMirror`] if the buffer has no mirror, or any error of [`map`](Self::map).
    pub fn download(&mut self) -> Result<()> {
        self.with_mirror(|buffer, block| {
            let mut mapped = buffer.map(ReadOnly)?;
            mapped.view().copy_to_slice(block)?;
            mapped.unmap()
        })
    }

    /// Calls `copy` with the buffer and its mirror. The mirror is taken out meanwhile, so that both can be borrowed.
    fn with_mirror(&mut self, copy: impl FnOnce(&mut Self, &mut [T]) -> Result<()>) -> Result<()> {
        let mut mirror = self.mirror.take();
        let block = mirror.as_deref_mut().and_then(|mirror| (mirror as &mut dyn Any).downcast_mut::<HostBlock<T>>());
        let outcome = match block {
            Some(block) => copy(self, block),
            None => Err(Error::NoMirror { resource: self.resource.to_string() }),
        };
        self.mirror = mirror;
        outcome
    }
}
