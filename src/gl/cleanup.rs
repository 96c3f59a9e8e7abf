//! Deferred cleanup of GL objects.
//!
//! A resource can be dropped while no context of its share group is current, and its GL objects cannot be deleted then.
//! The deletion is kept on the [`Context`], and runs when that is next entered. If the `Context` is dropped first, its
//! cleanups become *orphans*: they stay on the thread until it enters another `Context` of the same group.

use std::cell::{Cell, RefCell};

use super::share_group::Marker;
use super::{Context, CurrentContext};
use crate::error::Result;

/// Frees something that can be freed only while a context of its share group is current.
type Cleanup = Box<dyn FnOnce(CurrentContext<'_>) -> Result<()>>;

/// When to run a cleanup that needs the GL context.
#[derive(Clone, Copy)]
pub(crate) enum Release<'a> {
    /// At once, in this context.
    Now(CurrentContext<'a>),
    /// When this context is next entered.
    Later(&'a Context),
}

impl Release<'_> {
    /// Runs `cleanup` or defers it. The error of a deferred cleanup is logged when it runs.
    pub fn run(self, cleanup: impl FnOnce(CurrentContext<'_>) -> Result<()> + 'static) -> Result<()> {
        match self {
            Self::Now(gl) => cleanup(gl),
            Self::Later(context) => {
                context.cleanups.push(cleanup);
                Ok(())
            }
        }
    }
}

/// The cleanups that were still waiting when their [`Context`] was dropped.
struct Orphans {
    /// The position of this entry among all that the thread has made, counted from 1.
    number: u64,
    group: Marker,
    cleanups: Vec<Cleanup>,
}

thread_local! {
    static ORPHANS: RefCell<Vec<Orphans>> = const { RefCell::new(Vec::new()) };
    /// The `number` of the thread's newest [`Orphans`].
    static LAST_NUMBER: Cell<u64> = const { Cell::new(0) };
}

/// The cleanups that wait for one [`Context`].
#[derive(Default)]
pub(super) struct Cleanups {
    waiting: RefCell<Vec<Cleanup>>,
    /// The number of the newest [`Orphans`] that this context has examined. Any older ones that remain belong to other
    /// share groups, so the context never has to examine them again.
    last_seen: Cell<u64>,
}

impl Cleanups {
    pub fn push(&self, cleanup: impl FnOnce(CurrentContext<'_>) -> Result<()> + 'static) {
        self.waiting.borrow_mut().push(Box::new(cleanup));
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.borrow().is_empty()
    }

    /// Leaves the cleanups to the next [`Context`] of the share group that this thread enters.
    pub fn orphan(&self, group: Marker) {
        let number = LAST_NUMBER.get() + 1;
        LAST_NUMBER.set(number);
        let orphans = Orphans { number, group, cleanups: self.waiting.take() };
        // This fails only while the thread is ending, when no call can follow.
        _ = ORPHANS.try_with(|all| all.borrow_mut().push(orphans));
    }
}

impl CurrentContext<'_> {
    /// Runs the cleanups that wait for this share group.
    pub(super) fn clean_up(self) {
        if self.cleanups.last_seen.get() != LAST_NUMBER.get() {
            self.adopt_orphans();
        }
        if self.cleanups.is_empty() {
            return;
        }
        for cleanup in self.cleanups.waiting.take() {
            if let Err(error) = cleanup(self) {
                error.log("releasing a resource that was dropped earlier");
            }
        }
    }

    /// Moves the thread's orphans that belong to this share group into this context's list.
    fn adopt_orphans(self) {
        let last_seen = self.cleanups.last_seen.replace(LAST_NUMBER.get());
        let is_ours = |orphans: &mut Orphans| {
            // SAFETY: the context is current.
            orphans.number > last_seen && unsafe { orphans.group.is_in_current_group(&self.api) }
        };
        _ = ORPHANS.try_with(|all| {
            for orphans in all.borrow_mut().extract_if(.., is_ours) {
                self.cleanups.waiting.borrow_mut().extend(orphans.cleanups);
            }
        });
    }
}
