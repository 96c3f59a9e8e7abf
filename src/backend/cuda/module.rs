//! Loaded modules, their kernels, and launches of those.

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, PoisonError};

use super::device::{KeepContext, Primary};
use super::globals::Globals;
use super::handles::RawModule;
use super::nvrtc::Compiled;
use super::sys::{self, Handle, out};
use super::{RecordedArgument, Reference, Step, Stream, is_recording};
use crate::error::{Error, Result};

/// What a kernel may have without opting in.
const PLAIN_SHARED_BYTES: u32 = 48 << 10;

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

pub(crate) struct Module {
    raw: ManuallyDrop<RawModule>,
    context: Primary,
    /// The address of `cugl_index_error` in a checked build. Its lock is held from a launch until that has been read.
    index_error: Option<Mutex<u64>>,
    pub(super) globals: Globals,
}

#[derive(Clone)]
pub(crate) struct Function {
    pub(super) module: Arc<Module>,
    pub(super) handle: Handle,
    pub name: &'static str,
}

fn c_string(symbol: &str) -> CString {
    CString::new(symbol).unwrap_or_default()
}

impl Module {
    fn new(context: Primary, raw: RawModule, ptx: &str) -> Result<Arc<Self>> {
        let mut module = Self { raw: ManuallyDrop::new(raw), context, index_error: None, globals: Globals::default() };
        if ptx
            .lines()
            .any(|line| line.contains(".global") && line.contains(" cugl_index_error[") && !line.starts_with("//"))
        {
            module.index_error = Some(Mutex::new(module.variable("cugl_index_error")?.0));
        }
        Ok(Arc::new(module))
    }

    /// Also gives the fallback, if that is what was loaded.
    pub fn from_ptx(stream: &Stream, ptx: &str) -> Result<(Arc<Self>, Option<String>)> {
        let (raw, fallback) = stream.load_ptx(ptx)?;
        Ok((Self::new(stream.context, raw, fallback.as_deref().unwrap_or(ptx))?, fallback))
    }

    pub fn from_compiled(stream: &Stream, Compiled { ptx, cubin }: &Compiled) -> Result<Arc<Self>> {
        let Some(cubin) = cubin else { return Ok(Self::from_ptx(stream, ptx)?.0) };
        stream.bind()?;
        // SAFETY: the image is whole, from NVRTC, and the call makes a module.
        let raw = unsafe { RawModule::create(|module| sys::cuModuleLoadData(module, cubin.as_ptr())) }?;
        Self::new(stream.context, raw, ptx)
    }

    /// `name` is for messages. The context is bound.
    pub fn function(self: &Arc<Self>, name: &'static str, symbol: &str) -> Result<Function> {
        self.function_named(name, &c_string(symbol))
    }

    fn function_named(self: &Arc<Self>, name: &'static str, symbol: &CStr) -> Result<Function> {
        // SAFETY: the module is live, and the name a C string.
        let handle = out(|handle| unsafe { sys::cuModuleGetFunction(handle, *self.raw.handle(), symbol.as_ptr()) })?;
        Ok(Function { module: self.clone(), handle, name })
    }

    /// Puts what `stream` queues next after all the module's launches so far, and before all later ones.
    pub fn lend_variables(&self, stream: &Stream) -> Result<()> {
        self.globals.before_access(stream)
    }

    /// Its address and size. The context is bound.
    pub fn variable(&self, symbol: &str) -> Result<(u64, usize)> {
        let symbol = c_string(symbol);
        // SAFETY: as above, and the other pointers are out-parameters.
        out(|(address, bytes)| unsafe {
            sys::cuModuleGetGlobal_v2(address, bytes, *self.raw.handle(), symbol.as_ptr())
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let _context = KeepContext::new();
        self.context.bind_for_release();
        // SAFETY: it has no arguments. Any stream of the backend may still have work from this module.
        match unsafe { sys::cuCtxSynchronize() } {
            Err(error @ Error::Capturing { .. }) => error.log("unloading kernels, which therefore stay loaded"),
            // SAFETY: that work has run or failed for good, and the handle is not used again.
            _ => unsafe { ManuallyDrop::drop(&mut self.raw) },
        }
    }
}

impl Function {
    /// The context is bound.
    pub fn limits(&self) -> Result<Limits> {
        let device = |attribute| self.module.context.attribute(attribute);
        let sides = |x: c_int| Ok::<_, Error>([device(x)?, device(x + 1)?, device(x + 2)?]);
        // SAFETY: the function is live, and the pointer an out-parameter.
        let own = |attribute| out(|value| unsafe { sys::cuFuncGetAttribute(value, attribute, self.handle) });

        let all = device(sys::DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?.max(PLAIN_SHARED_BYTES);
        let fixed = own(sys::FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        Ok(Limits {
            threads: own(sys::FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            block: sides(sys::DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            grid: sides(sys::DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            shared_bytes: all.saturating_sub(fixed),
            plain_shared_bytes: PLAIN_SHARED_BYTES.saturating_sub(fixed),
        })
    }

    /// Opts into this much dynamic shared memory.
    pub fn allow_shared_memory(&self, bytes: u32) -> Result<()> {
        self.module.context.bind()?;
        // SAFETY: the function is live.
        unsafe { sys::cuFuncSetAttribute(self.handle, sys::FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes) }
    }

    pub(super) fn is_checked(&self) -> bool {
        self.module.index_error.is_some()
    }

    /// # Safety
    /// The stream is live in the current context. The arguments are the kernel's, and it is sound with them.
    #[inline]
    pub(super) unsafe fn launch(&self, stream: Handle, size: &Dimensions, arguments: &[*const c_void]) -> Result<()> {
        let Dimensions { grid: [columns, rows, layers], block: [x, y, z], shared_bytes } = *size;
        // SAFETY: the caller vouches for the launch.
        unsafe {
            sys::cuLaunchKernel(
                self.handle,
                columns,
                rows,
                layers,
                x,
                y,
                z,
                shared_bytes,
                stream,
                arguments.as_ptr(),
                std::ptr::null(),
            )
        }
    }
}

impl Stream {
    /// Launches a kernel. A checked one is waited for, unless other code is capturing the stream.
    ///
    /// # Safety
    /// The arguments are the kernel's, and it is sound with them.
    #[inline(always)]
    pub(crate) unsafe fn run(&self, function: &Function, size: &Dimensions, arguments: &[*const c_void]) -> Result<()> {
        function.module.globals.before_launch(self)?;
        // SAFETY: the caller vouches for the launch, and the driver refuses it if the thread's context will not do.
        let launch = || unsafe { function.launch(*self.handle(), size, arguments) };
        match &function.module.index_error {
            // The context is nearly always current, and asking for it would cost a few percent of a small launch.
            None => launch().or_else(|error| self.retry_in_context(error, &launch)),
            Some(address) => self.run_checked(function, address, &launch),
        }
    }

    #[cold]
    fn retry_in_context(&self, error: Error, launch: &dyn Fn() -> Result<()>) -> Result<()> {
        match error {
            Error::Driver { code: sys::ERROR_INVALID_CONTEXT | sys::ERROR_INVALID_HANDLE, .. } => {
                self.bind().and_then(|()| launch())
            }
            error => Err(error),
        }
    }

    /// `address` is the module's `index_error`.
    #[cold]
    fn run_checked(&self, function: &Function, address: &Mutex<u64>, launch: &dyn Fn() -> Result<()>) -> Result<()> {
        let stream = self.bound()?;
        if self.check_uncaptured("").is_err() {
            return launch();
        }
        let (address, mut record) = (address.lock().unwrap_or_else(PoisonError::into_inner), [0u64; 3]);
        // SAFETY: the variable is as large as the record, which outlives the wait.
        unsafe {
            sys::cuMemsetD8Async(*address, 0, size_of_val(&record), stream)?;
            launch()?;
            let copied = sys::cuMemcpyDtoHAsync_v2(
                record.as_mut_ptr().expose_provenance(),
                *address,
                size_of_val(&record),
                stream,
            );
            copied.and(sys::cuStreamSynchronize(stream))?;
        }
        match record {
            [0, ..] => Ok(()),
            [_, index, len] => {
                Err(Error::IndexOutOfRange { kernel: function.name.into(), index: index as i64, len: len as usize })
            }
        }
    }
}

/// One of the library's kernel files, loaded into each context on first use and kept for the life of the process.
pub(crate) struct Program {
    ptx: &'static str,
    /// Those that have been launched, which keep their modules loaded.
    kernels: Mutex<Vec<(&'static CStr, &'static Function)>>,
}

impl Program {
    pub const fn new(ptx: &'static str) -> Self {
        Self { ptx, kernels: Mutex::new(Vec::new()) }
    }

    /// The context is bound.
    fn function(&self, stream: &Stream, kernel: &'static CStr) -> Result<&'static Function> {
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        let mut in_context = kernels.iter().filter(|(_, function)| function.module.context == stream.context);
        if let Some((_, function)) = in_context.clone().find(|(name, _)| *name == kernel) {
            return Ok(function);
        }
        let module = match in_context.next() {
            Some((_, sibling)) => sibling.module.clone(),
            None => Module::from_ptx(stream, self.ptx)?.0,
        };
        let function = &*Box::leak(Box::new(module.function_named(kernel.to_str().unwrap_or_default(), kernel)?));
        kernels.push((kernel, function));
        Ok(function)
    }

    /// Launches or records a kernel whose one parameter is `argument`, on a 2-D grid.
    ///
    /// # Safety
    /// `T` is laid out as the kernel's parameter, and the kernel is sound with these values and this grid. It touches only
    /// what `references` lists, each with its offset in `T`.
    pub unsafe fn launch<T: bytemuck::NoUninit>(
        &self,
        stream: &Stream,
        kernel: &'static CStr,
        ([columns, rows], [x, y]): ([u32; 2], [u32; 2]),
        argument: &T,
        references: &[(usize, Reference)],
    ) -> Result<()> {
        stream.bind()?;
        let (function, bytes) = (self.function(stream, kernel)?, bytemuck::bytes_of(argument));
        let dimensions = Dimensions { grid: [columns, rows, 1], block: [x, y, 1], shared_bytes: 0 };
        if is_recording() {
            let arguments = vec![RecordedArgument { bytes: bytes.into(), scalar: None, references: references.into() }];
            return stream.push(Step::Launch { function: function.clone(), dimensions, arguments });
        }
        // SAFETY: the context is bound, and the caller vouches for the launch.
        unsafe { function.launch(*stream.handle(), &dimensions, &[bytes.as_ptr().cast()]) }
    }
}
