//! Runs cugl-build as Cargo runs a build script, in temporary packages.
//!
//! The ignored tests need a real nvcc: the one that `NVCC` names, or the one that cugl-build finds.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use tempfile::TempDir;

/// The build script under test. The other tests run it by starting this program again in a child process.
#[test]
#[ignore = "is run by the other tests"]
fn build_script_child() {
    if let Ok(folders) = env::var("FOLDERS") {
        return folders.split(':').for_each(cugl_build::compile);
    }
    let architecture = env::var("OLDEST").unwrap_or("compute_80".into());
    let mut build = cugl_build::Build::new("my kernels").include("include").architecture(architecture);
    if let Ok(folder) = env::var("INCLUDE_TOO") {
        build = build.include(folder);
    }
    for flag in env::var("FLAG").unwrap_or_default().lines() {
        build = build.flag(flag);
    }
    build.compile();
}

/// A temporary package with one kernel and one header. Its path has characters that a shell or nvcc would misread.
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

    /// Runs the script. Returns the PTX of `set.cu` and the directives for Cargo, or else the error.
    fn build(&self, variables: &[(&str, &str)]) -> Result<(String, String), String> {
        self.run(variables).map(|directives| (fs::read_to_string(self.path("out/set.ptx")).unwrap(), directives))
    }

    /// Returns the expression that `include_ptx!(name)` expands to, if there is one.
    fn included(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path(&format!("out/cugl/{name}.rs"))).ok()
    }

    /// Copies the folder `folder` of the workspace's `tests/FORMAT` into the package, with its checked-in PTX.
    fn copy_stored(&self, format: &str, folder: &str) {
        let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests").join(format);
        for folder in [folder.to_owned(), format!("{folder}/portable")] {
            for file in fs::read_dir(stored.join(&folder)).unwrap().flatten().filter(|entry| entry.path().is_file()) {
                self.write(&format!("{folder}/{}", file.file_name().display()), fs::read(file.path()).unwrap());
            }
        }
    }

    fn bindings(&self) -> String {
        self.bindings_of("alone/set")
    }

    fn bindings_of(&self, name: &str) -> String {
        fs::read_to_string(self.path(&format!("out/cugl-bindings/{name}.rs"))).unwrap()
    }

    fn output(&self, variables: &[(&str, &str)]) -> Output {
        let mut script = Command::new(env::current_exe().unwrap());
        script
            .args(["--ignored", "--exact", "build_script_child", "--nocapture"])
            .current_dir(&self.0)
            .env("CARGO_MANIFEST_DIR", self.0.path());
        script.env("OUT_DIR", self.path("out")).envs(variables.iter().copied()).output().unwrap()
    }

    /// Runs the script. Returns its directives for Cargo, or else the error.
    fn run(&self, variables: &[(&str, &str)]) -> Result<String, String> {
        let output = self.output(variables);
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(stdout) } else { Err(stderr) }
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn the_settings_reach_nvcc_and_the_headers_reach_cargo() {
    let package = Package::new();
    let (ptx, directives) = package.build(&[]).unwrap();
    assert!(ptx.contains(".target sm_80") && ptx.contains("1234") && !ptx.contains("cugl_bad_index"), "{ptx}");
    for file in ["my kernels", "my kernels/set.cu", "include/value.h"] {
        assert!(directives.contains(&format!("cargo::rerun-if-changed={file}\n")), "{directives}");
    }
    assert!(!directives.contains("cugl.cuh") && !directives.contains("cargo::warning"), "{directives}");

    let variables = [("FLAG", "-DVALUE=5678"), ("CUGL_ARCHITECTURE", "compute_86"), ("CARGO_CFG_DEBUG_ASSERTIONS", "")];
    let ptx = package.build(&variables).unwrap().0;
    assert!(ptx.contains(".target sm_86") && ptx.contains("5678") && ptx.contains("cugl_bad_index"), "{ptx}");
}

#[test]
#[ignore = "needs nvcc"]
fn nvccs_own_warnings_and_errors_are_shown() {
    let package = Package::new();
    package.write("my kernels/set.cu", "__global__ void set() {\nint idle; }");
    let directives = package.build(&[]).unwrap().1;
    assert!(
        directives.contains("cargo::warning=my kernels/set.cu(2): warning") && directives.contains("\"idle\""),
        "{directives}"
    );
    package.write("my kernels/set.cu", "__global__ void set() {\n\nmissing(); }");
    let error = package.build(&[]).unwrap_err();
    assert!(error.contains("set.cu(3): error") && error.contains("\"missing\""), "{error}");
}

/// The error comes after 70 warnings in its own file, one from the preprocessor, and one in a file that compiles.
#[test]
#[ignore = "needs nvcc"]
fn an_error_is_not_buried_under_warnings() {
    let package = Package::new();
    let idle = String::from_iter((0..70).map(|number| format!("__global__ void idle{number}() {{ int unused; }}\n")));
    package.write("include/value.h", "#warning \"not an error: only old\"\n");
    package.write("my kernels/other.cu", "__global__ void other() { int unused; }");
    package.write("my kernels/set.cu", format!("#include <value.h>\n{idle}__global__ void set() {{ missing(); }}"));
    let output = package.output(&[]);
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(error.lines().nth(1).unwrap().contains("set.cu(72): error") && error.lines().count() < 12, "{error}");
    assert!(!String::from_utf8(output.stdout).unwrap().contains("unused"));
}

/// A header outside the package may be included by its absolute path, or be in an include folder that has one.
#[test]
#[ignore = "needs nvcc"]
fn checked_in_ptx_follows_headers_outside_the_package() {
    let package = Package::new();
    let [outside, moved] = [(); 2].map(|()| TempDir::new().unwrap());
    let named = outside.path().join("named.h");
    let folder = outside.path().join("vendor");
    fs::create_dir(&folder).unwrap();
    fs::write(&named, "#define A 1").unwrap();
    fs::write(folder.join("found.h"), "#define B 2").unwrap();
    let includes = format!("#include \"{}\"\n#include <found.h>\n#include <cstdio>\n", named.display());
    package.write("my kernels/set.cu", includes + "__global__ void set(int *to) { *to = A + B; }");
    let folder = folder.to_str().unwrap();
    package.run(&[("CUGL_WRITE_PTX", "1"), ("INCLUDE_TOO", folder)]).unwrap();
    let stored = fs::read_to_string(package.path("my kernels/portable/set.ptx")).unwrap();
    assert_eq!(stored.matches("// cugl-build ").count(), 4, "only the flags and three files have hashes: {stored}");

    let build = |folder: &str| package.run(&[("NVCC", "none"), ("INCLUDE_TOO", folder)]);
    assert_has(&build(folder).unwrap(), &[&format!("rerun-if-changed={}", named.display())]);
    fs::write(&named, "#define A 10").unwrap();
    assert_has(&build(folder).unwrap_err(), &["out of date", "named.h has changed"]);

    // Simulate another machine, which lacks `named.h` and has the include folder at a different path.
    fs::remove_file(&named).unwrap();
    fs::write(moved.path().join("found.h"), "#define B 2").unwrap();
    build(moved.path().to_str().unwrap()).unwrap();
    fs::write(moved.path().join("found.h"), "#define B 20").unwrap();
    assert_has(&build(moved.path().to_str().unwrap()).unwrap_err(), &["found.h has changed"]);

    // Release 0.2.0 wrote no hash of either header.
    let is_kept = |line: &&str| !line.starts_with("// cugl-build ") || !line.trim_end().ends_with(".h");
    package.write("my kernels/portable/set.ptx", String::from_iter(stored.split_inclusive('\n').filter(is_kept)));
    let later = SystemTime::now() + Duration::from_secs(60);
    fs::File::create(&named).unwrap().set_modified(later).unwrap();
    assert_has(&build(folder).unwrap(), &["set.ptx may be out of date"]);
}

#[test]
#[ignore = "needs nvcc"]
fn checked_in_ptx_is_used_until_its_source_changes() {
    let package = Package::new();
    let no_nvcc = [("NVCC", "none")];
    assert!(package.build(&no_nvcc).unwrap_err().contains("CUGL_WRITE_PTX=1"));
    let ptx = package.build(&[("CUGL_WRITE_PTX", "1"), ("CARGO_CFG_DEBUG_ASSERTIONS", "")]).unwrap().0;
    assert!(ptx.contains("cugl_bad_index") && ptx.contains("\n//| .version"), "{ptx}");

    package.write("include/value.h", "#ifndef VALUE\r\n#define VALUE 1234\r\n#endif\r\n");
    let (ptx, directives) = package.build(&[no_nvcc[0], ("CARGO_CFG_DEBUG_ASSERTIONS", "")]).unwrap();
    assert!(ptx.contains("cugl_bad_index") && !ptx.contains("//+") && !directives.contains("cargo::warning"), "{ptx}");
    let ptx = package.build(&no_nvcc).unwrap().0;
    assert!(ptx.contains("1234") && !ptx.contains("cugl_bad_index"), "{ptx}");
    for setting in [("FLAG", "-DVALUE=1"), ("OLDEST", "compute_75")] {
        assert!(package.build(&[no_nvcc[0], setting]).unwrap_err().contains("(flags) has changed"));
    }

    package.write("include/value.h", "#define VALUE 4321");
    assert!(package.build(&no_nvcc).unwrap_err().contains("include/value.h has changed"));
    let (ptx, directives) = package.build(&[]).unwrap();
    assert!(ptx.contains("4321") && !ptx.contains("1234") && directives.contains("is out of date"), "{directives}");
}

#[test]
fn a_folder_of_format_1_builds_whole_with_no_nvcc() {
    let package = Package::new();
    package.copy_stored("format_1", "kernels");
    for profile in ["RELEASE", "CARGO_CFG_DEBUG_ASSERTIONS"] {
        let directives = package.run(&[("FOLDERS", "kernels"), ("NVCC", "none"), (profile, "")]).unwrap();
        assert_eq!(directives.contains("is of format 1"), profile != "RELEASE", "{directives}");
        let bindings = fs::read_to_string(package.path("out/cugl-bindings/alone/typed.rs")).unwrap();
        assert!(bindings.contains("compile_error!") && bindings.contains("format 1"), "{bindings}");
        for name in ["checked.ptx", "typed.ptx"] {
            let built = fs::read_to_string(package.path("out").join(name)).unwrap();
            let stored = fs::read_to_string(package.path("kernels/portable").join(name)).unwrap();
            // Only the lines that read the x of a thread or block register, or report an index, are rewritten.
            assert_eq!(stored.lines().count(), built.lines().count());
            let changed = stored.lines().zip(built.lines()).filter(|(was, is)| was != is);
            let (reports, reads): (Vec<_>, Vec<_>) = changed.partition(|(was, _)| was.contains("[cugl_index_error+"));
            assert!(!reads.is_empty() && reads.iter().all(|(was, is)| was.ends_with("id.x;") && is.contains("id.z;")));
            assert_eq!(reports.iter().any(|(_, is)| is.contains("cugl_bad_index")), name == "checked.ptx");
        }
    }
}

/// Builds a stored folder of format 2 with no nvcc, and returns the directives for Cargo.
fn build_format_2(package: &Package, folder: &str, profile: &str) -> String {
    package.copy_stored("format_2", folder);
    package.run(&[("FOLDERS", folder), ("NVCC", "none"), (profile, "")]).unwrap()
}

#[test]
fn a_folder_of_format_2_builds_whole_with_no_nvcc() {
    let package = Package::new();
    for profile in ["RELEASE", "CARGO_CFG_DEBUG_ASSERTIONS"] {
        let directives = build_format_2(&package, "kernels", profile);
        assert!(!directives.contains("cargo::warning"), "{directives}");
        let ptx = fs::read_to_string(package.path("out/motion.ptx")).unwrap();
        assert_eq!(ptx.contains(" cugl_index_error["), profile != "RELEASE");
        assert_has(
            &package.bindings_of("alone/motion"),
            &["pub id: i32,", "fn fall(particles: &mut [Particle], step: f32);"],
        );
    }
}

/// A kernel that uses merged types cannot be called, and a lost base becomes a field of bytes. The others are bound.
#[test]
fn the_faults_of_an_earlier_description_are_reported() {
    let package = Package::new();
    let directives = build_format_2(&package, "faulty", "RELEASE");
    assert_has(&directives, &["cargo::warning=faulty/derived.cu: `Body` has its first 4 bytes in a field `base`"]);
    assert_has(&package.bindings_of("alone/derived"), &["pub base: [u8; 4],", "fn ratio(body: Body,"]);
    assert_has(
        &package.bindings_of("alone/merged"),
        &[
            "`second(Tree<int>::Node, int*)` cannot be called from Rust: cugl-build 0.2.0 described several C++ types",
            "`whole(Tree<int> const*, int*)` cannot be called",
            "fn keys(a: Key, b: Key,",
        ],
    );
}

#[test]
fn the_hash_of_the_flags_matches_format_1() {
    let package = Package::new();
    let empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    // The hash of "-arch=compute_80\n-Iinclude".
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
    let package = Package::new();
    let folder = "-a, $(touch hacked) 'b'";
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
fn only_existing_cu_files_directly_in_the_folder_can_be_included() {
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
    assert!(package.run(&[("FOLDERS", "one:two")]).unwrap_err().contains("have the same name"));
}

#[test]
#[ignore = "needs nvcc"]
fn an_architecture_may_be_a_compute_capability() {
    let package = Package::new();
    for setting in [("CUGL_ARCHITECTURE", "86"), ("CUGL_ARCHITECTURE", "8.6"), ("OLDEST", "8.6"), ("OLDEST", "sm_86")] {
        assert!(package.build(&[setting]).unwrap().0.contains(".target sm_86"), "{setting:?}");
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
    let ptx = package.build(&[("NVCC", "none"), ("FLAG", "--extended-lambda")]).unwrap().0;
    // The header instantiates a kernel that only CUB's host code can launch.
    assert!(ptx.contains(".entry _Z3set") && !ptx.contains("EmptyKernel"), "{ptx}");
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

/// A struct is shared, with its alignment, whether a `List` or a `Slice` holds it. Types that only look alike are not.
#[test]
#[ignore = "needs nvcc"]
fn bindings_of_two_files_share_only_the_same_types() {
    let package = Package::new();
    let header = "#include <cugl.cuh>
        namespace sim { struct alignas(16) Spark { float a, b, c, d; }; }
        namespace a { enum Mode { Off }; union Word { int whole; float real; }; }
        namespace b { enum Mode { Off }; union Word { int whole; float real; }; }";
    package.write("include/value.h", header);
    for (file, scope, holder, word) in [("set", "a", "List", "int"), ("other", "b", "Slice", "unsigned")] {
        let kernel = format!("void run(cugl::{holder}<sim::Spark>, {scope}::Mode, {scope}::Word, Own)");
        let own = format!("union Own {{ {word} whole; float real; }};");
        package.write(&format!("my kernels/{file}.cu"), format!("#include <value.h>\n{own}\n__global__ {kernel} {{}}"));
    }
    package.run(&[]).unwrap();
    let shared = package.bindings_of("shared");
    assert_has(&shared, &["align_of::<Spark>() == 16"]);
    assert_eq!(shared.matches("pub struct").count(), 1, "{shared}");
}

/// DWARF has no alignments, so a probe must reach each of these structs by a name that C++ accepts.
#[test]
#[ignore = "needs nvcc"]
fn bindings_have_an_alignas_however_it_is_reached() {
    let package = Package::new();
    let names = ["Private", "Protected", "Hidden", "Kernel", "Variable", "Deep", "Far"];
    let structs = String::from_iter(names.map(|name| format!("struct alignas(16) {name} {{ float a[4]; }};\n")));
    let source = format!(
        "namespace sim {{ {structs} }}
        class Closed {{ sim::Private own; protected: sim::Protected shared; }};
        template <class T> struct Base {{ T value; }};
        struct Derived : private Base<sim::Hidden>, Closed {{ int value; }};
        template <int N> struct Nest {{ Nest<N - 1> inner; }};
        template <> struct Nest<0> {{ sim::Deep inner; }};
        struct Near {{ private: sim::Far *far; }};
        namespace outer {{ namespace inner {{
            extern \"C\" __global__ void plain(sim::Kernel *) {{}}
            extern \"C\" {{ __device__ sim::Variable variable; }}
        }} }}
        __global__ void set(Derived, Nest<40> *, Near *) {{}}"
    );
    package.write("my kernels/set.cu", source);
    package.run(&[]).unwrap();
    let bindings = package.bindings();
    for name in names {
        assert_has(&bindings, &[&format!("align_of::<{name}>() == 16")]);
    }
    assert_has(&bindings, &["pub value_2: Hidden,", "pub own: Private,", "pub value: i32,"]);
}

/// For `Derived` and `Unpacked`, nvcc's code disagrees with its own `sizeof` and `offsetof`, so no binding is right.
#[test]
#[ignore = "needs nvcc"]
fn bindings_refuse_a_struct_that_nvcc_lays_out_in_two_ways() {
    let package = Package::new();
    let source = "struct First { char tag; };
        class Second { char before; int middle; char after; };
        struct __attribute__((packed)) Derived : First, Second { int own; };
        struct Unpacked : First, Second { int own; };
        struct Public { char before; int middle; char after; };
        struct Plain : First, Public { int own; };
        __global__ void set(Derived *) {}
        __global__ void unpacked(Unpacked *) {}
        __global__ void fine(Plain *) {}";
    package.write("my kernels/set.cu", source);
    package.run(&[]).unwrap();
    assert_has(
        &package.bindings(),
        &["`set(Derived*)` cannot be called from Rust", "`Derived` in two ways", "`Unpacked` in two ways", "fn fine("],
    );
}

/// The flags make nvcc's front end use Windows's type sizes, and skip a header whose assembly assumes Linux's.
#[test]
#[ignore = "needs nvcc"]
#[cfg(target_os = "linux")]
fn a_long_of_windows_has_32_bits() {
    let package = Package::new();
    let source = "#include <cugl.cuh>
        struct Counts { long one; long1 single; ulong2 two; size_t len; };
        template <class T> __global__ void set(T *to, Counts, cugl::Surface<long2> image) {}
        template __global__ void set(long *, Counts, cugl::Surface<long2>);";
    package.write("my kernels/set.cu", source);
    let flags = "-Xcicc=--force-llp64\n-U__SIZE_TYPE__\n-D__SIZE_TYPE__=unsigned long long\n-D__SM_32_INTRINSICS_H__";
    package.run(&[("FLAG", flags)]).unwrap();
    assert_has(
        &package.bindings(),
        &["one: i32,", "single: i32,", "two: [u32; 2],", "len: usize,", "fn set_i32(", "*mut i32", "Surface<[i32; 2]>"],
    );
}

#[test]
#[ignore = "needs nvcc"]
#[cfg(unix)]
fn nvcc_runs_only_for_a_file_that_has_changed() {
    use std::os::unix::fs::PermissionsExt;
    let package = Package::new();
    let tools = TempDir::new().unwrap();
    let nvcc = tools.path().join("nvcc");
    fs::write(&nvcc, "#!/bin/sh\necho >>\"$0.runs\"\nexec \"$REAL\" \"$@\"\n").unwrap();
    fs::set_permissions(&nvcc, fs::Permissions::from_mode(0o755)).unwrap();
    let real = env::var("NVCC").unwrap_or("nvcc".into());
    // Returns how many times nvcc ran, and the PTX.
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
    // Each of these new headers hides one of the same name that comes later in the search.
    package.write("my kernels/value.h", "#define VALUE 4321");
    assert!(build().1.contains("4321"));
    package.write("first/far.h", "#undef VALUE\n#define VALUE 8765");
    assert!(build().1.contains("8765"));
}

#[test]
#[ignore = "needs nvcc"]
fn a_method_is_safe_unless_its_kernel_cannot_have_guards() {
    let package = Package::new();
    let source = "__global__ void set(int *to) { *to = 1; }\n__global__ void follow(int **to) {\n**to = 1;\n}";
    package.write("my kernels/set.cu", source);
    let (ptx, _) = package.build(&[("CUGL_WRITE_PTX", "1")]).unwrap();
    let bindings = package.bindings();
    assert_has(&bindings, &["safe fn set(", " fn follow(", "follows a pointer", "set.cu:3"]);
    assert!(!bindings.contains("safe fn follow("), "{bindings}");

    // The PTX names its source, but not the folder that it was built in.
    let stored = fs::read_to_string(package.path("my kernels/portable/set.ptx")).unwrap();
    assert!(ptx.contains("\"my kernels/set.cu\"") && !ptx.contains("Acme") && !stored.contains("Acme"), "{stored}");
    package.build(&[("NVCC", "none")]).unwrap();
    assert_eq!(package.bindings(), bindings);
}

#[test]
#[ignore = "needs nvcc"]
fn constants_are_the_users_numbers_and_are_the_same_with_no_nvcc() {
    let package = Package::new();
    let header = "\u{feff}#include <cuda/std/limits>\r\n#define OPEN namespace sim {\r\n\
        OPEN\r\n/// Threads in a row.\r\nconstexpr auto rowThreads = WIDTH * 2u;\r\n}\r\n";
    package.write("include/value.h", header);
    let source = "#include <value.h>\nconstexpr float2 PAIR{1, 2};\nconstexpr short LOW = -sim::rowThreads;";
    package.write("my kernels/set.cu", source);
    package.run(&[("CUGL_WRITE_PTX", "1"), ("FLAG", "-DWIDTH=21")]).unwrap();
    let bindings = package.bindings();
    assert_has(&bindings, &["/// Threads in a row.", "pub const ROW_THREADS: u32 = 42;", "pub const LOW: i16 = -42;"]);
    assert_eq!(bindings.matches("pub const ").count(), 2, "{bindings}");
    package.run(&[("NVCC", "none"), ("FLAG", "-DWIDTH=21")]).unwrap();
    assert_eq!(package.bindings(), bindings);
}

#[test]
#[ignore = "needs nvcc"]
fn checked_in_ptx_is_linked_and_follows_the_files_that_it_is_linked_with() {
    let package = Package::new();
    let main = "__device__ int get();\nextern \"C\" __device__ int count;
        __global__ void set(int *to) {\n*to = get() + count; }";
    package.write("my kernels/set.cu", main);
    let error = package.build(&[]).unwrap_err();
    assert_has(&error, &["my kernels/set.cu:4: `", "` is declared, but no .cu file in the folder defines it"]);

    let library =
        "#include <value.h>\r\nextern \"C\" { __device__ int count; }\r\n__device__ int get() { return VALUE; }
        __global__ void bump() { ++count; }";
    package.write("my kernels/a library.cu", library);
    let directives = package.run(&[("CUGL_WRITE_PTX", "1")]).unwrap();
    assert_has(
        &directives,
        &["warning=The kernels of my kernels/set.cu and of my kernels/a library.cu both use `count`"],
    );
    assert!(!directives.contains("20044"), "{directives}");
    let bindings = package.bindings();
    assert_has(&bindings, &["safe fn set(", "static count: i32;"]);

    let ptx = package.build(&[("NVCC", "none")]).unwrap().0;
    assert!(ptx.contains("1234") && !ptx.contains(".extern") && !ptx.contains("bump"), "{ptx}");
    assert_eq!(package.bindings(), bindings);
    fs::remove_file(package.path("my kernels/a library.cu")).unwrap();
    assert_has(
        &package.build(&[("NVCC", "none")]).unwrap_err(),
        &["set.ptx is out of date", "a library.cu has changed"],
    );
}

#[test]
#[ignore = "needs nvcc"]
fn an_extern_variable_that_no_file_defines_is_the_files_own() {
    let package = Package::new();
    package.write(
        "my kernels/set.cu",
        "extern \"C\" __constant__ float gain;\n__global__ void set(float *to) { *to = gain; }",
    );
    let ptx = package.build(&[]).unwrap().0;
    assert!(!ptx.contains(".extern"), "{ptx}");
    assert_has(&package.bindings(), &["safe fn set(", "static gain: f32;"]);
}
