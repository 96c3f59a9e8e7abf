//! A shared library for `check.py`. It draws a framework's DLPack tensor into a GL texture, and reads the texture back.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};

use cugl::{Backend, Cuda, Format, Headless, Shared, Style, Tensor, WriteDiscard};
use glium::{Texture2d, texture::RawImage2d};

struct State {
    cuda: Cuda,
    picture: Shared<Texture2d, Cuda>,
    message: CString,
}

thread_local!(static STATE: RefCell<Option<State>> = const { RefCell::new(None) });

fn open() -> State {
    let cuda = Cuda::new(&Headless::new().unwrap()).unwrap();
    State { picture: cuda.texture(Format::Rgba8, (0, 0)).unwrap(), cuda, message: CString::default() }
}

/// Queues a `show` of the tensor with a range of 0 to 255. Returns null, or an error message.
///
/// # Safety
/// `managed` must be a DLPack tensor, versioned if `is_versioned` is set, and this function takes ownership of it.
/// `stream` must be null or a live stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn draw(managed: *mut c_void, is_versioned: bool, stream: *mut c_void) -> *const c_char {
    STATE.with_borrow_mut(|state| {
        let State { cuda, picture, message } = state.get_or_insert_with(open);
        // SAFETY: the caller vouches for both pointers.
        let mut attempt = || unsafe {
            let mut tensor = if is_versioned {
                Tensor::from_dlpack_versioned(cuda, managed)
            } else {
                Tensor::from_dlpack(cuda, managed)
            }?;
            if !stream.is_null() {
                tensor.order_with(stream)?;
            }
            picture.resize_discard(tensor.size().map(|side| side as u32).into())?;
            let mut mapped = picture.map(WriteDiscard)?;
            tensor.show(&mut mapped.view(), &Style::new().range(0.0, 255.0))?;
            mapped.unmap()
        };
        attempt().err().map_or(std::ptr::null(), |error| {
            *message = CString::new(error.to_string()).unwrap();
            message.as_ptr()
        })
    })
}

/// Waits for CUDA, and copies the texture to `pixels`. Returns false if the texture has another size.
///
/// # Safety
/// `pixels` has `width * height * 4` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn read_back(pixels: *mut u8, width: u32, height: u32) -> bool {
    let image: RawImage2d<u8> = STATE.with_borrow(|state| {
        let State { cuda, picture, .. } = state.as_ref().unwrap();
        cuda.synchronize().unwrap();
        picture.gl().read()
    });
    // SAFETY: the sizes agree.
    ((image.width, image.height) == (width, height))
        .then(|| unsafe { pixels.copy_from(image.data.as_ptr(), image.data.len()) })
        .is_some()
}

/// Releases OpenGL and CUDA. That must happen before the process starts to exit.
#[unsafe(no_mangle)]
pub extern "C" fn finish() {
    STATE.take();
}
