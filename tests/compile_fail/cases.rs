//! Misuse that must not compile, each with its diagnostic. `TRYBUILD=overwrite` rewrites the diagnostics.

#[test]
fn misuse_does_not_compile() {
    // SAFETY: this is the only test, and nothing else reads the environment meanwhile. The checked-in PTX will do.
    unsafe { std::env::set_var("NVCC", "none") };
    let cases = trybuild::TestCases::new();
    cases.compile_fail("any/*.rs");
    cases.compile_fail("cuda/*.rs");
}
