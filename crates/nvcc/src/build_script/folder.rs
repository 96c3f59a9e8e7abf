//! Produces the PTX of each source in a folder: with nvcc if possible, and otherwise from the checked-in PTX.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Result;
use super::cargo::{relative_to_package, rerun_if_changed, warn};
use super::checked_in::{self, CheckedIn, Settings};
use super::nvcc::{Compiled, DEFAULT_ARCHITECTURE, Job, Nvcc, parse_architecture};
use super::outputs::Outputs;
use super::sources::{Sources, why_skipped};
use crate::fallback;

/// A folder of `.cu` files, and the settings to compile them with.
#[derive(Clone, Debug)]
pub struct Folder {
    /// The folder's path, relative to the package if it is inside it.
    pub path: PathBuf,
    /// The architecture to compile for, such as `compute_86`, `86` or `8.6`.
    pub architecture: String,
    /// Extra arguments for nvcc.
    pub flags: Vec<OsString>,
    /// The folders to search for headers.
    pub includes: Vec<PathBuf>,
    /// Whether this build checks indices. `None` means that no build does, so no checked build is checked in either.
    pub checked: Option<bool>,
    /// The function that runs a job. `cugl-build` replaces [`Job::compile`] with one that also describes and links.
    pub compiler: fn(&Job) -> Result<Compiled>,
}

/// The PTX of one source file.
#[derive(Debug)]
pub struct PtxFile {
    /// The path of the `.cu` file.
    pub source: PathBuf,
    /// The text that `include_ptx!` includes.
    pub ptx: String,
}

impl Folder {
    /// Returns the default settings for the folder at `path`.
    pub fn new(path: &Path) -> Self {
        Self {
            path: relative_to_package(path),
            architecture: DEFAULT_ARCHITECTURE.into(),
            flags: Vec::new(),
            includes: Vec::new(),
            checked: None,
            compiler: |job| job.compile(),
        }
    }

    /// Writes `NAME.ptx` into `OUT_DIR` for each `NAME.cu` in the folder, and returns the PTX too.
    ///
    /// `architecture_override` replaces [`Self::architecture`] without making the checked-in PTX out of date. If
    /// `check_in` is set, `portable/NAME.ptx` is written as well.
    ///
    /// # Errors
    ///
    /// Fails if the folder has no source, the architecture is invalid or a file cannot be written. Also fails if nvcc
    /// is missing or reports an error, unless the source has up-to-date checked-in PTX. That PTX does not excuse the
    /// failure of an nvcc that `NVCC` names, or a failure to check PTX in.
    pub fn compile(
        mut self,
        nvcc: Option<Nvcc>,
        architecture_override: Option<String>,
        check_in: bool,
    ) -> Result<Vec<PtxFile>> {
        let outputs = Outputs::open()?;
        rerun_if_changed(&self.path);
        let Sources { kernels, skipped } = Sources::find(&self.path)?;
        let flags = self.hashed_flags()?;
        self.architecture = parse_architecture(&architecture_override.unwrap_or(self.architecture))?;
        let settings = Settings { flags: &flags, includes: &self.includes };

        let mut compiled = Vec::new();
        let mut report = Report::default();
        for source in kernels {
            let name = source.file_name().unwrap_or_default();
            let portable = self.path.join("portable").join(name).with_extension("ptx");
            if check_in {
                let nvcc = nvcc.as_ref().ok_or("CUGL_WRITE_PTX needs nvcc")?;
                self.check_in(nvcc, &source, &portable, settings, &mut report)?;
            }
            let stored = checked_in::read(&portable, settings, self.is_checked());
            let ptx = match &nvcc {
                Some(nvcc) => self.compile_or_fall_back(nvcc, &source, stored, &mut report)?,
                None => without_nvcc(&source, stored)?,
            };
            outputs.write_ptx(&source, &ptx)?;
            compiled.push(PtxFile { source, ptx });
        }
        // The user may ask for a skipped file as `sub/name` or as `name`.
        for file in &skipped {
            let reason = why_skipped(file);
            outputs.write_error(file.strip_prefix(&self.path)?, &reason)?;
            outputs.write_error(file.file_name().unwrap_or_default().as_ref(), &reason)?;
        }
        report.print();
        Ok(compiled)
    }

    fn is_checked(&self) -> bool {
        self.checked == Some(true)
    }

    /// Returns the flags whose hash is stored in checked-in PTX, so their spelling and order must not change.
    ///
    /// Include folders outside the package are left out, because their paths differ between machines.
    fn hashed_flags(&self) -> Result<Vec<OsString>> {
        let mut flags = Vec::new();
        let architecture = parse_architecture(&self.architecture)?;
        if architecture != DEFAULT_ARCHITECTURE {
            flags.push(format!("-arch={architecture}").into());
        }
        for folder in self.includes.iter().filter(|folder| folder.is_relative()) {
            flags.push(format!("-I{}", folder.display()).replace('\\', "/").into());
        }
        flags.extend(self.flags.iter().cloned());
        Ok(flags)
    }

    /// Compiles the plain and the checked build of `source`, and writes them to the file `portable`.
    fn check_in(
        &self,
        nvcc: &Nvcc,
        source: &Path,
        portable: &Path,
        settings: Settings,
        report: &mut Report,
    ) -> Result<()> {
        let plain = self.run(nvcc, source, false, report)?;
        let checked = match self.checked {
            Some(_) => Some(self.run(nvcc, source, true, report)?),
            None => None,
        };
        // Each file inside the package gets a stamp, and so does each of the user's headers outside it.
        let mut files = Vec::new();
        for (build, is_checked) in [(Some(&plain), false), (checked.as_ref(), true)] {
            let Some(build) = build else { continue };
            let mut user_files = Vec::new();
            for source in [source].into_iter().chain(build.linked.iter().map(PathBuf::as_path)) {
                user_files.extend(self.with_job(nvcc, source, is_checked, |job| job.user_files())?);
            }
            for file in &build.files {
                if (file.is_relative() || user_files.contains(file)) && !files.contains(file) {
                    files.push(file.clone());
                }
            }
        }
        let checked = checked.as_ref().unwrap_or(&plain);
        checked_in::write(portable, &plain.ptx, &checked.ptx, settings, &files)
    }

    /// Compiles `source`. If that fails and the user did not choose this nvcc, returns the checked-in PTX instead.
    fn compile_or_fall_back(
        &self,
        nvcc: &Nvcc,
        source: &Path,
        stored: Option<Result<CheckedIn>>,
        report: &mut Report,
    ) -> Result<String> {
        match (self.run(nvcc, source, self.is_checked(), report), stored) {
            (Ok(compiled), None) => Ok(compiled.ptx),
            (Ok(compiled), Some(Ok(stored))) => Ok(with_fallback(compiled.ptx, &stored.ptx)),
            (Ok(compiled), Some(Err(out_of_date))) => {
                warn(&out_of_date.to_string());
                Ok(compiled.ptx)
            }
            (Err(failure), Some(Ok(_))) if nvcc.is_explicit => {
                Err(format!("{failure}\nCorrect that, or set NVCC=none to use the checked-in PTX.").into())
            }
            (Err(failure), Some(Ok(stored))) => {
                warn(&format!("{failure}\nUsing the checked-in PTX instead. Set NVCC=none to skip nvcc."));
                Ok(use_checked_in(source, stored))
            }
            (Err(failure), _) => Err(failure),
        }
    }

    fn with_job<T>(&self, nvcc: &Nvcc, source: &Path, checked: bool, action: impl Fn(&Job) -> T) -> T {
        let mut flags = self.flags.clone();
        if checked {
            flags.insert(0, "-DCUGL_CHECKED=".into());
        }
        let Self { architecture, includes, .. } = self;
        action(&Job { nvcc, source, architecture, includes, flags: &flags, appended_code: "" })
    }

    fn run(&self, nvcc: &Nvcc, source: &Path, checked: bool, report: &mut Report) -> Result<Compiled> {
        let compiled = self.with_job(nvcc, source, checked, self.compiler)?;
        report.warnings += &compiled.messages;
        report.warnings.push('\n');
        report.files.extend(compiled.files.iter().cloned());
        Ok(compiled)
    }
}

fn without_nvcc(source: &Path, stored: Option<Result<CheckedIn>>) -> Result<String> {
    let Some(stored) = stored else {
        let message = format!(
            "There is no nvcc for {}, and no checked-in PTX. Install the CUDA toolkit or set NVCC; or build with \
             CUGL_WRITE_PTX=1 on a machine that has nvcc.",
            source.display()
        );
        return Err(message.into());
    };
    Ok(use_checked_in(source, stored?))
}

/// Returns the checked-in PTX, and warns if it lacks the index checks that this build should have.
fn use_checked_in(source: &Path, stored: CheckedIn) -> String {
    if stored.lacks_checks {
        warn(&format!(
            "The checked-in PTX of {} is of format 1, with no index checks. Build with CUGL_WRITE_PTX=1 on a machine \
             that has nvcc to write it again.",
            source.display()
        ));
    }
    stored.ptx
}

/// Appends the checked-in PTX to `ptx` as comments. cugl loads it if the driver is too old for `ptx` itself.
fn with_fallback(mut ptx: String, checked_in: &str) -> String {
    if checked_in.contains(".version") {
        fallback::append(&mut ptx, checked_in);
    }
    ptx
}

/// nvcc's warnings and input files, which are reported to Cargo only once every source has compiled.
///
/// When a build script fails, Cargo shows all that it has printed, which would bury the error.
#[derive(Default)]
struct Report {
    warnings: String,
    files: BTreeSet<PathBuf>,
}

impl Report {
    fn print(&self) {
        warn(&self.warnings);
        for file in &self.files {
            rerun_if_changed(file);
        }
    }
}
