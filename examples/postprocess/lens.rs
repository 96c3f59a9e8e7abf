//! Launches the kernel in `kernels/postprocess.cu`, or does the same on the CPU.

use cugl::half::f16;
use cugl::half::slice::HalfFloatSliceExt;
use cugl::{ImageView, Natives, ReadOnly, Result, WriteDiscard};

/// The work grows with the square of the radius, which is in texels.
const WIDEST_BLUR: f32 = 24.0;

cugl::kernels! {
    pub struct Lens {
        fn disc_means(sharp: &Texture<[f32; 4]>, blurred: &mut Surface<[f16; 4]>, blur: f32);
    }
}

impl Lens {
    /// Keeps the middle row sharp, and blurs more and more above and below it. The images are alike, and RGBA16F.
    pub fn defocus(&self, sharp: ImageView<'_, ReadOnly>, blurred: ImageView<'_, WriteDiscard>) -> Result<()> {
        let [width, height, _] = blurred.size();
        let blur = (height as f32 / 36.0).min(WIDEST_BLUR);
        match cugl::native((sharp, blurred))? {
            // SAFETY: the kernel touches only its images.
            Natives::Cuda((sharp, mut blurred)) => unsafe {
                self.disc_means([width, height], &sharp, &mut blurred, blur)
            },
            Natives::Cpu((sharp, mut blurred)) => {
                let sharp = sharp.as_slice::<[f16; 4]>()?.as_flattened().to_f32_vec();
                let (sharp, size) = (sharp.as_chunks().0, [width as i32, height as i32]);
                blurred.fill_with(|[x, y, _]| disc_mean(sharp, size, x as i32, y as i32, blur).map(f16::from_f32))
            }
        }
    }
}

fn disc_mean(texels: &[[f32; 4]], [width, height]: [i32; 2], x: i32, y: i32, blur: f32) -> [f32; 4] {
    let radius = blur * (2.0 * y as f32 / height as f32 - 1.0).abs();
    let reach = radius.ceil() as i32;
    let (mut sum, mut total) = ([0.0; 3], 0.0);
    for dy in -reach..reach + 1 {
        for dx in -reach..reach + 1 {
            let weight = (radius + 1.0 - ((dx * dx + dy * dy) as f32).sqrt()).clamp(0.0, 1.0);
            let texel = texels[((y + dy).clamp(0, height - 1) * width + (x + dx).clamp(0, width - 1)) as usize];
            sum = [sum[0] + weight * texel[0], sum[1] + weight * texel[1], sum[2] + weight * texel[2]];
            total += weight;
        }
    }
    [sum[0] / total, sum[1] / total, sum[2] / total, 1.0]
}
