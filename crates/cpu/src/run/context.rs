//! What the machine code and Rust both read and write, and the one function that the code calls.

use std::mem::offset_of;

use bytemuck::Zeroable;

use super::memory::{Machine, Thread};
use super::{ImageUse, lanes};
use crate::error::{Failure, Fault};
use crate::program::{Service, Task};

pub const MAX_THREADS: usize = 1024;
pub const MAX_LANES: usize = 16;

/// 32 bits for each lane.
pub type Row = [u32; MAX_LANES];

/// A task's source or result for each lane. Lanes of 32 bits take half the room.
pub type Operand = [u64; MAX_LANES];

#[inline]
pub fn row_of(operand: &Operand) -> &Row {
    &bytemuck::cast_ref::<_, [Row; 2]>(operand)[0]
}

/// A texture's gradients make the most.
const MAX_OPERANDS: usize = 10;

/// The code copies the 16 bytes from `thread` as one.
#[derive(Clone, Copy, Debug, Zeroable)]
#[repr(C)]
pub struct Strand {
    pub mask: u32,
    pub point: u32,
    /// The number in its block of the gang's first thread.
    pub thread: u32,
    /// The local address of the function's variables.
    pub local: u32,
    pub frame: u32,
    pub spare: u32,
    /// The address of the frame's saved registers.
    pub rows: usize,
}

/// The memory that one load or store in the code used last. Its size is that of the access, and so is its alignment.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Site {
    /// The operand that gives the first aligned address, and where that is on the host.
    pub start: u64,
    pub host: usize,
    /// At how many aligned addresses from there all of a gang's evenly spaced accesses fit.
    pub spans: u64,
    /// The greatest offset of one access.
    pub last: i64,
    /// How much further on the next thread's memory is.
    pub stride: usize,
}

impl Site {
    /// No access passes it.
    pub const EMPTY: Self = Self { start: 0, host: 0, spans: 0, last: -1, stride: 0 };
}

#[repr(C, align(16))]
pub struct Context {
    operands: [Operand; MAX_OPERANDS],
    results: [Operand; MAX_OPERANDS],
    /// Each thread's index along each axis.
    pub threads: [[u32; MAX_THREADS]; 3],
    /// Takes the stores of lanes that are not running.
    pub sink: [u64; 4],
    /// See [`Given`](crate::ir::Given).
    pub given: [u32; 12],
    pub parameters: usize,
    pub sites: *mut Site,
    /// Where the next strand that pauses goes.
    pub parked: *mut Strand,
    /// The point in another section at which the strand goes on, or 0.
    pub next_point: u32,
    pub has_failed: u32,
    pub(super) failure: Option<Failure>,
    /// A [`Machine`].
    pub(super) machine: *const (),
}

impl Context {
    pub(super) fn new() -> Self {
        Self {
            operands: Zeroable::zeroed(),
            results: Zeroable::zeroed(),
            threads: Zeroable::zeroed(),
            sink: [0; 4],
            given: [0; 12],
            parameters: 0,
            sites: std::ptr::null_mut(),
            parked: std::ptr::null_mut(),
            next_point: 0,
            has_failed: 0,
            failure: None,
            machine: std::ptr::null(),
        }
    }

    pub fn operand(index: usize) -> i32 {
        assert!(index < MAX_OPERANDS);
        (offset_of!(Self, operands) + index * size_of::<Operand>()) as i32
    }

    pub fn result(index: usize) -> i32 {
        Self::operand(index) + (offset_of!(Self, results) - offset_of!(Self, operands)) as i32
    }

    /// The lanes may have different images.
    fn use_images(&mut self, thread: &Thread, how: ImageUse, mut mask: u32) -> Result<(), (usize, Fault)> {
        let ([objects, sources @ ..], mut is_first, mut texels) = (&self.operands, true, Default::default());
        while let Some(first) = lanes(mask).next() {
            let alike =
                mask & (0..MAX_LANES).fold(0, |alike, lane| alike | u32::from(objects[lane] == objects[first]) << lane);
            let image = thread.image(objects[first]).map_err(|fault| (first, fault))?;
            match how {
                ImageUse::Surface(transfer) => image.transfer(transfer, alike, sources, &mut self.results)?,
                ImageUse::Sample(lookup) => {
                    image.sample(lookup, alike, sources, &mut texels).map_err(|fault| (first, fault))?;
                    for (results, channel) in self.results.iter_mut().zip(&texels) {
                        let results = &mut bytemuck::cast_mut::<_, [Row; 2]>(results)[0];
                        if is_first {
                            *results = *channel
                        } else {
                            lanes(alike).for_each(|lane| results[lane] = channel[lane])
                        }
                    }
                }
            }
            (mask, is_first) = (mask & !alike, false);
        }
        Ok(())
    }

    #[inline(always)]
    fn each_lane(
        &mut self,
        service: &Service,
        mask: u32,
        mut task: impl FnMut(usize, &[u64], &mut [u64]) -> Result<(), Fault>,
    ) -> Result<(), (usize, Fault)> {
        let (sources, results) = (
            &mut [0; MAX_OPERANDS][..service.wide_sources.len()],
            &mut [0; MAX_OPERANDS][..service.wide_results.len()],
        );
        for lane in lanes(mask) {
            for ((source, row), &is_wide) in sources.iter_mut().zip(&self.operands).zip(&service.wide_sources) {
                *source = if is_wide { row[lane] } else { bytemuck::cast_slice::<_, u32>(row)[lane].into() };
            }
            task(lane, sources, results).map_err(|fault| (lane, fault))?;
            for ((row, &is_wide), &result) in self.results.iter_mut().zip(&service.wide_results).zip(&*results) {
                if is_wide { row[lane] = result } else { bytemuck::cast_slice_mut(row)[lane] = result as u32 }
            }
        }
        Ok(())
    }
}

/// Does service `number` for the lanes of `mask`.
///
/// # Safety
/// Only the machine code calls it, with the context and a strand that it was given.
pub unsafe extern "C" fn serve(context: *mut Context, strand: *const Strand, number: u32, mask: u32) {
    // SAFETY: the worker has lent both to the code, which is waiting, and its machine outlives that.
    let (context, strand, machine) = unsafe { (&mut *context, &*strand, &*(*context).machine.cast::<Machine>()) };
    let service = &machine.job.program.tables.services[number as usize];
    let (first, mask) =
        if service.is_uniform { (strand.thread + mask.trailing_zeros(), 1) } else { (strand.thread, mask) };
    let thread = |lane| Thread { machine, number: first as usize + lane };
    let outcome = match &service.task {
        Task::Compute(operation) => context.each_lane(service, mask, |_, sources, results| {
            results[0] = operation.evaluate(sources);
            Ok(())
        }),
        Task::Effect(effect) => {
            context.each_lane(service, mask, |lane, sources, results| effect(&thread(lane), sources, results))
        }
        &Task::Image(how) => context.use_images(&thread(0), how, mask),
        Task::Access { access, site } => {
            let mut used = None;
            let outcome = context.each_lane(service, mask, |lane, sources, results| {
                let operand = if service.wide_sources[0] { sources[0] } else { sources[0] as i32 as u64 };
                thread(lane).transfer(access, operand, &sources[1..], results, used).map(|area| used = Some(area))
            });
            if let Some((&(site, span), area)) = site.as_ref().zip(used) {
                // SAFETY: the worker has a site for each that the program counts.
                unsafe { context.sites.add(site).write(area.site(access, span)) };
            }
            outcome
        }
    };
    if let Err((lane, fault)) = outcome {
        (context.has_failed, context.failure) =
            (1, Some(Failure { fault, thread: thread(lane).number, place: service.place }));
    }
}
