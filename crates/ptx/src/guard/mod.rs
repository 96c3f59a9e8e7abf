//! Rewrites a kernel so that it checks each of its accesses against the memory that the launch was given.
//!
//! [`Guarded::new`] rewrites one kernel, and [`module`] puts rewritten and unchanged kernels together. A guarded kernel
//! has one further parameter, which holds the sizes of its arguments. A thread whose check fails writes a [`Failure`]
//! and exits, so the access does not happen and the CUDA context survives.
//!
//! The steps are these:
//!
//! 1. `flatten` inlines every call, and refuses whatever `allowed` does not list. `promote` and `ssa` then give each
//!    value a register that is written once.
//! 2. `expressions` says what the integer instructions compute. From that, `origins` guesses the argument or variable
//!    that each address belongs to, `ranges` proves some accesses valid, and `polling` finds the loops that must notice
//!    a failure.
//! 3. `checks` chooses the cheapest exact form for each remaining check.
//! 4. `emit` prints the kernel with its checks. It prints from the analysed form and copies none of the original body,
//!    so the driver compiles just what was analysed.

mod allowed;
mod bounds;
mod checks;
mod divergence;
mod emit;
mod expressions;
mod flatten;
mod graph;
mod ir;
mod link;
mod origins;
mod polling;
mod promote;
mod ranges;
mod report;
mod ssa;
mod strings;

use std::collections::HashMap;

pub use bounds::{Bounds, Extent, ImageExtent, MAX_WORDS};
pub use link::{Entry, Module, UNGUARDED_RECORD, has_index_checks, module};
pub use report::{ArgumentName, Failure, RECORD_WORDS, Record, Report, token};

use crate::description::PointerMember;
use crate::fault::Geometry;
use crate::{Function, Ptx, Space, fault, read, source_line};
use allowed::Kind;
use expressions::{Expressions, Op};
use flatten::{Purpose, flatten};
use graph::Graph;
use ir::{Body, Operand, RegionKind};
use origins::{Origins, Source, can_access};

/// The offset in bytes of the pointer to the count, within a `cugl::List`.
pub const COUNT_OFFSET: usize = 16;

/// What a kernel's parameter refers to. Except in a struct, the pointer or handle is its first eight bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// Nothing.
    Value,
    /// Memory, or null.
    Memory {
        /// The alignment that every launch guarantees, unless the memory is empty.
        align: usize,
    },
    /// The elements of a list. The pointer at [`COUNT_OFFSET`] leads to an aligned count of four bytes.
    List {
        /// As for `Memory`.
        align: usize,
    },
    /// The memory behind each of these pointers, any of which may be null. Memory that may be written is behind only one.
    Struct(Vec<PointerMember>),
    /// A surface or texture object.
    Image {
        /// Whether it is a texture rather than a surface.
        is_texture: bool,
        /// The [`ImageExtent::geometry`] that every launch guarantees, if there is one.
        geometry: Option<Geometry>,
    },
}

impl Parameter {
    fn member_at(&self, offset: usize) -> Option<&PointerMember> {
        let Self::Struct(members) = self else { return None };
        members.iter().find(|member| member.offset == offset)
    }
}

/// Something that a kernel does and that no guard can check.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// A phrase whose subject is the kernel, such as "is recursive".
    what: String,
    /// The offset of the statement in the PTX.
    offset: usize,
}

impl Refusal {
    /// Returns a clause that says what the kernel does and where. `text` is the PTX.
    pub fn describe(&self, text: &str) -> String {
        format!("it {}, at {}", self.what, source_line(text, self.offset))
    }
}

type Result<T> = std::result::Result<T, Refusal>;

/// A function in SSA form, with what its integers compute.
struct Analysed<'a> {
    body: Body<'a>,
    graph: Graph,
    expressions: Expressions,
}

impl<'a> Analysed<'a> {
    fn new(ptx: &Ptx<'a>, function: &Function<'a>, parameters: &[Parameter], purpose: Purpose) -> Result<Self> {
        let is_kernel = ptx.entries.iter().any(|entry| entry.body.offset() == function.body.offset());
        let mut body = flatten(ptx, function, is_kernel.then_some(parameters), purpose)?;
        if purpose == Purpose::Guarding {
            promote::promote_call_parameters(&mut body);
        }
        let graph = Graph::new(&body);
        ssa::convert(&mut body, &graph, function.body.offset())?;
        let expressions = Expressions::new(&body, &graph);
        Ok(Self { body, graph, expressions })
    }

    fn instructions(&self) -> impl Iterator<Item = &ir::Instruction<'a>> {
        self.graph.order.iter().flat_map(|&block| &self.body.blocks[block].instructions)
    }
}

/// A kernel with guards.
#[derive(Debug)]
pub struct Guarded {
    /// The text from the parameter list to the end of the directives.
    head: String,
    /// The text of the body, with its braces.
    code: String,
    /// What each launch passes to the guards.
    pub bounds: Bounds,
    parameters: Vec<Parameter>,
    sites: Vec<report::Site>,
}

impl Guarded {
    /// Rewrites `entry`, a kernel of `ptx`. `parameters` has an element for each of its parameters.
    ///
    /// `may_follow_pointers` says that the kernel's memory or variables have pointers among their types. Such a kernel
    /// is refused if it accesses an address that it has loaded from any memory, even its own stack.
    ///
    /// # Errors
    ///
    /// Fails if the kernel does anything that the guards cannot check.
    pub fn new<'a>(
        ptx: &Ptx<'a>,
        entry: &Function<'a>,
        parameters: &[Parameter],
        may_follow_pointers: bool,
    ) -> std::result::Result<Self, Refusal> {
        link::check_names(ptx, entry)?;
        let kernel = Analysed::new(ptx, entry, parameters, Purpose::Guarding)?;
        let least_refused = if may_follow_pointers { Source::Saved } else { Source::Stored };
        emit::emit(ptx, entry, parameters, &kernel, &checks::Planner::new(ptx, &kernel, least_refused))
    }
}

/// The one argument or variable that an address derives from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin<'a> {
    /// The memory behind a pointer in a kernel's parameter.
    Argument {
        /// The parameter's index.
        parameter: usize,
        /// The pointer's byte offset in the parameter.
        offset: usize,
    },
    /// The bytes of the kernel's parameter with this index.
    Parameter(usize),
    /// A variable with this name that is declared outside any function.
    ModuleVariable(&'a str),
    /// A variable that the function declares, in the statement with this [offset](crate::Reader::offset).
    FunctionVariable(usize),
}

/// Returns the origin of each load, store and atomic in a function that has exactly one, by the
/// [offset](crate::Reader::offset) of its statement. A guard checks such an access against its origin alone.
///
/// `parameters` are those of a kernel, and are ignored for a device function. Calls are not followed, and any
/// instruction is accepted. If the function cannot be analysed, the result is empty.
pub fn origins<'a>(ptx: &Ptx<'a>, function: &Function<'a>, parameters: &[Parameter]) -> HashMap<usize, Origin<'a>> {
    let Ok(function) = Analysed::new(ptx, function, parameters, Purpose::Analysis) else { return HashMap::new() };
    let origins = Origins::new(&function);
    let origin = |instruction: &ir::Instruction| {
        let (Kind::Memory(memory), &Operand::Address(address, _)) = (instruction.kind, instruction.sources.first()?)
        else {
            return None;
        };
        let candidates = origins.candidates(address, |region| can_access(&function.body, memory, region));
        let (&[region], Source::Computed) = (&candidates[..], origins.source(address)) else { return None };
        let region = &function.body.regions[region];
        let origin = match region.kind {
            RegionKind::Argument { parameter, offset } => Origin::Argument { parameter, offset },
            RegionKind::Parameter(index) => Origin::Parameter(index),
            RegionKind::ModuleVariable => Origin::ModuleVariable(region.name),
            RegionKind::FunctionVariable(offset) => Origin::FunctionVariable(offset),
            RegionKind::Image { .. } | RegionKind::CallParameter => return None,
        };
        Some((instruction.offset, origin))
    };
    function.instructions().filter_map(origin).collect()
}

/// Describes an index that a checked build of `cugl.cuh` has reported, in the statement at `offset` in the PTX `text`.
/// `parameters` has the names of the kernel's parameters.
pub fn describe_bad_index(text: &str, offset: usize, parameters: &[&str], index: i64, len: u64) -> String {
    let owner = read(text).ok().and_then(|ptx| owner_of_length(&ptx, offset));
    let name = owner.and_then(|(parameter, _)| parameters.get(parameter)).map(|name| format!("`{name}`"));
    match (name, owner.and_then(|(_, axis)| axis)) {
        (Some(name), Some(axis)) => fault::coordinate_out_of_bounds(axis, index, &name, len),
        (name, _) => fault::index_out_of_bounds(index, name.as_deref().unwrap_or("a slice or a surface"), len),
    }
}

/// Follows the length in a report of a bad index back to the `Slice`, `List` or `Surface` parameter that it was loaded
/// from. Returns the parameter's index, and for a surface the axis.
fn owner_of_length(ptx: &Ptx, offset: usize) -> Option<(usize, Option<usize>)> {
    let source = ptx.function_at(offset)?;
    let function =
        Analysed::new(ptx, source, &vec![Parameter::Value; source.parameters.len()], Purpose::Analysis).ok()?;
    let report = function.instructions().find(|it| it.kind == Kind::BadIndex && it.offset == offset)?;
    let mut pending = vec![report.sources[1].value()?];
    for _ in 0..100 {
        match function.expressions.op(pending.pop()?) {
            &Op::Load { space: Space::Parameter, address, offset, bits, .. } => {
                let (parameter, _, within) = function.expressions.constant_address(address)?;
                return match (within.checked_add(offset)?, bits) {
                    (8, 64) => Some((parameter, None)),
                    (field @ (8 | 12 | 16), 32) => Some((parameter, Some(field as usize / 4 - 2))),
                    _ => None,
                };
            }
            op @ (Op::Convert { .. } | Op::Min { .. } | Op::Select(..) | Op::Phi(_)) => pending.extend(op.inputs()),
            _ => {}
        }
    }
    None
}
