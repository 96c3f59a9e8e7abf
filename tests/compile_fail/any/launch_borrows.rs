use cugl::{Auto, ReadWrite, Recording, Shared};
use glium::{Texture2d, buffer::Buffer};

cugl::kernels! {
    struct Kernels {
        fn add(from: &[f32], to: &mut [f32]);
        fn paint(image: &mut Surface<f32>);
    }
}

unsafe fn one_view_twice(kernels: &Kernels, buffer: &mut Shared<Buffer<[f32]>, Auto>) -> cugl::Result<()> {
    let mut mapped = buffer.map(ReadWrite)?;
    let mut view = mapped.view();
    unsafe { kernels.add(1, &view, &mut view) }
}

unsafe fn surface_after_unmap(kernels: &Kernels, texture: &mut Shared<Texture2d, Auto>) -> cugl::Result<()> {
    let mut mapped = texture.map(ReadWrite)?;
    let mut image = mapped.view();
    mapped.unmap()?;
    unsafe { kernels.paint(1, &mut image) }
}

fn replay_after_free(recording: &mut Recording, mut array: cugl::DeviceArray<f32, Auto>) -> cugl::Result<()> {
    let view = array.view();
    drop(array);
    recording.replay(view)
}

fn unguarded_outside_unsafe(device: &Auto) -> cugl::Result<Kernels> {
    Kernels::load_unguarded(device, "")
}

fn outside_unsafe(kernels: &Kernels, texture: &mut Shared<Texture2d, Auto>) -> cugl::Result<()> {
    kernels.paint(1, &mut texture.map(ReadWrite)?.view())
}

fn main() {}
