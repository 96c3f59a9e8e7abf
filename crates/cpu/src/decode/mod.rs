//! Decodes the PTX of a kernel, and of the functions that it can call, into the [IR](crate::ir).
//!
//! This file drives the [`Decoder`] and has its means of building IR. Each submodule adds the methods for one family of
//! instructions.

mod arithmetic;
mod async_copy;
mod collectives;
mod control;
mod images;
mod memory;
mod names;
mod opcode_text;
mod variables;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Range;

use cugl_ptx::code::{self, Instruction, Operand};
use cugl_ptx::{self as ptx, Ptx, Reader, Value, guard};

use crate::address::{FIRST_ADDRESS, function_address};
use crate::analysis::order_blocks;
use crate::error::{Error, Result};
use crate::ir::{
    Action, BasicBlock, Effect, FrameLayout, IrFunction, MAILBOXES, Origin, Pause, PauseReason, SharedVariable, Source,
    Statement, Terminator, Type,
};
use crate::variables::Variables;
use opcode_text::OpcodeText;

/// The largest number of PTX statements in one function.
const MAX_INSTRUCTIONS: usize = 1 << 20;

/// A longer run of statements is split into several basic blocks, because a function can be split into sections only
/// between those.
const MAX_BLOCK_STATEMENTS: usize = 512;

// These limits are those of a GPU.
const MAX_LOCAL_BYTES: usize = 512 << 10;
const MAX_PARAMETER_BYTES: usize = 32 << 10;
/// This includes the 1 KiB that the driver reserves.
const MAX_STATIC_SHARED_BYTES: usize = 49 << 10;

/// The IR of a kernel, and of every function that it can call.
pub(crate) struct DecodedKernel {
    pub entry: IrFunction,
    /// Each function with its index in the module. A function that only a pointer could reach may have failed to
    /// decode, which is an error only if it is called.
    pub functions: Vec<(usize, Result<IrFunction>)>,
    /// The size of static shared memory.
    pub shared_bytes: usize,
    /// The alignment of dynamic shared memory.
    pub dynamic_align: usize,
    pub shared_variables: Vec<SharedVariable>,
}

impl DecodedKernel {
    /// The kernel, and each function that could be decoded.
    pub fn functions_mut(&mut self) -> impl Iterator<Item = &mut IrFunction> {
        let callees = self.functions.iter_mut().filter_map(|(_, function)| function.as_mut().ok());
        std::iter::once(&mut self.entry).chain(callees)
    }
}

impl fmt::Display for DecodedKernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, ".entry {{\n    .shared {} bytes;\n{}}}\n", self.shared_bytes, self.entry)?;
        for (index, function) in &self.functions {
            let address = function_address(*index);
            match function {
                Ok(function) => write!(f, "\n.func {address:#x} {{\n{function}}}\n")?,
                Err(error) => write!(f, "\n.func {address:#x}; // {error}\n")?,
            }
        }
        Ok(())
    }
}

/// The state that all the functions of one kernel share while they are decoded.
struct Linker<'a> {
    /// The kernel's name in error messages.
    kernel: &'a str,
    ptx: &'a Ptx<'a>,
    variables: &'a Variables,
    long_bytes: u8,
    /// What the kernel's parameters refer to, or `None` if the origins of addresses are not wanted.
    parameters: Option<&'a [guard::Parameter]>,
    /// The shared variables that have been declared in a function or used so far.
    shared_variables: Vec<SharedVariable>,
    /// The index of each of those that is at module scope.
    module_shared: HashMap<&'a str, usize>,
    shared_bytes: usize,
    dynamic_align: usize,
    /// The functions that are called by name, in the order of their first calls. `is_called` has the same ones as a
    /// set.
    called: Vec<usize>,
    is_called: HashSet<usize>,
    /// Whether there is an indirect call, which could reach any function of the module.
    calls_pointers: bool,
}

/// Decodes the kernel `entry`. Error messages call it `name`. `long_bytes` is the size of a `long` in its source.
/// Accesses get their [`Origin`] only if `parameters` says what the kernel's parameters refer to.
pub(crate) fn decode<'a>(
    name: &'a str,
    entry: &ptx::Function<'a>,
    ptx: &'a Ptx<'a>,
    variables: &'a Variables,
    long_bytes: u8,
    parameters: Option<&'a [guard::Parameter]>,
) -> Result<DecodedKernel> {
    let mut linker = Linker {
        kernel: name,
        ptx,
        variables,
        long_bytes,
        parameters,
        shared_variables: Vec::new(),
        module_shared: HashMap::new(),
        shared_bytes: 0,
        dynamic_align: 16,
        called: Vec::new(),
        is_called: HashSet::new(),
        calls_pointers: false,
    };
    let entry = Decoder::decode(&mut linker, entry, true)?;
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
    let Linker { shared_bytes, dynamic_align, shared_variables, .. } = linker;
    let mut kernel = DecodedKernel { entry, functions, shared_bytes, dynamic_align, shared_variables };
    let calls_converge = kernel.functions_mut().skip(1).flat_map(|callee| &callee.blocks).any(BasicBlock::converges);
    kernel.functions_mut().for_each(|function| order_blocks(&mut function.blocks, calls_converge));
    Ok(kernel)
}

/// The meaning of a name that is declared in a function.
#[derive(Clone)]
enum Symbol<'a> {
    /// One register, the elements of a vector register, or the two halves of a 128-bit register.
    Registers(Vec<usize>, Type),
    /// A declaration such as `%r<100>`. Each of its registers is created when it is first used.
    Numbered {
        count: usize,
        ty: Type,
        elements: usize,
    },
    /// A variable in these bytes of the function's frame in local memory.
    Local(Range<usize>),
    KernelParameter(Range<usize>),
    /// The shared variable with this index.
    Shared(usize),
    /// A label, with the index of its basic block.
    Label(usize),
    /// The labels of a `.branchtargets` list.
    Targets(Vec<&'a str>),
}

/// Decodes one function.
struct Decoder<'a, 'l> {
    linker: &'l mut Linker<'a>,
    is_kernel: bool,
    function: IrFunction,
    /// The basic block that statements are being added to.
    block: usize,
    /// The `{}` scopes that are open. Each has its id, and the size of the frame before it was opened.
    scopes: Vec<(usize, usize)>,
    /// The declared names, by the id of their scope.
    symbols: HashMap<(usize, &'a str), Symbol<'a>>,
    /// The bytes of the frame that the open scopes use.
    frame_bytes: usize,
    /// The register that holds the carry flag of `add.cc` and the like.
    carry: usize,
    /// How often each name appears as an operand.
    mentions: HashMap<&'a str, usize>,
    /// The origin of each access that has one, by the offset of its instruction.
    origins: HashMap<usize, guard::Origin<'a>>,
    /// The origin that stands for each of the function's variables, by the offset of its declaration.
    variable_origins: HashMap<usize, Origin>,
    /// The position of the current instruction in the PTX.
    reader: Reader<'a>,
    /// The current instruction's opcode, for error messages.
    text: &'a str,
    /// Whether the current instruction may run many times, because it is in a loop or in a device function.
    may_repeat: bool,
}

/// For each statement, whether a backward branch spans it.
fn in_loops(code: &[(Reader, code::Statement)]) -> Vec<bool> {
    let mut labels = HashMap::new();
    // For each label, the end of the last branch back to it.
    let mut loop_ends = vec![0; code.len()];
    for (index, (_, statement)) in code.iter().enumerate() {
        match statement {
            code::Statement::Label(name) => _ = labels.entry(*name).or_insert(index),
            code::Statement::Instruction(Instruction { opcode, operands, .. }) => match operands[..] {
                [Operand::Name(name, _)] if let Some(&start) = labels.get(name) => loop_ends[start] = index + 1,
                // An indirect branch may go back to any label.
                [_, _] if opcode.starts_with("brx") => loop_ends[0] = index + 1,
                _ => {}
            },
            _ => {}
        }
    }
    let mut end = 0;
    let mut is_in_loop = Vec::with_capacity(code.len());
    for (index, loop_end) in loop_ends.into_iter().enumerate() {
        end = end.max(loop_end);
        is_in_loop.push(index < end);
    }
    is_in_loop
}

impl<'a, 'l> Decoder<'a, 'l> {
    fn decode(linker: &'l mut Linker<'a>, source: &ptx::Function<'a>, is_kernel: bool) -> Result<IrFunction> {
        let mut code = source.body.statements()?;
        code.retain(|(_, statement)| !matches!(statement, code::Statement::Location(..)));
        if code.len() > MAX_INSTRUCTIONS {
            return source.body.fail(format!("`{}` is over the limit of {MAX_INSTRUCTIONS} statements", source.name));
        }
        let layout = FrameLayout { align: 16, ..FrameLayout::default() };
        let origins = linker.parameters.map(|parameters| guard::origins(linker.ptx, source, parameters));
        let mut decoder = Self {
            linker,
            is_kernel,
            function: IrFunction {
                blocks: Vec::new(),
                is_wide: vec![false; MAILBOXES + 1],
                layout,
                local_arrays: Default::default(),
            },
            block: 0,
            scopes: vec![(0, 0)],
            symbols: HashMap::new(),
            frame_bytes: 0,
            carry: MAILBOXES,
            mentions: HashMap::new(),
            origins: origins.unwrap_or_default(),
            variable_origins: HashMap::new(),
            reader: source.body,
            text: "",
            may_repeat: false,
        };
        decoder.new_block();
        decoder.declare_parameters(source)?;
        decoder.scan_labels_and_mentions(&code);
        for (index, ((reader, statement), may_repeat)) in code.iter().zip(in_loops(&code)).enumerate() {
            decoder.reader = *reader;
            decoder.may_repeat = may_repeat || !is_kernel;
            decoder.statement(index, statement)?;
        }
        decoder.return_from_function();
        Ok(decoder.function)
    }

    /// Declares the labels, which may be used before they are defined, and counts the mentions of each name. A scope's
    /// id is the index of the statement after its `{`.
    fn scan_labels_and_mentions(&mut self, code: &[(Reader<'a>, code::Statement<'a>)]) {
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
                    instruction.operands.iter().for_each(|operand| self.count_mentions(operand))
                }
                _ => {}
            }
        }
    }

    fn count_mentions(&mut self, operand: &Operand<'a>) {
        match operand {
            Operand::Name(name, _) | Operand::Not(name) => *self.mentions.entry(name).or_default() += 1,
            Operand::List(all) | Operand::Address(all) => all.iter().for_each(|operand| self.count_mentions(operand)),
            _ => {}
        }
    }

    fn statement(&mut self, index: usize, statement: &code::Statement<'a>) -> Result<()> {
        match *statement {
            code::Statement::Open => self.scopes.push((index + 1, self.frame_bytes)),
            code::Statement::Close => self.frame_bytes = self.scopes.pop().unwrap_or_default().1,
            code::Statement::Label(name) => {
                let block = self.label(name)?;
                self.end_block(Terminator::Jump(block), block);
            }
            code::Statement::Targets(..) | code::Statement::Location(..) | code::Statement::NoUnroll => {}
            code::Statement::Registers { name, count, scalar, lanes } => {
                self.declare_registers(name, count, scalar, lanes)?
            }
            code::Statement::Variable(space, value) => self.declare_variable(space, &value)?,
            code::Statement::Instruction(ref instruction @ Instruction { ref guard, opcode, ref operands }) => {
                self.text = opcode;
                let after_guard = guard.as_ref().map(|guard| self.guard(guard)).transpose()?;
                match instruction.bad_index() {
                    Some(operands) => self.bad_index(operands)?,
                    None => self.instruction(&mut OpcodeText::new(opcode), operands)?,
                }
                if let Some(after) = after_guard {
                    self.end_block(Terminator::Jump(after), after);
                }
            }
        }
        Ok(())
    }

    fn instruction(&mut self, opcode: &mut OpcodeText<'a>, operands: &[Operand<'a>]) -> Result<()> {
        match opcode.name {
            "bra" | "brx" | "ret" | "exit" | "call" | "trap" | "brkpt" | "nanosleep" => self.control(opcode, operands),
            "bar" | "barrier" | "shfl" | "vote" | "match" | "redux" | "elect" | "activemask" => {
                self.collective_or_barrier(opcode, operands)
            }
            "ld" | "ldu" | "st" | "atom" | "red" | "cvta" | "isspacep" | "membar" | "fence" => {
                self.memory(opcode, operands)
            }
            "cp" => self.async_copy(opcode, operands),
            "mbarrier" => self.mbarrier(opcode, operands),
            "tex" | "tld4" | "txq" | "suld" | "sust" | "suq" => self.image(opcode, operands),
            // These are only hints for caches and profilers.
            "prefetch" | "prefetchu" | "applypriority" | "discard" | "createpolicy" | "pmevent" => return Ok(()),
            _ => return self.arithmetic(opcode, operands),
        }?;
        if opcode.has_no_modifiers() { Ok(()) } else { self.unsupported() }
    }

    fn unsupported_use<T>(&self, what: &str) -> Result<T> {
        let kernel = self.linker.kernel;
        let line = self.reader.line();
        let problem = format!("kernel `{kernel}` uses `{what}`, at line {line} of its PTX, which the CPU cannot run");
        Err(Error::Unsupported(problem))
    }

    fn unsupported<T>(&self) -> Result<T> {
        self.unsupported_use(self.text)
    }

    fn wrong_operands<T>(&self) -> Result<T> {
        self.reader.fail(format!("`{}` does not take these operands", self.text))
    }

    /// Places `value` after `used` bytes, and fails if it would end beyond `max`.
    fn allocate(&self, used: usize, value: &Value, max: usize) -> Result<Range<usize>> {
        let start = used.next_multiple_of(value.align);
        match start.checked_add(value.bytes) {
            Some(end) if end <= max && value.align <= FIRST_ADDRESS => Ok(start..end),
            _ => self.reader.fail(format!("`{}` does not fit within the limit of {max} bytes", value.name)),
        }
    }

    fn new_block(&mut self) -> usize {
        self.function.blocks.push(BasicBlock::empty(Terminator::End));
        self.function.blocks.len() - 1
    }

    /// Ends the current basic block with `terminator`, and makes `next` the current one.
    fn end_block(&mut self, terminator: Terminator, next: usize) {
        self.function.blocks[std::mem::replace(&mut self.block, next)].terminator = terminator;
    }

    fn register(&mut self, is_wide: bool) -> usize {
        self.function.new_register(is_wide)
    }

    /// Appends a statement to the current basic block.
    fn push(&mut self, action: Action, results: Vec<usize>, sources: Vec<Source>) {
        if self.function.blocks[self.block].statements.len() == MAX_BLOCK_STATEMENTS {
            let next = self.new_block();
            self.end_block(Terminator::Jump(next), next);
        }
        let statement = Statement { action, results, sources, ptx_offset: self.reader.offset() };
        self.function.blocks[self.block].statements.push(statement);
    }

    /// Appends a statement with `count` results of type `ty`, and returns the new registers that hold them.
    fn results(&mut self, action: Action, ty: Type, count: usize, sources: Vec<Source>) -> Vec<Source> {
        let results = Vec::from_iter((0..count).map(|_| self.register(ty.is_wide())));
        self.push(action, results.clone(), sources);
        results.into_iter().map(Source::Register).collect()
    }

    /// Appends a statement with one result.
    fn result(&mut self, action: Action, ty: Type, sources: &[Source]) -> Source {
        self.results(action, ty, 1, sources.into())[0]
    }

    /// Appends a computation that is one step of the current instruction. `name` is an opcode without its types.
    fn compute(&mut self, name: &str, types: &[Type], sources: &[Source]) -> Result<Source> {
        let Some(operation) = OpcodeText::new(name).with_types(types).to_operation(sources.len()) else {
            return self.unsupported();
        };
        let output = operation.output;
        Ok(self.result(Action::Compute(operation), output, sources))
    }

    /// Appends an effect that has no result.
    fn effect(&mut self, effect: Effect, sources: Vec<Source>) {
        self.push(Action::Effect(effect), Vec::new(), sources);
    }

    /// Gives the other threads of the block a turn, if this one could be spinning until they have done something.
    fn yield_if_repeated(&mut self) {
        if self.may_repeat {
            self.pause(PauseReason::Yield, &[]);
        }
    }

    /// Ends the basic block with a pause that has these 32-bit operands. Returns the two mailboxes that hold its
    /// results.
    fn pause(&mut self, reason: PauseReason, sources: &[Source]) -> [Source; 2] {
        let mut operands = [Some(0); MAILBOXES];
        for (mailbox, &source) in sources.iter().enumerate() {
            if let Source::Constant(value) = source {
                operands[mailbox] = Some(value as u32);
            } else {
                operands[mailbox] = None;
                self.push(Action::Move, vec![mailbox], vec![source]);
            }
        }
        let pause = Pause { reason, operands, ptx_offset: self.reader.offset() };
        let next = self.new_block();
        self.end_block(Terminator::Pause(Box::new(pause), next), next);
        [0, 1].map(Source::Register)
    }
}
