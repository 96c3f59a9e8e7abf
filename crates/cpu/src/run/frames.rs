//! The saved registers of the functions that gangs are in, and calls and returns.

use std::ops::Range;

use super::converge::Position;
use super::memory::Machine;
use super::{FIRST_ADDRESS, Strand, lanes};
use crate::error::Error;
use crate::error::{Failure, Fault};
use crate::ir::{Pause, Stop};
use crate::pointer;
use crate::program::{Compiled, Program};

/// Cranelift's code needs its rows aligned.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(16))]
pub struct Aligned([u32; 4]);

#[derive(Default)]
struct Frame {
    memory: Vec<Aligned>,
    /// The strand that called, with the lanes that have yet to return, and its scalars.
    caller: Option<Strand>,
    scalars: Vec<u32>,
    /// How much of each thread's stack it and its callers count for.
    depth: usize,
}

/// Each gang's frame for the kernel comes first.
#[derive(Default)]
pub struct Frames {
    frames: Vec<Frame>,
    used: usize,
    free: Vec<u32>,
}

impl Program {
    #[inline]
    fn function(&self, strand: &Strand) -> &Compiled {
        &self.tables.functions[self.tables.points[strand.point as usize].function]
    }

    /// Why a strand that has run came back.
    #[inline]
    pub fn pause(&self, strand: &Strand) -> &Pause {
        self.tables.points[strand.point as usize].pause.as_ref().expect("only a call starts at an entry")
    }

    /// Where in its frame's words a strand's scalars are.
    #[inline]
    fn column(&self, strand: &Strand) -> Range<usize> {
        let saved = self.function(strand).saved;
        let start = saved.row_bytes / 4 + 2 * saved.scalars * strand.mask.trailing_zeros() as usize;
        start..start + 2 * self.tables.points[strand.point as usize].scalars
    }

    /// What a call of the function takes of a thread's stack. Saved registers count, as they do on a GPU.
    pub fn cost(&self, function: &Compiled) -> usize {
        function.layout.bytes
            + function.layout.align
            + function.saved.row_bytes / self.gang.lanes
            + 8 * function.saved.scalars
    }
}

impl Frames {
    /// Forgets all but so many.
    pub fn keep(&mut self, count: usize) {
        self.used = count;
        self.free.clear();
    }

    /// Starts lanes at the entry of a function.
    pub fn enter(&mut self, program: &Program, function: &Compiled, strand: Strand) -> Result<Strand, Error> {
        let index = self.free.pop().unwrap_or(self.used as u32);
        self.used = self.used.max(index as usize + 1);
        self.frames.resize_with(self.frames.len().max(self.used), Frame::default);
        let (frame, saved) = (&mut self.frames[index as usize], function.saved);
        grow(&mut frame.memory, saved.row_bytes + 8 * saved.scalars * program.gang.lanes)?;
        (frame.caller, frame.depth) = (None, 0);
        Ok(Strand {
            point: function.point as u32,
            frame: index,
            rows: frame.memory.as_mut_ptr().expose_provenance(),
            ..strand
        })
    }

    #[inline]
    pub fn position(&self, strand: &Strand) -> Position {
        let callers = std::iter::successors(Some(strand), |callee| self.frames[callee.frame as usize].caller.as_ref());
        let mut position: Position = callers.map(|strand| strand.point).collect();
        position.reverse();
        position
    }

    #[inline]
    fn words(&mut self, strand: &Strand) -> &mut [u32] {
        bytemuck::cast_slice_mut(&mut self.frames[strand.frame as usize].memory)
    }

    /// Each lane's operand or result of that number.
    #[inline]
    pub fn mailbox(&mut self, program: &Program, strand: &Strand, index: usize) -> &mut [u32] {
        &mut self.words(strand)[index * program.gang.lanes..][..program.gang.lanes]
    }

    #[inline]
    pub fn operand(&mut self, program: &Program, strand: &Strand, index: usize, lane: usize) -> u32 {
        program.pause(strand).operands[index].unwrap_or_else(|| self.mailbox(program, strand, index)[lane])
    }

    /// Takes some of a strand's lanes out of it, as a strand of their own.
    pub fn split(&mut self, program: &Program, strand: &mut Strand, mask: u32) -> Strand {
        let (whole, part) = (*strand, Strand { mask, ..*strand });
        strand.mask &= !mask;
        if strand.mask != 0 {
            for piece in [&part, strand] {
                self.words(&whole).copy_within(program.column(&whole), program.column(piece).start);
            }
        }
        part
    }

    /// Takes the lanes whose first two operands are the same as the first lane's, and gives those too.
    #[inline(always)]
    pub fn split_alike(&mut self, program: &Program, strand: &mut Strand) -> Option<(Strand, [u32; 2])> {
        if let ([Some(first), Some(second), ..], 1..) = (program.pause(strand).operands, strand.mask) {
            return Some((Strand { mask: std::mem::take(&mut strand.mask), ..*strand }, [first, second]));
        }
        let mut operands = |lane| [0, 1].map(|index| self.operand(program, strand, index, lane));
        let first = operands(lanes(strand.mask).next()?);
        let mask = lanes(strand.mask).filter(|&lane| operands(lane) == first).map(|lane| 1 << lane).sum();
        Some((self.split(program, strand, mask), first))
    }

    /// Joins strands that have come together again.
    pub fn merge(&mut self, program: &Program, strands: &mut Vec<Strand>) {
        strands.sort_unstable_by_key(|strand| (strand.thread, strand.frame, strand.point));
        strands.dedup_by(|next, kept| {
            let is_same = (next.frame, next.point) == (kept.frame, kept.point) && {
                let words = self.words(kept);
                words[program.column(next)] == words[program.column(kept)]
            };
            kept.mask |= if is_same { next.mask } else { 0 };
            is_same
        });
    }

    pub fn call(&mut self, machine: &Machine, caller: Strand, address: u64) -> Result<Strand, Failure> {
        let program = machine.job.program;
        let fail = |fault| Failure { fault, thread: caller.leader(), place: program.pause(&caller).place };
        let callee = match program.callees.get(&address) {
            Some(Ok(index)) => &program.tables.functions[*index],
            Some(Err(error)) => return Err(fail(Fault::CallFailed(error.clone().into()))),
            None => return Err(fail(Fault::Access(address, format!("called {address:#x}, which is no function")))),
        };
        let depth = self.frames[caller.frame as usize].depth + program.cost(callee);
        let local =
            (caller.local as usize + program.function(&caller).layout.bytes).next_multiple_of(callee.layout.align);
        if depth > machine.job.stack_bytes || local + callee.layout.bytes > FIRST_ADDRESS + machine.job.local_bytes {
            return Err(fail(Fault::StackOverflow(machine.job.stack_bytes)));
        }
        let strand = self
            .enter(program, callee, Strand { local: local as u32, ..caller })
            .map_err(|it| fail(Fault::CallFailed(it.into())))?;
        let mut scalars = std::mem::take(&mut self.frames[strand.frame as usize].scalars);
        self.words(&caller)[program.column(&caller)].clone_into(&mut scalars);
        let frame = &mut self.frames[strand.frame as usize];
        (frame.caller, frame.scalars, frame.depth) = (Some(caller), scalars, depth);
        if let Stop::Call { arguments, .. } = &program.pause(&caller).stop {
            pass(machine, (&strand, &callee.layout.parameters), (&caller, arguments));
        }
        Ok(strand)
    }

    pub fn back(&mut self, machine: &Machine, callee: Strand) -> Strand {
        let (program, frame) = (machine.job.program, &mut self.frames[callee.frame as usize]);
        let waiting = frame.caller.as_mut().expect("a kernel ends, and does not return");
        waiting.mask &= !callee.mask;
        self.free.extend((waiting.mask == 0).then_some(callee.frame));
        let (caller, scalars) = (Strand { mask: callee.mask, ..*waiting }, std::mem::take(&mut frame.scalars));
        self.words(&caller)[program.column(&caller)].copy_from_slice(&scalars);
        self.frames[callee.frame as usize].scalars = scalars;
        if let Stop::Call { results, .. } = &program.pause(&caller).stop {
            pass(machine, (&caller, results), (&callee, &program.function(&callee).layout.results));
        }
        caller
    }
}

impl Strand {
    /// The number in the block of its first thread.
    pub fn leader(&self) -> usize {
        (self.thread + self.mask.trailing_zeros()) as usize
    }
}

/// Makes room for so many bytes, of which none are kept.
pub fn grow(memory: &mut Vec<Aligned>, bytes: usize) -> Result<(), Error> {
    if size_of_val(&memory[..]) < bytes {
        *memory = crate::error::zeroed_vec(bytes.div_ceil(size_of::<Aligned>()))?;
    }
    Ok(())
}

/// Copies each lane's arguments or results from one function's variables to another's.
fn pass(machine: &Machine, (to, targets): (&Strand, &[Range<usize>]), (from, sources): (&Strand, &[Range<usize>])) {
    for lane in lanes(to.mask) {
        let stack = machine.local + (to.thread as usize + lane) * machine.job.local_stride();
        let place = |strand: &Strand, range: &Range<usize>| {
            pointer::<u8>((stack + strand.local as usize - FIRST_ADDRESS + range.start) as u64)
        };
        for (target, source) in targets.iter().zip(sources) {
            // SAFETY: each range is within its function's variables, and `call` found room for those in the thread's memory.
            unsafe { place(to, target).copy_from(place(from, source), target.len().min(source.len())) };
        }
    }
}
