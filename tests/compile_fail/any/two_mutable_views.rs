use cugl::{Cpu, ImageView, ReadWrite, Shared, View};
use glium::buffer::Buffer;

fn from_one_guard(mut buffer: Shared<Buffer<[f32]>, Cpu>) {
    let mut mapped = buffer.map(ReadWrite).unwrap();
    let mut first = mapped.view();
    let second = mapped.view();
    first.copy_from(&second).unwrap();
}

fn overlapping_slices(mut view: View<'_, f32, ReadWrite, Cpu>) {
    let mut first = view.reborrow().slice(0..2).unwrap();
    let second = view.reborrow().slice(1..3).unwrap();
    first.copy_from(&second).unwrap();
}

fn a_layer_and_the_whole(mut image: ImageView<'_, ReadWrite, Cpu>) {
    let mut layer = image.reborrow().layer(0).unwrap();
    layer.copy_from_image(&image).unwrap();
}

fn write_under_a_slice(mut view: View<'_, f32, ReadWrite, Cpu>) -> f32 {
    let slice = view.as_slice().unwrap();
    view.fill(1.0).unwrap();
    slice[0]
}

fn main() {}
