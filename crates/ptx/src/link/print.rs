//! Writes the linked module. Its text is that of the units, with new names and new numbers for the source files.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::resolve::{Id, Resolver};
use super::symbols::{Kind, Linkage};
use crate::source::{Position, UserPositions, file_directive, is_library};
use crate::{Ptx, Reader, Result};

/// Returns a module with the `reached` symbols. It has line information, but none of a debugger's sections.
pub(super) fn module(resolver: &Resolver, reached: &BTreeSet<Id>, names: &HashMap<Id, String>) -> Result<String> {
    let tables = resolver.tables;
    let mut printer = Printer { resolver, names, text: header(&tables[0].ptx), files: Vec::new() };

    // A symbol must be declared before it is used, and only a function can be declared before it is defined.
    let (variables, functions): (Vec<Id>, Vec<Id>) =
        reached.iter().partition(|id| matches!(id.symbol(tables).kind, Kind::Variable { .. }));
    let referenced: HashSet<Id> = reached.iter().flat_map(|&id| printer.references(id)).collect();
    for &id in functions.iter().filter(|id| referenced.contains(id)) {
        printer.prototype(id)?;
    }
    let definitions = functions.into_iter().filter(|id| id.symbol(tables).linkage != Linkage::Driver);
    for id in printer.in_order_of_use(variables).into_iter().chain(definitions) {
        let declaration = id.symbol(tables).declaration;
        printer.copy(id.unit, declaration.start, declaration.end)?;
        printer.text.push('\n');
    }
    let Printer { mut text, files, .. } = printer;
    text.extend((1..).zip(&files).map(|(number, name)| file_directive(number, name)));
    Ok(text)
}

/// Returns the directives that start the module.
fn header(ptx: &Ptx) -> String {
    let mut text = String::new();
    for declaration in ptx.declarations.iter().filter(|it| matches!(it.kind, ".version" | ".target")) {
        let with_comments = declaration.start.text_until(declaration.end);
        let operands = with_comments.rsplit(declaration.kind).next().unwrap_or_default();
        // The option `debug` would need the debugger's sections.
        text += &format!("{}{}\n", declaration.kind, operands.replace(", debug", ""));
    }
    text + ".address_size 64\n"
}

struct Printer<'p, 't, 'a> {
    resolver: &'p Resolver<'t, 'a>,
    names: &'p HashMap<Id, String>,
    text: String,
    /// The source files that `.loc` directives have named. The first has the number 1.
    files: Vec<String>,
}

impl Printer<'_, '_, '_> {
    /// Returns the definitions that a definition refers to.
    fn references(&self, Id { unit, index }: Id) -> Vec<Id> {
        let references = self.resolver.tables[unit].references(index);
        references.into_iter().map(|(index, _)| self.resolver.definitions[&Id { unit, index }]).collect()
    }

    /// Sorts variables so that each comes after those whose addresses its initial value has.
    fn in_order_of_use(&self, variables: Vec<Id>) -> Vec<Id> {
        let mut unvisited: HashSet<Id> = variables.iter().copied().collect();
        let mut sorted = Vec::new();
        // This is a depth-first search. The flag says whether a variable's references have been visited.
        let mut stack = Vec::from_iter(variables.into_iter().rev().map(|id| (id, false)));
        while let Some((id, is_ready)) = stack.pop() {
            if is_ready {
                sorted.push(id);
            } else if unvisited.remove(&id) {
                stack.push((id, true));
                stack.extend(self.references(id).into_iter().map(|id| (id, false)));
            }
        }
        sorted
    }

    fn prototype(&mut self, id: Id) -> Result<()> {
        let symbol = id.symbol(self.resolver.tables);
        self.copy(id.unit, symbol.declaration.start, symbol.after_head.offset())?;
        self.text += if symbol.after_head.peek()? == ".noreturn" { "\n.noreturn;\n" } else { ";\n" };
        Ok(())
    }

    /// Copies a unit's text from its next token after `reader` up to the offset `end`.
    fn copy(&mut self, unit: usize, mut reader: Reader, end: usize) -> Result<()> {
        let table = &self.resolver.tables[unit];
        let files = table.ptx.file_names();
        let mut positions = UserPositions::default();
        let mut is_first = true;
        while reader.offset() < end {
            let before = reader;
            let token = reader.next()?;
            if !std::mem::take(&mut is_first) {
                self.text += before.text_until(reader.offset() - token.len());
            }
            if token == ".loc" {
                let is_users = |file| files.get(&file).is_some_and(|name| !is_library(name));
                let position = positions.resolve(&reader.location()?, is_users);
                if let Some(Position { file, line, .. }) = position
                    && let Some(name) = files.get(&file)
                {
                    let number = self.file_number(name);
                    self.text += &format!(".loc\t{number} {line} 0");
                }
                continue;
            }
            let definition = table.index_of(token).and_then(|index| self.resolver.definitions.get(&Id { unit, index }));
            self.text += definition.and_then(|id| self.names.get(id)).map_or(token, String::as_str);
        }
        Ok(())
    }

    fn file_number(&mut self, name: &str) -> usize {
        if !self.files.iter().any(|known| known == name) {
            self.files.push(name.into());
        }
        1 + self.files.iter().take_while(|known| *known != name).count()
    }
}
