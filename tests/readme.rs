//! The README's code is the code that is built and run elsewhere.

#[test]
fn the_readme_quotes_tested_files() {
    let without_header = |example: &'static str| example.split_once("\n\n").unwrap().1;
    for code in [
        without_header(include_str!("../examples/minimal.rs")),
        without_header(include_str!("../examples/ripples.rs")),
        include_str!("dependent/scale/kernels/scale.cu"),
        include_str!("dependent/scale/build.rs"),
        include_str!("dependent/scale/src/main.rs"),
    ] {
        assert!(include_str!("../README.md").contains(code), "the README lacks:\n{code}");
    }
}
