//! A window that is never shown, for WGL to make a context on.
//!
//! The window has a thread of its own to handle its messages. A program that broadcasts a message waits for every
//! window to respond, and the thread that uses the context may never read its messages.

use std::{io, mem, num::NonZeroIsize, ptr, sync::mpsc, thread};

use raw_window_handle::{RawWindowHandle, Win32WindowHandle};
use windows_sys::Win32::Foundation::{ERROR_CLASS_ALREADY_EXISTS, HWND, LPARAM, LRESULT, WPARAM};
use windows_sys::Win32::System::LibraryLoader::GetModuleHandleW;
use windows_sys::Win32::UI::WindowsAndMessaging::{
    CS_OWNDC, CreateWindowExW, DefWindowProcW, DestroyWindow, DispatchMessageW, GetMessageW, PostQuitMessage,
    RegisterClassW, SendMessageW, WM_CLOSE, WM_USER, WNDCLASSW, WS_CLIPCHILDREN, WS_CLIPSIBLINGS, WS_POPUP,
};
use windows_sys::{core::PCWSTR, w};

const CLASS: PCWSTR = w!("cugl headless");

/// The message that asks the window's thread to destroy the window and exit. No other thread may destroy it.
const FINISH: u32 = WM_USER;

pub struct HiddenWindow(Win32WindowHandle);

impl HiddenWindow {
    pub fn new() -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().name("cugl window".to_owned()).spawn(move || {
            let window = create();
            let exists = window.is_ok();
            if sender.send(window).is_ok() && exists {
                run_message_loop();
            }
        })?;
        receiver.recv().map_err(io::Error::other)?.map(Self)
    }

    pub fn handle(&self) -> RawWindowHandle {
        self.0.into()
    }
}

impl Drop for HiddenWindow {
    fn drop(&mut self) {
        // This waits for the window to be destroyed, but does not join the thread. Joining from a thread-local's
        // destructor would deadlock.
        // SAFETY: the window is this value's own, and the message has no parameters.
        unsafe { SendMessageW(self.0.hwnd.get(), FINISH, 0, 0) };
    }
}

fn create() -> io::Result<Win32WindowHandle> {
    // SAFETY: null names the program itself.
    let module = unsafe { GetModuleHandleW(ptr::null()) };
    let class = WNDCLASSW {
        // The window keeps one device context, which is freed with it. glutin does not release the device contexts that
        // it gets.
        style: CS_OWNDC,
        lpfnWndProc: Some(window_procedure),
        hInstance: module,
        lpszClassName: CLASS,
        // SAFETY: zero means "none" in each other field.
        ..unsafe { mem::zeroed() }
    };
    // SAFETY: the class's name and procedure are static.
    if unsafe { RegisterClassW(&class) } == 0 {
        let error = io::Error::last_os_error();
        if error.raw_os_error() != Some(ERROR_CLASS_ALREADY_EXISTS.cast_signed()) {
            return Err(error);
        }
    }
    // `SetPixelFormat` asks for both kinds of clipping.
    let style = WS_POPUP | WS_CLIPCHILDREN | WS_CLIPSIBLINGS;
    // SAFETY: the strings are static, and there is no parent, menu or parameter.
    let window = unsafe { CreateWindowExW(0, CLASS, CLASS, style, 0, 0, 1, 1, 0, 0, module, ptr::null()) };
    let mut handle = Win32WindowHandle::new(NonZeroIsize::new(window).ok_or_else(io::Error::last_os_error)?);
    handle.hinstance = NonZeroIsize::new(module);
    Ok(handle)
}

fn run_message_loop() {
    // SAFETY: a message is plain integers, and is dispatched only once Windows has filled it in.
    unsafe {
        let mut message = mem::zeroed();
        while GetMessageW(&mut message, 0, 0, 0) > 0 {
            DispatchMessageW(&message);
        }
    }
}

unsafe extern "system" fn window_procedure(window: HWND, message: u32, wparam: WPARAM, lparam: LPARAM) -> LRESULT {
    match message {
        // Any program can send this, and by default it would destroy the window under the context.
        WM_CLOSE => 0,
        // SAFETY: this is the window's own thread, and nothing uses the window any more.
        FINISH => unsafe {
            DestroyWindow(window);
            PostQuitMessage(0);
            0
        },
        // SAFETY: the arguments are those that Windows passed.
        _ => unsafe { DefWindowProcW(window, message, wparam, lparam) },
    }
}
