use cugl::{Cpu, Cuda, ReadWrite, Shared, View};
use glium::Texture2d;

fn linear_pointer_of_a_texture(mut texture: Shared<Texture2d, Cuda>) {
    let mut mapped = texture.map(ReadWrite).unwrap();
    let _ = mapped.view().as_ptr();
    let _ = mapped.view().as_mut_ptr();
    let _ = mapped.view().address();
}

fn slice_of_device_memory(view: View<'_, f32, ReadWrite, Cuda>) {
    let _ = view.as_slice();
}

fn device_pointer_to_host_memory(view: View<'_, f32, ReadWrite, Cpu>) {
    let _ = view.as_ptr();
}

fn main() {}
