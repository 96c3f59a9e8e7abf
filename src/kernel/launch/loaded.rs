//! The contents of a `kernels!` struct: its kernels and variables, loaded on one device.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};
use std::{fmt, thread};

use bytemuck::Pod;

use super::Launch;
use super::argument::{Argument, ArgumentKind};
use super::launcher::Kernel;
use super::lists;
use super::module::LoadedModule;
use crate::backend::Auto;
use crate::backend_trait::Backend;
use crate::cuda::{Stream, is_recording};
use crate::error::{Error, Result};
use crate::host::VariableUses;
use crate::kernel::check::{ResolvedItem, check};
use crate::kernel::declare::{Declaration, Item, Signature};
use crate::queue::{CpuQueue, OwnedQueue, Queue, QueueJoin};
use crate::types::access::ReadWrite;
use crate::types::launch::Attributes;
use crate::view::{RawView, Source, View};

/// A struct that [`kernels!`](crate::kernels!) generated.
pub trait KernelSet: Sized {
    /// Whether the crate that declares the struct is a checked build. Its build script says so if it calls cugl-build,
    /// and otherwise its debug assertions decide.
    #[doc(hidden)]
    const IS_CHECKED: bool;

    #[doc(hidden)]
    fn declaration() -> Declaration;

    #[doc(hidden)]
    fn from_loaded(loaded: Loaded<Self>) -> Self;

    #[doc(hidden)]
    fn loaded(this: &Self) -> &Loaded<Self>;

    /// Returns the registers, shared memory and occupancy of the kernel whose method is called `kernel`, for the block
    /// and the dynamic shared memory that `threads` would give it.
    ///
    /// ```no_run
    /// use cugl::{Launch, kernel::KernelSet};
    /// # cugl::kernels! { struct Kernels { safe fn relax(field: &mut [f32]); } }
    /// # let kernels = Kernels::load(&cugl::Auto::new(&cugl::Headless::new()?)?, "")?;
    ///
    /// println!("{:?}", kernels.attributes("relax", Launch::grid([1], [128]))?);
    /// # Ok::<(), cugl::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::InvalidArgument`] if the struct has no such kernel.
    /// - [`Error::LaunchLimit`] if the block or its shared memory is too large.
    /// - [`Error::NeedsGpu`] if the CPU backend cannot run the kernel.
    fn attributes(&self, kernel: &str, threads: impl Into<Launch>) -> Result<Attributes> {
        let kernels = Self::loaded(self).kernels();
        match kernels.items.iter().find(|item| item.name() == kernel) {
            Some(LoadedItem::Kernel(kernel)) => kernel.attributes(threads.into()),
            _ => {
                let problem = format!("`{kernel}` is not a kernel among {kernels:?}");
                Err(Error::invalid(problem, "pass the name of a kernel's method"))
            }
        }
    }
}

/// The field of the `kernels!` struct `K`. Its type says that the kernels were loaded for that struct's declaration,
/// which its safe methods rely on.
pub struct Loaded<K>(LoadedKernels, PhantomData<fn() -> K>);

impl<K: KernelSet> Loaded<K> {
    pub(crate) fn into_set(kernels: LoadedKernels) -> K {
        K::from_loaded(Self(kernels, PhantomData))
    }

    /// Returns a view of the variable that is item `index` of the declaration.
    pub fn variable<T: Pod>(&mut self, index: usize) -> Result<View<'_, T, ReadWrite, Auto>> {
        self.0.variable(index)
    }

    #[inline(always)]
    pub fn kernels(&self) -> &LoadedKernels {
        &self.0
    }
}

impl<K> fmt::Debug for Loaded<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A `__device__` or `__constant__` variable.
struct Variable {
    name: &'static str,
    symbol: String,
    /// The variable's address and size. The CPU allocates its variables when they are first used.
    location: OnceLock<(u64, usize)>,
    uses: Arc<VariableUses>,
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "variable `{}`", self.name)
    }
}

impl Source for Variable {
    fn handle(&self, _: usize) -> Option<u64> {
        self.location.get().map(|&(address, _)| address)
    }

    fn variable_uses(&self) -> Option<&VariableUses> {
        Some(&self.uses)
    }
}

enum LoadedItem {
    Kernel(Kernel),
    Variable(Variable),
}

impl LoadedItem {
    fn name(&self) -> &'static str {
        let (Self::Kernel(Kernel { name, .. }) | Self::Variable(Variable { name, .. })) = self;
        name
    }
}

/// The kernels and variables of one declaration.
pub struct LoadedKernels {
    /// The kernels and variables, in the order of the declaration.
    items: Vec<LoadedItem>,
    /// The module owns the variables' memory.
    module: LoadedModule,
    /// The queue of the backend that loaded the kernels.
    backend_queue: OwnedQueue,
    /// The stream that other threads than the backend's use in place of its queue. It is created on first use.
    other_threads_stream: OnceLock<Arc<Stream>>,
    /// Who may be using the variables. It is `None` if none are declared.
    variable_uses: Option<Arc<VariableUses>>,
}

impl fmt::Debug for LoadedKernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.items.iter().map(LoadedItem::name)).finish()
    }
}

impl LoadedKernels {
    pub fn check(items: &[Item], ptx: &str) -> Result<()> {
        check(items, ptx).map(drop)
    }

    pub fn from_ptx<K: KernelSet>(backend: &impl Backend, ptx: &str, is_checked: bool) -> Result<K> {
        Self::load(&K::declaration(), backend.state().queue(), ptx, None, is_checked).map(Loaded::into_set)
    }

    /// # Safety
    /// Every launch of a kernel that is declared as safe must be sound without its guards.
    pub unsafe fn from_ptx_unguarded<K: KernelSet>(backend: &impl Backend, ptx: &str) -> Result<K> {
        let items = Vec::from_iter(K::declaration().into_iter().map(|item| Item { is_safe: false, ..item }));
        Self::load(&items, backend.state().queue(), ptx, None, K::IS_CHECKED).map(Loaded::into_set)
    }

    pub(crate) fn load(
        items: &[Item],
        queue: Queue<'_>,
        ptx: &str,
        cubin: Option<&[u8]>,
        is_checked: bool,
    ) -> Result<Self> {
        let (module, resolved) = LoadedModule::load(items, queue, ptx, cubin)?;
        let uses = match &module {
            LoadedModule::Cpu(_) => Arc::default(),
            LoadedModule::Cuda(module) => module.variable_uses.clone(),
        };
        let mut kernel_count = 0;
        let find = |(item, found): (&Item, ResolvedItem)| {
            let location = match (&item.signature, &module) {
                (Signature::Kernel(_), _) => {
                    kernel_count += 1;
                    return Kernel::new(&module, kernel_count - 1, item.name, found, is_checked)
                        .map(LoadedItem::Kernel);
                }
                (_, LoadedModule::Cpu(_)) => OnceLock::new(),
                (_, LoadedModule::Cuda(module)) => module.variable(&found.symbol)?.into(),
            };
            Ok(LoadedItem::Variable(Variable { name: item.name, symbol: found.symbol, location, uses: uses.clone() }))
        };
        let items: Vec<_> = items.iter().zip(resolved).map(find).collect::<Result<_>>()?;
        let variable_uses = (kernel_count < items.len()).then_some(uses);
        Ok(Self {
            items,
            module,
            backend_queue: queue.to_owned(),
            other_threads_stream: OnceLock::new(),
            variable_uses,
        })
    }

    /// Returns the queue for work on a variable, or for a launch with no views. That work is ordered with every launch
    /// of these kernels, on any stream.
    fn queue_for_variables(&self) -> Result<Queue<'_>> {
        let (LoadedModule::Cuda(module), OwnedQueue::Cuda(backend_queue)) = (&self.module, &self.backend_queue) else {
            return Ok(self.backend_queue.get());
        };
        let stream = match self.other_threads_stream.get() {
            _ if thread::current().id() == backend_queue.thread => backend_queue,
            // No map or wait looks at this stream, so its failures are returned here.
            Some(other_threads_stream) => other_threads_stream.take_failure().map(|()| other_threads_stream)?,
            // The backend's thread may be recording its stream, or may have queued a lot of work on it.
            None => {
                let stream = backend_queue.fork()?;
                self.other_threads_stream.get_or_init(|| stream)
            }
        };
        if !is_recording() {
            module.order_variable_access(stream)?;
        }
        Ok(Queue::Cuda(stream))
    }

    fn variable<T: Pod>(&mut self, index: usize) -> Result<View<'_, T, ReadWrite, Auto>> {
        let LoadedItem::Variable(variable) = &self.items[index] else { unreachable!("`kernels!` numbers the items") };
        let &(address, bytes) = match (variable.location.get(), &self.module) {
            (Some(location), _) => location,
            (None, LoadedModule::Cpu(module)) => {
                let location = module.variable(&variable.symbol)?;
                variable.location.get_or_init(|| location)
            }
            (None, LoadedModule::Cuda(_)) => unreachable!("a GPU's variables are found when it loads them"),
        };
        self.variable_uses.as_deref().map_or(Ok(()), VariableUses::begin_view)?;
        let queue = self.queue_for_variables()?;
        if let (LoadedModule::Cuda(module), Queue::Cuda(stream)) = (&self.module, queue) {
            module.note_view(stream);
        }
        // SAFETY: the module lives as long as `self`, which is borrowed exclusively. When it is dropped, it waits for
        // its work before it frees the variable. `variable_uses` allows a replay meanwhile only on this thread, and a
        // replay on a GPU is ordered with the view's stream.
        let raw = unsafe { RawView::new(queue, variable, ReadWrite) };
        View::<u8, _, _>::at(raw, address, bytes).reinterpret()
    }

    /// Launches the kernel that is item `index` of the declaration, on the queue of its first view.
    ///
    /// # Safety
    /// The arguments match the declared parameters, each view that the kernel writes is borrowed exclusively, and the
    /// kernel was declared as safe or is sound with these arguments, now and in any replay.
    #[inline(always)]
    pub unsafe fn launch<const N: usize>(&self, index: usize, launch: Launch, arguments: [Argument; N]) -> Result<()> {
        let LoadedItem::Kernel(kernel) = &self.items[index] else { unreachable!("`kernels!` numbers the items") };
        if let Some(uses) = &self.variable_uses {
            uses.end_view();
        }
        // SAFETY: both functions have the same contract as this one.
        unsafe {
            match kernel.launch_quickly(self.backend_queue.get(), launch, &arguments) {
                Some(outcome) => outcome,
                None => self.launch_in_general(kernel, launch, arguments),
            }
        }
    }

    /// # Safety
    /// As for [`launch`](Self::launch).
    #[inline(never)]
    unsafe fn launch_in_general<const N: usize>(
        &self,
        kernel: &Kernel,
        launch: Launch,
        arguments: [Argument; N],
    ) -> Result<()> {
        if let (Some(uses), LoadedModule::Cpu(_)) = (&self.variable_uses, &self.module) {
            CpuQueue::note_variables(uses);
        }
        let lent = arguments.iter().flat_map(Argument::lent_views).map(|lent| lent.view.raw.duplicate());
        let mut views = arguments.iter().filter_map(Argument::raw).chain(lent);
        let Some(first) = views.next() else {
            let queue = self.queue_for_variables()?;
            let _timer = queue.time_step(kernel.name);
            // SAFETY: the queue is on the kernel's device, and the caller guarantees the rest.
            return unsafe { kernel.launch(queue, launch, &arguments) };
        };
        if !first.queue.shares_device_with(self.backend_queue.get()) {
            return Err(Error::DifferentBackends { resource: first.resource() });
        }
        let _timer = first.queue.time_step(kernel.name);
        let has_lists = arguments.iter().any(|argument| matches!(argument.0, ArgumentKind::List(_)));
        if has_lists {
            lists::check_counts(kernel, &arguments)?;
        }
        let mut joined = QueueJoin::new(first.queue);
        views.try_for_each(|raw| joined.add(raw.queue, raw.source))?;
        // SAFETY: the queue is on the kernel's device, every view is on it or joined to it, and the caller guarantees
        // the rest.
        let outcome = unsafe { kernel.launch(first.queue, launch, &arguments) };
        drop(joined);
        if has_lists {
            // SAFETY: these are the kernel's arguments, and the caller has borrowed the written ones exclusively.
            unsafe { lists::clamp_counts(kernel, &arguments, outcome) }
        } else {
            outcome
        }
    }
}
