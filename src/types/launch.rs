//! Describes a kernel launch and its arguments, in the form that both backends take.

use std::any::TypeId;
use std::borrow::Cow;

pub(crate) use cugl_ptx::guard::COUNT_OFFSET;

use super::format::Format;
use super::object::Image;
use super::sampling::Sampling;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// The limits on a launch of one kernel on one device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LaunchLimits {
    /// The most threads in a block, allowing for the kernel's registers and launch bounds.
    pub threads: u32,
    pub block: [u32; 3],
    pub grid: [u32; 3],
    /// The most dynamic shared memory, after subtracting the kernel's static shared memory.
    pub shared_bytes: u32,
    /// The most dynamic shared memory that the kernel can use without opting in.
    pub default_shared_bytes: u32,
}

/// What a kernel uses of its device, in blocks of one size. See
/// [`KernelSet::attributes`](crate::kernel::KernelSet::attributes).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attributes {
    /// The block that the other figures are for.
    pub block: [u32; 3],
    /// The registers of each thread, including those of its guards. It is `None` on the CPU.
    pub registers: Option<u32>,
    /// The static and dynamic shared memory of each block, in bytes.
    pub shared_bytes: u32,
    /// The theoretical occupancy: the share of a multiprocessor's warps that these blocks can fill, from 0 to 1. It is
    /// `None` on the CPU.
    pub occupancy: Option<f32>,
    /// How many blocks the device runs at once. A cooperative launch can always have this many.
    pub resident_blocks: u32,
}

/// The function with which a kernel reads a [`LinearTexture`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TextureLookup {
    /// `tex1Dfetch`.
    Fetch,
    /// `tex1D`.
    Row,
    /// `tex2D`, as `cugl::Texture` uses.
    Flat,
}

/// Linear memory that is passed to a kernel as a texture of one row.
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

/// The memory or object that a 64-bit pointer or handle in a kernel argument refers to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ArgumentTarget {
    /// Linear memory. Between replays it may move by any multiple of `align`.
    Memory { address: u64, bytes: usize, align: usize },
    /// A texture object for an image, or a surface object if `sampling` is `None`.
    Object { array: u64, image: Image, level: u32, sampling: Option<Sampling> },
    /// A texture object for the linear memory at `address`.
    LinearTexture { address: u64, table: LinearTexture },
    /// The queue's scratch memory, in which built-in kernels pass data from one launch to the next.
    Scratch { bytes: usize },
    /// The word of host memory to which the kernel writes a deferred error of this kind.
    Report(DeferredErrorKind),
}

impl ArgumentTarget {
    /// The target of a null pointer.
    pub const NULL: Self = Self::Memory { address: 0, bytes: 0, align: 1 };

    pub fn is_null(self) -> bool {
        matches!(self, Self::Memory { address: 0, bytes: 0, .. })
    }

    /// The bytes of scratch memory that the argument needs.
    pub fn scratch_bytes(self) -> usize {
        if let Self::Scratch { bytes } = self { bytes } else { 0 }
    }
}

/// An error that queued work can find, and that a later call returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeferredErrorKind {
    /// The list parameter `list` of `kernel` was too small.
    Overflow { kernel: &'static str, list: &'static str },
    /// A sum that `algorithm` computed does not fit in the type `integer`.
    SumOverflow { algorithm: &'static str, integer: &'static str },
    /// The named algorithm found an out-of-bounds index or key.
    Index(&'static str),
    /// The keys that were passed to `run_starts` are not sorted.
    Unsorted,
}

/// The type of a parameter that is passed by value, which `Recording::set` can change.
#[derive(Clone, Copy)]
pub(crate) struct ValueParameter {
    pub id: TypeId,
    pub type_name: &'static str,
}

/// A pointer or handle in a kernel argument.
#[derive(Clone)]
pub(crate) struct Reference {
    /// The offset in the argument's bytes.
    pub offset: usize,
    pub target: ArgumentTarget,
    /// Whether the kernel may write to the target.
    pub writes: bool,
    /// The target's name and the size of its elements, for error messages. The size is 0 if it is not known.
    #[cfg_attr(not(feature = "cpu-kernels"), expect(dead_code))]
    pub name: Cow<'static, str>,
    #[cfg_attr(not(feature = "cpu-kernels"), expect(dead_code))]
    pub element_bytes: usize,
}

/// A kernel argument that owns its bytes. Recordings store arguments in this form, and launches on the CPU take it.
#[derive(Default)]
pub(crate) struct PackedArgument {
    pub name: &'static str,
    pub bytes: Vec<u8>,
    pub value: Option<ValueParameter>,
    /// The pointers and handles. A list has two, the second for its count, and a null pointer has an empty target.
    pub references: Vec<Reference>,
    /// Whether the references are the members of a struct.
    pub is_struct: bool,
}

impl PackedArgument {
    pub fn targets(&self) -> impl Iterator<Item = ArgumentTarget> {
        self.references.iter().map(|reference| reference.target)
    }
}

/// Returns the address that a kernel is given for a view. Only an empty view may be misaligned, and the guards assume
/// that no argument is.
#[inline(always)]
pub(crate) fn aligned_down(address: u64, align: usize) -> u64 {
    address & !(align as u64 - 1)
}
