//! [`Style`] and [`ColorMap`], which say how an array's values become colours, and the scaling that follows from them.

use super::SampleType;
use crate::error::{Error, Result};
use crate::types::format::Format;

/// A table of 256 colours, from the low end of a range to the high end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColorMap(pub(super) [[u8; 4]; 256]);

impl ColorMap {
    /// Makes a map from the RGBA colours that `color` returns at 256 even steps from 0 to 1.
    pub fn from_fn(mut color: impl FnMut(f32) -> [u8; 4]) -> Self {
        Self(std::array::from_fn(|step| color(step as f32 / 255.0)))
    }

    /// Black to white.
    pub fn gray() -> Self {
        Self(std::array::from_fn(|step| [step as u8, step as u8, step as u8, 255]))
    }

    /// A perceptually uniform map from purple through green to yellow.
    pub fn viridis() -> Self {
        Self::gradient(colorous::VIRIDIS)
    }

    /// A perceptually uniform map from black through red to pale yellow.
    pub fn inferno() -> Self {
        Self::gradient(colorous::INFERNO)
    }

    /// A rainbow, which makes close values easy to distinguish.
    pub fn turbo() -> Self {
        Self::gradient(colorous::TURBO)
    }

    fn gradient(gradient: colorous::Gradient) -> Self {
        Self(std::array::from_fn(|step| {
            let color = gradient.eval_rational(step, 256);
            [color.r, color.g, color.b, 255]
        }))
    }
}

/// How [`show`](crate::View::show) turns values into colours. Make one once and keep it.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Style {
    pub(crate) range: ValueRange,
    pub(super) logarithmic: bool,
    pub(super) color_map: ColorMap,
    pub(super) nan_color: [u8; 4],
    pub(super) flip: bool,
}

/// Where a style's darkest and brightest values come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ValueRange {
    /// The sample type's [default range](SampleType::default_range).
    OfType,
    Fixed(f64, f64),
    /// The least and the greatest value of each array.
    Auto,
}

/// The constants that normalise a value to the range from 0 to 1.
#[derive(Clone, Copy, Default)]
pub(super) struct Scaling {
    /// In single precision, a value becomes `(value * unit - low) * scale`. The unit is a power of two that makes the
    /// range's width invertible as an `f32`. It is 1 for all but extreme ranges.
    pub unit: f32,
    pub low: f32,
    pub scale: f32,
    /// An alpha becomes `value * alpha_scale`.
    pub alpha_scale: f32,
    /// Whether to use double precision, in which a value becomes `(value / 2 - half_low) * inverse`. Halving keeps the
    /// width of any range from overflowing.
    pub in_doubles: bool,
    pub half_low: f64,
    pub inverse: f64,
    /// The [origin](SampleType::measure), which is subtracted from each value first.
    pub origin: u64,
    /// Whether the range is automatic, so that the constants have yet to be computed from the array.
    pub is_automatic: bool,
}

impl Scaling {
    /// The position of a value on a linear or a logarithmic scale.
    pub fn on_scale(value: f64, logarithmic: bool) -> f64 {
        if logarithmic { value.max(0.0).log2() } else { value }
    }

    /// Fills in the constants for this range. A range of zero width makes every value darkest.
    pub fn with_range(self, (low, high): (f64, f64), logarithmic: bool) -> Self {
        if self.in_doubles {
            let [half_low, half_high] = [low, high].map(|end| Self::on_scale(end, logarithmic) / 2.0);
            return if half_low == half_high {
                self
            } else {
                Self { half_low, inverse: 1.0 / (half_high - half_low), ..self }
            };
        }
        let low = low as f32;
        let high = high as f32;
        let unit = match 1.0 / (high - low) {
            _ if low == high => return Self { unit: 1.0, ..self },
            scale if scale.is_normal() => 1.0,
            scale if scale.is_infinite() => (1u64 << 32) as f32,
            _ => 1.0 / 16.0,
        };
        let low = low * unit;
        let high = high * unit;
        Self { unit, low, scale: 1.0 / (high - low), ..self }
    }
}

impl Style {
    /// The default style: the sample type's default range, a gray colour map, magenta for NaN, and no flip.
    ///
    /// The default range is 0 to 1 for floats and video, and an integer type's minimum to its maximum.
    pub fn new() -> Self {
        Self {
            range: ValueRange::OfType,
            logarithmic: false,
            color_map: ColorMap::gray(),
            nan_color: [255, 0, 255, 255],
            flip: false,
        }
    }

    /// Sets the values that are drawn darkest and brightest. Values beyond them are clamped, and `low` may be above
    /// `high`. A fourth channel is alpha, and always has the type's default range.
    ///
    /// The ends may be `f32`, `f64` or integers of up to 32 bits, whatever the array's type is. They must be finite and
    /// different, and on a logarithmic scale positive, or drawing fails with [`Error::InvalidArgument`].
    pub fn range<T: Into<f64>>(self, low: T, high: T) -> Self {
        Self { range: ValueRange::Fixed(low.into(), high.into()), ..self }
    }

    /// Takes the range from each array: its least and greatest finite values, not counting alpha. A GPU finds them in a
    /// pass of its own, and the host does not wait. An array whose values are all equal is drawn darkest.
    pub fn auto_range(self) -> Self {
        Self { range: ValueRange::Auto, ..self }
    }

    /// Sets whether the scale is logarithmic. On such a scale, values that are not positive count as below all others,
    /// and a [`range`](Self::range) must be positive. If no range is set, it is found from the array's positive values.
    pub fn logarithmic(self, logarithmic: bool) -> Self {
        Self { logarithmic, ..self }
    }

    /// Sets the colours for an array of one channel.
    pub fn color_map(self, color_map: ColorMap) -> Self {
        Self { color_map, ..self }
    }

    /// Sets the RGBA colour of a pixel that has a NaN in any channel.
    pub fn nan_color(self, nan_color: [u8; 4]) -> Self {
        Self { nan_color, ..self }
    }

    /// Sets whether the array's last row becomes the image's first, as a top-down picture needs in OpenGL.
    pub fn flip_vertically(self, flip: bool) -> Self {
        Self { flip, ..self }
    }

    #[cfg(feature = "viewer")]
    pub(crate) fn has_color_map(&self, color_map: &ColorMap) -> bool {
        self.color_map == *color_map
    }

    #[cfg(feature = "viewer")]
    pub(crate) fn is_flipped(&self) -> bool {
        self.flip
    }

    /// The darkest and the brightest value, or `None` if the range is automatic.
    pub(crate) fn fixed_range(&self, sample: SampleType, is_video: bool) -> Option<(f64, f64)> {
        match self.range {
            ValueRange::Fixed(low, high) => Some((low, high)),
            ValueRange::OfType if !self.logarithmic => Some(if is_video { (0.0, 1.0) } else { sample.default_range() }),
            _ => None,
        }
    }

    /// Refuses a fixed range that values cannot be scaled to.
    pub(crate) fn check(&self) -> Result<()> {
        let ValueRange::Fixed(low, high) = self.range else { return Ok(()) };
        if !low.is_finite() || !high.is_finite() || low == high || (self.logarithmic && low.min(high) <= 0.0) {
            let problem = format!("values cannot be scaled from {low:?} to {high:?}");
            return Err(Error::invalid(
                problem,
                "pass two different, finite numbers, and positive ones for a logarithmic scale",
            ));
        }
        Ok(())
    }

    /// Whether samples of this type are [measured](SampleType::measure) from an origin. A logarithmic scale needs the
    /// values themselves.
    pub(super) fn has_origin(&self, sample: SampleType) -> bool {
        matches!(sample, SampleType::I64 | SampleType::U64) && !self.logarithmic
    }

    pub(super) fn scaling(&self, sample: SampleType, is_video: bool, target: Format) -> Result<Scaling> {
        let alpha_scale = 1.0 / sample.default_range().1 as f32;
        let in_doubles = self.logarithmic || sample.needs_doubles();
        let base = Scaling { alpha_scale, in_doubles, ..Scaling::default() };
        let Some(range) = self.fixed_range(sample, is_video) else { return Ok(Scaling { is_automatic: true, ..base }) };
        self.check()?;
        if self.has_origin(sample) {
            let (origin, shift) = sample.origin_near(range.0);
            return Ok(Scaling { origin, ..base }.with_range((range.0 - shift, range.1 - shift), false));
        }
        let in_doubles = in_doubles || !fits_floats(range, target);
        Ok(Scaling { in_doubles, ..base }.with_range(range, self.logarithmic))
    }
}

/// Whether single precision is enough for this range: rounding its ends to `f32` must move no colour by more than a
/// small fraction of one level of `target`.
fn fits_floats((low, high): (f64, f64), target: Format) -> bool {
    let bits = if target.texel_bytes() == 4 { 11 } else { 22 };
    let tolerance = (high / 2.0 - low / 2.0).abs() / f64::from(1 << (bits - 1));
    [low, high].into_iter().all(|end| (f64::from(end as f32) - end).abs() <= tolerance)
}

impl Default for Style {
    fn default() -> Self {
        Self::new()
    }
}
