//! How the values of an array become colours.

use super::SampleType;
use crate::error::{Error, Result};
use crate::types::format::Format;

/// 256 colours, from the low end of a range to the high end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColorMap(pub(super) [[u8; 4]; 256]);

impl ColorMap {
    /// The RGBA colours that `color` gives for 256 even steps from 0 to 1.
    pub fn from_fn(mut color: impl FnMut(f32) -> [u8; 4]) -> Self {
        Self(std::array::from_fn(|step| color(step as f32 / 255.0)))
    }

    /// Black to white.
    pub fn gray() -> Self {
        Self(std::array::from_fn(|step| [step as u8, step as u8, step as u8, 255]))
    }

    /// Purple through green to yellow, evenly to the eye.
    pub fn viridis() -> Self {
        Self::gradient(colorous::VIRIDIS)
    }

    /// Black through red to pale yellow, evenly to the eye.
    pub fn inferno() -> Self {
        Self::gradient(colorous::INFERNO)
    }

    /// A rainbow, for telling close values apart.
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ValueRange {
    /// The type's.
    Own,
    Given(f64, f64),
    Found,
}

/// What turns a value into one from 0 to 1. An alpha becomes `value * alpha_scale`.
#[derive(Clone, Copy, Default)]
pub(super) struct Scaling {
    /// In floats, a value becomes `(value * unit - low) * scale`. The unit is a power of two that brings the range within
    /// what a float can invert, and is 1 for all but extreme ranges.
    pub unit: f32,
    pub low: f32,
    pub scale: f32,
    pub alpha_scale: f32,
    /// In doubles, it becomes `(value / 2 - half_low) * inverse`. Halving keeps any span from overflowing.
    pub in_doubles: bool,
    pub half_low: f64,
    pub inverse: f64,
    /// What values are [measured](SampleType::measure) from, before any of that.
    pub origin: u64,
    /// Whether those numbers are yet to be worked out from the array.
    pub is_found: bool,
}

impl Scaling {
    pub fn on_scale(value: f64, logarithmic: bool) -> f64 {
        if logarithmic { value.max(0.0).log2() } else { value }
    }

    /// With the numbers for this range. One with no width makes everything darkest.
    pub fn over(self, (low, high): (f64, f64), logarithmic: bool) -> Self {
        if self.in_doubles {
            let [half_low, half_high] = [low, high].map(|end| Self::on_scale(end, logarithmic) / 2.0);
            return if half_low == half_high {
                self
            } else {
                Self { half_low, inverse: 1.0 / (half_high - half_low), ..self }
            };
        }
        let (low, high) = (low as f32, high as f32);
        let unit = match 1.0 / (high - low) {
            _ if low == high => return Self { unit: 1.0, ..self },
            scale if scale.is_normal() => 1.0,
            scale if scale.is_infinite() => (1u64 << 32) as f32,
            _ => 1.0 / 16.0,
        };
        let (low, high) = (low * unit, high * unit);
        Self { unit, low, scale: 1.0 / (high - low), ..self }
    }
}

impl Style {
    /// The type's own range, gray, magenta for NaN, and no flip.
    ///
    /// That range is 0 to 1 for floats and video, and all of an integer's.
    pub fn new() -> Self {
        Self {
            range: ValueRange::Own,
            logarithmic: false,
            color_map: ColorMap::gray(),
            nan_color: [255, 0, 255, 255],
            flip: false,
        }
    }

    /// The values that become the darkest and the brightest; those beyond are clamped. `low` may be above `high`. A
    /// fourth channel is alpha, and always has the type's own range.
    ///
    /// The ends may be `f32`, `f64` or integers of up to 32 bits, whatever the array's type is.
    pub fn range<T: Into<f64>>(self, low: T, high: T) -> Self {
        Self { range: ValueRange::Given(low.into(), high.into()), ..self }
    }

    /// Takes the range from each array: its least and greatest finite values, alpha aside. A GPU finds them in a pass of
    /// its own, and the host does not wait. An array of one value comes out darkest.
    pub fn auto_range(self) -> Self {
        Self { range: ValueRange::Found, ..self }
    }

    /// Whether equal ratios of values, rather than equal differences, are equally far apart. Values that are not positive
    /// count as below all others. A range must then be positive; if none is given, it is found from the positive values.
    pub fn logarithmic(self, logarithmic: bool) -> Self {
        Self { logarithmic, ..self }
    }

    /// The colours for an array of one channel.
    pub fn color_map(self, color_map: ColorMap) -> Self {
        Self { color_map, ..self }
    }

    /// The RGBA colour of a pixel that has a NaN in any channel.
    pub fn nan_color(self, nan_color: [u8; 4]) -> Self {
        Self { nan_color, ..self }
    }

    /// Whether the array's last row becomes the image's first, as a top-down picture needs in OpenGL.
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

    /// The darkest and the brightest value, unless they are to be found.
    pub(crate) fn fixed_range(&self, sample: SampleType, is_video: bool) -> Option<(f64, f64)> {
        match self.range {
            ValueRange::Given(low, high) => Some((low, high)),
            ValueRange::Own if !self.logarithmic => Some(if is_video { (0.0, 1.0) } else { sample.own_range() }),
            _ => None,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let ValueRange::Given(low, high) = self.range else { return Ok(()) };
        if !low.is_finite() || !high.is_finite() || low == high || self.logarithmic && low.min(high) <= 0.0 {
            let problem = format!("values cannot be scaled from {low:?} to {high:?}");
            return Err(Error::invalid(
                problem,
                "give two different, finite numbers, and positive ones for a logarithmic scale",
            ));
        }
        Ok(())
    }

    /// Whether samples of this type are [measured](SampleType::measure) from an origin. Ratios have no use for one.
    pub(super) fn has_origin(&self, sample: SampleType) -> bool {
        matches!(sample, SampleType::I64 | SampleType::U64) && !self.logarithmic
    }

    pub(super) fn scaling(&self, sample: SampleType, is_video: bool, target: Format) -> Result<Scaling> {
        let alpha_scale = 1.0 / sample.own_range().1 as f32;
        let in_doubles = self.logarithmic || sample.needs_doubles();
        let base = Scaling { alpha_scale, in_doubles, ..Scaling::default() };
        let Some(range) = self.fixed_range(sample, is_video) else { return Ok(Scaling { is_found: true, ..base }) };
        self.check()?;
        if self.has_origin(sample) {
            let (origin, shift) = sample.origin_near(range.0);
            return Ok(Scaling { origin, ..base }.over((range.0 - shift, range.1 - shift), false));
        }
        let in_doubles = in_doubles || !fits_floats(range, target);
        Ok(Scaling { in_doubles, ..base }.over(range, self.logarithmic))
    }
}

/// Whether rounding the ends of a range to `f32` moves no colour by more than a small part of a step of `target`.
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
