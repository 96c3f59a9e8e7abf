//! Times the steps on a backend's queues for a [`Profiler`](crate::Profiler), without waiting for any of them.
//!
//! On a GPU a step is timed by two events, which are read once both have been reached. A step is left out if that
//! fails, so that timing never makes work fail.
//!
//! An event takes the GPU about two microseconds. So if one step follows another at once, they share the event between
//! them.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use super::{CpuQueue, OwnedQueue, Queue};
use crate::cuda::{Event, Handle, Stream, beside_captures, is_recording};
use crate::error::Result;
use crate::types::info::{BackendId, StepTime};

/// The events are read when this many more steps have been queued, so that their number stays bounded.
const READ_INTERVAL: usize = 64;

/// A step follows another at once if it starts within this time, which is too short for any other launch.
const MAX_GAP: Duration = Duration::from_micros(2);

/// The timers of every profiler, oldest first.
static ALL: Mutex<Vec<(BackendId, Weak<Timers>)>> = Mutex::new(Vec::new());

/// The number of live profilers. While it is 0, a step reads nothing else.
static COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Whether this thread is in a step. The steps that another is made of are not timed by themselves.
    static IS_IN_STEP: Cell<bool> = const { Cell::new(false) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
struct State {
    /// The totals, in the order in which the steps first finished.
    totals: Vec<StepTime>,
    /// The steps on a GPU that have not been read, each with its first and last event.
    pending: Vec<(&'static str, [Arc<Event>; 2])>,
    /// The length of `pending` after it was last read.
    unread: usize,
    /// The event that ended the latest step, the handle of its stream, and when it was queued.
    latest: Option<(Arc<Event>, Handle, Instant)>,
    spare: Vec<Arc<Event>>,
}

impl State {
    fn add(&mut self, name: &'static str, time: Duration) {
        match self.totals.iter_mut().find(|step| step.name == name) {
            Some(step) => {
                step.calls += 1;
                step.total += time;
            }
            None => self.totals.push(StepTime { name, calls: 1, total: time }),
        }
    }

    /// Adds the pending steps that have run to the totals.
    fn read(&mut self, stream: &Stream) {
        let mut pending = std::mem::take(&mut self.pending);
        let has_run = |(_, [_, end]): &mut (_, [Arc<Event>; 2])| stream.is_reached(end).unwrap_or(true);
        _ = beside_captures(|| {
            for (name, [start, end]) in pending.extract_if(.., has_run) {
                if let Ok(time) = end.time_since(&start) {
                    self.add(name, time);
                }
                self.spare.extend([start, end].into_iter().filter(|event| Arc::strong_count(event) == 1));
            }
        });
        self.unread = pending.len();
        self.pending = pending;
    }
}

/// The timers of one profiler.
pub(crate) struct Timers {
    queue: OwnedQueue,
    state: Mutex<State>,
}

impl Timers {
    /// Times the steps of the queue's backend until the result is dropped.
    pub fn new(queue: Queue<'_>) -> Arc<Self> {
        COUNT.fetch_add(1, Relaxed);
        let timers = Arc::new(Self { queue: queue.to_owned(), state: Mutex::default() });
        let mut all = lock(&ALL);
        all.retain(|(_, timers)| timers.strong_count() > 0);
        all.push((queue.backend(), Arc::downgrade(&timers)));
        timers
    }

    /// Whether any backend has a profiler.
    #[inline(always)]
    pub fn any_exist() -> bool {
        COUNT.load(Relaxed) != 0
    }

    /// Queues an event. That blocks if the stream's queue is full, so the state must not be locked.
    fn record(&self, stream: &Stream) -> Result<Arc<Event>> {
        let spare = lock(&self.state).spare.pop();
        let event = spare.map_or_else(|| stream.new_timing_event().map(Arc::new), Ok)?;
        stream.record(&event).map(|()| event)
    }

    /// Returns and clears the totals of the steps that have run.
    pub fn take(&self) -> Vec<StepTime> {
        let mut state = lock(&self.state);
        if let Queue::Cuda(stream) = self.queue.get() {
            state.read(stream);
        }
        std::mem::take(&mut state.totals)
    }
}

impl Drop for Timers {
    fn drop(&mut self) {
        COUNT.fetch_sub(1, Relaxed);
    }
}

enum Start<'a> {
    Cpu(Instant),
    Cuda(&'a Stream, Arc<Event>),
}

/// A step that is being timed. It ends when this is dropped.
pub(crate) struct Timer<'a> {
    timers: Arc<Timers>,
    name: &'static str,
    start: Option<Start<'a>>,
}

impl<'a> Queue<'a> {
    fn backend(self) -> BackendId {
        match self {
            Self::Cpu(queue) => queue.backend,
            Self::Cuda(stream) => stream.backend,
        }
    }

    /// If the backend has a profiler, times the work that is queued until the result is dropped.
    #[inline(always)]
    pub fn time_step(self, name: &'static str) -> Option<Timer<'a>> {
        if Timers::any_exist() { self.start_timer(name).ok().flatten() } else { None }
    }

    #[cold]
    fn start_timer(self, name: &'static str) -> Result<Option<Timer<'a>>> {
        if IS_IN_STEP.get() || is_recording() || CpuQueue::is_recording() {
            return Ok(None);
        }
        let own = |(backend, timers): &(_, Weak<_>)| (*backend == self.backend()).then(|| timers.upgrade())?;
        let Some::<Arc<Timers>>(timers) = lock(&ALL).iter().rev().find_map(own) else { return Ok(None) };
        let start = match self {
            Self::Cpu(_) => Start::Cpu(Instant::now()),
            Self::Cuda(stream) => {
                let latest = lock(&timers.state).latest.take();
                let shared = latest.filter(|(_, on, queued)| on == stream.handle() && queued.elapsed() < MAX_GAP);
                self.check_uncaptured("")?;
                Start::Cuda(stream, shared.map_or_else(|| timers.record(stream), |(event, ..)| Ok(event))?)
            }
        };
        IS_IN_STEP.set(true);
        #[cfg(feature = "nvtx")]
        nvtx::range_push!("{name}");
        Ok(Some(Timer { timers, name, start: Some(start) }))
    }
}

impl Drop for Timer<'_> {
    #[cold]
    fn drop(&mut self) {
        #[cfg(feature = "nvtx")]
        nvtx::range_pop!();
        IS_IN_STEP.set(false);
        match self.start.take() {
            Some(Start::Cpu(start)) => lock(&self.timers.state).add(self.name, start.elapsed()),
            Some(Start::Cuda(stream, start)) if let Ok(end) = self.timers.record(stream) => {
                let mut state = lock(&self.timers.state);
                state.latest = Some((end.clone(), *stream.handle(), Instant::now()));
                state.pending.push((self.name, [start, end]));
                if state.pending.len() >= state.unread + READ_INTERVAL {
                    state.read(stream);
                }
            }
            _ => {}
        }
    }
}
