//! Runs each benchmark case with NVIDIA Warp, in a Python child process.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

pub struct Warp {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
    /// Holds the script and Warp's cache, which starts empty so that a first launch has to compile.
    _folder: TempDir,
}

pub struct Run {
    pub seconds: f64,
    /// The mean absolute value of the output.
    pub mean: f64,
}

impl Warp {
    pub fn start(python: &Path) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let script = folder.path().join("by_warp.py");
        std::fs::write(&script, include_str!("by_warp.py"))?;
        let mut command = Command::new(python);
        command.arg(script).env("WARP_CACHE_PATH", folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("starting {}", python.display()))?;
        let answers = BufReader::new(child.stdout.take().context("no output")?).lines();
        Ok(Self { child, answers, _folder: folder })
    }

    pub fn run(&mut self, name: &str) -> Result<Run> {
        writeln!(self.child.stdin.as_mut().context("no input")?, "{name}")?;
        loop {
            let line = self.answers.next().context("Warp's process has ended")??;
            if let Some((seconds, mean)) = line.strip_prefix("= ").and_then(|answer| answer.split_once(' ')) {
                return Ok(Run { seconds: seconds.parse()?, mean: mean.parse()? });
            }
        }
    }
}

impl Drop for Warp {
    fn drop(&mut self) {
        // `wait` closes the child's standard input, which makes it exit.
        _ = self.child.wait();
    }
}
