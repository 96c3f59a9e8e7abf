//! Generates the OpenGL bindings and rustdoc's copy of the manual, and compiles the kernels.

#[path = "build/manual.rs"]
mod manual;

use std::{env, fs::File, path::PathBuf};

use cugl_nvcc::folder::{Folder, or_exit};
use cugl_nvcc::nvcc::Nvcc;
use gl_generator::{Api, Fallbacks, Profile, Registry, StructGenerator};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));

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
        .write_bindings(StructGenerator, &mut File::create(out.join("gl.rs"))?)?;

    // For scripts/portable-ptx. It is not cugl-build's variable, which a dependent sets for kernels of its own.
    println!("cargo::rerun-if-env-changed=CUGL_WRITE_OWN_PTX");
    let target = env::var("CUGL_WRITE_OWN_PTX").ok();
    let write = target.is_some();
    or_exit(Folder::new("kernels".as_ref()).compile(Nvcc::find(), target.clone(), write));
    // These would add a minute of nvcc to every build.
    for folder in ["kernels/show", "kernels/algorithms"] {
        or_exit(Folder::new(folder.as_ref()).compile(write.then(Nvcc::find).flatten(), target.clone(), write));
    }

    manual::write(&out)
}
