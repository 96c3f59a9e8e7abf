use cugl::{Auto, ReadWrite, View};

cugl::kernels! {
    struct Kernels {
        fn scale(values: *mut f64, len: usize, factor: f32);
    }
}

unsafe fn launch(kernels: &Kernels, doubles: &mut View<f64, ReadWrite, Auto>, floats: &mut View<f32, ReadWrite, Auto>) {
    unsafe {
        _ = kernels.scale(4, doubles, 4u32, 3.0);
        _ = kernels.scale(4, doubles, 4);
        _ = kernels.scale(4, doubles, 4, 3.0, 1);
        _ = kernels.scale(4, floats, 4, 3.0);
        // An address or a surface that was kept from an earlier mapping.
        _ = kernels.scale(4, 0x7f00_0000_0000u64, 4, 3.0);
    }
}

fn main() {}
