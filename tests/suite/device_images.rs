//! Checks `DeviceImage`, the images that a backend allocates without OpenGL.

use cugl::half::f16;
use cugl::kernel::{Filter, Sampling};
use cugl::resource::Kind;
use cugl::view::Texel;
use cugl::{Auto, Backend, Error, Format, Recording, Ring};

use crate::launch::typed;
use crate::rig::Rig;

without_gl!(
    every_kind_and_format_is_zeroed_and_keeps_its_texels,
    kernels_write_and_sample_every_shape,
    mip_levels_are_sampled,
    a_recording_follows_the_image,
    images_are_listed_and_bad_sizes_are_refused,
);
on_cpu_and!(both: a_producer_has_images_of_its_own);

const SHAPES: [(Kind, [u32; 3]); 4] = [
    (Kind::Texture2d, [3, 2, 1]),
    (Kind::Texture2dArray, [3, 2, 2]),
    (Kind::Texture3d, [3, 2, 2]),
    (Kind::Cubemap, [3, 3, 6]),
];

fn every_kind_and_format_is_zeroed_and_keeps_its_texels(device: &Auto) {
    /// Returns whether `T` is the format's texel.
    fn check<T: Texel>(device: &Auto, format: Format) -> bool {
        let rng = &mut fastrand::Rng::with_seed(41);
        // The second round is likely to reuse memory that the first has written.
        for (kind, size) in SHAPES.repeat(2) {
            let mut image = device.image_with_levels(kind, format, size, u32::MAX).unwrap();
            assert_eq!((image.size(), image.view().kind(), image.view().levels()), (size, kind, 2));
            for level in 0..2 {
                let mut view = image.view().level(level).unwrap();
                let mut texels = match view.to_vec::<T>() {
                    Err(Error::TypeMismatch { .. }) => return false,
                    texels => texels.unwrap(),
                };
                let bytes = bytemuck::cast_slice_mut::<T, u8>(&mut texels);
                assert!(bytes.iter().all(|&byte| byte == 0), "{view:?}");
                rng.fill(bytes);
                view.copy_from_slice(&texels).unwrap();
                let found = view.to_vec::<T>().unwrap();
                assert!(bytemuck::cast_slice::<T, u8>(&found) == bytemuck::cast_slice::<T, u8>(&texels), "{view:?}");
            }
        }
        true
    }
    macro_rules! checks {
        ($($channel:ty),+) => { [$(check::<$channel>, check::<[$channel; 2]>, check::<[$channel; 4]>),+] };
    }
    let checks: [fn(&Auto, Format) -> bool; _] = checks!(u8, u16, u32, i8, i16, i32, f16, f32);
    for &format in Format::ALL {
        assert!(checks.iter().any(|check| check(device, format)), "{format}");
    }
}

fn kernels_write_and_sample_every_shape(device: &Auto) {
    let kernels = typed(device);
    let [mut flat, mut layers, mut volume, mut cube] =
        SHAPES.map(|(kind, size)| device.image(kind, Format::Rgba8, size).unwrap());
    kernels.number(flat.size(), &mut flat).unwrap();
    kernels.number_layers(layers.size(), &mut layers).unwrap();
    kernels.number_slices(volume.size(), &mut volume).unwrap();
    kernels.number([3, 3], &mut cube.view().layer(4).unwrap()).unwrap();
    assert_fails!(kernels.number(1, &mut volume), Error::TypeMismatch { .. }, "an image is a 3D texture");

    let raw = Sampling::new().raw(true);
    let at = [2.5, 1.5, 1.5, 0.0];
    let mut texels = device.array::<[u8; 4]>(4).unwrap();
    let mut seen = Vec::from_iter(texels.view().chunks(1).unwrap());
    kernels.look_up_raw(1, &flat.view().sampled(raw), at, &mut seen[0]).unwrap();
    kernels.look_up_layer(1, &layers.view().sampled(raw), at, &mut seen[1]).unwrap();
    kernels.look_up_slice(1, &volume.view().sampled(raw), at, &mut seen[2]).unwrap();
    kernels.look_up_raw(1, &cube.view().layer(4).unwrap().sampled(raw), at, &mut seen[3]).unwrap();
    assert_eq!(texels.view().to_vec().unwrap(), [[2, 1, 0, 6], [2, 1, 1, 6], [2, 1, 1, 6], [2, 1, 0, 9]]);
}

fn mip_levels_are_sampled(device: &Auto) {
    let kernels = typed(device);
    let mut seen = device.array::<[f32; 4]>(1).unwrap();
    let mut image = device.image_with_levels(Kind::Texture2d, Format::Rgba32F, [4, 4, 1], 3).unwrap();
    for (level, value) in [(0, 1f32), (1, 2.0), (2, 4.0)] {
        image.view().level(level).unwrap().fill([value; 4]).unwrap();
    }
    let at = [2.0, 2.0, 0.0, 1.5];
    kernels.look_up(1, &image, at, &mut seen).unwrap();
    assert_eq!(seen.view().to_vec().unwrap(), [[1.0; 4]]);
    kernels.look_up(1, &image.view().sampled(Sampling::new().mipmaps(Filter::Linear)), at, &mut seen).unwrap();
    assert_eq!(seen.view().to_vec().unwrap(), [[3.0; 4]]);
}

/// A new image may get the handle of one that has been dropped, and must not get its surface object.
fn a_recording_follows_the_image(device: &Auto) {
    let kernels = typed(device);
    let new_image = || device.image(Kind::Texture2d, Format::Rgba8, [2, 1, 1]).unwrap();
    let mut recording = Recording::new(new_image().view(), |mut view| kernels.number([2, 1], &mut view)).unwrap();
    for _ in 0..3 {
        let mut image = new_image();
        recording.replay(image.view()).unwrap();
        kernels.number([2, 1], &mut image).unwrap();
        assert_eq!(image.view().to_vec::<[u8; 4]>().unwrap(), [[0, 0, 0, 2], [2, 0, 0, 2]]);
    }
}

fn images_are_listed_and_bad_sizes_are_refused(device: &Auto) {
    let image = |kind, size| device.image(kind, Format::Rgba32F, size);
    assert_fails!(image(Kind::Buffer, [1, 1, 1]), Error::InvalidArgument { .. }, "`Texture2d`");
    assert_fails!(image(Kind::Texture2d, [4, 4, 2]), Error::InvalidArgument { .. }, "4 x 4 x 2", "height, 1]");
    assert_fails!(image(Kind::Cubemap, [4, 3, 6]), Error::InvalidArgument { .. }, "edge");
    assert_fails!(image(Kind::Texture3d, [u32::MAX; 3]), Error::TooLarge { limit: 4096, .. });
    assert_fails!(image(Kind::Texture2dArray, [1, 1, 2049]), Error::TooLarge { limit: 2048, .. }, "layers");
    assert_fails!(image(Kind::Texture3d, [1024, 1024, 256]), Error::TooLarge { asked: 0x1_0000_0000, .. }, "bytes");
    let with_levels = |width, levels| device.image_with_levels(Kind::Texture2d, Format::R8, [width, 1, 1], levels);
    assert_fails!(with_levels(1, 0), Error::InvalidArgument { .. }, "0 mip levels");
    assert_fails!(with_levels(16_385, 2), Error::TooLarge { limit: 16_384, .. });
    let mut array = device.array::<u8>(0).unwrap();
    assert_fails!(Recording::new(array.view(), |_| with_levels(1, 1).map(drop)), Error::NotRecordable { .. });
    drop(array);
    assert_eq!(device.resources(), []);

    let mut empty = image(Kind::Texture3d, [4, 0, 4]).unwrap();
    assert!(empty.view().is_empty() && empty.view().to_vec::<[f32; 4]>().unwrap().is_empty());
    let mut table = with_levels(65_536, 1).unwrap();
    table.set_label("opacity");
    assert_fails!(table.view().level(1), Error::OutOfBounds { .. }, "an image \"opacity\"");
    assert_eq!(device.resources(), [empty.info(), table.info()]);
    assert_eq!((table.info().kind, device.total_bytes()), (Kind::DeviceImage, 65_536));
}

fn a_producer_has_images_of_its_own(rig: &Rig<Auto>) {
    let kernels = typed(&rig.device);
    let texture = rig.device.texture::<glium::Texture2d>(Format::Rgba8, (2, 1)).unwrap();
    let (mut producer, mut ring) = Ring::newest(texture).unwrap();
    let produce = move || {
        let mut scratch = producer.image(Kind::Texture2d, Format::Rgba8, [2, 1, 1]).unwrap();
        scratch.view().fill([10u8; 4]).unwrap();
        kernels.number(scratch.size(), &mut scratch).unwrap();
        let mut slot = producer.begin().unwrap();
        slot.view().copy_from_image(&scratch.view()).unwrap();
        slot.publish(()).unwrap();

        // The image's objects are on the producer's stream, so no other thread may use that.
        let moved = std::thread::spawn(move || producer.begin().map(drop));
        assert_fails!(moved.join().unwrap(), Error::InvalidArgument { .. }, "another thread");
    };
    std::thread::spawn(produce).join().unwrap();
    let (texture, ()) = ring.take().unwrap().next().unwrap();
    assert_eq!(texture.read::<Vec<Vec<(u8, u8, u8, u8)>>>(), [[(10, 10, 10, 2), (11, 10, 10, 2)]]);
}
