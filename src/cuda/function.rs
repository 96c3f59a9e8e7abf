//! Looks up a module's kernels and launches them.
//!
//! A *checked* kernel is one that was built with index checks. It records an out-of-bounds index in a variable of its
//! module, which cugl reads after each launch.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex, PoisonError};

use super::sys::{self, Handle, KernelNodeParameters, out};
use super::{CudaModule, Stream};
use crate::error::{Error, Result};
use crate::types::launch::{LaunchConfig, LaunchLimits};

/// The shared memory that a block may use without opting in to more.
const DEFAULT_MAX_SHARED_BYTES: u32 = 48 << 10;

#[derive(Clone)]
pub(crate) struct CudaFunction {
    pub(super) module: Arc<CudaModule>,
    pub(super) handle: Handle,
    pub name: &'static str,
}

impl CudaFunction {
    /// Looks up `symbol` in the module. `name` is what messages call the kernel. The context must be current.
    pub fn new(module: &Arc<CudaModule>, name: &'static str, symbol: &str) -> Result<Self> {
        Ok(Self { handle: module.function(symbol)?, module: module.clone(), name })
    }

    /// The context must be current.
    pub fn limits(&self) -> Result<LaunchLimits> {
        let of_device = |attribute| self.module.context.attribute(attribute);
        let xyz_of_device = |x: c_int| Ok::<_, Error>([of_device(x)?, of_device(x + 1)?, of_device(x + 2)?]);
        // SAFETY: the function is live, and the pointer is an out-parameter.
        let of_kernel = |attribute| out(|value| unsafe { sys::cuFuncGetAttribute(value, attribute, self.handle) });

        let opt_in_bytes = of_device(sys::DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let static_bytes = of_kernel(sys::FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        Ok(LaunchLimits {
            threads: of_kernel(sys::FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            block: xyz_of_device(sys::DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            grid: xyz_of_device(sys::DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            shared_bytes: opt_in_bytes.max(DEFAULT_MAX_SHARED_BYTES).saturating_sub(static_bytes),
            default_shared_bytes: DEFAULT_MAX_SHARED_BYTES.saturating_sub(static_bytes),
        })
    }

    /// Opts the kernel in to `bytes` of dynamic shared memory.
    pub fn allow_shared_memory(&self, bytes: u32) -> Result<()> {
        self.module.context.bind()?;
        // SAFETY: the function is live.
        unsafe { sys::cuFuncSetAttribute(self.handle, sys::FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes) }
    }

    pub(super) fn is_checked(&self) -> bool {
        self.module.index_error.is_some()
    }

    /// Describes a launch of the kernel as a graph node.
    pub(super) fn node_parameters(&self, config: &LaunchConfig, arguments: &[*const c_void]) -> KernelNodeParameters {
        let LaunchConfig { grid, block, shared_bytes } = *config;
        KernelNodeParameters {
            function: self.handle,
            grid,
            block,
            shared_bytes,
            arguments: arguments.as_ptr(),
            extra: std::ptr::null(),
        }
    }

    /// # Safety
    /// The stream is live in the current context. The arguments match the kernel's parameters, and the kernel is sound
    /// with them.
    #[inline]
    unsafe fn launch(&self, stream: Handle, config: &LaunchConfig, arguments: &[*const c_void]) -> Result<()> {
        let LaunchConfig { grid, block, shared_bytes } = *config;
        // SAFETY: the caller guarantees that the launch is sound.
        unsafe {
            sys::cuLaunchKernel(
                self.handle,
                grid[0],
                grid[1],
                grid[2],
                block[0],
                block[1],
                block[2],
                shared_bytes,
                stream,
                arguments.as_ptr(),
                std::ptr::null(),
            )
        }
    }
}

impl Stream {
    /// Launches a kernel. It waits for a checked kernel to finish, unless other code is capturing the stream.
    ///
    /// # Safety
    /// The arguments match the kernel's parameters, and the kernel is sound with them.
    #[inline(always)]
    pub(crate) unsafe fn run(
        &self,
        function: &CudaFunction,
        config: &LaunchConfig,
        arguments: &[*const c_void],
    ) -> Result<()> {
        function.module.variable_ordering.before_launch(self)?;
        // SAFETY: the caller guarantees that the launch is sound. The driver refuses it if the wrong context is
        // current.
        let launch = || unsafe { function.launch(*self.handle(), config, arguments) };
        match &function.module.index_error {
            // The context is nearly always current already, and binding it first would cost a few percent of a small
            // launch.
            None => launch().or_else(|error| self.retry_in_context(error, &launch)),
            Some(address) => self.run_checked(function, address, &launch),
        }
    }

    #[cold]
    fn retry_in_context(&self, error: Error, launch: &dyn Fn() -> Result<()>) -> Result<()> {
        match error {
            Error::Driver { code: sys::ERROR_INVALID_CONTEXT | sys::ERROR_INVALID_HANDLE, .. } => {
                self.bind()?;
                launch()
            }
            error => Err(error),
        }
    }

    /// Clears the module's index record at `address`, launches, waits, and returns the error that the kernel recorded.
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
        let address = address.lock().unwrap_or_else(PoisonError::into_inner);
        let mut record = [0u64; 3];
        // SAFETY: the variable is as large as `record`, which outlives the copy because the stream is synchronised even
        // if the copy fails.
        unsafe {
            sys::cuMemsetD8Async(*address, 0, size_of_val(&record), stream)?;
            launch()?;
            let copied = sys::cuMemcpyDtoHAsync_v2(
                record.as_mut_ptr().expose_provenance(),
                *address,
                size_of_val(&record),
                stream,
            );
            let synchronized = sys::cuStreamSynchronize(stream);
            copied?;
            synchronized?;
        }
        Error::check_index_record(function.name, record)
    }
}
