//! Keeps a replay on the CPU apart from the host's uses of its kernels' variables.
//!
//! A view of a variable borrows the kernels exclusively, so the compiler keeps it apart from launches. A replay does not
//! borrow them, and a view has no destructor to say when it ends. So a view counts as alive until the kernels are next
//! borrowed. A replay is refused if Rust code could be using that view meanwhile: on another thread, or through a slice.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use crate::error::{Error, Result};

#[derive(Default)]
struct State {
    /// The thread that has a view, if one may be alive.
    viewer: Option<ThreadId>,
    /// Whether a Rust slice was taken from that view.
    has_slice: bool,
    /// The number of replays in progress.
    replays: usize,
}

/// Who may be using the variables of one module.
#[derive(Default)]
pub(crate) struct VariableUses(Mutex<State>);

/// Counts as a replay in progress while it lives.
pub(crate) struct ReplayInProgress<'a>(&'a VariableUses);

impl VariableUses {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes that the kernels are borrowed, so that no view is alive.
    pub fn end_view(&self) {
        let mut state = self.state();
        state.viewer = None;
        state.has_slice = false;
    }

    /// Notes that this thread takes a view, and that any earlier one has ended.
    pub fn begin_view(&self) -> Result<()> {
        let mut state = self.state();
        if state.replays > 0 {
            let problem = "a kernel's variable was asked for while another thread replays a recording that uses it";
            return Err(Error::invalid(problem, "use the variables on the thread that replays"));
        }
        *state = State { viewer: Some(thread::current().id()), ..State::default() };
        Ok(())
    }

    pub fn note_slice(&self) {
        self.state().has_slice = true;
    }

    pub fn begin_replay(&self) -> Result<ReplayInProgress<'_>> {
        let mut state = self.state();
        if state.has_slice || state.viewer.is_some_and(|viewer| viewer != thread::current().id()) {
            let user = if state.has_slice { "a Rust slice" } else { "another thread" };
            let problem = format!("the recorded kernels have variables, and {user} may still be using one");
            return Err(Error::invalid(problem, "use the variables by copying, on the thread that replays"));
        }
        state.replays += 1;
        Ok(ReplayInProgress(self))
    }
}

impl Drop for ReplayInProgress<'_> {
    fn drop(&mut self) {
        self.0.state().replays -= 1;
    }
}
