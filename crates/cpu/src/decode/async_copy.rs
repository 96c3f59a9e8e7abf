//! Asynchronous copies from global to shared memory, and the `mbarrier` objects that wait for them.
//!
//! A copy is made at once, so waiting for a group of them does nothing.

use super::Decoder;
use super::memory::{is_hint, take_space, without_cache_policy};
use crate::error::Result;
use crate::ir::{Access, Action, Source};
use crate::opcode::{Opcode, PREDICATE, U32, U64};
use crate::run::Mbarrier;
use cugl_ptx::Space;
use cugl_ptx::code::{Literal, Operand};

impl<'a> Decoder<'a, '_> {
    pub(super) fn async_copy(&mut self, opcode: &mut Opcode, operands: &[Operand<'a>]) -> Result<()> {
        if !opcode.take("async") || opcode.has("bulk") {
            return self.refuse();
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
            return self.refuse();
        }
        let [to, from, Operand::Literal(Literal::Integer(bytes @ (4 | 8 | 16))), rest @ ..] = operands else {
            return self.misused();
        };
        let count = *bytes as usize / 4;
        let load = Access { space: Space::Global, offset: 0, element: U32, count, writes: false, is_ordered: false };
        let words = match rest {
            [] => self.load(load, from)?,
            [Operand::Literal(Literal::Integer(source_bytes))] if source_bytes == bytes => self.load(load, from)?,
            [source_bytes] => self.load_with_zero_fill(load, from, source_bytes)?,
            _ => return self.misused(),
        };
        let (store, address) = self.address(Access { space: Space::Shared, writes: true, ..load }, to)?;
        self.push(Action::Access(store), Vec::new(), [vec![address], words].concat());
        Ok(())
    }

    /// Loads only the first bytes of an access. `limit` is their number, or a predicate that says to load none.
    fn load_with_zero_fill(&mut self, load: Access, from: &Operand<'a>, limit: &Operand<'a>) -> Result<Vec<Source>> {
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
        Ok(self.effect((U32, load.count), vec![address, bytes], move |thread, from, words| {
            thread.load_prefix(&load, from[0], from[1] as usize, words)
        }))
    }

    /// `cp.async.mbarrier.arrive`. Without `.noinc` it adds an arrival and makes it, which changes nothing.
    fn arrive_after_copies(&mut self, opcode: &mut Opcode, operands: &[Operand<'a>]) -> Result<()> {
        let [address] = operands else { return self.misused() };
        let count = Source::Constant(opcode.take("noinc").into());
        self.use_mbarrier(opcode, Mbarrier::Arrive, address, count)?;
        Ok(())
    }

    pub(super) fn mbarrier(&mut self, opcode: &mut Opcode, operands: &[Operand<'a>]) -> Result<()> {
        opcode.ignore(|modifier| matches!(modifier, "cta" | "acquire" | "release" | "relaxed" | "noComplete"));
        let names = ["init", "inval", "arrive", "arrive_drop", "test_wait", "try_wait", "pending_count"];
        let Some(name) = opcode.one_of(&names) else { return self.refuse() };
        match (name, operands) {
            ("init", [address, count]) => {
                let count = self.read(count, U32)?;
                self.use_mbarrier(opcode, Mbarrier::Initialise, address, count).map(drop)
            }
            ("inval", [address]) => {
                self.use_mbarrier(opcode, Mbarrier::Initialise, address, Source::Constant(0)).map(drop)
            }
            ("arrive" | "arrive_drop", [to, address, count @ ..]) if count.len() <= 1 => {
                let count = count.first().map_or(Ok(Source::Constant(1)), |count| self.read(count, U32))?;
                let operation = if name == "arrive" { Mbarrier::Arrive } else { Mbarrier::ArriveAndDrop };
                let state = self.use_mbarrier(opcode, operation, address, count)?;
                self.write(to, U64, &[state])
            }
            // `try_wait` may have a time limit as well.
            ("test_wait" | "try_wait", [to, address, phase, ..]) => {
                self.yield_if_repeated();
                let phase = self.read(phase, if opcode.take("parity") { U32 } else { U64 })?;
                let is_complete = self.use_mbarrier(opcode, Mbarrier::Test, address, phase)?;
                let is_complete = self.compute("setp.ne", &[U64], &[is_complete, Source::Constant(0)])?;
                self.write(to, PREDICATE, &[is_complete])
            }
            ("pending_count", [to, state]) => {
                let state = self.read(state, U64)?;
                let count = self.effect((U32, 1), vec![state], |_, from, results| {
                    results[0] = Mbarrier::pending_count(from[0]);
                    Ok(())
                });
                self.write(to, U32, &count)
            }
            _ => self.misused(),
        }
    }

    fn use_mbarrier(
        &mut self,
        opcode: &mut Opcode,
        operation: Mbarrier,
        address: &Operand<'a>,
        operand: Source,
    ) -> Result<Source> {
        let access =
            Access { space: take_space(opcode), offset: 0, element: U64, count: 1, writes: true, is_ordered: true };
        let (access, address) = self.wide_address(access, address)?;
        let results = self.effect((U64, 1), vec![address, operand], move |thread, from, results| {
            results[0] = operation.apply(thread, &access, from[0], from[1])?;
            Ok(())
        });
        Ok(results[0])
    }
}
