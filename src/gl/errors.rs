//! Reads OpenGL's errors for cugl's own calls, and leaves the app's for the app.

use super::{CurrentContext, sys};
use crate::error::{Error, Result};

/// OpenGL has at most one flag for each kind of error, but a lost context reports for ever.
const MAX_FLAGS: usize = 8;

impl CurrentContext<'_> {
    /// Clears the error flags, and gives those that were set followed by zeroes.
    fn take_errors(self) -> [u32; MAX_FLAGS] {
        let mut codes = [sys::NO_ERROR; MAX_FLAGS];
        for code in &mut codes {
            // SAFETY: the context is current.
            *code = unsafe { self.api.GetError() };
            if *code == sys::NO_ERROR {
                break;
            }
        }
        codes
    }

    /// Sets an error flag again, with a call that fails and so does nothing else.
    fn raise(self, code: u32) {
        let can_underflow = || self.features.debug_output && self.integer(sys::DEBUG_GROUP_STACK_DEPTH) == 1;
        // SAFETY: the context is current, and each call is refused before it touches anything.
        self.muted(|| unsafe {
            match code {
                sys::INVALID_ENUM => self.api.Enable(sys::NONE),
                sys::INVALID_VALUE => self.api.Scissor(0, 0, -1, -1),
                sys::INVALID_OPERATION => self.api.BindVertexArray(u32::MAX),
                sys::INVALID_FRAMEBUFFER_OPERATION => {
                    self.with_new_framebuffer(|_| self.api.Clear(sys::COLOR_BUFFER_BIT))
                }
                sys::STACK_UNDERFLOW if can_underflow() => self.api.PopDebugGroup(),
                sys::STACK_UNDERFLOW if self.is_compatibility.get() && self.integer(sys::ATTRIB_STACK_DEPTH) == 0 => {
                    self.api.PopAttrib();
                }
                sys::STACK_OVERFLOW if self.features.debug_output => self.overflow_debug_groups(),
                // No harmless call is sure to run out of memory.
                _ => log::warn!("an OpenGL call from before cugl's left error {code:#06x}, which is now cleared"),
            }
        });
    }

    /// Pushes debug groups until one is refused, and pops the others again.
    fn overflow_debug_groups(self) {
        let depth = self.integer(sys::DEBUG_GROUP_STACK_DEPTH);
        // SAFETY: the context is current and has the functions, and the name is a C string.
        unsafe {
            for _ in depth..=self.integer(sys::MAX_DEBUG_GROUP_STACK_DEPTH) {
                self.api.PushDebugGroup(sys::DEBUG_SOURCE_THIRD_PARTY, 0, -1, c"cugl".as_ptr());
            }
            for _ in depth..self.integer(sys::DEBUG_GROUP_STACK_DEPTH) {
                self.api.PopDebugGroup();
            }
        }
    }

    /// Runs `work` without telling the app's debug callback of its errors.
    pub(super) fn muted<T>(self, work: impl FnOnce() -> T) -> T {
        if self.features.debug_output { self.switched([(sys::DEBUG_OUTPUT, false)], work) } else { work() }
    }

    /// Runs `work`, which needs `bytes` of memory, and turns an OpenGL error that it raises into ours.
    pub fn checked<T>(self, action: &'static str, bytes: usize, work: impl FnOnce() -> T) -> Result<T> {
        let earlier = self.take_errors();
        let value = work();
        let ours = self.take_errors();
        earlier.into_iter().take_while(|&code| code != sys::NO_ERROR).for_each(|code| self.raise(code));
        match ours.into_iter().max().unwrap_or_default() {
            sys::NO_ERROR => Ok(value),
            sys::OUT_OF_MEMORY => Err(Error::OutOfMemory { memory: "OpenGL", bytes }),
            code => Err(Error::Gl { action, code }),
        }
    }

    /// Tries something that OpenGL may well refuse. It worked if `work` says so and raises no error.
    pub(super) fn attempt(self, work: impl FnOnce() -> bool) -> bool {
        matches!(self.muted(|| self.checked("", 0, work)), Ok(true))
    }
}
