//! The words of the sanitizer's reports.

use cugl_ptx::source_line;

use super::GangCall;
use crate::address::{FIRST_ADDRESS, LOCAL_WINDOW, window_of};
use crate::error::{Error, Fault, Location, ThreadFault};
use crate::ir::{AccessKind, MemoryOrder, Site, Use};
use crate::launch::{Image, ImageKind};
use crate::run::frames::CallFrames;
use crate::run::job::{Job, WorkerJob};
use crate::run::memory::Thread;
use crate::run::strand::Strand;
use crate::sanitizer::{Cause, Instruction, Order, Stamp, TaintOrigin, TaintSource};

/// What a thread has done with an unwritten value.
#[derive(Clone, Copy)]
pub enum Misuse {
    Use(Use),
    /// It stored the value in global memory at this address, as an element of this size.
    Result(u64, usize),
}

/// Names the texel of a surface that has this host address.
fn texel_name(image: &Image, address: u64) -> Option<String> {
    let [width, height, depth] = image.size.map(u64::from);
    let index = address.checked_sub(image.address)? / image.format.bytes as u64;
    if image.sampling.is_some() || index >= width * height * depth {
        return None;
    }
    let at = [index % width, index / width % height, index / width / height];
    Some(format!("texel {:?} of `{}`", &at[..if image.kind == ImageKind::Flat { 2 } else { 3 }], image.name))
}

/// Names the element at a generic address. Where the PTX has no type for the memory, the index counts elements of
/// `accessed_bytes`, which is the size of those that the kernel has accessed.
fn element_name(worker: &WorkerJob, address: u64, accessed_bytes: usize) -> String {
    if let Some(texel) = worker.job.launch.images.iter().find_map(|image| texel_name(image, address)) {
        return texel;
    }
    if window_of(address) == LOCAL_WINDOW {
        return format!("byte {} of the thread's local memory", address - LOCAL_WINDOW - FIRST_ADDRESS as u64);
    }
    let thread = Thread { memory: &worker.memory, number: 0 };
    let Some(area) = thread.variable_or_argument_at(address) else { return format!("address {address:#x}") };
    let name = area.name();
    let offset = (address - area.start) as usize;
    match area.element_bytes {
        0 if area.bytes == accessed_bytes => name,
        0 => format!("index {} of {name}, at byte offset {offset}", offset / accessed_bytes),
        known if offset.is_multiple_of(known) => format!("index {} of {name}", offset / known),
        known => format!("byte {} of index {} of {name}", offset % known, offset / known),
    }
}

fn verb(site: Site) -> &'static str {
    match (site.kind, site.order) {
        (AccessKind::Update, _) => "updates it atomically",
        (AccessKind::Load, MemoryOrder::Weak | MemoryOrder::Uncached) => "reads it",
        (AccessKind::Load, MemoryOrder::Volatile) => "reads it as `volatile`",
        (AccessKind::Load, _) => "reads it atomically",
        (AccessKind::Store, MemoryOrder::Weak) => "writes it",
        (AccessKind::Store, MemoryOrder::Volatile) => "writes it as `volatile`",
        (AccessKind::Store, _) => "writes it atomically",
    }
}

/// Describes a race between the current instruction and an earlier access, at an address.
pub fn race(
    gang: &GangCall,
    order: &Order,
    instruction: &Instruction,
    (earlier, address, cause): (Stamp, u64, Cause),
) -> Fault {
    if order.is_exhausted() {
        return Fault::Failed(Error::TooLargeToCheck("more than 4,294,967,295 blocks, barriers and atomics").into());
    }
    let job = gang.worker.job;
    let site = instruction.sites[earlier.site()];
    let other = Location {
        block: job.block_index(order.block_of(earlier) as u64),
        thread: job.thread_index(earlier.thread()),
        ptx_offset: site.ptx_offset,
    };
    let advice = match cause {
        Cause::SameWarp => "put `__syncthreads()` or `__syncwarp()` between the two, or make both atomic",
        Cause::SameBlock => "put `__syncthreads()` between the two, or make both atomic",
        Cause::OtherBlock => {
            "make both atomic, use two launches, or order them with an atomic flag and a `__threadfence()` in each \
             thread"
        }
        Cause::NoAcquire => "put `__threadfence()` after this thread's read of the flag or lock",
        Cause::NarrowScope => "use atomics whose scope is the device, and not the block",
    };
    let problem = format!(
        "data race on {}: this thread {}, and thread {:?} of block {:?} {} at {}; {advice}",
        element_name(gang.worker, address, instruction.site().element_bytes),
        verb(instruction.site()),
        other.thread,
        other.block,
        verb(site),
        source_line(job.ptx, site.ptx_offset),
    );
    Fault::DataRace(problem, other)
}

/// Describes a use of an undefined value.
pub fn misuse(worker: &WorkerJob, origin: Option<TaintOrigin>, misuse: Misuse) -> Fault {
    let what = match misuse {
        Misuse::Use(Use::Branch) => "a branch".into(),
        Misuse::Use(Use::Address) => "an address".into(),
        Misuse::Use(Use::Operand) => "an operand of a barrier, a warp operation or a call".into(),
        Misuse::Result(address, bytes) => format!("the value stored in {}", element_name(worker, address, bytes)),
    };
    let Some(TaintOrigin { ptx_offset, source }) = origin else {
        return Fault::UnwrittenMemory(format!("{what} depends on unwritten memory; write that memory first"));
    };
    let line = source_line(worker.job.ptx, ptx_offset);
    match source {
        TaintSource::Memory { address, element_bytes, .. } => Fault::UnwrittenMemory(format!(
            "{what} depends on unwritten memory: {}, which is read at {line}; write it first",
            element_name(worker, address, element_bytes)
        )),
        TaintSource::Lane(lane) => Fault::WarpMask(format!(
            "{what} depends on a shuffle from lane {lane}, which does not take part in it, at {line}; shuffle only \
             from lanes that are in the mask and have not exited"
        )),
    }
}

/// Describes two strands that wait at different barrier instructions, or at one that they reached by different calls.
pub fn divergent_barrier(job: &Job, frames: &CallFrames, strand: &Strand, other: &Strand) -> ThreadFault {
    let positions = [strand, other].map(|strand| frames.position(strand));
    let (&ours, &theirs) = positions[0].iter().zip(&positions[1]).find(|(a, b)| a != b).expect("the positions differ");
    let [ptx_offset, other_offset] = [ours, theirs].map(|point| job.program.pause_at(point).ptx_offset);
    let problem = format!(
        "divergent barrier: this thread waits here, and thread {:?} at {}; make all the threads of the block reach the \
         same `__syncthreads()`",
        job.thread_index(other.leader()),
        source_line(job.ptx, other_offset),
    );
    ThreadFault { fault: Fault::DivergentBarrier(problem), thread: strand.leader(), ptx_offset }
}
