//! Wraps a few lines of PTX in a kernel, and runs it.

use cugl::{Backend, Launch};

use crate::HEADER;
use crate::builds::{BOTH, Build};

cugl::kernels! {
    pub struct Kernels {
        fn run(from: *const u32, to: *mut u32);
    }
}

/// Builds a module with `before` at module scope and `code` in its kernel. In `code`, `in` and `out` are the two
/// pointer arguments, `t` is the thread's index in its block, and `i` is its index in the grid. `p`, `x`, `y` and `at`
/// are free registers.
pub fn ptx(before: &str, code: &str) -> String {
    format!(
        "{HEADER}{before}\n.entry run(.param .u64 from, .param .u64 to) {{ .reg .pred p; .reg .b32 t, i, x, y; \
        .reg .b64 in, out, at;
        ld.param.u64 in, [from]; ld.param.u64 out, [to]; mov.u32 t, %tid.x; mov.u32 i, %ctaid.x; \
        mad.lo.u32 i, i, 64, t;\n{code} }}"
    )
}

/// Runs two blocks of 64 threads, and returns the 100 words at `out`. Both arguments are views in the middle of a
/// larger array of sevens, and the rest of that array must stay unchanged.
pub fn run_in(build: Build, device: &impl Backend, before: &str, code: &str) -> cugl::Result<Vec<u32>> {
    let mut array = device.array::<u32>(1000)?;
    array.view().fill(7)?;
    let (from, rest) = array.view().slice(200..)?.split_at(100)?;
    let launch = Launch::grid([2], [64]).shared_memory(64);
    let kernels: Kernels = build.load(device, &ptx(before, code))?;
    let outcome = unsafe { kernels.run(launch, &from, &mut rest.slice(300..400)?) };
    let words = array.view().to_vec()?;
    assert!(words[..600].iter().chain(&words[700..]).all(|&word| word == 7), "{code}");
    outcome.map(|()| words[600..700].into())
}

/// Like [`run_in`], for code whose outcome is the same in both builds.
pub fn run(device: &impl Backend, before: &str, code: &str) -> cugl::Result<Vec<u32>> {
    let [checked, unchecked] = BOTH.map(|build| run_in(build, device, before, code));
    // Which of two blocks faults first may vary in an unchecked build.
    let kind = |outcome: &cugl::Result<Vec<u32>>| outcome.clone().map_err(|error| std::mem::discriminant(&error));
    assert_eq!(kind(&checked), kind(&unchecked), "{checked:?}, {unchecked:?}:\n{code}");
    checked
}

/// Adds a store of `x` to code, for each thread of the first block.
pub fn storing_x(code: &str) -> String {
    format!("{code}\nsetp.lt.u32 p, i, 64; mad.wide.u32 at, t, 4, out; @p st.global.u32 [at], x;")
}

/// Like [`run`], for code that leaves its result in `x`. Returns the result of each thread in the first block.
pub fn run_for_x(device: &impl Backend, before: &str, code: &str) -> Vec<u32> {
    run(device, before, &storing_x(code)).unwrap_or_else(|error| panic!("{error}"))[..64].into()
}
