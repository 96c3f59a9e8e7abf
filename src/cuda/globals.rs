//! Orders work on a module's variables with its kernels, which may run on other streams.

use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::Stream;
use crate::error::Result;

#[derive(Default)]
struct Streams {
    /// The last one that was given the variables.
    access: Weak<Stream>,
    /// Those that have launched since, and so already come after it.
    launches: Vec<Weak<Stream>>,
}

/// Launches on different streams stay free to overlap. A stream that is gone ran all its work first.
#[derive(Default)]
pub(super) struct Globals {
    /// The address of one of `launches`, so that a launch seldom takes the lock.
    latest: AtomicUsize,
    streams: Mutex<Streams>,
}

impl Globals {
    #[inline]
    pub fn before_launch(&self, stream: &Stream) -> Result<()> {
        if self.latest.load(Relaxed) == ptr::from_ref(stream).addr() { Ok(()) } else { self.join(stream) }
    }

    #[cold]
    fn join(&self, stream: &Stream) -> Result<()> {
        let mut streams = self.streams.lock().unwrap_or_else(PoisonError::into_inner);
        if !streams.launches.iter().any(|known| ptr::eq(known.as_ptr(), stream)) {
            streams.access.upgrade().map_or(Ok(()), |earlier| stream.follow(&earlier))?;
            streams.launches.retain(|known| known.strong_count() > 0);
            streams.launches.push(Arc::downgrade(&stream.shared()));
        }
        self.latest.store(ptr::from_ref(stream).addr(), Relaxed);
        Ok(())
    }

    /// Waits for every launch and every access so far. The context is bound.
    pub fn wait(&self) -> Result<()> {
        let streams = self.streams.lock().unwrap_or_else(PoisonError::into_inner);
        // A stream that is being recorded has run all that it was given.
        let all = streams.launches.iter().chain([&streams.access]).filter_map(Weak::upgrade);
        all.filter(|stream| !stream.is_recorded())
            .try_for_each(|stream| stream.check_uncaptured("wait for kernels").and_then(|()| stream.synchronize()))
    }

    /// Puts what `stream` queues next after every launch so far, and before every later one.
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
