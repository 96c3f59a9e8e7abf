//! [`Producer`], the end of a ring that writes frames on the simulation's thread.

use std::marker::PhantomData;
use std::sync::PoisonError;
use std::thread::{self, ThreadId};
use std::{fmt, sync::Arc};

use bytemuck::Pod;

use super::slots::{Delivery, SharedSlots, SlotPart};
use crate::backend::Auto;
use crate::error::{Error, Result};
use crate::queue::OwnedQueue;
use crate::resource::{Content, DeviceArray, DeviceImage, Kind, Owner};
use crate::types::access::{Access, ReadOnly, ReadWrite};
use crate::types::format::Format;
use crate::view::UntypedView;

/// The sending end of a [`Ring`](crate::Ring), which writes frames of content `C` and publishes each with a value `V`.
///
/// It can be sent to a thread that has no GL context. On a GPU it has a stream of its own.
pub struct Producer<C: Content + ?Sized, V = (), B = Auto> {
    /// Each of the producer's arrays and images holds a clone of this.
    queue: Arc<OwnedQueue>,
    /// The thread that the producer last worked on, which is where its arrays are.
    thread: ThreadId,
    shared: Arc<SharedSlots<V>>,
    /// The slot that was begun and not published. The next `begin` reuses it.
    writing: Option<usize>,
    /// The slot that was published last.
    published: Option<usize>,
    content: PhantomData<fn(&C) -> B>,
}

impl<C: Content + ?Sized, B, V> Producer<C, V, B> {
    pub(super) fn new(queue: OwnedQueue, shared: Arc<SharedSlots<V>>) -> Self {
        Self {
            queue: Arc::new(queue),
            thread: thread::current().id(),
            shared,
            writing: None,
            published: None,
            content: PhantomData,
        }
    }

    /// Allocates an array of `len` zeroes for this producer's work, like [`Backend::array`](crate::Backend::array).
    ///
    /// The array cannot be sent to another thread, so create it on the thread that uses the producer. While the array
    /// is alive, the producer works only on that thread.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if the array cannot be allocated, or [`Error::InvalidArgument`] if the producer has
    /// arrays on another thread.
    pub fn array<T: Pod>(&mut self, len: usize) -> Result<DeviceArray<T, B>> {
        self.check_thread()?;
        DeviceArray::new(Owner::Producer(self.queue.clone()), len)
    }

    /// Allocates an [array](Self::array) that holds a copy of `values`.
    ///
    /// # Errors
    /// As for [`array`](Self::array).
    pub fn array_from_slice<T: Pod>(&mut self, values: &[T]) -> Result<DeviceArray<T, B>> {
        self.check_thread()?;
        DeviceArray::from_slice(Owner::Producer(self.queue.clone()), values)
    }

    /// Allocates a zeroed image for this producer's work, like [`Backend::image`](crate::Backend::image). It ties the
    /// producer to this thread, as an [array](Self::array) does.
    ///
    /// # Errors
    /// Those of [`Backend::image`](crate::Backend::image) and of [`array`](Self::array).
    pub fn image(&mut self, kind: Kind, format: Format, size: [u32; 3]) -> Result<DeviceImage<B>> {
        self.image_with_levels(kind, format, size, 1)
    }

    /// Like [`image`](Self::image), with up to `levels` mip levels.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `levels` is 0, and the errors of [`image`](Self::image).
    pub fn image_with_levels(
        &mut self,
        kind: Kind,
        format: Format,
        size: [u32; 3],
        levels: u32,
    ) -> Result<DeviceImage<B>> {
        self.check_thread()?;
        DeviceImage::new(Owner::Producer(self.queue.clone()), kind, format, size, levels)
    }

    /// Fails if the producer has arrays or images on another thread. Only one thread at a time may use a queue's scratch
    /// memory and its surface and texture objects.
    fn check_thread(&mut self) -> Result<()> {
        if self.thread != thread::current().id() && Arc::get_mut(&mut self.queue).is_none() {
            let problem = "the producer has moved to another thread than its arrays or images are on";
            return Err(Error::invalid(problem, "make them on the thread that uses it"));
        }
        self.thread = thread::current().id();
        Ok(())
    }

    /// Starts a frame, and returns the slot to write it into.
    ///
    /// An in-order ring that is full blocks here until the GL thread takes frames. A newest-frame ring waits only for
    /// the producer's own earlier work, so that the producer stays at most a few frames ahead of the GPU.
    ///
    /// # Errors
    /// - [`Error::RingClosed`] once the ring has been dropped.
    /// - A [deferred error](crate::algorithms#deferred-errors) from the producer's earlier work.
    /// - [`Error::InvalidArgument`] if the producer has [arrays](Self::array) on another thread.
    pub fn begin(&mut self) -> Result<Slot<'_, C, V, B>> {
        self.check_thread()?;
        self.queue.get().take_deferred_error()?;
        let index = self.claim()?;
        self.writing = Some(index);
        // The copy out of the slot waits for OpenGL. If the stream waited for that copy on the GPU, OpenGL could not
        // run until CUDA's time slice ended, so the thread waits instead.
        self.queue.get().block_until(&self.shared.slots[index].read)?;
        Ok(Slot { producer: self, index, on_this_thread: PhantomData })
    }

    /// Chooses the slot for the next frame, and blocks until there is one.
    fn claim(&self) -> Result<usize> {
        let SharedSlots { slots, delivery, changed, .. } = &*self.shared;
        let mut state = self.shared.lock();
        loop {
            if state.closed {
                return Err(Error::RingClosed);
            }
            if let Some(unpublished) = self.writing {
                return Ok(unpublished);
            }
            let usable = || state.free.iter().enumerate().filter(|&(_, &slot)| Some(slot) != self.published);
            let idle = usable().find(|&(_, &slot)| self.queue.get().is_reached(&slots[slot].read).unwrap_or(true));
            let any_idle = idle.is_some();
            let free = idle.or(usable().next()).map(|(position, _)| position);

            // The copy out of a free slot may be held up behind OpenGL's wait for the display. Rather than queue behind
            // that, overwrite the oldest published frame, once a newer one has finished and can replace it.
            if *delivery == Delivery::Newest
                && let Some(&(newer, _)) = state.ready.get(1)
                && !any_idle
            {
                if !self.queue.get().is_reached(&slots[newer].written)? {
                    drop(state);
                    self.queue.get().block_until(&slots[newer].written)?;
                    state = self.shared.lock();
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
        self.shared.close(self.queue.get());
    }
}

impl<C: Content + ?Sized, B, V> fmt::Debug for Producer<C, V, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Producer").field(&self.shared.delivery).finish()
    }
}

/// The memory of a frame that a [`Producer`] is writing. The GL thread sees the frame only if it is published.
#[must_use = "a frame is seen only if it is published"]
pub struct Slot<'a, C: Content + ?Sized, V = (), B = Auto> {
    producer: &'a mut Producer<C, V, B>,
    index: usize,
    on_this_thread: PhantomData<*const ()>,
}

impl<C: Content + ?Sized, B, V> Slot<'_, C, V, B> {
    /// Returns the view of the frame to write. Its initial contents are unspecified.
    ///
    /// Mip levels above 0 are delivered only if the producer writes one of them.
    pub fn view(&mut self) -> C::View<'_, ReadWrite, B> {
        self.views().1
    }

    /// Returns a read-only view of the last published frame, if there is one, and the view of the frame to write.
    #[allow(clippy::type_complexity)]
    pub fn views(&mut self) -> (Option<C::View<'_, ReadOnly, B>>, C::View<'_, ReadWrite, B>) {
        let Producer { queue, shared, published, .. } = &*self.producer;
        fn view<'a, C: Content + ?Sized, A: Access, B>(
            parts: &'a [SlotPart],
            whole: impl Fn(&'a SlotPart) -> UntypedView<'a, A, B>,
        ) -> C::View<'a, A, B> {
            let mut parts = parts.iter();
            C::view(&mut || whole(parts.next().expect("a slot has a part for each part of the content")))
        }
        // SAFETY: only this producer writes slots, through this borrow and on this queue, so nothing writes the
        // published slot. The slot being written is a different one, the GL thread cannot claim it, and `begin` waited
        // for the last copy out of it.
        unsafe {
            let previous = published
                .map(|index| view::<C, _, _>(&shared.slots[index].parts, |part| part.whole(queue.get(), ReadOnly)));
            (previous, view::<C, _, _>(&shared.slots[self.index].parts, |part| part.whole(queue.get(), ReadWrite)))
        }
    }

    /// Makes the frame available to the GL thread, with a value such as its step or time.
    ///
    /// This does not wait for the work that is queued on the frame.
    pub fn publish(self, value: V) -> Result<()> {
        let Self { producer, index, .. } = self;
        producer.queue.get().record(&producer.shared.slots[index].written)?;
        producer.writing = None;
        producer.published = Some(index);
        producer.shared.lock().ready.push_back((index, value));
        producer.shared.changed.notify_all();
        Ok(())
    }
}

impl<C: Content + ?Sized, B, V> fmt::Debug for Slot<'_, C, V, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Slot").field(&self.index).finish()
    }
}
