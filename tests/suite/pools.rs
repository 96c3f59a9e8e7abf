//! Checks `Pool`, which keeps many arrays in one buffer, and the buffers that a backend creates.

use cugl::{Backend, Error, MapFlags, Natives, Pool, ReadOnly, ReadWrite};
use glium::index::{NoIndices, PrimitiveType};
use glium::{Surface, Texture2d, uniforms::EmptyUniforms};

use crate::rig::{Contents, Rig, Vertex};

on_every_backend!(
    arrays_are_aligned_disjoint_and_drawn,
    a_pool_stays_small_and_moves_little,
    mistakes_lose_nothing,
    a_pool_copies_only_what_it_changed,
    the_backends_own_buffers_can_be_drawn,
);

/// Draws points into a row of four pixels, and says which were hit.
fn hit<'a>(
    rig: &Rig<impl Backend>,
    points: impl glium::vertex::MultiVerticesSource<'a>,
    indices: impl Into<glium::index::IndicesSource<'a>>,
) -> Vec<bool> {
    let vertex =
        "in vec2 position; void main() { gl_Position = vec4(position.x / 2.0 - 0.75, 0, 0, 1); gl_PointSize = 1.0; }";
    let program = rig.program(vertex, "out vec4 c; void main() { c = vec4(1); }");
    let target = Texture2d::empty(&rig.gl, 4, 1).unwrap();
    target.as_surface().clear_color(0.0, 0.0, 0.0, 0.0);
    target.as_surface().draw(points, indices, &program, &EmptyUniforms, &Default::default()).unwrap();
    target.read::<Vec<Vec<(u8, u8, u8, u8)>>>()[0].iter().map(|pixel| pixel.0 > 0).collect()
}

fn at(pixel: u8) -> Vertex {
    Vertex { position: [pixel.into(), 0.0] }
}

fn arrays_are_aligned_disjoint_and_drawn(rig: &Rig<impl Backend>) {
    let mut pool = Pool::new(rig.device.vertex_buffer::<Vertex>(rig.padding).unwrap());
    let [first, gone, last] = [1, 0, 0].map(|pixel| pool.insert(&[at(pixel)]).unwrap());
    pool.append(first, &[at(1), at(2)]).unwrap();
    pool.remove(gone).unwrap();

    let mut other = rig.device.buffer_zeroed::<u8>(1).unwrap();
    let mut mapped = rig.device.map((pool.with(ReadWrite), other.with(ReadOnly))).unwrap();
    let mut arrays = mapped.view().0;
    let [from, mut to] = arrays.get_disjoint_mut([first, last]).unwrap();
    to.copy_from(&from.slice(2..).unwrap()).unwrap();
    arrays.get_mut(first, 2..).unwrap().fill(at(3)).unwrap();
    for (_, array) in arrays.iter_mut() {
        let address = match cugl::native(array).unwrap() {
            Natives::Cpu(view) => view.as_slice().unwrap().as_ptr().addr() as u64,
            Natives::Cuda(view) => view.address(),
        };
        assert_eq!(address % 16, 0);
    }
    mapped.unmap().unwrap();

    let one = pool.gl().slice(pool.range(last).unwrap()).unwrap();
    assert_eq!(hit(rig, one, NoIndices(PrimitiveType::Points)), [false, false, true, false]);
    if !rig.has_draw_commands() {
        return assert_fails!(pool.draw_commands(), Error::InvalidArgument { .. }, "no draw commands", "ranges");
    }
    let commands = pool.draw_commands().unwrap();
    assert_eq!(hit(rig, pool.gl(), commands.with_primitive_type(PrimitiveType::Points)), [false, true, true, true]);
}

fn a_pool_stays_small_and_moves_little(rig: &Rig<impl Backend>) {
    for count in [1, 40] {
        let mut pool = Pool::new(rig.device.buffer_zeroed::<[u8; 12]>(0).unwrap());
        let rng = &mut fastrand::Rng::with_seed(8);
        let ids: Vec<_> = (0..count).map(|_| pool.insert(&[[0; 12]; 100]).unwrap()).collect();
        let (mut live, mut moved) = (100 * count, 0);
        for _ in 0..3000 {
            let (id, len) = (*rng.choice(&ids).unwrap(), rng.usize(..40));
            let (was, capacity) = (pool.range(id).unwrap(), pool.info().bytes);
            pool.append(id, &vec![[1; 12]; len]).unwrap();
            moved += if pool.info().bytes != capacity {
                live
            } else {
                was.len() * usize::from(pool.range(id).unwrap().start != was.start)
            };
            live += len;
            assert!(pool.info().bytes as f64 <= 2.1 * 12.0 * live as f64, "{} for {live}", pool.info().bytes);
        }
        // Without geometric growth, each element would move a thousand times.
        assert!(moved < 12 * live, "{moved} of {live}");
        ids.iter().skip(1).step_by(2).for_each(|&id| pool.remove(id).unwrap());
        pool.compact().unwrap();
        let live: usize = pool.ranges().map(|(_, range)| range.len()).sum();
        assert!(pool.info().bytes as f64 <= 1.1 * 12.0 * live as f64);
    }
}

fn mistakes_lose_nothing(rig: &Rig<impl Backend>) {
    let [mut pool, mut other] = [(); 2].map(|()| Pool::new(rig.device.buffer_zeroed::<u32>(4).unwrap()));
    let stale = pool.insert(&[1]).unwrap();
    let foreign = other.insert(&[2]).unwrap();
    pool.remove(stale).unwrap();
    let id = pool.insert(&[3]).unwrap();
    for wrong in [stale, foreign] {
        assert_fails!(pool.range(wrong), Error::NoSuchArray);
        assert_fails!(pool.resize(wrong, 1), Error::NoSuchArray);
        assert_fails!(pool.remove(wrong), Error::NoSuchArray);
        assert_fails!(pool.map(ReadOnly).unwrap().view().get(wrong), Error::NoSuchArray);
    }
    // These are refused from their sizes, before anything is allocated.
    assert_fails!(pool.resize(id, 1 << 29), Error::TooLarge { .. });
    assert_fails!(pool.resize(id, usize::MAX), Error::InvalidLayout { .. });

    assert_fails!(
        pool.map(ReadWrite).unwrap().view().get_disjoint_mut([id, id]),
        Error::InvalidArgument { .. },
        "twice"
    );
    assert_fails!(pool.map(ReadWrite).unwrap().view().get_mut(id, ..2), Error::OutOfBounds { len: 1, .. });
    assert_fails!(pool.map(MapFlags::ReadOnly).unwrap().view().get_mut(id, ..), Error::Access { .. });
    std::mem::forget(pool.map(ReadWrite).unwrap());
    pool.append(id, &[4]).unwrap();
    assert_eq!(pool.map(ReadOnly).unwrap().view().get(id).unwrap().to_vec().unwrap(), [3, 4]);
    assert_fails!(pool.map(MapFlags::WriteDiscard).unwrap().view().get(id), Error::Access { .. });
}

/// Writes through OpenGL despite `set_gl_writes(false)`, to see what is copied. That write must be neither fetched nor
/// overwritten.
fn a_pool_copies_only_what_it_changed(rig: &Rig<impl Backend>) {
    let mut pool = Pool::new(rig.device.buffer_zeroed::<u32>(64).unwrap());
    let [watched, other] = [1, 2].map(|word| pool.insert(&[word]).unwrap());
    pool.set_gl_writes(false);
    drop(pool.map(ReadOnly).unwrap());
    let word = pool.range(watched).unwrap();
    pool.gl().slice(word.clone()).unwrap().write(&[9]);

    pool.append(other, &[3, 4, 5, 6]).unwrap();
    let mut mapped = pool.map(ReadWrite).unwrap();
    let mut arrays = mapped.view();
    assert_eq!(arrays.get(watched).unwrap().to_vec().unwrap(), [if rig.copies { 1 } else { 9 }]);
    assert_eq!(arrays.get(other).unwrap().to_vec().unwrap(), [2, 3, 4, 5, 6]);
    arrays.get_mut(other, ..1).unwrap().fill(7).unwrap();
    mapped.unmap().unwrap();
    assert_eq!(pool.gl().slice(word).unwrap().contents(), [9]);
    assert_eq!(pool.gl().slice(pool.range(other).unwrap()).unwrap().contents(), [7, 3, 4, 5, 6]);

    pool.map(ReadWrite).unwrap().view().whole_mut().unwrap().fill(8).unwrap();
    assert_eq!(pool.gl().contents(), [8; 64]);
}

fn the_backends_own_buffers_can_be_drawn(rig: &Rig<impl Backend>) {
    let mut points = rig.device.vertex_buffer::<Vertex>(2 + rig.padding).unwrap();
    let mut indices = rig.device.index_buffer::<u16>(PrimitiveType::Points, 2).unwrap();
    assert_eq!(hit(rig, points.gl(), indices.gl()), [true, false, false, false]);
    for with_indices in [false, true] {
        let mut mapped =
            rig.device.map((points.with(ReadWrite), with_indices.then(|| indices.with(ReadWrite)))).unwrap();
        let (view, maybe) = mapped.view();
        view.slice(..2).unwrap().copy_from_slice(&[at(2), at(3)]).unwrap();
        maybe.into_iter().for_each(|mut view| view.copy_from_slice(&[0, 1]).unwrap());
        mapped.unmap().unwrap();
        assert_eq!(hit(rig, points.gl(), indices.gl()), [false, false, true, with_indices]);
    }
}
