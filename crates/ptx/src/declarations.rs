//! Parses the top-level declarations of a PTX module: kernels, device functions and variables.

use std::num::NonZeroU32;

use crate::module::{Alias, Declaration};
use crate::{Class, Function, Ptx, Reader, RequiredDimensions, Result, Space, Value, Variable};

/// The size of the longest text that [`read`] accepts.
const MAX_BYTES: usize = 256 << 20;

/// Parses the declarations of a PTX module. Function bodies and initializers are skipped, and not checked.
///
/// # Errors
///
/// Fails if the text is not PTX, is cut off or malformed, is for a 32-bit host, or is longer than 256 MiB.
pub fn read(text: &str) -> Result<Ptx<'_>> {
    let mut reader = Reader::new(text);
    if text.len() > MAX_BYTES {
        return reader.fail(format!("it has {} bytes, and the limit is {MAX_BYTES}", text.len()));
    }
    if let Some(mistake) = why_not_ptx(text) {
        return reader.fail(mistake);
    }
    let mut ptx = Ptx::default();
    let mut aliases = Vec::new();
    let mut is_64_bit = false;
    loop {
        let start = reader;
        let Some(mut word) = reader.token()? else { break };
        let is_external = word == ".extern";
        if matches!(word, ".extern" | ".visible" | ".weak" | ".common") {
            word = reader.next()?;
        }
        match word {
            ".version" => ptx.version = reader.number()?,
            ".address_size" => is_64_bit = reader.number::<u32>()? == 64,
            ".target" => reader.target()?,
            ".file" => ptx.files.extend(reader.file()),
            ".entry" => ptx.entries.extend(reader.function()?),
            ".func" => ptx.functions.extend(reader.function()?),
            ".const" => ptx.variables.push(reader.variable(Space::Constant, is_external)?),
            ".global" => ptx.variables.push(reader.variable(Space::Global, is_external)?),
            ".shared" => ptx.variables.push(reader.variable(Space::Shared, is_external)?),
            ".alias" => aliases.push(reader.alias()?),
            _ if word.starts_with('.') => reader.skip_statement()?,
            _ => return reader.unexpected("a directive", word),
        }
        if matches!(word, ".version" | ".target" | ".entry" | ".func" | ".const" | ".global" | ".shared" | ".alias") {
            ptx.declarations.push(Declaration { start, end: reader.offset(), kind: word });
        }
    }
    if !is_64_bit {
        return reader.fail("there is no `.address_size 64`, so it is cut off or for a 32-bit host");
    }
    ptx.index_names(&aliases);
    Ok(ptx)
}

/// If `text` is not PTX at all, returns a message that says what it looks like and what to pass instead.
///
/// The driver's own log is of no help with such a mistake.
pub fn why_not_ptx(text: &str) -> Option<String> {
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

impl<'a> Reader<'a> {
    /// Skips the list that follows `.target`.
    fn target(&mut self) -> Result<()> {
        self.next()?;
        while self.accept(",")? {
            self.next()?;
        }
        Ok(())
    }

    /// Parses the rest of a `.file` line, and returns the file's number and name.
    fn file(&mut self) -> Option<(u32, &'a str)> {
        let (number, name) = self.rest_of_line().split_once('"')?;
        Some((number.trim().parse().ok()?, name.rsplit_once('"')?.0))
    }

    /// Parses the results, the name and the parameters that follow `.entry` or `.func`.
    pub(crate) fn function_head(&mut self) -> Result<(Vec<Value<'a>>, &'a str, Vec<Value<'a>>)> {
        if self.accept(".attribute")? {
            self.skip_past(")")?;
            self.accept(")")?;
        }
        let results = self.parameters()?;
        let name = self.next()?;
        Ok((results, name, self.parameters()?))
    }

    /// Parses what follows `.entry` or `.func`. Returns `None` for a declaration with no body.
    fn function(&mut self) -> Result<Option<Function<'a>>> {
        let (results, name, parameters) = self.function_head()?;
        let directives = *self;
        let mut required = RequiredDimensions::default();
        let mut max_threads = None;
        loop {
            match self.next()? {
                "{" => {
                    let body = *self;
                    let line = self.skip_block()?;
                    return Ok(Some(Function {
                        name,
                        results,
                        parameters,
                        required,
                        line,
                        max_threads,
                        directives,
                        body,
                    }));
                }
                ";" => return Ok(None),
                ".pragma" => self.skip_statement()?,
                ".maxntid" => max_threads = self.dimensions()?.into_iter().reduce(u32::saturating_mul),
                ".reqntid" => required.block = Some(self.dimensions()?),
                ".reqnctapercluster" => required.cluster = Some(self.dimensions()?),
                _ => {}
            }
        }
    }

    /// Parses a parameter list in parentheses, if one is next.
    fn parameters(&mut self) -> Result<Vec<Value<'a>>> {
        let mut parameters = Vec::new();
        if !self.accept("(")? || self.accept(")")? {
            return Ok(parameters);
        }
        loop {
            parameters.push(self.value()?);
            match self.next()? {
                "," => {}
                ")" => return Ok(parameters),
                other => return self.unexpected("`,` or `)` after a parameter", other),
            }
        }
    }

    /// Parses `x`, `x, y` or `x, y, z`. A missing dimension is 1.
    fn dimensions(&mut self) -> Result<[u32; 3]> {
        let mut dimensions = [1; 3];
        for (axis, dimension) in dimensions.iter_mut().enumerate() {
            if axis == 0 || self.accept(",")? {
                *dimension = self.number::<NonZeroU32>()?.get();
            }
        }
        Ok(dimensions)
    }

    /// Parses what follows `.alias`.
    fn alias(&mut self) -> Result<Alias<'a>> {
        let name = self.next()?;
        self.accept(",")?;
        let function = self.next()?;
        self.skip_statement()?;
        Ok(Alias { name, function })
    }

    /// Parses what follows a variable's state space.
    fn variable(&mut self, space: Space, is_external: bool) -> Result<Variable<'a>> {
        let value = self.value()?;
        let initial = if self.accept("=")? { Some(*self) } else { None };
        self.skip_past(";")?;
        Ok(Variable { value, space, is_external, initial })
    }

    /// Parses a type and a name, such as `.align 4 .b8 name[16]`.
    pub(crate) fn value(&mut self) -> Result<Value<'a>> {
        // A type with no width, such as `.texref`, is an opaque handle of 8 bytes.
        let mut class = Class::Aggregate;
        let mut bytes = 8usize;
        let mut scalar = "";
        let mut lanes = 1;
        let mut align = 1;
        let name = loop {
            let word = self.next()?;
            let number = word.get(2..).and_then(|digits| digits.parse::<u8>().ok()).map(usize::from);
            match (word, word.get(..2), number) {
                // After `.ptr`, an alignment is that of the memory that is pointed to.
                (".align", ..) if class == Class::Pointer => _ = self.number::<u32>()?,
                (".align", ..) => align = self.alignment()?,
                (".attribute", ..) => self.skip_past(")")?,
                (_, Some(".v"), Some(count)) => lanes = count,
                (_, Some(kind @ (".f" | ".u" | ".s" | ".b")), Some(bits)) => {
                    class = match kind {
                        ".f" => Class::Float,
                        ".b" => Class::Bits,
                        _ => Class::Integer,
                    };
                    bytes = bits / 8;
                    scalar = word;
                }
                _ if word.starts_with(".ptr") => {
                    class = Class::Pointer;
                    if word.ends_with(".align") {
                        self.number::<u32>()?;
                    }
                }
                _ if word.starts_with('.') => {}
                _ if word.starts_with(|c: char| c.is_ascii_alphabetic() || "_$%".contains(c)) => break word,
                _ => return self.unexpected("a name", word),
            }
        };
        bytes *= lanes;
        let align = bytes.max(align).next_power_of_two();
        if lanes > 1 {
            class = Class::Aggregate;
        }
        while self.accept("[")? {
            class = Class::Aggregate;
            let Some(product) = bytes.checked_mul(self.extent()?) else {
                return self.fail(format!("the size of `{name}` overflows"));
            };
            bytes = product;
        }
        Ok(Value { name, class, bytes, align, scalar })
    }

    /// Parses one extent of an array, after its `[`. An empty extent is taken from the initializer.
    fn extent(&mut self) -> Result<usize> {
        if self.accept("]")? {
            return self.initializer_len();
        }
        let extent = self.integer()?;
        self.expect("]")?;
        usize::try_from(extent).or_else(|_| self.fail(format!("an array cannot have {extent} elements")))
    }

    fn alignment(&mut self) -> Result<usize> {
        let align = self.integer()?;
        match u16::try_from(align) {
            Ok(align) if align.is_power_of_two() => Ok(align.into()),
            _ => self.fail(format!("an alignment cannot be {align}")),
        }
    }

    /// Looks ahead, and counts the outermost elements of an array's initializer. Returns 0 if it has none.
    fn initializer_len(mut self) -> Result<usize> {
        while self.accept("[")? {
            self.skip_past("]")?;
        }
        if !self.accept("=")? || !self.accept("{")? || self.accept("}")? {
            return Ok(0);
        }
        let mut len = 1;
        loop {
            match self.next()? {
                "{" => _ = self.skip_block()?,
                "," => len += 1,
                "}" => return Ok(len),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    /// Unusual but valid syntax, with braces in comments and strings.
    const SAMPLE: &str = ".version 8.1 // {\n.target sm_50, debug\n.address_size 64 /* } */
        .extern .func (.param .b32 r) vprintf(.param .b64 a);
        .const .align 4 .b8 gain[16] = {0, 1}; .visible .global .attribute(.managed) .v2 .f32 pair;
        .extern .shared .align 16 .b8 dynamic[];
        .visible .entry k(.param .u64 .ptr.global.align 4 a, .param .f32 b, .param .align 8 .b8 c[24], .param .b16 d)
        .reqntid 8, 4 { .loc 1 7 0\n { .pragma \"}\"; } ret; }
        .entry bare { ret; }\n.file 1 \"a.cu\"\n";

    /// A module as nvcc lays it out.
    const FROM_NVCC: &str = "//
// Generated by NVIDIA NVVM Compiler
//

.version 8.1
.target sm_50
.address_size 64

.visible .entry scale(
    .param .u64 scale_param_0,
    .param .f32 scale_param_1
)
.maxntid 256, 1, 1
{
    .reg .pred %p<2>;
    .reg .f32 %f<4>;
    .reg .b32 %r<2>;
    .reg .b64 %rd<4>;

    ld.param.u64 %rd1, [scale_param_0];
    ld.param.f32 %f1, [scale_param_1];
    mov.u32 %r1, %tid.x;
    setp.ge.u32 %p1, %r1, 100;
    @%p1 bra $L__BB0_2;

    mul.wide.u32 %rd2, %r1, 4;
    add.s64 %rd3, %rd1, %rd2;
    ld.f32 %f2, [%rd3];
    mul.f32 %f3, %f2, %f1;
    st.f32 [%rd3], %f3;

$L__BB0_2:
    ret;
}
.visible .entry clear(
    .param .align 8 .b8 clear_param_0[16]
)
{
    .reg .b32 %r<2>;
    .reg .b64 %rd<2>;

    ld.param.u64 %rd1, [clear_param_0];
    mov.u32 %r1, 0;
    st.v2.u32 [%rd1], {%r1, %r1};
    ret;
}
";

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
        fn kernels<'a>(ptx: &Ptx<'a>) -> Vec<(&'a str, Vec<Value<'a>>, RequiredDimensions)> {
            ptx.entries.iter().map(|entry| (entry.name, entry.parameters.clone(), entry.required)).collect()
        }
        for text in [SAMPLE, FROM_NVCC] {
            let whole = read(text).unwrap();
            let mut refused = 0;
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
        let fragments =
            ["{", "}", "(", ")", "[", "]", ";", ",", "\"", "/*", "//", "é", "\0", " .entry ", "99999999999999999999"];
        let mut refused = 0;
        for _ in 0..20_000 {
            let mut text: Vec<char> = SAMPLE.chars().collect();
            for _ in 0..rng.usize(1..4) {
                let start = rng.usize(..text.len());
                let end = text.len().min(start + rng.usize(..6));
                text.splice(start..end, rng.choice(fragments).unwrap().chars());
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
