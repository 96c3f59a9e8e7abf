//! What the CPU's and the GPU's `show` are both given, and give back.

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

/// The least and the greatest of some doubles, as integers that compare as those do, which a GPU can update atomically.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct FoundRange([u64; 2]);

impl FoundRange {
    pub const NONE: Self = Self([u64::MAX, 0]);
    const SIGN: u64 = 1 << 63;

    pub fn add(&mut self, value: f64) {
        let key = if value.is_sign_negative() { !value.to_bits() } else { value.to_bits() | Self::SIGN };
        self.0 = [self.0[0].min(key), self.0[1].max(key)];
    }

    /// `None` if there were none.
    pub fn get(self) -> Option<(f64, f64)> {
        let values = self.0.map(|key| f64::from_bits(if key & Self::SIGN == 0 { !key } else { key ^ Self::SIGN }));
        (self.0[0] <= self.0[1]).then_some(values.into())
    }
}
