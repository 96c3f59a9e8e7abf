//! Stable radix sorts.

mod cpu;
mod gpu;

use bytemuck::Pod;

use super::call::{Call, Host, Operand};
use super::number::{Number, Order};
use crate::error::{Error, Result};
use crate::view::{Array, Elements, Readable, Writable};

/// A tile's state has 30 bits for a count.
const MAX_KEYS: usize = 1_000_000_000;

/// Puts the keys in ascending order. [`Sort`] has the other direction, and says where NaNs go.
pub fn sort(keys: &mut impl Elements<Element: Number, Access: Readable + Writable>) -> Result<()> {
    Sort::new().sort(keys)
}

/// As [`sort`], and moves each value with its key. Equal keys keep their order.
///
/// Each value is moved once for every 8 bits of the key. For large ones, sort indices and then [`gather`](super::gather).
pub fn sort_by_key(
    keys: &mut impl Elements<Element: Number, Access: Readable + Writable>,
    values: &mut impl Array<Access: Readable + Writable>,
) -> Result<()> {
    Sort::new().sort_by_key(keys, values)
}

/// A sort in either direction, or of keys that have few bits. Equal keys keep their order in both.
///
/// Among floats, −0 is less than 0. NaNs come last in either direction, and count as equal whatever their sign and payload,
/// because a GPU and a CPU compute NaNs with different bits. Every bit is kept.
///
/// ```
/// use cugl::{Backend, ReadWrite, algorithms::Sort};
/// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
///
/// let mut cells = device.buffer_from_slice(&[7u32, 900, 31])?;
/// Sort::new().descending().bits(10).sort(&mut cells.map(ReadWrite)?.view())?;
/// assert_eq!(cells.gl().read()?, [900, 31, 7]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Sort {
    is_descending: bool,
    bits: Option<u32>,
}

/// What both backends' sorts are told.
#[derive(Clone, Copy)]
struct Plan {
    order: Order,
    bits: u32,
    passes: u32,
    /// The last digit may have fewer.
    digit_bits: u32,
}

impl Sort {
    /// Ascending, by all the bits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts the greatest key first.
    pub fn descending(self) -> Self {
        Self { is_descending: true, ..self }
    }

    /// Compares only the lowest `bits` of unsigned keys. Each 8 that are left out save a pass.
    pub fn bits(self, bits: u32) -> Self {
        Self { bits: Some(bits), ..self }
    }

    /// As the function [`sort`].
    pub fn sort(self, keys: &mut impl Elements<Element: Number, Access: Readable + Writable>) -> Result<()> {
        self.run::<_, ()>(keys, None)
    }

    /// As the function [`sort_by_key`].
    pub fn sort_by_key<V: Pod>(
        self,
        keys: &mut impl Elements<Element: Number, Access: Readable + Writable>,
        values: &mut impl Array<Element = V, Access: Readable + Writable>,
    ) -> Result<()> {
        self.run::<_, V>(keys, Some(Operand::input(values)?))
    }

    fn plan<K: Number>(self) -> Result<Plan> {
        let all = 8 * size_of::<K>() as u32;
        let bits = self.bits.unwrap_or(all);
        if bits > all || bits < all && K::IS_SIGNED {
            let problem = format!("keys of `{}` cannot be sorted by {bits} bits", std::any::type_name::<K>());
            return Err(Error::invalid(problem, "give unsigned keys, and no more bits than they have"));
        }
        let passes = bits.div_ceil(8);
        Ok(Plan { order: Order::of::<K>(self.is_descending), bits, passes, digit_bits: bits.div_ceil(passes.max(1)) })
    }

    /// `values` stands for an exclusive borrow of `V`s. With none, `V` is `()`.
    fn run<K: Number, V: Pod>(self, keys: &mut impl Elements<Element = K>, values: Option<Operand>) -> Result<()> {
        let (plan, (call, keys)) = (self.plan::<K>()?, Call::new("sort", "keys", keys)?);
        let (keys, values) = (keys.with_at_most(MAX_KEYS)?, values.map(|it| it.with_len(call.capacity)).transpose()?);
        // SAFETY: the keys and the values are borrowed exclusively, and each has the capacity.
        unsafe {
            let on_gpu = || gpu::sort::<K::Bits, V>(&call, plan, &keys, values.as_ref());
            match &values {
                Some(values) => {
                    let on_cpu = move |Host { len, writes, workspace, .. }: Host<0, 2>| {
                        cpu::sort::<K::Bits, V>(plan, len, writes, workspace)
                    };
                    call.run(([], [&keys, values]), on_cpu, on_gpu)
                }
                None => {
                    let on_cpu = move |Host { len, writes: [keys], workspace, .. }: Host<0, 1>| {
                        cpu::sort::<K::Bits, V>(plan, len, [keys, &mut []], workspace)
                    };
                    call.run(([], [&keys]), on_cpu, on_gpu)
                }
            }
        }
    }
}
