//! The kernels of the tests and benchmark: PTX, in a constant `NAME` for `kernels/NAME.cu`, and bindings.

// The bindings are held to this, as to clippy's and rustdoc's lints.
#![warn(missing_docs, missing_debug_implementations)]

macro_rules! ptx {
    ($($constant:ident = $name:literal,)+) => {
        $(#[doc = $name] pub const $constant: &str = cugl::include_ptx!($name);)+
    };
}

ptx! {
    BENCHMARK = "benchmark",
    BOUND = "bound",
    CHECKED = "checked",
    LENT = "lent",
    LISTS = "lists",
    NESTED = "nested",
    STRAYS = "strays",
    TESTING = "testing",
    TYPED = "typed",
    WORKLOADS = "workloads",
}

/// For cudarc's own loader, which has no fallback for a driver that is older than nvcc.
pub const PORTABLE_TESTING: &str = include_str!("kernels/portable/testing.ptx");

cugl::include_kernels!(
    "bound",
    "constants",
    "cooperative",
    "lent",
    "linked",
    "lists",
    "nested",
    "tables",
    "typed",
    "vectors",
    "workloads"
);

pub use {format_1, format_2};

/// Bindings beside items of the app's that are named like a parameter, or like a variable of the generated code.
#[allow(dead_code, non_upper_case_globals)]
mod beside_constants {
    const N: i32 = 1;
    static threads: i32 = 2;
    const backend: i32 = 3;

    cugl::include_kernels!("nested");
}

/// Bindings beside a constant of the app's that has the name of a `constexpr` variable. The app's own is the one in use.
mod beside_a_copy {
    const TILE: usize = 3;

    cugl::include_kernels!("constants");

    const _: () = assert!(TILE == 3 && AREA == 256);
}
