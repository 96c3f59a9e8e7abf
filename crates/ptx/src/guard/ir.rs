//! The form in which a kernel is analysed: basic blocks of PTX instructions, with every name resolved.

use std::borrow::Cow;
use std::fmt;

use super::allowed::Kind;
use crate::Space;
use crate::code::{Literal, Position};
use crate::fault::Geometry;

/// An index into [`Body::values`].
pub(super) type ValueId = usize;

/// An index into [`Body::regions`].
pub(super) type RegionId = usize;

/// A scalar operand.
#[derive(Clone, Copy, Debug)]
pub(super) enum Value<'a> {
    /// A register of this many bits. A predicate has one.
    Register(u32),
    Literal(Literal),
    /// The address of a variable or a parameter in its own state space, plus a number of bytes.
    Address(RegionId, i64),
    /// A special register, such as `%tid.x`.
    Special(&'a str),
}

/// Something that a kernel may access: the memory or the image of an argument, a variable, or a parameter.
#[derive(Clone, Debug)]
pub(super) struct Region<'a> {
    pub kind: RegionKind,
    /// The name of the variable or the parameter in the original PTX.
    pub name: &'a str,
    pub space: Space,
    /// The size, unless each launch chooses it.
    pub bytes: Option<u64>,
    pub align: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RegionKind {
    /// The memory behind the pointer at this byte offset in a kernel parameter.
    Argument { parameter: usize, offset: usize },
    /// The image that a kernel parameter names, with the geometry that every launch guarantees.
    Image { parameter: usize, is_texture: bool, geometry: Option<Geometry> },
    /// The bytes of the kernel parameter with this index.
    Parameter(usize),
    /// A variable that is declared outside any function.
    ModuleVariable,
    /// A variable that is declared in a function, by the statement at this offset.
    FunctionVariable(usize),
    /// An argument or a result of a call. It is kept in local memory unless it can become registers.
    CallParameter,
}

impl Region<'_> {
    /// Whether the region is memory or an image that a launch passes.
    pub fn is_argument(&self) -> bool {
        matches!(self.kind, RegionKind::Argument { .. } | RegionKind::Image { .. })
    }

    /// Whether no launch may write the region. The name of a string literal starts with `$`.
    pub fn is_constant(&self) -> bool {
        matches!(self.space, Space::Constant | Space::Parameter)
            || (self.kind == RegionKind::ModuleVariable && self.name.starts_with('$'))
    }
}

#[derive(Clone, Debug)]
pub(super) enum Operand<'a> {
    Value(ValueId),
    /// A register with a selector, as in `a.b0`.
    Part(ValueId, &'a str),
    Not(ValueId),
    /// `_`, which discards a result.
    Sink,
    Pair(Box<[Self; 2]>),
    Vector(Vec<Self>),
    /// `[value+offset]`
    Address(ValueId, i64),
    /// `[handle, {coordinates}]`
    Image(ValueId, Vec<Self>),
}

impl Operand<'_> {
    pub fn value(&self) -> Option<ValueId> {
        if let Self::Value(value) = *self { Some(value) } else { None }
    }

    pub fn for_each_value(&self, visit: &mut impl FnMut(ValueId)) {
        match self {
            Self::Value(value) | Self::Part(value, _) | Self::Not(value) | Self::Address(value, _) => visit(*value),
            Self::Sink => {}
            Self::Pair(pair) => pair.iter().for_each(|operand| operand.for_each_value(visit)),
            Self::Vector(all) => all.iter().for_each(|operand| operand.for_each_value(visit)),
            Self::Image(handle, coordinates) => {
                visit(*handle);
                coordinates.iter().for_each(|operand| operand.for_each_value(visit));
            }
        }
    }

    pub fn map_values(&mut self, map: &mut impl FnMut(ValueId) -> ValueId) {
        match self {
            Self::Value(value) | Self::Part(value, _) | Self::Not(value) | Self::Address(value, _) => {
                *value = map(*value)
            }
            Self::Sink => {}
            Self::Pair(pair) => pair.iter_mut().for_each(|operand| operand.map_values(map)),
            Self::Vector(all) => all.iter_mut().for_each(|operand| operand.map_values(map)),
            Self::Image(handle, coordinates) => {
                *handle = map(*handle);
                coordinates.iter_mut().for_each(|operand| operand.map_values(map));
            }
        }
    }

    /// The elements of a vector, or else the operand itself.
    pub fn elements(&self) -> &[Self] {
        if let Self::Vector(all) = self { all } else { std::slice::from_ref(self) }
    }
}

/// An instruction with no guard predicate. One that had a guard has a branch around it instead.
#[derive(Clone, Debug)]
pub(super) struct Instruction<'a> {
    pub opcode: Cow<'a, str>,
    pub kind: Kind,
    pub result: Option<Operand<'a>>,
    pub sources: Vec<Operand<'a>>,
    /// The offset of the statement in the original PTX.
    pub offset: usize,
    pub position: Option<Position>,
}

impl Instruction<'_> {
    pub fn for_each_source(&self, mut visit: impl FnMut(ValueId)) {
        self.sources.iter().for_each(|operand| operand.for_each_value(&mut visit));
    }

    pub fn for_each_result(&self, mut visit: impl FnMut(ValueId)) {
        self.result.iter().for_each(|operand| operand.for_each_value(&mut visit));
    }
}

/// Where threads go at the end of a basic block.
#[derive(Clone, Debug, Default)]
pub(super) enum Terminator {
    #[default]
    Exit,
    Jump(usize),
    /// Goes to the first target if the predicate is true, and otherwise to the second.
    Branch(ValueId, [usize; 2]),
    /// `brx.idx`, with the offset of its statement.
    Switch(ValueId, Vec<usize>, usize),
}

impl Terminator {
    pub fn targets(&self) -> &[usize] {
        match self {
            Self::Exit => &[],
            Self::Jump(target) => std::slice::from_ref(target),
            Self::Branch(_, targets) => targets,
            Self::Switch(_, targets, _) => targets,
        }
    }

    /// The value that chooses the target.
    pub fn condition(&self) -> Option<ValueId> {
        match *self {
            Self::Branch(value, _) | Self::Switch(value, ..) => Some(value),
            Self::Exit | Self::Jump(_) => None,
        }
    }
}

/// A value that depends on the predecessor from which its basic block was entered.
#[derive(Clone, Debug)]
pub(super) struct Phi {
    pub result: ValueId,
    /// Each predecessor, with the value that comes from it.
    pub inputs: Vec<(usize, ValueId)>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Block<'a> {
    pub phis: Vec<Phi>,
    pub instructions: Vec<Instruction<'a>>,
    pub terminator: Terminator,
    /// Whether the block has `.pragma "nounroll"`.
    pub is_not_unrolled: bool,
}

/// The code of one kernel or function.
#[derive(Debug, Default)]
pub(super) struct Body<'a> {
    /// The first is the entry, which no branch leads to.
    pub blocks: Vec<Block<'a>>,
    /// The blocks in the order of the original text.
    pub layout: Vec<usize>,
    pub values: Vec<Value<'a>>,
    pub regions: Vec<Region<'a>>,
}

impl<'a> Body<'a> {
    pub fn new_value(&mut self, value: Value<'a>) -> ValueId {
        self.values.push(value);
        self.values.len() - 1
    }

    /// The size of a register, or `None` for any other value.
    pub fn register_bits(&self, value: ValueId) -> Option<u32> {
        if let Value::Register(bits) = self.values[value] { Some(bits) } else { None }
    }
}

/// Writes a literal so that ptxas reads the same bits.
pub(super) fn write_literal(f: &mut impl fmt::Write, literal: Literal) -> fmt::Result {
    match literal {
        Literal::Integer(value) => write!(f, "{value}"),
        Literal::Single(bits) => write!(f, "0f{bits:08X}"),
        Literal::Double(value) => write!(f, "0d{:016X}", value.to_bits()),
    }
}
