//! Reductions of an array to one element: its sum, minimum or maximum. Vectors are reduced component by component.

use std::ops::Add;

use bytemuck::{Pod, Zeroable, cast, cast_slice, cast_slice_mut};

use super::call::{CHUNK, Call, CpuCall, Operand, kernel, reads, writes};
use super::number::{Number, Order, Reducible};
use super::summation::{Summed, kernel_index, report_excess, total, wrapped_argument};
use crate::cpu::Workspace;
use crate::cpu::threads::for_each;
use crate::error::Result;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::{Argument, Declaration};
use crate::view::{Array, Elements, Readable, Writable};

/// Writes the sum of the values to `result`, which has one element. Vectors are added component by component.
///
/// # Errors
/// [`SizeMismatch`](crate::Error::SizeMismatch) unless `result` has exactly one element, and the
/// [common errors](super#common-errors).
///
/// If the sum does not fit the integer type, the [deferred error](super#deferred-errors) is
/// [`SumOverflow`](crate::Error::SumOverflow). A sum of [`Wrapping`](std::num::Wrapping) integers wraps instead.
pub fn sum<T: Reducible>(
    values: &impl Elements<Element = T, Access: Readable>,
    result: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    let (call, values) = Call::new("sum", "values", values)?;
    let result = Operand::output(result)?.require_len(1, "pass an array of one element for the result")?;
    let on_cpu = |CpuCall { len, reads: [values], writes: [result], workspace }: CpuCall<1, 1>| {
        let mut excess = 0;
        reduce_chunks(&cast_slice::<_, T>(values)[..len], workspace, total, Add::add, |component, sum| {
            cast_slice_mut(result)[component] = T::Component::narrow(sum);
            excess |= T::Component::excess(sum);
        })?;
        report_excess::<T::Component>("sum", excess, workspace)
    };
    let name = SUM_KERNELS[kernel_index::<T::Component>()];
    let order = Order::of::<T::Component>(false);
    let on_gpu = || reduce_on_gpu::<T>(&call, name, order, &values, &result, wrapped_argument::<T::Component>("sum"));
    // SAFETY: the result is borrowed exclusively.
    unsafe { call.run([&values], [&result], on_cpu, on_gpu) }
}

/// Writes the least of the values to `result`, which has one element.
///
/// NaNs are ignored, and −0 is less than 0. With no values, the result is infinity or the integer type's maximum.
///
/// Vectors are compared component by component, so `min` and [`max`] of points are the corners of their bounding box:
///
/// ```
/// # use cugl::{Backend, algorithms::min};
/// # let device = cugl::Auto::without_gl()?;
/// let points = device.array_from_slice(&[[1f32, 5.0, -2.0], [3.0, 4.0, 0.0]])?;
/// let mut corner = device.array(1)?;
/// min(&points, &mut corner)?;
/// assert_eq!(corner.view().to_vec()?, [[1.0, 4.0, -2.0]]);
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// # Errors
/// [`SizeMismatch`](crate::Error::SizeMismatch) unless `result` has exactly one element, and the
/// [common errors](super#common-errors).
pub fn min<T: Reducible>(
    values: &impl Elements<Element = T, Access: Readable>,
    result: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    extreme::<T, true>("min", values, result)
}

/// Writes the greatest of the values to `result`, which has one element.
///
/// NaNs are ignored, and 0 is greater than −0. With no values, the result is minus infinity or the integer type's
/// minimum. Vectors are compared component by component.
///
/// # Errors
/// The same as for [`min`].
pub fn max<T: Reducible>(
    values: &impl Elements<Element = T, Access: Readable>,
    result: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    extreme::<T, false>("max", values, result)
}

/// Finds the number that would be sorted last: the maximum in ascending order, and the minimum in descending order.
fn extreme<T: Reducible, const IS_DESCENDING: bool>(
    name: &'static str,
    values: &impl Elements<Element = T>,
    result: &mut impl Array<Element = T>,
) -> Result<()> {
    let (call, values) = Call::new(name, "values", values)?;
    let result = Operand::output(result)?.require_len(1, "pass an array of one element for the result")?;
    let order = Order::of::<T::Component>(IS_DESCENDING);
    let on_cpu = move |CpuCall { len, reads: [values], writes: [result], workspace }: CpuCall<1, 1>| {
        let values = &cast_slice::<_, T>(values)[..len];
        reduce_chunks(values, workspace, greatest_key::<_, IS_DESCENDING>, Ord::max, |component, key| {
            cast_slice_mut(result)[component] = order.bits(key);
        })
    };
    let kernel = EXTREME_KERNELS[size_of::<T::Component>() / 8];
    let on_gpu = || reduce_on_gpu::<T>(&call, kernel, order, &values, &result, Argument::null());
    // SAFETY: the result is borrowed exclusively.
    unsafe { call.run([&values], [&result], on_cpu, on_gpu) }
}

// These sizes match `kernels/algorithms/reduce.cuh`.
const THREADS: usize = 256;
const TILE_BYTES: usize = THREADS * 64;
const MAX_GROUPS: usize = 1024;

/// How many vectors the CPU takes at a time, to copy one component of each into a contiguous array.
const COLUMN: usize = 1024;

/// The kernels that sum, indexed by [`kernel_index`].
const SUM_KERNELS: [&str; 4] =
    ["reduce<Sum32>", "reduce<Sum64>", "reduce<FloatSum<float>>", "reduce<FloatSum<double>>"];
/// The kernels that find a minimum or maximum, for 32-bit and for 64-bit numbers.
const EXTREME_KERNELS: [&str; 2] = ["reduce<Extreme<unsigned int>>", "reduce<Extreme<unsigned long long>>"];

/// The job of `kernels/algorithms/reduce.cuh`, which describes the fields.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Reduce {
    order: Order,
    capacity: u32,
    is_from_scratch: u8,
    is_to_scratch: u8,
    components: u16,
}

static FOR_NUMBERS: BuiltIn = BuiltIn::new(crate::include_ptx!("reduce"), declaration);
static FOR_VECTORS: BuiltIn = BuiltIn::new(crate::include_ptx!("reduce_vectors"), declaration);

fn declaration() -> Declaration {
    let rest = [reads::<u8>("values"), writes::<u8>("result"), writes::<u8>("scratch"), writes::<u64>("wrapped")];
    SUM_KERNELS.into_iter().chain(EXTREME_KERNELS).map(|name| kernel::<Reduce>(&[name], &rest)).collect()
}

/// Launches the kernel `name` on the values, and then on its groups' partial results if there are several. A *group*
/// has one block for each component.
fn reduce_on_gpu<T: Reducible>(
    call: &Call,
    name: &str,
    order: Order,
    values: &Operand,
    result: &Operand,
    wrapped: Argument,
) -> Result<()> {
    let kernels = if T::COMPONENTS == 1 { &FOR_NUMBERS } else { &FOR_VECTORS };
    let groups = call.capacity.div_ceil(TILE_BYTES / size_of::<T::Component>()).clamp(1, MAX_GROUPS);
    let launch = |job: Reduce, groups: usize, [count, overflow, wrapped]: [Argument; 3]| {
        // A partial sum of integers is twice as wide as they are.
        let scratch = Argument::scratch(MAX_GROUPS * 2 * size_of::<T>());
        let arguments =
            [Argument::value(&job), count, overflow, values.argument(), result.argument(), scratch, wrapped];
        // SAFETY: the kernel reads at most `job.capacity` elements. It writes either the result, or one partial result
        // for each group, and the scratch memory holds `MAX_GROUPS` of those.
        unsafe { call.launch(kernels, name, groups * T::COMPONENTS, THREADS, arguments) }
    };
    let components = T::COMPONENTS as u16;
    let job = Reduce { order, capacity: call.capacity as u32, is_from_scratch: 0, is_to_scratch: 0, components };
    if groups == 1 {
        return launch(job, 1, [call.count(), call.overflow(), wrapped]);
    }
    launch(Reduce { is_to_scratch: 1, ..job }, groups, [call.count(), call.overflow(), Argument::null()])?;
    let last = Reduce { capacity: groups as u32, is_from_scratch: 1, ..job };
    launch(last, 1, [Argument::null(), Argument::null(), wrapped])
}

/// Reduces each component of the values on the CPU, and passes its index and its result to `finish`.
///
/// Each chunk is reduced on the thread pool. The partial results are then combined in order, starting from zero.
fn reduce_chunks<V: Reducible, P: Pod + Send>(
    values: &[V],
    workspace: &Workspace,
    reduce_numbers: fn(&[V::Component]) -> P,
    combine: fn(P, P) -> P,
    mut finish: impl FnMut(usize, P),
) -> Result<()> {
    let reduce_chunk = |chunk: &[V::Component], partials: &mut [P]| {
        if V::COMPONENTS == 1 {
            partials[0] = reduce_numbers(chunk);
            return;
        }
        partials.fill(P::zeroed());
        let mut column = [V::Component::zeroed(); COLUMN];
        for vectors in chunk.chunks(COLUMN * V::COMPONENTS) {
            let column = &mut column[..vectors.len() / V::COMPONENTS];
            for (component, partial) in partials.iter_mut().enumerate() {
                for (number, vector) in column.iter_mut().zip(vectors.chunks_exact(V::COMPONENTS)) {
                    *number = vector[component];
                }
                *partial = combine(*partial, reduce_numbers(column));
            }
        }
    };
    let chunks = cast_slice(values).chunks(CHUNK * V::COMPONENTS);
    let count = chunks.len() * V::COMPONENTS;
    workspace.with_scratch(count.max(1) * size_of::<P>(), |scratch| {
        let partials = &mut cast_slice_mut(scratch)[..count];
        for_each(chunks.zip(partials.chunks_mut(V::COMPONENTS)), |(chunk, partials)| reduce_chunk(chunk, partials));
        for component in 0..V::COMPONENTS {
            let own = partials.iter().skip(component).step_by(V::COMPONENTS);
            finish(component, own.copied().fold(P::zeroed(), combine));
        }
    })
}

/// The greatest sort key among the values. NaNs get the least key, so they never win.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn greatest_key<T: Number, const IS_DESCENDING: bool>(values: &[T]) -> T::Bits {
    let order = Order::of::<T>(IS_DESCENDING);
    let least = T::Bits::zeroed();
    values.iter().map(|&value| order.key_or(cast(value), least)).fold(least, Ord::max)
}
