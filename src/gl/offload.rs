//! Selects the NVIDIA GPU for OpenGL on a laptop that also has an integrated GPU.

use std::{env, path::Path};

/// The environment variables for PRIME render offload. EGL needs only the first, and GLX needs both.
const OFFLOAD: [(&str, &str); 2] = [("__NV_PRIME_RENDER_OFFLOAD", "1"), ("__GLX_VENDOR_LIBRARY_NAME", "nvidia")];

pub(crate) fn nvidia_driver_is_loaded() -> bool {
    Path::new("/proc/driver/nvidia/version").exists()
}

/// Makes the OpenGL contexts that are created after this call run on the NVIDIA GPU of a hybrid Linux laptop.
///
/// On such a laptop OpenGL runs on the integrated GPU by default, where CUDA cannot share its memory and cugl has to
/// copy through the host. Call this first in `main`, before any window exists.
///
/// The function sets the environment variables for PRIME render offload, and returns whether it did. It does nothing if
/// the user has set either variable. It also does nothing if NVIDIA's kernel driver is not loaded, because the
/// variables would then stop GLX from working.
///
/// ```
/// // SAFETY: no other thread has started.
/// unsafe { cugl::prefer_nvidia_gpu() };
/// ```
///
/// # Safety
/// No other thread may be running, as for [`std::env::set_var`].
pub unsafe fn prefer_nvidia_gpu() -> bool {
    let applies = nvidia_driver_is_loaded() && OFFLOAD.iter().all(|(name, _)| env::var_os(name).is_none());
    if applies {
        for (name, value) in OFFLOAD {
            // SAFETY: the caller vouches that no other thread reads the environment.
            unsafe { env::set_var(name, value) };
        }
    }
    applies
}
