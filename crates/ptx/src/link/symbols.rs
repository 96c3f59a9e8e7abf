//! Lists what one unit declares and defines, and what each definition refers to.

use std::collections::HashMap;
use std::path::Path;

use crate::module::Declaration;
use crate::{Ptx, Reader, Result, Space, read};

/// Whether the driver or its device runtime defines a function.
fn is_from_driver(name: &str) -> bool {
    let continues = |prefix| name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase));
    matches!(name, "vprintf" | "malloc" | "free") || name.starts_with("__") || continues("cuda") || continues("cnp")
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Linkage {
    /// Only this unit can refer to the definition.
    Internal,
    Visible,
    /// Several units may have this definition, as they do of an inline function.
    Weak,
    /// Another unit must have the definition.
    Undefined,
    /// The driver has the definition.
    Driver,
}

#[derive(PartialEq)]
pub(super) enum Kind {
    Kernel,
    /// A device function, with the sizes of its results and of its parameters.
    Function(Vec<usize>, Vec<usize>),
    /// `bytes` is 0 for an array whose length is not declared.
    Variable {
        space: Space,
        bytes: usize,
        is_initialized: bool,
    },
}

/// A function or a variable.
pub(super) struct Entry<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub linkage: Linkage,
    /// The definition, or else the first declaration.
    pub declaration: Declaration<'a>,
    /// The position after the name, and after a function's parameters.
    pub after_head: Reader<'a>,
}

impl<'a> Entry<'a> {
    /// Returns `None` for a directive that is not a function's or a variable's.
    fn read(declaration: Declaration<'a>) -> Result<Option<Self>> {
        let mut reader = declaration.start;
        let mut linkage = match reader.peek()? {
            ".extern" => Linkage::Undefined,
            ".visible" => Linkage::Visible,
            ".weak" | ".common" => Linkage::Weak,
            _ => Linkage::Internal,
        };
        reader.skip_past(declaration.kind)?;
        let space = match declaration.kind {
            ".global" => Space::Global,
            ".const" => Space::Constant,
            ".shared" => Space::Shared,
            ".entry" | ".func" => {
                let (results, name, parameters) = reader.function_head()?;
                let [results, parameters] = [results, parameters].map(|all| all.iter().map(|it| it.bytes).collect());
                let kind =
                    if declaration.kind == ".entry" { Kind::Kernel } else { Kind::Function(results, parameters) };
                if linkage == Linkage::Undefined && is_from_driver(name) {
                    linkage = Linkage::Driver;
                }
                return Ok(Some(Self { name, kind, linkage, declaration, after_head: reader }));
            }
            _ => return Ok(None),
        };
        let value = reader.value()?;
        // This is how dynamic shared memory is declared.
        if linkage == Linkage::Undefined && space == Space::Shared {
            linkage = Linkage::Internal;
        }
        let kind = Kind::Variable { space, bytes: value.bytes, is_initialized: reader.peek()? == "=" };
        Ok(Some(Self { name: value.name, kind, linkage, declaration, after_head: reader }))
    }

    /// Whether this is a function's declaration with no body.
    fn is_prototype(&self) -> bool {
        !matches!(self.kind, Kind::Variable { .. }) && !self.after_head.text_until(self.declaration.end).ends_with('}')
    }

    /// Whether this is a variable whose value lasts from one launch to the next.
    pub fn is_stored_variable(&self) -> bool {
        matches!(self.kind, Kind::Variable { space: Space::Global | Space::Constant, .. })
    }

    /// Whether this declaration agrees with `definition`.
    pub fn agrees_with(&self, definition: &Self) -> bool {
        match (&self.kind, &definition.kind) {
            (
                Kind::Variable { space, bytes, .. },
                Kind::Variable { space: defined_space, bytes: defined_bytes, .. },
            ) => space == defined_space && (*bytes == 0 || bytes == defined_bytes),
            (declared, defined) => declared == defined,
        }
    }
}

/// The symbol table of one unit. It is empty for a unit that did not compile.
#[derive(Default)]
pub(super) struct Symbols<'a> {
    /// The source file's path.
    pub name: &'a str,
    pub text: &'a str,
    pub ptx: Ptx<'a>,
    pub entries: Vec<Entry<'a>>,
    indices: HashMap<&'a str, usize>,
}

impl<'a> Symbols<'a> {
    pub fn read(name: &'a str, text: &'a str) -> Result<Self> {
        let ptx = read(text)?;
        let mut entries = Vec::<Entry>::new();
        let mut indices = HashMap::new();
        for &declaration in &ptx.declarations {
            let Some(entry) = Entry::read(declaration)? else { continue };
            match indices.get(entry.name) {
                Some(_) if entry.is_prototype() || entry.linkage == Linkage::Undefined => {}
                Some(&index) => entries[index] = entry,
                None => {
                    indices.insert(entry.name, entries.len());
                    entries.push(entry);
                }
            }
        }
        // An alias has a prototype, and stands for another function.
        for entry in &mut entries {
            let function = ptx.function_named(entry.name).map(|index| ptx.functions[index].name);
            if let Some(&index) = function.filter(|&name| name != entry.name).and_then(|name| indices.get(name)) {
                indices.insert(entry.name, index);
                entry.linkage = Linkage::Internal;
            }
        }
        Ok(Self { name, text, ptx, entries, indices })
    }

    /// Returns the source file's name, without its folder and its extension.
    pub fn stem(&self) -> &'a str {
        Path::new(self.name).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.indices.get(name).copied()
    }

    pub fn has_undefined(&self) -> bool {
        self.entries.iter().any(|entry| entry.linkage == Linkage::Undefined)
    }

    /// Returns the index of each symbol that a definition names, with the offset in the text at which it does.
    pub fn references(&self, index: usize) -> Vec<(usize, usize)> {
        let Entry { declaration, after_head, .. } = self.entries[index];
        let mut reader = after_head;
        let mut references = Vec::new();
        // `read` has been through these tokens, so none is malformed.
        while reader.offset() < declaration.end
            && let Ok(token) = reader.next()
        {
            references.extend(self.index_of(token).map(|index| (index, reader.offset())));
        }
        references
    }
}
