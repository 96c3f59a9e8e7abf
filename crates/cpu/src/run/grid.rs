//! Distributes a launch's blocks over the host's threads.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::block::Worker;
use super::job::Job;
use super::watch::Watcher;
use crate::error::{Error, Location, Result, ThreadFault};

/// Waking other threads takes about this long, so a shorter launch runs on the calling thread alone.
const WAKE_TIME: Duration = Duration::from_micros(30);

/// A worker takes as many blocks at once as it expects to run in about this time.
const BATCH_TIME: Duration = Duration::from_micros(20);

/// The stack of each block's host thread in a cooperative launch. It is what the pool's threads have.
const COOPERATIVE_STACK_BYTES: usize = 2 << 20;

thread_local! {
/// Each host thread keeps its worker between launches.
    static WORKER: Cell<Option<Box<Worker>>> = const { Cell::new(None) };
}

fn with_worker<T>(work: impl FnOnce(&mut Worker) -> T) -> T {
    let mut worker = WORKER.try_with(Cell::take).ok().flatten().unwrap_or_else(Worker::new);
    let outcome = work(&mut worker);
    if worker.is_worth_keeping() {
        // This fails only while the thread is exiting.
        _ = WORKER.try_with(|kept| kept.set(Some(worker)));
    }
    outcome
}

impl Job<'_> {
    /// Runs the launch. `pace` holds the nanoseconds that a thousand of the kernel's threads took in its last launch,
    /// or 0 if that is not known, and is updated.
    pub fn run(self, pace: &AtomicU64) -> Result<()> {
        let threads = self.blocks().saturating_mul(self.threads() as u64);
        let is_long = |pace: u64| pace == 0 || pace.saturating_mul(threads) / 1000 > WAKE_TIME.as_nanos() as u64;
        let mut is_slow = self.blocks() > 1 && is_long(pace.load(Relaxed));
        if !is_slow {
            self.work(pace, Some(&mut is_slow));
        }
        if is_slow {
            (self.launch.with_helpers)(&mut |helpers| match helpers {
                Some((scope, threads)) => self.work_with_helpers(scope, pace, 0, (threads as u64).min(self.blocks())),
                None => self.work(pace, None),
            });
        }
        match self.error.into_inner() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// Works as worker `number` of `workers`. Each worker first wakes up to four more, so that none spends long on
    /// waking the rest.
    fn work_with_helpers<'s>(&'s self, scope: &rayon::Scope<'s>, pace: &'s AtomicU64, number: u64, workers: u64) {
        if self.next_block.load(Relaxed) < self.blocks() {
            for helper in (4 * number + 1..workers).take(4) {
                scope.spawn(move |scope| self.work_with_helpers(scope, pace, helper, workers));
            }
            self.work(pace, None);
        }
    }

    /// Runs blocks until none are left. If `is_slow` is passed and the launch turns out to need helpers, this sets it
    /// and returns early.
    fn work(&self, pace: &AtomicU64, is_slow: Option<&mut bool>) {
        if let Err(error) = with_worker(|worker| self.take_blocks(worker, pace, is_slow)) {
            _ = self.error.set(error);
        }
    }

    /// Runs the launch under the sanitizer, one block after another on this thread. `unwritten` lists the global memory
    /// that has not been written, in order, and is updated.
    pub fn run_checked(self, unwritten: &mut Vec<Range<u64>>) -> Result<()> {
        let watcher = RefCell::new(Watcher::new(&self, std::mem::take(unwritten)));
        let outcome = with_worker(|worker| {
            let worker_job = worker.begin(&self, Some(&watcher))?;
            (0..self.blocks()).map(|block| self.block_index(block)).try_for_each(|block| {
                watcher.borrow_mut().begin_block();
                worker.clear_registers();
                let outcome = worker.run(&worker_job, block);
                watcher.borrow_mut().end_block(outcome).map_err(|failure| self.error_in(block, failure))
            })
        });
        *unwritten = watcher.into_inner().still_unwritten();
        outcome
    }

    /// Runs all the blocks at once, each on a host thread of its own.
    pub fn run_cooperative(self) -> Result<()> {
        let run_block = |block| {
            let mut worker = Worker::new();
            let worker_job = worker.begin(&self, None)?;
            worker.run(&worker_job, block).map_err(|failure| self.error_in(block, failure))
        };
        // An error stops the blocks that are waiting.
        let fail = |error| _ = self.error.set(error);
        std::thread::scope(|scope| {
            for block in (0..self.blocks()).map(|block| self.block_index(block)).take_while(|_| !self.has_failed()) {
                let thread = std::thread::Builder::new().stack_size(COOPERATIVE_STACK_BYTES);
                if thread.spawn_scoped(scope, move || run_block(block).unwrap_or_else(fail)).is_err() {
                    fail(Error::OutOfMemory { bytes: COOPERATIVE_STACK_BYTES });
                }
            }
        });
        self.error.into_inner().map_or(Ok(()), Err)
    }

    fn error_in(&self, block: [u32; 3], ThreadFault { fault, thread, ptx_offset }: ThreadFault) -> Error {
        fault.at(Location { block, thread: self.thread_index(thread), ptx_offset })
    }

    /// The loop of [`work`](Self::work). The worker that takes the last block updates `pace`.
    fn take_blocks(&self, worker: &mut Worker, pace: &AtomicU64, mut is_slow: Option<&mut bool>) -> Result<()> {
        let worker_job = worker.begin(self, None)?;
        let [width, height, _] = self.launch.grid.map(u64::from);
        let start = Instant::now();
        let mut done = 0;
        let mut batch_size = 1;
        while !self.has_failed() {
            let first = self.next_block.fetch_add(batch_size, Relaxed);
            let blocks = first.min(self.blocks())..(first + batch_size).min(self.blocks());
            let mut index = self.block_index(first);
            for _ in blocks.clone().take_while(|_| !self.has_failed()) {
                worker.run(&worker_job, index).map_err(|failure| self.error_in(index, failure))?;
                index = match index.map(u64::from) {
                    [x, ..] if x + 1 < width => [index[0] + 1, index[1], index[2]],
                    [_, y, _] if y + 1 < height => [0, index[1] + 1, index[2]],
                    _ => [0, 0, index[2] + 1],
                };
            }
            done += blocks.end - blocks.start;
            let elapsed = start.elapsed().as_nanos() as u64 + 1;
            if blocks.end == self.blocks() {
                if let Some(measured) = (1000 * elapsed).checked_div(done * self.threads() as u64) {
                    pace.store(measured.max(1), Relaxed);
                }
                break;
            } else if let Some(is_slow) = is_slow.as_mut().filter(|_| elapsed > 2 * WAKE_TIME.as_nanos() as u64) {
                **is_slow = true;
                break;
            }
            // Quick blocks may be followed by slow ones. So a batch grows gradually, and takes only a small part of
            // what is left.
            batch_size = (BATCH_TIME.as_nanos() as u64 * done / elapsed)
                .min(4 * batch_size)
                .min((self.blocks() - blocks.end) / 32)
                .clamp(1, 256);
        }
        Ok(())
    }
}
