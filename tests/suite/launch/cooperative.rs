//! Checks kernels that synchronise their grid, and the attributes from which such a grid is sized.

use cugl::kernel::KernelSet;
use cugl::{Auto, Backend, Cpu, Error, Launch, Recording};
use dev_kernels::cooperative::Kernels;

without_gl!(
    blocks_see_each_others_writes_after_a_sync,
    a_grid_that_cannot_be_resident_is_refused,
    a_cooperative_launch_can_be_recorded,
    two_threads_can_launch_cooperatively,
    attributes_depend_on_the_launch,
);

const LEN: u32 = 3001;

/// What `fold` makes of zeroes.
fn folded(rounds: i32) -> Vec<u32> {
    let fold = |values: Vec<u32>, _| {
        let sums = values.iter().zip(values.iter().rev()).map(|(own, opposite)| own.wrapping_add(*opposite));
        sums.zip(0..).map(|(sum, index)| sum.wrapping_add(index)).collect()
    };
    (0..rounds).fold(vec![0; LEN as usize], fold)
}

fn fold(device: &Auto, kernels: &Kernels, threads: Launch, rounds: i32) -> cugl::Result<Vec<u32>> {
    let (mut values, mut spare) = (device.array(LEN as usize)?, device.array(LEN as usize)?);
    kernels.fold(threads, &mut values, &mut spare, rounds)?;
    values.view().to_vec()
}

fn blocks_see_each_others_writes_after_a_sync(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let resident = kernels.attributes("fold", Launch::grid([1], [64])).unwrap().resident_blocks;
    let launches =
        [Launch::grid([1], [1]), Launch::grid([resident], [64]), Launch::grid([3, 2, 2], [5, 7]), LEN.into()];
    for threads in launches {
        assert_eq!(fold(device, &kernels, threads, 5).unwrap(), folded(5), "{threads:?}");
    }
    // SAFETY: the kernel stays within its slices, as the launches above show.
    let unguarded = unsafe { Kernels::load_unguarded(device) }.unwrap();
    assert_eq!(fold(device, &unguarded, LEN.into(), 3).unwrap(), folded(3));
}

fn a_grid_that_cannot_be_resident_is_refused(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let too_many = Launch::grid([100, 100], [32]);
    let resident = kernels.attributes("fold", too_many).unwrap().resident_blocks as usize;
    let Err(Error::LaunchLimit { asked: 10_000, limit, what, .. }) = fold(device, &kernels, too_many, 1) else {
        panic!("the launch should be refused");
    };
    assert!(what.contains("cooperative"));
    assert_eq!(limit, if device.cuda().is_some() { resident } else { 4608 });

    // The limit is only for a kernel that synchronises.
    let mut ranks = device.array::<u32>(32 * 10_000).unwrap();
    kernels.rank_in_grid(too_many, &mut ranks).unwrap();
    assert!(ranks.view().to_vec().unwrap().into_iter().eq(1..=32 * 10_000));
}

fn a_cooperative_launch_can_be_recorded(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let [mut values, mut spare] = [0; 2].map(|_| device.array::<u32>(LEN as usize).unwrap());
    let mut recording = Recording::new((values.view(), spare.view()), |(mut values, mut spare)| {
        spare.fill(9)?;
        kernels.fold(LEN, &mut values, &mut spare, 2)
    })
    .unwrap();
    for _ in 0..2 {
        recording.replay((values.view(), spare.view())).unwrap();
    }
    assert_eq!(values.view().to_vec().unwrap(), folded(4));
}

fn two_threads_can_launch_cooperatively(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let is_on_gpu = device.cuda().is_some();
    let work = || {
        let own: Auto =
            if is_on_gpu { cugl::Cuda::without_gl().unwrap().into() } else { Cpu::without_gl().unwrap().into() };
        (0..5).for_each(|_| assert_eq!(fold(&own, &kernels, Launch::grid([4], [64]), 3).unwrap(), folded(3)));
    };
    std::thread::scope(|scope| [0; 2].map(|_| _ = scope.spawn(work)));
}

/// A GPU would hang here if its guards did not end the wait, so tests/corpus/guards checks those on the CPU.
#[test]
fn a_failed_block_ends_the_launch_and_spoils_no_later_one() {
    let device = &Cpu::without_gl().unwrap();
    let (kernels, mut words) = (Kernels::load(device).unwrap(), device.array::<u32>(2).unwrap());
    let mut launch = |at| kernels.write_then_sync(Launch::grid([5], [32]), &mut words, at);
    assert_fails!(launch(2), Error::InvalidAccess { block: [1, 0, 0], .. }, "cooperative.cu:21", "`words`");
    launch(1).unwrap();
    assert_eq!(words.view().to_vec().unwrap(), [2, 1]);
}

fn attributes_depend_on_the_launch(device: &Auto) {
    let kernels = Kernels::load(device).unwrap();
    let of = |threads: Launch| kernels.attributes("rank_in_grid", threads).unwrap();
    let plain = of(Launch::from([640, 0]));
    let hungry = of(Launch::from(1).block([32]).shared_memory(60_000));
    assert_eq!((plain.block, plain.shared_bytes), ([16, 16, 1], 400));
    assert_eq!((hungry.block, hungry.shared_bytes), ([32, 1, 1], 60_400));
    if device.cuda().is_some() {
        assert!((4..=32).contains(&plain.registers.unwrap()), "{plain:?}");
        assert_eq!(plain.occupancy, Some(1.0));
        assert!(hungry.occupancy.unwrap() < 0.1 && hungry.resident_blocks < plain.resident_blocks, "{hungry:?}");
    } else {
        assert_eq!((plain.registers, plain.occupancy), (None, None));
    }
    assert_fails!(kernels.attributes("rank", 1), Error::InvalidArgument { .. }, "`rank`", "rank_in_grid");
    assert_fails!(kernels.attributes("fold", Launch::grid([1], [2000])), Error::LaunchLimit { .. });
}
