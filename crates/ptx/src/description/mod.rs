//! What the compiler knows of a file's kernels and variables: their names, types and layouts.
//!
//! It travels in the PTX, as one comment.

// DWARF's constants have lower case in their names.
#[allow(non_upper_case_globals)]
mod dwarf;
mod identity;
pub mod number;
mod passes;
mod probes;
#[allow(non_upper_case_globals)]
mod records;
mod revision_0;
pub mod symbol;
#[cfg(test)]
mod tests;
#[allow(non_upper_case_globals)]
mod translate;

use std::collections::BTreeSet;

use number::{DataModel, Number, Scalar, Shape};
pub use passes::{debug_flags, describe};
use serde::{Deserialize, Serialize};

/// Starts the line that holds it, as JSON.
const MARK: &str = "//@ ";

/// The revision of the descriptions that this release writes. Fields that a revision adds have defaults, so all are read.
const REVISION: u32 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Description {
    #[serde(default)]
    pub revision: u32,
    #[serde(default)]
    pub data_model: DataModel,
    pub items: Vec<Item>,
    pub definitions: Vec<Definition>,
}

/// A line of one of the user's own files. What a library declares has none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Item {
    /// As [`Symbol::signature`](symbol::Symbol::signature) gives it.
    pub signature: String,
    pub place: Option<Place>,
    pub role: Role,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Role {
    /// A parameter may have no name.
    Kernel(Vec<(String, Type)>),
    Variable(Type),
    /// A kernel of so many parameters, which the compiler has not all described.
    Unknown(usize),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Type {
    Number(Scalar),
    /// `char`, which has no fixed sign.
    Char,
    /// `size_t`.
    Size,
    Array(Box<Type>, usize),
    /// Or a reference.
    Pointer {
        to: Box<Type>,
        writes: bool,
    },
    Slice {
        of: Box<Type>,
        writes: bool,
    },
    List {
        of: Box<Type>,
        writes: bool,
    },
    /// CUDA's bare objects have no shape and no texel.
    Image {
        is_texture: bool,
        writes: bool,
        shape: Option<Shape>,
        texel: Option<Number>,
        /// The size of a surface's texel, which is known even if the texel is a struct.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        texel_bytes: Option<usize>,
    },
    /// The definition at this place.
    Defined(usize),
    /// So many bytes of bit-fields.
    Bits(usize),
    /// `void`, or a type that is only declared.
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    /// With its template arguments.
    pub name: String,
    /// The namespaces and classes around it, where those are known.
    pub scope: String,
    pub place: Option<Place>,
    pub bytes: usize,
    pub align: usize,
    /// Otherwise that is what its fields need, and it may ask for more.
    pub is_align_known: bool,
    pub body: Body,
    /// Why some of its fields are not known, if the cause lies in the debug information and not in the type itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defect: Option<String>,
    /// How the compiler's code disagrees with the layout that the compiler itself gives the type, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contradiction: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    /// In the order of their offsets, with those of its bases.
    Struct(Vec<Field>),
    /// Each value has 64 bits at most, and is given as text, since JSON's numbers do not hold them all.
    Enum(Scalar, Vec<(String, String)>),
    /// A library's number, vector or matrix, such as `float4`, which is this type with more alignment.
    Numbers(Type),
    /// A union, or a class with virtual parts.
    Opaque,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub offset: usize,
    pub of: Type,
    pub place: Option<Place>,
    /// The named bit-fields that lie in a field of [`Type::Bits`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bit_fields: Vec<BitField>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BitField {
    pub name: String,
    /// The number of its lowest bit, counted from the start of the struct.
    pub start: usize,
    pub width: usize,
    pub of: Type,
    pub place: Option<Place>,
}

impl Definition {
    /// Its name with the namespaces and classes around it.
    pub fn qualified_name(&self) -> String {
        if self.scope.is_empty() { self.name.clone() } else { format!("{}::{}", self.scope, self.name) }
    }

    /// The fields of a struct. Any other type has none.
    pub fn fields(&self) -> &[Field] {
        match &self.body {
            Body::Struct(fields) => fields,
            _ => &[],
        }
    }
}

impl Item {
    /// The types of a kernel's parameters, or the type of a variable.
    pub fn types(&self) -> Vec<&Type> {
        match &self.role {
            Role::Kernel(parameters) => parameters.iter().map(|(_, of)| of).collect(),
            Role::Variable(of) => vec![of],
            Role::Unknown(_) => Vec::new(),
        }
    }
}

impl Type {
    /// The index of the definition that this type is, holds or points to.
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
    /// `None` if the PTX has none.
    pub fn of(ptx: &str) -> Option<Result<Self, String>> {
        let json = ptx.split(['\n', '\r']).find_map(|line| line.strip_prefix(MARK))?;
        Some(Self::parse(json))
    }

    fn parse(json: &str) -> Result<Self, String> {
        let mut description: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        if !description.is_sound() {
            return Err("its types do not add up".into());
        }
        description.mark_lost_bases();
        Ok(description)
    }

    /// The definitions that an item's types lead to. It follows the fields of the user's structs, and not a library's.
    pub fn reached_by(&self, item: &Item) -> BTreeSet<usize> {
        let mut reached = BTreeSet::new();
        let mut pending = item.types();
        while let Some(of) = pending.pop() {
            let Some(index) = of.definition() else { continue };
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

    /// Why an item must not be used, if the layout of a type that it leads to is known to be wrong.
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
        self.merged_type_in(item)
    }

    /// The line to add to the PTX, which must be ASCII.
    pub fn comment(&self) -> String {
        let json = serde_json::to_string(self).expect("it is plain data");
        let escape = |unit| if unit < 128 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
        format!("{MARK}{}\n", json.encode_utf16().map(escape).collect::<String>())
    }

    /// Whether every definition that is named is there, and each holds only what fits in it and comes before it.
    fn is_sound(&self) -> bool {
        let all = self.definitions.len();
        let is_sound = |(index, it): (usize, &Definition)| {
            let fits = |offset: usize, of: &Type| {
                of_known(of, index, all) && offset.checked_add(self.bytes(of)).is_some_and(|end| end <= it.bytes)
            };
            let holds = |field: &Field, bits: &BitField| {
                of_known(&bits.of, index, all)
                    && (1..=64).contains(&bits.width)
                    && bits.start / 8 >= field.offset
                    && bits.start.saturating_add(bits.width).div_ceil(8) <= field.offset + self.bytes(&field.of)
            };
            let is_whole =
                |field: &Field| fits(field.offset, &field.of) && field.bit_fields.iter().all(|bits| holds(field, bits));
            it.align.is_power_of_two()
                && match &it.body {
                    Body::Struct(fields) => fields.iter().all(is_whole),
                    Body::Numbers(of) => fits(0, of),
                    _ => true,
                }
        };
        self.definitions.iter().enumerate().all(is_sound)
            && self.items.iter().flat_map(Item::types).all(|of| of_known(of, all, all))
    }

    pub fn bytes(&self, of: &Type) -> usize {
        match of {
            Type::Number(scalar) => scalar.bytes(),
            Type::Char => 1,
            Type::Size | Type::Pointer { .. } | Type::Image { shape: None, .. } => 8,
            Type::Array(of, count) => self.bytes(of).saturating_mul(*count),
            Type::Slice { .. } => 16,
            Type::List { .. } => 24,
            Type::Image { is_texture, .. } => [24, 40][usize::from(*is_texture)],
            Type::Defined(index) => self.definitions[*index].bytes,
            Type::Bits(bytes) => *bytes,
            Type::Unknown => 0,
        }
    }

    pub fn align(&self, of: &Type) -> usize {
        match of {
            Type::Array(of, _) => self.align(of),
            Type::Defined(index) => self.definitions[*index].align,
            Type::Bits(_) | Type::Unknown => 1,
            Type::Number(scalar) => scalar.bytes().clamp(1, 16).next_power_of_two(),
            _ => self.bytes(of).min(8),
        }
    }

    /// The type, much as C++ writes it.
    pub fn name(&self, of: &Type) -> String {
        let qualified = |of, writes: &bool| format!("{}{}", if *writes { "" } else { "const " }, self.name(of));
        match of {
            Type::Number(scalar) => scalar.in_cpp().into(),
            Type::Char => "char".into(),
            Type::Size => "size_t".into(),
            Type::Array(of, count) => {
                let name = self.name(of);
                let (element, sides) = name.split_at(name.find('[').unwrap_or(name.len()));
                format!("{element}[{count}]{sides}")
            }
            Type::Pointer { to, writes } => format!("{}*", qualified(to, writes)),
            Type::Slice { of, writes } => format!("cugl::Slice<{}>", qualified(of, writes)),
            Type::List { of, writes } => format!("cugl::List<{}>", qualified(of, writes)),
            Type::Image { is_texture: true, shape: None, .. } => "cudaTextureObject_t".into(),
            Type::Image { shape: None, .. } => "cudaSurfaceObject_t".into(),
            Type::Image { is_texture, writes, shape: Some(shape), texel, .. } => {
                let texel = texel.map_or("T".into(), |it| format!("{}[{}]", it.scalar.in_cpp(), it.lanes));
                let start = if *is_texture { "Texture<" } else { ["Surface<const ", "Surface<"][usize::from(*writes)] };
                format!("cugl::{start}{}, {shape:?}>", texel.trim_end_matches("[1]"))
            }
            Type::Defined(index) => self.definitions[*index].name.clone(),
            Type::Bits(_) => "bit-fields".into(),
            Type::Unknown => "void".into(),
        }
    }
}

/// Whether the definitions that it holds are among the first `held`, and those that it points to among `all`.
fn of_known(of: &Type, held: usize, all: usize) -> bool {
    match of {
        Type::Array(of, _) => of_known(of, held, all),
        Type::Pointer { to: of, .. } | Type::Slice { of, .. } | Type::List { of, .. } => of_known(of, all, all),
        Type::Defined(index) => *index < held,
        _ => true,
    }
}
