//! Where the samples of an array or a video frame are.

use std::fmt::Display;

use super::{SampleType, YCbCr};
use crate::bounds::{check_range, follows_shape, same_extent};
use crate::error::{Error, Result};

/// Where the samples of a 2-D array with 1 to 4 channels, or of a video frame, are. Everything counts samples.
///
/// One channel goes through a colour map. Two are red and green, three RGB, and four RGBA. `[width, height]` and
/// `[width, height, channels]` convert into an interleaved layout.
///
/// ```
/// use cugl::{ArrayLayout, Plane, YCbCr};
///
/// let opencv = ArrayLayout::interleaved(640, 480, 3).bgr();
/// let mirrored = ArrayLayout::signed([640, 480, 1], [-1, 640, 0], 639);
/// let luma = Plane { offset: 0, pitch: 2048 };
/// let decoded = ArrayLayout::nv12([1920, 1080], luma, Plane { offset: 2048 * 1088, ..luma }, YCbCr::Bt709);
/// assert_eq!(decoded.required_len()?, 2048 * (1088 + 539) + 1920);
/// # Ok::<(), cugl::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayLayout {
    /// Width, height and channels.
    pub(crate) extent: [usize; 3],
    form: Form,
}

/// One plane of a video frame. They are all in one view, or with [`show_planes`](crate::show::show_planes) each in its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Plane {
    /// The index of its first sample.
    pub offset: usize,
    /// The distance between its rows, in samples.
    pub pitch: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Array { strides: [i128; 3], origin: usize, bgr: bool },
    Video { packing: Packing, planes: [Plane; 3], standard: YCbCr },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Packing {
    Nv12,
    P010,
    Yuv420,
    Yuv444,
    Yuyv,
}

/// A layout whose indices all fit. Channel `c` of pixel `(x, y)` is at `start[c] + x * step_x[c] + y * step_y[c]`, where a
/// video frame's chroma may have half the x and half the y.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Steps {
    pub start: [i64; 4],
    pub step_x: [i64; 4],
    pub step_y: [i64; 4],
    pub video: Option<YCbCr>,
    pub chroma_shift: [u32; 2],
    /// For each channel, which of the separate planes it would be in, and one past its greatest index.
    pub plane: [usize; 4],
    pub end: [usize; 4],
    /// The greatest of those.
    pub len: usize,
}

impl Steps {
    fn coordinates(&self, channel: usize, x: usize, y: usize) -> [usize; 2] {
        if channel > 0 && self.video.is_some() {
            [x >> self.chroma_shift[0], y >> self.chroma_shift[1]]
        } else {
            [x, y]
        }
    }

    pub fn index(&self, channel: usize, x: usize, y: usize) -> usize {
        let [x, y] = self.coordinates(channel, x, y).map(|at| at as i64);
        (self.start[channel] + x * self.step_x[channel] + y * self.step_y[channel]) as usize
    }
}

impl From<[usize; 2]> for ArrayLayout {
    fn from([width, height]: [usize; 2]) -> Self {
        Self::interleaved(width, height, 1)
    }
}

impl From<[usize; 3]> for ArrayLayout {
    fn from([width, height, channels]: [usize; 3]) -> Self {
        Self::interleaved(width, height, channels)
    }
}

impl ArrayLayout {
    /// Each pixel's channels together, row after row: a tensor of shape `[height, width, channels]`.
    pub fn interleaved(width: usize, height: usize, channels: usize) -> Self {
        Self::strided([width, height, channels], [channels, width.saturating_mul(channels), 1])
    }

    /// One whole channel after another: a tensor of shape `[channels, height, width]`.
    pub fn planar(width: usize, height: usize, channels: usize) -> Self {
        Self::strided([width, height, channels], [1, width, width.saturating_mul(height)])
    }

    /// `[width, height, channels]`, and the step from one column, row and channel to the next. A step may be 0.
    pub fn strided(extent: [usize; 3], strides: [usize; 3]) -> Self {
        Self { extent, form: Form::Array { strides: strides.map(|stride| stride as i128), origin: 0, bgr: false } }
    }

    /// [`strided`](Self::strided) with steps that may be negative. `origin` is the index of the first pixel's first sample.
    pub fn signed(extent: [usize; 3], strides: [isize; 3], origin: usize) -> Self {
        Self { extent, form: Form::Array { strides: strides.map(|stride| stride as i128), origin, bgr: false } }
    }

    /// Says that an array of three or four channels has blue first: BGR or BGRA. It changes no other layout.
    #[must_use]
    pub fn bgr(mut self) -> Self {
        if let Form::Array { bgr, .. } = &mut self.form {
            *bgr = self.extent[2] >= 3;
        }
        self
    }

    fn video([width, height]: [usize; 2], packing: Packing, planes: [Plane; 3], standard: YCbCr) -> Self {
        Self { extent: [width, height, 3], form: Form::Video { packing, planes, standard } }
    }

    /// A `u8` frame with a plane of luma, and a plane of a Cb and a Cr for each 2 × 2 pixels. Odd sizes round that up.
    pub fn nv12(size: [usize; 2], luma: Plane, chroma: Plane, standard: YCbCr) -> Self {
        Self::video(size, Packing::Nv12, [luma, chroma, chroma], standard)
    }

    /// [`nv12`](Self::nv12) in `u16`s, whose top ten bits hold the values. Its pitches count `u16`s, not bytes.
    pub fn p010(size: [usize; 2], luma: Plane, chroma: Plane, standard: YCbCr) -> Self {
        Self::video(size, Packing::P010, [luma, chroma, chroma], standard)
    }

    /// A `u8` frame in planar 4:2:0, such as I420 or YV12: the planes of luma, Cb and Cr.
    pub fn yuv420(size: [usize; 2], planes: [Plane; 3], standard: YCbCr) -> Self {
        Self::video(size, Packing::Yuv420, planes, standard)
    }

    /// A frame in planar 4:4:4, with a Cb and a Cr for each pixel. It is of `u8`s, or of `u16`s as in [`p010`](Self::p010).
    pub fn yuv444(size: [usize; 2], planes: [Plane; 3], standard: YCbCr) -> Self {
        Self::video(size, Packing::Yuv444, planes, standard)
    }

    /// A `u8` frame whose rows have Y, Cb, Y, Cr for each two pixels. An odd width rounds that up.
    pub fn yuyv(size: [usize; 2], plane: Plane, standard: YCbCr) -> Self {
        Self::video(size, Packing::Yuyv, [plane; 3], standard)
    }

    /// How many samples memory must have to contain the array. Fails if a pitch is too small, or an index is negative or
    /// overflows.
    pub fn required_len(&self) -> Result<usize> {
        self.steps().map(|steps| steps.len)
    }

    /// The layout for planes that are in so many views. If it is one, nothing changes.
    pub(super) fn in_planes(mut self, views: usize) -> Result<Self> {
        let planes = match &mut self.form {
            _ if views == 1 => return Ok(self),
            Form::Array { strides, .. } => {
                strides[2] = 0;
                self.extent[2]
            }
            Form::Video { packing: Packing::Yuyv, .. } => 1,
            Form::Video { packing: Packing::Nv12 | Packing::P010, .. } => 2,
            Form::Video { .. } => 3,
        };
        let problem = || format!("the layout has {planes} plane(s), and {views} views are given");
        if planes == views { Ok(self) } else { Err(Error::invalid(problem(), "give a view for each, or one for all")) }
    }

    /// Fails unless the layout can be shown, with samples of this type.
    pub(crate) fn check(&self, sample: SampleType) -> Result<Steps> {
        let channels = self.extent[2];
        if !(1..=4).contains(&channels) {
            return Err(Error::invalid(format!("an array of {channels} channels cannot be shown"), "give it 1 to 4"));
        }
        if let Form::Video { packing, .. } = self.form
            && !matches!((packing, sample), (Packing::P010 | Packing::Yuv444, SampleType::U16))
            && (packing == Packing::P010 || sample != SampleType::U8)
        {
            let problem = format!("a {packing:?} frame cannot be made of `{}`", sample.name());
            return Err(Error::TypeMismatch {
                problem,
                remedy: "`reinterpret` the view as `u16` for P010, and as `u8` for the others",
            });
        }
        self.steps()
    }

    /// [`check`](Self::check) for memory of this shape, which has `resource` in messages. It must contain the layout, and
    /// must not be sheared by it.
    pub(crate) fn check_in(&self, sample: SampleType, shape: [usize; 3], resource: &dyn Display) -> Result<Steps> {
        let steps = self.check(sample)?;
        check_range(resource, "elements", 0..steps.len, if shape.contains(&0) { 0 } else { shape.iter().product() })?;
        self.check_unsheared(&steps, shape, resource).map(|()| steps)
    }

    /// Of a video frame, only the luma is looked at.
    pub(super) fn check_unsheared(&self, steps: &Steps, shape: [usize; 3], resource: &dyn Display) -> Result<()> {
        let [width, height, channels] = self.extent;
        let starts = &steps.start[..if steps.video.is_some() { 1 } else { channels }];
        let (first, last) = (*starts.iter().min().unwrap_or(&0), *starts.iter().max().unwrap_or(&0));
        let between = (last - first) / (starts.len() as i64 - 1).max(1);
        let axes = [(width, steps.step_x[0]), (height, steps.step_y[0]), (starts.len(), between)];
        if steps.len > 0 && !follows_shape(shape, first, &axes) {
            same_extent(resource, shape, self.extent)?;
        }
        Ok(())
    }

    fn steps(&self) -> Result<Steps> {
        let (mut steps, [width, height, channels]) = (Steps::default(), self.extent);
        if self.extent.contains(&0) {
            return Ok(steps);
        }
        let overflow = || Error::overflow(format_args!("{self:?}"));
        let place = |steps: &mut Steps, channel: usize, start: Option<i128>, along: [i128; 2]| {
            let last = steps.coordinates(channel, width - 1, height - 1);
            let fitted =
                |number: Option<i128>| number.and_then(|number| i64::try_from(number).ok()).ok_or_else(overflow);
            let (start, [across, down]) =
                (fitted(start)?, [0, 1].map(|axis| fitted(along[axis].checked_mul(last[axis] as i128))));
            let (across, down) = (i128::from(across?), i128::from(down?));
            let least = i128::from(start) + across.min(0) + down.min(0);
            if least < 0 {
                return Err(Error::InvalidLayout {
                    problem: format!("{self:?} reaches index {least}"),
                    remedy: "raise its origin by that much",
                });
            }
            steps.end[channel] = fitted(Some(i128::from(start) + across.max(0) + down.max(0) + 1))? as usize;
            steps.len = steps.len.max(steps.end[channel]);
            // A step that is never taken may be any size.
            let [step_x, step_y] = [0, 1].map(|axis| if last[axis] == 0 { 0 } else { along[axis] as i64 });
            (steps.start[channel], steps.step_x[channel], steps.step_y[channel]) = (start, step_x, step_y);
            Ok(())
        };
        match self.form {
            // Of more than four channels, which are not shown, the first and the last give the length.
            Form::Array { strides: [x, y, step], origin, bgr } => (0..channels.min(4)).try_for_each(|slot| {
                let channel = if slot == 3 { channels - 1 } else if bgr { 2 - slot } else { slot };
                let start = step.checked_mul(channel as i128).and_then(|offset| offset.checked_add(origin as i128));
                steps.plane[slot] = channel;
                place(&mut steps, slot, start, [x, y])
            }),
            Form::Video { packing, planes, standard } => {
                (steps.video, steps.chroma_shift, steps.plane) = match packing {
                    Packing::Nv12 | Packing::P010 => (Some(standard), [1, 1], [0, 1, 1, 0]),
                    Packing::Yuv420 => (Some(standard), [1, 1], [0, 1, 2, 0]),
                    Packing::Yuv444 => (Some(standard), [0, 0], [0, 1, 2, 0]),
                    Packing::Yuyv => (Some(standard), [1, 0], [0; 4]),
                };
                // Where in its plane each channel starts, and its step along a row.
                let places = match packing {
                    Packing::Nv12 | Packing::P010 => [(0, 1), (0, 2), (1, 2)],
                    Packing::Yuv420 | Packing::Yuv444 => [(0, 1); 3],
                    Packing::Yuyv => [(0, 2), (1, 4), (3, 4)],
                };
                (0..3).try_for_each(|channel| {
                    let (Plane { offset, pitch }, (first, step)) = (planes[channel], places[channel]);
                    let least = (steps.coordinates(channel, width - 1, 0)[0] + 1).saturating_mul(step);
                    if pitch < least {
                        let problem = format!("a pitch of {pitch} is too small for a {packing:?} frame that is {width} wide: it needs {least}");
                        return Err(Error::InvalidLayout { problem, remedy: "give the distance between the plane's rows, in samples" });
                    }
                    place(&mut steps, channel, Some(offset as i128 + first), [step as i128, pitch as i128])
                })
            }
        }
        .map(|()| steps)
    }
}
