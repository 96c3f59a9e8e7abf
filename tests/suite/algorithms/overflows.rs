//! Checks that sums and counts which overflow cause deferred errors, and that those which just fit do not.

use std::any::type_name;
use std::fmt::Debug;

use cugl::algorithms::*;
use cugl::{Auto, Backend, Error, List};
use fastrand::Rng;

use super::{Guarded, array};

/// Takes the deferred error, and asserts that there is one exactly if one of `exact` is outside `T`.
#[track_caller]
fn assert_verdict<T: TryFrom<i128>>(device: &Auto, name: &str, exact: &[i128]) {
    let fits = exact.iter().all(|&sum| T::try_from(sum).is_ok());
    match device.synchronize() {
        Err(Error::SumOverflow { algorithm, integer, .. }) if !fits => {
            assert_eq!([algorithm, integer], [name, type_name::<T>()]);
        }
        outcome => assert!(outcome.is_ok() && fits, "{outcome:?} from `{name}` of {} values", exact.len()),
    }
}

fn check_sums<T: Number + TryFrom<i128, Error: Debug>>(device: &Auto, rng: &mut Rng, values: &[i128]) {
    let mut running = vec![0];
    values.iter().for_each(|value| running.push(running[running.len() - 1] + value));
    let values = Vec::from_iter(values.iter().map(|&value| T::try_from(value).unwrap()));

    let mut guarded = Guarded::new(device, rng, &values);
    sum(&guarded.view(), &mut device.array(1).unwrap()).unwrap();
    assert_verdict::<T>(device, "sum", &running[values.len()..]);
    inclusive_sum(&mut guarded.view()).unwrap();
    assert_verdict::<T>(device, "inclusive_sum", &running[1..]);
    exclusive_sum(&mut Guarded::new(device, rng, &values).view()).unwrap();
    assert_verdict::<T>(device, "exclusive_sum", &running[..values.len()]);
}

/// The running sum reaches an end of the type's range, and then goes one past it at some element, or does not.
fn sums_near<T: Number + TryFrom<i128, Error: Debug>>(device: &Auto, rng: &mut Rng, len: usize, end: i128) {
    // The overflow is nowhere, at the last element, next to a power of two, or at a random element.
    let near_a_power = (1 << rng.u32(..=len.ilog2())) - rng.usize(..2);
    for past in [None, Some(len - 1), Some(near_a_power.clamp(1, len - 1)), Some(rng.usize(1..len))] {
        let mut values = vec![0; len];
        values[rng.usize(..past.unwrap_or(len))] = end;
        if let Some(past) = past {
            values[past] = end.signum();
            // A signed sum may return into range. That is valid for `sum`, but still an overflow for a scan.
            if T::try_from(-1).is_ok() && past + 1 < len && rng.bool() {
                values[rng.usize(past + 1..len)] = -end.signum();
            }
        }
        check_sums::<T>(device, rng, &values);
    }
}

pub fn sums_that_do_not_fit(device: &Auto, len: usize) {
    let rng = &mut Rng::with_seed(len as u64);
    // These are sizes whose offsets pass 2³² if there are enough of them.
    check_sums::<u32>(device, rng, &vec![20_000; len]);
    if len < 2 {
        return;
    }
    let is_upward = rng.bool();
    sums_near::<u32>(device, rng, len, u32::MAX.into());
    sums_near::<u64>(device, rng, len, u64::MAX.into());
    sums_near::<i32>(device, rng, len, if is_upward { i32::MAX } else { i32::MIN }.into());
    sums_near::<i64>(device, rng, len, if is_upward { i64::MIN } else { i64::MAX }.into());
}

/// A count may come from a scan, and be more than its list holds. Each algorithm then works on all that it holds, and
/// reports the count.
pub fn counts_above_the_capacity(device: &Auto, len: usize) {
    let rng = &mut Rng::with_seed(len as u64);
    let count = array(device, &[len as u32 + 6]);
    let assert_reported = |name: &str, outcome: cugl::Result<()>| {
        outcome.unwrap();
        match device.synchronize() {
            Err(Error::Overflow { kernel, wanted, capacity, .. }) => {
                assert_eq!((kernel.as_str(), wanted, capacity), (name, len + 6, len));
            }
            outcome => panic!("{outcome:?} from `{name}`"),
        }
    };
    let ascending = Vec::from_iter((0..len).map(|index| u32::from(index >= len / 2)));
    let mut keys = Guarded::new(device, rng, &Vec::from_iter(ascending.iter().copied().rev()));
    let mut list = List(keys.view(), &count);
    let mut copy = Guarded::new(device, rng, &vec![9u32; len]);
    let [mut one, mut three] = [1, 3].map(|len| device.array::<u32>(len).unwrap());
    let mut command = device.array::<[u32; 4]>(1).unwrap();

    assert_reported("sort", Sort::new().bits(0).sort(&mut list));
    assert_reported("sort", sort(&mut list));
    assert_reported("sum", sum(&list, &mut one));
    assert_reported("min", min(&list, &mut one));
    assert_reported("max", max(&list, &mut one));
    assert_reported("histogram", histogram(&list, 0..=2, &mut three));
    assert_reported("run_starts", run_starts(&list, &mut three));
    assert_reported("gather", gather(&three, &list, &mut copy.view()));
    assert_reported("select", select(&list, &array(device, &vec![1; len]), &mut copy.view(), &mut one));
    assert_reported("draw_command", draw_command(&list, &mut command));
    assert_eq!(command.view().to_vec().unwrap(), [[len as u32, 1, 0, 0]]);
    keys.assert_starts_with(&ascending);
    copy.assert_starts_with(&ascending);

    assert_reported("inclusive_sum", inclusive_sum(&mut List(keys.view(), &count)));
    keys.assert_starts_with(&Vec::from_iter((1..=len).map(|through| through.saturating_sub(len / 2) as u32)));
}
