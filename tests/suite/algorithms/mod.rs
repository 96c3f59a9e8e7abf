//! Checks `cugl::algorithms`: results at many lengths, argument errors, recordings, scratch memory and deferred errors.

mod answers;
mod lists;

use std::{num::Wrapping, thread, time::Duration};

use answers::{Check, SMALL, array};
use cugl::algorithms::*;
use cugl::{Auto, Backend, Cuda, DeviceArray, Error, List, MapFlags, Pool, ReadOnly, ReadWrite, Recording, Ring, View};

use crate::rig::{Rig, logged};

/// A length that spans several of the CPU's chunks, and needs a second level of block sums on a GPU.
const LARGE: usize = 33 * 8192 + 5;

fn at_each_length(device: &Auto, check: Check) {
    SMALL.into_iter().chain([65_536, LARGE]).for_each(|len| check(device, len));
}

macro_rules! answers {
    ($($check:ident),+) => {
        $(fn $check(device: &Auto) {
            at_each_length(device, answers::$check);
        })+
        without_gl!($($check),+);

        #[test]
        #[ignore = "needs an NVIDIA GPU"]
        fn soak_at_ten_million() {
            let device = Auto::from(Cuda::without_gl().unwrap());
            $(answers::$check(&device, 10 << 20);)+
        }
    };
}

answers!(
    narrow_sorts,
    wide_sorts,
    sums,
    float_sums_repeat,
    extremes,
    histograms,
    selections,
    gathers,
    runs,
    wide_runs,
    vector_reductions,
    commands,
    float_sums_do_not_drift,
    sums_that_do_not_fit,
    counts_above_the_capacity
);

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn soak_at_ten_times_the_benchmarks_size() {
    let device = Auto::from(Cuda::without_gl().unwrap());
    let len = 10 << 24;
    answers::plain_arrays(&device, 2 * len);

    let mut keys = vec![Wrapping(0u32); len];
    fastrand::Rng::with_seed(2).fill(bytemuck::cast_slice_mut(&mut keys));
    let mut found = array(&device, &keys);
    sort(&mut found).unwrap();
    inclusive_sum(&mut found).unwrap();
    keys.sort_unstable();
    (1..len).for_each(|index| keys[index] = keys[index] + keys[index - 1]);
    assert!(found.view().to_vec().unwrap() == keys);
}

on_cpu_and!(both: mistakes_change_nothing, what_is_written_reaches_opengl, a_recording_follows_views_and_counts);
on_cpu_and!(direct: a_producer_has_its_own_scratch_and_errors, pool_arrays_are_kept_apart);
on_cpu_and!(direct: a_deferred_error_comes_once_and_loses_nothing);
without_gl!(scratch_is_listed_and_reused);

fn read<T: bytemuck::Pod>(array: &mut DeviceArray<T>) -> Vec<T> {
    array.view().to_vec().unwrap()
}

fn mistakes_change_nothing(rig: &Rig<Auto>) {
    let (device, other) = (&rig.device, &(rig.open)(&rig.gl));
    let mut three = array(device, &[2u32, 1, 0]);
    let mut two = array(device, &[5u32, 4]);
    let mut one = array(device, &[7u32]);
    let flags = array(device, &[1u8, 0, 0]);
    let mut foreign = array(other, &[7u32]);
    let mut none = array::<u32>(device, &[]);
    assert_fails!(sort_by_key(&mut three, &mut two), Error::SizeMismatch { .. }, "one value for each key");
    assert_fails!(sort(&mut List(&mut three, &two)), Error::SizeMismatch { .. }, "a list's count");
    assert_fails!(sum(&three, &mut two), Error::SizeMismatch { .. }, "one element for the result");
    assert_fails!(max(&three, &mut none), Error::SizeMismatch { .. });
    assert_fails!(select(&two, &flags, &mut three, &mut one), Error::SizeMismatch { .. }, "one flag for each value");
    assert_fails!(select(&three, &flags, &mut two, &mut one), Error::OutOfBounds { .. });
    assert_fails!(gather(&three, &three, &mut two), Error::OutOfBounds { .. });
    assert_fails!(histogram(&three, 0..=9, &mut none), Error::OutOfBounds { .. });
    for (low, high) in [(1.0, 1.0), (2.0, 1.0), (0.0, f64::NAN), (0.0, f64::INFINITY)] {
        assert_fails!(histogram(&array(device, &[1.0]), low..=high, &mut two), Error::InvalidArgument { .. }, "2 bins");
    }
    assert_fails!(Sort::new().bits(33).sort(&mut three), Error::InvalidArgument { .. }, "33 bits");
    assert_fails!(Sort::new().bits(8).sort(&mut array(device, &[1f32])), Error::InvalidArgument { .. }, "`f32`");
    assert_fails!(exclusive_sum(&mut List(&mut three, &foreign)), Error::DifferentBackends { .. });

    let mut buffer = device.buffer_from_slice(&[3u32, 2, 1]).unwrap();
    assert_fails!(sort(&mut buffer.map(MapFlags::ReadOnly).unwrap().view()), Error::Access { .. }, "written");
    assert_fails!(sum(&buffer.map(MapFlags::WriteDiscard).unwrap().view(), &mut one), Error::Access { .. }, "read");
    assert_fails!(
        sort_by_key(&mut three, &mut buffer.map(MapFlags::WriteDiscard).unwrap().view()),
        Error::Access { .. }
    );
    assert_eq!([read(&mut three), read(&mut two), read(&mut one), read(&mut foreign)].concat(), [2, 1, 0, 5, 4, 7, 7]);
}

fn what_is_written_reaches_opengl(rig: &Rig<Auto>) {
    let mut buffer = rig.device.buffer_from_slice(&[3u32, 1, 2, 9, 9]).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    // From here on, only what cugl knows to be written goes back.
    mapped.view().wrote(..0).unwrap();
    let (mut keys, rest) = mapped.view().split_at(3).unwrap();
    sort(&mut keys).unwrap();
    sum(&keys, &mut rest.slice(1..).unwrap()).unwrap();
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [1, 2, 3, 9, 6]);
}

fn a_recording_follows_views_and_counts(rig: &Rig<Auto>) {
    type Words<'m> = View<'m, u32, ReadWrite>;
    fn work((mut values, flags, mut kept, words): (Words, View<u8, ReadWrite>, Words, Words)) -> cugl::Result<()> {
        let (mut count, mut most) = words.split_at(1)?;
        select(&values, &flags, &mut kept, &mut count)?;
        let mut kept = List(kept, count);
        Sort::new().descending().sort(&mut kept)?;
        exclusive_sum(&mut values)?;
        max(&kept, &mut most)
    }
    let device = &rig.device;
    let rng = &mut fastrand::Rng::with_seed(3);
    let len = 20_000;
    let make =
        || (device.array::<u32>(len).unwrap(), device.array::<u8>(len).unwrap(), device.array::<u32>(2).unwrap());
    for is_concurrent in [false, true] {
        let (mut values, mut flags, mut words) = make();
        let mut kept = device.buffer_zeroed::<u32>(len).unwrap();
        let mut mapped = kept.map(ReadWrite).unwrap();
        let views = (values.view(), flags.view(), mapped.view(), words.view());
        let mut recording =
            if is_concurrent { Recording::concurrent(views, work) } else { Recording::new(views, work) }.unwrap();
        mapped.unmap().unwrap();

        for share in [0.5, 0.0, 1.0] {
            let numbers = Vec::from_iter((0..len).map(|_| rng.u32(..1000)));
            let chosen = Vec::from_iter((0..len).map(|_| u8::from(rng.f32() < share)));
            let mut expected = Vec::from_iter((0..len).filter(|&at| chosen[at] == 1).map(|at| numbers[at]));
            expected.sort_by_key(|&number| !number);
            let mut values = array(device, &numbers);
            let mut flags = array(device, &chosen);
            let mut words = make().2;
            // The scratch memory moves between replays.
            sort(&mut device.array::<u64>((1e5 * share) as usize).unwrap()).unwrap();
            let mut mapped = kept.map(ReadWrite).unwrap();
            recording.replay((values.view(), flags.view(), mapped.view(), words.view())).unwrap();
            mapped.unmap().unwrap();
            assert_eq!(read(&mut words), [expected.len() as u32, expected.first().copied().unwrap_or(0)]);
            assert_eq!(kept.gl().read().unwrap()[..expected.len()], expected);
            assert_eq!(read(&mut values)[len - 1], numbers[..len - 1].iter().sum::<u32>());
        }
    }
    let mut inside = array(device, &[1u32]);
    let mut outside = array(device, &[2u32]);
    assert_fails!(Recording::new(inside.view(), |inside| sum(&inside, &mut outside)), Error::NotRecordable { .. });
}

fn a_producer_has_its_own_scratch_and_errors(rig: &Rig<Auto>) {
    let (device, len) = (&rig.device, 30_000u32);
    let (mut producer, mut ring) = Ring::newest(device.buffer_zeroed::<u32>(len as usize).unwrap()).unwrap();
    let worker = thread::spawn(move || {
        for step in 0..20 {
            let mut slot = producer.begin().unwrap();
            slot.view().fill(1).unwrap();
            exclusive_sum(&mut slot.view()).unwrap();
            Sort::new().descending().sort(&mut slot.view()).unwrap();
            slot.publish(step).unwrap();
        }
        let mut slot = producer.begin().unwrap();
        let (previous, mut next) = slot.views();
        let previous = previous.unwrap();
        run_starts(&previous, &mut next).unwrap();
        next.fill(0).unwrap();
        drop(slot);
        let error = std::iter::repeat_with(|| producer.begin().map(drop)).find_map(Result::err).unwrap();
        (error, producer)
    });
    let mut own = array(device, &Vec::from_iter((0..len).rev()));
    while !worker.is_finished() {
        Sort::new().descending().sort(&mut own).unwrap();
        sort(&mut own).unwrap();
        assert!(read(&mut own).into_iter().eq(0..len));
    }
    let (error, _producer) = worker.join().unwrap();
    assert!(error.to_string().contains("sort them first"), "{error}");
    assert!(ring.wait(1, Duration::from_secs(60)).unwrap() > 0);
    let (frame, _) = ring.take().unwrap().last().unwrap();
    assert!(frame.read().unwrap().into_iter().eq((0..len).rev()));
}

fn pool_arrays_are_kept_apart(rig: &Rig<Auto>) {
    let mut pool = Pool::new(rig.device.buffer_zeroed::<i32>(0).unwrap());
    let ids = [&[3, -1, 2][..], &[7, 8, 9], &[5, 4]].map(|values| pool.insert(values).unwrap());
    let mut mapped = pool.map(ReadWrite).unwrap();
    let mut arrays = mapped.view();
    let [mut keys, mut values] = arrays.get_disjoint_mut([ids[0], ids[1]]).unwrap();
    sort_by_key(&mut keys, &mut values).unwrap();
    let found = arrays.get_disjoint_mut(ids).unwrap().map(|view| view.to_vec().unwrap());
    assert_eq!(found.concat(), [-1, 2, 3, 8, 9, 7, 5, 4]);
}

fn scratch_is_listed_and_reused(device: &Auto) {
    let len = 100_000;
    let mut keys = device.array::<u32>(len).unwrap();
    sort(&mut keys.view().slice(..len - 1000).unwrap()).unwrap();
    let listed = device.resources();
    assert_eq!(listed[1].label.as_deref(), Some("scratch"));
    assert!((4 * len..44 * len / 10).contains(&listed[1].bytes), "{listed:?}");
    sort(&mut keys).unwrap();
    exclusive_sum(&mut keys).unwrap();
    assert_eq!(device.resources(), listed);
}

fn a_deferred_error_comes_once_and_loses_nothing(rig: &Rig<Auto>) {
    let device = &(rig.open)(&rig.gl);
    let values = array(device, &[5u8]);
    let indices = array(device, &[0u32, 4]);
    let mut gathered = array(device, &[1u8, 1]);
    let mut buffer = device.buffer_from_slice(&[3u32]).unwrap();
    gather(&values, &indices, &mut gathered).unwrap();
    // These calls wait for the device, but do not report the deferred error.
    gathered.view().slice(1..).unwrap().copy_from_slice(&[2]).unwrap();
    buffer.resize(2).unwrap();
    assert_fails!(buffer.map(ReadOnly), Error::IndexOutOfRange { index: 4, len: 1, .. }, "`gather`");
    assert_eq!(buffer.map(ReadOnly).unwrap().view().to_vec().unwrap(), [3, 0]);

    gather(&values, &indices, &mut gathered).unwrap();
    assert_fails!(gathered.view().to_vec(), Error::IndexOutOfRange { .. });
    gather(&values, &indices, &mut gathered).unwrap();
    let transfer = gathered.view().queue_read().unwrap();
    assert_fails!(transfer.wait(), Error::IndexOutOfRange { .. });
    assert_eq!(transfer.wait().unwrap(), [5, 2]);

    let lines = logged(|| {
        let device = &(rig.open)(&rig.gl);
        gather(&array(device, &[5u8]), &array(device, &[8u32]), &mut array(device, &[1u8])).unwrap();
    });
    assert!(lines.iter().any(|line| line.contains("used index 8")), "{lines:?}");
}
