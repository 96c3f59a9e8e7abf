//! The CUDA driver's functions, which are looked up at run time. Each is wrapped to turn its status code into a
//! [`Result`].

#![allow(non_snake_case)]
// The functions and types that export memory to OpenGL are used only on Linux.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

#[cfg(test)]
pub(crate) mod faults;
mod library;
mod types;

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use libloading::Library;
pub use library::require;
pub use types::*;

use crate::error::{Error, Result, sticky_error};

/// The value that a wrapped function returns for a status code that is not an error.
trait Success: Sized {
    fn from_status(status: u32) -> Option<Self>;
}

impl Success for () {
    #[inline]
    fn from_status(status: u32) -> Option<()> {
        (status == 0).then_some(())
    }
}

/// The answer of a query such as `cuEventQuery`: whether the work is complete.
impl Success for bool {
    fn from_status(status: u32) -> Option<bool> {
        matches!(status, 0 | ERROR_NOT_READY).then_some(status == 0)
    }
}

/// Defines the table of function pointers, and for each a wrapper of the same name that returns a `Result`.
macro_rules! driver {
    (@success) => { () };
    (@success $success:ty) => { $success };
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $success:ty)?;)+) => {
        /// A function that the driver lacks is `None`, so that only the operations that need it fail.
        struct DriverApi {
            $($name: Option<unsafe extern "system" fn($($type),*) -> u32>,)+
            cuGetErrorName: Option<unsafe extern "system" fn(u32, *mut *const c_char) -> u32>,
            _library: Library,
        }

        impl DriverApi {
            fn new(library: Library) -> Self {
                // SAFETY: these are the functions' signatures in `cuda.h`, and the library is kept beside them.
                unsafe {
                    Self {
                        $($name: library.get(stringify!($name).as_bytes()).ok().map(|symbol| *symbol),)+
                        cuGetErrorName: library.get(b"cuGetErrorName").ok().map(|symbol| *symbol),
                        _library: library,
                    }
                }
            }
        }

        $(
            /// # Safety
            /// The arguments are valid for the driver function of this name.
            #[allow(clippy::too_many_arguments)]
            #[inline(always)]
            pub unsafe fn $name($($argument: $type),*) -> Result<driver!(@success $($success)?)> {
                // SAFETY: the caller guarantees that the arguments are valid.
                call(stringify!($name), table()?.$name, |function| unsafe { function($($argument),*) })
            }
        )+
    };
}

driver! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, len: c_int, device: c_int);
    cuDeviceGetAttribute(value: *mut c_uint, attribute: c_int, device: c_int);
    cuGLGetDevices_v2(count: *mut c_uint, devices: *mut c_int, capacity: c_uint, list: c_uint);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuCtxGetCurrent(context: *mut Handle);
    cuCtxSetCurrent(context: Handle);

    cuStreamCreate(stream: *mut Handle, flags: c_uint);
    cuStreamDestroy_v2(stream: Handle);
    cuStreamGetCtx(stream: Handle, context: *mut Handle);
    cuStreamIsCapturing(stream: Handle, status: *mut c_uint);
    cuStreamSynchronize(stream: Handle);
    cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint);
    cuEventCreate(event: *mut Handle, flags: c_uint);
    cuEventDestroy_v2(event: Handle);
    cuEventQuery(event: Handle) -> bool;
    cuEventRecord(event: Handle, stream: Handle);
    cuEventSynchronize(event: Handle);
    cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle);

    cuStreamBeginCapture_v2(stream: Handle, mode: c_uint);
    cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);
    cuStreamEndCapture(stream: Handle, graph: *mut Handle);
    cuGraphCreate(graph: *mut Handle, flags: c_uint);
    cuGraphAddKernelNode(
        node: *mut Handle, graph: Handle, after: *const Handle, count: usize, parameters: *const KernelNodeParameters
    );
    cuGraphAddMemcpyNode(
        node: *mut Handle, graph: Handle, after: *const Handle, count: usize, copy: *const Copy3d, context: Handle
    );
    cuGraphAddMemsetNode(
        node: *mut Handle, graph: Handle, after: *const Handle, count: usize, set: *const MemsetParameters,
        context: Handle
    );
    cuGraphDestroy(graph: Handle);
    cuGraphInstantiateWithFlags(exec: *mut Handle, graph: Handle, flags: u64);
    cuGraphExecKernelNodeSetParams(exec: Handle, node: Handle, parameters: *const KernelNodeParameters);
    cuGraphLaunch(exec: Handle, stream: Handle);
    cuGraphExecDestroy(exec: Handle);

    cuModuleLoadDataEx(
        module: *mut Handle, image: *const c_char, count: c_uint, options: *mut c_uint, values: *mut usize
    );
    cuModuleLoadData(module: *mut Handle, image: *const u8);
    cuModuleGetGlobal_v2(address: *mut u64, bytes: *mut usize, module: Handle, name: *const c_char);
    cuFuncGetAttribute(value: *mut c_uint, attribute: c_int, function: Handle);
    cuFuncSetAttribute(function: Handle, attribute: c_int, value: c_uint);
    cuModuleUnload(module: Handle);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared_bytes: c_uint, stream: Handle, arguments: *const *const c_void, extra: *const c_void
    );
    cuLaunchCooperativeKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared_bytes: c_uint, stream: Handle, arguments: *const *const c_void
    );
    cuOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: *mut c_uint, function: Handle, threads: c_uint, shared_bytes: usize
    );

    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemHostAlloc(start: *mut *mut u8, bytes: usize, flags: c_uint);
    cuMemFreeHost(start: *mut u8);
    cuMemHostRegister_v2(start: *mut u8, bytes: usize, flags: c_uint);
    cuMemHostUnregister(start: *mut u8);
    cuMemGetAllocationGranularity(bytes: *mut usize, properties: *const AllocationProperties, option: c_uint);
    cuMemCreate(allocation: *mut u64, bytes: usize, properties: *const AllocationProperties, flags: u64);
    cuMemExportToShareableHandle(descriptor: *mut c_int, allocation: u64, handle_type: c_uint, flags: u64);
    cuMemRelease(allocation: u64);
    cuArray3DCreate_v2(array: *mut Handle, descriptor: *const ArrayDescriptor);
    cuArrayDestroy(array: Handle);
    cuMipmappedArrayCreate(levels: *mut Handle, descriptor: *const ArrayDescriptor, count: c_uint);
    cuMipmappedArrayDestroy(levels: Handle);

    cuMemcpyHtoDAsync_v2(to: u64, from: usize, bytes: usize, stream: Handle);
    cuMemcpyDtoHAsync_v2(to: usize, from: u64, bytes: usize, stream: Handle);
    cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle);
    cuMemcpy3DAsync_v2(copy: *const Copy3d, stream: Handle);
    cuMemsetD8Async(address: u64, value: u8, count: usize, stream: Handle);
    cuMemsetD32Async(address: u64, value: u32, count: usize, stream: Handle);

    cuSurfObjectCreate(object: *mut u64, resource: *const ResourceDescriptor);
    cuSurfObjectDestroy(object: u64);
    cuTexObjectCreate(
        object: *mut u64, resource: *const ResourceDescriptor, texture: *const TextureDescriptor, view: usize
    );
    cuTexObjectDestroy(object: u64);

    cuGraphicsGLRegisterBuffer(resource: *mut Handle, buffer: c_uint, flags: c_uint);
    cuGraphicsGLRegisterImage(resource: *mut Handle, image: c_uint, target: c_uint, flags: c_uint);
    cuGraphicsUnregisterResource(resource: Handle);
    cuGraphicsResourceSetMapFlags_v2(resource: Handle, flags: c_uint);
    cuGraphicsMapResources(count: c_uint, resources: *const Handle, stream: Handle);
    cuGraphicsUnmapResources(count: c_uint, resources: *const Handle, stream: Handle);
    cuGraphicsResourceGetMappedPointer_v2(address: *mut u64, bytes: *mut usize, resource: Handle);
    cuGraphicsResourceGetMappedMipmappedArray(levels: *mut Handle, resource: Handle);
    cuGraphicsSubResourceGetMappedArray(array: *mut Handle, resource: Handle, face: c_uint, level: c_uint);
    cuMipmappedArrayGetLevel(array: *mut Handle, levels: Handle, level: c_uint);
}

/// The driver is loaded once, and stays loaded.
static TABLE: OnceLock<Result<DriverApi>> = OnceLock::new();

#[inline(always)]
fn table() -> Result<&'static DriverApi> {
    if let Some(Ok(table)) = TABLE.get() { Ok(table) } else { load() }
}

#[cold]
fn load() -> Result<&'static DriverApi> {
    TABLE.get_or_init(|| library::open(library::NAME).map(DriverApi::new)).as_ref().map_err(Error::clone)
}

#[inline(always)]
fn call<F, T: Success>(name: &'static str, function: Option<F>, invoke: impl FnOnce(F) -> u32) -> Result<T> {
    let function = function.ok_or_else(|| library::missing_function(name))?;
    #[cfg(test)]
    let invoke = |function| faults::intercept(name, || invoke(function));
    let status = invoke(function);
    T::from_status(status).ok_or_else(|| failure(name, status))
}

/// Converts the status code that `call` returned into an error.
#[cold]
pub fn failure(call: &'static str, code: u32) -> Error {
    // The toolkit's stub library cannot name any code, not even the one that it returns.
    let mut name = if code == ERROR_STUB_LIBRARY { c"CUDA_ERROR_STUB_LIBRARY" } else { c"an unknown error" };
    if let Some(name_of) = table().ok().and_then(|table| table.cuGetErrorName) {
        let mut found = std::ptr::null();
        // SAFETY: `cuGetErrorName` writes null or a pointer to a static C string.
        unsafe {
            name_of(code, &mut found);
            name = if found.is_null() { name } else { CStr::from_ptr(found) };
        }
    }
    let name = name.to_string_lossy().into_owned();
    match code {
        _ if sticky_error(code).is_some() => Error::KernelFault { call, code, name },
        ERROR_STREAM_CAPTURE_UNSUPPORTED..=ERROR_STREAM_CAPTURE_WRONG_THREAD => {
            Error::Capturing { action: format!("call {call} ({name})") }
        }
        _ => Error::Driver { call, code, name },
    }
}

/// Calls a function that has an out-parameter, and returns the value that it wrote there.
pub fn out<T: Default>(call: impl FnOnce(&mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&mut value)?;
    Ok(value)
}

/// Returns a function for `map_err` that turns the driver's out-of-memory code into [`Error::OutOfMemory`].
pub fn sized(memory: &'static str, bytes: usize) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Driver { code: ERROR_OUT_OF_MEMORY, .. } => Error::OutOfMemory { memory, bytes },
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_that_end_the_context_are_kernel_faults() {
        for (code, cause) in [(700, "kernel"), (721, "kernel"), (226, "GPU"), (810, "MPS"), (911, "GPU")] {
            let error = failure("cuStreamSynchronize", code);
            assert!(matches!(error, Error::KernelFault { .. }) && error.to_string().contains(cause), "{error}");
        }
        assert!(matches!(failure("cuLaunchKernel", 701), Error::Driver { .. }));
    }

    #[test]
    fn a_missing_function_is_named() {
        let table = DriverApi::new(library::open(if cfg!(windows) { "kernel32.dll" } else { "libc.so.6" }).unwrap());
        let error = call::<_, ()>("cuInit", table.cuInit, |_| 0).unwrap_err().to_string();
        assert!(error.contains("has no function cuInit") && error.contains("update"), "{error}");
    }
}
