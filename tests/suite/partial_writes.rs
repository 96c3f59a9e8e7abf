//! Checks that memory which no write could reach keeps its contents, under every map flag.

use cugl::{Backend, Error, Format, Natives, Pool, ReadOnly, ReadWrite, Region, Style, WriteDiscard, native};
use glium::Texture2d;

use crate::rig::{Contents, Rig};

on_every_backend!(
    a_discarding_map_keeps_what_was_not_written,
    any_count_of_parts_is_kept_apart,
    a_pools_other_arrays_are_kept,
    a_failed_write_changes_nothing,
    a_shape_is_not_sheared,
);

/// The backend's copy holds an earlier map's values, and OpenGL has written since.
fn a_discarding_map_keeps_what_was_not_written(rig: &Rig<impl Backend>) {
    let mut buffer = rig.device.buffer_zeroed::<u32>(12).unwrap();
    let mut source = rig.device.array(4).unwrap();
    source.view().fill(3).unwrap();
    buffer.map(WriteDiscard).unwrap().view().fill(5).unwrap();
    buffer.gl().write(&[9; 12]);

    let mut mapped = buffer.map(WriteDiscard).unwrap();
    mapped.view().slice(..2).unwrap().fill(1).unwrap();
    let block = Region::new([0; 3], [2, 2, 1]);
    mapped.view().slice(3..).unwrap().copy_region_from(block.with_pitches(3, 0), &source.view(), block).unwrap();
    match native(mapped.view().slice(10..11).unwrap()).unwrap() {
        Natives::Cpu(mut view) => view.fill_with(|_| 7).unwrap(),
        // SAFETY: it is the view's own memory, which is used through nothing else meanwhile.
        Natives::Cuda(view) => unsafe { cugl::View::from_raw_parts(view.stream(), view.address(), 1, WriteDiscard) }
            .unwrap()
            .fill(7u32)
            .unwrap(),
    }
    mapped.unmap().unwrap();
    let expected = [1, 1, 9, 3, 3, 9, 3, 3, 9, 9, 7, 9];
    assert_eq!(buffer.gl().contents(), expected);
    assert_eq!(buffer.map(ReadOnly).unwrap().view().to_vec().unwrap(), expected);
}

fn any_count_of_parts_is_kept_apart(rig: &Rig<impl Backend>) {
    const PARTS: usize = 70_000;
    let mut buffer = rig.device.buffer_from_slice(&vec![[9u8; 2]; PARTS]).unwrap();
    let column = Region::new([0; 3], [1, PARTS, 1]);
    let mut mapped = buffer.map(WriteDiscard).unwrap();
    let mut bytes = mapped.view().reinterpret::<u8>().unwrap();
    bytes.copy_region_from_slice(column.with_pitches(2, 0), &vec![1; PARTS], column).unwrap();
    mapped.unmap().unwrap();
    assert!(buffer.gl().contents() == vec![[1, 9]; PARTS]);
}

fn a_pools_other_arrays_are_kept(rig: &Rig<impl Backend>) {
    let mut pool = Pool::new(rig.device.buffer_zeroed::<u32>(0).unwrap());
    let ids = [9; 3].map(|word| pool.insert(&[word; 4]).unwrap());
    let mut mapped = pool.map(WriteDiscard).unwrap();
    mapped.view().iter_mut().nth(1).unwrap().1.slice(1..3).unwrap().fill(1).unwrap();
    mapped.view().whole_mut().map(drop).unwrap();
    mapped.unmap().unwrap();
    let arrays = ids.map(|id| pool.gl().slice(pool.range(id).unwrap()).unwrap().contents());
    assert_eq!(arrays, [[9; 4], [9, 1, 1, 9], [9; 4]]);
}

fn a_failed_write_changes_nothing(rig: &Rig<impl Backend>) {
    let mut buffer = rig.device.buffer_from_slice(&[9u8; 4]).unwrap();
    let mut mapped = buffer.map(WriteDiscard).unwrap();
    let beyond = Region::new([2, 0, 0], [3, 1, 1]);
    assert_fails!(mapped.view().copy_from_slice(&[1; 3]), Error::SizeMismatch { .. });
    assert_fails!(mapped.view().copy_region_from_slice(beyond, &[1; 8], beyond), Error::OutOfBounds { .. });
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().contents(), [9; 4]);
}

/// A view of 64 x 48 is taken as 48 x 64, which has as many elements.
fn a_shape_is_not_sheared(rig: &Rig<impl Backend>) {
    let device = &rig.device;
    let [mut texels, mut others] = [(); 2].map(|()| device.array::<[u8; 4]>(64 * 48).unwrap());
    let mut samples = device.array::<f32>(64 * 48).unwrap();
    let mut texels = texels.view().with_shape([64, 48]).unwrap();
    let samples = samples.view().with_shape([64, 48]).unwrap();
    let mut texture = device.texture::<Texture2d>(Format::Rgba8, (48, 64)).unwrap();
    let mut mapped = texture.map(ReadWrite).unwrap();
    for outcome in [
        samples.show([48, 64], &mut mapped.view(), &Style::new()),
        mapped.view().copy_from(&texels),
        mapped.view().copy_to(&mut texels),
        texels.copy_from(&others.view().with_shape([48, 64]).unwrap()),
    ] {
        assert_fails!(outcome, Error::SizeMismatch { .. }, "64 x 48", "48 x 64");
    }
    let turned = cugl::ArrayLayout::strided([48, 64, 1], [64, 1, 0]);
    samples.show(turned, &mut mapped.view(), &Style::new()).unwrap();
    texels.copy_from(&others.view()).unwrap();
}
