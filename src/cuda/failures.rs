//! Brings the failures that guarded kernels report back to the host, as errors.
//!
//! Each stream has a *failure record* in device memory, and a flag in mapped host memory. A failing thread writes both.
//! The host looks only at the flag, so it neither copies nor waits until there is an error.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use cugl_ptx::SourceLine;
use cugl_ptx::guard::{ArgumentName, Failure, Guarded, Record, Report, token};

use super::Stream;
use super::memory::{DeviceStore, page_locked};
use super::sys;
use crate::error::{Error, Result};
use crate::host::HostMemory;
use crate::types::object::Storage;

/// A kernel of a module, with what is needed to describe its failures.
pub(crate) struct KernelSource {
    /// What messages call the kernel.
    pub name: &'static str,
    pub symbol: String,
    pub guarded: Option<Guarded>,
    pub arguments: Vec<ArgumentName<'static>>,
}

/// The kernels of a module. A stream keeps them for as long as one of their failures could be pending.
pub(super) struct Sources {
    /// The original PTX, or nothing if no kernel can report a failure.
    ptx: String,
    pub kernels: Vec<KernelSource>,
    /// The kernels have consecutive numbers, from this one on.
    first_number: u32,
    /// It becomes false once the module has been dropped, and its work has run.
    pub is_loaded: AtomicBool,
}

impl Sources {
    pub fn new(ptx: String, kernels: Vec<KernelSource>) -> Self {
        static NEXT_NUMBER: AtomicU32 = AtomicU32::new(0);
        let first_number = NEXT_NUMBER.fetch_add(kernels.len() as u32, Relaxed);
        Self { ptx, kernels, first_number, is_loaded: true.into() }
    }

    pub fn token(&self, kernel: usize) -> u64 {
        token(self.first_number.wrapping_add(kernel as u32))
    }

    /// Returns the error for a failure of the kernel with this index.
    pub fn error(&self, kernel: usize, failure: &Failure) -> Error {
        let KernelSource { name, guarded, arguments, .. } = &self.kernels[kernel];
        let Report { line: SourceLine { file, line }, problem, address } =
            failure.describe(&self.ptx, guarded.as_ref(), arguments);
        let Failure { block, thread, .. } = *failure;
        let kernel = (*name).into();
        match address {
            Some(address) => Error::InvalidAccess { kernel, block, thread, file, line, address, problem },
            None => Error::KernelTrap { kernel, block, thread, file, line, problem },
        }
    }
}

struct FailureRecord {
    /// The address of `_record`, which each launch reads.
    address: u64,
    _record: DeviceStore,
    flag: HostMemory,
}

impl FailureRecord {
    fn flag(&self) -> &AtomicU32 {
        // SAFETY: the memory is aligned and four bytes long, and every access to it is of the whole word.
        unsafe { AtomicU32::from_ptr(self.flag.as_ptr().cast()) }
    }
}

#[derive(Default)]
pub(super) struct Failures {
    record: OnceLock<FailureRecord>,
    /// The kernels that have been launched on the stream.
    launched: Mutex<Vec<Arc<Sources>>>,
}

impl Failures {
    fn launched(&self) -> MutexGuard<'_, Vec<Arc<Sources>>> {
        self.launched.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_pending(&self) -> bool {
        self.record.get().is_some_and(|record| record.flag().load(Relaxed) != 0)
    }

    /// Notes that a module's kernels are about to be launched on the stream.
    pub fn watch(&self, sources: &Arc<Sources>) {
        let mut launched = self.launched();
        // A module waits for its work when it is dropped, so a failure of its kernels has set the flag by then.
        launched.retain(|known| known.is_loaded.load(Acquire) || self.is_pending());
        if !launched.iter().any(|known| Arc::ptr_eq(known, sources)) {
            launched.push(sources.clone());
        }
    }
}

impl Stream {
    /// Returns the address of the stream's failure record, which is created on first use.
    #[inline]
    pub(crate) fn failure_record(&self) -> Result<u64> {
        match self.failures.record.get() {
            Some(record) => Ok(record.address),
            None => self.create_failure_record(),
        }
    }

    #[cold]
    fn create_failure_record(&self) -> Result<u64> {
        let stream = self.bound()?;
        if !self.is_recorded() {
            self.check_uncaptured("launch a guarded kernel on this stream for the first time")?;
        }
        let store = DeviceStore::new(self, &Storage::Buffer { bytes: size_of::<Record>() })?;
        let record = FailureRecord { address: store.handles()[0], _record: store, flag: page_locked(self, 4)? };
        let mut empty = Record::default();
        empty[0] = record.flag.as_ptr().expose_provenance() as u64;
        // SAFETY: both ends are a whole record. The driver has read pageable memory by the time that the call returns.
        unsafe {
            sys::cuMemcpyHtoDAsync_v2(record.address, empty.as_ptr().expose_provenance(), size_of::<Record>(), stream)
        }?;
        // If another thread's record is the one that is kept, this one is freed only after its copy.
        // SAFETY: the stream is live.
        unsafe { sys::cuStreamSynchronize(stream) }?;
        Ok(self.failures.record.get_or_init(|| record).address)
    }

    /// Empties a failure record, in the order of the stream's work. The context must be current.
    ///
    /// # Safety
    /// `address` is that of a record.
    pub(super) unsafe fn clear_failure(&self, address: u64) -> Result<()> {
        // SAFETY: this is the record without its first word, which has the address of the flag.
        unsafe { sys::cuMemsetD8Async(address + 8, 0, size_of::<Record>() - 8, *self.handle()) }
    }

    /// Waits for the stream, and returns the contents of a failure record, which it empties.
    ///
    /// # Safety
    /// `address` is that of a record.
    pub(super) unsafe fn read_failure(&self, address: u64) -> Result<Option<Failure>> {
        let stream = self.bound()?;
        let mut record = Record::default();
        let to = record.as_mut_ptr().expose_provenance();
        // SAFETY: both ends are a whole record, and the stream is synchronised before `record` is used, even if a call
        // fails.
        unsafe {
            let copied = sys::cuMemcpyDtoHAsync_v2(to, address, size_of::<Record>(), stream);
            let cleared = copied.and_then(|()| self.clear_failure(address));
            let synchronized = sys::cuStreamSynchronize(stream);
            cleared?;
            synchronized?;
        }
        Ok(Failure::read(&record))
    }

    /// Returns and clears the failure of a guarded kernel, if one has been reported. Only then does it wait, so that the
    /// record is complete and no later work is cut short by it.
    #[inline]
    pub(crate) fn take_failure(&self) -> Result<()> {
        if self.failures.is_pending() { self.take_pending_failure() } else { Ok(()) }
    }

    #[cold]
    fn take_pending_failure(&self) -> Result<()> {
        self.bind()?;
        let launched = self.failures.launched();
        // While the stream cannot be waited for, the failure stays pending.
        let (Some(record), Ok(())) = (self.failures.record.get(), self.check_uncaptured("")) else { return Ok(()) };
        // Threads that are still running may set the flag again, so it is cleared once they have finished.
        self.synchronize()?;
        record.flag().store(0, Relaxed);
        // SAFETY: this is the stream's record.
        let failure = unsafe { self.read_failure(record.address) }.inspect_err(|_| record.flag().store(1, Relaxed))?;
        let error = failure.and_then(|failure| {
            let mut kernels =
                launched.iter().flat_map(|sources| (0..sources.kernels.len()).map(move |it| (sources, it)));
            let (sources, kernel) = kernels.find(|(sources, kernel)| sources.token(*kernel) == failure.token)?;
            Some(sources.error(kernel, &failure))
        });
        error.map_or(Ok(()), Err)
    }
}
