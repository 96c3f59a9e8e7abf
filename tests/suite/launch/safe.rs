//! Checks safe launches through the public API: the errors, their words, and when they arrive.
//!
//! Each stray access stays inside an array of the test's own, so none could fault on a GPU if a guard were missing.
//! tests/corpus/guards has the accesses that could, and runs them only on the CPU.

use cugl::{
    Auto, Backend, Cpu, Cuda, DeviceArray, Error, Launch, Live, ReadOnly, ReadWrite, Recording, Result, Ring, View,
};
use dev_kernels::{format_1, format_2::motion};

use crate::rig::Rig;

cugl::kernels! {
    struct Strays {
        safe fn shift(from: *const u32, to: *mut u32, read_by: i32, write_by: i32);
        safe fn count_at(counts: &mut [u32], at: i32);
        safe fn cast_away_const(words: *const u32);
        safe fn write_then_signal(words: *mut u32, at: i32, gave_up: *mut u32);
        safe fn keep_32(a: *const f32, b: *const f32, c: *const f32, out: *mut f32, rounds: i32) = "keep_sums<32>";
        safe fn keep_40(a: *const f32, b: *const f32, c: *const f32, out: *mut f32, rounds: i32) = "keep_sums<40>";
        safe fn keep_48(a: *const f32, b: *const f32, c: *const f32, out: *mut f32, rounds: i32) = "keep_sums<48>";
        safe fn print_word(words: *mut u32);
        safe fn set_table(value: u32);
        static table: [u32];
    }

    struct Shift {
        safe fn shift(from: *const u32, to: *mut u32, read_by: i32, write_by: i32);
    }
}

without_gl!(
    a_bad_access_touches_nothing_and_names_its_place,
    the_first_failure_is_returned_once,
    a_replay_is_guarded_with_its_new_views_and_values,
    threads_that_wait_for_a_failed_thread_end,
    guards_keep_the_largest_block_and_the_results,
    a_replay_is_kept_apart_from_its_kernels_variables,
    a_recording_cannot_change_the_arguments_of_cugls_own_kernels,
    a_safe_kernel_can_print,
    stored_ptx_is_guarded,
);
on_cpu_and!(both: a_failure_arrives_at_the_next_map, a_producer_gets_its_own_failure);

const SOURCE: &str = include_str!("../../../dev-kernels/kernels/strays.cu");

fn strays(device: &impl Backend) -> Strays {
    Strays::load(device, dev_kernels::STRAYS).unwrap()
}

/// Returns the start of an error's message for the line of `strays.cu` that contains `code`.
fn place_of(code: &str) -> String {
    format!("strays.cu:{}: ", SOURCE.lines().position(|line| line.contains(code)).unwrap() + 1)
}

/// Returns the middle third of an array.
fn middle<B: Backend>(array: &mut DeviceArray<u32, B>) -> View<'_, u32, ReadWrite, B> {
    let third = array.len() / 3;
    array.view().slice(third..2 * third).unwrap()
}

/// Returns a launch's error, whether the launch itself returns it or it is deferred.
fn finish(device: &impl Backend, launch: Result<()>) -> Result<()> {
    launch.and_then(|()| device.synchronize())
}

fn one_thread() -> Launch {
    Launch::grid([1], [1])
}

fn blocks(count: u32) -> Launch {
    Launch::grid([count], [64])
}

fn a_bad_access_touches_nothing_and_names_its_place(device: &Auto) {
    let kernels = strays(device);
    let [mut from, mut to] = [0; 2].map(|_| device.array::<u32>(3 * 256).unwrap());
    from.view().fill(5).unwrap();
    let mut shift = |read_by, write_by| {
        finish(device, kernels.shift(blocks(4), &middle(&mut from), &mut middle(&mut to), read_by, write_by))
    };
    let (read, write) = (place_of("return words[index]"), place_of("to[i + write_by]"));
    assert_fails!(shift(0, 1), Error::InvalidAccess { block: [3, 0, 0], thread: [63, 0, 0], .. }, &write, "`to`");
    assert_fails!(shift(1, 0), Error::InvalidAccess { thread: [63, 0, 0], .. }, &read, "`from`", "`shift`");
    assert_fails!(shift(0, -1), Error::InvalidAccess { block: [0, 0, 0], thread: [0, 0, 0], .. }, &write);
    // Of several threads that fail, the lowest is named.
    assert_fails!(shift(0, 70), Error::InvalidAccess { block: [2, 0, 0], thread: [58, 0, 0], .. });
    shift(0, 0).unwrap();

    let counted = kernels.count_at(one_thread(), &mut middle(&mut to), 256);
    assert_fails!(finish(device, counted), Error::InvalidAccess { .. }, &place_of("atomicAdd"), "`counts`");
    let cast = kernels.cast_away_const(one_thread(), &middle(&mut to));
    assert_fails!(finish(device, cast), Error::InvalidAccess { .. }, "`words`", "read-only");
    assert_eq!(to.view().to_vec().unwrap(), [[0; 256], [5; 256], [0; 256]].concat());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_gpu_uses_the_words_of_the_cpu() {
    let messages = |device: Auto| {
        let kernels = strays(&device);
        let [mut from, mut to] = [0; 2].map(|_| device.array::<u32>(3 * 256).unwrap());
        let message = |launch| finish(&device, launch).unwrap_err().to_string();
        let shifts = [(0, 1), (0, -200), (17, 0), (-1, 0)].map(|(read_by, write_by)| {
            message(kernels.shift(blocks(4), &middle(&mut from), &mut middle(&mut to), read_by, write_by))
        });
        let counts = [256, -3].map(|at| message(kernels.count_at(one_thread(), &mut middle(&mut to), at)));
        (shifts, counts, message(kernels.cast_away_const(one_thread(), &middle(&mut to))))
    };
    assert_eq!(messages(Cuda::without_gl().unwrap().into()), messages(Cpu::without_gl().unwrap().into()));
}

fn the_first_failure_is_returned_once(device: &Auto) {
    let (kernels, mut words) = (strays(device), device.array::<u32>(3).unwrap());
    let launches = kernels
        .count_at(one_thread(), &mut middle(&mut words), 1)
        .and_then(|()| kernels.cast_away_const(one_thread(), &middle(&mut words)));
    // The error does not need the kernels that caused it.
    drop(kernels);
    assert_fails!(finish(device, launches), Error::InvalidAccess { .. }, "`count_at`");
    device.synchronize().unwrap();
    assert_eq!(words.view().to_vec().unwrap(), [0; 3]);
}

/// On a GPU, only a checked build waits for a launch.
fn launch_returns_failure(device: &Auto) -> bool {
    device.cuda().is_none() || cfg!(debug_assertions)
}

fn a_failure_arrives_at_the_next_map(rig: &Rig<Auto>) {
    let kernels = strays(&rig.device);
    let mut buffer = rig.device.buffer_zeroed::<u32>(3).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    let launch = kernels.count_at(one_thread(), &mut mapped.view().slice(1..2).unwrap(), 1);
    mapped.unmap().unwrap();
    // OpenGL waits for the kernel, and cugl is not involved.
    assert_eq!(buffer.gl().read().unwrap(), [0; 3]);
    assert_eq!(launch.is_err(), launch_returns_failure(&rig.device));
    assert_fails!(launch.and_then(|()| buffer.map(ReadOnly).map(drop)), Error::InvalidAccess { .. }, "`counts`");
    kernels.count_at(one_thread(), &mut buffer.map(ReadWrite).unwrap().view(), 2).unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [0, 0, 1]);
}

fn a_producer_gets_its_own_failure(rig: &Rig<Auto>) {
    let kernels = strays(&rig.device);
    let (mut producer, _ring) = Ring::newest(rig.device.buffer_zeroed::<u32>(3).unwrap()).unwrap();
    let produce = move || {
        let mut slot = producer.begin()?;
        slot.view().fill(0)?;
        let launch = kernels.count_at(one_thread(), &mut slot.view().slice(1..2)?, -1);
        assert_fails!(launch.and_then(|()| slot.view().to_vec()), Error::InvalidAccess { .. }, "`counts`");
        kernels.count_at(one_thread(), &mut slot.view(), 1)?;
        let words = slot.view().to_vec()?;
        slot.publish(()).map(|()| words)
    };
    assert_eq!(std::thread::spawn(produce).join().unwrap().unwrap(), [0, 1, 0]);
    rig.device.synchronize().unwrap();
}

fn a_replay_is_guarded_with_its_new_views_and_values(device: &Auto) {
    let kernels = strays(device);
    let [mut first, mut second] = [0; 2].map(|_| device.array::<u32>(6).unwrap());
    let mut recording =
        Recording::new(middle(&mut first), |mut words| kernels.count_at(one_thread(), &mut words, 1)).unwrap();
    recording.replay(middle(&mut second)).unwrap();
    recording.set("at", 2).unwrap();
    assert_fails!(finish(device, recording.replay(middle(&mut second))), Error::InvalidAccess { .. }, "`counts`");
    recording.set("at", 0).unwrap();
    finish(device, recording.replay(middle(&mut second))).unwrap();
    assert_eq!(second.view().to_vec().unwrap(), [0, 0, 1, 1, 0, 0]);
}

fn threads_that_wait_for_a_failed_thread_end(device: &Auto) {
    let kernels = strays(device);
    let [mut words, mut gave_up] = [3, 1].map(|len| device.array::<u32>(len).unwrap());
    let launch = kernels.write_then_signal(blocks(1), &mut middle(&mut words), 1, &mut gave_up);
    assert_fails!(finish(device, launch), Error::InvalidAccess { thread: [0, 0, 0], .. });
    assert_eq!(gave_up.view().to_vec().unwrap(), [0]);
}

fn guards_keep_the_largest_block_and_the_results(device: &Auto) {
    // SAFETY: with 3 rounds, the kernels read at most 1,024 elements, and write 48 for each thread.
    let unguarded = unsafe { Strays::load_unguarded(device, dev_kernels::STRAYS) }.unwrap();
    let mut input = device.array::<f32>(1024).unwrap();
    input.view().copy_from_slice(&Vec::from_iter((0..1024).map(|it| it as f32))).unwrap();
    let results = |kernels: Strays| {
        [Strays::keep_32, Strays::keep_40, Strays::keep_48].map(|keep| {
            let mut out = device.array::<f32>(48 * 1024).unwrap();
            match keep(&kernels, Launch::grid([1], [1024]), &input, &input, &input, &mut out, 3) {
                Err(Error::LaunchLimit { .. }) => None,
                outcome => Some(outcome.and_then(|()| out.view().to_vec()).unwrap()),
            }
        })
    };
    let (plain, guarded) = (results(unguarded), results(strays(device)));
    assert!(plain[0].is_some());
    assert!(plain.iter().zip(&guarded).all(|(plain, guarded)| plain.is_none() || plain == guarded));
}

fn a_safe_kernel_can_print(device: &Auto) {
    let mut word = device.array::<u32>(1).unwrap();
    strays(device).print_word(one_thread(), &mut word).unwrap();
    assert_eq!(word.view().to_vec().unwrap(), [1]);
}

/// PTX that an earlier release stored has no source lines, so the error has the line in the PTX.
fn stored_ptx_is_guarded(device: &Auto) {
    cugl::kernels! { struct Old { safe fn add_to_pointer(values: *mut u32, len: usize, amount: u32); } }
    let (old, mut words) = (Old::load(device, format_1::TYPED).unwrap(), device.array::<u32>(6).unwrap());
    let launch = old.add_to_pointer(3, &mut middle(&mut words), 3, 1);
    assert_fails!(finish(device, launch), Error::InvalidAccess { file: None, .. }, "PTX line", "`values`");

    let kernels = motion::Kernels::load(device).unwrap();
    let launch =
        kernels.width(1, bytemuck::cast([1, 8]), &mut words.view().slice(4..4).unwrap().reinterpret().unwrap());
    assert_fails!(finish(device, launch), Error::InvalidAccess { file: None, .. }, "PTX line", "`to`");
    assert_eq!(words.view().to_vec().unwrap()[4], 0);
}

#[test]
fn a_kernel_that_cannot_have_guards_is_refused_as_safe() {
    cugl::kernels! {
        struct Safe { safe fn follow(pointers: *const cugl::kernel::Pointer<u32>); }
        struct Unsafe { fn follow(pointers: *const cugl::kernel::Pointer<u32>); }
    }
    assert_fails!(Safe::check(dev_kernels::STRAYS), Error::Unguardable { .. }, "`follow`", "pointer");
    Unsafe::check(dev_kernels::STRAYS).unwrap();
}

/// A view of a variable borrows the kernels, but a recording does not.
fn a_replay_is_kept_apart_from_its_kernels_variables(device: &Auto) {
    let (mut kernels, mut words) = (strays(device), device.array::<u32>(4).unwrap());
    let mut recording = Recording::new(words.view(), |_| kernels.set_table(Launch::grid([1], [4]), 9)).unwrap();
    let table = kernels.table().unwrap();
    recording.replay(words.view()).unwrap();
    assert_eq!(table.to_vec().unwrap(), [9; 4]);
    assert_fails!(recording.replay(table), Error::InvalidArgument { .. }, "a variable of the recorded kernels");
    std::thread::scope(|scope| scope.spawn(|| kernels.table()?.fill(1)).join()).unwrap().unwrap();
    assert_fails!(recording.replay(words.view()), Error::InvalidArgument { .. }, "another thread");
    assert_eq!(kernels.table().unwrap().to_vec().unwrap(), [1; 4]);
    recording.replay(words.view()).unwrap();
}

/// The recording is never replayed.
fn a_recording_cannot_change_the_arguments_of_cugls_own_kernels(device: &Auto) {
    let (mut keys, mut count) = (device.array::<u32>(100_000).unwrap(), device.array::<u32>(1).unwrap());
    let lists = dev_kernels::lists::Kernels::load(device).unwrap();
    let mut recording = Recording::new((keys.view(), count.view()), |(mut keys, count)| {
        cugl::algorithms::sort(&mut keys)?;
        lists.push_multiples(1, &mut cugl::List(keys, count), 0, 1)
    })
    .unwrap();
    for name in ["clear.<job>", "<capacity>"] {
        assert_fails!(recording.set(name, 0u32), Error::InvalidArgument { .. }, "no recorded launch");
    }
}

fn an_edit_with_a_mistake_is_an_error(device: &Auto) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("strays.cu");
    let source = SOURCE.replace("#include <stdio.h>", "");
    std::fs::write(&path, &source).unwrap();
    let mut live = Live::<Shift>::open(device, &path).unwrap();
    let [mut from, mut to] = [0; 2].map(|_| device.array::<u32>(3 * 64).unwrap());
    let mut shift =
        |kernels: &Shift| finish(device, kernels.shift(blocks(1), &middle(&mut from), &mut middle(&mut to), 0, 0));
    shift(&live).unwrap();

    let mistaken = source.replace("i + write_by]", "i + write_by + 1]");
    std::fs::write(&path, &mistaken).unwrap();
    assert!(live.reload().unwrap());
    assert_fails!(shift(&live), Error::InvalidAccess { .. }, &place_of("to[i + write_by]"), "`to`");
    assert_fails!(shift(&Shift::compile(device, &mistaken).unwrap()), Error::InvalidAccess { line: 13, .. }, "`to`");

    // An edit that cannot have guards is never launched.
    std::fs::write(&path, source.replace("to[i + write_by]", "**(unsigned **)to")).unwrap();
    assert_fails!(live.reload(), Error::Unguardable { .. }, "`shift`");
    std::fs::write(&path, &source).unwrap();
    assert!(live.reload().unwrap());
    shift(&live).unwrap();
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_kernels_are_safe_on_the_cpu() {
    an_edit_with_a_mistake_is_an_error(&Cpu::without_gl().unwrap().into());
}

#[test]
#[ignore = "needs an NVIDIA GPU and NVRTC"]
fn edited_kernels_are_guarded_on_a_gpu() {
    an_edit_with_a_mistake_is_an_error(&Cuda::without_gl().unwrap().into());
}
