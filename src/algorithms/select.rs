//! Selection by flags.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::call::{CHUNK, Call, Host, Operand, kernel, reads, writes};
use super::scan::tree_bytes;
use crate::cpu::threads::for_each;
use crate::error::Result;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::Argument;
use crate::view::{Array, Elements, Readable, Writable};

const THREADS: usize = 512;
const TILE: usize = THREADS * 16;

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Select {
    capacity: u32,
    element_bytes: u32,
}

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("select"), || {
    let inputs = ["values", "flags"].map(reads::<u8>);
    let outputs = [writes::<u8>("kept"), writes::<u32>("kept_count"), writes::<u8>("scratch")];
    vec![kernel::<Select>(&["select_flagged"], &[&inputs[..], &outputs].concat())]
});

/// Copies the values whose flags are not zero to the start of `kept`, in their order, and writes how many to `count`.
///
/// `kept` must have room for all the values, and `count` has one element. The two then make a [`List`](crate::List).
pub fn select<T: Pod>(
    values: &impl Elements<Element = T, Access: Readable>,
    flags: &impl Array<Element = u8, Access: Readable>,
    kept: &mut impl Array<Element = T, Access: Writable>,
    count: &mut impl Array<Element = u32, Access: Writable>,
) -> Result<()> {
    let (call, values) = Call::new("select", "values", values)?;
    let flags = Operand::input(flags)?.with_len(call.capacity)?;
    let (kept, count) = (Operand::output(kept)?.with_room_for(call.capacity)?, Operand::output(count)?.with_len(1)?);
    let on_gpu = || {
        let job = Select { capacity: call.capacity as u32, element_bytes: size_of::<T>() as u32 };
        let blocks = call.capacity.div_ceil(TILE).max(1);
        let bytes = tree_bytes::<u32>(blocks);
        call.prepare_scratch(bytes, bytes)?;
        let [values, flags, kept, count] = [&values, &flags, &kept, &count].map(Operand::argument);
        let arguments = [
            Argument::value(&job),
            call.count(),
            call.overflow(),
            values,
            flags,
            kept,
            count,
            Argument::scratch(bytes),
        ];
        // SAFETY: the kernel stays within the capacity, which the operands have, and its tree starts as zeroes.
        unsafe { call.launch((&KERNELS, "select_flagged"), [blocks, THREADS], arguments) }
    };
    // SAFETY: the outputs are borrowed exclusively.
    unsafe { call.run(([&values, &flags], [&kept, &count]), on_cpu::<T>, on_gpu) }
}

fn on_cpu<T: Pod>(
    Host { len, reads: [values, flags], writes: [mut kept, count], workspace }: Host<2, 2>,
) -> Result<()> {
    workspace.with_scratch(len.div_ceil(CHUNK).max(1) * size_of::<u32>(), |scratch| {
        let (counts, flags) =
            (&mut cast_slice_mut::<_, u32>(scratch)[..len.div_ceil(CHUNK)], flags[..len].chunks(CHUNK));
        for_each(flags.clone().zip(&mut *counts), |(flags, count)| *count = count_set(flags));
        cast_slice_mut(count)[0] = counts.iter().sum::<u32>();

        let outputs = counts.iter().map(|&count| kept.split_off_mut(..count as usize * size_of::<T>()));
        for_each(values.chunks(CHUNK * size_of::<T>()).zip(flags).zip(outputs), |((values, flags), kept)| {
            let (kept, mut next) = (cast_slice_mut::<_, T>(kept.expect("there is room for all")), 0);
            // Writing each, to be overwritten unless it is kept, needs no branch that could be mispredicted.
            for (value, &flag) in cast_slice(values).iter().zip(flags) {
                let Some(place) = kept.get_mut(next) else { break };
                *place = *value;
                next += usize::from(flag != 0);
            }
        });
    })
}

fn count_set(flags: &[u8]) -> u32 {
    flags.chunks(128).map(|few| u32::from(few.iter().map(|&flag| flag.min(1)).sum::<u8>())).sum()
}
