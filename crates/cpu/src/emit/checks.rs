//! Emits the checks that turn a kernel's addresses into host addresses.
//!
//! Each check in the code has an [`AccessCache`], which holds the bounds of the memory that it passed last. So no
//! analysis has to know where a pointer came from. A check has up to three paths, and tries them in turn:
//!
//! 1. If the lanes' addresses are evenly spaced, one comparison checks them all.
//! 2. Otherwise the addresses are checked in vectors, and are written to a [`Table`].
//! 3. On a miss, a runtime call finds the memory and refills the cache, or reports a fault.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, Value};
use cugl_ptx::Space;

use super::transfer::{Addresses, Table};
use super::value::GangValue;
use super::{Emitter, TRUSTED};
use crate::analysis::Uniformity;
use crate::run::{AccessCache, AccessGroup, CodeContext, RuntimeCall, RuntimeTask, Strand};

/// Addresses that are further apart than this are checked separately.
const MAX_STRIDE: i64 = 1 << 20;

/// How the lanes' addresses may be evenly spaced.
#[derive(Clone, Copy)]
pub(super) struct Spacing {
    /// The distance in bytes from each lane's address to the next.
    pub stride: i64,
    /// Whether the compiler only guesses that the lanes access consecutive elements, so that the code has to test it.
    pub is_guess: bool,
}

impl Spacing {
    /// Returns `None` if accesses of this many bytes at such an address are unlikely to be evenly spaced.
    pub fn of(space: Space, bytes: usize, address: Uniformity) -> Option<Self> {
        let bytes = bytes as i64;
        let (stride, is_guess) = match address {
            _ if space == Space::Local => return None,
            Uniformity::Uniform => return Some(Self { stride: 0, is_guess: false }),
            Uniformity::Indexed { scale: scale @ 1.., step: Some(step), .. } => {
                (scale.checked_mul(step.into())?, false)
            }
            Uniformity::Indexed { scale: scale @ 1.., .. } if bytes % scale == 0 => (bytes, true),
            _ => return None,
        };
        ((1..=MAX_STRIDE).contains(&stride) && stride % bytes == 0).then_some(Self { stride, is_guess })
    }
}

/// The check of a group of accesses that is being emitted.
pub(super) struct Check {
    pub group: AccessGroup,
    /// The address operand, widened to 64 bits.
    pub address: GangValue,
    pub spacing: Option<Spacing>,
}

impl Check {
    /// Whether the same address may be different memory for each thread.
    fn may_be_local(&self) -> bool {
        matches!(self.group.lowest.space, Space::Local | Space::Generic)
    }

    /// Whether valid accesses may often fail the check for evenly spaced ones.
    pub fn may_scatter(&self) -> bool {
        self.may_be_local() || self.spacing.is_none_or(|spacing| spacing.is_guess)
    }
}

impl Emitter<'_, '_> {
    /// Widens an address to 64 bits. A 32-bit one is sign-extended, because it may be negative until its offset is
    /// added.
    pub(super) fn wide_address(&mut self, address: &GangValue) -> GangValue {
        let step = match address.uniformity {
            _ if self.is_wide_value(address.parts[0]) => return address.clone(),
            Uniformity::Uniform => return GangValue { parts: self.widen(&address.parts, true), ..*address },
            Uniformity::Affine(step) => Some(step),
            _ => None,
        };
        let parts = [vec![self.constant(I64, 0)], address.parts.clone()].concat();
        GangValue { uniformity: Uniformity::Indexed { scale: 1, is_signed: true, step }, parts }
    }

    /// Starts the check of a group, and allocates its cache.
    pub(super) fn new_check(&mut self, mut group: AccessGroup, address: GangValue, spacing: Option<Spacing>) -> Check {
        group.cache = self.tables.caches;
        group.lanes_span = spacing.map_or(0, |spacing| spacing.stride as usize * (self.gang.lanes - 1));
        self.tables.caches += 1;
        Check { group, address, spacing }
    }

    /// Loads the field at this offset of the check's cache.
    fn cache_field(&mut self, check: &Check, field: usize) -> Value {
        let offset = check.group.cache * size_of::<AccessCache>() + field;
        self.builder.ins().load(I64, TRUSTED, self.caches, offset as i32)
    }

    /// Returns the first lane's value, and branches to `miss` unless each later lane's is `step` more.
    pub(super) fn require_affine(&mut self, parts: &[Value], step: i32, miss: Block) -> Value {
        let first = self.lane(parts, 0);
        let steps = self.constants(false, |lane| lane.wrapping_mul(step as u64));
        let firsts = self.shuffle_words([parts[0]; 2], [0; 4]);
        let wrong = self.map([parts, &steps], |this, [part, steps]| {
            let expected = this.builder.ins().iadd(firsts, steps);
            this.builder.ins().bxor(part, expected)
        });
        self.require_clear(&wrong, u64::MAX, miss);
        first
    }

    /// Branches to `miss` if any of these scalars or vectors has any of these bits set.
    pub(super) fn require_clear(&mut self, values: &[Value], bits: u64, miss: Block) {
        let mut seen = values[1..].iter().fold(values[0], |seen, &value| self.builder.ins().bor(seen, value));
        if bits != u64::MAX {
            let bits = self.constant_like(seen, bits);
            seen = self.builder.ins().band(seen, bits);
        }
        if self.type_of(seen).is_vector() {
            seen = self.builder.ins().vany_true(seen);
        }
        let passed = self.builder.create_block();
        self.builder.ins().brif(seen, miss, &[], passed, &[]);
        self.builder.switch_to_block(passed);
    }

    /// Branches to `miss` unless `offset` is a multiple of `bytes`, and is less than `count` times that.
    pub(super) fn require_slot(&mut self, offset: Value, bytes: usize, count: Value, miss: Block) {
        // Rotating divides an aligned offset by the size of the access, and makes a misaligned one too large to pass.
        let index = if bytes == 1 { offset } else { self.builder.ins().rotr_imm_u(offset, i64::from(bytes.ilog2())) };
        let is_within = self.builder.ins().icmp(IntCC::UnsignedLessThan, index, count);
        self.require(is_within, miss);
    }

    /// Returns the first lane's address, and branches to `miss` unless the others follow it at this spacing.
    fn first_address(&mut self, address: &GangValue, spacing: Spacing, miss: Block) -> Value {
        let Uniformity::Indexed { scale, is_signed, .. } = address.uniformity else { return address.parts[0] };
        let step = spacing.stride / scale;
        let index = &address.parts[1..];
        let first = if spacing.is_guess { self.require_affine(index, step as i32, miss) } else { index[0] };
        // The last lane's index must not have wrapped around.
        let (condition, largest) = if is_signed {
            (IntCC::SignedLessThanOrEqual, i32::MAX as i64)
        } else {
            (IntCC::UnsignedLessThanOrEqual, u32::MAX as i64)
        };
        let largest = self.constant(I32, (largest - step * (self.gang.lanes as i64 - 1)) as u64);
        let fits = self.builder.ins().icmp(condition, first, largest);
        self.require(fits, miss);
        self.indexed_address(address.parts[0], first, scale, is_signed)
    }

    /// Emits the check for evenly spaced addresses, and returns the first lane's host address. The check covers the
    /// inactive lanes too, so they may load.
    pub(super) fn check_spaced(&mut self, check: &Check, spacing: Spacing, miss: Block) -> Value {
        let first = self.first_address(&check.address, spacing, miss);
        let start = self.cache_field(check, offset_of!(AccessCache, start));
        let offset = self.builder.ins().isub(first, start);
        let count = self.cache_field(check, offset_of!(AccessCache, spans));
        self.require_slot(offset, check.group.lowest.bytes(), count, miss);
        let host = self.cache_field(check, offset_of!(AccessCache, host));
        self.builder.ins().iadd(host, offset)
    }

    /// Emits the runtime call for a miss, in the current block. The call leaves each lane's host address in the first
    /// result, and an inactive lane gets that of the first active one.
    pub(super) fn check_in_runtime(&mut self, check: &Check) {
        let task = RuntimeTask::Check(check.group.clone(), check.address.uniformity);
        // The address is passed in the form that it has, since widening it to vectors would take more code.
        let (first, rest) = check.address.parts.split_at(usize::from(check.address.uniformity != Uniformity::Varying));
        self.store_parts(first, TRUSTED, self.context, CodeContext::operand(0));
        self.store_parts(rest, TRUSTED, self.context, CodeContext::operand(1));
        self.rarely(|this| this.call(RuntimeCall::with_own_operands(task, check.group.accesses[0].1)));
    }

    /// Returns the first lane's host address after [`check_in_runtime`](Self::check_in_runtime).
    pub(super) fn first_host_address(&mut self) -> Value {
        self.builder.ins().load(I64, TRUSTED, self.context, CodeContext::result(0))
    }

    /// Emits the check for arbitrary addresses, and lists them at this offset of the context. Inactive lanes get a
    /// valid address, so they may load.
    pub(super) fn check_scattered(&mut self, check: &Check, offset: i32) -> Addresses {
        match check.address.uniformity {
            Uniformity::Indexed { scale: scale @ 1..=MAX_STRIDE, is_signed, step } if !check.may_be_local() => {
                let parts = &check.address.parts[1..];
                let indices = step.map_or_else(|| parts.to_vec(), |step| self.affine_vectors(parts[0], step));
                let base = self.check_indices(check, &indices, (scale, is_signed), offset);
                Addresses::Listed(Table::Indices { base, scale, is_signed }, offset)
            }
            _ => {
                self.check_pointers(check, offset);
                Addresses::Listed(Table::Pointers, offset)
            }
        }
    }

    /// Lists the addresses of a store or an atomic, where the check for evenly spaced ones has failed or does not
    /// apply.
    pub(super) fn list_addresses(&mut self, check: &Check) -> Addresses {
        if check.may_scatter() {
            // No group of loads extends past a write, so all the scratch memory is free.
            return self.check_scattered(check, CodeContext::scratch(0));
        }
        self.check_in_runtime(check);
        Addresses::Listed(Table::Pointers, CodeContext::result(0))
    }

    /// Branches to `miss` unless the group fits at each of these offsets from the cache's start. An offset is valid if
    /// it and its distance from the last valid offset are both aligned and not negative.
    fn require_offsets(&mut self, check: &Check, offsets: &[Value], miss: Block) {
        let mut last = self.cache_field(check, offset_of!(AccessCache, last));
        if self.type_of(offsets[0]).is_vector() {
            last = self.splat(last)[0];
        }
        let both = self.map([offsets], |this, [offset]| {
            let remaining = this.builder.ins().isub(last, offset);
            this.builder.ins().bor(offset, remaining)
        });
        self.require_clear(&both, 1 << 63 | (check.group.lowest.bytes() as u64 - 1), miss);
    }

    /// Lists 32-bit indices at `offset` in the context, with the first active lane's in place of each inactive one's.
    /// Returns what it has listed.
    fn list_indices(&mut self, indices: &[Value], offset: i32) -> Vec<Value> {
        let [partial, listed] = [(); 2].map(|()| self.builder.create_block());
        let parts = self.block_parameters(listed, indices);
        self.store_parts(indices, TRUSTED, self.context, offset);
        self.require_all_active(partial);
        self.finish_path(indices, listed, partial);
        let leader = self.builder.ins().ctz(self.mask);
        let slot = self.indexed_address(self.context, leader, 4, false);
        let spare = self.builder.ins().load(I32, TRUSTED, slot, offset);
        let spare = self.splat(spare);
        let active = self.active_mask_vectors(false);
        let indices = self.select(&active, indices, &spare);
        self.store_parts(&indices, TRUSTED, self.context, offset);
        self.finish_path(&indices, listed, listed);
        parts
    }

    /// Returns a vector that has the least or the greatest of a gang's 32-bit values in every lane.
    fn extreme(&mut self, parts: &[Value], is_least: bool, is_signed: bool) -> Value {
        let folded = parts[1..].iter().fold(parts[0], |a, &b| self.min_or_max_integer(is_least, is_signed, a, b));
        [[2, 3, 0, 1], [1, 0, 3, 2]].into_iter().fold(folded, |vector, words| {
            let swapped = self.shuffle_words([vector; 2], words);
            self.min_or_max_integer(is_least, is_signed, vector, swapped)
        })
    }

    /// Checks an indexed address by its least and greatest index, and returns the host address that index 0 stands for.
    fn check_indices(&mut self, check: &Check, indices: &[Value], form: (i64, bool), offset: i32) -> Value {
        let (scale, is_signed) = form;
        let [miss, done] = [(); 2].map(|()| self.builder.create_block());
        let indices = self.list_indices(indices, offset);
        let ends = [true, false].map(|is_least| self.extreme(&indices, is_least, is_signed));
        // The lanes in between are aligned too, if their indices agree with the least in these bits.
        let low_bits = (check.group.lowest.bytes() as u64 - 1) >> scale.trailing_zeros();
        if low_bits != 0 {
            let differences = self.map([&indices], |this, [index]| this.builder.ins().bxor(index, ends[0]));
            self.require_clear(&differences, low_bits, miss);
        }
        let start = self.cache_field(check, offset_of!(AccessCache, start));
        let base = self.builder.ins().isub(check.address.parts[0], start);
        let offsets = ends.map(|end| {
            let index = self.builder.ins().extractlane(end, 0);
            self.indexed_address(base, index, scale, is_signed)
        });
        self.require_offsets(check, &offsets, miss);
        let host = self.cache_field(check, offset_of!(AccessCache, host));
        let host = self.builder.ins().iadd(host, base);
        self.finish_path(&[host], done, miss);

        self.check_in_runtime(check);
        let first = self.first_host_address();
        let index = self.builder.ins().load(I32, TRUSTED, self.context, offset);
        let host = self.indexed_address(first, index, -scale, is_signed);
        self.finish_path(&[host], done, done);
        self.builder.append_block_param(done, I64)
    }

    /// Checks 64-bit addresses, and lists their host addresses at `offset` in the context.
    fn check_pointers(&mut self, check: &Check, offset: i32) {
        let [miss, done] = [(); 2].map(|()| self.builder.create_block());
        let start = self.cache_field(check, offset_of!(AccessCache, start));
        let start = self.splat(start);
        let addresses = self.vectors(&check.address);
        let active = self.active_mask_vectors(true);
        let offsets = self.map([&addresses, &start, &active], |this, [address, start, active]| {
            let offset = this.builder.ins().isub(address, start);
            this.builder.ins().band(offset, active)
        });
        self.require_offsets(check, &offsets, miss);
        let host = self.cache_field(check, offset_of!(AccessCache, host));
        let hosts = if check.may_be_local() {
            let stride = self.cache_field(check, offset_of!(AccessCache, stride));
            let thread = self.strand_field(offset_of!(Strand, thread));
            let skipped = self.builder.ins().imul(thread, stride);
            let mut host = self.builder.ins().iadd(host, skipped);
            self.build_vectors(|this, _| {
                let next = this.builder.ins().iadd(host, stride);
                std::mem::replace(&mut host, next)
            })
        } else {
            self.splat(host)
        };
        let pointers = self.map([&hosts, &offsets], |this, [host, offset]| this.builder.ins().iadd(host, offset));
        self.store_parts(&pointers, TRUSTED, self.context, offset);
        self.finish_path(&[], done, miss);

        self.check_in_runtime(check);
        let pointers = self.load_vectors(true, TRUSTED, self.context, CodeContext::result(0));
        self.store_parts(&pointers, TRUSTED, self.context, offset);
        self.finish_path(&[], done, done);
    }
}
