//! The declarations of a PTX module, and ways to look them up.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::Reader;

/// The kind of data that a parameter or a variable holds, as far as its PTX type shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A floating-point scalar, such as `.f32`.
    Float,
    /// A signed or unsigned integer, such as `.u32`. Older compilers declare pointers this way too.
    Integer,
    /// An integer with the `.ptr` attribute, which newer compilers put on pointers.
    Pointer,
    /// An untyped scalar, such as `.b32`, which may be any of the above.
    Bits,
    /// A struct, an array or a vector.
    Aggregate,
}

/// The name and the type of a parameter or a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value<'a> {
    /// The name in the PTX, which may be mangled.
    pub name: &'a str,
    /// The kind of data.
    pub class: Class,
    /// The size in bytes.
    pub bytes: usize,
    /// The alignment in bytes.
    pub align: usize,
    /// The PTX type of each element, such as `.b8`.
    pub scalar: &'a str,
}

/// A PTX state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// No state space: a generic address, which may point into any of them.
    Generic,
    /// `.global`
    Global,
    /// `.const`
    Constant,
    /// `.shared`
    Shared,
    /// `.local`
    Local,
    /// `.param`
    Parameter,
}

impl Space {
    /// The modifier that names the state space in an opcode, with its dot.
    pub fn modifier(self) -> &'static str {
        match self {
            Self::Generic => "",
            Self::Global => ".global",
            Self::Constant => ".const",
            Self::Shared => ".shared",
            Self::Local => ".local",
            Self::Parameter => ".param",
        }
    }
}

/// A variable that is declared outside any function.
#[derive(Debug)]
pub struct Variable<'a> {
    /// The variable's name and type.
    pub value: Value<'a>,
    /// The state space that it is in.
    pub space: Space,
    /// Whether it is declared `.extern`, as dynamic shared memory is.
    pub is_external: bool,
    /// The start of its initializer, if it has one. [`Reader::initializer`] parses it.
    pub initial: Option<Reader<'a>>,
}

impl Variable<'_> {
    /// Whether the module holds this variable's memory, so that its value lasts from one launch to the next.
    pub fn is_stored(&self) -> bool {
        !self.is_external && self.space != Space::Shared
    }
}

/// The dimensions that a kernel requires of every launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequiredDimensions {
    /// The size of a block in threads, from `.reqntid`.
    pub block: Option<[u32; 3]>,
    /// The size of a cluster in blocks, from `.reqnctapercluster`. The grid must consist of whole clusters.
    pub cluster: Option<[u32; 3]>,
}

/// The definition of a kernel or a device function.
#[derive(Debug)]
pub struct Function<'a> {
    /// The name in the PTX, which may be mangled.
    pub name: &'a str,
    /// The return parameters. A kernel has none.
    pub results: Vec<Value<'a>>,
    /// The input parameters.
    pub parameters: Vec<Value<'a>>,
    /// The dimensions that a launch must have.
    pub required: RequiredDimensions,
    /// The function's first line in the CUDA source, if that was compiled with line information.
    pub line: Option<u32>,
    /// The most threads that a block may have, from `.maxntid`, which is `__launch_bounds__` in CUDA.
    pub max_threads: Option<u32>,
    /// The position just after the parameters, where directives such as `.maxntid` are.
    pub(crate) directives: Reader<'a>,
    /// The position just after the body's `{`. [`Reader::statements`] parses the body.
    pub body: Reader<'a>,
}

/// The declarations of a PTX module, as [`read`](crate::read) returns them.
#[derive(Debug, Default)]
pub struct Ptx<'a> {
    /// The kernels.
    pub entries: Vec<Function<'a>>,
    /// The device functions that have bodies.
    pub functions: Vec<Function<'a>>,
    /// The variables that are declared outside any function.
    pub variables: Vec<Variable<'a>>,
    /// The version of PTX, from `.version`.
    pub(crate) version: f32,
    /// The name of each source file, by its number in `.file`.
    pub(crate) files: BTreeMap<u32, &'a str>,
    /// The directives `.version` and `.target`, and each declaration of a function, a variable or an alias, in order.
    pub(crate) declarations: Vec<Declaration<'a>>,
    /// The index in `functions` for each function's name, and for each of its aliases.
    function_indices: HashMap<&'a str, usize>,
    /// The index in `variables` for each variable's name.
    variable_indices: HashMap<&'a str, usize>,
}

/// The text of a directive at the top level of a module.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Declaration<'a> {
    pub start: Reader<'a>,
    /// The offset just after the last token.
    pub end: usize,
    /// The directive that says what is declared, such as `.entry`.
    pub kind: &'a str,
}

/// An `.alias` directive, which gives a device function a second name.
pub(crate) struct Alias<'a> {
    pub name: &'a str,
    pub function: &'a str,
}

impl<'a> Ptx<'a> {
    /// Builds the tables for lookup by name. If a name is defined twice, the first definition wins.
    pub(crate) fn index_names(&mut self, aliases: &[Alias<'a>]) {
        self.function_indices.reserve(self.functions.len());
        for (index, function) in self.functions.iter().enumerate() {
            self.function_indices.entry(function.name).or_insert(index);
        }
        self.variable_indices.reserve(self.variables.len());
        for (index, variable) in self.variables.iter().enumerate() {
            self.variable_indices.entry(variable.value.name).or_insert(index);
        }
        for alias in aliases {
            if let Some(index) = self.function_named(alias.function) {
                self.function_indices.insert(alias.name, index);
            }
        }
    }

    /// Returns the index in [`Self::functions`] of the device function with this name or alias.
    pub fn function_named(&self, name: &str) -> Option<usize> {
        self.function_indices.get(name).copied()
    }

    /// Returns the kernel or the device function whose body has the statement at this offset.
    pub(crate) fn function_at(&self, offset: usize) -> Option<&Function<'a>> {
        let earlier = self.entries.iter().chain(&self.functions).filter(|function| function.body.offset() <= offset);
        earlier.max_by_key(|function| function.body.offset())
    }

    /// Returns the variable with this name.
    pub fn variable_named(&self, name: &str) -> Option<&Variable<'a>> {
        self.variable_indices.get(name).map(|&index| &self.variables[index])
    }

    /// Returns the tokens of a function's body, and of every body and initializer that it refers to, even indirectly.
    pub fn reachable_tokens(&self, function: &Function<'a>) -> impl Iterator<Item = &'a str> {
        let mut seen = HashSet::new();
        // Each reader has its count of open braces. A body starts inside one brace, and an initializer inside none.
        let mut pending = vec![(function.body, 1)];
        std::iter::from_fn(move || {
            let (reader, depth) = pending.last_mut()?;
            let word = reader.next().ok()?;
            match word {
                "{" => *depth += 1,
                "}" => *depth -= 1,
                _ => {}
            }
            if *depth == 0 && matches!(word, "}" | ";") {
                pending.pop();
            }
            let definition = match self.function_named(word) {
                Some(index) => Some((self.functions[index].body, 1)),
                None => self.variable_named(word).and_then(|variable| variable.initial).map(|reader| (reader, 0)),
            };
            if let Some(definition) = definition
                && seen.insert(word)
            {
                pending.push(definition);
            }
            Some(word)
        })
    }

    /// Returns the names of the variables that a kernel can reach without being passed their addresses.
    pub fn reachable_variables(&self, kernel: &Function<'a>) -> HashSet<&'a str> {
        self.reachable_tokens(kernel).filter(|word| self.variable_indices.contains_key(word)).collect()
    }
}
