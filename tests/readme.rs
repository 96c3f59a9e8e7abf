//! The README's code is the code that is built and run elsewhere.

#[test]
fn the_readme_quotes_tested_files() {
    let (_, minimal) = include_str!("../examples/minimal.rs").split_once("\n\n").unwrap();
    for code in [
        minimal,
        include_str!("dependent/own_kernel/scale.cu"),
        include_str!("dependent/own_kernel/build.rs"),
        include_str!("dependent/own_kernel/main.rs"),
    ] {
        assert!(include_str!("../README.md").contains(code), "the README lacks:\n{code}");
    }
}
