//! Types that own a driver handle, and destroy it when they are dropped.

use std::ffi::c_uint;
use std::time::Duration;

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
    /// A `CUstream`. It may be dropped while it has work queued.
    RawStream by cuStreamDestroy_v2;
    /// A `CUevent`. It may be dropped while a stream waits for it. It counts as complete until it is first recorded.
    Event by cuEventDestroy_v2;
    /// A `CUmodule`. None of its kernels may be queued when it is dropped.
    RawModule by cuModuleUnload;
    /// A `CUgraph`.
    Graph by cuGraphDestroy;
    /// A `CUgraphExec`. It may be dropped while it runs.
    GraphExec by cuGraphExecDestroy;
}

impl RawStream {
    /// Creates a stream in the current context.
    pub(super) fn new(flags: c_uint) -> Result<Self> {
        // SAFETY: `cuStreamCreate` writes a new stream handle.
        unsafe { Self::create(|stream| sys::cuStreamCreate(stream, flags)) }
    }
}

impl Event {
    /// Creates an event in the current context.
    pub(super) fn new(flags: c_uint) -> Result<Self> {
        // SAFETY: `cuEventCreate` writes a new event handle.
        unsafe { Self::create(|event| sys::cuEventCreate(event, flags)) }
    }

    /// Returns the time between two timing events that have been reached. Their context must be current.
    pub fn time_since(&self, start: &Self) -> Result<Duration> {
        // SAFETY: both events are live, and the pointer is an out-parameter.
        let milliseconds = out(|time| unsafe { sys::cuEventElapsedTime(time, start.0, self.0) })?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default())
    }
}
