//! Shortens the log of a failed compilation. nvcc and NVRTC write their logs in the same format.

#[derive(Clone, Copy, PartialEq)]
enum Severity {
    Warning,
    Error,
}

/// Returns the severity of the message that `line` starts, or `None` if it starts no message.
fn severity(line: &str) -> Option<Severity> {
    // Indented lines continue a message: they quote the source or list template instantiations.
    if line.starts_with(char::is_whitespace) {
        return None;
    }
    // The severity follows the location, as in `a.cu(3): warning #177-D: ...` or `a.cu:3:2: fatal error: ...`.
    line.split(':').map(str::trim).find_map(|part| match part.split([' ', '#']).collect::<Vec<_>>()[..] {
        ["warning" | "Warning" | "remark", ..] | [_, "warning"] => Some(Severity::Warning),
        ["error" | "Error", ..] | [_, "error" | "fatal", ..] => Some(Severity::Error),
        _ => None,
    })
}

/// Replaces the warnings in a compiler's log with their count, so that they do not bury the errors.
///
/// A log in which no error is recognised is returned unchanged.
pub fn without_warnings(messages: &str) -> String {
    let mut kept = String::new();
    let mut warnings = 0;
    let mut has_error = false;
    let mut is_in_warning = false;
    // Before a message about a header, the preprocessor lists the files that include it. That list is kept or dropped
    // with the message.
    let mut include_stack = String::new();
    for line in messages.split_inclusive('\n') {
        if line.starts_with("In file included from") || !include_stack.is_empty() && line.starts_with(' ') {
            include_stack += line;
            continue;
        }
        if let Some(severity) = severity(line) {
            is_in_warning = severity == Severity::Warning;
            match severity {
                Severity::Warning => warnings += 1,
                Severity::Error => has_error = true,
            }
        }
        if !is_in_warning {
            kept += &include_stack;
            kept += line;
        }
        include_stack.clear();
    }
    if warnings == 0 || !has_error {
        return messages.into();
    }
    format!("{}\nWarnings left out until the errors are corrected: {warnings}.\n", kept.trim())
}
