//! Makes PTX of a folder of kernels: with nvcc, or else from what is checked in.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::checked_in::{self, CheckedIn, Inputs};
use crate::nvcc::{self, Compiled, Job, Nvcc};
use crate::outputs::Outputs;
use crate::sources::{RULE, Sources};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Clone, Debug)]
pub struct Folder {
    pub path: PathBuf,
    pub architecture: String,
    pub flags: Vec<OsString>,
    pub includes: Vec<PathBuf>,
    /// Whether indices are checked. `None` if they never are, so that no such build is checked in.
    pub checked: Option<bool>,
    pub compiler: fn(&Job) -> Result<Compiled>,
}

/// Paths within the package are kept relative, so that checked-in PTX means the same on every machine.
pub fn relative(path: &Path) -> PathBuf {
    env::var_os("CARGO_MANIFEST_DIR").and_then(|package| path.strip_prefix(package).ok()).unwrap_or(path).into()
}

/// A file's text, in whichever encoding and with whichever line ends it was saved.
pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&fs::read(path)?).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Ends the build script with the reason for an error.
pub fn or_exit<T>(outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|error| {
        eprintln!("{error}");
        std::process::exit(1)
    })
}

pub fn warn(text: &str) {
    text.lines().filter(|line| !line.trim().is_empty()).for_each(|line| println!("cargo::warning={line}"));
}

/// Appends older PTX as comments, where cugl's loader finds it if the driver refuses the rest.
fn with_fallback(mut ptx: String, older: &str) -> String {
    if older.contains(".version") {
        ptx.extend(older.lines().flat_map(|line| ["//| ", line, "\n"]));
    }
    ptx
}

impl Folder {
    pub fn new(path: &Path) -> Self {
        let (architecture, flags, includes) = (nvcc::ARCHITECTURE.into(), Vec::new(), Vec::new());
        Self { path: relative(path), architecture, flags, includes, checked: None, compiler: |job| job.compile() }
    }

    /// What the build script chose that checked-in PTX depends on. Folders outside the package differ between machines.
    fn settings(&self) -> Result<Vec<OsString>> {
        let architecture = nvcc::architecture(&self.architecture)?;
        let architecture = (architecture != nvcc::ARCHITECTURE).then(|| format!("-arch={architecture}"));
        let includes = self.includes.iter().filter(|folder| folder.is_relative());
        let includes = includes.map(|folder| format!("-I{}", folder.display()).replace('\\', "/"));
        Ok(architecture.into_iter().chain(includes).map(OsString::from).chain(self.flags.clone()).collect())
    }

    /// Writes `NAME.ptx` into `OUT_DIR` for each `NAME.cu`, and gives each source with its PTX.
    ///
    /// `target` replaces the architecture without outdating what is checked in. `write` checks the PTX in too.
    pub fn compile(
        mut self,
        nvcc: Option<Nvcc>,
        target: Option<String>,
        write: bool,
    ) -> Result<Vec<(PathBuf, String)>> {
        let (out, folder) = (Outputs::open()?, self.path.display().to_string());
        println!("cargo::rerun-if-changed={folder}");
        let Sources { kernels, strays } =
            Sources::of(&self.path).map_err(|error| format!("the folder {folder} cannot be read: {error}"))?;
        let refusal = |stray: &PathBuf| format!("{} is not compiled: {RULE}", stray.display());
        if kernels.is_empty() {
            let strays = strays.iter().map(|stray| format!("\n{}", refusal(stray))).collect::<String>();
            return Err(format!("the folder {folder} has no .cu file{strays}").into());
        }
        let flags = self.settings()?;
        self.architecture = nvcc::architecture(&target.unwrap_or(self.architecture))?;

        let inputs = Inputs { flags: &flags, includes: &self.includes };

        let mut compiled = Vec::new();
        let mut report = Report::default();
        for source in kernels {
            let portable =
                self.path.join("portable").join(source.file_name().unwrap_or_default()).with_extension("ptx");
            if write {
                let nvcc = nvcc.as_ref().ok_or("CUGL_WRITE_PTX needs nvcc")?;
                self.check_in(nvcc, &source, &portable, inputs, &mut report)?;
            }
            let portable = checked_in::read(&portable, inputs, self.checked == Some(true));
            let ptx = self.compile_one(nvcc.as_ref(), &source, portable, &mut report)?;
            out.write(&source, &ptx)?;
            compiled.push((source, ptx));
        }
        for stray in &strays {
            for name in [stray.strip_prefix(&self.path)?, stray.file_name().unwrap_or_default().as_ref()] {
                out.refuse(name, &refusal(stray))?;
            }
        }
        report.print();
        Ok(compiled)
    }

    /// Writes the source's PTX to the file `portable`.
    fn check_in(&self, nvcc: &Nvcc, source: &Path, portable: &Path, inputs: Inputs, report: &mut Report) -> Result<()> {
        let mut builds = vec![self.run(nvcc, source, false, report)?];
        if self.checked.is_some() {
            builds.push(self.run(nvcc, source, true, report)?);
        }
        let mut files = Vec::new();
        for (build, is_checked) in builds.iter().zip([false, true]) {
            let outside = self.with_job(nvcc, source, is_checked, |job| job.own_files())?;
            for file in build.files.iter().filter(|file| file.is_relative() || outside.contains(file)) {
                if !files.contains(file) {
                    files.push(file.clone());
                }
            }
        }
        checked_in::write(portable, [&builds[0].ptx, &builds[builds.len() - 1].ptx], inputs, &files)
    }

    fn compile_one(
        &self,
        nvcc: Option<&Nvcc>,
        source: &Path,
        portable: Option<Result<CheckedIn>>,
        report: &mut Report,
    ) -> Result<String> {
        let compiled = nvcc.map(|nvcc| self.run(nvcc, source, self.checked == Some(true), report).map(|it| it.ptx));
        let portable = match (compiled, portable) {
            (Some(Ok(ptx)), None) => return Ok(ptx),
            (Some(Ok(ptx)), Some(Ok(portable))) => return Ok(with_fallback(ptx, &portable.ptx)),
            (Some(Ok(ptx)), Some(Err(stale))) => {
                warn(&stale.to_string());
                return Ok(ptx);
            }
            (Some(Err(failure)), Some(Ok(_))) if nvcc.is_some_and(|nvcc| nvcc.is_named) => {
                return Err(format!("{failure}\nCorrect that, or set NVCC=none to use the checked-in PTX.").into());
            }
            (Some(Err(failure)), Some(Ok(portable))) => {
                warn(&format!("{failure}\nUsing the checked-in PTX instead. NVCC=none does so without trying."));
                portable
            }
            (Some(Err(failure)), _) => return Err(failure),
            (None, Some(portable)) => portable?,
            (None, None) => {
                let remedy =
                    "Install the CUDA toolkit or set NVCC; or, where there is one, build with CUGL_WRITE_PTX=1";
                return Err(
                    format!("There is no nvcc for {}, and no checked-in PTX. {remedy}.", source.display()).into()
                );
            }
        };
        if portable.lacks_checks {
            let remedy = "Write it again where there is an nvcc, with CUGL_WRITE_PTX=1";
            warn(&format!(
                "The checked-in PTX of {} is of format 1, with no index checks. {remedy}.",
                source.display()
            ));
        }
        Ok(portable.ptx)
    }

    fn with_job<T>(&self, nvcc: &Nvcc, source: &Path, checked: bool, action: impl Fn(&Job) -> T) -> T {
        let flags = Vec::from_iter(checked.then(|| "-DCUGL_CHECKED=".into()).into_iter().chain(self.flags.clone()));
        let Self { architecture, includes, .. } = self;
        action(&Job { nvcc, source, architecture, includes, flags: &flags, more: "" })
    }

    fn run(&self, nvcc: &Nvcc, source: &Path, checked: bool, report: &mut Report) -> Result<Compiled> {
        let compiled = self.with_job(nvcc, source, checked, self.compiler)?;
        report.warnings += &compiled.messages;
        report.warnings.push('\n');
        report.files.extend(compiled.files.iter().cloned());
        Ok(compiled)
    }
}

/// What cargo is told of nvcc's runs once all have succeeded. After a failure cargo would show it all above the error.
#[derive(Default)]
struct Report {
    warnings: String,
    files: BTreeSet<PathBuf>,
}

impl Report {
    fn print(&self) {
        warn(&self.warnings);
        for file in &self.files {
            println!("cargo::rerun-if-changed={}", file.display());
        }
    }
}
