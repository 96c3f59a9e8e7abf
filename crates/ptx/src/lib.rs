//! Reads PTX, and describes the C++ types of its kernels.
//!
//! [`read`] finds a module's kernels, functions and variables. Their code and initial values are left unread until [`code`] is
//! asked for them. [`description`] has what the compiler knows of their C++ types.
//!
//! This crate is a part of cugl, and its interface changes with any release. Depend on `cugl` and `cugl-build` instead.

pub mod code;
pub mod description;
mod expression;
mod reader;

use std::collections::{HashMap, HashSet};

pub use reader::{Reader, line_at};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The text is not valid PTX.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the PTX cannot be read at line {line}: {problem}")]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    pub problem: String,
}

/// The longest text that is read.
const MAX_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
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
pub struct Value<'a> {
    pub name: &'a str,
    pub class: Class,
    pub bytes: usize,
    pub align: usize,
    /// The type of its scalars, such as `.b8`.
    pub scalar: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    Constant,
    Shared,
    Local,
    Parameter,
}

#[derive(Debug)]
pub struct Variable<'a> {
    pub value: Value<'a>,
    pub space: Space,
    pub is_external: bool,
    /// Where its initial value starts.
    pub initial: Option<Reader<'a>>,
}

/// What a kernel's launches must have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Required {
    pub block: Option<[u32; 3]>,
    /// The grid is made of whole clusters of so many blocks.
    pub cluster: Option<[u32; 3]>,
}

/// A kernel or a device function.
#[derive(Debug)]
pub struct Function<'a> {
    pub name: &'a str,
    pub results: Vec<Value<'a>>,
    pub parameters: Vec<Value<'a>>,
    pub required: Required,
    /// Its line in the CUDA source, if that was compiled with line information.
    pub line: Option<u32>,
    /// Its launch bounds.
    pub max_threads: Option<u32>,
    /// Just after its `{`.
    pub body: Reader<'a>,
}

#[derive(Debug, Default)]
pub struct Ptx<'a> {
    pub entries: Vec<Function<'a>>,
    pub functions: Vec<Function<'a>>,
    pub variables: Vec<Variable<'a>>,
    /// The index of each function by its name and its aliases, and of each variable by its name.
    function_indices: HashMap<&'a str, usize>,
    variable_indices: HashMap<&'a str, usize>,
}

impl Variable<'_> {
    /// Whether it lives as long as the module.
    pub fn is_stored(&self) -> bool {
        !self.is_external && self.space != Space::Shared
    }
}

impl<'a> Ptx<'a> {
    /// Each alias is a name, and the function that it stands for.
    fn index_names(&mut self, aliases: &[[&'a str; 2]]) {
        // Where a name is repeated, the first counts.
        self.function_indices = self.functions.iter().enumerate().rev().map(|(index, it)| (it.name, index)).collect();
        self.variable_indices =
            self.variables.iter().enumerate().rev().map(|(index, it)| (it.value.name, index)).collect();
        for [alias, name] in aliases {
            self.function_indices.extend(self.function_named(name).map(|index| (*alias, index)));
        }
    }

    /// The index in `functions` of the one that has this name or alias.
    pub fn function_named(&self, name: &str) -> Option<usize> {
        self.function_indices.get(name).copied()
    }

    pub fn variable_named(&self, name: &str) -> Option<&Variable<'a>> {
        self.variable_indices.get(name).map(|&index| &self.variables[index])
    }

    /// The words of a function's code, and of the code and initial values of all that it names, however indirectly.
    pub fn words_of(&self, first: &Function<'a>) -> impl Iterator<Item = &'a str> {
        let mut seen = HashSet::new();
        // Each has the number of braces that are open. A body starts within one, and an initial value within none.
        let mut pending = vec![(first.body, 1)];
        std::iter::from_fn(move || {
            let (reader, depth) = pending.last_mut()?;
            let word = reader.next().ok()?;
            *depth += i32::from(word == "{") - i32::from(word == "}");
            if *depth == 0 && matches!(word, "}" | ";") {
                pending.pop();
            }
            let body = self.function_named(word).map(|index| (self.functions[index].body, 1));
            let named = body.or_else(|| Some((self.variable_named(word)?.initial?, 0)));
            pending.extend(named.filter(|_| seen.insert(word)));
            Some(word)
        })
    }

    /// The names of the variables that a kernel can find without being given their addresses.
    pub fn variables_of(&self, kernel: &Function<'a>) -> HashSet<&'a str> {
        self.words_of(kernel).filter(|word| self.variable_indices.contains_key(word)).collect()
    }
}

impl<'a> Reader<'a> {
    /// How many rows the initial value that follows has, or 0 if none follows. An array's first extent may be left to that.
    fn initial_rows(mut self) -> Result<usize> {
        while self.take("[")? {
            while self.next()? != "]" {}
        }
        if !self.take("=")? || !self.take("{")? || self.take("}")? {
            return Ok(0);
        }
        let mut rows = 1;
        loop {
            match self.next()? {
                "{" => _ = self.block()?,
                "," => rows += 1,
                "}" => return Ok(rows),
                _ => {}
            }
        }
    }

    /// Reads an array's extent, whose `[` has been read.
    fn extent(&mut self) -> Result<usize> {
        if self.take("]")? {
            return self.initial_rows();
        }
        let extent = self.integer()?;
        self.expect("]")?;
        usize::try_from(extent).or_else(|_| self.fail(format!("an array cannot have {extent} elements")))
    }

    /// Reads the likes of `.align 4 .b8 name[16]`.
    fn value(&mut self) -> Result<Value<'a>> {
        let (mut class, mut bytes, mut lanes) = (Class::Aggregate, 8usize, 1);
        let (mut align, mut scalar) = (1, "");
        let name = loop {
            let word = self.next()?;
            let bits = word.get(2..).and_then(|bits| bits.parse::<u8>().ok()).map(usize::from);
            match (word, word.get(..2), bits) {
                (".align", ..) if class == Class::Pointer => _ = self.number::<u32>()?,
                (".align", ..) => align = self.number::<u16>()?.into(),
                (".attribute", ..) => while self.next()? != ")" {},
                (_, Some(".v"), Some(count)) => lanes = count,
                (_, Some(".f"), Some(bits)) => (class, bytes, scalar) = (Class::Float, bits / 8, word),
                (_, Some(".u" | ".s"), Some(bits)) => (class, bytes, scalar) = (Class::Integer, bits / 8, word),
                (_, Some(".b"), Some(bits)) => (class, bytes, scalar) = (Class::Bits, bits / 8, word),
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
        let align = bytes.max(align).next_power_of_two();
        class = if lanes > 1 { Class::Aggregate } else { class };
        while self.take("[")? {
            let count = self.extent()?;
            class = Class::Aggregate;
            bytes =
                bytes.checked_mul(count).map_or_else(|| self.fail(format!("the size of `{name}` overflows")), Ok)?;
        }
        Ok(Value { name, class, bytes, align, scalar })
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

    /// A list in brackets, if one is next.
    fn parameters(&mut self) -> Result<Vec<Value<'a>>> {
        let mut all = Vec::new();
        if self.take("(")? && !self.take(")")? {
            loop {
                all.push(self.value()?);
                match self.next()? {
                    "," => {}
                    ")" => break,
                    other => return self.fail(format!("`{other}` stands among the parameters")),
                }
            }
        }
        Ok(all)
    }

    /// `None` for one that is only declared.
    fn function(&mut self) -> Result<Option<Function<'a>>> {
        if self.take(".attribute")? {
            while self.next()? != ")" {}
            self.take(")")?;
        }
        let (results, name, parameters) = (self.parameters()?, self.next()?, self.parameters()?);
        let (mut required, mut max_threads) = (Required::default(), None);
        loop {
            match self.next()? {
                "{" => {
                    let (body, line) = (*self, self.block()?);
                    return Ok(Some(Function { name, results, parameters, required, line, max_threads, body }));
                }
                ";" => return Ok(None),
                ".pragma" => self.statement()?,
                ".maxntid" => max_threads = self.sides()?.into_iter().reduce(u32::saturating_mul),
                ".reqntid" => required.block = Some(self.sides()?),
                ".reqnctapercluster" => required.cluster = Some(self.sides()?),
                _ => {}
            }
        }
    }

    fn variable(&mut self, space: Space, is_external: bool) -> Result<Variable<'a>> {
        let value = self.value()?;
        let initial = self.take("=")?.then_some(*self);
        while self.next()? != ";" {}
        Ok(Variable { value, space, is_external, initial })
    }
}

/// What `text` is, if it is no PTX at all, of which the driver's log says nothing useful.
pub fn mistaken_for_ptx(text: &str) -> Option<String> {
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

pub fn read(text: &str) -> Result<Ptx<'_>> {
    let (mut reader, mut ptx, mut is_64_bit) = (Reader::new(text), Ptx::default(), false);
    if text.len() > MAX_BYTES {
        return reader.fail(format!("it has {} bytes, and the limit is {MAX_BYTES}", text.len()));
    }
    if let Some(mistake) = mistaken_for_ptx(text) {
        return reader.fail(mistake);
    }
    let mut aliases = Vec::new();
    while let Some(mut word) = reader.token()? {
        let is_external = word == ".extern";
        if matches!(word, ".extern" | ".visible" | ".weak" | ".common") {
            word = reader.next()?;
        }
        match word {
            ".version" => _ = reader.number::<f32>()?,
            ".address_size" => is_64_bit = reader.number::<u32>()? == 64,
            ".target" | ".file" => reader.skip_line(),
            ".entry" => ptx.entries.extend(reader.function()?),
            ".func" => ptx.functions.extend(reader.function()?),
            ".const" => ptx.variables.push(reader.variable(Space::Constant, is_external)?),
            ".global" => ptx.variables.push(reader.variable(Space::Global, is_external)?),
            ".shared" => ptx.variables.push(reader.variable(Space::Shared, is_external)?),
            ".alias" => {
                aliases.push([reader.next()?, reader.take(",").and_then(|_| reader.next())?]);
                reader.statement()?;
            }
            _ if word.starts_with('.') => reader.statement()?,
            _ => return reader.fail(format!("`{word}` stands where a directive should")),
        }
    }
    ptx.index_names(&aliases);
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
        let Ptx { entries, variables, .. } = read(SAMPLE).unwrap();
        let variables = Vec::from_iter(variables.iter().filter(|it| it.is_stored()).map(|it| it.value));
        let shapes = |values: &[Value]| values.iter().map(|value| (value.class, value.bytes)).collect::<Vec<_>>();
        assert_eq!(shapes(&variables), [(Class::Aggregate, 16), (Class::Aggregate, 8)]);
        let expected = [(Class::Pointer, 8), (Class::Float, 4), (Class::Aggregate, 24), (Class::Bits, 2)];
        assert_eq!(shapes(&entries[0].parameters), expected);
        assert_eq!((entries[0].required.block, entries[0].line), (Some([8, 4, 1]), Some(7)));
        assert_eq!((entries[1].name, entries[1].parameters.len()), ("bare", 0));
    }

    #[test]
    fn cut_off_text_is_an_error_or_has_only_whole_kernels() {
        fn kernels<'a>(ptx: &Ptx<'a>) -> Vec<(&'a str, Vec<Value<'a>>, Required)> {
            ptx.entries.iter().map(|entry| (entry.name, entry.parameters.clone(), entry.required)).collect()
        }
        for text in [SAMPLE, include_str!("../../../kernels/portable/double.ptx")] {
            let (whole, mut refused) = (read(text).unwrap(), 0);
            for cut in 0..text.len() {
                match read(&text[..cut]) {
                    Ok(part) => assert!(kernels(&whole).starts_with(&kernels(&part)), "cut at {cut}"),
                    Err(Error { line, .. }) if line <= text.lines().count() => refused += 1,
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
                assert!(matches!(error, Error { line: 1..=12, .. }), "{error}");
                refused += 1;
            }
        }
        assert!(refused > 5000, "{refused}");
    }
}
