//! A module's kernels, and their launches.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex, PoisonError};

use super::sys::{self, Handle, KernelNodeParameters, out};
use super::{CudaModule, Stream};
use crate::error::{Error, Result};
use crate::types::launch::{LaunchConfig, LaunchLimits};

/// What a kernel may have without opting in.
const PLAIN_SHARED_BYTES: u32 = 48 << 10;

#[derive(Clone)]
pub(crate) struct CudaFunction {
    pub(super) module: Arc<CudaModule>,
    pub(super) handle: Handle,
    pub name: &'static str,
}

impl CudaFunction {
    /// `name` is for messages. The context is bound.
    pub fn new(module: &Arc<CudaModule>, name: &'static str, symbol: &str) -> Result<Self> {
        Ok(Self { handle: module.function(symbol)?, module: module.clone(), name })
    }

    /// The context is bound.
    pub fn limits(&self) -> Result<LaunchLimits> {
        let device = |attribute| self.module.context.attribute(attribute);
        let sides = |x: c_int| Ok::<_, Error>([device(x)?, device(x + 1)?, device(x + 2)?]);
        // SAFETY: the function is live, and the pointer an out-parameter.
        let own = |attribute| out(|value| unsafe { sys::cuFuncGetAttribute(value, attribute, self.handle) });

        let all = device(sys::DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?.max(PLAIN_SHARED_BYTES);
        let fixed = own(sys::FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        Ok(LaunchLimits {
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

    /// A launch as a graph has it.
    pub(super) fn node(&self, size: &LaunchConfig, arguments: &[*const c_void]) -> KernelNodeParameters {
        let (LaunchConfig { grid, block, shared_bytes }, arguments) = (*size, arguments.as_ptr());
        KernelNodeParameters { function: self.handle, grid, block, shared_bytes, arguments, extra: std::ptr::null() }
    }

    /// # Safety
    /// The stream is live in the current context. The arguments are the kernel's, and it is sound with them.
    #[inline]
    unsafe fn launch(&self, stream: Handle, size: &LaunchConfig, arguments: &[*const c_void]) -> Result<()> {
        let LaunchConfig { grid: [columns, rows, layers], block: [x, y, z], shared_bytes } = *size;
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
    pub(crate) unsafe fn run(
        &self,
        function: &CudaFunction,
        size: &LaunchConfig,
        arguments: &[*const c_void],
    ) -> Result<()> {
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
    fn run_checked(
        &self,
        function: &CudaFunction,
        address: &Mutex<u64>,
        launch: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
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
        Error::of_index_record(function.name, record)
    }
}
