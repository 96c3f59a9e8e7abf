//! Checks `Ring`, which passes frames from another thread to the GL thread.

use std::{thread, time::Duration};

use cugl::ring::Producer;
use cugl::{Backend, Error, Format, ReadWrite, Ring, Shared, double_exponent};
use glium::{buffer::Buffer, texture::Cubemap};

use crate::raw_gl::Picture;
use crate::rig::{Contents, Rig};

on_every_backend!(
    every_frame_arrives_in_order,
    the_newest_frame_is_never_torn_or_stale,
    an_unwatched_producer_never_blocks,
    images_travel_whole,
    several_resources_arrive_together,
    the_taken_frame_can_be_mapped,
    unpublished_frames_are_never_seen,
    the_producer_may_panic,
    a_producer_has_arrays_of_its_own,
    the_ring_may_be_dropped_first,
    a_ring_needs_resources_that_are_alike,
);

const LONG: Duration = Duration::from_secs(60);

fn buffers<B: Backend>(device: &B, count: usize, len: usize) -> Vec<Shared<Buffer<[u32]>, B>> {
    (0..count).map(|_| device.buffer_zeroed(len).unwrap()).collect()
}

/// Publishes a frame filled with `step`. It is written in two halves, so that a torn frame would show.
fn publish(producer: &mut Producer<[u32], u32, impl Backend>, step: u32) -> cugl::Result<()> {
    let mut slot = producer.begin()?;
    let view = slot.view();
    let half = view.len().div_ceil(2).max(1);
    view.chunks(half)?.try_for_each(|mut part| part.fill(step))?;
    slot.publish(step)
}

fn every_frame_arrives_in_order(rig: &Rig<impl Backend>) {
    for count in [1, 4] {
        let (mut producer, mut ring) = Ring::in_order(buffers(&rig.device, count, 1000)).unwrap();
        // Each frame is twice the one before, so one wrong read of the previous frame spoils all that follow.
        let simulation = thread::spawn(move || {
            for step in 0..200 {
                let mut slot = producer.begin().unwrap();
                match slot.views() {
                    (None, mut next) => next.fill(2f32.powi(-100).to_bits()).unwrap(),
                    (Some(previous), mut next) => {
                        next.copy_from(&previous).unwrap();
                        double_exponent(next.reinterpret().unwrap()).unwrap();
                    }
                }
                slot.publish(step).unwrap();
            }
        });
        let mut seen = 0;
        while !ring.is_finished() {
            let ready = ring.wait(usize::MAX, LONG).unwrap();
            assert_eq!(ready, count.min(200 - seen as usize));
            for (buffer, &step) in ring.take().unwrap() {
                assert_eq!(step, seen);
                assert!(buffer.contents() == [2f32.powi(step - 100).to_bits(); 1000], "frame {step}");
                seen += 1;
            }
        }
        simulation.join().unwrap();
        assert_eq!((seen, ring.current().map(|(_, &step)| step)), (200, Some(199)));
    }
}

fn the_newest_frame_is_never_torn_or_stale(rig: &Rig<impl Backend>) {
    let (mut producer, mut ring) =
        Ring::newest(rig.device.buffer_zeroed::<u32>(100_000 + rig.padding).unwrap()).unwrap();
    assert!(ring.take().unwrap().next().is_none() && ring.current().is_none());
    assert_eq!(ring.wait(1, Duration::from_millis(1)).unwrap(), 0);
    let simulation = thread::spawn(move || (1..).find_map(|step| publish(&mut producer, step).err()));

    let mut last = 0;
    for _ in 0..100 {
        assert_eq!(ring.wait(1, LONG).unwrap(), 1);
        let (buffer, &step) = ring.take().unwrap().next().unwrap();
        assert!(step > last && buffer.contents().iter().all(|&value| value == step), "{step} after {last}");
        last = step;
    }
    drop(ring);
    assert!(matches!(simulation.join().unwrap(), Some(Error::RingClosed)));
}

fn an_unwatched_producer_never_blocks(rig: &Rig<impl Backend>) {
    for len in [0, 8] {
        let (mut producer, mut ring) = Ring::newest(rig.device.buffer_zeroed::<u32>(len).unwrap()).unwrap();
        (1..=50).for_each(|step| publish(&mut producer, step).unwrap());
        drop(producer);
        assert!(!ring.is_finished());
        let frames: Vec<_> = ring.take().unwrap().map(|(buffer, &step)| (buffer.contents(), step)).collect();
        assert_eq!(frames, [(vec![50; len], 50)]);
        assert!(ring.is_finished() && ring.take().unwrap().len() == 0);
        assert_eq!(ring.into_resources()[0].gl().contents(), vec![50; len]);
    }
}

fn images_travel_whole(rig: &Rig<impl Backend>) {
    let cubes = (0..2).map(|_| rig.device.texture_with_levels::<Cubemap>(Format::R8, 3, 2).unwrap()).collect();
    let (mut producer, mut ring) = Ring::in_order(cubes).unwrap();
    let texels = |step: u8, len: u8| (step..step + len).collect::<Vec<_>>();
    thread::spawn(move || {
        for step in 0..7 {
            let mut slot = producer.begin().unwrap();
            let (previous, mut next) = slot.views();
            assert_eq!(previous.map(|frame| frame.to_vec().unwrap()), (step > 0).then(|| texels(step - 1, 54)));
            next.copy_from_slice(&texels(step, 54)).unwrap();
            next.level(1).unwrap().copy_from_slice(&texels(step, 6)).unwrap();
            slot.publish(step).unwrap();
        }
    });
    let mut steps = Vec::new();
    while ring.wait(1, LONG).unwrap() > 0 {
        for (cube, &step) in ring.take().unwrap() {
            let picture = Picture {
                name: glium::GlObject::get_id(cube),
                kind: cugl::resource::Kind::Cubemap,
                format: Format::R8,
                size: [3, 3, 6],
            };
            assert_eq!([picture.read(&rig.raw, 0), picture.read(&rig.raw, 1)], [texels(step, 54), texels(step, 6)]);
            steps.push(step);
        }
    }
    assert_eq!(steps, texels(0, 7));
}

fn unpublished_frames_are_never_seen(rig: &Rig<impl Backend>) {
    let (mut producer, mut ring) = Ring::in_order(buffers(&rig.device, 2, 4)).unwrap();
    publish(&mut producer, 1).unwrap();
    for _ in 0..10 {
        producer.begin().unwrap().view().fill(99).unwrap();
        #[expect(clippy::forget_non_drop, reason = "it must stay harmless if a slot gains a destructor")]
        std::mem::forget(producer.begin().unwrap());
    }
    publish(&mut producer, 2).unwrap();
    assert_eq!(ring.take().unwrap().map(|(buffer, _)| buffer.contents()).collect::<Vec<_>>(), [[1; 4], [2; 4]]);
}

fn the_producer_may_panic(rig: &Rig<impl Backend>) {
    let (mut producer, mut ring) = Ring::newest(rig.device.buffer_zeroed::<u32>(4).unwrap()).unwrap();
    let simulation = thread::spawn(move || {
        publish(&mut producer, 1).unwrap();
        let mut slot = producer.begin().unwrap();
        slot.view().fill(2).unwrap();
        std::panic::resume_unwind(Box::new(()));
    });
    assert!(simulation.join().is_err());
    assert_eq!(ring.take().unwrap().next().unwrap().0.contents(), [1; 4]);
    assert_eq!((ring.wait(1, LONG).unwrap(), ring.is_finished()), (0, true));
}

fn the_ring_may_be_dropped_first(rig: &Rig<impl Backend>) {
    let (mut producer, ring) = Ring::in_order(buffers(&rig.device, 2, 4)).unwrap();
    let blocked = thread::spawn(move || (1..).find_map(|step| publish(&mut producer, step).err()));
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(move || {
        assert_eq!(ring.wait(2, LONG).unwrap(), 2);
        std::panic::resume_unwind(Box::new(7));
    }));
    assert_eq!(panic.unwrap_err().downcast_ref(), Some(&7));
    assert!(matches!(blocked.join().unwrap(), Some(Error::RingClosed)));

    // The producer's open slot outlives the ring, its backend and its GL context.
    let resource = (rig.open)(&cugl::Headless::new().unwrap()).buffer_zeroed::<u32>(4).unwrap();
    let (mut producer, ring) = Ring::newest(resource).unwrap();
    let mut slot = producer.begin().unwrap();
    drop(ring);
    slot.view().fill(3).unwrap();
    assert_eq!(slot.view().to_vec().unwrap(), [3; 4]);
    slot.publish(()).unwrap();
}

fn a_ring_needs_resources_that_are_alike<B: Backend>(rig: &Rig<B>) {
    let (device, ring) = (&rig.device, Ring::<_, (), B>::in_order);
    assert_fails!(ring(Vec::new()), Error::InvalidArgument { .. });
    let first = || device.buffer_zeroed::<u32>(1).unwrap();
    assert_fails!(
        ring(vec![first(), device.buffer_zeroed(2).unwrap()]),
        Error::InvalidArgument { .. },
        "8 bytes",
        "4 bytes"
    );
    assert_fails!(ring(vec![first(), (rig.open)(&rig.gl).buffer_zeroed(1).unwrap()]), Error::DifferentBackends { .. });
}

fn a_producer_has_arrays_of_its_own(rig: &Rig<impl Backend>) {
    let (mut producer, mut ring) = Ring::in_order(buffers(&rig.device, 2, 3)).unwrap();
    let early = producer.array::<u8>(1).unwrap();
    let refuse = |producer: &mut Producer<_, _, _>| {
        assert_fails!(producer.begin(), Error::InvalidArgument { .. }, "another thread")
    };
    thread::scope(|scope| _ = scope.spawn(|| refuse(&mut producer)));
    drop(early);

    let worker = thread::spawn(move || {
        let mut keys = producer.array::<u32>(2)?;
        let mut sums = producer.array::<u32>(3)?;
        keys.resize(3)?;
        (1..=20).try_for_each(|step| {
            let mut slot = producer.begin()?;
            keys.view().fill(step)?;
            cugl::algorithms::inclusive_sum(&mut keys)?;
            sums.view().copy_from(&keys.view())?;
            slot.view().copy_from(&sums.view())?;
            slot.publish(step)
        })
    });
    let mut seen = 0;
    while ring.wait(1, LONG).unwrap() > 0 {
        for (frame, &step) in ring.take().unwrap() {
            seen += 1;
            assert_eq!(frame.contents(), [seen, 2 * step, 3 * step]);
        }
    }
    assert!(seen == 20 && worker.join().unwrap().is_ok());
}

fn several_resources_arrive_together(rig: &Rig<impl Backend>) {
    let plane = |width| rig.device.texture::<glium::Texture2d>(Format::R8, (width, 1)).unwrap();
    let frame = |len| (plane(4), plane(2), rig.device.buffer_zeroed::<u32>(len).unwrap());
    assert_fails!(Ring::<_, (), _>::in_order(vec![frame(1), frame(2)]), Error::InvalidArgument { .. }, "alike");
    let (mut producer, mut ring) = Ring::in_order(vec![frame(1), frame(1)]).unwrap();
    let decoder = thread::spawn(move || {
        (0..50u8).try_for_each(|step| {
            let mut slot = producer.begin()?;
            let (previous, (mut luma, mut chroma, mut last)) = slot.views();
            luma.copy_from_slice(&[step; 4])?;
            chroma.copy_from_slice(&[step + 1; 2])?;
            last.fill(previous.map_or(Ok(0), |(_, chroma, _)| chroma.to_vec::<u8>().map(|texels| texels[0].into()))?)?;
            slot.publish(step)
        })
    });
    let mut seen = 0;
    while ring.wait(2, LONG).unwrap() > 0 {
        for ((luma, chroma, last), &step) in ring.take().unwrap() {
            let texels = [luma, chroma].map(|plane| plane.read::<glium::texture::RawImage2d<u8>>().data[0]);
            assert_eq!((step, texels, last.contents()), (seen, [seen, seen + 1], vec![seen.into()]));
            seen += 1;
        }
    }
    assert!(seen == 50 && decoder.join().unwrap().is_ok());
}

fn the_taken_frame_can_be_mapped(rig: &Rig<impl Backend>) {
    let (mut producer, mut ring) = Ring::in_order(buffers(&rig.device, 1, 2)).unwrap();
    assert!(ring.current_mut().is_none());
    publish(&mut producer, 1).unwrap();
    ring.take().map(drop).unwrap();
    let (frame, &step) = ring.current_mut().unwrap();
    frame.map(ReadWrite).unwrap().view().slice(1..).unwrap().fill(step + 8).unwrap();
    assert_eq!(ring.current().unwrap().0.contents(), [1, 9]);
    assert_eq!(producer.begin().unwrap().views().0.unwrap().to_vec().unwrap(), [1, 1]);

    publish(&mut producer, 2).unwrap();
    ring.current_mut().unwrap().0.resize(3).unwrap();
    assert_fails!(ring.take(), Error::InvalidArgument { .. }, "do not resize");
    assert_eq!(ring.current().unwrap().0.contents(), [1, 9, 0]);
    ring.current_mut().unwrap().0.resize(2).unwrap();
    assert_eq!(ring.take().unwrap().next().unwrap().0.contents(), [2, 2]);
}
