//! Launches the kernel in `kernels/postprocess.cu`.

use cugl::{ImageView, ReadOnly, Result, WriteDiscard};

/// The largest blur radius, in texels. The work grows with its square.
const MAX_BLUR: f32 = 24.0;

cugl::include_kernels!("postprocess");

impl Kernels {
    /// Keeps the middle row sharp, and blurs more towards the top and bottom. Both images are RGBA16F, of the same
    /// size.
    pub fn defocus(&self, sharp: ImageView<'_, ReadOnly>, mut blurred: ImageView<'_, WriteDiscard>) -> Result<()> {
        let [width, height, _] = blurred.size();
        let blur = (height as f32 / 36.0).min(MAX_BLUR);
        self.disc_means([width, height], &sharp, &mut blurred, blur)
    }
}
