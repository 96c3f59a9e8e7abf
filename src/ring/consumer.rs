//! [`Ring`], the end of a ring that takes frames on the GL thread.

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::slots::{Delivery, SharedSlots, SlotQueues};
use super::{Frame, FrameResources, Producer};
use crate::backend::{Auto, BackendState, TrackedResource};
use crate::error::{Error, Result};
use crate::queue::Queue;
use crate::resource::{Mapped, Overwrite, Resource, Resources};
use crate::types::access::ReadOnly;
use crate::types::object::Storage;

/// The slots of a newest-frame ring: one for the newest finished frame, one for a copy in progress, and two to keep the
/// GPU busy.
const NEWEST_SLOTS: usize = 4;

/// How often [`Ring::wait`] checks whether the work on a published frame has finished.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// A channel that carries frames from a simulation thread to the GL thread, so that each can run at its own pace.
///
/// This type is the receiving end, which stays on the GL thread. Its constructors also return the sending end, a
/// [`Producer`]. A [`Frame`] is one GL object `G`, or a tuple of objects that arrive together. Each frame comes with a
/// value `V`, such as its time.
///
/// A frame never arrives partly written, or after a newer one. Either end may be dropped first, including by a panic.
///
/// ```
/// use cugl::{Backend, Ring};
/// # let device = cugl::Cpu::new(&cugl::Headless::new()?)?;
///
/// let resources = (0..4).map(|_| device.buffer_zeroed::<u32>(16)).collect::<Result<_, _>>()?;
/// let (mut producer, mut ring) = Ring::in_order(resources)?;
/// std::thread::spawn(move || {
///     (0..10).try_for_each(|step| {
///         let mut slot = producer.begin()?;
///         slot.view().fill(step)?;
///         slot.publish(step)
///     })
/// });
///
/// while ring.wait(1, std::time::Duration::MAX)? > 0 {
///     for (buffer, &step) in ring.take()? {
///         assert_eq!(buffer.read()?, [step; 16]);
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Ring<G: Frame, V = (), B = Auto> {
    end: ConsumerEnd<B, V>,
    /// The resources that frames are delivered into, one entry for each frame.
    resources: Vec<G::Resources<B>>,
    /// The slots that are about to be copied to the resources. If the copy fails, they stay here for the next `take`.
    claimed: Vec<(usize, V)>,
    /// The values of the frames that the resources hold.
    delivered: Vec<V>,
}

/// The ring's backend and slots. Dropping it closes the ring. It is a separate type so that `into_resources` can move
/// out of `Ring`.
struct ConsumerEnd<B, V> {
    state: Rc<BackendState>,
    backend: PhantomData<B>,
    shared: Arc<SharedSlots<V>>,
}

impl<B, V> ConsumerEnd<B, V> {
    fn queue(&self) -> Queue<'_> {
        self.state.queue()
    }
}

impl<B, V> Drop for ConsumerEnd<B, V> {
    fn drop(&mut self) {
        self.shared.close(self.queue());
    }
}

/// Checks that a frame's resources belong to the ring's backend, and have the sizes and formats of its slots.
fn check_matches_slots(
    frame: &impl Resources,
    state: &Rc<BackendState>,
    storages: impl Iterator<Item = Storage>,
) -> Result<()> {
    for (resource, storage) in frame.resources().zip(storages) {
        if !Rc::ptr_eq(&resource.state, state) {
            return Err(Error::DifferentBackends { resource: resource.to_string() });
        }
        if resource.storage() != storage {
            let problem = format!("{resource} is {}, but the ring's frames have {storage}", resource.storage());
            return Err(Error::invalid(problem, "pass resources that are alike, and do not resize them"));
        }
    }
    Ok(())
}

#[allow(clippy::type_complexity)]
impl<G: Frame, V, B> Ring<G, V, B> {
    /// Creates a ring that delivers the newest finished frame into `frame`, and skips older ones.
    ///
    /// Neither end waits for the other. The ring allocates four slots of the frame's size. It overwrites its resources,
    /// so pass resources that were made for this purpose.
    ///
    /// # Errors
    /// [`Error::DifferentBackends`] if the resources belong to several backends, or [`Error::OutOfMemory`] if the slots
    /// cannot be allocated. An error drops the resources.
    pub fn newest<R>(frame: R) -> Result<(Producer<G::Content, V, B>, Self)>
    where
        R: FrameResources<Frame = G, Backend = B>,
        G: Frame<Resources<B> = R>,
    {
        Self::new(vec![frame], Delivery::Newest, NEWEST_SLOTS)
    }

    /// Creates a ring that delivers every frame in order, up to `frames.len()` of them in each [`take`](Self::take).
    ///
    /// The ring allocates twice that many slots, so that the producer can write one set of frames while the previous
    /// set is drawn.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `frames` is empty or the frames differ in size or format, and otherwise the same
    /// as for [`newest`](Self::newest).
    pub fn in_order<R>(frames: Vec<R>) -> Result<(Producer<G::Content, V, B>, Self)>
    where
        R: FrameResources<Frame = G, Backend = B>,
        G: Frame<Resources<B> = R>,
    {
        let slots = 2 * frames.len();
        Self::new(frames, Delivery::InOrder, slots)
    }

    fn new(
        resources: Vec<G::Resources<B>>,
        delivery: Delivery,
        slots: usize,
    ) -> Result<(Producer<G::Content, V, B>, Self)> {
        let first = resources.first().ok_or_else(|| Error::invalid("a ring has no resources", "pass one or more"))?;
        let state = first.resources().next().expect("a frame has a resource").state.clone();
        let queue = state.queue();
        let storages = Vec::from_iter(first.resources().map(Resource::storage));
        for frame in &resources {
            check_matches_slots(frame, &state, storages.iter().copied())?;
        }
        let shared = Arc::new(SharedSlots::new(queue, &storages, delivery, slots)?);
        let producer = Producer::new(queue.fork()?, shared.clone());
        let ring = Self {
            end: ConsumerEnd { state, backend: PhantomData, shared },
            claimed: Vec::with_capacity(resources.len()),
            delivered: Vec::with_capacity(resources.len()),
            resources,
        };
        Ok((producer, ring))
    }

    /// Copies the frames that are ready into the ring's resources, and returns them with their values, oldest first.
    ///
    /// This takes one map-unmap cycle, and never waits for a frame to be published. It returns no frames if nothing is
    /// new, and at most one from a newest-frame ring.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if a resource has been resized, or any error of [`Shared::map`](crate::Shared::map).
    /// The frames are not lost, and the next call tries them again.
    pub fn take(&mut self) -> Result<impl ExactSizeIterator<Item = (G::Gl<'_>, &V)> + DoubleEndedIterator> {
        if self.claimed.is_empty() {
            self.claim()?;
        }
        let count = self.claimed.len();
        if count > 0 {
            self.deliver()?;
        }
        Ok(self.frames().take(count))
    }

    /// Returns the last frame that was taken, to draw again when there is no new one.
    pub fn current(&self) -> Option<(G::Gl<'_>, &V)> {
        self.frames().next_back()
    }

    /// Returns the resources of the last frame that was taken, to map them, for example to sort them by depth.
    ///
    /// The producer does not see any changes, and a later frame overwrites them. If a resource is resized,
    /// [`take`](Self::take) fails until it has its original size again.
    pub fn current_mut(&mut self) -> Option<(&mut G::Resources<B>, &V)> {
        self.resources.iter_mut().zip(&self.delivered).next_back()
    }

    /// Blocks until [`take`](Self::take) would return `frames` frames, the producer has been dropped, or `timeout` has
    /// passed. Returns the number of frames that `take` would return.
    ///
    /// `frames` is limited to the most that one `take` can return.
    pub fn wait(&self, frames: usize, timeout: Duration) -> Result<usize> {
        let shared = &*self.end.shared;
        let start = Instant::now();
        let mut state = shared.lock();
        loop {
            let ready =
                if self.claimed.is_empty() { self.due(&state)?.min(self.resources.len()) } else { self.claimed.len() };
            let left = timeout.saturating_sub(start.elapsed());
            if ready >= frames.min(self.resources.len()) || state.closed || left.is_zero() {
                return Ok(ready);
            }
            // Nothing signals the condition variable when the GPU finishes a frame, so that has to be polled.
            let is_unfinished = shared.delivery == Delivery::Newest && !state.ready.is_empty();
            let sleep = if is_unfinished { left.min(POLL_INTERVAL) } else { left };
            state = shared.changed.wait_timeout(state, sleep).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Returns whether the producer has been dropped and its last frame has been taken.
    pub fn is_finished(&self) -> bool {
        let state = self.end.shared.lock();
        state.closed && state.ready.is_empty() && self.claimed.is_empty()
    }

    /// Closes the ring and returns its resources.
    pub fn into_resources(self) -> Vec<G::Resources<B>> {
        self.resources
    }

    fn frames(&self) -> impl ExactSizeIterator<Item = (G::Gl<'_>, &V)> + DoubleEndedIterator {
        self.resources.iter().map(G::gl).zip(&self.delivered)
    }

    /// Returns how many of the oldest published frames can be claimed now. For a newest-frame ring, those are the
    /// frames up to the newest one whose work has finished.
    fn due(&self, state: &SlotQueues<V>) -> Result<usize> {
        let shared = &*self.end.shared;
        if shared.delivery == Delivery::InOrder {
            return Ok(state.ready.len().min(self.resources.len()));
        }
        for (position, &(slot, _)) in state.ready.iter().enumerate().rev() {
            if self.end.queue().is_reached(&shared.slots[slot].written)? {
                return Ok(position + 1);
            }
        }
        Ok(0)
    }

    /// Moves the frames that are due into `claimed`, and frees the slots of those that are skipped.
    fn claim(&mut self) -> Result<()> {
        // This is declared first, so that the user's values are dropped after the lock is released.
        let mut skipped: [Option<V>; NEWEST_SLOTS] = Default::default();
        let mut guard = self.end.shared.lock();
        let due = self.due(&guard)?;
        let state = &mut *guard;
        let mut frames = state.ready.drain(..due);
        let skip_count = due.saturating_sub(self.resources.len());
        for (place, (slot, value)) in skipped.iter_mut().take(skip_count).zip(&mut frames) {
            state.free.push_back(slot);
            *place = Some(value);
        }
        self.claimed.extend(frames);
        Ok(())
    }

    /// Copies the claimed slots into the first resources, and frees the slots.
    fn deliver(&mut self) -> Result<()> {
        let queue = self.end.queue();
        let shared = &*self.end.shared;
        let slots = self.claimed.iter().map(|&(slot, _)| &shared.slots[slot]);

        let storages = shared.slots[0].parts.iter().map(|part| part.storage);
        for frame in &self.resources {
            check_matches_slots(frame, &self.end.state, storages.clone())?;
        }
        for slot in slots.clone() {
            queue.wait_for(&slot.written)?;
        }
        let mut mapped = Mapped::<_, B>::new(&self.end.state, Overwrite(&mut self.resources[..self.claimed.len()]))?;
        self.delivered.clear();
        let mut targets = mapped.view().untyped_views();
        for slot in slots {
            for (part, mut target) in slot.parts.iter().zip(&mut targets) {
                // SAFETY: the queue has waited for the slot's last write, and the producer does not write the slot
                // again until the `read` event, which is recorded after this copy.
                let source = unsafe { part.whole(queue, ReadOnly) };
                target.copy_from(&source, part.delivered_subresources())?;
            }
            queue.record(&slot.read)?;
        }
        drop(targets);
        mapped.unmap()?;

        shared.lock().free.extend(self.claimed.iter().map(|&(slot, _)| slot));
        shared.changed.notify_all();
        self.delivered.extend(self.claimed.drain(..).map(|(_, value)| value));
        Ok(())
    }
}

impl<G: Frame, V, B> fmt::Debug for Ring<G, V, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resources = Vec::from_iter(self.resources.iter().flat_map(Resources::resources).map(Resource::info));
        f.debug_tuple("Ring").field(&self.end.shared.delivery).field(&resources).finish()
    }
}
