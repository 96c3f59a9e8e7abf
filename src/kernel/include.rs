//! The macros that include what cugl-build has made.

/// The PTX that `cugl-build` made of `NAME.cu`, as a `&'static str`.
///
/// ```ignore
/// const PTX: &str = cugl::include_ptx!("NAME");
/// ```
#[macro_export]
macro_rules! include_ptx {
    ($name:literal) => {
        ::std::include!(::std::concat!(
            ::std::env!("OUT_DIR", "`include_ptx!` needs a build.rs that calls `cugl_build::compile`"),
            "/cugl/",
            $name,
            ".rs"
        ))
    };
}

/// Defines the bindings that `cugl-build` made of `NAME.cu`: a struct `Kernels`, and the types that its kernels take.
///
/// ```ignore
/// mod particles {
///     cugl::include_kernels!("particles");
/// }
///
/// let kernels = particles::Kernels::load(&device)?;
/// ```
///
/// `Kernels` is as [`kernels!`](crate::kernels!) makes it, but that `load` needs no PTX. With several names it defines a module
/// for each file, and a struct that the files have in common is one type in them all.
///
/// The manual's page on [bindings](crate::manual::bindings) has the types and the names that C++'s become.
#[macro_export]
macro_rules! include_kernels {
    (@in $($path:literal),+) => {
        ::std::include!(::std::concat!(
            ::std::env!("OUT_DIR", "`include_kernels!` needs a build.rs that calls `cugl_build::compile`"),
            "/cugl-bindings/",
            $($path,)+
            ".rs"
        ));
    };
    ($name:literal $(,)?) => {
        // This has the reason, for a file that is not compiled.
        const _: &str = $crate::include_ptx!($name);
        $crate::include_kernels!(@in "alone/", $name);
    };
    ($($name:literal),+ $(,)?) => {
        $crate::include_kernels!(@in "shared");
        $(const _: &str = $crate::include_ptx!($name); $crate::include_kernels!(@in "module/", $name);)+
    };
}
