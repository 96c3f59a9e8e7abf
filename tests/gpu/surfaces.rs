//! Checks CUDA surface and texture objects on shared images, with kernels launched through cust.

use cugl::cust::launch;
use cugl::cust::memory::DeviceBuffer;
use cugl::kernel::{Addressing, Filter, Sampling};
use cugl::resource::Kind;
use cugl::{Backend, Cuda, Error, Format, MapFlags, ReadOnly, ReadWrite, WriteDiscard};
use glium::texture::{Cubemap, RawImage2d, SrgbTexture2d, Texture2d, UnsignedTexture2dArray};

use super::{MILLISECOND, kernels};
use crate::raw_gl::{Picture, TARGETS, noise};
use crate::rig::Rig;

on_both_transports!(
    kernels_read_and_write_every_format_on_every_target,
    texture_objects_filter_and_address,
    objects_outlast_the_unmap_for_queued_work,
    views_without_one_array_have_no_object,
);

fn kernels_read_and_write_every_format_on_every_target(rig: &Rig<Cuda>) {
    let module = kernels(&rig.device);
    let mut rng = fastrand::Rng::with_seed(9);
    for (&format, (kind, size, levels)) in Format::ALL.iter().flat_map(|format| TARGETS.map(|target| (format, target)))
    {
        let picture = Picture::new(&rig.raw, kind, format, size, levels);
        let before: Vec<_> = (0..levels).map(|level| noise(&mut rng, format, picture.bytes_at(level))).collect();
        (0..).zip(&before).for_each(|(level, bytes)| picture.write(&rig.raw, level, bytes));

        let mut shared = rig.device.share(picture.raw()).unwrap();
        let mut mapped = shared.map(ReadWrite).unwrap();
        for (level, face) in
            (0..levels).flat_map(|level| (0..if kind == Kind::Cubemap { 6 } else { 1 }).map(move |face| (level, face)))
        {
            let view = mapped.view().level(level).unwrap();
            let mut view = if kind == Kind::Cubemap { view.layer(face).unwrap() } else { view };
            let [width, height, depth] = view.size();
            let stream = view.stream();
            let surface = view.surface().unwrap();
            let shape = u32::from(kind == Kind::Texture2dArray) + 2 * u32::from(kind == Kind::Texture3d);
            let row_bytes = width * format.texel_bytes() as u32;
            // SAFETY: the grid and the row are the level's.
            unsafe { launch!(module.add_to_bytes<<<(height, depth), 1, 0, stream>>>(surface, shape, row_bytes, 1u32)) }
                .unwrap();
        }
        mapped.unmap().unwrap();
        for (level, bytes) in (0..).zip(before) {
            let expected: Vec<_> = bytes.iter().map(|byte| byte.wrapping_add(1)).collect();
            assert!(picture.read(&rig.raw, level) == expected, "{picture:?} level {level}");
        }
        drop(shared);
        picture.delete(&rig.raw);
    }
}

fn texture_objects_filter_and_address(rig: &Rig<Cuda>) {
    let cuda = &rig.device;
    let module = kernels(&rig.device);
    let stream = rig.device.stream();
    let mut ramp = cuda.texture::<Texture2d>(Format::Rgba8, (2, 1)).unwrap();
    let mut srgb = cuda.texture::<SrgbTexture2d>(Format::Srgb8Alpha8, (1, 1)).unwrap();
    let mut integers = cuda.texture::<UnsignedTexture2dArray>(Format::R16Ui, (1, 1, 2)).unwrap();
    let mut mapped = cuda.map((ramp.with(ReadWrite), srgb.with(ReadWrite), integers.with(ReadWrite))).unwrap();
    let (mut ramp, mut srgb, mut integers) = mapped.view();
    ramp.copy_from_slice(&[[51u8; 4], [255; 4]]).unwrap();
    srgb.copy_from_slice(&[[188u8; 4]]).unwrap();
    integers.copy_from_slice(&[5u16, 60_000]).unwrap();

    let result = DeviceBuffer::<u32>::zeroed(1).unwrap();
    let check = |texture: u64, x: f32, expected: f32| {
        // SAFETY: the kernel writes one float.
        unsafe { launch!(module.sample<<<1, 1, 0, stream>>>(texture, x, 0.5f32, result.as_device_ptr())) }.unwrap();
        let found = f32::from_bits(result.as_host_vec().unwrap()[0]);
        assert!((found - expected).abs() < 0.005, "{found} at {x}, not {expected}");
    };
    let with = |filter, addressing, normalized| {
        ramp.texture(Sampling::new().filter(filter).addressing(addressing).normalized(normalized))
    };
    check(with(Filter::Nearest, Addressing::Clamp, false).unwrap(), 9.0, 1.0);
    check(with(Filter::Linear, Addressing::Clamp, false).unwrap(), 1.0, 0.6);
    check(with(Filter::Nearest, Addressing::Border, false).unwrap(), 9.0, 0.0);
    check(with(Filter::Nearest, Addressing::Wrap, true).unwrap(), 1.25, 0.2);
    check(with(Filter::Nearest, Addressing::Mirror, true).unwrap(), 1.25, 1.0);
    check(srgb.texture(Sampling::default()).unwrap(), 0.5, 0.503);
    assert_fails!(with(Filter::Nearest, Addressing::Wrap, false), Error::InvalidArgument { .. }, "normalized");

    let texture = integers.texture(Sampling::default()).unwrap();
    // SAFETY: the kernel writes one word.
    unsafe {
        launch!(module.sample_integer<<<1, 1, 0, stream>>>(texture, 0.5f32, 0.5f32, 1i32, result.as_device_ptr()))
    }
    .unwrap();
    assert_eq!(result.as_host_vec().unwrap(), [60_000]);
    assert_fails!(integers.texture(Sampling::new().filter(Filter::Linear)), Error::InvalidArgument { .. });
}

/// If an object were destroyed at the unmap, the next one would reuse its handle before the slow kernel had read it.
fn objects_outlast_the_unmap_for_queued_work(rig: &Rig<Cuda>) {
    let module = kernels(&rig.device);
    let mut textures: Vec<_> =
        (0..8).map(|_| rig.device.texture::<Texture2d>(Format::Rgba8, (1, 1)).unwrap()).collect();
    for (seed, texture) in (1u32..).zip(&mut textures) {
        let mut mapped = texture.map(WriteDiscard).unwrap();
        let stream = rig.device.stream();
        let surface = mapped.view().surface().unwrap();
        // SAFETY: the kernel stays within the size.
        unsafe { launch!(module.paint<<<1, 1, 0, stream>>>(surface, 1u32, 1u32, seed, 5 * MILLISECOND)) }.unwrap();
        assert_eq!(mapped.view().surface().unwrap(), surface);
    }
    let seeds: Vec<_> = textures.iter().map(|texture| texture.gl().read::<RawImage2d<u8>>().data[0]).collect();
    assert_eq!(seeds, [1, 2, 3, 4, 5, 6, 7, 8]);
}

fn views_without_one_array_have_no_object(rig: &Rig<Cuda>) {
    let mut cube = rig.device.texture::<Cubemap>(Format::R8, 1).unwrap();
    assert_fails!(cube.map(ReadWrite).unwrap().view().surface(), Error::InvalidArgument { .. }, "choose a face");
    assert_fails!(cube.map(MapFlags::ReadOnly).unwrap().view().layer(0).unwrap().surface(), Error::Access { .. });
    let mut array = rig.device.texture::<UnsignedTexture2dArray>(Format::R8Ui, (1, 1, 2)).unwrap();
    assert_fails!(
        array.map(ReadWrite).unwrap().view().layer(1).unwrap().surface(),
        Error::InvalidArgument { .. },
        "one layer"
    );
    array.resize((0, 0, 2)).unwrap();
    assert_fails!(
        array.map(ReadOnly).unwrap().view().texture(Sampling::default()),
        Error::InvalidArgument { .. },
        "is_empty"
    );
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_bindless_texture_needs_a_twin() {
    let rig = crate::rig::direct();
    let picture = Picture::new(&rig.raw, Kind::Texture2d, Format::R8, [2, 1, 1], 1);
    picture.write(&rig.raw, 0, &[1, 2]);
    // SAFETY: the context is current.
    unsafe { call!(glMakeTextureHandleResidentARB(call!(glGetTextureHandleARB(picture.name) -> u64))) };
    assert_fails!(rig.device.share(picture.raw()), Error::NeedsTwin { .. }, "bindless", "Twin(");

    let mut shared = rig.device.share(cugl::Twin(picture.raw())).unwrap();
    let mut mapped = shared.map(ReadWrite).unwrap();
    assert_eq!(mapped.view().to_vec::<u8>().unwrap(), [1, 2]);
    mapped.view().copy_from_slice(&[3u8, 4]).unwrap();
    mapped.unmap().unwrap();
    assert_eq!(picture.read(&rig.raw, 0), [3, 4]);
}
