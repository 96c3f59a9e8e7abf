//! Stable radix sorts of keys, or of keys with values, like CUB's `DeviceRadixSort` but in place.

mod cpu;
mod gpu;

use bytemuck::Pod;

use super::call::{Call, CpuCall, Operand};
use super::number::{Number, Order};
use crate::error::{Error, Result};
use crate::view::{Array, Elements, Readable, Writable};

/// A tile's look-back state on the GPU has 30 bits for a count of keys.
const MAX_KEYS: usize = 1_000_000_000;

/// Sorts the keys in ascending order. [`Sort`] sorts in descending order too, and says where NaNs go.
///
/// # Errors
/// The [common errors](super#common-errors).
pub fn sort(keys: &mut impl Elements<Element: Number, Access: Readable + Writable>) -> Result<()> {
    Sort::new().sort(keys)
}

/// Sorts the keys as [`sort`] does, and moves each value with its key. Equal keys keep their order.
///
/// Each value is moved once for every 8 bits of the key. If the values are large, sort their indices instead and then
/// [`gather`](super::gather).
///
/// # Errors
/// [`SizeMismatch`](crate::Error::SizeMismatch) unless there is one value for each key, and the
/// [common errors](super#common-errors).
pub fn sort_by_key(
    keys: &mut impl Elements<Element: Number, Access: Readable + Writable>,
    values: &mut impl Array<Access: Readable + Writable>,
) -> Result<()> {
    Sort::new().sort_by_key(keys, values)
}

/// The options of a sort: its direction, and how many bits of each key it compares. Equal keys keep their order in
/// either direction.
///
/// Among floats, −0 is less than 0. NaNs come last in either direction, and count as equal whatever their sign and
/// payload, because a GPU and a CPU compute NaNs with different bits. The sort changes no key's bits.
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

/// A checked [`Sort`], divided into passes of one digit each.
#[derive(Clone, Copy)]
struct Plan {
    order: Order,
    /// How many of a key's lowest bits are compared.
    bits: u32,
    passes: u32,
    /// The width of a digit, which is at most 8. The most significant digit may be narrower.
    digit_bits: u32,
}

impl Sort {
    /// An ascending sort by all the bits of the keys.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts the greatest key first.
    pub fn descending(self) -> Self {
        Self { is_descending: true, ..self }
    }

    /// Compares only the lowest `bits` of unsigned keys. Every 8 bits that are left out save one pass over the data.
    pub fn bits(self, bits: u32) -> Self {
        Self { bits: Some(bits), ..self }
    }

    /// Sorts the keys with these options.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if [`bits`](Self::bits) is more than a key has, or is fewer and the keys are signed
    /// or floats. Otherwise the same as for the function [`sort`].
    pub fn sort(self, keys: &mut impl Elements<Element: Number, Access: Readable + Writable>) -> Result<()> {
        self.run::<_, ()>(keys, None)
    }

    /// Sorts the keys with these options, and moves each value with its key.
    ///
    /// # Errors
    /// Those of [`Sort::sort`] and of the function [`sort_by_key`].
    pub fn sort_by_key<V: Pod>(
        self,
        keys: &mut impl Elements<Element: Number, Access: Readable + Writable>,
        values: &mut impl Array<Element = V, Access: Readable + Writable>,
    ) -> Result<()> {
        self.run::<_, V>(keys, Some(Operand::input(values)?))
    }

    fn plan<K: Number>(self) -> Result<Plan> {
        let key_bits = 8 * size_of::<K>() as u32;
        let bits = self.bits.unwrap_or(key_bits);
        if bits > key_bits || (bits < key_bits && K::IS_SIGNED) {
            let problem = format!("keys of `{}` cannot be sorted by {bits} bits", std::any::type_name::<K>());
            return Err(Error::invalid(problem, "pass unsigned keys, and no more bits than they have"));
        }
        let passes = bits.div_ceil(8);
        Ok(Plan { order: Order::of::<K>(self.is_descending), bits, passes, digit_bits: bits.div_ceil(passes.max(1)) })
    }

    /// `values` must come from an exclusive borrow of `V`s. If there are none, `V` is `()`.
    fn run<K: Number, V: Pod>(self, keys: &mut impl Elements<Element = K>, values: Option<Operand>) -> Result<()> {
        let plan = self.plan::<K>()?;
        let (call, keys) = Call::new("sort", "keys", keys)?;
        let keys = keys.require_at_most(MAX_KEYS)?;
        let remedy = "pass the sort one value for each key, or for each element of a list's capacity";
        let values = values.map(|values| values.require_len(call.capacity, remedy)).transpose()?;
        // SAFETY: the keys and the values are borrowed exclusively, and each has `call.capacity` elements. `Call::run`
        // checks them before it calls `on_gpu`.
        unsafe {
            let on_gpu = || gpu::sort::<K::Bits, V>(&call, plan, &keys, values.as_ref());
            match &values {
                Some(values) => {
                    let on_cpu = move |CpuCall { len, writes, workspace, .. }: CpuCall<0, 2>| {
                        cpu::sort::<K::Bits, V>(plan, len, writes, workspace)
                    };
                    call.run([], [&keys, values], on_cpu, on_gpu)
                }
                None => {
                    let on_cpu = move |CpuCall { len, writes: [keys], workspace, .. }: CpuCall<0, 1>| {
                        cpu::sort::<K::Bits, V>(plan, len, [keys, &mut []], workspace)
                    };
                    call.run([], [&keys], on_cpu, on_gpu)
                }
            }
        }
    }
}
