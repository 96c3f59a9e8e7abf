//! A kernel as machine code, with the tables that running it needs.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::Mutex;

use cranelift_codegen::CodegenError;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AbiParam, InstBuilder, Signature};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, ModuleError, default_libcall_names};

use super::decode::Kernel;
use super::emit::{Abilities, Emitter, FunctionPlan, Saved};
use super::flow::Flow;
use super::ir::{Access, Effect, Function, Layout, Pause};
use super::math::Operation;
use super::run::{Context, ImageUse, Strand, function_address, serve};
use super::shape::Gang;
use crate::error::{Error, Result};

/// What the code may take of the host thread's stack.
const MAX_FRAME_BYTES: u32 = 512 << 10;

/// A place where a strand starts or goes on.
pub(crate) struct Point {
    pub function: usize,
    /// Which of the function's sections it is in.
    pub section: usize,
    /// How many words of its column the strand has saved.
    pub scalars: usize,
    /// `None` at a function's entry, and where one section goes on in another.
    pub pause: Option<Pause>,
}

pub(crate) enum Task {
    Compute(Operation),
    Effect(Effect),
    Image(ImageUse),
    /// With the number of the site that remembers its memory, and the bytes that evenly spaced lanes span.
    Access {
        access: Access,
        site: Option<(usize, usize)>,
    },
}

/// A statement that the code leaves to Rust.
pub(crate) struct Service {
    pub task: Task,
    /// Whether it is done once, with the operands in lane 0.
    pub is_uniform: bool,
    pub wide_sources: Vec<bool>,
    pub wide_results: Vec<bool>,
    pub place: usize,
}

pub(crate) type Entry = unsafe extern "C" fn(*mut Context, *const Strand, *const Strand);

pub(crate) struct Compiled {
    /// The code of each section.
    pub sections: Vec<Entry>,
    pub point: usize,
    pub layout: Layout,
    pub saved: Saved,
}

#[derive(Default)]
pub(crate) struct Tables {
    /// The kernel is the first.
    pub functions: Vec<Compiled>,
    pub points: Vec<Point>,
    pub services: Vec<Service>,
    pub sites: usize,
}

pub(crate) struct Program {
    pub tables: Tables,
    pub gang: Gang,
    /// By its address, each function's place in the tables, or why it cannot run.
    pub callees: HashMap<u64, Result<usize>>,
    pub shared_bytes: usize,
    pub dynamic_align: usize,
    _code: Mutex<Code>,
}

struct Code(ManuallyDrop<JITModule>);

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: the entries are called only while their program is borrowed, and the module is not used again.
        unsafe { ManuallyDrop::take(&mut self.0).free_memory() }
    }
}

/// Where x86 lacks one of these instructions, Cranelift calls a library function instead. cugl supplies none.
fn abilities(isa: &dyn TargetIsa) -> Abilities {
    let lacks_ssse3 = isa.isa_flags().iter().any(|flag| flag.name == "has_ssse3" && flag.as_bool() == Some(false));
    Abilities { fuses: isa.has_native_fma(), rounds: isa.has_round(), shuffles_bytes: !lacks_ssse3 }
}

impl Code {
    fn new() -> Result<Self, Box<ModuleError>> {
        let flags = [
            // Its optimiser works each value out again on every path that needs it, and nvcc has done the rest.
            ("opt_level", "none"),
            ("enable_verifier", "false"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            ("unwind_info", "false"),
        ];
        Ok(Self(ManuallyDrop::new(JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?))))
    }

    fn define(
        &mut self,
        signature: Signature,
        write: impl FnOnce(&mut JITModule, &mut FunctionBuilder),
    ) -> Result<FuncId, Box<ModuleError>> {
        let (module, mut scratch) = (&mut *self.0, FunctionBuilderContext::new());
        let (id, mut context) = (module.declare_anonymous_function(&signature)?, module.make_context());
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

    /// A way into [`serve`] that keeps every register, so that a rare call costs the code around it nothing.
    fn define_serve(&mut self) -> Result<FuncId, Box<ModuleError>> {
        let plain = Signature { params: [I64, I64, I32, I32].map(AbiParam::new).into(), ..self.0.make_signature() };
        self.define(Signature { call_conv: CallConv::PreserveAll, ..plain.clone() }, |_, b| {
            let (block, signature) = (b.create_block(), b.import_signature(plain));
            b.append_block_params_for_function_params(block);
            b.switch_to_block(block);
            let (arguments, callee) = (b.block_params(block).to_vec(), b.ins().iconst(I64, serve as *const () as i64));
            b.ins().call_indirect(signature, callee, &arguments);
            b.ins().return_(&[]);
            b.seal_all_blocks();
        })
    }
}

impl Program {
    /// `name` is for messages.
    pub fn new(name: &str, kernel: Kernel, gang: Gang) -> Result<Self> {
        Self::compile(kernel, gang).map_err(|error| {
            Error::Unsupported(format!("kernel `{name}` cannot be compiled for this processor ({error})"))
        })
    }

    fn compile(kernel: Kernel, gang: Gang) -> Result<Self, Box<ModuleError>> {
        let (mut code, mut tables, mut ids) = (Code::new()?, Tables::default(), Vec::new());
        let abilities = abilities(code.0.isa());
        let (serve, mut callees) = (code.define_serve()?, HashMap::new());
        let mut add = |mut function: Function| {
            let flow = Flow::of(&mut function, gang);
            let point = tables.points.len();
            let plan = FunctionPlan::new(&function, &flow, gang, &mut tables);
            for section in 0..plan.section_count() {
                let signature = Signature { params: [I64; 3].map(AbiParam::new).into(), ..code.0.make_signature() };
                let id = code.define(signature, |module, b| {
                    let serve = module.declare_func_in_func(serve, b.func);
                    // Each function may have a memory mapping of its own, further away than a relative call reaches.
                    b.func.dfg.ext_funcs[serve].colocated = false;
                    Emitter::emit(b, &plan, section, abilities, serve, &mut tables);
                })?;
                ids.push((tables.functions.len(), id));
            }
            let saved = plan.saved();
            tables.functions.push(Compiled { sections: Vec::new(), point, layout: function.layout, saved });
            Ok::<_, Box<ModuleError>>(tables.functions.len() - 1)
        };
        add(kernel.entry)?;
        for (index, function) in kernel.functions {
            callees.insert(
                function_address(index),
                match function {
                    Ok(function) => Ok(add(function)?),
                    Err(error) => Err(error),
                },
            );
        }
        code.0.finalize_definitions()?;
        for (function, id) in ids {
            // SAFETY: the section was defined with this signature.
            let entry = unsafe { std::mem::transmute::<*const u8, Entry>(code.0.get_finalized_function(id)) };
            tables.functions[function].sections.push(entry);
        }
        Ok(Self {
            tables,
            gang,
            callees,
            shared_bytes: kernel.shared_bytes,
            dynamic_align: kernel.dynamic_align,
            _code: Mutex::new(code),
        })
    }
}
