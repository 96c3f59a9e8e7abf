//! Allocates shared and local variables, and finds the argument or variable that each access is confined to.

use cugl_ptx::{Space, Value, guard};

use super::{Decoder, MAX_STATIC_SHARED_BYTES, Symbol};
use crate::address::FIRST_ADDRESS;
use crate::error::Result;
use crate::ir::{Action, BlockConstant, Origin, SharedVariable, Source, Special, U32, U64};

impl<'a> Decoder<'a, '_> {
    /// Adds a shared variable to the kernel, and returns its index.
    fn allocate_shared(&mut self, value: &Value, is_dynamic: bool) -> Result<usize> {
        let bytes = if is_dynamic {
            self.allocate(0, &Value { bytes: 0, ..*value }, MAX_STATIC_SHARED_BYTES)?;
            self.linker.dynamic_align = self.linker.dynamic_align.max(value.align);
            None
        } else {
            let range = self.allocate(self.linker.shared_bytes, value, MAX_STATIC_SHARED_BYTES)?;
            self.linker.shared_bytes = range.end;
            Some(range)
        };
        self.linker.shared_variables.push(SharedVariable { symbol: value.name.into(), bytes });
        Ok(self.linker.shared_variables.len() - 1)
    }

    /// The index of a module-scope shared variable. It is allocated at its first use, so unused ones take no memory.
    pub(super) fn module_shared(&mut self, value: &Value<'a>, is_dynamic: bool) -> Result<usize> {
        if let Some(&index) = self.linker.module_shared.get(value.name) {
            return Ok(index);
        }
        let index = self.allocate_shared(value, is_dynamic)?;
        self.linker.module_shared.insert(value.name, index);
        Ok(index)
    }

    /// The 64-bit shared address of the variable with this index.
    pub(super) fn shared_address(&mut self, index: usize) -> Result<Source> {
        if let Some(bytes) = &self.linker.shared_variables[index].bytes {
            return Ok(Source::Constant((FIRST_ADDRESS + bytes.start) as u64));
        }
        let start = self.result(Action::Special(Special::BlockConstant(BlockConstant::DynamicStart, 0)), U32, &[]);
        self.resize(start, U32, U64)
    }

    pub(super) fn declare_variable(&mut self, space: Space, value: &Value<'a>) -> Result<()> {
        if space == Space::Shared {
            let index = self.allocate_shared(value, false)?;
            self.declare(value.name, Symbol::Shared(index));
            self.variable_origins.insert(self.reader.offset(), Origin::Shared(index));
            return Ok(());
        }
        let range = self.declare_in_frame(value)?;
        // A device function's frame has no fixed address, so an access cache could not hold its bounds.
        if self.is_kernel {
            let origin = Origin::Local { start: range.start as u32, end: range.end as u32 };
            self.variable_origins.insert(self.reader.offset(), origin);
        }
        if value.name.starts_with("__local_depot") {
            self.function.local_arrays.depot = range;
        }
        Ok(())
    }

    /// The origin of the current instruction's address, by the analysis that the GPU's guards use too.
    pub(super) fn origin(&mut self) -> Result<Option<Origin>> {
        let Some(&origin) = self.origins.get(&self.reader.offset()) else { return Ok(None) };
        let variables = self.linker.variables;
        Ok(match origin {
            guard::Origin::Argument { parameter, offset } => {
                Some(Origin::Argument { index: parameter, is_count: offset == guard::COUNT_OFFSET })
            }
            guard::Origin::Parameter(index) => Some(Origin::Parameter(index)),
            guard::Origin::FunctionVariable(declaration) => self.variable_origins.get(&declaration).copied(),
            guard::Origin::ModuleVariable(name) if let Some(index) = variables.index_of(name) => {
                Some(Origin::Variable { index, is_constant: !variables.regions[index].writes })
            }
            guard::Origin::ModuleVariable(name) => match self.linker.ptx.variable_named(name) {
                Some(variable) if variable.space == Space::Shared => {
                    Some(Origin::Shared(self.module_shared(&variable.value, variable.is_external)?))
                }
                _ => None,
            },
        })
    }
}
