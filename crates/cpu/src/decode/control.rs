//! Decodes branches, calls, returns and traps.

use std::ops::Range;

use cugl_ptx::Space;
use cugl_ptx::code::Operand;

use super::opcode_text::OpcodeText;
use super::{Decoder, Symbol};
use crate::address::function_address;
use crate::error::Result;
use crate::ir::{
    Action, Effect, MemoryAccess, PREDICATE, PauseReason, S32, Source, Terminator, TrapReason, Type, U32, U64,
};

impl<'a> Decoder<'a, '_> {
    /// Branches to `target` if the condition equals `when`, and otherwise falls through.
    fn branch(&mut self, condition: Source, target: usize, when: bool) {
        let register = self.register(false);
        let next = self.new_block();
        self.push(Action::Move, vec![register], vec![condition]);
        self.end_block(Terminator::Branch(register, if when { [target, next] } else { [next, target] }), next);
    }

    /// Starts a guarded instruction, by branching around it if the guard is false. Returns the basic block that follows
    /// the instruction.
    pub(super) fn guard(&mut self, guard: &Operand<'a>) -> Result<usize> {
        let (condition, skips) = match *guard {
            Operand::Not(name) => (self.read(&Operand::Name(name, 0), PREDICATE)?, true),
            _ => (self.read(guard, PREDICATE)?, false),
        };
        let after = self.new_block();
        self.branch(condition, after, skips);
        Ok(after)
    }

    /// Ends the basic block without falling through, so the code that follows can be reached only through a label.
    fn end_block_unreachable(&mut self, terminator: Terminator) {
        let unreached = self.new_block();
        self.end_block(terminator, unreached);
    }

    pub(super) fn return_from_function(&mut self) {
        if !self.is_kernel {
            self.pause(PauseReason::Return, &[]);
        }
        self.end_block_unreachable(Terminator::End);
    }

    fn trap(&mut self, reason: TrapReason) {
        self.effect(Effect::Trap(reason), Vec::new());
        self.end_block_unreachable(Terminator::End);
    }

    /// Decodes the instruction with which a checked build of `cugl.cuh` reports an index and a length.
    pub(super) fn bad_index(&mut self, [index, len]: [&Operand<'a>; 2]) -> Result<()> {
        let sources = vec![self.read(index, U64)?, self.read(len, U64)?];
        self.effect(Effect::BadIndex, sources);
        self.end_block_unreachable(Terminator::End);
        Ok(())
    }

    pub(super) fn control(&mut self, opcode: &mut OpcodeText, operands: &[Operand<'a>]) -> Result<()> {
        opcode.ignore(|modifier| matches!(modifier, "uni" | "idx"));
        match (opcode.name, operands) {
            ("bra", &[Operand::Name(label, 0)]) => {
                let target = self.label(label)?;
                self.end_block_unreachable(Terminator::Jump(target));
            }
            ("brx", &[ref index, Operand::Name(list, 0)]) => {
                let Some(Symbol::Targets(labels)) = self.symbol(list) else { return self.wrong_operands() };
                for (case, label) in labels.into_iter().enumerate() {
                    let index = self.read(index, U32)?;
                    let target = self.label(label)?;
                    let is_case = self.compute("setp.eq", &[U32], &[index, Source::Constant(case as u64)])?;
                    self.branch(is_case, target, true);
                }
                self.trap(TrapReason::BranchIndex);
            }
            ("ret", []) => self.return_from_function(),
            ("exit", []) => self.end_block_unreachable(Terminator::End),
            ("trap" | "brkpt", []) => self.trap(TrapReason::Instruction),
            ("nanosleep", [_]) => _ = self.pause(PauseReason::Yield, &[]),
            ("call", [Operand::List(results), Operand::Name(callee, 0), rest @ ..]) => {
                self.call(results, callee, rest)?
            }
            ("call", [Operand::Name(callee, 0), rest @ ..]) => self.call(&[], callee, rest)?,
            _ => return self.wrong_operands(),
        }
        Ok(())
    }

    /// The bytes of the frame that hold each of a call's arguments or results.
    fn in_frame(&mut self, operands: &[Operand<'a>]) -> Result<Vec<Range<usize>>> {
        let range = |operand: &Operand<'a>| match *operand {
            Operand::Name(name, 0) if let Some(Symbol::Local(range)) = self.symbol(name) => Ok(range),
            _ => self.unsupported(),
        };
        operands.iter().map(range).collect()
    }

    fn call(&mut self, results: &[Operand<'a>], callee: &'a str, rest: &[Operand<'a>]) -> Result<()> {
        let arguments = if let [Operand::List(arguments), ..] = rest { self.in_frame(arguments)? } else { Vec::new() };
        let results = self.in_frame(results)?;
        let address = match (self.symbol(callee), self.linker.ptx.function_named(callee)) {
            (Some(_), _) => {
                self.linker.calls_pointers = true;
                let address = self.read(&Operand::Name(callee, 0), U64)?;
                self.halves(address)?
            }
            (None, Some(index)) => {
                if self.linker.is_called.insert(index) {
                    self.linker.called.push(index);
                }
                [function_address(index), function_address(index) >> 32].map(Source::Constant)
            }
            (None, None) => return self.call_builtin(callee, &arguments, &results),
        };
        self.pause(PauseReason::Call { arguments, results }, &address);
        Ok(())
    }

    /// Splits a 64-bit value into its lower and upper 32 bits.
    pub(super) fn halves(&mut self, whole: Source) -> Result<[Source; 2]> {
        let upper = self.compute("shr", &[U64], &[whole, Source::Constant(32)])?;
        Ok([self.resize(whole, U64, U32)?, self.resize(upper, U64, U32)?])
    }

    /// Decodes a call of a function that the CUDA driver would supply.
    fn call_builtin(&mut self, name: &str, arguments: &[Range<usize>], results: &[Range<usize>]) -> Result<()> {
        match (name, arguments) {
            ("vprintf", [format, values]) => {
                let sources = [self.load_from_frame(format, U64)?, self.load_from_frame(values, U64)?];
                let printf = Effect::Printf { long_bytes: self.linker.long_bytes };
                let count = self.result(Action::Effect(printf), S32, &sources);
                for result in results {
                    let address = self.frame_address(result.start)?;
                    let store = MemoryAccess { writes: true, ..MemoryAccess::load(Space::Local, S32, 1) };
                    self.push(Action::Access(store), Vec::new(), vec![address, count]);
                }
            }
            ("__assertfail", [condition, _, _, _, _]) => {
                let condition = self.load_from_frame(condition, U64)?;
                self.effect(Effect::AssertFail, vec![condition]);
            }
            _ => return self.unsupported_use(name),
        }
        Ok(())
    }

    fn load_from_frame(&mut self, variable: &Range<usize>, ty: Type) -> Result<Source> {
        let address = self.frame_address(variable.start)?;
        Ok(self.result(Action::Access(MemoryAccess::load(Space::Local, ty, 1)), ty, &[address]))
    }
}
