//! Reads what PTX says of its kernels and variables. It skips their code, which the driver checks.

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Float,
    Integer,
    /// An integer that newer compilers mark as an address.
    Pointer,
    /// A scalar that may be any of those.
    Bits,
    /// A struct or an array.
    Aggregate,
}

/// A parameter or a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Value<'a> {
    pub name: &'a str,
    pub class: Class,
    pub bytes: usize,
}

/// What a kernel's launches must have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Required {
    pub block: Option<[u32; 3]>,
    /// The grid is made of whole clusters of so many blocks.
    pub cluster: Option<[u32; 3]>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Entry<'a> {
    pub name: &'a str,
    pub parameters: Vec<Value<'a>>,
    pub required: Required,
    /// Its line in the CUDA source, if that was compiled with line information.
    pub line: Option<u32>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Ptx<'a> {
    pub entries: Vec<Entry<'a>>,
    /// Those in constant or global memory.
    pub variables: Vec<Value<'a>>,
}

struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn fail<T>(&self, problem: impl Into<String>) -> Result<T> {
        let line = 1 + self.text[..self.text.len() - self.rest.len()].matches('\n').count();
        Err(Error::MalformedPtx { line, problem: problem.into() })
    }

    fn skip_line(&mut self) {
        self.rest = self.rest.split_once(['\n', '\r']).unwrap_or_default().1;
    }

    /// A word, a string or a punctuation mark, or `None` at the end.
    fn token(&mut self) -> Result<Option<&'a str>> {
        loop {
            self.rest = self.rest.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}'));
            if self.rest.starts_with("//") {
                self.skip_line();
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").map_or_else(|| self.fail("a comment never ends"), Ok)?.1;
            } else {
                break;
            }
        }
        let in_word = |c: char| c.is_ascii_alphanumeric() || "_$%.".contains(c);
        let len = match self.rest.chars().next() {
            None => return Ok(None),
            Some('"') => 2 + self.rest[1..].find('"').map_or_else(|| self.fail("a string never ends"), Ok)?,
            Some(first) if in_word(first) => self.rest.find(|c| !in_word(c)).unwrap_or(self.rest.len()),
            Some(mark) => mark.len_utf8(),
        };
        let token;
        (token, self.rest) = self.rest.split_at(len);
        Ok(Some(token))
    }

    fn next(&mut self) -> Result<&'a str> {
        self.token()?.map_or_else(|| self.fail("the text ends inside a declaration, as if it was cut off"), Ok)
    }

    fn take(&mut self, wanted: &str) -> Result<bool> {
        let before = self.rest;
        let found = self.token()? == Some(wanted);
        if !found {
            self.rest = before;
        }
        Ok(found)
    }

    fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let token = self.next()?;
        token.parse().or_else(|_| self.fail(format!("`{token}` stands where a number should")))
    }

    /// Skips to the end of a block whose `{` has been read, and gives the first source line that it names.
    fn block(&mut self) -> Result<Option<u32>> {
        let (mut depth, mut line) = (1usize, None);
        while depth > 0 {
            match self.next()? {
                "{" => depth += 1,
                "}" => depth -= 1,
                ".loc" if line.is_none() => line = self.next().and_then(|_file| self.number()).map(Some)?,
                _ => {}
            }
        }
        Ok(line)
    }

    /// Skips to a `;`, or to the end of a body.
    fn statement(&mut self) -> Result<()> {
        loop {
            match self.next()? {
                ";" => return Ok(()),
                "{" => return self.block().map(drop),
                _ => {}
            }
        }
    }

    /// Reads the likes of `.align 4 .b8 name[16]`.
    fn value(&mut self) -> Result<Value<'a>> {
        let (mut class, mut bytes, mut lanes) = (Class::Aggregate, 8usize, 1);
        let name = loop {
            let word = self.next()?;
            let bits = word.get(2..).and_then(|bits| bits.parse::<u8>().ok()).map(usize::from);
            match (word, word.get(..2), bits) {
                (".align", ..) => _ = self.number::<u32>()?,
                (".attribute", ..) => while self.next()? != ")" {},
                (_, Some(".v"), Some(count)) => lanes = count,
                (_, Some(".f"), Some(bits)) => (class, bytes) = (Class::Float, bits / 8),
                (_, Some(".u" | ".s"), Some(bits)) => (class, bytes) = (Class::Integer, bits / 8),
                (_, Some(".b"), Some(bits)) => (class, bytes) = (Class::Bits, bits / 8),
                _ if word.starts_with(".ptr") => {
                    class = Class::Pointer;
                    if word.ends_with(".align") {
                        self.number::<u32>()?;
                    }
                }
                _ if word.starts_with('.') => {}
                _ if word.starts_with(|c: char| c.is_ascii_alphabetic() || "_$%".contains(c)) => break word,
                _ => return self.fail(format!("`{word}` stands where a name should")),
            }
        };
        bytes *= lanes;
        class = if lanes > 1 { Class::Aggregate } else { class };
        while self.take("[")? {
            let count = if self.take("]")? { 0 } else { self.number().and_then(|count| self.next().map(|_| count))? };
            class = Class::Aggregate;
            bytes =
                bytes.checked_mul(count).map_or_else(|| self.fail(format!("the size of `{name}` overflows")), Ok)?;
        }
        Ok(Value { name, class, bytes })
    }

    fn sides(&mut self) -> Result<[u32; 3]> {
        let mut sides = [1; 3];
        for (axis, side) in sides.iter_mut().enumerate() {
            if axis == 0 || self.take(",")? {
                *side = self.number::<std::num::NonZeroU32>()?.get();
            }
        }
        Ok(sides)
    }

    /// `None` for one that is only declared.
    fn entry(&mut self) -> Result<Option<Entry<'a>>> {
        let mut entry = Entry { name: self.next()?, parameters: Vec::new(), required: Required::default(), line: None };
        if self.take("(")? && !self.take(")")? {
            loop {
                entry.parameters.push(self.value()?);
                match self.next()? {
                    "," => {}
                    ")" => break,
                    other => return self.fail(format!("`{other}` stands among the parameters of `{}`", entry.name)),
                }
            }
        }
        loop {
            match self.next()? {
                "{" => return self.block().map(|line| Some(Entry { line, ..entry })),
                ";" => return Ok(None),
                ".pragma" => self.statement()?,
                ".reqntid" => entry.required.block = Some(self.sides()?),
                ".reqnctapercluster" => entry.required.cluster = Some(self.sides()?),
                _ => {}
            }
        }
    }
}

/// What `text` is, if it is no PTX at all, of which the driver's log says nothing useful.
pub(crate) fn mistaken_for_ptx(text: &str) -> Option<String> {
    let text = text.trim();
    if text.split(['\n', '\r', '\u{feff}']).any(|line| line.trim_start().starts_with(".version")) {
        None
    } else if ["__global__", "__device__", "#include"].iter().any(|word| text.contains(word)) {
        Some("this is CUDA source, not PTX; compile it with `nvcc --ptx`".into())
    } else if text.len() < 4096 && !text.contains('\n') && text.contains(['.', '/', '\\']) {
        Some(format!("{text:?} looks like a path; pass the PTX itself, from `include_str!` or `fs::read_to_string`"))
    } else {
        Some("the text has no `.version` line, so it is not PTX; pass what `nvcc --ptx` writes".into())
    }
}

pub(crate) fn read(text: &str) -> Result<Ptx<'_>> {
    let (mut reader, mut ptx, mut is_64_bit) = (Reader { text, rest: text }, Ptx::default(), false);
    if let Some(mistake) = mistaken_for_ptx(text) {
        return reader.fail(mistake);
    }
    while let Some(mut word) = reader.token()? {
        let is_external = word == ".extern";
        if matches!(word, ".extern" | ".visible" | ".weak" | ".common") {
            word = reader.next()?;
        }
        match word {
            ".version" => _ = reader.number::<f32>()?,
            ".address_size" => is_64_bit = reader.number::<u32>()? == 64,
            ".target" | ".file" => reader.skip_line(),
            ".entry" => ptx.entries.extend(reader.entry()?),
            ".const" | ".global" if !is_external => {
                ptx.variables.push(reader.value()?);
                while reader.next()? != ";" {}
            }
            _ if word.starts_with('.') => reader.statement()?,
            _ => return reader.fail(format!("`{word}` stands where a directive should")),
        }
    }
    if is_64_bit {
        Ok(ptx)
    } else {
        reader.fail("there is no `.address_size 64`, so it is cut off or for a 32-bit host")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = ".version 8.1 // {\n.target sm_50, debug\n.address_size 64 /* } */
        .extern .func (.param .b32 r) vprintf(.param .b64 a);
        .const .align 4 .b8 gain[16] = {0, 1}; .visible .global .attribute(.managed) .v2 .f32 pair;
        .extern .shared .align 16 .b8 dynamic[];
        .visible .entry k(.param .u64 .ptr.global.align 4 a, .param .f32 b, .param .align 8 .b8 c[24], .param .b16 d)
        .reqntid 8, 4 { .loc 1 7 0\n { .pragma \"}\"; } ret; }
        .entry bare { ret; }\n.file 1 \"a.cu\"\n";

    #[test]
    fn kernels_and_variables_are_read() {
        let Ptx { entries, variables } = read(SAMPLE).unwrap();
        let shapes = |values: &[Value]| values.iter().map(|value| (value.class, value.bytes)).collect::<Vec<_>>();
        assert_eq!(shapes(&variables), [(Class::Aggregate, 16), (Class::Aggregate, 8)]);
        let expected = [(Class::Pointer, 8), (Class::Float, 4), (Class::Aggregate, 24), (Class::Bits, 2)];
        assert_eq!(shapes(&entries[0].parameters), expected);
        assert_eq!((entries[0].required.block, entries[0].line), (Some([8, 4, 1]), Some(7)));
        assert_eq!((entries[1].name, entries[1].parameters.len()), ("bare", 0));
    }

    #[test]
    fn cut_off_text_is_an_error_or_has_only_whole_kernels() {
        for text in [SAMPLE, include_str!("../../kernels/portable/double.ptx")] {
            let (whole, mut refused) = (read(text).unwrap(), 0);
            for cut in 0..text.len() {
                match read(&text[..cut]) {
                    Ok(part) => assert!(whole.entries.starts_with(&part.entries), "cut at {cut}"),
                    Err(Error::MalformedPtx { line, .. }) if line <= text.lines().count() => refused += 1,
                    Err(error) => panic!("cut at {cut}: {error}"),
                }
            }
            assert!(refused > text.len() * 3 / 4, "{refused} of {}", text.len());
        }
    }

    #[test]
    fn damaged_text_is_read_or_refused_with_a_line() {
        let rng = &mut fastrand::Rng::with_seed(12);
        let scraps =
            ["{", "}", "(", ")", "[", "]", ";", ",", "\"", "/*", "//", "é", "\0", " .entry ", "99999999999999999999"];
        let mut refused = 0;
        for _ in 0..20_000 {
            let mut text: Vec<char> = SAMPLE.chars().collect();
            for _ in 0..rng.usize(1..4) {
                let start = rng.usize(..text.len());
                let end = text.len().min(start + rng.usize(..6));
                text.splice(start..end, rng.choice(scraps).unwrap().chars());
            }
            let text = String::from_iter(text);
            if let Err(error) = read(&text) {
                assert!(matches!(error, Error::MalformedPtx { line: 1..=12, .. }), "{error}");
                refused += 1;
            }
        }
        assert!(refused > 5000, "{refused}");
    }
}
