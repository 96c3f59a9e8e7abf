//! How a thread reports a failed check, and how the host turns the report into words.
//!
//! Reports go to a [`Record`] in device memory. The first kernel to fail owns the record until the host clears it. Of
//! that kernel's failing threads the record keeps the one with the lowest index, which is the one that the CPU backend
//! meets first. That needs no lock: each word has the thread's inverted index in its upper half, and is written with an
//! atomic maximum.

use std::fmt::Write;
use std::sync::Arc;

use super::bounds::uses;
use super::checks::{Form, Member};
use super::{Guarded, describe_bad_index};
use crate::fault::{self, Access, Geometry};
use crate::{SourceLine, source_line};

/// The number of 64-bit values that a site reports.
pub(super) const VALUES: usize = 4;

/// The indices in a record of the host's flag, the owner, the lowest thread, and the first 32-bit field.
const FLAG: usize = 0;
const OWNER: usize = 1;
const LOWEST: usize = 2;
const FIELDS: usize = 3;

/// The byte offset in a record of the 32 bits that say which kernels have failed. They follow the lowest thread.
pub(super) const FAILED_KERNELS: usize = 8 * LOWEST + 4;

/// Returns the *token* that identifies the kernel with this number in a record. Its lower half is one bit, which the
/// kernel sets among the failed kernels even if another owns the record.
pub fn token(number: u32) -> u64 {
    u64::from(number) << 32 | 1 << (number % 32)
}

/// The size of a [`Record`] in words. Its fields are the site, three for the thread, and two for each value.
pub const RECORD_WORDS: usize = FIELDS + 4 + 2 * VALUES;

/// A failure record. An empty one is all zeros but for its first word. That is either null, or the address of a 32-bit
/// flag in host memory that a failing thread sets.
pub type Record = [u64; RECORD_WORDS];

/// A site with this bit is a report by `cugl.cuh`, and its other bits are the offset of the statement.
pub(super) const BAD_INDEX: u32 = 1 << 31;

/// A region as messages name it.
#[derive(Clone, Debug)]
pub(super) enum Name {
    /// The memory behind the pointer at this byte offset in an argument.
    Target { parameter: usize, offset: usize },
    /// The bytes of the argument with this index.
    Argument(usize),
    /// A variable with this name in the PTX.
    Variable(String),
    /// A variable in local memory. nvcc puts all those of a function into one.
    Local,
}

/// A check that can fail. Each kind says what its values are.
#[derive(Clone, Debug)]
pub(super) enum Site {
    /// The values are the form's value, the region's start, its size, and whether it may be written.
    Memory { name: Name, form: Form, bits: u32, members: Arc<[Member]> },
    /// The values are x and y, z and the depth, the bytes in a row and the height, and the image's uses.
    Image { parameter: usize, needs: ImageNeeds, offset: usize },
    /// A failure whose description needs no values.
    Fixed { problem: String, is_trap: bool, offset: usize },
}

/// What an instruction needs of an image.
#[derive(Clone, Copy, Debug)]
pub(super) struct ImageNeeds {
    /// The bit of [`uses`] that the image must have.
    pub kind: u32,
    pub geometry: Geometry,
    pub is_texture: bool,
    /// The access, if it is to a surface.
    pub access: Option<Access>,
}

/// The declaration of the local variable in which a function passes a report to the reporting function. In registers, the
/// call would need more than 32 of them, and so would lower the occupancy of every kernel.
pub(super) const DECLARATION: &str = ".local .align 8 .b8 $$fields[64];\n";

/// Returns a call of the reporting function. Its operands are registers or literals.
///
/// The local variable has the record's fields in their order, and then the record's address and the token.
pub(super) fn call(record: &str, token: &str, site: &str, values: [&str; VALUES]) -> String {
    let mut text = format!("st.local.b32 [$$fields], {site};\n");
    for (index, operand) in values.into_iter().chain([record, token]).enumerate() {
        _ = writeln!(text, "st.local.b64 [$$fields+{}], {operand};", 16 + 8 * index);
    }
    text + "{ .reg .b64 %$fields; .param .b64 $$a; mov.u64 %$fields, $$fields; st.param.b64 [$$a], %$fields; \
            call $$report, ($$a); }\n"
}

/// Returns the definition of the reporting function.
pub(super) fn definition() -> String {
    let [flag, owner, lowest, fields] = [FLAG, OWNER, LOWEST, FIELDS].map(|index| 8 * index);
    let count = RECORD_WORDS - FIELDS;
    let [record, token] = [4 * count, 4 * count + 8];
    let axes =
        ["ctaid", "tid"].into_iter().flat_map(|register| ["z", "y", "x"].map(|axis| format!("{register}.{axis}")));
    let index: String = axes
        .map(|axis| format!("mov.u32 %a, %n{axis}; mov.u32 %b, %{axis}; mad.lo.u32 %key, %key, %a, %b;\n"))
        .collect();
    // The plain loads spare most threads the atomics when millions of them fail.
    format!(
        ".func $$report(.param .b64 $$address)
{{
.reg .pred %p; .reg .b32 %a, %b, %key; .reg .b64 %fields, %record, %word, %old;
ld.param.b64 %fields, [$$address]; ld.local.b64 %record, [%fields+{record}];
mov.u32 %key, 0;
{index}not.b32 %key, %key; max.u32 %key, %key, 1;
ld.local.u32 %b, [%fields+{token}]; ld.volatile.global.u32 %a, [%record+{FAILED_KERNELS}]; and.b32 %a, %a, %b;
setp.eq.u32 %p, %a, 0; @%p red.global.or.b32 [%record+{FAILED_KERNELS}], %b;
ld.volatile.global.u32 %a, [%record+{lowest}]; setp.ge.u32 %p, %a, %key; @%p ret;
ld.local.b64 %word, [%fields+{token}]; atom.global.cas.b64 %old, [%record+{owner}], 0, %word;
setp.ne.u64 %p, %old, 0; setp.ne.and.u64 %p, %old, %word, %p; @%p ret;
atom.global.max.u32 %a, [%record+{lowest}], %key; setp.ge.u32 %p, %a, %key; @%p ret;
ld.global.u64 %word, [%record+{flag}]; setp.ne.u64 %p, %word, 0; @%p st.volatile.global.u32 [%word], 1;
mov.u32 %a, %ctaid.x; st.local.u32 [%fields+4], %a;
mov.u32 %a, %ctaid.z; mov.u32 %b, %ctaid.y; mad.lo.u32 %a, %a, 65536, %b; st.local.u32 [%fields+8], %a;
mov.u32 %a, %tid.z; mov.u32 %b, %tid.y; mad.lo.u32 %a, %a, 1024, %b;
mov.u32 %b, %tid.x; mad.lo.u32 %a, %a, 1024, %b; st.local.u32 [%fields+12], %a;
mov.u32 %b, {count};
$$next: .pragma \"nounroll\";
ld.local.u32 %a, [%fields]; mov.b64 %word, {{%a, %key}}; red.global.max.u64 [%record+{fields}], %word;
add.u64 %fields, %fields, 4; add.u64 %record, %record, 8; sub.u32 %b, %b, 1; setp.ne.u32 %p, %b, 0; @%p bra $$next;
ret;
}}
"
    )
}

/// What messages say of a kernel's parameter.
#[derive(Clone, Copy, Debug)]
pub struct ArgumentName<'a> {
    /// The parameter's name.
    pub name: &'a str,
    /// The size of the elements that it refers to.
    pub element_bytes: usize,
}

/// A failure in words.
#[derive(Debug)]
pub struct Report {
    /// The line of the instruction.
    pub line: SourceLine,
    /// What went wrong.
    pub problem: String,
    /// The address of an invalid access, which is 0 if the thread was stopped before it had one. It is `None` for a
    /// trap or a failed assertion.
    pub address: Option<u64>,
}

/// The contents of a record that is not empty.
#[derive(Debug)]
pub struct Failure {
    /// The token of the kernel that failed.
    pub token: u64,
    /// The thread's `blockIdx`.
    pub block: [u32; 3],
    /// The thread's `threadIdx`.
    pub thread: [u32; 3],
    site: u32,
    values: [u64; VALUES],
}

impl Failure {
    /// Reads a record that no kernel is still writing.
    pub fn read(record: &Record) -> Option<Self> {
        let field = |index: usize| record[FIELDS + index] as u32;
        (record[OWNER] != 0).then(|| Self {
            token: record[OWNER],
            site: field(0),
            block: [field(1), field(2) % 65536, field(2) / 65536],
            thread: [field(3) % 1024, field(3) / 1024 % 1024, field(3) >> 20],
            values: std::array::from_fn(|index| {
                u64::from(field(4 + 2 * index)) | u64::from(field(5 + 2 * index)) << 32
            }),
        })
    }

    /// Describes the failure. `text` is the original PTX, and `guarded` is the kernel, unless it has no guards.
    pub fn describe(&self, text: &str, guarded: Option<&Guarded>, arguments: &[ArgumentName]) -> Report {
        let report = |offset, problem, address| Report { line: source_line(text, offset), problem, address };
        let [first, second, third, fourth] = self.values;
        match guarded.and_then(|guarded| guarded.sites.get(self.site as usize)) {
            None => {
                let offset = (self.site & !BAD_INDEX) as usize;
                let names = Vec::from_iter(arguments.iter().map(|argument| argument.name));
                report(offset, describe_bad_index(text, offset, &names, first as i64, second), Some(0))
            }
            Some(Site::Fixed { problem, is_trap, offset }) => report(*offset, problem.clone(), (!is_trap).then_some(0)),
            Some(&Site::Image { parameter, needs, offset }) => {
                let name = arguments[parameter].name;
                let [[x, y], [z, depth], [row, height]] =
                    [first, second, third].map(|it| [it as u32, (it >> 32) as u32]);
                let is_writable = fourth as u32 & uses::WRITE != 0;
                let problem = match needs.access.filter(|_| fourth as u32 & needs.kind != 0) {
                    Some(access) => fault::Surface { name, size: [row, height, depth], is_writable }
                        .problem(access, [x, y, z].map(u32::cast_signed)),
                    None => fault::wrong_image(name, needs.geometry, needs.is_texture),
                };
                report(offset, problem, Some(0))
            }
            Some(Site::Memory { name, form, bits, members }) => {
                let (name, element_bytes) = match *name {
                    Name::Target { parameter, offset } => {
                        let member = guarded.and_then(|guarded| guarded.parameters[parameter].member_at(offset));
                        let ArgumentName { name, element_bytes } = arguments[parameter];
                        match member {
                            Some(member) => (format!("`{}`", member.name), member.element_bytes),
                            // A list's second pointer leads to its count.
                            None => (format!("`{name}`"), if offset == 0 { element_bytes } else { 0 }),
                        }
                    }
                    Name::Argument(index) => (format!("`{}`", arguments[index].name), 0),
                    Name::Local => (fault::LOCAL_MEMORY.into(), 0),
                    Name::Variable(ref symbol) => (fault::variable_name(symbol), 0),
                };
                let element_bytes = element_bytes as u64;
                let memory =
                    fault::Memory { name: &name, start: second, bytes: third, element_bytes, is_writable: fourth != 0 };
                let address =
                    |member: &Member| memory.start.wrapping_add_signed(offset_of(member, *form, *bits, first, second));
                let invalid = members.iter().find_map(|it| Some((it, memory.problem(it.access, address(it))?)));
                // The one valid access that fails is that of the largest unsigned index.
                let last = &members[members.len() - 1];
                let (member, problem) =
                    invalid.unwrap_or_else(|| (last, memory.out_of_bounds(last.access, address(last))));
                report(member.offset, problem, Some(address(member)))
            }
        }
    }
}

/// Returns the offset of an access from the start of its region, given the value of the check's form.
fn offset_of(member: &Member, form: Form, bits: u32, value: u64, start: u64) -> i64 {
    let variable = match form {
        Form::Start => 0,
        Form::Index { is_signed: true, stride, .. } => i64::from(value as i32) * stride as i64,
        Form::Index { stride, .. } => i64::from(value as u32) * stride as i64,
        Form::Offset(_) => value as i64,
        Form::Address(_) => value.wrapping_sub(start) as i64,
    };
    let offset = variable.wrapping_add(member.constant);
    if bits == 32 { (offset as i32).into() } else { offset }
}
