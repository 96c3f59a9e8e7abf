//! Measures the memory used for each byte that is shared, and counts the heap allocations in a frame.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result};
use cugl::{
    ArrayLayout, Backend, Cuda, Format, List, ReadWrite, Recording, Ring, Shared, Style, Transport, WriteDiscard,
    algorithms,
};
use glium::buffer::{Buffer, BufferMode, BufferType};

use crate::results::{Results, Target};
use crate::rig::{GIB, MIB, Rig};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call goes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Bytes in use on the GPU, and this process's resident bytes.
fn usage(rig: &Rig) -> Result<[f64; 2]> {
    rig.finish()?;
    let (free, total) = cugl::cust::memory::mem_get_info()?;
    let pages: f64 = std::fs::read_to_string("/proc/self/statm")?.split(' ').nth(1).context("statm")?.parse()?;
    Ok([(total - free) as f64, pages * 4096.0])
}

type Bytes = Shared<Buffer<[u8]>, Cuda>;

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    let cuda = &rig.cuda;
    let staged = Cuda::builder().transport(Transport::Staged).build(&rig.gl)?;
    // Everything is kept to the end, so that no case can reuse what an earlier one freed.
    let mut kept = vec![cuda.buffer_zeroed::<u8>(1)?, staged.buffer_zeroed(1)?];
    kept.iter_mut().try_for_each(|buffer| buffer.map(ReadWrite)?.view().fill(1))?;
    let mut case = |key, target, count: usize, bytes: usize, make: &dyn Fn(usize) -> Result<Bytes>| {
        let before = usage(rig)?;
        for _ in 0..count {
            let mut buffer = make(bytes)?;
            buffer.map(ReadWrite)?.view().fill(1)?;
            kept.push(buffer);
        }
        let after = usage(rig)?;
        let [gpu, host] = [0, 1].map(|side| (after[side] - before[side]) / (count * bytes) as f64);
        results.figure(key, gpu, target, format!("on the GPU, and {host:.3} on the host; {count} of {bytes} bytes"));
        anyhow::Ok(())
    };

    // CUDA allocates in granules of 2 MiB, so one byte over a multiple is the worst case.
    let awkward = 64 * MIB + 1;
    let created = |bytes| Ok(cuda.buffer_zeroed(bytes)?);
    let values = vec![1u8; GIB];
    let filled = |bytes: usize| {
        Ok(cuda.share(Buffer::new(&rig.gl, &values[..bytes], BufferType::ArrayBuffer, BufferMode::Default)?)?)
    };
    case("memory_per_byte", Target::AtMost(1.05), 1, awkward, &created)?;
    case("memory_per_byte_1_gib", Target::AtMost(1.05), 1, GIB, &created)?;
    case("memory_per_byte_small", Target::None, 1024, 64 << 10, &created)?;
    case("memory_per_byte_staged", Target::None, 1, awkward, &|bytes| Ok(staged.buffer_zeroed(bytes)?))?;
    case("memory_per_byte_filled", Target::AtMost(1.05), 1, awkward, &filled)?;
    case("memory_per_byte_filled_more", Target::AtMost(1.05), 8, awkward, &filled)?;
    case("memory_per_byte_filled_1_gib", Target::AtMost(1.05), 1, GIB, &filled)?;
    Ok(())
}

pub fn count_allocations(rig: &Rig, results: &mut Results) -> Result<()> {
    let cuda = &rig.cuda;
    let staged = Cuda::builder().transport(Transport::Staged).build(&rig.gl)?;
    let most = allocations(rig, cuda)?.max(allocations(rig, &staged)?).max(allocations(rig, &rig.auto)?);
    let detail =
        "a batch, both built-in kernels, typed launches, a list, algorithms, a replay, queued copies and a ring: \
        direct, staged and `Auto`"
            .to_owned();
    results.figure("allocations_per_frame", most, Target::AtMost(0.0), detail);
    Ok(())
}

fn allocations(rig: &Rig, cuda: &impl Backend) -> Result<f64> {
    let mut buffer = cuda.buffer_zeroed::<f32>(64)?;
    let mut texture = cuda.texture::<glium::Texture2d>(Format::Rgba8, (8, 8))?;
    let (mut producer, mut ring) = Ring::newest(cuda.buffer_zeroed::<f32>(64)?)?;
    let style = Style::new();
    let kernels = crate::launches::Kernels::load(cuda)?;
    let mut words = cuda.array::<u32>(64)?;
    let mut count = cuda.array::<u32>(1)?;
    let flags = cuda.array::<u8>(64)?;
    let mut kept = cuda.array::<f32>(64)?;
    let lists = dev_kernels::lists::Kernels::load(cuda)?;
    let mut recording = Recording::new(words.view(), |mut words| kernels.add_to_slice(64, &mut words, 0))?;
    let mut frames = || -> Result<usize> {
        let before = ALLOCATIONS.load(Relaxed);
        for frame in 0..100u32 {
            let mut mapped = cuda.map((buffer.with(ReadWrite), texture.with(WriteDiscard)))?;
            let (mut values, mut image) = mapped.view();
            cugl::double_exponent(values.reborrow())?;
            values.show(ArrayLayout::planar(8, 8, 1), &mut image, &style)?;
            values.queue_write(&[0.0; 64])?;
            drop(values.queue_read()?);
            values.wrote(..8)?;
            let mut list = List(&mut values, &mut count);
            algorithms::sort(&mut list)?;
            algorithms::exclusive_sum(&mut list)?;
            algorithms::select(&list, &flags, &mut kept, &mut words.view().slice(..1)?)?;
            lists.push_multiples(1, &mut List(&mut words, &mut count), 0, 1)?;
            recording.set("amount", frame)?;
            kernels.add_to_slice(64, &mut values.reinterpret()?, 0)?;
            recording.replay(words.view())?;
            mapped.unmap()?;
            producer.begin()?.publish(())?;
            rig.finish()?;
            ring.take()?.for_each(drop);
        }
        Ok(ALLOCATIONS.load(Relaxed) - before)
    };
    frames()?;
    Ok(frames()? as f64 / 100.0)
}
