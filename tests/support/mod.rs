//! What the test programs share: contexts, backends, and the macros that make a test for each.

// Each program uses a part.
#![allow(dead_code, unused_imports, unused_macros)]

/// Makes a test for each backend out of each `fn(&Rig<impl Backend>)`. All are `Auto`, so that it is compiled once.
///
/// After `desktop:` they leave out OpenGL ES.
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

            on_gpu!(@ |rig| super::$test(&rig.auto()); direct, cuda_storage, staged, direct_compatibility, staged_compatibility);
        }
    };
}

/// Likewise on OpenGL ES alone, which WGL lacks.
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

/// Makes a test for the CPU and for each transport, or for one, out of each `fn(&Rig<Auto>)`.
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

/// Makes a test for the CPU and one for a GPU out of each `fn(&Auto)`, whose backend has no OpenGL context.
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

/// Asserts that a result is an error of this pattern, whose message has each of the given parts.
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
