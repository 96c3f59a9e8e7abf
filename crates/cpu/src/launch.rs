//! The description of a launch: its size, its parameters, and the memory and images that the kernel may access.

use std::borrow::Cow;
use std::ops::Range;

use rayon::Scope;

/// One launch of a kernel.
pub struct Launch<'a> {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The size of each block's dynamic shared memory.
    pub shared_bytes: u32,
    /// The arguments, laid out as [`KernelInfo::parameters`](crate::KernelInfo::parameters) says. They are aligned to
    /// 16 bytes.
    pub parameters: &'a [u8],
    /// What each parameter is called and points to. Which of them are pointers must be the same in every launch.
    pub arguments: &'a [Argument],
    /// The memory that the arguments point to.
    pub regions: &'a [Region],
    /// The surfaces and textures. An argument names one by its [`image_handle`](crate::image_handle).
    pub images: &'a [Image],
    /// Further memory that the kernel may read and write, if it follows stored pointers.
    pub arrays: Option<&'a dyn Arrays>,
    /// Supplies the threads that help with a long launch.
    pub with_helpers: WithHelpers,
}

/// A function that calls its argument once, with a rayon scope in which to spawn workers and the number of threads in
/// that scope's pool. It passes `None` if the calling thread is to run every block.
pub type WithHelpers = for<'scope> fn(&mut dyn FnMut(Option<(&Scope<'scope>, usize)>));

/// One argument of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Argument {
    /// The parameter's name in error messages.
    pub name: &'static str,
    /// The indices in [`Launch::regions`] of the memory that it points to, and of its count if it is a list. A null
    /// pointer has an empty region.
    pub regions: [Option<usize>; 2],
}

/// The host memory of an argument or a variable.
#[derive(Clone, Debug)]
pub struct Region {
    /// The host address of the first byte.
    pub start: u64,
    pub bytes: usize,
    /// Whether the kernel may write it.
    pub writes: bool,
    /// The size of an element, or 0 if that is not known.
    pub element_bytes: usize,
    /// The name of the argument, or the variable's name in the PTX.
    pub name: Cow<'static, str>,
}

/// A set of allocations that do not overlap, which can be searched by address.
pub trait Arrays: Sync {
    /// The last allocation that starts at or before `address`.
    fn at_or_before(&self, address: u64) -> Option<Range<u64>>;

    /// The first allocation that starts after `address`.
    fn after(&self, address: u64) -> Option<Range<u64>>;
}

/// A surface or a texture in host memory. Its rows, slices and mip levels follow each other with no padding.
#[derive(Clone, Debug)]
pub struct Image {
    /// The image's name in error messages.
    pub name: &'static str,
    pub address: u64,
    pub kind: ImageKind,
    /// The width, the height, and the depth or the number of layers, of the first level.
    pub size: [u32; 3],
    pub format: TexelFormat,
    /// How a texture is sampled, or `None` for a surface.
    pub sampling: Option<Sampling>,
    /// Whether the kernel may write it.
    pub writes: bool,
}

impl Image {
    /// The size of the first level.
    pub fn bytes(&self) -> usize {
        self.size.iter().map(|&side| side as usize).product::<usize>() * self.format.bytes
    }
}

/// What an image's third coordinate means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageKind {
    /// A 2-D image has no third coordinate.
    Flat,
    /// The coordinate chooses a layer.
    Layered,
    /// The coordinate is a depth, which is filtered. The depth halves with each mip level.
    Volume,
}

/// How a texel is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TexelFormat {
    pub channel_type: ChannelType,
    /// The number of channels: 1, 2 or 4.
    pub channels: usize,
    /// The size of a whole texel.
    pub bytes: usize,
    /// Whether the first three channels are encoded as sRGB.
    pub is_srgb: bool,
}

/// The type of one channel in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelType {
    U8,
    U16,
    U32,
    I8,
    I16,
    I32,
    F16,
    F32,
}

/// How a texture is sampled, as in a `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    /// Whether neighbouring texels are blended.
    pub is_linear: bool,
    pub addressing: Addressing,
    /// Whether coordinates run from 0 to 1, instead of counting texels.
    pub normalized: bool,
    /// Whether integer channels are read as they are stored, instead of as normalised floats.
    pub returns_integers: bool,
    /// Whether neighbouring mip levels are blended.
    pub is_mip_linear: bool,
    /// The last mip level that a lookup can reach.
    pub last_level: u32,
}

/// What a lookup reads outside a texture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Addressing {
    Wrap,
    #[default]
    Clamp,
    Mirror,
    Border,
}
