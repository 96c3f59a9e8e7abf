//! Generates random C++ structs, with namespaces, templates, nesting, bases, private fields, bit-fields, alignment and
//! packing.

use std::rc::Rc;

use fastrand::Rng;

/// How many structs and templates are declared.
const DECLARATIONS: usize = 48;

/// A struct with more fields than this, counting those of the structs in it, is not used in another.
const MAX_NESTED_FIELDS: usize = 14;

/// The numeric types, by their C++ and Rust names.
const NUMBERS: [(&str, &str); 12] = [
    ("float", "f32"),
    ("int", "i32"),
    ("unsigned", "u32"),
    ("char", "i8"),
    ("unsigned short", "u16"),
    ("double", "f64"),
    ("long long", "i64"),
    ("bool", "cugl::kernel::Bool"),
    ("float3", "[f32; 3]"),
    ("float4", "[f32; 4]"),
    ("short2", "[i16; 2]"),
    ("const float *", "cugl::kernel::Pointer<f32>"),
];

/// The types of bit-fields, with their sizes in bits.
const WORDS: [(&str, usize); 4] = [("unsigned char", 8), ("short", 16), ("int", 32), ("unsigned long long", 64)];

#[derive(Clone)]
pub enum Kind {
    /// A number or a vector, with its Rust type.
    Number(&'static str),
    /// An enum, with one constant, `first`.
    Enum,
    /// A struct, with its bases' fields and its own.
    Struct(Rc<Vec<Field>>),
    BitField,
    /// The parameter `T` of the template that is being declared.
    Parameter,
    /// A struct or an enum that is nested in that template, by its place there.
    Nested(usize),
}

#[derive(Clone)]
pub struct Type {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub of: Type,
    pub is_array: bool,
}

impl Type {
    fn fields(&self) -> &[Field] {
        match &self.kind {
            Kind::Struct(fields) => fields,
            _ => &[],
        }
    }

    fn nested_fields(&self) -> usize {
        self.fields().iter().map(|field| 1 + field.of.nested_fields()).sum()
    }
}

pub struct Structs {
    pub declarations: String,
    pub all: Vec<Type>,
    pub rng: Rng,
    fields_so_far: usize,
}

pub fn generate(seed: u64) -> Structs {
    let mut structs =
        Structs { declarations: String::new(), all: Vec::new(), rng: Rng::with_seed(seed), fields_so_far: 0 };
    for number in 0..DECLARATIONS {
        // Each name is in several namespaces.
        let scope = ["outer", "outer::inner", "other"][number % 3];
        let name = format!("Type{}", number / 3);
        let code = if structs.one_in(4) { structs.template(scope, &name) } else { structs.plain(scope, &name) };
        structs.declarations += &format!("namespace {scope} {{\n{code}}}\n");
    }
    structs
}

impl Structs {
    fn one_in(&mut self, count: usize) -> bool {
        self.rng.usize(..count) == 0
    }

    fn number(&mut self) -> Type {
        let (name, in_rust) = NUMBERS[self.rng.usize(..NUMBERS.len())];
        Type { name: name.into(), kind: Kind::Number(in_rust) }
    }

    fn small_struct(&mut self) -> Option<Type> {
        let small = Vec::from_iter(self.all.iter().filter(|it| it.nested_fields() <= MAX_NESTED_FIELDS));
        self.rng.choice(small).cloned()
    }

    fn plain(&mut self, scope: &str, name: &str) -> String {
        let (code, fields) = self.record(name, "", &[]);
        self.all.push(Type { name: format!("::{scope}::{name}"), kind: Kind::Struct(fields.into()) });
        code
    }

    /// A template that holds an enum and three structs, and two of its instances. Their nested types have the same
    /// names and lines, and may differ only far down.
    fn template(&mut self, scope: &str, name: &str) -> String {
        let mut code = format!("template <class T, int N> struct {name} {{\nenum class Tag : short {{ first = N }};\n");
        let mut local = vec![Type { name: "T".into(), kind: Kind::Parameter }];
        local.push(Type { name: "Tag".into(), kind: Kind::Nested(0) });
        let mut nested = Vec::new();
        for inner in ["Box", "Node", "Root"] {
            let attribute = if self.one_in(3) { "__align__(N)" } else { "" };
            let (declaration, fields) = self.record(inner, attribute, &local);
            // The name itself may be hidden by that of a base.
            code += &format!("{declaration}typedef {inner} Own{inner};\n");
            nested.push((inner, fields));
            local.push(Type { name: format!("Own{inner}"), kind: Kind::Nested(nested.len()) });
        }
        for (argument, in_rust) in &NUMBERS[..2] {
            let value = 4 << self.rng.usize(..3);
            let instance = format!("::{scope}::{name}<{argument}, {value}>");
            let mut made = vec![Type { name: format!("{instance}::Tag"), kind: Kind::Enum }];
            for (inner, fields) in &nested {
                let mut fields = fields.clone();
                for field in &mut fields {
                    match field.of.kind {
                        Kind::Parameter => field.of.kind = Kind::Number(in_rust),
                        Kind::Nested(place) => field.of = made[place].clone(),
                        _ => {}
                    }
                }
                made.push(Type { name: format!("{instance}::{inner}"), kind: Kind::Struct(fields.into()) });
            }
            self.all.extend(made.drain(2..));
        }
        code + "};\n"
    }

    /// A struct's declaration and its fields. Some of them have one of the `local` types.
    fn record(&mut self, name: &str, attribute: &str, local: &[Type]) -> (String, Vec<Field>) {
        let mut fields: Vec<Field> = Vec::new();
        let mut bases = Vec::new();
        for _ in 0..self.rng.usize(..4).saturating_sub(1) {
            let Some(base) = self.small_struct() else { continue };
            let is_repeated = base.fields().iter().any(|new| fields.iter().any(|old| old.name == new.name));
            if !is_repeated {
                bases.push(format!("{} {}", if self.one_in(4) { "private" } else { "public" }, base.name));
                fields.extend_from_slice(base.fields());
            }
        }
        let mut members = String::new();
        for _ in 0..self.rng.usize(1..5) {
            let (declaration, field) = self.member(local);
            members += &format!("{}: {declaration};\n", if self.one_in(5) { "private" } else { "public" });
            fields.push(field);
        }
        let attribute = match self.rng.usize(..10) {
            _ if !attribute.is_empty() => attribute,
            0 => "alignas(32)",
            1 => "__align__(16)",
            2 => "__attribute__((packed))",
            3 => "__attribute__((packed, aligned(4)))",
            _ => "",
        };
        let bases = if bases.is_empty() { String::new() } else { format!(" : {}", bases.join(", ")) };
        let mut code = format!("struct {attribute} {name}{bases} {{\nfriend struct ::Inspector;\n{members}}};\n");
        if local.is_empty() && self.one_in(4) {
            code = format!("#pragma pack(push, {})\n{code}#pragma pack(pop)\n", 1 << self.rng.usize(..3));
        }
        (code, fields)
    }

    fn member(&mut self, local: &[Type]) -> (String, Field) {
        self.fields_so_far += 1;
        let name = format!("field{}", self.fields_so_far);
        let of = match self.rng.usize(..8) {
            0 => {
                let (word, bits) = WORDS[self.rng.usize(..WORDS.len())];
                let declaration = format!("{word} {name} : {}", self.rng.usize(1..bits));
                return (
                    declaration,
                    Field { name, of: Type { name: word.into(), kind: Kind::BitField }, is_array: false },
                );
            }
            1..5 if !local.is_empty() => local[self.rng.usize(..local.len())].clone(),
            3..6 => self.small_struct().unwrap_or_else(|| self.number()),
            _ => self.number(),
        };
        let is_array = self.one_in(6);
        let attribute = match self.rng.usize(..16) {
            0 => " __align__(8)",
            1 => " __attribute__((packed))",
            _ => "",
        };
        let declaration = format!("{} {name}{}{attribute}", of.name, if is_array { "[2]" } else { "" });
        (declaration, Field { name, of, is_array })
    }
}
