//! Times several implementations in alternation, so that a change in the machine's speed affects all of them equally.

use anyhow::{Context, Result};

/// Runs the sides in turn, once to warm up and then `rounds` times. Each returns its time, and the medians are
/// returned.
pub fn alternate<const N: usize>(rounds: usize, mut sides: [&mut dyn FnMut() -> Result<f64>; N]) -> Result<[f64; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..=rounds {
        for (index, (side, times)) in sides.iter_mut().zip(&mut times).enumerate() {
            times.push(side().with_context(|| format!("side {index} in round {}", times.len()))?);
        }
    }
    Ok(times.map(|mut times| {
        times[1..].sort_by(f64::total_cmp);
        times[1 + rounds / 2]
    }))
}
