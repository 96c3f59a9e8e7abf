//! The [`Profiler`], which shows where a frame's time goes, and its results.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::backend_trait::Backend;
use crate::queue::Timers;
pub use crate::types::info::StepTime;

/// Times each kernel, algorithm, copy, fill, replay, map and unmap of a backend, for as long as it lives. It never
/// waits for the GPU.
///
/// ```
/// use cugl::{Backend, Profiler, ReadWrite, algorithms::sort};
/// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
/// # let mut keys = device.buffer_from_slice(&[3u32, 1, 2])?;
///
/// let profiler = Profiler::new(&device);
/// for _ in 0..60 {
///     sort(&mut keys.map(ReadWrite)?.view())?;
/// }
/// println!("{}", profiler.take());
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// - On a GPU, a step's time runs from the end of the earlier work on its stream to the end of its own. A map's time
///   therefore includes the wait for OpenGL's draws. A step of a few microseconds is dominated by its launch.
/// - The steps of the backend's ring producers are included, and can overlap with the others.
/// - A [`Recording`](crate::Recording)'s replay is one step. Work that other code captures is not timed.
/// - If a backend has several profilers, the newest gets the steps.
/// - With the `nvtx` feature, each step is also an NVTX range, which Nsight shows.
#[must_use = "timing stops when the profiler is dropped"]
pub struct Profiler(Arc<Timers>);

impl Profiler {
    /// Starts to time the backend's steps.
    pub fn new(backend: &impl Backend) -> Self {
        Self(Timers::new(backend.state().queue()))
    }

    /// Returns the times of the steps that have run since the last call. Steps that a GPU has not finished, usually
    /// those of the last frame or two, are left for the next call.
    pub fn take(&self) -> Profile {
        Profile { steps: self.0.take() }
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler").finish_non_exhaustive()
    }
}

/// The times that a [`Profiler`] has measured. Its `Display` text is a table.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Profile {
    /// The steps, in the order in which each first finished.
    pub steps: Vec<StepTime>,
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.steps.iter().map(|step| step.name.chars().count()).fold("step".len(), usize::max);
        let all = self.steps.iter().map(|step| step.total).sum::<Duration>().max(Duration::from_nanos(1));
        write!(f, "{:width$} {:>8} {:>12} {:>12} {:>7}", "step", "calls", "mean, µs", "total, ms", "share")?;
        for StepTime { name, calls, total } in &self.steps {
            let mean = 1e6 * total.as_secs_f64() / *calls as f64;
            let milliseconds = 1e3 * total.as_secs_f64();
            let share = 100.0 * total.div_duration_f64(all);
            write!(f, "\n{name:width$} {calls:>8} {mean:>12.1} {milliseconds:>12.3} {share:>6.1}%")?;
        }
        Ok(())
    }
}
