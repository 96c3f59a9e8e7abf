//! Branches, calls, and the ways in which a thread ends.

use std::ops::Range;

use super::Decoder;
use super::names::Symbol;
use crate::error::Result;
use crate::ir::{Action, Exit, Source, Stop};
use crate::opcode::{Opcode, PREDICATE, S32, U32, U64};
use crate::run::{Fault, function_address, printf};
use cugl_ptx::Space;
use cugl_ptx::code::Operand;

impl<'a> Decoder<'a, '_> {
    /// Goes to `target` if the condition holds.
    fn branch(&mut self, condition: Source, target: usize, holds: bool) {
        let (register, next) = (self.register(false), self.new_block());
        self.push(Action::Move, vec![register], vec![condition]);
        self.leave(Exit::Branch(register, if holds { [target, next] } else { [next, target] }), next);
    }

    /// Skips what follows unless the guard holds, to the block that this gives.
    pub(super) fn guard(&mut self, guard: &Operand<'a>) -> Result<usize> {
        let (condition, skips) = match *guard {
            Operand::Not(name) => (self.read(&Operand::Name(name, 0), PREDICATE)?, true),
            _ => (self.read(guard, PREDICATE)?, false),
        };
        let after = self.new_block();
        self.branch(condition, after, skips);
        Ok(after)
    }

    /// What follows is reached only through a label.
    fn leave_for_good(&mut self, exit: Exit) {
        let unreached = self.new_block();
        self.leave(exit, unreached);
    }

    pub(super) fn leave_function(&mut self) {
        if !self.is_kernel {
            self.pause(Stop::Return, &[]);
        }
        self.leave_for_good(Exit::End);
    }

    fn trap(&mut self, why: &'static str) {
        self.effect((U32, 0), Vec::new(), move |_, _, _| Err(Fault::Trap(why.into())));
        self.leave_for_good(Exit::End);
    }

    pub(super) fn control(&mut self, opcode: &mut Opcode, operands: &[Operand<'a>]) -> Result<()> {
        opcode.ignore(|modifier| matches!(modifier, "uni" | "idx"));
        match (opcode.name, operands) {
            ("bra", &[Operand::Name(label, 0)]) => self.label(label).map(|to| self.leave_for_good(Exit::Jump(to)))?,
            ("brx", &[ref index, Operand::Name(list, 0)]) => {
                let Some(Symbol::Targets(labels)) = self.symbol(list) else { return self.misused() };
                for (case, label) in labels.into_iter().enumerate() {
                    let (index, target) = (self.read(index, U32)?, self.label(label)?);
                    let is_case = self.compute("setp.eq", &[U32], &[index, Source::Constant(case as u64)])?;
                    self.branch(is_case, target, true);
                }
                self.trap("it branched beyond its list of targets");
            }
            ("ret", []) => self.leave_function(),
            ("exit", []) => self.leave_for_good(Exit::End),
            ("trap" | "brkpt", []) => self.trap("it came to a trap"),
            ("nanosleep", [_]) => _ = self.pause(Stop::Yield, &[]),
            ("call", [Operand::List(results), Operand::Name(callee, 0), rest @ ..]) => {
                self.call(results, callee, rest)?
            }
            ("call", [Operand::Name(callee, 0), rest @ ..]) => self.call(&[], callee, rest)?,
            _ => return self.misused(),
        }
        Ok(())
    }

    fn in_frame(&mut self, operands: &[Operand<'a>]) -> Result<Vec<Range<usize>>> {
        let range = |operand: &Operand<'a>| match *operand {
            Operand::Name(name, 0) if let Some(Symbol::Frame(range)) = self.symbol(name) => Ok(range),
            _ => self.refuse(),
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
            (None, None) => return self.call_runtime(callee, &arguments, &results),
        };
        self.pause(Stop::Call { arguments, results }, &address);
        Ok(())
    }

    /// The lower 32 bits, and the upper.
    pub(super) fn halves(&mut self, whole: Source) -> Result<[Source; 2]> {
        let upper = self.compute("shr", &[U64], &[whole, Source::Constant(32)])?;
        Ok([self.resize(whole, U64, U32)?, self.resize(upper, U64, U32)?])
    }

    /// The functions that the driver would supply.
    fn call_runtime(&mut self, name: &str, arguments: &[Range<usize>], results: &[Range<usize>]) -> Result<()> {
        let mut argument = |index: usize, of| {
            let address = self.frame_address(arguments[index].start)?;
            Ok::<_, crate::error::Error>(self.plain_access(Space::Local, of, vec![address])[0])
        };
        match (name, arguments.len()) {
            ("vprintf", 2) => {
                let from = vec![argument(0, U64)?, argument(1, U64)?];
                let long_bytes = self.linker.long_bytes;
                let count = self.effect((S32, 1), from, move |thread, from, results| {
                    printf(thread, long_bytes, from[0], from[1]).map(|count| results[0] = count)
                });
                for result in results {
                    let address = self.frame_address(result.start)?;
                    self.plain_access(Space::Local, S32, vec![address, count[0]]);
                }
            }
            ("__assertfail", 5) => {
                let from = vec![argument(0, U64)?, argument(1, U64)?, argument(2, U32)?];
                self.effect((U32, 0), from, |thread, from, _| {
                    let (claim, file, line) = (thread.text(from[0])?, thread.text(from[1])?, from[2]);
                    Err(Fault::Trap(format!("the assertion `{claim}` at {file}:{line} failed")))
                });
            }
            _ => return self.refuse_use(name),
        }
        Ok(())
    }
}
