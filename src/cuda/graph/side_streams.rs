//! Runs several graphs concurrently, as if they were one operation on a stream.
//!
//! The host synchronises the stream before it launches them. Ordering them on the GPU would be slower: a stream that
//! waits for another, which is itself waiting for OpenGL, costs a frame about 2 ms. So does a fork inside one graph.

use crate::cuda::handles::{Event, GraphExec, RawStream};
use crate::cuda::sys::{self, Handle};
use crate::error::Result;

/// A stream for each graph except the first, with an event that marks the end of its work.
#[derive(Default)]
pub(super) struct SideStreams(Vec<(RawStream, Event)>);

impl SideStreams {
    /// Creates enough streams in the current context to run this many graphs.
    pub fn reserve(&mut self, graphs: usize) -> Result<()> {
        while self.0.len() + 1 < graphs {
            self.0.push((RawStream::new(sys::STREAM_NON_BLOCKING)?, Event::new(sys::EVENT_DISABLE_TIMING)?));
        }
        Ok(())
    }

    /// Runs the graphs after the work that is queued on `stream`, and before its later work. That order holds even if
    /// some graphs fail to launch.
    ///
    /// # Safety
    /// The stream is live in the current context, and it is sound to run the graphs concurrently.
    pub unsafe fn launch(&self, stream: Handle, graphs: &[GraphExec]) -> Result<()> {
        let Some((first, rest)) = graphs.split_first() else { return Ok(()) };
        let sides = self.0[..rest.len()].iter().map(|(side, event)| (*side.handle(), *event.handle()));
        let mut launches = rest.iter().zip(sides.clone().map(|(side, _)| side)).chain([(first, stream)]);
        // SAFETY: the handles are live, and the caller guarantees that the graphs are sound.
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
                // The memory may be unmapped or freed once `stream` has passed this point. If the GPU cannot wait for
                // the side stream, the host must.
                if joined.is_err() {
                    _ = sys::cuStreamSynchronize(side);
                }
                joined
            };
            outcome = outcome.and(joined);
        }
        outcome
    }
}
