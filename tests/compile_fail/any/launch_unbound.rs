fn launch(kernels: &dev_kernels::bound::Kernels) {
    _ = kernels.r#unsized(1, 0);
}

fn main() {}
