//! The steps that all algorithms share: checking the operands, choosing the CPU's or the GPU's code, and marking the
//! outputs as written.
//!
//! A kernel's *job* is its first parameter, which is passed by value and holds its sizes and options.

use std::slice;

use bytemuck::{NoUninit, Pod};

use crate::bounds::{check_range, require_len};
use crate::cpu::{Work, Workspace, pointer};
use crate::error::{Error, Result};
use crate::kernel::Launch;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::{Argument, Form, Item, Parameter};
use crate::queue::{CpuQueue, Queue, QueueJoin};
use crate::steps::Step;
use crate::types::launch::{ArgumentTarget, DeferredErrorKind, PackedArgument, Reference};
use crate::view::{Array, Bytes, Dirty, Elements, MAX_ELEMENTS};

/// How many elements a CPU thread takes at a time. It is fixed, so that sums do not depend on the number of cores.
pub(super) const CHUNK: usize = 1 << 16;

#[cfg(test)]
thread_local! {
    /// Makes the CPU backend run the GPU's kernels in place of its native code.
    pub(super) static USE_GPU_KERNELS: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// An array that an algorithm reads or writes, with its element type erased.
pub(super) struct Operand<'a> {
    bytes: Bytes<'a>,
    /// The number of elements.
    pub len: usize,
    align: usize,
}

impl<'a> Operand<'a> {
    fn new<T>(bytes: Bytes<'a>) -> Result<Self> {
        const { assert!(size_of::<T>() <= u32::MAX as usize, "elements must be smaller than 4 GiB") };
        Self { len: bytes.len() / size_of::<T>(), bytes, align: align_of::<T>() }.require_at_most(MAX_ELEMENTS)
    }

    /// An operand that is only written. [`Call::run`] checks that its mapping allows that.
    pub fn output<A: Array>(array: &'a mut A) -> Result<Self> {
        Self::new::<A::Element>(A::bytes(array))
    }

    /// An operand that is read, and perhaps written too.
    pub fn input<A: Array>(array: &'a A) -> Result<Self> {
        array.bytes().raw.check_read()?;
        Self::new::<A::Element>(array.bytes())
    }

    pub fn require_len(self, len: usize, remedy: &'static str) -> Result<Self> {
        require_len(self.bytes.raw.source, self.len, len, remedy)?;
        Ok(self)
    }

    pub fn require_at_least(self, min_len: usize) -> Result<Self> {
        check_range(self.bytes.raw.source, "elements", 0..min_len, self.len)?;
        Ok(self)
    }

    pub fn require_at_most(self, max_len: usize) -> Result<Self> {
        if self.len > max_len {
            let problem = format!("{} has {} elements, and the limit is {max_len}", self.bytes.raw.source, self.len);
            return Err(Error::invalid(problem, "work on slices of it"));
        }
        Ok(self)
    }

    /// The operand as a kernel's argument.
    pub fn argument(&self) -> Argument<'_> {
        Argument::words(&self.bytes, self.align)
    }

    /// The operand as an argument of a recorded step.
    fn recorded(&self, writes: bool) -> PackedArgument {
        let target = ArgumentTarget::Memory { address: self.bytes.address, bytes: self.bytes.len(), align: self.align };
        let reference = Reference { offset: 0, target, writes, name: "".into(), element_bytes: 0 };
        PackedArgument { references: vec![reference], ..PackedArgument::default() }
    }

    fn span(&self) -> MemorySpan {
        MemorySpan { address: self.bytes.address, bytes: self.bytes.len() }
    }
}

/// Where an operand is in host memory.
#[derive(Clone, Copy)]
struct MemorySpan {
    address: u64,
    bytes: usize,
}

/// One call of an algorithm. Its *leading operand*, an array or a list, decides the queue and the number of elements.
pub(super) struct Call<'a> {
    name: &'static str,
    /// The deferred error for a count that is above the capacity.
    overflow: DeferredErrorKind,
    queue: Queue<'a>,
    /// The length of the leading operand's array.
    pub capacity: usize,
    /// The leading operand's count, if it is a list.
    count: Option<Operand<'a>>,
}

/// The arguments of an algorithm's native CPU code.
pub(super) struct CpuCall<'a, const R: usize, const W: usize> {
    /// The number of elements to work on. The slices are not cut down to it.
    pub len: usize,
    pub reads: [&'a [u8]; R],
    /// The operands that may be written as well as read.
    pub writes: [&'a mut [u8]; W],
    pub workspace: &'a Workspace,
}

impl<'a> Call<'a> {
    /// Starts a call of the algorithm `name`, and also returns `elements` as a readable operand. Errors refer to the
    /// elements as `parameter`.
    pub fn new(
        name: &'static str,
        parameter: &'static str,
        elements: &'a impl Elements,
    ) -> Result<(Self, Operand<'a>)> {
        let (call, operand) = Self::without_reading(name, parameter, elements)?;
        operand.bytes.raw.check_read()?;
        Ok((call, operand))
    }

    /// Like [`new`](Self::new), for an algorithm that needs only the number of elements.
    pub fn without_reading<E: Elements>(
        name: &'static str,
        parameter: &'static str,
        elements: &'a E,
    ) -> Result<(Self, Operand<'a>)> {
        let (bytes, count) = elements.parts()?;
        let operand = Operand::new::<E::Element>(bytes)?;
        let count = count.map(Operand::new::<u32>).transpose()?;
        let overflow = DeferredErrorKind::Overflow { kernel: name, list: parameter };
        Ok((Self { name, overflow, queue: operand.bytes.raw.queue, capacity: operand.len, count }, operand))
    }

    /// The argument for a kernel's `count`. It is null unless the leading operand is a list.
    pub fn count(&self) -> Argument<'_> {
        self.count.as_ref().map_or_else(Argument::null, Operand::argument)
    }

    /// The argument through which a kernel reports a count that is above the capacity.
    pub fn overflow(&self) -> Argument<'_> {
        if self.count.is_some() { Argument::report(self.overflow) } else { Argument::null() }
    }

    /// Checks the operands and orders the call with their queues. On a GPU it then calls `on_gpu`, which launches the
    /// kernels. On the CPU it runs `on_cpu`, or records it if a recording is being made.
    ///
    /// # Safety
    /// Each operand in `writes` must come from an exclusive borrow.
    pub unsafe fn run<const R: usize, const W: usize>(
        &self,
        reads: [&Operand<'a>; R],
        writes: [&Operand<'a>; W],
        on_cpu: impl Fn(CpuCall<R, W>) -> Result<()> + Send + Sync + 'static,
        on_gpu: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        for operand in writes {
            operand.bytes.raw.check_write()?;
        }
        let mut joined = QueueJoin::new(self.queue);
        for operand in reads.iter().chain(&writes) {
            joined.add(operand.bytes.raw.queue, operand.bytes.raw.source)?;
        }

        let _timer = self.queue.time_step(self.name);
        let Self { capacity, overflow, .. } = *self;
        let run_native =
            move |count: Option<MemorySpan>, reads: [MemorySpan; R], writes: [MemorySpan; W], workspace: &Workspace| {
                // SAFETY: the spans are those of the operands, or in a replay those of views of the same sizes, so they
                // are aligned and initialised. The caller guarantees that a written span overlaps no other.
                let (wanted, reads, writes) = unsafe {
                    (
                        count.map_or(capacity, |count| *pointer::<u32>(count.address) as usize),
                        reads.map(|span| slice::from_raw_parts(pointer(span.address), span.bytes)),
                        writes.map(|span| slice::from_raw_parts_mut(pointer(span.address), span.bytes)),
                    )
                };
                if wanted > capacity {
                    workspace.deferred_errors.write(overflow, wanted as u32, capacity)?;
                }
                on_cpu(CpuCall { len: wanted.min(capacity), reads, writes, workspace })
            };

        match self.queue {
            Queue::Cuda(_) => on_gpu()?,
            #[cfg(test)]
            _ if USE_GPU_KERNELS.get() => on_gpu()?,
            Queue::Cpu(queue) if CpuQueue::is_recording() => {
                // The step's arguments are the reads, then the writes, and then the count if there is one.
                let replay = move |arguments: &[PackedArgument], workspace: &Workspace| {
                    let span = |index: usize| match arguments.get(index)?.targets().next()? {
                        ArgumentTarget::Memory { address, bytes, .. } => Some(MemorySpan { address, bytes }),
                        _ => None,
                    };
                    let operand = |index| span(index).expect("each operand is an argument");
                    let reads = std::array::from_fn(operand);
                    let writes = std::array::from_fn(|index| operand(R + index));
                    run_native(span(R + W), reads, writes, workspace)
                };
                let reads = reads.iter().map(|operand| operand.recorded(false));
                let writes = writes.iter().map(|operand| operand.recorded(true));
                let count = self.count.iter().map(|operand| operand.recorded(false));
                let arguments = reads.chain(writes).chain(count).collect();
                let function = Work::Rust(Box::new(replay));
                queue.push(Step::Launch { function, name: self.name, dimensions: Default::default(), arguments })?;
            }
            Queue::Cpu(queue) => {
                let count = self.count.as_ref().map(Operand::span);
                run_native(count, reads.map(Operand::span), writes.map(Operand::span), &queue.workspace)?;
            }
        }
        for operand in writes {
            operand.bytes.note_written(Dirty::Certainly);
        }
        Ok(())
    }

    /// Launches the kernel `name` of `kernels` on the call's queue, in a 1-D grid.
    ///
    /// # Safety
    /// The arguments must match the kernel's declaration, their operands must have been checked by [`run`](Self::run),
    /// and the kernel must stay within them.
    pub unsafe fn launch<const N: usize>(
        &self,
        kernels: &BuiltIn,
        name: &str,
        blocks: usize,
        threads: usize,
        arguments: [Argument; N],
    ) -> Result<()> {
        // A list with no capacity still needs a block to check its count.
        let blocks = blocks.max(self.count.is_some().into());
        // SAFETY: this function's contract is that of the launch.
        unsafe { kernels.launch(self.queue, name, Launch::grid([blocks as u32], [threads as u32]), arguments) }
    }

    /// Grows the queue's scratch memory to at least `bytes`, and zeroes the first `zeroed_bytes` of it.
    pub fn prepare_scratch(&self, bytes: usize, zeroed_bytes: usize) -> Result<()> {
        let words = zeroed_bytes.div_ceil(8);
        let job = words as u32;
        let arguments = [Argument::value(&job), Argument::scratch(bytes.max(8 * words))];
        // SAFETY: the kernel writes `words` 8-byte words, and the scratch argument has at least that many.
        unsafe { self.launch(&CLEAR, "clear", words.div_ceil(256), 256, arguments) }
    }
}

static CLEAR: BuiltIn = BuiltIn::new(crate::include_ptx!("clear"), || {
    vec![Item::kernel(&["clear"], &[job::<u32>(), writes::<u8>("scratch")])]
});

/// Declares a kernel's job. Its name is not an identifier, so `Recording::set` cannot mistake it for a parameter of a
/// user's kernel.
pub(super) fn job<J: NoUninit>() -> Parameter {
    Parameter::value::<J>("<job>")
}

/// Declares a `const T *` parameter.
pub(super) fn reads<T: Pod>(name: &'static str) -> Parameter {
    Parameter::memory::<T>(name, Form::Pointer, false)
}

/// Declares a `T *` parameter.
pub(super) fn writes<T: Pod>(name: &'static str) -> Parameter {
    Parameter::memory::<T>(name, Form::Pointer, true)
}

/// Declares a kernel whose parameters are a job of type `J`, a [`count`](Call::count), an [`overflow`](Call::overflow)
/// and then the `rest`.
pub(super) fn kernel<J: NoUninit>(names: &[&'static str], rest: &[Parameter]) -> Item {
    Item::kernel(names, &[&[job::<J>(), reads::<u32>("count"), writes::<u64>("overflow")], rest].concat())
}
