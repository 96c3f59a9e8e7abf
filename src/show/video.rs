//! How a video frame's luma and chroma become red, green and blue.

use super::SampleType;

/// The standard that a video frame's colours follow. Unless `Full`, the range is the usual limited one, in which 8-bit
/// luma runs from 16 to 235.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum YCbCr {
    /// Standard definition, and most webcams.
    Bt601,
    /// As in JPEG.
    Bt601Full,
    /// High definition.
    Bt709,
    /// High definition, in the full range.
    Bt709Full,
    /// Ultra-high definition, with non-constant luminance.
    Bt2020,
    /// Ultra-high definition, in the full range.
    Bt2020Full,
}

/// As in `Picture` in `kernels/show/range.cuh`.
#[derive(Clone, Copy, Default, bytemuck::NoUninit)]
#[repr(C)]
pub(super) struct Matrix {
    black: f32,
    luma_scale: f32,
    neutral: f32,
    red_cr: f32,
    green_cb: f32,
    green_cr: f32,
    blue_cb: f32,
}

impl Matrix {
    /// Samples of 16 bits have ten significant ones, at the top.
    pub fn new(standard: YCbCr, sample: SampleType) -> Self {
        use YCbCr::*;
        // How much red and blue weigh in luma.
        let (red, blue) = match standard {
            Bt601 | Bt601Full => (0.299, 0.114),
            Bt709 | Bt709Full => (0.2126, 0.0722),
            Bt2020 | Bt2020Full => (0.2627, 0.0593),
        };
        let (step, top) = if sample == SampleType::U8 { (1.0, 255.0) } else { (256.0, 1023.0 * 64.0) };
        let [black, luma, chroma] = match standard {
            Bt601Full | Bt709Full | Bt2020Full => [0.0, top, top],
            _ => [16.0, 219.0, 224.0].map(|level: f64| level * step),
        };
        let (red_cr, blue_cb, green) = (2.0 * (1.0 - red) / chroma, 2.0 * (1.0 - blue) / chroma, 1.0 - red - blue);
        let [black, luma_scale, neutral, red_cr, green_cb, green_cr, blue_cb] =
            [black, 1.0 / luma, 128.0 * step, red_cr, -blue_cb * blue / green, -red_cr * red / green, blue_cb]
                .map(|it| it as f32);
        Self { black, luma_scale, neutral, red_cr, green_cb, green_cr, blue_cb }
    }

    pub fn to_rgb(self, [luma, cb, cr]: [f32; 3]) -> [f32; 3] {
        let (y, u, v) = ((luma - self.black) * self.luma_scale, cb - self.neutral, cr - self.neutral);
        [y + self.red_cr * v, y + (self.green_cb * u + self.green_cr * v), y + self.blue_cb * u]
    }
}
