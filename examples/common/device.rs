//! The command line's say in the backend.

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
        if self.staged { Cuda::builder().transport(Transport::Staged).build(gl).map(Auto::from) } else { Auto::new(gl) }
    }
}
