//! Runs a test in a process of its own, for tests that set environment variables or depend on the state of the process.

/// Runs `test` in a process of its own, with these variables set. `name` is the calling test's path in the suite.
pub fn isolated(name: &str, variables: &[(&str, &str)], test: impl FnOnce()) {
    const CHILD: &str = "CUGL_ISOLATED_TEST";
    if std::env::var_os(CHILD).is_some() {
        return test();
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command
        .args(["--include-ignored", "--exact", name])
        .env(CHILD, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains(" 1 passed"), "{text}");
}
