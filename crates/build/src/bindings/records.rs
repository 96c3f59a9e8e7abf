//! Rust's structs for C++'s.

use std::fmt::Write;

use super::docs;
use super::names::{self, Candidate};
use super::types::{ALLOW, Types};
use cugl_ptx::description::number::Scalar;
use cugl_ptx::description::{BitField, Body, Definition, Description, Field, Type};

/// How a Rust type is aligned.
#[derive(Clone, Copy)]
struct Alignment {
    bytes: usize,
    /// Whether the type, or one that it holds, has `repr(align)`. Rust allows no such field in a packed struct.
    is_explicit: bool,
}

fn alignment(description: &Description, of: &Type) -> Alignment {
    match of {
        Type::Array(of, _) => alignment(description, of),
        Type::Defined(index) => {
            let definition = &description.definitions[*index];
            let is_explicit = match &definition.body {
                Body::Numbers(of) => return alignment(description, of),
                Body::Enum(..) => false,
                Body::Struct(_) if definition.place.is_some() => Layout::of(description, definition).is_explicit,
                Body::Struct(_) | Body::Opaque => true,
            };
            Alignment { bytes: definition.align, is_explicit }
        }
        _ => Alignment { bytes: description.align(of), is_explicit: false },
    }
}

/// How Rust is made to lay a struct out as C++ does.
struct Layout {
    repr: String,
    /// For each field, whether it must be wrapped in `Unaligned`.
    is_wrapped: Vec<bool>,
    is_explicit: bool,
}

impl Layout {
    fn of(description: &Description, definition: &Definition) -> Self {
        let fields = definition.fields();
        let align = definition.align;
        let own = Vec::from_iter(fields.iter().map(|field| alignment(description, &field.of)));
        let is_misplaced = |index: usize| !fields[index].offset.is_multiple_of(own[index].bytes.min(align));
        let needs_packing = (0..fields.len()).any(|index| !is_misplaced(index) && own[index].bytes > align);
        let needs_wrapping = |index| is_misplaced(index) || needs_packing && own[index].is_explicit;
        let is_wrapped = Vec::from_iter((0..fields.len()).map(needs_wrapping));

        let bare = || own.iter().zip(&is_wrapped).filter(|(_, is_wrapped)| !**is_wrapped).map(|(own, _)| own);
        let natural = bare().map(|own| own.bytes).max().unwrap_or(1);
        let repr = match natural.cmp(&align) {
            std::cmp::Ordering::Less => format!("C, align({align})"),
            std::cmp::Ordering::Equal => "C".into(),
            std::cmp::Ordering::Greater => format!("C, packed({align})"),
        };
        let is_explicit = natural < align || bare().any(|own| own.is_explicit);
        Self { repr, is_wrapped, is_explicit }
    }
}

/// Rust's names for the fields, or the bit-fields, with these names. A struct's own keeps its name if a base has it too.
fn unique_names<'a>(in_cpp: impl DoubleEndedIterator<Item = &'a String>, reserved: &[&str]) -> Vec<String> {
    let mut names = names::choose(in_cpp.rev().map(|name| Candidate::plain(name)).collect(), reserved);
    names.reverse();
    names
}

/// The struct and the assertions of its offsets, unless it is a library's or Rust has no type for a field.
pub fn code(types: &Types, name: &str, definition: &Definition) -> Option<(String, String)> {
    definition.place.as_ref()?;
    let description = types.description;
    let fields = definition.fields();
    let layout = Layout::of(description, definition);
    let gap_names = Vec::from_iter((0..=fields.len()).map(|number| format!("_padding{number}")));
    let reserved = Vec::from_iter(gap_names.iter().map(String::as_str));
    let names = unique_names(fields.iter().map(|field| &field.name), &reserved);

    let mut gap_names = gap_names.iter();
    let mut padding = |from: usize, to: usize| match to.checked_sub(from)? {
        0 => Some(String::new()),
        bytes => Some(format!("    #[doc(hidden)]\n    pub {}: [u8; {bytes}],\n", gap_names.next()?)),
    };
    let mut body = String::new();
    let mut assertions = String::new();
    let mut end = 0;
    for ((field, own), &is_wrapped) in fields.iter().zip(&names).zip(&layout.is_wrapped) {
        body += &padding(end, field.offset)?;
        let place = field.place.as_ref().filter(|&place| Some(place) != definition.place.as_ref());
        body += &docs::of(place, &description.name(&field.of), "    ");
        let of = types.spell(&field.of)?;
        let of = if is_wrapped { format!("::cugl::kernel::Unaligned<{of}>") } else { of };
        writeln!(body, "    pub {own}: {of},").ok()?;
        writeln!(assertions, "    assert!(::std::mem::offset_of!({name}, {own}) == {});", field.offset).ok()?;
        end = field.offset + description.bytes(&field.of);
    }
    body += &padding(end, definition.bytes)?;

    let Layout { repr, .. } = layout;
    let list = String::from_iter(names.iter().flat_map(|own| [", ", own]));
    let (methods, bit_list) = bit_fields(types, name, fields)?;
    let code = format!(
        "#[derive(Clone, Copy, Debug)]
#[repr({repr})]
{ALLOW}
pub struct {name} {{
{body}}}
{methods}
::cugl::fields!({name}{list}{bit_list});
"
    );
    Some((code, assertions))
}

/// A method to read each bit-field and one to write it, and the bit-fields' part of `fields!`.
fn bit_fields(types: &Types, name: &str, fields: &[Field]) -> Option<(String, String)> {
    let all = Vec::from_iter(fields.iter().flat_map(|field| &field.bit_fields));
    if all.is_empty() {
        return Some((String::new(), String::new()));
    }
    let getters = unique_names(all.iter().map(|it| &it.name), &["clone", "default"]);
    let setter = |getter: &String| Candidate::plain(&format!("set_{}", getter.trim_start_matches("r#")));
    let taken = Vec::from_iter(getters.iter().map(String::as_str));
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
    let value = names::identifier("value", &types.unusable_for_parameters());
    let enumeration = bits.of.definition().map(|index| &description.definitions[index].body);
    let is_signed = matches!(
        (&bits.of, enumeration),
        (Type::Char | Type::Number(Scalar::Signed(_)), _) | (_, Some(Body::Enum(Scalar::Signed(_), _)))
    );
    let at = format!("::cugl::kernel::expansion::Bits {{ start: {start}, width: {width} }}");
    let read = format!("{at}.read(self, {is_signed})");
    let is_bool = bits.of == Type::Number(Scalar::Bool);
    let of = if is_bool { "bool".into() } else { types.spell(&bits.of)? };
    let (read, number) = match enumeration {
        Some(_) => (format!("{of}({read} as _)"), format!("{value}.0")),
        None if is_bool => (format!("{read} != 0"), value.clone()),
        None => (format!("{read} as {of}"), value.clone()),
    };
    let docs = docs::of(bits.place.as_ref(), &format!("{} {name} : {width}", description.name(&bits.of)), "    ");
    Some(format!(
        "{docs}    pub fn {getter}(&self) -> {of} {{
        {read}
    }}

    /// Sets the bit-field to the low {width} bits of the value, as C++ does.
    pub fn {setter}(&mut self, {value}: {of}) {{
        {at}.write(self, {number} as i128)
    }}
"
    ))
}
