//! Checks `List`: kernels that push to one, its overflow errors, and indirect draws whose count stays on the device.

#![allow(clippy::undocumented_unsafe_blocks)]

use cugl::algorithms::{draw_command, instanced_draw_command, sort, sum};
use cugl::{Auto, Backend, Error, List, MapFlags, ReadWrite, Recording, WriteDiscard};
use dev_kernels::lists::Kernels;
use glium::index::{DrawCommandsIndicesBuffer, DrawCommandsNoIndicesBuffer, IndicesSource, PrimitiveType};
use glium::vertex::{EmptyVertexAttributes, MultiVerticesSource};
use glium::{Program, Surface, Texture2d, uniforms::EmptyUniforms};

use super::{array, read};
use crate::rig::{Rig, Vertex};

on_cpu_and!(both: a_pushed_list_is_drawn_and_grown, a_replay_pushes_to_other_lists);

on_cpu_and!(direct: wrong_lists_are_refused);

without_gl!(
    a_count_sizes_what_follows,
    pushes_stay_together_and_within_the_capacity,
    wanted_covers_every_launch,
    a_kernel_reports_a_count_above_the_capacity,
);

fn a_count_sizes_what_follows(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let mut thirds = List(array(device, &[7u32; 20_000]), array(device, &[0]));
    let mut total = array(device, &[0]);
    let mut doubled = List(array(device, &[7u32; 10_002]), array(device, &[2]));
    kernels.push_multiples(30_000, &mut thirds, 30_000, 3).unwrap();
    kernels.push_doubled(thirds.capacity(), &thirds, &mut doubled).unwrap();
    sort(&mut thirds).unwrap();
    sum(&doubled, &mut total).unwrap();
    assert!(read(&mut thirds.0).into_iter().eq((0..30_000).step_by(3).chain([7; 10_000])));
    assert_eq!(
        [read(&mut thirds.1), read(&mut doubled.1), read(&mut total)],
        [[10_000], [10_002], [14 + 3 * 9999 * 10_000]]
    );
}

fn pushes_stay_together_and_within_the_capacity(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let mut words = array(device, &[u32::MAX; 1010]);
    let mut count = array(device, &[0u32]);
    kernels.push_threes(512, &mut List(words.view().slice(..1000).unwrap(), &mut count)).unwrap();
    assert_fails!(
        device.synchronize(),
        Error::Overflow { wanted: 1536, capacity: 1000, .. },
        "`push_threes`",
        "`corners`"
    );
    let found = read(&mut words);
    assert!(
        found[..1000].chunks(3).all(|three| three[0] % 3 == 0 && three.iter().zip(three[0]..).all(|(a, b)| *a == b))
    );
    assert_eq!((&found[1000..], read(&mut count)[0]), (&[u32::MAX; 10][..], 1000));

    // A count that is about to wrap round still writes nothing.
    count.view().fill(1 << 31).unwrap();
    kernels.push_threes(512, &mut List(&mut words, &mut count)).unwrap();
    assert_fails!(device.synchronize(), Error::Overflow { wanted: 0x8000_0000.., capacity: 1010, .. });
    assert_eq!(read(&mut words), found);

    for capacity in [100, 0] {
        let mut few = List(device.array::<u32>(capacity).unwrap(), array(device, &[0]));
        let mut accepted = array(device, &[0u32]);
        kernels.offer(4096, &mut few, &mut accepted).unwrap();
        device.synchronize().unwrap();
        assert_eq!([read(&mut few.1), read(&mut accepted)], [[capacity as u32]; 2]);
    }
}

/// An app that pushes to one list in many launches must learn in one frame what all of them need.
fn wanted_covers_every_launch(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let new_list = || List(device.array::<u32>(1000).unwrap(), array(device, &[0u32]));
    let (mut first, mut second) = (new_list(), new_list());
    // Frames that each start from an empty list do not add up, and neither do two lists that take turns.
    for _ in 0..3 {
        first.1.view().fill(0).unwrap();
        second.1.view().fill(0).unwrap();
        for _ in 0..20 {
            kernels.push_multiples(1000, &mut first, 1000, 1).unwrap();
            kernels.push_multiples(1000, &mut second, 1000, 2).unwrap();
        }
    }
    assert_fails!(device.synchronize(), Error::Overflow { wanted: 20_000, capacity: 1000, .. });
    assert_eq!([read(&mut first.1), read(&mut second.1)], [[1000], [1000]]);

    // The number of elements lost so far carries over to another kernel, and into a replay.
    kernels.push_doubled(1000, &first, &mut second).unwrap();
    assert_fails!(device.synchronize(), Error::Overflow { wanted: 11_000, .. }, "`push_doubled`");
    let mut recording = Recording::new((first.0.view(), first.1.view()), |(elements, count)| {
        kernels.push_multiples(7, &mut List(elements, count), 7, 1)
    })
    .unwrap();
    recording.replay((second.0.view(), second.1.view())).unwrap();
    assert_fails!(device.synchronize(), Error::Overflow { wanted: 11_007, .. });

    // A list that has grown starts afresh from what it holds.
    first.0.resize(1500).unwrap();
    kernels.push_multiples(600, &mut first, 600, 1).unwrap();
    assert_fails!(device.synchronize(), Error::Overflow { wanted: 1600, capacity: 1500, .. });
}

/// The count may have come from a scan, and the kernel only reads the list.
fn a_kernel_reports_a_count_above_the_capacity(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let mut words = array(device, &[1u32; 16]);
    let mut count = array(device, &[10u32]);
    let mut doubled = List(array(device, &[0u32; 16]), array(device, &[0]));
    kernels.push_doubled(16, &List(words.view().slice(..4).unwrap(), &count), &mut doubled).unwrap();
    assert_fails!(device.synchronize(), Error::Overflow { wanted: 10, capacity: 4, .. }, "`from`");
    assert_eq!([read(&mut count), read(&mut doubled.1)], [[10], [4]]);
}

fn wrong_lists_are_refused(rig: &Rig<Auto>) {
    let device = &rig.device;
    let kernels = Kernels::load(&rig.device).unwrap();
    let mut words = array(device, &[0u32; 9]);
    let mut buffer = device.buffer_zeroed::<u32>(1).unwrap();
    let mut push = |count| kernels.push_threes(1, &mut List(&mut words, count));
    assert_fails!(push(array(device, &[0, 0])), Error::SizeMismatch { .. });
    assert_fails!(push(array(&(rig.open)(&rig.gl), &[0])), Error::DifferentBackends { .. });
    for flags in [MapFlags::ReadOnly, MapFlags::WriteDiscard] {
        let mut count = buffer.map(flags).unwrap();
        assert_fails!(kernels.push_threes(1, &mut List(&mut words, count.view())), Error::Access { .. });
    }
    assert_eq!(read(&mut words), [0; 9]);

    cugl::kernels! {
        struct Right { fn push_doubled(from: &List<u32>, to: &mut List<u32>); }
        struct AsSlice { fn push_threes(corners: &mut [u32]); }
        struct AsFloats { fn push_threes(corners: &mut List<f32>); }
        struct AsInput { fn push_threes(corners: &List<u32>); }
    }
    let bare = Vec::from_iter(dev_kernels::LISTS.lines().filter(|line| !line.starts_with("//"))).join("\n");
    for ptx in [dev_kernels::LISTS, &bare] {
        Right::check(ptx).unwrap();
        for outcome in [AsSlice::check(ptx), AsFloats::check(ptx), AsInput::check(ptx)] {
            assert_fails!(outcome, Error::KernelMismatch { .. }, "cugl::List<unsigned");
        }
    }
}

/// Draws points into a row of eight pixels, and says how many were hit.
fn hits<'a>(rig: &Rig<Auto>, points: impl MultiVerticesSource<'a>, commands: IndicesSource) -> usize {
    let vertex = "#version 330\nin vec2 position; void main() { gl_Position = vec4(position.x / 4 - 0.875, 0, 0, 1); }";
    let program = Program::from_source(&rig.gl, vertex, "#version 330\nout vec4 c; void main() { c = vec4(1); }", None);
    let target = Texture2d::empty(&rig.gl, 8, 1).unwrap();
    target.as_surface().clear_color(0.0, 0.0, 0.0, 0.0);
    target.as_surface().draw(points, commands, &program.unwrap(), &EmptyUniforms, &Default::default()).unwrap();
    target.read::<Vec<Vec<(u8, u8, u8, u8)>>>()[0].iter().filter(|pixel| pixel.0 > 0).count()
}

fn a_pushed_list_is_drawn_and_grown(rig: &Rig<Auto>) {
    let device = &rig.device;
    let kernels = Kernels::load(&rig.device).unwrap();
    let mut points = device.vertex_buffer::<Vertex>(4).unwrap();
    let mut count = array(device, &[0u32]);
    let mut command = device.share(DrawCommandsNoIndicesBuffer::empty(&rig.gl, 1).unwrap()).unwrap();
    let mut seen = Vec::new();
    for wanted in [3, 0, 6, 7, 7, 2] {
        let mut frame = || {
            let mut mapped = device.map((points.with(WriteDiscard), command.with(WriteDiscard)))?;
            let (points, mut command) = mapped.view();
            count.view().fill(0)?;
            let mut list = List(points.reinterpret()?, &mut count);
            kernels.push_points(wanted, &mut list, wanted)?;
            draw_command(&list, &mut command)
        };
        seen.push(match frame() {
            Ok(()) => Ok(hits(rig, points.gl(), command.gl().with_primitive_type(PrimitiveType::Points))),
            Err(Error::Overflow { wanted, capacity, .. }) => {
                points.resize(8).map(|()| Err((wanted, capacity))).unwrap()
            }
            Err(error) => panic!("{error}"),
        });
    }
    assert_eq!(seen, [Ok(3), Ok(0), Ok(4), Err((6, 4)), Ok(7), Ok(2)]);

    let row = Vec::from_iter((0..8u8).map(|x| Vertex { position: [x.into(), 0.0] }));
    let row = glium::VertexBuffer::new(&rig.gl, &row).unwrap();
    let mut indices = device.index_buffer::<u32>(PrimitiveType::Points, 8).unwrap();
    let mut indexed = device.share(DrawCommandsIndicesBuffer::empty(&rig.gl, 1).unwrap()).unwrap();
    let mut mapped =
        device.map((indices.with(ReadWrite), indexed.with(WriteDiscard), command.with(WriteDiscard))).unwrap();
    let (elements, mut by_index, mut by_instance) = mapped.view();
    let mut list = List(elements, array(device, &[0]));
    kernels.push_multiples(8, &mut list, 8, 3).unwrap();
    draw_command(&list, &mut by_index).unwrap();
    instanced_draw_command(&list, 1, &mut by_instance).unwrap();
    drop(list);
    mapped.unmap().unwrap();
    assert_eq!(hits(rig, &row, indexed.gl().with_index_buffer(indices.gl())), 3);
    let instances = (EmptyVertexAttributes { len: 1 }, row.per_instance().unwrap());
    assert_eq!(hits(rig, instances, command.gl().with_primitive_type(PrimitiveType::Points)), 3);
}

fn a_replay_pushes_to_other_lists(rig: &Rig<Auto>) {
    let device = &rig.device;
    let kernels = Kernels::load(&rig.device).unwrap();
    let make = || (device.buffer_zeroed::<u32>(5).unwrap(), device.buffer_zeroed::<u32>(1).unwrap());
    let (mut first, mut second) = (make(), make());
    let mut mapped = device.map((first.0.with(ReadWrite), first.1.with(ReadWrite))).unwrap();
    let mut recording = Recording::new(mapped.view(), |(elements, count)| {
        let mut list = List(elements, count);
        list.1.fill(0)?;
        kernels.push_multiples(100, &mut list, 0, 2)?;
        sort(&mut list)
    })
    .unwrap();
    mapped.unmap().unwrap();

    let mut replay = |below: u32| {
        recording.set("below", below).unwrap();
        let mut mapped = device.map((second.0.with(ReadWrite), second.1.with(ReadWrite))).unwrap();
        recording.replay(mapped.view()).unwrap();
        mapped.unmap().unwrap();
        (second.0.gl().read().unwrap(), second.1.gl().read().unwrap()[0])
    };
    assert_eq!(replay(7), (vec![0, 2, 4, 6, 0], 4));
    assert_eq!(replay(100).1, 5);
    assert_fails!(device.synchronize(), Error::Overflow { wanted: 50, capacity: 5, .. });
    assert_eq!((first.0.gl().read().unwrap(), first.1.gl().read().unwrap()), (vec![0; 5], vec![0]));
}
