//! The syntax of function bodies and variable initializers, and their parser.
//!
//! Names are not resolved here, and opcodes are not checked.

pub use crate::expression::Literal;
use crate::expression::is_name;
pub use crate::source::Position;
use crate::{Reader, Result, Space, Value};

/// An operand of an instruction.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    /// The value of a constant expression.
    Literal(Literal),
    /// The name of a register, variable, function or label, and a constant that is added to it, as in `table+8`.
    Name(&'a str, i64),
    /// A negated predicate, as in `!p`.
    Not(&'a str),
    /// Two destinations, as in `a|b`.
    Pair(Box<[Self; 2]>),
    /// A vector in braces, or the arguments or results of a call in parentheses.
    List(Vec<Self>),
    /// The contents of square brackets: an address, or a texture or surface with its coordinates.
    Address(Vec<Self>),
}

/// An instruction, such as `@p add.s32 a, b, 1;`.
#[derive(Debug)]
pub struct Instruction<'a> {
    /// The guard predicate, which follows `@`.
    pub guard: Option<Operand<'a>>,
    /// The opcode with all its modifiers, such as `add.s32`.
    pub opcode: &'a str,
    /// The operands, in the order in which they are written.
    pub operands: Vec<Operand<'a>>,
}

/// A statement in a function's body.
#[derive(Debug)]
pub enum Statement<'a> {
    /// A `{`, which opens a scope.
    Open,
    /// A `}`, which closes a scope.
    Close,
    /// A label.
    Label(&'a str),
    /// A `.branchtargets` directive: its own label, and the labels that it lists.
    Targets(&'a str, Vec<&'a str>),
    /// A `.reg` declaration of one register, or of a numbered range such as `%r<4>`.
    Registers {
        /// The register's name, or the prefix of the names in the range.
        name: &'a str,
        /// The length of the range. Its registers are numbered from 0.
        count: Option<usize>,
        /// The type of each element, with no dot, such as `b32`.
        scalar: &'a str,
        /// The number of elements in each register: 2 or 4 for a vector, and otherwise 1.
        lanes: usize,
    },
    /// The declaration of a `.local`, `.param` or `.shared` variable.
    Variable(Space, Value<'a>),
    /// An instruction.
    Instruction(Instruction<'a>),
    /// A `.loc`: the source position of the instructions that follow, and that of the call if they were inlined.
    Location(Position, Option<Position>),
    /// `.pragma "nounroll"`. Other pragmas are skipped.
    NoUnroll,
}

/// The predicate whose assignment marks an out-of-bounds index in a checked build of `cugl.cuh`.
pub const BAD_INDEX: &str = "cugl_bad_index";

impl<'a> Instruction<'a> {
    /// If this is `setp.ge.u64 cugl_bad_index, index, length`, returns the index and the length.
    pub fn bad_index(&self) -> Option<[&Operand<'a>; 2]> {
        match (self.opcode, &self.operands[..]) {
            ("setp.ge.u64", [Operand::Name(BAD_INDEX, 0), index, len]) => Some([index, len]),
            _ => None,
        }
    }
}

/// One scalar of a variable's initializer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InitialValue<'a> {
    /// The value of a constant expression.
    Literal(Literal),
    /// `Address(name, offset, shift)` is `(address + offset) >> shift`, for the variable or function `name`.
    Address(&'a str, i64, u32),
}

impl<'a> Reader<'a> {
    /// Parses a function's [`body`](crate::Function::body). Returns each statement with its position, for errors.
    ///
    /// # Errors
    ///
    /// Fails on a syntax error.
    pub fn statements(mut self) -> Result<Vec<(Self, Statement<'a>)>> {
        let mut statements = Vec::new();
        let mut depth = 0;
        loop {
            let word = self.next()?;
            let position = self;
            let statement = match word {
                "{" => {
                    depth = self.deeper(depth)?;
                    Statement::Open
                }
                "}" if depth == 0 => return Ok(statements),
                "}" => {
                    depth -= 1;
                    Statement::Close
                }
                ".local" => self.local_variable(Space::Local)?,
                ".param" => self.local_variable(Space::Parameter)?,
                ".shared" => self.local_variable(Space::Shared)?,
                ".loc" => self.location()?,
                ".pragma" => {
                    let is_nounroll = self.peek()? == "\"nounroll\"";
                    self.skip_statement()?;
                    if !is_nounroll {
                        continue;
                    }
                    Statement::NoUnroll
                }
                ";" => continue,
                _ if word.starts_with(".reg") => {
                    self.registers(word, |statement| statements.push((position, statement)))?;
                    continue;
                }
                _ if is_name(word) && self.accept(":")? => match self.peek()? {
                    ".branchtargets" => {
                        self.next()?;
                        Statement::Targets(word, self.list(";", Self::name)?)
                    }
                    ".callprototype" | ".calltargets" => {
                        self.skip_statement()?;
                        continue;
                    }
                    _ => Statement::Label(word),
                },
                "@" => {
                    let guard = self.operand(0, false)?;
                    let opcode = self.name()?;
                    self.instruction(Some(guard), opcode)?
                }
                _ if is_name(word) => self.instruction(None, word)?,
                _ => return self.unexpected("an instruction", word),
            };
            statements.push((position, statement));
        }
    }

    /// Parses a variable's [initializer](crate::Variable::initial), and passes each scalar to `visit` in order.
    ///
    /// As in ptxas, a row of a multidimensional array that has too few elements is not padded.
    ///
    /// # Errors
    ///
    /// Fails on a syntax error, or with the first error that `visit` returns.
    pub fn initializer(mut self, mut visit: impl FnMut(InitialValue<'a>) -> Result<()>) -> Result<()> {
        let mut depth = 0;
        loop {
            match self.peek()? {
                ";" => return Ok(()),
                "{" => depth = self.deeper(depth)?,
                "}" => depth = depth.saturating_sub(1),
                "," => {}
                word => {
                    let scalar = if is_name(word) { self.address(0)? } else { self.constant_or_byte()? };
                    visit(scalar)?;
                    continue;
                }
            }
            self.next()?;
        }
    }

    fn name(&mut self) -> Result<&'a str> {
        let word = self.next()?;
        if is_name(word) { Ok(word) } else { self.unexpected("a name", word) }
    }

    /// Parses items that are separated by commas, up to and including the token `end`.
    fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.accept(end)? {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn local_variable(&mut self, space: Space) -> Result<Statement<'a>> {
        let value = self.value()?;
        self.expect(";")?;
        Ok(Statement::Variable(space, value))
    }

    /// Parses the operands that follow an opcode.
    fn instruction(&mut self, guard: Option<Operand<'a>>, opcode: &'a str) -> Result<Statement<'a>> {
        let operands = self.list(";", |reader| reader.operand(0, opcode.starts_with("call")))?;
        Ok(Statement::Instruction(Instruction { guard, opcode, operands }))
    }

    /// Parses one operand. Parentheses enclose a list in a call, and an expression anywhere else.
    fn operand(&mut self, depth: usize, is_in_call: bool) -> Result<Operand<'a>> {
        let depth = self.deeper(depth)?;
        let mut after_word = *self;
        let word = after_word.next()?;
        let mut list_until = |end| {
            *self = after_word;
            self.list(end, |reader| reader.operand(depth, false))
        };
        let first = match word {
            "{" => Operand::List(list_until("}")?),
            "(" if is_in_call => Operand::List(list_until(")")?),
            "[" => Operand::Address(list_until("]")?),
            "!" if is_name(after_word.peek()?) => {
                *self = after_word;
                Operand::Not(self.name()?)
            }
            _ if is_name(word) => {
                *self = after_word;
                Operand::Name(word, self.offset_after_name()?)
            }
            _ => Operand::Literal(self.constant()?),
        };
        if !self.accept("|")? {
            return Ok(first);
        }
        let second = self.operand(depth, false)?;
        Ok(Operand::Pair(Box::new([first, second])))
    }

    /// Parses a `.reg` declaration, and passes a statement for each name to `add`.
    ///
    /// `directive` is the first token, which may include the type, as in `.reg.b32`.
    fn registers(&mut self, directive: &'a str, mut add: impl FnMut(Statement<'a>)) -> Result<()> {
        let mut types: Vec<_> = directive.split('.').skip(2).collect();
        while self.peek()?.starts_with('.') {
            types.extend(self.next()?.split('.').skip(1));
        }
        let (lanes, scalar) = match types[..] {
            [scalar] => (1, scalar),
            ["v2", scalar] => (2, scalar),
            ["v4", scalar] => (4, scalar),
            _ => return self.fail("a register declaration must have exactly one type"),
        };
        self.list(";", |reader| {
            let name = reader.name()?;
            let mut count = None;
            if reader.accept("<")? {
                count = Some(reader.number()?);
                reader.expect(">")?;
            }
            add(Statement::Registers { name, count, scalar, lanes });
            Ok(())
        })?;
        Ok(())
    }

    /// Parses an address in an initializer, such as `name + 4` or `generic(name) + 4`.
    fn address(&mut self, shift: u32) -> Result<InitialValue<'a>> {
        let mut name = self.name()?;
        if name == "generic" && self.accept("(")? {
            name = self.name()?;
            self.expect(")")?;
        }
        Ok(InitialValue::Address(name, self.offset_after_name()?, shift))
    }

    /// Parses a constant, or a mask that selects one byte of an address or a number, as in `0xFF00(name)`.
    fn constant_or_byte(&mut self) -> Result<InitialValue<'a>> {
        let shift = match self.constant()? {
            Literal::Integer(mask) if mask != 0 && self.accept("(")? => mask.trailing_zeros(),
            literal => return Ok(InitialValue::Literal(literal)),
        };
        let byte = if is_name(self.peek()?) {
            self.address(shift)?
        } else {
            InitialValue::Literal(Literal::Integer(self.integer()? >> shift))
        };
        self.expect(")")?;
        Ok(byte)
    }
}
