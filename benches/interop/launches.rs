//! Times typed launches and recordings against `cuLaunchKernel` and a hand-made CUDA graph.

use std::cell::Cell;

use anyhow::{Result, ensure};
use cugl::cust::function::Function;
use cugl::cust::stream::{Stream, StreamFlags};
use cugl::kernel::Lent;
use cugl::{Backend, Launch, ReadWrite, Recording};
use dev_kernels::lent;
pub use dev_kernels::typed::Kernels;

use crate::by_hand::{self, Graph};
use crate::results::{Results, Target};
use crate::rig::{GIB, Points, Rig, check, check_points, gpu_time};
use crate::turns::alternate;

/// The number of words in a small launch.
const WORDS: usize = 1024;

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    let kernels = Kernels::load(&rig.cuda)?;
    let module = rig.cuda.load_ptx(dev_kernels::TYPED)?;
    let add = module.get_function("add_to_pointer")?;
    results.speedup("checked_launch", launches(rig, &kernels, &add)?, Target::AtLeast(0.95));
    results.speedup("lent_launch_vs_unsafe", lent_launches(rig)?, Target::None);
    let [_, graph, ours] = frames(rig, &kernels, &add, 200)?;
    results.speedup("recorded_200_vs_graph", [graph, ours], Target::None);
    let [by_hand, graph, ours] = frames(rig, &kernels, &add, 1000)?;
    results.speedup("recorded_1000", [by_hand, ours], Target::AtLeast(2.2));
    results.speedup("recorded_1000_vs_graph", [graph, ours], Target::None);
    results.speedup("slice_vs_pointer", bandwidth(rig, &kernels)?, Target::AtLeast(0.99));
    Ok(())
}

/// Seconds for each of 1,000 launches of one kernel, on one stream and one array.
fn launches(rig: &Rig, kernels: &Kernels, add: &Function) -> Result<[f64; 2]> {
    const ROUNDS: u32 = 501;
    let mut array = rig.cuda.array::<u32>(WORDS)?;
    let (mut view, stream) = (array.view(), rig.cuda.stream());
    let address = view.address();
    // SAFETY: the words are the view's, on its stream, and the kernel stays within the length.
    let mut by_hand = || rig.wall_time(1000, || unsafe { by_hand::add_one(add, stream, address, WORDS) });
    let mut ours = || rig.wall_time(1000, || Ok(kernels.add_to_pointer(WORDS, &mut view, WORDS, 1)?));
    let times = alternate(ROUNDS as usize, [&mut by_hand, &mut ours])?;
    ensure!(view.to_vec()? == [2000 * (ROUNDS + 1); WORDS], "wrong words");
    Ok(times)
}

/// Seconds for each of 1,000 launches of a kernel with a struct of two pointers: with no guards, and with lent views.
fn lent_launches(rig: &Rig) -> Result<[f64; 2]> {
    let kernels = lent::Kernels::load(&rig.cuda)?;
    let [mut first, mut second] = [rig.cuda.array_from_slice(&[1f32])?, rig.cuda.array_from_slice(&[2f32])?];
    let pair = lent::Pair { first: first.pointer(), second: second.pointer() };
    let one_thread = Launch::grid([1], [1]);
    // SAFETY: both arrays are alive, and the launch is on their backend's stream.
    let mut unguarded = || rig.wall_time(1000, || Ok(unsafe { kernels.swap_pair(one_thread, pair) }?));
    let mut safe = || {
        rig.wall_time(1000, || {
            let pair =
                Lent::new(|views| lent::Pair { first: views.output(&mut first), second: views.output(&mut second) });
            Ok(kernels.swap_pair_with_views(one_thread, pair)?)
        })
    };
    let times = alternate(101, [&mut unguarded, &mut safe])?;
    ensure!(first.view().to_vec()? == [1.0], "an even number of swaps changed the values");
    Ok(times)
}

/// Seconds for a frame of `count` launches, each on its own part of one buffer: by hand, as a graph by hand, and
/// replayed.
fn frames(rig: &Rig, kernels: &Kernels, add: &Function, count: usize) -> Result<[f64; 3]> {
    const FRAMES: u32 = 30;
    let bytes = 4 * WORDS * count;
    let stream = &Stream::new(StreamFlags::DEFAULT, None)?;
    let theirs = by_hand::Buffers::new(rig, 1, bytes)?;
    let mut buffer = rig.shared_points(bytes)?;
    [&theirs.points[0], buffer.gl()].into_iter().for_each(|points| points.write(&bytemuck::zeroed_vec(bytes / 8)));
    let checked = |points: &Points, done: &Cell<u32>, seconds| {
        done.update(|done| done + FRAMES);
        check_points(rig, points, |_| done.get()).map(|()| seconds)
    };
    let (their_frames, our_frames) = (Cell::new(0), Cell::new(0));

    let launch_all = |start: u64| {
        let mut parts = (0..count).map(|part| start + (4 * WORDS * part) as u64);
        // SAFETY: each part is within the mapped buffer.
        parts.try_for_each(|address| unsafe { by_hand::add_one(add, stream, address, WORDS) })
    };
    let by_hand = |work: &mut dyn FnMut(u64) -> Result<()>| {
        let seconds = rig.wall_time(FRAMES, || {
            theirs.each(stream, 1, |address, _| work(address))?;
            rig.draw(&theirs.points[0], None)
        })?;
        checked(&theirs.points[0], &their_frames, seconds)
    };
    let mut captured: Option<(u64, Graph)> = None;
    let mut launch_graph = |address| {
        let graph = match captured.take().filter(|&(was, _)| was == address) {
            Some((_, graph)) => graph,
            None => Graph::capture(stream, || launch_all(address))?,
        };
        // SAFETY: the buffer is mapped, where it was when the graph was captured.
        unsafe { captured.insert((address, graph)).1.launch(stream) }
    };

    let mut recording = Recording::new(buffer.map(ReadWrite)?.view(), |view| {
        view.reinterpret()?.chunks(WORDS)?.try_for_each(|mut part| kernels.add_to_pointer(WORDS, &mut part, WORDS, 1))
    })?;
    let mut ours = || {
        let seconds = rig.wall_time(FRAMES, || {
            let mut mapped = buffer.map(ReadWrite)?;
            recording.replay(mapped.view())?;
            mapped.unmap()?;
            rig.draw(buffer.gl(), None)
        })?;
        checked(buffer.gl(), &our_frames, seconds)
    };
    alternate(9, [&mut || by_hand(&mut |address| launch_all(address)), &mut || by_hand(&mut launch_graph), &mut ours])
}

/// One kernel over 1 GiB, through a pointer and through a `Slice`.
fn bandwidth(rig: &Rig, kernels: &Kernels) -> Result<[f64; 2]> {
    let array = std::cell::RefCell::new(rig.cuda.array::<u32>(GIB / 4)?);
    let len = GIB / 4;
    let time = |as_slice| {
        let mut array = array.borrow_mut();
        let mut view = array.view();
        gpu_time(rig.cuda.stream(), 20, || {
            Ok(if as_slice {
                kernels.add_to_slice(len, &mut view, 1)
            } else {
                kernels.add_to_pointer(len, &mut view, len, 1)
            }?)
        })
    };
    let times = alternate(7, [&mut || time(false), &mut || time(true)])?;
    check(len, |_| 2 * 8 * 21, |range| Ok(array.borrow_mut().view().slice(range)?.to_vec()?)).map(|()| times)
}
