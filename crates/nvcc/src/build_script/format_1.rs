//! Upgrades checked-in PTX of format 1, which release 0.1 wrote.
//!
//! In that PTX, `cugl::index()` and `cugl::threads()` count along the x axis only, whereas `<cugl.cuh>` defines them
//! over all three axes. So a kernel that reads no other axis is rewritten to see the whole launch as one row, which
//! changes nothing in a 1-D launch. A kernel that does read y or z is left alone, and its `index()` stays its column.

/// The special registers behind `threadIdx`, `blockIdx`, `blockDim` and `gridDim`.
const REGISTERS: [&str; 4] = ["%tid", "%ctaid", "%ntid", "%nctaid"];

/// Whether CUDA source may call `cugl::index()` or `cugl::threads()`.
pub(super) fn is_affected(source: &str) -> bool {
    source.contains("index()") || source.replace("__syncthreads", "").contains("threads()")
}

pub(super) fn migrate(ptx: &str) -> String {
    let is_kernel = |code: &str| code.contains(".entry");
    let functions = || ptx.split_inclusive("\n}");
    // Device functions are not rewritten. If one reads the registers, a kernel that may call it must agree with it.
    let callees_read_axes = functions().any(|code| !is_kernel(code) && reads_axes(code, &["x", "y", "z"]));

    let mut migrated = String::new();
    for code in functions() {
        if !is_kernel(code) || reads_axes(code, &["y", "z"]) || (callees_read_axes && code.contains("call")) {
            migrated += code;
            continue;
        }
        for line in code.split_inclusive('\n') {
            migrated += linearize(line).as_deref().unwrap_or(line);
        }
    }
    migrated
}

fn reads_axes(code: &str, axes: &[&str]) -> bool {
    REGISTERS.iter().any(|register| axes.iter().any(|axis| code.contains(&format!("{register}.{axis}"))))
}

/// If `line` reads the x of one of the [`REGISTERS`], returns one line that computes the value over all three axes.
///
/// For a size, that is the product of the axes. For an index, it is the linear index.
fn linearize(line: &str) -> Option<String> {
    let (to, from) = line.trim().strip_prefix("mov.u32")?.strip_suffix(".x;")?.split_once(',')?;
    let to = to.trim();
    let from = REGISTERS.into_iter().find(|&register| register == from.trim())?;
    let is_size = from.starts_with("%n");
    let step = |axis| {
        if is_size {
            format!("mov.u32 side, {from}.{axis}; mul.lo.u32 {to}, {to}, side;")
        } else {
            let size = from.replace('%', "%n");
            format!("mov.u32 side, {size}.{axis}; mov.u32 place, {from}.{axis}; mad.lo.u32 {to}, {to}, side, place;")
        }
    };
    Some(format!("\t{{ .reg .u32 side, place; mov.u32 {to}, {from}.z; {} {} }}\n", step("y"), step("x")))
}
