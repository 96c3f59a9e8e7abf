//! Checks that `wrote` limits what an unmap copies, and checks the copies that do not wait.

use cugl::resource::Kind;
use cugl::{Backend, Error, Format, MapFlags, Natives, ReadOnly, ReadWrite, Twin};

use crate::raw_gl::Picture;
use crate::rig::{Contents, Rig};

on_every_backend!(only_declared_ranges_are_copied, only_declared_boxes_are_copied, queued_copies_outlive_everything);

/// The whole buffer is written, so on a backend that copies, the unchanged parts show what was not sent.
fn only_declared_ranges_are_copied(rig: &Rig<impl Backend>) {
    // Long enough for a range to be sent in several rounds.
    const LEN: usize = 5 << 20;
    let mut buffer = rig.device.buffer_zeroed::<u32>(LEN).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    crate::rig::fill_unseen(mapped.view(), 1);
    let (mut head, mut tail) = mapped.view().split_at(4).unwrap();
    tail.wrote(2..LEN - 5).unwrap();
    head.wrote(1..2).unwrap();
    tail.wrote(3..4).unwrap();
    head.wrote(3..3).unwrap();
    assert_fails!(head.wrote(..5), Error::OutOfBounds { len: 4, .. });
    mapped.unmap().unwrap();
    let found = buffer.gl().contents();
    let is_sent = |index| index == 1 || (6..LEN - 1).contains(&index);
    assert!((0..LEN).all(|index| found[index] == u32::from(!rig.copies || is_sent(index))));

    // The next mapping starts from everything again, and fetches in several rounds.
    let values = Vec::from_iter(0..LEN as u32);
    buffer.gl().write(&values);
    let mut mapped = buffer.map(ReadWrite).unwrap();
    assert!(mapped.view().to_vec().unwrap() == values);
    mapped.view().fill(2).unwrap();
    mapped.unmap().unwrap();
    assert!(buffer.gl().contents().iter().all(|&word| word == 2));
    assert_fails!(buffer.map(MapFlags::ReadOnly).unwrap().view().wrote(..), Error::Access { .. });
}

fn only_declared_boxes_are_copied(rig: &Rig<impl Backend>) {
    let rng = &mut fastrand::Rng::with_seed(13);
    for ((kind, size, levels), twin) in rig.targets().flat_map(|target| [false, false, true].map(|twin| (target, twin)))
    {
        let picture = Picture::new(&rig.raw, kind, Format::Rg8, size, levels);
        (0..levels).for_each(|level| picture.write(&rig.raw, level, &vec![0; picture.bytes_at(level)]));
        let (level, by_layer) = (rng.u32(..levels), rng.bool());
        let sides = picture.size_at(level);
        let origin = sides.map(|side| rng.u32(..side));
        let mut extent = [0, 1, 2].map(|axis| rng.u32(1..=sides[axis] - origin[axis]));
        let texels = Vec::from_iter((0..sides.iter().product()).map(|_: u32| [rng.u8(1..), rng.u8(1..)]));
        macro_rules! write_through {
            ($image:expr) => {{
                let mut shared = rig.device.share($image).unwrap();
                // The texels stay in a copy or a twin, and are not fetched again once OpenGL has cleared them.
                shared.set_gl_writes(false);
                shared.map(ReadWrite).unwrap().view().level(level).unwrap().copy_from_slice(&texels).unwrap();
                picture.write(&rig.raw, level, &vec![0; picture.bytes_at(level)]);
                let mut mapped = shared.map(ReadWrite).unwrap();
                let mut image = mapped.view().level(level).unwrap();
                let native = if kind == Kind::Cubemap { image.reborrow().layer(0).unwrap() } else { image.reborrow() };
                match cugl::native(native).unwrap() {
                    Natives::Cpu(mut native) => _ = native.as_mut_slice::<[u8; 2]>().unwrap(),
                    Natives::Cuda(mut native) => _ = native.surface().unwrap(),
                }
                assert_fails!(image.wrote([1, 0, 0], sides), Error::OutOfBounds { what: "columns", .. });
                if by_layer {
                    extent[2] = 1;
                    image.layer(origin[2]).unwrap().wrote([origin[0], origin[1], 0], extent).unwrap();
                } else {
                    image.wrote(origin, extent).unwrap();
                }
                mapped.unmap().unwrap();
            }};
        }
        if twin {
            write_through!(Twin(picture.raw()))
        } else {
            write_through!(picture.raw())
        }

        let is_sent = |index: u32| {
            let at = [index % sides[0], index / sides[0] % sides[1], index / sides[0] / sides[1]];
            (0..3).all(|axis| (origin[axis]..origin[axis] + extent[axis]).contains(&at[axis]))
        };
        let expected = (0..)
            .zip(&texels)
            .flat_map(|(index, &texel)| if (rig.copies || twin) && is_sent(index) { texel } else { [0; 2] });
        assert_eq!(
            picture.read(&rig.raw, level),
            Vec::from_iter(expected),
            "{picture:?}, level {level}, {extent:?} at {origin:?}"
        );
        picture.delete(&rig.raw);
    }
}

fn queued_copies_outlive_everything(rig: &Rig<impl Backend>) {
    let device = (rig.open)(&rig.gl);
    let mut buffer = device.buffer_zeroed::<u32>(3).unwrap();
    let cube = Picture::new(&rig.raw, Kind::Cubemap, Format::R8, [2, 2, 6], 1);
    let mut texture = device.share(cube.raw()).unwrap();
    let mut mapped = device.map((buffer.with(ReadWrite), texture.with(ReadWrite))).unwrap();
    let (mut view, mut image) = mapped.view();
    assert_fails!(view.queue_write(&[1]), Error::SizeMismatch { .. });
    assert_fails!(image.queue_read::<f32>([0; 3], [1; 3]), Error::TypeMismatch { .. });
    assert_fails!(image.queue_read::<u8>([0; 3], [u32::MAX; 3]), Error::OutOfBounds { .. });

    // Each handle's memory is free for the next copy as soon as it is dropped, but for the copy that is still queued.
    let read = |round| view.queue_write(&[round; 3]).map(drop).and_then(|()| view.queue_read()).unwrap();
    let reads: Vec<_> = (0..50).map(read).collect();
    std::mem::forget(view.queue_read().unwrap());
    let empty = view.slice(..0).unwrap().queue_read().unwrap();
    image.queue_write([1, 0, 2], [1, 2, 2], &[1u8, 2, 3, 4]).unwrap();
    let texels = image.queue_read::<u8>([1, 1, 2], [1, 1, 2]).unwrap();
    drop(mapped);
    assert_eq!(buffer.map(ReadOnly).unwrap().view().queue_read().unwrap().wait().unwrap(), [49; 3]);
    assert_fails!(buffer.map(MapFlags::WriteDiscard).unwrap().view().queue_read(), Error::Access { .. });
    drop((buffer, texture, device));

    let check = move || {
        assert!((0..).zip(&reads).all(|(round, read)| read.wait().unwrap() == [round; 3]));
        assert!(
            texels.wait().unwrap() == [2, 4]
                && texels.poll().unwrap() == Some(&[2, 4])
                && empty.wait().unwrap().is_empty()
        );
    };
    std::thread::spawn(check).join().unwrap();
}
