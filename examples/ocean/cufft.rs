//! Minimal bindings to cuFFT. The library is loaded at run time, so that the example builds without a CUDA toolkit.

use std::ffi::c_void;

use anyhow::{Context, Result, ensure};
use cugl::{Backend, Cuda, ReadWrite, View};
use libloading::Library;

const NAMES: [&str; 4] = ["libcufft.so.12", "libcufft.so.11", "cufft64_12.dll", "cufft64_11.dll"];
const CUFFT_C2C: i32 = 0x29;
const CUFFT_INVERSE: i32 = 1;

/// Looks up a cuFFT function, calls it and checks its status. Each argument is written as `value => its type`.
macro_rules! cufft {
    ($library:expr, $name:ident($($argument:expr => $type:ty),+)) => {{
        let name = stringify!($name);
        let function = $library.get::<unsafe extern "system" fn($($type),+) -> i32>(name.as_bytes())?;
        let status = function($($argument),+);
        ensure!(status == 0, "{name} failed with {status}");
    }};
}

/// A cuFFT plan for 2-D transforms of a square array of complex numbers.
pub struct Fft {
    plan: i32,
    len: usize,
    cuda: Cuda,
    library: &'static Library,
}

impl Fft {
    /// cuFFT creates the plan in the thread's current CUDA context, which belongs to the backend that was used last.
    pub fn new(cuda: &Cuda, side: u32) -> Result<Self> {
        let mut plan = 0;
        // SAFETY: loading cuFFT runs only its own initialisers, and this is the signature in `cufft.h`.
        unsafe {
            let library = NAMES.into_iter().find_map(|name| Library::new(name).ok());
            let library = library.context("cuFFT is not on the library path; install the CUDA toolkit")?;
            let library = Box::leak(Box::new(library));
            cufft!(library, cufftPlan2d(&mut plan => *mut i32, side => u32, side => u32, CUFFT_C2C => i32));
            Ok(Self { plan, len: side as usize * side as usize, cuda: cuda.clone(), library })
        }
    }

    /// Queues the inverse transform, in place.
    pub fn invert(&self, square: &mut View<[f32; 2], ReadWrite, Cuda>) -> Result<()> {
        ensure!(square.len() == self.len && square.address().is_multiple_of(8), "{square:?} does not fit the plan");
        let address = square.address();
        // SAFETY: these are the signatures in `cufft.h`, and the work is on the view's stream and within its elements.
        unsafe {
            cufft!(self.library, cufftSetStream(self.plan => i32, square.stream().raw_handle() => *mut c_void));
            cufft!(self.library, cufftExecC2C(self.plan => i32, address => u64, address => u64, CUFFT_INVERSE => i32));
        }
        Ok(())
    }

    fn destroy(&self) -> Result<()> {
        self.cuda.synchronize()?;
        // SAFETY: this is the signature in `cufft.h`, and all work that uses the plan has finished.
        unsafe { cufft!(self.library, cufftDestroy(self.plan => i32)) };
        Ok(())
    }
}

impl Drop for Fft {
    fn drop(&mut self) {
        if let Err(error) = self.destroy() {
            eprintln!("Error: {error:#}");
        }
    }
}
