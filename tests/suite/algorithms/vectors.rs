//! Checks the sums and the bounds of vectors.

use std::array::from_fn;
use std::ops::Add;

use cugl::algorithms::{max, min, sum};
use cugl::{Auto, Backend, Error, List};
use fastrand::Rng;

use super::{Guarded, Key, array, counted};

/// `draw` returns a number for a component. Such numbers must add exactly in any order. `ends` are the least and the
/// greatest value of the type.
fn check<T: Key + Add<Output = T>, const N: usize>(
    device: &Auto,
    len: usize,
    ends: [T; 2],
    draw: impl Fn(&mut Rng, usize) -> T,
) {
    let rng = &mut Rng::with_seed(len as u64);
    let (count, capacity) = counted(device, rng, len);
    let vectors = Vec::from_iter((0..capacity).map(|_| from_fn::<T, N, _>(|component| draw(rng, component))));
    let column = |component: usize| vectors[..len].iter().map(move |vector| vector[component]);
    let mut values = Guarded::new(device, rng, &vectors);
    let mut result = Guarded::new(device, rng, &[[ends[0]; N]]);

    sum(&List(values.view(), &count), &mut result.view()).unwrap();
    result.assert_starts_with(&[from_fn(|component| column(component).fold(T::zeroed(), T::add))]);
    min(&List(values.view(), &count), &mut result.view()).unwrap();
    result.assert_starts_with(&[from_fn(|component| column(component).min_by(T::order).unwrap_or(ends[1]))]);
    max(&List(values.view(), &count), &mut result.view()).unwrap();
    result.assert_starts_with(&[from_fn(|component| column(component).max_by(T::order).unwrap_or(ends[0]))]);
}

pub fn vector_reductions(device: &Auto, len: usize) {
    // Each component has a range of its own, so a result that mixes two is wrong.
    let small = |rng: &mut Rng, component: usize| rng.i16(-3..=3) * (1 + component as i16);
    let wide = |rng: &mut Rng, component: usize| rng.i64(-1 << 30..1 << 30) + ((component as i64) << 32);
    check::<f32, 3>(device, len, [f32::NEG_INFINITY, f32::INFINITY], |rng, at| small(rng, at).into());
    check::<f64, 2>(device, len, [f64::NEG_INFINITY, f64::INFINITY], |rng, at| small(rng, at).into());
    check::<i64, 4>(device, len, [i64::MIN, i64::MAX], wide);
    check::<u32, 1>(device, len, [u32::MIN, u32::MAX], |rng, _| rng.u32(..400));
    check::<i32, 16>(device, len.min(4097), [i32::MIN, i32::MAX], |rng, at| small(rng, at).into());

    let mut corner = device.array(1).unwrap();
    max(&array(device, &[[f32::NAN, 1.0], [-2.0, f32::NAN]]), &mut corner).unwrap();
    assert_eq!(corner.view().to_vec().unwrap(), [[-2.0, 1.0]]);
    sum(&array(device, &[[1, u32::MAX, 1], [2, 1, 2]]), &mut device.array(1).unwrap()).unwrap();
    assert!(matches!(device.synchronize(), Err(Error::SumOverflow { integer: "u32", .. })));
}
