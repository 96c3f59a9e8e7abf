//! Puts a 2-D array or a video frame into an RGBA image.

use super::{ArrayLayout, FoundRange, Job, SampleType, Showable, Style, cpu, kernels};
use crate::backend::{Auto, Backend};
use crate::bounds::{check_range, same_extent};
use crate::error::{Error, Result};
use crate::types::access::{MapFlags, ReadWrite, Readable, Writable};
use crate::types::object::Kind;
use crate::view::{Dirty, ImageView, Natives, View, native};

impl<T: Showable, A: Readable, B: Backend> View<'_, T, A, B> {
    /// Draws this array or video frame into `target`, in one kernel, after a search if the style's range is automatic.
    ///
    /// `target` is a 2D image, or a face of a cube map, of the array's size, in `RGBA8`, `SRGB8_ALPHA8`, `RGBA16`,
    /// `RGBA16F` or `RGBA32F`. Row 0 of the array becomes row 0 of the image unless the style flips it. Colours are
    /// stored as they are, with no change of primaries or transfer function. A pixel takes the nearest chroma sample.
    /// A layout that would shear the view's [shape](Self::with_shape) is refused. For device memory of your own, make the view with `View::from_raw_parts`.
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
        draw(self.erased(), T::TYPE, layout, target.erased(), style, None)
    }
}

/// [`View::show`] for samples whose type is known only at run time. A range that has to be found is also written to `found`,
/// which has one element. `source` is aligned for its samples, and `target` stands for a view that is borrowed exclusively.
pub(crate) fn draw(
    mut source: View<'_, u8, MapFlags, Auto>,
    sample: SampleType,
    layout: ArrayLayout,
    mut target: ImageView<'_, MapFlags, Auto>,
    style: &Style,
    mut found: Option<View<'_, FoundRange, ReadWrite, Auto>>,
) -> Result<()> {
    target.raw.check_copy_from(&source.raw)?;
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
    let (steps, extent @ [width, height, _]) = (layout.check(sample)?, layout.extent);
    same_extent(target.raw.source, target.size().map(|side| side as usize), [width, height, 1])?;
    check_range(source.raw.source, "elements", 0..steps.len, source.len() / sample.bytes())?;
    let job = Job { sample, extent, steps, style, scaling: style.scaling(sample, steps.video.is_some())? };
    if target.is_empty() {
        return Ok(());
    }
    let is_recorded = target.raw.queue.is_recorded();
    match native((source.reborrow(), target.reborrow(), found.as_mut().map(View::reborrow)))? {
        Natives::Cpu((source, mut target, found)) if !is_recorded => {
            let range = cpu::show(&job, source.as_slice()?, &mut target)?;
            found.map_or(Ok(()), |mut found| found.fill(range))
        }
        // SAFETY: the views are on one queue. The source contains the layout, and the target has its size.
        _ => unsafe { kernels::show(&job, &source, &target, found.as_ref()) },
    }
    .map(|()| target.note_written(Dirty::Certainly))
}
