//! Checks safe launches of kernels whose pointers are in a struct.
//!
//! Each stray access stays inside an array of the test's own, so none could fault on a GPU if a guard were missing.

use cugl::kernel::{Lender, Lent, Pointer};
use cugl::{Auto, Backend, DeviceArray, Error, ReadOnly, ReadWrite, Recording, Result, View, WriteDiscard};
use dev_kernels::lent::{Blend, Kernels, Packed, Pair, Table, Target};

use crate::rig::Rig;

on_cpu_and!(both: mapped_views_can_be_lent);
without_gl!(
    each_pointer_has_its_own_bounds_and_access,
    a_pointer_that_was_not_lent_is_refused,
    a_replay_follows_the_lent_views,
    the_unsafe_method_takes_arrays_pointers,
);

fn array(device: &Auto, values: &[f32]) -> DeviceArray<f32> {
    let mut array = device.array(values.len()).unwrap();
    array.view().copy_from_slice(values).unwrap();
    array
}

fn weights(device: &Auto) -> DeviceArray<[f32; 4]> {
    let mut weights = device.array(1).unwrap();
    weights.view().fill([1.0, 10.0, 100.0, 1000.0]).unwrap();
    weights
}

/// Blends two inputs of three values.
fn blend(inputs: [Pointer<f32>; 2], weights: Pointer<[f32; 4]>, values: Pointer<f32>, shift: i32) -> Blend {
    let inputs = [inputs[0], inputs[1], Pointer::default(), Pointer::default()];
    Blend { inputs, input_count: 2, len: 3, weights, target: target(values, shift) }
}

fn target(values: Pointer<f32>, shift: i32) -> Target {
    Target { values, shift, ..Default::default() }
}

fn mapped_views_can_be_lent(Rig { device, .. }: &Rig<Auto>) {
    let (kernels, weights) = (Kernels::load(device).unwrap(), weights(device));
    let mut first = device.buffer_from_slice(&[1f32, 2.0, 3.0]).unwrap();
    let second = array(device, &[4.0, 5.0, 6.0]);
    let mut sums = device.buffer_zeroed::<f32>(3).unwrap();

    let mut mapped = device.map((first.with(ReadOnly), sums.with(WriteDiscard))).unwrap();
    let (first, mut to) = mapped.view();
    let lent = Lent::new(|views| {
        blend([views.input(&first), views.input(&second)], views.input(&weights), views.output(&mut to), 0)
    });
    kernels.blend_with_views(3, lent).unwrap();
    mapped.unmap().unwrap();
    assert_eq!(sums.gl().read().unwrap(), [41.0, 52.0, 63.0]);
}

fn each_pointer_has_its_own_bounds_and_access(device: &Auto) {
    let (kernels, weights) = (Kernels::load(device).unwrap(), weights(device));
    let (mut inputs, mut sums) = (array(device, &[1.0; 64]), array(device, &[0.0; 64]));
    let finish = |launch: Result<()>| launch.and_then(|()| device.synchronize());
    let mut launch = |second_len: usize, shift| {
        let (first, second) = inputs.view().split_at(32).unwrap();
        let (second, mut to) = (second.slice(..second_len).unwrap(), sums.view().slice(8..11).unwrap());
        let lent = Lent::new(|views| {
            blend([views.input(&first), views.input(&second)], views.input(&weights), views.output(&mut to), shift)
        });
        finish(kernels.blend_with_views(3, lent))
    };
    let stray = "index 3 is out of bounds for `p.target.values`, which has 3 elements";
    assert_fails!(launch(3, 1), Error::InvalidAccess { thread: [2, 0, 0], .. }, "lent.cu:27", stray);
    assert_fails!(launch(2, 0), Error::InvalidAccess { thread: [2, 0, 0], .. }, "lent.cu:26", "`p.inputs[1]`");
    launch(3, 0).unwrap();
    assert_eq!(sums.view().to_vec().unwrap()[7..12], [0.0, 11.0, 11.0, 11.0, 0.0]);

    let first = Lent::new(|views| target(views.output(&mut sums), 0));
    let second = Lent::new(|views| target(views.input(&inputs), 0));
    let written = finish(kernels.write_both_with_views(cugl::Launch::grid([1], [1]), first, 7.0, second));
    assert_fails!(written, Error::InvalidAccess { .. }, "`second.values`", "read-only");
    assert_eq!(inputs.view().to_vec().unwrap(), [1.0; 64]);
}

fn a_pointer_that_was_not_lent_is_refused(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let (mut first, second) = (array(device, &[1.0]), array(device, &[2.0]));
    let foreign = Lent::new(|views| Pair { first: views.output(&mut first), second: second.pointer() });
    assert_fails!(kernels.swap_pair_with_views(1, foreign), Error::InvalidArgument { .. }, "`pair.second`", "not lent");

    let twice = Lent::new(|views: &mut Lender| {
        let pointer = views.output(&mut first);
        Pair { first: pointer, second: pointer }
    });
    assert_fails!(kernels.swap_pair_with_views(1, twice), Error::InvalidArgument { .. }, "same output as `pair.first`");

    let mut floats = array(device, &[0.0; 8]);
    let misaligned = floats.view().slice(1..5).unwrap().reinterpret::<[f32; 4]>().unwrap();
    let lent = Lent::new(|views| Blend { weights: views.input(&misaligned), ..Default::default() });
    assert_fails!(kernels.blend_with_views(1, lent), Error::InvalidLayout { .. }, "`p.weights`", "16 bytes");
    assert_eq!(first.view().to_vec().unwrap(), [1.0]);
}

fn a_replay_follows_the_lent_views(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let [mut a, mut b, mut c] = [1.0, 2.0, 3.0].map(|value| array(device, &[value]));
    let swap = |(mut first, mut second): (View<f32, ReadWrite>, View<f32, ReadWrite>)| {
        let pair = Lent::new(|views| Pair { first: views.output(&mut first), second: views.output(&mut second) });
        kernels.swap_pair_with_views(cugl::Launch::grid([1], [1]), pair)
    };
    let mut recording = Recording::new((a.view(), b.view()), swap).unwrap();
    recording.replay((a.view(), b.view())).unwrap();
    recording.replay((c.view(), a.view())).unwrap();
    assert_eq!([a, b, c].map(|mut array| array.view().to_vec().unwrap()[0]), [3.0, 1.0, 2.0]);
}

fn the_unsafe_method_takes_arrays_pointers(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let [mut first, second] = [1.0, 2.0].map(|value| array(device, &[value]));
    let one_thread = cugl::Launch::grid([1], [1]);
    unsafe { kernels.swap_pair(one_thread, Pair { first: first.pointer(), second: second.pointer() }) }.unwrap();
    assert_eq!(first.view().to_vec().unwrap(), [2.0]);

    let mut rows = device.array(1).unwrap();
    rows.view().fill(first.pointer()).unwrap();
    unsafe { kernels.clear_row(one_thread, Table { rows: rows.pointer() }) }.unwrap();
    assert_eq!(first.view().to_vec().unwrap(), [0.0]);
}

#[test]
fn lending_does_not_cover_stored_or_packed_pointers() {
    cugl::kernels! {
        struct Rows {
            safe fn clear_row(table: Lent<Table>);
        }

        struct PackedRows {
            safe fn clear_packed(packed: Lent<Packed>);
        }
    }
    assert_fails!(PackedRows::check(dev_kernels::LENT), Error::Unguardable { .. }, "packed to under 4 bytes");
    assert_fails!(Rows::check(dev_kernels::LENT), Error::Unguardable { .. }, "follows a pointer", "lent.cu:60");
}

#[test]
#[cfg(debug_assertions)]
fn the_sanitizer_sees_unwritten_memory_behind_a_lent_pointer() {
    let rig = crate::rig::cpu().auto();
    let kernels = Kernels::load(&rig.device).unwrap();
    let (mut buffer, mut second) = (rig.device.buffer_zeroed::<f32>(1).unwrap(), array(&rig.device, &[2.0]));
    let mut mapped = buffer.map(WriteDiscard).unwrap();
    let mut first = mapped.view();
    let pair = Lent::new(|views| Pair { first: views.output(&mut first), second: views.output(&mut second) });
    assert_fails!(kernels.swap_pair_with_views(cugl::Launch::grid([1], [1]), pair), Error::UnwrittenMemory { .. });
}
