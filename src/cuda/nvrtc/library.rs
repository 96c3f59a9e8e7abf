//! Finds and loads an NVRTC library that supports a given GPU and driver.

use std::env;
use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use libloading::Library;

use crate::error::{Error, Result};
use cugl_nvcc::toolkit;

/// The library's file names, from the newest version to the oldest.
const NAMES: [&str; 3] = if cfg!(windows) {
    ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll"]
} else {
    ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"]
};

const INSTALL: &str = "install the CUDA toolkit or its NVRTC package, 11.2 or later, or set CUGL_NVRTC to the library";

/// The GPU and driver that source is compiled for.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Target {
    /// The compute capability, such as 90 for 9.0.
    pub capability: u32,
    /// The major version of CUDA that the driver supports, or `None` if there is no GPU.
    pub driver: Option<u32>,
}

pub(super) struct Nvrtc {
    pub library: Library,
    /// The root folder of the library's toolkit. It is `None` if the dynamic loader found the library by name.
    pub root: Option<PathBuf>,
    major: u32,
    /// The compute capabilities that it can compile for.
    capabilities: Vec<u32>,
}

/// Calls the named NVRTC function with arguments of the given types, and evaluates to its status. If the library lacks
/// the function, it returns an error from the enclosing function.
macro_rules! nvrtc {
    ($library:expr, $name:expr, $($argument:expr => $type:ty),+) => {
        match $library.get::<unsafe extern "C" fn($($type),+) -> c_int>($name.as_bytes()) {
            Ok(function) => function($($argument),+),
            Err(error) => return Err($crate::cuda::nvrtc::library::missing_function(&$name, error)),
        }
    };
}
pub(super) use nvrtc;

pub(super) fn missing_function(name: &str, error: libloading::Error) -> Error {
    Error::NvrtcUnavailable {
        problem: format!("NVRTC has no function {name}"),
        remedy: INSTALL,
        source: Some(Arc::new(error)),
    }
}

/// The root folders of the installed CUDA toolkits.
pub(super) fn toolkits() -> impl Iterator<Item = PathBuf> {
    toolkit::bin_folders().map(|bin| bin.with_file_name(""))
}

/// The paths to try, in order. The bare names come first, for the dynamic loader to search for.
fn candidates() -> Vec<PathBuf> {
    let folders = toolkits().flat_map(|root| ["lib64", "lib", "bin", "bin/x64"].map(|folder| root.join(folder)));
    match env::var_os("CUGL_NVRTC").filter(|path| !path.is_empty()) {
        Some(path) => vec![path.into()],
        None => {
            [PathBuf::new()].into_iter().chain(folders).flat_map(|folder| NAMES.map(|name| folder.join(name))).collect()
        }
    }
}

/// Returns the newest of an NVRTC's `capabilities` that the target GPU can run, and whether the target's driver accepts
/// machine code from an NVRTC of this `major` version.
fn fit(major: u32, capabilities: &[u32], target: Target) -> Option<(u32, bool)> {
    let best = capabilities.iter().copied().filter(|&known| known <= target.capability).max()?;
    Some((best, target.driver.is_none_or(|driver| major <= driver)))
}

impl Nvrtc {
    fn open(path: &Path, library: Library) -> Result<Self> {
        let mut major = 0;
        let mut minor = 0;
        let mut count = 0;
        // SAFETY: these are the signatures in `nvrtc.h`, and the vector has the length that NVRTC reported.
        let capabilities = unsafe {
            nvrtc!(library, "nvrtcVersion", &mut major => *mut u32, &mut minor => *mut u32);
            nvrtc!(library, "nvrtcGetNumSupportedArchs", &mut count => *mut u32);
            let mut known = vec![0; count as usize];
            nvrtc!(library, "nvrtcGetSupportedArchs", known.as_mut_ptr() => *mut u32);
            known
        };
        // NVRTC loads its builtins library by name alone. The dynamic loader finds the one beside NVRTC only if it is
        // already loaded.
        let builtins = match cfg!(windows) {
            true => format!("nvrtc-builtins64_{major}{minor}.dll"),
            false => format!("libnvrtc-builtins.so.{major}.{minor}"),
        };
        // SAFETY: loading the library runs only its own initialisers.
        std::mem::forget(unsafe { Library::new(path.with_file_name(builtins)) });
        let root = path.ancestors().nth(2).filter(|root| root.is_absolute()).map(Into::into);
        Ok(Self { library, root, major, capabilities })
    }

    /// Returns the first NVRTC that supports the GPU and is no newer than the driver, or else the first that supports
    /// the GPU.
    ///
    /// The library stays loaded. A failure is not cached, so NVRTC can be installed while the program runs.
    pub fn for_target(target: Target) -> Result<&'static Self> {
        static CHOSEN: Mutex<Vec<(Target, &Nvrtc)>> = Mutex::new(Vec::new());
        let mut chosen = CHOSEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, nvrtc)) = chosen.iter().find(|(known, _)| *known == target) {
            return Ok(nvrtc);
        }
        let nvrtc = &*Box::leak(Box::new(Self::search(target)?));
        chosen.push((target, nvrtc));
        Ok(nvrtc)
    }

    fn search(target: Target) -> Result<Self> {
        let paths = candidates();
        let mut newer_than_driver = None;
        let mut last_unusable = None;
        let mut first_load_error = None;
        for path in &paths {
            // SAFETY: loading NVRTC runs only its own initialisers.
            let library = match unsafe { Library::new(path) } {
                Ok(library) => library,
                Err(error) => {
                    first_load_error.get_or_insert(error);
                    continue;
                }
            };
            match Self::open(path, library).and_then(|nvrtc| Ok((nvrtc.fit(target)?.1, nvrtc))) {
                Ok((true, nvrtc)) => return Ok(nvrtc),
                Ok((false, nvrtc)) => _ = newer_than_driver.get_or_insert(nvrtc),
                Err(error) => last_unusable = Some(error),
            }
        }
        if let Some(nvrtc) = newer_than_driver {
            return Ok(nvrtc);
        }
        Err(last_unusable.unwrap_or_else(|| Error::NvrtcUnavailable {
            problem: format!("NVRTC ({}) could not be loaded", paths[0].display()),
            remedy: INSTALL,
            source: first_load_error.map(|error| Arc::new(error) as _),
        }))
    }

    fn fit(&self, target: Target) -> Result<(u32, bool)> {
        fit(self.major, &self.capabilities, target).ok_or_else(|| Error::NvrtcUnavailable {
            problem: format!("NVRTC {} is too new for compute capability {}", self.major, target.capability),
            remedy: "install the NVRTC of CUDA 12",
            source: None,
        })
    }

    /// The `--gpu-architecture` option. It asks for machine code if the target can load that, and otherwise only for
    /// PTX.
    pub fn architecture(&self, target: Target) -> Result<String> {
        let (best, suits_driver) = self.fit(target)?;
        let is_exact = best == target.capability && suits_driver && target.driver.is_some();
        Ok(format!("--gpu-architecture={}_{best}", if is_exact { "sm" } else { "compute" }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_gpu_or_driver_passes_over_the_newest() {
        let fits = |capability, driver| {
            let target = Target { capability, driver: Some(driver) };
            [fit(13, &[75, 80, 90, 120], target), fit(12, &[50, 61, 75, 80, 90], target)]
        };
        assert_eq!(fits(61, 13), [None, Some((61, true))]);
        assert_eq!(fits(86, 12), [Some((80, false)), Some((80, true))]);
        assert_eq!(fits(120, 13), [Some((120, true)), Some((90, true))]);
    }
}
