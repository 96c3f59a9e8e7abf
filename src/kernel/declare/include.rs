//! The macros that include the PTX and the bindings that cugl-build generates.

/// Includes the PTX that `cugl-build` compiled from `NAME.cu`, as a `&'static str`.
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

/// Includes the bindings that `cugl-build` generated for `NAME.cu`: a struct `Kernels`, and the types that its kernels
/// take.
///
/// ```ignore
/// mod particles {
///     cugl::include_kernels!("particles");
/// }
///
/// let kernels = particles::Kernels::load(&device)?;
/// ```
///
/// `Kernels` is a [`kernels!`](crate::kernels!) struct whose `load` takes no PTX argument. With several names, the
/// macro defines a module for each file, and a struct that the files have in common is the same type in all of them.
///
/// The manual's page on [bindings](crate::manual::bindings) lists the Rust types and names that C++ ones become.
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
        // If the file could not be compiled, including its PTX fails with the reason.
        const _: &str = $crate::include_ptx!($name);
        $crate::include_kernels!(@in "alone/", $name);
    };
    ($($name:literal),+ $(,)?) => {
        $crate::include_kernels!(@in "shared");
        $(const _: &str = $crate::include_ptx!($name); $crate::include_kernels!(@in "module/", $name);)+
    };
}

/// Implements `Pod` for a type of the bindings. As the `unsafe` is then cugl's, a crate that forbids `unsafe_code` can
/// include them.
#[doc(hidden)]
#[macro_export]
macro_rules! __impl_pod {
    (unsafe $name:ty) => {
        // SAFETY: the caller guarantees that the type is `Pod`.
        unsafe impl $crate::bytemuck::Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl $crate::bytemuck::Pod for $name {}
    };
}
