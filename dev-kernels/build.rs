fn main() {
    // The tests of ordering need launches that do not wait. `checked.cu` turns the checks on for itself.
    cugl_build::Build::new("kernels").checked(false).compile();
    // In a debug build, the bindings' kernels still run under the CPU's sanitizer.
    if std::env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some() {
        println!("cargo::rustc-env=CUGL_CHECKED_BUILD=1");
    }
}
