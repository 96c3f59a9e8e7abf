//! Turns a kernel and the functions that it calls into one [`Body`], by inlining every call.
//!
//! This file has the control flow, and `names` resolves the operands.

mod names;

use std::collections::HashMap;
use std::rc::Rc;

use super::allowed::{ImageUse, Kind, MemoryUse, classify, special_register_changes};
use super::ir::{Block, Body, Instruction, Operand, RegionId, RegionKind, Terminator, Value, ValueId};
use super::{Parameter, Refusal, Result};
use crate::code::{self, Literal, Position, Statement};
use crate::fault::Geometry;
use crate::{Function, Ptx, Reader, Space};
use names::{Scope, Symbol};

/// The most statements that a kernel may have once its calls are inlined.
const MAX_STATEMENTS: usize = 1 << 21;

/// How deeply calls may nest.
const MAX_CALL_DEPTH: usize = 100;

type Statements<'a> = Rc<Vec<(Reader<'a>, Statement<'a>)>>;

/// What a [`Body`] is made for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// The body will run in place of the kernel. Calls are inlined, and what is not allowed is refused.
    Guarding,
    /// The body is only analysed. Calls are left out, and any instruction is accepted.
    Analysis,
}

struct Flattener<'a, 'p> {
    ptx: &'p Ptx<'a>,
    purpose: Purpose,
    body: Body<'a>,
    /// The basic block that instructions are being added to.
    block: usize,
    /// The open scopes of the function that is being read.
    scopes: Vec<Scope<'a>>,
    /// The functions that are being inlined, each with the block at which its caller continues.
    calls: Vec<(usize, usize)>,
    parsed: HashMap<usize, Statements<'a>>,
    /// The regions of the module's variables by name, and of the functions' variables by their declarations' offsets.
    module_variables: HashMap<&'a str, RegionId>,
    function_variables: HashMap<usize, RegionId>,
    statement_count: usize,
    /// The offset and the source position of the current statement.
    offset: usize,
    position: Option<Position>,
}

/// Reads a function. `parameters` are a kernel's, and `None` stands for a device function.
pub(super) fn flatten<'a>(
    ptx: &Ptx<'a>,
    function: &Function<'a>,
    parameters: Option<&[Parameter]>,
    purpose: Purpose,
) -> Result<Body<'a>> {
    let mut flattener = Flattener {
        ptx,
        purpose,
        body: Body { blocks: vec![Block::default()], layout: vec![0], ..Body::default() },
        block: 0,
        scopes: vec![Scope::default()],
        calls: Vec::new(),
        parsed: HashMap::new(),
        module_variables: HashMap::new(),
        function_variables: HashMap::new(),
        statement_count: 0,
        offset: function.body.offset(),
        position: None,
    };
    flattener.declare_parameters(function, parameters)?;
    let statements = flattener.parse(function)?;
    flattener.statements(&statements)?;
    Ok(flattener.body)
}

impl<'a> Flattener<'a, '_> {
    fn refuse<T>(&self, what: impl Into<String>) -> Result<T> {
        Err(Refusal { what: what.into(), offset: self.offset })
    }

    fn parse(&mut self, function: &Function<'a>) -> Result<Statements<'a>> {
        let key = function.body.offset();
        if !self.parsed.contains_key(&key) {
            let statements = function.body.statements();
            let statements = statements.or_else(|error| self.refuse(format!("has code of which {error}")))?;
            self.parsed.insert(key, Rc::new(statements));
        }
        Ok(self.parsed[&key].clone())
    }

    fn new_block(&mut self) -> usize {
        self.body.blocks.push(Block::default());
        self.body.blocks.len() - 1
    }

    /// Ends the current basic block with `terminator`, and makes `next` the current one.
    fn end_block(&mut self, terminator: Terminator, next: usize) {
        self.body.blocks[std::mem::replace(&mut self.block, next)].terminator = terminator;
        self.body.layout.push(next);
    }

    /// Ends the current basic block without falling through.
    fn leave(&mut self, terminator: Terminator) {
        let unreached = self.new_block();
        self.end_block(terminator, unreached);
    }

    fn push(&mut self, opcode: String, kind: Kind, result: Option<ValueId>, sources: Vec<Operand<'a>>) {
        let Self { offset, position, .. } = *self;
        let result = result.map(Operand::Value);
        let instruction = Instruction { opcode: opcode.into(), kind, result, sources, offset, position };
        self.body.blocks[self.block].instructions.push(instruction);
    }

    /// Adds a function's statements, and then a return.
    fn statements(&mut self, statements: &[(Reader<'a>, Statement<'a>)]) -> Result<()> {
        self.statement_count += statements.len();
        if self.statement_count > MAX_STATEMENTS {
            return self.refuse(format!("has over {MAX_STATEMENTS} statements once its calls are inlined"));
        }
        let mut labels = self.scopes_with_labels(statements)?.into_iter();
        self.scopes.extend(labels.next());
        for (reader, statement) in statements {
            self.offset = reader.offset();
            match *statement {
                Statement::Open => self.scopes.extend(labels.next()),
                Statement::Close => _ = self.scopes.pop(),
                Statement::Label(name) => {
                    let block = self.label(name)?;
                    self.end_block(Terminator::Jump(block), block);
                }
                Statement::Targets(..) => {}
                Statement::Location(position, _) => self.position = Some(position),
                Statement::NoUnroll => self.body.blocks[self.block].is_not_unrolled = true,
                Statement::Registers { name, count, scalar, lanes } => {
                    self.declare_registers(name, count, scalar, lanes)?
                }
                Statement::Variable(space, ref value) => self.declare_variable(space, value)?,
                Statement::Instruction(ref instruction) => self.guarded_instruction(instruction)?,
            }
        }
        self.return_from_function();
        Ok(())
    }

    fn return_from_function(&mut self) {
        self.leave(self.calls.last().map_or(Terminator::Exit, |&(_, after)| Terminator::Jump(after)));
    }

    /// Adds an instruction. One with a guard predicate gets a basic block of its own.
    fn guarded_instruction(&mut self, instruction: &code::Instruction<'a>) -> Result<()> {
        let Some(guard) = &instruction.guard else { return self.instruction(instruction) };
        let (predicate, is_negated) = match self.operand(guard)? {
            Operand::Value(value) if self.body.register_bits(value) == Some(1) => (value, false),
            Operand::Not(value) => (value, true),
            _ => return self.refuse("has a guard that is not a predicate"),
        };
        let after = self.new_block();
        let branch = |taken| Terminator::Branch(predicate, if is_negated { [after, taken] } else { [taken, after] });
        if let ("bra" | "bra.uni", &[code::Operand::Name(label, 0)]) = (instruction.opcode, &instruction.operands[..]) {
            let target = self.label(label)?;
            self.end_block(branch(target), after);
            return Ok(());
        }
        let guarded = self.new_block();
        self.end_block(branch(guarded), guarded);
        self.instruction(instruction)?;
        self.end_block(Terminator::Jump(after), after);
        Ok(())
    }

    fn instruction(&mut self, instruction: &code::Instruction<'a>) -> Result<()> {
        use code::Operand::{List, Name};
        if let Some([index, len]) = instruction.bad_index() {
            let sources = vec![Operand::Value(self.scalar(index)?), Operand::Value(self.scalar(len)?)];
            self.push(String::new(), Kind::BadIndex, None, sources);
            self.leave(Terminator::Exit);
            return Ok(());
        }
        // `.uni` promises that a warp does not diverge. The promise is dropped, because nothing checks it.
        match (instruction.opcode.trim_end_matches(".uni"), &instruction.operands[..]) {
            ("bra", &[Name(label, 0)]) => {
                let target = self.label(label)?;
                self.leave(Terminator::Jump(target));
            }
            ("brx.idx", &[ref index, Name(list, 0)]) => {
                let Some(Symbol::Targets(labels)) = self.symbol(list) else {
                    return self.refuse(format!("branches through `{list}`, which is not a list of targets"));
                };
                let targets = labels.into_iter().map(|label| self.label(label)).collect::<Result<_>>()?;
                let index = self.scalar(index)?;
                self.leave(Terminator::Switch(index, targets, self.offset));
            }
            ("ret", []) => self.return_from_function(),
            ("exit", []) => self.leave(Terminator::Exit),
            ("call", _) if self.purpose == Purpose::Analysis => {}
            ("call", [List(results), Name(callee, 0), rest @ ..]) => self.call(results, callee, rest)?,
            ("call", [Name(callee, 0), rest @ ..]) => self.call(&[], callee, rest)?,
            // PTX does not promise that a prefetch ignores a bad address, and leaving one out changes no result.
            (opcode, _) if opcode.starts_with("prefetch") => {}
            _ => self.ordinary_instruction(instruction)?,
        }
        Ok(())
    }

    fn ordinary_instruction(&mut self, source: &code::Instruction<'a>) -> Result<()> {
        let mut sources = source.operands.iter().map(|operand| self.operand(operand)).collect::<Result<Vec<_>>>()?;
        let could_be_result = !matches!(sources.first(), None | Some(Operand::Address(..) | Operand::Image(..)));
        let (kind, has_result) = classify(source.opcode).unwrap_or((Kind::Unknown, could_be_result));
        let result = (has_result && could_be_result).then(|| sources.remove(0));
        let Self { offset, position, .. } = *self;
        let mut instruction = Instruction { opcode: source.opcode.into(), kind, result, sources, offset, position };

        let mut writes_only_registers = has_result == instruction.result.is_some();
        instruction.for_each_result(|value| writes_only_registers &= self.body.register_bits(value).is_some());
        match self.with_operands(&instruction).filter(|_| writes_only_registers) {
            Some(kind) => instruction.kind = kind,
            None if self.purpose == Purpose::Analysis => {
                instruction.kind = Kind::Unknown;
                instruction.result = instruction.result.filter(|_| writes_only_registers);
            }
            None if kind == Kind::Barrier => {
                return self.refuse("has a barrier with a count, or with a variable number");
            }
            None => return self.refuse(format!("uses `{}`, which cugl cannot check", source.opcode)),
        }
        self.normalize(&mut instruction);
        let is_trap = instruction.kind == Kind::Trap;
        self.body.blocks[self.block].instructions.push(instruction);
        if is_trap {
            self.leave(Terminator::Exit);
        }
        Ok(())
    }

    /// Returns the instruction's kind, if its operands have the form that its checks rely on.
    fn with_operands(&self, instruction: &Instruction) -> Option<Kind> {
        let integer = |operand: &Operand| match self.body.values[operand.value()?] {
            Value::Literal(Literal::Integer(value)) => Some(value),
            _ => None,
        };
        let are_plain =
            |operands: &[Operand]| !operands.iter().any(|it| matches!(it, Operand::Address(..) | Operand::Image(..)));
        let kind = instruction.kind;
        let is_allowed = match (kind, &instruction.sources[..]) {
            (Kind::Pure, sources) if are_plain(sources) => {
                let mut reads_clock = false;
                instruction.for_each_source(|value| {
                    if let Value::Special(name) = self.body.values[value] {
                        reads_clock |= special_register_changes(name) != Some(false);
                    }
                });
                return Some(if reads_clock { Kind::Ordered } else { kind });
            }
            (Kind::Ordered | Kind::Trap | Kind::Collective { has_mask: false }, sources) => are_plain(sources),
            (Kind::Collective { .. }, [sources @ .., Operand::Value(_)]) => are_plain(sources),
            (Kind::Cast { .. }, [Operand::Value(_)]) => true,
            // A barrier with a count could wait for threads that a guard has stopped.
            (Kind::Barrier, [number, rest @ ..]) => {
                matches!(integer(number), Some(0..16)) && rest.len() == usize::from(instruction.result.is_some())
            }
            (Kind::Memory(_), [Operand::Address(base, _), rest @ ..]) => {
                are_plain(rest) && !matches!(self.body.values[*base], Value::Special(_))
            }
            (Kind::AsyncCopy(_), [Operand::Address(..), Operand::Address(..), size, rest @ ..]) => {
                let bytes = integer(size).filter(|bytes| matches!(bytes, 4 | 8 | 16))?;
                return rest.iter().all(|it| integer(it) == Some(bytes)).then_some(Kind::AsyncCopy(bytes as u64));
            }
            (Kind::Image(ImageUse::Query { .. }), [Operand::Address(_, 0)]) => true,
            (Kind::Image(ImageUse::Lookup { .. }), [Operand::Image(..), rest @ ..]) => {
                let count = |modifier| usize::from(instruction.opcode.contains(modifier));
                are_plain(rest) && rest.len() == count(".level") + 2 * count(".grad")
            }
            (Kind::Image(ImageUse::Surface { geometry, .. }), [Operand::Image(_, at), rest @ ..]) => {
                let len = if geometry == Geometry::Flat { 2 } else { 4 };
                are_plain(rest) && at.len() == len && at.iter().all(|coordinate| coordinate.value().is_some())
            }
            _ => false,
        };
        is_allowed.then_some(kind)
    }

    /// Replaces the forms of an instruction that would rest on a promise, or that inlining makes invalid.
    fn normalize(&mut self, instruction: &mut Instruction<'a>) {
        match (&mut instruction.kind, &mut instruction.sources[..]) {
            // A global address is also its own generic address.
            (Kind::Cast { space: Space::Global, .. }, _) => {
                instruction.opcode = "mov.u64".into();
                instruction.kind = Kind::Pure;
            }
            (Kind::Cast { space: space @ Space::Parameter, to_generic }, _) if !self.calls.is_empty() => {
                instruction.opcode = if *to_generic { "cvta.local.u64" } else { "cvta.to.local.u64" }.into();
                *space = Space::Local;
            }
            (Kind::Memory(memory), [Operand::Address(address, _), ..]) => {
                let variable_space = match self.body.values[*address] {
                    Value::Address(region, _) => Some(self.body.regions[region].space),
                    _ => None,
                };
                let is_call_parameter = variable_space.map_or(!self.calls.is_empty(), |space| space == Space::Local);
                if memory.space == Space::Parameter && is_call_parameter {
                    let local = instruction.opcode.replace("::func", "").replace(".param", ".local");
                    instruction.opcode = local.into();
                    memory.space = Space::Local;
                }
                if let (Space::Generic, Some(space)) = (memory.space, variable_space) {
                    *address = self.generic_address(*address, space);
                }
                // `ldu` promises that all the threads of a warp use one address.
                if let Some(modifiers) = instruction.opcode.strip_prefix("ldu") {
                    instruction.opcode = format!("ld{modifiers}").into();
                }
            }
            _ => {}
        }
    }

    fn generic_address(&mut self, address: ValueId, space: Space) -> ValueId {
        let generic = self.body.new_value(Value::Register(64));
        let (opcode, kind) = match space {
            Space::Global => ("mov.u64".into(), Kind::Pure),
            _ => (format!("cvta{}.u64", space.modifier()), Kind::Cast { space, to_generic: true }),
        };
        self.push(opcode, kind, Some(generic), vec![Operand::Value(address)]);
        generic
    }

    /// Returns the variables that hold a call's arguments or results.
    fn call_parameters(&mut self, operands: &[code::Operand<'a>]) -> Result<Vec<RegionId>> {
        let region = |operand: &code::Operand<'a>| match *operand {
            code::Operand::Name(name, 0)
                if let Some(Symbol::Region(region)) = self.symbol(name)
                    && self.body.regions[region].kind == RegionKind::CallParameter =>
            {
                Ok(region)
            }
            _ => self.refuse("has a call with an operand that is not a `.param` variable"),
        };
        operands.iter().map(region).collect()
    }

    fn call(&mut self, results: &[code::Operand<'a>], callee: &'a str, rest: &[code::Operand<'a>]) -> Result<()> {
        if self.symbol(callee).is_some() {
            return self.refuse("calls a function through a pointer");
        }
        let arguments = if let [code::Operand::List(all), ..] = rest { self.call_parameters(all)? } else { Vec::new() };
        let results = self.call_parameters(results)?;
        let Some(index) = self.ptx.function_named(callee) else {
            return self.call_driver(callee, &arguments, &results);
        };
        if self.calls.iter().any(|&(open, _)| open == index) {
            return self.refuse("is recursive");
        }
        if self.calls.len() == MAX_CALL_DEPTH {
            return self.refuse(format!("nests over {MAX_CALL_DEPTH} calls"));
        }
        // The callee's parameters become other names for the caller's variables.
        let function = &self.ptx.functions[index];
        let mut scope = Scope::default();
        for (declared, passed) in [(&function.parameters, arguments), (&function.results, results)] {
            let sizes = passed.iter().map(|&region| self.body.regions[region].bytes);
            if !sizes.eq(declared.iter().map(|value| Some(value.bytes as u64))) {
                return self.refuse(format!("calls `{callee}` with operands that do not match its parameters"));
            }
            for (value, region) in declared.iter().zip(passed) {
                let align = &mut self.body.regions[region].align;
                *align = (*align).max(value.align as u64);
                scope.insert(value.name, Symbol::Region(region));
            }
        }
        let statements = self.parse(function)?;
        let after = self.new_block();
        let caller_scopes = std::mem::replace(&mut self.scopes, vec![scope]);
        self.calls.push((index, after));
        self.statements(&statements)?;
        self.calls.pop();
        self.scopes = caller_scopes;
        self.end_block(Terminator::Jump(after), after);
        Ok(())
    }

    /// Adds a call of a function that the CUDA driver supplies.
    fn call_driver(&mut self, name: &str, arguments: &[RegionId], results: &[RegionId]) -> Result<()> {
        match (name, arguments) {
            ("vprintf", &[format, values]) => {
                let sources = vec![self.load_pointer(format), self.load_pointer(values)];
                let count = self.body.new_value(Value::Register(32));
                self.push(String::new(), Kind::Printf, Some(count), sources);
                for &result in results {
                    let address = Operand::Address(self.body.new_value(Value::Address(result, 0)), 0);
                    let store = Kind::Memory(MemoryUse::plain(Space::Local, 4, true));
                    self.push("st.local.b32".into(), store, None, vec![address, Operand::Value(count)]);
                }
            }
            ("__assertfail", &[condition, ..]) => {
                let sources = vec![self.load_pointer(condition)];
                self.push(String::new(), Kind::Assert, None, sources);
                self.leave(Terminator::Exit);
            }
            _ => return self.refuse(format!("calls `{name}`, whose code cugl cannot see")),
        }
        Ok(())
    }

    fn load_pointer(&mut self, parameter: RegionId) -> Operand<'a> {
        let address = Operand::Address(self.body.new_value(Value::Address(parameter, 0)), 0);
        let pointer = self.body.new_value(Value::Register(64));
        let load = Kind::Memory(MemoryUse::plain(Space::Local, 8, false));
        self.push("ld.local.b64".into(), load, Some(pointer), vec![address]);
        Operand::Value(pointer)
    }
}
