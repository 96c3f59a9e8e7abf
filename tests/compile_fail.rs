//! Misuse that must not compile, each with its diagnostic. `TRYBUILD=overwrite` rewrites the diagnostics.
//!
//! The compiler lists a trait's implementations, which `cuda` adds to, so each folder runs under one set of features.
//! This program does not link cugl, and so starts with no driver.

#[test]
fn misuse_does_not_compile() {
    let cases = if cfg!(feature = "cuda") { "tests/compile_fail/cuda/*.rs" } else { "tests/compile_fail/*.rs" };
    trybuild::TestCases::new().compile_fail(cases);
}
