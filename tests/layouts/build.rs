//! Generates C++ structs, kernels that report their layouts, and Rust that measures their bindings.
//!
//! It does so only if `LAYOUTS_NVCC` names a compiler, so other builds of the workspace do not wait for it.
//! `LAYOUTS_SEED` chooses other structs.

mod measure;
mod structs;

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=LAYOUTS_NVCC");
    println!("cargo::rerun-if-env-changed=LAYOUTS_SEED");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let Some(nvcc) = env::var_os("LAYOUTS_NVCC") else {
        return fs::write(out.join("cases.rs"), "fn run_cases(_: &mut Comparison) { panic!(\"set LAYOUTS_NVCC\") }");
    };
    let seed = env::var("LAYOUTS_SEED").map_or(1, |seed| seed.parse().expect("LAYOUTS_SEED is a number"));
    let cases = measure::cases(&structs::generate(seed));

    let source = out.join("kernels/random.cu");
    // Rewriting an unchanged file would update its timestamp, and cargo would then rerun this script on every build.
    if !fs::read_to_string(&source).is_ok_and(|old| old == cases.cuda) {
        fs::create_dir_all(out.join("kernels"))?;
        fs::write(source, &cases.cuda)?;
    }
    // SAFETY: this program has one thread.
    unsafe { env::set_var("NVCC", nvcc) };
    cugl_build::Build::new(out.join("kernels")).flag("--disable-warnings").checked(false).compile();
    let bindings = fs::read_to_string(out.join("cugl-bindings/alone/random.rs"))?;
    fs::write(out.join("cases.rs"), cases.rust(&bindings))
}
