//! What every algorithm does around its work: checks its operands, chooses the backend's code, and notes the writes.

use std::slice;

use bytemuck::{NoUninit, Pod};

use crate::bounds::{check_len, check_range};
use crate::cpu::{Work, Workspace, pointer};
use crate::error::{Error, Result};
use crate::kernel::Launch;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::{Argument, Form, Item, Parameter};
use crate::queue::{CpuQueue, Queue, QueueJoin};
use crate::steps::Step;
use crate::types::launch::{ArgumentTarget, DeferredErrorKind, PackedArgument};
use crate::view::{Array, Bytes, Dirty, Elements, MAX_ELEMENTS};

/// How many elements a thread of the CPU takes at a time. It is fixed, so that sums are the same with any number of cores.
pub(super) const CHUNK: usize = 1 << 16;

#[cfg(test)]
thread_local! {
    /// Whether the CPU runs the GPU's kernels.
    pub(super) static AS_KERNELS: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

pub(super) struct Operand<'a> {
    bytes: Bytes<'a>,
    pub len: usize,
    align: usize,
}

impl<'a> Operand<'a> {
    fn new<T>(bytes: Bytes<'a>) -> Result<Self> {
        const { assert!(size_of::<T>() <= u32::MAX as usize, "elements must be smaller than 4 GiB") };
        Self { len: bytes.len() / size_of::<T>(), bytes, align: align_of::<T>() }.with_at_most(MAX_ELEMENTS)
    }

    /// One that is only written.
    pub fn output<A: Array>(array: &'a mut A) -> Result<Self> {
        Self::new::<A::Element>(A::bytes(array))
    }

    /// One that is read, and perhaps written too.
    pub fn input<A: Array>(array: &'a A) -> Result<Self> {
        array.bytes().raw.check_read().and_then(|()| Self::new::<A::Element>(array.bytes()))
    }

    pub fn with_len(self, len: usize) -> Result<Self> {
        check_len(self.bytes.raw.source, self.len, len).map(|()| self)
    }

    pub fn with_room_for(self, len: usize) -> Result<Self> {
        check_range(self.bytes.raw.source, "elements", 0..len, self.len).map(|()| self)
    }

    pub fn with_at_most(self, most: usize) -> Result<Self> {
        if self.len > most {
            let problem = format!("{} has {} elements, and the limit is {most}", self.bytes.raw.source, self.len);
            return Err(Error::invalid(problem, "work on slices of it"));
        }
        Ok(self)
    }

    pub fn argument(&self) -> Argument<'_> {
        Argument::words(&self.bytes, self.align)
    }

    fn passed(&self, writes: bool) -> PackedArgument {
        let reference =
            ArgumentTarget::Memory { address: self.bytes.address, bytes: self.bytes.len(), align: self.align };
        PackedArgument { name: "", bytes: Vec::new(), value: None, reference: Some(reference), count: None, writes }
    }

    fn place(&self) -> Place {
        (self.bytes.address, self.bytes.len())
    }
}

/// An address, and a number of bytes.
type Place = (u64, usize);

/// One call, on as many elements as its leading operand has.
pub(super) struct Call<'a> {
    name: &'static str,
    /// What a count above the capacity is reported as.
    overflow: DeferredErrorKind,
    queue: Queue<'a>,
    pub capacity: usize,
    count: Option<Operand<'a>>,
}

/// What the CPU's code is given: the length, the operands that it reads and those that it may write.
pub(super) struct Host<'a, const R: usize, const W: usize> {
    pub len: usize,
    pub reads: [&'a [u8]; R],
    pub writes: [&'a mut [u8]; W],
    pub workspace: &'a Workspace,
}

impl<'a> Call<'a> {
    /// Starts a call of the algorithm `name`, whose parameter `list` has the elements. It also gives those, which are read.
    pub fn new(name: &'static str, list: &'static str, elements: &'a impl Elements) -> Result<(Self, Operand<'a>)> {
        let (call, operand) = Self::on_length(name, list, elements)?;
        operand.bytes.raw.check_read().map(|()| (call, operand))
    }

    /// The elements need not be readable.
    pub fn on_length<E: Elements>(
        name: &'static str,
        list: &'static str,
        elements: &'a E,
    ) -> Result<(Self, Operand<'a>)> {
        let (bytes, count) = elements.parts()?;
        let (operand, count) = (Operand::new::<E::Element>(bytes)?, count.map(Operand::new::<u32>).transpose()?);
        let overflow = DeferredErrorKind::Overflow { kernel: name, list };
        Ok((Self { name, overflow, queue: operand.bytes.raw.queue, capacity: operand.len, count }, operand))
    }

    /// The argument for a kernel's `count`.
    pub fn count(&self) -> Argument<'_> {
        self.count.as_ref().map_or_else(Argument::null, Operand::argument)
    }

    /// The argument in which a kernel reports a count that is above the capacity.
    pub fn overflow(&self) -> Argument<'_> {
        if self.count.is_some() { Argument::report(self.overflow) } else { Argument::null() }
    }

    /// Runs or records `on_cpu`, or has `on_gpu` launch kernels.
    ///
    /// # Safety
    /// The operands in `writes` stand for exclusive borrows.
    pub unsafe fn run<const R: usize, const W: usize>(
        &self,
        (reads, writes): ([&Operand<'a>; R], [&Operand<'a>; W]),
        on_cpu: impl Fn(Host<R, W>) -> Result<()> + Send + Sync + 'static,
        on_gpu: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        writes.iter().try_for_each(|it| it.bytes.raw.check_write())?;
        let mut joined = QueueJoin::new(self.queue);
        reads.iter().chain(&writes).try_for_each(|it| joined.add(it.bytes.raw.queue, it.bytes.raw.source))?;
        let Self { capacity, overflow, .. } = *self;
        let run = move |count: Option<Place>, reads: [Place; R], writes: [Place; W], workspace: &Workspace| {
            // SAFETY: these are the operands' places, or in a replay those of views like them. They are aligned and
            // initialised, and those that are written overlap no other.
            let (wanted, reads, writes) = unsafe {
                (
                    count.map_or(capacity, |(address, _)| *pointer::<u32>(address) as usize),
                    reads.map(|(address, bytes)| slice::from_raw_parts(pointer(address), bytes)),
                    writes.map(|(address, bytes)| slice::from_raw_parts_mut(pointer(address), bytes)),
                )
            };
            if wanted > capacity {
                workspace.reports.write(overflow, wanted as u32, capacity)?;
            }
            on_cpu(Host { len: wanted.min(capacity), reads, writes, workspace })
        };
        match self.queue {
            Queue::Cuda(_) => on_gpu(),
            #[cfg(test)]
            _ if AS_KERNELS.get() => on_gpu(),
            Queue::Cpu(queue) if CpuQueue::is_recording() => {
                let replay = move |arguments: &[PackedArgument], workspace: &Workspace| {
                    let place = |index: usize| match arguments.get(index)?.reference? {
                        ArgumentTarget::Memory { address, bytes, .. } => Some((address, bytes)),
                        _ => None,
                    };
                    let operand = |index| place(index).expect("each operand is an argument");
                    run(
                        place(R + W),
                        std::array::from_fn(operand),
                        std::array::from_fn(|at| operand(R + at)),
                        workspace,
                    )
                };
                let operands = reads.iter().map(|it| it.passed(false)).chain(writes.iter().map(|it| it.passed(true)));
                let arguments = operands.chain(self.count.iter().map(|it| it.passed(false))).collect();
                let function = Work::Rust(Box::new(replay));
                queue.push(Step::Launch { function, name: self.name, dimensions: Default::default(), arguments })
            }
            Queue::Cpu(queue) => {
                let count = self.count.as_ref().map(Operand::place);
                run(count, reads.map(Operand::place), writes.map(Operand::place), &queue.workspace)
            }
        }?;
        writes.iter().for_each(|it| it.bytes.note_written(Dirty::Certainly));
        Ok(())
    }

    /// # Safety
    /// The arguments are the declared ones, of operands that [`run`](Self::run) has checked, and the kernel stays within them.
    pub unsafe fn launch<const N: usize>(
        &self,
        (kernels, name): (&BuiltIn, &str),
        [blocks, threads]: [usize; 2],
        arguments: [Argument; N],
    ) -> Result<()> {
        // A list with no capacity still needs a block to look at its count.
        let blocks = blocks.max(self.count.is_some().into());
        // SAFETY: the caller vouches for the launch.
        unsafe { kernels.launch(self.queue, name, Launch::grid([blocks as u32], [threads as u32]), arguments) }
    }

    /// Makes the scratch memory this large, with so many bytes of zeroes at its start.
    pub fn prepare_scratch(&self, bytes: usize, zeroes: usize) -> Result<()> {
        let words = zeroes.div_ceil(8);
        let (job, scratch) = (words as u32, Argument::scratch(bytes.max(8 * words)));
        // SAFETY: the scratch memory has those words.
        unsafe { self.launch((&CLEAR, "clear"), [words.div_ceil(256), 256], [Argument::value(&job), scratch]) }
    }
}

static CLEAR: BuiltIn = BuiltIn::new(crate::include_ptx!("clear"), || {
    vec![Item::kernel(&["clear"], &[job::<u32>(), writes::<u8>("scratch")])]
});

/// `Recording::set` can give no parameter of a user's this name.
pub(super) fn job<J: NoUninit>() -> Parameter {
    Parameter::value::<J>("<job>")
}

pub(super) fn reads<T: Pod>(name: &'static str) -> Parameter {
    Parameter::memory::<T>(name, Form::Pointer, false)
}

pub(super) fn writes<T: Pod>(name: &'static str) -> Parameter {
    Parameter::memory::<T>(name, Form::Pointer, true)
}

/// A kernel whose parameters are a `J`, a count and its [`overflow`](Call::overflow), which may be null, and the `rest`.
pub(super) fn kernel<J: NoUninit>(names: &[&'static str], rest: &[Parameter]) -> Item {
    Item::kernel(names, &[&[job::<J>(), reads::<u32>("count"), writes::<u64>("overflow")], rest].concat())
}
