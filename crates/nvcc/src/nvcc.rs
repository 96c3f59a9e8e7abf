//! Finds and runs nvcc.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::folder::{Result, read_text, relative};
use crate::{HEADER, messages, toolkit};

/// Variables that nvcc itself reads.
pub const NVCC_OPTIONS: [&str; 3] = ["NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

/// The oldest that every nvcc from 10 to 13 accepts. The build machine's GPU says nothing about the user's.
pub const ARCHITECTURE: &str = "compute_75";

/// nvcc's name for an architecture, which may be given as a compute capability: `86` or `8.6`.
pub fn architecture(name: &str) -> Result<String> {
    let number = name.trim().replace('.', "");
    let digits = number.trim_end_matches(['a', 'f']);
    match name.trim() {
        _ if digits.len() > 1 && digits.bytes().all(|byte| byte.is_ascii_digit()) => Ok(format!("compute_{number}")),
        name if name.starts_with("compute_") || name.starts_with("sm_") || name == "native" => Ok(name.into()),
        _ => Err(format!("{name:?} is no GPU architecture; give one, such as compute_86, 86 or 8.6").into()),
    }
}

pub struct Compiled {
    pub ptx: String,
    /// nvcc's own.
    pub messages: String,
    /// What it is made of, apart from `cugl.cuh` and a toolkit inside the package.
    pub files: Vec<PathBuf>,
}

/// The files after the colon of a rule that nvcc wrote for make, which has a line for each.
fn prerequisites(rule: &str) -> impl Iterator<Item = PathBuf> {
    rule.split_once(": ").unwrap_or_default().1.lines().map(|line| {
        let file = line.trim_start().trim_end_matches(" \\").replace("\\ ", " ");
        relative(file.trim_start_matches("./").as_ref())
    })
}

/// Names with internal linkage have a hash of the input's path, which is another at each run.
fn without_path_hash(ptx: String) -> String {
    let hash = ["_INTERNAL_", "_GLOBAL__N__"].iter().find_map(|start| ptx.split_once(start)?.1.get(..8));
    hash.map_or(ptx.clone(), |hash| ptx.replace(&format!("_{hash}_"), "_00000000_"))
}

/// The arguments that name the source and the folders of headers.
///
/// nvcc splits its options at commas, and hands them and its input's full path to a shell. So it gets an input in
/// `scratch` that includes the source, and the host's preprocessor reads the folders from a file there.
#[cfg(unix)]
fn inputs(scratch: &Path, source: &Path, includes: &[&Path], more: &str) -> Result<Vec<OsString>> {
    let name = source.as_os_str().as_encoded_bytes();
    if name.iter().any(|byte| b"\"\n".contains(byte)) {
        return Err(format!("{source:?} cannot be compiled, as its path has a quote or a line end; rename it").into());
    }
    let (input, options) = (scratch.join(".input.cu"), scratch.join("options"));
    let escaped =
        |folder: &&Path| folder.as_os_str().as_encoded_bytes().iter().flat_map(|&byte| [b'\\', byte]).collect();
    let folders = includes.iter().map(escaped).flat_map(|folder: Vec<u8>| [&b" -I "[..], &folder].concat());
    fs::write(&options, Vec::from_iter(b"-iquote .".iter().copied().chain(folders)))?;
    fs::write(&input, [b"#include \"", name, b"\"\n", more.as_bytes()].concat())?;
    Ok(vec!["-Xcompiler".into(), format!("\"@{}\"", options.display()).into(), input.into()])
}

#[cfg(not(unix))]
fn inputs(scratch: &Path, source: &Path, includes: &[&Path], more: &str) -> Result<Vec<OsString>> {
    // nvcc would take such a folder for two, or its shell would expand a variable, and another header might be found.
    for folder in includes.iter().map(|folder| folder.to_string_lossy()) {
        if folder.contains(',') || folder.matches('%').count() > 1 {
            return Err(
                format!("nvcc cannot search {folder}, as its path has a comma or percent signs; rename it").into()
            );
        }
    }
    let input = scratch.join(".input.cu");
    fs::write(&input, format!("#include \"{}\"\n{more}", std::path::absolute(source)?.display()))?;
    let folders = includes.iter().flat_map(|folder| ["-I".into(), folder.into()]);
    Ok(folders.chain([if more.is_empty() { Path::new(".").join(source) } else { input }.into()]).collect())
}

#[derive(Debug)]
pub struct Nvcc {
    pub path: PathBuf,
    /// Whether `NVCC` named it. Any other was merely found, perhaps through a variable that an installer set.
    pub is_named: bool,
}

impl Nvcc {
    /// Also tells cargo what the choice depends on.
    pub fn find() -> Option<Self> {
        for name in ["NVCC", "DOCS_RS"].iter().chain(&toolkit::VARIABLES).chain(&NVCC_OPTIONS) {
            println!("cargo::rerun-if-env-changed={name}");
        }
        let nvcc = match env::var_os("NVCC").filter(|nvcc| !nvcc.is_empty()) {
            _ if env::var_os("DOCS_RS").is_some() => None,
            Some(nvcc) => (nvcc != "none").then(|| Self { path: nvcc.into(), is_named: true }),
            None => Self::search().map(|path| Self { path, is_named: false }),
        }?;
        if nvcc.path.is_file() {
            println!("cargo::rerun-if-changed={}", nvcc.path.display());
        }
        Some(nvcc)
    }

    fn search() -> Option<PathBuf> {
        toolkit::bin_folders().map(|folder| folder.join(toolkit::NVCC)).find(|nvcc| nvcc.is_file())
    }
}

/// One run of nvcc.
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    pub nvcc: &'a Nvcc,
    pub source: &'a Path,
    pub architecture: &'a str,
    pub includes: &'a [PathBuf],
    pub flags: &'a [OsString],
    /// Code to follow the source.
    pub more: &'a str,
}

impl Job<'_> {
    /// The error has nvcc's own messages.
    pub fn compile(&self) -> Result<Compiled> {
        self.run("-MD")
    }

    /// The source and the headers that are neither the toolkit's nor the system's, wherever they are.
    pub fn own_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = self.run("-MMD")?.files;
        // nvcc includes this header in every file.
        let runtime = files.iter().find(|file| file.is_absolute() && file.ends_with("cuda_runtime.h"));
        if let Some(toolkit) = runtime.and_then(|header| header.parent()?.canonicalize().ok()) {
            files.retain(|file| !file.canonicalize().is_ok_and(|file| file.starts_with(&toolkit)));
        }
        Ok(files)
    }

    /// `listing` is the option that chooses which headers nvcc lists.
    fn run(&self, listing: &str) -> Result<Compiled> {
        let Self { nvcc, source, architecture, includes, flags, more } = *self;
        let scratch = tempfile::tempdir()?;
        let [rule, ptx, header] = ["rule", "ptx", "cugl.cuh"].map(|name| scratch.path().join(name));
        fs::write(header, HEADER)?;
        let includes = Vec::from_iter(includes.iter().map(PathBuf::as_path).chain([scratch.path()]));

        let mut command = Command::new(&nvcc.path);
        // No host code is generated, so the version of the host compiler hardly matters.
        command.args(["--ptx", "--gpu-architecture", architecture, "--allow-unsupported-compiler", listing, "-MF"]);
        command.arg(&rule).args(flags).arg("-o").arg(&ptx).args(inputs(scratch.path(), source, &includes, more)?);
        let (succeeded, messages) = match command.output() {
            Ok(output) => (
                output.status.success(),
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
            ),
            Err(error) => (false, error.to_string()),
        };
        let is_ours = |line: &&str| line.contains(".input.cu");
        let messages: String = str::split_inclusive(&messages, '\n').filter(|line| !is_ours(line)).collect();
        let messages = messages.replace(&format!("./{}", source.display()), &source.display().to_string());
        if !succeeded {
            let messages = messages::without_warnings(&messages);
            let hint = match messages.contains("cl.exe") {
                true => "\nnvcc needs Visual Studio's cl.exe: build in a Developer Command Prompt, or set NVCC_CCBIN.",
                false => "",
            };
            return Err(
                format!("{} could not compile {}:\n{messages}{hint}", nvcc.path.display(), source.display()).into()
            );
        }

        // Other builders have a toolkit elsewhere, or none.
        let toolkit = nvcc.path.parent().and_then(Path::parent).map(relative);
        let toolkit = toolkit.filter(|root| root.is_relative() && root.file_name().is_some());
        let is_apart =
            |file: &PathBuf| toolkit.iter().chain([&relative(scratch.path())]).any(|it| file.starts_with(it));
        let files = prerequisites(&read_text(&rule)?).filter(|file| !is_apart(file) && file.is_file()).collect();
        let ptx = read_text(&ptx)?.replace(&*scratch.path().to_string_lossy(), "cugl");
        Ok(Compiled { ptx: without_path_hash(ptx.trim_end_matches(['\0', '\n']).to_owned() + "\n"), messages, files })
    }
}
