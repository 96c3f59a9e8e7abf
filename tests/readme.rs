//! Checks that the programs in the README and the tutorial are exact copies of files that are built and run.
//!
//! Most of those code blocks cannot be doctests, because they need a build script or a window.

/// Asserts that `code` is the whole of one of the page's code blocks.
#[track_caller]
fn assert_quoted(page: &str, code: &str) {
    let blocks = page.split("```").skip(1).step_by(2);
    // A block's first line names its language.
    let mut contents = blocks.filter_map(|block| block.split_once('\n')).map(|(_language, content)| content);
    assert!(contents.any(|content| content == code), "the page has no code block with exactly this text:\n{code}");
}

/// Removes the `//!` comment at the top of an example.
fn without_header(example: &str) -> &str {
    example.split_once("\n\n").unwrap().1
}

#[test]
fn the_readme_quotes_tested_files() {
    let page = include_str!("../README.md");
    assert_quoted(page, without_header(include_str!("../examples/minimal.rs")));
    assert_quoted(page, without_header(include_str!("../examples/ripples.rs")));
    assert_quoted(page, include_str!("dependent/scale/kernels/scale.cu"));
    assert_quoted(page, include_str!("dependent/scale/build.rs"));
    assert_quoted(page, include_str!("dependent/scale/src/main.rs"));
}

#[test]
fn the_tutorial_quotes_its_package() {
    let page = include_str!("../docs/tutorial.md");
    assert_quoted(page, include_str!("dependent/tutorial/Cargo.toml"));
    assert_quoted(page, include_str!("dependent/tutorial/build.rs"));
    assert_quoted(page, include_str!("dependent/tutorial/kernels/sunflower.cu"));
    assert_quoted(page, include_str!("dependent/tutorial/src/scene.rs"));
    assert_quoted(page, include_str!("dependent/tutorial/src/main.rs"));
    assert_quoted(page, include_str!("dependent/tutorial/examples/picture.rs"));
    assert_quoted(page, include_str!("dependent/tutorial/tests/kernel.rs"));
}
