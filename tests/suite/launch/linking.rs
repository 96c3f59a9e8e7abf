//! Checks kernels that use the device functions and variables of another `.cu` file.

use std::fs;

use cugl::{Auto, Backend, Cpu, Cuda, Error, Live};
use dev_kernels::linked::{Kernels, Ramp};

const LINKED: &str = include_str!("../../../dev-kernels/kernels/linked.cu");
const LIBRARY: &str = include_str!("../../../dev-kernels/kernels/library.cu");
const HEADER: &str = include_str!("../../../dev-kernels/kernels/library.cuh");

without_gl!(functions_and_variables_are_linked);

fn functions_and_variables_are_linked(device: &Auto) {
    let mut kernels = Kernels::load(device).unwrap();
    assert_eq!(sample(device, &mut kernels), [1111.0, 107.0, 3.0]);

    // Each file's static variable has a method, and the other file's has that file's name in it.
    kernels.bias().unwrap().fill(2000.0).unwrap();
    kernels.library_bias().unwrap().fill(200.0).unwrap();
    assert_eq!(sample(device, &mut kernels), [2211.0, 207.0, 6.0]);
    assert_the_error_is_in_the_library(device, &kernels);
}

fn sample(device: &Auto, kernels: &mut Kernels) -> Vec<f32> {
    let mut values = device.array(3).unwrap();
    kernels.ramp().unwrap().fill(Ramp { start: 1.0, slope: 2.0 }).unwrap();
    kernels.sample(1, &mut values, 0, 2, Ramp { start: 3.0, slope: 4.0 }).unwrap();
    values.view().to_vec().unwrap()
}

/// The overrun stays inside a larger array, so it would be harmless with no guard.
fn assert_the_error_is_in_the_library(device: &Auto, kernels: &Kernels) {
    let mut values = device.array(8).unwrap();
    let launched = kernels.sample(1, &mut values.view().slice(..3).unwrap(), 1, 0, Ramp::default());
    let line = 1 + LIBRARY.lines().position(|line| line.contains("values[index]")).unwrap();
    let place = format!("library.cu:{line}:");
    assert_fails!(launched.and_then(|()| device.synchronize()), Error::InvalidAccess { .. }, &place, "index 3");
    assert_eq!(values.view().to_vec().unwrap()[3..], [0.0; 5]);
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_links_and_reloads() {
    let device = Cpu::without_gl().unwrap().into();
    edit_the_library(&device);
    let whole = LINKED.replace("#include \"library.cuh\"", HEADER);
    assert_fails!(Kernels::compile(&device, &whole), Error::InvalidSource { .. }, "is declared, but no .cu file");
}

#[test]
#[ignore = "needs an NVIDIA GPU and NVRTC"]
fn linked_kernels_are_reloaded_on_a_gpu() {
    edit_the_library(&Cuda::without_gl().unwrap().into());
}

fn edit_the_library(device: &Auto) {
    let folder = tempfile::TempDir::with_prefix("my kernels ").unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("linked.cu", LINKED);
    write("library.cuh", HEADER);
    write("library.cu", &format!("\u{feff}{}", LIBRARY.replace('\n', "\r\n")));
    write("host.cu", "#include <no_such_header>");
    let mut live = Live::<Kernels>::open(device, folder.path().join("linked.cu")).unwrap();
    assert_eq!(sample(device, &mut live), [1111.0, 107.0, 3.0]);
    assert_the_error_is_in_the_library(device, &live);

    // A file that is not linked is not watched.
    write("host.cu", "");
    assert!(!live.reload().unwrap());

    write("library.cu", &LIBRARY.replace("value + bias", "oops"));
    assert_fails!(live.reload(), Error::InvalidSource { .. }, "library.cu(10)", "oops");
    assert!(!live.reload().unwrap());
    fs::remove_file(folder.path().join("library.cu")).unwrap();
    assert_fails!(live.reload(), Error::InvalidSource { .. }, "linked.cu:11: `", "is declared, but no .cu file");
    assert!(!live.reload().unwrap());

    write("library.cu", &LIBRARY.replace("= 100", "= 300"));
    assert!(live.reload().unwrap() && !live.reload().unwrap());
    assert_eq!(sample(device, &mut live), [1311.0, 307.0, 3.0]);
}
