//! Misuse that must not compile, each with its diagnostic. `TRYBUILD=overwrite` rewrites the diagnostics.
//!
//! The compiler lists a trait's implementations, which features add to, so this runs with all of them.

#[test]
fn misuse_does_not_compile() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/compile_fail/*.rs");
    cases.compile_fail("tests/compile_fail/cuda/*.rs");
}
