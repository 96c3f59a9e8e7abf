//! Finds the NVRTC that suits a GPU and its driver.

use std::env;
use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use libloading::Library;

use crate::error::{Error, Result};
use cugl_nvcc::toolkit;

/// The newest first.
const NAMES: [&str; 3] = if cfg!(windows) {
    ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll"]
} else {
    ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"]
};

pub(super) const INSTALL: &str =
    "install the CUDA toolkit or its NVRTC package, 11.2 or later, or set CUGL_NVRTC to the library";

/// What source is compiled for.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Target {
    /// Such as 90.
    pub capability: u32,
    /// The major version of CUDA that the driver supports, or `None` if there is no GPU.
    pub driver: Option<u32>,
}

pub(super) struct Nvrtc {
    pub library: Library,
    /// The toolkit that it is of, unless the loader found it.
    pub root: Option<PathBuf>,
    major: u32,
    capabilities: Vec<u32>,
}

/// Calls the function of this name with arguments of these types, and gives its status.
macro_rules! nvrtc {
    ($library:expr, $name:expr, $($argument:expr => $type:ty),+) => {
        match $library.get::<unsafe extern "C" fn($($type),+) -> c_int>($name.as_bytes()) {
            Ok(function) => function($($argument),+),
            Err(_) => return Err(Error::NvrtcUnavailable { problem: format!("NVRTC has no function {}", $name), remedy: INSTALL }),
        }
    };
}
pub(super) use nvrtc;

pub(super) fn toolkits() -> impl Iterator<Item = PathBuf> {
    toolkit::bin_folders().map(|bin| bin.with_file_name(""))
}

fn candidates() -> Vec<PathBuf> {
    let folders = toolkits().flat_map(|root| ["lib64", "lib", "bin", "bin/x64"].map(|folder| root.join(folder)));
    match env::var_os("CUGL_NVRTC").filter(|path| !path.is_empty()) {
        Some(path) => vec![path.into()],
        None => {
            [PathBuf::new()].into_iter().chain(folders).flat_map(|folder| NAMES.map(|name| folder.join(name))).collect()
        }
    }
}

/// The newest architecture that an NVRTC has for the target, and whether the driver takes its machine code.
fn fit(major: u32, capabilities: &[u32], target: Target) -> Option<(u32, bool)> {
    let best = capabilities.iter().copied().filter(|&known| known <= target.capability).max()?;
    Some((best, target.driver.is_none_or(|driver| major <= driver)))
}

impl Nvrtc {
    fn open(path: &Path, library: Library) -> Result<Self> {
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: these are the signatures in `nvrtc.h`, and the vector has the length that it gives.
        let capabilities = unsafe {
            nvrtc!(library, "nvrtcVersion", &mut major => *mut u32, &mut minor => *mut u32);
            nvrtc!(library, "nvrtcGetNumSupportedArchs", &mut count => *mut u32);
            let mut known = vec![0; count as usize];
            nvrtc!(library, "nvrtcGetSupportedArchs", known.as_mut_ptr() => *mut u32);
            known
        };
        // NVRTC asks the loader for this by its name alone, which finds it beside NVRTC only if it is loaded already.
        let builtins = match cfg!(windows) {
            true => format!("nvrtc-builtins64_{major}{minor}.dll"),
            false => format!("libnvrtc-builtins.so.{major}.{minor}"),
        };
        // SAFETY: loading it runs only its own initialisers.
        std::mem::forget(unsafe { Library::new(path.with_file_name(builtins)) });
        let root = path.ancestors().nth(2).filter(|root| root.is_absolute()).map(Into::into);
        Ok(Self { library, root, major, capabilities })
    }

    /// The first that the driver is new enough for or, failing that, the first that knows the GPU.
    ///
    /// It stays loaded. A failure is not kept, so it can be installed while the program runs.
    pub fn for_target(target: Target) -> Result<&'static Self> {
        static CHOSEN: Mutex<Vec<(Target, &Nvrtc)>> = Mutex::new(Vec::new());
        let mut chosen = CHOSEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, nvrtc)) = chosen.iter().find(|(known, _)| *known == target) {
            return Ok(nvrtc);
        }
        let paths = candidates();
        let problem = format!("NVRTC ({}) could not be loaded", paths[0].display());
        let mut best = Err(Error::NvrtcUnavailable { problem, remedy: INSTALL });
        for path in paths {
            // SAFETY: loading NVRTC runs only its own initialisers.
            let Ok(library) = (unsafe { Library::new(&path) }) else { continue };
            let found = Self::open(&path, library).and_then(|nvrtc| Ok((nvrtc.fit(target)?.1, nvrtc)));
            match found {
                Ok((true, nvrtc)) => {
                    best = Ok(nvrtc);
                    break;
                }
                found => best = best.or(found.map(|(_, nvrtc)| nvrtc)),
            }
        }
        let nvrtc = &*Box::leak(Box::new(best?));
        chosen.push((target, nvrtc));
        Ok(nvrtc)
    }

    fn fit(&self, target: Target) -> Result<(u32, bool)> {
        fit(self.major, &self.capabilities, target).ok_or_else(|| Error::NvrtcUnavailable {
            problem: format!("NVRTC {} is too new for compute capability {}", self.major, target.capability),
            remedy: "install that of CUDA 12",
        })
    }

    /// The option that gives machine code where that can be used, and otherwise only PTX.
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
