fn main() {
    // SAFETY: this program has one thread.
    unsafe {
        std::env::set_var("NVCC", "none");
        std::env::remove_var("CUGL_WRITE_PTX");
    }
    cugl_build::Build::new("kernels").checked(false).compile();
}
