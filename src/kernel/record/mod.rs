//! Recording: captures launches, copies and fills once, and replays them with one call.

mod views;

use std::any::{TypeId, type_name};
use std::fmt;
use std::sync::Arc;

use bytemuck::NoUninit;

use crate::error::{Error, Result};
use crate::host::{ReplayInProgress, VariableUses};
use crate::queue::{OwnedQueue, Queue};
use crate::steps::{Span, Steps, Written};
use crate::view::Views;
use crate::{cpu, cuda};
use views::RecordedView;

/// A sequence of launches, copies and fills that is recorded once and replayed with one call.
///
/// On a GPU it is replayed as a CUDA graph, which saves the cost of launching each small kernel. The kernels of a
/// checked build, as a debug build is, are instead replayed one by one, and the replay waits for each.
///
/// Replaying is safe. An `unsafe` launch that is recorded must be sound in every replay: with any views, contents and
/// [`set`](Self::set) values that it is given, and beside the steps that a [`concurrent`](Self::concurrent) recording
/// runs at the same time.
///
/// ```no_run
/// use cugl::{Backend, ReadWrite, Recording};
/// # cugl::kernels! { struct Kernels { safe fn relax(field: &mut [f32], dt: f32); } }
/// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
/// # let (kernels, mut field) = (Kernels::load(&device, "")?, device.buffer_zeroed::<f32>(1000)?);
///
/// let mut recording = Recording::new(field.map(ReadWrite)?.view(), |mut field| {
///     (0..200).try_for_each(|_| kernels.relax(field.len(), &mut field, 0.0))
/// })?;
///
/// for dt in [0.1f32, 0.2] {
///     recording.set("dt", dt)?;
///     recording.replay(field.map(ReadWrite)?.view())?;
/// }
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// A recording keeps no memory alive. Each replay takes views like the recorded ones, of the same resources or of
/// others, and uses their current addresses. A recording does keep its kernels alive, even those that a
/// [`Live`](crate::Live) has since replaced.
///
/// These can be recorded, on the views that are passed to the recording:
///
/// - launches through [`kernels!`](crate::kernels!), the built-in kernels and the [`algorithms`](crate::algorithms);
/// - `fill`, and copies between views.
///
/// These fail with [`Error::NotRecordable`]:
///
/// - work on any other memory;
/// - copies to or from the host, waits, maps and unmaps;
/// - taking a slice of a view on the CPU;
/// - taking an address or the stream's handle for cust, cuFFT or other code whose pointers cugl cannot see.
///
/// cugl notices other CUDA code only when that code asks for an address or a handle. A launch that uses addresses and
/// handles from before the recording began runs at once, and is not part of any replay.
pub struct Recording {
    replay: Replay,
    /// The queue that the work was recorded on. A replay must be on the same device.
    recorded_on: OwnedQueue,
    views: Vec<RecordedView>,
    /// The users of the recorded kernels' variables.
    variables: Vec<Arc<VariableUses>>,
    /// What a replay may write, sorted by the index of its span.
    writes: Vec<(usize, Written)>,
    /// The spans of the replay in progress. The vector is reused, so that a replay allocates nothing.
    spans: Vec<Span>,
}

enum Replay {
    Cpu(Steps<cpu::Work>),
    Cuda(cuda::Replay),
}

/// Evaluates `$work` with `$steps` bound to the steps of either kind of replay.
macro_rules! with_steps {
    ($replay:expr, |$steps:ident| $work:expr) => {
        match $replay {
            Replay::Cpu($steps) => $work,
            Replay::Cuda(cuda::Replay { steps: $steps, .. }) => $work,
        }
    };
}

impl Recording {
    /// Calls `work` with `views`, and records what it queues on them instead of running it.
    ///
    /// This first waits for the views' stream. Other threads' CUDA work continues during the recording.
    ///
    /// # Errors
    /// - Any error that `work` returns.
    /// - [`Error::NotRecordable`] if `work` does something that cannot be recorded.
    /// - [`Error::DifferentBackends`] if the views belong to several backends.
    /// - [`Error::InvalidArgument`] if there are no views.
    ///
    /// After an error, or a panic in `work`, nothing has run and the stream is as it was.
    pub fn new<V: Views>(views: V, work: impl FnOnce(V) -> Result<()>) -> Result<Self> {
        Self::record(views, work, false)
    }

    /// Like [`new`](Self::new), but steps that share no memory may run at the same time.
    ///
    /// This suits many small launches, such as one on each array of a [`Pool`](crate::Pool). Each replay first waits
    /// for earlier work on the stream, including OpenGL's work on the views.
    ///
    /// Steps keep their order if their views overlap, or if both use images. A launch with no views keeps its order
    /// with every other step. cugl cannot see other dependencies, such as a `__device__` variable or a stored pointer.
    ///
    /// # Errors
    /// The same as for [`new`](Self::new).
    pub fn concurrent<V: Views>(views: V, work: impl FnOnce(V) -> Result<()>) -> Result<Self> {
        Self::record(views, work, true)
    }

    fn record<V: Views>(views: V, work: impl FnOnce(V) -> Result<()>, is_concurrent: bool) -> Result<Self> {
        let mut recorded = Vec::new();
        let mut spans = Vec::new();
        views.each(&mut |view, arrays| {
            recorded.push(RecordedView::new(&view, arrays, &mut spans));
            Ok(())
        })?;
        let recorded_on = views.queue()?.to_owned();
        let (variables, mut replay) = match &recorded_on {
            OwnedQueue::Cpu(queue) => {
                let recorded = queue.record_steps(|| work(views))?;
                (recorded.variables, Replay::Cpu(Steps::new(recorded.steps, &spans)?))
            }
            OwnedQueue::Cuda(stream) => {
                let replay = cuda::Replay::new(stream.clone(), || work(views), &spans, is_concurrent)?;
                (replay.variable_uses(), Replay::Cuda(replay))
            }
        };
        let writes = with_steps!(&mut replay, |steps| {
            let used = steps.used_spans();
            recorded.iter_mut().for_each(|view| view.keep_needed(&used, &mut spans));
            steps.narrow(&spans);
            steps.writes()
        });
        Ok(Self { writes, replay, recorded_on, views: recorded, variables, spans })
    }

    /// Changes a by-value argument for later replays, in every launch that has a parameter called `name`.
    ///
    /// Write the name as `kernel.name` to change only that kernel's launches.
    ///
    /// # Errors
    /// - [`Error::InvalidArgument`] if no recorded launch has such a parameter.
    /// - [`Error::TypeMismatch`] if the parameter's type is not `T`.
    ///
    /// An error changes nothing.
    pub fn set<T: NoUninit>(&mut self, name: &str, value: T) -> Result<()> {
        self.set_in(name, None, value)
    }

    /// Like [`set`](Self::set), but changes only launch `nth` of those that have the parameter, counted from 0.
    ///
    /// # Errors
    /// The same as for [`set`](Self::set), and [`Error::InvalidArgument`] if there are not that many such launches.
    pub fn set_nth<T: NoUninit>(&mut self, name: &str, nth: usize, value: T) -> Result<()> {
        self.set_in(name, Some(nth), value)
    }

    fn set_in<T: NoUninit>(&mut self, name: &str, nth: Option<usize>, value: T) -> Result<()> {
        let value_type = (TypeId::of::<T>(), type_name::<T>());
        with_steps!(&mut self.replay, |steps| steps.set(name, nth, value_type, bytemuck::bytes_of(&value)))
    }

    /// Queues the recorded work on `views`.
    ///
    /// The views must match the recorded ones in number, size and format, and allow at least the same access. Views
    /// that overlapped must overlap in the same way. All memory that a step may write counts as
    /// [written](crate::View::wrote).
    ///
    /// A pool's arrays are matched by their ids, and arrays that the work does not use may come, go and grow. If the
    /// work uses every array, the pool must have no others. If it uses the `whole` buffer, no array may have moved.
    /// The arrays of a different pool are matched by their order.
    ///
    /// # Errors
    /// - [`Error::ReplayMismatch`] if the views do not match the recorded ones.
    /// - [`Error::Access`] if a view allows less access than the recorded one.
    /// - [`Error::DifferentBackends`] if the views belong to several backends, or to another device.
    /// - The errors of a running kernel, such as [`Error::InvalidAccess`] in a checked build.
    /// - [`Error::InvalidArgument`] if a variable of the recorded kernels may be in use. That is so if it is among the
    ///   views, or if the kernels were last used to take a variable's view on another thread, or a Rust slice of one.
    pub fn replay(&mut self, views: impl Views) -> Result<()> {
        let queue = views.queue()?;
        self.locate(&views, queue)?;
        let _in_progress = ReplayInProgress::begin(&self.variables)?;
        let _timer = queue.time_step("replay");
        // SAFETY: `locate` checked that the views match the recorded ones, and they stay borrowed on this queue. Each
        // kernel is safe, or its launch has promised that it is sound in every replay.
        let outcome = unsafe {
            match (&mut self.replay, queue) {
                (Replay::Cuda(replay), Queue::Cuda(stream)) => replay.run(stream, &self.spans),
                (Replay::Cpu(steps), Queue::Cpu(cpu_queue)) => {
                    queue.check_uncaptured("replay")?;
                    steps.follow(&self.spans)?;
                    cpu::replay(steps, &cpu_queue.workspace)
                }
                _ => unreachable!("`locate` checked that the views are on the recording's device"),
            }
        };
        let may_have_written = matches!(self.replay, Replay::Cpu(..))
            || outcome.as_ref().map_or_else(Error::is_from_running_kernel, |()| true);
        if may_have_written {
            let mut recorded = self.views.iter();
            views.each(&mut |view, _| {
                if let Some(recorded) = recorded.next()
                    && view.raw().tracks_writes
                {
                    recorded.note_writes(&view, &self.spans, &self.writes);
                }
                Ok(())
            })?;
        }
        outcome
    }

    /// Checks that `views`, which are on `queue`, match the recorded views, and fills `self.spans` with their memory.
    fn locate(&mut self, views: &impl Views, queue: Queue<'_>) -> Result<()> {
        let mismatch =
            |problem| Error::ReplayMismatch { problem, remedy: "pass views like those recorded, or record again" };
        let mut count = 0;
        self.spans.clear();
        views.each(&mut |view, arrays| {
            count += 1;
            let Some(recorded) = self.views.get(count - 1) else { return Ok(()) };
            let raw = view.raw();
            if !queue.shares_device_with(self.recorded_on.get()) {
                return Err(Error::DifferentBackends { resource: raw.resource() });
            }
            let is_recorded =
                |uses: &VariableUses| self.variables.iter().any(|recorded| std::ptr::eq(&**recorded, uses));
            if raw.source.variable_uses().is_some_and(is_recorded) {
                let problem =
                    format!("view {count} is a variable of the recorded kernels, which may also use it by name");
                return Err(Error::invalid(problem, "copy the variable to an array, and pass that"));
            }
            recorded.locate(&view, arrays, &mut self.spans).map_err(|how| mismatch(format!("view {count} {how}")))?;
            if recorded.flags.reads() {
                raw.check_read()?;
            }
            if recorded.flags.writes() {
                raw.check_write()?;
            }
            Ok(())
        })?;
        if count != self.views.len() {
            return Err(mismatch(format!("{} views were recorded, and {count} are given", self.views.len())));
        }
        Ok(())
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Recording({} steps on {} views)",
            with_steps!(&self.replay, |steps| steps.all.len()),
            self.views.len()
        )
    }
}
