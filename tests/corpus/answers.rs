//! Reads, compares and writes the answers recorded on a GPU. A file of answers is gzipped text, with one line for each
//! test case: its name, a colon, and its results in hexadecimal.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::path::Path;

use flate2::{Compression, read::GzDecoder, write::GzEncoder};

/// Decides whether a result is close enough to the GPU's. The arguments are the index, our result and the GPU's.
pub type Judge = Box<dyn Fn(usize, u64, u64) -> bool>;

pub struct Outcome {
    pub name: String,
    pub values: Vec<u64>,
    /// Called only for results that are not identical to the GPU's.
    pub judge: Judge,
    /// Describes the inputs at an index, for a failure message.
    pub case: Box<dyn Fn(usize) -> String>,
}

/// Whether two floats are both NaN, or differ by at most `absolute + relative * theirs.abs()`.
pub fn are_close(ours: f64, theirs: f64, relative: f64, absolute: f64) -> bool {
    ours.is_nan() && theirs.is_nan()
        || ours == theirs
        || (ours - theirs).abs() <= absolute + relative * theirs.abs().min(f64::MAX)
}

pub fn single(bits: u64) -> f64 {
    f32::from_bits(bits as u32).into()
}

pub fn assert_matches_stored(stored: &[u8], outcomes: &[Outcome]) {
    let mut text = String::new();
    GzDecoder::new(stored).read_to_string(&mut text).unwrap();
    let answers: HashMap<_, _> = text.lines().filter_map(|line| line.split_once(": ")).collect();
    let complaint = |Outcome { name, values, judge, case }: &Outcome| {
        let Some(line) = answers.get(&**name) else { return Some(format!("{name}: no answer is stored")) };
        let theirs = Vec::from_iter(line.split(' ').map(|digits| u64::from_str_radix(digits, 16).unwrap()));
        assert_eq!(values.len(), theirs.len(), "{name}");
        let wrong = Vec::from_iter(
            (0..values.len()).filter(|&at| values[at] != theirs[at] && !judge(at, values[at], theirs[at])),
        );
        let some = wrong.iter().step_by(wrong.len().div_ceil(4).max(1));
        let some = Vec::from_iter(some.map(|&at| format!("{} gives {:x}, not {:x}", case(at), values[at], theirs[at])));
        (!wrong.is_empty()).then(|| format!("{name}: {} of {} differ: {}", wrong.len(), values.len(), some.join("; ")))
    };
    let complaints = Vec::from_iter(outcomes.iter().filter_map(complaint));
    assert!(
        !outcomes.is_empty() && complaints.is_empty(),
        "{} of {}:\n{}",
        complaints.len(),
        outcomes.len(),
        complaints.join("\n")
    );
    println!("{} numbers in {} rows agree", outcomes.iter().map(|it| it.values.len()).sum::<usize>(), outcomes.len());
}

/// Checks a GPU's outcomes against the stored answers, or writes them as new answers if `CUGL_ANSWERS` is set.
pub fn check_or_store(file: &str, stored: &[u8], outcomes: &[Outcome]) {
    let Some(folder) = std::env::var_os("CUGL_ANSWERS") else { return assert_matches_stored(stored, outcomes) };
    let mut encoder =
        GzEncoder::new(std::fs::File::create(Path::new(&folder).join(file)).unwrap(), Compression::best());
    for Outcome { name, values, .. } in outcomes {
        let line = format!("{name}: {}\n", Vec::from_iter(values.iter().map(|value| format!("{value:x}"))).join(" "));
        encoder.write_all(line.as_bytes()).unwrap();
    }
    encoder.finish().unwrap();
}
