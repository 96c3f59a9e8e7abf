//! Checks `DeviceArray`, the memory that a backend allocates without OpenGL.

use cugl::resource::Kind;
use cugl::{Auto, Backend, Error, Ring, WriteDiscard};

use crate::rig::{Contents, Rig};

on_every_backend!(an_array_is_zeroed_resized_and_listed);
on_cpu_and!(direct: a_producer_makes_an_array_from_a_slice);
without_gl!(an_array_is_made_from_a_slice_and_discarded);

fn an_array_is_zeroed_resized_and_listed(rig: &Rig<impl Backend>) {
    let device = &rig.device;
    // Dirty some memory, which the next allocation is likely to reuse.
    device.array::<u32>(3).unwrap().view().fill(!0).unwrap();
    let mut array = device.array::<u32>(3).unwrap();
    let mut buffer = device.buffer_zeroed::<u32>(5).unwrap();
    assert_eq!(array.view().to_vec().unwrap(), [0; 3]);
    array.view().copy_from_slice(&[1, 2, 3]).unwrap();
    [2, 5].into_iter().for_each(|len| array.resize(len).unwrap());
    assert_fails!(array.resize(usize::MAX / 2), Error::InvalidLayout { .. });
    buffer.map(WriteDiscard).unwrap().view().copy_from(&array.view()).unwrap();
    assert_eq!(buffer.gl().contents(), [1, 2, 0, 0, 0]);

    array.set_label("keys");
    assert_fails!(array.view().slice(..6), Error::OutOfBounds { len: 5, .. }, "keys");
    assert_eq!(device.resources(), [array.info(), buffer.info()]);
    assert_eq!((array.info().kind, array.info().bytes, device.total_bytes()), (Kind::DeviceArray, 20, 40));

    array.resize(0).unwrap();
    assert!(array.is_empty() && array.view().to_vec().unwrap().is_empty() && device.total_bytes() == 20);
    drop(array);
    assert_eq!(device.resources(), [buffer.info()]);
    assert_fails!(device.time(|| device.array::<u64>(usize::MAX).map(drop)), Error::InvalidLayout { .. });
}

fn an_array_is_made_from_a_slice_and_discarded(device: &Auto) {
    assert!(device.array_from_slice::<u8>(&[]).unwrap().is_empty());
    let mut array = device.array_from_slice(&[[1u16; 3], [2; 3]]).unwrap();
    array.resize_discard(2).unwrap();
    assert_fails!(array.resize_discard(usize::MAX / 2), Error::InvalidLayout { .. });
    assert_eq!(array.view().to_vec().unwrap(), [[1; 3], [2; 3]]);

    array.resize_discard(3).unwrap();
    assert_eq!(array.view().to_vec().unwrap(), [[0; 3]; 3]);
    assert_eq!(device.total_bytes(), 18);
}

fn a_producer_makes_an_array_from_a_slice(rig: &Rig<Auto>) {
    let (mut producer, mut ring) = Ring::newest(rig.device.buffer_zeroed::<u32>(2).unwrap()).unwrap();
    let produce = move || {
        let mut array = producer.array_from_slice(&[4, 5]).unwrap();
        let mut slot = producer.begin().unwrap();
        slot.view().copy_from(&array.view()).unwrap();
        slot.publish(()).unwrap();
    };
    std::thread::spawn(produce).join().unwrap();
    assert_eq!(ring.take().unwrap().next().unwrap().0.contents(), [4, 5]);
}
