//! Launches the kernel in `kernels/postprocess.cu`.

use cugl::{ImageView, ReadOnly, Result, WriteDiscard};

/// The work grows with the square of the radius, which is in texels.
const WIDEST_BLUR: f32 = 24.0;

cugl::include_kernels!("postprocess");

impl Kernels {
    /// Keeps the middle row sharp, and blurs more and more above and below it. The images are alike, and RGBA16F.
    pub fn defocus(&self, sharp: ImageView<'_, ReadOnly>, mut blurred: ImageView<'_, WriteDiscard>) -> Result<()> {
        let [width, height, _] = blurred.size();
        let blur = (height as f32 / 36.0).min(WIDEST_BLUR);
        // SAFETY: the kernel touches only its images.
        unsafe { self.disc_means([width, height], &sharp, &mut blurred, blur) }
    }
}
