//! Indirect draw commands, from a count that stays on the backend.

use bytemuck::cast_slice_mut;

use super::call::{Call, Host, Operand, kernel, writes};
use crate::error::Result;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::Argument;
use crate::view::{Array, Elements, Writable};

/// Makes `command`, which has one element, draw the list's vertices or indices once.
///
/// glium's `DrawCommandsNoIndicesBuffer` has elements of `[u32; 4]`, and its `DrawCommandsIndicesBuffer` of `[u32; 5]`. The
/// draw starts at the buffer's first element, and is never longer than the list's capacity. A greater count is a
/// [deferred error](super#deferred-errors).
pub fn draw_command<const N: usize>(
    list: &impl Elements,
    command: &mut impl Array<Element = [u32; N], Access: Writable>,
) -> Result<()> {
    fill(list, [0, 1], 0, command)
}

/// As [`draw_command`], for an instance of each of the list's elements, with so many `vertices` or indices.
pub fn instanced_draw_command<const N: usize>(
    list: &impl Elements,
    vertices: u32,
    command: &mut impl Array<Element = [u32; N], Access: Writable>,
) -> Result<()> {
    fill(list, [vertices, 0], 1, command)
}

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Command {
    words: [u32; 5],
    len: u32,
    counted: u32,
    capacity: u32,
}

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("command"), || {
    vec![kernel::<Command>(&["draw_command"], &[writes::<u32>("command")])]
});

/// The word at `counted` becomes the list's length.
fn fill<const N: usize>(
    list: &impl Elements,
    [vertices, instances]: [u32; 2],
    counted: u32,
    command: &mut impl Array<Element = [u32; N]>,
) -> Result<()> {
    const { assert!(N == 4 || N == 5, "a draw command has four words, or five with indices") };
    let (call, command) = (Call::on_length("draw_command", "list", list)?.0, Operand::output(command)?.with_len(1)?);
    let job = Command { words: [vertices, instances, 0, 0, 0], len: N as u32, counted, capacity: call.capacity as u32 };
    let on_cpu = move |Host { len, writes: [command], .. }: Host<0, 1>| {
        let words = cast_slice_mut(command);
        words.copy_from_slice(&job.words[..N]);
        words[counted as usize] = len as u32;
        Ok(())
    };
    let arguments = || [Argument::value(&job), call.count(), call.overflow(), command.argument()];
    // SAFETY: the command is borrowed exclusively, and has the words that the kernel writes.
    unsafe { call.run(([], [&command]), on_cpu, || call.launch((&KERNELS, "draw_command"), [1, 1], arguments())) }
}
