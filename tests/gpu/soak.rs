//! Checks that long runs leak no memory or file descriptors, and never see stale data.

use cugl::cust::{launch, memory::mem_get_info};
use cugl::{Backend, Cuda, Format, WriteDiscard};
use glium::{Texture2d, backend::Facade};

use super::{kernels, stamp_slowly};
use crate::rig::Rig;

mod create_and_drop {
    on_gpu!(create_and_drop: direct, cuda_storage, staged);
}

on_both_transports!(frames);

/// Runs `step` a tenth of `count` times to fill the drivers' pools. Then asserts that `count` more runs leak nothing.
fn stays_flat(rig: &Rig<Cuda>, count: u32, mut step: impl FnMut(u32)) {
    let usage = || {
        rig.gl.get_context().finish();
        let (free, total) = mem_get_info().unwrap();
        let pages: usize =
            std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse().unwrap();
        [total - free, pages * 4096, std::fs::read_dir("/proc/self/fd").unwrap().count()]
    };
    (0..count / 10).for_each(&mut step);
    let before = usage();
    (0..count).for_each(&mut step);
    let after = usage();
    println!("GPU bytes, host bytes and descriptors: {before:?} before, {after:?} after");
    // One granule of GPU memory and as much on the host are far less than any step would leak.
    let slack = [2 << 20, 2 << 20, 0];
    assert!((0..3).all(|index| after[index] <= before[index] + slack[index]), "{before:?} grew to {after:?}");
}

/// Neither GPU memory nor file descriptors pile up.
fn create_and_drop(rig: &Rig<Cuda>) {
    stays_flat(rig, 10_000, |round| {
        if round % 2 == 0 {
            let mut buffer = rig.device.buffer_zeroed::<u32>((1 << 16) + rig.padding).unwrap();
            buffer.map(WriteDiscard).unwrap().view().fill(round).unwrap();
        } else {
            let mut texture = rig.device.texture::<Texture2d>(Format::Rgba8, (256, 256)).unwrap();
            texture.map(WriteDiscard).unwrap().view().surface().unwrap();
        }
    });
    assert!(rig.device.resources().is_empty());
}

fn frames(rig: &Rig<Cuda>) {
    let (cuda, module) = (&rig.device, kernels(&rig.device));
    let mut buffer = cuda.buffer_zeroed::<u32>(64).unwrap();
    let mut texture = cuda.texture::<Texture2d>(Format::Rgba8, (1, 1)).unwrap();
    stays_flat(rig, 100_000, |frame| {
        let mut mapped = cuda.map((buffer.with(WriteDiscard), texture.with(WriteDiscard))).unwrap();
        let (view, mut image) = mapped.view();
        stamp_slowly(&module, &view, frame, 0);
        let (stream, surface) = (image.stream(), image.surface().unwrap());
        // SAFETY: the kernel stays within the size.
        unsafe { launch!(module.paint<<<1, 1, 0, stream>>>(surface, 1u32, 1u32, frame, 0i64)) }.unwrap();
        mapped.unmap().unwrap();
        assert_eq!(buffer.gl().read().unwrap(), [frame; 64]);
        assert_eq!(*texture.gl().read::<glium::texture::RawImage2d<u8>>().data, frame.to_le_bytes());
    });
}
