//! Deals a launch's blocks to the host's threads.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::block::Worker;
use crate::error::{Error, Location, Result};
use crate::program::Program;
use crate::{Launch, Region};
use cugl_ptx::line_at;

/// Waking other threads takes about this long, so a launch that is over sooner does without them.
const SHORT: Duration = Duration::from_micros(30);

/// A thread takes blocks for about this long at a time.
const TURN: Duration = Duration::from_micros(20);

/// What recursion has of each thread's stack, beyond one call of each function.
const SPARE_STACK_BYTES: usize = 32 << 10;
const MAX_STACK_BYTES: usize = 1 << 20;

thread_local! {
    static WORKER: Cell<Option<Box<Worker>>> = const { Cell::new(None) };
}

/// One launch.
pub struct Job<'a> {
    ptx: &'a str,
    pub program: &'a Program,
    pub launch: &'a Launch<'a>,
    /// The memory of the launch's parameters.
    pub parameters: Region,
    /// In the order of their addresses.
    pub variables: &'a [Region],
    /// For each block.
    pub shared_bytes: usize,
    /// For each thread: what calls may take, and that with the kernel's own variables.
    pub stack_bytes: usize,
    pub local_bytes: usize,
    /// Blocks start in increasing order, so that one may wait for an earlier one.
    next_block: AtomicU64,
    error: OnceLock<Error>,
}

impl<'a> Job<'a> {
    /// The name of their region.
    pub const PARAMETERS: &'static str = "the parameters";

    pub fn new(ptx: &'a str, program: &'a Program, launch: &'a Launch<'a>, variables: &'a [Region]) -> Self {
        let (kernel, callees) = program.tables.functions.split_first().expect("the kernel is one");
        let calls: usize = callees.iter().map(|callee| program.cost(callee)).sum();
        let stack_bytes = if callees.is_empty() { 0 } else { (calls + SPARE_STACK_BYTES).min(MAX_STACK_BYTES) };
        let padding = if launch.shared_bytes == 0 { 1 } else { program.dynamic_align };
        Self {
            ptx,
            program,
            launch,
            parameters: Region {
                start: launch.parameters.as_ptr().expose_provenance() as u64,
                bytes: launch.parameters.len(),
                writes: false,
                name: Self::PARAMETERS.into(),
            },
            variables,
            shared_bytes: program.shared_bytes.next_multiple_of(padding) + launch.shared_bytes as usize,
            stack_bytes,
            local_bytes: kernel.layout.bytes + stack_bytes,
            next_block: AtomicU64::new(0),
            error: OnceLock::new(),
        }
    }

    /// In a block.
    pub fn threads(&self) -> usize {
        self.launch.block.iter().product::<u32>() as usize
    }

    fn blocks(&self) -> u64 {
        self.launch.grid.iter().map(|&side| u64::from(side)).product()
    }

    /// An odd number of 16 bytes, so that the threads' stacks are in different sets of the cache.
    pub fn local_stride(&self) -> usize {
        self.local_bytes.next_multiple_of(16) | 16
    }

    pub fn has_failed(&self) -> bool {
        self.error.get().is_some()
    }

    /// Runs the launch. `pace` keeps how many nanoseconds a thousand of the kernel's threads last took, or 0.
    pub fn run(self, pace: &AtomicU64) -> Result<()> {
        let threads = self.blocks().saturating_mul(self.threads() as u64);
        let is_long = |pace: u64| pace == 0 || pace.saturating_mul(threads) / 1000 > SHORT.as_nanos() as u64;
        let mut is_slow = self.blocks() > 1 && is_long(pace.load(Relaxed));
        if !is_slow {
            self.work(pace, Some(&mut is_slow));
        }
        if is_slow {
            (self.launch.with_helpers)(&mut |helpers| match helpers {
                Some((scope, threads)) => self.work_with(scope, pace, 0, (threads as u64).min(self.blocks())),
                None => self.work(pace, None),
            });
        }
        self.error.into_inner().map_or(Ok(()), Err)
    }

    /// Each worker first wakes a few more, so that none spends long on that.
    fn work_with<'s>(&'s self, scope: &rayon::Scope<'s>, pace: &'s AtomicU64, number: u64, workers: u64) {
        if self.next_block.load(Relaxed) < self.blocks() {
            for helper in (4 * number + 1..workers).take(4) {
                scope.spawn(move |scope| self.work_with(scope, pace, helper, workers));
            }
            self.work(pace, None);
        }
    }

    /// Takes blocks until there are none. With `is_slow`, it sets that and stops if they turn out to need help.
    fn work(&self, pace: &AtomicU64, is_slow: Option<&mut bool>) {
        let mut worker = WORKER.try_with(Cell::take).ok().flatten().unwrap_or_else(Worker::new);
        if let Err(error) = self.take_blocks(&mut worker, pace, is_slow) {
            _ = self.error.set(error);
        }
        _ = WORKER.try_with(|kept| kept.set(worker.is_worth_keeping().then_some(worker)));
    }

    fn take_blocks(&self, worker: &mut Worker, pace: &AtomicU64, mut is_slow: Option<&mut bool>) -> Result<()> {
        let (machine, [width, height, _]) = (worker.begin(self)?, self.launch.grid.map(u64::from));
        let (start, mut done, mut count) = (Instant::now(), 0, 1);
        while !self.has_failed() {
            let first = self.next_block.fetch_add(count, Relaxed);
            let blocks = first.min(self.blocks())..(first + count).min(self.blocks());
            let mut index = [first % width, first / width % height, first / width / height].map(|at| at as u32);
            for _ in blocks.clone().take_while(|_| !self.has_failed()) {
                worker.run(&machine, index).map_err(|failure| {
                    let (thread, line) = (worker.thread_index(failure.thread), line_at(self.ptx, failure.place));
                    failure.fault.at(Location { block: index, thread, line })
                })?;
                index = match index.map(u64::from) {
                    [x, ..] if x + 1 < width => [index[0] + 1, index[1], index[2]],
                    [_, y, _] if y + 1 < height => [0, index[1] + 1, index[2]],
                    _ => [0, 0, index[2] + 1],
                };
            }
            done += blocks.end - blocks.start;
            let elapsed = start.elapsed().as_nanos() as u64 + 1;
            if blocks.end == self.blocks() {
                (1000 * elapsed)
                    .checked_div(done * self.threads() as u64)
                    .into_iter()
                    .for_each(|it| pace.store(it.max(1), Relaxed));
                break;
            } else if let Some(is_slow) = is_slow.as_mut().filter(|_| elapsed > 2 * SHORT.as_nanos() as u64) {
                **is_slow = true;
                break;
            }
            // Quick blocks may be followed by slow ones, so turns grow by steps and stay short of the rest.
            count = (TURN.as_nanos() as u64 * done / elapsed)
                .min(4 * count)
                .min((self.blocks() - blocks.end) / 32)
                .clamp(1, 256);
        }
        Ok(())
    }
}
