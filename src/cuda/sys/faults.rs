//! For tests: makes a chosen call of the real driver return an error, and counts what this thread has not released.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::error::lasting_failure;

/// The calls that acquire something, each with the call that releases it.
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

/// These go on working after a real fault.
const CONTEXT_CALLS: [&str; 2] = ["cuCtxGetCurrent", "cuCtxSetCurrent"];

#[derive(Clone, Copy)]
struct Plan {
    /// How many calls succeed first.
    spared: usize,
    code: u32,
    struck: Option<&'static str>,
}

thread_local! {
    static PLAN: Cell<Option<Plan>> = const { Cell::new(None) };
    static HELD: RefCell<BTreeMap<&'static str, isize>> = const { RefCell::new(BTreeMap::new()) };
}

/// Runs `work` with this thread's call number `index` returning `code`, as every later one does if that is a lasting
/// failure. Gives the name of the call, if there were that many.
pub fn failing<T>(index: usize, code: u32, work: impl FnOnce() -> T) -> (T, Option<&'static str>) {
    PLAN.set(Some(Plan { spared: index, code, struck: None }));
    let value = work();
    (value, PLAN.take().and_then(|plan| plan.struck))
}

/// How many things this thread holds, by the call that would release them.
pub fn held() -> BTreeMap<&'static str, isize> {
    HELD.with_borrow(|held| held.iter().filter(|&(_, &count)| count != 0).map(|(&call, &n)| (call, n)).collect())
}

fn planned_code(call: &'static str) -> Option<u32> {
    let plan = PLAN.get()?;
    match plan {
        Plan { struck: Some(_), code, .. } => {
            lasting_failure(code).and((!CONTEXT_CALLS.contains(&call)).then_some(code))
        }
        Plan { spared: 0, code, .. } => {
            PLAN.set(Some(Plan { struck: Some(call), ..plan }));
            Some(code)
        }
        Plan { spared, .. } => {
            PLAN.set(Some(Plan { spared: spared - 1, ..plan }));
            None
        }
    }
}

pub(super) fn intercept(call: &'static str, real: impl FnOnce() -> u32) -> u32 {
    let code = planned_code(call);
    let releases = PAIRS.iter().any(|&(_, release)| release == call);
    // After a real fault nothing is running and nothing is CUDA's any more. To leave the healthy driver in that state,
    // waits and releases are made even when they are to report an error.
    let made = code.is_none_or(|code| {
        let ends_a_mapping = call == "cuGraphicsUnmapResources" && lasting_failure(code).is_some();
        releases || ends_a_mapping || call == "cuStreamEndCapture" || call.ends_with("Synchronize")
    });
    let status = made.then(real);
    if status == Some(0) {
        let acquired = PAIRS.iter().find(|&&(acquire, _)| acquire == call).map(|&(_, release)| (release, 1));
        if let Some((release, change)) = acquired.or(releases.then_some((call, -1))) {
            HELD.with_borrow_mut(|held| *held.entry(release).or_default() += change);
        }
    }
    code.or(status).unwrap_or_default()
}
