//! The staged transport: CUDA keeps a copy of each object, and the data passes through page-locked host memory.
//!
//! That host memory is the object's *bounce buffer*. A *fetch* copies from OpenGL to CUDA during a map, and a *send*
//! copies back during an unmap. A large buffer is copied in *chunks*, so that OpenGL can copy one chunk while CUDA
//! copies another.

use std::sync::Arc;

use slab::Slab;

use super::{BindingId, MapBatch, MapPlan, Preserve, TransportOps};
use crate::copy::{CopyEnd, Space};
use crate::cuda::{BounceBuffer, DeviceStore, Event, Stream, is_recording};
use crate::error::Result;
use crate::gl::{CurrentContext, Release, check_transferable};
use crate::types::object::{Object, Part, Storage};

/// The size of a chunk. Tuned with llvmpipe beside an H200.
const CHUNK_BYTES: usize = 4 << 20;
/// The size of a chunk on NVIDIA's OpenGL. Each chunk costs more when OpenGL and CUDA share a GPU. Tuned on an H200.
const CHUNK_BYTES_ON_NVIDIA: usize = 16 << 20;

pub(super) struct Staged {
    stream: Arc<Stream>,
    objects: Slab<StagedObject>,
}

impl Staged {
    pub fn new(stream: Arc<Stream>) -> Self {
        Self { stream, objects: Slab::new() }
    }
}

/// Makes the CUDA context current. Fails if the copies would be recorded or captured instead of run. A recording takes
/// all the copies of its thread, from any backend.
fn prepare(stream: &Stream, action: &str) -> Result<()> {
    if is_recording() {
        return Err(crate::steps::refused_in_recording(action));
    }
    stream.bind()?;
    stream.check_uncaptured(action)
}

impl TransportOps for Staged {
    fn bind(&mut self, gl: CurrentContext<'_>, object: &Object, _: Preserve) -> Result<BindingId> {
        Ok(self.objects.insert(StagedObject::new(gl, &self.stream, object)?))
    }

    fn handles(&self, binding: BindingId) -> &[u64] {
        self.objects[binding].store.handles()
    }

    fn unbind(&mut self, release: Release<'_>, binding: BindingId, _: bool) -> Result<()> {
        let staged = self.objects.remove(binding);
        let idle = self.stream.drain(staged.store.handles());
        // The bounce buffer is released even if the stream has failed.
        let released = staged.bounce.release(release);
        idle?;
        released
    }

    fn map(&mut self, gl: CurrentContext<'_>, batch: &MapBatch) -> Result<()> {
        let Self { stream, objects } = self;
        prepare(stream, "map")?;
        for plan in batch.copies() {
            objects[plan.binding].begin_fetch(gl, stream, plan.parts)?;
        }
        for plan in batch.copies() {
            objects[plan.binding].end_fetch(gl, stream)?;
        }
        Ok(())
    }

    fn unmap(&mut self, gl: CurrentContext<'_>, batch: &MapBatch) -> Result<()> {
        let Self { stream, objects } = self;
        prepare(stream, "unmap")?;
        stream.retire_objects(batch.plans().flat_map(|plan| objects[plan.binding].store.handles()))?;

        // Runs a step for every resource, even after a failure, so that the others keep their contents. Returns the
        // first error.
        let mut for_all = |step: &dyn Fn(&mut StagedObject, MapPlan) -> Result<()>| {
            batch.copies().map(|plan| step(&mut objects[plan.binding], plan)).fold(Ok(()), Result::and)
        };
        let mut sent = for_all(&|staged, plan| staged.begin_send(gl, stream, plan.parts));
        if sent.is_ok() {
            let written = for_all(&|staged, _| staged.end_send(gl, stream));
            // Wait for OpenGL's copies even after a failure, so that none can land after the app's next write.
            let finished = for_all(&|staged, _| staged.bounce.wait(gl));
            sent = written.and(finished);
        }
        let idle = stream.synchronize();
        if idle.is_ok() {
            for plan in batch.plans() {
                objects[plan.binding].in_flight = false;
            }
        }
        sent?;
        idle
    }
}

/// The state of one object: CUDA's copy of it, its bounce buffer, and the transfer in progress.
struct StagedObject {
    object: Object,
    store: DeviceStore,
    bounce: BounceBuffer,
    /// The maximum size of a chunk. An image is always one chunk.
    chunk_bytes: usize,
    /// The parts of the transfer in progress, split at the boundaries of the chunks.
    parts: Vec<Part>,
    /// For each chunk, the index in `parts` at which it ends.
    chunk_ends: Vec<usize>,
    /// For each chunk of a send, the event that follows its copy to the host.
    arrived: Vec<Event>,
    /// Whether the stream may be using the bounce buffer. Outside a map-unmap cycle, this is true only after a failure.
    in_flight: bool,
}

/// A fetch is `begin_fetch` followed by `end_fetch`, and a send is `begin_send` followed by `end_send`. The steps are
/// separate so that one API can work on a batch's next resource while the other is busy with the previous one.
impl StagedObject {
    fn new(gl: CurrentContext<'_>, stream: &Stream, object: &Object) -> Result<Self> {
        check_transferable(&object.storage)?;
        let store = DeviceStore::new(stream, &object.storage)?;
        let bytes = object.storage.bytes();
        let chunk_bytes = match object.storage {
            Storage::Buffer { .. } if gl.is_nvidia() => CHUNK_BYTES_ON_NVIDIA,
            Storage::Buffer { .. } => CHUNK_BYTES,
            Storage::Image(_) => usize::MAX,
        };
        let arrived = (0..bytes.div_ceil(chunk_bytes)).map(|_| stream.new_event()).collect::<Result<_>>()?;
        let bounce = BounceBuffer::new(gl, stream, bytes)?;
        Ok(Self {
            object: *object,
            store,
            bounce,
            chunk_bytes,
            parts: Vec::new(),
            chunk_ends: Vec::new(),
            arrived,
            in_flight: false,
        })
    }

    /// Splits the parts into chunks. A buffer's parts do not overlap, so there are no more chunks than events in
    /// `arrived`.
    fn split_into_chunks(&mut self, parts: &[Part]) {
        self.parts.clear();
        self.chunk_ends.clear();
        let mut remaining = self.chunk_bytes;
        for mut part in parts.iter().copied() {
            while part.bytes() > remaining {
                if remaining > 0 {
                    self.parts.push(Part { extent: [remaining, 1, 1], ..part });
                }
                self.chunk_ends.push(self.parts.len());
                part.origin[0] += remaining;
                part.extent[0] -= remaining;
                remaining = self.chunk_bytes;
            }
            remaining -= part.bytes();
            self.parts.push(part);
        }
        self.chunk_ends.push(self.parts.len());
    }

    /// The range of `parts` that makes up a chunk.
    fn chunk_range(&self, chunk: usize) -> std::ops::Range<usize> {
        let start = if chunk == 0 { 0 } else { self.chunk_ends[chunk - 1] };
        start..self.chunk_ends[chunk]
    }

    /// Starts OpenGL's copy of a chunk to the bounce buffer.
    fn read(&mut self, gl: CurrentContext<'_>, chunk: usize) -> Result<()> {
        let parts = &self.parts[self.chunk_range(chunk)];
        // SAFETY: the bounce buffer has the object's size, which `new` checked.
        self.bounce.copy_with_gl(gl, |to| unsafe { gl.read(&self.object, to, parts) })
    }

    /// Starts OpenGL's copy of the first chunk.
    fn begin_fetch(&mut self, gl: CurrentContext<'_>, stream: &Stream, parts: &[Part]) -> Result<()> {
        if self.in_flight {
            stream.synchronize()?;
        }
        self.split_into_chunks(parts);
        self.read(gl, 0)
    }

    /// Queues CUDA's copy of each chunk to the device, as soon as OpenGL has copied that chunk to the bounce buffer.
    fn end_fetch(&mut self, gl: CurrentContext<'_>, stream: &Stream) -> Result<()> {
        for chunk in 0..self.chunk_ends.len() {
            if chunk > 0 {
                self.read(gl, chunk)?;
            }
            self.bounce.wait(gl)?;
            self.in_flight = true;
            // SAFETY: OpenGL has finished with these parts of the bounce buffer, and nothing else touches them until
            // the stream has finished too.
            self.for_each_part(chunk, |host, device, extent| unsafe { stream.copy(device, host, extent) })?;
        }
        Ok(())
    }

    /// Queues CUDA's copy of each chunk to the bounce buffer, with an event after each.
    fn begin_send(&mut self, gl: CurrentContext<'_>, stream: &Stream, parts: &[Part]) -> Result<()> {
        // OpenGL may still be using the bounce buffer, if an earlier map or unmap failed.
        self.bounce.wait(gl)?;
        self.in_flight = true;
        self.split_into_chunks(parts);
        for chunk in 0..self.chunk_ends.len() {
            // SAFETY: OpenGL has finished with the bounce buffer, and reads a chunk only after that chunk's event.
            self.for_each_part(chunk, |host, device, extent| unsafe { stream.copy(host, device, extent) })?;
            stream.record(&self.arrived[chunk])?;
        }
        Ok(())
    }

    /// Starts OpenGL's copy of each chunk to the object, as soon as CUDA has copied that chunk to the bounce buffer.
    fn end_send(&mut self, gl: CurrentContext<'_>, stream: &Stream) -> Result<()> {
        for chunk in 0..self.chunk_ends.len() {
            stream.block_until(&self.arrived[chunk])?;
            let parts = &self.parts[self.chunk_range(chunk)];
            // SAFETY: the bounce buffer has the object's size.
            self.bounce.copy_with_gl(gl, |from| unsafe { gl.write(&self.object, from, parts) })?;
        }
        Ok(())
    }

    /// Calls `copy` for each part of a chunk, with its location in the bounce buffer, its location on the device and
    /// its extent.
    fn for_each_part(&self, chunk: usize, copy: impl Fn(CopyEnd, CopyEnd, [usize; 3]) -> Result<()>) -> Result<()> {
        let start = self.bounce.start().expose_provenance();
        self.parts[self.chunk_range(chunk)].iter().try_for_each(|&Part { of, origin, extent }| {
            let host = CopyEnd::packed(Space::Host, (start + of.offset) as u64, of.extent);
            let device = CopyEnd::subresource(&self.object.storage, &of, self.store.handles()[of.index]);
            copy(CopyEnd { origin, ..host }, CopyEnd { origin, ..device }, extent)
        })
    }
}
