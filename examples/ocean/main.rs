//! An ocean, as the sum of a quarter of a million waves. It needs an NVIDIA GPU, and cuFFT from the CUDA toolkit.
//!
//! This example shows how to call a CUDA library on a view. A kernel advances the phase of each wave, cuFFT sums the
//! waves, and the result is copied into a texture of slopes. cuFFT is passed the view's stream and address, so its work
//! is ordered with cugl's.

mod cufft;

use std::f32::consts::TAU;

use anyhow::Result;
use common::{Gl, Scene, pass::Pass};
use cufft::Fft;
use cugl::{Auto, Backend, Cuda, DeviceArray, Format, Shared, WriteDiscard};
use glium::uniforms::SamplerWrapFunction::Repeat;
use glium::{Surface, Texture2d, framebuffer::SimpleFrameBuffer, uniform};

/// The side of the square patch of water that is tiled, in samples and in metres.
const SIDE: u32 = 512;
const METRES: f32 = 80.0;

cugl::include_kernels!("ocean");

struct Ocean {
    fft: Fft,
    kernels: Kernels,
    waves: DeviceArray<[f32; 2], Cuda>,
    scratch: DeviceArray<[f32; 2], Cuda>,
    slopes: Shared<Texture2d, Cuda>,
    water: Pass,
    time: f32,
}

/// Generates each wave's complex amplitude at random. Waves along the wind are stronger, and high frequencies are
/// weaker. The result is scaled to a typical slope of 1 in 8.
fn waves() -> Vec<[f32; 2]> {
    let mut rng = fastrand::Rng::with_seed(3);
    let wave_number = |index: u32| TAU / METRES * ((index + SIDE / 2) % SIDE) as f32 - TAU / METRES * (SIDE / 2) as f32;
    let wave = |index| {
        let x = wave_number(index % SIDE);
        let z = wave_number(index / SIDE);
        let k = x.hypot(z).max(1e-3);
        let slope = (0.2 + (0.5 * x + 0.87 * z).abs() / k) * (-0.05 / (k * k) - 0.012 * k * k).exp() / k;
        (slope * (-(1.0 - rng.f32()).ln()).sqrt(), k, TAU * rng.f32())
    };
    let waves: Vec<_> = (0..SIDE * SIDE).map(wave).collect();
    let scale = 0.125 / waves.iter().map(|(slope, ..)| 2.0 * slope * slope).sum::<f32>().sqrt();
    waves.into_iter().map(|(slope, k, phase)| [phase.cos(), phase.sin()].map(|part| part * scale * slope / k)).collect()
}

impl Scene for Ocean {
    const NAME: &str = "ocean";
    const FRAMES: u64 = 10;

    fn new(gl: &Gl, device: &Auto) -> Result<Self> {
        let cuda = common::require_gpu(device)?;
        let start = waves();
        let mut waves = cuda.array(start.len())?;
        waves.view().copy_from_slice(&start)?;
        Ok(Self {
            fft: Fft::new(cuda, SIDE)?,
            kernels: Kernels::load(cuda)?,
            waves,
            scratch: cuda.array(start.len())?,
            slopes: cuda.texture_with_levels(Format::Rg32F, (SIDE, SIDE), u32::MAX)?,
            water: Pass::new(gl, include_str!("water.glsl"))?,
            time: 0.0,
        })
    }

    fn advance(&mut self, seconds: f32) -> Result<()> {
        self.time += seconds;
        let mut scratch = self.scratch.view();
        self.kernels.spectrum([SIDE; 2], &self.waves.view(), &mut scratch, SIDE, METRES, self.time)?;
        self.fft.invert(&mut scratch)?;
        // The mapping is a temporary, so the texture is unmapped at the end of this statement.
        self.slopes.map(WriteDiscard)?.view().copy_from(&scratch)?;
        // SAFETY: the texture was made with all its mip levels.
        unsafe { self.slopes.gl().generate_mipmaps() };
        Ok(())
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        let (width, height) = target.get_dimensions();
        let slopes = self.slopes.gl().sampled().wrap_function(Repeat);
        let aspect = width as f32 / height as f32;
        self.water.draw(target, &uniform! { slopes: slopes.anisotropy(16), metres: METRES, aspect: aspect })
    }

    fn status(&self) -> String {
        format!("{} waves", self.waves.len())
    }
}

fn main() -> Result<()> {
    common::run::<Ocean>()
}
