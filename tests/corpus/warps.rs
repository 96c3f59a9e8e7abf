//! Checks how the CPU backend diverges and reconverges lanes, and runs threads that spin on each other.
//!
//! These kernels could hang a GPU. Never run them on one.

use cugl::{Cpu, Error};

use crate::builds::BOTH;
use crate::snippet::{run_for_x, run_in, storing_x};

/// `slot` is the address of `words[t]`, which starts as `t`.
const SETUP: &str = ".shared .b32 words[128]; .shared .b32 flag; .reg .b32 slot, count; .reg .pred q;
    mov.u32 slot, words; mad.lo.u32 slot, t, 4, slot; st.shared.u32 [slot], t; st.shared.u32 [slot+256], 0;
    st.shared.u32 [flag], 0; bar.sync 0;";

/// Runs `SETUP` and `code`, and returns each thread's `x`.
fn run(before: &str, code: &str) -> Vec<u32> {
    run_for_x(&Cpu::without_gl().unwrap(), before, &format!("{SETUP}\n{code}"))
}

/// `v[t] += v[t + distance]`, where `address` is that of `v[t]`.
fn add_from(space: &str, address: &str, distance: u32) -> String {
    format!(
        "ld.volatile{space}.u32 x, [{address}]; ld.volatile{space}.u32 y, [{address}+4*{distance}]; add.u32 x, x, y;
        st.volatile{space}.u32 [{address}], x;"
    )
}

/// The warp-synchronous sum of 40 words, in which only eight lanes take the first step.
#[test]
fn lanes_that_skip_a_branch_wait_for_those_that_take_it() {
    let in_global = "mad.wide.u32 at, t, 4, out; setp.ge.u32 p, i, 64; @p ret; st.global.u32 [at], t; bar.sync 0;";
    let generic = "cvt.u64.u32 at, slot; cvta.shared.u64 at, at;";
    for (space, address, setup) in [(".shared", "slot", ""), ("", "at", generic), (".global", "at", in_global)] {
        let [first, rest @ ..] = [32, 16, 8, 4, 2, 1].map(|distance| add_from(space, address, distance));
        let rest = rest.concat();
        let code = format!(
            "{setup} setp.ge.u32 p, t, 32; @p ret; setp.ge.u32 p, t, 8; @p bra ALL; {first}
            ALL: {rest} bar.warp.sync -1;"
        );
        assert_eq!(run("", &code)[0], 780, "{space}");
    }
}

/// Lane 0 adds to its word in each iteration, after all lanes have read it. The others skip to the next iteration.
#[test]
fn lanes_reconverge_at_the_end_of_each_iteration() {
    let code = "mov.u32 x, 0; mov.u32 count, 0; and.b32 y, t, 32; mov.u32 slot, words; mad.lo.u32 slot, y, 4, slot;
        and.b32 y, t, 31; setp.ne.u32 q, y, 0;
        AGAIN: ld.volatile.shared.u32 y, [slot]; add.u32 x, x, y; add.u32 y, y, 1; add.u32 count, count, 1;
        @q bra NEXT; st.volatile.shared.u32 [slot], y;
        NEXT: setp.lt.u32 p, count, 2000; @p bra AGAIN;";
    let sums = [0, 32].map(|first| [(first..first + 2000).sum::<u32>(); 32]);
    assert_eq!(run("", code), sums.concat());
}

/// Each lane increments its word `10 * t` times, and then reads the word of the opposite lane in its warp.
#[test]
fn lanes_that_leave_a_loop_wait_for_those_still_in_it() {
    let code = "mul.lo.u32 count, t, 10;
        AGAIN: setp.eq.u32 p, count, 0; @p bra DONE; ld.volatile.shared.u32 y, [slot]; add.u32 y, y, 1;
        st.volatile.shared.u32 [slot], y; sub.u32 count, count, 1; bra AGAIN;
        DONE: xor.b32 y, t, 31; mov.u32 slot, words; mad.lo.u32 slot, y, 4, slot; ld.volatile.shared.u32 x, [slot];";
    assert_eq!(run("", code), Vec::from_iter((0..64).map(|thread| 11 * (thread ^ 31))));
}

#[test]
fn all_lanes_are_active_after_a_divergent_call() {
    let functions = ".func inner() { ret; }
        .func (.param .b32 mask) active() { .reg .b32 m; call inner; activemask.b32 m; st.param.b32 [mask], m; ret; }";
    let call = "{ .param .b32 mask; call (mask), active; ld.param.b32 x, [mask]; }";
    let odd_lanes = format!("mov.u32 x, 0; and.b32 y, t, 1; setp.eq.u32 p, y, 0; @p bra ALL; {call} ALL:");
    assert_eq!(run(functions, &odd_lanes), [0, 0xaaaa_aaaa].repeat(32));
    for after in ["activemask.b32 x;", call] {
        assert_eq!(run(functions, &format!("{odd_lanes} {after}")), [u32::MAX; 64], "{after}");
    }
}

/// All other threads spin until the last one sets the flag. The store is placed before the spin loop, and then after
/// it.
#[test]
fn a_spin_lets_the_thread_that_ends_it_run() {
    let polls = [
        "membar.cta; ld.shared.u32 x, [flag];",
        "fence.acq_rel.gpu; ld.shared.u32 x, [flag];",
        "ld.volatile.shared.u32 x, [flag];",
        "ld.acquire.cta.shared.u32 x, [flag];",
        "atom.shared.or.b32 x, [flag], 0;",
        "activemask.b32 y; ld.shared.u32 x, [flag];",
    ];
    for poll in polls {
        let spin = format!("AGAIN: {poll} setp.eq.u32 q, x, 0; @q bra AGAIN;");
        let set = "mov.u32 x, 5; st.volatile.shared.u32 [flag], x;";
        for code in [format!("@!p bra AGAIN; {set} {spin}"), format!("@p bra SET; {spin} SET: {set}")] {
            let code = storing_x(&format!("{SETUP} setp.eq.u32 p, t, 63; {code}"));
            let [checked, unchecked] = BOTH.map(|build| run_in(build, &Cpu::without_gl().unwrap(), "", &code));
            assert_eq!(unchecked.unwrap()[..64], [5; 64], "{code}");
            // Old code polls with a plain load, which is a race.
            if poll.contains("ld.shared") {
                assert_fails!(checked, Error::DataRace { .. }, "`flag`");
            } else {
                assert_eq!(checked.unwrap()[..64], [5; 64], "{code}");
            }
        }
    }
}

/// The lane that has the lock is ahead of those in its warp that spin for it, and must not wait for them for ever.
#[test]
fn the_lanes_of_a_warp_take_a_lock_in_turn() {
    let by_exchange = "AGAIN: atom.shared.exch.b32 y, [flag], 1; setp.ne.u32 p, y, 0; @p bra AGAIN; mov.u32 count, 0;";
    let by_ticket = "AGAIN: ld.volatile.shared.u32 y, [flag]; setp.ne.u32 p, y, t; @p bra AGAIN; add.u32 count, t, 1;";
    for lock in [by_exchange, by_ticket] {
        let code = format!(
            "{lock} ld.volatile.shared.u32 x, [words]; add.u32 y, x, 1; st.volatile.shared.u32 [words], y;
            st.volatile.shared.u32 [flag], count;"
        );
        let mut turns = run("", &code);
        turns.sort();
        assert_eq!(turns, Vec::from_iter(0..64), "{lock}");
    }
}
