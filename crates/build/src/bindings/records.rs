//! Generates a Rust struct with the same layout as a C++ struct.

use std::cmp::Ordering;
use std::fmt::Write;

use cugl_ptx::description::number::Scalar;
use cugl_ptx::description::{BitField, Body, Definition, Description, Field, Type};

use super::docs;
use super::names::{self, Candidates};
use super::types::{ALLOW_LINTS, TypeCode, Types};

/// The alignment of a generated Rust type, which may be less than that of the C++ type: `float4` is `[f32; 4]`.
#[derive(Clone, Copy)]
struct Alignment {
    bytes: usize,
    /// Whether the type, or one that it contains, has `repr(align)`. Rust forbids such a field in a packed struct.
    is_explicit: bool,
}

fn alignment(description: &Description, ty: &Type) -> Alignment {
    match ty {
        Type::Array(element, _) => alignment(description, element),
        Type::Defined(index) => {
            let definition = &description.definitions[*index];
            let is_explicit = match &definition.body {
                Body::Numbers(ty) => return alignment(description, ty),
                Body::Enum(..) => false,
                Body::Struct(_) if definition.place.is_some() => Layout::new(description, definition).is_explicit,
                Body::Struct(_) | Body::Opaque => true,
            };
            Alignment { bytes: definition.align, is_explicit }
        }
        _ => Alignment { bytes: description.align(ty), is_explicit: false },
    }
}

/// The attributes and wrappers that make Rust lay out a struct as C++ does.
struct Layout {
    /// The arguments of `#[repr]`.
    repr: String,
    /// For each field, whether it must be wrapped in `Unaligned`.
    is_wrapped: Vec<bool>,
    /// The struct's own [`Alignment::is_explicit`].
    is_explicit: bool,
}

impl Layout {
    fn new(description: &Description, definition: &Definition) -> Self {
        let fields = definition.fields();
        let align = definition.align;
        let alignments: Vec<_> = fields.iter().map(|field| alignment(description, &field.of)).collect();
        // Rust cannot put a field at a misaligned offset, even in a struct that is packed to `align`.
        let is_misplaced = |index: usize| !fields[index].offset.is_multiple_of(alignments[index].bytes.min(align));
        let needs_packing = (0..fields.len()).any(|index| !is_misplaced(index) && alignments[index].bytes > align);
        let needs_wrapping = |index| is_misplaced(index) || needs_packing && alignments[index].is_explicit;
        let is_wrapped: Vec<_> = (0..fields.len()).map(needs_wrapping).collect();

        // A wrapped field has an alignment of 1, so only the others affect the struct's.
        let unwrapped = || (0..fields.len()).filter(|&index| !is_wrapped[index]).map(|index| alignments[index]);
        let natural = unwrapped().map(|field| field.bytes).max().unwrap_or(1);
        let repr = match natural.cmp(&align) {
            Ordering::Less => format!("C, align({align})"),
            Ordering::Equal => "C".into(),
            Ordering::Greater => format!("C, packed({align})"),
        };
        let is_explicit = natural < align || unwrapped().any(|field| field.is_explicit);
        Self { repr, is_wrapped, is_explicit }
    }
}

/// Chooses Rust names for fields or bit-fields.
///
/// Names are chosen from last to first, so that a struct's own field keeps its name if a base's has the same one.
fn unique_names<'a>(cpp_names: impl DoubleEndedIterator<Item = &'a String>, reserved: &[&str]) -> Vec<String> {
    let mut names = names::choose(cpp_names.rev().map(|name| Candidates::single(name)).collect(), reserved);
    names.reverse();
    names
}

/// Generates a struct whose padding is explicit, so that it can be `Pod`. Returns `None` if a field has no Rust type.
pub fn struct_code(types: &Types, name: &str, definition: &Definition) -> Option<TypeCode> {
    let description = types.description;
    let fields = definition.fields();
    let layout = Layout::new(description, definition);
    let padding_names: Vec<_> = (0..=fields.len()).map(|number| format!("_padding{number}")).collect();
    let reserved: Vec<_> = padding_names.iter().map(String::as_str).collect();
    let names = unique_names(fields.iter().map(|field| &field.name), &reserved);

    let mut padding_names = padding_names.iter();
    let mut padding = |from: usize, to: usize| match to.checked_sub(from)? {
        0 => Some(String::new()),
        bytes => Some(format!("    #[doc(hidden)]\n    pub {}: [u8; {bytes}],\n", padding_names.next()?)),
    };
    let mut body = String::new();
    let mut assertions = String::new();
    let mut end = 0;
    for ((field, field_name), &is_wrapped) in fields.iter().zip(&names).zip(&layout.is_wrapped) {
        body += &padding(end, field.offset)?;
        // A comment above a struct that is written on one line belongs to the struct, not to its fields.
        let place = field.place.as_ref().filter(|&place| Some(place) != definition.place.as_ref());
        body += &docs::doc_comment(place, &description.name(&field.of), "    ");
        let mut rust_type = types.rust_type(&field.of)?;
        if is_wrapped {
            rust_type = format!("::cugl::kernel::Unaligned<{rust_type}>");
        }
        writeln!(body, "    pub {field_name}: {rust_type},").ok()?;
        writeln!(assertions, "    assert!(::std::mem::offset_of!({name}, {field_name}) == {});", field.offset).ok()?;
        end = field.offset + description.bytes(&field.of);
    }
    body += &padding(end, definition.bytes)?;

    let Layout { repr, .. } = layout;
    let list: String = names.iter().flat_map(|name| [", ", name]).collect();
    let (methods, bit_list) = bit_fields(types, name, fields)?;
    let item = format!(
        "#[derive(Clone, Copy, Debug)]
#[repr({repr})]
{ALLOW_LINTS}
pub struct {name} {{
{body}}}
{methods}
::cugl::fields!({name}{list}{bit_list});
"
    );
    Some(TypeCode { item, assertions })
}

/// Returns an `impl` with a getter and a setter for each bit-field, and the bit-fields' arguments for `fields!`.
fn bit_fields(types: &Types, name: &str, fields: &[Field]) -> Option<(String, String)> {
    let all: Vec<_> = fields.iter().flat_map(|field| &field.bit_fields).collect();
    if all.is_empty() {
        return Some((String::new(), String::new()));
    }
    let getters = unique_names(all.iter().map(|bits| &bits.name), &["clone", "default"]);
    let setter = |getter: &String| Candidates::single(&format!("set_{}", getter.trim_start_matches("r#")));
    let taken: Vec<_> = getters.iter().map(String::as_str).collect();
    let setters = names::choose(getters.iter().map(setter).collect(), &taken);

    let mut methods = Vec::new();
    let mut list = String::from(";");
    for ((bits, getter), setter) in all.iter().zip(&getters).zip(&setters) {
        methods.push(accessors(types, bits, getter, setter)?);
        write!(list, " {getter} @ {}: {}", bits.start, bits.width).ok()?;
    }
    let methods = methods.join("\n");
    Some((format!("\n#[allow(dead_code, non_snake_case, clippy::all)]\nimpl {name} {{\n{methods}}}\n"), list))
}

fn accessors(types: &Types, bits: &BitField, getter: &str, setter: &str) -> Option<String> {
    let description = types.description;
    let BitField { name, start, width, .. } = bits;
    let value = names::identifier("value", &types.reserved_parameter_names());
    let enumeration = bits.of.definition().map(|index| &description.definitions[index].body);
    let is_signed = matches!(
        (&bits.of, enumeration),
        (Type::Char | Type::Number(Scalar::Signed(_)), _) | (_, Some(Body::Enum(Scalar::Signed(_), _)))
    );
    let position = format!("::cugl::kernel::expansion::Bits {{ start: {start}, width: {width} }}");
    let read = format!("{position}.read(self, {is_signed})");
    let is_bool = bits.of == Type::Number(Scalar::Bool);
    let rust_type = if is_bool { "bool".into() } else { types.rust_type(&bits.of)? };
    let (read, number) = match enumeration {
        Some(_) => (format!("{rust_type}({read} as _)"), format!("{value}.0")),
        None if is_bool => (format!("{read} != 0"), value.clone()),
        None => (format!("{read} as {rust_type}"), value.clone()),
    };
    let declaration = format!("{} {name} : {width}", description.name(&bits.of));
    let docs = docs::doc_comment(bits.place.as_ref(), &declaration, "    ");
    Some(format!(
        "{docs}    pub fn {getter}(&self) -> {rust_type} {{
        {read}
    }}

    /// Sets this bit-field. As in C++, only the low {width} bits of the value are stored.
    pub fn {setter}(&mut self, {value}: {rust_type}) {{
        {position}.write(self, {number} as i128)
    }}
"
    ))
}
