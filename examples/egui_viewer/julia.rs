//! Launches the kernel in `kernels/egui_viewer.cu`, or does the same on the CPU.

use cugl::{Natives, ReadWrite, Result, View};

const ITERATIONS: u32 = 400;

/// What the sliders choose.
#[derive(Clone, Copy, PartialEq)]
pub struct Settings {
    /// Where the Julia set's constant is, in radians around the outside of the Mandelbrot set's cardioid.
    pub shape: f32,
    pub zoom: f32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { shape: 2.87, zoom: 1.0 }
    }
}

impl Settings {
    fn constant(self) -> [f32; 2] {
        const OUTSIDE: f32 = 1.02;
        let (x, y) = (0.5 * OUTSIDE * self.shape.cos(), 0.5 * OUTSIDE * self.shape.sin());
        [x - (x * x - y * y), y - 2.0 * x * y]
    }
}

cugl::kernels! {
    pub struct Julia {
        fn add_sample(means: &mut [[f32; 3]], size: [u32; 2], samples: u32, jitter: [f32; 2], pixel: f32, c: [f32; 2]);
    }
}

impl Julia {
    /// Adds a sample to each pixel's mean of `samples` colours. The view has the picture's shape, and is not empty.
    pub fn refine(&self, means: View<'_, [f32; 3], ReadWrite>, samples: u32, settings: Settings) -> Result<()> {
        let [width, height, _] = means.shape().map(|side| side as u32);
        let pixel = 3.9 / (settings.zoom * (width as f32).hypot(height as f32));
        let c = settings.constant();
        // The inverse powers of the plastic number spread the samples evenly over a pixel.
        let jitter = [0.754_877_7, 0.569_840_3].map(|step| (0.5 + step * samples as f32).fract());
        match cugl::native(means)? {
            // SAFETY: the slice has `width * height` means.
            Natives::Cuda(mut means) => unsafe {
                self.add_sample([width, height], &mut means, [width, height], samples, jitter, pixel, c)
            },
            Natives::Cpu(mut means) => {
                for (index, mean) in (0..).zip(means.as_mut_slice()?) {
                    let x = ((index % width) as f32 + jitter[0] - 0.5 * width as f32) * pixel;
                    let y = ((index / width) as f32 + jitter[1] - 0.5 * height as f32) * pixel;
                    let sample = color(x, y, c);
                    let old = if samples == 0 { sample } else { *mean };
                    *mean = std::array::from_fn(|i| old[i] + (sample[i] - old[i]) / (samples + 1) as f32);
                }
                Ok(())
            }
        }
    }
}

fn color(mut x: f32, mut y: f32, [c_x, c_y]: [f32; 2]) -> [f32; 3] {
    for iteration in 0..ITERATIONS {
        let square = x * x + y * y;
        if square > 256.0 {
            let time = (iteration as f32 + 4.0 - square.log2().log2()).max(0.0);
            let (hue, glow) = (0.42 * time.sqrt(), time / (time + 14.0));
            return [1.9, 2.6, 3.5].map(|shift| glow * (0.55 + 0.45 * (hue + shift).cos()));
        }
        (x, y) = (x * x - y * y + c_x, 2.0 * x * y + c_y);
    }
    [0.0; 3]
}
