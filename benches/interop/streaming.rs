//! Times pools, staged unmaps that copy only one range, and copies that do not wait.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use anyhow::{Result, ensure};
use cugl::cust::launch;
use cugl::cust::stream::{Stream, StreamFlags};
use cugl::pool::PoolView;
use cugl::{Backend, Cuda, Pool, ReadWrite, Recording, Transport};

use crate::by_hand;
use crate::launches::Kernels;
use crate::results::{Results, Target};
use crate::rig::{Point, Points, Rig, check_points};
use crate::turns::alternate;

const ARRAYS: usize = 1024;
const ARRAY_BYTES: usize = 64 << 10;
const CLOUD_BYTES: usize = 80_000_000;
const CHUNK_BYTES: usize = 20_000;

fn points(bytes: usize, word: u32) -> Vec<Point> {
    bytemuck::pod_collect_to_vec(&vec![word; bytes / 4])
}

/// Checks that the last words of `range` are `word`.
fn check_end(rig: &Rig, buffer: &Points, range: std::ops::Range<usize>, word: u32) -> Result<()> {
    let end = rig.points(512)?;
    buffer.slice(range.end - 64..range.end).expect("in range").copy_to(&end)?;
    check_points(rig, &end, |_| word)
}

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    let [by_hand, ours, by_hand_launching, recorded, in_order] = many_arrays(rig)?;
    results.speedup("pool_1024", [by_hand, ours], Target::AtLeast(15.0));
    results.speedup("pool_1024_recorded", [by_hand_launching, recorded], Target::AtLeast(5.0));
    results.speedup("pool_1024_recorded_in_order", [by_hand_launching, in_order], Target::None);
    appends(rig, results)?;
    results.speedup(
        "pool_holes",
        alternate(5, [&mut among_holes(rig, 10_000)?, &mut among_holes(rig, 160_000)?])?,
        Target::AtLeast(0.5),
    );
    results.speedup("queued_copy", read_backs(rig)?, Target::AtLeast(50.0));
    Ok(())
}

/// Times five kinds of frame. Two only map and unmap the arrays: by hand, and as a pool. Three also launch a kernel on
/// each array: by hand, as a concurrent recording, and as a recording in order.
fn many_arrays(rig: &Rig) -> Result<[f64; 5]> {
    const FRAMES: u32 = 10;
    let kernels = Kernels::load(&rig.cuda)?;
    let module = rig.cuda.load_ptx(dev_kernels::TYPED)?;
    let add = module.get_function("add_to_pointer")?;
    let stream = &Stream::new(StreamFlags::DEFAULT, None)?;
    let theirs = by_hand::Buffers::new(rig, ARRAYS, ARRAY_BYTES)?;
    let zeroes = points(ARRAY_BYTES, 0);
    theirs.points[ARRAYS - 1].write(&zeroes);
    let mut pool = Pool::new(rig.cuda.vertex_buffer::<Point>(0)?);
    let ids = (0..ARRAYS).map(|_| pool.insert(&zeroes)).collect::<Result<Vec<_>, _>>()?;
    let add_to_each = |mut arrays: PoolView<Point, ReadWrite, Cuda>| {
        arrays.iter_mut().try_for_each(|(_, array)| {
            kernels.add_to_pointer(ARRAY_BYTES / 4, &mut array.reinterpret()?, ARRAY_BYTES / 4, 1)
        })
    };
    let mut concurrent = Recording::concurrent(pool.map(ReadWrite)?.view(), add_to_each)?;
    let mut in_order = Recording::new(pool.map(ReadWrite)?.view(), add_to_each)?;

    let (their_adds, our_adds) = (Cell::new(0), Cell::new(0));
    let by_hand = |launches: bool| {
        let seconds = rig.wall_time(FRAMES, || {
            let work = |address, bytes| {
                // SAFETY: the memory is mapped on the stream.
                if launches { unsafe { by_hand::add_one(&add, stream, address, bytes / 4) } } else { Ok(()) }
            };
            theirs.each(stream, ARRAYS, work)?;
            rig.draw(&theirs.points[0], None)
        })?;
        their_adds.update(|adds| adds + FRAMES * u32::from(launches));
        check_points(rig, &theirs.points[ARRAYS - 1], |_| their_adds.get()).map(|()| seconds)
    };
    let pool = RefCell::new(pool);
    let ours = |mut recording: Option<&mut Recording>| {
        let mut pool = pool.borrow_mut();
        let seconds = rig.wall_time(FRAMES, || {
            let mut mapped = pool.map(ReadWrite)?;
            if let Some(recording) = &mut recording {
                recording.replay(mapped.view())?;
            } else {
                mapped.view().iter_mut().for_each(|(_, array)| _ = std::hint::black_box(array.address()));
            }
            mapped.unmap()?;
            rig.draw(pool.gl(), None)
        })?;
        our_adds.update(|adds| adds + FRAMES * u32::from(recording.is_some()));
        ids[ARRAYS - 8..].iter().try_for_each(|&id| check_end(rig, pool.gl(), pool.range(id)?, our_adds.get()))?;
        Ok(seconds)
    };
    alternate(
        5,
        [
            &mut || by_hand(false),
            &mut || ours(None),
            &mut || by_hand(true),
            &mut || ours(Some(&mut concurrent)),
            &mut || ours(Some(&mut in_order)),
        ],
    )
}

/// Each side starts from an array that exactly fills its buffer, so the pool's time includes growing once.
fn appends(rig: &Rig, results: &mut Results) -> Result<()> {
    const APPENDS: u32 = 1000;
    let (cloud, chunk) = (points(CLOUD_BYTES, 1), points(CHUNK_BYTES, 2));
    let mut by_hand = || {
        let mut buffer = by_hand::Buffers::new(rig, 1, CLOUD_BYTES)?;
        buffer.points[0].write(&cloud);
        let seconds = rig.wall_time(APPENDS, || {
            let old = &buffer.points[0];
            let larger = by_hand::Buffers::new(rig, 1, (old.len() + chunk.len()) * size_of::<Point>())?;
            old.copy_to(larger.points[0].slice(..old.len()).expect("in range"))?;
            larger.points[0].slice(old.len()..).expect("in range").write(&chunk);
            buffer = larger;
            Ok(())
        })?;
        check_end(rig, &buffer.points[0], 0..buffer.points[0].len(), 2).map(|()| seconds)
    };
    let (mut most, mut compacted) = (0f64, 0.0);
    let mut ours = || {
        let mut pool = Pool::new(rig.cuda.vertex_buffer(cloud.len())?);
        let id = pool.insert(&cloud)?;
        let overhead =
            |pool: &Pool<Points, Cuda>| Ok::<_, cugl::Error>(pool.gl().len() as f64 / pool.range(id)?.len() as f64);
        let seconds = rig.wall_time(APPENDS, || {
            pool.append(id, &chunk)?;
            most = most.max(overhead(&pool)?);
            Ok(())
        })?;
        pool.compact()?;
        compacted = overhead(&pool)?;
        check_end(rig, pool.gl(), 0..cloud.len(), 1)?;
        check_end(rig, pool.gl(), pool.range(id)?, 2).map(|()| seconds)
    };
    results.speedup("append", alternate(1, [&mut by_hand, &mut ours])?, Target::AtLeast(10.0));
    results.figure("pool_memory", most, Target::AtMost(2.1), "the most in those appends, over the live bytes".into());
    results.figure("pool_memory_compacted", compacted, Target::AtMost(1.1), "the same after `compact`".into());
    Ok(())
}

/// Times inserts into a pool that had `count` arrays of a few sizes, of which every other one was removed.
fn among_holes(rig: &Rig, count: usize) -> Result<impl FnMut() -> Result<f64>> {
    const INSERTS: u32 = 2000;
    let mut pool = Pool::new(rig.cuda.buffer_zeroed::<u32>(0)?);
    let array = |word| vec![word; 4 * fastrand::usize(1..=8)];
    let ids = (0..count).map(|_| pool.insert(&array(0))).collect::<Result<Vec<_>, _>>()?;
    ids.into_iter().step_by(2).try_for_each(|id| pool.remove(id))?;
    Ok(move || {
        let mut added = Vec::with_capacity(INSERTS as usize);
        let word = fastrand::u32(..);
        let seconds = rig.wall_time(INSERTS, || Ok(pool.insert(&array(word)).map(|id| added.push(id))?))?;
        ensure!(pool.map(cugl::ReadOnly)?.view().get(added[0])?.to_vec()?[0] == word, "wrong word");
        added.into_iter().try_for_each(|id| pool.remove(id))?;
        Ok(seconds)
    })
}

/// The host's time in a read-back of one word, behind a kernel of about 10 ms.
fn read_backs(rig: &Rig) -> Result<[f64; 2]> {
    let array = RefCell::new(rig.cuda.array::<u32>(1)?);
    let module = rig.testing;
    let stream = rig.cuda.stream();
    let time = |queued: bool| {
        let (mut array, stamp) = (array.borrow_mut(), fastrand::u32(..));
        let view = array.view();
        // SAFETY: the word is the view's.
        unsafe { launch!(module.slow_stamp<<<1, 1, 0, stream>>>(view.address(), 1usize, stamp, 20_000_000i64)) }?;
        let (start, mut word) = (Instant::now(), [0; 4]);
        let transfer = if queued {
            Some(view.queue_read()?)
        } else {
            // SAFETY: as above.
            unsafe { by_hand::download(stream, &mut word, view.address()) }.map(|()| None)?
        };
        let seconds = start.elapsed().as_secs_f64();
        ensure!(
            transfer.map_or(Ok(u32::from_ne_bytes(word)), |transfer| transfer.wait().map(|words| words[0]))? == stamp,
            "wrong word"
        );
        Ok(seconds)
    };
    alternate(15, [&mut || time(false), &mut || time(true)])
}

/// Staged frames that change the end of a large buffer.
pub fn staged(rig: &Rig, results: &mut Results) -> Result<()> {
    let cuda = Cuda::builder().transport(Transport::Staged).build(&rig.gl)?;
    let buffer = RefCell::new(cuda.vertex_buffer::<Point>(CLOUD_BYTES / size_of::<Point>())?);
    buffer.borrow_mut().set_gl_writes(false);
    let time = |declared: bool| {
        let (mut buffer, word) = (buffer.borrow_mut(), fastrand::u32(..));
        let seconds = rig.wall_time(8, || {
            let mut mapped = buffer.map(ReadWrite)?;
            let mut end = mapped.view().reinterpret()?.slice((CLOUD_BYTES - CHUNK_BYTES) / 4..)?;
            end.fill(word)?;
            if declared {
                end.wrote(..)?;
            }
            mapped.unmap()?;
            rig.draw(buffer.gl(), None)
        })?;
        check_end(rig, buffer.gl(), 0..buffer.len(), word).map(|()| seconds)
    };
    results.speedup("staged_range", alternate(7, [&mut || time(false), &mut || time(true)])?, Target::AtLeast(5.0));
    Ok(())
}
