//! Assembles a module from guarded kernels, unguarded kernels, and the declarations that they share.
//!
//! The original declarations are copied token by token, with no comments and no debugging sections. The driver
//! therefore sees the same variables, with the same sizes, as the guards were made for.

use std::collections::HashSet;

use super::report::{self, BAD_INDEX, DECLARATION, RECORD_WORDS};
use super::{Guarded, Refusal};
use crate::code;
use crate::module::Declaration;
use crate::source::file_directive;
use crate::{Function, Ptx, Reader, Result};

/// The variable that is the failure record of the module's unguarded kernels. Only [index checks](has_index_checks)
/// write it, and its token is always 1.
pub const UNGUARDED_RECORD: &str = "$$failure";

/// Whether PTX is a checked build of code that uses the index checks of `cugl.cuh`.
pub fn has_index_checks(text: &str) -> bool {
    let is_in_code = |(at, _): (usize, &str)| !text[..at].rsplit('\n').next().is_some_and(|line| line.contains("//"));
    text.match_indices(code::BAD_INDEX).any(is_in_code)
}

/// Refuses a module with a name that could be confused with one that the guards add.
pub(super) fn check_names(ptx: &Ptx, entry: &Function) -> Result<(), Refusal> {
    let functions = ptx.entries.iter().chain(&ptx.functions).map(|function| function.name);
    let mut names = functions.chain(ptx.variables.iter().map(|variable| variable.value.name));
    match names.find(|name| name.starts_with("$$") || name.starts_with('%')) {
        Some(name) => {
            Err(Refusal { what: format!("is in PTX that has the name `{name}`"), offset: entry.body.offset() })
        }
        None => Ok(()),
    }
}

/// A kernel that a module is to have.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// The kernel's name in the original PTX.
    pub symbol: &'a str,
    /// The kernel with guards, or `None` to keep it as it is.
    pub guarded: Option<&'a Guarded>,
    /// A number of threads in a block that the guarded kernel must allow. ptxas then limits its registers.
    pub threads: Option<u32>,
}

/// The PTX of a module, and the names of its kernels.
#[derive(Debug)]
pub struct Module {
    /// The text.
    pub ptx: String,
    /// The name of each kernel, in the order in which they were passed.
    pub symbols: Vec<String>,
}

/// Copies the tokens from `reader` up to the offset `end`. Each report of a bad index becomes a call.
pub(super) fn copy_tokens(output: &mut String, mut reader: Reader, end: usize) -> Result<()> {
    while reader.offset() < end {
        let before = reader;
        let token = reader.next()?;
        let gap = before.text_until(reader.offset() - token.len());
        output.extend((!gap.is_empty()).then_some(if gap.contains('\n') { '\n' } else { ' ' }));
        match token {
            ".loc" => {
                if let code::Statement::Location(code::Position { file, line, column }, _) = reader.location()? {
                    *output += &format!(".loc {file} {line} {column}\n");
                }
            }
            "setp.ge.u64" if reader.peek()? == code::BAD_INDEX => {
                let site = (BAD_INDEX | reader.offset() as u32).to_string();
                let mut operands = String::new();
                let start = reader;
                reader.skip_past(";")?;
                copy_tokens(&mut operands, start, reader.offset() - 1)?;
                let [_, index, len] = operands.split(',').collect::<Vec<_>>()[..] else {
                    return reader.fail("a report of an index must have an index and a length");
                };
                let call = report::call("%$record", "1", &site, [index, len, "0", "0"]);
                *output +=
                    &format!("{{ {DECLARATION}.reg .b64 %$record; mov.u64 %$record, {UNGUARDED_RECORD};\n{call}}}\n");
            }
            _ if token.starts_with('"') => *output += &token.replace(['\\', '\n', '\r'], "?"),
            _ => *output += token,
        }
    }
    output.push('\n');
    Ok(())
}

fn kernel_name<'a>(declaration: &Declaration<'a>) -> Result<&'a str> {
    let mut reader = declaration.start;
    reader.skip_past(".entry")?;
    reader.next()
}

/// Returns the kernels that must stay as they are: the unguarded ones, and those whose address a variable holds.
fn kept_kernels<'a>(ptx: &Ptx<'a>, entries: &[Entry<'a>]) -> Result<HashSet<&'a str>> {
    let mut kept: HashSet<_> = entries.iter().filter(|it| it.guarded.is_none()).map(|it| it.symbol).collect();
    for initial in ptx.variables.iter().filter_map(|variable| variable.initial) {
        initial.initializer(|scalar| {
            if let code::InitialValue::Address(name, ..) = scalar {
                kept.insert(name);
            }
            Ok(())
        })?;
    }
    Ok(kept)
}

/// Returns a module with these kernels of `ptx`, and with all its variables.
///
/// # Errors
///
/// Fails if a declaration that is copied is malformed.
pub fn module<'a>(ptx: &Ptx<'a>, entries: &[Entry<'a>]) -> Result<Module> {
    let (header, declarations): (Vec<&Declaration>, Vec<_>) =
        ptx.declarations.iter().partition(|it| matches!(it.kind, ".version" | ".target"));
    let mut text = String::new();
    for declaration in header {
        let mut directive = String::new();
        copy_tokens(&mut directive, declaration.start, declaration.end)?;
        // The option `debug` would need the debugging sections.
        let options = directive.split(',').map(str::trim).filter(|option| *option != "debug");
        text += &(Vec::from_iter(options).join(", ") + "\n");
    }
    text += &format!(".address_size 64\n.visible .global .align 8 .b64 {UNGUARDED_RECORD}[{RECORD_WORDS}];\n");
    text += &report::definition();

    let mut names = kept_kernels(ptx, entries)?;
    for declaration in declarations {
        if declaration.kind != ".entry" || names.contains(kernel_name(declaration)?) {
            copy_tokens(&mut text, declaration.start, declaration.end)?;
        }
    }
    let mut symbols = Vec::new();
    for (index, &Entry { symbol, guarded, threads }) in entries.iter().enumerate() {
        // A guarded kernel keeps its name if it can, for profilers to show.
        let is_renamed = guarded.is_some() && !names.insert(symbol);
        let symbol = if is_renamed { format!("$${index}{symbol}") } else { symbol.into() };
        if let Some(Guarded { head, code, .. }) = guarded {
            let limit = threads.map_or(String::new(), |threads| format!(".maxntid {threads}\n"));
            text += &format!("\n.visible .entry {symbol}{head}{limit}{code}");
        }
        symbols.push(symbol);
    }
    text.extend(ptx.file_names().iter().map(|(&number, name)| file_directive(number, name)));
    Ok(Module { ptx: text, symbols })
}
