//! C++ that makes the compiler say more of chosen types.

use super::symbol::{Symbol, arguments};

const TEMPLATES: &str = include_str!("probes.cuh");

/// The name that the compiler's messages give the probes' lines.
const FILE: &str = "cugl_probes";

/// A way to name a type.
#[derive(Clone, PartialEq)]
pub enum Probe {
    /// A kernel's type, and the place of one of its parameters.
    Parameter(String, usize),
    Variable(String),
    /// A guess, for a struct that no other reaches: its name with no scope.
    Global(String),
    /// A field of the type of an earlier probe.
    Field(usize, String),
}

#[derive(Default)]
pub struct Probes {
    /// Each with whether it compiles, as far as is known.
    all: Vec<(Probe, bool)>,
}

impl Probes {
    /// Says whether it is new.
    pub fn add(&mut self, probe: Probe) -> bool {
        let is_new = self.all.iter().all(|(known, _)| *known != probe);
        self.all.extend(is_new.then_some((probe, true)));
        is_new
    }

    /// The code to follow the source. Probe N is on line N + 1 of each of its two lists.
    pub fn code(&self) -> String {
        let name = |(index, (probe, compiles)): (usize, &(Probe, bool))| {
            let (before, core) = match probe {
                _ if !compiles => (String::new(), "cugl_probe_is<void>".into()),
                Probe::Parameter(kernel, place) => (String::new(), format!("cugl_probe_parameter<{place}, {kernel}>")),
                Probe::Variable(name) => (String::new(), format!("cugl_probe_core<decltype(::{name})>")),
                Probe::Global(name) => (String::new(), format!("cugl_probe_core<::{name}>")),
                // A private field takes the second function.
                Probe::Field(owner, name) => (
                    format!(
                        "template <class cugl_probe_owner> __device__ cugl_probe_core<decltype(cugl_probe_owner::{name})> \
                         cugl_probe_field_{index}(cugl_probe_owner *); \
                         __device__ cugl_probe_is<void> cugl_probe_field_{index}(const void *); "
                    ),
                    format!("decltype(cugl_probe_field_{index}((cugl_probe_{owner} *)0))"),
                ),
            };
            format!("{before}typedef {core}::cugl_probe_type cugl_probe_{index};\n")
        };
        let visit = |index| format!("cugl_probe_visit<{index}>(cugl_probe_is<cugl_probe_{index}>(), 0);\n");
        let names: String = self.all.iter().enumerate().map(name).collect();
        let visits: String = (0..self.all.len()).map(visit).collect();
        // A user's macro may be called `T`.
        let (templates, start) = (TEMPLATES.replace('T', "cugl_probe_t"), format!("#line 1 \"{FILE}\"\n"));
        format!("\n#line 1 \"cugl\"\n{templates}{start}{names}__global__ void cugl_probe_all() {{\n{start}{visits}}}\n")
    }

    /// Gives up those that the compiler's messages name, or else all. Says whether any was left to give up.
    pub fn give_up(&mut self, messages: &str) -> bool {
        let line = |rest: &str| rest.strip_prefix('(')?.split_once("): error")?.0.parse::<usize>().ok();
        let named = Vec::from_iter(messages.split(FILE).skip(1).filter_map(line));
        let mut give_up = |is_chosen: &dyn Fn(usize) -> bool| {
            let chosen = (1..).zip(&mut self.all).filter(|(line, _)| is_chosen(*line));
            chosen.fold(false, |any, (_, (_, compiles))| std::mem::take(compiles) | any)
        };
        give_up(&|line| named.contains(&line)) || give_up(&|_| true)
    }
}

/// What a probe has told of a type.
pub struct Probed {
    pub probe: usize,
    /// With its scope.
    pub name: String,
    pub align: usize,
    /// For an enum.
    pub is_signed: bool,
}

impl Probed {
    /// If the function is the result of a probe.
    pub fn by(symbol: &str) -> Option<Self> {
        let symbol = symbol.contains("cugl_probe_found").then(|| Symbol::new(symbol))?;
        let [probe, name, align, sign] = arguments(&symbol.name, ['<', '>'])?.1[..] else { return None };
        Some(Self { probe: probe.parse().ok()?, name: name.into(), align: align.parse().ok()?, is_signed: sign == "1" })
    }
}
