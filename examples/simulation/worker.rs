//! A thread that can be paused, and is joined when it is dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};

pub struct Worker {
    thread: Option<JoinHandle<Result<()>>>,
    paused: Arc<AtomicBool>,
}

impl Worker {
    /// Runs `work` on a new thread. Its argument is the pause flag, and it should call `thread::park` while that is
    /// set.
    pub fn spawn(work: impl FnOnce(&AtomicBool) -> Result<()> + Send + 'static) -> Self {
        let paused = Arc::new(AtomicBool::new(false));
        Self { paused: paused.clone(), thread: Some(thread::spawn(move || work(&paused))) }
    }

    pub fn set_paused(&self, paused: bool) {
        self.paused.store(paused, Relaxed);
        if let Some(thread) = &self.thread {
            thread.thread().unpark();
        }
    }

    /// Waits for the work to end, and returns its result.
    pub fn join(&mut self) -> Result<()> {
        self.set_paused(false);
        let Some(thread) = self.thread.take() else { return Ok(()) };
        thread.join().map_err(|_| anyhow!("the worker panicked"))?
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Err(error) = self.join() {
            eprintln!("Error: {error:#}");
        }
    }
}
