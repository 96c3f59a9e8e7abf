//! A launch, as the backends take it.

use std::any::TypeId;

use super::format::Format;
use super::object::Image;
use super::sampling::Sampling;

/// The variable in which a checked kernel notes an index that is out of range.
pub(crate) const INDEX_ERROR: &str = "cugl_index_error";

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// The most that one kernel can be launched with on one device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LaunchLimits {
    /// In a block. It allows for the kernel's registers and launch bounds.
    pub threads: u32,
    pub block: [u32; 3],
    pub grid: [u32; 3],
    /// Beside the kernel's static shared memory.
    pub shared_bytes: u32,
    /// How much of that it can have without opting in.
    pub plain_shared_bytes: u32,
}

/// How a kernel reads a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TextureLookup {
    /// With `tex1Dfetch`.
    Fetch,
    /// With `tex1D`.
    Row,
    /// As a 2-D texture.
    Flat,
}

/// Linear memory as a texture of one row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LinearTexture {
    pub format: Format,
    pub len: u32,
    pub sampling: Sampling,
    pub lookup: TextureLookup,
}

impl LinearTexture {
    pub fn bytes(self) -> usize {
        self.len as usize * self.format.texel_bytes()
    }
}

/// What eight bytes of a kernel's argument refer to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ArgumentTarget {
    /// They are `address`. It may move by any multiple of `align`.
    Memory { address: u64, bytes: usize, align: usize },
    /// They are a surface or texture object.
    #[cfg_attr(not(feature = "cpu-kernels"), expect(dead_code))]
    Object { array: u64, image: Image, level: u32, sampling: Option<Sampling> },
    /// They are a texture object over the memory at `address`.
    LinearTexture { address: u64, table: LinearTexture },
    /// They are the address of the queue's scratch memory, which built-in kernels pass from one launch to the next.
    Scratch { bytes: usize },
    /// They are the address of the word in which the queue's kernels tell the host of this.
    Report(DeferredErrorKind),
}

impl ArgumentTarget {
    /// How much scratch memory it needs.
    pub fn scratch_bytes(self) -> usize {
        if let Self::Scratch { bytes } = self { bytes } else { 0 }
    }
}

/// What can go wrong in queued work, and is told to the host later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeferredErrorKind {
    Overflow {
        kernel: &'static str,
        list: &'static str,
    },
    /// A sum of this algorithm's that does not fit this integer type.
    SumOverflow {
        algorithm: &'static str,
        integer: &'static str,
    },
    /// An index or a key that is too large for this algorithm.
    Index(&'static str),
    Unsorted,
}

/// A parameter that can be given a new value.
#[derive(Clone, Copy)]
pub(crate) struct ValueParameter {
    pub id: TypeId,
    pub type_name: &'static str,
}

/// An argument, as a recording keeps it and the CPU takes it.
pub(crate) struct PackedArgument {
    pub name: &'static str,
    pub bytes: Vec<u8>,
    pub value: Option<ValueParameter>,
    /// What the first eight bytes refer to.
    pub reference: Option<ArgumentTarget>,
    /// For a list, what the eight from [`COUNT_AT`] on refer to.
    pub count: Option<ArgumentTarget>,
    pub writes: bool,
}

/// Where `cugl::List` has the address of its count.
pub(crate) const COUNT_AT: usize = 16;

impl PackedArgument {
    /// Each with its place in the bytes.
    pub fn references(&self) -> impl Iterator<Item = (usize, ArgumentTarget)> + use<> {
        [(0, self.reference), (COUNT_AT, self.count)].into_iter().filter_map(|(at, reference)| Some((at, reference?)))
    }
}
