//! Prints the IR in a PTX-like form, one statement to a line.
//!
//! As in PTX, results come before sources, and an address is in brackets. `%r7` is a 32-bit register, `%rd7` a 64-bit
//! one and `%m0` a mailbox. A constant is printed as its bits. The text is for people to read, and nothing parses it.

use std::fmt::{Display, Formatter, Result};

use super::function::{IrFunction, Terminator};
use super::image::{BoundaryMode, ImageAccess, MipLevel};
use super::memory::{AtomicOp, MbarrierOp, MemoryAccess, MemoryOrder, Scope};
use super::opcode::Opcode;
use super::pause::{BarrierOp, Collective, MAILBOXES, Pause, PauseReason, Reduction};
use super::statement::{Action, BlockConstant, Clock, Effect, Source, Special, Statement, TrapReason};
use super::types::{Type, TypeKind};
use super::watch::Watch;

impl Display for IrFunction {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let layout = &self.layout;
        writeln!(f, "    .frame {} bytes, align {};", layout.bytes, layout.align)?;
        writeln!(f, "    .params {:?} -> {:?};", layout.parameters, layout.results)?;
        for (index, block) in self.blocks.iter().enumerate() {
            writeln!(f, "bb{index}:")?;
            for statement in &block.statements {
                write_line(f, &statement.action, &self.operand_texts(statement))?;
            }
            match &block.terminator {
                Terminator::Jump(target) => writeln!(f, "    bra bb{target};")?,
                Terminator::Branch(condition, [if_true, if_false]) => {
                    writeln!(f, "    bra {} ? bb{if_true} : bb{if_false};", self.register_text(*condition))?
                }
                Terminator::Pause(pause, next) => writeln!(f, "    pause {pause} -> bb{next};")?,
                Terminator::End => writeln!(f, "    exit;")?,
            }
        }
        Ok(())
    }
}

fn write_line(f: &mut Formatter, action: &Action, operands: &[String]) -> Result {
    let space = if operands.is_empty() { "" } else { " " };
    writeln!(f, "    {action}{space}{};", operands.join(", "))
}

impl IrFunction {
    fn register_text(&self, register: usize) -> String {
        match register {
            ..MAILBOXES => format!("%m{register}"),
            _ if self.is_wide[register] => format!("%rd{register}"),
            _ => format!("%r{register}"),
        }
    }

    /// A statement's results and then its sources, including a source that is a part of its action.
    fn operand_texts(&self, statement: &Statement) -> Vec<String> {
        let mut sources = Vec::from_iter(statement.sources.iter().map(|source| match *source {
            Source::Register(register) => self.register_text(register),
            Source::Constant(bits) => constant_text(bits),
        }));
        match &statement.action {
            Action::Special(special) => sources.push(special.to_string()),
            Action::Effect(Effect::Clock(clock)) => sources.push(clock.to_string()),
            Action::Parameter(offset, _) => sources.push(format!("[{offset}]")),
            Action::Access(access)
            | Action::Effect(Effect::Atomic(_, access) | Effect::LoadPrefix(access) | Effect::Mbarrier(_, access)) => {
                sources[0] = match access.offset {
                    0 => format!("[{}]", sources[0]),
                    offset => format!("[{}{offset:+}]", sources[0]),
                };
            }
            _ => {}
        }
        statement.results.iter().map(|&register| self.register_text(register)).chain(sources).collect()
    }
}

/// Small numbers are printed in decimal. Larger ones are usually masks, addresses or floats, and read better in hex.
fn constant_text(bits: u64) -> String {
    match bits as i64 {
        small @ -0xffff..=0xffff => small.to_string(),
        _ => format!("{bits:#x}"),
    }
}

impl Display for Action {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Move | Self::Special(_) => f.write_str("mov"),
            Self::Compute(operation) => operation.opcode.fmt(f),
            Self::Parameter(_, ty) => write!(f, "ld.param.{ty}"),
            Self::Access(access) => write!(f, "{}{access}", if access.writes { "st" } else { "ld" }),
            Self::Effect(effect) => effect.fmt(f),
            Self::Image(access) => access.fmt(f),
            Self::Watch(Watch::Memory(watched)) => write!(f, "watch.{}", watched.action),
            Self::Watch(Watch::Fence(order)) => write!(f, "watch.fence{order}"),
            Self::Watch(Watch::Use(_)) => f.write_str("watch.use"),
            Self::Watch(Watch::Propagate(operation)) => write!(f, "watch.{}", operation.opcode),
            Self::Watch(Watch::Offer) => f.write_str("watch.offer"),
            Self::Watch(Watch::Receive) => f.write_str("watch.receive"),
        }
    }
}

impl Display for Opcode {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(self.name.word())?;
        for modifier in self.modifiers() {
            write!(f, ".{}", modifier.word())?;
        }
        self.types.iter().try_for_each(|ty| write!(f, ".{ty}"))
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self.kind {
            TypeKind::Predicate => f.write_str("pred"),
            TypeKind::Bits => write!(f, "b{}", self.bits),
            TypeKind::Unsigned => write!(f, "u{}", self.bits),
            TypeKind::Signed => write!(f, "s{}", self.bits),
            TypeKind::Float => write!(f, "f{}", self.bits),
            TypeKind::BFloat => f.write_str("bf16"),
            TypeKind::TensorFloat => f.write_str("tf32"),
            TypeKind::E4m3 => f.write_str("e4m3"),
            TypeKind::E5m2 => f.write_str("e5m2"),
        }?;
        f.write_str(if self.is_pair { "x2" } else { "" })
    }
}

impl Display for Special {
    fn fmt(&self, f: &mut Formatter) -> Result {
        const AXES: [char; 3] = ['x', 'y', 'z'];
        match *self {
            Self::Thread(axis) => write!(f, "%tid.{}", AXES[axis]),
            Self::Lane => f.write_str("%laneid"),
            Self::Warp => f.write_str("%warpid"),
            Self::BlockConstant(BlockConstant::BlockSize, axis) => write!(f, "%ntid.{}", AXES[axis]),
            Self::BlockConstant(BlockConstant::BlockIndex, axis) => write!(f, "%ctaid.{}", AXES[axis]),
            Self::BlockConstant(BlockConstant::GridSize, axis) => write!(f, "%nctaid.{}", AXES[axis]),
            Self::BlockConstant(BlockConstant::DynamicBytes, _) => f.write_str("%dynamic_smem_size"),
            Self::BlockConstant(BlockConstant::DynamicStart, _) => f.write_str("%dynamic_smem_start"),
            Self::BlockConstant(BlockConstant::SharedBytes, _) => f.write_str("%total_smem_size"),
            Self::FrameAddress => f.write_str("%frame"),
            Self::Parameters => f.write_str("%params"),
        }
    }
}

impl Display for Clock {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(match self {
            Self::Cycles => "%clock64",
            Self::CyclesHigh => "%clock_hi",
            Self::Nanoseconds => "%globaltimer",
            Self::NanosecondsHigh => "%globaltimer_hi",
        })
    }
}

fn vector_suffix(count: usize) -> String {
    if count == 1 { String::new() } else { format!(".v{count}") }
}

/// Prints the suffixes of an opcode, as in `.acquire.gpu.global.v2.u32`.
impl Display for MemoryAccess {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "{}{}{}.{}", self.order, self.space.modifier(), vector_suffix(self.count), self.element)
    }
}

/// Prints the suffixes of an opcode, of which a weak access has none.
impl Display for MemoryOrder {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Weak => Ok(()),
            Self::Uncached => f.write_str(".uncached"),
            Self::Volatile => f.write_str(".volatile"),
            Self::Relaxed(scope) => write!(f, ".relaxed.{scope}"),
            Self::Acquire(scope) => write!(f, ".acquire.{scope}"),
            Self::Release(scope) => write!(f, ".release.{scope}"),
            Self::AcquireRelease(scope) => write!(f, ".acq_rel.{scope}"),
            Self::SequentiallyConsistent(scope) => write!(f, ".sc.{scope}"),
        }
    }
}

impl Display for Scope {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(match self {
            Self::Block => "cta",
            Self::Device => "gpu",
            Self::System => "sys",
        })
    }
}

impl Display for Effect {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match *self {
            Self::Atomic(op, access) => {
                let name = match op {
                    AtomicOp::Exchange => "exch",
                    AtomicOp::CompareAndSwap => "cas",
                    AtomicOp::Increment => "inc",
                    AtomicOp::Decrement => "dec",
                    AtomicOp::Elementwise(op) => op.word(),
                };
                write!(f, "atom.{name}{access}")
            }
            Self::Fence(order) => write!(f, "fence{order}"),
            Self::LoadPrefix(access) => write!(f, "ld.prefix{access}"),
            Self::Mbarrier(op, access) => {
                let name = match op {
                    MbarrierOp::Initialise => "init",
                    MbarrierOp::Arrive => "arrive",
                    MbarrierOp::ArriveAndDrop => "arrive_drop",
                    MbarrierOp::Test => "test_wait",
                };
                write!(f, "mbarrier.{name}{access}")
            }
            Self::MbarrierPendingCount => f.write_str("mbarrier.pending_count"),
            Self::IsInSpace(space) => write!(f, "isspacep{}", space.modifier()),
            Self::ImageSize(axis) => write!(f, "txq.{}", ["width", "height", "depth"][axis]),
            Self::Clock(_) => f.write_str("mov"),
            Self::Printf { .. } => f.write_str("vprintf"),
            Self::AssertFail => f.write_str("assertfail"),
            Self::BadIndex => f.write_str("badindex"),
            Self::Trap(TrapReason::Instruction) => f.write_str("trap"),
            Self::Trap(TrapReason::BranchIndex) => f.write_str("trap.brx"),
        }
    }
}

impl Display for ImageAccess {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match *self {
            Self::Sample(lookup) => {
                let name = lookup.gathered.map_or("tex", |channel| ["tld4.r", "tld4.g", "tld4.b", "tld4.a"][channel]);
                let level = match lookup.level {
                    MipLevel::Base => "",
                    MipLevel::Explicit => ".level",
                    MipLevel::Gradients => ".grad",
                };
                let results = if lookup.is_half { "f16" } else { "b32" };
                let coordinates = if lookup.is_fetch { "s32" } else { "f32" };
                write!(f, "{name}{level}.{}.v4.{results}.{coordinates}", lookup.geometry)
            }
            Self::Surface(access) => {
                let name = if access.writes { "sust" } else { "suld" };
                let boundary = match access.boundary {
                    BoundaryMode::Trap => "trap",
                    BoundaryMode::Clamp => "clamp",
                    BoundaryMode::Zero => "zero",
                };
                let vector = vector_suffix(access.count);
                write!(f, "{name}.b.{}{vector}.b{}.{boundary}", access.geometry, 8 * access.bytes)
            }
        }
    }
}

impl Display for Pause {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let (name, operand_count) = match self.reason {
            PauseReason::Yield => ("yield", 0),
            PauseReason::Converge => ("converge", 0),
            PauseReason::Reschedule => ("reschedule", 0),
            PauseReason::Barrier { op: BarrierOp::Wait, .. } => ("bar.sync", 2),
            PauseReason::Barrier { op: BarrierOp::Arrive, .. } => ("bar.arrive", 2),
            PauseReason::Barrier { op: BarrierOp::Count, .. } => ("bar.red", 3),
            PauseReason::Collective(collective) => collective_name_and_operand_count(collective),
            PauseReason::ActiveMask => ("activemask", 0),
            PauseReason::Call { .. } => ("call", 2),
            PauseReason::Return => ("ret", 0),
        };
        f.write_str(name)?;
        for (mailbox, operand) in self.operands.iter().enumerate().take(operand_count) {
            f.write_str(if mailbox == 0 { " " } else { ", " })?;
            match *operand {
                Some(bits) => f.write_str(&constant_text(bits.into()))?,
                None => write!(f, "%m{mailbox}")?,
            }
        }
        if let PauseReason::Call { arguments, results } = &self.reason {
            write!(f, ", arguments {arguments:?}, results {results:?}")?;
        }
        Ok(())
    }
}

/// The count includes the member mask. A `match` has the two halves of its value.
fn collective_name_and_operand_count(collective: Collective) -> (&'static str, usize) {
    match collective {
        Collective::Sync => ("bar.warp.sync", 1),
        Collective::ShuffleUp => ("shfl.up", 4),
        Collective::ShuffleDown => ("shfl.down", 4),
        Collective::ShuffleButterfly => ("shfl.bfly", 4),
        Collective::ShuffleIndex => ("shfl.idx", 4),
        Collective::Ballot => ("vote.ballot", 2),
        Collective::All => ("vote.all", 2),
        Collective::Any => ("vote.any", 2),
        Collective::Unanimous => ("vote.uni", 2),
        Collective::MatchAny => ("match.any", 3),
        Collective::MatchAll => ("match.all", 3),
        Collective::Reduce(Reduction::Add) => ("redux.add", 2),
        Collective::Reduce(Reduction::Min { is_signed: true }) => ("redux.min.s32", 2),
        Collective::Reduce(Reduction::Min { is_signed: false }) => ("redux.min.u32", 2),
        Collective::Reduce(Reduction::Max { is_signed: true }) => ("redux.max.s32", 2),
        Collective::Reduce(Reduction::Max { is_signed: false }) => ("redux.max.u32", 2),
        Collective::Reduce(Reduction::And) => ("redux.and", 2),
        Collective::Reduce(Reduction::Or) => ("redux.or", 2),
        Collective::Reduce(Reduction::Xor) => ("redux.xor", 2),
        Collective::Elect => ("elect", 1),
    }
}
