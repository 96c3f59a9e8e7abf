//! The PTX of the tests and benchmark: a constant `NAME` for each `kernels/NAME.cu`.

macro_rules! ptx {
    ($($constant:ident = $name:literal,)+) => {
        $(pub const $constant: &str = include_str!(concat!(env!("OUT_DIR"), "/", $name, ".ptx"));)+
    };
}

ptx! {
    BENCHMARK = "benchmark",
    CHECKED = "checked",
    TESTING = "testing",
    TYPED = "typed",
}

// For cudarc's own loader, which has no fallback for a driver that is older than nvcc.
pub const PORTABLE_TESTING: &str = include_str!("kernels/portable/testing.ptx");
