//! Tests how a build script finds and runs nvcc. Shell scripts stand in for the compiler.
#![cfg(unix)]

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::{env, fs};

const ROOT_VARIABLES: [&str; 5] = ["CUDA_PATH", "CUDA_HOME", "CUDA_ROOT", "CUDA_TOOLKIT_ROOT_DIR", "CUDA_LIBRARY_PATH"];
/// The checked-in PTX of each kernel: only a stamp, with the hash of an empty list of flags.
const PORTABLE: &str = "// cugl-build 1: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855 (flags)\n";

/// A mock nvcc. Its PTX (`-o`) starts with a comment that has its toolkit's name and its arguments. Its list of headers
/// (`-MF`) is empty.
const NVCC: &str = r#"#!/bin/sh
toolkit=${0%/bin/nvcc} arguments=$*
while [ "$1" != -MF ]; do shift; done
: >"$2"
while [ "$1" != -o ]; do shift; done
printf '// %s\n.version 8.1\n.target sm_75\n.address_size 64\n' "${toolkit##*/} $arguments" >"$2"
"#;

const BROKEN_NVCC: &str = "#!/bin/sh\necho 'first.cu(1): error: expected a declaration' >&2\nexit 2\n";

/// A folder that holds some kernels and three mock toolkits.
///
/// All the scripts are written before any test starts a process. A child could otherwise inherit a script that is open
/// for writing, and such a file cannot be executed.
static FIXTURE: LazyLock<PathBuf> = LazyLock::new(|| {
    use std::os::unix::fs::PermissionsExt;

    // Some test runners start a process for each test, and those processes must not share the folder.
    let first_test = std::thread::current().name().unwrap_or_default().to_owned();
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("search").join(first_test);
    _ = fs::remove_dir_all(&root);
    let write = |name: &str, text: &str| {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    };
    for (toolkit, script) in [("one", NVCC), ("other", NVCC), ("broken", BROKEN_NVCC)] {
        fs::set_permissions(write(&format!("{toolkit}/bin/nvcc"), script), fs::Permissions::from_mode(0o755)).unwrap();
    }
    for kernel in ["first", "second"] {
        write(&format!("kernels/{kernel}.cu"), "");
        write(&format!("kernels/portable/{kernel}.ptx"), PORTABLE);
    }
    write("kernels/header.cuh", "");
    root
});

/// The build script under test. The other tests run it by starting this program again in a child process.
#[test]
#[ignore = "is run by the other tests"]
fn script() {
    cugl_build::compile("kernels");
}

fn fixture(path: &str) -> PathBuf {
    FIXTURE.join(path)
}

struct Build {
    output: Output,
    out: PathBuf,
}

impl Build {
    /// Runs the script with these variables and no others.
    fn with(variables: &[(&str, &dyn AsRef<OsStr>)]) -> Self {
        let out = fixture(&format!("out/{:?}", std::thread::current().id()));
        _ = fs::remove_dir_all(&out);
        fs::create_dir_all(&out).unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--ignored", "--exact", "script", "--nocapture"]);
        command.current_dir(&*FIXTURE).env_clear().env("OUT_DIR", &out).envs(variables.iter().copied());
        Self { output: command.output().unwrap(), out }
    }

    fn ptx(&self) -> String {
        assert!(self.output.status.success(), "{:?}", self.output);
        fs::read_to_string(self.out.join("first.ptx")).unwrap()
    }

    fn toolkit(&self) -> String {
        self.ptx().split(' ').nth(1).unwrap().to_owned()
    }

    fn failure(self) -> String {
        assert!(!self.output.status.success());
        String::from_utf8(self.output.stderr).unwrap()
    }
}

#[test]
fn every_kernel_is_compiled_for_a_fixed_architecture() {
    let build = Build::with(&[("NVCC", &fixture("one/bin/nvcc"))]);
    assert!(build.ptx().contains("--ptx --gpu-architecture compute_75"));
    let mut written: Vec<_> = fs::read_dir(build.out).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    written.sort();
    assert_eq!(written, ["cugl", "cugl-bindings", "cugl-cache", "first.ptx", "second.ptx"]);
}

#[test]
fn nvcc_wins_over_the_toolkit_variables_unless_it_is_empty() {
    assert_eq!(Build::with(&[("NVCC", &fixture("one/bin/nvcc")), ("CUDA_PATH", &fixture("other"))]).toolkit(), "one");
    assert_eq!(Build::with(&[("NVCC", &""), ("CUDA_PATH", &fixture("other"))]).toolkit(), "other");
}

#[test]
fn nvcc_may_be_a_name_on_the_path() {
    assert_eq!(Build::with(&[("NVCC", &"nvcc"), ("PATH", &fixture("one/bin"))]).toolkit(), "one");
}

#[test]
fn each_toolkit_variable_wins_over_the_path() {
    for root in ROOT_VARIABLES {
        assert_eq!(Build::with(&[(root, &fixture("one")), ("PATH", &fixture("other/bin"))]).toolkit(), "one", "{root}");
    }
}

#[test]
fn roots_without_nvcc_are_skipped() {
    let roots = env::join_paths([fixture("kernels"), fixture("one")]).unwrap();
    assert_eq!(Build::with(&[("CUDA_PATH", &fixture("missing")), ("CUDA_LIBRARY_PATH", &roots)]).toolkit(), "one");
    assert_eq!(Build::with(&[("CUDA_PATH", &fixture("missing")), ("PATH", &fixture("other/bin"))]).toolkit(), "other");
}

#[test]
fn nvcc_none_takes_the_checked_in_ptx() {
    assert_eq!(Build::with(&[("NVCC", &"none"), ("CUDA_PATH", &fixture("one"))]).ptx(), PORTABLE);
}

#[test]
fn docs_rs_takes_the_checked_in_ptx() {
    assert_eq!(Build::with(&[("DOCS_RS", &"1"), ("NVCC", &fixture("broken/bin/nvcc"))]).ptx(), PORTABLE);
}

#[test]
fn with_no_variables_it_takes_the_usual_toolkit_or_else_the_checked_in_ptx() {
    let installed = ["/usr/local/cuda", "/opt/cuda"].iter().any(|root| Path::new(root).join("bin/nvcc").is_file());
    // A real nvcc needs its host compiler.
    let path = if installed { env::var_os("PATH").unwrap() } else { fixture("kernels").into() };
    assert_eq!(Build::with(&[("PATH", &path)]).ptx() == PORTABLE, !installed);
}

#[test]
fn a_failure_shows_nvccs_own_message_and_a_remedy() {
    let message = Build::with(&[("NVCC", &fixture("broken/bin/nvcc"))]).failure();
    for part in ["broken/bin/nvcc could not compile", "error: expected a declaration", "NVCC=none"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn an_nvcc_that_was_only_found_and_fails_is_a_warning() {
    for (variable, path) in [("CUDA_HOME", fixture("broken")), ("PATH", fixture("broken/bin"))] {
        let build = Build::with(&[(variable, &path)]);
        assert_eq!(build.ptx(), PORTABLE);
        let stdout = String::from_utf8(build.output.stdout).unwrap();
        assert_eq!(stdout.matches("cargo::warning=first.cu(1): error: expected a declaration").count(), 2, "{stdout}");
    }
}

#[test]
fn a_named_nvcc_that_is_missing_is_an_error() {
    let message = Build::with(&[("NVCC", &fixture("missing/nvcc")), ("CUDA_PATH", &fixture("one"))]).failure();
    assert!(message.contains("missing/nvcc could not compile"), "{message}");
}

#[test]
fn it_reruns_when_the_kernels_the_compiler_or_a_variable_change() {
    let stdout = String::from_utf8(Build::with(&[("CUDA_PATH", &fixture("one"))]).output.stdout).unwrap();
    let files = ["kernels".into(), fixture("one/bin/nvcc")].map(|path| format!("changed={}", path.display()));
    let variables = ["NVCC", "DOCS_RS", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "PATH"]
        .iter()
        .chain(&ROOT_VARIABLES);
    for cause in files.into_iter().chain(variables.map(|name| format!("env-changed={name}"))) {
        assert!(stdout.lines().any(|line| line == format!("cargo::rerun-if-{cause}")), "no {cause} in {stdout}");
    }
}
