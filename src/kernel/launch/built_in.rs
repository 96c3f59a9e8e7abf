//! Loads and launches cugl's own kernels, which all the backends of a process share. They have no guards.

use std::sync::{Mutex, PoisonError};

use super::Launch;
use super::argument::Argument;
use super::launcher::Kernel;
use super::module::LoadedModule;
use crate::cuda::PrimaryContext;
use crate::error::Result;
use crate::kernel::declare::Declaration;
use crate::queue::Queue;

/// One file of kernels, loaded into each context on first use and kept for the life of the process.
pub(crate) struct BuiltIn {
    ptx: &'static str,
    declaration: fn() -> Declaration,
    /// The kernels of each context. `None` stands for the CPU, which has native code for most of them and needs their
    /// PTX mainly in recordings.
    loaded: Mutex<Vec<(Option<PrimaryContext>, &'static [Kernel])>>,
}

impl BuiltIn {
    pub const fn new(ptx: &'static str, declaration: fn() -> Declaration) -> Self {
        Self { ptx, declaration, loaded: Mutex::new(Vec::new()) }
    }

    #[cfg(test)]
    pub fn check(&self) -> Result<()> {
        crate::kernel::check::check(&(self.declaration)(), self.ptx).map(drop)
    }

    /// Returns the kernels for the queue's device, loading them on first use. On a GPU, the context must be current.
    fn kernels(&self, queue: Queue<'_>) -> Result<&'static [Kernel]> {
        let context = queue.stream().map(|stream| stream.context);
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, kernels)) = loaded.iter().find(|(known, _)| *known == context) {
            return Ok(kernels);
        }
        let items = (self.declaration)();
        let (module, resolved) = LoadedModule::load(&items, queue, self.ptx, None)?;
        // cugl's test scripts set this variable, to run these kernels under the CPU's sanitizer.
        let is_checked = context.is_none() && std::env::var_os("CUGL_CHECK_BUILT_INS").is_some();
        let kernels = items.iter().zip(resolved).enumerate();
        let kernels = kernels.map(|(index, (item, found))| Kernel::new(&module, index, item.name, found, is_checked));
        let kernels = &*kernels.collect::<Result<Vec<_>>>()?.leak();
        loaded.push((context, kernels));
        Ok(kernels)
    }

    /// Launches the kernel that was declared as `name`.
    ///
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
        if let Queue::Cuda(stream) = queue {
            stream.bind()?;
        }
        let kernel = self.kernels(queue)?.iter().find(|kernel| kernel.name == name);
        // SAFETY: the kernel was loaded for this queue's device, and the caller guarantees the rest.
        unsafe { kernel.expect("the kernel is declared").launch(queue, launch, &arguments) }
    }
}
