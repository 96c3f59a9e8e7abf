//! Times getting a 1080p depth buffer into CUDA, through a `Twin` and through `glReadPixels`.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use cugl::resource::{Shareable, Texels};
use cugl::{Backend, ReadOnly, Region, Twin};
use glium::framebuffer::{DepthRenderBuffer, SimpleFrameBuffer};
use glium::texture::{DepthFormat, DepthTexture2d, MipmapsOption};
use glium::{GlObject, Surface};
use glow::HasContext;

use crate::results::{Results, Target};
use crate::rig::Rig;
use crate::turns::alternate;

const WIDTH: u32 = 1920;
const HEIGHT: u32 = 1080;
const LEN: usize = (WIDTH * HEIGHT) as usize;

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    let [read_pixels, texture, renderbuffer] = times(rig)?;
    results.speedup("depth_vs_readpixels", [read_pixels, texture], Target::AtLeast(10.0));
    results.speedup("depth_renderbuffer", [read_pixels, renderbuffer], Target::None);
    Ok(())
}

/// Checks that a texture's twin is as quick in a window as in a headless context. `glReadPixels` is no baseline for
/// that, because its own speed differs between the two.
pub fn measure_in_window(rig: &Rig, results: &mut Results) -> Result<()> {
    let [read_pixels, texture, renderbuffer] = times(rig)?;
    results.speedup("depth", [headless_time()?, texture], Target::AtLeast(0.9));
    results.speedup("depth_renderbuffer", [read_pixels, renderbuffer], Target::None);
    Ok(())
}

/// Times the texture's twin in a child process, because a headless context cannot be made current beside a GLX window.
fn headless_time() -> Result<f64> {
    let output = Command::new(std::env::current_exe()?).arg("--print-depth-time").stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the headless run failed with {}", output.status);
    String::from_utf8(output.stdout)?.trim().parse().context("the headless run printed no time")
}

/// The child process of [`headless_time`].
pub fn print_headless_time() -> Result<()> {
    let [_, texture, _] = times(&Rig::headless()?)?;
    println!("{texture}");
    Ok(())
}

/// The seconds per frame with `glReadPixels`, with the twin of a texture, and with the twin of a renderbuffer.
fn times(rig: &Rig) -> Result<[f64; 3]> {
    let texture =
        || DepthTexture2d::empty_with_format(&rig.gl, DepthFormat::I24, MipmapsOption::NoMipmap, WIDTH, HEIGHT);
    let renderbuffer = DepthRenderBuffer::new(&rig.gl, DepthFormat::I24, WIDTH, HEIGHT)?;
    let theirs = texture()?;
    let mut buffer = rig.cuda.buffer_zeroed::<f32>(LEN)?;

    let raw = &rig.raw;
    let mut read_pixels = || {
        frames(rig, 8, |depth, check| {
            // glium leaves the framebuffer bound for drawing, and its own bindings are put back afterwards.
            SimpleFrameBuffer::depth_only(&rig.gl, &theirs)?.clear_depth(depth);
            // SAFETY: the context is current, and the buffer is large enough for the picture.
            unsafe {
                let found = (
                    raw.get_parameter_framebuffer(glow::READ_FRAMEBUFFER_BINDING),
                    raw.get_parameter_buffer(glow::PIXEL_PACK_BUFFER_BINDING),
                );
                raw.bind_framebuffer(
                    glow::READ_FRAMEBUFFER,
                    raw.get_parameter_framebuffer(glow::DRAW_FRAMEBUFFER_BINDING),
                );
                raw.bind_buffer(glow::PIXEL_PACK_BUFFER, Some(glow::NativeBuffer(buffer.gl().get_id().try_into()?)));
                let start = glow::PixelPackData::BufferOffset(0);
                raw.read_pixels(0, 0, WIDTH as i32, HEIGHT as i32, glow::DEPTH_COMPONENT, glow::FLOAT, start);
                raw.bind_framebuffer(glow::READ_FRAMEBUFFER, found.0);
                raw.bind_buffer(glow::PIXEL_PACK_BUFFER, found.1);
            }
            let mut mapped = buffer.map(ReadOnly)?;
            let last = check.then(|| mapped.view().slice(LEN - 1..)?.to_vec()).transpose()?;
            Ok(mapped.unmap().map(|()| last.map(|last| last[0]))?)
        })
    };
    let mut of_texture = through_twin(rig, Twin(texture()?), |depth| SimpleFrameBuffer::depth_only(&rig.gl, depth))?;
    let mut of_renderbuffer =
        through_twin(rig, Twin(renderbuffer), |depth| SimpleFrameBuffer::depth_only(&rig.gl, depth))?;

    alternate(9, [&mut read_pixels, &mut of_texture, &mut of_renderbuffer])
}

/// Times frames that clear the depth buffer and map it. One more frame, which is not timed, checks the last depth.
fn frames(rig: &Rig, count: u32, mut frame: impl FnMut(f32, bool) -> Result<Option<f32>>) -> Result<f64> {
    let seconds = rig.wall_time(count, || frame(fastrand::f32(), false).map(drop))?;
    let depth = fastrand::f32();
    let found = frame(depth, true)?;
    ensure!(found.is_some_and(|found| (found - depth).abs() < 1e-6), "{found:?} is not {depth}");
    Ok(seconds)
}

fn through_twin<G: Shareable<Content = Texels>>(
    rig: &Rig,
    image: G,
    target: impl Fn(&G) -> Result<SimpleFrameBuffer, glium::framebuffer::ValidationError>,
) -> Result<impl FnMut() -> Result<f64>> {
    let mut shared = rig.cuda.share(image)?;
    Ok(move || {
        frames(rig, 60, |depth, check| {
            target(shared.gl())?.clear_depth(depth);
            let (mut mapped, mut last) = (shared.map(ReadOnly)?, [f32::NAN]);
            if check {
                mapped.view().copy_region_to_slice(
                    [WIDTH - 1, HEIGHT - 1, 0],
                    &mut last,
                    Region::new([0; 3], [1; 3]),
                )?;
            }
            Ok(mapped.unmap().map(|()| check.then_some(last[0]))?)
        })
    })
}
