//! The backend of this build.

use cugl::GlContext;

#[cfg(feature = "cuda")]
pub type Device = cugl::Cuda;
#[cfg(not(feature = "cuda"))]
pub type Device = cugl::Cpu;

/// Whether there is a GPU's worth of computing to spend.
pub const ON_GPU: bool = cfg!(feature = "cuda");

/// The command line's say in the backend.
#[derive(clap::Args)]
pub struct DeviceOptions {
    /// Copy through host memory even if CUDA and OpenGL are on one GPU
    #[cfg(feature = "cuda")]
    #[arg(long)]
    staged: bool,
}

impl DeviceOptions {
    pub fn open(&self, gl: &impl GlContext) -> cugl::Result<Device> {
        #[cfg(feature = "cuda")]
        if self.staged {
            return Device::builder().transport(cugl::Transport::Staged).build(gl);
        }
        Device::new(gl)
    }
}
