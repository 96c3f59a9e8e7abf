//! Prints instructions and operands, and keeps the registers and the bounds that the printed code uses.
//!
//! Every name that is printed here starts with `%$` or `$$`, apart from those of the module's variables.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use crate::code::Position;
use crate::guard::bounds::{Bound, LEADING_WORDS, MAX_WORDS};
use crate::guard::ir::{Body, Instruction, Operand, RegionId, RegionKind, Value, ValueId, write_literal};
use crate::guard::report::{self, VALUES};
use crate::{Ptx, Space};

/// An operand as it is printed: a register's name, or a literal.
pub(super) type Text = String;

/// The size of each kind of register, and the letter in its name.
const REGISTER_KINDS: [(u32, char); 6] = [(1, 'p'), (8, 'b'), (16, 'h'), (32, 'r'), (64, 'd'), (128, 'q')];

/// Prints one statement with `format!`'s syntax, and adds the semicolon.
macro_rules! code {
    ($writer:expr, $($format:tt)+) => {
        $writer.statement(format_args!($($format)+))
    };
}
pub(super) use code;

pub(super) struct Writer<'k, 'a> {
    ptx: &'k Ptx<'a>,
    body: &'k Body<'a>,
    text: String,
    position: Option<Position>,
    /// The number of registers of each kind so far.
    register_counts: [usize; REGISTER_KINDS.len()],
    /// The number of each value's register, and of the register in which a phi's input arrives.
    numbers: Vec<[Option<usize>; 2]>,
    /// The regions whose names have been printed.
    named: HashSet<RegionId>,
    /// The index of each bound among the words of the added parameter.
    words: HashMap<Bound, usize>,
    max_words: usize,
    /// The words that are kept for the bounds that any region of unknown size may need, which are up to four.
    reserved_words: usize,
    /// The results of [`compute`](Self::compute) in the current run of straight code, so that it does nothing twice.
    computed: HashMap<String, Text>,
}

fn kind_of(bits: u32) -> usize {
    REGISTER_KINDS.iter().position(|&(size, _)| size == bits).expect("every type has one of these sizes")
}

impl<'k, 'a> Writer<'k, 'a> {
    /// `max_words` is how many words fit after the kernel's own parameters.
    pub fn new(ptx: &'k Ptx<'a>, body: &'k Body<'a>, max_words: usize) -> Self {
        Self {
            reserved_words: 4 * body.regions.iter().filter(|region| region.bytes.is_none()).count(),
            ptx,
            body,
            text: String::new(),
            position: None,
            register_counts: Default::default(),
            numbers: vec![[None; 2]; body.values.len()],
            named: HashSet::new(),
            words: HashMap::new(),
            max_words: max_words.min(MAX_WORDS),
            computed: HashMap::new(),
        }
    }

    pub fn statement(&mut self, statement: std::fmt::Arguments) {
        _ = writeln!(self.text, "{statement};");
    }

    pub fn start_block(&mut self, label: &str) {
        self.resume(format!("{label}:\n"));
    }

    pub fn take_text(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    /// Continues a block whose text was taken.
    pub fn resume(&mut self, text: String) {
        self.text = text;
        self.position = None;
        self.computed.clear();
    }

    /// Gives the instructions that follow a source position, for profilers.
    pub fn locate(&mut self, position: Option<Position>) {
        if let Some(Position { file, line, column }) = position
            && std::mem::replace(&mut self.position, position) != position
            && self.ptx.files.contains_key(&file)
        {
            _ = writeln!(self.text, ".loc {file} {line} {column}");
        }
    }

    fn new_number(&mut self, bits: u32) -> usize {
        self.register_counts[kind_of(bits)] += 1;
        self.register_counts[kind_of(bits)] - 1
    }

    fn register_name(&mut self, value: ValueId, bits: u32, which: usize) -> Text {
        let number = self.numbers[value][which].unwrap_or_else(|| self.new_number(bits));
        self.numbers[value][which] = Some(number);
        format!("%${}{number}", REGISTER_KINDS[kind_of(bits)].1)
    }

    /// The declarations of all the registers.
    pub fn declarations(&self) -> String {
        let kinds = REGISTER_KINDS.into_iter().zip(self.register_counts).filter(|&(_, count)| count > 0);
        let declare = |((bits, letter), count)| match bits {
            1 => format!(".reg .pred %${letter}<{count}>;\n"),
            _ => format!(".reg .b{bits} %${letter}<{count}>;\n"),
        };
        kinds.map(declare).collect()
    }

    fn region_name(&mut self, region: RegionId) -> Text {
        self.named.insert(region);
        match self.body.regions[region].kind {
            RegionKind::ModuleVariable => self.body.regions[region].name.into(),
            _ => format!("$$v{region}"),
        }
    }

    pub fn is_named(&self, region: RegionId) -> bool {
        self.named.contains(&region)
    }

    pub fn value(&mut self, value: ValueId) -> Text {
        match self.body.values[value] {
            Value::Register(bits) => self.register_name(value, bits, 0),
            Value::Literal(literal) => {
                let mut text = String::new();
                _ = write_literal(&mut text, literal);
                text
            }
            Value::Address(region, 0) => self.region_name(region),
            Value::Address(region, offset) => format!("{}+{offset}", self.region_name(region)),
            Value::Special(name) => name.into(),
        }
    }

    /// The register in which a phi's input arrives.
    pub fn incoming(&mut self, phi: ValueId) -> Text {
        self.register_name(phi, self.body.register_bits(phi).expect("a phi's result is a register"), 1)
    }

    /// Returns a register that holds a value. One that is not in a register is read as this many bits.
    pub fn register(&mut self, value: ValueId, bits: u32) -> Text {
        let text = self.value(value);
        if self.body.register_bits(value).is_some() {
            text
        } else {
            self.compute(bits, &format!("mov.u{bits}"), &[&text])
        }
    }

    /// Prints an instruction whose result depends on its sources alone, and returns the new register that holds it.
    pub fn compute(&mut self, bits: u32, opcode: &str, sources: &[&str]) -> Text {
        let sources = sources.join(", ");
        let key = format!("{opcode} {sources}");
        if let Some(known) = self.computed.get(&key) {
            return known.clone();
        }
        let result = format!("%${}{}", REGISTER_KINDS[kind_of(bits)].1, self.new_number(bits));
        code!(self, "{opcode} {result}, {sources}");
        self.computed.insert(key, result.clone());
        result
    }

    /// Returns `first` if the predicate is true, and otherwise `second`.
    pub fn select(&mut self, bits: u32, predicate: &str, first: &str, second: &str) -> Text {
        if first == second {
            first.into()
        } else {
            self.compute(bits, &format!("selp.b{bits}"), &[first, second, predicate])
        }
    }

    /// Combines predicates with `and.pred` or `or.pred`. There must be at least one.
    pub fn combine(&mut self, opcode: &str, predicates: Vec<Text>) -> Text {
        let combined = predicates.into_iter().reduce(|all, next| self.compute(1, opcode, &[&all, &next]));
        combined.expect("there is a predicate")
    }

    /// Returns the address of a region in a state space, or an image's handle.
    pub fn start(&mut self, region: RegionId, space: Space, bits: u32) -> Text {
        let own_space = self.body.regions[region].space;
        let (parameter, offset) = match self.body.regions[region].kind {
            RegionKind::Argument { parameter, offset } => (parameter, offset),
            RegionKind::Image { parameter, .. } => (parameter, 0),
            _ => {
                let name = self.region_name(region);
                let address = self.compute(bits, &format!("mov.u{bits}"), &[&name]);
                if space == own_space || own_space == Space::Global {
                    return address;
                }
                return self.compute(64, &format!("cvta{}.u64", own_space.modifier()), &[&address]);
            }
        };
        self.compute(64, "ld.param.u64", &[&format!("[$$v{parameter}+{offset}]")])
    }

    /// Loads the lowest bits of a word of the added parameter.
    pub fn word(&mut self, index: usize, bits: u32) -> Text {
        self.compute(bits, &format!("ld.param.u{bits}"), &[&format!("[$$guard+{}]", 8 * index)])
    }

    /// Loads a bound, and adds it to the parameter if it is new.
    pub fn bound(&mut self, bound: Bound, bits: u32) -> Text {
        let next = LEADING_WORDS + self.words.len();
        let index = *self.words.entry(bound).or_insert(next);
        self.word(index, bits)
    }

    /// Whether there is a word for a bound that is only there for speed.
    pub fn has_word_for(&self, bound: Bound) -> bool {
        self.words.contains_key(&bound) || LEADING_WORDS + self.words.len() + self.reserved_words < self.max_words
    }

    /// Returns the number of words in the added parameter, and the bounds among them. Returns `None` if they do not fit.
    pub fn bounds(&self) -> Option<(usize, Vec<Bound>)> {
        let mut bounds = Vec::from_iter(self.words.keys().copied());
        bounds.sort_unstable_by_key(|bound| self.words[bound]);
        let words = LEADING_WORDS + bounds.len();
        (words <= self.max_words).then_some((words, bounds))
    }

    pub fn report(&mut self, site: &str, values: [&str; VALUES]) {
        let [record, token] = [0, 1].map(|index| self.word(index, 64));
        self.text += &report::call(&record, &token, site, values);
    }

    fn list(&mut self, operands: &[Operand]) -> Text {
        Vec::from_iter(operands.iter().map(|operand| self.operand(operand))).join(", ")
    }

    fn operand(&mut self, operand: &Operand) -> Text {
        match operand {
            &Operand::Value(value) => self.value(value),
            &Operand::Part(value, selector) => format!("{}.{selector}", self.value(value)),
            &Operand::Not(value) => format!("!{}", self.value(value)),
            Operand::Sink => "_".into(),
            Operand::Pair(pair) => format!("{}|{}", self.operand(&pair[0]), self.operand(&pair[1])),
            Operand::Vector(all) => format!("{{{}}}", self.list(all)),
            &Operand::Address(value, 0) => format!("[{}]", self.value(value)),
            &Operand::Address(value, offset) => format!("[{}+{offset}]", self.value(value)),
            Operand::Image(handle, coordinates) => format!("[{}, {{{}}}]", self.value(*handle), self.list(coordinates)),
        }
    }

    pub fn instruction(&mut self, opcode: &str, instruction: &Instruction) {
        let operands = Vec::from_iter(instruction.result.iter().chain(&instruction.sources).map(|it| self.operand(it)));
        code!(self, "{opcode} {}", operands.join(", "));
    }

    pub fn printf(&mut self, instruction: &Instruction) {
        let [format, arguments] = [0, 1].map(|index| self.operand(&instruction.sources[index]));
        let result = self.list(instruction.result.as_slice());
        _ = writeln!(
            self.text,
            "{{ .param .b64 $$format; .param .b64 $$arguments; .param .b32 $$result;
st.param.b64 [$$format], {format}; st.param.b64 [$$arguments], {arguments};
call ($$result), vprintf, ($$format, $$arguments); ld.param.b32 {result}, [$$result]; }}"
        );
    }
}
