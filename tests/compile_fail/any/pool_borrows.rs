use cugl::{ArrayId, Auto, Pool, ReadWrite};
use glium::buffer::Buffer;

fn grow_while_mapped(pool: &mut Pool<Buffer<[u32]>, Auto>, id: ArrayId) -> cugl::Result<()> {
    let mapped = pool.map(ReadWrite)?;
    pool.append(id, &[1])?;
    mapped.unmap()
}

fn one_array_twice(pool: &mut Pool<Buffer<[u32]>, Auto>, id: ArrayId) -> cugl::Result<()> {
    let mut mapped = pool.map(ReadWrite)?;
    let mut arrays = mapped.view();
    arrays.get_mut(id, ..)?.copy_from(&arrays.get(id)?)
}

fn main() {}
