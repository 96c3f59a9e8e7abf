//! Checks that `kernels!` declarations are compared correctly with PTX. These tests need no GPU.

use cugl::{Cpu, Error};
use dev_kernels::{CHECKED, TYPED};

use super::{Body, Checked, Typed};

/// Removes cugl's type descriptions, which PTX from other tools does not have.
fn undescribed(ptx: &str) -> String {
    ptx.split_inclusive('\n').filter(|line| !line.starts_with("//@")).collect()
}

/// Checks one declaration against this build's PTX, an older nvcc's, and this build's with no description. All three
/// must agree, and the last result is returned.
macro_rules! check {
    ($($item:tt)+) => {{
        cugl::kernels!(struct One { $($item)+ });
        let all = [TYPED, include_str!("../../../dev-kernels/kernels/portable/typed.ptx"), &undescribed(TYPED)];
        let [built, portable, bare] = all.map(One::check);
        assert!(built.is_ok() == bare.is_ok() && portable.is_ok() == bare.is_ok(), "{built:?}, {portable:?}, {bare:?}");
        bare
    }};
}

macro_rules! assert_mismatch {
    ({ $($item:tt)+ } $(, $part:expr)*) => {
        assert_fails!(check!($($item)+), Error::KernelMismatch { .. } $(, $part)*)
    };
}

#[test]
fn true_declarations_pass() {
    Typed::check(TYPED).unwrap();
    Typed::check(&undescribed(TYPED)).unwrap();
    Checked::check(CHECKED).unwrap();
    // A struct stands for a vector of its size, `u64` and `usize` are one, and an array variable may be one value.
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct Vertex([f32; 3], u32);
    check!(
        fn swap_ends(vectors: *mut Vertex, len: u64);
        static weights: [f32; 3];
    )
    .unwrap();
}

#[test]
fn a_mangled_name_gives_the_exact_types() {
    assert_mismatch!(
        {
            fn add_to_slice(values: &mut [u32], amount: i32);
        },
        "`add_to_slice`",
        "parameter 2, `amount`",
        "`i32` in Rust",
        "`unsigned int`"
    );
    assert_mismatch!(
        {
            fn add_to_slice(values: &mut [f32], amount: u32);
        },
        "`&mut [f32]`",
        "`cugl::Slice<unsigned int>`"
    );
    assert_mismatch!(
        {
            fn add_to_slice(values: &[u32], amount: u32);
        },
        "`values`",
        "`&[u32]`"
    );
    assert_mismatch!(
        {
            fn add_to_slice(values: *mut u32, amount: u32);
        },
        "`*mut u32`"
    );
    assert_mismatch!(
        {
            fn swap_ends(vectors: *mut f32, len: usize);
        },
        "`*mut f32`",
        "`float4*`"
    );
    assert_mismatch!(
        {
            fn swap_ends(vectors: *const [f32; 4], len: usize);
        },
        "`*const [f32; 4]`"
    );
    assert_mismatch!(
        {
            fn swap_ends(vectors: *mut [f32; 4], len: u32);
        },
        "`len`",
        "`u32`",
        "`unsigned long"
    );
    assert_mismatch!(
        {
            fn widen(from: &Surface<[u16; 2]>, to: &mut Surface<[f32; 2]>);
        },
        "`from`",
        "cugl::Half2"
    );
    assert_mismatch!(
        {
            fn widen(from: &Surface<[cugl::half::f16; 2]>, to: &mut Surface<[f32; 2], Volume>);
        },
        "`to`"
    );
    assert_mismatch!(
        {
            fn axpy(a: f64, x: &[f64], y: &mut [f64]);
        },
        "linear::axpy<float>",
        "linear::axpy<unsigned int>"
    );
}

#[test]
fn a_struct_is_known_by_its_name_and_size() {
    mod other {
        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        pub struct Body([u32; 5]);

        #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        pub struct Star([u32; 4]);
    }
    use cugl::half::f16;
    assert_mismatch!(
        {
            fn mixed(
                bodies: &mut [other::Star],
                flag: bool,
                small: i8,
                body: Body,
                mode: u32,
                shift: [f32; 4],
                half: f16,
            );
        },
        "Star",
        "cugl::Slice<Body>"
    );
    assert_mismatch!(
        {
            fn mixed(
                bodies: &mut [Body],
                flag: bool,
                small: i8,
                body: other::Body,
                mode: u32,
                shift: [f32; 4],
                half: f16,
            );
        },
        "`body`",
        "20 bytes against 16"
    );
}

#[test]
fn an_extern_c_kernel_gives_sizes_and_kinds() {
    assert_mismatch!(
        {
            fn echo(seen: *mut f64, len: u32, count: i32, factor: f32);
        },
        "`len`",
        "`u32`",
        "64-bit integer"
    );
    assert_mismatch!(
        {
            fn echo(seen: *mut f64, len: usize, count: f32, factor: f32);
        },
        "`count`",
        "32-bit integer"
    );
    assert_mismatch!(
        {
            fn echo(seen: *mut f64, len: usize, count: i32, factor: f64);
        },
        "`factor`",
        "32-bit float"
    );
    assert_mismatch!(
        {
            fn echo(seen: &mut [f64], len: usize, count: i32, factor: f32);
        },
        "`seen`",
        "`&mut [f64]`"
    );
    assert_mismatch!(
        {
            fn echo(seen: *mut f64, len: usize, count: i32);
        },
        "are 3 (",
        "and 4 ("
    );
    assert_mismatch!(
        {
            fn echo();
        },
        "are 0 ("
    );
}

#[test]
fn names_are_listed_when_one_is_wrong_or_not_enough() {
    assert_fails!(
        check!(
            fn wiegh(values: &mut [f32]);
        ),
        Error::NotInPtx { .. },
        "no kernel `wiegh`",
        "are [\"weigh\", "
    );
    // `reference::transform` would match, but a kernel with exactly this name takes priority.
    assert_mismatch!(
        {
            fn transform(factor: f32);
        },
        "`Matrix`"
    );
    assert_fails!(check!(fn axpy(a: f32) = "ear::axpy";), Error::NotInPtx { .. }, "ear::axpy");
    assert_fails!(
        check!(
            static weight: f32;
        ),
        Error::NotInPtx { .. },
        "no variable `weight`",
        "[\"weights\", \"stats::launches\"]"
    );
    assert_mismatch!(
        {
            fn advance(values: &mut [u32]);
        },
        "any of",
        "advance<"
    );
    assert_mismatch!(
        {
            static weights: f32;
        },
        "12 bytes"
    );
    assert_mismatch!(
        {
            static weights: [f64];
        },
        "`[f64]`"
    );
    assert_mismatch!(
        {
            static launches: f32;
        },
        "32-bit integer"
    );
}

#[test]
fn what_is_not_whole_ptx_is_named() {
    let cut = &TYPED[..TYPED.find("ret;").unwrap()];
    assert_fails!(Typed::check(cut), Error::MalformedPtx { .. }, "cut off", &format!("line {}", cut.lines().count()));
    assert_fails!(Typed::check("kernels/typed.ptx"), Error::MalformedPtx { .. }, "a path");
    assert_fails!(Typed::check("__global__ void k() {}"), Error::MalformedPtx { .. }, "CUDA source");
    assert_fails!(Typed::check(""), Error::MalformedPtx { .. }, ".version");
}

/// Linux's `int64_t` is a `long`, which has half the size on Windows.
#[test]
fn a_long_has_the_size_that_it_had_for_nvcc() {
    cugl::kernels! {
        struct Narrow { fn k(values: &mut [i32]); }
        struct Wide { fn k(values: &mut [i64]); }
    }
    let unknown = ".version 8.1\n.address_size 64\n.entry _Z1kN4cugl5SliceIlEE(.param .align 8 .b8 a[16]) { ret; }";
    // Another kernel takes a `long` by value, which shows its size.
    let [from_windows, from_linux] =
        [32, 64].map(|bits| format!("{unknown}\n.entry _Z5otherl(.param .u{bits} a) {{ ret; }}"));

    Narrow::check(&from_windows).unwrap();
    assert_fails!(Wide::check(&from_windows), Error::KernelMismatch { .. }, "cugl::Slice<long>");
    Wide::check(&from_linux).unwrap();
    assert_fails!(Narrow::check(&from_linux), Error::KernelMismatch { .. }, "cugl::Slice<long>");

    // A program on Windows may have PTX from either system.
    Wide::check(unknown).unwrap();
    assert_eq!(Narrow::check(unknown).is_ok(), cfg!(windows));
}

#[test]
fn a_load_on_the_cpu_is_checked() {
    assert_fails!(Typed::load(&Cpu::without_gl().unwrap(), CHECKED), Error::NotInPtx { .. });
}
