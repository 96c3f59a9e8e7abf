//! A host block that a buffer keeps beside it.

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
    /// Keeps `block`, which must be as long as the buffer, as its host mirror. Nothing is copied until
    /// [`upload`](Self::upload) or [`download`](Self::download).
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
    pub fn attach_mirror(&mut self, block: HostBlock<T>) -> Result<()> {
        check_len(&self.resource, self.len(), block.len())?;
        self.set_mirror(Some(Box::new(block)));
        Ok(())
    }

    /// Takes the host mirror away.
    pub fn detach_mirror(&mut self) -> Option<HostBlock<T>> {
        let mirror: Box<dyn Any> = self.set_mirror(None)?;
        mirror.downcast().ok().map(|block| *block)
    }

    /// The host mirror.
    pub fn mirror(&self) -> Option<&HostBlock<T>> {
        (self.mirror.as_deref()? as &dyn Any).downcast_ref()
    }

    /// The host mirror's elements, to change before an upload.
    pub fn mirror_mut(&mut self) -> Option<&mut [T]> {
        (self.mirror.as_deref_mut()? as &mut dyn Any).downcast_mut::<HostBlock<T>>().map(|block| &mut **block)
    }

    /// Copies the host mirror into the buffer, in one hand-over.
    pub fn upload(&mut self) -> Result<()> {
        self.with_mirror(|buffer, block| {
            let mut mapped = buffer.map(WriteDiscard)?;
            mapped.view().copy_from_slice(block)?;
            mapped.unmap()
        })
    }

    /// Copies the buffer into the host mirror, in one hand-over.
    pub fn download(&mut self) -> Result<()> {
        self.with_mirror(|buffer, block| {
            let mut mapped = buffer.map(ReadOnly)?;
            mapped.view().copy_to_slice(block)?;
            mapped.unmap()
        })
    }

    fn with_mirror(&mut self, copy: impl FnOnce(&mut Self, &mut [T]) -> Result<()>) -> Result<()> {
        let mut mirror = self.mirror.take();
        let outcome =
            match mirror.as_deref_mut().and_then(|mirror| (mirror as &mut dyn Any).downcast_mut::<HostBlock<T>>()) {
                Some(block) => copy(self, block),
                None => Err(Error::NoMirror { resource: self.resource.to_string() }),
            };
        self.mirror = mirror;
        outcome
    }
}
