//! The command-line option that chooses the backend.

use cugl::backend::GlContext;
use cugl::{Auto, Cuda, Transport};

#[derive(clap::Args)]
pub struct DeviceOptions {
    /// Require CUDA, and copy through host memory even if OpenGL is on the same GPU
    #[arg(long)]
    staged: bool,
}

impl DeviceOptions {
    pub fn open(&self, gl: &impl GlContext) -> cugl::Result<Auto> {
        if self.staged {
            return Ok(Cuda::builder().transport(Transport::Staged).build(gl)?.into());
        }
        Auto::new(gl)
    }
}
