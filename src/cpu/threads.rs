//! The thread pool on which the CPU backend runs kernels and algorithms.

use std::sync::{LazyLock, Mutex, PoisonError};

use rayon::{Scope, ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// The pool for work that is started outside any rayon pool. In rayon's global pool, that work would wait behind the
/// app's long jobs.
static POOL: LazyLock<Result<ThreadPool, ThreadPoolBuildError>> =
    LazyLock::new(|| ThreadPoolBuilder::new().thread_name(|index| format!("cugl kernels {index}")).build());

/// Runs `work` on this thread, and passes it a scope for spawning helpers and the number of threads in that scope's
/// pool.
///
/// The pool is the one that this thread belongs to, or else cugl's own. `work` receives `None` if no thread can be
/// started.
pub fn with_helpers<'s>(work: impl FnOnce(Option<(&Scope<'s>, usize)>)) {
    if rayon::current_thread_index().is_some() {
        return rayon::in_place_scope(|scope| work(Some((scope, rayon::current_num_threads()))));
    }
    match &*POOL {
        Ok(pool) => pool.in_place_scope(|scope| work(Some((scope, pool.current_num_threads())))),
        Err(_) => work(None),
    }
}

/// Calls `work` on each item, in parallel on this thread and the pool's.
pub fn for_each<I: ExactSizeIterator + Send>(items: I, work: impl Fn(I::Item) + Sync) {
    let count = items.len();
    if count <= 1 {
        return items.for_each(work);
    }
    let items = Mutex::new(items);
    let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || std::iter::from_fn(next).for_each(&work);
    with_helpers(|helpers| {
        if let Some((scope, threads)) = helpers {
            for _ in 1..threads.min(count) {
                scope.spawn(|_| drain());
            }
        }
        drain();
    });
}
