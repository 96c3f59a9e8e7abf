//! Runs kernels with another runtime, in a Python child process.
//!
//! The script reads a kernel's name from each line of its input, and runs the kernel. It writes the kernel's output to
//! the file `output`, and then prints `= SECONDS`.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

pub struct Peer {
    pub name: &'static str,
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
    /// Holds the script, its output and the runtime's cache, which starts empty so that a first launch has to compile.
    folder: TempDir,
}

impl Peer {
    /// Starts NVIDIA Warp, with a Python that has warp-lang.
    pub fn warp(python: &Path) -> Result<Self> {
        Self::start("Warp", python, &[("main.py", include_str!("by_warp.py"))], &[])
    }

    /// Starts the OpenCL platform whose name contains `platform`, with a Python that has pyopencl.
    pub fn opencl(name: &'static str, python: &Path, platform: &str) -> Result<Self> {
        let files = [("main.py", include_str!("by_opencl.py")), ("workloads.cl", include_str!("workloads.cl"))];
        Self::start(name, python, &files, &[platform])
    }

    fn start(name: &'static str, python: &Path, files: &[(&str, &str)], arguments: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        files.iter().try_for_each(|(file, text)| std::fs::write(folder.path().join(file), text))?;
        let mut command = Command::new(std::path::absolute(python)?);
        command.current_dir(&folder).arg("main.py").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.envs(["WARP_CACHE_PATH", "POCL_CACHE_DIR"].map(|variable| (variable, folder.path())));
        let mut child = command.spawn().with_context(|| format!("starting {}", python.display()))?;
        let answers = BufReader::new(child.stdout.take().context("no output")?).lines();
        Ok(Self { name, child, answers, folder })
    }

    /// Runs a kernel, and returns its time in seconds.
    pub fn run(&mut self, kernel: &str) -> Result<f64> {
        writeln!(self.child.stdin.as_mut().context("no input")?, "{kernel}")?;
        loop {
            let line = self.answers.next().with_context(|| format!("{}'s process has ended", self.name))??;
            if let Some(seconds) = line.strip_prefix("= ") {
                return Ok(seconds.parse()?);
            }
        }
    }

    /// The bytes that the last kernel wrote.
    pub fn output(&self) -> Result<Vec<u8>> {
        Ok(std::fs::read(self.folder.path().join("output"))?)
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // `wait` closes the child's standard input, which makes it exit.
        _ = self.child.wait();
    }
}
