//! Rust's types for C++'s.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::docs;
use super::names::{self, Candidate};
use crate::description::number::Scalar;
use crate::description::{Body, Definition, Description, Field, Role, Type};

/// The bindings and their macros use these names for other things.
pub const RESERVED: &[&str] = &[
    "Kernels", "bool", "u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128", "f32", "f64",
    "str", "cugl", "std", "Option", "Some", "None", "Ok", "Err", "backend", "loaded", "ptx", "source", "threads",
    "whole",
];

const ALLOW: &str = "#[allow(dead_code, nonstandard_style, clippy::upper_case_acronyms)]";

pub fn scalar(of: Scalar) -> Option<String> {
    let bits = 8 * of.bytes();
    match of {
        Scalar::Bool => Some("::cugl::kernel::Bool".into()),
        Scalar::BrainFloat => Some("::cugl::half::bf16".into()),
        Scalar::Float(2) => Some("::cugl::half::f16".into()),
        Scalar::Float(4 | 8) => Some(format!("f{bits}")),
        Scalar::Signed(1 | 2 | 4 | 8 | 16) => Some(format!("i{bits}")),
        Scalar::Unsigned(1 | 2 | 4 | 8 | 16) => Some(format!("u{bits}")),
        _ => None,
    }
}

/// The types that a file's own kernels and variables reach.
#[derive(Clone)]
pub struct Types<'a> {
    pub description: &'a Description,
    /// For each definition that becomes a Rust type, a text that is the same for the same type in any file, and its name.
    named: BTreeMap<usize, (String, String)>,
}

/// Adds the definitions that become Rust types.
fn reach(description: &Description, of: &Type, found: &mut BTreeSet<usize>) {
    match of {
        Type::Array(of, _) | Type::Pointer { to: of, .. } | Type::Slice { of, .. } | Type::List { of, .. } => {
            reach(description, of, found)
        }
        &Type::Defined(index) => match &description.definitions[index] {
            Definition { body: Body::Numbers(_), .. } => {}
            Definition { body: Body::Struct(fields), place: Some(_), .. } if found.insert(index) => {
                fields.iter().for_each(|field| reach(description, &field.of, found))
            }
            _ => _ = found.insert(index),
        },
        _ => {}
    }
}

fn key(description: &Description, of: &Type, seen: &mut Vec<usize>) -> String {
    match of {
        Type::Array(of, count) => format!("[{}; {count}]", key(description, of, seen)),
        Type::Pointer { to, .. } => format!("*{}", key(description, to, seen)),
        Type::Defined(index) if !seen.contains(index) => {
            seen.push(*index);
            let Definition { name, scope, bytes, align, body, .. } = &description.definitions[*index];
            let body = match body {
                Body::Numbers(of) => return key(description, of, seen),
                Body::Struct(fields) => {
                    let field = |it: &Field| format!("{} {} {},", it.name, it.offset, key(description, &it.of, seen));
                    format!("{scope} {}", fields.iter().map(field).collect::<String>())
                }
                other => format!("{other:?}"),
            };
            format!("{name} {bytes} {align} {{{body}}}")
        }
        _ => description.name(of),
    }
}

impl<'a> Types<'a> {
    pub fn new(description: &'a Description) -> Self {
        let mut found = BTreeSet::new();
        for item in description.items.iter().filter(|item| item.place.is_some() && !super::takes_lambda(item)) {
            match &item.role {
                Role::Kernel(parameters) => parameters.iter().for_each(|(_, of)| reach(description, of, &mut found)),
                Role::Variable(of) => reach(description, of, &mut found),
                Role::Unknown(_) => {}
            }
        }
        let names = found.iter().map(|&index| Candidate::of_type(&description.definitions[index]));
        let names = names::choose(names.collect(), RESERVED);
        let entry = |(index, name)| (index, (key(description, &Type::Defined(index), &mut Vec::new()), name));
        Self { description, named: found.into_iter().zip(names).map(entry).collect() }
    }

    /// Each type's place and key.
    pub fn named(&self) -> impl Iterator<Item = (usize, &str)> {
        self.named.iter().map(|(&index, (key, _))| (index, &**key))
    }

    pub fn name(&self, index: usize) -> &str {
        &self.named[&index].1
    }

    /// The same, with these names for these keys.
    pub fn renamed(&self, names: &BTreeMap<String, String>) -> Self {
        let mut types = self.clone();
        for (key, name) in types.named.values_mut() {
            names.get(key).into_iter().for_each(|new| name.clone_from(new));
        }
        types
    }

    /// A type as it is in memory, or `None` if Rust has no such one.
    pub fn spell(&self, of: &Type) -> Option<String> {
        Some(match of {
            &Type::Number(of) => scalar(of)?,
            Type::Char => "i8".into(),
            Type::Size => "usize".into(),
            Type::Array(of, count) => format!("[{}; {count}]", self.spell(of)?),
            Type::Pointer { to, .. } => format!("::cugl::kernel::Pointer<{}>", self.pointee(to)),
            Type::Bits(bytes) => format!("[u8; {bytes}]"),
            &Type::Defined(index) => match &self.description.definitions[index].body {
                Body::Numbers(of) => self.spell(of)?,
                _ => self.name(index).into(),
            },
            Type::Slice { .. } | Type::List { .. } | Type::Image { .. } | Type::Unknown => return None,
        })
    }

    /// What is not known is bytes.
    pub fn pointee(&self, of: &Type) -> String {
        self.spell(of).filter(|_| self.description.bytes(of) > 0).unwrap_or("u8".into())
    }

    /// The alignment of its Rust type, and whether that is a struct or holds one.
    fn in_rust(&self, of: &Type) -> (usize, bool) {
        match of {
            Type::Array(of, _) => self.in_rust(of),
            &Type::Defined(index) => match &self.description.definitions[index] {
                Definition { body: Body::Numbers(of), .. } => self.in_rust(of),
                Definition { body, align, .. } => (*align, !matches!(body, Body::Enum(..))),
            },
            _ => (self.description.align(of), false),
        }
    }

    pub fn definition(&self, index: usize) -> String {
        let (it, name) = (&self.description.definitions[index], self.name(index));
        let in_cpp = format!("{}::{}", it.scope, it.name);
        let docs = docs::of(it.place.as_ref(), in_cpp.trim_start_matches(':'), "");
        let own = match &it.body {
            Body::Enum(of, values) => enumeration(name, *of, values),
            Body::Struct(fields) if it.place.is_some() => self.record(name, it, fields),
            _ => None,
        };
        let (code, assertions) = own.unwrap_or_else(|| {
            let start = format!("#[derive(Clone, Copy, Debug)]\n#[repr(C, align({}))]\n{ALLOW}", it.align);
            (
                format!("{start}\npub struct {name}(pub [u8; {}]);\n\n::cugl::fields!(@block {name});\n", it.bytes),
                String::new(),
            )
        });
        let Definition { bytes, align, .. } = it;
        format!(
            "\n{docs}{code}
const _: () = {{
    assert!(::std::mem::size_of::<{name}>() == {bytes} && ::std::mem::align_of::<{name}>() == {align});
{assertions}}};

// SAFETY: it is made of `Pod` fields, with no gaps between them.
unsafe impl ::cugl::bytemuck::Zeroable for {name} {{}}
// SAFETY: as above.
unsafe impl ::cugl::bytemuck::Pod for {name} {{}}

/// All zeros.
impl ::std::default::Default for {name} {{
    fn default() -> Self {{
        ::cugl::bytemuck::Zeroable::zeroed()
    }}
}}
"
        )
    }

    /// The struct and the assertions of its offsets, unless Rust cannot lay it out.
    fn record(&self, name: &str, it: &Definition, fields: &[Field]) -> Option<(String, String)> {
        let in_rust = Vec::from_iter(fields.iter().map(|field| self.in_rust(&field.of)));
        let repr = match in_rust.iter().map(|&(align, _)| align).max().unwrap_or(1) {
            natural if natural < it.align => format!("C, align({})", it.align),
            natural if natural == it.align => "C".into(),
            _ if in_rust.iter().any(|&(_, has_struct)| has_struct) => return None,
            _ => format!("C, packed({})", it.align),
        };
        let gaps = Vec::from_iter((0..=fields.len()).map(|number| format!("_padding{number}")));
        let reserved = Vec::from_iter(gaps.iter().map(String::as_str));
        // A field hides a base's of the same name.
        let mut names =
            names::choose(fields.iter().rev().map(|field| Candidate::plain(&field.name)).collect(), &reserved);
        names.reverse();
        let (mut body, mut assertions, mut end, mut gaps) = (String::new(), String::new(), 0, gaps.iter());
        let mut gap = |body: &mut String, from: usize, to: usize| {
            if to > from {
                writeln!(body, "    #[doc(hidden)]\n    pub {}: [u8; {}],", gaps.next()?, to - from).ok()?;
            }
            (to >= from).then_some(())
        };
        for ((field, own), &(align, _)) in fields.iter().zip(&names).zip(&in_rust) {
            gap(&mut body, end, field.offset).filter(|()| field.offset.is_multiple_of(align.min(it.align)))?;
            let docs = docs::of(
                field.place.as_ref().filter(|&place| Some(place) != it.place.as_ref()),
                &self.description.name(&field.of),
                "    ",
            );
            writeln!(body, "{docs}    pub {own}: {},", self.spell(&field.of)?).ok()?;
            writeln!(assertions, "    assert!(::std::mem::offset_of!({name}, {own}) == {});", field.offset).ok()?;
            end = field.offset + self.description.bytes(&field.of);
        }
        gap(&mut body, end, it.bytes)?;
        let list: String = names.iter().flat_map(|own| [", ", own]).collect();
        let start = format!("#[derive(Clone, Copy, Debug)]\n#[repr({repr})]\n{ALLOW}");
        Some((format!("{start}\npub struct {name} {{\n{body}}}\n\n::cugl::fields!({name}{list});\n"), assertions))
    }
}

/// A number with a constant for each value, since a kernel may leave any other.
fn enumeration(name: &str, of: Scalar, values: &[(String, String)]) -> Option<(String, String)> {
    let names = names::choose(values.iter().map(|(name, _)| Candidate::plain(name)).collect(), &[]);
    let constant = |(own, (in_cpp, value)): (&String, &(String, String))| {
        Some(format!(
            "{}    pub const {own}: Self = Self({});\n",
            docs::of(None, in_cpp, "    "),
            value.parse::<i128>().ok()?
        ))
    };
    let constants: String = names.iter().zip(values).map(constant).collect::<Option<_>>()?;
    let list: String = names.iter().flat_map(|own| [", ", own]).collect();
    let code = format!(
        "#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
{ALLOW}
pub struct {name}(pub {});

{ALLOW}
impl {name} {{
{constants}}}

::cugl::fields!(@enum {name}{list});
",
        scalar(of)?
    );
    Some((code, String::new()))
}
