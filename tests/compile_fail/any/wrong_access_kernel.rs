use cugl::{ArrayLayout, Cpu, ImageView, ReadOnly, Shared, Style, View, WriteDiscard, double_exponent};
use glium::buffer::Buffer;

fn double(mut buffer: Shared<Buffer<[f32]>, Cpu>) {
    let _ = double_exponent(buffer.map(ReadOnly).unwrap().view());
    let _ = double_exponent(buffer.map(WriteDiscard).unwrap().view());
}

fn show_backwards(array: View<'_, f32, WriteDiscard, Cpu>, mut image: ImageView<'_, ReadOnly, Cpu>, style: Style) {
    let _ = array.show(ArrayLayout::planar(1, 1, 1), &mut image, &style);
}

fn main() {}
