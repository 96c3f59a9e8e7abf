//! The host's threads, which kernels and algorithms share.

use std::sync::{LazyLock, Mutex, PoisonError};

use rayon::{Scope, ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// For work from outside any pool. In rayon's global one, it would wait behind the app's long jobs.
static POOL: LazyLock<Result<ThreadPool, ThreadPoolBuildError>> =
    LazyLock::new(|| ThreadPoolBuilder::new().thread_name(|index| format!("cugl kernels {index}")).build());

/// Runs `work` on this thread, with a scope in the thread's pool or else in cugl's, and the size of that. It has none if no
/// thread can be started.
pub fn with_helpers<'s>(work: impl FnOnce(Option<(&Scope<'s>, usize)>)) {
    match rayon::current_thread_index().is_none().then(|| POOL.as_ref()) {
        None => rayon::in_place_scope(|scope| work(Some((scope, rayon::current_num_threads())))),
        Some(Ok(pool)) => pool.in_place_scope(|scope| work(Some((scope, pool.current_num_threads())))),
        Some(Err(_)) => work(None),
    }
}

/// Gives each item to `work`, on as many threads as there are items and cores.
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
            (1..threads.min(count)).for_each(|_| scope.spawn(|_| drain()));
        }
        drain();
    });
}
