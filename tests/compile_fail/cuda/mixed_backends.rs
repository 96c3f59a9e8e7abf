use cugl::{Backend, Cpu, Cuda, ImageView, ReadWrite, Shared, View};
use glium::buffer::Buffer;

fn in_one_batch(cuda: Cuda, mut ours: Shared<Buffer<[f32]>, Cuda>, mut theirs: Shared<Buffer<[f32]>, Cpu>) {
    let _ = cuda.map((ours.with(ReadWrite), theirs.with(ReadWrite)));
}

fn in_one_copy(mut device: View<'_, f32, ReadWrite, Cuda>, host: View<'_, f32, ReadWrite, Cpu>) {
    let _ = device.copy_from(&host);
}

fn in_one_image_copy(mut host: ImageView<'_, ReadWrite, Cpu>, device: ImageView<'_, ReadWrite, Cuda>) {
    let _ = host.copy_from_image(&device);
}

fn main() {}
