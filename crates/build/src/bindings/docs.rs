//! Turns the user's C++ comments into Rust doc comments.
//!
//! The text is escaped, so that rustdoc neither warns about it nor runs any of it as a doctest.

use std::path::Path;

use cugl_nvcc::build_script::read_text;
use cugl_ptx::description::Location;

/// Returns a doc comment: the user's comment on the declaration at `location`, if any, and then `cpp` as code.
pub fn doc_comment(location: Option<&Location>, cpp: &str, indent: &str) -> String {
    let comment = location.and_then(comment_at).unwrap_or_default();
    let cpp = escape(&format!("`{}`", cpp.replace('`', "'")));
    let text = format!("{}\n\n{cpp}", comment.trim());
    text.trim().lines().map(|line| format!("{indent}/// {line}").trim_end().to_owned() + "\n").collect()
}

/// Escapes one line for Markdown, so that it has no link, tag, list, heading or code block. Code spans are kept.
pub fn escape(line: &str) -> String {
    // rustc rejects comments that contain Unicode's bidirectional controls.
    let is_control = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let line = line.replace(is_control, " ");
    let line = line.trim();
    let has_code_spans = line.matches('`').count().is_multiple_of(2) && !line.contains("``");
    // Punctuation at the start of the line, or after leading digits, could begin a heading or a list.
    let block_marker = line.find(|c: char| !c.is_ascii_digit());

    let mut text = String::new();
    let mut is_in_span = false;
    for (offset, c) in line.char_indices() {
        is_in_span ^= has_code_spans && c == '`';
        let is_markup = match c {
            '`' => !has_code_spans,
            _ if is_in_span => false,
            ':' => line[offset..].starts_with("://"),
            _ => "\\[]<>~*|&".contains(c) || Some(offset) == block_marker && c.is_ascii_punctuation(),
        };
        if is_markup {
            text.push('\\');
        }
        text.push(c);
    }
    text
}

/// Returns the escaped text of the comment above a declaration, or else of the comment after it on its line.
fn comment_at(location: &Location) -> Option<String> {
    let source = read_text(Path::new(&location.file)).ok()?;
    let lines: Vec<_> = source.lines().map(str::trim).collect();
    let index = location.line.checked_sub(1)?;
    let trailing = trailing_comment(lines.get(index)?);
    let comment = match comment_above(&lines[..index]) {
        [] => trailing.as_slice(),
        above => above,
    };
    let text = |line: &&str| escape(line.trim_end_matches("*/").trim_start_matches(['/', '*', '!', '<']));
    Some(comment.iter().map(text).collect::<Vec<_>>().join("\n"))
}

/// Returns the lines of the comment that ends just above a declaration, given all the lines before its name.
fn comment_above<'a>(mut lines: &'a [&'a str]) -> &'a [&'a str] {
    // A declaration may start on an earlier line than its name.
    while let [before @ .., last] = lines
        && ["template", "__global__", "extern"].iter().any(|word| last.starts_with(word))
        && !last.contains([';', '{', '}'])
    {
        lines = before;
    }
    if lines.last().is_some_and(|last| last.ends_with("*/"))
        && let Some(first) = lines.iter().rposition(|line| line.contains("/*"))
        && lines[first].starts_with("/*")
    {
        return &lines[first..];
    }
    let len = lines.iter().rev().take_while(|line| line.starts_with("//")).count();
    &lines[lines.len() - len..]
}

/// Returns the rest of `line` after its first `;`, if that is exactly one comment.
fn trailing_comment(line: &str) -> Option<&str> {
    let rest = line.split_once(';')?.1.trim();
    let is_one_block = rest.starts_with("/*") && rest.find("*/") == Some(rest.len() - 2);
    (rest.starts_with("//") || is_one_block).then_some(rest)
}
