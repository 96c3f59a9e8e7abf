//! A launch, as the backends take it.

use std::any::TypeId;

use super::format::Format;
use super::object::Image;
use super::sampling::Sampling;

/// The variable in which a checked kernel notes an index that is out of range.
pub(crate) const INDEX_ERROR: &str = "cugl_index_error";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dimensions {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// The most that one kernel can be launched with on one device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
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
pub(crate) enum Lookup {
    /// With `tex1Dfetch`.
    Fetch,
    /// With `tex1D`.
    Row,
    /// As a 2-D texture.
    Flat,
}

/// Linear memory as a texture of one row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Table {
    pub format: Format,
    pub len: u32,
    pub sampling: Sampling,
    pub lookup: Lookup,
}

impl Table {
    pub fn bytes(self) -> usize {
        self.len as usize * self.format.texel_bytes()
    }
}

/// What eight bytes of a kernel's argument refer to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reference {
    /// They are `address`. It may move by any multiple of `align`.
    Memory { address: u64, bytes: usize, align: usize },
    /// They are a surface or texture object.
    #[cfg_attr(not(feature = "cpu-kernels"), expect(dead_code))]
    Object { array: u64, image: Image, level: u32, sampling: Option<Sampling> },
    /// They are a texture object over the memory at `address`.
    Table { address: u64, table: Table },
    /// They are the address of the 16 bytes that the built-in kernels pass from one launch to the next.
    Scratch,
}

/// A parameter that can be given a new value.
#[derive(Clone, Copy)]
pub(crate) struct ValueParameter {
    pub id: TypeId,
    pub type_name: &'static str,
}

/// An argument, as a recording keeps it and the CPU takes it.
pub(crate) struct Passed {
    pub name: &'static str,
    pub bytes: Vec<u8>,
    pub value: Option<ValueParameter>,
    /// What the first eight bytes refer to.
    pub reference: Option<Reference>,
    pub writes: bool,
}
