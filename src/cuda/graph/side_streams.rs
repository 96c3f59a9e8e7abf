//! Runs several graphs side by side, as one step of a stream.
//!
//! They start once the host has seen the stream finish. A stream that waits for another while that waits for OpenGL
//! costs a frame about 2 ms, and so does a branch of one graph.

use crate::cuda::handles::{Event, GraphExec, RawStream};
use crate::cuda::sys::{self, Handle};
use crate::error::Result;

/// A stream for each graph but the first. Its event marks the end of its work.
#[derive(Default)]
pub(super) struct SideStreams(Vec<(RawStream, Event)>);

impl SideStreams {
    /// Makes room for so many graphs, in the current context.
    pub fn widen(&mut self, graphs: usize) -> Result<()> {
        while self.0.len() + 1 < graphs {
            self.0.push((RawStream::new(sys::STREAM_NON_BLOCKING)?, Event::new(sys::EVENT_DISABLE_TIMING)?));
        }
        Ok(())
    }

    /// Runs the graphs after what `stream` has queued and before what it queues next, even if some fail to start.
    ///
    /// # Safety
    /// The stream is live in the current context, and the graphs are sound to run on it at the same time.
    pub unsafe fn launch(&self, stream: Handle, graphs: &[GraphExec]) -> Result<()> {
        let Some((first, rest)) = graphs.split_first() else { return Ok(()) };
        let sides = self.0[..rest.len()].iter().map(|(side, event)| (*side.handle(), *event.handle()));
        let mut launches = rest.iter().zip(sides.clone().map(|(side, _)| side)).chain([(first, stream)]);
        // SAFETY: the handles are live, and the caller vouches for the graphs.
        let mut outcome = unsafe {
            if !rest.is_empty() {
                sys::cuStreamSynchronize(stream)?;
            }
            launches.try_for_each(|(graph, stream)| sys::cuGraphLaunch(*graph.handle(), stream))
        };
        for (side, event) in sides {
            // SAFETY: the handles are live.
            let joined = unsafe {
                let joined = sys::cuEventRecord(event, side).and_then(|()| sys::cuStreamWaitEvent(stream, event, 0));
                // The memory is lent only until the stream has passed this step.
                joined.inspect_err(|_| drop(sys::cuStreamSynchronize(side)))
            };
            outcome = outcome.and(joined);
        }
        outcome
    }
}
