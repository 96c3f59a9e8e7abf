//! Checks large kernels on the CPU: their results, the memory used to compile them, and the placement of their code.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use cugl::{Backend, Cpu, Launch};

use crate::builds::Build;
use crate::snippet::{Kernels, ptx, run_in, storing_x};

/// The bytes that a thread has allocated.
#[derive(Clone, Copy, Debug, Default)]
struct Usage {
    now: isize,
    peak: isize,
    total: isize,
}

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(Usage { now: 0, peak: 0, total: 0 }) };
}

struct Counting;

fn count(bytes: isize) {
    let Usage { now, peak, total } = USAGE.get();
    USAGE.set(Usage { now: now + bytes, peak: peak.max(now + bytes), total: total + bytes.max(0) });
}

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What follows each case of a `switch`.
#[derive(Clone, Copy, Debug)]
enum AfterCase {
    Break,
    FallThrough,
    /// The `switch` is in a loop of three iterations, as an interpreter's is.
    Continue,
}

/// Runs a `switch` on which the lanes diverge, checks its results, and returns what the launch allocated.
fn run_switch(cases: u32, after: AfterCase) -> Usage {
    let labels = Vec::from_iter((0..cases).map(|case| format!("CASE{case}"))).join(", ");
    let mut code = format!(
        ".reg .b32 left; mov.u32 left, 4; mul.lo.u32 x, t, 37; cases: .branchtargets {labels};
        AGAIN: sub.u32 left, left, 1; setp.eq.u32 p, left, 0; @p bra DONE; rem.u32 y, x, {cases}; brx.idx y, cases;"
    );
    let jump = match after {
        AfterCase::Break => "bra DONE;",
        AfterCase::FallThrough => "",
        AfterCase::Continue => "bra AGAIN;",
    };
    code.extend((0..cases).map(|case| format!("CASE{case}: mad.lo.u32 x, x, 3, {case}; {jump}\n")));

    let step = |x: u32, case| x.wrapping_mul(3).wrapping_add(case);
    let expected = (0..64).map(|thread| 37 * thread).map(|x| match after {
        AfterCase::Break => step(x, x % cases),
        AfterCase::FallThrough => (x % cases..cases).fold(x, step),
        AfterCase::Continue => (0..3).fold(x, |x, _| step(x, x % cases)),
    });
    let device = Cpu::without_gl().unwrap();
    USAGE.take();
    let words = run_in(Build::Checked, &device, "", &storing_x(&(code + "DONE:"))).unwrap();
    assert_eq!(words[..64], Vec::from_iter(expected), "{cases} cases, {after:?}");
    USAGE.get()
}

/// The bounds allow for `Vec`s that grow by doubling. Memory that is quadratic in the basic blocks would grow 100
/// times.
#[test]
fn ten_times_the_cases_take_about_ten_times_the_memory() {
    for after in [AfterCase::Break, AfterCase::FallThrough, AfterCase::Continue] {
        let [small, large] = [200, 2000].map(|cases| run_switch(cases, after));
        assert!(large.peak < 12 * small.peak && large.total < 15 * small.total, "{after:?}: {small:?}, {large:?}");
    }
}

/// Each thread reads and writes one word of an array of 16 MiB.
#[test]
fn the_sanitizers_memory_is_in_proportion_to_what_a_launch_touches() {
    let device = Cpu::without_gl().unwrap();
    let mut array = device.array::<u32>(1 << 22).unwrap();
    let (input, mut output) = array.view().split_at(256).unwrap();
    let code = "mad.wide.u32 at, i, 4, out; ld.global.u32 x, [at]; add.u32 x, x, 1; st.global.u32 [at], x;";
    let kernels: Kernels = Build::Checked.load(&device, &ptx("", code)).unwrap();
    let mut factor = |blocks: u32| {
        USAGE.take();
        unsafe { kernels.run(Launch::grid([blocks], [64]), &input, &mut output) }.unwrap();
        USAGE.get().peak as f64 / f64::from(256 * blocks)
    };
    // The first launch compiles the kernel.
    factor(1);
    for blocks in [1000, 10_000] {
        let factor = factor(blocks);
        assert!((4.0..4.8).contains(&factor), "{factor} bytes for each byte, in {blocks} blocks");
    }
}

/// Reserves memory to fill the gaps in the address space, so that a large kernel's code is mapped more than 2 GiB away
/// from the small functions that it calls.
#[test]
#[cfg(target_os = "linux")]
fn isolated_code_may_be_far_from_the_code_that_it_calls() {
    let name = "large::isolated_code_may_be_far_from_the_code_that_it_calls";
    crate::support::isolated::isolated(name, &[("MALLOC_ARENA_MAX", "1"), ("MALLOC_MMAP_THRESHOLD_", "16384")], || {
        let device = Cpu::without_gl().unwrap();
        let reserve = |count, bytes| Vec::from_iter((0..count).map(|_| Vec::<u8>::with_capacity(bytes)));
        let mut near = reserve(2000, 16 << 10);
        let far = reserve(2600, 1 << 20);
        // This leaves small gaps, and no large one, above the far reservations.
        let mut is_kept = false;
        near.retain(|_| {
            is_kept = !is_kept;
            is_kept
        });
        let code = "mad.wide.u32 at, t, 4, in; ld.global.u32 y, [at]; add.u32 x, x, y;".repeat(300);
        assert_eq!(crate::snippet::run_for_x(&device, "", &format!("mov.u32 x, 0; {code}")), [2100; 64]);
        std::hint::black_box((near, far));
    });
}
