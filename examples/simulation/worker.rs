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
    /// `work` should park for as long as its argument is true.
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

    /// Waits for the work to end, and gives its result.
    pub fn join(&mut self) -> Result<()> {
        self.set_paused(false);
        self.thread.take().map_or(Ok(()), |thread| thread.join().map_err(|_| anyhow!("the worker panicked"))?)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Err(error) = self.join() {
            eprintln!("Error: {error:#}");
        }
    }
}
