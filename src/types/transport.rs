//! Describes CUDA devices, and the *transport*: the way in which a GL object's contents reach CUDA.

use std::fmt;

/// The way in which a [`Cuda`](crate::Cuda) backend reaches the contents of GL objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transport {
    /// CUDA works in the GL object's own memory. OpenGL must run on the same NVIDIA GPU.
    Direct,
    /// CUDA works on a copy. Each map and unmap copies through host memory, in the directions that the map flags
    /// require.
    Staged,
    /// There are no GL objects, because the backend was made by [`without_gl`](crate::Cuda::without_gl).
    None,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Direct => "direct",
            Self::Staged => "staged",
            Self::None => "no transport",
        })
    }
}

/// A CUDA device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The device's index among those that CUDA can see.
    pub ordinal: usize,
    /// The product name.
    pub name: String,
    /// Whether the OpenGL context runs on this device.
    pub drives_gl: bool,
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CUDA device {} ({})", self.ordinal, self.name)
    }
}

/// Why a transport is in use. Its text includes the remedy, where there is one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// OpenGL and CUDA are on the same GPU.
    SameDevice,
    /// The program asked for [`Transport::Staged`].
    Requested,
    /// The app's user set `CUGL_BACKEND=staged`.
    Environment,
    /// The backend was made without OpenGL.
    WithoutGl,
    /// OpenGL is not on NVIDIA's driver.
    #[non_exhaustive]
    ForeignGl {
        /// `GL_RENDERER`.
        renderer: String,
    },
    /// OpenGL is on an NVIDIA GPU that CUDA does not list.
    #[non_exhaustive]
    HiddenDevice {
        /// `GL_RENDERER`.
        renderer: String,
        /// The device that CUDA uses.
        cuda: Box<DeviceInfo>,
    },
    /// The program asked for a different device from the one that OpenGL runs on.
    #[non_exhaustive]
    OtherDevice {
        /// The device that OpenGL uses.
        gl: Box<DeviceInfo>,
        /// The device that CUDA uses.
        cuda: Box<DeviceInfo>,
    },
    /// Both are on the same GPU, but the driver refused to share a trial buffer.
    #[non_exhaustive]
    Refused {
        /// `GL_RENDERER`.
        renderer: String,
        /// The driver's error message.
        cause: String,
    },
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SameDevice => f.write_str("OpenGL and CUDA are on the same GPU"),
            Self::Requested => f.write_str("the program asked for it"),
            Self::WithoutGl => f.write_str("the backend was made without OpenGL"),
            Self::Environment => f.write_str("CUGL_BACKEND=staged is set. Unset it to avoid the copies"),
            Self::ForeignGl { renderer } if cfg!(windows) => write!(
                f,
                "OpenGL runs on \"{renderer}\", not on NVIDIA's driver. On a hybrid laptop, choose \
                 \"High performance\" for this program in Windows' graphics settings; over Remote Desktop, start it \
                 before connecting"
            ),
            Self::ForeignGl { renderer } if renderer.contains("D3D12") => write!(
                f,
                "OpenGL runs on \"{renderer}\", as under WSL2, where CUDA cannot share its memory. Run natively on \
                 Linux or Windows to avoid the copies"
            ),
            Self::ForeignGl { renderer } => write!(
                f,
                "OpenGL runs on \"{renderer}\", not on NVIDIA's driver. On a hybrid laptop, set \
                 __NV_PRIME_RENDER_OFFLOAD=1 and __GLX_VENDOR_LIBRARY_NAME=nvidia; in a container, set \
                 NVIDIA_DRIVER_CAPABILITIES=all; over a remote display, use VirtualGL or render headless"
            ),
            Self::HiddenDevice { renderer, cuda } => write!(
                f,
                "OpenGL runs on \"{renderer}\", which CUDA does not list, and kernels run on {cuda}. Add OpenGL's GPU \
                 to CUDA_VISIBLE_DEVICES, use a local display, and do not set __GL_THREADED_OPTIMIZATIONS=1"
            ),
            Self::OtherDevice { gl, cuda } => {
                write!(f, "OpenGL runs on {gl} and kernels on {cuda}. Choose device {} to share memory", gl.ordinal)
            }
            Self::Refused { renderer, cause } => write!(
                f,
                "OpenGL runs on \"{renderer}\", but the driver refused to share a buffer ({cause}). Check that its \
                 OpenGL and CUDA libraries have the same version"
            ),
        }
    }
}

/// The transport in use, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransportInfo {
    /// The transport.
    pub kind: Transport,
    /// Why it was chosen.
    pub reason: Reason,
}

impl fmt::Display for TransportInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, because {}", self.kind, self.reason)
    }
}
