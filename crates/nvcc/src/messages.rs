//! The messages of a compilation that failed. nvcc and NVRTC write them alike, so the build scripts use this file too.

/// Whether a line starts a warning or an error. The lines that quote the source or list templates are indented.
fn starts_warning(line: &str) -> Option<bool> {
    if line.starts_with(char::is_whitespace) {
        return None;
    }
    // The severity follows the place, as in `a.cu(3): warning #177-D: ...` or `a.cu:3:2: fatal error: ...`.
    line.split(':').map(str::trim).find_map(|part| match part.split([' ', '#']).collect::<Vec<_>>()[..] {
        ["warning" | "Warning" | "remark", ..] | [_, "warning"] => Some(true),
        ["error" | "Error", ..] | [_, "error" | "fatal", ..] => Some(false),
        _ => None,
    })
}

/// Leaves the warnings out, so that they do not bury the errors. It keeps them if it finds no error.
pub fn without_warnings(messages: &str) -> String {
    let mut kept = String::new();
    let mut warnings = 0;
    let mut has_error = false;
    let mut is_in_warning = false;
    // The preprocessor lists the files that include a header before its message.
    let mut include_stack = String::new();
    for line in messages.split_inclusive('\n') {
        if line.starts_with("In file included from") || !include_stack.is_empty() && line.starts_with(' ') {
            include_stack += line;
            continue;
        }
        if let Some(is_warning) = starts_warning(line) {
            is_in_warning = is_warning;
            warnings += usize::from(is_warning);
            has_error |= !is_warning;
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
