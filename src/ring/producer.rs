//! The simulation's end of a ring.

use std::marker::PhantomData;
use std::sync::PoisonError;
use std::thread::{self, ThreadId};
use std::{fmt, sync::Arc};

use bytemuck::Pod;

use super::exchange::{Delivery, Exchange, SlotPart};
use crate::backend::Auto;
use crate::error::{Error, Result};
use crate::queue::OwnedQueue;
use crate::resource::array::ArrayOwner;
use crate::resource::{Content, DeviceArray};
use crate::types::access::{Access, ReadOnly, ReadWrite};
use crate::view::UntypedView;

/// The end of a [`Ring`](crate::Ring) that writes frames of content `C`. It can be sent to a thread that has no GL
/// context, and on `Cuda` it has a stream of its own.
pub struct Producer<C: Content + ?Sized, V = (), B = Auto> {
    /// Its arrays have clones.
    queue: Arc<OwnedQueue>,
    /// Where those are.
    thread: ThreadId,
    exchange: Arc<Exchange<V>>,
    /// The slot that was begun and not published.
    writing: Option<usize>,
    published: Option<usize>,
    content: PhantomData<fn(&C) -> B>,
}

impl<C: Content + ?Sized, B, V> Producer<C, V, B> {
    pub(super) fn new(queue: OwnedQueue, exchange: Arc<Exchange<V>>) -> Self {
        Self {
            queue: Arc::new(queue),
            thread: thread::current().id(),
            exchange,
            writing: None,
            published: None,
            content: PhantomData,
        }
    }

    /// `len` zeroes for this producer's work, as from [`Backend::array`](crate::Backend::array).
    ///
    /// The array stays on this thread, so make it on the one that uses the producer. While it lives, the producer works on
    /// no other.
    pub fn array<T: Pod>(&mut self, len: usize) -> Result<DeviceArray<T, B>> {
        self.stay_with_arrays()?;
        DeviceArray::new(ArrayOwner::Producer(self.queue.clone()), len)
    }

    /// A queue's scratch memory and objects are for one thread at a time.
    fn stay_with_arrays(&mut self) -> Result<()> {
        if self.thread != thread::current().id() && Arc::get_mut(&mut self.queue).is_none() {
            let problem = "the producer has moved to another thread than its arrays are on";
            return Err(Error::invalid(problem, "make them on the thread that uses it"));
        }
        self.thread = thread::current().id();
        Ok(())
    }

    /// Starts a frame. Fails with [`Error::RingClosed`] once the ring is dropped.
    ///
    /// An in-order ring that is full blocks here until the GL thread takes frames. A newest-frame ring waits only for
    /// the producer's own earlier work, so as not to run more than a few frames ahead of the GPU.
    pub fn begin(&mut self) -> Result<Slot<'_, C, V, B>> {
        self.stay_with_arrays().and_then(|()| self.queue.get().take_report())?;
        let index = self.claim()?;
        self.writing = Some(index);
        // The copy out of the slot waits for OpenGL. A stream that waited for it on the GPU would keep OpenGL from running
        // until CUDA's time slice ended, so the thread waits instead.
        self.queue.get().block_until(&self.exchange.slots[index].read)?;
        Ok(Slot { producer: self, index, on_this_thread: PhantomData })
    }

    fn claim(&self) -> Result<usize> {
        let Exchange { slots, delivery, changed, .. } = &*self.exchange;
        let mut state = self.exchange.lock();
        loop {
            if state.closed {
                return Err(Error::RingClosed);
            }
            if let Some(unpublished) = self.writing {
                return Ok(unpublished);
            }
            let usable = || state.free.iter().enumerate().filter(|&(_, &slot)| Some(slot) != self.published);
            let idle = usable().find(|&(_, &slot)| self.queue.get().is_reached(&slots[slot].read).unwrap_or(true));
            let (any_idle, free) = (idle.is_some(), idle.or(usable().next()).map(|(position, _)| position));

            // The copy out of a free slot may be held up behind OpenGL's wait for the display. Rather than queue behind
            // that, overwrite the oldest frame, once a newer one is finished and can stand in for it.
            if *delivery == Delivery::Newest
                && let Some(&(newer, _)) = state.ready.get(1)
                && !any_idle
            {
                if !self.queue.get().is_reached(&slots[newer].written)? {
                    drop(state);
                    self.queue.get().block_until(&slots[newer].written)?;
                    state = self.exchange.lock();
                } else if let Some((oldest, _skipped)) = state.ready.pop_front() {
                    // The user's value is dropped outside the lock.
                    drop(state);
                    return Ok(oldest);
                }
            } else if let Some(slot) = free.and_then(|free| state.free.remove(free)) {
                return Ok(slot);
            } else {
                state = changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }
}

impl<C: Content + ?Sized, B, V> Drop for Producer<C, V, B> {
    fn drop(&mut self) {
        self.exchange.close(self.queue.get());
    }
}

impl<C: Content + ?Sized, B, V> fmt::Debug for Producer<C, V, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Producer").field(&self.exchange.delivery).finish()
    }
}

/// A frame that is being written. Unless it is published, nobody sees it.
#[must_use = "a frame is seen only if it is published"]
pub struct Slot<'a, C: Content + ?Sized, V = (), B = Auto> {
    producer: &'a mut Producer<C, V, B>,
    index: usize,
    on_this_thread: PhantomData<*const ()>,
}

impl<C: Content + ?Sized, B, V> Slot<'_, C, V, B> {
    /// The frame to write. It starts with unspecified contents. Mip levels after the first are delivered only if
    /// the producer writes one.
    pub fn view(&mut self) -> C::View<'_, ReadWrite, B> {
        self.views().1
    }

    /// The frame that was published last, if any, and the frame to write.
    #[allow(clippy::type_complexity)]
    pub fn views(&mut self) -> (Option<C::View<'_, ReadOnly, B>>, C::View<'_, ReadWrite, B>) {
        let Producer { queue, exchange, published, .. } = &*self.producer;
        fn view<'a, C: Content + ?Sized, A: Access, B>(
            parts: &'a [SlotPart],
            whole: impl Fn(&'a SlotPart) -> UntypedView<'a, A, B>,
        ) -> C::View<'a, A, B> {
            let mut parts = parts.iter();
            C::view(&mut || whole(parts.next().expect("a slot has a part for each part of the content")))
        }
        // SAFETY: only this producer writes slots, through this borrow and on this queue. Its slot is neither the
        // published one nor within the GL thread's reach, and the last copy out of it is over.
        unsafe {
            let previous = published
                .map(|index| view::<C, _, _>(&exchange.slots[index].parts, |part| part.whole(queue.get(), ReadOnly)));
            (previous, view::<C, _, _>(&exchange.slots[self.index].parts, |part| part.whole(queue.get(), ReadWrite)))
        }
    }

    /// Offers the frame to the GL thread, with a value such as its step or time. It does not wait for queued work.
    pub fn publish(self, value: V) -> Result<()> {
        let Self { producer, index, .. } = self;
        producer.queue.get().record(&producer.exchange.slots[index].written)?;
        (producer.writing, producer.published) = (None, Some(index));
        producer.exchange.lock().ready.push_back((index, value));
        producer.exchange.changed.notify_all();
        Ok(())
    }
}

impl<C: Content + ?Sized, B, V> fmt::Debug for Slot<'_, C, V, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Slot").field(&self.index).finish()
    }
}
