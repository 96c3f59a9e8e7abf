//! Loads CUDA modules, with guards in the kernels that have them, and looks up their kernels and variables.

use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use cugl_ptx::guard::{self, Entry, UNGUARDED_RECORD};

use super::Stream;
use super::device::{ContextRestorer, PrimaryContext};
use super::failures::{KernelSource, Sources};
use super::handles::RawModule;
use super::jit::load_in_any_version;
use super::sys::{self, Handle, out};
use super::variable_ordering::VariableOrdering;
use crate::error::{Error, Result};
use crate::host::VariableUses;

/// The most threads that a block has on any GPU.
const MAX_THREADS: u32 = 1024;

pub(crate) struct CudaModule {
    raw: ManuallyDrop<RawModule>,
    pub(super) context: PrimaryContext,
    pub(super) sources: Arc<Sources>,
    /// The name of each kernel in the loaded module.
    symbols: Vec<String>,
    /// The address of the unguarded kernels' failure record, if they were built with index checks. The lock is held from
    /// a launch until the record has been read.
    pub(super) unguarded_record: Option<Mutex<u64>>,
    pub(super) variable_ordering: VariableOrdering,
    /// The stream of the latest cooperative launch. The lock is held while one is queued.
    pub(super) cooperative_stream: Mutex<Weak<Stream>>,
    pub variable_uses: Arc<VariableUses>,
    /// The stream of the latest view of a variable.
    viewed_on: Mutex<Weak<Stream>>,
}

fn c_string(symbol: &str) -> CString {
    CString::new(symbol).unwrap_or_default()
}

/// The context must be current.
fn function(module: &RawModule, symbol: &str) -> Result<Handle> {
    let symbol = c_string(symbol);
    // SAFETY: the module is live, and the name a C string.
    out(|handle| unsafe { sys::cuModuleGetFunction(handle, *module.handle(), symbol.as_ptr()) })
}

/// The most threads that a block of a kernel can have. The context must be current.
fn max_threads(module: &RawModule, symbol: &str) -> Result<u32> {
    let function = function(module, symbol)?;
    // SAFETY: the function is live, and the pointer is an out-parameter.
    out(|value| unsafe { sys::cuFuncGetAttribute(value, sys::FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function) })
}

/// Loads the kernels with their guards. Returns the module, and the kernels' names in it.
///
/// Guards may take registers, and so lower a kernel's largest block. If one has, this loads the kernel again with the
/// block that it allowed before as its launch bounds.
fn load_with_guards(context: PrimaryContext, text: &str, kernels: &[KernelSource]) -> Result<(RawModule, Vec<String>)> {
    let ptx = cugl_ptx::read(text)?;
    let load = |entries: &[Entry]| {
        let guard::Module { ptx, symbols } = guard::module(&ptx, entries)?;
        // If the original is at fault, its error has the line numbers that the user can find.
        let module = load_in_any_version(context, &ptx).map_err(|error| match error {
            Error::InvalidPtx { .. } => load_in_any_version(context, text).err().unwrap_or(error),
            error => error,
        });
        Ok::<_, Error>((module?, symbols))
    };
    let mut entries = Vec::from_iter(kernels.iter().map(|it| Entry {
        symbol: &it.symbol,
        guarded: it.guarded.as_ref(),
        threads: None,
    }));
    let (module, symbols) = load(&entries)?;

    let mut limited = Vec::new();
    for (index, (entry, symbol)) in entries.iter().zip(&symbols).enumerate() {
        let original = ptx.entries.iter().find(|original| original.name == entry.symbol);
        let has_bounds = original.is_some_and(|it| it.max_threads.is_some() || it.required.block.is_some());
        let threads = max_threads(&module, symbol)?;
        if entry.guarded.is_some() && !has_bounds && threads < MAX_THREADS {
            limited.push((index, threads));
        }
    }
    if limited.is_empty() {
        return Ok((module, symbols));
    }
    let (plain, _) =
        load(&Vec::from_iter(limited.iter().map(|&(index, _)| Entry { guarded: None, ..entries[index] })))?;
    for (index, threads) in limited {
        entries[index].threads = Some(max_threads(&plain, entries[index].symbol)?).filter(|&plain| plain > threads);
    }
    if entries.iter().any(|entry| entry.threads.is_some()) { load(&entries) } else { Ok((module, symbols)) }
}

impl CudaModule {
    /// Loads these kernels of `ptx`, and its variables. If the PTX needs no rewriting, its `cubin` is loaded instead.
    pub fn new(stream: &Stream, ptx: &str, cubin: Option<&[u8]>, kernels: Vec<KernelSource>) -> Result<Arc<Self>> {
        let context = stream.context;
        context.bind()?;
        let has_guards = kernels.iter().any(|kernel| kernel.guarded.is_some());
        let has_index_checks = guard::has_index_checks(ptx);
        let is_rewritten = has_guards || has_index_checks;
        let unchanged = || kernels.iter().map(|kernel| kernel.symbol.clone()).collect();
        let (raw, symbols) = match cubin {
            _ if is_rewritten => load_with_guards(context, ptx, &kernels)?,
            // SAFETY: the image is a complete cubin from NVRTC, and the call writes a new module handle.
            Some(cubin) => (unsafe { RawModule::create(|it| sys::cuModuleLoadData(it, cubin.as_ptr())) }?, unchanged()),
            None => (load_in_any_version(context, ptx)?, unchanged()),
        };
        let mut module = Self {
            raw: ManuallyDrop::new(raw),
            context,
            sources: Arc::new(Sources::new(if is_rewritten { ptx.into() } else { String::new() }, kernels)),
            symbols,
            unguarded_record: None,
            variable_ordering: VariableOrdering::default(),
            cooperative_stream: Mutex::default(),
            variable_uses: Arc::default(),
            viewed_on: Mutex::default(),
        };
        if has_index_checks {
            module.unguarded_record = Some(Mutex::new(module.variable(UNGUARDED_RECORD)?.0));
        }
        // Creating the record now lets the first launch be captured, and allocate nothing.
        if has_guards && stream.check_uncaptured("").is_ok() {
            stream.failure_record()?;
        }
        Ok(Arc::new(module))
    }

    /// Returns the handle of the kernel with this index. The context must be current.
    pub(super) fn function(&self, index: usize) -> Result<Handle> {
        function(&self.raw, &self.symbols[index])
    }

    /// Prepares for a launch of one of the module's kernels on `stream`.
    #[inline(always)]
    pub(super) fn before_launch(&self, stream: &Stream) -> Result<()> {
        self.variable_ordering.before_launch(stream, || stream.failures.watch(&self.sources))
    }

    /// Prepares for an access to the variables: orders the next work on `stream` after all the module's launches so
    /// far, and before all later ones.
    pub fn order_variable_access(&self, stream: &Stream) -> Result<()> {
        self.variable_ordering.before_access(stream)
    }

    /// Notes that a view of a variable is about to be made on `stream`.
    pub fn note_view(&self, stream: &Stream) {
        *self.viewed_on.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&stream.shared());
    }

    /// Returns the stream of a view of a variable, if one may be alive.
    pub(super) fn viewing_stream(&self) -> Option<Arc<Stream>> {
        let stream = || self.viewed_on.lock().unwrap_or_else(PoisonError::into_inner).upgrade();
        self.variable_uses.may_have_view().then(stream)?
    }

    /// Returns a variable's address and size. The context must be current.
    pub fn variable(&self, symbol: &str) -> Result<(u64, usize)> {
        let symbol = c_string(symbol);
        // SAFETY: the module is live, the name is a C string, and the other pointers are out-parameters.
        out(|(address, bytes)| unsafe {
            sys::cuModuleGetGlobal_v2(address, bytes, *self.raw.handle(), symbol.as_ptr())
        })
    }
}

impl Drop for CudaModule {
    fn drop(&mut self) {
        let _context = ContextRestorer::new();
        self.context.bind_for_release();
        match self.variable_ordering.wait() {
            Err(error @ Error::Capturing { .. }) => error.log("unloading kernels, which therefore stay loaded"),
            _ => {
                self.sources.is_loaded.store(false, Release);
                // SAFETY: the module's work has run or has failed permanently, and the handle is not used again.
                unsafe { ManuallyDrop::drop(&mut self.raw) }
            }
        }
    }
}
