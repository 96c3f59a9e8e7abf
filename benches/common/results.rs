//! Collects a benchmark's figures, compares them with their targets, and formats them as a table and as JSON.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

/// The command-line options that every benchmark has.
#[derive(clap::Args)]
pub struct Output {
    /// Print one JSON object instead of a table.
    #[arg(long)]
    json: bool,
    /// Fail if a target is missed.
    #[arg(long)]
    check: bool,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

pub struct Results {
    pub table: String,
    pub json: Value,
    /// The keys whose targets were not met.
    pub missed: Vec<String>,
    /// Appended to each key.
    pub suffix: &'static str,
}

impl Results {
    /// Starts an empty table. `report` describes the OpenGL driver, in a benchmark whose figures depend on it.
    pub fn new(device: &str, report: Option<&cugl::Report>, suffix: &'static str) -> Self {
        let mut table = device.to_owned();
        let mut json = json!({ "gpu": device });
        if let Some(cugl::Report { gl_renderer, gl_version, .. }) = report {
            table += &format!("; OpenGL {gl_version} on {gl_renderer}");
            json["gl_renderer"] = gl_renderer.as_str().into();
            json["gl_version"] = gl_version.as_str().into();
        }
        table += &format!("\n\n{:<30}{:>9}  target\n", "key", "value");
        json["missed"] = json!([]);
        json["details"] = json!({});
        Self { table, json, missed: Vec::new(), suffix }
    }

    /// Prints the figures, and fails if a target was missed and `output` asks for that.
    pub fn print(&self, output: &Output) -> Result<()> {
        if output.json {
            println!("{:#}", self.json)
        } else {
            print!("{}", self.table)
        }
        ensure!(!output.check || self.missed.is_empty(), "missed: {}", self.missed.join(", "));
        Ok(())
    }

    pub fn figure(&mut self, key: &str, value: f64, target: Target, detail: String) {
        let key = &format!("{key}{}", self.suffix);
        let (bound, met) = match target {
            Target::AtLeast(bound) => (format!(">= {bound}"), value >= bound),
            Target::AtMost(bound) => (format!("<= {bound}"), value <= bound),
            Target::None => (String::new(), true),
        };
        if !met {
            self.missed.push(key.to_owned());
            self.json["missed"] = self.missed.clone().into();
        }
        let verdict = if bound.is_empty() { bound } else { bound + if met { " met" } else { " MISSED" } };
        self.table += &format!("{key:<30}{value:>9.3}  {verdict:<16}{detail}\n");
        self.json[key] = value.into();
        self.json["details"][key] = detail.into();
    }

    /// Records how many times faster `ours` is than `baseline`. Both are in seconds.
    pub fn speedup(&mut self, key: &str, [baseline, ours]: [f64; 2], target: Target) {
        self.figure(key, baseline / ours, target, format!("{:.1} us against {:.1} us", ours * 1e6, baseline * 1e6));
    }

    /// Records the smallest of several ratios.
    pub fn worst(&mut self, key: &str, ratios: &[(String, f64)], target: Target) {
        let each: Vec<_> = ratios.iter().map(|(name, ratio)| format!("{name} {ratio:.2}")).collect();
        let worst = ratios.iter().map(|&(_, ratio)| ratio).fold(f64::INFINITY, f64::min);
        self.figure(key, worst, target, format!("the worst of {}", each.join(", ")));
    }

    /// Records a series of frame times in seconds, by hand and with cugl, for several values of `variable`.
    pub fn series(&mut self, key: &str, variable: &str, points: &[(usize, [f64; 2])]) {
        self.table += &format!("\n{key}\n{variable:>12}{:>14}{:>14}\n", "by hand, us", "cugl, us");
        let mut rows = Vec::new();
        for &(at, times) in points {
            let [by_hand, ours] = times.map(|seconds| (seconds * 1e7).round() / 10.0);
            self.table += &format!("{at:>12}{by_hand:>14.1}{ours:>14.1}\n");
            rows.push(json!({ variable: at, "by_hand_us": by_hand, "cugl_us": ours }));
        }
        self.json[key] = rows.into();
    }
}
