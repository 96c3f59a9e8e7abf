//! Work that is recorded once and replayed with one call.

use std::any::{TypeId, type_name};
use std::fmt;

use bytemuck::NoUninit;

use super::recorded::Recorded;
use crate::error::{Error, Result};
use crate::queue::{OwnedQueue, Queue};
use crate::steps::{Span, Steps, Written};
use crate::view::Views;
use crate::{cpu, cuda};

/// A frame's launches, copies and fills, which run again with one call: on a GPU, as a CUDA graph.
///
/// Kernels that check their indices, as in a debug build, are replayed one by one, and each is waited for.
///
/// ```no_run
/// use cugl::{Backend, ReadWrite, Recording};
/// # cugl::kernels! { struct Kernels { fn relax(field: &mut [f32], dt: f32); } }
/// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
/// # let (kernels, mut field) = (Kernels::load(&device, "")?, device.buffer_zeroed::<f32>(1000)?);
///
/// let mut recording = Recording::new(field.map(ReadWrite)?.view(), |mut field| {
///     // SAFETY: the kernel stays within its slice.
///     (0..200).try_for_each(|_| unsafe { kernels.relax(field.len(), &mut field, 0.0) })
/// })?;
///
/// for dt in [0.1f32, 0.2] {
///     recording.set("dt", dt)?;
///     // SAFETY: it does so for any `dt` and any contents.
///     unsafe { recording.replay(field.map(ReadWrite)?.view()) }?;
/// }
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// A recording keeps no memory. Each replay is given views like those that it was recorded on, of the same resources or
/// of others, and follows them wherever they are. It does keep the kernels, even those that a [`Live`](crate::Live) has
/// since replaced.
///
/// | Can be recorded | Is an error |
/// |---|---|
/// | Launches through [`kernels!`](crate::kernels!), the built-in kernels and the [`algorithms`](crate::algorithms) | Taking an address or the stream's handle, for cust, cuFFT or other code whose pointers cugl cannot see |
/// | `fill`, and copies between views | Copies to or from the host, waits, maps and unmaps |
/// | Work on the views that it is given | Work on any other memory; a slice of a view on the CPU |
///
/// cugl sees other CUDA code only when that asks it for an address or a handle. A launch with ones that were taken before the
/// recording began runs at once, and is no part of any replay.
pub struct Recording {
    replay: Replay,
    home: OwnedQueue,
    views: Vec<Recorded>,
    /// What a replay may write, in the order of the spans.
    writes: Vec<(usize, Written)>,
    /// Where the views of the replay in progress are. It is kept so that a frame allocates nothing.
    spans: Vec<Span>,
}

enum Replay {
    Cpu(Steps<cpu::Work>),
    Cuda(cuda::Replay),
}

/// Gives the steps of either kind of replay a name.
macro_rules! with_steps {
    ($replay:expr, |$steps:ident| $work:expr) => {
        match $replay {
            Replay::Cpu($steps) => $work,
            Replay::Cuda(cuda::Replay { steps: $steps, .. }) => $work,
        }
    };
}

impl Recording {
    /// Gives `views` to `work`, and records what it queues on them instead of running it.
    ///
    /// It first waits for their stream. After an error, or a panic, nothing has run and the stream is as it was. Other
    /// threads' CUDA work goes on meanwhile.
    pub fn new<V: Views>(views: V, work: impl FnOnce(V) -> Result<()>) -> Result<Self> {
        Self::record(views, work, false)
    }

    /// As [`new`](Self::new), but steps that share no memory may run at the same time. It suits many small launches, such
    /// as one on each array of a [`Pool`](crate::Pool). A replay first waits for what is ahead of it on the stream,
    /// including OpenGL's work on the views.
    ///
    /// Steps keep their order where their views overlap, and all that use images do. A launch with no views keeps its
    /// place among them all. cugl sees no other way for one step to reach another, such as a `__device__` variable or a
    /// stored pointer.
    pub fn concurrent<V: Views>(views: V, work: impl FnOnce(V) -> Result<()>) -> Result<Self> {
        Self::record(views, work, true)
    }

    fn record<V: Views>(views: V, work: impl FnOnce(V) -> Result<()>, is_concurrent: bool) -> Result<Self> {
        let (mut recorded, mut spans) = (Vec::new(), Vec::new());
        views.each(&mut |view, arrays| {
            recorded.push(Recorded::new(&view, arrays, &mut spans));
            Ok(())
        })?;
        let home = views.queue()?.to_owned();
        let mut replay = match &home {
            OwnedQueue::Cpu(queue) => Replay::Cpu(Steps::new(queue.record_steps(|| work(views))?, &spans)?),
            OwnedQueue::Cuda(stream) => {
                Replay::Cuda(cuda::Replay::new(stream.clone(), || work(views), &spans, is_concurrent)?)
            }
        };
        let writes = with_steps!(&mut replay, |steps| {
            let used = steps.used_spans();
            recorded.iter_mut().for_each(|view| view.keep_needed(&used, &mut spans));
            steps.narrow(&spans);
            steps.writes()
        });
        Ok(Self { writes, replay, home, views: recorded, spans })
    }

    /// Gives later replays a new value for each parameter that was declared as `name`, or as `kernel.name`.
    pub fn set<T: NoUninit>(&mut self, name: &str, value: T) -> Result<()> {
        self.set_in(name, None, value)
    }

    /// As [`set`](Self::set), for one alone of the launches that have such a parameter. The first is number 0.
    pub fn set_nth<T: NoUninit>(&mut self, name: &str, nth: usize, value: T) -> Result<()> {
        self.set_in(name, Some(nth), value)
    }

    fn set_in<T: NoUninit>(&mut self, name: &str, nth: Option<usize>, value: T) -> Result<()> {
        let (of, value) = ((TypeId::of::<T>(), type_name::<T>()), bytemuck::bytes_of(&value));
        with_steps!(&mut self.replay, |steps| steps.set(name, nth, of, value))
    }

    /// Queues the work on `views`, which must have the number, sizes and formats of those recorded, and no less access.
    /// Those that overlapped must overlap in the same way.
    /// All that a step is given to write counts as [written](crate::View::wrote).
    ///
    /// A pool's arrays are followed by their ids, and those that the work does not use may come, go and grow. If it uses them
    /// all, the pool must have no others, and if it uses the `whole` buffer, none may have moved. Another pool's arrays are
    /// taken in their order.
    ///
    /// # Safety
    /// Each recorded launch is still sound, with what the views now hold and with any value that was [`set`](Self::set).
    /// No Rust slice of a variable of the recorded kernels is alive, on this thread or another. A replay does not borrow the
    /// kernels, so the compiler cannot check that as it does for a launch.
    /// In a [`concurrent`](Self::concurrent) recording it is also sound beside any step whose views it does not overlap.
    pub unsafe fn replay(&mut self, views: impl Views) -> Result<()> {
        let (queue, mut count) = (views.queue()?, 0);
        let unlike =
            |problem| Error::ReplayMismatch { problem, remedy: "pass views like those recorded, or record again" };
        self.spans.clear();
        views.each(&mut |view, arrays| {
            let (raw, recorded) = (view.raw(), self.views.get(count));
            count += 1;
            let Some(recorded) = recorded else { return Ok(()) };
            if !queue.shares_device_with(self.home.get()) {
                return Err(Error::DifferentBackends { resource: raw.resource() });
            }
            recorded.locate(&view, arrays, &mut self.spans).map_err(|how| unlike(format!("view {count} {how}")))?;
            match recorded.flags {
                flags if flags.reads() && !raw.access.reads() => raw.check_read(),
                flags if flags.writes() => raw.check_write(),
                _ => Ok(()),
            }
        })?;
        if count != self.views.len() {
            return Err(unlike(format!("{} views were recorded, and {count} are given", self.views.len())));
        }
        // SAFETY: the views are like the recorded ones and borrowed on this queue, and the caller vouches for the kernels.
        let outcome = unsafe {
            match (&mut self.replay, queue) {
                (Replay::Cuda(replay), Queue::Cuda(stream)) => replay.run(stream, &self.spans),
                (Replay::Cpu(steps), Queue::Cpu(on)) => {
                    queue.check_uncaptured("replay").and_then(|()| steps.follow(&self.spans))?;
                    cpu::replay(steps, &on.workspace)
                }
                _ => unreachable!("the queues are related"),
            }
        };
        if matches!(self.replay, Replay::Cpu(_)) || matches!(outcome, Ok(()) | Err(Error::IndexOutOfRange { .. })) {
            let mut recorded = self.views.iter();
            views.each(&mut |view, _| {
                let recorded = recorded.next().filter(|_| view.raw().is_watched);
                recorded.into_iter().for_each(|recorded| recorded.note(&view, &self.spans, &self.writes));
                Ok(())
            })?;
        }
        outcome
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
