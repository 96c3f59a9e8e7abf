//! Compiles PTX kernels to machine code with Cranelift, and runs them on the CPU with every access checked.
//!
//! A [`Module`] holds PTX and its variables. A [`Kernel`] is compiled at its first [`Launch`], which lists the memory and the
//! images that it may reach. cugl's architecture page describes the compiler and the scheduler.
//!
//! This crate is a part of cugl, and its interface changes with any release. Depend on `cugl` instead.

mod decode;
mod emit;
mod error;
mod flow;
mod ir;
mod launch;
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
use std::sync::{Arc, OnceLock};

use flow::Flow;
use program::Program;
use run::{Job, MAX_THREADS};
use shape::Gang;
use variables::Variables;

use cugl_ptx as ptx;

pub use error::{Error, Fault, Location, Result};
pub use launch::{
    Addressing, Arrays, ChannelType, Image, ImageKind, Launch, Region, Sampling, TexelFormat, WithHelpers,
};
pub use run::image_handle;

/// The most that any GPU has for a block.
const MAX_SHARED_BYTES: u32 = 227 << 10;

/// The PTX of one file, and its variables. Nothing is read or allocated until a kernel or a variable is used.
pub struct Module {
    ptx: String,
    variables: OnceLock<Result<Variables>>,
    long_bytes: OnceLock<u8>,
}

impl Module {
    pub fn new(ptx: &str) -> Arc<Self> {
        Arc::new(Self { ptx: ptx.into(), variables: OnceLock::new(), long_bytes: OnceLock::new() })
    }

    fn variables(&self) -> Result<&Variables> {
        self.variables.get_or_init(|| Variables::new(&ptx::read(&self.ptx)?)).as_ref().map_err(Clone::clone)
    }

    /// The size of a `long` in the kernels' source. Device code has that of the host's compiler, which is 4 on Windows.
    fn long_bytes(&self) -> u8 {
        *self.long_bytes.get_or_init(|| size_of::<c_long>() as u8)
    }

    /// The memory of a `__device__` or `__constant__` variable, which lasts as long as the module.
    pub fn variable(&self, symbol: &str) -> Result<Option<&Region>> {
        Ok(self.variables()?.find(symbol))
    }
}

/// The pointer behind an address in host memory.
fn pointer<T>(address: u64) -> *mut T {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// More lanes share the cost of each branch and check. But they make more code, and wait for the slowest of them in a loop.
fn max_lanes(kernel: &mut ir::Function) -> usize {
    let statements: usize = kernel.blocks.iter().map(|block| block.statements.len()).sum();
    let mut is_ragged = || Flow::of(kernel, Gang { lanes: 16, is_row: true }).has_ragged_loop(kernel);
    if statements > 2000 || is_ragged() { 8 } else { 16 }
}

/// What a caller needs to know of a kernel in order to launch it.
pub struct Outline {
    /// The most threads in a block.
    pub max_threads: u32,
    pub max_dynamic_shared_bytes: u32,
    /// Each parameter's bytes within [`Launch::parameters`].
    pub parameters: Vec<Range<usize>>,
    /// The most lanes that suit it.
    lanes: usize,
}

/// One kernel of a module, and the machine code that has been compiled for it so far.
pub struct Kernel {
    module: Arc<Module>,
    name: &'static str,
    symbol: String,
    outline: OnceLock<Result<Outline>>,
    /// For gangs of 4, 8 and 16 lanes in a row, and for any other.
    programs: [OnceLock<Result<Program>>; 4],
    pace: AtomicU64,
}

impl Kernel {
    /// `name` is for messages. The module must have a kernel `symbol`, or else the other methods panic.
    pub fn new(module: &Arc<Module>, name: &'static str, symbol: &str) -> Self {
        Self {
            module: module.clone(),
            name,
            symbol: symbol.into(),
            outline: OnceLock::new(),
            programs: Default::default(),
            pace: AtomicU64::new(0),
        }
    }

    fn decoded<T>(&self, then: impl FnOnce(&ptx::Function, decode::Kernel) -> Result<T>) -> Result<T> {
        let ptx = ptx::read(&self.module.ptx)?;
        let entry = ptx.entries.iter().find(|entry| entry.name == self.symbol).expect("the declarations were checked");
        then(entry, decode::decode(self.name, entry, &ptx, self.module.variables()?, self.module.long_bytes())?)
    }

    /// Decodes the kernel, which fails if it has an instruction that the CPU cannot run.
    pub fn outline(&self) -> Result<&Outline> {
        let outline = |entry: &ptx::Function, mut kernel: decode::Kernel| {
            Ok(Outline {
                max_threads: entry.max_threads.unwrap_or(u32::MAX).min(MAX_THREADS as u32),
                max_dynamic_shared_bytes: MAX_SHARED_BYTES - kernel.shared_bytes as u32,
                lanes: max_lanes(&mut kernel.entry),
                parameters: kernel.entry.layout.parameters,
            })
        };
        self.outline.get_or_init(|| self.decoded(outline)).as_ref().map_err(Clone::clone)
    }

    fn program(&self, max_lanes: usize, [width, height, depth]: [u32; 3]) -> Result<&Program> {
        let in_row = if height * depth == 1 { max_lanes } else { max_lanes.min(1 << width.trailing_zeros()) };
        let (gang, place) = match in_row {
            4.. => (Gang { lanes: in_row, is_row: true }, in_row.ilog2() as usize - 2),
            _ => (Gang { lanes: max_lanes.min(8), is_row: false }, 3),
        };
        let compile = || self.decoded(|_, kernel| Program::new(self.name, kernel, gang));
        self.programs[place].get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    /// Runs the kernel to its end, or to its first fault.
    ///
    /// # Safety
    /// The launch's size is within the [`outline`](Self::outline)'s limits, and it has all the parameters' bytes. Its regions,
    /// images and arrays are valid host memory with exposed provenance. Nothing else uses that or the module's variables
    /// meanwhile, except to read what the kernel does not write. The kernel has no data race.
    pub unsafe fn run(&self, launch: &Launch) -> Result<()> {
        let program = self.program(self.outline()?.lanes, launch.block)?;
        let variables = &self.module.variables()?.regions;
        Job::new(&self.module.ptx, program, launch, variables).run(&self.pace)
    }
}
