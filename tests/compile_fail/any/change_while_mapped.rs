use cugl::{Cpu, ReadWrite, Shared};
use glium::buffer::Buffer;

fn resize(mut buffer: Shared<Buffer<[f32]>, Cpu>) {
    let _mapped = buffer.map(ReadWrite).unwrap();
    buffer.resize(0).unwrap();
}

fn take_back(mut buffer: Shared<Buffer<[f32]>, Cpu>) {
    let _mapped = buffer.map(ReadWrite).unwrap();
    buffer.into_gl();
}

fn main() {}
