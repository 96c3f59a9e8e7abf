//! Runs cugl-build as a build script is run, with the real nvcc: `NVCC`, or the one that it finds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

/// The build script. It does something only when a test below starts it.
#[test]
#[ignore = "is run by the other tests"]
fn script() {
    if let Ok(folders) = env::var("FOLDERS") {
        return folders.split(':').for_each(cugl_build::compile);
    }
    let build = cugl_build::Build::new("my kernels")
        .include("include")
        .architecture(env::var("OLDEST").unwrap_or("compute_80".into()));
    env::var("FLAG").into_iter().fold(build, cugl_build::Build::flag).compile();
}

struct Package(TempDir);

impl Package {
    fn new() -> Self {
        let package =
            Self(TempDir::with_prefix(if cfg!(unix) { "Acme, $HOME `false` #1 é " } else { "Acme, Inc " }).unwrap());
        let kernel =
            "#include <cugl.cuh>\n#include <value.h>\n__global__ void set(cugl::Slice<int> to) { to[0] = VALUE; }";
        package.write("my kernels/set.cu", kernel);
        package.write("include/value.h", "#ifndef VALUE\n#define VALUE 1234\n#endif\n");
        package
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// The PTX and what cargo was told, or the error.
    fn build(&self, variables: &[(&str, &str)]) -> Result<(String, String), String> {
        self.run(variables).map(|told| (fs::read_to_string(self.path("out/set.ptx")).unwrap(), told))
    }

    /// What `include_ptx!(name)` becomes, if anything.
    fn included(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path(&format!("out/cugl/{name}.rs"))).ok()
    }

    fn bindings(&self) -> String {
        fs::read_to_string(self.path("out/cugl-bindings/alone/set.rs")).unwrap()
    }

    fn run(&self, variables: &[(&str, &str)]) -> Result<String, String> {
        let mut script = Command::new(env::current_exe().unwrap());
        script
            .args(["--ignored", "--exact", "script", "--nocapture"])
            .current_dir(&self.0)
            .env("CARGO_MANIFEST_DIR", self.0.path());
        let output = script.env("OUT_DIR", self.path("out")).envs(variables.iter().copied()).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(stdout) } else { Err(stderr) }
    }
}

#[test]
#[ignore = "needs nvcc"]
fn the_choices_reach_nvcc_and_the_headers_reach_cargo() {
    let package = Package::new();
    let (ptx, told) = package.build(&[]).unwrap();
    assert!(ptx.contains(".target sm_80") && ptx.contains("1234") && !ptx.contains("cugl_index_error"), "{ptx}");
    for file in ["my kernels", "my kernels/set.cu", "include/value.h"] {
        assert!(told.contains(&format!("cargo::rerun-if-changed={file}\n")), "{told}");
    }
    assert!(!told.contains("cugl.cuh") && !told.contains("cargo::warning"), "{told}");

    let variables = [("FLAG", "-DVALUE=5678"), ("CUGL_ARCHITECTURE", "compute_86"), ("CARGO_CFG_DEBUG_ASSERTIONS", "")];
    let ptx = package.build(&variables).unwrap().0;
    assert!(ptx.contains(".target sm_86") && ptx.contains("5678") && ptx.contains("cugl_index_error"), "{ptx}");
}

#[test]
#[ignore = "needs nvcc"]
fn nvccs_own_warnings_and_errors_are_shown() {
    let package = Package::new();
    package.write("my kernels/set.cu", "__global__ void set() {\nint idle; }");
    let told = package.build(&[]).unwrap().1;
    assert!(told.contains("cargo::warning=my kernels/set.cu(2): warning") && told.contains("\"idle\""), "{told}");
    package.write("my kernels/set.cu", "__global__ void set() {\n\nmissing(); }");
    let error = package.build(&[]).unwrap_err();
    assert!(error.contains("set.cu(3): error") && error.contains("\"missing\""), "{error}");
}

#[test]
#[ignore = "needs nvcc"]
fn checked_in_ptx_serves_until_its_source_changes() {
    let (package, no_nvcc) = (Package::new(), [("NVCC", "none")]);
    assert!(package.build(&no_nvcc).unwrap_err().contains("CUGL_WRITE_PTX=1"));
    let ptx = package.build(&[("CUGL_WRITE_PTX", "1"), ("CARGO_CFG_DEBUG_ASSERTIONS", "")]).unwrap().0;
    assert!(ptx.contains("cugl_index_error") && ptx.contains("\n//| .version"), "{ptx}");

    package.write("include/value.h", "#ifndef VALUE\r\n#define VALUE 1234\r\n#endif\r\n");
    let (ptx, told) = package.build(&[no_nvcc[0], ("CARGO_CFG_DEBUG_ASSERTIONS", "")]).unwrap();
    assert!(ptx.contains(" cugl_index_error[") && !ptx.contains("//+") && !told.contains("cargo::warning"), "{ptx}");
    let ptx = package.build(&no_nvcc).unwrap().0;
    assert!(ptx.contains("1234") && !ptx.contains("cugl_index_error"), "{ptx}");
    for choice in [("FLAG", "-DVALUE=1"), ("OLDEST", "compute_75")] {
        assert!(package.build(&[no_nvcc[0], choice]).unwrap_err().contains("(flags) has changed"));
    }

    package.write("include/value.h", "#define VALUE 4321");
    assert!(package.build(&no_nvcc).unwrap_err().contains("include/value.h has changed"));
    let (ptx, told) = package.build(&[]).unwrap();
    assert!(ptx.contains("4321") && !ptx.contains("1234") && told.contains("is out of date"), "{told}");
}

#[test]
fn a_folder_of_format_1_builds_whole_with_no_nvcc() {
    let (package, stored) = (Package::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/format_1"));
    let read = |name: &str| fs::read_to_string(stored.join(name)).unwrap();
    for (name, folder) in
        ["checked", "typed"].into_iter().flat_map(|name| [(name, "kernels"), (name, "kernels/portable")])
    {
        let file = format!("{folder}/{name}.{}", if folder == "kernels" { "cu" } else { "ptx" });
        package.write(&file, read(&file));
    }
    for profile in ["RELEASE", "CARGO_CFG_DEBUG_ASSERTIONS"] {
        let told = package.run(&[("FOLDERS", "kernels"), ("NVCC", "none"), (profile, "")]).unwrap();
        assert_eq!(told.contains("is of format 1"), profile != "RELEASE", "{told}");
        let bindings = fs::read_to_string(package.path("out/cugl-bindings/alone/typed.rs")).unwrap();
        assert!(bindings.contains("compile_error!") && bindings.contains("format 1"), "{bindings}");
        for name in ["checked.ptx", "typed.ptx"] {
            let built = fs::read_to_string(package.path("out").join(name)).unwrap();
            let stored = read(&format!("kernels/portable/{name}"));
            let changed = Vec::from_iter(stored.lines().zip(built.lines()).filter(|(was, is)| was != is));
            assert_eq!(stored.lines().count(), built.lines().count());
            assert!(
                !changed.is_empty() && changed.iter().all(|(was, is)| was.ends_with("id.x;") && is.contains("id.z;"))
            );
        }
    }
}

#[test]
fn format_1_hashed_its_flags_as_they_are_now() {
    let package = Package::new();
    let empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    // Of "-arch=compute_80\n-Iinclude".
    let flags = "9eb7f13d2c4c6e310aca9d48be1da621e62ed3ad427611e1483947138d282a35";
    let stored =
        format!("// cugl-build 1: {flags} (flags)\n// cugl-build 1: {empty} my kernels/set.cu\n.version 8.1\n");
    package.write("my kernels/portable/set.ptx", &stored);
    package.write("my kernels/set.cu", "");
    assert_eq!(package.build(&[("NVCC", "none")]).unwrap().0, stored);
    package.write("my kernels/portable/set.ptx", stored.replace("build 1", "build 99"));
    assert!(package.build(&[("NVCC", "none")]).unwrap_err().contains("a later cugl-build"));
}

#[test]
#[ignore = "needs nvcc"]
fn an_editor_may_save_the_source_or_the_checked_in_ptx_its_own_way() {
    let package = Package::new();
    package.write("include/value.h", b"// Gr\xf6\xdfe\n#define VALUE 1234\n");
    package.build(&[("CUGL_WRITE_PTX", "1")]).unwrap();
    let expected = package.build(&[("NVCC", "none")]).unwrap().0;
    for name in ["my kernels/set.cu", "include/value.h", "my kernels/portable/set.ptx"] {
        let lines = fs::read(package.path(name)).unwrap();
        let lines = Vec::from_iter(lines.split(|&byte| byte == b'\n')).join(&b"\r\n"[..]);
        package.write(name, [&b"\xef\xbb\xbf"[..], &lines].concat());
        assert_eq!(package.build(&[("NVCC", "none")]).unwrap().0, expected, "{name}");
    }
    let stored = "my kernels/portable/set.ptx";
    package.write(stored, fs::read_to_string(package.path(stored)).unwrap().replace('\r', " \t"));
    assert!(package.build(&[("NVCC", "none")]).unwrap().0.contains("1234"));
    assert!(package.build(&[]).unwrap().0.contains("1234"));
}

#[test]
#[ignore = "needs nvcc"]
#[cfg(unix)]
fn no_path_is_an_option_or_reaches_a_shell() {
    let (package, folder) = (Package::new(), "-a, $(touch hacked) 'b'");
    let source =
        "#include \"x, $y #1.h\"\nnamespace { __device__ int n; }\n__global__ void set(int *to) { *to = VALUE + n++; }";
    package.write(&format!("{folder}/-set, `touch hacked`.cu"), source);
    package.write(&format!("{folder}/x, $y #1.h"), "#define VALUE 1234");
    let temporary = tempfile::TempDir::with_prefix("with space ").unwrap();
    let variables = [("FOLDERS", folder), ("CUGL_WRITE_PTX", "1"), ("TMPDIR", temporary.path().to_str().unwrap())];
    let stored = || fs::read_to_string(package.path(&format!("{folder}/portable/-set, `touch hacked`.ptx"))).unwrap();
    assert!(package.run(&variables).unwrap().contains(&format!("changed={folder}/x, $y #1.h\n")));
    let first = stored();
    assert!(first.contains("1234") && !package.path("hacked").exists());
    package.run(&variables).unwrap();
    assert_eq!(stored(), first);
}

#[test]
#[ignore = "needs nvcc"]
fn only_the_files_that_are_there_and_keep_the_rule_can_be_included() {
    let package = Package::new();
    for name in [".#set.cu", "Loud.CU", "sub/deep.cu", "sub/set.cu", ".hidden/other.cu"] {
        package.write(&format!("my kernels/{name}"), "not even C++");
    }
    package.build(&[]).unwrap();
    assert!(package.included("set").unwrap().contains("include_str!") && package.included("other").is_none());
    for (name, file) in [("Loud", "Loud.CU"), ("deep", "deep.cu"), ("sub/deep", "deep.cu")] {
        let code = package.included(name).unwrap();
        assert!(["compile_error!", file, "directly in the folder"].iter().all(|part| code.contains(part)), "{code}");
    }

    fs::rename(package.path("my kernels/set.cu"), package.path("my kernels/new.cu")).unwrap();
    fs::remove_dir_all(package.path("my kernels/sub")).unwrap();
    package.run(&[]).unwrap();
    assert!(
        package.included("set").is_none() && !package.path("out/set.ptx").exists() && package.included("new").is_some()
    );

    ["one/same.cu", "two/same.cu"].into_iter().for_each(|name| package.write(name, ""));
    assert!(package.run(&[("FOLDERS", "one:two")]).unwrap_err().contains("have one name"));
}

#[test]
#[ignore = "needs nvcc"]
fn an_architecture_may_be_a_compute_capability() {
    let package = Package::new();
    for choice in [("CUGL_ARCHITECTURE", "86"), ("CUGL_ARCHITECTURE", "8.6"), ("OLDEST", "8.6"), ("OLDEST", "sm_86")] {
        assert!(package.build(&[choice]).unwrap().0.contains(".target sm_86"), "{choice:?}");
    }
    assert!(package.build(&[("CUGL_ARCHITECTURE", "Ampere")]).unwrap_err().contains("such as compute_86"));
}

#[test]
fn a_folder_with_no_kernels_is_named() {
    let package = Package::new();
    fs::remove_file(package.path("my kernels/set.cu")).unwrap();
    assert!(package.build(&[]).unwrap_err().contains("the folder my kernels has no .cu file"));
    fs::remove_dir(package.path("my kernels")).unwrap();
    assert!(package.build(&[]).unwrap_err().contains("the folder my kernels cannot be read"));
}

#[test]
#[ignore = "needs nvcc"]
fn bindings_leave_libraries_out_and_are_the_same_with_no_nvcc() {
    let package = Package::new();
    let source = "#include <curand_kernel.h>
        #include <cub/util_device.cuh>
        #include <value.h>
        struct Virtual { int a; virtual __device__ int get() { return a; } };
        // Gr\u{f6}\u{df}e \u{202e} */ \" \r
        __global__ void set(curandState *states, Kept<VALUE> kept, Virtual *) {}
        template <class F> __global__ void each(F) {}
        void host() { each<<<1, 1>>>([] __device__ () {}); }";
    package.write("my kernels/set.cu", source);
    package.write(
        "include/value.h",
        "#define VALUE 2\n#define T\n/* Its own. */\ntemplate <int N>\nstruct Kept { long a[N]; };\n#undef T",
    );
    package.run(&[("CUGL_WRITE_PTX", "1"), ("FLAG", "--extended-lambda")]).unwrap();
    let bindings = package.bindings();
    for part in [
        "pub struct curandState(pub [u8; 48]);",
        "pub struct Virtual(pub [u8; 16]);",
        "/// Its own.",
        "pub a: [i64; 2],",
        "/// Gr\u{f6}\u{df}e   \\*/ \"\n",
        "states: Option<*mut curandState>,",
        "kept: Kept_2,",
        "cannot be called from Rust: it takes a lambda",
    ] {
        assert!(bindings.contains(part), "{part} is not in {bindings}");
    }
    assert!(!bindings.contains("precalc") && !bindings.contains("EmptyKernel"), "{bindings}");
    package.run(&[("NVCC", "none"), ("FLAG", "--extended-lambda")]).unwrap();
    assert_eq!(package.bindings(), bindings);
}

#[test]
#[ignore = "needs nvcc"]
fn bindings_have_what_dwarf_lacks_or_has_twice() {
    let package = Package::new();
    let source = "struct alignas(16) Params { float dt; int n, a, b; };
        __constant__ Params params;
        __global__ void cugl_copy(Params *to) { *to = params; }
        struct alignas(8) Far { float a, b; };
        namespace inner { extern \"C\" __global__ void far(Far *) {} }
        enum class Small : signed char { A };
        enum source : unsigned { B };
        struct Base { int id; };
        struct Derived : Base {
            Small small;
        #ifndef __CUDACC_DEBUG__
            float id;
        #endif
        };
        __global__ void set(Derived, source, long double *) {}
        __global__ void unused(const __grid_constant__ Params) {}";
    package.write("my kernels/set.cu", source);
    package.run(&[]).unwrap();
    let bindings = package.bindings();
    for part in [
        "to: Option<*mut Params>",
        "align_of::<Params>() == 16",
        "align_of::<Far>() == 8",
        "pub struct Small(pub i8);",
        "pub struct source_(pub u32);",
        "pub id: f32,",
        "`unused(Params)` cannot be called from Rust",
    ] {
        assert!(bindings.contains(part), "{part} is not in {bindings}");
    }
}

#[test]
#[ignore = "needs nvcc"]
#[cfg(unix)]
fn nvcc_runs_only_for_a_file_that_has_changed() {
    use std::os::unix::fs::PermissionsExt;
    let (package, tools) = (Package::new(), TempDir::new().unwrap());
    let nvcc = tools.path().join("nvcc");
    fs::write(&nvcc, "#!/bin/sh\necho >>\"$0.runs\"\nexec \"$REAL\" \"$@\"\n").unwrap();
    fs::set_permissions(&nvcc, fs::Permissions::from_mode(0o755)).unwrap();
    let real = env::var("NVCC").unwrap_or("nvcc".into());
    let build = || {
        fs::write(nvcc.with_extension("runs"), "").unwrap();
        let ptx =
            package.build(&[("NVCC", nvcc.to_str().unwrap()), ("REAL", &real), ("FLAG", "-Ifirst,second")]).unwrap().0;
        (fs::read(nvcc.with_extension("runs")).unwrap().len(), ptx)
    };
    package.write(
        "my kernels/set.cu",
        "#include \"value.h\"\n#include <far.h>\n__global__ void set(int *to) { *to = VALUE; }",
    );
    package.write("first/idle.h", "");
    package.write("second/far.h", "");
    package.write("my kernels/other.cu", "__global__ void other(int) {}");
    let (runs, ptx) = build();
    assert_eq!((runs, build()), (4, (0, ptx)));
    package.write("include/value.h", "#define VALUE 5678");
    assert!(matches!(build(), (2, ptx) if ptx.contains("5678")));
    // Each of these hides another.
    package.write("my kernels/value.h", "#define VALUE 4321");
    assert!(build().1.contains("4321"));
    package.write("first/far.h", "#undef VALUE\n#define VALUE 8765");
    assert!(build().1.contains("8765"));
}
