//! Modules and kernels: the crate's entry points, which decode and compile on first use and keep the results.

use std::ffi::c_long;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cugl_ptx as ptx;
use cugl_ptx::guard::Parameter;

use crate::analysis::Divergence;
use crate::compile::CompiledKernel;
use crate::decode::{DecodedKernel, decode};
use crate::error::Result;
use crate::gang::Gang;
use crate::instrument::Hazards;
use crate::ir::IrFunction;
use crate::launch::{Launch, Region};
use crate::run::{Job, MAX_THREADS};
use crate::variables::Variables;

/// The size of a `long` in the kernels' source. Device code has that of the host's compiler, which is 4 on Windows.
const LONG_BYTES: u8 = size_of::<c_long>() as u8;

/// The most shared memory that any GPU allows a block.
const MAX_SHARED_BYTES: u32 = 227 << 10;

/// The PTX of one file, and its variables. Nothing is read or allocated until a kernel or a variable is used.
pub struct Module {
    ptx: String,
    variables: OnceLock<Result<Variables>>,
    /// Held during a cooperative launch, because the module has one workspace for them all.
    cooperative_turn: Mutex<()>,
}

impl Module {
    /// Copies the text of the PTX.
    pub fn new(ptx: &str) -> Arc<Self> {
        Arc::new(Self { ptx: ptx.into(), variables: OnceLock::new(), cooperative_turn: Mutex::default() })
    }

    /// The text of the PTX.
    pub fn ptx(&self) -> &str {
        &self.ptx
    }

    fn variables(&self) -> Result<&Variables> {
        self.variables.get_or_init(|| Variables::new(&ptx::read(&self.ptx)?)).as_ref().map_err(Clone::clone)
    }

    /// The memory of a `__device__` or `__constant__` variable, which lasts as long as the module.
    ///
    /// # Errors
    /// [`Ptx`](crate::Error::Ptx) if the PTX is malformed. [`OutOfMemory`](crate::Error::OutOfMemory) or
    /// [`VariablesTooLarge`](crate::Error::VariablesTooLarge) if the module's variables cannot be allocated.
    pub fn variable(&self, symbol: &str) -> Result<Option<&Region>> {
        Ok(self.variables()?.find(symbol))
    }
}

/// The widest gang that suits a kernel. More lanes share the cost of each branch and check, but they make more code,
/// and in a divergent loop they all wait for the slowest.
fn max_lanes(kernel: &mut IrFunction) -> usize {
    let statements: usize = kernel.blocks.iter().map(|block| block.statements.len()).sum();
    if statements > 2000 {
        return 8;
    }
    let divergence = Divergence::of(kernel, Gang { lanes: 16, is_row: true });
    if divergence.has_divergent_loop(kernel) { 8 } else { 16 }
}

/// The widest gang that fits a block of this size, and its index in [`Kernel::compiled`].
fn gang_for(max_lanes: usize, [width, height, depth]: [u32; 3]) -> (Gang, usize) {
    // No gang straddles two rows if its size divides the width.
    let in_row = if height * depth == 1 { max_lanes } else { max_lanes.min(1 << width.trailing_zeros()) };
    match in_row {
        4.. => (Gang { lanes: in_row, is_row: true }, in_row.ilog2() as usize - 2),
        _ => (Gang { lanes: max_lanes.min(8), is_row: false }, 3),
    }
}

/// What a caller needs to know of a kernel in order to launch it.
pub struct KernelInfo {
    /// The largest number of threads in a block.
    pub max_threads: u32,
    /// The size of the kernel's `__shared__` variables.
    pub static_shared_bytes: u32,
    /// The largest [`Launch::shared_bytes`].
    pub max_dynamic_shared_bytes: u32,
    /// Each parameter's bytes within [`Launch::parameters`].
    pub parameters: Vec<Range<usize>>,
    /// The number of lanes in the widest gang that suits the kernel.
    lanes: usize,
}

/// One kernel of a module, and the machine code that has been compiled for it so far.
pub struct Kernel {
    module: Arc<Module>,
    name: &'static str,
    symbol: String,
    info: OnceLock<Result<KernelInfo>>,
    /// The code for gangs of 4, 8 and 16 lanes that lie in one row of the block, and then for gangs that do not.
    compiled: [OnceLock<Result<CompiledKernel>>; 4],
    /// The code for checked launches, with what it was compiled for.
    checked: Mutex<Vec<(Gang, Hazards, Arc<CompiledKernel>)>>,
    /// The nanoseconds that a thousand threads took in the last launch, or 0 before the first.
    pace: AtomicU64,
}

impl Kernel {
    /// Names a kernel without reading it. Error messages call it `name`. If the module has no kernel `symbol`, the
    /// other methods panic.
    pub fn new(module: &Arc<Module>, name: &'static str, symbol: &str) -> Self {
        Self {
            module: module.clone(),
            name,
            symbol: symbol.into(),
            info: OnceLock::new(),
            compiled: Default::default(),
            checked: Mutex::default(),
            pace: AtomicU64::new(0),
        }
    }

    /// Decodes the kernel and passes it to `then`. The IR is not kept, because it is needed only a few times.
    fn with_decoded<T>(
        &self,
        parameters: Option<&[Parameter]>,
        then: impl FnOnce(&ptx::Function, DecodedKernel) -> Result<T>,
    ) -> Result<T> {
        let ptx = ptx::read(&self.module.ptx)?;
        let entry = ptx.entries.iter().find(|entry| entry.name == self.symbol).expect("the declarations were checked");
        let kernel = decode(self.name, entry, &ptx, self.module.variables()?, LONG_BYTES, parameters)?;
        then(entry, kernel)
    }

    /// The kernel's limits and the layout of its parameters. The first call decodes the kernel.
    ///
    /// # Errors
    /// [`Unsupported`](crate::Error::Unsupported) if the kernel has an instruction that the CPU cannot run, and the
    /// errors of [`Module::variable`].
    pub fn info(&self) -> Result<&KernelInfo> {
        let describe = |entry: &ptx::Function, mut kernel: DecodedKernel| {
            Ok(KernelInfo {
                max_threads: entry.max_threads.unwrap_or(u32::MAX).min(MAX_THREADS as u32),
                static_shared_bytes: kernel.shared_bytes as u32,
                max_dynamic_shared_bytes: MAX_SHARED_BYTES - kernel.shared_bytes as u32,
                lanes: max_lanes(&mut kernel.entry),
                parameters: kernel.entry.layout.parameters,
            })
        };
        self.info.get_or_init(|| self.with_decoded(None, describe)).as_ref().map_err(Clone::clone)
    }

    /// Prints the compiler's IR for the kernel and for each function that it can call, in a PTX-like form. The text is
    /// meant for debugging the compiler, and its form may change.
    ///
    /// ```
    /// let ptx = "
    /// .version 8.1
    /// .target sm_80
    /// .address_size 64
    /// .visible .entry wait(.param .u64 unused)
    /// {
    ///     bar.sync 0;
    ///     ret;
    /// }";
    /// let kernel = cugl_cpu::Kernel::new(&cugl_cpu::Module::new(ptx), "wait", "wait");
    /// assert!(kernel.ir_text()?.contains("pause bar.sync 0, 0 -> bb1;"));
    /// # Ok::<(), cugl_cpu::Error>(())
    /// ```
    ///
    /// # Errors
    /// The same as for [`info`](Self::info).
    pub fn ir_text(&self) -> Result<String> {
        self.with_decoded(None, |_, kernel| Ok(kernel.to_string()))
    }

    fn compile(&self, launch: &Launch, gang: Gang, hazards: Option<&Hazards>) -> Result<CompiledKernel> {
        let parameters = Vec::from_iter(launch.arguments.iter().map(|argument| match argument.regions {
            [Some(_), Some(_)] => Parameter::List { align: 1 },
            [Some(_), None] => Parameter::Memory { align: 1 },
            [None, _] => Parameter::Value,
        }));
        self.with_decoded(Some(&parameters), |_, kernel| CompiledKernel::new(self.name, kernel, gang, hazards))
    }

    /// The machine code for a checked launch, which is compiled if no earlier launch had this gang and these hazards.
    fn compiled_with_checks(&self, launch: &Launch, gang: Gang, hazards: Hazards) -> Result<Arc<CompiledKernel>> {
        let mut checked = self.checked.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((.., compiled)) = checked.iter().find(|known| known.0 == gang && known.1 == hazards) {
            return Ok(compiled.clone());
        }
        let compiled = Arc::new(self.compile(launch, gang, Some(&hazards))?);
        checked.push((gang, hazards, compiled.clone()));
        Ok(compiled)
    }

    /// Runs the kernel to its end, or to its first fault.
    ///
    /// # Errors
    /// [`Fault`](crate::Error::Fault) if a thread was stopped, [`OutOfMemory`](crate::Error::OutOfMemory) if a block's
    /// memory cannot be allocated, and the errors of [`info`](Self::info).
    ///
    /// # Safety
    /// - The launch's size is within the limits of [`info`](Self::info), and it has the bytes of every parameter.
    /// - Its regions, images and arrays are valid host memory with exposed provenance.
    /// - During the launch, nothing else uses that memory or the module's variables, except to read what the kernel
    ///   does not write.
    pub unsafe fn run(&self, launch: &Launch) -> Result<()> {
        self.job(launch)?.run(&self.pace)
    }

    fn job<'a>(&'a self, launch: &'a Launch) -> Result<Job<'a>> {
        let (gang, index) = gang_for(self.info()?.lanes, launch.block);
        let compiled =
            self.compiled[index].get_or_init(|| self.compile(launch, gang, None)).as_ref().map_err(Clone::clone)?;
        Ok(Job::new(&self.module.ptx, compiled.program(), launch, &self.module.variables()?.regions))
    }

    /// Does what [`run`](Self::run) does, but gives each block a host thread, so that any block may wait for any other.
    /// It first zeroes the module's [grid workspace](ptx::cooperative).
    ///
    /// # Errors
    /// Those of [`run`](Self::run).
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    pub unsafe fn run_cooperative(&self, launch: &Launch) -> Result<()> {
        let _turn = self.module.cooperative_turn.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(workspace) = self.module.variable(ptx::cooperative::WORKSPACE)? {
            let start = std::ptr::with_exposed_provenance_mut::<u8>(workspace.start as usize);
            // SAFETY: this is the variable's memory, which only cooperative launches use, and they take turns.
            unsafe { start.write_bytes(0, workspace.bytes) };
        }
        self.job(launch)?.run_cooperative()
    }

    /// Does what [`run`](Self::run) does, and also finds data races, uses of unwritten memory, divergent barriers and
    /// wrong member masks. The blocks run one after another on the calling thread.
    ///
    /// `unwritten` lists the host addresses within the launch's regions and images that hold no value yet, in order and
    /// with no overlap. What the kernel writes is removed from it.
    ///
    /// # Errors
    /// Those of [`run`](Self::run), and [`TooLargeToCheck`](crate::Error::TooLargeToCheck).
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    pub unsafe fn run_checked(&self, launch: &Launch, unwritten: &mut Vec<Range<u64>>) -> Result<()> {
        let (gang, _) = gang_for(self.info()?.lanes, launch.block);
        let compiled = self.compiled_with_checks(launch, gang, Hazards::of(launch, unwritten))?;
        let variables = &self.module.variables()?.regions;
        Job::new(&self.module.ptx, compiled.program(), launch, variables).run_checked(unwritten)
    }
}

#[cfg(test)]
mod tests;
