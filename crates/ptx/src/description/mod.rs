//! The C++ names, types and layouts of a source file's kernels and variables.
//!
//! PTX shows little more of a parameter than its size. A [`Description`] has the rest, which `cugl-build` needs to
//! generate bindings and cugl needs to check them. It is stored in the PTX, as one comment that holds JSON. Users check
//! that PTX in, so **the serialized names of these types' fields and variants must never change**.
//!
//! [`describe`] makes a description by compiling the source again with `-G` and reading the DWARF debug information.
//! DWARF lacks some facts, such as alignments, so C++ snippets called *probes* are appended to the source to expose
//! them.
//!
//! An *item* is a kernel or a variable. A *user's* file or type is one that belongs to the package that is being built,
//! and all others are a *library's*.

mod constexpr;
// These modules match on DWARF's constants, whose names contain lower case.
#[allow(non_upper_case_globals)]
mod dwarf;
mod identity;
mod merge;
pub mod number;
mod passes;
mod pointers;
mod probes;
#[allow(non_upper_case_globals)]
mod records;
mod revision_0;
pub mod symbol;
#[cfg(test)]
mod tests;
#[allow(non_upper_case_globals)]
mod translate;
mod validate;

use std::collections::BTreeSet;

pub use constexpr::{Constexpr, find_constexpr};
use number::{DataModel, Number, Scalar, Shape};
pub use passes::{debug_flags, describe};
pub use pointers::PointerMember;
use serde::{Deserialize, Serialize};

/// The prefix of the line of PTX that holds the description.
const COMMENT_PREFIX: &str = "//@ ";

/// The revision that this release writes. Each field that a revision adds has a default, so older ones still parse.
const REVISION: u32 = 1;

/// The kernels and variables of one source file, and the types that they use.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Description {
    /// The revision of the format. Release 0.2.0 wrote revision 0.
    #[serde(default)]
    pub revision: u32,
    /// The sizes of C's integers on the host that compiled the source.
    #[serde(default)]
    pub data_model: DataModel,
    /// The kernels and variables, sorted by their places in the source.
    pub items: Vec<Item>,
    /// The structs, classes, unions and enums. Each comes after the types that it contains by value.
    pub definitions: Vec<Definition>,
    /// The user's numeric `constexpr` variables, in the order of their declarations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub constants: Vec<Constant>,
}

/// A numeric `constexpr` variable.
#[derive(Debug, Serialize, Deserialize)]
pub struct Constant {
    /// The name, with its namespaces and classes.
    pub name: String,
    /// Where it is declared.
    pub place: Location,
    /// The type, which is a number of up to 64 bits.
    pub of: Type,
    /// The value's representation, in as many of the low bits as the type has.
    pub bits: u64,
}

/// A line in one of the user's files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    /// The file's path.
    pub file: String,
    /// The line, counted from 1.
    pub line: usize,
}

/// A kernel or a variable.
#[derive(Debug, Serialize, Deserialize)]
pub struct Item {
    /// The demangled name and parameters, as [`Symbol::signature`](symbol::Symbol::signature) returns them.
    pub signature: String,
    /// Where the item is declared, or `None` if a library declares it.
    pub place: Option<Location>,
    /// Whether it is a kernel or a variable, and its types.
    pub role: Role,
}

/// The kind of an [`Item`], and its types.
#[derive(Debug, Serialize, Deserialize)]
pub enum Role {
    /// A kernel, with the name and the type of each parameter. A name may be empty.
    Kernel(Vec<(String, Type)>),
    /// A variable, with its type.
    Variable(Type),
    /// A kernel whose debug information lacks some of its parameters. The value is the true number of parameters.
    Unknown(usize),
}

/// A C++ type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Type {
    /// A built-in number, or `bool`.
    Number(Scalar),
    /// `char`, which may be signed or unsigned.
    Char,
    /// `size_t`.
    Size,
    /// An array, with its element type and its length.
    Array(Box<Type>, usize),
    /// A pointer or a reference.
    Pointer {
        /// The type that is pointed to.
        to: Box<Type>,
        /// Whether that type is not `const`.
        writes: bool,
    },
    /// A `cugl::Slice` parameter.
    Slice {
        /// The element type.
        of: Box<Type>,
        /// Whether the elements are not `const`.
        writes: bool,
    },
    /// A `cugl::List` parameter.
    List {
        /// The element type.
        of: Box<Type>,
        /// Whether the elements are not `const`.
        writes: bool,
    },
    /// A `cugl::Surface`, `cugl::Texture`, `cudaSurfaceObject_t` or `cudaTextureObject_t` parameter.
    Image {
        /// Whether it is a texture rather than a surface.
        is_texture: bool,
        /// Whether the kernel may write to it.
        writes: bool,
        /// The shape, or `None` for CUDA's own two types.
        shape: Option<Shape>,
        /// The texel type, or `None` for a struct and for CUDA's own two types.
        texel: Option<Number>,
        /// The size of a surface's texel, which is known even if the texel is a struct.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        texel_bytes: Option<usize>,
    },
    /// A struct, class, union or enum. The value is its index in [`Description::definitions`].
    Defined(usize),
    /// The storage of adjacent bit-fields. The value is its size in bytes.
    Bits(usize),
    /// `void`, a type that is declared but not defined, or a number that Rust lacks, such as `long double`.
    Unknown,
}

/// A struct, class, union or enum.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    /// The unqualified name, with any template arguments.
    pub name: String,
    /// The enclosing namespaces and classes. It is empty if there are none, or if they are not known.
    pub scope: String,
    /// Where the type is defined, or `None` if a library defines it.
    pub place: Option<Location>,
    /// The size in bytes.
    pub bytes: usize,
    /// The alignment in bytes.
    pub align: usize,
    /// Whether `align` is certain. If not, it is what the fields need, and the true alignment may be larger.
    pub is_align_known: bool,
    /// The contents.
    pub body: Body,
    /// Why some fields are not known, if the cause lies in the debug information and not in the type itself.
    ///
    /// The text completes a sentence that starts with the type's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defect: Option<String>,
    /// How the compiler's generated code disagrees with its own `sizeof` or `offsetof` for this type, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contradiction: Option<String>,
}

/// The contents of a [`Definition`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    /// A struct's or class's fields, including those of its bases, sorted by offset.
    Struct(Vec<Field>),
    /// An enum's underlying type, and the name and the value of each enumerator.
    ///
    /// The values are decimal text, because JSON's numbers cannot hold every 64-bit integer.
    Enum(Scalar, Vec<(String, String)>),
    /// A library's number, vector or matrix. It is the given type, perhaps more aligned: `float4` is `float[4]`.
    Numbers(Type),
    /// A type whose fields are not described, such as a union or a class with virtual functions or bases.
    Opaque,
}

/// A data member of a struct.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// The name in C++.
    pub name: String,
    /// The offset in bytes from the start of the struct.
    pub offset: usize,
    /// The field's type.
    pub of: Type,
    /// Where the field is declared, if that is in one of the user's files.
    pub place: Option<Location>,
    /// The named bit-fields that are stored in this field, if its type is [`Type::Bits`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bit_fields: Vec<BitField>,
}

/// A named bit-field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BitField {
    /// The name in C++.
    pub name: String,
    /// The position of the lowest bit, in bits from the start of the struct.
    pub start: usize,
    /// The width in bits.
    pub width: usize,
    /// The declared type.
    pub of: Type,
    /// Where the bit-field is declared, if that is in one of the user's files.
    pub place: Option<Location>,
}

impl Definition {
    /// Returns the name with its enclosing namespaces and classes.
    pub fn qualified_name(&self) -> String {
        if self.scope.is_empty() { self.name.clone() } else { format!("{}::{}", self.scope, self.name) }
    }

    /// Returns the fields of a [`Body::Struct`]. Any other type has none.
    pub fn fields(&self) -> &[Field] {
        match &self.body {
            Body::Struct(fields) => fields,
            _ => &[],
        }
    }
}

impl Item {
    /// Returns the types of a kernel's parameters, or the type of a variable.
    fn types(&self) -> Vec<&Type> {
        match &self.role {
            Role::Kernel(parameters) => parameters.iter().map(|(_, ty)| ty).collect(),
            Role::Variable(ty) => vec![ty],
            Role::Unknown(_) => Vec::new(),
        }
    }
}

impl Type {
    /// Returns the index of the definition that this type is, has as its elements, or points to.
    pub fn definition(&self) -> Option<usize> {
        match self {
            Self::Array(of, _) | Self::Pointer { to: of, .. } | Self::Slice { of, .. } | Self::List { of, .. } => {
                of.definition()
            }
            Self::Defined(index) => Some(*index),
            _ => None,
        }
    }
}

impl Description {
    /// Reads the description in `ptx`. Returns `None` if there is none, and an error with the reason if it is damaged.
    pub fn from_ptx(ptx: &str) -> Option<Result<Self, String>> {
        let json = ptx.split(['\n', '\r']).find_map(|line| line.strip_prefix(COMMENT_PREFIX))?;
        Some(Self::parse(json))
    }

    fn parse(json: &str) -> Result<Self, String> {
        let mut description: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        if !description.is_consistent() {
            return Err("its types are inconsistent".into());
        }
        description.mark_lost_bases();
        Ok(description)
    }

    /// Returns the comment line to append to the PTX. PTX must be ASCII, so other characters are escaped.
    pub fn comment(&self) -> String {
        let json = serde_json::to_string(self).expect("a description is plain data");
        let mut line = String::from(COMMENT_PREFIX);
        for unit in json.encode_utf16() {
            match unit {
                0..128 => line.push(char::from(unit as u8)),
                _ => line += &format!("\\u{unit:04x}"),
            }
        }
        line + "\n"
    }

    /// Returns the indices of the definitions that an item uses, directly or through the fields of the user's structs.
    ///
    /// The fields of a library's structs are not followed.
    pub fn reached_by(&self, item: &Item) -> BTreeSet<usize> {
        let mut reached = BTreeSet::new();
        let mut pending = item.types();
        while let Some(ty) = pending.pop() {
            let Some(index) = ty.definition() else { continue };
            let definition = &self.definitions[index];
            if reached.insert(index) && definition.place.is_some() {
                for field in definition.fields() {
                    pending.push(&field.of);
                    pending.extend(field.bit_fields.iter().map(|bit_field| &bit_field.of));
                }
            }
        }
        reached
    }

    /// Returns the reason why an item must not be used, if it uses a type whose described layout is known to be wrong.
    pub fn refusal(&self, item: &Item) -> Option<String> {
        for index in self.reached_by(item) {
            let definition = &self.definitions[index];
            if let Some(contradiction) = &definition.contradiction {
                let name = definition.qualified_name();
                return Some(format!(
                    "the compiler lays out `{name}` in two ways: {contradiction}. Make the struct's bases its fields"
                ));
            }
        }
        self.merged_type_refusal(item)
    }

    /// Returns the size of a type in bytes, which is 0 for [`Type::Unknown`].
    pub fn bytes(&self, ty: &Type) -> usize {
        match ty {
            Type::Number(scalar) => scalar.bytes(),
            Type::Char => 1,
            Type::Size | Type::Pointer { .. } | Type::Image { shape: None, .. } => 8,
            Type::Array(element, count) => self.bytes(element).saturating_mul(*count),
            // These four are the sizes of the classes in `cugl.cuh`.
            Type::Slice { .. } => 16,
            Type::List { .. } => 24,
            Type::Image { is_texture: false, .. } => 24,
            Type::Image { is_texture: true, .. } => 40,
            Type::Defined(index) => self.definitions[*index].bytes,
            Type::Bits(bytes) => *bytes,
            Type::Unknown => 0,
        }
    }

    /// Returns the alignment of a type in bytes.
    pub fn align(&self, ty: &Type) -> usize {
        match ty {
            Type::Array(element, _) => self.align(element),
            Type::Defined(index) => self.definitions[*index].align,
            Type::Bits(_) | Type::Unknown => 1,
            Type::Number(scalar) => scalar.bytes().clamp(1, 16).next_power_of_two(),
            _ => self.bytes(ty).min(8),
        }
    }

    /// Returns a type's name for messages and doc comments, roughly as C++ spells it.
    pub fn name(&self, ty: &Type) -> String {
        let constness = |writes: &bool| if *writes { "" } else { "const " };
        match ty {
            Type::Number(scalar) => scalar.cpp_name().into(),
            Type::Char => "char".into(),
            Type::Size => "size_t".into(),
            Type::Array(element, count) => {
                // The outermost extent is written first.
                let name = self.name(element);
                let (element, extents) = name.split_at(name.find('[').unwrap_or(name.len()));
                format!("{element}[{count}]{extents}")
            }
            Type::Pointer { to, writes } => format!("{}{}*", constness(writes), self.name(to)),
            Type::Slice { of, writes } => format!("cugl::Slice<{}{}>", constness(writes), self.name(of)),
            Type::List { of, writes } => format!("cugl::List<{}{}>", constness(writes), self.name(of)),
            Type::Image { is_texture: true, shape: None, .. } => "cudaTextureObject_t".into(),
            Type::Image { shape: None, .. } => "cudaSurfaceObject_t".into(),
            Type::Image { is_texture, writes, shape: Some(shape), texel, .. } => {
                let texel = match texel {
                    Some(Number { scalar, lanes: 1 }) => scalar.cpp_name().into(),
                    Some(Number { scalar, lanes }) => format!("{}[{lanes}]", scalar.cpp_name()),
                    None => "T".into(),
                };
                if *is_texture {
                    format!("cugl::Texture<{texel}, {shape:?}>")
                } else {
                    format!("cugl::Surface<{}{texel}, {shape:?}>", constness(writes))
                }
            }
            Type::Defined(index) => self.definitions[*index].name.clone(),
            Type::Bits(_) => "bit-fields".into(),
            Type::Unknown => "void".into(),
        }
    }
}
