use cugl::cust::memory::DeviceBuffer;
use cugl::kernel::Sampling;
use cugl::{Cuda, ImageView, ReadOnly, View, WriteDiscard};

fn write(mut view: View<'_, f32, ReadOnly, Cuda>, mut image: ImageView<'_, ReadOnly, Cuda>, other: DeviceBuffer<f32>) {
    let _ = view.as_mut_ptr();
    let _ = view.copy_from_device(&other);
    let _ = image.surface();
}

fn read_a_buffer(view: View<'_, f32, WriteDiscard, Cuda>, mut other: DeviceBuffer<f32>) {
    let _ = view.as_ptr();
    let _ = view.copy_to_device(&mut other);
}

fn read_an_image(image: ImageView<'_, WriteDiscard, Cuda>, sampling: Sampling) {
    let _ = image.texture(sampling);
}

fn main() {}
