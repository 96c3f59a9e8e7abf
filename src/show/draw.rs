//! The entry points that draw an array or a video frame. They check the arguments, and choose the CPU's or the GPU's
//! code.

use super::{ArrayLayout, FoundRange, Job, SampleType, Showable, Style, cpu, kernels};
use crate::backend::Auto;
use crate::bounds::{check_range, same_extent};
use crate::error::{Error, Result};
use crate::queue::QueueJoin;
use crate::types::access::{MapFlags, ReadWrite, Readable, Writable};
use crate::types::object::Kind;
use crate::view::{Bytes, Dirty, ImageView, Natives, View, native};

impl<T: Showable, A: Readable, B> View<'_, T, A, B> {
    /// Draws this array or video frame into `target`.
    ///
    /// On a GPU this takes one kernel. If the style's range is automatic, a search for the range comes first.
    ///
    /// `target` is a 2D image, or a face of a cube map, in `RGBA8`, `SRGB8_ALPHA8`, `RGBA16`, `RGBA16F` or `RGBA32F`.
    /// If its size is not the array's, each pixel takes the sample under its centre. Row 0 of the array becomes row 0
    /// of the image unless the style flips it. Colours are stored as they are, with no change of primaries or transfer
    /// function. A pixel takes the nearest chroma sample. For device memory of your own, make the view with
    /// `View::from_raw_parts`.
    ///
    /// ```
    /// use cugl::{Backend, Format, ReadOnly, Style, WriteDiscard, show::ColorMap};
    /// # let device = cugl::Cpu::new(&cugl::Headless::new()?)?;
    ///
    /// let mut field = device.buffer_from_slice(&[-1.0, 1.0, f64::NAN])?;
    /// let mut picture = device.texture::<glium::Texture2d>(Format::Rgba8, (3, 1))?;
    /// let style = Style::new().range(-1.0, 1.0).color_map(ColorMap::viridis());
    ///
    /// let mut mapped = device.map((field.with(ReadOnly), picture.with(WriteDiscard)))?;
    /// let (source, mut target) = mapped.view();
    /// source.show([3, 1], &mut target, &style)?;
    /// mapped.unmap()?;
    ///
    /// let rows: Vec<Vec<(u8, u8, u8, u8)>> = picture.gl().read();
    /// assert_eq!(rows, [[(68, 1, 84, 255), (253, 231, 37, 255), (255, 0, 255, 255)]]);
    /// # Ok::<(), cugl::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::OutOfBounds`] if the layout reaches beyond the view.
    /// - [`Error::SizeMismatch`] if the layout's rows do not line up with the view's [shape](Self::with_shape), or if
    ///   the array is empty and the target is not.
    /// - [`Error::InvalidLayout`] if a pitch is too small, or an index is negative or overflows.
    /// - [`Error::TypeMismatch`] if the target is of another kind or format, or the video format needs another type of
    ///   sample.
    /// - [`Error::InvalidArgument`] if the array does not have 1 to 4 channels, the target is a whole cube map, or the
    ///   style's [range](Style::range) is invalid.
    /// - [`Error::TooLarge`] if the array's width or height is above 2¹⁸.
    /// - [`Error::Access`] if a view's [`MapFlags`] forbid the read or the write.
    /// - [`Error::DifferentBackends`] if the views are on different devices.
    pub fn show(
        &self,
        layout: impl Into<ArrayLayout>,
        target: &mut ImageView<'_, impl Writable, B>,
        style: &Style,
    ) -> Result<()> {
        let layout = layout.into();
        layout.check_in(T::TYPE, self.shape(), self.raw.source)?;
        draw(&[self.erased()], T::TYPE, layout, target.erased(), style, None)
    }
}

/// Like [`View::show`], for a frame or an array whose planes are in separate views, as a decoder's often are.
///
/// For a video frame, pass a view for each [`Plane`](crate::Plane) of the layout. A plane's offset then counts from the
/// start of its own view. For an array, pass a view for each channel. The layout's stride between channels is then
/// ignored.
///
/// ```
/// use cugl::{ArrayLayout, Backend, Format, Plane, ReadOnly, Style, WriteDiscard, YCbCr, show::show_planes};
/// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
///
/// let mut luma = device.buffer_from_slice(&[235u8; 4])?;
/// let mut chroma = device.buffer_from_slice(&[128u8; 2])?;
/// let mut picture = device.texture::<glium::Texture2d>(Format::Rgba8, (2, 2))?;
/// let plane = Plane { offset: 0, pitch: 2 };
///
/// let mut mapped = device.map((luma.with(ReadOnly), chroma.with(ReadOnly), picture.with(WriteDiscard)))?;
/// let (luma, chroma, mut target) = mapped.view();
/// show_planes(&[&luma, &chroma], ArrayLayout::nv12([2, 2], plane, plane, YCbCr::Bt709), &mut target, &Style::new())?;
/// # mapped.unmap()?;
/// # assert_eq!(picture.map(ReadOnly)?.view().to_vec::<[u8; 4]>()?, [[255; 4]; 4]);
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// # Errors
/// [`Error::InvalidArgument`] unless `N` is 1 or the layout's number of planes, and the errors of [`View::show`].
pub fn show_planes<T: Showable, B, const N: usize>(
    planes: &[&View<'_, T, impl Readable, B>; N],
    layout: ArrayLayout,
    target: &mut ImageView<'_, impl Writable, B>,
    style: &Style,
) -> Result<()> {
    let separate = layout.in_planes(N)?;
    let addressing = separate.check(T::TYPE)?;
    for plane in &planes[..if addressing.video.is_some() { 1 } else { N }] {
        separate.check_unsheared(&addressing, plane.shape(), plane.raw.source)?;
    }
    draw(&planes.map(View::erased), T::TYPE, layout, target.erased(), style, None)
}

/// The largest width or height of an array. The kernels index a side with 32 bits, and a grid has at most 65,535 blocks
/// along y.
const MAX_SIDE: usize = 1 << 18;

/// Checks that `target` is a single 2D image in a format that the kernels can write.
fn check_target(target: &ImageView<'_, MapFlags, Auto>) -> Result<()> {
    if target.format().channels() != 4
        || target.format().is_integer()
        || matches!(target.kind(), Kind::Texture2dArray | Kind::Texture3d)
    {
        let problem = format!("an array cannot be shown in {}, which is {}", target.raw.source, target.format());
        return Err(Error::TypeMismatch {
            problem,
            remedy: "use a 2D image in RGBA8, SRGB8_ALPHA8, RGBA16, RGBA16F or RGBA32F",
        });
    }
    if target.size()[2] > 1 {
        return Err(Error::invalid(format!("{} has six faces", target.raw.source), "choose one with `layer`"));
    }
    Ok(())
}

/// Like [`show_planes`], for samples whose type is known only at run time.
///
/// The sources must be aligned for their samples, and `target` must come from an exclusive borrow. An automatic range
/// is also written to `found`, which must have one element and be on the target's queue.
pub(crate) fn draw(
    sources: &[Bytes<'_>],
    sample: SampleType,
    layout: ArrayLayout,
    mut target: ImageView<'_, MapFlags, Auto>,
    style: &Style,
    found: Option<View<'_, FoundRange, ReadWrite, Auto>>,
) -> Result<()> {
    target.raw.check_write()?;
    let mut joined = QueueJoin::new(target.raw.queue);
    for source in sources {
        source.raw.check_read()?;
        joined.add(source.raw.queue, source.raw.source)?;
    }
    check_target(&target)?;
    let addressing = layout.in_planes(sources.len())?.check(sample)?;
    let [width, height, channels] = layout.extent;
    if let Some(asked) = [width, height].into_iter().find(|&side| side > MAX_SIDE) {
        return Err(Error::TooLarge { what: "a side of an array to show", asked, limit: MAX_SIDE });
    }
    // Each channel's memory is cut down to what the layout reaches, so that a recording depends on no more than that.
    // Missing channels repeat the last one.
    let channel_memory = |channel: usize| {
        let channel = channel.min(channels - 1);
        let (source, end) = match sources {
            [all] => (all, addressing.len),
            planes => (&planes[addressing.plane[channel]], addressing.end[channel]),
        };
        check_range(source.raw.source, "elements", 0..end, source.len() / sample.bytes())?;
        Ok::<_, Error>(source.part(0, end * sample.bytes()))
    };
    let mut sources = [channel_memory(0)?, channel_memory(1)?, channel_memory(2)?, channel_memory(3)?];
    let scaling = style.scaling(sample, addressing.video.is_some(), target.format())?;
    let job = Job { sample, extent: layout.extent, addressing, style, scaling };
    if target.is_empty() {
        return Ok(());
    }
    if addressing.len == 0 {
        same_extent(target.raw.source, target.size().map(|side| side as usize), [width, height, 1])?;
    }
    let _timer = target.raw.queue.time_step("show");
    let is_recorded = target.raw.queue.is_recorded();
    match native(target.reborrow())? {
        Natives::Cpu(mut target) if !is_recorded => {
            let on_cpu = |source| match native(source)? {
                Natives::Cpu(source) => Ok::<_, Error>(source),
                Natives::Cuda(_) => unreachable!("the views are on one device"),
            };
            let [first, second, third, fourth] = sources.each_mut().map(|source| on_cpu(source.reborrow()));
            let [first, second, third, fourth]: [View<_, _, _>; 4] = [first?, second?, third?, fourth?];
            let bytes = [first.as_slice()?, second.as_slice()?, third.as_slice()?, fourth.as_slice()?];
            let range = cpu::show(&job, bytes, &mut target)?;
            if let Some(mut found) = found {
                found.fill(range)?;
            }
        }
        // SAFETY: `joined` orders the sources' queues with the target's. `channel_memory` has checked that each source
        // contains its channel, and an empty array has been refused. The caller answers for the alignment and for the
        // exclusive borrow.
        _ => unsafe { kernels::show(&job, &sources, &target, found.as_ref()) }?,
    }
    target.note_written(Dirty::Certainly);
    Ok(())
}
