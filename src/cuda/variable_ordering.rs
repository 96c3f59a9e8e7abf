//! Orders accesses to a module's `__device__` and `__constant__` variables with launches of its kernels, which may be
//! on other streams.

use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::Stream;
use crate::error::Result;

#[derive(Default)]
struct Streams {
    /// The stream that accessed the variables last.
    access: Weak<Stream>,
    /// The streams that have launched a kernel since then. They are already ordered after that access.
    launches: Vec<Weak<Stream>>,
}

/// Tracks the streams that use one module. Launches on different streams remain free to overlap. A stream that has been
/// dropped needs no ordering, because it finished its work first.
#[derive(Default)]
pub(super) struct VariableOrdering {
    /// The address of one of the streams in `launches`, or 0. It lets most launches skip the lock.
    latest: AtomicUsize,
    streams: Mutex<Streams>,
}

impl VariableOrdering {
    /// Orders the next launch on `stream` after the last access to the variables. It calls `prepare` at least before the
    /// first launch on each stream.
    #[inline(always)]
    pub fn before_launch(&self, stream: &Stream, prepare: impl FnOnce()) -> Result<()> {
        if self.latest.load(Relaxed) == ptr::from_ref(stream).addr() {
            Ok(())
        } else {
            prepare();
            self.add_launching_stream(stream)
        }
    }

    #[cold]
    fn add_launching_stream(&self, stream: &Stream) -> Result<()> {
        let mut streams = self.streams.lock().unwrap_or_else(PoisonError::into_inner);
        if !streams.launches.iter().any(|known| ptr::eq(known.as_ptr(), stream)) {
            if let Some(earlier) = streams.access.upgrade() {
                stream.follow(&earlier)?;
            }
            streams.launches.retain(|known| known.strong_count() > 0);
            streams.launches.push(Arc::downgrade(&stream.shared()));
        }
        self.latest.store(ptr::from_ref(stream).addr(), Relaxed);
        Ok(())
    }

    /// Blocks until every launch and access so far has run. The context must be current.
    pub fn wait(&self) -> Result<()> {
        let streams = self.streams.lock().unwrap_or_else(PoisonError::into_inner);
        for stream in streams.launches.iter().chain([&streams.access]).filter_map(Weak::upgrade) {
            // A stream that is being recorded is idle, because it was synchronised when the recording began.
            if !stream.is_recorded() {
                stream.check_uncaptured("wait for kernels")?;
                stream.synchronize()?;
            }
        }
        Ok(())
    }

    /// Orders the next work on `stream` after every launch so far, and before every later one.
    pub fn before_access(&self, stream: &Stream) -> Result<()> {
        let mut streams = self.streams.lock().unwrap_or_else(PoisonError::into_inner);
        for earlier in streams.launches.iter().chain([&streams.access]).filter_map(Weak::upgrade) {
            stream.follow(&earlier)?;
        }
        self.latest.store(0, Relaxed);
        streams.launches.clear();
        streams.access = Arc::downgrade(&stream.shared());
        Ok(())
    }
}
