//! The input and the output that the CPU's and the GPU's implementations of `show` have in common.

use std::ops::Range;

use super::style::Scaling;
use super::{Addressing, SampleType, Style};

/// A request to draw an array, which has passed every check.
pub(super) struct Job<'a> {
    pub sample: SampleType,
    /// Width, height and channels.
    pub extent: [usize; 3],
    pub addressing: Addressing,
    pub style: &'a Style,
    pub scaling: Scaling,
}

impl Job<'_> {
    /// If the [origin](SampleType::measure) is the array's first sample, returns where that sample's bytes are in the
    /// first channel's memory.
    pub fn origin_bytes(&self) -> Option<Range<usize>> {
        if !self.scaling.is_automatic || !self.style.has_origin(self.sample) {
            return None;
        }
        let start = self.addressing.index(0, 0, 0) * self.sample.bytes();
        Some(start..start + self.sample.bytes())
    }
}

/// The least and the greatest value of an array, as found for an automatic range. The kernels of `kernels/show` write
/// it as three 64-bit words.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct FoundRange {
    /// The two values' distances from the origin. They are stored as integers that compare as the `f64`s do, so that a
    /// GPU can update them with atomics.
    keys: [u64; 2],
    /// The origin, as in [`SampleType::measure`].
    origin: u64,
}

impl FoundRange {
    const SIGN: u64 = 1 << 63;

    /// A range that has no values yet.
    pub fn empty(origin: u64) -> Self {
        Self { keys: [u64::MAX, 0], origin }
    }

    /// Extends the range to include a value at this distance from the origin.
    pub fn add(&mut self, distance: f64) {
        let key = if distance.is_sign_negative() { !distance.to_bits() } else { distance.to_bits() | Self::SIGN };
        self.keys = [self.keys[0].min(key), self.keys[1].max(key)];
    }

    /// The ends as distances from the origin, or `None` if there were no values.
    pub fn distances(self) -> Option<(f64, f64)> {
        if self.keys[0] > self.keys[1] {
            return None;
        }
        let ends = self.keys.map(|key| f64::from_bits(if key & Self::SIGN == 0 { !key } else { key ^ Self::SIGN }));
        Some(ends.into())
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
