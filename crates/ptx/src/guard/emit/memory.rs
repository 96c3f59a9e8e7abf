//! Prints the checks of loads, stores and atomics.
//!
//! ptxas cannot move a load above a branch, so a branch before each load would make it wait for one load at a time. The
//! checks of nearby accesses are therefore made together, before the first of them, with one branch.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::Emitter;
use super::writer::Text;
use crate::guard::allowed::Kind;
use crate::guard::bounds::{Bound, Fit, Quantity};
use crate::guard::checks::{Form, Member, Subject};
use crate::guard::ir::{Instruction, RegionId, RegionKind, ValueId};
use crate::guard::report::{Name, Site, VALUES};
use crate::{Space, fault};

/// The most checks that share a branch. Each keeps a register in use until its accesses have been made.
const MAX_GROUP: usize = 16;

/// How many instructions are searched for further accesses to check.
const MAX_DISTANCE: usize = 400;

/// A range of bytes from a subject's address that has been checked in a basic block.
pub(super) struct Checked {
    block: usize,
    span: Span,
}

/// The bytes from the first of a check's accesses to the last. They are all valid just if the accesses are.
#[derive(Clone, Copy)]
struct Span {
    start: i64,
    end: i64,
    writes: bool,
}

struct Check {
    subject: Subject,
    members: Vec<Member>,
}

impl Check {
    fn span(&self) -> Span {
        let members = || self.members.iter();
        Span {
            start: members().map(|member| member.constant).min().unwrap_or(0),
            end: members().map(Member::end).max().unwrap_or(0),
            writes: members().any(|member| member.access.writes),
        }
    }
}

/// An unsigned comparison that fails unless a position is less than a limit.
struct Comparison {
    bits: u32,
    position: Text,
    limit: Text,
}

/// A site's number and its values.
type Reported = (Text, [Text; VALUES]);

impl<'a> Emitter<'_, 'a> {
    /// Checks the accesses of the first instruction, and as many of the later ones' as it can. It removes those from
    /// `unchecked`, and prints early the instructions that their addresses need.
    pub(super) fn check_memory(
        &mut self,
        instructions: &[Instruction<'a>],
        unchecked: &mut [Vec<(Subject, Member)>],
        is_printed: &mut [bool],
    ) {
        unchecked[0].retain(|(subject, member)| !self.is_covered(subject, member));
        if unchecked[0].is_empty() {
            return;
        }
        let (checks, len) = self.gather(instructions, unchecked, is_printed);
        let mut needed: HashSet<ValueId> = checks.iter().filter_map(|check| check.subject.form.value()).collect();
        let mut early = Vec::new();
        for (at, instruction) in instructions[..len].iter().enumerate().rev().filter(|(at, _)| !is_printed[*at]) {
            let mut is_needed = false;
            instruction.for_each_result(|value| is_needed |= needed.contains(&value));
            if is_needed {
                instruction.for_each_source(|value| _ = needed.insert(value));
                early.push(at);
            }
        }
        for at in early.into_iter().rev() {
            is_printed[at] = true;
            self.out.locate(instructions[at].position);
            self.print_fusible(&instructions[at]);
        }

        self.out.locate(instructions[0].position);
        let has_failed = self.any_fails(&checks);
        self.fail_if(&has_failed, |this| this.report_first_failure(&checks));
        for check in checks {
            let checked = Checked { block: self.block, span: check.span() };
            self.checked.entry(check.subject).or_default().push(checked);
        }
    }

    fn is_covered(&self, subject: &Subject, member: &Member) -> bool {
        let covers = |&Checked { block, span }: &Checked| {
            let is_within = span.start <= member.constant && member.end() <= span.end;
            is_within && span.writes >= member.access.writes && self.kernel.graph.dominates(block, self.block)
        };
        member.is_aligned && self.checked.get(subject).is_some_and(|all| all.iter().rev().any(covers))
    }

    /// Takes the accesses whose addresses can be computed before the first instruction. Returns their checks, and the
    /// number of instructions that were searched.
    fn gather(
        &self,
        instructions: &[Instruction],
        unchecked: &mut [Vec<(Subject, Member)>],
        is_printed: &[bool],
    ) -> (Vec<Check>, usize) {
        let mut checks: Vec<Check> = Vec::new();
        // The values that cannot be computed early, because they depend on an instruction that cannot be moved.
        let mut late = HashSet::new();
        for (at, instruction) in instructions.iter().enumerate().take(MAX_DISTANCE) {
            unchecked[at].retain(|(subject, member)| {
                if self.is_covered(subject, member) {
                    return false;
                }
                let is_full = at > 0 && checks.len() >= MAX_GROUP;
                match checks.iter_mut().find(|check| check.subject == *subject) {
                    Some(check) => check.members.push(*member),
                    None if is_full || subject.form.value().is_some_and(|value| late.contains(&value)) => return true,
                    None => checks.push(Check { subject: subject.clone(), members: vec![*member] }),
                }
                false
            });
            // What a thread prints before a bad access may help to explain it.
            if matches!(instruction.kind, Kind::Barrier | Kind::Collective { .. } | Kind::Printf) {
                return (checks, at + 1);
            }
            let mut is_late = instruction.kind != Kind::Pure;
            instruction.for_each_source(|value| is_late |= late.contains(&value));
            if is_late && !is_printed[at] {
                instruction.for_each_result(|value| _ = late.insert(value));
            }
        }
        (checks, instructions.len().min(MAX_DISTANCE))
    }

    /// Returns a predicate that is true if any of the checks fails.
    fn any_fails(&mut self, checks: &[Check]) -> Text {
        let mut predicates = Vec::new();
        // Of 32-bit positions with the same limit, only the greatest needs comparing.
        let mut greatest: BTreeMap<Text, Text> = BTreeMap::new();
        for check in checks {
            let mut comparisons = Vec::from_iter(check.subject.candidates.iter().map(|&it| self.comparison(check, it)));
            if let [Comparison { bits: 32, position, limit }] = &mut comparisons[..] {
                let position = match greatest.get(limit) {
                    Some(other) => self.out.compute(32, "max.u32", &[other, position]),
                    None => std::mem::take(position),
                };
                greatest.insert(std::mem::take(limit), position);
            } else {
                let mut outside = Vec::from_iter(comparisons.iter().map(|comparison| self.fails(comparison)));
                outside.extend(outside.is_empty().then(|| self.out.compute(1, "mov.pred", &["1"])));
                predicates.push(self.out.combine("and.pred", outside));
            }
            predicates.extend(self.misalignments(check));
        }
        for (limit, position) in greatest {
            predicates.push(self.fails(&Comparison { bits: 32, position, limit }));
        }
        self.out.combine("or.pred", predicates)
    }

    fn fails(&mut self, Comparison { bits, position, limit }: &Comparison) -> Text {
        self.out.compute(1, &format!("setp.ge.u{bits}"), &[position, limit])
    }

    fn add_constant(&mut self, bits: u32, value: Text, constant: i64) -> Text {
        let constant = if bits == 32 { i64::from(constant as i32) } else { constant };
        if constant == 0 {
            value
        } else {
            self.out.compute(bits, &format!("add.s{bits}"), &[&value, &constant.to_string()])
        }
    }

    /// Returns the distance from the start of a region to the subject's address.
    fn offset(&mut self, &Subject { form, space, bits, .. }: &Subject, region: RegionId) -> Text {
        match form {
            Form::Start => self.out.compute(bits, &format!("mov.u{bits}"), &["0"]),
            Form::Index { index, is_signed, stride } => {
                let index = self.out.value(index);
                self.out.compute(
                    64,
                    if is_signed { "mul.wide.s32" } else { "mul.wide.u32" },
                    &[&index, &stride.to_string()],
                )
            }
            Form::Offset(offset) => self.out.register(offset, bits),
            Form::Address(address) => {
                let [address, start] = [self.out.register(address, bits), self.out.start(region, space, bits)];
                self.out.compute(bits, &format!("sub.s{bits}"), &[&address, &start])
            }
        }
    }

    /// Returns the comparison that says whether a check's span is within a region.
    fn comparison(&mut self, check: &Check, region: RegionId) -> Comparison {
        let Span { start, end, writes } = check.span();
        if let Form::Index { index, is_signed, stride } = check.subject.form {
            // `first` is the least index at which the span does not start before the region.
            let first = -start.div_euclid(stride as i64);
            let first = if is_signed { first } else { first.max(0) };
            let max = ((if is_signed { 1 << 31 } else { 1 << 32 }) - first).min(u32::MAX.into()) as u64;
            let fit = Fit { stride, end: (first * stride as i64 + end) as u64, max };
            if let Some(limit) = self.count_positions(region, fit, writes, 32) {
                let index = self.out.value(index);
                return Comparison { bits: 32, position: self.add_constant(32, index, -first), limit };
            }
        }
        let bits = check.subject.bits;
        let offset = self.offset(&check.subject, region);
        let position = self.add_constant(bits, offset, start);
        let limit = self.count_positions(region, Fit::bytes((end - start) as u64), writes, bits).unwrap_or_else(|| {
            let bytes = self.size(region, writes);
            let spare = self.add_constant(64, bytes, start - end + 1);
            let limit = self.out.compute(64, "max.s64", &[&spare, "0"]);
            if bits == 64 { limit } else { self.out.compute(32, "cvt.u32.u64", &[&limit]) }
        });
        Comparison { bits, position, limit }
    }

    /// Returns how many positions fit in a region, if that is a constant or the host can supply it.
    fn count_positions(&mut self, region: RegionId, fit: Fit, writes: bool, bits: u32) -> Option<Text> {
        let region = &self.kernel.body.regions[region];
        let pointer = match (region.kind, region.bytes) {
            (RegionKind::Argument { parameter, offset }, _) => Some((parameter as u32, offset as u32)),
            _ if writes && region.is_constant() => return Some("0".into()),
            (_, Some(bytes)) => return Some(fit.count(bytes).min(u64::MAX >> (64 - bits)).to_string()),
            (_, None) => None,
        };
        let bound = Bound { pointer, quantity: Quantity::Positions { fit, writes } };
        (fit == Fit::bytes(1) || self.out.has_word_for(bound)).then(|| self.out.bound(bound, bits))
    }

    /// Returns the size of a region in 64 bits, or for `writes` the size of what may be written.
    fn size(&mut self, region: RegionId, writes: bool) -> Text {
        self.count_positions(region, Fit::bytes(1), writes, 64).expect("a size always has a word")
    }

    fn widen(&mut self, value: Text, bits: u32) -> Text {
        if bits == 64 { value } else { self.out.compute(64, "cvt.u64.u32", &[&value]) }
    }

    /// Returns a predicate for each way in which one of a check's accesses could be misaligned.
    fn misalignments(&mut self, Check { subject, members }: &Check) -> Vec<Text> {
        let unproven = members.iter().filter(|member| !member.is_aligned);
        let needs: BTreeSet<(u64, u64)> = unproven
            .map(|it| (it.access.bytes, it.constant.wrapping_neg().cast_unsigned() % it.access.bytes))
            .collect();
        let Subject { form, space, bits, ref candidates } = *subject;
        let is_misaligned = |(bytes, remainder): (u64, u64)| {
            let address = if let Form::Address(address) = form {
                self.out.register(address, bits)
            } else {
                let [start, offset] = [self.out.start(candidates[0], space, bits), self.offset(subject, candidates[0])];
                self.out.compute(bits, &format!("add.s{bits}"), &[&start, &offset])
            };
            let low = self.out.compute(bits, &format!("and.b{bits}"), &[&address, &(bytes - 1).to_string()]);
            self.out.compute(1, &format!("setp.ne.u{bits}"), &[&low, &remainder.to_string()])
        };
        needs.into_iter().map(is_misaligned).collect()
    }

    fn choose(&mut self, predicate: &str, first: Reported, second: Reported) -> Reported {
        let site = self.out.select(32, predicate, &first.0, &second.0);
        (site, std::array::from_fn(|index| self.out.select(64, predicate, &first.1[index], &second.1[index])))
    }

    fn report_first_failure(&mut self, checks: &[Check]) {
        let (last, earlier) = checks.split_last().expect("the first instruction has a check");
        let mut reported = self.reported(last);
        for check in earlier.iter().rev() {
            let has_failed = self.any_fails(std::slice::from_ref(check));
            let own = self.reported(check);
            reported = self.choose(&has_failed, own, reported);
        }
        self.out.report(&reported.0, reported.1.each_ref().map(String::as_str));
    }

    /// Returns what to report if a check fails. Of several candidates, it names the one nearest to the first access.
    fn reported(&mut self, check: &Check) -> Reported {
        let Subject { form, space, bits, ref candidates } = check.subject;
        let members: Arc<[Member]> = check.members[..].into();
        let value = form.value().map_or("0".into(), |value| {
            let register = self.out.register(value, bits);
            self.widen(register, if let Form::Index { .. } = form { 32 } else { bits })
        });
        let mut nearest: Option<(Text, Reported)> = None;
        for &region in candidates {
            let name = match self.kernel.body.regions[region].kind {
                RegionKind::Argument { parameter, offset } => Name::Target { parameter, offset },
                RegionKind::Parameter(parameter) => Name::Argument(parameter),
                _ if self.kernel.body.regions[region].space == Space::Local => Name::Local,
                _ => Name::Variable(self.kernel.body.regions[region].name.into()),
            };
            let site = self.site(Site::Memory { name, form, bits, members: members.clone() });
            let start = self.out.start(region, space, bits);
            let [bytes, writable] = [false, check.span().writes].map(|writes| self.size(region, writes));
            let own = (site, [value.clone(), self.widen(start, bits), bytes, writable]);
            if candidates.len() == 1 {
                return own;
            }
            let offset = self.out.compute(64, "sub.s64", &[&value, &own.1[1]]);
            let offset = self.add_constant(64, offset, members[0].constant);
            let before = self.out.compute(64, "not.b64", &[&offset]);
            let after = self.out.compute(64, "sub.s64", &[&offset, &own.1[2]]);
            let distance = self.out.compute(64, "max.s64", &[&before, &after]);
            nearest = Some(match nearest {
                None => (distance, own),
                Some((least, other)) => {
                    let is_nearer = self.out.compute(1, "setp.lt.s64", &[&distance, &least]);
                    (self.out.select(64, &is_nearer, &distance, &least), self.choose(&is_nearer, own, other))
                }
            });
        }
        nearest.map(|(_, reported)| reported).unwrap_or_else(|| {
            let site = Site::Fixed { problem: fault::NO_MEMORY.into(), is_trap: false, offset: members[0].offset };
            (self.site(site), ["0"; VALUES].map(Text::from))
        })
    }
}
