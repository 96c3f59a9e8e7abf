//! Seeded random kernels, whose addresses are computed in many ways and are often just outside their memory.
//!
//! `CUGL_SEEDS` sets the number of kernels, for a longer search.

use std::fmt::Write;

use fastrand::Rng;

use super::oracle::Setup;
use crate::snippet::ptx;

/// The memory of a kernel: its name, its state space, its size in bytes, and whether it may be written.
const ARRAYS: [(&str, &str, i64, bool); 8] = [
    ("in", "global", 400, false),
    ("out", "global", 400, true),
    ("table", "global", 64, true),
    ("fixed", "const", 64, false),
    ("large", "shared", 256, true),
    ("small", "shared", 48, true),
    ("dynamic", "shared", 64, true),
    ("own", "local", 64, true),
];

const DECLARATIONS: &str = ".global .align 16 .b8 table[64]; .const .align 16 .b8 fixed[64] = {1, 2, 3, 4, 5};
    .shared .align 16 .b8 large[256]; .shared .align 4 .b8 small[48]; .extern .shared .align 16 .b8 dynamic[];
    .func (.param .b64 sum) plus(.param .b64 a, .param .b64 b) {
        .reg .b64 x, y; ld.param.b64 x, [a]; ld.param.b64 y, [b]; add.u64 x, x, y; st.param.b64 [sum], x; ret; }";

const EDGES: [i64; 12] = [0, 1, -1, 2, 3, 16, 63, 64, 255, 1 << 30, i32::MAX as i64, i32::MIN as i64];

struct Generator {
    rng: Rng,
    code: String,
    /// The number of registers and labels so far.
    names: usize,
    /// The 32-bit registers that indices are computed from. Those of a block that has ended are removed.
    numbers: Vec<String>,
}

macro_rules! line {
    ($generator:expr, $($format:tt)+) => {{
        let line = format!($($format)+);
        writeln!($generator.code, "{line}").unwrap()
    }};
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn is_rare(&mut self) -> bool {
        self.rng.u8(..16) == 0
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// Adds an instruction whose result is a new register. `prefix` is `r`, `d` or `q`, for 32 bits, 64 or a predicate.
    fn compute(&mut self, prefix: &str, opcode: &str, sources: &str) -> String {
        let result = self.name(prefix);
        line!(self, "{opcode} {result}, {sources};");
        result
    }

    fn condition(&mut self) -> String {
        let [first, second] = [self.number(1), self.number(0)];
        let opcode = format!("setp.{}.{}32", self.pick(&["lt", "le", "gt", "ge", "eq", "ne"]), self.pick(&["u", "s"]));
        self.compute("q", &opcode, &format!("{first}, {second}"))
    }

    /// Returns a register with the result of up to `depth` levels of operations.
    fn number(&mut self, depth: u32) -> String {
        let constant = if self.rng.bool() { self.rng.i64(-4..70) } else { self.pick(&EDGES) };
        if depth == 0 {
            let known = self.pick(&self.numbers.clone());
            return if self.rng.u8(..4) == 0 { self.compute("r", "mov.u32", &constant.to_string()) } else { known };
        }
        let first = self.number(depth - 1);
        let second = if self.rng.bool() { self.number(depth - 1) } else { constant.to_string() };
        let (opcode, second) = match self.rng.u8(..10) {
            0 => (self.pick(&["shl.b32", "shr.u32", "shr.s32"]), self.pick(&[0, 1, 2, 5, 26, 31, 32]).to_string()),
            1 => (self.pick(&["rem.u32", "div.u32", "rem.s32", "div.s32"]), self.rng.u32(1..70).to_string()),
            2 => {
                let opcode =
                    self.pick(&["cvt.u32.u16", "cvt.s32.s16", "cvt.u32.u8", "cvt.s32.s8", "not.b32", "neg.s32"]);
                return self.compute("r", opcode, &first);
            }
            3 => ("selp.b32", format!("{second}, {}", self.condition())),
            4 | 5 => (self.pick(&["min.u32", "min.s32", "max.u32", "max.s32", "and.b32"]), second),
            _ => (self.pick(&["add.s32", "sub.s32", "mul.lo.s32", "or.b32", "xor.b32"]), second),
        };
        self.compute("r", opcode, &format!("{first}, {second}"))
    }

    /// Returns an index that is usually below `len`, by one of the means that kernels use. It may branch to `skip`.
    fn index(&mut self, len: i64, skip: &str) -> String {
        let depth = self.rng.u32(..3);
        let number = self.number(depth);
        let len = (len + i64::from(self.is_rare())).max(1);
        match self.rng.u8(..25) {
            0 => number,
            1..5 => self.compute("r", "and.b32", &format!("{number}, {}", len - 1)),
            5..9 => self.compute("r", "rem.u32", &format!("{number}, {len}")),
            9..12 => self.compute("r", "min.u32", &format!("{number}, {}", len - 1)),
            12..15 => {
                let least = -i64::from(self.is_rare());
                let above = self.compute("r", "max.s32", &format!("{number}, {least}"));
                self.compute("r", "min.s32", &format!("{above}, {}", len - 1))
            }
            _ => {
                let sign = if self.is_rare() { "s" } else { "u" };
                let tests = [
                    format!("ge.{sign}32 #, {number}, {len}"),
                    format!("gt.{sign}32 #, {number}, {}", len - 1),
                    format!("le.{sign}32 #, {len}, {number}"),
                ];
                let mut is_beyond = self.name("q");
                line!(self, "setp.{};", self.pick(&tests).replace('#', &is_beyond));
                if self.rng.bool() {
                    let opcode = if self.is_rare() { "and.pred" } else { "or.pred" };
                    let other = self.condition();
                    is_beyond = self.compute("q", opcode, &format!("{is_beyond}, {other}"));
                }
                line!(self, "@{is_beyond} bra {skip};");
                number
            }
        }
    }

    /// Returns the address of an array, which is generic if `space` is empty.
    fn start(&mut self, (name, own_space, ..): (&str, &str, i64, bool), space: &str) -> String {
        match (name, space) {
            ("in" | "out", "") => name.into(),
            ("in" | "out", _) => self.compute("d", "cvta.to.global.u64", name),
            (_, "") => self.compute("d", &format!("cvta.{own_space}.u64"), name),
            _ => self.compute("d", "mov.u64", name),
        }
    }

    /// Returns `start + index * stride`.
    fn offset(&mut self, start: &str, index: &str, stride: i64) -> String {
        let sign = self.pick(&["u", "s"]);
        if self.rng.u8(..4) == 0 {
            return self.compute("d", &format!("mad.wide.{sign}32"), &format!("{index}, {stride}, {start}"));
        }
        let offset = if self.rng.bool() {
            self.compute("d", &format!("mul.wide.{sign}32"), &format!("{index}, {stride}"))
        } else {
            let wide = self.compute("d", &format!("cvt.{sign}64.{sign}32"), index);
            self.compute("d", "shl.b64", &format!("{wide}, {}", stride.ilog2()))
        };
        if self.rng.u8(..8) > 0 {
            return self.compute("d", "add.s64", &format!("{start}, {offset}"));
        }
        let sum = self.name("d");
        line!(
            self,
            "{{ .param .b64 a; .param .b64 b; .param .b64 s; st.param.b64 [a], {start}; st.param.b64 [b], {offset}; \
            call (s), plus, (a, b); ld.param.b64 {sum}, [s]; }}"
        );
        sum
    }

    /// Adds a load, a store or an atomic. What is loaded goes into `x`, which no address depends on.
    fn access(&mut self, space: &str, address: &str, bytes: i64, writes: bool) {
        let (ty, operand) = match bytes {
            1 => ("u8", "y"),
            2 => ("u16", "y"),
            4 => ("u32", "y"),
            8 => ("v2.u32", "{y, y2}"),
            _ => ("v4.u32", "{y, y2, y3, y4}"),
        };
        if writes && bytes == 4 && matches!(space, ".global" | ".shared") && self.rng.bool() {
            line!(self, "atom{space}.add.u32 y, [{address}], 5;");
        } else if writes {
            line!(self, "st{space}.{ty} [{address}], {operand};");
        } else {
            line!(self, "ld{space}.{ty} {operand}, [{address}];");
        }
        line!(self, "mad.lo.u32 x, x, 3, y;");
    }

    /// Adds a few accesses at constant offsets from one address.
    fn accesses(&mut self) {
        let array @ (name, own_space, mut size, mut is_writable) = self.pick(&ARRAYS);
        let space = if self.rng.u8(..3) == 0 { String::new() } else { format!(".{own_space}") };
        let bytes = if name == "small" { self.pick(&[1, 2, 4]) } else { self.pick(&[1, 2, 4, 4, 4, 8, 16]) };
        let stride = if self.is_rare() { (bytes / 2).max(1) } else { bytes << self.rng.u8(..2) };
        let count = self.rng.i64(1..4);
        let skip = self.name("L");
        let mut start = self.start(array, &space);
        if space.is_empty() && bytes <= 4 && self.rng.u8(..3) == 0 {
            let other = self.pick(&ARRAYS);
            let [second, condition] = [self.start(other, ""), self.condition()];
            start = self.compute("d", "selp.b64", &format!("{start}, {second}, {condition}"));
            size = size.min(other.2);
            is_writable &= other.3;
        }
        if self.rng.u8(..10) == 0 {
            line!(self, "st.local.u64 [saved], {start};");
            start = self.compute("d", "ld.local.u64", "[saved]");
        }
        let index = self.index((size - count * bytes) / stride + 1, &skip);
        // Some of the offset may be added to the index, and taken away again by the accesses.
        let shift = self.pick(&[0, 0, 0, 1, 5]);
        let shifted = self.compute("r", "add.s32", &format!("{index}, {shift}"));
        let mut address = if space == ".shared" && self.rng.bool() {
            let start = self.compute("r", "mov.u32", name);
            self.compute("r", "mad.lo.s32", &format!("{shifted}, {stride}, {start}"))
        } else {
            self.offset(&start, if shift == 0 { &index } else { &shifted }, stride)
        };
        let added = self.pick(&[0, 0, 16, -32]);
        if added != 0 {
            let (prefix, opcode) = if address.starts_with('r') { ("r", "add.s32") } else { ("d", "add.s64") };
            address = self.compute(prefix, opcode, &format!("{address}, {added}"));
        }
        for element in 0..count {
            let error = if self.is_rare() { self.pick(&[-bytes, bytes, 1]) } else { 0 };
            let writes = if is_writable { self.rng.bool() } else { space != ".const" && self.is_rare() };
            let offset = element * bytes - shift * stride - added + error;
            self.access(&space, &format!("{address}+{offset}"), bytes, writes);
        }
        line!(self, "{skip}:");
    }

    /// Adds a counted loop that walks a pointer through an array, and that may have more statements.
    fn walk(&mut self, depth: u32) {
        let array @ (_, space, size, is_writable) = self.pick(&ARRAYS);
        let stride = self.pick(&[4, 8, 16]);
        let iterations = (size / stride).min(16) + i64::from(self.rng.u8(..6) == 0);
        let start = self.start(array, space);
        let (first, step) = (self.pick(&[0, 0, 3, -2, i64::from(i32::MAX) - 20]), self.pick(&[1, 1, -1]));
        let is_backward = self.rng.bool();
        let pointer = self.compute("d", "add.s64", &format!("{start}, {}", if is_backward { size - 4 } else { 0 }));
        let counter = self.compute("r", "mov.u32", &first.to_string());
        let again = self.name("L");
        line!(self, "{again}:");
        let writes = is_writable && self.rng.bool();
        self.access(&format!(".{space}"), &pointer, 4, writes);
        self.numbers.push(counter.clone());
        self.statements(depth, 1);
        line!(self, "add.s64 {pointer}, {pointer}, {};", if is_backward { -stride } else { stride });
        line!(self, "add.s32 {counter}, {counter}, {step};");
        let end = first + step * iterations;
        let tests =
            [("ne", end), (if step > 0 { "lt" } else { "gt" }, end), (if step > 0 { "le" } else { "ge" }, end - step)];
        let (comparison, bound) = self.pick(&tests);
        let repeats = self.compute("q", &format!("setp.{comparison}.s32"), &format!("{counter}, {bound}"));
        line!(self, "@{repeats} bra {again};");
    }

    fn statements(&mut self, depth: u32, max: u32) {
        let known = self.numbers.len();
        for _ in 0..self.rng.u32(max / 2..=max) {
            match self.rng.u8(..10) {
                0 | 1 if depth > 0 => self.walk(depth - 1),
                2 if depth > 0 => {
                    // A register that has one value or another after a branch.
                    let [first, condition, end] = [self.number(1), self.condition(), self.name("L")];
                    let merged = self.compute("r", "mov.u32", &first);
                    line!(self, "@{condition} bra {end};");
                    self.statements(depth - 1, 2);
                    let [second, other] = [self.number(2), self.condition()];
                    line!(self, "@{}{other} mov.u32 {merged}, {second};\n{end}:", self.pick(&["", "!"]));
                    self.numbers.push(merged);
                }
                3 => {
                    let ty = self.pick(&["u8", "s8", "u16", "s16", "u32"]);
                    let source = format!("[in+{}]", 4 * self.rng.u8(..100) as u32);
                    let loaded = self.compute("r", &format!("ld.global.{ty}"), &source);
                    self.numbers.push(loaded);
                }
                _ => self.accesses(),
            }
        }
        self.numbers.truncate(known);
    }
}

pub fn kernel(seed: u64) -> String {
    let numbers = ["t", "i", "lane"].map(String::from).into();
    let mut generator = Generator { rng: Rng::with_seed(seed), code: String::new(), names: 0, numbers };
    generator.statements(2, 6);
    let Generator { code, names, .. } = generator;
    let mut clear = String::new();
    for (name, space, size, _) in ARRAYS.into_iter().filter(|(_, space, ..)| matches!(*space, "shared" | "local")) {
        clear += &format!(
            "mov.u64 at, {name}; mov.u32 y, 0; {name}_next: st.{space}.u32 [at], y; add.u64 at, at, 4; add.u32 y, y, 4; \
            setp.lt.u32 p, y, {size}; @p bra {name}_next;\n"
        );
    }
    let count = names + 1;
    let code = format!(
        ".reg .b32 r<{count}>, lane, y2, y3, y4; .reg .b64 d<{count}>; .reg .pred q<{count}>;
        .local .align 16 .b8 own[64]; .local .b64 saved;
        {clear}mov.u32 lane, %laneid; mov.u32 x, 1; mov.u32 y2, 2; mov.u32 y3, 3; mov.u32 y4, 4;
        {code}st.global.u32 [out], x;"
    );
    ptx(DECLARATIONS, &code)
}

#[test]
fn guards_stop_just_the_kernels_that_the_cpu_stops() {
    let seeds = std::env::var("CUGL_SEEDS").map_or(60, |count| count.parse().unwrap());
    let (mut valid, mut alike) = (0, 0);
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let input = Vec::from_iter((0..100).map(|_| if rng.bool() { rng.u32(..70) } else { rng.u32(..) }));
        // The threads race for the values in memory, so only a lone thread's result is compared.
        let is_alone = seed % 3 == 0;
        let (blocks, threads) = if is_alone { (1, 1) } else { (2, 64) };
        let setup = Setup { blocks, threads, words: [input, vec![7; 100]], ..Setup::default() };
        let text = kernel(seed);
        match (setup.run_guarded(&text, "run"), setup.run_plain(&text, "run")) {
            (Ok(guarded), Ok(plain)) => {
                assert!(!is_alone || guarded == plain, "seed {seed} gives another result\n{text}");
                valid += 1;
            }
            // A kernel may have several mistakes, and the two may meet them in different orders.
            (Err(guarded), Err(plain)) => alike += u64::from(guarded == plain),
            // The CPU confines an address to its array only if it can come from no other.
            (Err(_), Ok(_)) if ["selp.b64", "[saved]", "call (s)"].iter().any(|merges| text.contains(merges)) => {}
            (guarded, plain) => {
                panic!("seed {seed}: with guards {:?}, without {:?}\n{text}", guarded.err(), plain.err())
            }
        }
    }
    assert!(valid > seeds / 4 && alike > seeds / 4, "of {seeds}, {valid} are valid and {alike} fail alike");
}
