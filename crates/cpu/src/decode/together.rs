//! Barriers, and what the lanes of a warp do together.

use super::Decoder;
use crate::error::Result;
use crate::ir::{Barrier, Collective, Reduction, Source, Stop};
use crate::opcode::{Opcode, PREDICATE, U32};
use cugl_ptx::code::Operand;

impl<'a> Decoder<'a, '_> {
    pub(super) fn together(&mut self, opcode: &mut Opcode, operands: &[Operand<'a>]) -> Result<()> {
        use Collective::*;
        let of = opcode.types.first().copied().unwrap_or(U32);
        match (opcode.name, operands) {
            ("activemask", [to]) => {
                let [mask, _] = self.pause(Stop::ActiveMask, &[]);
                return self.write(to, U32, &[mask]);
            }
            ("bar" | "barrier", _) if !opcode.has("warp") => return self.barrier(opcode, operands),
            _ if !opcode.take("sync") => return self.refuse(),
            _ => {}
        }
        let is_signed = of.is_signed();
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
            "redux" if of.is_integer() => {
                use Reduction::*;
                let (least, most) = (Min { is_signed }, Max { is_signed });
                let all = [("add", Add), ("min", least), ("max", most), ("and", And), ("or", Or), ("xor", Xor)];
                (opcode.choose(&all).map(Reduce), 3)
            }
            _ => (None, 0),
        };
        let Some(collective) = collective else { return self.refuse() };
        let ([own @ .., mask], true) = (operands, operands.len() == count) else { return self.misused() };

        let mut sources = vec![self.read(mask, U32)?];
        for operand in own.iter().skip(1) {
            match opcode.name {
                "vote" => sources.push(self.read(operand, PREDICATE)?),
                "match" if of.is_wide() => {
                    self.read(operand, of).and_then(|it| self.halves(it)).map(|it| sources.extend(it))?
                }
                _ => sources.push(self.read(operand, U32)?),
            }
        }
        let [value, flag] = self.pause(Stop::Collective(collective), &sources);
        own.first().map_or(Ok(()), |to| self.write_pair(to, U32, &[value], flag))
    }

    fn barrier(&mut self, opcode: &mut Opcode, operands: &[Operand<'a>]) -> Result<()> {
        opcode.ignore(|modifier| matches!(modifier, "cta" | "aligned"));
        let barrier = opcode.choose(&[("sync", Barrier::Wait), ("arrive", Barrier::Arrive), ("red", Barrier::Count)]);
        let (Some(barrier), false) = (barrier, opcode.has("cluster")) else { return self.refuse() };
        let (numbers, counted) = match operands {
            [to, numbers @ .., flag] if barrier == Barrier::Count => (numbers, Some((to, flag))),
            numbers => (numbers, None),
        };
        let mut sources = match numbers {
            [number] => vec![self.read(number, U32)?, Source::Constant(0)],
            [number, threads] => vec![self.read(number, U32)?, self.read(threads, U32)?],
            _ => return self.misused(),
        };
        sources.extend(counted.map(|(_, flag)| self.read(flag, PREDICATE)).transpose()?);
        let [yes, no] = self.pause(Stop::Barrier(barrier), &sources);
        let Some((to, _)) = counted else { return Ok(()) };
        let result = match opcode.one_of(&["popc", "and", "or"]) {
            Some("popc") => yes,
            Some("and") => self.compute("setp.eq", &[U32], &[no, Source::Constant(0)])?,
            Some(_) => self.compute("setp.ne", &[U32], &[yes, Source::Constant(0)])?,
            None => return self.refuse(),
        };
        self.write(to, U32, &[result])
    }
}
