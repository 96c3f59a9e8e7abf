//! Checks `HostBlock`, both alone and as the mirror of a buffer.

use cugl::{Backend, Error, HostBlock};

use crate::rig::{Contents, Rig};

on_every_backend!(blocks_are_made_counted_and_compared, a_mirror_moves_only_when_told);

fn blocks_are_made_counted_and_compared(rig: &Rig<impl Backend>) {
    let device = &rig.device;
    assert_eq!(HostBlock::<u64>::zeroed(device, 3).unwrap(), [0; 3]);
    assert_eq!(HostBlock::<f32>::counting(device, 3).unwrap(), vec![0.0, 1.0, 2.0]);
    assert_eq!(HostBlock::<u8>::counting(device, 258).unwrap()[255..], [255, 0, 1]);
    assert!(HostBlock::<u8>::zeroed(device, 0).unwrap().all_equal(1));
    assert_fails!(HostBlock::<u32>::zeroed(device, usize::MAX / 2), Error::InvalidLayout { .. });

    let mut block = HostBlock::filled(device, 4, 7i16).unwrap();
    assert_eq!(block.is_page_locked(), device.to_string() != "CPU");
    assert!(block.all_equal(7) && block == HostBlock::from_slice(device, &[7; 4]).unwrap());
    block[1] = 0;
    assert!(!block.all_equal(7) && block != [7; 4] && block != [7, 0]);
    assert_eq!(block.count(7), 3);
    block.fill_counting();
    assert_eq!(std::thread::spawn(move || block.to_vec()).join().unwrap(), [0, 1, 2, 3]);
}

fn a_mirror_moves_only_when_told(rig: &Rig<impl Backend>) {
    let mut buffer = rig.device.buffer_from_slice(&[1u32, 2]).unwrap();
    assert_fails!(buffer.upload(), Error::NoMirror { .. });
    assert_fails!(buffer.attach_mirror(HostBlock::zeroed(&rig.device, 3).unwrap()), Error::SizeMismatch { .. });
    buffer.attach_mirror(HostBlock::zeroed(&rig.device, 2).unwrap()).unwrap();
    assert_eq!(*buffer.mirror().unwrap(), [0, 0]);
    buffer.download().unwrap();
    buffer.mirror_mut().unwrap()[0] += 10;
    assert_eq!(buffer.gl().contents(), [1, 2]);

    buffer.resize(3).unwrap();
    assert_eq!(buffer.info().mirror.unwrap().len, 3);
    buffer.upload().unwrap();
    assert_eq!(buffer.gl().contents(), [11, 2, 0]);
    assert_eq!(buffer.detach_mirror().unwrap(), [11, 2, 0]);
    assert_eq!(buffer.info().mirror, None);
}
