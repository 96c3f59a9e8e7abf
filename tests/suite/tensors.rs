//! Checks `Tensor` with DLPack tensors that are built as a framework builds them. `tests/frameworks` uses real ones
//! from PyTorch and CuPy.

#![allow(clippy::undocumented_unsafe_blocks)]

use std::ptr;
use std::sync::Arc;

use cugl::{Backend, DeviceArray, Error, Format, Natives, Style, Tensor, WriteDiscard, native};
use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensor, DLTensor};

use crate::rig::Rig;

on_every_backend!(
    true_and_false_are_far_apart,
    shapes_and_strides_become_layouts,
    a_tensor_that_is_no_picture_is_refused_and_released
);

/// The numbers from 0 to 63 as `u16`s, in the backend's memory.
struct Framework<B: Backend> {
    tensor: DLTensor,
    /// Each exported tensor holds a clone, until its deleter runs.
    exports: Arc<()>,
    array: DeviceArray<u16, B>,
}

struct Export {
    _count: Arc<()>,
    shape: Vec<i64>,
    strides: Vec<i64>,
}

impl<B: Backend> Framework<B> {
    fn new(device: &B) -> Self {
        let mut array = device.array::<u16>(64).unwrap();
        array.view().copy_from_slice(&Vec::from_iter(0..64)).unwrap();
        let (data, device_type) = match native(array.view()).unwrap() {
            Natives::Cpu(view) => (view.as_slice().unwrap().as_ptr().cast_mut().cast(), DLDeviceType::CPU),
            Natives::Cuda(view) => (view.address() as *mut _, DLDeviceType::CUDA),
        };
        let device = DLDevice { device_type, device_id: device.cuda().map_or(0, |cuda| cuda.device().ordinal as i32) };
        let dtype = DLDataType { code: DLDataTypeCode::UINT, bits: 16, lanes: 1 };
        let none = ptr::null_mut();
        Self {
            tensor: DLTensor { data, device, ndim: 0, dtype, shape: none, strides: none, byte_offset: 0 },
            exports: Arc::new(()),
            array,
        }
    }

    /// Exports a tensor through DLPack, and imports it into cugl. With no strides, it is packed.
    fn export(
        &self,
        device: &B,
        shape: &[i64],
        strides: &[i64],
        change: impl FnOnce(&mut DLTensor),
    ) -> cugl::Result<Tensor<B>> {
        unsafe extern "C" fn release(managed: *mut DLManagedTensor) {
            drop(unsafe { Box::from_raw(Box::from_raw(managed).manager_ctx.cast::<Export>()) });
        }
        let mut export =
            Box::new(Export { _count: self.exports.clone(), shape: shape.into(), strides: strides.into() });
        let strides = if strides.is_empty() { ptr::null_mut() } else { export.strides.as_mut_ptr() };
        let mut dl_tensor =
            DLTensor { ndim: shape.len() as i32, shape: export.shape.as_mut_ptr(), strides, ..self.tensor };
        change(&mut dl_tensor);
        let managed = DLManagedTensor { dl_tensor, manager_ctx: Box::into_raw(export).cast(), deleter: Some(release) };
        unsafe { Tensor::from_dlpack(device, Box::into_raw(Box::new(managed)).cast()) }
    }

    fn live_exports(&self) -> usize {
        Arc::strong_count(&self.exports) - 1
    }
}

fn true_and_false_are_far_apart(rig: &Rig<impl Backend>) {
    let (device, framework) = (&rig.device, Framework::new(&rig.device));
    // The first four bytes are 0, 0, 1 and 0.
    let dtype = DLDataType { code: DLDataTypeCode::BOOL, bits: 8, lanes: 1 };
    let mask = framework.export(device, &[1, 4], &[], |tensor| tensor.dtype = dtype).unwrap();
    let mut picture = device.texture::<glium::Texture2d>(Format::Rgba8, (4, 1)).unwrap();
    mask.show(&mut picture.map(WriteDiscard).unwrap().view(), &Style::new()).unwrap();
    let expected = [0, 0, 255, 0].map(|gray| [gray, gray, gray, 255]);
    assert_eq!(picture.map(cugl::ReadOnly).unwrap().view().to_vec::<[u8; 4]>().unwrap(), expected);
    assert_eq!(mask.view::<u8>().unwrap().to_vec().unwrap(), [0, 0, 1, 0]);

    #[cfg(feature = "viewer")]
    {
        let mut viewer = cugl::Viewer::off_screen().unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        viewer.show(&mask, mask.layout()).and_then(|_| viewer.save(file.path())).unwrap();
        assert_eq!(image::load_from_memory(&std::fs::read(file).unwrap()).unwrap().as_bytes(), expected.as_flattened());
    }
}

fn shapes_and_strides_become_layouts(rig: &Rig<impl Backend>) {
    let device = &rig.device;
    let mut framework = Framework::new(&rig.device);
    let rows = |shape: &[i64], strides: &[i64], first: u64| {
        let tensor = framework.export(device, shape, strides, |tensor| tensor.byte_offset = 2 * first).unwrap();
        let mut picture =
            device.texture::<glium::Texture2d>(Format::Rgba8, tensor.size().map(|side| side as u32).into()).unwrap();
        tensor.show(&mut picture.map(WriteDiscard).unwrap().view(), &Style::new().range(0.0, 255.0)).unwrap();
        let rows: Vec<Vec<(u8, u8, u8, u8)>> = picture.gl().read();
        rows.into_iter()
            .map(|row| row.into_iter().map(|(red, _, blue, _)| (red, blue)).collect())
            .collect::<Vec<Vec<_>>>()
    };
    assert_eq!(rows(&[2, 2], &[], 0), [[(0, 0), (1, 1)], [(2, 2), (3, 3)]]);
    assert_eq!(rows(&[1, 1, 2, 2], &[0, 0, 1, 8], 3), [[(3, 3), (11, 11)], [(4, 4), (12, 12)]]);
    assert_eq!(rows(&[2, 2], &[-8, -2], 63), [[(63, 63), (61, 61)], [(55, 55), (53, 53)]]);
    assert_eq!(rows(&[2, 1, 3], &[], 0), [[(0, 2)], [(3, 5)]]);
    assert_eq!(rows(&[3, 1, 5], &[], 0), [[(0, 10), (1, 11), (2, 12), (3, 13), (4, 14)]]);
    // This is how CuPy encodes a stride of -1.
    assert_eq!(rows(&[2], &[i64::MAX], 7), [[(7, 7), (6, 6)]]);
    assert_eq!(rows(&[2], &[0], 7), [[(7, 7), (7, 7)]]);

    let tensor = framework.export(device, &[3], &[-1], |tensor| tensor.byte_offset = 8).unwrap();
    assert_eq!(tensor.view::<u16>().unwrap().to_vec().unwrap(), [2, 3, 4]);
    assert_fails!(tensor.view::<i16>(), Error::TypeMismatch { .. }, "`u16`, not `i16`");
    device.synchronize().unwrap();
    assert_eq!(framework.live_exports(), 1);
    drop(tensor);
    device.synchronize().unwrap();
    assert_eq!(framework.live_exports(), 0);
    assert_eq!(framework.array.view().to_vec().unwrap(), Vec::from_iter(0..64));
}

fn a_tensor_that_is_no_picture_is_refused_and_released(rig: &Rig<impl Backend>) {
    let (device, framework) = (&rig.device, Framework::new(&rig.device));
    let changed = |change: fn(&mut DLTensor)| framework.export(device, &[2, 2], &[], change);
    assert_fails!(
        changed(|tensor| tensor.device.device_type = DLDeviceType::VULKAN),
        Error::UnsupportedTensor { .. },
        "type 7"
    );
    let elsewhere = changed(|tensor| tensor.device = DLDevice { device_type: DLDeviceType::CUDA, device_id: 99 });
    assert_fails!(elsewhere, Error::UnsupportedTensor { .. }, "CUDA device 99");
    assert_fails!(changed(|tensor| tensor.dtype.bits = 128), Error::UnsupportedTensor { .. }, "uint128");
    assert_fails!(changed(|tensor| tensor.byte_offset = 1), Error::UnsupportedTensor { .. }, "unusable");
    assert_fails!(changed(|tensor| tensor.data = ptr::null_mut()), Error::UnsupportedTensor { .. }, "unusable");
    assert_fails!(framework.export(device, &[5, 1, 5], &[], |_| ()), Error::UnsupportedTensor { .. }, "[5, 1, 5]");
    assert_fails!(framework.export(device, &[9, 3], &[i64::MAX / 2, 1], |_| ()), Error::InvalidLayout { .. });
    assert_fails!(unsafe { Tensor::from_dlpack(device, ptr::null_mut()) }, Error::UnsupportedTensor { .. }, "unusable");
    assert_eq!(framework.live_exports(), 0);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_tensor_is_kept_until_its_work_has_run() {
    let cuda = crate::rig::direct().device;
    let kernels = crate::launch::typed(&cuda);
    let framework = Framework::new(&cuda);
    let mut word = cuda.array::<u32>(1).unwrap();
    let mut copy = cuda.array::<u16>(2).unwrap();
    let tensor = framework.export(&cuda, &[2], &[], |_| ()).unwrap();
    kernels.spin(1, 100_000_000, &mut word.view(), 1).unwrap();
    copy.view().copy_from(&tensor.view().unwrap()).unwrap();
    let read = copy.view().queue_read().unwrap();
    drop(tensor);
    assert!(framework.live_exports() == 1 || read.poll().unwrap().is_some());
    cuda.synchronize().unwrap();
    assert_eq!((framework.live_exports(), read.wait().unwrap()), (0, &[0, 1][..]));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn dropping_a_tensor_does_not_draw_its_stream_into_a_recording() {
    let rig = crate::rig::direct();
    let (cuda, other) = (&rig.device, (rig.open)(&rig.gl));
    let framework = Framework::new(cuda);
    let mut word = cuda.array::<u32>(1).unwrap();
    let mut theirs = other.array::<u32>(1).unwrap();
    let mut tensor = framework.export(cuda, &[2], &[], |_| ()).unwrap();
    unsafe { tensor.order_with(theirs.view().stream().raw_handle()) }.unwrap();
    let mut recording = cugl::Recording::new(word.view(), |mut word| {
        drop(tensor);
        other.synchronize().and_then(|()| word.fill(3))
    })
    .unwrap();
    recording.replay(word.view()).unwrap();
    cuda.synchronize().unwrap();
    assert_eq!((framework.live_exports(), word.view().to_vec().unwrap()), (0, vec![3]));
}
