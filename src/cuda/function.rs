//! Looks up a module's kernels and launches them.
//!
//! A launch of a *checked* kernel waits for it, and returns its failure at once. A kernel is checked if it has guards
//! and belongs to a checked build, or if its PTX has the index checks of `cugl.cuh`.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, PoisonError};

use cugl_ptx::cooperative::WORKSPACE;
use cugl_ptx::guard::Bounds;

use super::sys::{self, Handle, KernelNodeParameters, out};
use super::{CudaModule, Stream};
use crate::error::{Error, Result};
use crate::types::launch::{Attributes, LaunchConfig, LaunchLimits};

/// The shared memory that a block may use without opting in to more.
const DEFAULT_MAX_SHARED_BYTES: u32 = 48 << 10;

#[derive(Clone)]
pub(crate) struct CudaFunction {
    pub(super) module: Arc<CudaModule>,
    pub(super) handle: Handle,
    /// The kernel's index in its module.
    index: usize,
    pub guards: Option<Guards>,
    is_checked: bool,
    is_cooperative: bool,
}

/// What a launch of a guarded kernel needs. It is kept beside the function, because each step to another allocation
/// costs a small launch a cache miss.
#[derive(Clone)]
pub(crate) struct Guards {
    pub bounds: Bounds,
    pub token: u64,
}

impl CudaFunction {
    /// Looks up the module's kernel with this index. The context must be current.
    pub fn new(module: &Arc<CudaModule>, index: usize, is_cooperative: bool, is_checked_build: bool) -> Result<Self> {
        let guarded = module.sources.kernels[index].guarded.as_ref();
        let guards =
            guarded.map(|guarded| Guards { bounds: guarded.bounds.clone(), token: module.sources.token(index) });
        let is_checked = module.unguarded_record.is_some() || (guards.is_some() && is_checked_build);
        Ok(Self { handle: module.function(index)?, module: module.clone(), index, guards, is_checked, is_cooperative })
    }

    /// Whether a launch is a single call of `cuLaunchKernel`, and so can be a node of a graph.
    #[inline]
    pub fn is_plain(&self) -> bool {
        !self.is_checked && !self.is_cooperative
    }

    /// The context must be current.
    fn attribute(&self, attribute: c_int) -> Result<u32> {
        // SAFETY: the function is live, and the pointer is an out-parameter.
        out(|value| unsafe { sys::cuFuncGetAttribute(value, attribute, self.handle) })
    }

    /// The context must be current.
    pub fn limits(&self) -> Result<LaunchLimits> {
        let of_device = |attribute| self.module.context.attribute(attribute);
        let xyz_of_device = |x: c_int| Ok::<_, Error>([of_device(x)?, of_device(x + 1)?, of_device(x + 2)?]);
        let opt_in_bytes = of_device(sys::DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let static_bytes = self.attribute(sys::FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        Ok(LaunchLimits {
            threads: self.attribute(sys::FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            block: xyz_of_device(sys::DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            grid: xyz_of_device(sys::DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            shared_bytes: opt_in_bytes.max(DEFAULT_MAX_SHARED_BYTES).saturating_sub(static_bytes),
            default_shared_bytes: DEFAULT_MAX_SHARED_BYTES.saturating_sub(static_bytes),
        })
    }

    /// Returns what the kernel uses with the block and the shared memory of `config`.
    pub fn attributes(&self, config: &LaunchConfig, limits: &LaunchLimits) -> Result<Attributes> {
        let LaunchConfig { block, shared_bytes, .. } = *config;
        let context = self.module.context;
        context.bind()?;
        if shared_bytes > limits.default_shared_bytes {
            self.allow_shared_memory(limits.shared_bytes)?;
        }
        let threads: u32 = block.iter().product();
        // SAFETY: the function is live, and the pointer is an out-parameter.
        let blocks = out(|blocks| unsafe {
            sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, self.handle, threads, shared_bytes as usize)
        })?;
        let max_threads = context.attribute(sys::DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        Ok(Attributes {
            block,
            registers: Some(self.attribute(sys::FUNC_ATTRIBUTE_NUM_REGS)?),
            shared_bytes: self.attribute(sys::FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)? + shared_bytes,
            occupancy: Some((blocks * threads.next_multiple_of(32)) as f32 / max_threads as f32),
            resident_blocks: blocks * context.attribute(sys::DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        })
    }

    /// Opts the kernel in to `bytes` of dynamic shared memory.
    pub fn allow_shared_memory(&self, bytes: u32) -> Result<()> {
        self.module.context.bind()?;
        // SAFETY: the function is live.
        unsafe { sys::cuFuncSetAttribute(self.handle, sys::FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes) }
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
    #[inline(always)]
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
        function.module.before_launch(self)?;
        if function.is_cooperative {
            // SAFETY: the caller guarantees that the launch is sound.
            return unsafe { self.run_cooperative(function, config, arguments) };
        }
        // SAFETY: the caller guarantees that the launch is sound. The driver refuses it if the wrong context is
        // current.
        let launch = || unsafe { function.launch(*self.handle(), config, arguments) };
        if function.is_checked {
            return self.run_checked(function, &launch);
        }
        // The context is nearly always current already, and binding it first would cost a few percent of a small launch.
        // SAFETY: as for `launch`. Calling it here would keep it out of line.
        let outcome = unsafe { function.launch(*self.handle(), config, arguments) };
        outcome.or_else(|error| self.retry_in_context(error, &launch))
    }

    /// Launches a kernel that synchronises its grid.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    #[cold]
    unsafe fn run_cooperative(
        &self,
        function: &CudaFunction,
        config: &LaunchConfig,
        arguments: &[*const c_void],
    ) -> Result<()> {
        let LaunchConfig { grid: [x, y, z], block: [width, height, depth], shared_bytes } = *config;
        let stream = self.bound()?;
        let module = &function.module;
        let launch = || {
            // The module has one workspace, so its cooperative launches take turns, whatever their streams.
            let mut latest = module.cooperative_stream.lock().unwrap_or_else(PoisonError::into_inner);
            latest.upgrade().map_or(Ok(()), |earlier| self.follow(&earlier))?;
            *latest = Arc::downgrade(&self.shared());
            let (workspace, bytes) = module.variable(WORKSPACE)?;
            // SAFETY: the memset covers just the variable, and the caller guarantees that the launch is sound.
            unsafe {
                sys::cuMemsetD8Async(workspace, 0, bytes, stream)?;
                let (handle, arguments) = (function.handle, arguments.as_ptr());
                sys::cuLaunchCooperativeKernel(handle, x, y, z, width, height, depth, shared_bytes, stream, arguments)
            }
        };
        if function.is_checked { self.run_checked(function, &launch) } else { launch() }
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

    /// Launches, waits, and returns the failure that the kernel reported.
    #[cold]
    fn run_checked(&self, function: &CudaFunction, launch: &dyn Fn() -> Result<()>) -> Result<()> {
        self.bind()?;
        if self.check_uncaptured("").is_err() {
            return launch();
        }
        let (None, Some(record)) = (&function.guards, &function.module.unguarded_record) else {
            launch()?;
            self.synchronize()?;
            return self.take_failure();
        };
        let record = record.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: this is the module's record. A launch that other code has captured may have left a failure in it.
        unsafe { self.clear_failure(*record) }?;
        launch()?;
        // SAFETY: this is the module's record.
        let failure = unsafe { self.read_failure(*record) }?;
        failure.map_or(Ok(()), |failure| Err(function.module.sources.error(function.index, &failure)))
    }
}
