//! Measures whether the time per resource is as low in a batch of 10,000 as in a batch of 100.

use anyhow::{Result, ensure};
use cugl::{ArrayLayout, Backend, Format, ReadOnly, Style, WriteDiscard};
use glium::Texture2d;

use crate::results::{Results, Target};
use crate::rig::Rig;
use crate::turns::alternate;

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    let times = alternate(5, [&mut shown(rig, 100, 20)?, &mut shown(rig, 10_000, 1)?])?;
    results.speedup("batch_10000_linear", times, Target::AtLeast(0.5));
    Ok(())
}

/// Measures the time per texture of a frame that maps `count` small textures together and writes each with `show`.
fn shown(rig: &Rig, count: usize, frames: u32) -> Result<impl FnMut() -> Result<f64>> {
    let cuda = &rig.cuda;
    let mut textures =
        (0..count).map(|_| cuda.texture::<Texture2d>(Format::Rgba8, (8, 8))).collect::<Result<Vec<_>, _>>()?;
    let mut source = cuda.buffer_zeroed::<u8>(64)?;
    let style = Style::new();
    let points = rig.points(256)?;
    Ok(move || {
        let gray = fastrand::u8(..);
        source.gl().write(&[gray; 64]);
        let seconds = rig.wall_time(frames, || {
            let targets: Vec<_> = textures.iter_mut().map(|texture| texture.with(WriteDiscard)).collect();
            let mut mapped = cuda.map((source.with(ReadOnly), targets))?;
            let (samples, targets) = mapped.view();
            for mut target in targets {
                samples.show(ArrayLayout::planar(8, 8, 1), &mut target, &style)?;
            }
            mapped.unmap()?;
            rig.draw(&points, Some(textures[0].gl()))
        })?;
        let last: Vec<Vec<(u8, u8, u8, u8)>> = textures[count - 1].gl().read();
        ensure!(last == [[(gray, gray, gray, 255); 8]; 8], "wrong texels");
        Ok(seconds / count as f64)
    })
}
