//! Turns each [`Effect`] of the IR into a closure that does it for one thread.

use std::sync::LazyLock;
use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use cugl_ptx::fault;

use super::atomic::Atomic;
use super::mbarrier;
use super::memory::Thread;
use super::printf::printf;
use crate::error::Fault;
use crate::ir::{Clock, Effect, PREDICATE, TrapReason};

/// Takes the thread and a statement's sources, and writes the statement's results.
pub type EffectClosure = Box<dyn Fn(&Thread, &[u64], &mut [u64]) -> Result<(), Fault> + Send + Sync>;

/// Builds the closure for an effect. This happens when a kernel is compiled, so that running it decodes nothing.
pub fn effect_closure(effect: Effect) -> EffectClosure {
    match effect {
        Effect::Atomic(op, access) => {
            let atomic = Atomic::new(op, &access);
            Box::new(move |thread, sources, results| atomic.apply(thread, &access, sources, results))
        }
        Effect::Fence(_) => Box::new(|_, _, _| {
            fence(Ordering::SeqCst);
            Ok(())
        }),
        Effect::LoadPrefix(access) => Box::new(move |thread, sources, results| {
            thread.load_prefix(&access, sources[0], sources[1] as usize, results)
        }),
        Effect::Mbarrier(op, access) => {
            with_one_result(move |thread, sources| mbarrier::apply(op, thread, &access, sources[0], sources[1]))
        }
        Effect::MbarrierPendingCount => with_one_result(|_, sources| Ok(mbarrier::pending_count(sources[0]))),
        Effect::IsInSpace(space) => {
            with_one_result(move |thread, sources| Ok(PREDICATE.extend((thread.space_of(sources[0]) == space).into())))
        }
        Effect::ImageSize(axis) => {
            with_one_result(move |thread, sources| Ok(thread.image(sources[0])?.size[axis].into()))
        }
        Effect::Clock(clock) => with_one_result(move |_, _| Ok(read_clock(clock))),
        Effect::Printf { long_bytes } => {
            with_one_result(move |thread, sources| printf(thread, long_bytes, sources[0], sources[1]))
        }
        Effect::AssertFail => {
            Box::new(|thread, sources, _| Err(Fault::Trap(fault::assertion(&thread.read_c_string(sources[0])?))))
        }
        Effect::BadIndex => {
            Box::new(|_, sources, _| Err(Fault::BadIndex { index: sources[0] as i64, len: sources[1] }))
        }
        Effect::Trap(reason) => {
            let problem = match reason {
                TrapReason::Instruction => fault::TRAP,
                TrapReason::BranchIndex => fault::BRANCH_INDEX,
            };
            Box::new(move |_, _, _| Err(Fault::Trap(problem.into())))
        }
    }
}

fn with_one_result(result: impl Fn(&Thread, &[u64]) -> Result<u64, Fault> + Send + Sync + 'static) -> EffectClosure {
    Box::new(move |thread, sources, results| {
        results[0] = result(thread, sources)?;
        Ok(())
    })
}

/// The clocks start when one is first read, and count cycles at 2 GHz.
fn read_clock(clock: Clock) -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let nanoseconds = START.elapsed().as_nanos() as u64;
    match clock {
        Clock::Cycles => 2 * nanoseconds,
        Clock::CyclesHigh => nanoseconds >> 31,
        Clock::Nanoseconds => nanoseconds,
        Clock::NanosecondsHigh => nanoseconds >> 32,
    }
}
