//! Declares names, and resolves them in operands.

use std::collections::HashMap;

use super::{Flattener, Purpose};
use crate::code::{self, Statement};
use crate::guard::allowed::{special_register_changes, type_bits};
use crate::guard::ir::{Operand, Region, RegionId, RegionKind, Value, ValueId};
use crate::guard::{COUNT_OFFSET, Parameter, Result};
use crate::{Function, Reader, Space};

/// The names that one pair of braces declares.
pub(super) type Scope<'a> = HashMap<&'a str, Symbol<'a>>;

#[derive(Clone)]
pub(super) enum Symbol<'a> {
    /// One register, or the elements of a vector register.
    Registers(Vec<ValueId>),
    /// A declaration such as `%r<100>`. Each of its registers is created when it is first used.
    Numbered {
        count: usize,
        bits: u32,
        lanes: usize,
    },
    Region(RegionId),
    /// A label, with the index of its basic block.
    Label(usize),
    /// The labels of a `.branchtargets` list.
    Targets(Vec<&'a str>),
}

impl<'a> Flattener<'a, '_> {
    /// Returns a function's scopes in the order in which they open, each with its labels. A label may be used before it
    /// is defined.
    pub(super) fn scopes_with_labels(&mut self, statements: &[(Reader, Statement<'a>)]) -> Result<Vec<Scope<'a>>> {
        let mut scopes = vec![Scope::default()];
        let mut open = vec![0];
        for (_, statement) in statements {
            let (name, symbol) = match statement {
                Statement::Open => {
                    open.push(scopes.len());
                    scopes.push(Scope::default());
                    continue;
                }
                Statement::Close => {
                    open.pop();
                    continue;
                }
                Statement::Label(name) => (name, Symbol::Label(self.new_block())),
                Statement::Targets(name, labels) => (name, Symbol::Targets(labels.clone())),
                _ => continue,
            };
            if scopes[open[open.len() - 1]].insert(name, symbol).is_some() {
                return self.refuse(format!("defines the label `{name}` twice"));
            }
        }
        Ok(scopes)
    }

    fn declare(&mut self, name: &'a str, symbol: Symbol<'a>) -> Result<()> {
        match self.scopes.last_mut().and_then(|scope| scope.insert(name, symbol)) {
            Some(Symbol::Label(_)) => self.refuse(format!("declares `{name}`, which is also a label")),
            _ => Ok(()),
        }
    }

    fn new_registers(&mut self, bits: u32, lanes: usize) -> Symbol<'a> {
        Symbol::Registers((0..lanes).map(|_| self.body.new_value(Value::Register(bits))).collect())
    }

    pub(super) fn declare_registers(
        &mut self,
        name: &'a str,
        count: Option<usize>,
        scalar: &str,
        lanes: usize,
    ) -> Result<()> {
        let Some(bits) = type_bits(scalar) else { return self.refuse(format!("has a register of type `.{scalar}`")) };
        let symbol = match count {
            Some(count) => Symbol::Numbered { count, bits, lanes },
            None => self.new_registers(bits, lanes),
        };
        self.declare(name, symbol)
    }

    fn add_region(&mut self, region: Region<'a>) -> RegionId {
        self.body.regions.push(region);
        self.body.regions.len() - 1
    }

    /// Adds the region of a variable or a parameter. The size of one with an opaque type is not known.
    fn add_variable(&mut self, kind: RegionKind, space: Space, value: &crate::Value<'a>) -> Result<RegionId> {
        if value.scalar.get(1..).and_then(type_bits).is_none() {
            return self.refuse(format!("uses `{}`, whose size cugl cannot tell", value.name));
        }
        let bytes = Some(value.bytes as u64);
        Ok(self.add_region(Region { kind, name: value.name, space, bytes, align: value.align as u64 }))
    }

    /// Declares a variable. All the inlined calls of a function share its variables, as no two of them overlap in time.
    pub(super) fn declare_variable(&mut self, space: Space, value: &crate::Value<'a>) -> Result<()> {
        let region = match self.function_variables.get(&self.offset) {
            Some(&region) => region,
            None if space == Space::Parameter => self.add_variable(RegionKind::CallParameter, Space::Local, value)?,
            None => {
                let region = self.add_variable(RegionKind::FunctionVariable(self.offset), space, value)?;
                self.function_variables.insert(self.offset, region);
                region
            }
        };
        self.declare(value.name, Symbol::Region(region))
    }

    /// Declares the parameters. The regions of a kernel's parameters come first and in order, and those of its arguments
    /// follow.
    pub(super) fn declare_parameters(&mut self, function: &Function<'a>, kinds: Option<&[Parameter]>) -> Result<()> {
        let Some(kinds) = kinds else {
            let mut values = function.parameters.iter().chain(&function.results);
            return values.try_for_each(|value| self.declare_variable(Space::Parameter, value));
        };
        for (index, value) in function.parameters.iter().enumerate() {
            let region = self.add_variable(RegionKind::Parameter(index), Space::Parameter, value)?;
            self.declare(value.name, Symbol::Region(region))?;
        }
        for (parameter, (kind, value)) in kinds.iter().zip(&function.parameters).enumerate() {
            let mut add = |kind, align: usize| {
                let align = align as u64;
                self.add_region(Region { kind, name: value.name, space: Space::Global, bytes: None, align })
            };
            match *kind {
                Parameter::Value => {}
                // The guards load each pointer from the parameter, which ptxas can do only from a multiple of 4.
                Parameter::Struct(ref members) if value.align < 4 || members.iter().any(|it| it.offset % 4 != 0) => {
                    return self.refuse("has pointers in a struct that is packed to under 4 bytes");
                }
                Parameter::Struct(ref members) => {
                    for member in members {
                        add(RegionKind::Argument { parameter, offset: member.offset }, member.align);
                    }
                }
                Parameter::Memory { align } => _ = add(RegionKind::Argument { parameter, offset: 0 }, align),
                Parameter::List { align } => {
                    add(RegionKind::Argument { parameter, offset: 0 }, align);
                    add(RegionKind::Argument { parameter, offset: COUNT_OFFSET }, 4);
                }
                Parameter::Image { is_texture, geometry } => {
                    add(RegionKind::Image { parameter, is_texture, geometry }, 1);
                }
            }
        }
        Ok(())
    }

    fn module_variable(&mut self, name: &'a str) -> Result<Option<RegionId>> {
        if let Some(&region) = self.module_variables.get(name) {
            return Ok(Some(region));
        }
        let Some(variable) = self.ptx.variable_named(name) else { return Ok(None) };
        if variable.is_external && variable.space != Space::Shared {
            return self.refuse(format!("uses `{name}`, which is defined elsewhere"));
        }
        let region = self.add_variable(RegionKind::ModuleVariable, variable.space, &variable.value)?;
        if variable.is_external && variable.value.bytes == 0 {
            self.body.regions[region].bytes = None;
        }
        self.module_variables.insert(name, region);
        Ok(Some(region))
    }

    /// Looks up a name that is declared in the current function, from the innermost scope outwards.
    pub(super) fn symbol(&mut self, name: &'a str) -> Option<Symbol<'a>> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        for index in (0..self.scopes.len()).rev() {
            let scope = &self.scopes[index];
            if let Some(symbol) = scope.get(name).filter(|symbol| !matches!(symbol, Symbol::Numbered { .. })) {
                return Some(symbol.clone());
            }
            if let Some(&Symbol::Numbered { count, bits, lanes }) = scope.get(stem)
                && name[stem.len()..].parse().is_ok_and(|number: usize| number < count)
            {
                let symbol = self.new_registers(bits, lanes);
                self.scopes[index].insert(name, symbol.clone());
                return Some(symbol);
            }
        }
        None
    }

    pub(super) fn label(&mut self, name: &'a str) -> Result<usize> {
        match self.symbol(name) {
            Some(Symbol::Label(block)) => Ok(block),
            _ => self.refuse(format!("branches to `{name}`, which is not a label")),
        }
    }

    /// Resolves a name, and a constant that is added to it.
    fn named(&mut self, name: &'a str, offset: i64) -> Result<Operand<'a>> {
        let (whole, selector) = name.split_once('.').map_or((name, None), |(whole, part)| (whole, Some(part)));
        let element = selector.and_then(|it| ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|&at| at == it));
        let value = match (self.symbol(whole), selector) {
            (Some(Symbol::Registers(all)), _) if offset == 0 => {
                return match (&all[..], selector) {
                    (&[register], None) => Ok(Operand::Value(register)),
                    (&[register], Some(selector)) => Ok(Operand::Part(register, selector)),
                    (_, None) => Ok(Operand::Vector(all.into_iter().map(Operand::Value).collect())),
                    _ => match element.and_then(|index| all.get(index % 4)) {
                        Some(&register) => Ok(Operand::Value(register)),
                        None => self.refuse(format!("uses `{name}`, which is not an element of the vector")),
                    },
                };
            }
            (Some(Symbol::Region(region)), None) => Value::Address(region, offset),
            (None, None) if name == "_" => return Ok(Operand::Sink),
            (None, None) if let Some(region) = self.module_variable(name)? => Value::Address(region, offset),
            (None, _) if self.purpose == Purpose::Analysis => Value::Special(name),
            (None, _) if offset == 0 && special_register_changes(name).is_some() => Value::Special(name),
            (None, _) if self.ptx.function_named(name).is_some() => return self.refuse("takes a function's address"),
            _ => return self.refuse(format!("uses `{name}` in a way that cugl cannot check")),
        };
        Ok(Operand::Value(self.body.new_value(value)))
    }

    pub(super) fn scalar(&mut self, operand: &code::Operand<'a>) -> Result<ValueId> {
        match self.operand(operand)? {
            Operand::Value(value) => Ok(value),
            _ => self.refuse("has an operand that should be a scalar"),
        }
    }

    pub(super) fn operand(&mut self, operand: &code::Operand<'a>) -> Result<Operand<'a>> {
        use code::Operand::{Address, List, Literal, Name, Not, Pair};
        let operand = match operand {
            &Literal(literal) => Operand::Value(self.body.new_value(Value::Literal(literal))),
            &Name(name, offset) => self.named(name, offset)?,
            &Not(name) => Operand::Not(self.scalar(&Name(name, 0))?),
            Pair(pair) => Operand::Pair(Box::new([self.operand(&pair[0])?, self.operand(&pair[1])?])),
            List(all) => {
                let elements = all.iter().map(|element| match element {
                    Name(..) | Literal(_) => self.operand(element),
                    _ => self.refuse("has a vector whose elements are not scalars"),
                });
                Operand::Vector(elements.collect::<Result<_>>()?)
            }
            Address(parts) => match parts[..] {
                [Name(name, offset)] if i32::try_from(offset).is_ok() => {
                    Operand::Address(self.scalar(&Name(name, 0))?, offset)
                }
                [ref address @ Literal(code::Literal::Integer(_))] => Operand::Address(self.scalar(address)?, 0),
                [ref handle, ref coordinates @ (List(_) | Name(..) | Literal(_))] => {
                    Operand::Image(self.scalar(handle)?, self.operand(coordinates)?.elements().into())
                }
                _ => return self.refuse("has an address in a form that cugl cannot check"),
            },
        };
        Ok(operand)
    }
}
