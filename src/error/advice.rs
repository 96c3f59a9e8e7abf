//! Advice on the error codes of OpenGL and of the CUDA driver.

/// For a sticky error, after which every call in the CUDA context fails, returns what happened and what to do. For any
/// other code it returns `None`.
pub(crate) fn sticky_error(code: u32) -> Option<(&'static str, &'static str)> {
    match code {
        700 | 710 | 714..=719 | 721 => {
            Some(("an earlier kernel launch faulted", "Run the program under compute-sanitizer to find the kernel"))
        }
        702 => {
            Some(("an earlier kernel launch timed out", "Split it into launches that the display's watchdog allows"))
        }
        214 | 220 | 226 | 911 => {
            Some(("the GPU or a device linked to it failed", "Look for Xid errors in the system log"))
        }
        810 => Some(("the MPS server ended this client", "Look in the server's log")),
        _ => None,
    }
}

pub(super) fn gl_advice(code: u32) -> &'static str {
    match code {
        0x0502 => "GL_INVALID_OPERATION; check that the object is not mapped, changed or deleted through OpenGL",
        0x0507 => "GL_CONTEXT_LOST; make a new context and a new backend",
        _ => "a debug context will say more",
    }
}

pub(super) fn driver_advice(code: u32) -> &'static str {
    match code {
        2 => "free GPU memory and try again",
        34 => "the toolkit's stub libcuda was loaded; install NVIDIA's driver and take `stubs` off the library path",
        46 => "another process holds the GPU in exclusive mode",
        100 => "check nvidia-smi and CUDA_VISIBLE_DEVICES, and give a container the GPU with `--gpus all`",
        201 | 709 => "a CUDA context that this needs was destroyed, as by cudaDeviceReset; keep it alive",
        205 | 208 | 210 => "the object is mapped by other CUDA code or another backend; unmap it there first",
        209 => "the code was compiled for a newer GPU; lower nvcc's --gpu-architecture",
        219 => "make the backend's OpenGL context current",
        400 => "a stream, event or object was destroyed, or belongs to another CUDA context",
        803 | 804 => "the driver's kernel module and libraries differ in version; reboot after a driver update",
        304 | 999 if cfg!(windows) => "check that nvidia-smi works; `cugl::Report` describes this host",
        304 | 999 => "check that nvidia-smi works and /dev/nvidia-uvm exists; `cugl::Report` describes this host",
        _ => "`cugl::Report` describes this host and what to change",
    }
}
