//! Puts a 2-D array or a video frame into an RGBA image.

use super::{ArrayLayout, FoundRange, Job, SampleType, Showable, Style, cpu, kernels};
use crate::backend::Auto;
use crate::bounds::{check_range, same_extent};
use crate::error::{Error, Result};
use crate::queue::QueueJoin;
use crate::types::access::{MapFlags, ReadWrite, Readable, Writable};
use crate::types::object::Kind;
use crate::view::{Bytes, Dirty, ImageView, Natives, View, native};

impl<T: Showable, A: Readable, B> View<'_, T, A, B> {
    /// Draws this array or video frame into `target`, in one kernel, after a search if the style's range is automatic.
    ///
    /// `target` is a 2D image, or a face of a cube map, in `RGBA8`, `SRGB8_ALPHA8`, `RGBA16`, `RGBA16F` or `RGBA32F`. If
    /// its size is not the array's, each pixel takes the sample under its centre. Row 0 of the array becomes row 0 of the
    /// image unless the style flips it. Colours are stored as they are, with no change of primaries or transfer function.
    /// A pixel takes the nearest chroma sample. A layout that would shear the view's [shape](Self::with_shape) is refused.
    /// For device memory of your own, make the view with `View::from_raw_parts`.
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

/// [`View::show`] for a frame or an array whose planes are in separate views, as a decoder's often are.
///
/// A video frame has a view for each [`Plane`](crate::Plane) of its layout, whose offset counts from the start of that. An
/// array has one for each channel, and its layout's step between channels is not used.
///
/// ```
/// use cugl::{ArrayLayout, Backend, Format, Plane, ReadOnly, Style, WriteDiscard, YCbCr, show::show_planes};
/// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
///
/// let (mut luma, mut chroma) = (device.buffer_from_slice(&[235u8; 4])?, device.buffer_from_slice(&[128u8; 2])?);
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
pub fn show_planes<T: Showable, B, const N: usize>(
    planes: &[&View<'_, T, impl Readable, B>; N],
    layout: ArrayLayout,
    target: &mut ImageView<'_, impl Writable, B>,
    style: &Style,
) -> Result<()> {
    let apart = layout.in_planes(N)?;
    let steps = apart.check(T::TYPE)?;
    for plane in &planes[..if steps.video.is_some() { 1 } else { N }] {
        apart.check_unsheared(&steps, plane.shape(), plane.raw.source)?;
    }
    draw(&planes.map(View::erased), T::TYPE, layout, target.erased(), style, None)
}

/// The kernels count along a side in 32 bits, and rows in a grid's 16.
const LONGEST_SIDE: usize = 1 << 18;

/// [`show_planes`] for samples whose type is known only at run time. A range that has to be found is also written to `found`,
/// which has one element and is on the target's queue. The sources are aligned for their samples, and `target` stands for a
/// view that is borrowed exclusively.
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
    sources.iter().try_for_each(|it| it.raw.check_read().and_then(|()| joined.add(it.raw.queue, it.raw.source)))?;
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
    let (steps, extent @ [width, height, channels]) = (layout.in_planes(sources.len())?.check(sample)?, layout.extent);
    if let Some(asked) = [width, height].into_iter().find(|&side| side > LONGEST_SIDE) {
        return Err(Error::TooLarge { what: "a side of an array to show", asked, limit: LONGEST_SIDE });
    }
    // Only what the layout reaches is lent, so a recording depends on no more.
    let reached = |channel: usize| {
        let channel = channel.min(channels - 1);
        let (source, end) = match sources {
            [all] => (all, steps.len),
            planes => (&planes[steps.plane[channel]], steps.end[channel]),
        };
        check_range(source.raw.source, "elements", 0..end, source.len() / sample.bytes())
            .map(|()| source.part(0, end * sample.bytes()))
    };
    let mut sources = [reached(0)?, reached(1)?, reached(2)?, reached(3)?];
    let job =
        Job { sample, extent, steps, style, scaling: style.scaling(sample, steps.video.is_some(), target.format())? };
    if target.is_empty() {
        return Ok(());
    }
    if steps.len == 0 {
        same_extent(target.raw.source, target.size().map(|side| side as usize), [width, height, 1])?;
    }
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
            found.map_or(Ok(()), |mut found| found.fill(range))
        }
        // SAFETY: the views are on joined queues, and each source contains its channel.
        _ => unsafe { kernels::show(&job, &sources, &target, found.as_ref()) },
    }
    .map(|()| target.note_written(Dirty::Certainly))
}
