//! The library's own kernels, which belong to no one backend.

use std::sync::{Mutex, PoisonError};

use super::Launch;
use super::argument::Argument;
use super::check::check;
use super::declaration::Declaration;
use super::launcher::{Kernel, Module};
use crate::cuda::{PrimaryContext, Stream};
use crate::error::Result;
use crate::queue::Queue;

/// One file of kernels, loaded into each context on first use and kept for the life of the process.
pub(crate) struct BuiltIn {
    ptx: &'static str,
    declaration: fn() -> Declaration,
    /// With no context, for the CPU, which needs them only in recordings.
    loaded: Mutex<Vec<(Option<PrimaryContext>, &'static [Kernel])>>,
}

impl BuiltIn {
    pub const fn new(ptx: &'static str, declaration: fn() -> Declaration) -> Self {
        Self { ptx, declaration, loaded: Mutex::new(Vec::new()) }
    }

    #[cfg(test)]
    pub fn check(&self) -> Result<()> {
        check(&(self.declaration)(), self.ptx).map(drop)
    }

    /// A GPU's context is bound.
    fn kernels(&self, queue: Queue<'_>) -> Result<&'static [Kernel]> {
        let context = queue.stream().map(|stream| stream.context);
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, kernels)) = loaded.iter().find(|(known, _)| *known == context) {
            return Ok(kernels);
        }
        let items = (self.declaration)();
        let (module, matches) = Module::load(&items, queue, self.ptx, check(&items, self.ptx)?)?;
        let kernels = items.iter().zip(matches).map(|(item, found)| Kernel::new(&module, item.name, found));
        let kernels = &*kernels.collect::<Result<Vec<_>>>()?.leak();
        loaded.push((context, kernels));
        Ok(kernels)
    }

    /// # Safety
    /// As for [`Kernel::launch`].
    #[inline]
    pub unsafe fn launch<const N: usize>(
        &self,
        queue: Queue<'_>,
        name: &str,
        launch: Launch,
        arguments: [Argument; N],
    ) -> Result<()> {
        queue.stream().map_or(Ok(()), Stream::bind)?;
        let kernel = self.kernels(queue)?.iter().find(|kernel| kernel.name == name);
        // SAFETY: the caller vouches for the launch.
        unsafe { kernel.expect("the kernel is declared").launch(queue, launch, &arguments) }
    }
}
