//! Times whole frames by the wall clock. A frame is a map, a kernel, an unmap and a draw.

use anyhow::{Result, bail, ensure};
use cugl::cust::launch;
use cugl::cust::memory::{DeviceBuffer, LockedBuffer};
use cugl::cust::stream::{Stream, StreamFlags};
use cugl::{Backend, Cuda, Format, ReadWrite, Shared, Transport, WriteDiscard, double_exponent};
use glium::texture::{MipmapsOption, RawImage2d, UncompressedFloatFormat};
use glium::{GlObject, Texture2d};
use glow::HasContext;

use crate::by_hand;
use crate::results::{Results, Target};
use crate::rig::{GIB, MIB, Point, Points, Rig, UHD, check_points, doubled, random_word};
use crate::turns::alternate;

/// Times `frames` frames by hand, which map the buffers `together` at a time.
fn by_hand_frames(rig: &Rig, buffers: &by_hand::Buffers, together: usize, frames: u32) -> Result<f64> {
    let stream = &Stream::new(StreamFlags::DEFAULT, None)?;
    // SAFETY: the memory is mapped on the stream.
    buffers.each(stream, usize::MAX, |address, bytes| unsafe { rig.randomise(stream, address, bytes) })?;
    let seconds = rig.wall_time(frames, || {
        // SAFETY: as above, and sizes here are multiples of 16.
        buffers.each(stream, together, |address, bytes| unsafe { by_hand::double(rig, stream, address, bytes) })?;
        rig.draw(&buffers.points[0], None)
    })?;
    check_points(rig, buffers.points.last().expect("a buffer"), doubled(frames)).map(|()| seconds)
}

fn map_all<B: Backend>(
    device: &B,
    buffers: &mut [Shared<Points, B>],
    work: impl Fn(cugl::View<Point, ReadWrite, B>) -> Result<()>,
) -> Result<()> {
    let mut mapped = device.map(buffers.iter_mut().map(|buffer| buffer.with(ReadWrite)).collect::<Vec<_>>())?;
    mapped.view().into_iter().try_for_each(work)?;
    Ok(mapped.unmap()?)
}

/// Returns a closure that times cugl's frames, which map `count` buffers in one batch and launch a kernel on every
/// `part` bytes.
fn ours<B: Backend>(
    rig: &Rig,
    device: &B,
    [count, bytes, part]: [usize; 3],
    frames: u32,
) -> Result<impl FnMut() -> Result<f64>> {
    let mut buffers = (0..count).map(|_| Ok(device.share(rig.points(bytes)?)?)).collect::<Result<Vec<_>>>()?;
    Ok(move || {
        map_all(device, &mut buffers, |view| {
            let cugl::Natives::Cuda(view) = cugl::native(view)? else { bail!("not on the GPU") };
            // SAFETY: the memory is the view's.
            unsafe { rig.randomise(view.stream(), view.address(), bytes) }
        })?;
        let seconds = rig.wall_time(frames, || {
            map_all(device, &mut buffers, |view| {
                Ok(view.reinterpret()?.chunks(part / 4)?.try_for_each(double_exponent)?)
            })?;
            rig.draw(buffers[0].gl(), None)
        })?;
        check_points(rig, buffers[count - 1].gl(), doubled(frames)).map(|()| seconds)
    })
}

/// Times frames by hand and with cugl. Both map `count` buffers in one call.
fn compare(
    rig: &Rig,
    device: &impl Backend,
    count: usize,
    bytes: usize,
    rounds: usize,
    frames: u32,
) -> Result<[f64; 2]> {
    let theirs = by_hand::Buffers::new(rig, count, bytes)?;
    let mut ours = ours(rig, device, [count, bytes, bytes], frames)?;
    alternate(rounds, [&mut || by_hand_frames(rig, &theirs, count, frames), &mut ours])
}

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    measure_on(rig, &rig.cuda, "", results)?;
    measure_on(rig, &rig.auto, "_auto", results)
}

pub fn one_buffer(rig: &Rig, results: &mut Results) -> Result<()> {
    one_buffer_on(rig, &rig.cuda, "", results)
}

fn one_buffer_on(rig: &Rig, device: &impl Backend, suffix: &str, results: &mut Results) -> Result<()> {
    let [small, large] = [compare(rig, device, 1, 4 * MIB, 15, 120)?, compare(rig, device, 1, GIB, 7, 60)?];
    results.speedup(&format!("small_frame{suffix}"), small, Target::AtLeast(0.98));
    results.speedup(&format!("large_frame{suffix}"), large, Target::AtLeast(1.12));
    Ok(())
}

fn measure_on(rig: &Rig, device: &impl Backend, suffix: &str, results: &mut Results) -> Result<()> {
    one_buffer_on(rig, device, suffix, results)?;
    let mut figure = |key, times, target| results.speedup(&format!("{key}{suffix}"), times, Target::AtLeast(target));
    figure("texture_frame", textures(rig, device)?, 0.97);

    let theirs = by_hand::Buffers::new(rig, 64, MIB)?;
    let mut batch = ours(rig, device, [64, MIB, MIB], 100)?;
    let mut arena = ours(rig, device, [1, 64 * MIB, MIB], 100)?;
    let [one_by_one, batch, arena] =
        alternate(7, [&mut || by_hand_frames(rig, &theirs, 1, 8), &mut batch, &mut arena])?;
    figure("batch_64", [one_by_one, batch], 22.0);
    figure("arena_64", [one_by_one, arena], 35.0);
    Ok(())
}

pub fn scaling(rig: &Rig, results: &mut Results) -> Result<()> {
    let by_size =
        (0..=10).map(|step| 1024 << (2 * step)).map(|bytes| Ok((bytes, compare(rig, &rig.cuda, 1, bytes, 3, 50)?)));
    results.series("frame_by_size", "bytes", &by_size.collect::<Result<Vec<_>>>()?);
    let by_count =
        (0..=5).map(|step| 1 << (2 * step)).map(|count| Ok((count, compare(rig, &rig.cuda, count, 64 << 10, 9, 20)?)));
    results.series("frame_by_count", "resources", &by_count.collect::<Result<Vec<_>>>()?);
    Ok(())
}

fn textures(rig: &Rig, device: &impl Backend) -> Result<[f64; 2]> {
    const FRAMES: u32 = 120;
    let points = rig.points(256)?;
    let paint = rig.testing.get_function("paint")?;
    let (width, height) = UHD;
    let seed = std::cell::Cell::new(0u32);
    let paint = |stream: &Stream, surface: u64| {
        seed.set(seed.get() + 1);
        // SAFETY: the kernel stays within the size.
        Ok(unsafe {
            launch!(paint<<<(width / 32, height / 8), (32, 8), 0, stream>>>(surface, width, height, seed.get(), 0i64))
        }?)
    };
    let check = |texture: &Texture2d| {
        let last = glium::Rect { left: width - 1, bottom: height - 1, width: 1, height: 1 };
        let image = texture.main_level().first_layer().into_image(None).expect("a 2D texture");
        let texel: RawImage2d<u8> = image.raw_read::<_, (u8, u8, u8, u8)>(&last);
        let expected = (width * height - 1).wrapping_mul(2_654_435_761).wrapping_add(seed.get());
        ensure!(*texel.data == expected.to_le_bytes(), "wrong texel");
        Ok(())
    };

    let plain = Texture2d::empty_with_format(
        &rig.gl,
        UncompressedFloatFormat::U8U8U8U8,
        MipmapsOption::NoMipmap,
        width,
        height,
    )?;
    let mut theirs = by_hand::Image::new(plain)?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let mut by_hand = || {
        let seconds = rig.wall_time(FRAMES, || {
            theirs.with_surface(&stream, |surface| paint(&stream, surface))?;
            rig.draw(&points, Some(&theirs.texture))
        })?;
        check(&theirs.texture).map(|()| seconds)
    };
    let mut texture = device.texture::<Texture2d>(Format::Rgba8, UHD)?;
    let mut ours = || {
        let seconds = rig.wall_time(FRAMES, || {
            let mut mapped = texture.map(ReadWrite)?;
            let cugl::Natives::Cuda(mut image) = cugl::native(mapped.view())? else { bail!("not on the GPU") };
            paint(rig.cuda.stream(), image.surface()?)?;
            mapped.unmap()?;
            rig.draw(&points, Some(texture.gl()))
        })?;
        check(texture.gl()).map(|()| seconds)
    };
    alternate(15, [&mut by_hand, &mut ours])
}

/// A kernel writes 64 MiB, which reach OpenGL through host memory.
pub fn staged(rig: &Rig, results: &mut Results) -> Result<()> {
    const BYTES: usize = 64 * MIB;
    let raw = &rig.raw;
    let device = DeviceBuffer::<u8>::zeroed(BYTES)?;
    let mut pinned = LockedBuffer::new(&0u8, BYTES)?;
    let points = rig.points(BYTES)?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let name = glow::NativeBuffer(points.get_id().try_into()?);
    let mut by_hand = || {
        let seconds = rig.wall_time(8, || {
            // SAFETY: the device memory, the pinned memory and the buffer all have `BYTES`.
            unsafe {
                rig.randomise(&stream, device.as_device_ptr().as_raw(), BYTES)?;
                by_hand::download(&stream, &mut pinned, device.as_device_ptr().as_raw())?;
                raw.named_buffer_sub_data_u8_slice(name, 0, &pinned);
            }
            rig.draw(&points, None)
        })?;
        check_points(rig, &points, random_word).map(|()| seconds)
    };

    let mut buffer = Cuda::builder().transport(Transport::Staged).build(&rig.gl)?.share(rig.points(BYTES)?)?;
    let mut ours = || {
        let seconds = rig.wall_time(8, || {
            let mut mapped = buffer.map(WriteDiscard)?;
            let view = mapped.view();
            // SAFETY: the memory is the view's.
            unsafe { rig.randomise(view.stream(), view.address(), BYTES) }?;
            mapped.unmap()?;
            rig.draw(buffer.gl(), None)
        })?;
        check_points(rig, buffer.gl(), random_word).map(|()| seconds)
    };
    let on_nvidia = rig.cuda.transport().kind == Transport::Direct;
    results.speedup(
        "staged",
        alternate(9, [&mut by_hand, &mut ours])?,
        Target::AtLeast(if on_nvidia { 8.0 } else { 1.0 }),
    );
    Ok(())
}
