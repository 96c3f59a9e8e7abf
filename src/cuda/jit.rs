//! Loads PTX through the driver's JIT compiler, with fallbacks for a driver that is older than the PTX.

use std::ffi::{CStr, CString};

use super::device::{PrimaryContext, driver_version, version};
use super::handles::RawModule;
use super::sys;
use crate::error::{Error, Result};
use cugl_nvcc::fallback;
use cugl_ptx::why_not_ptx;

/// Calls `load` with the PTX. If the driver or the GPU is too old for that, calls it again with the checked-in PTX that
/// is embedded in it.
pub(crate) fn with_fallback<T>(ptx: &str, load: impl Fn(&str) -> Result<T>) -> Result<T> {
    match load(ptx) {
        Err(error @ (Error::PtxTooNew { .. } | Error::InvalidPtx { .. }))
            if let Some(fallback) = fallback::extract(ptx) =>
        {
            log::debug!("using the checked-in PTX: {error}");
            load(&fallback)
        }
        outcome => outcome,
    }
}

#[cfg(any(test, feature = "cust"))]
impl super::Stream {
    /// Compiles PTX or its fallback in this stream's context, as it is.
    pub(crate) fn load_ptx(&self, ptx: &str) -> Result<RawModule> {
        with_fallback(ptx, |ptx| load_in_any_version(self.context, ptx))
    }
}

/// The newest PTX version that a driver for this CUDA version accepts. CUDA 12.6 introduced no new PTX version.
fn newest_ptx((major, minor): (u32, u32)) -> (u32, u32) {
    (major - 4, minor - u32::from(major == 12 && minor >= 6))
}

/// Replaces the PTX's `.version` directive.
fn with_version(ptx: &str, (major, minor): (u32, u32)) -> String {
    let line = |line: &str| match line.trim_start().starts_with(".version") {
        true => format!(".version {major}.{minor}\n"),
        false => line.into(),
    };
    ptx.split_inclusive('\n').map(line).collect()
}

/// Loads PTX, and if its version is too new for the driver, tries again with the driver's own version.
///
/// nvcc labels PTX with the newest version that it knows, whichever instructions the PTX uses. Relabelling is safe,
/// because the driver checks each instruction against the version.
pub(super) fn load_in_any_version(context: PrimaryContext, ptx: &str) -> Result<RawModule> {
    // The driver refuses any character that is not ASCII, even in a comment or a file name.
    let ptx = ptx.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let ptx = ptx.replace(|character: char| !character.is_ascii(), "?");
    match load(context, &ptx) {
        Err(error @ Error::PtxTooNew { .. }) => {
            let relabelled = with_version(&ptx, newest_ptx(version()?));
            load(context, &relabelled).map_err(|cause| {
                log::debug!("the PTX does not load as an older version either: {cause}");
                error
            })
        }
        other => other,
    }
}

fn load(context: PrimaryContext, ptx: &str) -> Result<RawModule> {
    const JIT_ERROR_LOG_BUFFER: u32 = 5;
    const JIT_ERROR_LOG_BUFFER_SIZE_BYTES: u32 = 6;
    let image = CString::new(ptx.trim_end_matches('\0'))
        .map_err(|_| Error::invalid("the PTX has a NUL byte inside", "pass the text that `nvcc --ptx` writes"))?;
    context.bind()?;

    let mut log = vec![0u8; 16 << 10];
    let mut options = [JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr() as usize, log.len() - 1];
    // SAFETY: the image is a C string, and the options describe `log`.
    let loaded = unsafe {
        RawModule::create(|module| {
            sys::cuModuleLoadDataEx(module, image.as_ptr(), 2, options.as_mut_ptr(), values.as_mut_ptr())
        })
    };
    match loaded {
        Err(Error::Driver { code: sys::ERROR_UNSUPPORTED_PTX_VERSION, .. }) => {
            let version = ptx.lines().find_map(|line| line.trim().strip_prefix(".version"));
            Err(Error::PtxTooNew { ptx: version.unwrap_or_default().trim().to_owned(), driver: driver_version()? })
        }
        Err(Error::Driver {
            code: code @ (sys::ERROR_INVALID_IMAGE | sys::ERROR_NO_BINARY_FOR_GPU | sys::ERROR_INVALID_PTX),
            name,
            ..
        }) => {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            Err(Error::InvalidPtx {
                code,
                log: why_not_ptx(ptx).unwrap_or(if log.is_empty() { name } else { log.into() }),
            })
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_driver_is_passed_the_version_that_it_accepts() {
        let drivers = [(12, 1), (12, 4), (12, 5), (12, 6), (12, 8), (12, 9), (13, 0)];
        assert_eq!(drivers.map(newest_ptx), [(8, 1), (8, 4), (8, 5), (8, 5), (8, 7), (8, 8), (9, 0)]);
        assert_eq!(
            with_version("// .version\n.version 9.0\n.target sm_75\n", (8, 4)),
            "// .version\n.version 8.4\n.target sm_75\n"
        );
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn the_doubling_kernel_loads_when_this_builds_ptx_is_too_new() {
        let gl = crate::gl::Open::open(&crate::Headless::new().unwrap()).unwrap();
        super::super::devices(Some(gl.enter().unwrap())).unwrap();
        let stream = super::super::Stream::new(PrimaryContext::retain(0).unwrap()).unwrap();
        let future = ".version 99.9\n.target sm_75\n.address_size 64\n.entry k() { yet_to_come; }\n";
        assert!(matches!(stream.load_ptx(future), Err(Error::PtxTooNew { .. })));

        let portable = include_str!("../../kernels/portable/double.ptx");
        let mut both = future.to_owned();
        fallback::append(&mut both, portable);
        let load = |ptx: &str| load_in_any_version(stream.context, ptx).map(|_| ptx.to_owned());
        assert_eq!(with_fallback(&both, load).unwrap(), portable);
    }
}
