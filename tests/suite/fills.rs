//! Checks `ImageView::fill`, on GL images of every kind and on a backend's own.

use bytemuck::{bytes_of, pod_read_unaligned};
use cugl::half::f16;
use cugl::resource::Kind;
use cugl::view::Texel;
use cugl::{Auto, Backend, Error, Format, MapFlags, Recording, WriteDiscard};

use crate::raw_gl::{Picture, noise};
use crate::rig::Rig;

on_every_backend!(only_the_views_texels_reach_opengl);
on_cpu_and!(both: a_recorded_fill_reaches_opengl, mistakes_are_errors);
without_gl!(every_size_of_texel_is_filled_at_once_and_in_a_replay);

fn only_the_views_texels_reach_opengl(rig: &Rig<impl Backend>) {
    let rng = &mut fastrand::Rng::with_seed(49);
    for (kind, size, levels) in rig.targets() {
        let picture = Picture::new(&rig.raw, kind, Format::Rgba8, size, levels);
        let mut expected = Vec::from_iter((0..levels).map(|level| noise(rng, Format::Rgba8, picture.bytes_at(level))));
        (0..).zip(&expected).for_each(|(level, bytes)| picture.write(&rig.raw, level, bytes));
        let mut shared = rig.device.share(picture.raw()).unwrap();
        let mut mapped = shared.map(WriteDiscard).unwrap();

        // Level 0 gets only its last layer, and the last level gets all of them.
        let layers = picture.size_at(0)[2];
        mapped.view().layer(layers - 1).unwrap().fill([1u8, 2, 3, 4]).unwrap();
        let len = expected[0].len() / layers as usize;
        expected[0].rchunks_mut(len).next().unwrap().copy_from_slice(&[1, 2, 3, 4].repeat(len / 4));
        if levels > 1 {
            mapped.view().level(levels - 1).unwrap().fill([9u8; 4]).unwrap();
            expected.last_mut().unwrap().fill(9);
        }
        mapped.unmap().unwrap();

        for (level, bytes) in (0..).zip(&expected) {
            assert!(picture.read(&rig.raw, level) == *bytes, "{picture:?} level {level}");
        }
        shared.unregister().unwrap();
        picture.delete(&rig.raw);
    }
}

fn a_recorded_fill_reaches_opengl(rig: &Rig<Auto>) {
    let mut texture = rig.device.texture::<glium::Texture2d>(Format::Rgba8, (2, 1)).unwrap();
    let mut recording = Recording::new(texture.map(WriteDiscard).unwrap().view(), |mut it| it.fill([7u8; 4])).unwrap();
    recording.replay(texture.map(WriteDiscard).unwrap().view()).unwrap();
    assert_eq!(texture.gl().read::<Vec<Vec<(u8, u8, u8, u8)>>>(), [[(7, 7, 7, 7); 2]]);
}

fn mistakes_are_errors(rig: &Rig<Auto>) {
    let mut texture = rig.device.texture::<glium::Texture2d>(Format::R32F, (2, 1)).unwrap();
    assert_fails!(texture.map(MapFlags::ReadOnly).unwrap().view().fill(1f32), Error::Access { .. });
    assert_fails!(texture.map(WriteDiscard).unwrap().view().fill(1u32), Error::TypeMismatch { .. }, "`f32`");
    texture.resize((0, 3)).unwrap();
    texture.map(WriteDiscard).unwrap().view().fill(1f32).unwrap();

    let mut volume = rig.device.image(Kind::Texture3d, Format::R8, [2, 2, 2]).unwrap();
    let recording = Recording::new(volume.view(), |view| view.layer(1)?.fill(1u8));
    assert_fails!(recording, Error::NotRecordable { .. }, "one layer of an image");
}

/// A replay runs the GPU's kernels even on the CPU.
fn every_size_of_texel_is_filled_at_once_and_in_a_replay(device: &Auto) {
    fn check<T: Texel>(device: &Auto, format: Format) {
        let bytes = Vec::from_iter(1..=32);
        let [first, second] = [0, 16].map(|start| pod_read_unaligned::<T>(&bytes[start..][..size_of::<T>()]));
        for (kind, size) in [
            (Kind::Texture2d, [33, 9, 1]),
            (Kind::Texture2dArray, [5, 17, 3]),
            (Kind::Texture3d, [65, 2, 3]),
            (Kind::Cubemap, [3, 3, 6]),
        ] {
            let mut image = device.image(kind, format, size).unwrap();
            let mut recording = Recording::new(image.view(), |mut view| view.fill(second)).unwrap();
            image.view().fill(first).unwrap();
            for texel in [first, second] {
                let texels = image.view().to_vec::<T>().unwrap();
                assert!(texels.iter().all(|it| bytes_of(it) == bytes_of(&texel)), "{image:?}");
                recording.replay(image.view()).unwrap();
            }
        }
    }
    check::<u8>(device, Format::R8);
    check::<f16>(device, Format::R16F);
    check::<[u8; 4]>(device, Format::Srgb8Alpha8);
    check::<[i32; 2]>(device, Format::Rg32I);
    check::<[f32; 4]>(device, Format::Rgba32F);
}
