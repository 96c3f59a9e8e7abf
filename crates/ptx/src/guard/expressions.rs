//! Says what each integer and predicate register computes, in a few operations that the analyses understand.
//!
//! The result is a graph of *nodes*. The first are the body's values, with the same indices. The others are constants,
//! and the steps of instructions that do several things, such as `mad.wide`. Arithmetic wraps at a node's size.

use super::allowed::{Kind, type_bits};
use super::graph::Graph;
use super::ir::{Body, Instruction, Operand, RegionId, RegionKind, Value, ValueId};
use crate::Space;
use crate::code::Literal;

pub(super) type NodeId = usize;

/// How many additions of constants are followed back from an address.
const MAX_CHAIN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
}

/// A comparison of two integers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Condition {
    pub comparison: Comparison,
    pub is_signed: bool,
    pub operands: [NodeId; 2],
}

impl Condition {
    fn negated(self) -> Self {
        let [first, second] = self.operands;
        let comparison = match self.comparison {
            Comparison::Equal => Comparison::NotEqual,
            Comparison::NotEqual => Comparison::Equal,
            Comparison::Less => Comparison::LessOrEqual,
            Comparison::LessOrEqual => Comparison::Less,
        };
        Self { comparison, operands: [second, first], ..self }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Op {
    /// A constant, sign-extended from the node's size.
    Constant(i64),
    /// The address at which a region starts in a state space, or an image's handle. A global address is also generic.
    Start(RegionId, Space),
    /// A special register, with its greatest value if that is known, and whether it differs within a warp.
    Special {
        max: Option<i64>,
        is_per_lane: bool,
    },
    Copy(NodeId),
    Add([NodeId; 2]),
    Subtract([NodeId; 2]),
    Multiply([NodeId; 2]),
    And([NodeId; 2]),
    Or([NodeId; 2]),
    Not(NodeId),
    /// A division by a positive constant that rounds down.
    Divide {
        dividend: NodeId,
        divisor: i64,
        is_signed: bool,
    },
    /// The remainder of an unsigned division by this positive constant.
    Remainder(NodeId, i64),
    Min {
        operands: [NodeId; 2],
        is_signed: bool,
    },
    Max {
        operands: [NodeId; 2],
        is_signed: bool,
    },
    /// The lowest `bits` of a node, as a signed or an unsigned number.
    Convert {
        from: NodeId,
        bits: u32,
        is_signed: bool,
    },
    /// One of two values, as a predicate chooses.
    Select([NodeId; 2], NodeId),
    Phi(Vec<NodeId>),
    Compare(Condition),
    /// An address that has been converted to or from a generic one.
    Cast(NodeId),
    /// This many bits from memory, `offset` bytes from an address. They are zero-extended unless `is_signed`.
    Load {
        space: Space,
        address: NodeId,
        offset: i64,
        bits: u32,
        is_signed: bool,
    },
    /// A value that other threads supply, through a warp collective, a barrier or a surface. These are its inputs.
    Exchange(Vec<NodeId>),
    /// Any other function of these inputs.
    Other(Vec<NodeId>),
}

impl Op {
    pub fn inputs(&self) -> &[NodeId] {
        match self {
            Self::Constant(_) | Self::Start(..) | Self::Special { .. } => &[],
            Self::Copy(input)
            | Self::Not(input)
            | Self::Divide { dividend: input, .. }
            | Self::Remainder(input, _)
            | Self::Convert { from: input, .. }
            | Self::Cast(input)
            | Self::Load { address: input, .. } => std::slice::from_ref(input),
            Self::Add(operands)
            | Self::Subtract(operands)
            | Self::Multiply(operands)
            | Self::And(operands)
            | Self::Or(operands)
            | Self::Min { operands, .. }
            | Self::Max { operands, .. }
            | Self::Select(operands, _)
            | Self::Compare(Condition { operands, .. }) => operands,
            Self::Phi(inputs) | Self::Exchange(inputs) | Self::Other(inputs) => inputs,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub op: Op,
    pub bits: u32,
    /// The basic block that computes it.
    pub block: usize,
}

pub(super) struct Expressions {
    pub nodes: Vec<Node>,
    /// The nodes in use. Each comes after its inputs, except that a phi may come before those from a loop's latch.
    pub order: Vec<NodeId>,
    /// The number of nodes that are the body's values.
    value_count: usize,
}

fn sign_extend(value: i64, bits: u32) -> i64 {
    let spare = 64u32.saturating_sub(bits);
    value << spare >> spare
}

/// Returns the size and the signedness of an integer type or of `pred`.
fn integer_type(word: &str) -> Option<(u32, bool)> {
    let bits = type_bits(word).filter(|&bits| bits <= 64 && !word.contains('f'))?;
    Some((bits, word.starts_with('s')))
}

impl Expressions {
    pub fn new(body: &Body, graph: &Graph) -> Self {
        let unknown =
            |value| Node { op: Op::Other(Vec::new()), bits: body.register_bits(value).unwrap_or(64), block: 0 };
        let nodes = (0..body.values.len()).map(unknown).collect();
        let all = Self { nodes, order: Vec::new(), value_count: body.values.len() };
        let mut builder = Builder { body, all, block: 0 };
        for value in (0..body.values.len()).filter(|&value| body.register_bits(value).is_none()) {
            let op = builder.immediate(value, 64);
            builder.define(value, op);
        }
        for &block in &graph.order {
            builder.block = block;
            for phi in &body.blocks[block].phis {
                builder.define(phi.result, Op::Phi(phi.inputs.iter().map(|&(_, input)| input).collect()));
            }
            body.blocks[block].instructions.iter().for_each(|instruction| builder.instruction(instruction));
        }
        builder.all
    }

    /// Whether a node is one of the body's values, so that an instruction can read it.
    pub fn is_value(&self, node: NodeId) -> bool {
        node < self.value_count
    }

    /// Skips copies.
    pub fn original(&self, node: NodeId) -> NodeId {
        if let Op::Copy(original) = self.nodes[node].op { original } else { node }
    }

    pub fn op(&self, node: NodeId) -> &Op {
        &self.nodes[self.original(node)].op
    }

    pub fn constant(&self, node: NodeId) -> Option<i64> {
        if let Op::Constant(value) = *self.op(node) { Some(value) } else { None }
    }

    /// Splits a node into another node and a constant that is added to it.
    pub fn split_constant(&self, node: NodeId) -> (NodeId, i64) {
        let mut node = self.original(node);
        let mut total = 0i64;
        for _ in 0..MAX_CHAIN {
            let (rest, constant) = match *self.op(node) {
                Op::Add([rest, other]) | Op::Add([other, rest]) if let Some(it) = self.constant(other) => (rest, it),
                Op::Subtract([rest, other]) if let Some(it) = self.constant(other) => (rest, it.wrapping_neg()),
                _ => break,
            };
            node = self.original(rest);
            total = total.wrapping_add(constant);
        }
        (node, sign_extend(total, self.nodes[node].bits))
    }

    /// If a node is a constant offset from the start of a region, returns the region, the state space and the offset.
    pub fn constant_address(&self, node: NodeId) -> Option<(RegionId, Space, i64)> {
        let (start, offset) = self.split_constant(node);
        if let Op::Start(region, space) = *self.op(start) { Some((region, space, offset)) } else { None }
    }

    /// Returns comparisons that hold whenever a predicate has this truth value.
    pub fn conditions(&self, predicate: NodeId, is_true: bool) -> Vec<Condition> {
        let mut conditions = Vec::new();
        let mut pending = vec![(predicate, is_true)];
        for _ in 0..MAX_CHAIN {
            let Some((predicate, is_true)) = pending.pop() else { break };
            match (self.op(predicate), is_true) {
                (&Op::Compare(condition), _) => conditions.push(if is_true { condition } else { condition.negated() }),
                (&Op::Not(operand), _) => pending.push((operand, !is_true)),
                (Op::And(both), true) | (Op::Or(both), false) => pending.extend(both.map(|it| (it, is_true))),
                _ => {}
            }
        }
        conditions
    }

    /// For each node, whether it is one that `is_source` accepts, or is computed from one.
    pub fn dependents(&self, is_source: impl Fn(NodeId) -> bool) -> Vec<bool> {
        self.solve(false, |node, depends| {
            let op = &self.nodes[node].op;
            let is_chosen = matches!(*op, Op::Select(_, choice) if depends[choice]);
            is_source(node) || is_chosen || op.inputs().iter().any(|&input| depends[input])
        })
    }

    /// Computes a fact for each node by iterating to a fixed point. `transfer` must be monotonic, starting from `initial`.
    pub fn solve<T: Clone + PartialEq>(&self, initial: T, transfer: impl Fn(NodeId, &[T]) -> T) -> Vec<T> {
        let mut facts = vec![initial; self.nodes.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &node in &self.order {
                let fact = transfer(node, &facts);
                has_changed |= fact != facts[node];
                facts[node] = fact;
            }
        }
        facts
    }
}

struct Builder<'b, 'a> {
    body: &'b Body<'a>,
    all: Expressions,
    block: usize,
}

impl Builder<'_, '_> {
    fn define(&mut self, value: ValueId, op: Op) {
        self.all.nodes[value].op = op;
        self.all.nodes[value].block = self.block;
        self.all.order.push(value);
    }

    fn add(&mut self, op: Op, bits: u32) -> NodeId {
        self.all.nodes.push(Node { op, bits, block: self.block });
        self.all.order.push(self.all.nodes.len() - 1);
        self.all.nodes.len() - 1
    }

    fn offset_from_start(&mut self, region: RegionId, space: Space, offset: i64, bits: u32) -> Op {
        let start = self.add(Op::Start(region, space), bits);
        Op::Add([start, self.add(Op::Constant(sign_extend(offset, bits)), bits)])
    }

    /// Describes a value that is not a register, when it is read as this many bits.
    fn immediate(&mut self, value: ValueId, bits: u32) -> Op {
        match self.body.values[value] {
            Value::Literal(Literal::Integer(constant)) if bits > 1 => Op::Constant(sign_extend(constant, bits)),
            Value::Address(region, offset) => {
                let space = self.body.regions[region].space;
                let fits = bits == 64 || (bits == 32 && space != Space::Global);
                if fits { self.offset_from_start(region, space, offset, bits) } else { Op::Other(Vec::new()) }
            }
            Value::Special(name) => {
                let max = match name {
                    "%tid.x" | "%tid.y" => Some(1023),
                    "%ntid.x" | "%ntid.y" => Some(1024),
                    "%tid.z" | "%ntid.z" => Some(64),
                    "%laneid" => Some(31),
                    _ => None,
                };
                Op::Special { max, is_per_lane: name.starts_with("%tid") || name.starts_with("%lane") }
            }
            _ => Op::Other(Vec::new()),
        }
    }

    /// Returns the node of an operand that has exactly this many bits.
    fn operand(&mut self, operand: &Operand, bits: u32) -> Option<NodeId> {
        let value = operand.value()?;
        match self.body.register_bits(value) {
            Some(own) => (own == bits).then(|| self.all.original(value)),
            None => {
                let op = self.immediate(value, bits);
                Some(self.add(op, bits))
            }
        }
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let Some(result) = &instruction.result else { return };
        if let Kind::Memory(memory) = instruction.kind {
            return self.load(instruction, memory.space, result);
        }
        if let Some(value) = result.value()
            && let Some(op) = self.understood(instruction, self.all.nodes[value].bits)
        {
            return self.define(value, op);
        }
        let mut inputs = Vec::new();
        instruction.for_each_source(|value| inputs.push(value));
        let is_exchange = matches!(instruction.kind, Kind::Collective { .. } | Kind::Barrier | Kind::Image(_));
        let op = if is_exchange { Op::Exchange(inputs) } else { Op::Other(inputs) };
        instruction.for_each_result(|value| self.define(value, op.clone()));
    }

    /// Defines the results of a load or an atomic. A pointer or a handle in a kernel's parameter is a region's start.
    fn load(&mut self, instruction: &Instruction, space: Space, result: &Operand) {
        let [Operand::Address(address, offset), ..] = instruction.sources[..] else { return };
        let element = instruction.opcode.split('.').find(|word| type_bits(word).is_some()).unwrap_or_default();
        let bits = type_bits(element).unwrap_or(128);
        let parameter = self.all.constant_address(address).filter(|&(_, own, _)| [own, space] == [Space::Parameter; 2]);
        for (index, operand) in (0..).zip(result.elements()) {
            let offset = offset + index * i64::from(bits / 8);
            let is_whole = bits == 64 && operand.value().is_some_and(|it| self.all.nodes[it].bits == 64);
            let start = parameter.filter(|_| is_whole).and_then(|(parameter, _, within)| {
                let offset = usize::try_from(within.checked_add(offset)?).ok()?;
                self.body.regions.iter().position(|region| match region.kind {
                    RegionKind::Image { parameter: own, .. } => (own, 0) == (parameter, offset),
                    kind => kind == RegionKind::Argument { parameter, offset },
                })
            });
            let is_signed = element.starts_with('s');
            let op =
                start.map_or(Op::Load { space, address, offset, bits, is_signed }, |it| Op::Start(it, Space::Global));
            operand.for_each_value(&mut |value| self.define(value, op.clone()));
        }
    }

    /// Returns a region's address in another state space or size, if the node is a constant address within the region.
    /// Nothing is known of what becomes of any other address.
    fn converted_address(&mut self, node: NodeId, from: Option<Space>, to: Option<Space>, bits: u32) -> Option<Op> {
        let (region, space, offset) = self.all.constant_address(node)?;
        let own = &self.body.regions[region];
        let is_inside = u64::try_from(offset).is_ok_and(|offset| offset <= own.bytes.unwrap_or(0));
        let are_spaces_right = space == from.unwrap_or(own.space) && own.space != Space::Global;
        (is_inside && are_spaces_right).then(|| self.offset_from_start(region, to.unwrap_or(space), offset, bits))
    }

    fn cast(&mut self, from: NodeId, space: Space, to_generic: bool) -> Op {
        let [own, new] = if to_generic { [space, Space::Generic] } else { [Space::Generic, space] };
        let is_of_space = self.all.constant_address(from).is_some_and(|(it, ..)| self.body.regions[it].space == space);
        let converted = is_of_space.then(|| self.converted_address(from, Some(own), Some(new), 64));
        converted.flatten().unwrap_or(Op::Cast(from))
    }

    /// Describes an instruction whose one result has `result_bits`, if it is exactly one of the known operations.
    fn understood(&mut self, instruction: &Instruction, result_bits: u32) -> Option<Op> {
        let sources = &instruction.sources[..];
        if let (Kind::Cast { space, to_generic }, 64) = (instruction.kind, result_bits) {
            let from = self.operand(&sources[0], 64)?;
            return Some(self.cast(from, space, to_generic));
        }
        let (name, last) = instruction.opcode.rsplit_once('.').filter(|_| instruction.kind == Kind::Pure)?;
        let (bits, is_signed) = integer_type(last)?;
        let first = self.operand(sources.first()?, bits)?;
        if let [_] = sources {
            return match name {
                // A value is never a copy of a node that is not one, so that a check can read it.
                "mov" if result_bits == bits && !self.all.is_value(first) => Some(self.all.op(first).clone()),
                "mov" if result_bits == bits => Some(Op::Copy(first)),
                "not" if result_bits == bits => Some(Op::Not(first)),
                _ if integer_type(name.strip_prefix("cvt.")?)?.0 != result_bits => None,
                _ => {
                    let address =
                        (bits.min(result_bits) == 32).then(|| self.converted_address(first, None, None, result_bits));
                    Some(address.flatten().unwrap_or(Op::Convert { from: first, bits, is_signed }))
                }
            };
        }
        let second = self.operand(&sources[1], if let "shl" | "shr" = name { 32 } else { bits })?;
        let operands = [first, second];
        let shift = self.all.constant(second).filter(|&count| (0..i64::from(bits.min(63))).contains(&count));
        let divisor = self.all.constant(second).filter(|&divisor| divisor > 0 && !is_signed);
        let expected_bits = match name {
            "mul.wide" | "mad.wide" => 2 * bits,
            _ if name.starts_with("setp.") => 1,
            _ => bits,
        };
        if result_bits != expected_bits {
            return None;
        }
        Some(match (name, sources) {
            ("add", [_, _]) => Op::Add(operands),
            ("sub", [_, _]) => Op::Subtract(operands),
            ("and", [_, _]) => Op::And(operands),
            ("or", [_, _]) => Op::Or(operands),
            ("min", [_, _]) => Op::Min { operands, is_signed },
            ("max", [_, _]) => Op::Max { operands, is_signed },
            ("shl", [_, _]) => Op::Multiply([first, self.add(Op::Constant(sign_extend(1 << shift?, bits)), bits)]),
            ("shr", [_, _]) => Op::Divide { dividend: first, divisor: 1 << shift?, is_signed },
            ("div", [_, _]) => Op::Divide { dividend: first, divisor: divisor?, is_signed },
            ("rem", [_, _]) => Op::Remainder(first, divisor?),
            ("selp", [_, _, choice]) => Op::Select(operands, self.operand(choice, 1)?),
            ("mul.lo" | "mul.wide", [_, _]) => self.product(operands, is_signed, result_bits),
            ("mad.lo" | "mad.wide", [_, _, addend]) => {
                let product = self.product(operands, is_signed, result_bits);
                Op::Add([self.add(product, result_bits), self.operand(addend, result_bits)?])
            }
            (_, [_, _]) => Op::Compare(comparison(name.strip_prefix("setp.")?, is_signed, operands)?),
            _ => return None,
        })
    }

    /// Multiplies two nodes, after extending them to `result_bits`.
    fn product(&mut self, operands: [NodeId; 2], is_signed: bool, result_bits: u32) -> Op {
        Op::Multiply(operands.map(|from| {
            let bits = self.all.nodes[from].bits;
            match self.all.constant(from) {
                _ if bits == result_bits => from,
                Some(constant) if is_signed || constant >= 0 => self.add(Op::Constant(constant), result_bits),
                _ => self.add(Op::Convert { from, bits, is_signed }, result_bits),
            }
        }))
    }
}

fn comparison(name: &str, is_signed: bool, operands: [NodeId; 2]) -> Option<Condition> {
    let condition = |comparison| Condition { comparison, is_signed, operands };
    Some(match name {
        "eq" => condition(Comparison::Equal),
        "ne" => condition(Comparison::NotEqual),
        "lt" => condition(Comparison::Less),
        "le" => condition(Comparison::LessOrEqual),
        "gt" => condition(Comparison::LessOrEqual).negated(),
        "ge" => condition(Comparison::Less).negated(),
        _ => return None,
    })
}
