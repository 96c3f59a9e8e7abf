//! Checks kernels that read a buffer through a texture object.

use cugl::kernel::{Addressing, Filter, Sampling};
use cugl::{Auto, Backend, Error, Format, ReadOnly, ReadWrite, Recording, half::f16};
use dev_kernels::tables::{Kernels, Particle};

use crate::rig::Rig;

on_cpu_and!(both: a_buffer_is_a_table, a_buffer_is_a_transfer_function);

without_gl!(a_replay_follows_a_table, what_cannot_be_a_texture_is_refused);

fn a_buffer_is_a_table(rig: &Rig<Auto>) {
    let device = &rig.device;
    let kernels = Kernels::load(&rig.device).unwrap();
    let mut buffer = device.buffer_from_slice(&Vec::from_iter((0..200_000).map(|it| it as f32))).unwrap();
    let mut mapped = buffer.map(ReadOnly).unwrap();
    let mut seen = device.array(3).unwrap();
    // A fetch outside the table returns zero, and a view may start at any element.
    for (start, first, expected) in [(0, 199_998, [199_998.0, 199_999.0, 0.0]), (3, -1, [0.0, 3.0, 4.0])] {
        kernels.fetch(3, &mapped.view().slice(start..).unwrap(), first, &mut seen).unwrap();
        assert_eq!(seen.view().to_vec().unwrap(), expected);
    }
    kernels.last(3, &mapped.view().slice(..1001).unwrap(), &mut seen).unwrap();
    assert_eq!(seen.view().to_vec().unwrap(), [1000.0; 3]);

    // The kernel's lookups say whether bytes are integers or fractions.
    let mut bytes = device.buffer_from_slice(&[255u8, 0, 51, 7]).unwrap();
    let mut halves = device.array(1).unwrap();
    let mut mapped = bytes.map(ReadOnly).unwrap();
    let mut texels = device.array(1).unwrap();
    kernels.fetch(3, &mapped.view(), 0, &mut seen).unwrap();
    assert_eq!(seen.view().to_vec().unwrap(), [1.0, 0.0, 0.2]);
    kernels.fetch_bytes(1, &mapped.view().reinterpret::<[u8; 4]>().unwrap(), &mut texels).unwrap();
    assert_eq!(texels.view().to_vec().unwrap(), [[255, 0, 51, 7]]);
    halves.view().fill(f16::from_f32(1.5)).unwrap();
    kernels.fetch(3, &halves, 0, &mut seen).unwrap();
    assert_eq!(seen.view().to_vec().unwrap(), [1.5, 0.0, 0.0]);
}

fn a_buffer_is_a_transfer_function(rig: &Rig<Auto>) {
    let device = &rig.device;
    let kernels = Kernels::load(&rig.device).unwrap();
    let mut colors = device.buffer_from_slice(&[[0f32, 8.0, 0.0, 1.0], [4.0, 0.0, 2.0, 1.0]]).unwrap();
    let mut mapped = colors.map(ReadOnly).unwrap();
    let mut particles = device.array(3).unwrap();
    let colors = mapped.view();
    let smooth = Sampling::new().filter(Filter::Linear).normalized(true);
    let at = [0.25, 0.5, 1.5].map(|x| Particle { position: [x, 0.0, 0.0], ..Default::default() });
    particles.view().copy_from_slice(&at).unwrap();
    let reds = |particles: &mut cugl::DeviceArray<Particle>| {
        Vec::from_iter(particles.view().to_vec().unwrap().iter().map(|it| [it.color[0], it.color[1]]))
    };
    kernels.color(3, &mut particles, &colors.sampled(smooth)).unwrap();
    assert_eq!(reds(&mut particles), [[0.0, 8.0], [2.0, 4.0], [4.0, 0.0]]);
    kernels.color(3, &mut particles, &colors.sampled(smooth.addressing(Addressing::Border))).unwrap();
    assert_eq!(reds(&mut particles), [[0.0, 8.0], [2.0, 4.0], [0.0, 0.0]]);
    kernels.color(3, &mut particles, &colors).unwrap();
    assert_eq!(reds(&mut particles), [[0.0, 8.0], [0.0, 8.0], [4.0, 0.0]]);

    let [mut places, mut curve, mut seen] = [(); 3].map(|()| device.array::<f32>(2).unwrap());
    places.view().copy_from_slice(&[0.5, 0.75]).unwrap();
    curve.view().copy_from_slice(&[10.0, 20.0]).unwrap();
    kernels.both(2, &places, &curve.view().sampled(smooth), &mut seen).unwrap();
    assert_eq!(seen.view().to_vec().unwrap(), [15.0, 20.0]);

    let mut image: cugl::Shared<glium::Texture2d> = device.texture(Format::R32F, (1, 1)).unwrap();
    image.map(ReadWrite).unwrap().view().copy_from_slice(&[6f32]).unwrap();
    kernels.corner(1, &mut image.map(ReadOnly).unwrap().view().only_read(), &mut seen).unwrap();
    assert_eq!(seen.view().to_vec().unwrap()[0], 6.0);
}

fn a_replay_follows_a_table(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let [mut first, mut second, mut seen] = [(); 3].map(|()| device.array::<f32>(4).unwrap());
    let mut recording = Recording::new((first.view(), seen.view()), |(mut table, mut seen)| {
        table.reborrow().slice(1..2)?.fill(7.0)?;
        kernels.fetch(4, &table.slice(1..)?, 0, &mut seen)
    })
    .unwrap();
    for (table, value) in [(&mut first, 1.0), (&mut second, 2.0)] {
        table.view().fill(value).unwrap();
        recording.replay((table.view(), seen.view())).unwrap();
        assert_eq!(seen.view().to_vec().unwrap(), [7.0, value, value, 0.0]);
    }
}

fn what_cannot_be_a_texture_is_refused(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let mut seen = device.array(1).unwrap();
    {
        let integers = device.array::<u32>(1).unwrap();
        assert_fails!(kernels.fetch(1, &integers, 0, &mut seen), Error::TypeMismatch { .. }, "`table`", "`u32`");
        assert_fails!(kernels.last(1, &integers, &mut seen), Error::TypeMismatch { .. }, "`row`");
        for len in [0, 65_537] {
            let row = device.array::<f32>(len).unwrap();
            assert_fails!(kernels.last(1, &row, &mut seen), Error::InvalidArgument { .. }, "1 to 65536");
        }
    }
}
