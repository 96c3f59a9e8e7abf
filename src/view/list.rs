//! Elements whose number only the backend knows, and the traits that take them alike with views and arrays.

use bytemuck::Pod;

use super::View;
use crate::backend::Auto;
use crate::bounds::check_len;
use crate::error::{Error, Result};
use crate::types::access::{Access, MapFlags, ReadOnly, Readable};

/// Counts have 32 bits, and room to spare for pushes that do not fit.
pub(crate) const MAX_ELEMENTS: usize = i32::MAX as usize;

pub(crate) type Bytes<'a> = View<'a, u8, MapFlags, Auto>;

/// Room for elements, and one `u32` on the same backend that counts those in use. The host never reads it.
///
/// Each part is an [`Array`]: a view, a [`DeviceArray`](crate::DeviceArray) or a borrow of one. A kernel takes the two as `cugl::List<T>`, and
/// can `push` to it. The [`algorithms`](crate::algorithms) work on the counted elements alone, and can fill a draw command.
///
/// ```no_run
/// use cugl::{Backend, Error, List, WriteDiscard, algorithms};
/// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
/// cugl::kernels! {
///     struct Kernels {
///         /// `__global__ void emit(cugl::List<float2> points)`
///         fn emit(points: &mut List<[f32; 2]>);
///     }
/// }
/// # let kernels = Kernels::load(&device, "")?;
/// let (mut points, mut count) = (device.buffer_zeroed::<[f32; 2]>(1000)?, device.array::<u32>(1)?);
/// let mut command = device.buffer_zeroed::<[u32; 4]>(1)?;
///
/// loop {
///     let mut frame = || {
///         let mut mapped = device.map((points.with(WriteDiscard), command.with(WriteDiscard)))?;
///         let (points, mut command) = mapped.view();
///         count.view().fill(0)?;
///         let mut list = List(points, &mut count);
///         // SAFETY: the kernel only pushes.
///         unsafe { kernels.emit(5000, &mut list) }?;
///         algorithms::draw_command(&list, &mut command)
///     };
///     match frame() {
///         Err(Error::Overflow { wanted, .. }) => points.resize_discard(points.len().max(2 * wanted))?,
///         outcome => outcome?, // Draw.
///     }
/// }
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// A push to a full list writes nothing, and after the launch the count is at most the capacity, so a draw stays within the
/// buffer. The app gets [`Error::Overflow`] once the kernel has run, as a [deferred error](crate::algorithms#deferred-errors).
/// Its `wanted` includes what earlier launches could not push, back to the last one that did not find the list full.
///
/// A kernel or an algorithm that is given a count above the capacity uses the whole capacity, and reports `Overflow` too.
/// The capacity may be up to 2³¹ − 1 elements.
#[derive(Debug)]
pub struct List<V, C>(pub V, pub C);

/// An [`Array`], or a [`List`].
pub trait Elements: HasParts {
    /// Their type.
    type Element: Pod;
    /// What may be done with them.
    type Access: Access;
}

/// A [`View`], a [`DeviceArray`](crate::DeviceArray), or a borrow of either. A shared borrow can only be read.
pub trait Array: Elements + HasBytes {}

/// What it gives must only be written through if the elements are borrowed exclusively and their access allows it.
pub(crate) trait HasBytes {
    fn bytes(&self) -> Bytes<'_>;
}

/// As for [`HasBytes`].
pub(crate) trait HasParts {
    /// The elements, and a list's count. That has one readable word, and is on their queue.
    fn parts(&self) -> Result<(Bytes<'_>, Option<Bytes<'_>>)>;
}

impl<V: HasBytes> HasParts for V {
    #[inline]
    fn parts(&self) -> Result<(Bytes<'_>, Option<Bytes<'_>>)> {
        Ok((self.bytes(), None))
    }
}

impl<V: Elements + HasBytes> Array for V {}

impl<T: Pod, A: Access, B> Elements for View<'_, T, A, B> {
    type Element = T;
    type Access = A;
}

impl<T: Pod, A: Access, B> HasBytes for View<'_, T, A, B> {
    #[inline]
    fn bytes(&self) -> Bytes<'_> {
        self.erased()
    }
}

impl<V: Array<Access: Readable>> Elements for &V {
    type Element = V::Element;
    type Access = ReadOnly;
}

impl<V: Array> HasBytes for &V {
    #[inline]
    fn bytes(&self) -> Bytes<'_> {
        V::bytes(self)
    }
}

impl<V: Array> Elements for &mut V {
    type Element = V::Element;
    type Access = V::Access;
}

impl<V: Array> HasBytes for &mut V {
    #[inline]
    fn bytes(&self) -> Bytes<'_> {
        V::bytes(self)
    }
}

impl<V: Array, C> List<V, C> {
    /// How many elements there is room for, which is how many threads a launch over them needs.
    pub fn capacity(&self) -> usize {
        self.0.bytes().len() / size_of::<V::Element>()
    }
}

impl<V: Array, C: Array<Element = u32, Access: Readable>> Elements for List<V, C> {
    type Element = V::Element;
    type Access = V::Access;
}

impl<V: Array, C: Array<Element = u32, Access: Readable>> HasParts for List<V, C> {
    fn parts(&self) -> Result<(Bytes<'_>, Option<Bytes<'_>>)> {
        let (elements, count) = (self.0.bytes(), self.1.bytes());
        check_len(count.raw.source, count.len() / size_of::<u32>(), 1).and(count.raw.check_read())?;
        if count.raw.queue != elements.raw.queue {
            return Err(Error::DifferentBackends { resource: count.raw.resource() });
        }
        if self.capacity() > MAX_ELEMENTS {
            let problem =
                format!("{} has {} elements, and a list at most {MAX_ELEMENTS}", elements.raw.source, self.capacity());
            return Err(Error::invalid(problem, "give it a slice"));
        }
        Ok((elements, Some(count)))
    }
}
