//! Times the CPU's algorithms against rayon's sorts and plain loops, on random words.

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice_mut};
use cugl::algorithms::{exclusive_sum, histogram, max, select, sort, sort_by_key};
use cugl::{Backend, Cpu, DeviceArray};
use rayon::slice::ParallelSliceMut;

use crate::results::{Results, Target};
use crate::turns::alternate;
use crate::{ROUNDS, timed};

/// The inputs and outputs of one side. Each algorithm leaves its result in `words` and `output`.
struct Data<W, B> {
    words: W,
    output: W,
    /// About half of the flags are set.
    flags: B,
    bytes: B,
}

type Arrays = Data<DeviceArray<u32, Cpu>, DeviceArray<u8, Cpu>>;
type Vectors = Data<Vec<u32>, Vec<u8>>;

/// A name, cugl's version, and the plain version. The plain version times itself, to leave out its set-up.
type Case = (&'static str, fn(&mut Arrays) -> cugl::Result<()>, fn(&mut Vectors) -> Result<f64>);

fn time_of(work: impl FnOnce()) -> Result<f64> {
    timed(|| {
        work();
        Ok(())
    })
}

const CASES: [Case; 6] = [
    ("sort", |it| sort(&mut it.words), |it| time_of(|| it.words.par_sort_unstable())),
    (
        "sort_pairs",
        |it| sort_by_key(&mut it.words, &mut it.output),
        |it| {
            let mut pairs = Vec::from_iter(it.words.iter().copied().zip(it.output.iter().copied()));
            let seconds = time_of(|| pairs.par_sort_by_key(|&(key, _)| key));
            (it.words, it.output) = pairs.into_iter().unzip();
            seconds
        },
    ),
    (
        "scan",
        |it| exclusive_sum(&mut it.words),
        |it| time_of(|| _ = it.words.iter_mut().fold(0u32, |sum, word| sum.wrapping_add(std::mem::replace(word, sum)))),
    ),
    (
        "select",
        |it| {
            let (mut count, mut kept) = it.output.view().split_at(1)?;
            select(&it.words.view().slice(1..)?, &it.flags.view().slice(1..)?, &mut kept, &mut count)
        },
        |it| {
            let kept = it.words.iter().zip(&it.flags).skip(1).filter(|(_, flag)| **flag != 0);
            time_of(|| {
                it.output[0] = it.output[1..].iter_mut().zip(kept).map(|(to, (from, _))| *to = *from).count() as u32
            })
        },
    ),
    (
        "reduce",
        |it| max(&it.words, &mut it.output.view().slice(..1)?),
        |it| time_of(|| it.output[0] = it.words.iter().copied().fold(0, u32::max)),
    ),
    (
        "histogram",
        |it| histogram(&it.bytes, 0..=255, &mut it.output.view().slice(..256)?),
        |it| {
            let bins = &mut it.output[..256];
            bins.fill(0);
            time_of(|| it.bytes.iter().for_each(|&byte| bins[usize::from(byte)] += 1))
        },
    ),
];

fn array<T: Pod>(cpu: &Cpu, values: &[T]) -> Result<DeviceArray<T, Cpu>> {
    let mut array = cpu.array(values.len())?;
    array.view().copy_from_slice(values)?;
    Ok(array)
}

pub fn measure(cpu: &Cpu, filter: &str, results: &mut Results) -> Result<()> {
    for case in CASES.into_iter().filter(|(name, ..)| name.contains(filter) || filter == "algorithms") {
        let ratios = [20, 24].map(|size| ratio(cpu, case, size)).into_iter().collect::<Result<Vec<_>>>()?;
        results.worst(&format!("cpu_{}_vs_plain", case.0), &ratios, Target::AtLeast(1.0));
    }
    Ok(())
}

fn ratio(cpu: &Cpu, (name, ours, plain): Case, size: u32) -> Result<(String, f64)> {
    let rng = &mut fastrand::Rng::with_seed(5);
    let mut words = vec![0; 1 << size];
    let indices = Vec::from_iter(0..1 << size);
    rng.fill(cast_slice_mut(&mut words));
    if name == "scan" {
        // The sum must not overflow.
        words.iter_mut().for_each(|word| *word %= 256);
    }
    let [flags, bytes] = [1, 255].map(|most| Vec::from_iter(words.iter().map(|_| rng.u8(..=most))));
    let mut arrays = Arrays {
        words: array(cpu, &words)?,
        output: array(cpu, &indices)?,
        flags: array(cpu, &flags)?,
        bytes: array(cpu, &bytes)?,
    };
    let mut vectors = Vectors { words: words.clone(), output: indices.clone(), flags, bytes };

    let mut by_plain_code = || {
        vectors.words.copy_from_slice(&words);
        vectors.output.copy_from_slice(&indices);
        plain(&mut vectors)
    };
    let mut by_cugl = || {
        arrays.words.view().copy_from_slice(&words)?;
        arrays.output.view().copy_from_slice(&indices)?;
        timed(|| Ok(ours(&mut arrays)?))
    };
    let [plain, ours] = alternate(if size > 20 { ROUNDS } else { 51 }, [&mut by_plain_code, &mut by_cugl])?;
    let is_same =
        arrays.words.view().as_slice()? == vectors.words && arrays.output.view().as_slice()? == vectors.output;
    ensure!(is_same, "{name} of 2^{size} differs from the plain code's");
    Ok((format!("2^{size} ({:.2} ms against {:.2})", ours * 1e3, plain * 1e3), plain / ours))
}
