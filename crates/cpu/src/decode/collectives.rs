//! Decodes barriers and warp collectives, which all become pauses.

use cugl_ptx::code::Operand;

use super::Decoder;
use super::opcode_text::OpcodeText;
use crate::error::Result;
use crate::ir::{BarrierOp, Collective, PREDICATE, PauseReason, Reduction, Source, U32};

impl<'a> Decoder<'a, '_> {
    pub(super) fn collective_or_barrier(&mut self, opcode: &mut OpcodeText, operands: &[Operand<'a>]) -> Result<()> {
        use Collective::*;
        let ty = opcode.types.first().copied().unwrap_or(U32);
        match (opcode.name, operands) {
            ("activemask", [to]) => {
                let [mask, _] = self.pause(PauseReason::ActiveMask, &[]);
                return self.write(to, U32, &[mask]);
            }
            ("bar" | "barrier", _) if !opcode.has("warp") => return self.barrier(opcode, operands),
            _ if !opcode.take("sync") => return self.unsupported(),
            _ => {}
        }
        let is_signed = ty.is_signed();
        let (collective, count) = match opcode.name {
            "bar" => (opcode.choose(&[("warp", Sync)]), 1),
            "elect" => (Some(Elect), 2),
            "shfl" => {
                let modes =
                    [("up", ShuffleUp), ("down", ShuffleDown), ("bfly", ShuffleButterfly), ("idx", ShuffleIndex)];
                (opcode.choose(&modes), 5)
            }
            "vote" => (opcode.choose(&[("ballot", Ballot), ("all", All), ("any", Any), ("uni", Unanimous)]), 3),
            "match" => (opcode.choose(&[("any", MatchAny), ("all", MatchAll)]), 3),
            "redux" if ty.is_integer() => {
                use Reduction::*;
                let min = Min { is_signed };
                let max = Max { is_signed };
                let all = [("add", Add), ("min", min), ("max", max), ("and", And), ("or", Or), ("xor", Xor)];
                (opcode.choose(&all).map(Reduce), 3)
            }
            _ => (None, 0),
        };
        let Some(collective) = collective else { return self.unsupported() };
        // The destination, if there is one, comes first, and the member mask comes last.
        let Some((mask, others)) = operands.split_last().filter(|_| operands.len() == count) else {
            return self.wrong_operands();
        };

        let mut sources = vec![self.read(mask, U32)?];
        for operand in others.iter().skip(1) {
            match opcode.name {
                "vote" => sources.push(self.read(operand, PREDICATE)?),
                "match" if ty.is_wide() => {
                    let value = self.read(operand, ty)?;
                    sources.extend(self.halves(value)?);
                }
                _ => sources.push(self.read(operand, U32)?),
            }
        }
        let [value, flag] = self.pause(PauseReason::Collective(collective), &sources);
        match others.first() {
            Some(to) => self.write_pair(to, U32, &[value], flag),
            None => Ok(()),
        }
    }

    fn barrier(&mut self, opcode: &mut OpcodeText, operands: &[Operand<'a>]) -> Result<()> {
        let is_aligned = opcode.take("aligned") || opcode.name == "bar";
        opcode.take("cta");
        let barrier =
            opcode.choose(&[("sync", BarrierOp::Wait), ("arrive", BarrierOp::Arrive), ("red", BarrierOp::Count)]);
        let Some(barrier) = barrier.filter(|_| !opcode.has("cluster")) else { return self.unsupported() };
        let (numbers, counted) = match operands {
            [to, numbers @ .., flag] if barrier == BarrierOp::Count => (numbers, Some((to, flag))),
            numbers => (numbers, None),
        };
        let mut sources = match numbers {
            [number] => vec![self.read(number, U32)?, Source::Constant(0)],
            [number, threads] => vec![self.read(number, U32)?, self.read(threads, U32)?],
            _ => return self.wrong_operands(),
        };
        if let Some((_, flag)) = counted {
            sources.push(self.read(flag, PREDICATE)?);
        }
        let [true_count, false_count] = self.pause(PauseReason::Barrier { op: barrier, is_aligned }, &sources);
        let Some((to, _)) = counted else { return Ok(()) };
        let result = match opcode.one_of(&["popc", "and", "or"]) {
            Some("popc") => true_count,
            Some("and") => self.compute("setp.eq", &[U32], &[false_count, Source::Constant(0)])?,
            Some(_) => self.compute("setp.ne", &[U32], &[true_count, Source::Constant(0)])?,
            None => return self.unsupported(),
        };
        self.write(to, U32, &[result])
    }
}
