//! Keeps a replay apart from the host's uses of its kernels' variables.
//!
//! A view of a variable borrows the kernels exclusively, so the compiler keeps it apart from launches. A replay does not
//! borrow them, and a view has no destructor to say when it ends. So a view counts as alive until the kernels are next
//! borrowed. A replay is refused if Rust code could be using that view meanwhile: on another thread, or through a slice.
//! On the CPU that would be a data race. On a GPU, a constant could change between a guard and the access that it checks.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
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
pub(crate) struct VariableUses {
    state: Mutex<State>,
    /// Whether the state has a viewer. It lets most launches skip the lock.
    has_viewer: AtomicBool,
}

/// Counts as a replay in progress while it lives.
pub(crate) struct ReplayInProgress<'a>(&'a [Arc<VariableUses>]);

impl VariableUses {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes that the kernels are borrowed, so that no view is alive.
    #[inline]
    pub fn end_view(&self) {
        if self.may_have_view() {
            let mut state = self.state();
            *state = State { replays: state.replays, ..State::default() };
            self.has_viewer.store(false, Relaxed);
        }
    }

    #[inline]
    pub fn may_have_view(&self) -> bool {
        self.has_viewer.load(Relaxed)
    }

    /// Notes that this thread takes a view, and that any earlier one has ended.
    pub fn begin_view(&self) -> Result<()> {
        let mut state = self.state();
        if state.replays > 0 {
            let problem = "a kernel's variable was asked for while another thread replays a recording that uses it";
            return Err(Error::invalid(problem, "use the variables on the thread that replays"));
        }
        *state = State { viewer: Some(thread::current().id()), ..State::default() };
        self.has_viewer.store(true, Relaxed);
        Ok(())
    }

    pub fn note_slice(&self) {
        self.state().has_slice = true;
    }

    fn begin_replay(&self) -> Result<()> {
        let mut state = self.state();
        if state.has_slice || state.viewer.is_some_and(|viewer| viewer != thread::current().id()) {
            let user = if state.has_slice { "a Rust slice" } else { "another thread" };
            let problem = format!("the recorded kernels have variables, and {user} may still be using one");
            return Err(Error::invalid(problem, "use the variables by copying, on the thread that replays"));
        }
        state.replays += 1;
        Ok(())
    }
}

impl<'a> ReplayInProgress<'a> {
    /// Begins a replay of kernels from these modules.
    pub fn begin(modules: &'a [Arc<VariableUses>]) -> Result<Self> {
        let mut begun = Self(&[]);
        for (index, uses) in modules.iter().enumerate() {
            uses.begin_replay()?;
            begun.0 = &modules[..=index];
        }
        Ok(begun)
    }
}

impl Drop for ReplayInProgress<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|uses| uses.state().replays -= 1);
    }
}
