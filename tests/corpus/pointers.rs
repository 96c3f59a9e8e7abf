//! Checks which memory a kernel on the CPU can access through a pointer that it loads from memory.

use cugl::kernel::Pointer;
use cugl::{Backend, Cpu, Error, Launch, Ring};

use crate::rig;
use crate::snippet::ptx;

cugl::kernels! {
    struct Kernels {
        fn run(from: *const Pointer<u32>, to: *mut u32);
    }
}

/// Each thread follows one of the pointers, and reads the word at `offset` bytes from there.
fn follow(device: &Cpu, pointers: &[Pointer<u32>], offset: i32) -> cugl::Result<Vec<u32>> {
    let code = format!(
        "mad.wide.u32 at, t, 8, in; ld.global.u64 at, [at]; ld.global.u32 x, [at+{offset}];
        mad.wide.u32 at, t, 4, out; st.global.u32 [at], x;"
    );
    let mut table = device.array(pointers.len())?;
    let mut words = device.array(pointers.len())?;
    table.view().copy_from_slice(pointers)?;
    let launch = Launch::grid([1], [pointers.len() as u32]);
    unsafe { Kernels::load(device, &ptx("", &code))?.run(launch, &table.view(), &mut words.view()) }?;
    words.view().to_vec()
}

#[test]
fn each_of_many_arrays_is_found_with_its_own_bounds() {
    let device = &Cpu::without_gl().unwrap();
    let mut arrays = Vec::from_iter((0..1000).map(|_| device.array::<u32>(2).unwrap()));
    (0..).zip(&mut arrays).for_each(|(number, array)| array.view().fill(number).unwrap());
    let pointers = Vec::from_iter(arrays.iter().map(|array| array.pointer()));
    assert_eq!(follow(device, &pointers, 4).unwrap(), Vec::from_iter(0..1000));
    for offset in [-4, 8] {
        let outside = follow(device, &pointers[500..], offset);
        assert_fails!(
            outside,
            Error::InvalidAccess { .. },
            "an array, which has 8 bytes",
            &format!("byte offset {offset}")
        );
    }
}

#[test]
fn only_the_arrays_of_the_launchs_backend_and_its_producers_are_reached() {
    let rig = rig::cpu();
    let foreign = (rig.open)(&rig.gl).array::<u32>(1).unwrap();
    assert_fails!(follow(&rig.device, &[foreign.pointer()], 0), Error::InvalidAccess { .. });

    let (mut producer, _ring) = Ring::<_, (), _>::in_order(vec![rig.device.buffer_zeroed::<u32>(1).unwrap()]).unwrap();
    let mut producers = producer.array::<u32>(1).unwrap();
    producers.view().fill(9).unwrap();
    assert_eq!(follow(&rig.device, &[producers.pointer()], 0).unwrap(), [9]);
}
