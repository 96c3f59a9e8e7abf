//! The algorithms against CUB's, on random words, timed on the GPU.

use std::cell::RefCell;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice_mut};
use cugl::algorithms::{Sort, exclusive_sum, histogram, max, select, sort, sort_by_key};
use cugl::{Backend, Cuda, DeviceArray};

use crate::cub::{Cub, Work};
use crate::results::{Results, Target};
use crate::rig::Rig;
use crate::turns::alternate;

const SIZES: [u32; 2] = [20, 24];

pub fn array<T: Pod>(cuda: &Cuda, values: &[T]) -> Result<DeviceArray<T, Cuda>> {
    let mut array = cuda.array(values.len())?;
    array.view().copy_from_slice(values)?;
    Ok(array)
}

/// What either side works on.
struct Data {
    keys: DeviceArray<u32, Cuda>,
    values: DeviceArray<u32, Cuda>,
    bytes: DeviceArray<u8, Cuda>,
    /// Half of them are set.
    flags: DeviceArray<u8, Cuda>,
    one: DeviceArray<u32, Cuda>,
    bins: DeviceArray<u32, Cuda>,
    /// CUB's second buffers for a sort.
    others: [DeviceArray<u32, Cuda>; 2],
    /// What the keys and the values start as.
    fresh: [DeviceArray<u32, Cuda>; 2],
}

impl Data {
    fn new(cuda: &Cuda, len: usize) -> Result<Self> {
        let (rng, mut words) = (&mut fastrand::Rng::with_seed(5), vec![0u32; len]);
        rng.fill(cast_slice_mut(&mut words));
        Ok(Self {
            keys: cuda.array(len)?,
            values: cuda.array(len)?,
            bytes: array(cuda, &Vec::from_iter((0..len).map(|_| rng.u8(..))))?,
            flags: array(cuda, &Vec::from_iter((0..len).map(|_| rng.u8(..2))))?,
            one: cuda.array(1)?,
            bins: cuda.array(256)?,
            others: [cuda.array(len)?, cuda.array(len)?],
            fresh: [array(cuda, &words)?, array(cuda, &Vec::from_iter(0..len as u32))?],
        })
    }

    fn reset(&mut self) -> cugl::Result<()> {
        self.one.view().fill(0).and(self.bins.view().fill(0))?;
        self.values.view().copy_from(&self.fresh[1].view()).and(self.keys.view().copy_from(&self.fresh[0].view()))
    }

    /// All that any algorithm writes.
    fn results(&mut self, is_other: bool) -> cugl::Result<Vec<Vec<u32>>> {
        let [keys, values] = if is_other { self.others.each_mut() } else { [&mut self.keys, &mut self.values] };
        [keys, values, &mut self.one, &mut self.bins].map(|array| array.view().to_vec()).into_iter().collect()
    }

    fn cases(&mut self) -> [(&'static str, Ours, Work); 7] {
        let [first, second] = &mut self.others;
        let [keys, values, one, bins, first, second] =
            [&mut self.keys, &mut self.values, &mut self.one, &mut self.bins, first, second]
                .map(|it| it.view().address());
        let [bytes, flags] = [&mut self.bytes, &mut self.flags].map(|it| it.view().address());
        let sorting =
            |values, bits| Work::Sort { keys: [keys, first], values: [values, second], bits, are_floats: false };
        [
            ("sort", |it| sort(&mut it.keys), sorting(0, 32)),
            ("sort_pairs", |it| sort_by_key(&mut it.keys, &mut it.values), sorting(values, 32)),
            (
                "sort_pairs_20_bits",
                |it| Sort::new().bits(20).sort_by_key(&mut it.keys, &mut it.values),
                sorting(values, 20),
            ),
            ("scan", |it| exclusive_sum(&mut it.keys), Work::ExclusiveSum { values: keys }),
            (
                "select",
                |it| select(&it.keys, &it.flags, &mut it.values, &mut it.one),
                Work::Select { values: keys, flags, kept: values, count: one },
            ),
            ("reduce", |it| max(&it.keys, &mut it.one), Work::Max { values: keys, result: one }),
            ("histogram", |it| histogram(&it.bytes, 0..=255, &mut it.bins), Work::Histogram { bytes, bins }),
        ]
    }
}

type Ours = fn(&mut Data) -> cugl::Result<()>;

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    first_calls(&rig.cuda, results)?;
    let (mut cub, mut ratios, mut scratch) = (Cub::new(&rig.cuda)?, Vec::new(), Vec::new());
    for size in SIZES {
        for case in 0..7 {
            // A backend of its own shows how much scratch memory this needs.
            let (cuda, len) = (&Cuda::new(&rig.gl)?, 1 << size);
            let data = RefCell::new(Data::new(cuda, len)?);
            let (name, ours, work) = data.borrow_mut().cases()[case];
            let time = |run: &mut dyn FnMut(&mut Data) -> Result<()>| {
                let data = &mut data.borrow_mut();
                data.reset()?;
                Ok(cuda.time(|| run(data))?.as_secs_f64())
            };
            // SAFETY: the addresses are those of the data.
            let mut theirs = || unsafe { cub.run(cuda, len, work) };
            let [theirs_time, our_time] =
                alternate(21, [&mut || time(&mut |_| theirs().map(drop)), &mut || time(&mut |data| Ok(ours(data)?))])?;

            let data = &mut data.into_inner();
            let found = data.results(false)?;
            data.reset()?;
            ensure!(found == data.results(theirs()?)?, "{name} of {len} differs from CUB's");
            let times = format!("2^{size} ({:.1} us against {:.1})", our_time * 1e6, theirs_time * 1e6);
            ratios.push((name, (times, theirs_time / our_time)));

            let second_buffers =
                if let Work::Sort { values, .. } = work { len * if values[0] == 0 { 4 } else { 8 } } else { 0 };
            let kept = cuda.resources().into_iter().find(|it| it.label.is_some()).map_or(0, |it| it.bytes);
            scratch.push((format!("{name} of 2^{size}"), kept as f64 / (cub.asks(len, work)? + second_buffers) as f64));
        }
    }
    for (name, _) in &ratios[..7] {
        let sizes = Vec::from_iter(ratios.iter().filter(|(other, _)| other == name).map(|(_, ratio)| ratio.clone()));
        results.worst(&format!("{name}_vs_cub"), &sizes, Target::AtLeast(0.9));
    }
    let (name, most) = scratch.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).expect("there are cases");
    results.figure("scratch_over_cub", most, Target::AtMost(1.1), format!("the most, for {name}"));
    Ok(())
}

/// These load the kernels, which the driver compiles unless it has them in its cache.
fn first_calls(cuda: &Cuda, results: &mut Results) -> Result<()> {
    let (mut data, mut times) = (Data::new(cuda, 1024)?, Vec::new());
    for (name, ours, _) in data.cases().into_iter().filter(|(name, ..)| !name.contains("pairs")) {
        let start = Instant::now();
        ours(&mut data).and(cuda.synchronize())?;
        times.push((name, start.elapsed().as_secs_f64() * 1e3));
    }
    let each = Vec::from_iter(times.iter().map(|(name, time)| format!("{name} {time:.1}")));
    let most = times.iter().map(|&(_, time)| time).fold(0.0, f64::max);
    results.figure("first_algorithm_ms", most, Target::None, format!("the most of {}", each.join(", ")));
    Ok(())
}
