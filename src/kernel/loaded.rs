//! A set of kernels on a backend, and their launches.

use std::sync::{Arc, OnceLock};
use std::{fmt, thread};

use bytemuck::Pod;

use super::Launch;
use super::argument::{Argument, Given};
use super::check::{Match, check};
use super::declaration::{Declaration, Item, Signature};
use super::launcher::{Kernel, Module};
use super::lists;
use super::sources::decode;
use crate::backend::Auto;
use crate::backend_trait::Backend;
use crate::cuda::{Stream, is_recording, nvrtc};
use crate::error::{Error, Result};
use crate::queue::{OwnedQueue, Queue, QueueJoin};
use crate::types::access::ReadWrite;
use crate::view::{RawView, Source, View};
use crate::{cpu, cuda};

/// A struct that [`kernels!`](crate::kernels!) made.
pub trait KernelSet: Sized {
    /// Whether the crate that declares it has debug assertions.
    #[doc(hidden)]
    const IS_CHECKED: bool;

    #[doc(hidden)]
    fn declaration() -> Declaration;

    #[doc(hidden)]
    fn from_loaded(loaded: Loaded) -> Self;
}

struct Variable {
    name: &'static str,
    symbol: String,
    /// Its address and size. The CPU makes its variables when they are first used.
    place: OnceLock<(u64, usize)>,
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "variable `{}`", self.name)
    }
}

impl Source for Variable {
    fn handle(&self, _: usize) -> Option<u64> {
        self.place.get().map(|&(address, _)| address)
    }
}

enum Found {
    Kernel(Kernel),
    Variable(Variable),
}

pub struct Loaded {
    items: Vec<Found>,
    /// The variables are in it.
    module: Module,
    /// The backend's own.
    home: OwnedQueue,
    away: OnceLock<Arc<Stream>>,
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |item: &Found| match item {
            Found::Kernel(Kernel { name, .. }) | Found::Variable(Variable { name, .. }) => *name,
        };
        f.debug_list().entries(self.items.iter().map(name)).finish()
    }
}

impl Loaded {
    pub fn check(items: &[Item], ptx: &str) -> Result<()> {
        check(items, ptx).map(drop)
    }

    pub fn from_ptx<K: KernelSet>(backend: &impl Backend, ptx: &str) -> Result<K> {
        let (queue, items) = (backend.state().queue(), &K::declaration());
        Self::new(items, queue, Module::load(items, queue, ptx, check(items, ptx)?)?).map(K::from_loaded)
    }

    pub fn from_source<K: KernelSet>(backend: &impl Backend, source: &str) -> Result<Self> {
        let source = nvrtc::File { name: "source.cu".into(), text: decode(source.as_bytes()) };
        Self::compile::<K>(backend.state().queue(), &[source], Vec::new())
    }

    /// The first file is the source, and the others are headers.
    pub(super) fn compile<K: KernelSet>(
        queue: Queue<'_>,
        files: &[nvrtc::File],
        mut flags: Vec<String>,
    ) -> Result<Self> {
        flags.extend(K::IS_CHECKED.then(|| "-DCUGL_CHECKED=".into()));
        let (items, compiled) = (K::declaration(), nvrtc::compile(files, &flags, queue.stream())?);
        let matches = check(&items, &compiled.ptx)?;
        let module = match queue {
            Queue::Cpu(_) => Module::Cpu(cpu::CpuModule::new(&compiled.ptx)),
            Queue::Cuda(stream) => Module::Cuda(cuda::CudaModule::from_compiled(stream, &compiled)?),
        };
        Self::new(&items, queue, (module, matches))
    }

    fn new(items: &[Item], queue: Queue<'_>, (module, matches): (Module, Vec<Match>)) -> Result<Self> {
        let find = |(item, found): (&Item, Match)| match (&item.signature, &module) {
            (Signature::Kernel(_), _) => Kernel::new(&module, item.name, found).map(Found::Kernel),
            (_, Module::Cpu(_)) => {
                Ok(Found::Variable(Variable { name: item.name, symbol: found.symbol, place: OnceLock::new() }))
            }
            (_, Module::Cuda(module)) => {
                let place = module.variable(&found.symbol)?.into();
                Ok(Found::Variable(Variable { name: item.name, symbol: found.symbol, place }))
            }
        };
        let items = items.iter().zip(matches).map(find).collect::<Result<_>>()?;
        Ok(Self { items, module, home: queue.to_owned(), away: OnceLock::new() })
    }

    /// The queue for work that no view chooses one for, in order with every launch of the set.
    fn queue_for_variables(&self) -> Result<Queue<'_>> {
        let (Module::Cuda(module), OwnedQueue::Cuda(home)) = (&self.module, &self.home) else {
            return Ok(self.home.get());
        };
        let stream = match self.away.get() {
            _ if thread::current().id() == home.thread => home,
            Some(away) => away,
            // The backend's thread may be recording its stream, or have a long queue on it.
            None => home.fork().map(|away| self.away.get_or_init(|| away))?,
        };
        if !is_recording() {
            module.lend_variables(stream)?;
        }
        Ok(Queue::Cuda(stream))
    }

    pub fn variable<T: Pod>(&mut self, index: usize) -> Result<View<'_, T, ReadWrite, Auto>> {
        let Found::Variable(variable) = &self.items[index] else { unreachable!("`kernels!` numbers the items") };
        let &(address, bytes) = match (variable.place.get(), &self.module) {
            (Some(place), _) => place,
            (None, Module::Cpu(module)) => {
                module.variable(&variable.symbol).map(|place| variable.place.get_or_init(|| place))?
            }
            (None, Module::Cuda(_)) => unreachable!("a GPU's variables are found when it loads them"),
        };
        // SAFETY: the module lives as long as `self`, which is borrowed exclusively, and waits for its work when dropped.
        let raw = unsafe { RawView::new(self.queue_for_variables()?, variable, ReadWrite) };
        View::<u8, _, _>::at(raw, address, bytes).reinterpret()
    }

    /// # Safety
    /// The arguments are those that the item declares, with views that it writes borrowed exclusively. The kernel is
    /// sound with them.
    // In the method that `kernels!` makes, the kind of each argument and the launch's shape are constants, so most of the
    // checks fold away. What is rare stays out of line, as the driver's call leaves little else in the processor's caches.
    #[inline(always)]
    pub unsafe fn launch<const N: usize>(&self, index: usize, launch: Launch, arguments: [Argument; N]) -> Result<()> {
        let Found::Kernel(kernel) = &self.items[index] else { unreachable!("`kernels!` numbers the items") };
        let mut raws = arguments.iter().filter_map(Argument::raw);
        let Some(first) = raws.next() else {
            // SAFETY: the caller vouches for the launch.
            return unsafe { kernel.launch(self.queue_for_variables()?, launch, &arguments) };
        };
        if !first.queue.shares_device_with(self.home.get()) {
            return Err(Error::DifferentBackends { resource: first.resource() });
        }
        let has_lists = arguments.iter().any(|argument| matches!(argument.0, Given::List(_)));
        if has_lists {
            lists::check_counts(kernel, &arguments)?;
        }
        let mut joined = QueueJoin::new(first.queue);
        raws.try_for_each(|raw| joined.add(raw.queue, raw.source))?;
        // SAFETY: the views are on this queue or on joined ones, and the caller vouches for the rest.
        let outcome = unsafe { kernel.launch(first.queue, launch, &arguments) };
        drop(joined);
        match has_lists {
            // SAFETY: likewise.
            true => unsafe { lists::clamp_counts(kernel, &arguments, outcome) },
            false => outcome,
        }
    }
}
