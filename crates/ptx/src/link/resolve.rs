//! Finds the definition that each reference means, and so everything that a unit's kernels reach.

use std::collections::{BTreeSet, HashMap};

use super::symbols::{Entry, Kind, Linkage, Symbols};
use crate::description::symbol::{Symbol, is_library_kernel, is_users};
use crate::{SourceLine, source_line};

/// A symbol of one unit. The main unit's symbols are ordered first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Id {
    pub unit: usize,
    pub index: usize,
}

impl Id {
    pub fn symbol<'t, 'a>(self, tables: &'t [Symbols<'a>]) -> &'t Entry<'a> {
        &tables[self.unit].entries[self.index]
    }
}

pub(super) struct Resolver<'t, 'a> {
    pub tables: &'t [Symbols<'a>],
    /// The errors of the units that did not compile.
    failures: &'t str,
    /// The definition for each symbol that has been resolved.
    pub definitions: HashMap<Id, Id>,
    /// The one copy of each weak variable and of each declaration of the driver's.
    merged: HashMap<&'a str, Id>,
}

impl<'t, 'a> Resolver<'t, 'a> {
    pub fn new(tables: &'t [Symbols<'a>], failures: &'t str) -> Self {
        Self { tables, failures, definitions: HashMap::new(), merged: HashMap::new() }
    }

    /// Returns everything that the linked module needs: the main unit's kernels and variables, and what they reach.
    pub fn reach_from_main(&mut self) -> Result<BTreeSet<Id>, String> {
        let is_variable =
            |entry: &Entry| entry.is_stored_variable() && entry.linkage != Linkage::Undefined && is_users(entry.name);
        let (reached, error) = self.reach(0, |entry| is_launchable(entry) || is_variable(entry));
        error.map_or(Ok(reached), Err)
    }

    /// Returns what a unit's kernels reach, as far as that is defined.
    pub fn reach_from_kernels(&mut self, unit: usize) -> BTreeSet<Id> {
        self.reach(unit, is_launchable).0
    }

    /// Returns what the chosen symbols of a unit reach, and the error for the first reference that cannot be resolved.
    fn reach(&mut self, unit: usize, is_root: impl Fn(&Entry) -> bool) -> (BTreeSet<Id>, Option<String>) {
        let roots = self.tables[unit].entries.iter().enumerate().filter(|(_, entry)| is_root(entry));
        let mut pending = Vec::from_iter(roots.map(|(index, entry)| (Id { unit, index }, entry.after_head.offset())));
        let mut reached = BTreeSet::new();
        let mut error = None;
        // References are followed in order, so the main unit's copy of a weak variable is the one that is kept.
        let mut next = 0;
        while let Some(&(id, offset)) = pending.get(next) {
            next += 1;
            match self.resolve(id) {
                Ok(definition @ Id { unit, index }) if reached.insert(definition) => {
                    let references = self.tables[unit].references(index).into_iter();
                    pending.extend(references.map(|(index, offset)| (Id { unit, index }, offset)));
                }
                Ok(_) => {}
                Err(problem) => _ = error.get_or_insert_with(|| self.message(id, offset, &problem)),
            }
        }
        (reached, error)
    }

    /// `problem` completes a sentence about the symbol that is named at `offset`.
    fn message(&self, id: Id, offset: usize, problem: &str) -> String {
        let Symbols { name, text, .. } = self.tables[id.unit];
        let place = match source_line(text, offset) {
            line @ SourceLine { file: Some(_), .. } => line.to_string(),
            _ => name.into(),
        };
        format!("{place}: `{}` {problem}", Symbol::new(id.symbol(self.tables).name).signature())
    }

    fn resolve(&mut self, id: Id) -> Result<Id, String> {
        let symbol = id.symbol(self.tables);
        let definition = match (symbol.linkage, &symbol.kind) {
            (Linkage::Undefined, _) => {
                let found = self.find_definition(symbol)?;
                self.resolve(found)?
            }
            (Linkage::Driver, _) | (Linkage::Weak, Kind::Variable { .. }) => {
                let first = *self.merged.entry(symbol.name).or_insert(id);
                if symbol.agrees_with(first.symbol(self.tables)) { first } else { id }
            }
            _ => id,
        };
        self.definitions.insert(id, definition);
        Ok(definition)
    }

    /// Searches the units for the definition of a symbol that is only declared.
    fn find_definition(&self, declared: &Entry) -> Result<Id, String> {
        let with_linkage = |linkage: Linkage| {
            let units = self.tables.iter().enumerate();
            let same_name = units.filter_map(|(unit, table)| Some(Id { unit, index: table.index_of(declared.name)? }));
            Vec::from_iter(same_name.filter(|id| id.symbol(self.tables).linkage == linkage))
        };
        let file = |id: Id| self.tables[id.unit].name;
        let found = match (&with_linkage(Linkage::Visible)[..], with_linkage(Linkage::Weak).first()) {
            (&[found], _) | (&[found @ Id { unit: 0, .. }, ..], _) | ([], Some(&found)) => found,
            (&[first, second, ..], _) => {
                let [first, second] = [first, second].map(file);
                return Err(format!("is defined in both {first} and {second}. Remove one, or make it `static`."));
            }
            ([], None) => {
                let remedy = match declared.kind {
                    Kind::Variable { .. } => "Define it in one, with no `extern` and no `static`.",
                    _ => "Define it in one, with no `static` and no `inline`.",
                };
                return Err(format!(
                    "is declared, but no .cu file in the folder defines it. {remedy}{}",
                    self.failures
                ));
            }
        };
        if !declared.agrees_with(found.symbol(self.tables)) {
            return Err(format!("is defined with another type in {}. Declare it in a shared header.", file(found)));
        }
        Ok(found)
    }
}

fn is_launchable(entry: &Entry) -> bool {
    entry.kind == Kind::Kernel && entry.linkage != Linkage::Undefined && !is_library_kernel(entry.name)
}
