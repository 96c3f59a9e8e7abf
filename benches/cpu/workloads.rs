//! Launches the kernels of dev-kernels/kernels/workloads.cu, with or without the sanitizer.

use cugl::kernel::expansion::LoadedKernels;
use cugl::kernel::{Filter, Sampling};
use cugl::{Backend, Cpu, DeviceArray, Format, Launch, ReadOnly, ReadWrite, Result, Shared};
use dev_kernels::workloads::Kernels;
use glium::texture::{Texture2d, Texture3d};

pub const NAMES: [&str; 13] = [
    "saxpy",
    "gather",
    "stencil",
    "blur",
    "transpose",
    "matmul",
    "nbody",
    "reduce",
    "histogram",
    "march",
    "warp_sums",
    "zoom",
    "volume",
];

/// The side of the volume that `march` assumes.
const VOXELS: u32 = 256;

pub fn load(cpu: &Cpu, is_checked: bool) -> Result<Kernels> {
    LoadedKernels::from_ptx(cpu, dev_kernels::WORKLOADS, is_checked)
}

/// The kernels' memory.
pub struct Workloads {
    /// The side of the largest square of threads. The benchmark's is 1,024, and the other sizes are in proportion.
    side: u32,
    floats: DeviceArray<f32, Cpu>,
    words: DeviceArray<u32, Cpu>,
    output: DeviceArray<f32, Cpu>,
    pictures: [Shared<Texture2d, Cpu>; 2],
    voxels: Shared<Texture3d, Cpu>,
}

impl Workloads {
    /// `side` must be a multiple of 128.
    pub fn new(cpu: &Cpu, side: u32) -> Result<Self> {
        let len = (side * side) as usize;
        let hash = |index: usize| (index as u32).wrapping_mul(2_654_435_761).rotate_left(13).wrapping_mul(40_503);
        let number = |index| (hash(index) >> 8) as f32 / (1 << 24) as f32;
        let mut floats = cpu.array(VOXELS.pow(3) as usize)?;
        floats.view().slice(..16 * len)?.fill_with(number)?;
        let mut words = cpu.array(len)?;
        words.view().fill_with(hash)?;
        let picture = || cpu.texture::<Texture2d>(Format::Rgba8, (side, side));
        let mut pictures = [picture()?, picture()?];
        pictures[0].map(ReadWrite)?.view().fill_with(|[x, y, _]| hash((x + side * y) as usize).to_le_bytes())?;
        let mut voxels = cpu.texture::<Texture3d>(Format::R32F, (side / 4, side / 4, side / 4))?;
        voxels.map(ReadWrite)?.view().fill_with(|[x, y, z]| number((x + side * (y + side * z)) as usize))?;
        Ok(Self { side, floats, words, output: cpu.array(len)?, pictures, voxels })
    }

    /// Clears the output, and passes `measure` a closure that launches a kernel. Returns what `measure` does, and the
    /// output's bytes.
    pub fn run<T>(
        &mut self,
        kernels: &Kernels,
        name: &str,
        measure: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> T,
    ) -> Result<(T, Vec<u8>)> {
        let side = self.side;
        let len = side * side;
        let line = |threads: u32| Launch::from(threads as usize).block([256]);
        let square = |side: u32| Launch::from([side, side]).block([16, 16]);
        let linear = Sampling::new().filter(Filter::Linear);
        let floats = &mut self.floats.view();
        let words = &self.words.view();
        let mut output = self.output.view();
        output.fill(0.0)?;
        if name == "zoom" {
            let [from, to] = &mut self.pictures;
            let mut from = from.map(ReadOnly)?;
            let mut to = to.map(ReadWrite)?;
            let measured =
                measure(&mut || kernels.zoom(square(side), &from.view().sampled(linear), &mut to.view(), side));
            return Ok((measured, to.view().to_vec::<[u8; 4]>()?.concat()));
        }
        let mut voxels = if name == "volume" { Some(self.voxels.map(ReadOnly)?) } else { None };
        let measured = measure(&mut || match (name, &mut voxels) {
            ("saxpy", _) => kernels.saxpy(line(len), &*floats, &mut output, len),
            ("gather", _) => kernels.gather(line(len), &*floats, words, &mut output, len),
            ("stencil", _) => kernels.stencil(square(side), &*floats, &mut output, side),
            ("blur", _) => kernels.blur(square(side / 4), &*floats, &mut output, side / 4),
            ("transpose", _) => kernels.transpose(square(side), &*floats, &mut output, side),
            ("matmul", _) => kernels.matmul(square(side / 4), &*floats, &*floats, &mut output, side / 4),
            ("nbody", _) => {
                let bodies = floats.reborrow().reinterpret()?;
                kernels.nbody(line(4 * side), &bodies, &mut output.reborrow().reinterpret()?, 4 * side)
            }
            ("reduce", _) => kernels.reduce(line(len), &*floats, &mut output, len),
            ("histogram", _) => kernels.histogram(line(len / 16), words, &mut output.reborrow().reinterpret()?, len),
            ("march", _) => kernels.march(square(side / 8), &*floats, &mut output, side / 8),
            ("warp_sums", _) => kernels.warp_sums(line(len), &*floats, &mut output, len),
            (_, Some(voxels)) => {
                kernels.volume(square(side / 8), &voxels.view().sampled(linear), &mut output, side / 8)
            }
            _ => unreachable!("`{name}` is not one of the kernels"),
        });
        Ok((measured, bytemuck::cast_slice(&output.to_vec()?).into()))
    }
}
