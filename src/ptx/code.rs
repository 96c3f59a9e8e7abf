//! Reads a function's code and a variable's initial value.

use super::{Reader, Space, Value};
use crate::error::Result;

/// How deep braces may be nested, in code or in a value.
const MOST_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Literal {
    Integer(i64),
    /// A single's bits.
    Single(u32),
    Double(f64),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operand<'a> {
    Literal(Literal),
    /// A register, variable, function or label, and an offset.
    Name(&'a str, i64),
    /// `!p`
    Not(&'a str),
    /// `a|b`
    Pair(Box<[Self; 2]>),
    /// In braces or round brackets.
    List(Vec<Self>),
    /// In square brackets.
    Address(Vec<Self>),
}

#[derive(Debug)]
pub(crate) struct Instruction<'a> {
    pub guard: Option<Operand<'a>>,
    pub opcode: &'a str,
    pub operands: Vec<Operand<'a>>,
}

#[derive(Debug)]
pub(crate) enum Statement<'a> {
    Open,
    Close,
    Label(&'a str),
    /// A label for a list of labels.
    Targets(&'a str, Vec<&'a str>),
    /// One register or, with a count, so many with their numbers after the name.
    Registers {
        name: &'a str,
        count: Option<usize>,
        scalar: &'a str,
        lanes: usize,
    },
    Variable(Space, Value<'a>),
    Instruction(Instruction<'a>),
}

/// One scalar of an initial value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Initial<'a> {
    Literal(Literal),
    /// A variable's or a function's address with an offset, shifted right by so many bits.
    Address(&'a str, i64, u32),
}

fn is_name(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic() || matches!(c, '_' | '$' | '%'))
}

fn literal(word: &str) -> Option<Literal> {
    let integer = |digits: &str, radix| u64::from_str_radix(digits.trim_end_matches('U'), radix).ok();
    Some(match word.split_at_checked(2) {
        Some(("0f" | "0F", digits)) => Literal::Single(u32::from_str_radix(digits, 16).ok()?),
        Some(("0d" | "0D", digits)) => Literal::Double(f64::from_bits(u64::from_str_radix(digits, 16).ok()?)),
        Some(("0x" | "0X", digits)) => Literal::Integer(integer(digits, 16)? as i64),
        Some(("0b" | "0B", digits)) => Literal::Integer(integer(digits, 2)? as i64),
        _ if word == "WARP_SZ" => Literal::Integer(32),
        _ if is_name(word) => return None,
        _ if word.contains(['.', 'e', 'E']) => Literal::Double(word.parse().ok()?),
        _ => Literal::Integer(integer(word, if word.starts_with('0') { 8 } else { 10 })? as i64),
    })
}

impl<'a> Reader<'a> {
    fn expect(&mut self, wanted: &str) -> Result<()> {
        match self.next()? {
            found if found == wanted => Ok(()),
            found => self.fail(format!("`{found}` stands where `{wanted}` should")),
        }
    }

    fn peek(mut self) -> Result<&'a str> {
        self.next()
    }

    fn name(&mut self) -> Result<&'a str> {
        let word = self.next()?;
        if is_name(word) { Ok(word) } else { self.fail(format!("`{word}` stands where a name should")) }
    }

    fn deeper(&self, depth: usize) -> Result<usize> {
        match depth < MOST_DEPTH {
            true => Ok(depth + 1),
            false => self.fail(format!("brackets are nested deeper than the limit of {MOST_DEPTH}")),
        }
    }

    fn signed(&mut self) -> Result<Literal> {
        let (is_negative, is_inverted, word) = (self.take("-")?, self.take("~")?, self.next()?);
        Ok(match literal(word) {
            Some(Literal::Integer(value)) => {
                let value = if is_inverted { !value } else { value };
                Literal::Integer(if is_negative { value.wrapping_neg() } else { value })
            }
            Some(Literal::Single(bits)) => Literal::Single(bits ^ u32::from(is_negative) << 31),
            Some(Literal::Double(value)) => Literal::Double(if is_negative { -value } else { value }),
            None => return self.fail(format!("`{word}` stands where a number should")),
        })
    }

    fn integer(&mut self) -> Result<i64> {
        match self.signed()? {
            Literal::Integer(value) => Ok(value),
            _ => self.fail("a float stands where an integer should"),
        }
    }

    /// Adds any terms that follow, each of which may be a product, as inline assembly has them.
    fn sum(&mut self, mut term: i64) -> Result<i64> {
        let mut sum = 0i64;
        loop {
            match self.peek()? {
                "*" => term = term.wrapping_mul(self.next().and_then(|_| self.integer())?),
                "+" | "-" => {
                    self.take("+")?;
                    (sum, term) = (sum.wrapping_add(term), self.integer()?);
                }
                _ => return Ok(sum.wrapping_add(term)),
            }
        }
    }

    fn constant(&mut self) -> Result<Literal> {
        match self.signed()? {
            Literal::Integer(first) => self.sum(first).map(Literal::Integer),
            float => Ok(float),
        }
    }

    fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        while !self.take(end)? {
            if !all.is_empty() {
                self.expect(",")?;
            }
            all.push(item(self)?);
        }
        Ok(all)
    }

    fn operand(&mut self, depth: usize) -> Result<Operand<'a>> {
        let (depth, word) = (self.deeper(depth)?, self.peek()?);
        let mut within = |end| self.next().and_then(|_| self.list(end, |reader| reader.operand(depth)));
        let first = match word {
            "{" => Operand::List(within("}")?),
            "(" => Operand::List(within(")")?),
            "[" => Operand::Address(within("]")?),
            "!" => Operand::Not(self.next().and_then(|_| self.name())?),
            _ if is_name(word) && word != "WARP_SZ" => Operand::Name(self.next()?, self.sum(0)?),
            _ => Operand::Literal(self.constant()?),
        };
        Ok(if self.take("|")? { Operand::Pair(Box::new([first, self.operand(depth)?])) } else { first })
    }

    fn registers(&mut self, first: &'a str, mut add: impl FnMut(Statement<'a>)) -> Result<()> {
        let mut types = Vec::from_iter(first.split('.').skip(2));
        while self.peek()?.starts_with('.') {
            types.extend(self.next()?.split('.').skip(1));
        }
        let (lanes, scalar) = match types[..] {
            [scalar] => (1, scalar),
            ["v2", scalar] => (2, scalar),
            ["v4", scalar] => (4, scalar),
            _ => return self.fail("these registers have no one type"),
        };
        let declare = |reader: &mut Self| {
            let (name, is_range) = (reader.name()?, reader.take("<")?);
            let count = is_range.then(|| reader.number().and_then(|count| reader.expect(">").map(|()| count)));
            add(Statement::Registers { name, count: count.transpose()?, scalar, lanes });
            Ok(())
        };
        self.list(";", declare).map(drop)
    }

    /// Reads a function's body, and gives each statement with its place.
    pub fn code(mut self) -> Result<Vec<(Self, Statement<'a>)>> {
        let (mut all, mut depth) = (Vec::new(), 0);
        loop {
            let (word, place) = (self.next()?, self);
            let mut variable = |space| {
                let value = self.value()?;
                self.expect(";").map(|()| Statement::Variable(space, value))
            };
            let statement = match word {
                "{" => {
                    depth = self.deeper(depth)?;
                    Statement::Open
                }
                "}" if depth == 0 => return Ok(all),
                "}" => {
                    depth -= 1;
                    Statement::Close
                }
                ".local" => variable(Space::Local)?,
                ".param" => variable(Space::Parameter)?,
                ".shared" => variable(Space::Shared)?,
                ".loc" => {
                    self.skip_line();
                    continue;
                }
                ".pragma" => {
                    self.statement()?;
                    continue;
                }
                ";" => continue,
                _ if word.starts_with(".reg") => {
                    self.registers(word, |statement| all.push((place, statement)))?;
                    continue;
                }
                _ if is_name(word) && self.take(":")? => match self.peek()? {
                    ".branchtargets" => Statement::Targets(word, self.next().and_then(|_| self.list(";", Self::name))?),
                    ".callprototype" | ".calltargets" => {
                        self.statement()?;
                        continue;
                    }
                    _ => Statement::Label(word),
                },
                _ if word == "@" || is_name(word) => {
                    let guard = (word == "@").then(|| self.operand(0)).transpose()?;
                    let opcode = if guard.is_some() { self.name()? } else { word };
                    let operands = self.list(";", |reader| reader.operand(0))?;
                    Statement::Instruction(Instruction { guard, opcode, operands })
                }
                _ => return self.fail(format!("`{word}` stands where an instruction should")),
            };
            all.push((place, statement));
        }
    }

    /// `name + 4` or `generic(name) + 4`.
    fn address(&mut self, shift: u32) -> Result<Initial<'a>> {
        let mut name = self.name()?;
        if name == "generic" && self.take("(")? {
            name = self.name()?;
            self.expect(")")?;
        }
        Ok(Initial::Address(name, self.sum(0)?, shift))
    }

    /// Gives `visit` the scalars of an initial value, in their order.
    pub fn initial(mut self, mut visit: impl FnMut(Initial<'a>) -> Result<()>) -> Result<()> {
        let mut depth = 0;
        loop {
            match self.peek()? {
                ";" => return Ok(()),
                mark @ ("{" | "}" | ",") => {
                    depth =
                        if mark == "{" { self.deeper(depth)? } else { depth.saturating_sub(usize::from(mark == "}")) };
                    self.next()?;
                }
                word if is_name(word) => visit(self.address(0)?)?,
                _ => match self.constant()? {
                    // One byte of an address, as in `0xFF00(name)`.
                    Literal::Integer(mask) if mask != 0 && self.take("(")? => {
                        visit(self.address(mask.trailing_zeros())?).and_then(|()| self.expect(")"))?
                    }
                    literal => visit(Initial::Literal(literal))?,
                },
            }
        }
    }
}
