//! Checks kernels that take typed surfaces and textures.

use cugl::half::f16;
use cugl::kernel::{Addressing, Filter, Sampling};
use cugl::{Auto, Backend, Error, Format, ReadOnly, ReadWrite};
use glium::texture::{Cubemap, SrgbTexture2d, Texture2d, Texture2dArray, Texture3d};

use super::typed;
use crate::rig::Rig;

on_cpu_and!(
    both:
    surfaces_count_in_texels, textures_read_floats_or_raw_and_refuse_the_other, mipmaps_are_sampled);

fn surfaces_count_in_texels(rig: &Rig<Auto>) {
    let (device, kernels) = (&rig.device, typed(&rig.device));
    let mut images = (
        device.texture::<Cubemap>(Format::Rgba8, 3).unwrap(),
        device.texture::<Texture2dArray>(Format::Rgba8, (3, 2, 2)).unwrap(),
        device.texture::<Texture3d>(Format::Rgba8, (3, 2, 2)).unwrap(),
        device.texture::<Texture2d>(Format::Rg16F, (2, 1)).unwrap(),
        device.texture::<Texture2d>(Format::Rg32F, (2, 1)).unwrap(),
    );
    let (a, b, c, d, e) = &mut images;
    let mut mapped = device
        .map((a.with(ReadWrite), b.with(ReadWrite), c.with(ReadWrite), d.with(ReadWrite), e.with(ReadWrite)))
        .unwrap();
    let (cube, mut layers, mut volume, mut halves, mut floats) = mapped.view();
    let mut face = cube.layer(4).unwrap();
    halves.copy_from_slice(&[[0.5, -1.0], [2.0, 3.0]].map(|texel| texel.map(f16::from_f32))).unwrap();
    for _ in 0..2 {
        kernels.number(face.size(), &mut face).unwrap();
        kernels.number_layers(layers.size(), &mut layers).unwrap();
        kernels.number_slices(volume.size(), &mut volume).unwrap();
    }
    kernels.widen([2, 1], &halves, &mut floats).unwrap();
    assert_fails!(kernels.number(1, &mut volume), Error::TypeMismatch { .. }, "3D texture", "`Volume`");
    assert_fails!(kernels.number(1, &mut halves), Error::TypeMismatch { .. }, "Surface<[u8; 4]>", "RG16F", "[f16; 2]");
    assert_eq!(floats.to_vec::<[f32; 2]>().unwrap(), [[0.5, -1.0], [2.0, 3.0]]);
    for image in [face, layers, volume] {
        let [width, height, depth] = image.size().map(|side| side as u8);
        let texel = |at: u8| [at % width * 2, at / width % height * 2, at / width / height * 2, width * height];
        assert_eq!(image.to_vec::<[u8; 4]>().unwrap(), Vec::from_iter((0..width * height * depth).map(texel)));
    }
}

fn textures_read_floats_or_raw_and_refuse_the_other(rig: &Rig<Auto>) {
    let device = &rig.device;
    let kernels = typed(&rig.device);
    let raw = Sampling::new().raw(true);
    let mut images = (
        device.texture::<Texture2d>(Format::Rgba8, (2, 1)).unwrap(),
        device.texture::<SrgbTexture2d>(Format::Srgb8Alpha8, (1, 1)).unwrap(),
        device.texture::<Texture2dArray>(Format::Rgba8, (1, 1, 2)).unwrap(),
        device.texture::<Texture3d>(Format::Rgba8, (1, 1, 2)).unwrap(),
    );
    let (a, b, c, d) = &mut images;
    let mut mapped = device.map((a.with(ReadWrite), b.with(ReadWrite), c.with(ReadWrite), d.with(ReadWrite))).unwrap();
    let (mut flat, mut srgb, mut layers, mut volume) = mapped.view();
    [&mut flat, &mut layers, &mut volume]
        .into_iter()
        .for_each(|image| image.copy_from_slice(&[[51u8; 4], [255; 4]]).unwrap());

    let mut floats = device.array::<[f32; 4]>(1).unwrap();
    let mut bytes = device.array::<[u8; 4]>(3).unwrap();
    let mut sample = |sampling, x| {
        kernels.look_up(1, &flat.reborrow().sampled(sampling), [x, 0.5, 0.0, 0.0], &mut floats.view())?;
        Ok::<_, Error>((floats.view().to_vec()?[0][0] * 100.0).round())
    };
    assert_eq!(sample(Sampling::new(), 0.5).unwrap(), 20.0);
    assert_eq!(sample(Sampling::new().filter(Filter::Linear), 1.0).unwrap(), 60.0);
    // The coordinates still count texels.
    assert_eq!(sample(Sampling::new().normalized(true).addressing(Addressing::Wrap), 3.5).unwrap(), 100.0);
    assert_fails!(sample(raw, 0.5), Error::TypeMismatch { .. }, "Texture<[f32; 4]>", "without `raw`");

    let at = [0.5, 0.5, 1.5, 0.0];
    let mut seen = bytes.view().chunks(1).unwrap().collect::<Vec<_>>();
    assert_fails!(kernels.look_up_raw(1, &flat, at, &mut seen[0]), Error::TypeMismatch { .. }, "RGBA8", "raw(true)");
    let blended = flat.reborrow().sampled(raw.filter(Filter::Linear));
    assert_fails!(kernels.look_up_raw(1, &blended, at, &mut seen[0]), Error::InvalidArgument { .. }, "filtered");
    kernels.copy_texel(1, &flat.sampled(raw), &mut srgb).unwrap();
    kernels.look_up_raw(1, &srgb.sampled(raw), at, &mut seen[0]).unwrap();
    kernels.look_up_layer(1, &layers.sampled(raw.normalized(true)), at, &mut seen[1]).unwrap();
    kernels.look_up_slice(1, &volume.sampled(raw.normalized(true)), at, &mut seen[2]).unwrap();
    assert_eq!(bytes.view().to_vec().unwrap(), [[51; 4], [255; 4], [255; 4]]);
}

fn mipmaps_are_sampled(rig: &Rig<Auto>) {
    let kernels = typed(&rig.device);
    let mut seen = rig.device.array::<[f32; 4]>(1).unwrap();
    let mut texture = rig.device.texture_with_levels::<Texture2d>(Format::Rgba32F, (4, 4), 3).unwrap();
    let mut mapped = texture.map(ReadWrite).unwrap();
    for (level, value) in [(0, 1f32), (1, 2.0), (2, 4.0)] {
        mapped.view().level(level).unwrap().copy_from_slice(&vec![[value; 4]; 16 >> (2 * level)]).unwrap();
    }
    mapped.unmap().unwrap();

    let mut mapped = texture.map(ReadOnly).unwrap();
    let mut sample = |first, filter, level| {
        let image = mapped.view().level(first)?.sampled(Sampling::new().mipmaps(filter));
        kernels.look_up(1, &image, [2.0, 2.0, 0.0, level], &mut seen.view())?;
        seen.view().to_vec().map(|seen| seen[0][0])
    };
    assert_eq!([0.0, 1.0, 9.0].map(|level| sample(0, Filter::Nearest, level).unwrap()), [1.0, 2.0, 4.0]);
    assert_eq!(sample(0, Filter::Linear, 1.5).unwrap(), 3.0);
    assert_fails!(sample(1, Filter::Nearest, 0.0), Error::InvalidArgument { .. }, "level 0");
}
