use cugl::{Auto, Shared};

cugl::kernels! {
    struct Kernels {
        fn write(values: &mut [f32]);
    }
}

unsafe fn launch(kernels: &Kernels, buffer: &mut Shared<glium::buffer::Buffer<[f32]>, Auto>) {
    _ = unsafe { kernels.write(1, buffer) };
}

fn main() {}
