//! Owners of the driver's handles, which destroy them when dropped.

use std::ffi::c_uint;

use super::sys::{self, Handle, out};
use crate::error::Result;

macro_rules! owned {
    ($($(#[$doc:meta])* $name:ident by $destroy:ident;)+) => {$(
        $(#[$doc])*
        pub(crate) struct $name(Handle);

        impl $name {
            /// # Safety
            /// `create` writes a new handle of this kind to its argument, or fails.
            pub(super) unsafe fn create(create: impl FnOnce(&mut Handle) -> Result<()>) -> Result<Self> {
                out(create).map(Self)
            }

            pub fn handle(&self) -> &Handle {
                &self.0
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: the handle is live, and this is its only owner.
                if let Err(error) = unsafe { sys::$destroy(self.0) } {
                    error.log(concat!("calling ", stringify!($destroy)));
                }
            }
        }
    )+};
}

owned! {
    /// It may be dropped with work queued.
    RawStream by cuStreamDestroy_v2;
    /// It may be dropped while it is waited for. One that was never recorded counts as reached.
    Event by cuEventDestroy_v2;
    /// None of its kernels may be queued when it is dropped.
    RawModule by cuModuleUnload;
    Graph by cuGraphDestroy;
    /// It may be dropped while it runs.
    GraphExec by cuGraphExecDestroy;
}

impl RawStream {
    /// A stream in the current context.
    pub(super) fn new(flags: c_uint) -> Result<Self> {
        // SAFETY: the call makes a stream.
        unsafe { Self::create(|stream| sys::cuStreamCreate(stream, flags)) }
    }
}

impl Event {
    /// An event in the current context.
    pub(super) fn new(flags: c_uint) -> Result<Self> {
        // SAFETY: the call makes an event.
        unsafe { Self::create(|event| sys::cuEventCreate(event, flags)) }
    }
}
