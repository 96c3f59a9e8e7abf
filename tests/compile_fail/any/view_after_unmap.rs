use cugl::{Cpu, ReadWrite, Shared};
use glium::buffer::Buffer;

fn view(mut buffer: Shared<Buffer<[f32]>, Cpu>) {
    let mut mapped = buffer.map(ReadWrite).unwrap();
    let mut view = mapped.view();
    mapped.unmap().unwrap();
    view.fill(0.0).unwrap();
}

fn slice_of_a_narrowed_view(mut buffer: Shared<Buffer<[f32]>, Cpu>) -> u32 {
    let mut mapped = buffer.map(ReadWrite).unwrap();
    let view = mapped.view().slice(1..).unwrap().reinterpret::<u32>().unwrap();
    let slice = view.as_slice().unwrap();
    mapped.unmap().unwrap();
    slice[0]
}

fn forgotten_guard(mut buffer: Shared<Buffer<[f32]>, Cpu>) {
    let mut mapped = buffer.map(ReadWrite).unwrap();
    let mut view = mapped.view();
    std::mem::forget(mapped);
    view.fill(0.0).unwrap();
}

fn main() {}
