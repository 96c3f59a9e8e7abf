use cugl::{Backend, Cpu, ReadOnly, ReadWrite, Shared};
use glium::buffer::Buffer;

fn with_two_guards(mut buffer: Shared<Buffer<[f32]>, Cpu>) {
    let _first = buffer.map(ReadOnly).unwrap();
    let _second = buffer.map(ReadOnly).unwrap();
}

fn in_one_batch(cpu: Cpu, mut buffer: Shared<Buffer<[f32]>, Cpu>) {
    let _mapped = cpu.map((buffer.with(ReadOnly), buffer.with(ReadWrite))).unwrap();
}

fn main() {}
