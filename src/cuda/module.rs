//! Loads CUDA modules, and looks up their kernels and variables.

use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};

use super::Stream;
use super::device::{ContextRestorer, PrimaryContext};
use super::handles::RawModule;
use super::nvrtc::Compiled;
use super::sys::{self, Handle, out};
use super::variable_ordering::VariableOrdering;
use crate::error::{Error, Result};
use crate::types::launch::INDEX_ERROR;

pub(crate) struct CudaModule {
    raw: ManuallyDrop<RawModule>,
    pub(super) context: PrimaryContext,
    /// The address of `cugl_index_error`, if the kernels were built with index checks. The lock is held from a launch
    /// until the variable has been read back.
    pub(super) index_error: Option<Mutex<u64>>,
    pub(super) variable_ordering: VariableOrdering,
}

fn c_string(symbol: &str) -> CString {
    CString::new(symbol).unwrap_or_default()
}

impl CudaModule {
    fn new(context: PrimaryContext, raw: RawModule, ptx: &str) -> Result<Arc<Self>> {
        let mut module = Self {
            raw: ManuallyDrop::new(raw),
            context,
            index_error: None,
            variable_ordering: VariableOrdering::default(),
        };
        let declares_index_error = |line: &str| {
            line.contains(".global") && line.contains(&format!(" {INDEX_ERROR}[")) && !line.starts_with("//")
        };
        if ptx.lines().any(declares_index_error) {
            module.index_error = Some(Mutex::new(module.variable(INDEX_ERROR)?.0));
        }
        Ok(Arc::new(module))
    }

    /// Loads PTX. If the fallback PTX that is embedded in it was loaded instead, this also returns the fallback's text.
    pub fn from_ptx(stream: &Stream, ptx: &str) -> Result<(Arc<Self>, Option<String>)> {
        let (raw, fallback) = stream.load_ptx(ptx)?;
        Ok((Self::new(stream.context, raw, fallback.as_deref().unwrap_or(ptx))?, fallback))
    }

    pub fn from_compiled(stream: &Stream, Compiled { ptx, cubin }: &Compiled) -> Result<Arc<Self>> {
        let Some(cubin) = cubin else { return Ok(Self::from_ptx(stream, ptx)?.0) };
        stream.bind()?;
        // SAFETY: the image is a complete cubin from NVRTC, and the call writes a new module handle.
        let raw = unsafe { RawModule::create(|module| sys::cuModuleLoadData(module, cubin.as_ptr())) }?;
        Self::new(stream.context, raw, ptx)
    }

    /// The context must be current.
    pub(super) fn function(&self, symbol: &str) -> Result<Handle> {
        let symbol = c_string(symbol);
        // SAFETY: the module is live, and the name a C string.
        out(|handle| unsafe { sys::cuModuleGetFunction(handle, *self.raw.handle(), symbol.as_ptr()) })
    }

    /// Prepares for an access to the variables: orders the next work on `stream` after all the module's launches so
    /// far, and before all later ones.
    pub fn order_variable_access(&self, stream: &Stream) -> Result<()> {
        self.variable_ordering.before_access(stream)
    }

    /// Returns a variable's address and size. The context must be current.
    pub fn variable(&self, symbol: &str) -> Result<(u64, usize)> {
        let symbol = c_string(symbol);
        // SAFETY: the module is live, the name is a C string, and the other pointers are out-parameters.
        out(|(address, bytes)| unsafe {
            sys::cuModuleGetGlobal_v2(address, bytes, *self.raw.handle(), symbol.as_ptr())
        })
    }
}

impl Drop for CudaModule {
    fn drop(&mut self) {
        let _context = ContextRestorer::new();
        self.context.bind_for_release();
        match self.variable_ordering.wait() {
            Err(error @ Error::Capturing { .. }) => error.log("unloading kernels, which therefore stay loaded"),
            // SAFETY: the module's work has run or has failed permanently, and the handle is not used again.
            _ => unsafe { ManuallyDrop::drop(&mut self.raw) },
        }
    }
}
