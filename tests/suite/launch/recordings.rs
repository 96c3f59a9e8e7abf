//! Checks `Recording`, which records work once and replays it on other views and values.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use cugl::{
    ArrayLayout, Auto, Backend, Error, Format, MapFlags, Pool, ReadOnly, ReadWrite, Recording, Ring, Style, View,
};
use glium::Texture2d;

use super::{Checked, MILLISECOND, typed};
use crate::rig::Rig;

on_cpu_and!(
    both:
    a_replay_follows_its_views_and_takes_new_values,
    images_are_replayed,
    a_replay_follows_a_pool,
    a_later_declaration_keeps_what_a_replay_wrote,
    a_later_declaration_keeps_the_level_that_a_replay_wrote,
    another_backends_unmap_during_a_recording_loses_nothing,
    a_concurrent_recording_keeps_the_order_of_steps_that_share_memory,
    a_concurrent_replay_keeps_its_place_on_the_stream,
);

on_cpu_and!(
    direct:
    a_recorded_launch_with_no_views_keeps_its_order,
    a_replay_finds_its_range_on_any_stream,
    views_that_overlapped_must_overlap_in_a_replay,
    what_cannot_be_recorded_leaves_the_stream_usable,
);

without_gl!(another_thread_is_not_drawn_into_a_recording, a_replay_keeps_the_checks_of_a_launch);

fn a_replay_follows_its_views_and_takes_new_values(rig: &Rig<Auto>) {
    let (device, kernels) = (&rig.device, typed(&rig.device));
    let [mut first, mut second] = [[1u32, 2, 3], [10, 20, 30]].map(|words| device.buffer_from_slice(&words).unwrap());
    let mut mapped = device.map((first.with(ReadWrite), second.with(ReadWrite))).unwrap();
    let mut recording = Recording::new(mapped.view(), |(from, mut to)| {
        to.copy_from(&from)?;
        to.reborrow().slice(2..)?.fill(7)?;
        kernels.axpy_u32(3, 1, &from, &mut to)?;
        kernels.add_to_slice(2, &mut to.slice(1..)?, 100)
    })
    .unwrap();
    drop((mapped, kernels));
    assert_eq!(second.gl().read().unwrap(), [10, 20, 30]);

    // The two swap roles, as they would every frame.
    for (amount, expected) in [(100u32, [2, 104, 110]), (100, [4, 308, 217]), (0, [8, 616, 224]), (1, [16, 1233, 232])]
    {
        recording.set("amount", amount).unwrap();
        let mut mapped = device.map((first.with(ReadWrite), second.with(ReadWrite))).unwrap();
        recording.replay(mapped.view()).unwrap();
        mapped.unmap().unwrap();
        assert_eq!(second.gl().read().unwrap(), expected);
        std::mem::swap(&mut first, &mut second);
    }

    assert_fails!(recording.set("amount", 1.0), Error::TypeMismatch { .. }, "`u32`, not `f64`");
    assert_fails!(recording.set("axpy_u32.amount", 1u32), Error::InvalidArgument { .. }, "no recorded launch");
    recording.set("axpy_u32.a", 0u32).unwrap();
    let mut array = device.array::<u32>(6).unwrap();
    let mut stranger = (rig.open)(&rig.gl).array::<u32>(6).unwrap();
    assert_fails!(
        recording.replay(array.view().split_at(2).unwrap()),
        Error::ReplayMismatch { .. },
        "12 bytes",
        "8 bytes"
    );
    assert_fails!(recording.replay(array.view().slice(..3).unwrap()), Error::ReplayMismatch { .. }, "2 views");
    let mixed = (stranger.view().slice(..3).unwrap(), array.view().slice(3..).unwrap());
    assert_fails!(recording.replay(mixed), Error::DifferentBackends { .. });
    let mut mapped = device.map((first.with(ReadWrite), second.with(MapFlags::ReadOnly))).unwrap();
    assert_fails!(recording.replay(mapped.view()), Error::Access { verb: "written", .. });
    recording.replay(array.view().split_at(3).unwrap()).unwrap();
    assert_eq!(array.view().to_vec().unwrap(), [0, 0, 0, 0, 1, 8]);
}

fn a_replay_follows_a_pool(rig: &Rig<Auto>) {
    let kernels = typed(&rig.device);
    let mut pool = Pool::new(rig.device.buffer_zeroed::<u32>(64).unwrap());
    let [gone, first, second] = [0, 1, 2].map(|word| pool.insert(&[word]).unwrap());
    pool.remove(gone).unwrap();
    let mut recording = Recording::new(pool.map(ReadWrite).unwrap().view(), |mut arrays| {
        arrays.iter_mut().try_for_each(|(_, mut array)| kernels.add_to_slice(1, &mut array, 10))
    })
    .unwrap();
    for added in [10, 20] {
        recording.replay(pool.map(ReadWrite).unwrap().view()).unwrap();
        let words = [first, second].map(|id| pool.gl().slice(pool.range(id).unwrap()).unwrap().read().unwrap()[0]);
        assert_eq!(words, [1 + added, 2 + added]);
        pool.compact().unwrap();
    }
}

fn a_concurrent_recording_keeps_the_order_of_steps_that_share_memory(rig: &Rig<Auto>) {
    const PARTS: usize = 24;
    const WORDS: usize = 4096;
    let kernels = typed(&rig.device);
    let rng = &mut fastrand::Rng::with_seed(13);
    // Each step changes a part, or adds it to its neighbour in a group of three. Hardly any two commute.
    let steps: Vec<_> = (0..300).map(|_| (rng.usize(..PARTS), rng.u8(..10), rng.u32(2..100))).collect();
    let work = |mut all: View<u32, ReadWrite>| {
        steps.iter().try_for_each(|&(part, kind, value)| {
            let (mut this, rest) = all.reborrow().slice(part * WORDS..)?.split_at(WORDS)?;
            match kind {
                0 => this.slice(7..9)?.fill(value),
                1..5 if part % 3 != 2 => kernels.axpy_u32(WORDS, value, &this, &mut rest.slice(..WORDS)?),
                _ => kernels.add_to_slice(WORDS, &mut this, value),
            }
        })
    };
    let [mut first, mut moved] = [(); 2].map(|()| rig.device.buffer_zeroed::<u32>(PARTS * WORDS).unwrap());
    let mut recording = Recording::concurrent(first.map(ReadWrite).unwrap().view(), work).unwrap();
    for buffer in [&mut first, &mut moved] {
        let mut expected = rig.device.array::<u32>(PARTS * WORDS).unwrap();
        for _ in 0..3 {
            work(expected.view()).unwrap();
            recording.replay(buffer.map(ReadWrite).unwrap().view()).unwrap();
        }
        assert!(buffer.gl().read().unwrap() == expected.view().to_vec().unwrap());
    }
}

fn a_concurrent_replay_keeps_its_place_on_the_stream(rig: &Rig<Auto>) {
    let kernels = typed(&rig.device);
    let mut buffer = rig.device.buffer_zeroed::<u32>(3).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    let mut recording = Recording::concurrent(mapped.view(), |mut all| {
        kernels.add_to_slice(1, &mut all.reborrow().slice(..1)?, 10)?;
        kernels.add_to_slice(1, &mut all.reborrow().slice(1..2)?, 10)?;
        kernels.count_slowly(1, 20 * MILLISECOND, &mut all.slice(2..)?)
    })
    .unwrap();
    kernels.count_slowly(1, 20 * MILLISECOND, &mut mapped.view().slice(1..).unwrap()).unwrap();
    recording.replay(mapped.view()).unwrap();
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [10, 11, 2]);
}

fn a_later_declaration_keeps_what_a_replay_wrote(rig: &Rig<Auto>) {
    let mut buffer = rig.device.buffer_zeroed::<u32>(4).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    let (mut first, mut second) = mapped.view().split_at(2).unwrap();
    let mut recording = Recording::new(first.reborrow(), |mut view| view.fill(1)).unwrap();
    recording.replay(first).unwrap();
    second.fill(2).and_then(|()| second.wrote(..)).unwrap();
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [1, 1, 2, 2]);
}

fn a_later_declaration_keeps_the_level_that_a_replay_wrote(rig: &Rig<Auto>) {
    let mut texture = rig.device.texture_with_levels::<Texture2d>(Format::Rgba8, (2, 2), 2).unwrap();
    let mut texel = rig.device.array::<[u8; 4]>(1).unwrap();
    texel.view().fill([9; 4]).unwrap();
    let mut mapped = texture.map(ReadWrite).unwrap();
    let mut recording =
        Recording::new((texel.view(), mapped.view()), |(texel, image)| image.level(1)?.copy_from(&texel)).unwrap();
    recording.replay((texel.view(), mapped.view())).unwrap();
    mapped.view().wrote([0; 3], [1; 3]).unwrap();
    mapped.unmap().unwrap();
    let level = texture.gl().mipmap(1).unwrap().first_layer().into_image(None).unwrap();
    let texels: Vec<Vec<(u8, u8, u8, u8)>> = level.raw_read(&glium::Rect { left: 0, bottom: 0, width: 1, height: 1 });
    assert_eq!(texels, [[(9, 9, 9, 9)]]);
}

fn another_backends_unmap_during_a_recording_loses_nothing(rig: &Rig<Auto>) {
    let mut array = rig.device.array::<u32>(1).unwrap();
    let other = (rig.open)(&rig.gl);
    let mut buffer = other.buffer_zeroed::<u32>(2).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    mapped.view().fill(5).unwrap();
    let recorded = Recording::new(array.view(), |_| mapped.unmap());
    match other.cuda().map(|cuda| cuda.transport().kind) {
        None | Some(cugl::Transport::Direct) => assert!(recorded.is_ok(), "{recorded:?}"),
        _ => assert_fails!(recorded, Error::NotRecordable { .. }, "unmap"),
    }
    assert_eq!(buffer.gl().read().unwrap(), [5, 5]);
}

fn a_recorded_launch_with_no_views_keeps_its_order(rig: &Rig<Auto>) {
    let device = rig.device.clone();
    let mut kernels = typed(&device);
    let mut seen = device.array::<u32>(1).unwrap();
    let mut recording = Recording::concurrent(seen.view(), |mut seen| {
        kernels.count_slowly(1, 20 * MILLISECOND, &mut seen).and_then(|()| kernels.set_launches(1, 50))
    })
    .unwrap();
    recording.replay(seen.view()).unwrap();
    assert_eq!([seen.view().to_vec().unwrap(), kernels.launches().unwrap().to_vec().unwrap()], [[1], [50]]);

    let (mut producer, _ring) = Ring::<_, (), _>::in_order(vec![device.buffer_zeroed::<u32>(1).unwrap()]).unwrap();
    let mut slot = producer.begin().unwrap();
    let mut recording = Recording::new(seen.view(), |_| kernels.set_launches(1, 70)).unwrap();
    kernels.count_slowly(1, 20 * MILLISECOND, &mut slot.view()).unwrap();
    recording.replay(seen.view()).unwrap();
    assert_eq!([slot.view().to_vec().unwrap(), kernels.launches().unwrap().to_vec().unwrap()], [[51], [70]]);
}

fn a_replay_finds_its_range_on_any_stream(rig: &Rig<Auto>) {
    let device = rig.device.clone();
    let frame =
        || (device.buffer_zeroed::<f32>(3).unwrap(), device.texture::<Texture2d>(Format::Rgba8, (3, 1)).unwrap());
    let (mut samples, mut texture) = frame();
    let (mut producer, _ring) = Ring::<_, (), _>::in_order(vec![frame()]).unwrap();
    let mut mapped = device.map((samples.with(ReadWrite), texture.with(ReadWrite))).unwrap();
    let mut recording = Recording::new(mapped.view(), |(samples, mut image)| {
        samples.show(ArrayLayout::planar(3, 1, 1), &mut image, &Style::new().auto_range())
    })
    .unwrap();
    let mut slot = producer.begin().unwrap();
    mapped.view().0.copy_from_slice(&[0.0, 1.0, 5.0]).unwrap();
    slot.view().0.copy_from_slice(&[-10.0, 40.0, 30.0]).unwrap();
    for _ in 0..20 {
        recording.replay(mapped.view()).and_then(|()| recording.replay(slot.view())).unwrap();
        let grays = |texels: Vec<[u8; 4]>| texels.iter().map(|texel| texel[0]).collect::<Vec<_>>();
        assert_eq!(grays(mapped.view().1.to_vec().unwrap()), [0, 51, 255]);
        assert_eq!(grays(slot.view().1.to_vec().unwrap()), [0, 255, 204]);
    }
}

fn views_that_overlapped_must_overlap_in_a_replay(rig: &Rig<Auto>) {
    let device = rig.device.clone();
    let kernels = typed(&device);
    let mut sum = device.array::<u32>(1).unwrap();
    let mut pool = Pool::new(device.buffer_zeroed::<u32>(8).unwrap());
    let [first, second] = [1, 10].map(|word| pool.insert(&[word]).unwrap());
    let mut mapped = pool.map(ReadOnly).unwrap();
    let arrays = mapped.view();
    let get = |id| arrays.get(id).unwrap();
    let mut recording = Recording::new((get(first), get(first), sum.view()), |(x, y, mut sum)| {
        kernels.axpy_u32(1, 1, &x, &mut sum).and_then(|()| kernels.axpy_u32(1, 1, &y, &mut sum))
    })
    .unwrap();
    assert_fails!(recording.replay((get(first), get(second), sum.view())), Error::ReplayMismatch { .. }, "overlap");
    recording.replay((get(second), get(second), sum.view())).unwrap();
    assert_eq!(sum.view().to_vec().unwrap(), [20]);
}

fn another_thread_is_not_drawn_into_a_recording(device: &Auto) {
    let mut kernels = typed(device);
    let mut array = device.array::<u32>(1).unwrap();
    let mut recording = Recording::new(array.view(), |mut view| {
        std::thread::scope(|scope| scope.spawn(|| kernels.launches()?.fill(7)).join()).unwrap()?;
        view.fill(1)
    })
    .unwrap();
    assert_eq!(kernels.launches().unwrap().to_vec().unwrap(), [7]);
    recording.replay(array.view()).unwrap();
    assert_eq!(array.view().to_vec().unwrap(), [1]);
}

fn images_are_replayed(rig: &Rig<Auto>) {
    let (device, kernels) = (&rig.device, typed(&rig.device));
    let mut samples = device.array::<f32>(2).unwrap();
    let mut texels = device.array::<[u8; 4]>(2).unwrap();
    let new_texture = || device.texture::<Texture2d>(Format::Rgba8, (2, 1)).unwrap();
    let mut texture = new_texture();
    let mut recording = Recording::new(
        (samples.view(), texture.map(ReadWrite).unwrap().view(), texels.view()),
        |(mut samples, mut image, mut texels)| {
            cugl::double_exponent(samples.reborrow())?;
            samples.show(ArrayLayout::planar(2, 1, 1), &mut image, &Style::new().range(0.0, 255.0))?;
            kernels.number([2, 1], &mut image)?;
            image.copy_to(&mut texels)
        },
    )
    .unwrap();

    samples.view().fill(1.0).unwrap();
    for gray in [2, 4, 8, 16] {
        if gray == 8 {
            drop(texture);
            texture = new_texture();
        }
        recording.replay((samples.view(), texture.map(ReadWrite).unwrap().view(), texels.view())).unwrap();
        let expected = [[gray, gray, gray, 2], [gray + 1, gray, gray, 2]];
        assert_eq!(*texture.gl().read::<glium::texture::RawImage2d<u8>>().data, *expected.as_flattened());
        assert_eq!(texels.view().to_vec().unwrap(), expected);
    }
}

fn what_cannot_be_recorded_leaves_the_stream_usable(rig: &Rig<Auto>) {
    let device = rig.device.clone();
    let mut array = device.array::<u32>(2).unwrap();
    let mut other = device.array::<u32>(2).unwrap();
    let mut buffer = device.buffer_zeroed::<u32>(1).unwrap();
    let mut count = 0;
    type Work<'a> = dyn FnMut(View<u32, ReadWrite>) -> cugl::Result<()> + 'a;
    let mut refused = |work: &mut Work, part: &str| {
        let record = || Recording::new(array.view(), |mut view| view.fill(99).and_then(|()| work(view)));
        let message =
            catch_unwind(AssertUnwindSafe(record)).map_or("panic".into(), |outcome| outcome.unwrap_err().to_string());
        assert!(message.contains(part) && !message.contains("capture"), "{message}");
        assert_eq!(array.view().to_vec().unwrap(), [count; 2], "{message}");
        count += 1;
        array.view().fill(count).unwrap();
    };
    refused(&mut |view| view.to_vec().map(drop), "to or from the host");
    refused(&mut |mut view| view.copy_from_slice(&[1, 2]), "to or from the host");
    refused(&mut |view| view.queue_read().map(drop), "cannot queue a copy");
    refused(&mut |_| device.synchronize(), "cannot wait inside a `Recording`");
    refused(&mut |_| device.array::<u8>(1).map(drop), "being recorded");
    refused(&mut |_| buffer.map(ReadOnly).map(drop), "cannot map");
    refused(&mut |mut view| view.copy_from(&other.view()), "none of the recording's views");
    refused(&mut |view| Recording::new(view, |_| Ok(())).map(drop), "begin a recording");
    refused(&mut |_| resume_unwind(Box::new(())), "panic");
}

fn a_replay_keeps_the_checks_of_a_launch(device: &Auto) {
    let kernels = typed(device);
    let mut floats = device.array::<f32>(8).unwrap();
    let swap = |view: View<f32, ReadWrite>| kernels.swap_ends(1, &mut view.reinterpret()?, 1);
    let mut recording = Recording::new(floats.view().slice(..4).unwrap(), swap).unwrap();
    assert_fails!(recording.replay(floats.view().slice(1..5).unwrap()), Error::ReplayMismatch { .. }, "16 bytes");

    let checked = Checked::load(device, dev_kernels::CHECKED).unwrap();
    let mut words = device.array::<u32>(3).unwrap();
    let move_word = |mut view| checked.move_word(1, &mut view, 0, 1);
    let mut recording = Recording::new(words.view().slice(..2).unwrap(), move_word).unwrap();
    recording.replay(words.view().slice(..2).unwrap()).unwrap();
    recording.set("to", 2i64).unwrap();
    assert_fails!(recording.replay(words.view().slice(..2).unwrap()), Error::InvalidAccess { .. }, "index 2");
    assert_eq!(words.view().to_vec().unwrap(), [0, 100, 0]);
}
