//! Launches the kernel in `kernels/composite.cu`, or does the same on the CPU.

use cugl::{ImageView, Natives, ReadOnly, Result, WriteDiscard};

use crate::{DISTANCE, FAR, NEAR, ZOOM};

/// The cloud lies within this distance of the plane through the origin.
const REACH: f32 = 1.2;
const GPU_STEP: f32 = 2.0 * REACH / 160.0;
const STEP: f32 = 2.0 * REACH / 28.0;

/// The kernel's struct of this name: the camera's four numbers, the reach, the step and the time.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
pub struct View([f32; 7]);

cugl::kernels! {
    pub struct Cloud {
        fn march(depths: &Texture<f32>, mist: &mut Surface<[f32; 4]>, view: View);
    }
}

impl Cloud {
    /// Gathers the cloud in front of each depth. The images are of one size, R32F and RGBA32F.
    pub fn gather(&self, depth: ImageView<'_, ReadOnly>, mist: ImageView<'_, WriteDiscard>, time: f32) -> Result<()> {
        let [width, height, _] = mist.size();
        match cugl::native((depth, mist))? {
            // SAFETY: the kernel touches only its images.
            Natives::Cuda((depth, mut mist)) => unsafe {
                self.march([width, height], &depth, &mut mist, View([DISTANCE, NEAR, FAR, ZOOM, REACH, GPU_STEP, time]))
            },
            Natives::Cpu((depth, mut mist)) => {
                let depths = depth.as_slice::<f32>()?;
                let slope = |at: u32, side: u32| (2.0 * at as f32 + 1.0 - side as f32) / (height as f32 * ZOOM);
                mist.fill_with(|[x, y, _]| {
                    ray([slope(x, width), slope(y, height)], depths[(y * width + x) as usize], time)
                })
            }
        }
    }
}

fn density([x, y, z]: [f32; 3], time: f32) -> f32 {
    let (mut body, mut at, mut weight) = (0.8 - (0.3 * x * x + 1.5 * y * y + 1.2 * z * z).sqrt(), [x, y, z], 0.2);
    for _ in 0..5 {
        let [x, y, z] = at;
        body += weight * (3.0 * x + 0.4 * time).sin() * (3.0 * y + 1.0).sin() * (3.0 * z + 2.0).cos();
        (at, weight) =
            ([1.6 * y + 1.2 * z, 0.96 * z - 0.72 * y - 1.6 * x, 1.28 * z - 0.96 * y + 1.2 * x], 0.65 * weight);
    }
    (12.0 * body).clamp(0.0, 1.0)
}

fn ray([right, up]: [f32; 2], depth: f32, time: f32) -> [f32; 4] {
    let end = (NEAR * FAR / (FAR - depth * (FAR - NEAR))).min(DISTANCE + REACH);
    let (mut ahead, mut light, mut clear) = (DISTANCE - REACH, [0.0; 3], 1.0);
    while ahead < end && clear > 0.005 {
        let [x, y, z] = [right * ahead, up * ahead, DISTANCE - ahead];
        let here = density([x, y, z], time);
        if here > 0.0 {
            let sun = (-1.5
                * (density([x - 0.09, y + 0.1, z + 0.06], time) + density([x - 0.24, y + 0.28, z + 0.16], time)))
            .exp();
            let taken = clear * (1.0 - (-2.6 * here * STEP.min(end - ahead)).exp());
            let color = [0.05 + 1.9 * sun, 0.07 + 1.7 * sun, 0.15 + 1.5 * sun];
            (light, clear) = ([0, 1, 2].map(|channel| light[channel] + taken * color[channel]), clear - taken);
        }
        ahead += STEP;
    }
    [light[0], light[1], light[2], clear]
}
