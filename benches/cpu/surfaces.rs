//! Runs one 3-D stencil on a `Surface` and on a `Slice`.

use cugl::kernel::expansion::LoadedKernels;
use cugl::{Backend, Cpu, DeviceArray, Format, ReadOnly, ReadWrite, Result, Shared};
use glium::texture::Texture3d;

cugl::kernels! {
    struct Kernels {
        safe fn on_slice(from: &[f32], to: &mut [f32], side: u32);
        safe fn on_surface(from: &Surface<f32, Volume>, to: &mut Surface<f32, Volume>, side: u32);
    }
}

/// The kernels, and their input and output in both forms.
pub struct Stencils {
    kernels: Kernels,
    side: u32,
    arrays: [DeviceArray<f32, Cpu>; 2],
    images: [Shared<Texture3d, Cpu>; 2],
}

impl Stencils {
    pub fn new(cpu: &Cpu, side: u32, is_checked: bool) -> Result<Self> {
        let kernels = LoadedKernels::from_ptx(cpu, dev_kernels::BENCHMARK, is_checked)?;
        let len = side.pow(3) as usize;
        let image = || cpu.texture::<Texture3d>(Format::R32F, (side, side, side));
        let mut arrays = [cpu.array(len)?, cpu.array(len)?];
        let mut images = [image()?, image()?];
        let values = Vec::from_iter((0..len).map(|index| (index * index % 97) as f32));
        for (array, image) in arrays.iter_mut().zip(&mut images) {
            array.view().copy_from_slice(&values)?;
            image.map(ReadWrite)?.view().copy_from_slice(&values)?;
        }
        Ok(Self { kernels, side, arrays, images })
    }

    /// Passes `measure` a closure that launches one of the kernels. Returns what `measure` does, and the output.
    pub fn run<T>(
        &mut self,
        is_on_surface: bool,
        measure: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> T,
    ) -> Result<(T, Vec<f32>)> {
        let Self { kernels, side, .. } = self;
        if is_on_surface {
            let [from, to] = &mut self.images;
            let mut from = from.map(ReadOnly)?;
            let mut to = to.map(ReadWrite)?;
            let measured = measure(&mut || kernels.on_surface([*side; 3], &from.view(), &mut to.view(), *side));
            return Ok((measured, to.view().to_vec()?));
        }
        let [from, to] = &mut self.arrays;
        let measured = measure(&mut || kernels.on_slice([*side; 3], &from.view(), &mut to.view(), *side));
        Ok((measured, to.view().to_vec()?))
    }
}
