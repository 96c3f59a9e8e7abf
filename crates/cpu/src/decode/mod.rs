//! Turns the code of a kernel, and of the functions that it can call, into [blocks](super::ir).

mod arithmetic;
mod async_copy;
mod control;
mod images;
mod memory;
mod names;
mod together;

use std::collections::{HashMap, HashSet};
use std::{ops::Range, sync::Arc};

use names::Symbol;

use super::ir::{Action, Block, Exit, Function, Layout, MAILBOXES, Pause, Source, Statement, Stop};
use super::math::Operation;
use super::opcode::{Opcode, Type};
use super::order::arrange;
use super::run::{FIRST_ADDRESS, Fault, Thread};
use super::variables::Variables;
use crate::error::{Error, Result};
use cugl_ptx::code::{self, Instruction, Operand};
use cugl_ptx::{self as ptx, Ptx, Reader, Value};

/// The most instructions in one function.
const MAX_INSTRUCTIONS: usize = 1 << 20;

/// Longer runs of statements are cut into blocks, so that a function can be cut into sections between those.
const MAX_BLOCK_STATEMENTS: usize = 512;

/// As on a GPU.
const MAX_LOCAL_BYTES: usize = 512 << 10;
const MAX_PARAMETER_BYTES: usize = 32 << 10;
/// With the KiB that the driver reserves.
const MAX_STATIC_SHARED_BYTES: usize = 49 << 10;

/// A kernel, with all that it can call.
pub(super) struct Kernel<'a> {
    pub entry: Function<'a>,
    /// Each with its place among the module's. One that only a pointer could reach may be an error.
    pub functions: Vec<(usize, Result<Function<'a>>)>,
    pub shared_bytes: usize,
    /// What dynamic shared memory is aligned to.
    pub dynamic_align: usize,
}

/// What the functions of one kernel have in common.
struct Linker<'a> {
    kernel: &'a str,
    ptx: &'a Ptx<'a>,
    variables: &'a Variables,
    long_bytes: u8,
    module_shared: HashMap<&'a str, u64>,
    shared_bytes: usize,
    dynamic_align: usize,
    /// The functions that are called by name, in the order in which they were met, and as a set.
    called: Vec<usize>,
    is_called: HashSet<usize>,
    calls_pointers: bool,
}

/// `name` is for messages, and `long_bytes` is the size of a `long` in the kernel's source.
pub(super) fn decode<'a>(
    name: &'a str,
    entry: &ptx::Function<'a>,
    ptx: &'a Ptx<'a>,
    variables: &'a Variables,
    long_bytes: u8,
) -> Result<Kernel<'a>> {
    let mut linker = Linker {
        kernel: name,
        ptx,
        variables,
        long_bytes,
        module_shared: HashMap::new(),
        shared_bytes: 0,
        dynamic_align: 16,
        called: Vec::new(),
        is_called: HashSet::new(),
        calls_pointers: false,
    };
    let mut entry = Decoder::decode(&mut linker, entry, true)?;
    let mut functions = Vec::new();
    while let Some(&index) = linker.called.get(functions.len()) {
        functions.push((index, Ok(Decoder::decode(&mut linker, &ptx.functions[index], false)?)));
    }
    if linker.calls_pointers {
        let known = linker.is_called.clone();
        for (index, function) in ptx.functions.iter().enumerate().filter(|(index, _)| !known.contains(index)) {
            functions.push((index, Decoder::decode(&mut linker, function, false)));
        }
    }
    let mut callees = Vec::from_iter(functions.iter_mut().filter_map(|(_, function)| function.as_mut().ok()));
    let calls_converge = callees.iter().flat_map(|callee| &callee.blocks).any(Block::converges);
    arrange(&mut entry.blocks, calls_converge);
    callees.iter_mut().for_each(|callee| arrange(&mut callee.blocks, calls_converge));
    Ok(Kernel { entry, functions, shared_bytes: linker.shared_bytes, dynamic_align: linker.dynamic_align })
}

struct Decoder<'a, 'l> {
    linker: &'l mut Linker<'a>,
    is_kernel: bool,
    function: Function<'a>,
    block: usize,
    /// The scopes that are open, each with the size of the frame before it.
    scopes: Vec<(usize, usize)>,
    symbols: HashMap<(usize, &'a str), Symbol<'a>>,
    frame_bytes: usize,
    carry: usize,
    /// How often each name is an operand.
    mentions: HashMap<&'a str, usize>,
    /// The instruction that is being decoded, and whether it may run again and again.
    place: Reader<'a>,
    text: &'a str,
    repeats: bool,
}

/// For each statement, whether a branch goes back over it.
fn in_loops(code: &[(Reader, code::Statement)]) -> Vec<bool> {
    let (mut labels, mut reach) = (HashMap::new(), vec![0; code.len()]);
    for (index, (_, statement)) in code.iter().enumerate() {
        match statement {
            code::Statement::Label(name) => _ = labels.entry(*name).or_insert(index),
            code::Statement::Instruction(Instruction { opcode, operands, .. }) => match operands[..] {
                [Operand::Name(name, _)] => labels.get(name).into_iter().for_each(|&start| reach[start] = index + 1),
                _ if opcode.starts_with("brx") => reach[0] = index + 1,
                _ => {}
            },
            _ => {}
        }
    }
    let mut end = 0;
    let is_within = |(index, reach): (usize, usize)| {
        end = reach.max(end);
        index < end
    };
    reach.into_iter().enumerate().map(is_within).collect()
}

impl<'a, 'l> Decoder<'a, 'l> {
    fn decode(linker: &'l mut Linker<'a>, source: &ptx::Function<'a>, is_kernel: bool) -> Result<Function<'a>> {
        let code = source.body.code()?;
        if code.len() > MAX_INSTRUCTIONS {
            return source.body.fail(format!("`{}` is over the limit of {MAX_INSTRUCTIONS} statements", source.name));
        }
        let layout = Layout { align: 16, ..Layout::default() };
        let mut decoder = Self {
            linker,
            is_kernel,
            function: Function { blocks: Vec::new(), is_wide: vec![false; MAILBOXES + 1], layout },
            block: 0,
            scopes: vec![(0, 0)],
            symbols: HashMap::new(),
            frame_bytes: 0,
            carry: MAILBOXES,
            mentions: HashMap::new(),
            place: source.body,
            text: "",
            repeats: false,
        };
        decoder.new_block();
        decoder.declare_parameters(source)?;
        decoder.look_ahead(&code);
        for (index, ((place, statement), repeats)) in code.iter().zip(in_loops(&code)).enumerate() {
            (decoder.place, decoder.repeats) = (*place, repeats || !is_kernel);
            decoder.statement(index, statement)?;
        }
        decoder.leave_function();
        Ok(decoder.function)
    }

    /// A label may be used before it stands. A scope is known by the number of the statement after its `{`.
    fn look_ahead(&mut self, code: &[(Reader<'a>, code::Statement<'a>)]) {
        let mut scopes = vec![0];
        for (index, (_, statement)) in code.iter().enumerate() {
            let scope = scopes[scopes.len() - 1];
            match statement {
                code::Statement::Open => scopes.push(index + 1),
                code::Statement::Close => _ = scopes.pop(),
                code::Statement::Label(name) => {
                    let block = self.new_block();
                    self.symbols.insert((scope, name), Symbol::Label(block));
                }
                code::Statement::Targets(name, labels) => {
                    self.symbols.insert((scope, name), Symbol::Targets(labels.clone()));
                }
                code::Statement::Instruction(instruction) => {
                    instruction.operands.iter().for_each(|it| self.mention(it))
                }
                _ => {}
            }
        }
    }

    fn mention(&mut self, operand: &Operand<'a>) {
        match operand {
            Operand::Name(name, _) | Operand::Not(name) => *self.mentions.entry(name).or_default() += 1,
            Operand::List(all) | Operand::Address(all) => all.iter().for_each(|operand| self.mention(operand)),
            _ => {}
        }
    }

    fn statement(&mut self, index: usize, statement: &code::Statement<'a>) -> Result<()> {
        match *statement {
            code::Statement::Open => self.scopes.push((index + 1, self.frame_bytes)),
            code::Statement::Close => self.frame_bytes = self.scopes.pop().unwrap_or_default().1,
            code::Statement::Label(name) => {
                let block = self.label(name)?;
                self.leave(Exit::Jump(block), block);
            }
            code::Statement::Targets(..) => {}
            code::Statement::Registers { name, count, scalar, lanes } => {
                self.declare_registers(name, count, scalar, lanes)?
            }
            code::Statement::Variable(space, value) => self.declare_variable(space, &value)?,
            code::Statement::Instruction(Instruction { ref guard, opcode, ref operands }) => {
                self.text = opcode;
                let skip = guard.as_ref().map(|guard| self.guard(guard)).transpose()?;
                self.instruction(&mut Opcode::new(opcode), operands)?;
                skip.into_iter().for_each(|after| self.leave(Exit::Jump(after), after));
            }
        }
        Ok(())
    }

    fn instruction(&mut self, opcode: &mut Opcode<'a>, operands: &[Operand<'a>]) -> Result<()> {
        match opcode.name {
            "bra" | "brx" | "ret" | "exit" | "call" | "trap" | "brkpt" | "nanosleep" => self.control(opcode, operands),
            "bar" | "barrier" | "shfl" | "vote" | "match" | "redux" | "elect" | "activemask" => {
                self.together(opcode, operands)
            }
            "ld" | "ldu" | "st" | "atom" | "red" | "cvta" | "isspacep" | "membar" | "fence" => {
                self.memory(opcode, operands)
            }
            "cp" => self.async_copy(opcode, operands),
            "mbarrier" => self.mbarrier(opcode, operands),
            "tex" | "tld4" | "txq" | "suld" | "sust" | "suq" => self.image(opcode, operands),
            // Hints for caches and profilers.
            "prefetch" | "prefetchu" | "applypriority" | "discard" | "createpolicy" | "pmevent" => return Ok(()),
            _ => return self.arithmetic(opcode, operands),
        }?;
        if opcode.is_spent() { Ok(()) } else { self.refuse() }
    }

    fn refuse_use<T>(&self, what: &str) -> Result<T> {
        let (kernel, line) = (self.linker.kernel, self.place.line());
        Err(Error::Unsupported(format!(
            "kernel `{kernel}` uses `{what}`, at line {line} of its PTX, which the CPU cannot run"
        )))
    }

    fn refuse<T>(&self) -> Result<T> {
        self.refuse_use(self.text)
    }

    fn misused<T>(&self) -> Result<T> {
        self.place.fail(format!("`{}` does not take these operands", self.text))
    }

    /// Finds room for `value` after `used` bytes.
    fn allocate(&self, used: usize, value: &Value, most: usize) -> Result<Range<usize>> {
        let start = used.next_multiple_of(value.align);
        match start.checked_add(value.bytes) {
            Some(end) if end <= most && value.align <= FIRST_ADDRESS => Ok(start..end),
            _ => self.place.fail(format!("`{}` does not fit within the limit of {most} bytes", value.name)),
        }
    }

    fn new_block(&mut self) -> usize {
        self.function.blocks.push(Block::empty(Exit::End));
        self.function.blocks.len() - 1
    }

    /// Ends the block, and goes on in `next`.
    fn leave(&mut self, exit: Exit, next: usize) {
        self.function.blocks[std::mem::replace(&mut self.block, next)].exit = exit;
    }

    fn register(&mut self, is_wide: bool) -> usize {
        self.function.new_register(is_wide)
    }

    fn push(&mut self, action: Action<'a>, to: Vec<usize>, from: Vec<Source>) {
        if self.function.blocks[self.block].statements.len() == MAX_BLOCK_STATEMENTS {
            let next = self.new_block();
            self.leave(Exit::Jump(next), next);
        }
        self.function.blocks[self.block].statements.push(Statement { action, to, from, place: self.place.offset() });
    }

    /// Adds a statement with so many results, in new registers.
    fn results(&mut self, action: Action<'a>, of: Type, count: usize, from: Vec<Source>) -> Vec<Source> {
        let to = Vec::from_iter((0..count).map(|_| self.register(of.is_wide())));
        self.push(action, to.clone(), from);
        to.into_iter().map(Source::Register).collect()
    }

    fn result(&mut self, action: Action<'a>, of: Type, from: &[Source]) -> Source {
        self.results(action, of, 1, from.into())[0]
    }

    /// Adds an instruction that is part of another.
    fn compute(&mut self, name: &'a str, types: &[Type], from: &[Source]) -> Result<Source> {
        let opcode = Opcode::new(name).on(types);
        let Some(operation) = Operation::find(&opcode, from.len()) else { return self.refuse() };
        let output = operation.output;
        Ok(self.result(Action::Compute(opcode, operation), output, from))
    }

    fn effect(
        &mut self,
        (of, count): (Type, usize),
        from: Vec<Source>,
        effect: impl Fn(&Thread, &[u64], &mut [u64]) -> Result<(), Fault> + Send + Sync + 'static,
    ) -> Vec<Source> {
        self.results(Action::Effect(Arc::new(effect)), of, count, from)
    }

    /// Lets the block's other threads run, if this one could be spinning until they have done something.
    fn yield_if_repeated(&mut self) {
        if self.repeats {
            self.pause(Stop::Yield, &[]);
        }
    }

    /// Goes to the scheduler with these operands of 32 bits, and gives the two results that it may have.
    fn pause(&mut self, stop: Stop, sources: &[Source]) -> [Source; 2] {
        let mut operands = [Some(0); MAILBOXES];
        for (mailbox, &source) in sources.iter().enumerate() {
            operands[mailbox] = if let Source::Constant(value) = source { Some(value as u32) } else { None };
            if operands[mailbox].is_none() {
                self.push(Action::Move, vec![mailbox], vec![source]);
            }
        }
        let (pause, next) = (Pause { stop, operands, place: self.place.offset() }, self.new_block());
        self.leave(Exit::Pause(Box::new(pause), next), next);
        [0, 1].map(Source::Register)
    }
}
