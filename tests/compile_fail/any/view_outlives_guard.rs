use cugl::{Cpu, ReadWrite, Shared};
use glium::{Texture2d, buffer::Buffer};

fn buffer_view(mut buffer: Shared<Buffer<[f32]>, Cpu>) {
    let mut view = {
        let mut mapped = buffer.map(ReadWrite).unwrap();
        mapped.view()
    };
    view.fill(0.0).unwrap();
}

fn image_view(mut texture: Shared<Texture2d, Cpu>) {
    let view = texture.map(ReadWrite).unwrap().view();
    view.to_vec::<f32>().unwrap();
}

fn main() {}
