//! Turns C++ comments into doc comments that are nothing but text.

use std::path::Path;

use cugl_nvcc::folder::read_text;
use cugl_ptx::description::Place;

/// One line as Markdown, with no link, tag, list, heading or code block. Spans in backticks stay.
pub fn escaped(line: &str) -> String {
    // rustc refuses the characters that turn text around.
    let is_plain = |c: char| !c.is_control() && !matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let line: String = line.chars().map(|c| if is_plain(c) { c } else { ' ' }).collect();
    let line = line.trim();
    let has_spans = line.matches('`').count().is_multiple_of(2) && !line.contains("``");
    let (mut text, mut in_span, marker) = (String::new(), false, line.find(|c: char| !c.is_ascii_digit()));
    for (at, c) in line.char_indices() {
        in_span ^= has_spans && c == '`';
        let is_markup = match c {
            '`' => !has_spans,
            _ if in_span => false,
            ':' => line[at..].starts_with("://"),
            _ => "\\[]<>~*|&".contains(c) || Some(at) == marker && c.is_ascii_punctuation(),
        };
        text.extend(is_markup.then_some('\\').into_iter().chain([c]));
    }
    text
}

/// The comment that ends just above a declaration, or else the one after it on its line.
fn comment(lines: &[&str], at: usize) -> Vec<String> {
    let is_start = |line: &&&str| ["template", "__global__", "extern"].iter().any(|word| line.starts_with(word));
    let start = lines[..at].iter().rev().take_while(|line| is_start(line) && !line.contains([';', '{', '}'])).count();
    let above = &lines[..at - start];
    let block = above.iter().rposition(|line| line.contains("/*")).filter(|&first| above[first].starts_with("/*"));
    let own = match (above.last(), block) {
        (Some(last), Some(first)) if last.ends_with("*/") => &above[first..],
        _ => &above[above.len() - above.iter().rev().take_while(|line| line.starts_with("//")).count()..],
    };
    let after = lines[at].split_once(';').map(|(_, rest)| rest.trim());
    let after = after
        .filter(|rest| rest.starts_with("//") || rest.starts_with("/*") && rest.find("*/") == Some(rest.len() - 2));
    let own = if own.is_empty() { after.as_slice() } else { own };
    own.iter().map(|line| escaped(line.trim_end_matches("*/").trim_start_matches(['/', '*', '!', '<']))).collect()
}

/// The user's comment on what is declared at a place, and then how C++ names it.
pub fn of(place: Option<&Place>, in_cpp: &str, indent: &str) -> String {
    let text = place.and_then(|place| read_text(Path::new(&place.file)).ok()).unwrap_or_default();
    let lines = Vec::from_iter(text.lines().map(str::trim));
    let at = place.and_then(|place| place.line.checked_sub(1)).filter(|&at| at < lines.len());
    let comment = at.map(|at| comment(&lines, at)).unwrap_or_default().join("\n");
    let text = format!("{}\n\n{}", comment.trim(), escaped(&format!("`{}`", in_cpp.replace('`', "'"))));
    text.trim().lines().map(|line| format!("{indent}/// {line}").trim_end().to_owned() + "\n").collect()
}
