//! Compiles each `kernels/NAME.cu`, and declares a constant `NAME` for it.

#[path = "../build/nvcc.rs"]
mod nvcc;

use std::{env, fs, path::PathBuf};

fn main() -> std::io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    nvcc::compile_all("kernels".as_ref(), &out)?;

    let mut constants = String::new();
    for entry in fs::read_dir("kernels")? {
        if let Some(name) = entry?.file_name().to_string_lossy().strip_suffix(".cu") {
            constants += &format!("ptx!({}, {name:?});\n", name.to_uppercase());
        }
    }
    fs::write(out.join("constants.rs"), constants)
}
