//! The structs and constants of `cuda.h` that cugl uses. The constants have its names, without `CUDA_` or `CU_`.

use std::ffi::{c_int, c_uint, c_void};

/// Any of the driver's opaque pointers: a context, stream, event, module, function, array or graphics resource.
pub type Handle = usize;

pub const ERROR_INVALID_VALUE: u32 = 1;
pub const ERROR_OUT_OF_MEMORY: u32 = 2;
pub const ERROR_STUB_LIBRARY: u32 = 34;
pub const ERROR_INVALID_IMAGE: u32 = 200;
pub const ERROR_INVALID_CONTEXT: u32 = 201;
pub const ERROR_NO_BINARY_FOR_GPU: u32 = 209;
pub const ERROR_INVALID_PTX: u32 = 218;
pub const ERROR_UNSUPPORTED_PTX_VERSION: u32 = 222;
pub const ERROR_INVALID_HANDLE: u32 = 400;
pub const ERROR_NOT_READY: u32 = 600;
/// The first and the last of the errors about stream capture.
pub const ERROR_STREAM_CAPTURE_UNSUPPORTED: u32 = 900;
pub const ERROR_STREAM_CAPTURE_WRONG_THREAD: u32 = 908;

pub const STREAM_DEFAULT: c_uint = 0;
pub const STREAM_NON_BLOCKING: c_uint = 1;
pub const STREAM_CAPTURE_MODE_RELAXED: c_uint = 2;
pub const EVENT_DEFAULT: c_uint = 0;
pub const EVENT_DISABLE_TIMING: c_uint = 2;

/// The attributes for y and z have the two numbers after each of these.
pub const DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X: c_int = 2;
pub const DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: c_int = 5;
pub const DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: c_int = 16;
pub const DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: c_int = 39;
pub const DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: c_int = 75;
pub const DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: c_int = 76;
pub const DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: c_int = 97;
pub const FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: c_int = 0;
pub const FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: c_int = 1;
pub const FUNC_ATTRIBUTE_NUM_REGS: c_int = 4;
pub const FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;

pub const RESOURCE_TYPE_ARRAY: c_uint = 0;
pub const RESOURCE_TYPE_MIPMAPPED_ARRAY: c_uint = 1;
pub const RESOURCE_TYPE_LINEAR: c_uint = 2;
pub const RESOURCE_TYPE_PITCH2D: c_uint = 3;

pub const MEMORYTYPE_HOST: c_uint = 1;
pub const MEMORYTYPE_DEVICE: c_uint = 2;
pub const MEMORYTYPE_ARRAY: c_uint = 3;
/// Makes memory page-locked for every context. `CU_MEMHOSTREGISTER_PORTABLE` has the same value.
pub const MEMHOSTALLOC_PORTABLE: c_uint = 1;

pub const AD_FORMAT_UNSIGNED_INT8: c_uint = 0x01;
pub const AD_FORMAT_UNSIGNED_INT16: c_uint = 0x02;
pub const AD_FORMAT_UNSIGNED_INT32: c_uint = 0x03;
pub const AD_FORMAT_SIGNED_INT8: c_uint = 0x08;
pub const AD_FORMAT_SIGNED_INT16: c_uint = 0x09;
pub const AD_FORMAT_SIGNED_INT32: c_uint = 0x0a;
pub const AD_FORMAT_HALF: c_uint = 0x10;
pub const AD_FORMAT_FLOAT: c_uint = 0x20;

pub const TRSF_READ_AS_INTEGER: c_uint = 0x01;
pub const TRSF_NORMALIZED_COORDINATES: c_uint = 0x02;
pub const TRSF_SRGB: c_uint = 0x10;

/// One side of a `CUDA_MEMCPY3D`.
#[repr(C)]
#[derive(Default)]
pub struct CopySide {
    pub origin: [usize; 3],
    pub level: usize,
    pub memory_type: c_uint,
    pub host: usize,
    pub device: u64,
    pub array: Handle,
    pub reserved: usize,
    pub pitch: usize,
    pub height: usize,
}

/// `CUDA_MEMCPY3D`.
#[repr(C)]
pub struct Copy3d {
    pub from: CopySide,
    pub to: CopySide,
    pub extent: [usize; 3],
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
pub struct ArrayDescriptor {
    pub size: [usize; 3],
    pub format: c_uint,
    pub channels: c_uint,
    pub flags: c_uint,
}

/// `CUDA_RESOURCE_DESC`. For linear memory, `array` is the device address and `rest[0]` holds the format and the number
/// of channels. The size in bytes follows, or for pitched memory the width, height and pitch.
#[repr(C)]
#[derive(Default)]
pub struct ResourceDescriptor {
    pub resource_type: c_uint,
    pub array: Handle,
    pub rest: [u64; 16],
}

/// `CUDA_TEXTURE_DESC`.
#[repr(C)]
#[derive(Default)]
pub struct TextureDescriptor {
    pub address_modes: [c_uint; 3],
    pub filter_mode: c_uint,
    pub flags: c_uint,
    pub max_anisotropy: c_uint,
    pub mipmap_filter_mode: c_uint,
    pub level_bias: f32,
    /// `minMipmapLevelClamp` and `maxMipmapLevelClamp`.
    pub levels: [f32; 2],
    pub rest: [u32; 16],
}

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[repr(C)]
pub struct KernelNodeParameters {
    pub function: Handle,
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub arguments: *const *const c_void,
    pub extra: *const c_void,
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
pub struct MemsetParameters {
    pub address: u64,
    pub pitch: usize,
    pub value: c_uint,
    pub element_bytes: c_uint,
    pub size: [usize; 2],
}

/// `CUmemAllocationProp`.
#[repr(C)]
pub struct AllocationProperties {
    pub allocation_type: c_uint,
    pub handle_types: c_uint,
    pub location_type: c_uint,
    pub device: c_int,
    pub rest: [u64; 2],
}

#[cfg(feature = "cust")]
const _: () = {
    use cust::sys;
    assert!(size_of::<Copy3d>() == size_of::<sys::CUDA_MEMCPY3D>());
    assert!(size_of::<ArrayDescriptor>() == size_of::<sys::CUDA_ARRAY3D_DESCRIPTOR>());
    assert!(size_of::<ResourceDescriptor>() == size_of::<sys::CUDA_RESOURCE_DESC>());
    assert!(size_of::<TextureDescriptor>() == size_of::<sys::CUDA_TEXTURE_DESC>());
    assert!(size_of::<KernelNodeParameters>() == size_of::<sys::CUDA_KERNEL_NODE_PARAMS>());
    assert!(size_of::<MemsetParameters>() == size_of::<sys::CUDA_MEMSET_NODE_PARAMS>());
    assert!(size_of::<AllocationProperties>() == size_of::<sys::CUmemAllocationProp>());
};
