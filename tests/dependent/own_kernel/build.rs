use std::{env, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=scale.cu");
    println!("cargo::rerun-if-env-changed=NVCC");
    let ptx = env::var("OUT_DIR").unwrap() + "/scale.ptx";
    let mut nvcc = Command::new(env::var("NVCC").unwrap_or("nvcc".into()));
    nvcc.args(["--ptx", "--gpu-architecture=compute_75", "scale.cu", "-o", &ptx]);
    assert!(nvcc.status().expect("nvcc is on PATH, or NVCC names it").success());
}
