//! Launches the kernel in `kernels/egui_viewer.cu`.

use cugl::{ReadWrite, Result, View};

/// The values of the sliders.
#[derive(Clone, Copy, PartialEq)]
pub struct Settings {
    /// Chooses the Julia set's constant: an angle in radians along a path just outside the Mandelbrot set's cardioid.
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
        let x = 0.5 * OUTSIDE * self.shape.cos();
        let y = 0.5 * OUTSIDE * self.shape.sin();
        [x - (x * x - y * y), y - 2.0 * x * y]
    }
}

cugl::include_kernels!("egui_viewer");

impl Kernels {
    /// Adds one sample to each pixel's running mean, which has `samples` samples so far. `means` must have the
    /// picture's shape, and must not be empty.
    pub fn refine(&self, mut means: View<'_, [f32; 3], ReadWrite>, samples: u32, settings: Settings) -> Result<()> {
        let [width, height, _] = means.shape().map(|side| side as u32);
        let pixel = 3.9 / (settings.zoom * (width as f32).hypot(height as f32));
        let c = settings.constant();
        // The inverse powers of the plastic number spread the samples evenly over a pixel.
        let jitter = [0.754_877_7, 0.569_840_3].map(|step| (0.5 + step * samples as f32).fract());
        self.add_sample(means.shape(), &mut means, [width, height], samples, jitter, pixel, c)
    }
}
