//! Loaded modules, and their variables.

use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};

use super::Stream;
use super::device::{ContextRestorer, PrimaryContext};
use super::globals::Globals;
use super::handles::RawModule;
use super::nvrtc::Compiled;
use super::sys::{self, Handle, out};
use crate::error::{Error, Result};
use crate::types::launch::INDEX_ERROR;

pub(crate) struct CudaModule {
    raw: ManuallyDrop<RawModule>,
    pub(super) context: PrimaryContext,
    /// The address of `cugl_index_error` in a checked build. Its lock is held from a launch until that has been read.
    pub(super) index_error: Option<Mutex<u64>>,
    pub(super) globals: Globals,
}

fn c_string(symbol: &str) -> CString {
    CString::new(symbol).unwrap_or_default()
}

impl CudaModule {
    fn new(context: PrimaryContext, raw: RawModule, ptx: &str) -> Result<Arc<Self>> {
        let mut module = Self { raw: ManuallyDrop::new(raw), context, index_error: None, globals: Globals::default() };
        if ptx.lines().any(|line| {
            line.contains(".global") && line.contains(&format!(" {INDEX_ERROR}[")) && !line.starts_with("//")
        }) {
            module.index_error = Some(Mutex::new(module.variable(INDEX_ERROR)?.0));
        }
        Ok(Arc::new(module))
    }

    /// Also gives the fallback, if that is what was loaded.
    pub fn from_ptx(stream: &Stream, ptx: &str) -> Result<(Arc<Self>, Option<String>)> {
        let (raw, fallback) = stream.load_ptx(ptx)?;
        Ok((Self::new(stream.context, raw, fallback.as_deref().unwrap_or(ptx))?, fallback))
    }

    pub fn from_compiled(stream: &Stream, Compiled { ptx, cubin }: &Compiled) -> Result<Arc<Self>> {
        let Some(cubin) = cubin else { return Ok(Self::from_ptx(stream, ptx)?.0) };
        stream.bind()?;
        // SAFETY: the image is whole, from NVRTC, and the call makes a module.
        let raw = unsafe { RawModule::create(|module| sys::cuModuleLoadData(module, cubin.as_ptr())) }?;
        Self::new(stream.context, raw, ptx)
    }

    /// The context is bound.
    pub(super) fn function(&self, symbol: &str) -> Result<Handle> {
        let symbol = c_string(symbol);
        // SAFETY: the module is live, and the name a C string.
        out(|handle| unsafe { sys::cuModuleGetFunction(handle, *self.raw.handle(), symbol.as_ptr()) })
    }

    /// Puts what `stream` queues next after all the module's launches so far, and before all later ones.
    pub fn lend_variables(&self, stream: &Stream) -> Result<()> {
        self.globals.before_access(stream)
    }

    /// Its address and size. The context is bound.
    pub fn variable(&self, symbol: &str) -> Result<(u64, usize)> {
        let symbol = c_string(symbol);
        // SAFETY: as above, and the other pointers are out-parameters.
        out(|(address, bytes)| unsafe {
            sys::cuModuleGetGlobal_v2(address, bytes, *self.raw.handle(), symbol.as_ptr())
        })
    }
}

impl Drop for CudaModule {
    fn drop(&mut self) {
        let _context = ContextRestorer::new();
        self.context.bind_for_release();
        match self.globals.wait() {
            Err(error @ Error::Capturing { .. }) => error.log("unloading kernels, which therefore stay loaded"),
            // SAFETY: that work has run or failed for good, and the handle is not used again.
            _ => unsafe { ManuallyDrop::drop(&mut self.raw) },
        }
    }
}
