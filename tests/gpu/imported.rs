//! Checks the sharing of textures whose memory another API allocated, as in an app that also uses Vulkan.

#![allow(clippy::undocumented_unsafe_blocks)]

use cugl::cust::sys::CUresult::CUDA_SUCCESS;
use cugl::cust::sys::{self};
use cugl::resource::Kind;
use cugl::{Backend, Cuda, Format, ReadWrite};
use glow::*;

use crate::raw_gl::Picture;
use crate::rig::{self, Rig};

const GRANULE: usize = 2 << 20;

/// A GL memory object over one granule of the device's memory.
fn memory_object(cuda: &Cuda) -> u32 {
    const HANDLE_TYPE_OPAQUE_FD: u32 = 0x9586;
    let descriptor = sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    let properties = sys::CUmemAllocationProp {
        type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        requestedHandleTypes: descriptor,
        location: sys::CUmemLocation {
            type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
            id: cuda.device().ordinal as i32,
        },
        win32HandleMetaData: std::ptr::null_mut(),
        allocFlags: Default::default(),
    };
    let (mut allocation, mut fd, mut object) = (0, -1i32, 0u32);
    unsafe {
        assert_eq!(sys::cuMemCreate(&mut allocation, GRANULE, &properties, 0), CUDA_SUCCESS);
        assert_eq!(sys::cuMemExportToShareableHandle((&raw mut fd).cast(), allocation, descriptor, 0), CUDA_SUCCESS);
        assert_eq!(sys::cuMemRelease(allocation), CUDA_SUCCESS);
        call!(glCreateMemoryObjectsEXT(1, &raw mut object));
        call!(glImportMemoryFdEXT(object, GRANULE as u64, HANDLE_TYPE_OPAQUE_FD, fd));
    }
    object
}

/// This test's name has no transport in it, so that the run on Mesa does not select it. Mesa cannot import CUDA's
/// memory.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_texture_in_imported_memory_is_shared() {
    round_trip(&rig::direct());
    round_trip(&rig::staged());
}

fn round_trip(rig: &Rig<Cuda>) {
    let gl = &rig.raw;
    let name = unsafe { gl.create_named_texture(TEXTURE_2D) }.unwrap().0.get();
    unsafe { call!(glTextureStorageMem2DEXT(name, 1, R8, 2, 1, memory_object(&rig.device), 0u64)) };
    let texture = Picture { name, kind: Kind::Texture2d, format: Format::R8, size: [2, 1, 1] };
    texture.write(gl, 0, &[1, 2]);

    let mut shared = rig.device.share(texture.raw()).unwrap();
    let mut mapped = shared.map(ReadWrite).unwrap();
    assert_eq!(mapped.view().to_vec::<u8>().unwrap(), [1, 2]);
    mapped.view().copy_from_slice(&[3u8, 4]).unwrap();
    mapped.unmap().unwrap();
    assert_eq!(texture.read(gl, 0), [3, 4]);
}
