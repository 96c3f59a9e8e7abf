//! Makes PTX of a folder of kernels: with nvcc, or else from what is checked in.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::checked_in;
use crate::nvcc::{self, Nvcc};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const HEADER: &str = include_str!("../kernels/include/cugl.cuh");

#[derive(Clone, Debug)]
pub struct Folder {
    pub path: PathBuf,
    pub architecture: String,
    pub flags: Vec<OsString>,
    pub includes: Vec<PathBuf>,
    pub checked: bool,
}

/// Paths within the package are kept relative, so that checked-in PTX means the same on every machine.
pub fn relative(path: &Path) -> PathBuf {
    env::var_os("CARGO_MANIFEST_DIR").and_then(|package| path.strip_prefix(package).ok()).unwrap_or(path).into()
}

/// The files after the colon of a rule that nvcc wrote for make.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let files = rule.split_once(": ").unwrap_or_default().1.replace("\\ ", "\0");
    files
        .split_whitespace()
        .filter(|&word| word != "\\")
        .map(|file| relative(file.replace('\0', " ").as_ref()))
        .collect()
}

fn warn(text: &str) {
    text.lines().filter(|line| !line.trim().is_empty()).for_each(|line| println!("cargo::warning={line}"));
}

/// Each `NAME.cu` in `folder`, with the file name `NAME.ptx`.
fn sources(folder: &Path) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "cu"));
    paths.sort();
    let named = |path: PathBuf| (path.clone(), Path::new(path.file_name().unwrap_or_default()).with_extension("ptx"));
    Ok(paths.into_iter().map(named).collect())
}

/// Appends older PTX to the file `ptx` as comments, where cugl's loader finds it if the driver refuses the rest.
fn append_fallback(ptx: &Path, older: &str) -> io::Result<()> {
    let mut text = fs::read_to_string(ptx)?.trim_end_matches('\0').to_owned();
    if older.contains(".version") {
        text.extend(["\n"].into_iter().chain(older.lines().flat_map(|line| ["//| ", line, "\n"])));
    }
    fs::write(ptx, text)
}

impl Folder {
    pub fn new(path: &Path) -> Self {
        let architecture = nvcc::ARCHITECTURE.into();
        Self { path: relative(path), architecture, flags: Vec::new(), includes: Vec::new(), checked: false }
    }

    /// Writes `NAME.ptx` into `OUT_DIR` for each `NAME.cu`, or ends the build script with the reason why it cannot.
    ///
    /// `target` replaces the architecture without outdating what is checked in. `write` checks the PTX in too.
    pub fn compile(self, nvcc: Option<Nvcc>, target: Option<String>, write: bool) {
        if let Err(error) = self.compile_all(nvcc, target, write) {
            eprintln!("{error}");
            std::process::exit(1);
        }
    }

    /// What the build script chose that checked-in PTX depends on. Folders outside the package differ between machines.
    fn settings(&self) -> Vec<OsString> {
        let architecture = (self.architecture != nvcc::ARCHITECTURE).then(|| format!("-arch={}", self.architecture));
        let includes = self.includes.iter().filter(|folder| folder.is_relative());
        let includes = includes.map(|folder| format!("-I{}", folder.display()).replace('\\', "/"));
        architecture.into_iter().chain(includes).map(OsString::from).chain(self.flags.clone()).collect()
    }

    fn compile_all(mut self, nvcc: Option<Nvcc>, target: Option<String>, write: bool) -> Result<()> {
        let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cugl-build must be called from a build script")?);
        let folder = self.path.display().to_string();
        println!("cargo::rerun-if-changed={folder}");
        let sources = sources(&self.path).map_err(|error| format!("the folder {folder} cannot be read: {error}"))?;
        if sources.is_empty() {
            return Err(format!("the folder {folder} has no .cu file").into());
        }
        fs::create_dir_all(out.join("cugl"))?;
        fs::write(out.join("cugl/cugl.cuh"), HEADER)?;
        let settings = self.settings();
        self.architecture = target.unwrap_or(self.architecture);

        for (source, name) in sources {
            let (ptx, portable) = (out.join(&name), self.path.join("portable").join(&name));
            if write {
                let files = self.run(nvcc.as_ref().ok_or("CUGL_WRITE_PTX needs nvcc")?, &source, &ptx, false)?;
                checked_in::write(&portable, &fs::read_to_string(&ptx)?, &settings, &files)?;
            }
            self.compile_one(nvcc.as_ref(), &source, &ptx, checked_in::read(&portable, &settings))?;
        }
        Ok(())
    }

    fn compile_one(
        &self,
        nvcc: Option<&Nvcc>,
        source: &Path,
        ptx: &Path,
        portable: Option<Result<String>>,
    ) -> Result<()> {
        let compiled = nvcc.map(|nvcc| self.run(nvcc, source, ptx, self.checked));
        match (compiled, portable) {
            (Some(Ok(_)), None) => {}
            (Some(Ok(_)), Some(Ok(portable))) => append_fallback(ptx, &portable)?,
            (Some(Ok(_)), Some(Err(stale))) => warn(&stale.to_string()),
            (Some(Err(failure)), Some(Ok(_))) if nvcc.is_some_and(|nvcc| nvcc.is_named) => {
                return Err(format!("{failure}\nCorrect that, or set NVCC=none to use the checked-in PTX.").into());
            }
            (Some(Err(failure)), Some(Ok(portable))) => {
                warn(&format!("{failure}\nUsing the checked-in PTX instead. NVCC=none does so without trying."));
                fs::write(ptx, portable)?;
            }
            (Some(Err(failure)), _) => return Err(failure),
            (None, Some(portable)) => fs::write(ptx, portable?)?,
            (None, None) => {
                let remedy =
                    "Install the CUDA toolkit or set NVCC; or, where there is one, build with CUGL_WRITE_PTX=1";
                return Err(
                    format!("There is no nvcc for {}, and no checked-in PTX. {remedy}.", source.display()).into()
                );
            }
        }
        Ok(())
    }

    /// Compiles one file, and gives those that it is made of.
    fn run(&self, nvcc: &Nvcc, source: &Path, ptx: &Path, checked: bool) -> Result<Vec<PathBuf>> {
        let (rule, ours) = (ptx.with_extension("d"), ptx.with_file_name("cugl"));
        let mut options: Vec<OsString> = vec!["-MD".into(), "-MF".into(), rule.clone().into()];
        options.extend(self.includes.iter().chain([&ours]).flat_map(|folder| ["-I".into(), folder.into()]));
        options.extend(checked.then(|| "-DCUGL_CHECKED".into()).into_iter().chain(self.flags.clone()));
        warn(&nvcc.compile(source, ptx, &self.architecture, &options)?);

        let mut files = prerequisites(&fs::read_to_string(rule)?);
        files.retain(|file| !file.starts_with(relative(&ours)) && file.is_file());
        files.iter().for_each(|file| println!("cargo::rerun-if-changed={}", file.display()));
        Ok(files)
    }
}
