//! Rust's types for C++'s.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use super::names::{self, Candidate};
use super::{docs, records};
use cugl_ptx::description::number::Scalar;
use cugl_ptx::description::{Body, Definition, Description, Field, Type};

/// The bindings and their macros use these names for other things.
pub const RESERVED: &[&str] = &[
    "Kernels", "bool", "u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128", "f32", "f64",
    "str", "cugl", "std", "Option", "Some", "None", "Ok", "Err", "backend", "loaded", "ptx", "source", "threads",
    "whole",
];

pub const ALLOW: &str = "#[allow(dead_code, nonstandard_style, clippy::upper_case_acronyms)]";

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

/// A text that is the same for two types only if they are alike all the way down. `seen` has the definitions so far.
fn key(description: &Description, of: &Type, seen: &mut Vec<usize>) -> String {
    match of {
        Type::Array(of, count) => format!("[{}; {count}]", key(description, of, seen)),
        Type::Pointer { to, .. } => format!("*{}", key(description, to, seen)),
        Type::Defined(index) => {
            if let Some(position) = seen.iter().position(|known| known == index) {
                return format!("#{position}");
            }
            seen.push(*index);
            let definition = &description.definitions[*index];
            let body = match &definition.body {
                Body::Numbers(of) => key(description, of, seen),
                Body::Struct(fields) => fields.iter().map(|field| field_key(description, field, seen)).collect(),
                Body::Enum(scalar, values) => format!("{scalar:?} {values:?}"),
                // Its members are not described, so only one declaration is known to be one type.
                Body::Opaque => format!("{:?}", definition.place.as_ref().map(|it| (real_path(&it.file), it.line))),
            };
            format!("{} {} {} {{{body}}}", definition.qualified_name(), definition.bytes, definition.align)
        }
        _ => description.name(of),
    }
}

fn field_key(description: &Description, field: &Field, seen: &mut Vec<usize>) -> String {
    let mut text = format!("{} {} {},", field.name, field.offset, key(description, &field.of, seen));
    for bits in &field.bit_fields {
        text += &format!("{} {}:{} {},", bits.name, bits.start, bits.width, key(description, &bits.of, seen));
    }
    text
}

/// Two files may reach one header by different paths.
fn real_path(file: &str) -> PathBuf {
    fs::canonicalize(file).unwrap_or_else(|_| file.into())
}

impl<'a> Types<'a> {
    pub fn new(description: &'a Description) -> Self {
        let items = description.items.iter().filter(|item| item.place.is_some() && !super::takes_lambda(item));
        let mut found = BTreeSet::from_iter(items.flat_map(|item| description.reached_by(item)));
        found.retain(|&index| !matches!(description.definitions[index].body, Body::Numbers(_)));

        let mut types = Self { description, named: BTreeMap::new() };
        let names = names::choose(found.iter().map(|&index| types.candidate(index)).collect(), RESERVED);
        for (index, name) in found.into_iter().zip(names) {
            let mut key = key(description, &Type::Defined(index), &mut Vec::new());
            // Two definitions of one file are two types, however alike they look.
            while types.named().any(|(_, other)| other == key) {
                key.push('+');
            }
            types.named.insert(index, (key, name));
        }
        types
    }

    /// The ways to name a definition.
    pub fn candidate(&self, index: usize) -> Candidate {
        Candidate::of_type(&self.description.definitions[index], self.description.data_model)
    }

    /// A parameter is a pattern, so it cannot have the name of a tuple struct or a variant that is in scope.
    pub fn unusable_for_parameters(&self) -> Vec<&str> {
        let own = self.named().map(|(index, _)| self.name(index));
        own.chain(["Kernels", "Some", "None", "Ok", "Err"]).collect()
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

    pub fn definition(&self, index: usize) -> String {
        let (it, name) = (&self.description.definitions[index], self.name(index));
        let docs = docs::of(it.place.as_ref(), &it.qualified_name(), "");
        let own = match &it.body {
            Body::Enum(of, values) => enumeration(name, *of, values),
            Body::Struct(_) => records::code(self, name, it),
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
