//! What the CPU's and the GPU's `show` are both given, and give back.

use std::ops::Range;

use super::style::Scaling;
use super::{SampleType, Steps, Style};

/// Which of so many samples is under the centre of pixel `at` of so many.
pub(super) fn nearest(at: u32, samples: usize, pixels: u32) -> usize {
    (2 * at as usize + 1) * samples / (2 * pixels as usize)
}

/// A request that has passed every check.
pub(super) struct Job<'a> {
    pub sample: SampleType,
    pub extent: [usize; 3],
    pub steps: Steps,
    pub style: &'a Style,
    pub scaling: Scaling,
}

impl Job<'_> {
    /// If the values are measured from the array's first sample, its bytes within the first channel's source.
    pub fn origin_bytes(&self) -> Option<Range<usize>> {
        let start = self.steps.index(0, 0, 0) * self.sample.bytes();
        (self.scaling.is_found && self.style.has_origin(self.sample)).then(|| start..start + self.sample.bytes())
    }
}

/// The least and the greatest value of an array.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct FoundRange {
    /// Their distances from the origin, as integers that compare as those doubles do, which a GPU can update
    /// atomically.
    keys: [u64; 2],
    /// As in [`SampleType::measure`].
    origin: u64,
}

impl FoundRange {
    const SIGN: u64 = 1 << 63;

    /// A range that has no values yet.
    pub fn empty(origin: u64) -> Self {
        Self { keys: [u64::MAX, 0], origin }
    }

    pub fn add(&mut self, distance: f64) {
        let key = if distance.is_sign_negative() { !distance.to_bits() } else { distance.to_bits() | Self::SIGN };
        self.keys = [self.keys[0].min(key), self.keys[1].max(key)];
    }

    /// The ends as distances from the origin, or `None` if there were no values.
    pub fn distances(self) -> Option<(f64, f64)> {
        let ends = self.keys.map(|key| f64::from_bits(if key & Self::SIGN == 0 { !key } else { key ^ Self::SIGN }));
        (self.keys[0] <= self.keys[1]).then_some(ends.into())
    }

    /// The ends as values, or `None` if there were none.
    #[cfg(feature = "viewer")]
    pub fn values(self, sample: SampleType) -> Option<(f64, f64)> {
        let (low, high) = self.distances()?;
        if self.origin == 0 {
            return Some((low, high));
        }
        let value = |distance: f64| (sample.integer(self.origin) + distance as i128) as f64;
        Some((value(low), value(high)))
    }
}
