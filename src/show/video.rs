//! Converts a video frame's luma and chroma (Y′CbCr) to red, green and blue.

use super::SampleType;

/// The colour standard of a video frame.
///
/// The `Full` variants use the whole range of a sample. The others use the usual limited range, in which 8-bit luma
/// runs from 16 to 235.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum YCbCr {
    /// BT.601, used by standard-definition video and most webcams.
    Bt601,
    /// BT.601 in the full range, as in JPEG.
    Bt601Full,
    /// BT.709, used by high-definition video.
    Bt709,
    /// BT.709 in the full range.
    Bt709Full,
    /// BT.2020 with non-constant luminance, used by ultra-high-definition video.
    Bt2020,
    /// BT.2020 in the full range.
    Bt2020Full,
}

/// The coefficients of the conversion. They are the last fields of `Picture` in `kernels/show/range.cuh`.
#[derive(Clone, Copy, Default, bytemuck::NoUninit)]
#[repr(C)]
pub(super) struct ColorMatrix {
    /// The luma of black.
    black: f32,
    luma_scale: f32,
    /// The chroma of grey.
    neutral: f32,
    red_cr: f32,
    green_cb: f32,
    green_cr: f32,
    blue_cb: f32,
}

impl ColorMatrix {
    /// The coefficients for `u8` samples, or for `u16` samples whose top ten bits hold the value.
    pub fn new(standard: YCbCr, sample: SampleType) -> Self {
        use YCbCr::*;
        // The weights of red and blue in luma.
        let (red, blue) = match standard {
            Bt601 | Bt601Full => (0.299, 0.114),
            Bt709 | Bt709Full => (0.2126, 0.0722),
            Bt2020 | Bt2020Full => (0.2627, 0.0593),
        };
        // The size of one 8-bit level, and the greatest sample.
        let (step, top) = if sample == SampleType::U8 { (1.0, 255.0) } else { (256.0, 1023.0 * 64.0) };
        let [black, luma_span, chroma_span] = match standard {
            Bt601Full | Bt709Full | Bt2020Full => [0.0, top, top],
            _ => [16.0, 219.0, 224.0].map(|level: f64| level * step),
        };
        let green = 1.0 - red - blue;
        let red_cr = 2.0 * (1.0 - red) / chroma_span;
        let blue_cb = 2.0 * (1.0 - blue) / chroma_span;
        Self {
            black: black as f32,
            luma_scale: (1.0 / luma_span) as f32,
            neutral: (128.0 * step) as f32,
            red_cr: red_cr as f32,
            green_cb: (-blue_cb * blue / green) as f32,
            green_cr: (-red_cr * red / green) as f32,
            blue_cb: blue_cb as f32,
        }
    }

    pub fn to_rgb(self, [luma, cb, cr]: [f32; 3]) -> [f32; 3] {
        let y = (luma - self.black) * self.luma_scale;
        let u = cb - self.neutral;
        let v = cr - self.neutral;
        [y + self.red_cr * v, y + (self.green_cb * u + self.green_cr * v), y + self.blue_cb * u]
    }
}
