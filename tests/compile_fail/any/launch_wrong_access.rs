use cugl::{Auto, ImageView, ReadOnly, View, WriteDiscard};

cugl::kernels! {
    struct Kernels {
        fn write(values: &mut [f32]);
        fn read(values: *const f32);
        fn paint(image: &mut Surface<f32>);
    }
}

unsafe fn launch(
    kernels: &Kernels,
    read_only: &mut View<f32, ReadOnly, Auto>,
    write_only: &View<f32, WriteDiscard, Auto>,
    image: &mut ImageView<ReadOnly, Auto>,
) {
    unsafe {
        _ = kernels.write(1, read_only);
        _ = kernels.read(1, write_only);
        _ = kernels.paint(1, image);
    }
}

fn main() {}
