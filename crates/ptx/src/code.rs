//! Reads a function's code and a variable's initial value.

pub use super::expression::Literal;
use super::expression::is_name;
use super::{Reader, Space, Value};
use crate::Result;

#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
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
pub struct Instruction<'a> {
    pub guard: Option<Operand<'a>>,
    pub opcode: &'a str,
    pub operands: Vec<Operand<'a>>,
}

#[derive(Debug)]
pub enum Statement<'a> {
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
pub enum Initial<'a> {
    Literal(Literal),
    /// A variable's or a function's address with an offset, shifted right by so many bits.
    Address(&'a str, i64, u32),
}

impl<'a> Reader<'a> {
    fn name(&mut self) -> Result<&'a str> {
        let word = self.next()?;
        if is_name(word) { Ok(word) } else { self.fail(format!("`{word}` stands where a name should")) }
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

    /// Round brackets hold a list in a call, and an expression anywhere else.
    fn operand(&mut self, depth: usize, is_in_call: bool) -> Result<Operand<'a>> {
        let depth = self.deeper(depth)?;
        let mut after = *self;
        let word = after.next()?;
        let mut within = |end| {
            *self = after;
            self.list(end, |reader| reader.operand(depth, false))
        };
        let first = match word {
            "{" => Operand::List(within("}")?),
            "(" if is_in_call => Operand::List(within(")")?),
            "[" => Operand::Address(within("]")?),
            "!" if is_name(after.peek()?) => Operand::Not(self.next().and_then(|_| self.name())?),
            _ if is_name(word) => Operand::Name(self.next()?, self.offset_after_name()?),
            _ => Operand::Literal(self.constant()?),
        };
        Ok(if self.take("|")? { Operand::Pair(Box::new([first, self.operand(depth, false)?])) } else { first })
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
                    let guard = (word == "@").then(|| self.operand(0, false)).transpose()?;
                    let opcode = if guard.is_some() { self.name()? } else { word };
                    let operands = self.list(";", |reader| reader.operand(0, opcode.starts_with("call")))?;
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
        Ok(Initial::Address(name, self.offset_after_name()?, shift))
    }

    /// Gives `visit` the scalars of an initial value, in their order. As in ptxas, a short row is not padded.
    pub fn initial(mut self, mut visit: impl FnMut(Initial<'a>) -> Result<()>) -> Result<()> {
        let mut depth = 0;
        loop {
            let scalar = match self.peek()? {
                ";" => return Ok(()),
                mark @ ("{" | "}" | ",") => {
                    depth =
                        if mark == "{" { self.deeper(depth)? } else { depth.saturating_sub(usize::from(mark == "}")) };
                    self.next()?;
                    continue;
                }
                word if is_name(word) => self.address(0)?,
                _ => match self.constant()? {
                    // One byte of an address or of a number, as in `0xFF00(name)`.
                    Literal::Integer(mask) if mask != 0 && self.take("(")? => {
                        let byte = match is_name(self.peek()?) {
                            true => self.address(mask.trailing_zeros())?,
                            false => Initial::Literal(Literal::Integer(self.integer()? >> mask.trailing_zeros())),
                        };
                        self.expect(")")?;
                        byte
                    }
                    literal => Initial::Literal(literal),
                },
            };
            visit(scalar)?;
        }
    }
}
