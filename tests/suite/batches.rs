//! Checks batches, which map several resources in one call.

use cugl::resource::Loan;
use cugl::{Backend, Error, Format, MapFlags, RawBuffer, ReadOnly, ReadWrite, WriteDiscard};
use glium::{Texture2d, buffer::Buffer};

use crate::raw_gl;
use crate::rig::{Contents, Rig};

on_every_backend!(any_mix_maps_together, a_failed_batch_leaves_everything_usable, a_batch_has_one_backend);

fn any_mix_maps_together<B: Backend>(rig: &Rig<B>) {
    let device = &rig.device;
    let mut buffers: Vec<_> = (0..3).map(|index| device.buffer_from_slice(&[index as f32; 2]).unwrap()).collect();
    let mut textures = [(); 3].map(|()| device.texture::<Texture2d>(Format::R32F, (2, 1)).unwrap());
    let mut empty = device.buffer_zeroed::<u8>(0).unwrap();

    let sources: Vec<_> = buffers.iter_mut().map(|buffer| buffer.with(ReadOnly)).collect();
    let targets = textures.each_mut().map(|texture| texture.with(WriteDiscard));
    let mut mapped = device.map((sources, targets, empty.with(ReadWrite))).unwrap();
    assert!(device.resources().iter().all(|info| info.mapped));
    let (sources, targets, nothing) = mapped.view();
    assert!(nothing.is_empty());
    for (source, mut target) in sources.iter().zip(targets) {
        target.copy_from(source).unwrap();
    }
    mapped.unmap().unwrap();
    assert!(device.resources().iter().all(|info| !info.mapped));
    assert_eq!(textures[2].map(ReadOnly).unwrap().view().to_vec::<f32>().unwrap(), [2.0; 2]);

    assert!(device.map(Vec::<Loan<Buffer<[u8]>, MapFlags, B>>::new()).unwrap().view().is_empty());
}

fn a_failed_batch_leaves_everything_usable(rig: &Rig<impl Backend>) {
    let name = raw_gl::buffer(&rig.raw);
    raw_gl::buffer_data(&rig.raw, name, &[1]);
    // SAFETY: OpenGL does not use the buffer while it is mapped.
    let mut changed = rig.device.share(unsafe { RawBuffer::<u32>::new(name) }).unwrap();
    let mut good = rig.device.buffer_from_slice(&[5u32]).unwrap();
    raw_gl::buffer_data(&rig.raw, name, &[1, 2]);

    assert_fails!(rig.device.map((good.with(WriteDiscard), changed.with(ReadOnly))), Error::StorageChanged { .. });
    assert!(rig.device.resources().iter().all(|info| !info.mapped));
    assert_eq!(good.gl().contents(), [5]);
    changed.reshare().unwrap();
    let mut mapped = rig.device.map((good.with(ReadOnly), changed.with(ReadOnly))).unwrap();
    let (first, second) = mapped.view();
    assert_eq!([first.to_vec().unwrap(), second.to_vec().unwrap()].concat(), [5, 1, 2]);
}

fn a_batch_has_one_backend(rig: &Rig<impl Backend>) {
    let other = (rig.open)(&rig.gl);
    let mut ours = rig.device.buffer_from_slice(&[1u8]).unwrap();
    let mut theirs = other.buffer_from_slice(&[2u8]).unwrap();
    theirs.set_label("stranger");
    assert_fails!(
        rig.device.map([ours.with(ReadWrite), theirs.with(ReadWrite)]),
        Error::DifferentBackends { .. },
        "stranger"
    );
}
