//! Checks that hand-written Rust structs are compared correctly with a kernel's C++ structs. These tests need no GPU.

use bytemuck::{Pod, Zeroable};
use cugl::Error;
use cugl::kernel::Pointer;
use dev_kernels::{BOUND, bound};

/// Checks one declaration against both the PTX of this build and that of an older nvcc.
macro_rules! check {
    ($($item:tt)+) => {{
        cugl::kernels!(struct One { $($item)+; });
        let built = One::check(BOUND);
        let portable = One::check(include_str!("../../../dev-kernels/kernels/portable/bound.ptx"));
        assert_eq!(built.is_ok(), portable.is_ok());
        built
    }};
}

macro_rules! structs {
    ($($name:ident $(align($align:literal))? { $($field:ident: $type:ty),+ } $(names [$($named:ident),*])?;)+) => {$(
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C $(, align($align))?)]
        struct $name { $($field: $type),+ }
        $(cugl::fields!($name $(, $named)*);)?
    )+};
}

structs! {
    Particle align(16) { position: [f32; 3], padding: u32, colour: [f32; 4] } names [position, colour];
    Tight { position: [f32; 3], color: [f32; 4] } names [position, color];
    Loose { position: [f32; 3], padding: u32, color: [f32; 4] } names [position, color];
    Early align(16) { position: [f32; 3], tint: [f32; 4], padding: u32 } names [position, tint];
    Heavy align(16) { position: [f32; 3], mass: f32, color: [f32; 4] } names [position, mass, color];
    Params { gravity: [f32; 3], dt: f32 } names [gravity, dt];
    Swapped { d_t: f32, gravity: [f32; 3] } names [d_t];
    Counted { gravity: [f32; 3], dt: u32 } names [gravity, dt];
    Silent { gravity: [f32; 3], dt: f32 };
    Vector { x: f32, y: f32, z: f32 };
    Nested { gravity: Vector, dt: f32 } names [gravity, dt];
}

macro_rules! fall {
    ($particle:ty, $params:ty) => {
        check!(fn fall(particles: *mut $particle, len: usize, params: $params, count: Option<*mut u32>))
    };
}

#[test]
fn a_struct_passes_if_its_layout_agrees() {
    fall!(Particle, Params).unwrap();
    fall!(bound::Particle, Nested).unwrap();
    fall!([f32; 8], [f32; 4]).unwrap();
    check!(static settings: [Params]).unwrap();
    check!(static settings: [Params; 2]).unwrap();
    check!(fn odd(first: *mut f64, rows: &mut [[f32; 3]], fours: *const [f32; 4], vec: *mut [f64; 3])).unwrap();
    check!(fn link(shapes: &mut [bound::Shape], table: *mut Pointer<bound::Shape>)).unwrap();
    check!(fn link(shapes: &mut [bound::Shape], table: *mut u64)).unwrap();
}

#[test]
fn a_struct_behind_a_pointer_of_an_extern_c_kernel_is_checked() {
    assert_fails!(fall!(Tight, Params), Error::KernelMismatch { .. }, "`particles`", "28 bytes against 32");
    assert_fails!(fall!(Loose, Params), Error::KernelMismatch { .. }, "aligned to 4 bytes against 16");
    assert_fails!(fall!(Early, Params), Error::KernelMismatch { .. }, "Particle.color");
    assert_fails!(fall!(Heavy, Params), Error::KernelMismatch { .. }, "only padding", "`mass`");
    assert_fails!(fall!([u32; 8], Params), Error::KernelMismatch { .. }, "Particle.position", "`float`", "`u32`");
}

#[test]
fn a_field_that_differs_is_named() {
    assert_fails!(fall!(Particle, Swapped), Error::KernelMismatch { .. }, "`d_t`", "byte 0 in Rust", "byte 12 in C++");
    assert_fails!(fall!(Particle, Counted), Error::KernelMismatch { .. }, "`Params.dt` has `float`", "`u32`");
    assert_fails!(fall!(Particle, Silent), Error::KernelMismatch { .. }, "cugl::fields!(Silent");
    assert_fails!(check!(static settings: [Swapped]), Error::KernelMismatch { .. }, "`d_t`");
}

#[test]
fn what_is_pointed_to_is_checked_whatever_its_name() {
    for wrong in [
        check!(fn odd(first: *mut f32, rows: &mut [[f32; 3]], fours: *const [f32; 4], vec: *mut [f64; 3])),
        check!(fn odd(first: *mut f64, rows: &mut [[f32; 4]], fours: *const [f32; 4], vec: *mut [f64; 3])),
        check!(fn odd(first: *mut f64, rows: &mut [[f32; 3]], fours: *const [i32; 4], vec: *mut [f64; 3])),
        check!(fn odd(first: *mut f64, rows: &mut [[f32; 3]], fours: *const [f32; 4], vec: *mut [f64; 2])),
        check!(fn link(shapes: &mut [bound::Shape], table: *mut Pointer<Params>)),
    ] {
        assert_fails!(wrong, Error::KernelMismatch { .. });
    }
    assert_fails!(
        check!(fn add(a: *const f32, b: *const f32, sum: *mut f32)),
        Error::KernelMismatch { .. },
        "only_read"
    );
    assert_fails!(
        check!(fn product(b: &[f32], a: &[f32], result: *mut f32)),
        Error::KernelMismatch { .. },
        "`b` is parameter 1"
    );
}

#[test]
fn a_damaged_description_is_an_error_and_never_a_panic() {
    let (start, rng) = (BOUND.find("\n//@ ").unwrap() + 5, &mut fastrand::Rng::with_seed(21));
    let end = start + BOUND[start..].find('\n').unwrap();
    let digits = Vec::from_iter((start..end).filter(|&at| BOUND.as_bytes()[at].is_ascii_digit()));
    let mut refused = 0;
    for _ in 0..150 {
        let at = rng.choice(&digits).unwrap();
        let number = rng.choice(["0", "3", "17", "18446744073709551615", "}"]).unwrap();
        refused += usize::from(bound::Kernels::check(&[&BOUND[..*at], number, &BOUND[at + 1..end]].concat()).is_err());
    }
    assert!(refused > 50, "{refused}");
}
