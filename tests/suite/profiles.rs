//! Checks which steps a `Profiler` counts, and that it waits for none.

use std::time::Duration;

use cugl::algorithms::sort;
use cugl::{Auto, Backend, Cuda, Launch, Profiler, ReadWrite, Recording, Ring};

use crate::launch::typed;
use crate::rig::Rig;

on_cpu_and!(both: each_step_is_counted_once, a_producers_steps_are_included);
without_gl!(only_the_backends_own_steps_count, a_long_run_loses_no_step);

fn counts(device: &Auto, profiler: &Profiler) -> Vec<(&'static str, u64)> {
    device.synchronize().unwrap();
    profiler.take().steps.iter().map(|step| (step.name, step.calls)).collect()
}

fn each_step_is_counted_once(Rig { device, .. }: &Rig<Auto>) {
    let kernels = typed(device);
    let mut keys = device.buffer_from_slice(&[3u32, 1, 2]).unwrap();
    let mut spare = device.array::<u32>(3).unwrap();
    let profiler = Profiler::new(device);
    let mut recording = Recording::new(spare.view(), |mut spare| kernels.add_to_slice(3, &mut spare, 1)).unwrap();
    for _ in 0..3 {
        let mut mapped = keys.map(ReadWrite).unwrap();
        kernels.add_to_slice(3, &mut mapped.view(), 1).unwrap();
        kernels.add_to_slice(3, &mut mapped.view(), 1).unwrap();
        sort(&mut mapped.view()).unwrap();
        spare.view().fill(0).unwrap();
        spare.view().copy_from(&mapped.view()).unwrap();
        recording.replay(spare.view()).unwrap();
    }
    device.synchronize().unwrap();
    let profile = profiler.take();
    let counted = Vec::from_iter(profile.steps.iter().map(|step| (step.name, step.calls)));
    let expected =
        [("map", 3), ("add_to_slice", 6), ("sort", 3), ("fill", 3), ("copy", 3), ("replay", 3), ("unmap", 3)];
    assert_eq!(counted, expected);
    assert!(profile.steps[2].total > Duration::ZERO, "{profile}");
    let table = profile.to_string();
    let row = Vec::from_iter(table.lines().nth(2).unwrap().split_whitespace());
    assert!(table.starts_with("step") && row[..2] == ["add_to_slice", "6"] && row[4].ends_with('%'), "{table}");

    assert_eq!(counts(device, &profiler), []);
    assert_eq!(keys.gl().read().unwrap(), [7, 8, 9]);
}

fn a_producers_steps_are_included(Rig { device, .. }: &Rig<Auto>) {
    let (mut producer, _ring) = Ring::<_, ()>::newest(device.buffer_zeroed::<u32>(4).unwrap()).unwrap();
    let profiler = Profiler::new(device);
    let produce = move || {
        let mut slot = producer.begin().unwrap();
        slot.view().fill(1).unwrap();
        slot.view().to_vec().unwrap()
    };
    assert_eq!(std::thread::spawn(produce).join().unwrap(), [1; 4]);
    assert!(counts(device, &profiler).contains(&("fill", 1)));
}

fn only_the_backends_own_steps_count(device: &Auto) {
    let other: Auto = match device.cuda() {
        Some(_) => Cuda::without_gl().unwrap().into(),
        None => cugl::Cpu::without_gl().unwrap().into(),
    };
    let [mut own, mut others] = [device, &other].map(|device| device.array::<u32>(4).unwrap());
    let older = Profiler::new(device);
    let newer = Profiler::new(device);
    others.view().fill(1).unwrap();
    own.view().fill(1).unwrap();
    assert_eq!(counts(device, &newer), [("fill", 1)]);
    drop(newer);
    assert_eq!(counts(device, &older), []);
    own.view().fill(1).unwrap();
    assert_eq!(counts(device, &older), [("fill", 1)]);
}

fn a_long_run_loses_no_step(device: &Auto) {
    let mut words = device.array::<u32>(4).unwrap();
    let profiler = Profiler::new(device);
    (0..1000).for_each(|value| words.view().fill(value).unwrap());
    assert_eq!(counts(device, &profiler), [("fill", 1000)]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_step_that_is_still_running_is_left_for_later() {
    let device: &Auto = &Cuda::without_gl().unwrap().into();
    let mut words = device.array::<u32>(1).unwrap();
    // SAFETY: the kernel writes one word. With no guards, even a debug build does not wait for it.
    let kernels = unsafe { crate::launch::Typed::load_unguarded(device, dev_kernels::TYPED) }.unwrap();
    let profiler = Profiler::new(device);
    kernels.spin(Launch::grid([1], [1]), 400_000_000, &mut words, 1).unwrap();
    assert!(profiler.take().steps.is_empty());
    let waited = device.time(|| device.synchronize()).unwrap();
    let [step] = profiler.take().steps[..] else { panic!("the kernel has run") };
    // The time is the kernel's, and not that of the wait, whose events both come after the kernel.
    assert!(step.name == "spin" && step.total > waited, "{step:?}");
}
