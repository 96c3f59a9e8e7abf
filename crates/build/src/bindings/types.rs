//! Maps C++ types to Rust types, and generates the definitions of structs and enums.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use cugl_ptx::description::number::Scalar;
use cugl_ptx::description::{Body, Definition, Description, Field, Type};

use super::names::{self, Candidates};
use super::{docs, records};

/// The names that a generated type cannot have, because the bindings or the macros that they invoke use them.
pub const RESERVED: &[&str] = &[
    "Kernels", "bool", "u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128", "f32", "f64",
    "str", "cugl", "std", "Option", "Some", "None", "Ok", "Err", "backend", "loaded", "ptx", "source", "threads",
    "whole",
];

/// Generated types keep their C++ names, and a program need not use them all.
pub const ALLOW_LINTS: &str = "#[allow(dead_code, nonstandard_style, clippy::upper_case_acronyms)]";

/// Returns the Rust type of a scalar in memory, or `None` if there is none.
pub fn scalar_type(scalar: Scalar) -> Option<String> {
    let bits = 8 * scalar.bytes();
    match scalar {
        Scalar::Bool => Some("::cugl::kernel::Bool".into()),
        Scalar::BrainFloat => Some("::cugl::half::bf16".into()),
        Scalar::Float(2) => Some("::cugl::half::f16".into()),
        Scalar::Float(4 | 8) => Some(format!("f{bits}")),
        Scalar::Signed(1 | 2 | 4 | 8 | 16) => Some(format!("i{bits}")),
        Scalar::Unsigned(1 | 2 | 4 | 8 | 16) => Some(format!("u{bits}")),
        _ => None,
    }
}

/// The Rust types to generate for one file: one for each struct, union and enum that the user's items use.
#[derive(Clone)]
pub struct Types<'a> {
    pub description: &'a Description,
    /// The types, by their indices in the description's definitions.
    generated: BTreeMap<usize, GeneratedType>,
}

#[derive(Clone)]
struct GeneratedType {
    key: String,
    name: String,
}

/// The code that is specific to one kind of type.
pub struct TypeCode {
    /// The struct and its methods.
    pub item: String,
    /// Statements that assert its fields' offsets.
    pub assertions: String,
}

impl<'a> Types<'a> {
    pub fn new(description: &'a Description) -> Self {
        let items = description.items.iter().filter(|item| item.place.is_some() && !super::takes_lambda(item));
        let mut used: BTreeSet<_> = items.flat_map(|item| description.reached_by(item)).collect();
        // A library's vectors and matrices become arrays, which need no definition.
        used.retain(|&index| !matches!(description.definitions[index].body, Body::Numbers(_)));

        let mut types = Self { description, generated: BTreeMap::new() };
        let names = names::choose(used.iter().map(|&index| types.candidates(index)).collect(), RESERVED);
        for (index, name) in used.into_iter().zip(names) {
            let mut key = type_key(description, &Type::Defined(index), &mut Vec::new());
            // Two definitions in one file are two types, however alike they look.
            while types.keys().any(|(_, other)| other == key) {
                key.push('+');
            }
            types.generated.insert(index, GeneratedType { key, name });
        }
        types
    }

    /// Returns the index and the *key* of each type. Types of different files are the same if their keys are equal.
    pub fn keys(&self) -> impl Iterator<Item = (usize, &str)> {
        self.generated.iter().map(|(&index, generated)| (index, generated.key.as_str()))
    }

    /// Returns the Rust name of the definition at `index`.
    pub fn name(&self, index: usize) -> &str {
        &self.generated[&index].name
    }

    /// Returns the possible names for the definition at `index`.
    pub fn candidates(&self, index: usize) -> Candidates {
        Candidates::for_type(&self.description.definitions[index], self.description.data_model)
    }

    /// Returns the names that a parameter cannot have.
    ///
    /// A parameter is a pattern, so it cannot be named after a tuple struct or an enum variant that is in scope.
    pub fn reserved_parameter_names(&self) -> Vec<&str> {
        let types = self.generated.values().map(|generated| generated.name.as_str());
        types.chain(["Kernels", "Some", "None", "Ok", "Err"]).collect()
    }

    /// Returns a copy in which each type whose key is in `names` has the name given there.
    pub fn renamed(&self, names: &BTreeMap<String, String>) -> Self {
        let mut types = self.clone();
        for generated in types.generated.values_mut() {
            if let Some(name) = names.get(&generated.key) {
                generated.name.clone_from(name);
            }
        }
        types
    }

    /// Returns the Rust type with the same representation in memory as `ty`, or `None` if there is none.
    pub fn rust_type(&self, ty: &Type) -> Option<String> {
        Some(match ty {
            &Type::Number(scalar) => scalar_type(scalar)?,
            Type::Char => "i8".into(),
            Type::Size => "usize".into(),
            Type::Array(element, count) => format!("[{}; {count}]", self.rust_type(element)?),
            Type::Pointer { to, .. } => format!("::cugl::kernel::Pointer<{}>", self.pointee(to)),
            Type::Bits(bytes) => format!("[u8; {bytes}]"),
            &Type::Defined(index) => match &self.description.definitions[index].body {
                Body::Numbers(numbers) => self.rust_type(numbers)?,
                _ => self.name(index).into(),
            },
            Type::Slice { .. } | Type::List { .. } | Type::Image { .. } | Type::Unknown => return None,
        })
    }

    /// Returns the Rust type that a pointer to `ty` points to. That is `u8` if `ty` is unknown or has no size.
    pub fn pointee(&self, ty: &Type) -> String {
        self.rust_type(ty).filter(|_| self.description.bytes(ty) > 0).unwrap_or("u8".into())
    }

    /// Generates the type for the definition at `index`, with its traits and the assertions of its layout.
    pub fn definition(&self, index: usize) -> String {
        let definition = &self.description.definitions[index];
        let name = self.name(index);
        let docs = docs::doc_comment(definition.place.as_ref(), &definition.qualified_name(), "");
        let code = match &definition.body {
            Body::Enum(scalar, enumerators) => enum_code(name, *scalar, enumerators),
            // A library's struct is opaque, because its fields are not the user's concern.
            Body::Struct(_) if definition.place.is_some() => records::struct_code(self, name, definition),
            _ => None,
        };
        let TypeCode { item, assertions } = code.unwrap_or_else(|| opaque_code(name, definition));
        let Definition { bytes, align, .. } = definition;
        format!(
            "\n{docs}{item}
const _: () = {{
    assert!(::std::mem::size_of::<{name}>() == {bytes} && ::std::mem::align_of::<{name}>() == {align});
{assertions}}};

// SAFETY: every field is `Pod`, and any padding is a field too, so the type has no uninitialised bytes.
::cugl::__impl_pod!(unsafe {name});

/// The default value has every byte zero, whatever initializers the C++ type has.
impl ::std::default::Default for {name} {{
    fn default() -> Self {{
        ::cugl::bytemuck::Zeroable::zeroed()
    }}
}}
"
        )
    }
}

/// Generates a block of bytes with the type's size and alignment.
fn opaque_code(name: &str, &Definition { bytes, align, .. }: &Definition) -> TypeCode {
    let item = format!(
        "#[derive(Clone, Copy, Debug)]
#[repr(C, align({align}))]
{ALLOW_LINTS}
pub struct {name}(pub [u8; {bytes}]);

::cugl::fields!(@block {name});
"
    );
    TypeCode { item, assertions: String::new() }
}

/// Generates a wrapper of an integer, with a constant for each enumerator.
///
/// A Rust enum would be unsound, because a kernel may store a value that is none of the enumerators.
fn enum_code(name: &str, scalar: Scalar, enumerators: &[(String, String)]) -> Option<TypeCode> {
    let integer = scalar_type(scalar)?;
    let names = names::choose(enumerators.iter().map(|(name, _)| Candidates::single(name)).collect(), &[]);
    let mut constants = String::new();
    for (constant, (cpp_name, value)) in names.iter().zip(enumerators) {
        let value: i128 = value.parse().ok()?;
        constants += &docs::doc_comment(None, cpp_name, "    ");
        constants += &format!("    pub const {constant}: Self = Self({value});\n");
    }
    let list: String = names.iter().flat_map(|name| [", ", name]).collect();
    let item = format!(
        "#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
{ALLOW_LINTS}
pub struct {name}(pub {integer});

{ALLOW_LINTS}
impl {name} {{
{constants}}}

::cugl::fields!(@enum {name}{list});
"
    );
    Some(TypeCode { item, assertions: String::new() })
}

/// Returns a text that is equal for two types only if their names and layouts are, and those of all the types they use.
///
/// `seen` lists the definitions that the text has described so far, which ends the recursion through pointers.
fn type_key(description: &Description, ty: &Type, seen: &mut Vec<usize>) -> String {
    match ty {
        Type::Array(element, count) => format!("[{}; {count}]", type_key(description, element, seen)),
        Type::Pointer { to, .. } => format!("*{}", type_key(description, to, seen)),
        Type::Defined(index) => {
            if let Some(position) = seen.iter().position(|known| known == index) {
                return format!("#{position}");
            }
            seen.push(*index);
            let definition = &description.definitions[*index];
            let body = match &definition.body {
                Body::Numbers(numbers) => type_key(description, numbers, seen),
                Body::Struct(fields) => fields.iter().map(|field| field_key(description, field, seen)).collect(),
                Body::Enum(scalar, enumerators) => format!("{scalar:?} {enumerators:?}"),
                // Opaque types have no fields to compare, so they are the same only if they have the same declaration.
                Body::Opaque => {
                    format!("{:?}", definition.place.as_ref().map(|place| (canonical_path(&place.file), place.line)))
                }
            };
            format!("{} {} {} {{{body}}}", definition.qualified_name(), definition.bytes, definition.align)
        }
        _ => description.name(ty),
    }
}

fn field_key(description: &Description, field: &Field, seen: &mut Vec<usize>) -> String {
    let mut key = format!("{} {} {},", field.name, field.offset, type_key(description, &field.of, seen));
    for bits in &field.bit_fields {
        key += &format!("{} {}:{} {},", bits.name, bits.start, bits.width, type_key(description, &bits.of, seen));
    }
    key
}

/// Two sources may include the same header by different paths.
fn canonical_path(file: &str) -> PathBuf {
    fs::canonicalize(file).unwrap_or_else(|_| file.into())
}
