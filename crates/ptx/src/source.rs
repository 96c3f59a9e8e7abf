//! Finds the line of CUDA source that an instruction was compiled from, in the directives that `-lineinfo` writes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use crate::code::Statement;
use crate::{Ptx, Reader, Result, line_at, read};

/// A line of CUDA source, or of the PTX itself if that has no line information.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// The source file, or `None` for the PTX.
    pub file: Option<String>,
    /// The line, counted from 1.
    pub line: usize,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "{file}:{}", self.line),
            None => write!(f, "PTX line {}", self.line),
        }
    }
}

/// A position in the source, as `.loc` gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// The number that a `.file` directive gives the file.
    pub file: u32,
    /// The line, counted from 1. It is 0 for code that the compiler added.
    pub line: u32,
    /// The column.
    pub column: u32,
}

impl<'a> Reader<'a> {
    /// Parses what follows `.loc`: a position, and that of the call if the code there was inlined.
    pub(crate) fn location(&mut self) -> Result<Statement<'a>> {
        let position = self.position()?;
        let mut inlined_at = None;
        while self.accept(",")? {
            if self.next()? == "inlined_at" {
                inlined_at = Some(self.position()?);
            } else {
                let _function_name = self.next()?;
                self.offset_after_name()?;
            }
        }
        Ok(Statement::Location(position, inlined_at))
    }

    fn position(&mut self) -> Result<Position> {
        Ok(Position { file: self.number()?, line: self.number()?, column: self.number()? })
    }
}

/// Whether a file belongs to cugl, the toolkit or the system. cugl-build puts the names of those in angle brackets.
pub(crate) fn is_library(file: &str) -> bool {
    let file = file.replace('\\', "/");
    let is_absolute = file.starts_with('/') || file.get(1..2) == Some(":");
    let is_installed = ["/usr/", "/targets/", "/cuda", "/CUDA/", "/nvidia/"].iter().any(|folder| file.contains(folder));
    let is_cugls = file.ends_with("cugl.cuh") || file.ends_with("cugl_math.cuh");
    file.starts_with('<') || is_cugls || (is_absolute && is_installed && file.contains("/include/"))
}

/// Follows a function's `.loc` directives, and finds the user's own position for each.
#[derive(Default)]
pub(crate) struct UserPositions(HashMap<Position, Position>);

impl UserPositions {
    /// Returns the innermost position in the user's files, among a `.loc`'s own and those of the calls that were inlined
    /// to get there. Returns `None` for any other statement, and for code that the compiler added.
    pub fn resolve(&mut self, statement: &Statement, is_users: impl Fn(u32) -> bool) -> Option<Position> {
        let &Statement::Location(position @ Position { line: 1.., .. }, inlined_at) = statement else { return None };
        let caller = inlined_at.filter(|_| !is_users(position.file));
        let user = caller.map_or(position, |caller| self.0.get(&caller).copied().unwrap_or(caller));
        self.0.insert(position, user);
        Some(user)
    }
}

/// Decodes the escapes in a file's name. nvcc writes each byte that is not ASCII in octal.
pub(crate) fn unescape(name: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = name.as_bytes();
    while let [first, after @ ..] = rest {
        let octal = after.get(..3).and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
        let (byte, len) = match (first, octal, after) {
            (b'\\', Some(byte), _) => (byte, 4),
            (b'\\', None, [b'\\', ..]) => (b'\\', 2),
            _ => (*first, 1),
        };
        bytes.push(byte);
        rest = &rest[len..];
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Returns a `.file` directive. The driver accepts only ASCII.
pub(crate) fn file_directive(number: u32, name: &str) -> String {
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && !b"\"\\".contains(&byte);
    let escape = |byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("\\{byte:03o}") };
    format!("\t.file\t{number} \"{}\"\n", String::from_iter(name.bytes().map(escape)))
}

impl Ptx<'_> {
    /// Returns the number and the name of each source file.
    pub(crate) fn file_names(&self) -> BTreeMap<u32, String> {
        self.files.iter().map(|(&number, name)| (number, unescape(name))).collect()
    }

    /// Returns the source line of the statement at `offset`. If a library's function was inlined there, it is the line
    /// of the user's call.
    fn source_line(&self, offset: usize) -> Option<SourceLine> {
        let files = self.file_names();
        let is_users = |file| files.get(&file).is_some_and(|name| !is_library(name));
        let statements = self.function_at(offset)?.body.statements().ok()?;
        let earlier = statements.iter().take_while(|(reader, _)| reader.offset() <= offset);
        let mut positions = UserPositions::default();
        let position = earlier.filter_map(|(_, statement)| positions.resolve(statement, is_users)).last()?;
        let file = files.get(&position.file)?.trim_start_matches('<').trim_end_matches('>');
        Some(SourceLine { file: Some(file.into()), line: position.line as usize })
    }
}

/// Reduces the line information that nvcc wrote for `-lineinfo` to the lines that errors name.
///
/// `user_file_name` returns the name to give one of the user's files, or `None` for a library's. The result therefore
/// has none of the build machine's folders.
///
/// # Errors
///
/// Fails if the text is not PTX.
pub fn keep_user_lines(text: &str, user_file_name: impl Fn(&str) -> Option<String>) -> Result<String> {
    let paths = read(text)?.file_names();
    let users: BTreeMap<u32, String> =
        paths.iter().filter_map(|(&number, path)| Some((number, user_file_name(path)?))).collect();
    let mut positions = UserPositions::default();
    let mut used_files = BTreeSet::new();
    let mut current = None;
    let mut kept = String::new();
    // The files come after the last function, and only the names of inlined functions follow them.
    for line in text.split_inclusive('\n').take_while(|line| !line.starts_with("\t.file\t")) {
        let Some(location) = line.strip_prefix("\t.loc\t") else {
            kept += line;
            current = current.filter(|_| !line.starts_with('}'));
            continue;
        };
        let position = positions.resolve(&Reader::new(location).location()?, |file| users.contains_key(&file));
        if let Some(Position { file, line, .. }) = position
            && current.replace((file, line)) != Some((file, line))
        {
            used_files.insert(file);
            kept += &format!("\t.loc\t{file} {line} 0\n");
        }
    }
    for (number, path) in paths.iter().filter(|(number, _)| used_files.contains(number)) {
        let in_library = || format!("<{}>", path.rsplit(['/', '\\']).next().unwrap_or(path));
        kept += &file_directive(*number, &users.get(number).cloned().unwrap_or_else(in_library));
    }
    Ok(kept)
}

/// Returns the line of the statement whose [`Reader::offset`] in `text` is `offset`. This parses the PTX, so use it
/// only for errors.
pub fn source_line(text: &str, offset: usize) -> SourceLine {
    let in_source = read(text).ok().and_then(|ptx| ptx.source_line(offset));
    in_source.unwrap_or_else(|| SourceLine { file: None, line: line_at(text, offset) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inlined_library_code_has_the_line_of_the_users_call() {
        let text = ".version 8.1\n.target sm_75\n.address_size 64\n.entry bare() { nanosleep.u32 0; }\n.entry k() {
            .loc 1 10 3
            nanosleep.u32 1;
            .loc 1 4 9, function_name $L__info_string0, inlined_at 1 10 3
            nanosleep.u32 2;
            .loc 2 150 5, function_name $L__info_string1+4, inlined_at 1 4 9
            .loc 3 77 1, function_name $L__info_string2, inlined_at 2 150 5
            nanosleep.u32 3;
            .loc 1 0 1
            nanosleep.u32 4;
            .loc 1 11 3
            nanosleep.u32 5;
        }\n.file 1 \"kernels/a b.cu\"\n.file 2 \"<cugl.cuh>\"\n.file 3 \"/usr/local/cuda/include/x.hpp\", 1, 2\n";
        let lines = (0..6).map(|n| source_line(text, text.find(&format!(" {n};")).unwrap()).to_string());
        let in_source = [10, 4, 4, 4, 11].map(|line| format!("kernels/a b.cu:{line}"));
        assert_eq!(Vec::from_iter(lines), [&["PTX line 4".into()], &in_source[..]].concat());
    }

    #[test]
    fn a_build_keeps_only_the_users_lines_and_no_folders() {
        let header = ".version 8.1\n.target sm_75\n.address_size 64\n.entry k()\n{\n";
        let text = format!(
            "{header}\t.loc\t1 3 5\n\t.loc\t2 9 1, function_name $L__info_string0, inlined_at 1 3 5\n\tret;\n}}\n\
             \t.file\t1 \"/home/gr\\303\\266\\303\\237e.cu\"\n\t.file\t2 \"/opt/x.h\"\n\t.section\t.debug_str\n\t{{\n\t}}\n"
        );
        let kept = keep_user_lines(&text, |path| path.strip_prefix("/home/").map(Into::into)).unwrap();
        assert_eq!(kept, format!("{header}\t.loc\t1 3 0\n\tret;\n}}\n\t.file\t1 \"gr\\303\\266\\303\\237e.cu\"\n"));
        assert_eq!(source_line(&kept, kept.find(';').unwrap()).to_string(), "größe.cu:3");
    }
}
