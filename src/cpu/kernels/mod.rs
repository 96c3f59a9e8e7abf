//! Compiles a kernel's PTX for this processor at its first launch, and runs it. See docs/architecture.md.

mod decode;
mod emit;
mod flow;
mod ir;
mod liveness;
mod math;
mod opcode;
mod order;
mod program;
mod reroute;
mod run;
mod sections;
mod shape;
mod variables;

use std::ffi::c_long;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use flow::Flow;
use program::Program;
use run::{IMAGES, Image, Job, MOST_THREADS, Region};
use shape::Gang;
use variables::Variables;

use super::Workspace;
use crate::error::{Error, Result};
use crate::host::HostMemory;
use crate::ptx;
use crate::types::launch::{Dimensions, INDEX_ERROR, Limits, Passed, Reference, Table};
use crate::types::object::{self, Kind};

/// The most that any GPU has for a block.
const MOST_SHARED_BYTES: u32 = 227 << 10;

/// Loading it costs nothing, as programs that branch on `native` never use it.
pub(crate) struct Module {
    ptx: String,
    variables: OnceLock<Result<Variables>>,
    long_bytes: OnceLock<u8>,
    /// Held from a checked launch until its record has been read.
    checking: Mutex<()>,
}

impl Module {
    pub fn new(ptx: &str) -> Arc<Self> {
        Arc::new(Self {
            ptx: ptx.into(),
            variables: OnceLock::new(),
            long_bytes: OnceLock::new(),
            checking: Mutex::new(()),
        })
    }

    fn variables(&self) -> Result<&Variables> {
        self.variables.get_or_init(|| Variables::new(&ptx::read(&self.ptx)?)).as_ref().map_err(Clone::clone)
    }

    /// The size of a `long` in the kernels' source. Device code has that of the host's compiler, which is 4 on Windows.
    fn long_bytes(&self) -> u8 {
        *self.long_bytes.get_or_init(|| size_of::<c_long>() as u8)
    }

    /// The address and size of one that the PTX has.
    pub fn variable(&self, symbol: &str) -> Result<(u64, usize)> {
        let region = self.variables()?.find(symbol).expect("the declarations were checked");
        Ok((region.start, region.bytes))
    }
}

/// More lanes share the cost of each branch and check. But they make more code, and wait for the slowest of them in a loop.
fn most_lanes(kernel: &mut ir::Function) -> usize {
    let statements: usize = kernel.blocks.iter().map(|block| block.statements.len()).sum();
    let mut is_ragged = || Flow::of(kernel, Gang { lanes: 16, is_row: true }).has_ragged_loop(kernel);
    if statements > 2000 || is_ragged() { 8 } else { 16 }
}

/// What decoding a kernel tells.
struct Outline {
    limits: Limits,
    parameters: Vec<Range<usize>>,
    /// The most lanes that suit it.
    lanes: usize,
}

pub(crate) struct Function {
    module: Arc<Module>,
    name: &'static str,
    symbol: String,
    /// Whether it may reach every array of the backend, and not only its arguments.
    follows_pointers: bool,
    outline: OnceLock<Result<Outline>>,
    /// For gangs of 4, 8 and 16 lanes in a row, and for any other.
    programs: [OnceLock<Result<Program>>; 4],
    pace: AtomicU64,
}

impl Function {
    /// `name` is for messages, and the PTX has a kernel `symbol`.
    pub fn new(module: &Arc<Module>, name: &'static str, symbol: &str, follows_pointers: bool) -> Arc<Self> {
        let (outline, programs, pace) = Default::default();
        Arc::new(Self {
            module: module.clone(),
            name,
            symbol: symbol.into(),
            follows_pointers,
            outline,
            programs,
            pace,
        })
    }

    fn decoded<T>(&self, then: impl FnOnce(&ptx::Function, decode::Kernel) -> Result<T>) -> Result<T> {
        let ptx = ptx::read(&self.module.ptx)?;
        let entry = ptx.entries.iter().find(|entry| entry.name == self.symbol).expect("the declarations were checked");
        then(entry, decode::decode(self.name, entry, &ptx, self.module.variables()?, self.module.long_bytes())?)
    }

    fn outline(&self) -> Result<&Outline> {
        let outline = |entry: &ptx::Function, mut kernel: decode::Kernel| {
            let shared_bytes = MOST_SHARED_BYTES - kernel.shared_bytes as u32;
            let limits = Limits {
                threads: entry.most_threads.unwrap_or(u32::MAX).min(MOST_THREADS as u32),
                block: [1024, 1024, 64],
                grid: [i32::MAX as u32, 65535, 65535],
                shared_bytes,
                plain_shared_bytes: shared_bytes,
            };
            let lanes = most_lanes(&mut kernel.entry);
            Ok(Outline { limits, parameters: kernel.entry.layout.parameters, lanes })
        };
        self.outline.get_or_init(|| self.decoded(outline)).as_ref().map_err(Clone::clone)
    }

    /// It fails if the kernel cannot run.
    pub fn limits(&self) -> Result<&Limits> {
        self.outline().map(|outline| &outline.limits)
    }

    fn program(&self, most_lanes: usize, [width, height, depth]: [u32; 3]) -> Result<&Program> {
        let in_row = if height * depth == 1 { most_lanes } else { most_lanes.min(1 << width.trailing_zeros()) };
        let (gang, place) = match in_row {
            4.. => (Gang { lanes: in_row, is_row: true }, in_row.ilog2() as usize - 2),
            _ => (Gang { lanes: most_lanes.min(8), is_row: false }, 3),
        };
        let compile = || self.decoded(|_, kernel| Program::new(self.name, kernel, gang));
        self.programs[place].get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    /// Runs the kernel to its end, or to its first fault.
    ///
    /// # Safety
    /// The size is within the limits, and the arguments are the kernel's. What they refer to is host memory that nothing
    /// else uses meanwhile, unless only to read what is not written. The kernel has no data race.
    pub unsafe fn run(&self, size: &Dimensions, arguments: &[Passed], workspace: &Workspace) -> Result<()> {
        let bytes = arguments.iter().filter_map(|it| it.reference).map(Reference::scratch_bytes).sum();
        // SAFETY: the caller vouches for the launch.
        let run = |scratch: &mut [u8]| unsafe { self.run_with(size, arguments, scratch, workspace) };
        workspace.with_scratch(bytes, run)?
    }

    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn run_with(
        &self,
        size: &Dimensions,
        arguments: &[Passed],
        scratch: &mut [u8],
        workspace: &Workspace,
    ) -> Result<()> {
        let (outline, variables) = (self.outline()?, self.module.variables()?);
        let bytes = outline.parameters.last().map_or(0, |last| last.end);
        let (mut memory, mut regions, mut images) = (vec![0u128; bytes.div_ceil(16)], Vec::new(), Vec::new());
        let parameters: &mut [u8] = bytemuck::cast_slice_mut(&mut memory);
        regions.push(Region {
            start: parameters.as_ptr().expose_provenance() as u64,
            bytes,
            writes: false,
            name: Job::PARAMETERS.into(),
        });
        for (argument @ &Passed { name, writes, .. }, range) in arguments.iter().zip(&outline.parameters) {
            parameters[range.clone()].copy_from_slice(&argument.bytes);
            let mut memory = |start, bytes| {
                regions.push(Region { start, bytes, writes, name: name.into() });
                start
            };
            let mut image = |address, image, level, sampling| {
                images.push(Image { name, address, image, level, sampling, writes });
                IMAGES + images.len() as u64 - 1
            };
            for (at, reference) in argument.references() {
                let value = match reference {
                    Reference::Scratch { bytes } => memory(scratch.as_mut_ptr().expose_provenance() as u64, bytes),
                    Reference::Report(subject) => memory(workspace.reports.address(subject, HostMemory::zeroed)?, 8),
                    Reference::Memory { address, bytes, .. } => memory(address, bytes),
                    Reference::Object { array, image: of, level, sampling } => image(array, of, level, sampling),
                    Reference::Table { address, table: Table { format, len, sampling, .. } } => {
                        let row = object::Image { kind: Kind::Texture2d, format, size: [len, 1, 1], levels: 1 };
                        image(address, row, 0, Some(sampling))
                    }
                };
                parameters[range.start + at..][..8].copy_from_slice(&value.to_le_bytes());
            }
        }
        // This keeps the arrays alive, even if another thread drops one meanwhile.
        let arrays = self.follows_pointers.then(|| workspace.arrays.snapshot());
        let program = self.program(outline.lanes, size.block)?;
        let job = Job::new(
            (self.name, &self.module.ptx),
            program,
            *size,
            [&regions, &variables.regions],
            arrays.as_deref(),
            &images,
        );
        let Some(record) = variables.find(INDEX_ERROR).filter(|region| region.bytes == 24) else {
            return job.run(&self.pace, false);
        };

        let (_checking, record) = (
            self.module.checking.lock().unwrap_or_else(PoisonError::into_inner),
            super::pointer::<[u64; 3]>(record.start),
        );
        let outcome = job.run(&self.pace, true);
        // SAFETY: the variable is aligned and of this size, and only a launch that holds the lock uses it.
        Error::of_index_record(self.name, unsafe { record.replace([0; 3]) }).and(outcome)
    }
}
