//! Loads NVIDIA's driver library, and builds the errors for one that is missing or too old.

use std::sync::Arc;

use libloading::Library;

use crate::error::{Error, Result};

pub const NAME: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

const INSTALL: &str = if cfg!(windows) {
    "if this machine has an NVIDIA GPU, install its driver from NVIDIA"
} else {
    "if this machine has an NVIDIA GPU, install its driver, and give a container the GPU with `--gpus all`"
};
const UPDATE: &str = "update NVIDIA's driver to 530 or later";

pub fn open(name: &str) -> Result<Library> {
    // SAFETY: loading the driver runs only its own initialisers.
    #[cfg(not(windows))]
    let library = unsafe { Library::new(name) };
    // Windows would otherwise take a file of this name from the working directory.
    #[cfg(windows)]
    let library = {
        use libloading::os::windows::{LOAD_LIBRARY_SEARCH_SYSTEM32, Library};
        // SAFETY: loading the driver runs only its own initialisers.
        unsafe { Library::load_with_flags(name, LOAD_LIBRARY_SEARCH_SYSTEM32) }.map(Into::into)
    };
    library.map_err(|error| Error::CudaUnavailable {
        problem: format!("NVIDIA's driver library {name} could not be loaded ({error})"),
        remedy: INSTALL,
        source: Some(Arc::new(error)),
    })
}

#[cold]
pub fn missing_function(function: &str) -> Error {
    Error::CudaUnavailable { problem: format!("{NAME} has no function {function}"), remedy: UPDATE, source: None }
}

/// Fails if the driver's CUDA version, `found`, is older than `needed`. Each is a major and a minor number.
pub fn require(found: (u32, u32), needed: (u32, u32)) -> Result<()> {
    if found >= needed {
        return Ok(());
    }
    let problem = format!("the driver supports CUDA {}.{}, and {}.{} is needed", found.0, found.1, needed.0, needed.1);
    Err(Error::CudaUnavailable { problem, remedy: UPDATE, source: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_driver_has_the_loaders_error_as_its_source() {
        let error = open("libcuda.so.absent").unwrap_err();
        assert!(std::error::Error::source(&error).unwrap().is::<libloading::Error>());
    }

    #[test]
    fn a_missing_or_old_driver_has_a_remedy() {
        let missing = open("libcuda.so.absent").unwrap_err().to_string();
        assert!(missing.contains("libcuda.so.absent") && missing.contains("install its driver"), "{missing}");
        let old = require((11, 8), (12, 1)).unwrap_err().to_string();
        assert!(old.contains("CUDA 11.8, and 12.1 is needed") && old.contains("530"), "{old}");
        assert!(require((12, 1), (12, 1)).is_ok() && require((13, 0), (12, 1)).is_ok());
    }
}
