//! Finds nvcc, and runs it on one source file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::cargo::{relative_to_package, rerun_if_changed};
use super::sources::Sources;
use super::{Result, read_text};
use crate::{HEADERS, messages, toolkit};

/// The environment variables that nvcc itself reads, and that may change its output.
pub const NVCC_VARIABLES: [&str; 3] = ["NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

/// The oldest architecture that every nvcc from 10 to 13 accepts.
///
/// The default is fixed because the build machine's GPU says nothing about the GPU that the program will run on.
pub(super) const DEFAULT_ARCHITECTURE: &str = "compute_75";

/// The name of the temporary file that includes the user's source, and that nvcc compiles in its place.
const WRAPPER: &str = ".input.cu";

/// Returns nvcc's name for an architecture, which may be written as a compute capability, such as `86` or `8.6`.
pub(super) fn parse_architecture(name: &str) -> Result<String> {
    let trimmed = name.trim();
    let capability = trimmed.replace('.', "");
    let digits = capability.trim_end_matches(['a', 'f']);
    if digits.len() > 1 && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        Ok(format!("compute_{capability}"))
    } else if trimmed.starts_with("compute_") || trimmed.starts_with("sm_") || trimmed == "native" {
        Ok(trimmed.into())
    } else {
        Err(format!("{name:?} is not a GPU architecture; use one such as compute_86, 86 or 8.6").into())
    }
}

/// The nvcc that a build uses.
#[derive(Debug)]
pub struct Nvcc {
    /// The program's path, or a name to look up on `PATH`.
    pub path: PathBuf,
    /// Whether the user chose it with `NVCC`. Otherwise it was found, perhaps through a variable that an installer set.
    pub(super) is_explicit: bool,
}

impl Nvcc {
    /// Returns the nvcc that the variable `NVCC` names, or else the first one in [`toolkit::bin_folders`].
    ///
    /// Returns `None` if there is none, if `NVCC` is `none`, or on docs.rs. Also has Cargo rerun the build script when
    /// the compiler changes, or a variable other than `PATH` that affects it.
    pub fn find() -> Option<Self> {
        for name in ["NVCC", "DOCS_RS"].iter().chain(&toolkit::ROOT_VARIABLES).chain(&NVCC_VARIABLES) {
            println!("cargo::rerun-if-env-changed={name}");
        }
        if env::var_os("DOCS_RS").is_some() {
            return None;
        }
        let nvcc = match env::var_os("NVCC").filter(|name| !name.is_empty()) {
            Some(name) if name == "none" => return None,
            Some(name) => Self { path: name.into(), is_explicit: true },
            None => Self { path: Self::search()?, is_explicit: false },
        };
        if nvcc.path.is_file() {
            rerun_if_changed(&nvcc.path);
        }
        Some(nvcc)
    }

    fn search() -> Option<PathBuf> {
        toolkit::bin_folders().map(|folder| folder.join(toolkit::NVCC_FILE_NAME)).find(|nvcc| nvcc.is_file())
    }

    /// Returns the toolkit's root folder if it is inside the package.
    fn toolkit_in_package(&self) -> Option<PathBuf> {
        let root = relative_to_package(self.path.parent()?.parent()?);
        (root.is_relative() && root.file_name().is_some()).then_some(root)
    }
}

/// The inputs of one run of nvcc.
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    /// The compiler.
    pub nvcc: &'a Nvcc,
    /// The `.cu` file.
    pub source: &'a Path,
    /// nvcc's name for the architecture, such as `compute_75`.
    pub architecture: &'a str,
    /// The folders to search for headers. cugl's own are found without one.
    pub includes: &'a [PathBuf],
    /// Extra arguments for nvcc.
    pub flags: &'a [OsString],
    /// C++ code to compile after the source, in the same translation unit.
    pub appended_code: &'a str,
}

/// The outputs of a successful run of nvcc.
#[derive(Debug)]
pub struct Compiled {
    /// The PTX, with everything that depends on the temporary folder's name made constant.
    pub ptx: String,
    /// The warnings that nvcc printed.
    pub messages: String,
    /// The source and the headers that nvcc read, apart from cugl's and those of a toolkit inside the package.
    pub files: Vec<PathBuf>,
    /// The other sources that have been linked into the PTX. They and their headers are among the `files`.
    pub linked: Vec<PathBuf>,
}

impl Job<'_> {
    /// Compiles the source to PTX.
    ///
    /// # Errors
    ///
    /// Fails if nvcc cannot be started, cannot take one of the paths, or rejects the source. The error's text then
    /// includes nvcc's own messages.
    pub fn compile(&self) -> Result<Compiled> {
        self.run(Some("-MD"))
    }

    /// Returns the source as the preprocessor leaves it for the device's compiler, with line markers.
    ///
    /// # Errors
    ///
    /// The same as for [`compile`](Self::compile).
    pub fn preprocess(&self) -> Result<String> {
        Ok(self.run(None)?.ptx)
    }

    /// Lists the other files that are compiled in the source's folder.
    ///
    /// # Errors
    ///
    /// Fails if the folder cannot be read.
    pub fn other_sources(&self) -> Result<Vec<PathBuf>> {
        let mut sources = Sources::find(&self.source.with_file_name(""))?.kernels;
        sources.retain(|source| source != self.source);
        Ok(sources)
    }

    /// Returns the source and the headers that are neither the toolkit's nor the system's, even outside the package.
    pub(super) fn user_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = self.run(Some("-MMD"))?.files;
        // nvcc includes this header in every file, so it reveals the toolkit's include folder.
        let runtime = files.iter().find(|file| file.is_absolute() && file.ends_with("cuda_runtime.h"));
        if let Some(toolkit) = runtime.and_then(|header| header.parent()?.canonicalize().ok()) {
            files.retain(|file| !file.canonicalize().is_ok_and(|file| file.starts_with(&toolkit)));
        }
        Ok(files)
    }

    /// Runs nvcc. `dependency_flag` is `-MD` to list every header, or `-MMD` to leave out the system's. With neither,
    /// nvcc only preprocesses.
    fn run(&self, dependency_flag: Option<&str>) -> Result<Compiled> {
        let temporary = tempfile::tempdir()?;
        let scratch = temporary.path();
        let rule_file = scratch.join("rule");
        let ptx_file = scratch.join("ptx");
        for (name, text) in HEADERS {
            fs::write(scratch.join(name), text)?;
        }
        let includes: Vec<_> = self.includes.iter().map(PathBuf::as_path).chain([scratch]).collect();

        let mut command = Command::new(&self.nvcc.path);
        let phase = if dependency_flag.is_some() { "--ptx" } else { "--preprocess" };
        command.args([phase, "--gpu-architecture", self.architecture]);
        // No host code is generated, so the version of the host compiler hardly matters.
        command.arg("--allow-unsupported-compiler");
        if let Some(flag) = dependency_flag {
            command.args([flag, "-MF"]).arg(&rule_file);
        }
        command.args(self.flags).arg("-o").arg(&ptx_file);
        command.args(input_arguments(scratch, self.source, &includes, self.appended_code)?);
        let output = command.output().map_err(|error| self.failure(&error.to_string()))?;
        let messages = self.hide_wrapper(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        if !output.status.success() {
            return Err(self.failure(&messages).into());
        }

        // Other machines have the toolkit elsewhere or not at all, so its headers must not count as the package's.
        let mut excluded = vec![relative_to_package(scratch)];
        excluded.extend(self.nvcc.toolkit_in_package());
        let is_excluded = |file: &Path| excluded.iter().any(|folder| file.starts_with(folder));
        let rule = if dependency_flag.is_some() { read_text(&rule_file)? } else { String::new() };
        let files = prerequisites(&rule).filter(|file| !is_excluded(file) && file.is_file()).collect();

        let ptx = read_text(&ptx_file)?.replace(&*scratch.to_string_lossy(), "cugl");
        let ptx = ptx.trim_end_matches(['\0', '\n']).to_owned() + "\n";
        Ok(Compiled { ptx: without_path_hash(ptx), messages, files, linked: Vec::new() })
    }

    /// Makes nvcc's messages read as if it had compiled the source directly.
    fn hide_wrapper(&self, messages: &str) -> String {
        let messages: String = messages.split_inclusive('\n').filter(|line| !line.contains(WRAPPER)).collect();
        let source = self.source.display().to_string();
        messages.replace(&format!("./{source}"), &source)
    }

    /// Returns the error message for a run that failed with these messages.
    fn failure(&self, messages: &str) -> String {
        let mut messages = messages::without_warnings(messages);
        if messages.contains("cl.exe") {
            messages += "\nnvcc needs Visual Studio's cl.exe: build in a Developer Command Prompt, or set NVCC_CCBIN.";
        }
        format!("{} could not compile {}:\n{messages}", self.nvcc.path.display(), self.source.display())
    }
}

/// Returns the files after the colon of the Makefile rule that nvcc wrote, which has one on each line.
fn prerequisites(rule: &str) -> impl Iterator<Item = PathBuf> {
    let (_target, files) = rule.split_once(": ").unwrap_or_default();
    files.lines().map(|line| {
        let file = line.trim_start().trim_end_matches(" \\").replace("\\ ", " ");
        relative_to_package(file.trim_start_matches("./").as_ref())
    })
}

/// Zeroes the hash of the input's path that nvcc puts into names with internal linkage.
///
/// The input is in a new temporary folder for each run, so the PTX would otherwise differ each time.
fn without_path_hash(ptx: String) -> String {
    let hash = ["_INTERNAL_", "_GLOBAL__N__"].iter().find_map(|prefix| ptx.split_once(prefix)?.1.get(..8));
    match hash {
        Some(hash) => ptx.replace(&format!("_{hash}_"), "_00000000_"),
        None => ptx,
    }
}

/// Returns the arguments that name the source and the include folders, and writes the files that they refer to.
///
/// nvcc splits its options at commas, and passes them and its input's full path to a shell. So it must see none of the
/// user's paths. Its input is a wrapper in `scratch` that includes the source, and the host's preprocessor reads the
/// include folders from a response file there.
#[cfg(unix)]
fn input_arguments(scratch: &Path, source: &Path, includes: &[&Path], appended_code: &str) -> Result<Vec<OsString>> {
    let name = source.as_os_str().as_encoded_bytes();
    if name.iter().any(|byte| b"\"\n".contains(byte)) {
        return Err(format!("{source:?} cannot be compiled, as its path has a quote or a line end; rename it").into());
    }
    let mut options = b"-iquote .".to_vec();
    for folder in includes {
        options.extend(b" -I ");
        // In a response file, a backslash makes any byte literal.
        options.extend(folder.as_os_str().as_encoded_bytes().iter().flat_map(|&byte| [b'\\', byte]));
    }
    let response_file = scratch.join("options");
    fs::write(&response_file, options)?;
    let wrapper = scratch.join(WRAPPER);
    fs::write(&wrapper, [b"#include \"", name, b"\"\n", appended_code.as_bytes()].concat())?;
    Ok(vec!["-Xcompiler".into(), format!("\"@{}\"", response_file.display()).into(), wrapper.into()])
}

/// Returns the arguments that name the source and the include folders. The wrapper is used only to append code.
#[cfg(not(unix))]
fn input_arguments(scratch: &Path, source: &Path, includes: &[&Path], appended_code: &str) -> Result<Vec<OsString>> {
    let mut arguments: Vec<OsString> = Vec::new();
    for folder in includes {
        // nvcc would split the path at a comma, and its shell would expand `%NAME%`. Either could find a wrong header.
        let name = folder.to_string_lossy();
        if name.contains(',') || name.matches('%').count() > 1 {
            let message = format!("nvcc cannot search {name}, as its path has a comma or percent signs; rename it");
            return Err(message.into());
        }
        arguments.push("-I".into());
        arguments.push(folder.as_os_str().to_owned());
    }
    let wrapper = scratch.join(WRAPPER);
    fs::write(&wrapper, format!("#include \"{}\"\n{appended_code}", std::path::absolute(source)?.display()))?;
    let input = if appended_code.is_empty() { Path::new(".").join(source) } else { wrapper };
    arguments.push(input.into_os_string());
    Ok(arguments)
}
