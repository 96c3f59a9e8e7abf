//! The library's own kernels, which belong to no one backend.

use std::sync::{Mutex, PoisonError};

use super::Launch;
use super::argument::Argument;
use super::check::check;
use super::declaration::Declaration;
use super::launcher::{Kernel, load};
use crate::cuda::{Primary, Stream};
use crate::error::Result;

/// One file of kernels, loaded into each context on first use and kept for the life of the process.
pub(crate) struct BuiltIn {
    ptx: &'static str,
    declaration: fn() -> Declaration,
    loaded: Mutex<Vec<(Primary, &'static [Kernel])>>,
}

impl BuiltIn {
    pub const fn new(ptx: &'static str, declaration: fn() -> Declaration) -> Self {
        Self { ptx, declaration, loaded: Mutex::new(Vec::new()) }
    }

    #[cfg(test)]
    pub fn check(&self) -> Result<()> {
        check(&(self.declaration)(), self.ptx).map(drop)
    }

    /// The context is bound.
    fn kernels(&self, stream: &Stream) -> Result<&'static [Kernel]> {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, kernels)) = loaded.iter().find(|(context, _)| *context == stream.context) {
            return Ok(kernels);
        }
        let items = (self.declaration)();
        let (module, matches) = load(&items, stream, self.ptx, check(&items, self.ptx)?)?;
        let kernels = items.iter().zip(matches).map(|(item, found)| Kernel::new(&module, item.name, found));
        let kernels = &*kernels.collect::<Result<Vec<_>>>()?.leak();
        loaded.push((stream.context, kernels));
        Ok(kernels)
    }

    /// # Safety
    /// As for [`Kernel::launch`].
    #[inline]
    pub unsafe fn launch<const N: usize>(
        &self,
        stream: &Stream,
        name: &str,
        launch: Launch,
        arguments: [Argument; N],
    ) -> Result<()> {
        stream.bind()?;
        let kernel = self.kernels(stream)?.iter().find(|kernel| kernel.function.name == name);
        // SAFETY: the caller vouches for the launch.
        unsafe { kernel.expect("the kernel is declared").launch(stream, launch, &arguments) }
    }
}
