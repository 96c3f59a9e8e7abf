//! Measures a rate, such as frames per second.

use std::time::{Duration, Instant};

/// The time over which each measurement is averaged.
const INTERVAL: Duration = Duration::from_millis(500);

/// The recent rate at which a count has grown.
pub struct Rate {
    /// When the current interval began, and the count at that time.
    since: Instant,
    count: u64,
    /// The rate over the last complete interval.
    latest: Option<f64>,
    /// The rate so far in the current interval, which is reported until an interval is complete.
    provisional: f64,
}

impl Rate {
    /// Starts measuring now, when the count is `count`.
    pub fn starting_at(count: u64) -> Self {
        Self { since: Instant::now(), count, latest: None, provisional: 0.0 }
    }

    /// Records the current count. Returns whether that completes an interval.
    pub fn update(&mut self, count: u64) -> bool {
        let elapsed = self.since.elapsed();
        self.provisional = (count - self.count) as f64 / elapsed.as_secs_f64();
        let is_complete = elapsed >= INTERVAL;
        if is_complete {
            *self = Self { latest: Some(self.provisional), ..Self::starting_at(count) };
        }
        is_complete
    }

    pub fn per_second(&self) -> f64 {
        self.latest.unwrap_or(self.provisional)
    }
}

/// Prints the summary at the end of a run.
pub fn print_summary(name: &str, device: &cugl::Auto, frames: u64, time: Duration, status: &str) {
    let rate = if frames == 0 { 0.0 } else { frames as f64 / time.as_secs_f64() };
    println!("{name}: {device}, {frames} frames, {rate:.1} frames/s, {status}");
}
