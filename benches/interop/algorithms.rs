//! Times the algorithms against CUB's with CUDA events, on random numbers of each type.

use std::any::type_name;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytemuck::Pod;
use cugl::algorithms::{Number, Sort, exclusive_sum, histogram, max, select, sort, sort_by_key, sum};
use cugl::show::Showable;
use cugl::{Backend, Cuda, DeviceArray};
use fastrand::Rng;

use crate::cub::Cub;
use crate::results::{Results, Target};
use crate::rig::Rig;
use crate::turns::alternate;

const SIZES: [u32; 2] = [20, 24];

pub fn array<T: Pod>(cuda: &Cuda, values: &[T]) -> Result<DeviceArray<T, Cuda>> {
    let mut array = cuda.array(values.len())?;
    array.view().copy_from_slice(values)?;
    Ok(array)
}

/// The input of each kind of algorithm. It is chosen so that CUB's results are exact too, and can be compared bit for
/// bit.
trait Input: Showable {
    /// A histogram reaches from 0 to 2 to this power, and `HISTOGRAM_END` is the end of cugl's range for that.
    const HISTOGRAM_BITS: u32;
    const HISTOGRAM_END: Self;

    /// Any bits, or for a float any number from −1 to 1.
    fn key(rng: &mut Rng) -> Self;
    /// A small whole number.
    fn term(rng: &mut Rng) -> Self;
    /// A number in the histogram's range.
    fn sample(rng: &mut Rng) -> Self;
}

macro_rules! inputs {
    (integers: $($integer:ident $bits:literal),+; floats: $($float:ident),+) => {
        $(impl Input for $integer {
            const HISTOGRAM_BITS: u32 = $bits;
            const HISTOGRAM_END: Self = Self::MAX >> (Self::BITS - $bits);

            fn key(rng: &mut Rng) -> Self {
                rng.$integer(..)
            }

            fn term(rng: &mut Rng) -> Self {
                rng.$integer(..=255)
            }

            fn sample(rng: &mut Rng) -> Self {
                rng.$integer(..=Self::HISTOGRAM_END)
            }
        })+
        $(impl Input for $float {
            const HISTOGRAM_BITS: u32 = 0;
            const HISTOGRAM_END: Self = 1.0;

            fn key(rng: &mut Rng) -> Self {
                2.0 * rng.$float() - 1.0
            }

            fn term(rng: &mut Rng) -> Self {
                rng.i8(-9..=9).into()
            }

            fn sample(rng: &mut Rng) -> Self {
                rng.$float()
            }
        })+
    };
}

inputs!(integers: u8 8, u32 24, u64 24; floats: f32, f64);

/// The arrays that cugl and CUB both work on.
struct Data<T> {
    keys: DeviceArray<T, Cuda>,
    values: DeviceArray<u32, Cuda>,
    /// About half of the flags are set.
    flags: DeviceArray<u8, Cuda>,
    /// The output of a selection. A reduction writes the first element.
    output: DeviceArray<T, Cuda>,
    /// A histogram's bins. A selection writes its count to the first element.
    counts: DeviceArray<u32, Cuda>,
    /// CUB's second buffers for a sort.
    other_keys: DeviceArray<T, Cuda>,
    other_values: DeviceArray<u32, Cuda>,
    /// The initial keys and values, which are restored before each run.
    fresh_keys: DeviceArray<T, Cuda>,
    fresh_values: DeviceArray<u32, Cuda>,
}

impl<T: Pod> Data<T> {
    fn new(cuda: &Cuda, len: usize, input: fn(&mut Rng) -> T) -> Result<Self> {
        let rng = &mut Rng::with_seed(5);
        Ok(Self {
            keys: cuda.array(len)?,
            values: cuda.array(len)?,
            flags: array(cuda, &Vec::from_iter((0..len).map(|_| rng.u8(..2))))?,
            output: cuda.array(len)?,
            counts: cuda.array(256)?,
            other_keys: cuda.array(len)?,
            other_values: cuda.array(len)?,
            fresh_keys: array(cuda, &Vec::from_iter((0..len).map(|_| input(rng))))?,
            fresh_values: array(cuda, &Vec::from_iter(0..len as u32))?,
        })
    }

    fn reset(&mut self) -> cugl::Result<()> {
        self.values.view().copy_from(&self.fresh_values.view())?;
        self.keys.view().copy_from(&self.fresh_keys.view())
    }

    /// Reads all that any algorithm writes, and clears the outputs for the other side.
    fn take_results(&mut self, is_other: bool) -> cugl::Result<[Vec<u8>; 4]> {
        fn take<T: Pod>(array: &mut DeviceArray<T, Cuda>) -> cugl::Result<Vec<u8>> {
            let bytes = array.view().reinterpret()?.to_vec()?;
            array.view().fill(T::zeroed())?;
            Ok(bytes)
        }
        let keys = if is_other { &mut self.other_keys } else { &mut self.keys };
        let values = if is_other { &mut self.other_values } else { &mut self.values };
        Ok([take(keys)?, take(values)?, take(&mut self.output)?, take(&mut self.counts)?])
    }
}

fn address<T: Pod>(array: &mut DeviceArray<T, Cuda>) -> u64 {
    array.view().address()
}

/// One algorithm, as cugl and CUB run it.
struct Case<T> {
    name: &'static str,
    input: fn(&mut Rng) -> T,
    ours: fn(&mut Data<T>) -> cugl::Result<()>,
    /// The function in `cub.cu`, with its `bits` and `arrays` arguments.
    function: &'static str,
    bits: u32,
    arrays: fn(&mut Data<T>) -> Vec<u64>,
}

fn histogram_case<T: Input>() -> Case<T> {
    Case {
        name: "histogram",
        input: T::sample,
        ours: |it| histogram(&it.keys, T::zeroed()..=T::HISTOGRAM_END, &mut it.counts),
        function: "histogram",
        bits: T::HISTOGRAM_BITS,
        arrays: |it| vec![address(&mut it.keys), address(&mut it.counts)],
    }
}

fn pairs_case<T: Input + Number>() -> Case<T> {
    Case {
        name: "sort_pairs",
        input: T::key,
        ours: |it| sort_by_key(&mut it.keys, &mut it.values),
        function: "sort",
        bits: 8 * size_of::<T>() as u32,
        arrays: |it| {
            let keys = [&mut it.keys, &mut it.other_keys].map(address);
            [keys, [&mut it.values, &mut it.other_values].map(address)].concat()
        },
    }
}

fn cases<T: Input + Number>() -> Vec<Case<T>> {
    let greatest = || Case {
        name: "max",
        input: T::key,
        ours: |it| max(&it.keys, &mut it.output.view().slice(..1)?),
        function: "greatest",
        bits: 0,
        arrays: |it| vec![address(&mut it.keys), address(&mut it.output)],
    };
    vec![
        Case {
            name: "sort",
            ours: |it| sort(&mut it.keys),
            arrays: |it| vec![address(&mut it.keys), address(&mut it.other_keys)],
            ..pairs_case()
        },
        pairs_case(),
        Case {
            name: "scan",
            input: T::term,
            ours: |it| exclusive_sum(&mut it.keys),
            function: "exclusive_sum",
            bits: 0,
            arrays: |it| vec![address(&mut it.keys)],
        },
        Case {
            name: "select",
            input: T::key,
            ours: |it| select(&it.keys, &it.flags, &mut it.output, &mut it.counts.view().slice(..1)?),
            function: "select_flagged",
            bits: 0,
            arrays: |it| {
                vec![address(&mut it.keys), address(&mut it.flags), address(&mut it.output), address(&mut it.counts)]
            },
        },
        Case {
            name: "sum",
            input: T::term,
            ours: |it| sum(&it.keys, &mut it.output.view().slice(..1)?),
            function: "sum",
            ..greatest()
        },
        greatest(),
        histogram_case(),
    ]
}

/// Runs the cases, and gathers their figures.
struct Comparison<'a> {
    rig: &'a Rig,
    cub: Cub,
    /// For each algorithm, CUB's time over ours for each type and size.
    ratios: BTreeMap<&'static str, Vec<(String, f64)>>,
    /// Our scratch memory over CUB's, for each case.
    scratch: Vec<(String, f64)>,
}

impl Comparison<'_> {
    fn run_all<T: Pod>(&mut self, cases: Vec<Case<T>>) -> Result<()> {
        cases.iter().try_for_each(|case| SIZES.into_iter().try_for_each(|size| self.run(case, size)))
    }

    fn run<T: Pod>(&mut self, case: &Case<T>, size: u32) -> Result<()> {
        // A fresh backend shows how much scratch memory this case needs.
        let cuda = &Cuda::new(&self.rig.gl)?;
        let len = 1 << size;
        let mut data = Data::new(cuda, len, case.input)?;
        let arrays = (case.arrays)(&mut data);
        let work = self.cub.work::<T>(case.function, &arrays, case.bits)?;

        let data = RefCell::new(data);
        let time = |run: &mut dyn FnMut(&mut Data<T>) -> Result<()>| {
            let data = &mut data.borrow_mut();
            data.reset()?;
            Ok(cuda.time(|| run(data))?.as_secs_f64())
        };
        // SAFETY: the addresses are those of the data.
        let mut theirs = || unsafe { self.cub.run(cuda, len, work) };
        let ours = |data: &mut Data<T>| Ok((case.ours)(data)?);
        let [their_time, our_time] =
            alternate(21, [&mut || time(&mut |_| theirs().map(drop)), &mut || time(&mut { ours })])?;

        let data = &mut data.into_inner();
        data.take_results(false)?;
        data.reset()?;
        ours(data)?;
        let found = data.take_results(false)?;
        data.reset()?;
        // A sort of keys alone leaves the values where they are.
        data.other_values.view().copy_from(&data.fresh_values.view())?;
        let label = format!("{} 2^{size}", type_name::<T>());
        ensure!(found == data.take_results(theirs()?)?, "{} of {label} differs from CUB's", case.name);

        let times = format!("{label} ({:.1} us against {:.1})", our_time * 1e6, their_time * 1e6);
        self.ratios.entry(case.name).or_default().push((times, their_time / our_time));

        let second_buffers = match (case.function, arrays.len()) {
            ("sort", 2) => len * size_of::<T>(),
            ("sort", _) => len * (size_of::<T>() + size_of::<u32>()),
            _ => 0,
        };
        let kept = cuda.resources().into_iter().find(|it| it.label.is_some()).map_or(0, |it| it.bytes);
        let asked = work.temporary_bytes(len)? + second_buffers;
        self.scratch.push((format!("{} of {label}", case.name), kept as f64 / asked as f64));
        Ok(())
    }
}

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    first_calls(&rig.cuda, results)?;
    let mut comparison = Comparison { rig, cub: Cub::new(&rig.cuda)?, ratios: BTreeMap::new(), scratch: Vec::new() };
    let twenty_bits = Case::<u32> {
        name: "sort_pairs_20_bits",
        ours: |it| Sort::new().bits(20).sort_by_key(&mut it.keys, &mut it.values),
        bits: 20,
        ..pairs_case()
    };
    comparison.run_all(vec![twenty_bits])?;
    comparison.run_all(vec![histogram_case::<u8>()])?;
    comparison.run_all(cases::<u32>())?;
    comparison.run_all(cases::<f32>())?;
    comparison.run_all(cases::<u64>())?;
    comparison.run_all(cases::<f64>())?;

    for (name, ratios) in &comparison.ratios {
        results.worst(&format!("{name}_vs_cub"), ratios, Target::AtLeast(0.9));
    }
    let (name, most) = comparison.scratch.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).expect("there are cases");
    results.figure("scratch_over_cub", most, Target::AtMost(1.1), format!("the most, for {name}"));
    Ok(())
}

/// Times the first call of each algorithm. It loads the kernels, which the driver compiles unless they are in its
/// cache.
fn first_calls(cuda: &Cuda, results: &mut Results) -> Result<()> {
    let mut times = Vec::new();
    for case in cases::<u32>() {
        let mut data = Data::new(cuda, 1024, case.input)?;
        let start = Instant::now();
        (case.ours)(&mut data)?;
        cuda.synchronize()?;
        times.push((case.name, start.elapsed().as_secs_f64() * 1e3));
    }
    let each = Vec::from_iter(times.iter().map(|(name, time)| format!("{name} {time:.1}")));
    let most = times.iter().map(|&(_, time)| time).fold(0.0, f64::max);
    results.figure("first_algorithm_ms", most, Target::None, format!("the most of {}", each.join(", ")));
    Ok(())
}
