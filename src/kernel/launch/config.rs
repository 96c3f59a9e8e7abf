//! Turns a number of threads into a grid and a block, and checks them against the limits of the kernel and the device.

use crate::error::{Error, Result};
use crate::types::launch::{LaunchConfig, LaunchLimits};
use cugl_ptx::RequiredDimensions;

/// The execution configuration of a kernel launch: its grid, its block and its dynamic shared memory.
///
/// It is the first argument of each kernel's method in a [`kernels!`](crate::kernels!) struct. A count or an extent of
/// threads converts into a `Launch`, and cugl then chooses a block that suits the kernel. The count is rounded up to
/// whole blocks and clusters, so the kernel must make the extra threads do nothing. A count of zero launches nothing.
///
/// ```
/// use cugl::Launch;
///
/// let for_each_element = Launch::from(1000);
/// let for_each_texel = Launch::from([640, 480]); // or an image's `size()`, or a view's `shape()`
/// let in_given_blocks = Launch::from(1000).block([128]).shared_memory(64 << 10);
/// let as_in_cuda_c = Launch::grid([40, 30], [16, 16]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Launch {
    extent: [usize; 3],
    /// Whether the extent counts blocks rather than threads.
    is_grid: bool,
    block: Option<[u32; 3]>,
    shared_bytes: usize,
}

#[inline]
fn padded<T: Copy + From<u8>, const N: usize>(sides: [T; N]) -> [T; 3] {
    const { assert!(1 <= N && N <= 3, "a launch has one to three sides") };
    std::array::from_fn(|axis| sides.get(axis).copied().unwrap_or(1.into()))
}

/// Implements `From` for counts and extents. `i32` is included because an integer literal defaults to it. A negative
/// side becomes `usize::MAX`, which exceeds every limit.
macro_rules! sides {
    ($($side:ty),+) => {$(
        impl From<$side> for Launch {
            #[inline]
            fn from(count: $side) -> Self {
                Self::from([count])
            }
        }

        impl<const N: usize> From<[$side; N]> for Launch {
            #[inline]
            fn from(extent: [$side; N]) -> Self {
                let extent = padded(extent.map(|side| usize::try_from(side).unwrap_or(usize::MAX)));
                Self { extent, is_grid: false, block: None, shared_bytes: 0 }
            }
        }
    )+};
}

sides!(usize, u64, u32, i32);

impl Launch {
    /// Launches a grid of `blocks` blocks with `block` threads each, like `<<<blocks, block>>>` in CUDA C++. Each has
    /// one to three dimensions.
    pub fn grid<const N: usize, const M: usize>(blocks: [u32; N], block: [u32; M]) -> Self {
        Self { is_grid: true, ..Self::from(blocks).block(block) }
    }

    /// Sets the block's size in threads, for a kernel that depends on it.
    pub fn block<const N: usize>(self, block: [u32; N]) -> Self {
        Self { block: Some(padded(block)), ..self }
    }

    /// Gives each block `bytes` of `extern __shared__` memory. cugl opts in to more than 48 KiB if the device has it.
    pub fn shared_memory(self, bytes: usize) -> Self {
        Self { shared_bytes: bytes, ..self }
    }

    /// Chooses a block for the extent. Eight warps keep any GPU busy, and surface stores are fastest from blocks that
    /// are 16 threads wide.
    #[inline(always)]
    fn default_block(&self, max_threads: u32) -> [u32; 3] {
        let threads = max_threads.clamp(1, 256);
        let [wide, tall] = match self.extent {
            [_, 1, 1] => return [threads, 1, 1],
            [_, _, 1] => [16, 16],
            _ => [8, 8],
        };
        let x = threads.min(wide);
        let y = (threads / x).min(tall);
        [x, y, threads / (x * y)]
    }

    /// Returns a launch of a single block, which is the one that this launch would have.
    pub(super) fn one_block(
        &self,
        kernel: &str,
        limits: &LaunchLimits,
        required: &RequiredDimensions,
    ) -> Result<LaunchConfig> {
        let block = self.block.or(required.block).unwrap_or_else(|| self.default_block(limits.threads));
        let single = Self { extent: [1; 3], is_grid: false, block: Some(block), ..*self };
        Ok(single.plan(kernel, limits, required)?.expect("the launch has a thread"))
    }

    /// Computes the grid and the block, and checks them against the limits. Returns `None` if there are no threads.
    #[inline(always)]
    pub(super) fn plan(
        &self,
        kernel: &str,
        limits: &LaunchLimits,
        required: &RequiredDimensions,
    ) -> Result<Option<LaunchConfig>> {
        let RequiredDimensions { block: required, cluster } = *required;
        let within = |what, asked: usize, limit: u32| match u32::try_from(asked) {
            Ok(asked) if asked <= limit => Ok(asked),
            _ => Err(beyond_limit(kernel, what, asked, limit)),
        };
        let block = self.block.or(required).unwrap_or_else(|| self.default_block(limits.threads));
        if block.contains(&0) || required.is_some_and(|required| required != block) {
            return Err(wrong_block(kernel, block, required));
        }
        let threads = block.iter().fold(1, |product: usize, &side| product.saturating_mul(side as usize));
        within("threads in a block", threads, limits.threads)?;
        let shared_bytes = within("bytes of dynamic shared memory", self.shared_bytes, limits.shared_bytes)?;
        if self.extent.contains(&0) {
            return Ok(None);
        }
        let mut grid = [0; 3];
        for axis in 0..3 {
            let [threads_name, blocks_name] = [
                ["threads along x", "blocks along x"],
                ["threads along y", "blocks along y"],
                ["threads along z", "blocks along z"],
            ][axis];
            within(threads_name, block[axis] as usize, limits.block[axis])?;
            let blocks = self.extent[axis].div_ceil(if self.is_grid { 1 } else { block[axis] as usize });
            // Round up to whole clusters. The cap, which is above every limit, keeps that from overflowing.
            let whole = cluster.map_or(blocks, |cluster| blocks.min(1 << 40).next_multiple_of(cluster[axis] as usize));
            if self.is_grid && whole != blocks {
                return Err(partial_cluster(kernel, self.extent, cluster));
            }
            grid[axis] = within(blocks_name, whole, limits.grid[axis])?;
        }
        Ok(Some(LaunchConfig { grid, block, shared_bytes }))
    }
}

#[cold]
fn beyond_limit(kernel: &str, what: &'static str, asked: usize, limit: u32) -> Error {
    Error::LaunchLimit { kernel: kernel.into(), what, asked, limit: limit as usize }
}

#[cold]
fn wrong_block(kernel: &str, block: [u32; 3], required: Option<[u32; 3]>) -> Error {
    let needed = required.map_or("one with threads".into(), |required| format!("{required:?}"));
    let problem = format!("kernel `{kernel}` was given a block of {block:?}, and needs {needed}");
    Error::invalid(problem, "change the block, or leave it to cugl")
}

#[cold]
fn partial_cluster(kernel: &str, grid: [usize; 3], cluster: Option<[u32; 3]>) -> Error {
    let problem =
        format!("kernel `{kernel}` has clusters of {:?} blocks, and was given {grid:?}", cluster.unwrap_or_default());
    Error::invalid(problem, "give it whole clusters, or a count of threads")
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: LaunchLimits = LaunchLimits {
        threads: 1024,
        block: [1024, 1024, 64],
        grid: [i32::MAX as u32, 65535, 65535],
        shared_bytes: 100_000,
        default_shared_bytes: 0,
    };

    #[test]
    fn a_chosen_block_is_allowed_and_covers_the_extent_with_no_spare_block() {
        let rng = &mut fastrand::Rng::with_seed(4);
        for _ in 0..10_000 {
            let extent = [(); 3].map(|()| if rng.bool() { 1 } else { rng.u32(1..5000) });
            let threads = rng.u32(1..=1024);
            let LaunchConfig { grid, block, .. } = Launch::from(extent)
                .plan("k", &LaunchLimits { threads, ..LIMITS }, &RequiredDimensions::default())
                .unwrap()
                .unwrap();
            assert!(block.iter().product::<u32>() <= threads, "{block:?}");
            assert!((0..3).all(|axis| {
                (grid[axis] * block[axis]).checked_sub(extent[axis]).is_some_and(|over| over < block[axis])
            }));
        }
    }

    #[test]
    fn limits_are_named_with_the_value() {
        let refusal = |launch: Launch, block| {
            launch.plan("k", &LIMITS, &RequiredDimensions { block, cluster: None }).unwrap_err().to_string()
        };
        assert!(refusal(Launch::grid([1], [64, 64]), None).contains("4096 threads in a block, and its limit is 1024"));
        assert!(refusal(Launch::grid([1], [1, 1, 65]), None).contains("65 threads along z, and its limit is 64"));
        assert!(refusal(Launch::from(usize::MAX), None).contains("blocks along x"));
        assert!(refusal(Launch::from(1).shared_memory(1 << 40), None).contains("its limit is 100000"));
        assert!(refusal(Launch::from(1).block([0]), None).contains("one with threads"));
        assert!(refusal(Launch::from(1).block([32]), Some([64, 1, 1])).contains("needs [64, 1, 1]"));
        assert!(Launch::from([4, 0]).plan("k", &LIMITS, &RequiredDimensions::default()).unwrap().is_none());
    }

    #[test]
    fn a_grid_has_whole_clusters() {
        let plan =
            |launch: Launch| launch.plan("k", &LIMITS, &RequiredDimensions { block: None, cluster: Some([2, 1, 1]) });
        assert_eq!(plan(Launch::from(1100)).unwrap().unwrap().grid, [6, 1, 1]);
        assert!(plan(Launch::grid([5], [256])).unwrap_err().to_string().contains("clusters of [2, 1, 1]"));
    }
}
