//! Runs seeded random operations on real resources and on a model of plain `Vec`s, and checks that the two agree.

mod images;
mod pool;

use cugl::{Backend, Format, ImageView, MapFlags, Shared, Transfer, View};
use fastrand::Rng;
use glium::buffer::{Buffer, BufferMode, BufferType};
use glium::texture::UnsignedTexture2d;

use crate::raw_gl::{self, Picture};
use crate::rig::{Contents, Rig};

on_every_backend!(a_few_thousand_operations_agree);

fn a_few_thousand_operations_agree(rig: &Rig<impl Backend>) {
    (0..2).for_each(|seed| run(rig, seed, 2500));
}

/// A million operations on CUDA, and more on the CPU against the same OpenGL.
mod soak {
    fn agrees(rig: &crate::rig::Rig<impl cugl::Backend>) {
        super::run(rig, 7, 333_334);
    }

    mod agrees {
        on_gpu!(agrees: cpu, direct, cuda_storage, staged);
    }
}

/// The expected contents of a resource. For a buffer, they follow the rig's padding.
type Model = Vec<u32>;

/// Read-backs that have been queued, each with what it should hold.
type Pending = Vec<(Transfer<u32>, Model)>;

type Models<'a> = Vec<&'a mut Model>;

struct Entry<G, B: Backend> {
    shared: Shared<G, B>,
    model: Model,
    gl_writes: bool,
}

struct World<'a, B: Backend> {
    rig: &'a Rig<B>,
    rng: Rng,
    buffers: Vec<Entry<Buffer<[u32]>, B>>,
    textures: Vec<Entry<UnsignedTexture2d, B>>,
    pooled: pool::Pooled<B>,
    pending: Pending,
}

#[track_caller]
fn agree(found: &[u32], model: &[u32]) {
    assert_eq!(found.len(), model.len());
    let wrong = found.iter().zip(model).position(|(found, expected)| found != expected);
    assert_eq!(wrong.map(|at| (at, found[at], model[at])), None);
}

fn noise(rng: &mut Rng, len: usize) -> Vec<u32> {
    (0..len).map(|_| rng.u32(..)).collect()
}

fn run<B: Backend>(rig: &Rig<B>, seed: u64, operations: usize) {
    let mut world = World {
        rig,
        rng: Rng::with_seed(seed),
        buffers: Vec::new(),
        textures: Vec::new(),
        pooled: pool::Pooled::new(rig),
        pending: Vec::new(),
    };
    let mut done = 0;
    while done < operations {
        done += match world.rng.u8(..26) {
            0..6 => world.map_and_unmap(),
            6..14 => world.change_a_buffer(),
            14..20 => world.change_a_texture(),
            20..25 => world.pooled.change(&mut world.rng),
            _ => world.pending.drain(..).map(|(read, model)| agree(read.wait().unwrap(), &model)).count(),
        };
    }
    assert_eq!(rig.device.resources().len(), world.buffers.len() + world.textures.len() + 1);
}

/// Each method returns how many operations it made.
impl<B: Backend> World<'_, B> {
    fn change_a_buffer(&mut self) -> usize {
        let Self { rig, rng, buffers, .. } = self;
        let index = rng.usize(..6);
        let len = [0, rng.usize(..8), rng.usize(..300), rng.usize(..3000)][rng.usize(..4)];
        let pad = rig.padding;
        let read = |buffer: &Buffer<[u32]>| buffer.slice(pad..).unwrap().contents();
        let Some(Entry { shared, model, gl_writes }) = buffers.get_mut(index) else {
            let values = [vec![0; pad], noise(rng, len)].concat();
            let shared = match rng.bool() {
                true => rig.device.buffer_from_slice(&values),
                false => rig
                    .device
                    .share(Buffer::new(&rig.gl, &values[..], BufferType::ArrayBuffer, BufferMode::Default).unwrap()),
            };
            buffers.push(Entry { shared: shared.unwrap(), model: values[pad..].to_vec(), gl_writes: true });
            return 1;
        };
        match rng.u8(..20) {
            0 => drop(buffers.swap_remove(index)),
            1 => {
                let Entry { shared, model, .. } = buffers.swap_remove(index);
                let buffer = shared.into_gl();
                agree(&read(&buffer), &model);
                buffers.push(Entry { shared: rig.device.share(buffer).unwrap(), model, gl_writes: true });
            }
            2 => {
                shared.resize(pad + len).unwrap();
                model.resize(len, 0);
            }
            3 if len != model.len() => {
                shared.resize_discard(pad + len).unwrap();
                *model = vec![0; len];
            }
            4 => {
                *gl_writes = !*gl_writes;
                shared.set_gl_writes(*gl_writes);
            }
            5..11 if *gl_writes && !model.is_empty() => {
                let start = if rng.bool() { 0 } else { rng.usize(..model.len()) };
                let values = noise(rng, model.len() - start);
                if start == 0 && rng.u8(..4) == 0 {
                    // glium invalidates a buffer before it writes all of it.
                    shared.gl().write(&[&vec![0; pad], &values[..]].concat());
                } else {
                    shared.gl().slice(pad + start..).unwrap().write(&values);
                }
                model[start..].copy_from_slice(&values);
            }
            11..14 if !model.is_empty() => agree(
                &raw_gl::read_buffer(&rig.raw, glium::GlObject::get_id(shared.gl()), pad..pad + model.len()),
                model,
            ),
            _ => agree(&read(shared.gl()), model),
        }
        1
    }

    fn change_a_texture(&mut self) -> usize {
        let Self { rig, rng, textures, .. } = self;
        let index = rng.usize(..3);
        let (width, height) = (rng.u32(..20), rng.u32(..20));
        let Some(Entry { shared, model, .. }) = textures.get_mut(index) else {
            let shared = rig.device.texture(Format::R32Ui, (width, height)).unwrap();
            textures.push(Entry { shared, model: vec![0; (width * height) as usize], gl_writes: true });
            return 1;
        };
        let picture = |shared: &Shared<UnsignedTexture2d, B>| Picture {
            name: glium::GlObject::get_id(shared.gl()),
            kind: shared.info().kind,
            format: Format::R32Ui,
            size: shared.size(),
        };
        match rng.u8(..12) {
            0 => drop(textures.swap_remove(index)),
            choice if choice == 1 || model.is_empty() => {
                let [old_width, old_height, _] = shared.size();
                let kept = |x, y| if x < old_width && y < old_height { model[(x + y * old_width) as usize] } else { 0 };
                *model = (0..width * height).map(|at| kept(at % width, at / width)).collect();
                shared.resize((width, height)).unwrap();
            }
            2..6 => {
                let values = noise(rng, model.len());
                picture(shared).write(&rig.raw, 0, bytemuck::cast_slice(&values));
                *model = values;
            }
            _ => agree(&bytemuck::pod_collect_to_vec(&picture(shared).read(&rig.raw, 0)), model),
        }
        1
    }

    /// Maps some resources, each with any flags, works on their views, and then unmaps, drops or forgets the guard.
    fn map_and_unmap(&mut self) -> usize {
        fn choose<'a, G: cugl::resource::Shareable, B: Backend>(
            rng: &mut Rng,
            entries: &'a mut [Entry<G, B>],
        ) -> (Vec<cugl::resource::Loan<'a, G, MapFlags, B>>, Models<'a>) {
            let chosen = entries.iter_mut().filter_map(|Entry { shared, model, .. }| {
                let flags = MapFlags::try_from(rng.u32(..6)).ok()?;
                Some((shared.with(flags), model))
            });
            chosen.unzip()
        }

        let Self { rig, rng, buffers, textures, pooled, pending } = self;
        let (buffers, buffer_models) = choose(rng, buffers);
        let (textures, texture_models) = choose(rng, textures);
        let operations = 2 + buffers.len() + textures.len();
        let flags = MapFlags::try_from(rng.u32(..6)).ok();
        let mut mapped = rig.device.map((buffers, textures, flags.map(|flags| pooled.pool.with(flags)))).unwrap();
        let (views, images, arrays) = mapped.view();
        arrays.zip(flags).into_iter().for_each(|arrays| pool::use_arrays(rng, arrays, &mut pooled.models, pending));
        for (view, model) in views.into_iter().zip(buffer_models) {
            let mut view = view.slice(rig.padding..).unwrap();
            let declares = rng.bool();
            (0..2).for_each(|_| use_view(rng, view.reborrow(), model, pending, declares));
        }
        images.into_iter().zip(texture_models).for_each(|(image, model)| use_image(rng, image, model));
        match rng.u8(..8) {
            0 => std::mem::forget(mapped),
            1 => drop(mapped),
            _ => mapped.unmap().unwrap(),
        }
        operations
    }
}

/// Checks the view's contents, tries to write part of it, and sometimes declares the write with `wrote`.
fn use_view(
    rng: &mut Rng,
    view: View<u32, MapFlags, impl Backend>,
    model: &mut [u32],
    pending: &mut Pending,
    declares: bool,
) {
    let flags = view.flags();
    let read = match rng.bool() {
        true => view.to_vec().map(|found| agree(&found, model)),
        false => view.queue_read().map(|read| pending.push((read, model.to_vec()))),
    };
    match read {
        Ok(()) => {}
        Err(error) => assert_eq!(flags, MapFlags::WriteDiscard, "{error}"),
    }
    let end = if rng.bool() { model.len() } else { rng.usize(..=model.len()) };
    let start = if rng.bool() { 0 } else { rng.usize(..=end) };
    let mut part = view.slice(start..end).unwrap();
    let mut values = noise(rng, end - start);
    let outcome = match rng.u8(..4) {
        0 if flags != MapFlags::WriteDiscard => {
            let twice =
                |bits: u32| if f32::from_bits(bits).is_nan() { bits } else { (f32::from_bits(bits) * 2.0).to_bits() };
            values = model[start..end].iter().copied().map(twice).collect();
            cugl::double_exponent(part.reborrow().reinterpret().unwrap())
        }
        1 => {
            let value = rng.u32(..);
            values.fill(value);
            part.fill(value)
        }
        2 => part.queue_write(&values).map(drop),
        _ => part.copy_from_slice(&values),
    };
    let outcome = outcome.and_then(|()| if declares { part.wrote(..) } else { Ok(()) });
    assert_eq!(outcome.is_ok(), flags != MapFlags::ReadOnly, "{outcome:?}");
    if outcome.is_ok() {
        model[start..end].copy_from_slice(&values);
    }
}

fn use_image(rng: &mut Rng, mut image: ImageView<MapFlags, impl Backend>, model: &mut Model) {
    if image.flags() != MapFlags::WriteDiscard {
        agree(&image.to_vec().unwrap(), model);
    }
    if image.flags() != MapFlags::ReadOnly && rng.u8(..4) > 0 {
        let [width, height, _] = image.size();
        let origin = [width, height, 0].map(|side| if rng.bool() { 0 } else { rng.u32(..=side) });
        let size = [width - origin[0], height - origin[1], 1];
        let values = noise(rng, (size[0] * size[1]) as usize);
        match rng.bool() {
            true => image
                .copy_region_from_slice(origin, &values, cugl::Region::new([0; 3], size.map(|side| side as usize)))
                .unwrap(),
            false => image.queue_write(origin, size, &values).and_then(|_| image.wrote(origin, size)).unwrap(),
        }
        (0..).zip(values).for_each(|(at, value)| {
            model[((origin[1] + at / size[0]) * width + origin[0] + at % size[0]) as usize] = value
        });
    }
}
