//! Builds `cub.cu` for this host's GPU, and calls it.

use std::any::type_name;
use std::ffi::{c_int, c_void};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cugl::{Backend, Cuda, DeviceArray};
use libloading::Library;
use sha2::{Digest, Sha256};

const SOURCE: &str = include_str!("cub.cu");

#[repr(C)]
struct Call {
    temporary: u64,
    bytes: usize,
    stream: *mut c_void,
    arrays: [u64; 4],
    len: c_int,
    bits: u32,
    is_other: c_int,
}

/// One of the functions of `cub.cu`, with the device addresses of its arrays.
#[derive(Clone, Copy)]
pub struct Work {
    function: unsafe extern "C" fn(*mut Call) -> c_int,
    arrays: [u64; 4],
    bits: u32,
}

impl Work {
    /// How much temporary memory CUB asks for.
    pub fn temporary_bytes(self, len: usize) -> Result<usize> {
        // SAFETY: with no temporary memory, nothing runs.
        unsafe { self.call(len, 0, 0, std::ptr::null_mut()) }.map(|call| call.bytes)
    }

    /// # Safety
    /// As for [`Cub::run`], unless `temporary` is null.
    unsafe fn call(self, len: usize, temporary: u64, bytes: usize, stream: *mut c_void) -> Result<Call> {
        let Self { function, arrays, bits } = self;
        let mut call = Call { temporary, bytes, stream, arrays, len: len.try_into()?, bits, is_other: 0 };
        // SAFETY: CUB refuses too little temporary memory, and the caller vouches for the rest.
        let code = unsafe { function(&mut call) };
        ensure!(code == 0, "CUB failed with CUDA's error {code}");
        Ok(call)
    }
}

pub struct Cub {
    library: &'static Library,
    temporary: DeviceArray<u8, Cuda>,
}

impl Cub {
    /// The library takes a minute or two to build, and is kept beside the benchmark.
    pub fn new(cuda: &Cuda) -> Result<Self> {
        let name = format!("cub-{:.16x}", Sha256::digest([SOURCE, &cuda.device().name].concat()));
        let [source, library] =
            ["cu", "so"].map(|end| env::current_exe().map(|it| it.with_file_name(format!("{name}.{end}"))));
        let (source, library) = (source?, library?);
        if !library.exists() {
            fs::write(&source, SOURCE)?;
            let mut nvcc = Command::new(env::var_os("NVCC").unwrap_or("nvcc".into()));
            nvcc.args(["-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC", "-o"]).args([&library, &source]);
            ensure!(nvcc.status().context("CUB needs nvcc, on the path or in NVCC")?.success(), "nvcc failed");
        }
        // SAFETY: the library is `cub.cu` linked with CUDA's runtime, and it is never unloaded.
        let library = Box::leak(Box::new(unsafe { Library::new(library) }?));
        Ok(Self { library, temporary: cuda.array(64 << 20)? })
    }

    /// Finds the function for `T`s. Arrays that are left out are null.
    pub fn work<T>(&self, function: &str, given: &[u64], bits: u32) -> Result<Work> {
        let symbol = format!("{function}_{}", type_name::<T>());
        // SAFETY: every function of `cub.cu` has this signature.
        let function = *unsafe { self.library.get(symbol.as_bytes()) }?;
        let mut arrays = [0; 4];
        arrays[..given.len()].copy_from_slice(given);
        Ok(Work { function, arrays, bits })
    }

    /// Queues the work, and says whether a sort's result is in the second buffers.
    ///
    /// # Safety
    /// The work's addresses must be valid on the stream of `cuda`, for `len` elements where the function needs that
    /// many. CUB's earlier work on any other stream must have finished.
    pub unsafe fn run(&mut self, cuda: &Cuda, len: usize, work: Work) -> Result<bool> {
        let temporary = self.temporary.view().address();
        // SAFETY: the caller vouches for the work.
        let call = unsafe { work.call(len, temporary, self.temporary.len(), cuda.stream().raw_handle()) }?;
        Ok(call.is_other != 0)
    }
}
