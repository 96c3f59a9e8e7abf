//! Checks cugl's own GL calls for errors, without consuming the errors that the app has yet to read.
//!
//! `glGetError` clears the flag that it returns. So cugl takes the app's flags before its own calls, and afterwards
//! sets each of them again with a call that is certain to raise that error.

use super::{CurrentContext, sys};
use crate::error::{Error, Result};

/// A bound on calls to `glGetError`. OpenGL has one flag for each kind of error, but a lost context reports errors for
/// ever.
const MAX_FLAGS: usize = 8;

impl CurrentContext<'_> {
    /// Clears the error flags. Returns the codes that were set, padded with `GL_NO_ERROR`.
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

    /// Sets the flag for `code` again, with a call that fails and so has no other effect.
    fn raise_error(self, code: u32) {
        let can_underflow = || self.features.debug_output && self.get_integer(sys::DEBUG_GROUP_STACK_DEPTH) == 1;
        // SAFETY: the context is current, and each call is refused before it touches anything.
        self.without_debug_output(|| unsafe {
            match code {
                sys::INVALID_ENUM => self.api.Enable(sys::NONE),
                sys::INVALID_VALUE => self.api.Scissor(0, 0, -1, -1),
                sys::INVALID_OPERATION => self.api.BindVertexArray(u32::MAX),
                sys::INVALID_FRAMEBUFFER_OPERATION => {
                    self.with_new_framebuffer(|_| self.api.Clear(sys::COLOR_BUFFER_BIT))
                }
                sys::STACK_UNDERFLOW if can_underflow() => self.api.PopDebugGroup(),
                sys::STACK_UNDERFLOW
                    if self.is_compatibility.get() && self.get_integer(sys::ATTRIB_STACK_DEPTH) == 0 =>
                {
                    self.api.PopAttrib();
                }
                sys::STACK_OVERFLOW if self.features.debug_output => self.overflow_debug_groups(),
                // No harmless call is sure to run out of memory.
                _ => log::warn!("an OpenGL call from before cugl's left error {code:#06x}, which is now cleared"),
            }
        });
    }

    /// Raises `GL_STACK_OVERFLOW` by pushing debug groups until one is refused, and then pops those that were pushed.
    fn overflow_debug_groups(self) {
        let depth = self.get_integer(sys::DEBUG_GROUP_STACK_DEPTH);
        // SAFETY: the context is current and has the functions, and the name is a C string.
        unsafe {
            for _ in depth..=self.get_integer(sys::MAX_DEBUG_GROUP_STACK_DEPTH) {
                self.api.PushDebugGroup(sys::DEBUG_SOURCE_THIRD_PARTY, 0, -1, c"cugl".as_ptr());
            }
            for _ in depth..self.get_integer(sys::DEBUG_GROUP_STACK_DEPTH) {
                self.api.PopDebugGroup();
            }
        }
    }

    /// Runs `work` with debug output disabled, so that its errors do not reach the app's debug callback.
    pub(super) fn without_debug_output<T>(self, work: impl FnOnce() -> T) -> T {
        if self.features.debug_output { self.with_capabilities([(sys::DEBUG_OUTPUT, false)], work) } else { work() }
    }

    /// Runs `work`, and returns any OpenGL error that it raises as an [`Error`].
    ///
    /// `action` completes the message "OpenGL could not ...". `bytes` is the size to report if memory runs out.
    pub fn checked<T>(self, action: &'static str, bytes: usize, work: impl FnOnce() -> T) -> Result<T> {
        let earlier = self.take_errors();
        let value = work();
        let ours = self.take_errors();
        for code in earlier.into_iter().take_while(|&code| code != sys::NO_ERROR) {
            self.raise_error(code);
        }
        match ours.into_iter().max().unwrap_or_default() {
            sys::NO_ERROR => Ok(value),
            sys::OUT_OF_MEMORY => Err(Error::OutOfMemory { memory: "OpenGL", bytes }),
            code => Err(Error::Gl { action, code }),
        }
    }

    /// Runs `work`, which OpenGL may well refuse, and hides its errors from the app. Returns true if `work` returned
    /// true and raised no error.
    pub(super) fn attempt(self, work: impl FnOnce() -> bool) -> bool {
        matches!(self.without_debug_output(|| self.checked("", 0, work)), Ok(true))
    }
}
