//! Checks kernels that NVRTC compiles and reloads while the program runs.

use std::fs;

use cugl::{Backend, Cpu, Cuda, Error, Live};

use super::{MILLISECOND, Typed};
use crate::isolated::isolated;

cugl::kernels! {
    struct Stamp {
        safe fn stamp(words: &mut [u32], cycles: i64);
    }
}

const SOURCE: &str = "#include <cugl.cuh>
#include \"value.h\"

__global__ void stamp(cugl::Slice<unsigned> words, long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
    if (cugl::index() < words.len()) words[cugl::index()] = VALUE;
}";

/// Makes good and bad edits to a source file. Calls `stamps` four times, when the kernel should write 1, 2, 2 and 3.
fn edit(device: &impl Backend, mut stamps: impl FnMut(&Stamp)) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("stamp.cu");
    let header = folder.path().join("value.h");
    assert_fails!(Live::<Stamp>::open(device, &path), Error::Io { .. }, "stamp.cu cannot be read");
    fs::write(&path, SOURCE).unwrap();
    fs::write(&header, "#pragma once\n#include \"./value.h\"\n#define VALUE 1").unwrap();
    let mut live = Live::<Stamp>::open(device, &path).unwrap();
    assert!(!live.reload().unwrap());
    stamps(&live);

    fs::write(&header, "#define VALUE 2").unwrap();
    assert!(live.reload().unwrap());
    stamps(&live);

    fs::write(&path, SOURCE.replace("VALUE", "oops")).unwrap();
    assert_fails!(live.reload(), Error::InvalidSource { .. }, "stamp.cu(6)", "oops");
    assert!(!live.reload().unwrap());
    fs::write(&path, SOURCE.replace("long long cycles", "float cycles")).unwrap();
    assert_fails!(live.reload(), Error::KernelMismatch { .. }, "`cycles`", "`float`", "line 4");
    fs::remove_file(&path).unwrap();
    assert_fails!(live.reload(), Error::Io { .. }, "cannot be read");
    stamps(&live);

    fs::write(&path, SOURCE.replace("VALUE", "VALUE + 1")).unwrap();
    assert!(live.reload().unwrap());
    stamps(&live);
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_and_reloads_with_no_gpu() {
    let device = Cpu::without_gl().unwrap();
    each_edit_takes_effect_or_keeps_the_old_kernels(&device);
    Typed::compile(&device, include_str!("../../../dev-kernels/kernels/typed.cu")).unwrap();
    assert_fails!(
        Typed::compile(&device, include_str!("../../../examples/kernels/live.cu")),
        Error::NotInPtx { .. },
        "paint"
    );
}

#[test]
#[ignore = "needs an NVIDIA GPU and NVRTC"]
fn kernels_are_reloaded_on_a_gpu() {
    each_edit_takes_effect_or_keeps_the_old_kernels(&Cuda::without_gl().unwrap());
}

fn each_edit_takes_effect_or_keeps_the_old_kernels(device: &impl Backend) {
    let (mut words, mut launches) = (device.array::<u32>(4).unwrap(), 0);
    // Nothing waits here, so each launch may still be running when its kernel is replaced.
    edit(device, |kernels| {
        launches += 1;
        kernels.stamp(1, &mut words.view().slice(launches - 1..launches).unwrap(), 200 * MILLISECOND).unwrap();
    });
    assert_eq!(words.view().to_vec().unwrap(), [1, 2, 2, 3]);
}

#[test]
fn isolated_a_missing_nvrtc_has_a_remedy() {
    isolated("launch::live::isolated_a_missing_nvrtc_has_a_remedy", &[("CUGL_NVRTC", "absent/nvrtc")], || {
        assert_fails!(
            Stamp::compile(&Cpu::without_gl().unwrap(), SOURCE),
            Error::NvrtcUnavailable { .. },
            "absent/nvrtc",
            "install"
        );
    });
}
