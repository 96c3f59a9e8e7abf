//! Prepares kernels that call `this_grid().sync()`.
//!
//! Such a kernel counts the blocks that have arrived in a *workspace* of eight bytes, whose address the driver passes in
//! `%envreg1` and `%envreg2`. A block that a guard stops never arrives, which would leave a wrong count there for later
//! launches. So a module gets a workspace of its own, as an ordinary variable. The guards and the CPU check it as they
//! do any other, and cugl zeroes it before each launch.

use std::borrow::Cow;

use crate::{Function, Ptx, Reader};

/// The name of the variable that is a module's workspace.
pub const WORKSPACE: &str = "cugl_grid_workspace";

/// Returns the PTX with a workspace of its own, if it uses the driver's. Every line keeps its number.
pub fn with_workspace(text: &str) -> Cow<'_, str> {
    let rewritten = text.contains("%envreg").then(|| rewrite(text)).flatten();
    rewritten.map_or(Cow::Borrowed(text), Cow::Owned)
}

/// Returns `None` if nothing reads the workspace's address, or if the text is malformed.
fn rewrite(text: &str) -> Option<String> {
    let mut reader = Reader::new(text);
    let mut output = String::new();
    let mut copied = 0;
    let mut is_used = false;
    while let Some(token) = reader.token().ok()? {
        let start = reader.offset() - token.len();
        let mut ahead = reader;
        let mut next = || ahead.token().ok().flatten().unwrap_or_default();
        let replacement = match token {
            ".address_size" => format!("{token} {} .visible .global .align 8 .b32 {WORKSPACE}[2];", next()),
            "mov.u32" | "mov.b32" => {
                let halves = match [next(), next(), next(), next()] {
                    [upper, ",", "%envreg1", ";"] => format!("%cugl_half, {upper}"),
                    [lower, ",", "%envreg2", ";"] => format!("{lower}, %cugl_half"),
                    _ => continue,
                };
                is_used = true;
                format!(
                    "{{ .reg .b64 %cugl_address; .reg .b32 %cugl_half; cvta.global.u64 %cugl_address, {WORKSPACE}; \
                     mov.b64 {{{halves}}}, %cugl_address; }}"
                )
            }
            _ => continue,
        };
        reader = ahead;
        output.extend([&text[copied..start], &replacement]);
        copied = reader.offset();
    }
    is_used.then(|| output + &text[copied..])
}

/// Whether a kernel uses the module's workspace, and so needs a cooperative launch.
pub fn syncs_grid<'a>(ptx: &Ptx<'a>, entry: &Function<'a>) -> bool {
    ptx.variable_named(WORKSPACE).is_some() && ptx.reachable_variables(entry).contains(WORKSPACE)
}
