//! Checks `Live` with real files: encodings, line endings, headers and the location of NVRTC.

use std::fs;
use std::path::PathBuf;

use cugl::kernel::CompileOptions;
use cugl::{Cpu, Error, Live};

cugl::kernels! {
    struct AnySize {
        static table: [u8];
    }

    struct OneWord {
        static table: [u8; 4];
    }
}

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::Builder::new().prefix("Acme, $Inc é ").tempdir().unwrap())
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, bytes)).unwrap();
        path
    }
}

const SOURCE: &str = "// Größe\n#include \"size.h\"\n__device__ unsigned char \\\n table[SIZE];\n";

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_takes_any_encoding_and_line_end() {
    let ways: [fn(&str) -> Vec<u8>; 5] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.chars().map(|character| character as u8).collect(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    let (device, folder) = (Cpu::without_gl().unwrap(), Folder::new());
    for save in ways {
        folder.write("size.h", save("// Größe\n#define SIZE 4\n"));
        let mut live = Live::<OneWord>::open(&device, folder.write("a.cu", save(SOURCE))).unwrap();
        folder.write("size.h", save("// Größe\n#define SIZE 8\n"));
        assert_fails!(live.reload(), Error::KernelMismatch { .. }, "4 bytes against 8");
    }
    OneWord::compile(&device, "\u{feff}__device__ unsigned char table[4];").unwrap();
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_runs_again_for_any_header() {
    let (device, folder) = (Cpu::without_gl().unwrap(), Folder::new());
    let source = "#include <angled.cuh>\n#include \"sub/outer.h\"\n#include \"same.h\"\n#include <vendor.h>
        #define NAMED \"named.h\"\n#include NAMED\n__device__ unsigned char table[A + B + C + D + E + F + G];";
    folder.write(
        "k/sub/outer.h",
        "#pragma once\n#include \"same.h\"\n#include \"beside_the_source.h\"\n#include \"../sub/outer.h\"",
    );
    let headers = ["k/angled.cuh", "k/sub/same.h", "k/same.h", "k/beside_the_source.h", "vendor/vendor.h", "k/named.h"];
    let define =
        |value| headers.iter().zip('A'..).map(move |(name, symbol)| (name, format!("#define {symbol} {value}\n")));
    define(1).for_each(|(name, text)| _ = folder.write(name, text));
    let options = CompileOptions::new().include(folder.0.path().join("vendor")).flag("-DG=1");
    let mut live = Live::<AnySize>::open_with(&device, folder.write("k/a.cu", source), options).unwrap();
    for (name, text) in define(2) {
        assert!(!live.reload().unwrap());
        folder.write(name, text);
        assert!(live.reload().unwrap(), "{name}");
    }

    folder.write("k/angled.cuh", "#include \"later.h\"");
    assert_fails!(live.reload(), Error::InvalidSource { .. }, "angled.cuh(1)", "later.h");
    folder.write("k/later.h", "#define A 1");
    assert!(live.reload().unwrap());
}

#[test]
#[ignore = "needs NVRTC and the toolkit's headers"]
fn nvrtc_finds_the_toolkits_libraries() {
    let headers =
        ["cooperative_groups.h", "curand_kernel.h", "cub/block/block_reduce.cuh", "cuda/std/array", "cuda_fp16.h"];
    let source = headers.map(|header| format!("#include <{header}>\n")).concat()
        + "__device__ cuda::std::array<unsigned char, 2 * sizeof(__half)> table;";
    OneWord::compile(&Cpu::without_gl().unwrap(), &source).unwrap();
}

/// Copies NVRTC as its PyPI package lays it out: beside its builtins library, in a folder that the loader does not
/// search.
#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs NVRTC"]
fn nvrtc_isolated_works_from_any_folder() {
    use std::path::Path;

    use crate::isolated::isolated;

    let compile = || _ = OneWord::compile(&Cpu::without_gl().unwrap(), "__device__ unsigned char table[4];").unwrap();
    compile();
    if std::env::var_os("CUGL_NVRTC").is_some() {
        return;
    }
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let folder = Folder::new();
    let loaded = |name| {
        Path::new(
            maps.lines().filter_map(|line| Some(&line[line.find('/')?..])).find(|path| path.contains(name)).unwrap(),
        )
    };
    let library = loaded("libnvrtc.so");
    let companion = loaded("libnvrtc-builtins.so");
    // Some builds look in their own folder, which is turned off here.
    let mut bytes = fs::read(library).unwrap();
    if let Some(at) = bytes.windows(8).position(|window| window == b"$ORIGIN\0") {
        bytes[at..at + 7].copy_from_slice(b"/absent");
    }
    let name = companion.file_name().unwrap().to_str().unwrap().split('.').take(4).collect::<Vec<_>>().join(".");
    folder.write(&name, fs::read(companion).unwrap());
    let path = folder.write("libnvrtc.so", bytes);
    isolated("launch::files::nvrtc_isolated_works_from_any_folder", &[("CUGL_NVRTC", path.to_str().unwrap())], compile);
}
