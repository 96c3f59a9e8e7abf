//! The GL thread's end of a ring.

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::exchange::{Delivery, Exchange, State};
use super::{Frame, FrameResources, Producer};
use crate::backend::{Auto, BackendState, TrackedResource};
use crate::error::{Error, Result};
use crate::queue::Queue;
use crate::resource::{Mapped, Overwrite, Resource, Resources};
use crate::types::access::ReadOnly;
use crate::types::object::Storage;

/// One slot for the newest finished frame, one for a copy in progress, and two to keep the GPU busy.
const NEWEST_SLOTS: usize = 4;

/// How often [`Ring::wait`] looks whether a published frame has finished.
const POLL: Duration = Duration::from_micros(200);

/// Lets a simulation thread and the GL thread each run at their own pace. This is the GL thread's end.
///
/// A [`Frame`] is one GL object `G`, or a tuple of them that arrive together, and comes with a value `V`. No frame is
/// ever torn, or older than one taken before. Either end may be dropped first, by a panic too.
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
    end: End<B, V>,
    resources: Vec<G::Resources<B>>,
    /// Slots on their way to the resources. They stay here if a hand-over fails, to be tried again.
    claimed: Vec<(usize, V)>,
    /// The values of the frames that the resources hold.
    delivered: Vec<V>,
}

/// Closes the ring when it is dropped.
struct End<B, V> {
    state: Rc<BackendState>,
    backend: PhantomData<B>,
    exchange: Arc<Exchange<V>>,
}

impl<B, V> End<B, V> {
    fn queue(&self) -> Queue<'_> {
        self.state.queue()
    }
}

impl<B, V> Drop for End<B, V> {
    fn drop(&mut self) {
        self.exchange.close(self.queue());
    }
}

fn check_alike(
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
            return Err(Error::invalid(problem, "give a ring resources that are alike, and do not resize them"));
        }
    }
    Ok(())
}

#[allow(clippy::type_complexity)]
impl<G: Frame, V, B> Ring<G, V, B> {
    /// A ring that delivers the newest finished frame into `frame` and skips the rest. Neither end waits for the
    /// other. It allocates four slots of the frame's size.
    ///
    /// A ring overwrites its resources, so give it ones made for the purpose. An error drops them.
    pub fn newest<R>(frame: R) -> Result<(Producer<G::Content, V, B>, Self)>
    where
        R: FrameResources<Frame = G, Backend = B>,
        G: Frame<Resources<B> = R>,
    {
        Self::new(vec![frame], Delivery::Newest, NEWEST_SLOTS)
    }

    /// A ring that delivers every frame in order, as many in one hand-over as there are `frames`, which must be
    /// alike. It allocates twice as many slots, so that one hand-over's frames are made while the last's are drawn.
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
        let first =
            resources.first().ok_or_else(|| Error::invalid("a ring has no resources", "give it one or more"))?;
        let state = first.resources().next().expect("a frame has a resource").state.clone();
        let (queue, storages) = (state.queue(), Vec::from_iter(first.resources().map(Resource::storage)));
        resources.iter().try_for_each(|frame| check_alike(frame, &state, storages.iter().copied()))?;
        let exchange = Arc::new(Exchange::new(queue, &storages, delivery, slots)?);
        let producer = Producer::new(queue.fork()?, exchange.clone());
        let (claimed, delivered) = (Vec::with_capacity(resources.len()), Vec::with_capacity(resources.len()));
        Ok((producer, Self { end: End { state, backend: PhantomData, exchange }, resources, claimed, delivered }))
    }

    /// Takes the frames that are ready, oldest first, in one hand-over: at most one from a newest-frame ring, and none if
    /// nothing is new. It never waits for a frame to be published.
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

    /// The last frame that was taken, to draw again when there is no new one.
    pub fn current(&self) -> Option<(G::Gl<'_>, &V)> {
        self.frames().next_back()
    }

    /// The last frame that was taken, to map, as for sorting it for the camera. The producer does not see the changes, and
    /// a later frame overwrites them. If the resource is resized, `take` fails until it has its size again.
    pub fn current_mut(&mut self) -> Option<(&mut G::Resources<B>, &V)> {
        self.resources.iter_mut().zip(&self.delivered).next_back()
    }

    /// Blocks until [`take`](Self::take) would give `frames` frames (or as many as it ever can), the producer is gone, or
    /// `timeout` has passed. Returns how many it would give.
    pub fn wait(&self, frames: usize, timeout: Duration) -> Result<usize> {
        let (exchange, start) = (&*self.end.exchange, Instant::now());
        let mut state = exchange.lock();
        loop {
            let ready =
                if self.claimed.is_empty() { self.due(&state)?.min(self.resources.len()) } else { self.claimed.len() };
            let left = timeout.saturating_sub(start.elapsed());
            if ready >= frames.min(self.resources.len()) || state.closed || left.is_zero() {
                return Ok(ready);
            }
            let unfinished = exchange.delivery == Delivery::Newest && !state.ready.is_empty();
            let nap = if unfinished { left.min(POLL) } else { left };
            state = exchange.changed.wait_timeout(state, nap).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Whether the producer is gone and its last frame has been taken.
    pub fn is_finished(&self) -> bool {
        let state = self.end.exchange.lock();
        state.closed && state.ready.is_empty() && self.claimed.is_empty()
    }

    /// Closes the ring and gives its resources back.
    pub fn into_resources(self) -> Vec<G::Resources<B>> {
        self.resources
    }

    fn frames(&self) -> impl ExactSizeIterator<Item = (G::Gl<'_>, &V)> + DoubleEndedIterator {
        self.resources.iter().map(G::gl).zip(&self.delivered)
    }

    /// How many published frames, from the oldest, can leave the queue now.
    fn due(&self, state: &State<V>) -> Result<usize> {
        let exchange = &*self.end.exchange;
        if exchange.delivery == Delivery::InOrder {
            return Ok(state.ready.len().min(self.resources.len()));
        }
        for (position, &(slot, _)) in state.ready.iter().enumerate().rev() {
            if self.end.queue().is_reached(&exchange.slots[slot].written)? {
                return Ok(position + 1);
            }
        }
        Ok(0)
    }

    fn claim(&mut self) -> Result<()> {
        // Declared first, so that the user's values are dropped after the lock is released.
        let mut skipped: [Option<V>; NEWEST_SLOTS] = Default::default();
        let mut guard = self.end.exchange.lock();
        let due = self.due(&guard)?;
        let state = &mut *guard;
        let mut frames = state.ready.drain(..due);
        for (place, (slot, value)) in skipped.iter_mut().take(due.saturating_sub(self.resources.len())).zip(&mut frames)
        {
            state.free.push_back(slot);
            *place = Some(value);
        }
        self.claimed.extend(frames);
        Ok(())
    }

    /// Copies the claimed slots into the first resources, and frees them.
    fn deliver(&mut self) -> Result<()> {
        let (queue, exchange) = (self.end.queue(), &*self.end.exchange);
        let slots = self.claimed.iter().map(|&(slot, _)| &exchange.slots[slot]);

        let storages = exchange.slots[0].parts.iter().map(|part| part.storage);
        self.resources.iter().try_for_each(|frame| check_alike(frame, &self.end.state, storages.clone()))?;
        slots.clone().try_for_each(|slot| queue.wait_for(&slot.written))?;
        let mut mapped = Mapped::<_, B>::new(&self.end.state, Overwrite(&mut self.resources[..self.claimed.len()]))?;
        self.delivered.clear();
        let mut targets = mapped.view().wholes();
        for slot in slots {
            for (part, mut target) in slot.parts.iter().zip(&mut targets) {
                // SAFETY: the queue has waited for the slot's last write, and the producer writes it again only after `read`.
                target.copy_from(&unsafe { part.whole(queue, ReadOnly) }, part.delivered())?;
            }
            queue.record(&slot.read)?;
        }
        drop(targets);
        mapped.unmap()?;

        exchange.lock().free.extend(self.claimed.iter().map(|&(slot, _)| slot));
        exchange.changed.notify_all();
        self.delivered.extend(self.claimed.drain(..).map(|(_, value)| value));
        Ok(())
    }
}

impl<G: Frame, V, B> fmt::Debug for Ring<G, V, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resources = Vec::from_iter(self.resources.iter().flat_map(Resources::resources).map(Resource::info));
        f.debug_tuple("Ring").field(&self.end.exchange.delivery).field(&resources).finish()
    }
}
