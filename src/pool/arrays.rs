//! Many arrays that come, go and grow inside one GL buffer.
//!
//! Their sizes change only while the buffer is unmapped, through OpenGL's own copies, so that takes no hand-over.

use std::{fmt, ops::Range};

use bytemuck::Pod;
use glium::buffer::BufferCreationError;
use glium::index::{DrawCommandNoIndices, DrawCommandsNoIndicesBuffer};

use super::layout::{Allocation, ArrayId, Layout};
use super::view::PoolLoan;
use crate::backend::Auto;
use crate::bounds::bytes_of;
use crate::error::{Error, Result};
use crate::gl::Edit;
use crate::resource::{KeptContents, MAX_BUFFER_BYTES, Mapped, Resizable, ResourceInfo, Shared};
use crate::types::access::Access;

/// Each array starts at a multiple of this many bytes, as `float4` needs.
const ALIGN: usize = 16;

/// Arrays of any sizes in one GL buffer of type `G`, so that one hand-over maps them all and one call draws them.
///
/// ```
/// use cugl::{Backend, Pool, ReadWrite, double_exponent};
/// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
///
/// let mut pool = Pool::new(device.buffer_zeroed::<f32>(0)?);
/// pool.set_gl_writes(false);
/// let (first, second) = (pool.insert(&[1.0, 2.0])?, pool.insert(&[])?);
/// pool.append(first, &[3.0])?;
/// pool.resize(second, 3)?;
///
/// let mut mapped = pool.map(ReadWrite)?;
/// let mut arrays = mapped.view();
/// let [from, mut to] = arrays.get_disjoint_mut([first, second])?;
/// to.copy_from(&from)?;
/// double_exponent(to)?;
/// mapped.unmap()?;
///
/// assert_eq!(pool.gl().slice(pool.range(second)?).unwrap().read()?, [2.0, 4.0, 6.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Inserting, resizing and appending take no hand-over, and amortised constant time for each element. They may move any
/// array and change the GL name, so ask for [`range`](Self::range)s afresh. After an error the pool is as it was.
///
/// Each array starts at a multiple of 16 bytes. Apart from the padding to that, a pool that only grows takes less than
/// twice its arrays' size, and both the old and the new buffer for a moment. It is limited to 2 GiB, as glium's buffers are.
pub struct Pool<G, B = Auto> {
    buffer: Shared<G, B>,
    layout: Layout,
}

impl<T: Pod, G: Resizable<Content = [T], Size = usize>, B> Pool<G, B> {
    /// A pool with no arrays, in `buffer`, whose length is the first capacity and may be 0. Its contents and any host
    /// mirror are given up.
    pub fn new(mut buffer: Shared<G, B>) -> Self {
        buffer.detach_mirror();
        let granule = ALIGN >> size_of::<T>().trailing_zeros().min(ALIGN.trailing_zeros());
        Self { layout: Layout::new(buffer.len(), granule), buffer }
    }

    /// Adds an array that holds `values`.
    pub fn insert(&mut self, values: &[T]) -> Result<ArrayId> {
        let id = ArrayId::next();
        self.set_len(id, Allocation::default(), values.len(), Some(values)).map(|()| id)
    }

    /// Adds `values` to the end of an array.
    pub fn append(&mut self, id: ArrayId, values: &[T]) -> Result<()> {
        let old = self.layout.get(id)?;
        self.set_len(id, old, old.len + values.len(), Some(values))
    }

    /// Changes an array's length, keeping its contents and zeroing what is new.
    pub fn resize(&mut self, id: ArrayId, len: usize) -> Result<()> {
        self.set_len(id, self.layout.get(id)?, len, None)
    }

    /// Removes an array. Later arrays may take its room.
    pub fn remove(&mut self, id: ArrayId) -> Result<()> {
        let array = self.layout.arrays.remove(&id).ok_or(Error::NoSuchArray)?;
        self.layout.release(array);
        Ok(())
    }

    /// Moves the arrays into a buffer that has no gaps and no room to spare.
    pub fn compact(&mut self) -> Result<()> {
        self.repack(None)
    }

    /// `tail` is what follows the old elements, if not zeroes.
    fn set_len(&mut self, id: ArrayId, mut old: Allocation, len: usize, tail: Option<&[T]>) -> Result<()> {
        let (asked, limit) = (bytes_of::<T>(len)?, MAX_BUFFER_BYTES);
        if asked > limit {
            return Err(Error::TooLarge { what: "an array's size in bytes", asked, limit });
        }
        let is_new = !self.layout.arrays.contains_key(&id);
        let new = match self.layout.find_room(old, len) {
            Some(new) => new,
            None => {
                self.repack(Some((id, len)))?;
                old = self.layout.get(id)?;
                old.with_len(len)
            }
        };
        let (size, kept) = (size_of::<T>(), old.len.min(len));
        let (to, end) = (new.start * size, (new.start + kept) * size);
        let moved =
            Edit::Copy { to, from: old.start * size, bytes: if new.start == old.start { 0 } else { kept * size } };
        let added = match tail {
            Some(values) => Edit::Write { to: end, bytes: bytemuck::cast_slice(values) },
            None => Edit::Zero { to: end, bytes: (len - kept) * size },
        };
        let outcome = self.buffer.resource.edit(&[moved, added]);
        self.layout.settle(id, old, new, outcome.is_ok());
        if outcome.is_err() && is_new {
            _ = self.remove(id);
        }
        outcome
    }

    fn repack(&mut self, growing: Option<(ArrayId, usize)>) -> Result<()> {
        let size = size_of::<T>();
        let (packed, capacity) = self.layout.packed(growing, MAX_BUFFER_BYTES / size);
        let moves = self.layout.arrays.values().zip(packed.arrays.values());
        let moves: Vec<_> = moves
            .map(|(old, new)| Edit::Copy { to: new.start * size, from: old.start * size, bytes: old.len * size })
            .collect();
        self.buffer.replace_storage([capacity, 1, 1], KeptContents::Edits(&moves))?;
        self.layout = packed;
        Ok(())
    }

    /// Where an array is in the buffer, for glium's `slice`.
    pub fn range(&self, id: ArrayId) -> Result<Range<usize>> {
        self.layout.get(id).map(|array| array.range())
    }

    /// Each array and where it is, the oldest first.
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = (ArrayId, Range<usize>)> + DoubleEndedIterator {
        self.layout.arrays.iter().map(|(&id, array)| (id, array.range()))
    }

    /// A command for each array as it is now, the oldest first, to draw them all in one call:
    /// `target.draw(pool.gl(), commands.with_primitive_type(..), ..)`.
    pub fn draw_commands(&self) -> Result<DrawCommandsNoIndicesBuffer> {
        let command = |(_, range): (_, Range<usize>)| DrawCommandNoIndices {
            count: range.len() as u32,
            instance_count: 1,
            first_index: range.start as u32,
            base_instance: 0,
        };
        let commands: Vec<_> = self.ranges().map(command).collect();
        let buffer = DrawCommandsNoIndicesBuffer::empty(self.buffer.state.gl()?.glium()?, commands.len());
        let buffer = buffer.map_err(|error| match error {
            BufferCreationError::OutOfMemory => Error::OutOfMemory { memory: "OpenGL", bytes: size_of_val(&*commands) },
            BufferCreationError::BufferTypeNotSupported => Error::invalid(
                "glium has no draw commands in this context, which lacks GL_EXT_multi_draw_indirect",
                "draw each of the pool's `ranges` by itself",
            ),
        })?;
        if !commands.is_empty() {
            buffer.write(&commands);
        }
        Ok(buffer)
    }

    /// The GL buffer, to draw with or read back. What lies between the arrays is unspecified.
    pub fn gl(&self) -> &G {
        self.buffer.gl()
    }

    /// [`Shared::map`] for all the arrays.
    pub fn map<A: Access>(&mut self, access: A) -> Result<Mapped<PoolLoan<'_, G, A, B>, B>> {
        Mapped::new(&self.buffer.state.clone(), self.with(access))
    }

    /// Pairs the pool with an access, as a member of a [`Batch`](crate::resource::Batch).
    pub fn with<A: Access>(&mut self, access: A) -> PoolLoan<'_, G, A, B> {
        PoolLoan { loan: self.buffer.with(access), layout: &self.layout }
    }

    /// [`Shared::set_gl_writes`]. If OpenGL writes the buffer only through the pool, say `false`: a staged or CPU map then
    /// fetches only what the pool has changed.
    pub fn set_gl_writes(&mut self, gl_writes: bool) {
        self.buffer.set_gl_writes(gl_writes);
    }

    /// Describes the buffer, whose `bytes` are the pool's capacity.
    pub fn info(&self) -> ResourceInfo {
        self.buffer.info()
    }
}

impl<G, B> fmt::Debug for Pool<G, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pool({} arrays in {})", self.layout.arrays.len(), self.buffer.resource)
    }
}
