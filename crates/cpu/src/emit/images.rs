//! Emits texture lookups, and surface loads and stores.
//!
//! Each has a cache that describes the image which it used last, and makes a runtime call if it misses. A lookup calls
//! the [sampler](super::sampler) in its [`TextureCache`]. A surface access has machine code for a gang that accesses a
//! run of texels in one row, which it checks against its [`SurfaceCache`].

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AbiParam, Block, InstBuilder, Signature, Value};

use super::transfer::{Addresses, Elements};
use super::value::GangValue;
use super::{Emitter, READ_ONLY, SAMPLER_PARAMETERS, TRUSTED};
use crate::analysis::Uniformity;
use crate::ir::{Geometry, MipLevel, Source, Statement, SurfaceAccess, TextureLookup, Type, TypeKind};
use crate::run::{CodeContext, RuntimeCall, RuntimeTask, SurfaceCache, TextureCache, TextureSite};

impl Emitter<'_, '_> {
    /// Emits a `tex` or a `tld4`, and returns its results.
    pub(super) fn texture(
        &mut self,
        statement: &Statement,
        lookup: TextureLookup,
        sources: &[GangValue],
    ) -> Vec<GangValue> {
        let is_flat = matches!(lookup.geometry, Geometry::Line | Geometry::Flat);
        let store_source = |this: &mut Self, index: usize| {
            let parts = this.vectors(&sources[index]);
            this.store_parts(&parts, TRUSTED, this.context, CodeContext::operand(index));
        };
        (1..sources.len()).filter(|&index| index != 3 || !is_flat).for_each(|index| store_source(self, index));
        let cache = self.tables.texture_caches;
        self.tables.texture_caches += 1;
        let site = TextureSite { lookup, has_one_row: sources[2].is_uniform() && sources[3].is_uniform(), cache };
        let call_runtime = |this: &mut Self| {
            store_source(this, 0);
            this.call(RuntimeCall::with_own_operands(RuntimeTask::Texture(site), statement.ptx_offset));
        };
        if sources[0].is_uniform() && lookup.level == MipLevel::Base {
            let [miss, done] = [(); 2].map(|()| self.builder.create_block());
            self.call_sampler(sources[0].parts[0], cache, miss);
            self.finish_path(&[], done, miss);
            self.rarely(call_runtime);
            self.finish_path(&[], done, done);
        } else {
            call_runtime(self);
        }
        let channel = |index: usize| {
            let mut parts = self.load_vectors(false, TRUSTED, self.context, CodeContext::texel(index));
            if lookup.is_half {
                parts = self.map([&parts], |this, [single]| this.narrow_to_half(single));
            }
            GangValue { uniformity: Uniformity::Varying, parts }
        };
        (0..statement.results.len()).map(channel).collect()
    }

    /// Calls the sampler in a cache, or branches to `miss` if the cache is not for the texture with this handle.
    fn call_sampler(&mut self, handle: Value, cache: usize, miss: Block) {
        let caches = self.builder.ins().load(I64, READ_ONLY, self.context, offset_of!(CodeContext, textures) as i32);
        let offset = |field: usize| (cache * size_of::<TextureCache>() + field) as i32;
        let [cached, code] = [offset_of!(TextureCache, handle), offset_of!(TextureCache, code)]
            .map(|field| self.builder.ins().load(I64, TRUSTED, caches, offset(field)));
        let is_cached = self.builder.ins().icmp(IntCC::Equal, handle, cached);
        self.require(is_cached, miss);
        self.require(code, miss);
        let level = self.builder.ins().iadd_imm_s(caches, i64::from(offset(offset_of!(TextureCache, level))));
        let lanes = self.constant(I32, self.gang.lanes as u64);
        let params = SAMPLER_PARAMETERS.map(AbiParam::new).into();
        let signature = Signature { params, ..Signature::new(self.builder.func.signature.call_conv) };
        let signature = self.builder.import_signature(signature);
        self.builder.ins().call_indirect(signature, code, &[self.context, level, lanes]);
    }

    /// Emits a `suld` or a `sust`, and returns its results.
    pub(super) fn surface(
        &mut self,
        statement: &Statement,
        access: SurfaceAccess,
        sources: &[GangValue],
    ) -> Vec<GangValue> {
        let uniformity = Uniformity::Varying;
        let elements = Elements { ty: Type::new(TypeKind::Bits, 8 * access.bytes as u32), count: access.count };
        let may_be_run = [Uniformity::Varying, Uniformity::Affine(elements.bytes() as i32)];
        if !sources[0].is_uniform() || !may_be_run.contains(&sources[1].uniformity) {
            return self.call_runtime(statement, RuntimeTask::Surface(access, None), sources, uniformity);
        }
        let cache = self.tables.surface_caches;
        self.tables.surface_caches += 1;
        let [miss, done] = [(); 2].map(|()| self.builder.create_block());
        let host = self.check_run(statement, sources, elements.bytes(), cache, miss);
        let addresses = Addresses::Spaced(host, elements.bytes() as i64);
        let values = if access.writes {
            self.store_active_lanes(elements, &sources[4..], addresses);
            Vec::new()
        } else {
            self.load_lanes(elements, addresses, 0)
        };
        self.finish_path(&values.concat(), done, miss);
        let task = RuntimeTask::Surface(access, Some(cache));
        let slow = self.rarely(|this| this.call_runtime(statement, task, sources, uniformity));
        self.finish_path(&Vec::from_iter(slow.into_iter().flat_map(|value| value.parts)), done, done);
        values.iter().map(|parts| GangValue { uniformity, parts: self.block_parameters(done, parts) }).collect()
    }

    /// Returns the first lane's host address. Branches to `miss` unless the lanes access consecutive pieces of `bytes`
    /// in the surface that the cache describes, with the active lanes in one row. Inactive lanes may then load too.
    fn check_run(
        &mut self,
        statement: &Statement,
        sources: &[GangValue],
        bytes: usize,
        cache: usize,
        miss: Block,
    ) -> Value {
        let caches = self.builder.ins().load(I64, READ_ONLY, self.context, offset_of!(CodeContext, surfaces) as i32);
        let field = |this: &mut Self, field: usize| {
            this.builder.ins().load(I64, TRUSTED, caches, (cache * size_of::<SurfaceCache>() + field) as i32)
        };
        let coordinate = |this: &mut Self, axis: usize, step: i32| {
            let value = &sources[1 + axis];
            if value.uniformity == if step == 0 { Uniformity::Uniform } else { Uniformity::Affine(step) } {
                return value.parts[0];
            }
            let parts = this.vectors(value);
            this.require_affine(&parts, step, miss)
        };
        let handle = field(self, offset_of!(SurfaceCache, handle));
        let is_cached = self.builder.ins().icmp(IntCC::Equal, sources[0].parts[0], handle);
        self.require(is_cached, miss);
        let x = coordinate(self, 0, bytes as i32);
        let x = self.builder.ins().sextend(I64, x);
        let mut offset = x;
        for axis in [1, 2].into_iter().filter(|axis| statement.sources[1 + axis] != Source::Constant(0)) {
            // A negative coordinate becomes too large to pass.
            let at = coordinate(self, axis, 0);
            let at = self.builder.ins().uextend(I64, at);
            let side = field(self, offset_of!(SurfaceCache, sides) + 8 * (axis - 1));
            self.require_slot(at, 1, side, miss);
            let pitch = field(self, offset_of!(SurfaceCache, pitches) + 8 * (axis - 1));
            let distance = self.builder.ins().imul(at, pitch);
            offset = self.builder.ins().iadd(offset, distance);
        }
        let runs = field(self, offset_of!(SurfaceCache, runs));
        let [at_edge, in_row] = [(); 2].map(|()| self.builder.create_block());
        self.require_slot(x, bytes, runs, at_edge);
        self.finish_path(&[], in_row, at_edge);
        self.rarely(|this| {
            let width = field(this, offset_of!(SurfaceCache, width));
            let first = this.builder.ins().ctz(this.mask);
            let unused = this.builder.ins().clz(this.mask);
            let last = this.builder.ins().bxor_imm_u(unused, 31);
            for lane in [first, last] {
                let x = this.indexed_address(x, lane, bytes as i64, false);
                this.require_slot(x, bytes, width, miss);
            }
            let run_starts = field(this, offset_of!(SurfaceCache, run_starts));
            this.require_slot(offset, 1, run_starts, miss);
        });
        self.finish_path(&[], in_row, in_row);
        let host = field(self, offset_of!(SurfaceCache, host));
        self.builder.ins().iadd(host, offset)
    }
}
