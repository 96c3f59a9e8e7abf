//! Runs kernels on the CPU through `cugl-cpu`. This adapter turns a launch's arguments into that crate's regions and
//! images, and that crate's errors into cugl's.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use cugl_cpu::{Fault, ImageKind, Location, Region, TexelFormat};
use cugl_ptx::guard::describe_bad_index;
use cugl_ptx::{SourceLine, source_line};

use super::arrays::ArraySet;
use super::{Workspace, threads};
use crate::error::{Error, OtherAccess, Result};
use crate::host::HostMemory;
use crate::types::format::{ChannelType, Format};
use crate::types::launch::{ArgumentTarget, Attributes, LaunchConfig, LaunchLimits, PackedArgument, Reference};
use crate::types::object::{self, Kind};
use crate::types::sampling::{Addressing, Filter, Sampling};

/// The PTX of one file, and its variables.
pub(crate) struct CpuModule {
    inner: Arc<cugl_cpu::Module>,
}

impl CpuModule {
    pub fn new(ptx: &str) -> Arc<Self> {
        Arc::new(Self { inner: cugl_cpu::Module::new(ptx) })
    }

    /// The address and the size of a variable that the PTX is known to have.
    pub fn variable(&self, symbol: &str) -> Result<(u64, usize)> {
        let region = self.inner.variable(symbol).map_err(|error| self.convert_error(symbol, &[], error))?;
        let region = region.expect("the declarations were checked");
        Ok((region.start, region.bytes))
    }

    /// Converts an error of the kernel or variable `name`. `arguments` are those of the launch, if there was one.
    fn convert_error(&self, name: &str, arguments: &[PackedArgument], error: cugl_cpu::Error) -> Error {
        let (fault, Location { block, thread, ptx_offset }) = match error {
            cugl_cpu::Error::Ptx(error) => return error.into(),
            cugl_cpu::Error::Unsupported(problem) => {
                return Error::NeedsGpu { problem, remedy: "launch it only if `backend.cuda()` is some" };
            }
            cugl_cpu::Error::OutOfMemory { bytes } => return Error::OutOfMemory { memory: "host", bytes },
            cugl_cpu::Error::VariablesTooLarge => return Error::overflow("the kernels' variables"),
            cugl_cpu::Error::TooLargeToCheck(what) => {
                return Error::NeedsGpu {
                    problem: format!("the sanitizer cannot check kernel `{name}`, which has {what}"),
                    remedy: "make the launch smaller, or turn the sanitizer off with `Build::checked(false)`",
                };
            }
            cugl_cpu::Error::Fault { fault, location } => (fault, location),
        };
        let ptx = self.inner.ptx();
        let kernel = name.into();
        let SourceLine { file, line } = source_line(ptx, ptx_offset);
        match fault {
            Fault::InvalidAccess(address, problem) => {
                Error::InvalidAccess { kernel, block, thread, file, line, address, problem }
            }
            Fault::BadIndex { index, len } => {
                let names = Vec::from_iter(arguments.iter().map(|argument| argument.name));
                let problem = describe_bad_index(ptx, ptx_offset, &names, index, len);
                Error::InvalidAccess { kernel, block, thread, file, line, address: 0, problem }
            }
            Fault::Trap(problem) => Error::KernelTrap { kernel, block, thread, file, line, problem },
            Fault::Deadlock(problem) => Error::Deadlock { kernel, block, thread, file, line, problem },
            Fault::DataRace(problem, other) => {
                let SourceLine { file: other_file, line: other_line } = source_line(ptx, other.ptx_offset);
                let other =
                    OtherAccess { block: other.block, thread: other.thread, file: other_file, line: other_line };
                Error::DataRace { kernel, block, thread, file, line, other: other.into(), problem }
            }
            Fault::UnwrittenMemory(problem) => Error::UnwrittenMemory { kernel, block, thread, file, line, problem },
            Fault::DivergentBarrier(problem) => Error::DivergentBarrier { kernel, block, thread, file, line, problem },
            Fault::WarpMask(problem) => Error::WarpMask { kernel, block, thread, file, line, problem },
            Fault::StackOverflow(limit) => Error::StackOverflow { kernel, block, thread, file, line, limit },
            Fault::Failed(error) => self.convert_error(name, arguments, *error),
        }
    }
}

/// One kernel of a module.
pub(crate) struct CpuFunction {
    module: Arc<CpuModule>,
    name: &'static str,
    kernel: cugl_cpu::Kernel,
    /// Whether the kernel may access every array of the backend, and not only its arguments.
    follows_pointers: bool,
    is_cooperative: bool,
    /// Whether launches run under the sanitizer.
    is_checked: bool,
    limits: OnceLock<LaunchLimits>,
}

impl CpuFunction {
    /// Names the kernel `symbol`, which the PTX must have. Error messages call it `name`.
    pub fn new(
        module: &Arc<CpuModule>,
        name: &'static str,
        symbol: &str,
        follows_pointers: bool,
        is_cooperative: bool,
        is_checked_build: bool,
    ) -> Arc<Self> {
        let kernel = cugl_cpu::Kernel::new(&module.inner, name, symbol);
        // The sanitizer runs one block after another, so it cannot run a grid that synchronises.
        let is_checked = is_checked_build && !is_cooperative;
        Arc::new(Self {
            module: module.clone(),
            name,
            kernel,
            follows_pointers,
            is_cooperative,
            is_checked,
            limits: OnceLock::new(),
        })
    }

    pub fn is_checked(&self) -> bool {
        self.is_checked
    }

    fn info(&self) -> Result<&cugl_cpu::KernelInfo> {
        self.kernel.info().map_err(|error| self.module.convert_error(self.name, &[], error))
    }

    /// The largest launch that the kernel accepts. This fails if the kernel cannot run on the CPU.
    pub fn limits(&self) -> Result<&LaunchLimits> {
        let info = self.info()?;
        Ok(self.limits.get_or_init(|| LaunchLimits {
            threads: info.max_threads,
            block: [1024, 1024, 64],
            grid: [i32::MAX as u32, 65535, 65535],
            shared_bytes: info.max_dynamic_shared_bytes,
            default_shared_bytes: info.max_dynamic_shared_bytes,
        }))
    }

    /// Returns what the kernel uses with the block and the shared memory of `config`.
    pub fn attributes(&self, config: &LaunchConfig) -> Result<Attributes> {
        let mut resident_blocks = 1;
        threads::with_helpers(|helpers| resident_blocks = helpers.map_or(1, |(_, threads)| threads as u32));
        let shared_bytes = self.info()?.static_shared_bytes + config.shared_bytes;
        Ok(Attributes { block: config.block, registers: None, shared_bytes, occupancy: None, resident_blocks })
    }

    /// Runs the kernel to its end, or to its first fault. `unwritten` lists in order the host addresses that hold no
    /// value yet, and a checked launch removes those that it writes.
    ///
    /// # Safety
    /// - `size` is within the kernel's [`limits`](Self::limits), and `arguments` match its parameters.
    /// - The arguments refer to valid host memory. During the launch nothing else uses that memory, except to read what
    ///   the kernel does not write.
    pub unsafe fn run(
        &self,
        size: &LaunchConfig,
        arguments: &[PackedArgument],
        workspace: &Workspace,
        unwritten: &mut Vec<Range<u64>>,
    ) -> Result<()> {
        let targets = arguments.iter().flat_map(PackedArgument::targets);
        let scratch_bytes = targets.map(ArgumentTarget::scratch_bytes).sum();
        workspace.with_scratch(scratch_bytes, |scratch| {
            let resolved = ResolvedArguments::new(arguments, &self.info()?.parameters, scratch, workspace)?;
            // The snapshot keeps the arrays alive, even if another thread drops one during the launch.
            let arrays = self.follows_pointers.then(|| workspace.arrays.snapshot());
            let launch = cugl_cpu::Launch {
                grid: size.grid,
                block: size.block,
                shared_bytes: size.shared_bytes,
                parameters: &bytemuck::cast_slice(&resolved.parameters)[..resolved.parameter_bytes],
                arguments: &resolved.arguments,
                regions: &resolved.regions,
                images: &resolved.images,
                arrays: arrays.as_deref().map(|arrays| arrays as _),
                with_helpers: |work| threads::with_helpers(work),
            };
            // SAFETY: the caller's conditions cover the size and the arguments' memory. The scratch memory stays
            // borrowed until the launch ends, and the snapshot owns the arrays.
            let outcome = unsafe {
                if self.is_cooperative {
                    self.kernel.run_cooperative(&launch)
                } else if self.is_checked {
                    self.kernel.run_checked(&launch, unwritten)
                } else {
                    self.kernel.run(&launch)
                }
            };
            outcome.map_err(|error| self.module.convert_error(self.name, arguments, error))
        })?
    }
}

/// A launch's arguments, with each reference replaced by its address or its image's handle.
struct ResolvedArguments {
    /// The parameters' bytes, stored as `u128` so that they are aligned to 16.
    parameters: Vec<u128>,
    parameter_bytes: usize,
    arguments: Vec<cugl_cpu::Argument>,
    regions: Vec<Region>,
    images: Vec<cugl_cpu::Image>,
}

impl ResolvedArguments {
    /// `ranges` has each argument's bytes within the parameters.
    fn new(
        arguments: &[PackedArgument],
        ranges: &[Range<usize>],
        scratch: &mut [u8],
        workspace: &Workspace,
    ) -> Result<Self> {
        let parameter_bytes = ranges.last().map_or(0, |last| last.end);
        let mut parameters = vec![0u128; parameter_bytes.div_ceil(16)];
        let mut described = Vec::with_capacity(arguments.len());
        let mut regions = Vec::new();
        let mut images = Vec::new();
        for (argument, range) in arguments.iter().zip(ranges) {
            let bytes = &mut bytemuck::cast_slice_mut(&mut parameters)[range.clone()];
            bytes.copy_from_slice(&argument.bytes);
            let first_region = regions.len();
            for reference in &argument.references {
                let &Reference { offset, target, writes, ref name, element_bytes } = reference;
                let mut add_region = |start, bytes| {
                    regions.push(Region { start, bytes, writes, element_bytes, name: name.clone() });
                    start
                };
                let mut add_image = |address, image, level, sampling| {
                    images.push(convert_image(argument.name, writes, address, image, level, sampling));
                    cugl_cpu::image_handle(images.len() - 1)
                };
                let value = match target {
                    ArgumentTarget::Scratch { bytes } => {
                        add_region(scratch.as_mut_ptr().expose_provenance() as u64, bytes)
                    }
                    ArgumentTarget::Report(subject) => {
                        add_region(workspace.deferred_errors.address(subject, HostMemory::zeroed)?, 8)
                    }
                    ArgumentTarget::Memory { address, bytes, .. } => add_region(address, bytes),
                    ArgumentTarget::Object { array, image, level, sampling } => {
                        add_image(array, image, level, sampling)
                    }
                    ArgumentTarget::LinearTexture { address, table } => {
                        let size = [table.len, 1, 1];
                        let row = object::Image { kind: Kind::Texture2d, format: table.format, size, levels: 1 };
                        add_image(address, row, 0, Some(table.sampling))
                    }
                };
                bytes[offset..][..8].copy_from_slice(&value.to_le_bytes());
            }
            // An access through a struct's pointer is checked against all the regions.
            let own_end = if argument.is_struct { 0 } else { regions.len() };
            let own_regions = [first_region, first_region + 1].map(|index| (index < own_end).then_some(index));
            described.push(cugl_cpu::Argument { name: argument.name, regions: own_regions });
        }
        Ok(Self { parameters, parameter_bytes, arguments: described, regions, images })
    }
}

impl cugl_cpu::Arrays for ArraySet {
    fn at_or_before(&self, address: u64) -> Option<Range<u64>> {
        self.at_or_before(address)
    }

    fn after(&self, address: u64) -> Option<Range<u64>> {
        self.after(address)
    }
}

/// Describes one level of an image, or one face of that level if it is a cube map.
fn convert_image(
    name: &'static str,
    writes: bool,
    address: u64,
    image: object::Image,
    level: u32,
    sampling: Option<Sampling>,
) -> cugl_cpu::Image {
    let [width, height, depth] = image.level_size(level);
    let kind = match image.kind {
        Kind::Texture2dArray => ImageKind::Layered,
        Kind::Texture3d => ImageKind::Volume,
        _ => ImageKind::Flat,
    };
    cugl_cpu::Image {
        name,
        address,
        kind,
        size: [width, height, depth / image.faces()],
        format: convert_format(image.format),
        sampling: sampling.map(|sampling| convert_sampling(sampling, image.format)),
        writes,
    }
}

fn convert_format(format: Format) -> TexelFormat {
    use cugl_cpu::ChannelType as To;
    let channel_type = match format.channel_type() {
        ChannelType::U8 => To::U8,
        ChannelType::U16 => To::U16,
        ChannelType::U32 => To::U32,
        ChannelType::I8 => To::I8,
        ChannelType::I16 => To::I16,
        ChannelType::I32 => To::I32,
        ChannelType::F16 => To::F16,
        ChannelType::F32 => To::F32,
    };
    let is_srgb = format == Format::Srgb8Alpha8;
    TexelFormat { channel_type, channels: format.channels(), bytes: format.texel_bytes(), is_srgb }
}

fn convert_sampling(sampling: Sampling, format: Format) -> cugl_cpu::Sampling {
    cugl_cpu::Sampling {
        is_linear: sampling.filter == Filter::Linear,
        addressing: match sampling.addressing {
            Addressing::Wrap => cugl_cpu::Addressing::Wrap,
            Addressing::Clamp => cugl_cpu::Addressing::Clamp,
            Addressing::Mirror => cugl_cpu::Addressing::Mirror,
            Addressing::Border => cugl_cpu::Addressing::Border,
        },
        normalized: sampling.normalized,
        returns_integers: sampling.returns_integers(format),
        is_mip_linear: sampling.mipmaps == Some(Filter::Linear),
        last_level: sampling.last_level,
    }
}
