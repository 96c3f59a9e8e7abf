//! Compiles CUDA source with NVRTC, which is loaded on first use.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, ptr};

use libloading::Library;

use super::sys::Handle;
use super::toolkit;
use crate::error::{Error, Result};

const HEADER: &str = concat!(include_str!("../../kernels/include/cugl.cuh"), "\0");

/// The newest first.
const NAMES: [&str; 3] = if cfg!(windows) {
    ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll"]
} else {
    ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"]
};

const INSTALL: &str = "install the CUDA toolkit or its NVRTC package, 11.2 or later, or set CUGL_NVRTC to the library";

pub(crate) struct Compiled {
    pub ptx: String,
    /// Machine code, if NVRTC knows the device. Unlike the PTX it loads on a driver that is a little older than NVRTC.
    pub(super) cubin: Option<Vec<u8>>,
}

fn toolkits() -> impl Iterator<Item = PathBuf> {
    toolkit::bin_folders().map(|bin| bin.with_file_name(""))
}

fn open() -> Result<Library> {
    let folders = toolkits().flat_map(|root| ["lib64", "lib", "bin", "bin/x64"].map(|folder| root.join(folder)));
    let paths: Vec<_> = match env::var_os("CUGL_NVRTC").filter(|path| !path.is_empty()) {
        Some(path) => vec![path.into()],
        None => {
            [PathBuf::new()].into_iter().chain(folders).flat_map(|folder| NAMES.map(|name| folder.join(name))).collect()
        }
    };
    // SAFETY: loading NVRTC runs only its own initialisers.
    let found = paths.iter().find_map(|path| unsafe { Library::new(path) }.ok());
    found.ok_or_else(|| Error::NvrtcUnavailable {
        problem: format!("NVRTC ({}) could not be loaded", paths[0].display()),
        remedy: INSTALL,
    })
}

/// The library stays loaded. A failure is not kept, so it can be installed while the program runs.
fn library() -> Result<&'static Library> {
    static LIBRARY: Mutex<Option<&Library>> = Mutex::new(None);
    let mut library = LIBRARY.lock().unwrap_or_else(PoisonError::into_inner);
    library.map_or_else(|| Ok(*library.insert(Box::leak(Box::new(open()?)))), Ok)
}

/// Calls the function of this name with arguments of these types, and gives its status.
macro_rules! nvrtc {
    ($name:expr, $($argument:expr => $type:ty),+) => {
        match library()?.get::<unsafe extern "C" fn($($type),+) -> c_int>($name.as_bytes()) {
            Ok(function) => function($($argument),+),
            Err(_) => return Err(Error::NvrtcUnavailable { problem: format!("NVRTC has no function {}", $name), remedy: INSTALL }),
        }
    };
}

struct Program(Handle);

impl Program {
    /// `what` is `ProgramLog`, `PTX` or `CUBIN`.
    fn output(&self, what: &str) -> Result<Vec<u8>> {
        let mut len = 0;
        // SAFETY: these are the signatures in `nvrtc.h`, the program is live, and the vector has the size that it gives.
        unsafe {
            nvrtc!(format!("nvrtcGet{what}Size"), self.0 => Handle, &mut len => *mut usize);
            let mut bytes = vec![0; len];
            if len > 0 {
                nvrtc!(format!("nvrtcGet{what}"), self.0 => Handle, bytes.as_mut_ptr() => *mut u8);
            }
            Ok(bytes)
        }
    }

    fn text(&self, what: &str) -> Result<String> {
        Ok(CStr::from_bytes_until_nul(&self.output(what)?).unwrap_or_default().to_string_lossy().into_owned())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: that is its signature, and this is the program's last use.
        _ = (|| Ok(unsafe { nvrtc!("nvrtcDestroyProgram", &mut self.0 => *mut Handle) }))();
    }
}

/// The option for a device of this compute capability, such as 90, or for any device.
fn architecture(capability: Option<u32>) -> Result<String> {
    let mut count = 0;
    // SAFETY: these are the signatures in `nvrtc.h`, and the vector has the length that it gives.
    let known = unsafe {
        nvrtc!("nvrtcGetNumSupportedArchs", &mut count => *mut u32);
        let mut known = vec![0; count as usize];
        nvrtc!("nvrtcGetSupportedArchs", known.as_mut_ptr() => *mut u32);
        known
    };
    let wanted = capability.unwrap_or(75);
    match known.into_iter().filter(|&known| known <= wanted).max() {
        Some(best) if Some(best) == capability => Ok(format!("--gpu-architecture=sm_{best}")),
        Some(best) => Ok(format!("--gpu-architecture=compute_{best}")),
        None => Err(Error::NvrtcUnavailable {
            problem: format!("this NVRTC is too new for compute capability {wanted}"),
            remedy: "use that of CUDA 12",
        }),
    }
}

/// `path` names the source in messages, and its folder is searched for headers.
pub(crate) fn compile(source: &str, path: Option<&Path>, capability: Option<u32>) -> Result<Compiled> {
    let c_string =
        |text: String| CString::new(text).map_err(|_| Error::invalid("the source has a NUL byte", "pass text"));
    let name = c_string(path.map_or("source.cu".into(), |path| path.display().to_string()))?;
    let source = c_string(source.into())?;

    let mut options = vec![architecture(capability)?, "--std=c++17".into(), "--generate-line-info".into()];
    options.extend(cfg!(debug_assertions).then(|| "-DCUGL_CHECKED".into()));
    let folders = path.map(|path| Path::new(".").join(path).with_file_name("")).into_iter();
    let folders = folders.chain(toolkits().map(|root| root.join("include")).filter(|folder| folder.is_dir()));
    options.extend(folders.map(|folder| format!("-I{}", folder.display())));
    let options = options.into_iter().map(c_string).collect::<Result<Vec<_>>>()?;
    let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();

    type Texts = *const *const c_char;
    let (mut program, header, header_name) = (Program(0), HEADER.as_ptr().cast::<c_char>(), c"cugl.cuh".as_ptr());
    // SAFETY: these are the signatures in `nvrtc.h`, and every text is a C string that outlives the calls.
    let status = unsafe {
        nvrtc!(
            "nvrtcCreateProgram", &mut program.0 => *mut Handle, source.as_ptr() => *const c_char,
            name.as_ptr() => *const c_char, 1 => c_int, ptr::from_ref(&header) => Texts, ptr::from_ref(&header_name) => Texts
        );
        nvrtc!("nvrtcCompileProgram", program.0 => Handle, options.len() as c_int => c_int, options.as_ptr() => Texts)
    };
    let log = program.text("ProgramLog")?;
    if status != 0 {
        return Err(Error::InvalidSource {
            log: if log.is_empty() { format!("NVRTC gave status {status}") } else { log },
        });
    }
    if !log.trim().is_empty() {
        log::warn!("{}", log.trim_end());
    }
    Ok(Compiled { ptx: program.text("PTX")?, cubin: Some(program.output("CUBIN")?).filter(|cubin| !cubin.is_empty()) })
}
