//! Compiles a folder of `.cu` files to PTX, or takes their checked-in PTX where there is no nvcc.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// Variables that name a toolkit's root, in the order they are tried.
const ROOTS: [&str; 5] = ["CUDA_PATH", "CUDA_HOME", "CUDA_ROOT", "CUDA_TOOLKIT_ROOT_DIR", "CUDA_LIBRARY_PATH"];

/// Variables that nvcc itself reads.
const NVCC_OPTIONS: [&str; 3] = ["NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

/// The oldest that every nvcc from 10 to 13 accepts. The build machine's GPU says nothing about the user's.
const ARCHITECTURE: &str = "compute_75";

fn find() -> Option<PathBuf> {
    match env::var_os("NVCC").filter(|nvcc| !nvcc.is_empty()) {
        _ if env::var_os("DOCS_RS").is_some() => return None,
        Some(nvcc) => return (nvcc != "none").then(|| nvcc.into()),
        None => {}
    }
    let list = |name| {
        env::split_paths(&env::var_os(name).unwrap_or_default()).filter(|path| path.is_absolute()).collect::<Vec<_>>()
    };
    let named = ROOTS.into_iter().flat_map(list).map(|root| root.join("bin"));
    let usual = ["/usr/local/cuda/bin", "/opt/cuda/bin"].map(PathBuf::from);
    let file = format!("nvcc{}", env::consts::EXE_SUFFIX);
    named.chain(list("PATH")).chain(usual).map(|folder| folder.join(&file)).find(|nvcc| nvcc.is_file())
}

/// Writes `NAME.ptx` into `out` for each `NAME.cu` in `folder`.
pub fn compile_all(folder: &Path, out: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed={}", folder.display());
    for name in ["NVCC", "DOCS_RS"].iter().chain(&ROOTS).chain(&NVCC_OPTIONS) {
        println!("cargo::rerun-if-env-changed={name}");
    }
    let nvcc = find();
    if let Some(nvcc) = nvcc.as_ref().filter(|nvcc| nvcc.is_file()) {
        println!("cargo::rerun-if-changed={}", nvcc.display());
    }

    for entry in fs::read_dir(folder)? {
        let source = entry?.path();
        if source.extension().is_none_or(|extension| extension != "cu") {
            continue;
        }
        let ptx = Path::new(source.file_name().unwrap_or_default()).with_extension("ptx");
        match &nvcc {
            Some(nvcc) => compile(nvcc, &source, &out.join(&ptx)),
            None => fs::write(out.join(&ptx), fs::read(folder.join("portable").join(&ptx))?)?,
        }
    }
    Ok(())
}

fn compile(nvcc: &Path, source: &Path, ptx: &Path) {
    // No host code is generated, so the version of the host compiler hardly matters.
    let options = ["--ptx", "--gpu-architecture", ARCHITECTURE, "--allow-unsupported-compiler", "-o"];
    let message = match Command::new(nvcc).args(options).arg(ptx).arg(source).output() {
        Ok(output) if output.status.success() => return,
        Ok(output) => String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        Err(error) => error.to_string(),
    };
    eprintln!("{} could not compile {}:\n\n{message}\n", nvcc.display(), source.display());
    eprintln!("Set NVCC to another compiler, or NVCC=none to use the checked-in PTX.");
    std::process::exit(1);
}
