//! A set of kernels on a backend, and their launches.

use std::sync::{Arc, OnceLock};
use std::{fmt, thread};

use bytemuck::Pod;

use super::Launch;
use super::argument::{Argument, Given};
use super::check::{Match, check};
use super::declaration::{Declaration, Item, Signature};
use super::launcher::{Kernel, load};
use super::sources::decode;
use crate::backend::{Auto, Backend};
use crate::cuda::{Module, Stream, is_recording, nvrtc};
use crate::error::{Error, Result};
use crate::queue::Queue;
use crate::types::access::ReadWrite;
use crate::view::{RawView, Source, View};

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
    address: u64,
    bytes: usize,
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "variable `{}`", self.name)
    }
}

impl Source for Variable {
    fn handle(&self, _: usize) -> Option<u64> {
        Some(self.address)
    }
}

enum Found {
    Kernel(Kernel),
    Variable(Variable),
}

struct OnGpu {
    items: Vec<Found>,
    /// The variables are in it.
    module: Arc<Module>,
    /// The backend's own.
    home: Arc<Stream>,
    away: OnceLock<Arc<Stream>>,
}

impl OnGpu {
    /// The stream for work that no view chooses one for, in order with every launch of the set.
    fn stream_for_variables(&self) -> Result<&Stream> {
        let stream = match self.away.get() {
            _ if thread::current().id() == self.home.thread => &self.home,
            Some(away) => away,
            // The backend's thread may be recording its stream, or have a long queue on it.
            None => self.home.fork().map(|away| self.away.get_or_init(|| away))?,
        };
        if !is_recording() {
            self.module.lend_variables(stream)?;
        }
        Ok(stream)
    }
}

pub struct Loaded {
    names: Vec<&'static str>,
    /// `None` on the CPU, where the kernels are only checked.
    gpu: Option<OnGpu>,
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.names.fmt(f)
    }
}

impl Loaded {
    pub fn check(items: &[Item], ptx: &str) -> Result<()> {
        check(items, ptx).map(drop)
    }

    pub fn from_ptx(items: &[Item], backend: &impl Backend, ptx: &str) -> Result<Self> {
        let matches = check(items, ptx)?;
        Self::new(items, backend.state().owned_queue.stream(), |stream| load(items, stream, ptx, matches))
    }

    pub fn from_source<K: KernelSet>(backend: &impl Backend, source: &str) -> Result<Self> {
        let source = nvrtc::File { name: "source.cu".into(), text: decode(source.as_bytes()) };
        Self::compile::<K>(backend.state().owned_queue.stream(), &[source], Vec::new())
    }

    /// The first file is the source, and the others are headers.
    pub(super) fn compile<K: KernelSet>(
        stream: Option<&Arc<Stream>>,
        files: &[nvrtc::File],
        mut flags: Vec<String>,
    ) -> Result<Self> {
        flags.extend(K::IS_CHECKED.then(|| "-DCUGL_CHECKED=".into()));
        let (items, compiled) = (K::declaration(), nvrtc::compile(files, &flags, stream.map(|stream| &**stream))?);
        let matches = check(&items, &compiled.ptx)?;
        Self::new(&items, stream, |stream| Ok((Module::from_compiled(stream, &compiled)?, matches)))
    }

    fn new(
        items: &[Item],
        stream: Option<&Arc<Stream>>,
        load: impl FnOnce(&Stream) -> Result<(Arc<Module>, Vec<Match>)>,
    ) -> Result<Self> {
        let names = items.iter().map(|item| item.name).collect();
        let Some(stream) = stream else { return Ok(Self { names, gpu: None }) };
        let (module, matches) = load(stream)?;
        let find = |(item, found): (&Item, Match)| match item.signature {
            Signature::Kernel(_) => Kernel::new(&module, item.name, found).map(Found::Kernel),
            Signature::Variable { .. } => {
                let (address, bytes) = module.variable(&found.symbol)?;
                Ok(Found::Variable(Variable { name: item.name, address, bytes }))
            }
        };
        let items = items.iter().zip(matches).map(find).collect::<Result<_>>()?;
        Ok(Self { names, gpu: Some(OnGpu { items, module, home: stream.clone(), away: OnceLock::new() }) })
    }

    #[inline]
    fn item(&self, index: usize) -> Result<(&Found, &OnGpu)> {
        self.gpu.as_ref().map(|gpu| (&gpu.items[index], gpu)).ok_or_else(|| self.on_cpu(index))
    }

    #[cold]
    fn on_cpu(&self, index: usize) -> Error {
        let problem = format!("`{}` was loaded on a backend that runs on the CPU", self.names[index]);
        Error::NeedsGpu {
            problem,
            remedy: "use it only if `backend.cuda()` is some, or where `cugl::native` gives `Cuda`",
        }
    }

    pub fn variable<T: Pod>(&mut self, index: usize) -> Result<View<'_, T, ReadWrite, Auto>> {
        let (Found::Variable(variable), gpu) = self.item(index)? else { unreachable!("`kernels!` numbers the items") };
        let stream = gpu.stream_for_variables()?;
        // SAFETY: the module lives as long as `self`, which is borrowed exclusively, and waits for its work when dropped.
        let raw = unsafe { RawView::new(Queue::Cuda(stream), variable, ReadWrite) };
        View::<u8, _, _>::at(raw, variable.address, variable.bytes).reinterpret()
    }

    /// # Safety
    /// The arguments are those that the item declares, with views that it writes borrowed exclusively. The kernel is
    /// sound with them.
    // In the method that `kernels!` makes, the kind of each argument and the launch's shape are constants, so most of the
    // checks fold away. What is rare stays out of line, as the driver's call leaves little else in the processor's caches.
    #[inline(always)]
    pub unsafe fn launch<const N: usize>(&self, index: usize, launch: Launch, arguments: [Argument; N]) -> Result<()> {
        let (Found::Kernel(kernel), gpu) = self.item(index)? else { unreachable!("`kernels!` numbers the items") };
        let stream = stream_of(&arguments, &gpu.home)?.map_or_else(|| gpu.stream_for_variables(), Ok)?;
        // SAFETY: the views are on this stream, and the caller vouches for the rest.
        unsafe { kernel.launch(stream, launch, &arguments) }
    }
}

/// The stream that all the views are on, which must be of the kernel's backend.
#[inline(always)]
fn stream_of<'a>(arguments: &[Argument<'a>], home: &Stream) -> Result<Option<&'a Stream>> {
    let mut chosen = None;
    for argument in arguments {
        if let Given::View(view) = &argument.0 {
            let stream = view.raw().queue.stream().filter(|stream| stream.is_related_to(home));
            if !stream.is_some_and(|stream| std::ptr::eq(stream, *chosen.get_or_insert(stream))) {
                return Err(Error::DifferentBackends { resource: view.raw().resource() });
            }
        }
    }
    Ok(chosen)
}
