//! An opcode as the PTX spells it, split into its name, types and modifiers.

use crate::ir::{Modifier, Op, Opcode, Operation, Type, Types};
use crate::math;

/// An opcode that is being decoded. The decoder takes out each modifier that it implements, and the instruction is
/// unsupported if any is left over.
#[derive(Clone, Debug)]
pub(super) struct OpcodeText<'a> {
    pub name: &'a str,
    pub types: Types,
    modifiers: Vec<&'a str>,
}

impl<'a> OpcodeText<'a> {
    pub fn new(text: &'a str) -> Self {
        let (name, rest) = text.split_once('.').unwrap_or((text, ""));
        let mut opcode = Self { name, types: Types::new(), modifiers: Vec::new() };
        for word in rest.split('.').filter(|word| !word.is_empty()) {
            match Type::named(word) {
                Some(ty) => opcode.types.push(ty),
                None => opcode.modifiers.push(word),
            }
        }
        opcode
    }

    pub fn with_types(self, types: &[Type]) -> Self {
        Self { types: Types::from_slice(types), ..self }
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    pub fn has_no_modifiers(&self) -> bool {
        self.modifiers.is_empty()
    }

    /// Removes a modifier, and returns whether it was there.
    pub fn take(&mut self, modifier: &str) -> bool {
        let Some(index) = self.modifiers.iter().position(|&known| known == modifier) else { return false };
        self.modifiers.remove(index);
        true
    }

    /// Removes the first modifier of `choices` that the opcode has, and returns the value beside it.
    pub fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(modifier, _)| self.take(modifier)).map(|&(_, choice)| choice)
    }

    /// Removes and returns the first of `modifiers` that the opcode has.
    pub fn one_of(&mut self, modifiers: &[&'static str]) -> Option<&'static str> {
        modifiers.iter().copied().find(|modifier| self.take(modifier))
    }

    /// Removes the modifiers that have no effect on a CPU, as `has_no_effect` judges them.
    pub fn ignore(&mut self, has_no_effect: impl Fn(&str) -> bool) {
        self.modifiers.retain(|modifier| !has_no_effect(modifier));
    }

    /// The computation that this opcode names, or `None` if it is not supported with this number of operands.
    pub fn to_operation(&self, operand_count: usize) -> Option<Operation> {
        let mut opcode = Opcode::new(Op::named(self.name)?, &self.types);
        for word in &self.modifiers {
            let modifier = Modifier::named(word).filter(|&modifier| !opcode.has(modifier))?;
            opcode = opcode.with(modifier);
        }
        math::operation(opcode, operand_count)
    }
}
