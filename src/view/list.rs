//! [`List`], and the traits that let kernels and algorithms take views, arrays and lists alike.

use bytemuck::Pod;

use super::View;
use crate::backend::Auto;
use crate::bounds::require_len;
use crate::error::{Error, Result};
use crate::types::access::{Access, MapFlags, ReadOnly, Readable};

/// The largest capacity. A count has 32 bits, and its upper half is left for counting pushes that do not fit.
pub(crate) const MAX_ELEMENTS: usize = i32::MAX as usize;

/// A view of bytes, whose access and backend are known only at run time.
pub(crate) type Bytes<'a> = View<'a, u8, MapFlags, Auto>;

/// An array of variable length: storage for elements, and a `u32` on the same backend that counts those in use.
///
/// The count stays in the backend's memory, so a kernel can produce elements and OpenGL can draw them without the host
/// ever reading it.
///
/// Each of the two parts is an [`Array`]: a view, a [`DeviceArray`](crate::DeviceArray) or a reference to one. A kernel
/// takes them together as `cugl::List<T>`, and can `push` to it. The [`algorithms`](crate::algorithms) work on only the
/// counted elements, and can write the count into a draw command.
///
/// ```no_run
/// use cugl::{Backend, Error, List, WriteDiscard, algorithms};
/// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
/// cugl::kernels! {
///     struct Kernels {
///         /// `__global__ void emit(cugl::List<float2> points)`
///         safe fn emit(points: &mut List<[f32; 2]>);
///     }
/// }
/// # let kernels = Kernels::load(&device, "")?;
/// let mut points = device.buffer_zeroed::<[f32; 2]>(1000)?;
/// let mut count = device.array::<u32>(1)?;
/// let mut command = device.buffer_zeroed::<[u32; 4]>(1)?;
///
/// loop {
///     let mut frame = || {
///         let mut mapped = device.map((points.with(WriteDiscard), command.with(WriteDiscard)))?;
///         let (points, mut command) = mapped.view();
///         count.view().fill(0)?;
///         let mut list = List(points, &mut count);
///         kernels.emit(5000, &mut list)?;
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
/// # Errors
///
/// A push to a full list writes nothing. After the launch the count is at most the capacity, so a draw stays within the
/// buffer. Once the kernel has run, the app gets [`Error::Overflow`] as a
/// [deferred error](crate::algorithms#deferred-errors). Its `wanted` includes the elements that earlier launches could
/// not push, back to the last launch that did not find the list full.
///
/// A kernel or an algorithm that is passed a count above the capacity uses the whole capacity, and also reports
/// `Overflow`. A call that takes a list fails at once with:
///
/// - [`Error::SizeMismatch`] if the count is not exactly one element;
/// - [`Error::DifferentBackends`] if the two parts belong to different backends;
/// - [`Error::InvalidArgument`] if the capacity is above 2³¹ − 1 elements.
#[derive(Debug)]
pub struct List<V, C>(pub V, pub C);

/// The elements that an algorithm works on: an [`Array`], or the counted elements of a [`List`].
pub trait Elements: HasParts {
    /// The type of the elements.
    type Element: Pod;
    /// Whether the elements may be read and written.
    type Access: Access;
}

/// Elements whose number the host knows: a [`View`], a [`DeviceArray`](crate::DeviceArray), or a reference to either. A
/// shared reference is read-only.
pub trait Array: Elements + HasBytes {}

/// The private supertrait that seals [`Array`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a view, a `DeviceArray` or a reference to one",
    note = "an algorithm takes a `List` in one argument only, which for `sort_by_key` is the keys",
    note = "to sort a list by keys, pass `List(keys, count)` as the keys, and the list's view as the values"
)]
pub(crate) trait HasBytes {
    /// Returns the elements as bytes. Write through the result only if `self` is borrowed exclusively and its access
    /// allows writing.
    fn bytes(&self) -> Bytes<'_>;
}

/// The private supertrait that seals [`Elements`].
pub(crate) trait HasParts {
    /// Returns the elements and, for a list, the count. The count is one readable `u32` on the elements' queue. The
    /// rule for writing is that of [`HasBytes::bytes`].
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
    /// Returns how many elements the list can hold. A launch with one thread for each element needs this many.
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
        let elements = self.0.bytes();
        let count = self.1.bytes();
        let remedy = "pass an array of one element as a list's count";
        require_len(count.raw.source, count.len() / size_of::<u32>(), 1, remedy)?;
        count.raw.check_read()?;
        if count.raw.queue != elements.raw.queue {
            return Err(Error::DifferentBackends { resource: count.raw.resource() });
        }
        if self.capacity() > MAX_ELEMENTS {
            let problem =
                format!("{} has {} elements, and a list at most {MAX_ELEMENTS}", elements.raw.source, self.capacity());
            return Err(Error::invalid(problem, "make the list from a slice of it"));
        }
        Ok((elements, Some(count)))
    }
}
