//! The staged transport: CUDA keeps a copy, and bytes cross through page-locked host memory.

use std::sync::Arc;

use slab::Slab;

use super::{BindingId, Interop, MapBatch, MapPlan, Preserve};
use crate::copy::{CopyEnd, Space};
use crate::cuda::{BounceBuffer, DeviceStore, Event, Stream, is_recording};
use crate::error::Result;
use crate::gl::{CurrentContext, Release, check_transferable};
use crate::types::object::{Object, Part, Storage};

/// How much of a buffer one side copies before the other starts on it, so that the two work at once. A round costs more when both
/// are on one GPU. Tuned on an H200, and on llvmpipe beside it.
const ROUND: usize = 4 << 20;
const ROUND_ON_NVIDIA: usize = 16 << 20;

pub(super) struct Staged {
    stream: Arc<Stream>,
    stagings: Slab<Staging>,
}

impl Staged {
    pub fn new(stream: Arc<Stream>) -> Self {
        Self { stream, stagings: Slab::new() }
    }
}

/// Binds the context, unless the hand-over's copies would not run. A recording takes all its thread's, of any backend.
fn prepare(stream: &Stream, action: &str) -> Result<()> {
    if is_recording() {
        return Err(crate::steps::refused_in_recording(action));
    }
    stream.bind().and_then(|()| stream.check_uncaptured(action))
}

impl Interop for Staged {
    fn bind(&mut self, gl: CurrentContext<'_>, object: &Object, _: Preserve) -> Result<BindingId> {
        Ok(self.stagings.insert(Staging::new(gl, &self.stream, object)?))
    }

    fn handles(&self, binding: BindingId) -> &[u64] {
        self.stagings[binding].store.handles()
    }

    fn unbind(&mut self, release: Release<'_>, binding: BindingId, _: bool) -> Result<()> {
        let staging = self.stagings.remove(binding);
        self.stream.drain(staging.store.handles()).and(staging.bounce.release(release))
    }

    fn map(&mut self, gl: CurrentContext<'_>, batch: &MapBatch) -> Result<()> {
        let Self { stream, stagings } = self;
        prepare(stream, "map")?;
        batch.copies().try_for_each(|plan| stagings[plan.binding].begin_fetch(gl, stream, plan.parts))?;
        batch.copies().try_for_each(|plan| stagings[plan.binding].end_fetch(gl, stream))
    }

    fn unmap(&mut self, gl: CurrentContext<'_>, batch: &MapBatch) -> Result<()> {
        let Self { stream, stagings } = self;
        prepare(stream, "unmap")?;
        stream.retire_objects(batch.plans().flat_map(|plan| stagings[plan.binding].store.handles()))?;

        // One resource's failure is no reason to lose the others' contents.
        let mut each = |step: &dyn Fn(&mut Staging, MapPlan) -> Result<()>| {
            batch.copies().map(|plan| step(&mut stagings[plan.binding], plan)).fold(Ok(()), Result::and)
        };
        let sent = each(&|staging, plan| staging.begin_send(gl, stream, plan.parts)).and_then(|()| {
            // OpenGL's copies are waited for, so that none can land after the app's next write.
            each(&|staging, _| staging.pass_on(gl, stream)).and(each(&|staging, _| staging.bounce.wait(gl)))
        });
        let idle = stream.synchronize();
        batch.plans().for_each(|plan| stagings[plan.binding].in_flight &= idle.is_err());
        sent.and(idle)
    }
}

struct Staging {
    object: Object,
    store: DeviceStore,
    bounce: BounceBuffer,
    /// About how many bytes make a round. An image goes in one.
    round_bytes: usize,
    /// The parts of the transfer in progress, cut to fit the rounds, and where in that list each round ends.
    parts: Vec<Part>,
    round_ends: Vec<usize>,
    /// For each round of a send, the event after its copy to the host.
    arrived: Vec<Event>,
    /// Whether the stream may be using the bounce buffer. Between hand-overs, only a failed one leaves it so.
    in_flight: bool,
}

/// A fetch is `begin_fetch` and `end_fetch`, a send is `begin_send` and `pass_on`. The steps are apart so that one side can
/// work on a batch's next resource while the other is busy with the last.
impl Staging {
    fn new(gl: CurrentContext<'_>, stream: &Stream, object: &Object) -> Result<Self> {
        check_transferable(&object.storage)?;
        let (store, bytes) = (DeviceStore::new(stream, &object.storage)?, object.storage.bytes());
        let round_bytes = match object.storage {
            Storage::Buffer { .. } if gl.is_nvidia() => ROUND_ON_NVIDIA,
            Storage::Buffer { .. } => ROUND,
            Storage::Image(_) => usize::MAX,
        };
        let arrived = (0..bytes.div_ceil(round_bytes)).map(|_| stream.new_event()).collect::<Result<_>>()?;
        let (bounce, parts, round_ends) = (BounceBuffer::new(gl, stream, bytes)?, Vec::new(), Vec::new());
        Ok(Self { object: *object, store, bounce, round_bytes, parts, round_ends, arrived, in_flight: false })
    }

    /// Deals the parts into rounds. A buffer's parts do not overlap, so there are no more rounds than events.
    fn plan(&mut self, parts: &[Part], round_bytes: usize) {
        self.parts.clear();
        self.round_ends.clear();
        let mut room = round_bytes;
        for mut part in parts.iter().copied() {
            while part.bytes() > room {
                self.parts.extend((room > 0).then_some(Part { extent: [room, 1, 1], ..part }));
                self.round_ends.push(self.parts.len());
                (part.origin[0], part.extent[0], room) = (part.origin[0] + room, part.extent[0] - room, round_bytes);
            }
            room -= part.bytes();
            self.parts.push(part);
        }
        self.round_ends.push(self.parts.len());
    }

    fn round(&self, round: usize) -> std::ops::Range<usize> {
        round.checked_sub(1).map_or(0, |before| self.round_ends[before])..self.round_ends[round]
    }

    /// Has OpenGL copy a round to the bounce buffer.
    fn read(&mut self, gl: CurrentContext<'_>, round: usize) -> Result<()> {
        let parts = &self.parts[self.round(round)];
        // SAFETY: the bounce buffer has the object's size, which `new` checked.
        self.bounce.lend(gl, |to| unsafe { gl.read(&self.object, to, parts) })
    }

    fn begin_fetch(&mut self, gl: CurrentContext<'_>, stream: &Stream, parts: &[Part]) -> Result<()> {
        if self.in_flight {
            stream.synchronize()?;
        }
        self.plan(parts, self.round_bytes);
        self.read(gl, 0)
    }

    fn end_fetch(&mut self, gl: CurrentContext<'_>, stream: &Stream) -> Result<()> {
        for round in 0..self.round_ends.len() {
            if round > 0 {
                self.read(gl, round)?;
            }
            self.bounce.wait(gl)?;
            self.in_flight = true;
            // SAFETY: OpenGL is done with these parts of the bounce buffer, and they are not touched before the stream is.
            self.each_part(round, |host, device, extent| unsafe { stream.copy(device, host, extent) })?;
        }
        Ok(())
    }

    fn begin_send(&mut self, gl: CurrentContext<'_>, stream: &Stream, parts: &[Part]) -> Result<()> {
        // OpenGL may still be using the bounce buffer, if a hand-over failed.
        self.bounce.wait(gl)?;
        self.in_flight = true;
        self.plan(parts, self.round_bytes);
        (0..self.round_ends.len()).try_for_each(|round| {
            // SAFETY: as in `end_fetch`.
            self.each_part(round, |host, device, extent| unsafe { stream.copy(host, device, extent) })?;
            stream.record(&self.arrived[round])
        })
    }

    fn pass_on(&mut self, gl: CurrentContext<'_>, stream: &Stream) -> Result<()> {
        (0..self.round_ends.len()).try_for_each(|round| {
            stream.block_until(&self.arrived[round])?;
            let parts = &self.parts[self.round(round)];
            // SAFETY: the bounce buffer has the object's size.
            self.bounce.lend(gl, |from| unsafe { gl.write(&self.object, from, parts) })
        })
    }

    /// Gives `copy` the host's and the device's end of each part of a round.
    fn each_part(&self, round: usize, copy: impl Fn(CopyEnd, CopyEnd, [usize; 3]) -> Result<()>) -> Result<()> {
        let start = self.bounce.start().expose_provenance();
        self.parts[self.round(round)].iter().try_for_each(|&Part { of, origin, extent }| {
            let host = CopyEnd::packed(Space::Host, (start + of.offset) as u64, of.extent);
            let device = CopyEnd::subresource(&self.object.storage, &of, self.store.handles()[of.index]);
            copy(CopyEnd { origin, ..host }, CopyEnd { origin, ..device }, extent)
        })
    }
}
