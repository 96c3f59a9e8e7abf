//! Brings checked-in PTX of format 1 up to date.
//!
//! Its `cugl::index()` and `threads()` count along x alone. A kernel that looks at no other axis is given the whole launch
//! as if that were one row, which changes nothing in a 1-D launch. One that does look keeps `index()` as its column.

const REGISTERS: [&str; 4] = ["%tid", "%ctaid", "%ntid", "%nctaid"];

pub fn is_affected(source: &str) -> bool {
    source.contains("index()") || source.replace("__syncthreads", "").contains("threads()")
}

fn reads(code: &str, axes: &[&str]) -> bool {
    REGISTERS.iter().any(|register| axes.iter().any(|axis| code.contains(&format!("{register}.{axis}"))))
}

/// The code that replaces a line which reads one of the registers' x.
fn over_all_axes(line: &str) -> Option<String> {
    let (to, from) = line.trim().strip_prefix("mov.u32")?.strip_suffix(".x;")?.split_once(',')?;
    let (to, from) = (to.trim(), REGISTERS.into_iter().find(|&register| register == from.trim())?);
    let step = |axis| match from.strip_prefix("%n") {
        Some(_) => format!("mov.u32 side, {from}.{axis}; mul.lo.u32 {to}, {to}, side;"),
        None => format!(
            "mov.u32 side, %n{}.{axis}; mov.u32 place, {from}.{axis}; mad.lo.u32 {to}, {to}, side, place;",
            &from[1..]
        ),
    };
    Some(format!("\t{{ .reg .u32 side, place; mov.u32 {to}, {from}.z; {} {} }}\n", step("y"), step("x")))
}

pub fn migrate(ptx: &str) -> String {
    let functions = || ptx.split_inclusive("\n}");
    let callees_look = functions().any(|code| !code.contains(".entry") && reads(code, &["x", "y", "z"]));
    let migrate = |code: &str| {
        if !code.contains(".entry") || reads(code, &["y", "z"]) || (callees_look && code.contains("call")) {
            return code.to_owned();
        }
        code.split_inclusive('\n').map(|line| over_all_axes(line).unwrap_or_else(|| line.into())).collect()
    };
    functions().map(migrate).collect()
}
