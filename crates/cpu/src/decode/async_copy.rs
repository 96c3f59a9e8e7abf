//! Decodes asynchronous copies from global to shared memory, and the `mbarrier` objects that wait for them.
//!
//! On the CPU a copy is made at once, so waiting for a group of copies does nothing.

use cugl_ptx::Space;
use cugl_ptx::code::{Literal, Operand};

use super::Decoder;
use super::memory::{is_hint, take_space, without_cache_policy};
use super::opcode_text::OpcodeText;
use crate::error::Result;
use crate::ir::{Action, Effect, MbarrierOp, MemoryAccess, MemoryOrder, PREDICATE, Scope, Source, U32, U64};

impl<'a> Decoder<'a, '_> {
    pub(super) fn async_copy(&mut self, opcode: &mut OpcodeText, operands: &[Operand<'a>]) -> Result<()> {
        if !opcode.take("async") || opcode.has("bulk") {
            return self.unsupported();
        }
        if opcode.one_of(&["commit_group", "wait_group", "wait_all"]).is_some() {
            return Ok(());
        }
        if opcode.take("mbarrier") && opcode.take("arrive") {
            return self.arrive_after_copies(opcode, operands);
        }
        let operands = without_cache_policy(opcode, operands);
        opcode.ignore(is_hint);
        if !opcode.take("global") || take_space(opcode) != Space::Shared {
            return self.unsupported();
        }
        let [to, from, Operand::Literal(Literal::Integer(bytes @ (4 | 8 | 16))), rest @ ..] = operands else {
            return self.wrong_operands();
        };
        let count = *bytes as usize / 4;
        let load = MemoryAccess::load(Space::Global, U32, count);
        let words = match rest {
            [] => self.load(load, from)?,
            [Operand::Literal(Literal::Integer(source_bytes))] if source_bytes == bytes => self.load(load, from)?,
            [source_bytes] => self.load_with_zero_fill(load, from, source_bytes)?,
            _ => return self.wrong_operands(),
        };
        let (store, address) = self.address(MemoryAccess { space: Space::Shared, writes: true, ..load }, to)?;
        self.push(Action::Access(store), Vec::new(), [vec![address], words].concat());
        Ok(())
    }

    /// Loads only the first bytes of an access, and fills the rest with zeros. `limit` is the number of bytes, or a
    /// predicate that says to load none.
    fn load_with_zero_fill(
        &mut self,
        load: MemoryAccess,
        from: &Operand<'a>,
        limit: &Operand<'a>,
    ) -> Result<Vec<Source>> {
        let is_predicate = match *limit {
            Operand::Name(name, 0) => self.named(name)?.1 == PREDICATE,
            _ => matches!(limit, Operand::Not(_)),
        };
        let bytes = if is_predicate {
            let ignores_source = self.read(limit, PREDICATE)?;
            self.compute("selp", &[U32], &[Source::Constant(0), Source::Constant(load.bytes() as u64), ignores_source])?
        } else {
            self.read(limit, U32)?
        };
        let (load, address) = self.wide_address(load, from)?;
        Ok(self.results(Action::Effect(Effect::LoadPrefix(load)), U32, load.count, vec![address, bytes]))
    }

    /// Decodes `cp.async.mbarrier.arrive`. Without `.noinc`, it raises the pending count and then arrives, so the count
    /// does not change.
    fn arrive_after_copies(&mut self, opcode: &mut OpcodeText, operands: &[Operand<'a>]) -> Result<()> {
        let [address] = operands else { return self.wrong_operands() };
        let count = Source::Constant(opcode.take("noinc").into());
        self.use_mbarrier(opcode, MbarrierOp::Arrive, address, count)?;
        Ok(())
    }

    pub(super) fn mbarrier(&mut self, opcode: &mut OpcodeText, operands: &[Operand<'a>]) -> Result<()> {
        opcode.ignore(|modifier| matches!(modifier, "cta" | "acquire" | "release" | "noComplete"));
        let names = ["init", "inval", "arrive", "arrive_drop", "test_wait", "try_wait", "pending_count"];
        let Some(name) = opcode.one_of(&names) else { return self.unsupported() };
        match (name, operands) {
            ("init", [address, count]) => {
                let count = self.read(count, U32)?;
                self.use_mbarrier(opcode, MbarrierOp::Initialise, address, count).map(drop)
            }
            ("inval", [address]) => {
                self.use_mbarrier(opcode, MbarrierOp::Initialise, address, Source::Constant(0)).map(drop)
            }
            ("arrive" | "arrive_drop", [to, address, count @ ..]) if count.len() <= 1 => {
                let count = count.first().map_or(Ok(Source::Constant(1)), |count| self.read(count, U32))?;
                let operation = if name == "arrive" { MbarrierOp::Arrive } else { MbarrierOp::ArriveAndDrop };
                let state = self.use_mbarrier(opcode, operation, address, count)?;
                self.write(to, U64, &[state])
            }
            // `try_wait` may have a time limit as well.
            ("test_wait" | "try_wait", [to, address, phase, ..]) => {
                self.yield_if_repeated();
                let phase = self.read(phase, if opcode.take("parity") { U32 } else { U64 })?;
                let is_complete = self.use_mbarrier(opcode, MbarrierOp::Test, address, phase)?;
                let is_complete = self.compute("setp.ne", &[U64], &[is_complete, Source::Constant(0)])?;
                self.write(to, PREDICATE, &[is_complete])
            }
            ("pending_count", [to, state]) => {
                let state = self.read(state, U64)?;
                let count = self.result(Action::Effect(Effect::MbarrierPendingCount), U32, &[state]);
                self.write(to, U32, &[count])
            }
            _ => self.wrong_operands(),
        }
    }

    /// Appends an operation on the object at `address`, and returns its result.
    fn use_mbarrier(
        &mut self,
        opcode: &mut OpcodeText,
        operation: MbarrierOp,
        address: &Operand<'a>,
        operand: Source,
    ) -> Result<Source> {
        // Unless they are `.relaxed`, arrivals release and tests acquire.
        let order = match operation {
            _ if opcode.take("relaxed") => MemoryOrder::Relaxed(Scope::Block),
            MbarrierOp::Initialise => MemoryOrder::Weak,
            MbarrierOp::Arrive | MbarrierOp::ArriveAndDrop => MemoryOrder::Release(Scope::Block),
            MbarrierOp::Test => MemoryOrder::Acquire(Scope::Block),
        };
        // Even a test needs writable memory, because the runtime does every operation as an atomic update.
        let access = MemoryAccess { writes: true, order, ..MemoryAccess::load(take_space(opcode), U64, 1) };
        let (access, address) = self.wide_address(access, address)?;
        Ok(self.result(Action::Effect(Effect::Mbarrier(operation, access)), U64, &[address, operand]))
    }
}
