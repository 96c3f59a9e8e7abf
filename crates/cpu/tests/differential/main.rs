//! Runs seeded random kernels, and compares what they do with an account that owes nothing to this crate.
//!
//! `CUGL_SEEDS` sets how many kernels each test generates.

mod bounds;
mod host_compiler;
mod programs;

use cugl_cpu::{Argument, Image, Kernel, Launch, Region, image_handle};

fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("CUGL_SEEDS").map_or(default, |count| count.parse().expect("CUGL_SEEDS is a number"))
}

/// Bytes that are aligned for any access.
#[derive(Clone, PartialEq)]
struct Memory {
    chunks: Vec<u128>,
    len: usize,
}

impl Memory {
    fn new(bytes: &[u8]) -> Self {
        let mut memory = Self { chunks: vec![0; bytes.len().div_ceil(16)], len: bytes.len() };
        memory.bytes().copy_from_slice(bytes);
        memory
    }

    fn bytes(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.chunks)[..self.len]
    }
}

/// One argument of a kernel, whose parameters all have 64 bits.
enum Parameter<'a> {
    Value(u64),
    Pointer(&'a mut Memory),
    /// The image's address is replaced with that of the memory.
    Image(&'a mut Memory, Image),
}

/// Launches a kernel on the calling thread, with or without the sanitizer.
fn launch(
    kernel: &Kernel,
    [grid, block]: [[u32; 3]; 2],
    parameters: &mut [Parameter],
    is_checked: bool,
) -> cugl_cpu::Result<()> {
    let mut words = Vec::new();
    let mut arguments = Vec::new();
    let mut regions = Vec::new();
    let mut images = Vec::new();
    let address_of = |memory: &mut Memory| memory.bytes().as_mut_ptr().expose_provenance() as u64;
    for parameter in parameters {
        let region = matches!(parameter, Parameter::Pointer(_)).then_some(regions.len());
        arguments.push(Argument { name: "argument", regions: [region, None] });
        words.push(match parameter {
            Parameter::Value(value) => *value,
            Parameter::Pointer(memory) => {
                let start = address_of(memory);
                regions.push(Region { start, bytes: memory.len, writes: true, element_bytes: 0, name: "array".into() });
                start
            }
            Parameter::Image(memory, image) => {
                assert_eq!(image.bytes(), memory.len);
                images.push(Image { address: address_of(memory), ..image.clone() });
                image_handle(images.len() - 1)
            }
        });
    }
    let mut words = Memory::new(bytemuck::cast_slice(&words));
    let launch = Launch {
        grid,
        block,
        shared_bytes: 0,
        parameters: words.bytes(),
        arguments: &arguments,
        regions: &regions,
        images: &images,
        arrays: None,
        with_helpers: |work| work(None),
    };
    // SAFETY: the regions and the images are memory that `parameters` borrows exclusively, and the blocks are small.
    unsafe { if is_checked { kernel.run_checked(&launch, &mut Vec::new()) } else { kernel.run(&launch) } }
}

/// A writable surface of bytes, with this size.
fn surface([width, height]: [u32; 2]) -> Image {
    let format =
        cugl_cpu::TexelFormat { channel_type: cugl_cpu::ChannelType::U8, channels: 1, bytes: 1, is_srgb: false };
    let kind = cugl_cpu::ImageKind::Flat;
    Image { name: "image", address: 0, kind, size: [width, height, 1], format, sampling: None, writes: true }
}
