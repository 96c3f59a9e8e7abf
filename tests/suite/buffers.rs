//! Checks that each of glium's buffer types can be shared, drawn from and resized.

use cugl::resource::{Kind, Resizable};
use cugl::{Backend, Error, Format, MapFlags, ReadOnly, ReadWrite, WriteDiscard};
use glium::buffer::{Buffer, BufferMode, BufferType};
use glium::index::{DrawCommandsIndicesBuffer, DrawCommandsNoIndicesBuffer, PrimitiveType::Points};
use glium::uniforms::{EmptyUniforms, UniformBuffer};
use glium::{GlObject, IndexBuffer, Surface, Texture2d, VertexBuffer, pixel_buffer::PixelBuffer};

use crate::raw_gl;
use crate::rig::{Contents, Rig, Vertex};

on_every_backend!(
    every_buffer_type_round_trips,
    every_storage_mode_keeps_its_contents,
    large_buffers_arrive_whole,
    gl_draws_what_the_backend_wrote,
    resizing_keeps_and_zeroes,
    a_resize_keeps_the_buffers_mode,
    a_failed_resize_leaves_the_buffer_whole,
    resources_describe_themselves,
    what_is_declared_is_all_that_is_sent,
    nothing_is_fetched_that_gl_never_writes,
);

// On ES glium has no storage blocks, transform feedback or persistent buffers.
on_every_backend!(
    desktop:
    the_backend_sees_what_a_shader_wrote,
    transform_feedback_reaches_the_backend,
    a_refused_object_comes_back_and_sharing_goes_on,
);

/// Writes `value` through the backend, resizes, and expects `read` to see it through glium.
fn round_trip<T, G>(rig: &Rig<impl Backend>, buffer: G, value: T, read: impl Fn(&G) -> Vec<T>)
where
    T: bytemuck::Pod + PartialEq + std::fmt::Debug,
    G: Resizable<Content = [T], Size = usize>,
{
    let mut shared = rig.device.share(buffer).unwrap();
    shared.map(WriteDiscard).unwrap().view().fill(value).unwrap();
    assert_eq!(read(shared.gl()), [value; 2]);
    shared.resize(3).unwrap();
    assert_eq!(shared.map(ReadOnly).unwrap().view().to_vec().unwrap(), [value, value, T::zeroed()]);
    assert_eq!(read(&shared.into_gl()), [value, value, T::zeroed()]);
}

fn every_buffer_type_round_trips(rig: &Rig<impl Backend>) {
    let gl = &rig.gl;
    let plain = Buffer::empty_array(gl, BufferType::CopyReadBuffer, 2, BufferMode::Default).unwrap();
    round_trip(rig, plain, 7u64, |it| it.contents());
    round_trip(rig, VertexBuffer::empty(gl, 2).unwrap(), Vertex { position: [1.0, 2.0] }, |it| it.contents());
    round_trip(rig, IndexBuffer::empty(gl, Points, 2).unwrap(), 0x0102u16, |it| it.contents());
    round_trip(rig, UniformBuffer::<[f32]>::empty_unsized(gl, 8).unwrap(), 1.5, |it| it.contents());
    let pixels = PixelBuffer::<(u8, u8, u8)>::new_empty(gl, 2);
    round_trip(rig, pixels, [1, 2, 3], |it| it.contents().into_iter().map(Into::into).collect());
    if rig.has_draw_commands() {
        round_trip(rig, DrawCommandsNoIndicesBuffer::empty(gl, 2).unwrap(), [1, 2, 3, 4], |it| {
            it.contents().iter().map(|c| [c.count, c.instance_count, c.first_index, c.base_instance]).collect()
        });
        round_trip(rig, DrawCommandsIndicesBuffer::empty(gl, 2).unwrap(), [1, 2, 3, 4, 5], |it| {
            let commands = it.contents();
            commands
                .iter()
                .map(|c| [c.count, c.instance_count, c.first_index, c.base_vertex, c.base_instance])
                .collect()
        });
    }

    let mut block = rig.device.share(UniformBuffer::new(gl, [1u32, 2]).unwrap()).unwrap();
    block.map(ReadWrite).unwrap().view().reinterpret::<u32>().unwrap().slice(1..).unwrap().fill(9).unwrap();
    assert_eq!(
        crate::raw_gl::read_bytes(&rig.raw, glium::GlObject::get_id(block.gl()), 0..8),
        bytemuck::bytes_of(&[1u32, 9])
    );
}

fn every_storage_mode_keeps_its_contents(rig: &Rig<impl Backend>) {
    for mode in [BufferMode::Default, BufferMode::Dynamic, BufferMode::Immutable] {
        for len in [3, 700_001] {
            let mut values: Vec<u32> = (0..len).collect();
            let mut shared =
                rig.device.share(Buffer::new(&rig.gl, &values[..], BufferType::ArrayBuffer, mode).unwrap()).unwrap();
            shared.map(ReadWrite).unwrap().view().slice(1..2).unwrap().fill(77).unwrap();
            values[1] = 77;
            assert!(shared.gl().contents() == values, "{mode:?} {len}");
            if mode != BufferMode::Immutable {
                assert!(raw_gl::read_buffer(&rig.raw, shared.info().name, 0..values.len()) == values, "{mode:?} {len}");
            }

            values.reverse();
            shared.gl().write(&values);
            assert!(shared.map(ReadOnly).unwrap().view().to_vec().unwrap() == values, "{mode:?} {len}");
            let again = rig.device.share(shared.into_gl()).unwrap().into_gl();
            assert!(again.contents() == values, "{mode:?} {len}");
        }
    }
}

/// The sizes lie on both sides of the threshold for CUDA storage, and include a staged copy in several parts whose last
/// part is short.
fn large_buffers_arrive_whole(rig: &Rig<impl Backend>) {
    for len in [8_294_400u32, 17_000_001] {
        let mut values: Vec<u32> = (1..=len).collect();
        let first_wrong =
            |found: Vec<u32>, values: &[u32]| found.into_iter().zip(values.to_vec()).find(|(a, b)| a != b);
        let mut buffer = rig.device.buffer_from_slice(&values).unwrap();
        let mut mapped = buffer.map(ReadWrite).unwrap();
        assert_eq!(first_wrong(mapped.view().to_vec().unwrap(), &values), None);
        values[..5_000_000].reverse();
        mapped.view().copy_from_slice(&values).unwrap();
        mapped.view().wrote(..5_000_000).unwrap();
        mapped.unmap().unwrap();
        assert_eq!(first_wrong(buffer.gl().contents(), &values), None);
    }
}

#[test]
#[should_panic = "The pixel buffer is empty"]
fn a_resized_pixel_buffer_no_longer_claims_its_pictures_size() {
    let rig = crate::rig::cpu();
    let mut pixels = rig.device.share(Texture2d::empty(&rig.gl, 8, 8).unwrap().read_to_pixel_buffer()).unwrap();
    pixels.resize(1).unwrap();
    _ = pixels.gl().read_as_texture_2d::<glium::texture::RawImage2d<u8>>();
}

fn gl_draws_what_the_backend_wrote(rig: &Rig<impl Backend>) {
    let (gl, device) = (&rig.gl, &rig.device);
    let vertex = "in vec2 position; void main() { gl_Position = vec4(position, 0, 1); gl_PointSize = 1.0; }";
    let fragment = "out vec4 color; void main() { color = vec4(1); }";
    let program = rig.program(vertex, fragment);
    let mut target = device.texture::<Texture2d>(Format::R8, (4, 1)).unwrap();
    let mut lit = |vertices: glium::vertex::VertexBufferSlice<Vertex>, indices: glium::index::IndicesSource| {
        let mut surface = target.gl().as_surface();
        surface.clear_color(0.0, 0.0, 0.0, 0.0);
        surface.draw(vertices, indices, &program, &EmptyUniforms, &Default::default()).unwrap();
        target.map(ReadOnly).unwrap().view().to_vec::<u8>().unwrap()
    };

    let mut points = device.share(VertexBuffer::<Vertex>::empty(gl, 4 + rig.padding).unwrap()).unwrap();
    let mut indices = device.share(IndexBuffer::<u32>::empty(gl, Points, 2 + rig.padding).unwrap()).unwrap();
    let mut mapped = device.map((points.with(WriteDiscard), indices.with(WriteDiscard))).unwrap();
    let (vertices, order) = mapped.view();
    for (mut part, x) in vertices.chunks(1).unwrap().zip([-0.75, -0.25, 0.25, 0.75]) {
        part.fill(Vertex { position: [x, 0.0] }).unwrap();
    }
    order.slice(..2).unwrap().copy_from_slice(&[0, 3]).unwrap();
    mapped.unmap().unwrap();

    let unindexed = || glium::index::NoIndices(Points).into();
    assert_eq!(lit(points.gl().slice(1..3).unwrap(), unindexed()), [0, 255, 255, 0]);
    assert_eq!(lit(points.gl().slice(..).unwrap(), indices.gl().slice(..2).unwrap().into()), [255, 0, 0, 255]);
    if rig.has_draw_commands() {
        let mut commands = device.share(DrawCommandsNoIndicesBuffer::empty(gl, 1).unwrap()).unwrap();
        commands.map(WriteDiscard).unwrap().view().fill([1, 1, 2, 0]).unwrap();
        assert_eq!(lit(points.gl().slice(..).unwrap(), commands.gl().with_primitive_type(Points)), [0, 0, 255, 0]);
    }
    points.resize(2 + rig.padding).unwrap();
    assert_eq!(lit(points.gl().slice(..2).unwrap(), unindexed()), [255, 255, 0, 0]);
}

fn the_backend_sees_what_a_shader_wrote(rig: &Rig<impl Backend>) {
    let source = "layout(local_size_x = 1) in; layout(std430) buffer Data { uint values[]; };
        void main() { values[gl_GlobalInvocationID.x] += gl_GlobalInvocationID.x; }";
    let shader = glium::program::ComputeShader::from_source(&rig.gl, &rig.glsl(source)).unwrap();
    let mut buffer = rig.device.buffer_zeroed::<u32>(4 + rig.padding).unwrap();
    buffer.map(WriteDiscard).unwrap().view().fill(10).unwrap();
    shader.execute(glium::uniform! { Data: buffer.gl() }, 4, 1, 1);
    assert_eq!(buffer.map(ReadOnly).unwrap().view().to_vec().unwrap()[..4], [10, 11, 12, 13]);
}

fn resizing_keeps_and_zeroes(rig: &Rig<impl Backend>) {
    let mut buffer = rig.device.buffer_from_slice(&[1u8, 2, 3]).unwrap();
    let before = buffer.info();
    buffer.resize(3).unwrap();
    buffer.resize_discard(3).unwrap();
    assert_eq!(buffer.info(), before);

    for expected in [&[1, 2, 3, 0, 0][..], &[1, 2], &[], &[0; 7]] {
        buffer.resize(expected.len()).unwrap();
        assert_eq!(buffer.gl().contents(), expected);
        assert_eq!(buffer.map(ReadWrite).unwrap().view().to_vec().unwrap(), expected);
    }
    buffer.gl().write(&[9; 7]);
    buffer.resize_discard(8).unwrap();
    assert_eq!((buffer.gl().contents(), buffer.id()), (vec![0; 8], before.id));
    assert_eq!(rig.device.resources(), [buffer.info()]);
}

fn a_failed_resize_leaves_the_buffer_whole(rig: &Rig<impl Backend>) {
    let mut buffer = rig.device.buffer_from_slice(&[1u32, 2]).unwrap();
    assert_fails!(buffer.resize(usize::MAX), Error::InvalidLayout { .. });
    assert_fails!(buffer.resize(1 << 29), Error::TooLarge { .. }, "2147483648");
    assert_fails!(rig.device.buffer_zeroed::<u8>(1 << 31), Error::TooLarge { .. });
    assert_eq!(buffer.map(ReadWrite).unwrap().view().to_vec().unwrap(), [1, 2]);
}

/// A registration fails, and the program carries on.
fn a_refused_object_comes_back_and_sharing_goes_on(rig: &Rig<impl Backend>) {
    let mut earlier = rig.device.buffer_from_slice(&[1f32]).unwrap();
    let persistent = Buffer::new(&rig.gl, &[5u32][..], BufferType::ArrayBuffer, BufferMode::Persistent).unwrap();
    let (error, persistent) = rig.device.try_share(persistent).unwrap_err();
    assert!(matches!(error, Error::MappedByGl { .. }), "{error}");
    assert_eq!(persistent.contents(), [5]);

    let mut still_mapped = Buffer::new(&rig.gl, &[5u32][..], BufferType::ArrayBuffer, BufferMode::Default).unwrap();
    std::mem::forget(still_mapped.map());
    assert_fails!(rig.device.share(still_mapped), Error::MappedByGl { .. });

    cugl::double_exponent(earlier.map(ReadWrite).unwrap().view()).unwrap();
    assert_eq!(earlier.gl().contents(), [2.0]);
    assert_eq!(rig.device.buffer_from_slice(&[3u8]).unwrap().gl().contents(), [3]);
}

fn resources_describe_themselves(rig: &Rig<impl Backend>) {
    let device = &rig.device;
    let mut first = device.buffer_zeroed::<u32>(3).unwrap();
    let twin = device.buffer_zeroed::<u32>(3).unwrap();
    let texture = device.texture_with_levels::<Texture2d>(Format::Rg8, (4, 2), 2).unwrap();
    first.set_label("positions");
    first.set_default_flags(MapFlags::ReadOnly);
    assert!(first != twin && first != texture && first.id() == first.info().id);

    let (info, name) = (first.info(), first.gl().get_id());
    assert_eq!((info.name, info.kind, info.bytes, info.mapped), (name, Kind::Buffer, 12, false));
    assert_eq!((info.default_flags, info.label.as_deref(), info.mirror), (MapFlags::ReadOnly, Some("positions"), None));
    assert_eq!(device.resources(), [info, twin.info(), texture.info()]);
    assert_eq!(device.clone().total_bytes(), 12 + 12 + 16 + 4);
    assert_eq!(device.find(Kind::Texture2d, texture.gl().get_id()), Some(texture.info()));

    let mut mapped = first.map_default().unwrap();
    assert!(device.find(Kind::Buffer, name).unwrap().mapped);
    assert_fails!(
        mapped.view().fill(1),
        Error::Access { .. },
        "\"positions\"",
        "`MapFlags::ReadOnly`",
        "with `ReadWrite`"
    );
    drop(mapped);
    drop(first);
    assert_eq!((device.find(Kind::Buffer, name), device.resources().len()), (None, 2));
}

fn a_resize_keeps_the_buffers_mode(rig: &Rig<impl Backend>) {
    let flags = |name: u32| {
        let mut flags = -1i32;
        // SAFETY: the context is current, and the flags are one value.
        unsafe { call!(glGetNamedBufferParameteriv(name, glow::BUFFER_STORAGE_FLAGS, &raw mut flags)) };
        flags
    };
    for mode in [BufferMode::Default, BufferMode::Dynamic, BufferMode::Immutable] {
        let buffer = Buffer::new(&rig.gl, &[7u32][..], BufferType::ArrayBuffer, mode).unwrap();
        let before = flags(buffer.get_id());
        let mut shared = rig.device.share(buffer).unwrap();
        for len in [2, 3].map(|len| len + rig.padding) {
            shared.resize(len).unwrap();
            assert_eq!(flags(shared.gl().get_id()), before, "{mode:?}");
        }
        assert_eq!(shared.map(ReadOnly).unwrap().view().to_vec().unwrap()[..3], [7, 0, 0]);
    }
}

fn transform_feedback_reaches_the_backend(rig: &Rig<impl Backend>) {
    use glium::program::{ProgramCreationInput::SourceCode, TransformFeedbackMode};
    let program = |varying: &str| {
        let source = SourceCode {
            vertex_shader: &rig.glsl(
                "out vec2 position; out float other;
                void main() { position = vec2(gl_VertexID, 9); other = 1.0; gl_Position = vec4(0); }",
            ),
            tessellation_control_shader: None,
            tessellation_evaluation_shader: None,
            geometry_shader: None,
            fragment_shader: &rig.glsl("void main() {}"),
            transform_feedback_varyings: Some((vec![varying.to_owned()], TransformFeedbackMode::Interleaved)),
            outputs_srgb: false,
            uses_point_size: false,
        };
        glium::Program::new(&rig.gl, source).unwrap()
    };
    let fitting = program("position");
    let target = Texture2d::empty(&rig.gl, 1, 1).unwrap();
    let mut points = rig.device.share(VertexBuffer::<Vertex>::empty(&rig.gl, 2 + rig.padding).unwrap()).unwrap();
    assert_fails!(points.transform_feedback(&program("other")), Error::TypeMismatch { .. }, "varyings");

    std::mem::forget(points.map(ReadWrite).unwrap());
    let session = points.transform_feedback(&fitting).unwrap();
    let parameters = glium::DrawParameters { transform_feedback: Some(&session), ..Default::default() };
    let two = glium::vertex::EmptyVertexAttributes { len: 2 };
    let indices = glium::index::NoIndices(Points);
    target.as_surface().draw(two, indices, &fitting, &EmptyUniforms, &parameters).unwrap();
    drop(session);
    let found = points.map(ReadOnly).unwrap().view().slice(..2).unwrap().to_vec().unwrap();
    assert_eq!(found, [[0.0, 9.0], [1.0, 9.0]].map(|position| Vertex { position }));
}

/// This applies only to writes by third-party code. cugl's own writes always reach OpenGL.
fn what_is_declared_is_all_that_is_sent(rig: &Rig<impl Backend>) {
    let mut buffer = rig.device.buffer_from_slice(&[1u32; 5]).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    crate::rig::fill_unseen(mapped.view(), 2);
    assert_fails!(mapped.view().wrote(..6), Error::OutOfBounds { .. }, "0..6", "0..5");
    mapped.view().slice(4..).unwrap().fill(3).unwrap();
    mapped.view().wrote(..3).unwrap();
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().contents(), [2, 2, 2, if rig.copies { 1 } else { 2 }, 3]);
}

fn nothing_is_fetched_that_gl_never_writes(rig: &Rig<impl Backend>) {
    let mut buffer = rig.device.buffer_from_slice(&[1u32]).unwrap();
    buffer.set_gl_writes(false);
    assert_eq!(buffer.map(ReadWrite).unwrap().view().to_vec().unwrap(), [1]);

    // Writing through OpenGL, despite `set_gl_writes(false)`, is the only way to see that no copy is made.
    buffer.gl().write(&[2]);
    assert_eq!(buffer.map(ReadOnly).unwrap().view().to_vec().unwrap(), [if rig.copies { 1 } else { 2 }]);
    buffer.set_gl_writes(false);
    assert_eq!(buffer.map(ReadOnly).unwrap().view().to_vec().unwrap(), [2]);
    buffer.resize(2).unwrap();
    assert_eq!(buffer.map(ReadOnly).unwrap().view().to_vec().unwrap(), [2, 0]);
}
