//! Code that the test programs share: GL contexts, backends, and macros that turn one function into a test for each
//! backend.
//!
//! The macros put the tests of `fn name` in `mod name`, and name each after its backend: `name::cpu`, `name::direct`,
//! `name::staged` and so on. The scripts select tests by those names. Every test that needs a GPU is `#[ignore]`d.

// Each test program uses only some of this module.
#![allow(dead_code, unused_imports, unused_macros)]

/// Makes a test for each backend, transport and GL profile out of each `fn(&Rig<impl Backend>)`. Every rig is converted
/// to `Rig<Auto>`, so that the function is compiled only once.
///
/// With the prefix `desktop:`, the OpenGL ES tests are left out.
macro_rules! on_every_backend {
    (desktop: $($test:ident),+ $(,)?) => { $(on_every_backend!(@ $test {});)+ };
    ($($test:ident),+ $(,)?) => {$(
        on_every_backend!(@ $test { on_es!(@ $test); });
    )+};
    (@ $test:ident { $($more:tt)* }) => {
        mod $test {
            $($more)*

            #[test]
            fn cpu() {
                super::$test(&crate::rig::cpu().auto());
            }

            #[test]
            fn cpu_compatibility() {
                super::$test(&crate::rig::cpu_compatibility().auto());
            }

            on_gpu!(
                @ |rig| super::$test(&rig.auto());
                direct, cuda_storage, staged, direct_compatibility, staged_compatibility
            );
        }
    };
}

/// Like `on_every_backend!`, but makes only the OpenGL ES tests. Windows has none, because WGL has no ES contexts.
macro_rules! on_es {
    ($($test:ident),+ $(,)?) => { $(mod $test { on_es!(@ $test); })+ };
    (@ $test:ident) => {
        #[cfg(not(windows))]
        #[test]
        fn cpu_es() {
            super::$test(&crate::rig::cpu_es().auto());
        }

        #[cfg(not(windows))]
        on_gpu!(@ |rig| super::$test(&rig.auto()); direct_es, staged_es);
    };
}

macro_rules! on_gpu {
    ($test:ident: $($make:ident),+) => { on_gpu!(@ |rig| super::$test(&rig); $($make),+); };
    (@ |$rig:ident| $test:expr; $($make:ident),+) => {$(
        #[test]
        #[ignore = "needs an NVIDIA GPU"]
        fn $make() {
            let $rig = crate::rig::$make();
            $test;
        }
    )+};
}

/// Makes a test for each transport out of each `fn(&Rig<Cuda>)`.
macro_rules! on_both_transports {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            on_gpu!($test: direct, staged);
        }
    )+};
}

/// Makes a test for the CPU out of each `fn(&Rig<Auto>)`, and GPU tests for `both` transports or only the `direct` one.
macro_rules! on_cpu_and {
    (both: $($test:ident),+ $(,)?) => { $(on_cpu_and!(@ $test: direct, staged);)+ };
    (direct: $($test:ident),+ $(,)?) => { $(on_cpu_and!(@ $test: direct);)+ };
    (@ $test:ident: $($make:ident),+) => {
        mod $test {
            #[test]
            fn cpu() {
                super::$test(&crate::rig::cpu().auto());
            }

            on_gpu!(@ |rig| super::$test(&rig.auto()); $($make),+);
        }
    };
}

/// Makes the tests `cpu` and `gpu` out of each `fn(&Auto)`, on backends with no OpenGL context. Use it for tests that
/// need only arrays. The function runs on a GPU too, so it must not fault or hang there.
macro_rules! without_gl {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn cpu() {
                super::$test(&cugl::Cpu::without_gl().unwrap().into());
            }

            #[test]
            #[ignore = "needs an NVIDIA GPU"]
            fn gpu() {
                super::$test(&cugl::Cuda::without_gl().unwrap().into());
            }
        }
    )+};
}

/// Asserts that a result is an error that matches the pattern, and that its message contains each of the given strings.
macro_rules! assert_fails {
    ($result:expr, $pattern:pat $(, $part:expr)* $(,)?) => {{
        let error = $result.map(drop).expect_err("this should fail");
        assert!(matches!(error, $pattern), "{error:?}");
        $(assert!(error.to_string().contains($part), "{:?} is not in: {error}", $part);)*
    }};
}

#[macro_use]
pub mod contexts;
pub mod isolated;
pub mod raw_gl;
pub mod rig;
