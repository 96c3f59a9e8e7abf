//! Builds `cub.cu` for this host's GPU, and calls it.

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
    len: c_int,
}

/// What to do, with device addresses.
#[derive(Clone, Copy)]
pub enum Work {
    /// Keys and values each have a second buffer. Values at 0 are none.
    Sort {
        keys: [u64; 2],
        values: [u64; 2],
        bits: u32,
        are_floats: bool,
    },
    ExclusiveSum {
        values: u64,
    },
    Select {
        values: u64,
        flags: u64,
        kept: u64,
        count: u64,
    },
    Max {
        values: u64,
        result: u64,
    },
    Histogram {
        bytes: u64,
        bins: u64,
    },
}

pub struct Cub {
    library: &'static Library,
    temporary: DeviceArray<u8, Cuda>,
}

impl Cub {
    /// The library takes a minute to build, and is kept beside the benchmark.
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
        // SAFETY: it is that source, with CUDA's runtime, which is never unloaded.
        let library = Box::leak(Box::new(unsafe { Library::new(library) }?));
        Ok(Self { library, temporary: cuda.array(32 << 20)? })
    }

    /// How much temporary memory CUB asks for.
    pub fn asks(&self, len: usize, work: Work) -> Result<usize> {
        let mut call = Call { temporary: 0, bytes: 0, stream: std::ptr::null_mut(), len: len.try_into()? };
        // SAFETY: with no temporary memory, nothing runs.
        unsafe { self.call(&mut call, work) }.map(|_| call.bytes)
    }

    /// Queues the work, and says whether a sort's result is in the second buffers.
    ///
    /// # Safety
    /// The addresses have `len` elements where the work needs them, on that backend's stream. CUB's earlier work on any
    /// other is over.
    pub unsafe fn run(&mut self, cuda: &Cuda, len: usize, work: Work) -> Result<bool> {
        let (temporary, bytes) = (self.temporary.view().address(), self.temporary.len());
        let mut call = Call { temporary, bytes, stream: cuda.stream().raw_handle(), len: len.try_into()? };
        // SAFETY: CUB refuses too little temporary memory, and the caller vouches for the rest.
        unsafe { self.call(&mut call, work) }
    }

    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn call(&self, call: &mut Call, work: Work) -> Result<bool> {
        macro_rules! call {
            ($name:expr, $($argument:expr => $type:ty),+) => {
                self.library.get::<unsafe extern "C" fn(*mut Call, $($type),+) -> c_int>($name.as_bytes())?(call, $($argument),+)
            };
        }
        let mut is_other = 0;
        // SAFETY: these are the signatures of `cub.cu`, and the caller vouches for the memory.
        let code = unsafe {
            match work {
                Work::Sort { keys, values, bits, are_floats } => {
                    let name = if are_floats { "sort_floats" } else { "sort_words" };
                    call!(name, keys.as_ptr() => *const u64, values.as_ptr() => *const u64, bits => u32, &raw mut is_other => *mut c_int)
                }
                Work::ExclusiveSum { values } => call!("exclusive_sum", values => u64),
                Work::Select { values, flags, kept, count } => {
                    call!("select_flagged", values => u64, flags => u64, kept => u64, count => u64)
                }
                Work::Max { values, result } => call!("greatest", values => u64, result => u64),
                Work::Histogram { bytes, bins } => call!("count_bytes", bytes => u64, bins => u64),
            }
        };
        ensure!(code == 0, "CUB failed with CUDA's error {code}");
        Ok(is_other != 0)
    }
}
