//! Checks the Rust constants that `constexpr` variables become.

use cugl::{Auto, Backend};
use dev_kernels::constants::*;

without_gl!(a_kernel_has_the_same_values);

#[test]
fn each_has_the_type_and_the_value_that_cpp_gives_it() {
    assert_eq!([TILE, AREA, COARSE_LEVELS, FINE_LEVELS, CHOSEN], [16i32, 256, 2, 9, 2]);
    assert_eq!((ALL_BITS, LEAST, BYTES, DEPTH), (u64::MAX, i64::MIN, 4096usize, 7u32));
    assert_eq!((SMALL, BYTE, ZERO, LETTER, IS_WIDE), (-3i8, 200u8, 0u16, b'}' as i8, true));
    assert_eq!(PI, std::f64::consts::PI);
    let floats = [THIRD, MINUS_ZERO, TINY, FAR, TIME_STEP];
    assert_eq!(floats.map(f32::to_bits), [1.0 / 3.0, -0.0, 1e-45, f32::INFINITY, 0.01].map(f32::to_bits));
    assert!(f32::is_nan(UNKNOWN));
}

fn a_kernel_has_the_same_values(device: &Auto) {
    let mut seen = device.array::<f64>(8).unwrap();
    Kernels::load(device).unwrap().report(1, &mut seen, 5).unwrap();
    let expected = [AREA.into(), BYTES as f64, THIRD.into(), PI, TINY.into(), TIME_STEP.into(), DEPTH.into(), 5.0];
    assert_eq!(seen.view().to_vec().unwrap(), expected);
}
