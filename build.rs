//! Generates the OpenGL bindings and rustdoc's copy of the manual, and compiles the built-in kernels.

#[path = "build/manual.rs"]
mod manual;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{env, io};

use cugl_nvcc::build_script::cargo::or_exit;
use cugl_nvcc::build_script::{Folder, Nvcc};
use gl_generator::{Api, Fallbacks, Profile, Registry, StructGenerator};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    write_gl_bindings(&out)?;
    compile_kernels();
    manual::write(&out)
}

fn write_gl_bindings(out: &Path) -> io::Result<()> {
    let extensions = [
        "GL_ARB_texture_float",
        "GL_EXT_depth_bounds_test",
        "GL_EXT_memory_object",
        "GL_EXT_memory_object_fd",
        "GL_EXT_texture_compression_s3tc",
        "GL_EXT_texture_integer",
        "GL_EXT_texture_sRGB",
        "GL_MESA_pack_invert",
        "GL_NV_memory_attachment",
    ];
    Registry::new(Api::Gl, (4, 6), Profile::Compatibility, Fallbacks::None, extensions)
        .write_bindings(StructGenerator, &mut File::create(out.join("gl.rs"))?)
}

fn compile_kernels() {
    // scripts/portable-ptx sets this to an architecture, to rewrite the checked-in PTX. It is separate from
    // CUGL_WRITE_PTX, which a dependent sets for its own kernels and which must not rewrite cugl's.
    println!("cargo::rerun-if-env-changed=CUGL_WRITE_OWN_PTX");
    let architecture = env::var("CUGL_WRITE_OWN_PTX").ok();
    let check_in = architecture.is_some();
    or_exit(Folder::new("kernels".as_ref()).compile(Nvcc::find(), architecture.clone(), check_in));

    // Compiling these would add a minute to every build, so ordinary builds use their checked-in PTX.
    for folder in ["kernels/show", "kernels/algorithms"] {
        let nvcc = if check_in { Nvcc::find() } else { None };
        or_exit(Folder::new(folder.as_ref()).compile(nvcc, architecture.clone(), check_in));
    }
}
