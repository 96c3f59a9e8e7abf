//! Lets the process exit while a viewer is open.
//!
//! `exit` runs the drivers' `atexit` handlers while other threads are still running, and a thread that is inside a
//! driver then crashes. So cugl registers a handler that runs before theirs. It waits for the render threads to leave
//! the drivers, and keeps them from entering again.

use std::cell::Cell;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How long an exit waits. A render thread may be stuck on a display that has stopped, or behind a long kernel.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// Controls the render threads' entry into the drivers.
struct Gate {
    /// The number of threads that are inside [`in_drivers`].
    inside: usize,
    /// The number of calls of [`close_gate`] that have not been undone. No thread enters unless it is zero.
    holders: usize,
}

static GATE: Mutex<Gate> = Mutex::new(Gate { inside: 0, holders: 0 });
static CHANGED: Condvar = Condvar::new();

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static EXIT_HOOK: ExitHook = const { ExitHook };
}

fn lock() -> MutexGuard<'static, Gate> {
    GATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work`, which uses the GL or CUDA driver. If the process is exiting, this blocks forever instead.
pub(super) fn in_drivers<T>(work: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            IS_INSIDE.set(false);
            lock().inside -= 1;
            CHANGED.notify_all();
        }
    }
    let mut gate = CHANGED.wait_while(lock(), |gate| gate.holders > 0).unwrap_or_else(PoisonError::into_inner);
    gate.inside += 1;
    drop(gate);
    IS_INSIDE.set(true);
    let _leave = Leave;
    work()
}

/// Keeps threads from entering the drivers, and waits for those that are inside to leave.
extern "C" fn close_gate() {
    let mut gate = lock();
    gate.holders += 1;
    // This thread may be inside itself, because Xlib calls `exit` when it loses its server.
    drop(CHANGED.wait_timeout_while(gate, MAX_WAIT, |gate| gate.inside > usize::from(IS_INSIDE.get())));
}

/// Makes [`close_gate`] run before all the `atexit` handlers registered so far. Windows needs no handler, because it
/// ends the other threads before it runs any.
fn register() {
    #[cfg(unix)]
    // SAFETY: the handler is safe to run on any thread, any number of times.
    unsafe {
        libc::atexit(close_gate)
    };
}

/// A thread-local whose destructor registers the handler once more.
///
/// A driver registers more handlers as each of its features is first used, and later handlers run first. `exit` drops
/// its own thread's locals before it runs any handler, so that is the last chance to get ahead of them all.
struct ExitHook;

impl Drop for ExitHook {
    fn drop(&mut self) {
        if cfg!(unix) {
            close_gate();
            register();
            // Only this thread may be ending, and not the process, so the gate opens again.
            lock().holders -= 1;
            CHANGED.notify_all();
        }
    }
}

/// Notes that this thread uses a viewer, and so is likely to be the one that calls `exit`.
pub(super) fn note_caller() {
    _ = EXIT_HOOK.try_with(|_| ());
}

/// Registers the handler. Call it after a new viewer has loaded its drivers.
pub(super) fn note_open() {
    register();
    note_caller();
}
