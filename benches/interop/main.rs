//! Benchmarks cugl against the same driver calls written by hand. docs/performance.md explains the main figures.
//!
//! The sides of a ratio take turns within one run, on random data, and their results are checked. With OpenGL on
//! another vendor's driver, only the staged frames are measured.

mod algorithms;
mod bandwidth;
mod batches;
mod by_hand;
#[macro_use]
#[allow(dead_code, unused_imports)]
#[path = "../../tests/support/contexts/mod.rs"]
mod contexts;
mod counted;
#[path = "../common/cub.rs"]
mod cub;
mod frames;
mod guards;
mod launches;
mod memory;
#[path = "../common/results.rs"]
mod results;
mod rig;
mod rings;
mod shapes;
mod show;
mod streaming;
#[path = "../common/turns.rs"]
mod turns;
mod twins;
#[cfg(feature = "viewer")]
mod viewer;

use anyhow::{Context, Result};
use clap::Parser;
use cugl::Transport;

use crate::results::{Output, Results};
use crate::rig::Rig;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    output: Output,
    /// Run only the groups whose names contain this: memory, algorithms, counted, allocations, bandwidth, crossing,
    /// shapes, show, frames, launches, guards, rings, staged, pools, twins, batches, scaling. Three more run only when named:
    /// `viewer`, which needs a display and that feature; `window`, which runs frames and twins in glium's default
    /// window; and `es`, which runs frames on OpenGL ES.
    filter: Option<String>,
    /// Print only the seconds per frame of a depth texture's twin. The `window` run compares its own time with this.
    #[arg(long, hide = true)]
    print_depth_time: bool,
}

type Group = fn(&Rig, &mut Results) -> Result<()>;

/// The order matters. Memory is measured before the drivers have freed blocks to reuse, and the algorithms' first calls
/// are timed before anything else loads their kernels.
const GROUPS: [(&str, Group); 18] = [
    ("memory", memory::measure),
    ("algorithms", algorithms::measure),
    ("counted", counted::measure),
    ("allocations", memory::count_allocations),
    ("bandwidth", bandwidth::measure),
    ("crossing", bandwidth::between_backends),
    ("shapes", shapes::measure),
    ("show", show::measure),
    ("frames", frames::measure),
    ("launches", launches::measure),
    ("guards", guards::measure),
    ("rings", rings::measure),
    ("staged", frames::staged),
    ("staged_range", streaming::staged),
    ("pools", streaming::measure),
    ("twins", twins::measure),
    ("batches", batches::measure),
    ("scaling", frames::scaling),
];

const IN_WINDOW: [(&str, Group); 2] =
    [("frames in a window", frames::measure), ("twins in a window", twins::measure_in_window)];

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if arguments.print_depth_time {
        return twins::print_headless_time();
    }
    match arguments.filter.as_deref() {
        Some("window") => Rig::in_window(|rig| run(&arguments, rig, &IN_WINDOW, "_window")),
        Some("es") => run(&arguments, &Rig::es()?, &[("frames on OpenGL ES", frames::one_buffer)], "_es"),
        _ => run(&arguments, &Rig::headless()?, &GROUPS, ""),
    }
}

fn run(arguments: &Arguments, rig: &Rig, groups: &[(&'static str, Group)], suffix: &'static str) -> Result<()> {
    let mut results = Results::new(&rig.cuda.device().name, Some(&cugl::Report::of(&rig.auto)?), suffix);
    // The figures so far are printed even if a group fails.
    let measured = groups.iter().try_for_each(|&(name, group)| -> Result<()> {
        let possible = name.starts_with("staged") || rig.cuda.transport().kind == Transport::Direct;
        if possible && arguments.filter.as_ref().is_none_or(|filter| name.contains(filter)) {
            eprintln!("measuring {name}");
            group(rig, &mut results).context(name)?;
        }
        Ok(())
    });
    #[cfg(feature = "viewer")]
    if arguments.filter.as_deref() == Some("viewer") {
        viewer::measure(rig, &mut results)?;
    }
    let printed = results.print(&arguments.output);
    measured?;
    printed
}
