//! Lets the process exit while a viewer is open.
//!
//! `exit` runs the drivers' own handlers while other threads go on, and one that is inside a driver then crashes. So a
//! handler of ours comes first, waits for the viewers' threads to leave the drivers, and keeps them out.

use std::cell::Cell;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A thread may be waiting for a display that has stopped, or for a kernel that takes long.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

struct Gate {
    inside: usize,
    /// How many threads are waiting to go on with an exit, or have.
    holders: usize,
}

static GATE: Mutex<Gate> = Mutex::new(Gate { inside: 0, holders: 0 });
static CHANGED: Condvar = Condvar::new();

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static CALLER: Caller = const { Caller };
}

fn lock() -> MutexGuard<'static, Gate> {
    GATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work`, which uses the drivers, unless the process is exiting: then it never returns.
pub(super) fn in_drivers<T>(work: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            IS_INSIDE.set(false);
            lock().inside -= 1;
            CHANGED.notify_all();
        }
    }
    CHANGED.wait_while(lock(), |gate| gate.holders > 0).unwrap_or_else(PoisonError::into_inner).inside += 1;
    IS_INSIDE.set(true);
    let _leave = Leave;
    work()
}

extern "C" fn hold() {
    let mut gate = lock();
    gate.holders += 1;
    // Xlib exits from inside a call when its server is gone.
    drop(CHANGED.wait_timeout_while(gate, LONGEST_WAIT, |gate| gate.inside > usize::from(IS_INSIDE.get())));
}

/// Makes [`hold`] run before the handlers that there are so far. Windows ends the other threads before any.
fn register() {
    #[cfg(unix)]
    // SAFETY: the handler may run on any thread, any number of times.
    unsafe {
        libc::atexit(hold)
    };
}

/// A driver adds handlers as it first does each thing. `exit` drops its own thread's locals before it runs any, which is
/// the last chance to come before them all.
struct Caller;

impl Drop for Caller {
    fn drop(&mut self) {
        if cfg!(unix) {
            hold();
            register();
            // This may be only the end of a thread.
            lock().holders -= 1;
            CHANGED.notify_all();
        }
    }
}

/// Notes that this thread uses a viewer, and so is likely to be the one that exits.
pub(super) fn note_caller() {
    _ = CALLER.try_with(|_| ());
}

/// Called once a viewer's drivers are loaded.
pub(super) fn note_open() {
    register();
    note_caller();
}
