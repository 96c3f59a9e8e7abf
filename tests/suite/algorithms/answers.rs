//! Checks each algorithm against Rust's standard library.
//!
//! cugl's unit tests include this file too, to run the GPU's kernels through the same checks on the CPU.

use std::cmp::Ordering;
use std::fmt::Debug;
use std::num::Wrapping;

use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut};
use cugl::algorithms::*;
use cugl::{Auto, Backend, DeviceArray, Error, List, ReadWrite, View};
use fastrand::Rng;

#[path = "histograms.rs"]
mod histograms;
#[path = "overflows.rs"]
mod overflows;
#[path = "vectors.rs"]
mod vectors;

pub use histograms::histograms;
pub use overflows::{counts_above_the_capacity, sums_that_do_not_fit};
pub use vectors::vector_reductions;

/// Lengths on both sides of each tile size on a GPU.
pub const SMALL: [usize; 15] = [0, 1, 2, 33, 1023, 1025, 2047, 2049, 4095, 4096, 4097, 5633, 8191, 8192, 8193];

pub type Check = fn(&Auto, usize);

fn random<T: Pod>(rng: &mut Rng, len: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    rng.fill(cast_slice_mut(&mut values));
    values
}

/// Values at a random offset in an array, between guard bytes that nothing may change.
struct Guarded<T> {
    array: DeviceArray<u8>,
    start: usize,
    original: Vec<T>,
}

impl<T: Pod> Guarded<T> {
    const GUARD: u8 = 0xa5;

    fn new(device: &Auto, rng: &mut Rng, values: &[T]) -> Self {
        let start = 32 + if rng.bool() { 0 } else { rng.usize(..16) * align_of::<T>() };
        let mut array = device.array(start + size_of_val(values) + 32).unwrap();
        array.view().fill(Self::GUARD).unwrap();
        let mut guarded = Self { array, start, original: values.into() };
        guarded.view().copy_from_slice(values).unwrap();
        guarded
    }

    fn view(&mut self) -> View<'_, T, ReadWrite> {
        let bytes = self.array.view().slice(self.start..self.start + size_of_val(&self.original[..])).unwrap();
        bytes.reinterpret().unwrap()
    }

    /// Asserts that the elements start with `values`, and that the other elements and the guard bytes are unchanged.
    #[track_caller]
    fn assert_starts_with(&mut self, values: &[T]) {
        let rest = cast_slice(&self.original[values.len()..]);
        let expected = [&vec![Self::GUARD; self.start], cast_slice(values), rest, &[Self::GUARD; 32]].concat();
        let found = self.array.view().to_vec().unwrap();
        let wrong = (found != expected).then(|| found.iter().zip(&expected).position(|(a, b)| a != b));
        let name = std::any::type_name::<T>();
        let start = self.start;
        let len = values.len();
        assert_eq!(wrong, None, "a byte of {len} `{name}`s from {start}, among {}", self.original.len());
    }
}

pub fn array<T: Pod>(device: &Auto, values: &[T]) -> DeviceArray<T> {
    device.array_from_slice(values).unwrap()
}

/// Returns a count of `len` on the device, and a random capacity of at least `len`.
fn counted(device: &Auto, rng: &mut Rng, len: usize) -> (DeviceArray<u32>, usize) {
    let spare = if rng.bool() { rng.usize(..9000) } else { 0 };
    (array(device, &[len as u32]), len + spare)
}

trait Key: Number + Debug + PartialOrd {
    /// The expected order. It is never called for a NaN.
    fn order(&self, other: &Self) -> Ordering;

    fn is_nan(&self) -> bool {
        self.partial_cmp(self).is_none()
    }
}

macro_rules! keys {
    ($($type:ident $order:ident),+) => {$(
        impl Key for $type {
            fn order(&self, other: &Self) -> Ordering {
                self.$order(other)
            }
        }
    )+};
}

keys!(u32 cmp, i32 cmp, f32 total_cmp, u64 cmp, i64 cmp, f64 total_cmp);

/// Random keys: any bit patterns, a few distinct values, all equal, ascending or descending.
fn keys<K: Key>(rng: &mut Rng, len: usize, edges: &[K]) -> Vec<K> {
    let mut keys = random::<K>(rng, len);
    let few = [&random(rng, 5), edges].concat();
    match rng.u8(..6) {
        0 => keys.fill(few[rng.usize(..few.len())]),
        1 => keys.fill_with(|| few[rng.usize(..few.len())]),
        2 => keys.sort_unstable_by(K::order),
        3 => keys.sort_unstable_by(|a, b| b.order(a)),
        _ => {}
    }
    keys
}

/// The NaNs include those that a GPU and an x86 processor compute, and those next to the infinities.
macro_rules! edges {
    ($float:ident) => {{
        let [infinity, nan] = [$float::INFINITY, $float::NAN];
        let [first, last] = [$float::from_bits(infinity.to_bits() + 1), $float::from_bits(!0)];
        [0.0, -0.0, nan, -nan, first, -first, last, -last, infinity, -infinity, $float::from_bits(1)]
    }};
}

const F32: [f32; 11] = edges!(f32);
const F64: [f64; 11] = edges!(f64);

fn sort_with<K: Key, V: Pod>(device: &Auto, rng: &mut Rng, len: usize, edges: &[K], bits: Option<u32>) {
    let (count, capacity) = counted(device, rng, len);
    let is_descending = rng.bool();
    let keys = keys(rng, capacity, edges);
    let values = random::<V>(rng, capacity);
    let low =
        |key: &K| bytes_of(key).iter().rfold(0u128, |all, &byte| all << 8 | u128::from(byte)) % (1 << bits.unwrap());
    let ascending = |a: &K, b: &K| if bits.is_some() { low(a).cmp(&low(b)) } else { a.order(b) };
    let mut pairs = Vec::from_iter(keys.iter().copied().zip(values.iter().copied()).take(len));
    pairs.sort_by(|(a, _), (b, _)| match (a.is_nan(), b.is_nan()) {
        (false, false) if is_descending => ascending(b, a),
        (false, false) => ascending(a, b),
        // NaNs come last in either direction, and keep their order.
        (first, second) => first.cmp(&second),
    });
    let (sorted_keys, sorted_values): (Vec<K>, Vec<V>) = pairs.into_iter().unzip();

    let sort = bits.map_or(Sort::new(), |bits| Sort::new().bits(bits));
    let sort = if is_descending { sort.descending() } else { sort };
    let mut alone = Guarded::new(device, rng, &keys);
    let mut paired = Guarded::new(device, rng, &keys);
    let mut values = Guarded::new(device, rng, &values);
    sort.sort(&mut List(alone.view(), &count)).unwrap();
    sort.sort_by_key(&mut List(paired.view(), &count), &mut values.view()).unwrap();
    alone.assert_starts_with(&sorted_keys);
    paired.assert_starts_with(&sorted_keys);
    values.assert_starts_with(&sorted_values);
}

pub fn narrow_sorts(device: &Auto, len: usize) {
    let rng = &mut Rng::with_seed(len as u64);
    let bits = rng.u32(..=32);
    sort_with::<u32, u32>(device, rng, len, &[0, u32::MAX], None);
    sort_with::<u32, [u8; 3]>(device, rng, len, &[0, u32::MAX], Some(bits));
    sort_with::<u32, f32>(device, rng, len, &[0, u32::MAX], Some(20));
    sort_with::<i32, [u32; 3]>(device, rng, len, &[0, -1, i32::MIN, i32::MAX], None);
    sort_with::<f32, [f32; 4]>(device, rng, len, &F32, None);
}

pub fn wide_sorts(device: &Auto, len: usize) {
    let rng = &mut Rng::with_seed(len as u64);
    let bits = rng.u32(..=64);
    sort_with::<u64, u64>(device, rng, len, &[0, u64::MAX], Some(bits));
    sort_with::<i64, [u8; 4]>(device, rng, len, &[0, -1, i64::MIN, i64::MAX], None);
    sort_with::<f64, u32>(device, rng, len, &F64, None);
}

fn sums_with<T: Number>(device: &Auto, rng: &mut Rng, len: usize, value: fn(&mut Rng) -> T, add: fn(T, T) -> T) {
    let (count, capacity) = counted(device, rng, len);
    let values = Vec::from_iter((0..capacity).map(|_| value(rng)));
    let mut running = vec![T::zeroed()];
    values[..len].iter().for_each(|&value| running.push(add(running[running.len() - 1], value)));

    let [mut exclusive, mut inclusive] = [(); 2].map(|()| Guarded::new(device, rng, &values));
    let stale = value(rng);
    let mut total = Guarded::new(device, rng, &[stale]);
    sum(&List(exclusive.view(), &count), &mut total.view()).unwrap();
    exclusive_sum(&mut List(exclusive.view(), &count)).unwrap();
    inclusive_sum(&mut List(inclusive.view(), &count)).unwrap();
    total.assert_starts_with(&running[len..]);
    exclusive.assert_starts_with(&running[..len]);
    inclusive.assert_starts_with(&running[1..]);
}

pub fn sums(device: &Auto, len: usize) {
    let rng = &mut Rng::with_seed(len as u64);
    sums_with(device, rng, len, |rng| Wrapping(rng.u32(..)), |a, b| a + b);
    sums_with(device, rng, len, |rng| Wrapping(rng.i64(..)), |a, b| a + b);
    sums_with(device, rng, len, |rng| rng.u32(..400), |a, b| a + b);
    sums_with(device, rng, len, |rng| rng.i32(-9999..=9999), |a, b| a + b);
    sums_with(device, rng, len, |rng| rng.u64(..1 << 40), |a, b| a + b);
    sums_with(device, rng, len, |rng| rng.i64(-1 << 40..=1 << 40), |a, b| a + b);
    // These add exactly in any order.
    sums_with(device, rng, len, |rng| f32::from(rng.i8(-9..=9)) / 4.0, |a, b| a + b);
    sums_with(device, rng, len, |rng| f64::from(rng.i16(..)) / 4.0, |a, b| a + b);
}

/// Float sums have the same bits at any offset and capacity, and are close to the sums in doubles.
pub fn float_sums_repeat(device: &Auto, len: usize) {
    let rng = &mut Rng::with_seed(len as u64);
    let values = Vec::from_iter((0..len + 9000).map(|_| rng.f32()));
    let mut first = None;
    for _ in 0..4 {
        let (count, capacity) = counted(device, rng, len);
        let mut values = Guarded::new(device, rng, &values[..capacity]);
        let mut total = device.array(1).unwrap();
        sum(&List(values.view(), &count), &mut total).unwrap();
        inclusive_sum(&mut List(values.view(), &count)).unwrap();
        let found = [&values.view().to_vec().unwrap()[..len], &total.view().to_vec().unwrap()].concat();
        assert!(*first.get_or_insert_with(|| found.clone()) == found);
    }
    let mut exact = 0.0;
    for (&found, value) in first.unwrap().iter().zip(values[..len].iter().chain(&[0.0])) {
        exact += f64::from(*value);
        assert!((f64::from(found) - exact).abs() <= 2e-5 * exact, "{found} for {exact}");
    }
}

/// A plain loop that adds 0.1 accumulates rounding error. A scan that did so within each chunk would step backwards
/// where the next chunk starts from a more exact sum.
pub fn float_sums_do_not_drift(device: &Auto, len: usize) {
    fn check<T: Number + Into<f64>>(device: &Auto, len: usize, tenth: T, epsilon: f64) {
        let mut values = array(device, &vec![tenth; len]);
        let mut total = array(device, &[tenth]);
        sum(&values, &mut total).unwrap();
        inclusive_sum(&mut values).unwrap();
        let sums = (1..).zip(values.view().to_vec().unwrap());
        for (count, found) in sums.chain([(len, total.view().to_vec().unwrap()[0])]) {
            let exact = count as f64 * tenth.into();
            assert!((found.into() - exact).abs() <= 4.0 * epsilon * exact, "{} for {exact}", found.into());
        }
    }
    check(device, len, 0.1f32, f32::EPSILON.into());
    check(device, len, 0.1f64, f64::EPSILON);

    let mut values = array(device, &[1.0, f64::INFINITY, 1.0]);
    inclusive_sum(&mut values).unwrap();
    assert_eq!(values.view().to_vec().unwrap(), [1.0, f64::INFINITY, f64::INFINITY]);
}

fn extremes_with<K: Key>(device: &Auto, rng: &mut Rng, len: usize, edges: &[K], [least, most]: [K; 2]) {
    let (count, capacity) = counted(device, rng, len);
    let values = keys(rng, capacity, edges);
    let numbers = || values[..len].iter().copied().filter(|value| !value.is_nan());
    let mut guarded = Guarded::new(device, rng, &values);
    let mut result = Guarded::new(device, rng, &edges[..1]);
    min(&List(guarded.view(), &count), &mut result.view()).unwrap();
    result.assert_starts_with(&[numbers().min_by(K::order).unwrap_or(most)]);
    max(&List(guarded.view(), &count), &mut result.view()).unwrap();
    result.assert_starts_with(&[numbers().max_by(K::order).unwrap_or(least)]);
    guarded.assert_starts_with(&[]);
}

pub fn extremes(device: &Auto, len: usize) {
    let rng = &mut Rng::with_seed(len as u64);
    extremes_with(device, rng, len, &[7], [u32::MIN, u32::MAX]);
    extremes_with(device, rng, len, &[-7], [i32::MIN, i32::MAX]);
    extremes_with(device, rng, len, &[7], [u64::MIN, u64::MAX]);
    extremes_with(device, rng, len, &[-7], [i64::MIN, i64::MAX]);
    extremes_with(device, rng, len, &F32, [f32::NEG_INFINITY, f32::INFINITY]);
    extremes_with(device, rng, len, &F64, [f64::NEG_INFINITY, f64::INFINITY]);
}

fn select_with<T: Pod>(device: &Auto, rng: &mut Rng, len: usize) {
    let (count, capacity) = counted(device, rng, len);
    let share = [0.0, 0.01, 0.5, 0.5, 1.0][rng.usize(..5)];
    let flags = Vec::from_iter((0..capacity).map(|_| if rng.f32() < share { 1 << rng.u8(..8) } else { 0 }));
    let values = random::<T>(rng, capacity);
    let stale = random::<T>(rng, capacity + 2);
    let expected = Vec::from_iter((0..len).filter(|&index| flags[index] != 0).map(|index| values[index]));
    let mut values = Guarded::new(device, rng, &values);
    let mut flags = Guarded::new(device, rng, &flags);
    let mut kept = Guarded::new(device, rng, &stale);
    let mut kept_count = Guarded::new(device, rng, &[9]);
    select(&List(values.view(), &count), &flags.view(), &mut kept.view(), &mut kept_count.view()).unwrap();
    kept_count.assert_starts_with(&[expected.len() as u32]);
    kept.assert_starts_with(&expected);
}

pub fn selections(device: &Auto, len: usize) {
    let rng = &mut Rng::with_seed(len as u64);
    select_with::<u32>(device, rng, len);
    select_with::<u8>(device, rng, len);
    select_with::<[f32; 3]>(device, rng, len);
    select_with::<[u64; 2]>(device, rng, len);
    select_with::<[u16; 600]>(device, rng, len.min(4100));
}

fn gather_with<T: Pod>(device: &Auto, rng: &mut Rng, len: usize) {
    let (count, capacity) = counted(device, rng, len);
    let limit = rng.usize(1..5000);
    let values = random::<T>(rng, limit);
    let stale = random::<T>(rng, capacity);
    let mut indices = Vec::from_iter((0..capacity).map(|at| if at < len { rng.u32(..limit as u32) } else { u32::MAX }));
    let wrong = (len > 0 && rng.bool()).then(|| [limit as u32, u32::MAX][rng.usize(..2)]);
    wrong.into_iter().for_each(|wrong| indices[rng.usize(..len)] = wrong);
    let expected = Vec::from_iter((0..len).map(|at| *values.get(indices[at] as usize).unwrap_or(&stale[at])));

    let mut values = Guarded::new(device, rng, &values);
    let mut indices = Guarded::new(device, rng, &indices);
    let mut gathered = Guarded::new(device, rng, &stale);
    gather(&values.view(), &List(indices.view(), &count), &mut gathered.view()).unwrap();
    match device.synchronize() {
        Err(Error::IndexOutOfRange { index, len, .. }) => assert_eq!((Some(index as u32), len), (wrong, limit)),
        outcome => assert_eq!((outcome.unwrap(), wrong), ((), None)),
    }
    gathered.assert_starts_with(&expected);
}

pub fn gathers(device: &Auto, len: usize) {
    let rng = &mut Rng::with_seed(len as u64);
    gather_with::<u32>(device, rng, len);
    gather_with::<[u8; 5]>(device, rng, len);
    gather_with::<f64>(device, rng, len);
    gather_with::<[f32; 8]>(device, rng, len);
}

pub fn runs(device: &Auto, len: usize) {
    let rng = &mut Rng::with_seed(len as u64);
    for cells in [1, 300, 70_000] {
        let (count, capacity) = counted(device, rng, len);
        let mut keys = Vec::from_iter((0..capacity).map(|_| rng.u32(..cells)));
        keys[..len].sort_unstable();
        let expected = Vec::from_iter((0..=cells).map(|cell| keys[..len].partition_point(|&key| key < cell) as u32));
        let mut keys = Guarded::new(device, rng, &keys);
        let mut starts = Guarded::new(device, rng, &vec![9; expected.len()]);
        run_starts(&List(keys.view(), &count), &mut starts.view()).unwrap();
        starts.assert_starts_with(&expected);
    }
    let mut starts = Guarded::new(device, rng, &[9; 3]);
    run_starts(&Guarded::new(device, rng, &[0, 2, 3]).view(), &mut starts.view()).unwrap();
    assert!(matches!(device.synchronize(), Err(Error::IndexOutOfRange { index: 3, len: 3, .. })));
    starts.assert_starts_with(&[0, 1, 1]);
    run_starts(&Guarded::new(device, rng, &[0, 2, 1]).view(), &mut starts.view()).unwrap();
    assert!(device.synchronize().unwrap_err().to_string().contains("number 2 is less than the one before it"));
}

/// Keys of 64 bits, whole and by their upper bits, and keys of 32 bits by their upper bits.
pub fn wide_runs(device: &Auto, len: usize) {
    fn check<K: Integer>(device: &Auto, rng: &mut Rng, len: usize, tiles: u64, shift: u32, narrow: fn(u64) -> K) {
        let (count, capacity) = counted(device, rng, len);
        let mut upper = Vec::from_iter((0..capacity).map(|_| rng.u64(..tiles)));
        upper[..len].sort_unstable();
        let expected = Vec::from_iter((0..=tiles).map(|tile| upper[..len].partition_point(|&it| it < tile) as u32));
        let keys = Vec::from_iter(upper.iter().map(|tile| narrow(tile << shift | rng.u64(..1 << shift))));
        let mut keys = Guarded::new(device, rng, &keys);
        let mut starts = Guarded::new(device, rng, &vec![9; expected.len()]);
        run_starts_shifted(&List(keys.view(), &count), shift, &mut starts.view()).unwrap();
        starts.assert_starts_with(&expected);
    }
    let rng = &mut Rng::with_seed(len as u64);
    check(device, rng, len, 300, 0, |key| key);
    check(device, rng, len, 70_000, 32, |key| key);
    check(device, rng, len, 2, 63, |key| key);
    check(device, rng, len, 256, 24, |key| key as u32);

    let mut starts = Guarded::new(device, rng, &[9; 3]);
    // The last key's lower half alone would be in bounds.
    run_starts(&array(device, &[0u64, 2, 1 << 32 | 1]), &mut starts.view()).unwrap();
    assert!(matches!(device.synchronize(), Err(Error::IndexOutOfRange { index: 0xffff_ffff, len: 3, .. })));
    starts.assert_starts_with(&[0, 1, 1]);
    let keys = array(device, &[2u64 << 32, 1 << 32 | 5]);
    run_starts_shifted(&keys, 32, &mut starts.view()).unwrap();
    assert!(device.synchronize().unwrap_err().to_string().contains("number 1 is less than the one before it"));
    assert!(matches!(run_starts_shifted(&keys, 64, &mut starts.view()), Err(Error::InvalidArgument { .. })));
}

pub fn commands(device: &Auto, len: usize) {
    let rng = &mut Rng::with_seed(len as u64);
    let (count, capacity) = counted(device, rng, len);
    let list = List(device.array::<u16>(capacity).unwrap(), count);
    let mut plain = Guarded::new(device, rng, &[[9; 4]]);
    let mut indexed = Guarded::new(device, rng, &[[9; 5]]);
    draw_command(&list, &mut plain.view()).unwrap();
    instanced_draw_command(&list, 6, &mut indexed.view()).unwrap();
    plain.assert_starts_with(&[[len as u32, 1, 0, 0]]);
    indexed.assert_starts_with(&[[6, len as u32, 0, 0, 0]]);
    draw_command(&list.0, &mut indexed.view()).unwrap();
    indexed.assert_starts_with(&[[capacity as u32, 1, 0, 0, 0]]);
}

/// Selects from plain arrays, with no count. A `len` over 2²⁸ uses every level of block sums.
pub fn plain_arrays(device: &Auto, len: usize) {
    let rng = &mut Rng::with_seed(1);
    let values = random::<u8>(rng, len);
    let flags = Vec::from_iter(random::<u8>(rng, len).iter().map(|byte| byte % 2));
    let expected = Vec::from_iter(values.iter().zip(&flags).filter(|(_, flag)| **flag != 0).map(|(value, _)| *value));
    let [mut kept, mut values, mut flags] = [&flags, &values, &flags].map(|bytes| Guarded::new(device, rng, bytes));
    let mut count = Guarded::new(device, rng, &[9]);
    select(&values.view(), &flags.view(), &mut kept.view(), &mut count.view()).unwrap();
    count.assert_starts_with(&[expected.len() as u32]);
    kept.assert_starts_with(&expected);
}
