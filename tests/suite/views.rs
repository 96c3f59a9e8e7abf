//! Checks the operations on a buffer's `View`: slicing, reinterpreting, filling, doubling and access checks.

use cugl::{Backend, Error, MapFlags, ReadOnly, ReadWrite, WriteDiscard, double_exponent};

use crate::rig::{self, Contents, Rig};

on_every_backend!(
    doubling_is_ieee_at_any_length_and_offset,
    run_time_flags_are_enforced,
    parts_of_a_view_are_disjoint_and_checked,
    reinterpreting_checks_size_and_alignment,
    shapes_must_match,
    any_element_fills_at_any_offset,
    empty_buffers_work,
);

fn doubling_is_ieee_at_any_length_and_offset(rig: &Rig<impl Backend>) {
    let special = [
        0,
        1,
        0x007f_ffff,
        0x0040_0000,
        0x0080_0000,
        0x7eff_ffff,
        0x7f00_0000,
        0x7f7f_ffff,
        0x7f80_0000,
        0x7f80_0001,
        0x7fff_ffff,
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut pattern = || if rng.bool() { rng.u32(..) } else { rng.choice(special).unwrap() | rng.u32(..2) << 31 };
    let input: Vec<u32> = (0..2400).map(|_| pattern()).collect();
    let mut buffer = rig.device.buffer_zeroed::<u32>(input.len()).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    for start in [0, 1, 2, 3, 4, 127, 128, 129] {
        for len in [0, 1, 2, 3, 4, 5, 126, 127, 128, 131, 1023, 1024, 1025, 1151, 1155, 2051] {
            mapped.view().copy_from_slice(&input).unwrap();
            double_exponent(mapped.view().slice(start..start + len).unwrap().reinterpret().unwrap()).unwrap();
            let mut expected = input.clone();
            for bits in expected[start..start + len].iter_mut().filter(|bits| !f32::from_bits(**bits).is_nan()) {
                *bits = (f32::from_bits(*bits) * 2.0).to_bits();
            }
            assert!(mapped.view().to_vec().unwrap() == expected, "{len} from {start}");
        }
    }
}

fn run_time_flags_are_enforced(rig: &Rig<impl Backend>) {
    let mut source = rig.device.buffer_from_slice(&[1f32]).unwrap();
    let mut target = rig.device.buffer_zeroed(1).unwrap();
    let mut mapped = rig.device.map([source.with(MapFlags::ReadOnly), target.with(MapFlags::WriteDiscard)]).unwrap();
    let [mut from, mut to] = mapped.view();
    assert_eq!((from.flags(), to.flags()), (MapFlags::ReadOnly, MapFlags::WriteDiscard));
    assert_fails!(from.fill(0.0), Error::Access { .. }, "cannot be written");
    assert_fails!(from.copy_from_slice(&[0.0]), Error::Access { .. });
    assert_fails!(from.copy_from(&to), Error::Access { .. });
    assert_fails!(to.to_vec(), Error::Access { .. }, "cannot be read");
    assert_fails!(double_exponent(from.reborrow()), Error::Access { .. });
    assert_fails!(double_exponent(to.reborrow()), Error::Access { .. });
    to.copy_from(&from).unwrap();
    mapped.unmap().unwrap();
    assert_eq!([source.gl().contents(), target.gl().contents()], [[1.0]; 2]);
}

fn parts_of_a_view_are_disjoint_and_checked(rig: &Rig<impl Backend>) {
    let mut buffer = rig.device.buffer_zeroed::<u16>(7).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    for (mut chunk, value) in mapped.view().chunks(3).unwrap().zip(1..) {
        chunk.fill(value).unwrap();
    }
    let (mut head, tail) = mapped.view().split_at(2).unwrap();
    head.copy_from(&tail.slice(3..=4).unwrap()).unwrap();
    assert_fails!(head.copy_from_slice(&[0; 3]), Error::SizeMismatch { expected: [2, 1, 1], found: [3, 1, 1], .. });
    assert_fails!(head.copy_to_slice(&mut []), Error::SizeMismatch { .. });

    assert_eq!(mapped.view().chunks(usize::MAX).unwrap().map(|chunk| chunk.len()).collect::<Vec<_>>(), [7]);
    assert!(mapped.view().slice(7..).unwrap().is_empty());
    assert_fails!(mapped.view().slice(2..8), Error::OutOfBounds { .. }, "2..8", "0..7");
    assert_fails!(mapped.view().slice(8..), Error::OutOfBounds { .. });
    assert_fails!(mapped.view().slice(..=usize::MAX), Error::OutOfBounds { .. });
    assert_fails!(mapped.view().split_at(8), Error::OutOfBounds { .. });
    assert_fails!(mapped.view().chunks(0), Error::InvalidArgument { .. });
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().contents(), [2, 3, 1, 2, 2, 2, 3]);
}

fn reinterpreting_checks_size_and_alignment(rig: &Rig<impl Backend>) {
    let mut buffer = rig.device.buffer_from_slice(&[1u8, 0, 0, 0, 2, 0, 0, 0, 3]).unwrap();
    let mut mapped = buffer.map(ReadOnly).unwrap();
    assert_eq!(mapped.view().slice(..8).unwrap().reinterpret::<u32>().unwrap().to_vec().unwrap(), [1, 2]);
    assert_eq!(mapped.view().reinterpret::<[u8; 3]>().unwrap().len(), 3);
    assert_fails!(mapped.view().reinterpret::<u32>(), Error::InvalidLayout { .. }, "9 bytes", "size 4");
    assert_fails!(
        mapped.view().slice(1..).unwrap().reinterpret::<u32>(),
        Error::InvalidLayout { .. },
        "offset 1",
        "alignment 4"
    );
}

fn shapes_must_match(rig: &Rig<impl Backend>) {
    let mut buffer = rig.device.buffer_zeroed::<u32>(24).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    assert_eq!(mapped.view().with_shape([6, 4]).unwrap().shape(), [6, 4, 1]);
    let cube = mapped.view().with_shape([2, 3, 4]).unwrap();
    assert_eq!((cube.shape(), cube.len()), ([2, 3, 4], 24));
    assert_eq!(cube.slice(4..).unwrap().shape(), [20, 1, 1]);
    assert_fails!(
        mapped.view().with_shape([5, 5]),
        Error::SizeMismatch { expected: [24, 1, 1], found: [25, 1, 1], .. }
    );
    assert_fails!(mapped.view().with_shape([(1 << 63) + 12, 2]), Error::InvalidLayout { .. });
}

fn any_element_fills_at_any_offset(rig: &Rig<impl Backend>) {
    fn check<const N: usize>(device: &impl Backend, element: [u8; N]) {
        let mut buffer = device.buffer_zeroed::<u8>(1200).unwrap();
        let mut mapped = buffer.map(ReadWrite).unwrap();
        for (start, count) in [(0, 0), (0, 1), (1, 2), (2, 37), (4, 64), (4, 3)] {
            mapped.view().fill(0xee).unwrap();
            mapped.view().slice(start..start + N * count).unwrap().reinterpret().unwrap().fill(element).unwrap();
            let mut expected = vec![0xee; 1200];
            expected[start..start + N * count].copy_from_slice(&element.repeat(count));
            assert!(mapped.view().to_vec().unwrap() == expected, "{count} of {element:?} from {start}");
        }
    }
    check(&rig.device, [1, 2]);
    check(&rig.device, [1, 2, 3]);
    check(&rig.device, [1, 2, 3, 4]);
    check(&rig.device, [1, 2, 3, 4, 1, 2, 3, 4]);
    check(&rig.device, std::array::from_fn::<u8, 12, _>(|index| index as u8));
}

fn empty_buffers_work(rig: &Rig<impl Backend>) {
    let mut empty = rig.device.buffer_from_slice::<f32>(&[]).unwrap();
    let mut mapped = empty.map(ReadWrite).unwrap();
    double_exponent(mapped.view()).unwrap();
    mapped.view().fill(1.0).unwrap();
    mapped.view().copy_from_slice(&[]).unwrap();
    assert_eq!(mapped.view().reinterpret::<u64>().unwrap().to_vec().unwrap(), [0u64; 0]);
    mapped.unmap().unwrap();
    assert!(empty.is_empty() && empty.into_gl().contents().is_empty());
}

#[test]
fn cpu_views_are_slices_under_the_same_rules() {
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C, align(256))]
    struct Aligned([u8; 256]);

    let device = rig::cpu().device;
    let mut buffer = device.buffer_zeroed::<u32>(3).unwrap();
    let mut mapped = buffer.map(WriteDiscard).unwrap();
    let cugl::Natives::Cpu(mut view) = cugl::native(mapped.view()).unwrap() else { panic!("not on the CPU") };
    view.fill_with(|index| index as u32).unwrap();
    drop(mapped);
    buffer.map(ReadWrite).unwrap().view().as_mut_slice().unwrap().reverse();
    assert_eq!(buffer.map(ReadOnly).unwrap().view().as_slice().unwrap(), [2, 1, 0]);
    assert_fails!(buffer.map(MapFlags::ReadOnly).unwrap().view().as_mut_slice(), Error::Access { .. });
    assert_fails!(buffer.map(MapFlags::WriteDiscard).unwrap().view().as_slice(), Error::Access { .. });

    for len in [0, 1] {
        let mut aligned = device.buffer_zeroed::<Aligned>(len).unwrap();
        assert!(aligned.map(ReadOnly).unwrap().view().as_slice().unwrap().as_ptr().is_aligned());
    }
}

/// glium leaves a buffer bound after a dispatch, so a later one that does not name it still writes it.
#[test]
fn a_stale_binding_cannot_change_a_live_slice() {
    let Rig { gl, device, .. } = rig::cpu();
    let source = "#version 430\nlayout(local_size_x = 1) in; layout(std430) buffer Data { uint values[]; };
        void main() { values[0] += 1; }";
    let shader = glium::program::ComputeShader::from_source(&gl, source).unwrap();
    let mut buffer = device.buffer_zeroed::<u32>(1).unwrap();
    shader.execute(glium::uniform! { Data: buffer.gl() }, 1, 1, 1);

    let mut mapped = buffer.map(ReadOnly).unwrap();
    let view = mapped.view();
    let slice = view.as_slice().unwrap();
    shader.execute(glium::uniforms::EmptyUniforms, 1, 1, 1);
    glium::backend::Facade::get_context(&gl).finish();
    assert_eq!(std::hint::black_box(slice), [1]);
}
