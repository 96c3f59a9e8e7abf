//! Prints a kernel with its guards. `memory` and `images` add the checks of their kinds of instruction, and `writer`
//! prints the pieces.
//!
//! A failed check branches to a *cold block* of its own, which calls the reporting function and exits. If the checks
//! shared one such block, ptxas would reconverge warps only there.

mod fusion;
mod images;
mod memory;
mod writer;

use std::collections::{HashMap, HashSet};

use super::allowed::Kind;
use super::checks::{Member, Planner, Subject};
use super::divergence::may_have_diverged;
use super::ir::{Instruction, Operand, RegionId, RegionKind, Terminator, ValueId};
use super::link::copy_tokens;
use super::polling::polling_loops;
use super::report::{BAD_INDEX, DECLARATION, FAILED_KERNELS, Site};
use super::ssa::move_opcode;
use super::strings::literal_at;
use super::{Analysed, Bounds, Guarded, Parameter, Refusal, Result};
use crate::{Class, Function, Ptx, fault};
use fusion::Product;
use memory::Checked;
use writer::{Text, Writer, code};

/// A loop that polls does so once in this many iterations.
const POLL_INTERVAL: u64 = 1024;

/// The first version of PTX that has `activemask`.
const VOTE_VERSION: f32 = 6.2;

/// The most bytes of parameters that every GPU allows, and that newer ones allow.
const PARAMETER_LIMITS: [usize; 2] = [4096, 32764];

/// For each instruction of a basic block, its accesses that no check covers yet.
type Unchecked = Vec<Vec<(Subject, Member)>>;

struct Emitter<'k, 'a> {
    ptx: &'k Ptx<'a>,
    kernel: &'k Analysed<'a>,
    planner: &'k Planner<'k, 'a>,
    out: Writer<'k, 'a>,
    /// The basic block that is being printed.
    block: usize,
    /// For each basic block, whether a failed check in it stops the whole warp.
    votes: Vec<bool>,
    sites: Vec<Site>,
    cold_blocks: String,
    /// The checks of memory so far. One that dominates an access may cover it.
    checked: HashMap<Subject, Vec<Checked>>,
    /// For a value and a number that says what was checked of it, the blocks in which that was done.
    checked_values: HashMap<(ValueId, u32), Vec<usize>>,
    /// The regions that the kernel may write.
    written: HashSet<RegionId>,
    /// The products that ptxas may fuse with an addition.
    products: HashMap<ValueId, Product<'k, 'a>>,
}

pub(super) fn emit<'a>(
    ptx: &Ptx<'a>,
    entry: &Function<'a>,
    parameters: &[Parameter],
    kernel: &Analysed<'a>,
    planner: &Planner<'_, 'a>,
) -> Result<Guarded> {
    let Analysed { body, graph, .. } = kernel;
    let mut unchecked = vec![Unchecked::new(); body.blocks.len()];
    for &block in &graph.order {
        let instructions = body.blocks[block].instructions.iter();
        unchecked[block] = instructions.map(|it| planner.unproven(it, block)).collect::<Result<_>>()?;
    }
    let writes = unchecked.iter().flatten().flatten().filter(|(_, member)| member.access.writes);
    let written = writes.flat_map(|(subject, _)| subject.candidates.iter().copied()).collect();

    let own_bytes =
        entry.parameters.iter().fold(0, |end: usize, it| end.next_multiple_of(it.align).saturating_add(it.bytes));
    let limit = PARAMETER_LIMITS[usize::from(own_bytes > PARAMETER_LIMITS[0])];
    let mut emitter = Emitter {
        ptx,
        kernel,
        planner,
        out: Writer::new(ptx, body, limit.saturating_sub(own_bytes.saturating_add(7)) / 8),
        block: 0,
        votes: may_have_diverged(kernel).into_iter().map(|it| !it && ptx.version >= VOTE_VERSION).collect(),
        sites: Vec::new(),
        cold_blocks: String::new(),
        checked: HashMap::new(),
        checked_values: HashMap::new(),
        written,
        products: fusion::products(body),
    };
    let polling = polling_loops(kernel, |address| emitter.is_steady(address));
    let mut blocks = vec![String::new(); body.blocks.len()];
    for &block in &graph.order {
        blocks[block] = emitter.basic_block(block, std::mem::take(&mut unchecked[block]), polling.contains(&block))?;
    }

    let Emitter { out, sites, cold_blocks, .. } = emitter;
    let refusal = |what: &str| Refusal { what: what.into(), offset: entry.body.offset() };
    let (words, bounds) = out.bounds().ok_or_else(|| refusal("has too many parameters to add their sizes"))?;
    let mut head = String::from("(\n");
    for (region, value) in entry.parameters.iter().enumerate() {
        head += &match value.class {
            Class::Aggregate => format!(".param .align {} .b8 $$v{region}[{}],\n", value.align, value.bytes),
            _ => format!(".param .align {} {} $$v{region},\n", value.align, value.scalar),
        };
    }
    head += &format!(".param .align 8 .b8 $$guard[{}]\n)", 8 * words);
    let mut directives = String::new();
    copy_tokens(&mut directives, entry.directives, entry.body.offset()).map_err(|it| refusal(&it.problem))?;
    head += directives.trim_end().trim_end_matches('{');

    let mut code = format!("{{\n{}.reg .b32 %$active;\n.reg .pred %$any;\n{DECLARATION}", out.declarations());
    for (region, variable) in body.regions.iter().enumerate() {
        if let (RegionKind::FunctionVariable(_) | RegionKind::CallParameter, Some(bytes)) =
            (variable.kind, variable.bytes)
            && out.is_named(region)
        {
            let space = variable.space.modifier();
            code += &format!("{space} .align {} .b8 $$v{region}[{}];\n", variable.align, bytes.max(1));
        }
    }
    if !polling.is_empty() {
        code += ".reg .b32 %$polls, %$failed;\nmov.u32 %$polls, 0;\nmov.u32 %$failed, 0;\n";
    }
    code.extend(body.layout.iter().map(|&block| &*blocks[block]));
    code += &cold_blocks;
    Ok(Guarded { head, code: code + "}\n", bounds: Bounds(bounds.into()), parameters: parameters.into(), sites })
}

impl<'a> Emitter<'_, 'a> {
    fn basic_block(&mut self, index: usize, mut unchecked: Unchecked, polls: bool) -> Result<String> {
        let body = &self.kernel.body;
        let block = &body.blocks[index];
        self.block = index;
        self.out.start_block(&format!("$$B{index}"));
        if block.is_not_unrolled {
            code!(self.out, ".pragma \"nounroll\"");
        }
        // Each predecessor leaves a phi's input in a second register, so that one phi can read another's old value.
        let copy = |value| body.register_bits(value).and_then(move_opcode).expect("`ssa` checked the phi's size");
        for phi in &block.phis {
            let [to, from] = [self.out.value(phi.result), self.out.incoming(phi.result)];
            code!(self.out, "{} {to}, {from}", copy(phi.result));
        }
        if polls {
            self.poll();
        }
        let mut is_printed = vec![false; block.instructions.len()];
        for (at, instruction) in block.instructions.iter().enumerate() {
            if !unchecked[at].is_empty() {
                self.check_memory(&block.instructions[at..], &mut unchecked[at..], &mut is_printed[at..]);
            }
            if !is_printed[at] {
                self.instruction(instruction)?;
            }
        }
        let targets: HashSet<usize> = block.terminator.targets().iter().copied().collect();
        let mut targets = Vec::from_iter(targets);
        targets.sort_unstable();
        for phi in targets.into_iter().flat_map(|target| &body.blocks[target].phis) {
            let (_, input) = *phi.inputs.iter().find(|(from, _)| *from == index).expect("a phi has every predecessor");
            let [to, from] = [self.out.incoming(phi.result), self.out.value(input)];
            code!(self.out, "{} {to}, {from}", copy(phi.result));
        }
        self.terminator(&block.terminator);
        Ok(self.out.take_text())
    }

    /// Now and then, exits if one of this kernel's guards has failed.
    fn poll(&mut self) {
        code!(self.out, "add.u32 %$polls, %$polls, {}", (1 << 32) / POLL_INTERVAL);
        let is_due = self.out.compute(1, "setp.eq.u32", &["%$polls", "0"]);
        let record = self.out.word(0, 64);
        code!(self.out, "@{is_due} ld.volatile.global.u32 %$failed, [{record}+{FAILED_KERNELS}]");
        let bit = self.out.word(1, 32);
        let own = self.out.compute(32, "and.b32", &["%$failed", &bit]);
        let has_failed = self.out.compute(1, "setp.ne.u32", &[&own, "0"]);
        code!(self.out, "@{has_failed} exit");
    }

    fn terminator(&mut self, terminator: &Terminator) {
        match *terminator {
            Terminator::Exit => code!(self.out, "exit"),
            Terminator::Jump(target) => code!(self.out, "bra $$B{target}"),
            Terminator::Branch(predicate, [taken, other]) => {
                let predicate = self.out.value(predicate);
                code!(self.out, "@{predicate} bra $$B{taken};\nbra $$B{other}");
            }
            Terminator::Switch(index, ref targets, offset) => {
                let index = self.out.register(index, 32);
                let is_beyond = self.out.compute(1, "setp.ge.u32", &[&index, &targets.len().to_string()]);
                self.fail_if(&is_beyond, |this| this.report_fixed(fault::BRANCH_INDEX.into(), true, offset));
                let labels = Vec::from_iter(targets.iter().map(|target| format!("$$B{target}"))).join(", ");
                code!(self.out, "$$T{0}: .branchtargets {labels};\nbrx.idx {index}, $$T{0}", self.block);
            }
        }
    }

    /// Branches to a cold block if `condition` is true. `report` prints that block's report.
    fn fail_if(&mut self, condition: &str, report: impl FnOnce(&mut Self)) {
        let label = format!("$$F{}", self.cold_blocks.len());
        let votes = self.votes[self.block];
        if votes {
            code!(self.out, "activemask.b32 %$active;\nvote.sync.any.pred %$any, {condition}, %$active");
            code!(self.out, "@%$any bra.uni {label}");
        } else {
            code!(self.out, "@{condition} bra {label}");
        }
        let hot = self.out.take_text();
        self.out.start_block(&label);
        if votes {
            code!(self.out, "@!{condition} exit");
        }
        report(self);
        code!(self.out, "exit");
        self.cold_blocks += &self.out.take_text();
        self.out.resume(hot);
    }

    /// Adds a site, and returns its number.
    fn site(&mut self, site: Site) -> Text {
        self.sites.push(site);
        (self.sites.len() - 1).to_string()
    }

    fn report_fixed(&mut self, problem: String, is_trap: bool, offset: usize) {
        let site = self.site(Site::Fixed { problem, is_trap, offset });
        self.out.report(&site, ["0"; 4]);
    }

    /// Returns whether `what` has been checked of a value on every path to here, and notes that it now has.
    fn was_checked(&mut self, value: ValueId, what: u32) -> bool {
        let blocks = self.checked_values.entry((self.kernel.expressions.original(value), what)).or_default();
        let was_checked = blocks.iter().any(|&block| self.kernel.graph.dominates(block, self.block));
        blocks.extend((!was_checked).then_some(self.block));
        was_checked
    }

    /// Prints an instruction, after any check of it that is not of memory.
    fn instruction(&mut self, instruction: &Instruction<'a>) -> Result<()> {
        let Instruction { kind, offset, ref sources, .. } = *instruction;
        let opcode = &*instruction.opcode;
        self.out.locate(instruction.position);
        match (kind, &sources[..]) {
            (Kind::Trap, _) => self.report_fixed(fault::TRAP.into(), true, offset),
            (Kind::Assert, &[Operand::Value(condition)]) => {
                let condition = literal_at(self.ptx, self.kernel, condition);
                let problem = condition.map_or("an assertion failed".into(), |text| fault::assertion(&text));
                self.report_fixed(problem, true, offset);
            }
            (Kind::BadIndex, &[Operand::Value(index), Operand::Value(len)]) => {
                let [index, len] = [index, len].map(|value| self.out.register(value, 64));
                self.out.report(&(BAD_INDEX | offset as u32).to_string(), [&index, &len, "0", "0"]);
            }
            (Kind::Printf, _) => self.out.printf(instruction),
            (Kind::Collective { has_mask: true }, &[.., Operand::Value(mask)]) => {
                self.check_mask(mask, offset);
                self.out.instruction(opcode, instruction);
            }
            (Kind::Image(image), _) => {
                self.check_image(instruction, image)?;
                self.out.instruction(&opcode.replace(".trap", ".zero"), instruction);
            }
            (Kind::Memory(_), &[Operand::Address(address, _), ..])
                if opcode.contains(".nc") && !self.is_steady(address) =>
            {
                self.out.instruction(&opcode.replace(".nc", ""), instruction);
            }
            _ => self.print_fusible(instruction),
        }
        Ok(())
    }

    /// Whether nothing can write the memory at an address during the launch. Only then may it be loaded with `.nc`,
    /// which allows ptxas to repeat the load after its value has been checked.
    fn is_steady(&self, address: ValueId) -> bool {
        let regions = self.planner.origins.candidates(address, |_| true);
        let is_argument =
            |region: RegionId| matches!(self.kernel.body.regions[region].kind, RegionKind::Argument { .. });
        !regions.is_empty() && regions.iter().all(|&region| is_argument(region) && !self.written.contains(&region))
    }

    /// Checks that a thread is in the member mask of its warp collective.
    fn check_mask(&mut self, mask: ValueId, offset: usize) {
        let is_full = self.kernel.expressions.constant(mask).is_some_and(|mask| mask as u32 == u32::MAX);
        if is_full || self.was_checked(mask, 0) {
            return;
        }
        let mask = self.out.register(mask, 32);
        let lane = self.out.compute(32, "mov.u32", &["%lanemask_eq"]);
        let own = self.out.compute(32, "and.b32", &[&mask, &lane]);
        let is_missing = self.out.compute(1, "setp.eq.u32", &[&own, "0"]);
        self.fail_if(&is_missing, |this| this.report_fixed(fault::NOT_IN_MASK.into(), true, offset));
    }
}
