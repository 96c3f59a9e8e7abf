//! Times the splats example against the plain pipeline, which has unguarded kernels, CUB's scan and sort, and a count
//! that is read back.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use common::{Gl, Scene};
use cugl::{Auto, Backend, Cpu, Cuda, DeviceArray, Profiler, ReadOnly, ReadWrite, View, native};
use glium::Texture2d;

use crate::cub::Cub;
use crate::plain_splats::{self, Plain, Primitives};
use crate::results::{Results, Target};
use crate::splats::renderer::Renderer;
use crate::splats::{Splats, garden, ply};
use crate::turns::alternate;

struct WithCub<'a>(Cub, &'a Cuda);

fn address<T: bytemuck::Pod>(view: View<T, ReadWrite>) -> Result<u64> {
    let cugl::Natives::Cuda(view) = native(view)? else { unreachable!("the benchmark is on a GPU") };
    Ok(view.address())
}

impl Primitives for WithCub<'_> {
    fn exclusive_sum(&mut self, values: View<u32, ReadWrite>) -> Result<()> {
        let len = values.len();
        let work = self.0.work::<u32>("exclusive_sum", &[address(values)?], 0)?;
        // SAFETY: the array has `len` elements, and belongs to this backend.
        unsafe { self.0.run(self.1, len, work) }.map(drop)
    }

    fn sort(
        &mut self,
        keys: &mut [DeviceArray<u64>; 2],
        values: &mut [DeviceArray<u32>; 2],
        len: usize,
        bits: u32,
    ) -> Result<usize> {
        let [keys, other_keys] = keys.each_mut().map(|keys| address(keys.view()));
        let [values, other_values] = values.each_mut().map(|values| address(values.view()));
        let work = self.0.work::<u64>("sort", &[keys?, other_keys?, values?, other_values?], bits)?;
        // SAFETY: the four arrays have at least `len` elements, and belong to this backend.
        unsafe { self.0.run(self.1, len, work) }.map(usize::from)
    }
}

/// Returns the seconds for each of `count` frames, which run from the map to the unmap.
fn time(gl: &Gl, count: u32, mut frame: impl FnMut() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    (0..count).try_for_each(|_| frame())?;
    gl.finish();
    Ok(start.elapsed().as_secs_f64() / f64::from(count))
}

/// Measures the scene in `file`, or the generated one of a million splats, at 1080p.
pub fn measure(gl: &Gl, device: &Auto, file: Option<&Path>, results: &mut Results) -> Result<()> {
    let model = file.map_or_else(|| Ok(garden::generate(1_000_000)), ply::open)?;
    let canvas = Texture2d::empty(gl, 1920, 1080)?;
    let viewer = |device: &Auto| {
        let mut splats = Splats::showing(gl, device, &model)?;
        splats.profiler = None;
        splats.draw(&mut canvas.as_surface()).map(|()| splats)
    };
    let (mut ours, mut profiled, mut theirs) = (viewer(device)?, viewer(device)?, viewer(device)?);
    let cuda = common::require_gpu(device)?;
    let mut cub = WithCub(Cub::new(cuda)?, cuda);
    // SAFETY: the kernels stay within their arrays, as the example's tests show on the CPU.
    let kernels = unsafe { plain_splats::Kernels::load_unguarded(device) }?;
    let mut plain = Plain::new(device, kernels, model.splats.len())?;
    let mut by_hand = || {
        let frame = theirs.with_images(|renderer, camera, mesh_depth, picture| {
            let inputs = (renderer.splats.view().reinterpret()?, &renderer.harmonics);
            plain.render(&mut cub, inputs, bytemuck::cast(camera), mesh_depth, picture)
        });
        frame.map(drop)
    };
    let mut render = || Ok(ours.with_images(Renderer::render)?);
    let mut with_profiler = || {
        let _profiler = Profiler::new(device);
        time(gl, 30, || Ok(profiled.with_images(Renderer::render)?))
    };
    let [baseline, unprofiled, with_timers] =
        alternate(21, [&mut || time(gl, 30, &mut by_hand), &mut || time(gl, 30, &mut render), &mut with_profiler])?;
    results.speedup("splat_frame_vs_by_hand", [baseline, unprofiled], Target::AtLeast(1.5));
    results.speedup("profiled_splat_frame", [unprofiled, with_timers], Target::AtLeast(0.97));
    for (name, frame) in [("by hand", &mut by_hand as &mut dyn FnMut() -> _), ("the example", &mut render)] {
        let profiler = Profiler::new(device);
        time(gl, 20, frame)?;
        device.synchronize()?;
        eprintln!("{name}:\n{}\n", profiler.take());
    }

    let cpu = &Cpu::new(gl)?.into();
    let mut on_cpu = viewer(cpu)?;
    let [seconds] = alternate(3, [&mut || time(gl, 1, || Ok(on_cpu.with_images(Renderer::render)?))])?;
    let cores = std::thread::available_parallelism()?;
    results.figure("splat_frame_on_cpu_ms", 1e3 * seconds, Target::None, format!("on {cores} cores"));

    let [ours, theirs] = [ours, theirs].map(|mut it| it.picture.map(ReadOnly)?.view().to_vec::<[u8; 4]>());
    let (ours, theirs) = (ours?.concat(), theirs?.concat());
    ensure!(ours.iter().step_by(4).any(|&red| red > 0), "the picture is empty");
    let greatest = ours.iter().zip(theirs).map(|(own, other)| own.abs_diff(other)).max().unwrap_or(0);
    results.figure("splat_difference", greatest.into(), Target::AtMost(2.0), "of 255, in the worst channel".into());
    Ok(())
}
