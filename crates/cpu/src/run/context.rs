//! The memory that the machine code and the runtime share. The code knows these structs' fields by their offsets.

use std::mem::offset_of;

use bytemuck::Zeroable;

use super::strand::{MAX_THREADS, Strand};
use super::texture::TextureCache;
use crate::error::ThreadFault;

/// The number of lanes in the widest gang.
pub const MAX_LANES: usize = 16;

/// A 32-bit word for each lane.
pub type LaneWords = [u32; MAX_LANES];

/// One source or result of a runtime call, for each lane. 32-bit values are packed into the first half.
pub type Operand = [u64; MAX_LANES];

/// For each channel and lane, the bits of an `f32` or of an integer.
pub type Texels = [LaneWords; 4];

/// The size of the memory in which the code keeps what it has found out about the addresses of loads and stores.
pub const SCRATCH_BYTES: usize = 16 << 10;

/// The most of that memory that one group of loads takes.
pub const MAX_COPY_BYTES: usize = 4 << 10;

/// The lanes of a 32-bit operand.
#[inline]
pub fn words_of(operand: &Operand) -> &LaneWords {
    &bytemuck::cast_ref::<_, [LaneWords; 2]>(operand)[0]
}

/// One lane of an operand, which has 64 bits if it is wide and otherwise 32.
#[inline(always)]
pub fn lane_of(operand: &Operand, is_wide: bool, lane: usize) -> u64 {
    if is_wide { operand[lane] } else { words_of(operand)[lane].into() }
}

/// The inverse of [`lane_of`].
#[inline(always)]
pub fn set_lane(operand: &mut Operand, is_wide: bool, lane: usize, value: u64) {
    if is_wide {
        operand[lane] = value;
    } else {
        bytemuck::cast_mut::<_, [LaneWords; 2]>(operand)[0][lane] = value as u32;
    }
}

/// The largest number of sources of a runtime call, which a checked store of eight elements has.
pub const MAX_OPERANDS: usize = 17;

/// The memory region that one check in the code passed last. The code checks its addresses against this, and
/// calls the runtime only if they miss. "Aligned" below means aligned to the size of the access.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct AccessCache {
    /// The value of the address operand that refers to the region's first aligned byte.
    pub start: u64,
    /// The host address of that byte.
    pub host: usize,
    /// The number of aligned addresses, from `start` on, at which all of a gang's evenly spaced accesses fit.
    pub spans: u64,
    /// The largest offset from `start` at which one lane's accesses fit.
    pub last: i64,
    /// For local memory, the distance on the host from one thread's memory to the next. Otherwise it is 0.
    pub stride: usize,
}

impl AccessCache {
    /// A cache that every access misses.
    pub const EMPTY: Self = Self { start: 0, host: 0, spans: 0, last: -1, stride: 0 };
}

/// The surface that one `suld` or `sust` in the code used last. Sizes are counted in accesses of that instruction.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct SurfaceCache {
    pub handle: u64,
    /// The host address of the first texel.
    pub host: u64,
    /// The number of accesses that fit in a row.
    pub width: u64,
    /// The number of places in a row at which the consecutive accesses of a whole gang fit.
    pub runs: u64,
    /// The number of bytes from `host` on at which such a run may start and still end within the surface.
    pub run_starts: u64,
    /// The height and the depth.
    pub sides: [u64; 2],
    /// The bytes of a row and of a slice.
    pub pitches: [u64; 2],
}

/// The state of one worker that the machine code reads and writes.
#[repr(C, align(64))]
pub struct CodeContext {
    /// The sources and results of the current runtime call.
    pub(super) operands: [Operand; MAX_OPERANDS],
    pub(super) results: [Operand; MAX_OPERANDS],
    /// The results of the current texture lookup.
    pub(super) texels: Texels,
    scratch: [u8; SCRATCH_BYTES],
    /// Each thread's `threadIdx`, by axis and then by its linear index.
    pub threads: [[u32; MAX_THREADS]; 3],
    /// The table that [`BlockConstant`](crate::ir::BlockConstant) indexes.
    pub block_constants: [u32; 12],
    /// The host address of the kernel's parameters.
    pub parameters: usize,
    pub caches: *mut AccessCache,
    pub surfaces: *mut SurfaceCache,
    pub textures: *mut TextureCache,
    /// Where the code writes the next strand that pauses.
    pub paused_strands: *mut Strand,
    /// The entry point in another section at which the strand continues, or 0 if there is none.
    pub next_point: u32,
    /// A runtime call sets this to 1 when it sets `failure`, and the code then returns.
    pub has_failed: u32,
    pub(super) failure: Option<ThreadFault>,
    /// Points to the current [`WorkerJob`](super::job::WorkerJob), whose lifetime cannot be named here.
    pub(super) worker: *const (),
}

impl CodeContext {
    pub(super) fn new() -> Self {
        Self {
            operands: Zeroable::zeroed(),
            results: Zeroable::zeroed(),
            threads: Zeroable::zeroed(),
            texels: Zeroable::zeroed(),
            scratch: [0; SCRATCH_BYTES],
            block_constants: [0; 12],
            parameters: 0,
            caches: std::ptr::null_mut(),
            surfaces: std::ptr::null_mut(),
            textures: std::ptr::null_mut(),
            paused_strands: std::ptr::null_mut(),
            next_point: 0,
            has_failed: 0,
            failure: None,
            worker: std::ptr::null(),
        }
    }

    /// The offset in this struct of a texture lookup's result.
    pub fn texel(channel: usize) -> i32 {
        assert!(channel < 4);
        (offset_of!(Self, texels) + channel * size_of::<LaneWords>()) as i32
    }

    /// The offset in this struct of a byte of the scratch memory that has [`MAX_COPY_BYTES`] after it.
    pub fn scratch(index: usize) -> i32 {
        assert!(index + MAX_COPY_BYTES <= SCRATCH_BYTES);
        (offset_of!(Self, scratch) + index) as i32
    }

    /// The scratch memory from this offset in the struct on.
    pub(super) fn scratch_at(&mut self, offset: usize) -> &mut [u8] {
        &mut self.scratch[offset - offset_of!(Self, scratch)..]
    }

    /// The offset in this struct of a runtime call's source.
    pub fn operand(index: usize) -> i32 {
        assert!(index < MAX_OPERANDS);
        (offset_of!(Self, operands) + index * size_of::<Operand>()) as i32
    }

    /// The offset in this struct of a runtime call's result.
    pub fn result(index: usize) -> i32 {
        Self::operand(index) + (offset_of!(Self, results) - offset_of!(Self, operands)) as i32
    }
}
