//! Times kernels against copies of the same number of bytes.

use std::time::Instant;

use anyhow::{Result, ensure};
use cugl::cust::{launch, memory::DeviceBuffer};
use cugl::{Backend, Cpu, Cuda, Format, ReadWrite, Transport, View, double_exponent};
use glium::Texture2d;

use crate::by_hand;
use crate::results::{Results, Target};
use crate::rig::{GIB, MIB, Rig, UHD, check, doubled, gpu_time, random_word};
use crate::turns::alternate;

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    let (cuda, stream) = (&rig.cuda, rig.cuda.stream());
    let plain = DeviceBuffer::<u8>::zeroed(3 * GIB)?;
    let start = plain.as_device_ptr().as_raw();
    let (from, to) = (start + GIB as u64, start + 2 * GIB as u64);
    // SAFETY: here and below, the ranges are distinct parts of `plain`, which outlives every timing.
    unsafe { rig.randomise(stream, from, GIB) }?;
    // SAFETY: as above.
    let copy = |bytes| gpu_time(stream, 20, || unsafe { by_hand::copy(stream, to, from, bytes) });

    let mut compare = |key, target, mut view: View<f32, ReadWrite, Cuda>| -> Result<()> {
        let mut double = || {
            // SAFETY: the memory is the view's.
            unsafe { rig.randomise(stream, view.address(), view.len() * 4) }?;
            let seconds = gpu_time(stream, 20, || Ok(double_exponent(view.reborrow())?))?;
            check(view.len(), doubled(21), |range| Ok(view.reborrow().slice(range)?.reinterpret()?.to_vec()?))?;
            Ok(seconds)
        };
        let [copy, ours] = alternate(7, [&mut || copy(GIB), &mut double])?;
        let rate = |seconds| 2.0 * GIB as f64 / seconds / 1e9;
        results.figure(key, copy / ours, target, format!("{:.0} GB/s against {:.0} GB/s", rate(ours), rate(copy)));
        Ok(())
    };
    compare("kernel_vs_copy", Target::AtLeast(0.98), cuda.buffer_zeroed(GIB / 4)?.map(ReadWrite)?.view())?;
    let in_gl = Cuda::builder().storage_threshold(usize::MAX).build(&rig.gl)?;
    let mut buffer = in_gl.buffer_zeroed::<f32>(GIB / 4)?;
    let mut mapped = buffer.map(ReadWrite)?;
    mapped.stream().synchronize()?;
    // SAFETY: the mapping is idle on its own stream, and outlives the timing.
    let view = unsafe { View::from_raw_parts(stream, mapped.view().address(), GIB / 4, ReadWrite) }?;
    compare("gl_storage_kernel_vs_copy", Target::None, view)?;
    mapped.unmap()?;
    // SAFETY: as for the copies.
    let first_gib = || unsafe { View::from_raw_parts(stream, start, GIB / 4, ReadWrite) };
    compare("plain_kernel_vs_copy", Target::AtLeast(0.98), first_gib()?)?;
    compare("misaligned_kernel_vs_copy", Target::AtLeast(0.95), first_gib()?.slice(1..)?)?;

    results.speedup("texture_storage_gain", texture_storage(rig)?, Target::None);
    results.speedup("cpu_kernel_vs_memcpy", on_cpu(rig)?, Target::AtLeast(0.9));
    Ok(())
}

/// Times one kernel on an RGBA32F image that OpenGL allocated, and on one that CUDA allocated.
fn texture_storage(rig: &Rig) -> Result<[f64; 2]> {
    let texels: Vec<f32> = (0..(UHD.0 * UHD.1 * 4) as usize).map(|index| f32::from_bits(random_word(index))).collect();
    let texels = bytemuck::cast_slice::<f32, [f32; 4]>(&texels);
    let negate = rig.testing.get_function("negate")?;
    let time = |transport| -> Result<f64> {
        let mut texture =
            Cuda::builder().transport(transport).build(&rig.gl)?.texture::<Texture2d>(Format::Rgba32F, UHD)?;
        let mut mapped = texture.map(ReadWrite)?;
        let mut image = mapped.view();
        image.copy_from_slice(texels)?;
        let (stream, surface) = (image.stream(), image.surface()?);
        let grid = (UHD.0 / 32, UHD.1 / 8);
        // SAFETY: the grid is exactly the image.
        let launch = || Ok(unsafe { launch!(negate<<<grid, (32, 8), 0, stream>>>(surface)) }?);
        let seconds = gpu_time(stream, 20, launch)?;
        ensure!(
            image.to_vec::<[f32; 4]>()?.last() == texels.last().map(|texel| texel.map(|it| -it)).as_ref(),
            "wrong texels"
        );
        Ok(seconds)
    };
    alternate(3, [&mut || time(Transport::Direct), &mut || time(Transport::Staged)])
}

/// Times `memcpy` and the CPU's doubling kernel, on 256 MiB.
fn on_cpu(rig: &Rig) -> Result<[f64; 2]> {
    let words: Vec<u32> = (0..64 * MIB).map(random_word).collect();
    let mut copied = vec![1; words.len()];
    let mut buffer = Cpu::new(&rig.gl)?.buffer_from_slice(&words)?;
    let mut mapped = buffer.map(ReadWrite)?;
    let timed = |work: &mut dyn FnMut() -> cugl::Result<()>| {
        let start = Instant::now();
        Ok(work().map(|()| start.elapsed().as_secs_f64())?)
    };
    let mut memcpy = || {
        std::hint::black_box(&mut copied).copy_from_slice(&words);
        Ok(())
    };
    let times = alternate(
        7,
        [&mut || timed(&mut memcpy), &mut || timed(&mut || double_exponent(mapped.view().reinterpret()?))],
    )?;
    check(words.len(), doubled(8), |range| Ok(mapped.view().slice(range)?.to_vec()?))?;
    Ok(times)
}

/// A copy of 64 MiB from another backend's array, against one from the same backend's.
pub fn between_backends(rig: &Rig, results: &mut Results) -> Result<()> {
    const WORDS: usize = 16 << 20;
    let (cuda, other) = (&rig.cuda, Cuda::new(&rig.gl)?);
    let mut own = cuda.array::<u32>(WORDS)?;
    let mut theirs = other.array(WORDS)?;
    let target = std::cell::RefCell::new(cuda.array(WORDS)?);
    let copy = |source: &mut cugl::DeviceArray<u32, Cuda>, value: u32| {
        let target = &mut target.borrow_mut();
        source.view().fill(value)?;
        let seconds = gpu_time(cuda.stream(), 20, || Ok(target.view().copy_from(&source.view())?))?;
        check(WORDS, |_| value, |range| Ok(target.view().slice(range)?.to_vec()?)).map(|()| seconds)
    };
    let times = alternate(9, [&mut || copy(&mut own, 1), &mut || copy(&mut theirs, 2)])?;
    results.speedup("cross_backend_copy", times, Target::AtLeast(0.9));
    Ok(())
}
