//! Fault injection for tests. It makes a chosen call of the real driver return an error, and counts the handles that
//! this thread has not released.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::error::sticky_error;

/// Each call that acquires a handle or memory, with the call that releases it.
const PAIRS: &[(&str, &str)] = &[
    ("cuStreamCreate", "cuStreamDestroy_v2"),
    ("cuEventCreate", "cuEventDestroy_v2"),
    ("cuMemAlloc_v2", "cuMemFree_v2"),
    ("cuMemHostAlloc", "cuMemFreeHost"),
    ("cuMemHostRegister_v2", "cuMemHostUnregister"),
    ("cuMemCreate", "cuMemRelease"),
    ("cuArray3DCreate_v2", "cuArrayDestroy"),
    ("cuMipmappedArrayCreate", "cuMipmappedArrayDestroy"),
    ("cuGraphInstantiateWithFlags", "cuGraphExecDestroy"),
    ("cuSurfObjectCreate", "cuSurfObjectDestroy"),
    ("cuTexObjectCreate", "cuTexObjectDestroy"),
    ("cuGraphicsGLRegisterBuffer", "cuGraphicsUnregisterResource"),
    ("cuGraphicsGLRegisterImage", "cuGraphicsUnregisterResource"),
];

/// The calls that still succeed after a real sticky error.
const CONTEXT_CALLS: [&str; 2] = ["cuCtxGetCurrent", "cuCtxSetCurrent"];

#[derive(Clone, Copy)]
struct Plan {
    /// How many more calls succeed before the failure.
    calls_left: usize,
    code: u32,
    /// The call that was made to fail, once that has happened.
    failed_call: Option<&'static str>,
}

thread_local! {
    static PLAN: Cell<Option<Plan>> = const { Cell::new(None) };
    static HELD: RefCell<BTreeMap<&'static str, isize>> = const { RefCell::new(BTreeMap::new()) };
}

/// Runs `work`, and makes this thread's driver call number `index` return `code`. If that is a sticky error, later
/// calls return it too. Also returns the name of the failed call, or `None` if `work` made too few calls.
pub fn failing<T>(index: usize, code: u32, work: impl FnOnce() -> T) -> (T, Option<&'static str>) {
    PLAN.set(Some(Plan { calls_left: index, code, failed_call: None }));
    let value = work();
    (value, PLAN.take().and_then(|plan| plan.failed_call))
}

/// How many handles and allocations this thread holds, by the name of the call that would release them.
pub fn held() -> BTreeMap<&'static str, isize> {
    HELD.with_borrow(|held| held.iter().filter(|&(_, &count)| count != 0).map(|(&call, &n)| (call, n)).collect())
}

fn planned_code(call: &'static str) -> Option<u32> {
    let plan = PLAN.get()?;
    match plan {
        Plan { failed_call: Some(_), code, .. } => {
            let still_fails = sticky_error(code).is_some() && !CONTEXT_CALLS.contains(&call);
            still_fails.then_some(code)
        }
        Plan { calls_left: 0, code, .. } => {
            PLAN.set(Some(Plan { failed_call: Some(call), ..plan }));
            Some(code)
        }
        Plan { calls_left, .. } => {
            PLAN.set(Some(Plan { calls_left: calls_left - 1, ..plan }));
            None
        }
    }
}

pub(super) fn intercept(call: &'static str, real: impl FnOnce() -> u32) -> u32 {
    let code = planned_code(call);
    let releases = PAIRS.iter().any(|&(_, release)| release == call);
    // After a real fault, no work is running and nothing is mapped or held. To leave the healthy driver in the same
    // state, waits and releases are really made even when they are to return an error.
    let is_made = code.is_none_or(|code| {
        let ends_a_mapping = call == "cuGraphicsUnmapResources" && sticky_error(code).is_some();
        releases || ends_a_mapping || call == "cuStreamEndCapture" || call.ends_with("Synchronize")
    });
    let status = is_made.then(real);
    if status == Some(0) {
        let acquired = PAIRS.iter().find(|&&(acquire, _)| acquire == call).map(|&(_, release)| (release, 1));
        if let Some((release, change)) = acquired.or(releases.then_some((call, -1))) {
            HELD.with_borrow_mut(|held| *held.entry(release).or_default() += change);
        }
    }
    code.or(status).unwrap_or_default()
}
