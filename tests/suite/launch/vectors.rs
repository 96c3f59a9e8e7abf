//! Checks `<cugl_math.cuh>`, as nvcc and NVRTC compile it.

use cugl::{Auto, Backend, Cpu, List, Live};
use dev_kernels::vectors::Kernels;

const SOURCE: &str = include_str!("../../../dev-kernels/kernels/vectors.cu");

without_gl!(each_function_gives_its_result);

fn each_function_gives_its_result(device: &Auto) {
    check(device, &Kernels::load(device).unwrap());
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_finds_the_header() {
    let device = Cpu::without_gl().unwrap().into();
    check(&device, &Kernels::compile(&device, SOURCE).unwrap());

    // The file's own function is called in place of the header's, and the header's others still apply.
    let own =
        "__device__ float3 operator+(float3 a, float3 b) { return make_float3(a.x + b.x, a.y + b.y, a.z + b.z); }";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("vectors.cu");
    std::fs::write(&path, format!("{own}\n{SOURCE}")).unwrap();
    check(&device, &Live::<Kernels>::open(&device, path).unwrap());
}

fn check(device: &Auto, kernels: &Kernels) {
    let expected: [[f32; 4]; _] = [
        [3.0, 1.0, 13.0, 0.0],
        [0.0, -4.0, 4.0, 0.0],
        [4.0, -24.0, 80.0, 0.0],
        [-0.5, 0.75, -0.625, 0.0],
        [6.0, 3.0, 1.5, 0.0],
        [5.0, 0.5, 6.25, 0.0],
        [1.0, -3.0, 5.0, 0.0],
        [1.0, 0.0, 5.0, 0.0],
        [1.0, 3.0, 5.0, 0.0],
        [0.0, -2.0, 2.0, 0.0],
        [0.5, -3.0, 2.0, 0.0],
        [1.25, -1.25, 5.75, 0.0],
        [-44.0, 2.0, 10.0, 0.0],
        [0.0, 0.0, 1.0, 0.0],
        [30.0, 5.0, 3.0, 0.0],
        [0.5, 0.0, 53.0, 0.0],
        [4.0, 2.0, 0.0, 0.0],
        [7.0, 12.0, 0.0, 0.0],
        [3.0, 4.0, 5.0, 6.0],
    ];
    let mut results = List(device.array(expected.len()).unwrap(), device.array(1).unwrap());
    kernels.compute(1, [1.0, -3.0, 5.0], [2.0, 4.0, 8.0], [-7, 2], &mut results).unwrap();
    for (line, (found, expected)) in results.0.view().to_vec().unwrap().into_iter().zip(expected).enumerate() {
        // `normalize` uses an approximate square root.
        let is_close = found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-6);
        assert!(is_close, "result {line} is {found:?}, not {expected:?}");
    }
}
