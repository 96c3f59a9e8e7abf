//! Checks what an app with several windows needs: several contexts in one share group, and several backends on one
//! device.

#![allow(clippy::undocumented_unsafe_blocks)]

use cugl::resource::Kind;
use cugl::{Auto, Backend, Error, Format, RawBuffer, RawContext, ReadOnly, ReadWrite, Recording, Ring, Style, Twin};
use dev_kernels::typed::Kernels;
use glow::HasContext;

use crate::contexts::{Plain, Profile, address};
use crate::raw_gl::{self, Picture};
use crate::rig::{Rig, logged};

on_every_backend!(
    a_resource_maps_in_each_context_in_order,
    a_map_waits_for_another_contexts_long_draw,
    a_name_that_is_used_again_is_the_new_objects,
    a_context_of_another_group_is_refused,
    contexts_close_in_any_order
);
on_cpu_and!(both: two_backends_work_together_in_order);

/// Makes a backend from a `RawContext` of the current context.
fn open(rig: &Rig<Auto>) -> Auto {
    (rig.open)(&unsafe { RawContext::new(address) }.unwrap())
}

/// Creates two contexts in one share group. The second has a different profile, if there is one.
fn two_contexts(rig: &Rig<Auto>) -> [Plain; 2] {
    let first = Plain::new(rig.profile);
    let second = Plain::sharing(if rig.is_es() { Profile::Es } else { Profile::Core }, Some(&first));
    first.bind();
    [first, second]
}

fn buffer(gl: &glow::Context, values: &[u32]) -> u32 {
    let name = raw_gl::buffer(gl);
    raw_gl::buffer_data(gl, name, values);
    name
}

fn a_resource_maps_in_each_context_in_order(rig: &Rig<Auto>) {
    let (contexts, gl) = (two_contexts(rig), &rig.raw);
    let (device, name) = (open(rig), buffer(gl, &[0; 1000]));
    let kernels = Kernels::load(&device).unwrap();
    let picture = Picture::new(gl, Kind::Texture2d, Format::Rgba8, [64, 64, 1], 1);
    let opaque = Picture::stored_as(gl, glow::RGB8, Kind::Texture2d, Format::Rgba8, [2, 2, 1], 1);
    let mut words = device.share(unsafe { RawBuffer::<u32>::new(name) }).unwrap();
    let mut texture = device.share(picture.raw()).unwrap();
    let mut twin = device.share(Twin(opaque.raw())).unwrap();

    for round in 0..64u8 {
        // OpenGL writes, cugl maps and OpenGL reads, each in either context.
        let [writer, mapper, reader] = [1, 2, 4].map(|bit| &contexts[usize::from(round & bit != 0)]);
        writer.bind();
        picture.write(gl, 0, &[round; 4 * 64 * 64]);

        mapper.bind();
        let mut mapped = device.map((words.with(ReadWrite), texture.with(ReadWrite), twin.with(ReadWrite))).unwrap();
        let (mut words, mut texels, mut colors) = mapped.view();
        assert!(texels.to_vec::<[u8; 4]>().unwrap() == [[round; 4]; 64 * 64]);
        assert!(round == 0 || colors.to_vec::<[u8; 4]>().unwrap() == [[round - 1, 0, 0, 255]; 4]);
        colors.copy_from_slice(&[[round, 0, 0, 255]; 4]).unwrap();
        texels.copy_from_slice(&[[!round; 4]; 64 * 64]).unwrap();
        kernels.spin(1, 2_000_000, &mut words, round.into()).unwrap();
        mapped.unmap().unwrap();

        reader.bind();
        assert_eq!(raw_gl::read_buffer(gl, name, 0..1), [u32::from(round)], "in round {round}");
        assert!(picture.read(gl, 0) == [!round; 4 * 64 * 64]);
        assert_eq!(opaque.read(gl, 0), [round, 0, 0, 255].repeat(4));
    }
}

/// The draw takes milliseconds, and the app does nothing but change the context.
fn a_map_waits_for_another_contexts_long_draw(rig: &Rig<Auto>) {
    let (contexts, gl) = (two_contexts(rig), &rig.raw);
    let side = if unsafe { gl.get_parameter_string(glow::VENDOR) }.contains("NVIDIA") { 1024 } else { 64 };
    let picture = Picture::new(gl, Kind::Texture2d, Format::Rgba8, [side, side, 1], 1);
    let mut shared = open(rig).share(picture.raw()).unwrap();
    let corner = "void main() { gl_Position = vec4(4 * (gl_VertexID & 1) - 1, 2 * (gl_VertexID & 2) - 1, 0, 1); }";
    let slow = "uniform float shade; out vec4 color;
        void main() { float x = gl_FragCoord.x; for (int i = 0; i < 4000; ++i) x = sin(x) + 1.0; \
        color = vec4(min(x, shade)); }";
    for (shade, (drawer, mapper)) in (1..).zip([(0, 1), (1, 0)].repeat(3)) {
        contexts[drawer].bind();
        unsafe {
            let program = gl.create_program().unwrap();
            for (stage, source) in [(glow::VERTEX_SHADER, corner), (glow::FRAGMENT_SHADER, slow)] {
                let shader = gl.create_shader(stage).unwrap();
                gl.shader_source(shader, &rig.glsl(source));
                gl.compile_shader(shader);
                gl.attach_shader(program, shader);
            }
            gl.link_program(program);
            gl.use_program(Some(program));
            gl.uniform_1_f32(gl.get_uniform_location(program, "shade").as_ref(), f32::from(shade) / 255.0);
            gl.bind_vertex_array(gl.create_vertex_array().ok());
            gl.bind_framebuffer(glow::FRAMEBUFFER, gl.create_framebuffer().ok());
            call!(glFramebufferTexture2D(
                glow::FRAMEBUFFER,
                glow::COLOR_ATTACHMENT0,
                glow::TEXTURE_2D,
                picture.name,
                0
            ));
            gl.viewport(0, 0, side as i32, side as i32);
            gl.draw_arrays(glow::TRIANGLES, 0, 3);
        }
        contexts[mapper].bind();
        let texels = shared.map(ReadOnly).unwrap().view().to_vec::<[u8; 4]>().unwrap();
        assert_eq!(texels.iter().filter(|&&texel| texel != [shade; 4]).count(), 0, "drawn in context {drawer}");
    }
    drop(shared);
}

/// The second context still has the old texture bound, under that name.
fn a_name_that_is_used_again_is_the_new_objects(rig: &Rig<Auto>) {
    let (contexts, gl) = (two_contexts(rig), &rig.raw);
    let device = open(rig);
    let make = || Picture::new(gl, Kind::Cubemap, Format::R8, [1, 1, 6], 1);
    let old = make();
    contexts[1].bind();
    unsafe { call!(glBindTexture(glow::TEXTURE_CUBE_MAP, old.name)) };
    contexts[0].bind();
    old.delete(gl);
    let new = make();
    let mut shared = device.share(new.raw()).unwrap();
    contexts[1].bind();
    shared.map(ReadWrite).unwrap().view().copy_from_slice(&[7u8; 6]).unwrap();
    contexts[0].bind();
    assert_eq!(new.read(gl, 0), [7; 6]);
    drop((shared, device));
}

fn a_context_of_another_group_is_refused(rig: &Rig<Auto>) {
    let (ours, gl) = (Plain::new(rig.profile), &rig.raw);
    let name = buffer(gl, &[1]);
    let mut shared = open(rig).share(unsafe { RawBuffer::<u32>::new(name) }).unwrap();

    // This context has created the same objects, so they have the same names.
    let _stranger = Plain::new(rig.profile);
    assert_eq!(buffer(gl, &[2]), name);
    let theirs = open(rig);
    assert_fails!(shared.map(ReadWrite), Error::WrongContext { .. }, "shares with it");
    assert_eq!((raw_gl::read_buffer(gl, name, 0..1), unsafe { gl.get_error() }), (vec![2], glow::NO_ERROR));
    drop(theirs);

    ours.bind();
    assert_eq!(shared.map(ReadOnly).unwrap().view().to_vec().unwrap(), [1]);
    drop(shared);
}

fn contexts_close_in_any_order(rig: &Rig<Auto>) {
    let gl = &rig.raw;
    let count_objects = || {
        let names = || (1..200).map(|name| std::num::NonZeroU32::new(name).unwrap());
        let textures = names().filter(|&name| unsafe { gl.is_texture(glow::NativeTexture(name)) }).count();
        let buffers = names().filter(|&name| unsafe { gl.is_buffer(glow::NativeBuffer(name)) }).count();
        let shaders = names()
            .filter(|&it| unsafe { gl.is_shader(glow::NativeShader(it)) || gl.is_program(glow::NativeProgram(it)) });
        [textures, buffers, shaders.count()]
    };
    for closed in [0, 1] {
        let mut contexts = Vec::from(two_contexts(rig));
        let name = buffer(gl, &[1]);
        let depths = Picture::stored_as(gl, glow::DEPTH_COMPONENT32F, Kind::Texture2d, Format::R32F, [1; 3], 1);
        let (before, device) = (count_objects(), open(rig));
        let mut words = device.share(unsafe { RawBuffer::<u32>::new(name) }).unwrap();
        let mut twin = device.share(Twin(depths.raw())).unwrap();
        let complaints = logged(|| {
            contexts[closed].bind();
            words.map(ReadWrite).unwrap().view().fill(2).unwrap();
            twin.map(ReadWrite).unwrap().view().copy_from_slice(&[0.25f32]).unwrap();
            drop(contexts.remove(closed));

            contexts[0].bind();
            assert_eq!(twin.map(ReadOnly).unwrap().view().to_vec::<f32>().unwrap(), [0.25]);
            let mut mapped = words.map(ReadWrite).unwrap();
            assert_eq!(mapped.view().to_vec().unwrap(), [2]);
            mapped.view().fill(3).unwrap();
            mapped.unmap().unwrap();
            drop((words, twin, device));
        });
        assert_eq!((raw_gl::read_buffer(gl, name, 0..1), count_objects(), complaints), (vec![3], before, vec![]));
    }
}

fn two_backends_work_together_in_order(rig: &Rig<Auto>) {
    let ours = &rig.device;
    let window = crate::contexts::Gl::new(rig.profile);
    let theirs = (rig.open)(&window);
    let kernels = Kernels::load(ours).unwrap();
    let mut here = ours.array::<u32>(1).unwrap();
    let mut there = theirs.buffer_zeroed::<u32>(1).unwrap();
    let mut picture = ours.texture::<glium::Texture2d>(Format::Rgba8, (1, 1)).unwrap();
    let (mut producer, _ring) = Ring::<_, (), _>::newest(ours.buffer_zeroed::<u32>(1).unwrap()).unwrap();
    let slowly = |view: &mut cugl::View<u32, ReadWrite>, value| kernels.spin(1, 4_000_000, view, value).unwrap();
    for round in 1..10 {
        let mut mapped = there.map(ReadWrite).unwrap();
        let mut slot = producer.begin().unwrap();
        let mut image = picture.map(ReadWrite).unwrap();
        let mut far = mapped.view();
        // The copy waits for the other's earlier work, and the other's later work for the copy.
        slowly(&mut far, round);
        here.view().copy_from(&far).unwrap();
        assert_eq!(here.view().to_vec().unwrap(), [round]);
        slowly(&mut here.view(), 0);
        here.view().copy_from(&far).unwrap();
        far.fill(100).unwrap();
        assert_eq!(here.view().to_vec().unwrap(), [round]);

        slowly(&mut far, 10 * round);
        slowly(&mut slot.view(), 7);
        kernels.axpy_u32(1, 2, &far, &mut slot.view()).unwrap();
        cugl::algorithms::sum(&slot.view(), &mut far).unwrap();
        far.show([1, 1], &mut image.view(), &Style::new().range(0.0, 255.0)).unwrap();
        assert_eq!(image.view().to_vec::<[u8; 4]>().unwrap()[0][0], 20 * round as u8 + 7);
        kernels.number_Flat([1, 1], &mut image.view()).unwrap();
        image.view().copy_to(&mut far.reinterpret::<[u8; 4]>().unwrap()).unwrap();
    }
    let far = theirs.array::<u32>(1).unwrap();
    assert_fails!(
        Recording::new(here.view(), |mut here| cugl::algorithms::sum(&far, &mut here)),
        Error::DifferentBackends { .. }
    );
    if ours.cuda().is_some() {
        let mut on_host = Auto::from(cugl::Cpu::new(&rig.gl).unwrap()).array::<u32>(1).unwrap();
        assert_fails!(here.view().copy_from(&on_host.view()), Error::DifferentBackends { .. });
        assert_fails!(kernels.spin(1, 0, &mut on_host, 0), Error::DifferentBackends { .. });
    }
}
