//! Compiles decoded kernels, and the samplers of their textures, to machine code, with Cranelift's JIT.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::{Mutex, PoisonError};

use cranelift_codegen::CodegenError;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AbiParam, InstBuilder, Signature};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, ModuleError, default_libcall_names};

use crate::address::function_address;
use crate::analysis::{Divergence, propagate_constants};
use crate::decode::DecodedKernel;
use crate::emit::{CpuFeatures, Emitter, FunctionPlan, SAMPLER_PARAMETERS, emit_sampler};
use crate::error::{Error, Result};
use crate::gang::Gang;
use crate::instrument::{Hazards, instrument};
use crate::ir::{IrFunction, Site};
use crate::run::{CompiledFunction, Program, SamplerCode, SamplerKind, SectionCode, Tables, runtime_call};

/// The largest frame that the machine code may take on the host thread's stack.
const MAX_FRAME_BYTES: u32 = 512 << 10;

/// A kernel compiled for one shape of gang.
pub(crate) struct CompiledKernel {
    program: Program,
    /// Owns the machine code that `program` points into. The mutex is never locked, and only makes this type `Sync`.
    _code: Mutex<JitCode>,
}

/// A JIT module that frees its machine code when it is dropped.
struct JitCode(ManuallyDrop<JITModule>);

impl Drop for JitCode {
    fn drop(&mut self) {
        // SAFETY: the code is called only while its `CompiledKernel` is borrowed, and the module is not used again.
        unsafe { ManuallyDrop::take(&mut self.0).free_memory() }
    }
}

/// Finds which optional instructions the processor has. For one that x86 lacks, Cranelift would call a library
/// function, and this crate supplies none.
fn cpu_features(isa: &dyn TargetIsa) -> CpuFeatures {
    let lacks_ssse3 = isa.isa_flags().iter().any(|flag| flag.name == "has_ssse3" && flag.as_bool() == Some(false));
    CpuFeatures {
        fma: isa.has_native_fma(),
        round: isa.has_round(),
        byte_shuffle: !lacks_ssse3,
        is_x86: isa.name() == "x64",
    }
}

impl JitCode {
    fn new() -> Result<Self, Box<ModuleError>> {
        let flags = [
            // Cranelift's optimiser recomputes a value on every path that needs it, and nvcc has already optimised the
            // PTX.
            ("opt_level", "none"),
            ("enable_verifier", "false"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            ("unwind_info", "false"),
        ];
        Ok(Self(ManuallyDrop::new(JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?))))
    }

    /// Compiles a function whose body `write` builds. Under `perf`, Cranelift lists it by its name in a perf map.
    fn define(
        &mut self,
        name: &str,
        signature: Signature,
        write: impl FnOnce(&mut JITModule, &mut FunctionBuilder),
    ) -> Result<FuncId, Box<ModuleError>> {
        let module = &mut *self.0;
        let mut scratch = FunctionBuilderContext::new();
        let id = module.declare_function(name, Linkage::Local, &signature)?;
        let mut context = module.make_context();
        context.func.signature = signature;
        let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
        write(module, &mut builder);
        builder.finalize(module.target_config());
        module.define_function(id, &mut context)?;
        let frame = context.compiled_code().and_then(|code| code.buffer.frame_layout());
        if frame.is_some_and(|frame| frame.frame_to_fp_offset > MAX_FRAME_BYTES) {
            return Err(ModuleError::Compilation(CodegenError::ImplLimitExceeded).into());
        }
        Ok(id)
    }

    /// Defines a stub that calls [`runtime_call`] and preserves every register, so that a rare call does not make the
    /// code around it spill.
    fn define_runtime_stub(&mut self) -> Result<FuncId, Box<ModuleError>> {
        let c_signature =
            Signature { params: [I64, I64, I32, I32].map(AbiParam::new).into(), ..self.0.make_signature() };
        self.define(
            "cugl runtime stub",
            Signature { call_conv: CallConv::PreserveAll, ..c_signature.clone() },
            |_, builder| {
                let block = builder.create_block();
                let signature = builder.import_signature(c_signature);
                builder.append_block_params_for_function_params(block);
                builder.switch_to_block(block);
                let arguments = builder.block_params(block).to_vec();
                let callee = builder.ins().iconst(I64, runtime_call as *const () as i64);
                builder.ins().call_indirect(signature, callee, &arguments);
                builder.ins().return_(&[]);
                builder.seal_all_blocks();
            },
        )
    }
}

/// Returns the sampler of a kind, and compiles it if it is the first. Samplers are small and few, so all kernels share
/// them, and they are never freed.
fn find_sampler(kind: &SamplerKind) -> Result<SamplerCode> {
    static SAMPLERS: Mutex<Vec<(SamplerKind, SamplerCode, JitCode)>> = Mutex::new(Vec::new());
    let mut samplers = SAMPLERS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&(_, sampler, _)) = samplers.iter().find(|(known, ..)| known == kind) {
        return Ok(sampler);
    }
    let (sampler, code) = compile_sampler(kind).map_err(|error| {
        Error::Unsupported(format!("a texture lookup cannot be compiled for this processor ({error})"))
    })?;
    samplers.push((*kind, sampler, code));
    Ok(sampler)
}

fn compile_sampler(kind: &SamplerKind) -> Result<(SamplerCode, JitCode), Box<ModuleError>> {
    let mut code = JitCode::new()?;
    let features = cpu_features(code.0.isa());
    let signature = Signature { params: SAMPLER_PARAMETERS.map(AbiParam::new).into(), ..code.0.make_signature() };
    let id = code.define("cugl texture sampler", signature, |_, builder| emit_sampler(builder, kind, features))?;
    code.0.finalize_definitions()?;
    // SAFETY: the function was defined with these parameters and the C calling convention.
    let sampler = unsafe { std::mem::transmute::<*const u8, SamplerCode>(code.0.get_finalized_function(id)) };
    Ok((sampler, code))
}

impl CompiledKernel {
    /// Compiles a kernel and every function that it can call. Error messages call it `name`. With `hazards`, the code
    /// is for checked launches whose memory has those.
    pub fn new(name: &str, mut kernel: DecodedKernel, gang: Gang, hazards: Option<&Hazards>) -> Result<Self> {
        let mut sites = Vec::new();
        kernel.functions_mut().for_each(propagate_constants);
        if let Some(hazards) = hazards {
            kernel.functions_mut().try_for_each(|function| instrument(function, hazards, &mut sites))?;
        }
        Self::compile(name, kernel, gang, sites).map_err(|error| {
            Error::Unsupported(format!("kernel `{name}` cannot be compiled for this processor ({error})"))
        })
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    fn compile(name: &str, kernel: DecodedKernel, gang: Gang, sites: Vec<Site>) -> Result<Self, Box<ModuleError>> {
        let mut code = JitCode::new()?;
        let features = cpu_features(code.0.isa());
        let runtime_stub = code.define_runtime_stub()?;
        let mut compiler =
            Compiler { code, features, runtime_stub, gang, tables: Tables::default(), sections: Vec::new() };

        compiler.add_function(name, kernel.entry)?;
        let mut callees = HashMap::new();
        for (index, function) in kernel.functions {
            let callee = match function {
                Ok(function) => Ok(compiler.add_function(&format!("{name}, function {index}"), function)?),
                Err(error) => Err(error),
            };
            callees.insert(function_address(index), callee);
        }

        let Compiler { mut code, mut tables, sections, .. } = compiler;
        code.0.finalize_definitions()?;
        for (function, id) in sections {
            // SAFETY: `add_function` defined the section with three pointer-sized parameters and the C calling
            // convention.
            let section = unsafe { std::mem::transmute::<*const u8, SectionCode>(code.0.get_finalized_function(id)) };
            tables.functions[function].sections.push(section);
        }
        let DecodedKernel { shared_bytes, dynamic_align, shared_variables, .. } = kernel;
        let program =
            Program { tables, gang, callees, shared_bytes, dynamic_align, shared_variables, sites, find_sampler };
        Ok(Self { program, _code: Mutex::new(code) })
    }
}

/// The state of a kernel's compilation.
struct Compiler {
    code: JitCode,
    features: CpuFeatures,
    runtime_stub: FuncId,
    gang: Gang,
    tables: Tables,
    /// Each section that has been defined, with the index of its function. Its address is known only at the end.
    sections: Vec<(usize, FuncId)>,
}

impl Compiler {
    /// Analyses and compiles a function, and returns its index in the tables.
    fn add_function(&mut self, name: &str, mut function: IrFunction) -> Result<usize, Box<ModuleError>> {
        let index = self.tables.functions.len();
        let point = self.tables.points.len();
        let divergence = Divergence::of(&mut function, self.gang);
        let plan = FunctionPlan::new(&function, &divergence, self.gang, &mut self.tables);
        for section in 0..plan.section_count() {
            let signature = Signature { params: [I64; 3].map(AbiParam::new).into(), ..self.code.0.make_signature() };
            let name = if section == 0 { name } else { &format!("{name}, section {section}") };
            let id = self.code.define(name, signature, |module, builder| {
                let stub = module.declare_func_in_func(self.runtime_stub, builder.func);
                // Each function may have a memory mapping of its own, further away than a relative call reaches.
                builder.func.dfg.ext_funcs[stub].colocated = false;
                Emitter::emit(builder, &plan, section, self.features, stub, &mut self.tables);
            })?;
            self.sections.push((index, id));
        }
        let spills = plan.spills();
        self.tables.functions.push(CompiledFunction { sections: Vec::new(), point, layout: function.layout, spills });
        Ok(index)
    }
}
