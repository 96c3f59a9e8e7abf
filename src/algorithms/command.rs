//! Writes indirect draw commands from a list's count, so that the host never has to read the count.

use bytemuck::cast_slice_mut;

use super::call::{Call, CpuCall, Operand, kernel, writes};
use crate::error::Result;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::Argument;
use crate::view::{Array, Elements, Writable};

/// Writes an indirect draw command that draws the list's vertices or indices once.
///
/// glium's `DrawCommandsNoIndicesBuffer` has elements of `[u32; 4]`, and its `DrawCommandsIndicesBuffer` of `[u32; 5]`.
/// The draw starts at the buffer's first element, and is never longer than the list's capacity.
///
/// # Errors
/// [`SizeMismatch`](crate::Error::SizeMismatch) unless `command` has exactly one element, and the
/// [common errors](super#common-errors). A count above the capacity is a [deferred error](super#deferred-errors).
pub fn draw_command<const N: usize>(
    list: &impl Elements,
    command: &mut impl Array<Element = [u32; N], Access: Writable>,
) -> Result<()> {
    fill(list, [0, 1], 0, command)
}

/// Writes an indirect draw command that draws one instance for each of the list's elements. `vertices` is the number of
/// vertices or indices in an instance.
///
/// # Errors
/// The same as for [`draw_command`].
pub fn instanced_draw_command<const N: usize>(
    list: &impl Elements,
    vertices: u32,
    command: &mut impl Array<Element = [u32; N], Access: Writable>,
) -> Result<()> {
    fill(list, [vertices, 0], 1, command)
}

/// The job of `kernels/algorithms/command.cu`.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Command {
    words: [u32; 5],
    word_count: u32,
    /// The index of the word that receives the list's length.
    length_index: u32,
    capacity: u32,
}

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("command"), || {
    vec![kernel::<Command>(&["draw_command"], &[writes::<u32>("command")])]
});

/// Writes a command that starts with `[vertices, instances]`, and replaces the word at `length_index` with the list's
/// length.
fn fill<const N: usize>(
    list: &impl Elements,
    [vertices, instances]: [u32; 2],
    length_index: u32,
    command: &mut impl Array<Element = [u32; N]>,
) -> Result<()> {
    const { assert!(N == 4 || N == 5, "a draw command has four words, or five with indices") };
    let (call, _) = Call::without_reading("draw_command", "list", list)?;
    let command = Operand::output(command)?.require_len(1, "pass a view of one draw command")?;
    let words = [vertices, instances, 0, 0, 0];
    let job = Command { words, word_count: N as u32, length_index, capacity: call.capacity as u32 };
    let on_cpu = move |CpuCall { len, writes: [command], .. }: CpuCall<0, 1>| {
        let words = cast_slice_mut(command);
        words.copy_from_slice(&job.words[..N]);
        words[length_index as usize] = len as u32;
        Ok(())
    };
    let on_gpu = || {
        let arguments = [Argument::value(&job), call.count(), call.overflow(), command.argument()];
        // SAFETY: the kernel writes `N` words, which is the command's one element.
        unsafe { call.launch(&KERNELS, "draw_command", 1, 1, arguments) }
    };
    // SAFETY: the command is borrowed exclusively.
    unsafe { call.run([], [&command], on_cpu, on_gpu) }
}
