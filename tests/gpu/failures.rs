//! Checks the errors for PTX that the driver refuses, for exhausted GPU memory and for kernels that fault.

use cugl::cust::memory::DeviceBuffer;
use cugl::{Backend, Cuda, Error, Format, ReadOnly, ReadWrite};
use glium::Texture2d;

use super::{kernels, stamp_at};
use crate::isolated::isolated;
use crate::rig::{self, Rig, logged};

/// PTX that is newer than the driver or malformed, and text that is no PTX.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn refused_ptx_is_explained() {
    let device = rig::direct().device;
    let driver = cugl::Report::of(&device.clone().into()).unwrap().cuda_version.unwrap();
    let ptx =
        |version, body| format!(".version {version}\n.target sm_50\n.address_size 64\n.entry k() {{ {body}; }}\n");
    assert_fails!(
        device.load_ptx(&ptx("99.9", "yet_to_come")),
        Error::PtxTooNew { .. },
        "222",
        "99.9",
        &driver,
        "Update the driver"
    );
    assert_fails!(device.load_ptx(&ptx("7.0", "frobnicate")), Error::InvalidPtx { .. }, "line 4", "frobnicate");
    assert_fails!(device.load_ptx("no PTX at all"), Error::InvalidPtx { .. });
    assert_fails!(device.load_ptx("kernels/scale.ptx"), Error::InvalidPtx { .. }, "a path", "include_str!");
    assert_fails!(device.load_ptx("__global__ void k() {}"), Error::InvalidPtx { .. }, "CUDA source", "nvcc --ptx");
    assert_fails!(device.load_ptx("a\0b"), Error::InvalidArgument { .. });
    assert!(device.load_ptx(&ptx("7.0", "ret")).unwrap().get_function("k").is_ok());
}

/// GPU memory runs out at create, share and resize, and the program carries on.
fn memory_runs_out(rig: &Rig<Cuda>) {
    const BYTES: usize = 256 << 20;
    let cuda = &rig.device;
    let mut buffer = cuda.buffer_from_slice(&[1f32, 2.0]).unwrap();
    let mut texture = cuda.texture::<Texture2d>(Format::Rgba8, (1, 1)).unwrap();
    texture.map(ReadWrite).unwrap().view().copy_from_slice(&[[7u8; 4]]).unwrap();

    let mut hoard = Vec::new();
    for size in (25..37).rev().map(|power| 1usize << power) {
        // SAFETY: the memory is never read.
        hoard.extend(std::iter::from_fn(|| unsafe { DeviceBuffer::<u8>::uninitialized(size) }.ok()));
    }
    assert_fails!(cuda.buffer_zeroed::<u8>(BYTES), Error::OutOfMemory { bytes: BYTES, .. }, "268435456");
    assert_fails!(buffer.resize(BYTES / 4), Error::OutOfMemory { bytes: BYTES, .. });
    assert_fails!(texture.resize((8192, 8192)), Error::OutOfMemory { bytes: BYTES, .. });
    let unshared = Texture2d::empty(&rig.gl, 8192, 8192).unwrap();
    let (error, unshared) = cuda.try_share(unshared).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { bytes: BYTES, .. }), "{error}");
    drop((hoard, unshared));

    cugl::double_exponent(buffer.map(ReadWrite).unwrap().view()).unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [2.0, 4.0]);
    assert_eq!(texture.map(ReadOnly).unwrap().view().to_vec::<[u8; 4]>().unwrap(), [[7; 4]]);
    assert_eq!(cuda.texture::<Texture2d>(Format::Rgba8, (8192, 8192)).unwrap().info().bytes, BYTES);
}

/// A kernel faults while resources are mapped.
fn a_kernel_faults(rig: &Rig<Cuda>) {
    let module = kernels(&rig.device);
    let mut buffer = rig.device.buffer_zeroed::<u32>(4).unwrap();
    let mut bystander = rig.device.texture::<Texture2d>(Format::R8, (1, 1)).unwrap();
    let block = cugl::HostBlock::<u8>::zeroed(&rig.device, 1).unwrap();
    let mapped = buffer.map(ReadWrite).unwrap();
    let mut also_mapped = bystander.map(ReadWrite).unwrap();
    also_mapped.view().surface().unwrap();
    // SAFETY: the address is unmapped, so the kernel faults and changes nothing.
    unsafe { stamp_at(&module, mapped.stream(), 256, 4, 1, 0) };
    assert_fails!(mapped.stream().synchronize(), Error::KernelFault { code: 700, .. });

    assert_fails!(mapped.unmap(), Error::KernelFault { .. }, "earlier kernel launch", "CUDA_ERROR_ILLEGAL_ADDRESS");
    assert_fails!(buffer.map(ReadOnly), Error::KernelFault { .. });
    assert!(matches!(&logged(|| drop(also_mapped))[..], [line] if line.contains("earlier kernel launch")));
    assert!(logged(|| drop((buffer, bystander, block))).len() <= 1, "the fault is not repeated");

    let texture = Texture2d::empty(&rig.gl, 1, 1).unwrap();
    glium::Surface::clear_color(&mut texture.as_surface(), 1.0, 0.0, 0.0, 1.0);
    assert_eq!(texture.read::<Vec<Vec<(u8, u8, u8, u8)>>>(), [[(255, 0, 0, 255)]]);
}

macro_rules! in_own_process {
    ($($name:ident = $test:ident on $rig:ident;)+) => {$(
        #[test]
        #[ignore = "needs an NVIDIA GPU that nobody else uses"]
        fn $name() {
            isolated(concat!("failures::", stringify!($name)), &[], || $test(&rig::$rig()));
        }
    )+};
}

in_own_process! {
    disruptive_memory_runs_out_direct = memory_runs_out on direct;
    disruptive_memory_runs_out_staged = memory_runs_out on staged;
    disruptive_a_kernel_faults_direct = a_kernel_faults on direct;
    disruptive_a_kernel_faults_staged = a_kernel_faults on staged;
}
