//! Times ten typical kernels with guards against the same kernels with none.

use anyhow::{Result, ensure};
use bytemuck::Pod;
use cugl::{Backend, Cuda, DeviceArray, Launch};
use dev_kernels::workloads::Kernels;

use crate::results::{Results, Target};
use crate::rig::{Rig, gpu_time, random_word};
use crate::turns::alternate;

type Array<T> = DeviceArray<T, Cuda>;

struct Comparison<'a> {
    cuda: &'a Cuda,
    /// The kernels with no guards, and with guards.
    sides: [Kernels; 2],
    results: &'a mut Results,
    ratios: Vec<(String, f64)>,
}

impl Comparison<'_> {
    /// Times a kernel that writes `len` elements, and checks that both sides write the same bits.
    fn time<T: Pod>(
        &mut self,
        name: &str,
        len: u32,
        launch: impl Fn(&Kernels, &mut Array<T>) -> cugl::Result<()>,
    ) -> Result<()> {
        let written = |kernels| -> Result<Vec<u32>> {
            let mut output = self.cuda.array(len as usize)?;
            launch(kernels, &mut output)?;
            Ok(output.view().reinterpret()?.to_vec()?)
        };
        let [plain, guarded] = &self.sides;
        let expected = written(plain)?;
        ensure!(expected.iter().any(|&word| word != 0) && expected == written(guarded)?, "{name} has wrong results");

        let output = std::cell::RefCell::new(self.cuda.array(len as usize)?);
        let time =
            |kernels, count| gpu_time(self.cuda.stream(), count, || Ok(launch(kernels, &mut output.borrow_mut())?));
        // Each turn takes about 5 ms.
        let count = (5e-3 / time(plain, 1)?).ceil() as u32;
        let times = alternate(9, [&mut || time(plain, count), &mut || time(guarded, count)])?;
        self.results.speedup(&format!("guarded_{name}"), times, Target::None);
        self.ratios.push((name.into(), times[0] / times[1]));
        Ok(())
    }
}

/// Returns an array of random floats from 1 to 2, as any type.
fn random<T: Pod>(cuda: &Cuda, len: u32) -> Result<Array<T>> {
    let mut array = cuda.array(len as usize)?;
    let mut words = array.view().reinterpret()?;
    words.copy_from_slice(&Vec::from_iter((0..words.len()).map(random_word)))?;
    Ok(array)
}

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    let cuda = &rig.cuda;
    // SAFETY: each launch below has the sizes that its kernel needs.
    let sides = [unsafe { Kernels::load_unguarded(cuda) }?, Kernels::load(cuda)?];
    let mut each = Comparison { cuda, sides, results, ratios: Vec::new() };
    let line = |threads: u32| Launch::grid([threads / 256], [256]);
    let square = |side: u32| Launch::grid([side / 16; 2], [16; 2]);
    let (large, n, bodies) = (1 << 26, 1 << 24, 1 << 16);
    let (floats, words, stars) = (random::<f32>(cuda, large)?, random::<u32>(cuda, n)?, random(cuda, bodies)?);
    let mut indices = cuda.array::<u32>(n as usize)?;
    let mut rng = fastrand::Rng::with_seed(1);
    indices.view().copy_from_slice(&Vec::from_iter((0..n).map(|_| rng.u32(..))))?;

    each.time("saxpy", large, |kernels, out| kernels.saxpy(line(large), &floats, out, large))?;
    each.time("gather", n, |kernels, out| kernels.gather(line(n), &floats, &indices, out, n))?;
    each.time("stencil", n, |kernels, out| kernels.stencil(square(4096), &floats, out, 4096))?;
    each.time("blur", 2048 * 2048, |kernels, out| kernels.blur(square(2048), &floats, out, 2048))?;
    each.time("transpose", n, |kernels, out| kernels.transpose(square(4096), &floats, out, 4096))?;
    each.time("matmul", 1024 * 1024, |kernels, out| kernels.matmul(square(1024), &floats, &floats, out, 1024))?;
    each.time("nbody", bodies, |kernels, out| kernels.nbody(line(bodies), &stars, out, bodies))?;
    each.time("reduce", n / 256, |kernels, out| kernels.reduce(line(n), &floats, out, n))?;
    each.time("histogram", 256, |kernels, out| kernels.histogram(line(n / 16), &words, out, n))?;
    each.time("march", 1024 * 1024, |kernels, out| kernels.march(square(1024), &floats, out, 1024))?;

    let Comparison { results, ratios, .. } = each;
    let mean = (ratios.iter().map(|(_, ratio)| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    results.figure("guarded_vs_plain", mean, Target::AtLeast(0.95), "the geometric mean of those ten".into());
    results.worst("guarded_worst_vs_plain", &ratios, Target::AtLeast(0.8));
    Ok(())
}
