//! [`Pool`], which keeps many arrays of changing sizes in one GL buffer.
//!
//! Arrays change size only while the buffer is unmapped. OpenGL's own copies move them, so that needs no map.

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

/// Many arrays of changing sizes that are stored in one shared GL buffer of type `G`.
///
/// One map-unmap cycle covers all the arrays, and one call can draw them all. Each array is named by an [`ArrayId`].
///
/// ```
/// use cugl::{Backend, Pool, ReadWrite, double_exponent};
/// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
///
/// let mut pool = Pool::new(device.buffer_zeroed::<f32>(0)?);
/// pool.set_gl_writes(false);
/// let first = pool.insert(&[1.0, 2.0])?;
/// let second = pool.insert(&[])?;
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
/// Inserting, resizing and appending need no map, and take amortised constant time for each element. They may move any
/// array and change the buffer's GL name, so call [`range`](Self::range) again afterwards. After an error the pool's
/// arrays are unchanged.
///
/// Each array starts at a multiple of 16 bytes. Apart from that padding, a pool that only grows takes less than twice
/// the size of its arrays. While it grows, the old and the new buffer briefly exist together. Like any glium buffer, a
/// pool is limited to 2 GiB.
pub struct Pool<G, B = Auto> {
    buffer: Shared<G, B>,
    layout: Layout,
}

impl<T: Pod, G: Resizable<Content = [T], Size = usize>, B> Pool<G, B> {
    /// Creates an empty pool in `buffer`, whose length is the initial capacity and may be 0.
    ///
    /// The buffer's contents and any host mirror are discarded.
    pub fn new(mut buffer: Shared<G, B>) -> Self {
        buffer.detach_mirror();
        // This is the smallest number of elements whose size is a multiple of `ALIGN`.
        let granule = ALIGN >> size_of::<T>().trailing_zeros().min(ALIGN.trailing_zeros());
        Self { layout: Layout::new(buffer.len(), granule), buffer }
    }

    /// Adds an array that holds `values`, and returns its id.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if the pool would reach 2 GiB, or [`Error::OutOfMemory`] if it cannot grow.
    pub fn insert(&mut self, values: &[T]) -> Result<ArrayId> {
        let id = ArrayId::next();
        self.set_len(id, Allocation::default(), values.len(), Some(values))?;
        Ok(id)
    }

    /// Adds `values` to the end of an array.
    ///
    /// # Errors
    /// [`Error::NoSuchArray`] if the array is not in this pool, or any error of [`insert`](Self::insert).
    pub fn append(&mut self, id: ArrayId, values: &[T]) -> Result<()> {
        let old = self.layout.get(id)?;
        self.set_len(id, old, old.len + values.len(), Some(values))
    }

    /// Changes an array's length, keeping its contents and zeroing any new elements.
    ///
    /// # Errors
    /// [`Error::NoSuchArray`] if the array is not in this pool, or any error of [`insert`](Self::insert).
    pub fn resize(&mut self, id: ArrayId, len: usize) -> Result<()> {
        self.set_len(id, self.layout.get(id)?, len, None)
    }

    /// Removes an array. Other arrays may then reuse its space.
    ///
    /// # Errors
    /// [`Error::NoSuchArray`] if the array is not in this pool.
    pub fn remove(&mut self, id: ArrayId) -> Result<()> {
        let array = self.layout.arrays.remove(&id).ok_or(Error::NoSuchArray)?;
        self.layout.release(array);
        Ok(())
    }

    /// Moves the arrays into a new buffer that has no gaps and no spare capacity.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if the new buffer cannot be allocated beside the old one.
    pub fn compact(&mut self) -> Result<()> {
        self.repack(None)
    }

    /// Gives an array the length `len`, moving it if necessary. New elements are copied from `tail`, or else zeroed.
    fn set_len(&mut self, id: ArrayId, mut old: Allocation, len: usize, tail: Option<&[T]>) -> Result<()> {
        let bytes = bytes_of::<T>(len)?;
        if bytes > MAX_BUFFER_BYTES {
            return Err(Error::TooLarge { what: "an array's size in bytes", asked: bytes, limit: MAX_BUFFER_BYTES });
        }
        let is_new = !self.layout.arrays.contains_key(&id);
        let new = match self.layout.reserve(old, len) {
            Some(new) => new,
            None => {
                self.repack(Some((id, len)))?;
                old = self.layout.get(id)?;
                old.with_len(len)
            }
        };
        let size = size_of::<T>();
        let kept = old.len.min(len);
        let moved_bytes = if new.start == old.start { 0 } else { kept * size };
        let moved = Edit::Copy { to: new.start * size, from: old.start * size, bytes: moved_bytes };
        let end = (new.start + kept) * size;
        let added = match tail {
            Some(values) => Edit::Write { to: end, bytes: bytemuck::cast_slice(values) },
            None => Edit::Zero { to: end, bytes: (len - kept) * size },
        };
        let outcome = self.buffer.resource.edit(&[moved, added]);
        self.layout.commit_or_cancel(id, old, new, outcome.is_ok());
        if outcome.is_err() && is_new {
            _ = self.remove(id);
        }
        outcome
    }

    /// Moves all the arrays into a new buffer. `growing` is as for [`Layout::packed`].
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

    /// Returns the range of elements that an array occupies in the buffer, for glium's `slice`.
    ///
    /// # Errors
    /// [`Error::NoSuchArray`] if the array is not in this pool.
    pub fn range(&self, id: ArrayId) -> Result<Range<usize>> {
        self.layout.get(id).map(|array| array.range())
    }

    /// Returns each array's id and range, oldest first.
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = (ArrayId, Range<usize>)> + DoubleEndedIterator {
        self.layout.arrays.iter().map(|(&id, array)| (id, array.range()))
    }

    /// Creates an indirect draw command for each array at its present position, oldest first.
    ///
    /// `target.draw(pool.gl(), commands.with_primitive_type(..), ..)` then draws all the arrays in one call.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the context has no multi-draw indirect, or [`Error::OutOfMemory`].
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

    /// Returns the GL buffer, to draw with or to read back. The contents between the arrays are unspecified.
    pub fn gl(&self) -> &G {
        self.buffer.gl()
    }

    /// Maps all the arrays. The guard's view is a [`PoolView`](super::PoolView).
    ///
    /// # Errors
    /// The same as for [`Shared::map`].
    pub fn map<A: Access>(&mut self, access: A) -> Result<Mapped<PoolLoan<'_, G, A, B>, B>> {
        Mapped::new(&self.buffer.state.clone(), self.with(access))
    }

    /// Pairs the pool with an access, to map it as a member of a [`Batch`](crate::resource::Batch).
    pub fn with<A: Access>(&mut self, access: A) -> PoolLoan<'_, G, A, B> {
        PoolLoan { loan: self.buffer.with(access), layout: &self.layout }
    }

    /// Declares whether OpenGL writes the buffer, as [`Shared::set_gl_writes`] does.
    ///
    /// Pass `false` if only the pool's own methods write it. A map on the staged transport or the CPU then fetches only
    /// what those have changed.
    pub fn set_gl_writes(&mut self, gl_writes: bool) {
        self.buffer.set_gl_writes(gl_writes);
    }

    /// Describes the buffer. Its `bytes` are the pool's capacity.
    pub fn info(&self) -> ResourceInfo {
        self.buffer.info()
    }
}

impl<G, B> fmt::Debug for Pool<G, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pool({} arrays in {})", self.layout.arrays.len(), self.buffer.resource)
    }
}
