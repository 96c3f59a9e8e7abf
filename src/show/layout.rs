//! [`ArrayLayout`], which describes where the samples of an array or a video frame are, and the checks that keep every
//! sample within its memory.

use std::fmt::Display;

use super::{SampleType, YCbCr};
use crate::bounds::{check_range, follows_shape, same_extent};
use crate::error::{Error, Result};

/// The memory layout of a 2-D array with 1 to 4 channels, or of a video frame. All offsets, strides and pitches count
/// samples, not bytes.
///
/// One channel is drawn through a colour map. Two channels are red and green, three are RGB, and four are RGBA.
/// `[width, height]` and `[width, height, channels]` convert into an interleaved layout.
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

/// One plane of a video frame. A frame's planes are all in one view, or with [`show_planes`](crate::show::show_planes)
/// each in a view of its own.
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
    Video { packing: VideoPacking, planes: [Plane; 3], standard: YCbCr },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum VideoPacking {
    Nv12,
    P010,
    Yuv420,
    Yuv444,
    Yuyv,
}

impl VideoPacking {
    fn allows(self, sample: SampleType) -> bool {
        match self {
            Self::Nv12 | Self::Yuv420 | Self::Yuyv => sample == SampleType::U8,
            Self::P010 => sample == SampleType::U16,
            Self::Yuv444 => matches!(sample, SampleType::U8 | SampleType::U16),
        }
    }
}

/// A checked [`ArrayLayout`], in which no index is negative or overflows.
///
/// Channel `c` of pixel `(x, y)` is at index `start[c] + x * step_x[c] + y * step_y[c]`. For a video frame's chroma
/// channels, `x` and `y` are first shifted right by `chroma_shift`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Addressing {
    pub start: [i64; 4],
    pub step_x: [i64; 4],
    pub step_y: [i64; 4],
    /// The colour standard, if this is a video frame.
    pub video: Option<YCbCr>,
    pub chroma_shift: [u32; 2],
    /// The view that holds each channel, if the planes are in separate views.
    pub plane: [usize; 4],
    /// One past each channel's greatest index.
    pub end: [usize; 4],
    /// The greatest `end`, which is how many samples the memory must have.
    pub len: usize,
}

impl Addressing {
    /// The position of a pixel's sample within its channel, which differs from `[x, y]` for subsampled chroma.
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
    /// A layout that stores each pixel's channels together, row after row, like a tensor of shape
    /// `[height, width, channels]`.
    pub fn interleaved(width: usize, height: usize, channels: usize) -> Self {
        Self::strided([width, height, channels], [channels, width.saturating_mul(channels), 1])
    }

    /// A layout that stores one whole channel after another, like a tensor of shape `[channels, height, width]`.
    pub fn planar(width: usize, height: usize, channels: usize) -> Self {
        Self::strided([width, height, channels], [1, width, width.saturating_mul(height)])
    }

    /// A layout with any strides. `extent` is `[width, height, channels]`, and `strides` are the distances from one
    /// column, row and channel to the next. A stride may be 0.
    pub fn strided(extent: [usize; 3], strides: [usize; 3]) -> Self {
        Self { extent, form: Form::Array { strides: strides.map(|stride| stride as i128), origin: 0, bgr: false } }
    }

    /// Like [`strided`](Self::strided), with strides that may be negative. `origin` is the index of the first pixel's
    /// first sample.
    pub fn signed(extent: [usize; 3], strides: [isize; 3], origin: usize) -> Self {
        Self { extent, form: Form::Array { strides: strides.map(|stride| stride as i128), origin, bgr: false } }
    }

    /// Declares that an array of three or four channels is BGR or BGRA. Any other layout is returned unchanged.
    #[must_use]
    pub fn bgr(mut self) -> Self {
        if let Form::Array { bgr, .. } = &mut self.form {
            *bgr = self.extent[2] >= 3;
        }
        self
    }

    fn video([width, height]: [usize; 2], packing: VideoPacking, planes: [Plane; 3], standard: YCbCr) -> Self {
        Self { extent: [width, height, 3], form: Form::Video { packing, planes, standard } }
    }

    /// An NV12 frame of `u8`s: a plane of luma, and a plane with a Cb and a Cr for each 2 × 2 pixels. An odd width or
    /// height is rounded up for the chroma plane.
    pub fn nv12(size: [usize; 2], luma: Plane, chroma: Plane, standard: YCbCr) -> Self {
        Self::video(size, VideoPacking::Nv12, [luma, chroma, chroma], standard)
    }

    /// A P010 frame, which is like [`nv12`](Self::nv12) but of `u16`s, whose top ten bits hold the values. Its pitches
    /// count `u16`s, not bytes.
    pub fn p010(size: [usize; 2], luma: Plane, chroma: Plane, standard: YCbCr) -> Self {
        Self::video(size, VideoPacking::P010, [luma, chroma, chroma], standard)
    }

    /// A `u8` frame in planar 4:2:0, such as I420 or YV12. `planes` are those of luma, Cb and Cr, in that order.
    pub fn yuv420(size: [usize; 2], planes: [Plane; 3], standard: YCbCr) -> Self {
        Self::video(size, VideoPacking::Yuv420, planes, standard)
    }

    /// A frame in planar 4:4:4, with a Cb and a Cr for each pixel. Its samples are `u8`s, or `u16`s as in
    /// [`p010`](Self::p010).
    pub fn yuv444(size: [usize; 2], planes: [Plane; 3], standard: YCbCr) -> Self {
        Self::video(size, VideoPacking::Yuv444, planes, standard)
    }

    /// A `u8` frame whose rows have Y, Cb, Y, Cr for each two pixels. An odd width is rounded up to a whole pair.
    pub fn yuyv(size: [usize; 2], plane: Plane, standard: YCbCr) -> Self {
        Self::video(size, VideoPacking::Yuyv, [plane; 3], standard)
    }

    /// The number of samples that memory must have to contain the array.
    ///
    /// # Errors
    /// [`Error::InvalidLayout`] if a pitch is too small, or an index is negative or overflows.
    pub fn required_len(&self) -> Result<usize> {
        Ok(self.addressing()?.len)
    }

    /// Adapts the layout to planes that are in `views` separate views. With one view, the layout is unchanged.
    pub(super) fn in_planes(mut self, views: usize) -> Result<Self> {
        let planes = match &mut self.form {
            _ if views == 1 => return Ok(self),
            Form::Array { strides, .. } => {
                strides[2] = 0;
                self.extent[2]
            }
            Form::Video { packing: VideoPacking::Yuyv, .. } => 1,
            Form::Video { packing: VideoPacking::Nv12 | VideoPacking::P010, .. } => 2,
            Form::Video { .. } => 3,
        };
        if planes != views {
            let problem = format!("the layout has {planes} plane(s), and {views} views are given");
            return Err(Error::invalid(problem, "pass a view for each plane, or one view for all"));
        }
        Ok(self)
    }

    /// Checks that the layout can be shown with samples of this type.
    pub(crate) fn check(&self, sample: SampleType) -> Result<Addressing> {
        let channels = self.extent[2];
        if !(1..=4).contains(&channels) {
            return Err(Error::invalid(format!("an array of {channels} channels cannot be shown"), "use 1 to 4"));
        }
        if let Form::Video { packing, .. } = self.form
            && !packing.allows(sample)
        {
            let problem = format!("a {packing:?} frame cannot be made of `{}`", sample.name());
            return Err(Error::TypeMismatch {
                problem,
                remedy: "`reinterpret` the view as `u16` for P010, and as `u8` for the others",
            });
        }
        self.addressing()
    }

    /// Like [`check`](Self::check), and also checks that memory of this `shape` contains the layout and is not
    /// [sheared](Self::check_unsheared) by it. Errors refer to the memory as `resource`.
    pub(crate) fn check_in(&self, sample: SampleType, shape: [usize; 3], resource: &dyn Display) -> Result<Addressing> {
        let addressing = self.check(sample)?;
        let len = if shape.contains(&0) { 0 } else { shape.iter().product() };
        check_range(resource, "elements", 0..addressing.len, len)?;
        self.check_unsheared(&addressing, shape, resource)?;
        Ok(addressing)
    }

    /// Refuses a layout whose rows run across the ends of the rows or slices of `shape`, as when the width and the
    /// height have been swapped. The picture would come out sheared. In a video frame, only the luma is checked.
    pub(super) fn check_unsheared(
        &self,
        addressing: &Addressing,
        shape: [usize; 3],
        resource: &dyn Display,
    ) -> Result<()> {
        let [width, height, channels] = self.extent;
        let starts = &addressing.start[..if addressing.video.is_some() { 1 } else { channels }];
        let first = *starts.iter().min().unwrap_or(&0);
        let last = *starts.iter().max().unwrap_or(&0);
        let channel_step = (last - first) / (starts.len() as i64 - 1).max(1);
        let axes = [(width, addressing.step_x[0]), (height, addressing.step_y[0]), (starts.len(), channel_step)];
        if addressing.len > 0 && !follows_shape(shape, first, &axes) {
            same_extent(resource, shape, self.extent)?;
        }
        Ok(())
    }

    /// Works out where each channel is, and checks that no index is negative or overflows.
    fn addressing(&self) -> Result<Addressing> {
        if self.extent.contains(&0) {
            return Ok(Addressing::default());
        }
        match self.form {
            Form::Array { strides, origin, bgr } => self.array_addressing(strides, origin, bgr),
            Form::Video { packing, planes, standard } => self.video_addressing(packing, planes, standard),
        }
    }

    fn array_addressing(
        &self,
        [step_x, step_y, channel_step]: [i128; 3],
        origin: usize,
        bgr: bool,
    ) -> Result<Addressing> {
        let mut addressing = Addressing::default();
        let channels = self.extent[2];
        for slot in 0..channels.min(4) {
            // An array of more than four channels cannot be shown, but has a `required_len`. Its first and last
            // channels decide that.
            let channel = match slot {
                3 => channels - 1,
                _ if bgr => 2 - slot,
                _ => slot,
            };
            let start = channel_step.checked_mul(channel as i128).and_then(|offset| offset.checked_add(origin as i128));
            addressing.plane[slot] = channel;
            self.place_channel(&mut addressing, slot, start, [step_x, step_y])?;
        }
        Ok(addressing)
    }

    fn video_addressing(&self, packing: VideoPacking, planes: [Plane; 3], standard: YCbCr) -> Result<Addressing> {
        let (chroma_shift, plane) = match packing {
            VideoPacking::Nv12 | VideoPacking::P010 => ([1, 1], [0, 1, 1, 0]),
            VideoPacking::Yuv420 => ([1, 1], [0, 1, 2, 0]),
            VideoPacking::Yuv444 => ([0, 0], [0, 1, 2, 0]),
            VideoPacking::Yuyv => ([1, 0], [0; 4]),
        };
        // For each channel, where it starts in its plane, and its step along a row.
        let positions = match packing {
            VideoPacking::Nv12 | VideoPacking::P010 => [(0, 1), (0, 2), (1, 2)],
            VideoPacking::Yuv420 | VideoPacking::Yuv444 => [(0, 1); 3],
            VideoPacking::Yuyv => [(0, 2), (1, 4), (3, 4)],
        };
        let mut addressing = Addressing { video: Some(standard), chroma_shift, plane, ..Addressing::default() };
        let width = self.extent[0];
        for (channel, (first, step)) in positions.into_iter().enumerate() {
            let Plane { offset, pitch } = planes[channel];
            let min_pitch = (addressing.coordinates(channel, width - 1, 0)[0] + 1).saturating_mul(step);
            if pitch < min_pitch {
                let problem = format!(
                    "a pitch of {pitch} is too small for a {packing:?} frame that is {width} wide: it needs {min_pitch}"
                );
                let remedy = "pass the distance between the plane's rows, in samples";
                return Err(Error::InvalidLayout { problem, remedy });
            }
            self.place_channel(&mut addressing, channel, Some(offset as i128 + first), [step as i128, pitch as i128])?;
        }
        Ok(addressing)
    }

    /// Fills in one channel of `addressing` from its first index, which is `None` if that overflowed, and its strides
    /// along x and y.
    fn place_channel(
        &self,
        addressing: &mut Addressing,
        channel: usize,
        start: Option<i128>,
        strides: [i128; 2],
    ) -> Result<()> {
        let to_index = |number: Option<i128>| {
            number.and_then(|it| i64::try_from(it).ok()).ok_or_else(|| Error::overflow(format_args!("{self:?}")))
        };
        let [last_x, last_y] = addressing.coordinates(channel, self.extent[0] - 1, self.extent[1] - 1);
        let start = to_index(start)?;
        let reach_x = i128::from(to_index(strides[0].checked_mul(last_x as i128))?);
        let reach_y = i128::from(to_index(strides[1].checked_mul(last_y as i128))?);

        let least = i128::from(start) + reach_x.min(0) + reach_y.min(0);
        if least < 0 {
            return Err(Error::InvalidLayout {
                problem: format!("{self:?} reaches index {least}"),
                remedy: "raise its origin by that much",
            });
        }
        addressing.end[channel] = to_index(Some(i128::from(start) + reach_x.max(0) + reach_y.max(0) + 1))? as usize;
        addressing.len = addressing.len.max(addressing.end[channel]);
        addressing.start[channel] = start;
        // The stride of an axis of length 1 is never used, and may be too large for an `i64`.
        addressing.step_x[channel] = if last_x == 0 { 0 } else { strides[0] as i64 };
        addressing.step_y[channel] = if last_y == 0 { 0 } else { strides[1] as i64 };
        Ok(())
    }
}
