//! C++ that makes the compiler say more of chosen types.

use std::collections::HashMap;

use super::symbol::{Symbol, arguments};

const TEMPLATES: &str = include_str!("probes.cuh");

/// The name that the compiler's messages give the probes' lines.
const FILE: &str = "cugl_probes";

/// Starts the name of the function of a [`Probe::Offset`]. The probe's number and an underscore follow.
const OFFSET: &str = "cugl_probe_offset_";

/// A way to name a type.
#[derive(Clone, PartialEq)]
pub enum Probe {
    /// A kernel's type, and the place of one of its parameters.
    Parameter(String, usize),
    Variable(String),
    /// A guess, for a struct that no other reaches: its name with no scope.
    Global(String),
    /// A field of the type of an earlier probe. The name starts with that of a base if another field hides it.
    Field(usize, String),
    /// It names no type, and has the compiler write the code that finds such a field.
    Offset(usize, String),
}

#[derive(Default)]
pub struct Probes {
    /// Each with whether it compiles, as far as is known.
    all: Vec<(Probe, bool)>,
}

impl Probes {
    /// Gives the probe's number, whether or not it is new.
    pub fn add(&mut self, probe: Probe) -> usize {
        if let Some(known) = self.all.iter().position(|(known, _)| *known == probe) {
            return known;
        }
        self.all.push((probe, true));
        self.all.len() - 1
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn has_given_up_any(&self) -> bool {
        self.all.iter().any(|(_, compiles)| !compiles)
    }

    /// Whether neither the probe nor any that it builds on has been given up.
    fn compiles(&self, index: usize) -> bool {
        match self.all[index] {
            (Probe::Field(owner, _) | Probe::Offset(owner, _), true) => self.compiles(owner),
            (_, compiles) => compiles,
        }
    }

    /// The code to follow the source. Probe N is on line N + 1 of each of its two lists.
    pub fn code(&self) -> String {
        let name = |(index, (probe, _)): (usize, &(Probe, bool))| {
            let core = match probe {
                _ if !self.compiles(index) => "cugl_probe_is<void>".into(),
                Probe::Parameter(kernel, place) => format!("cugl_probe_parameter<{place}, {kernel}>"),
                Probe::Variable(name) => format!("cugl_probe_core<decltype(::{name})>"),
                Probe::Global(name) => format!("cugl_probe_core<::{name}>"),
                Probe::Field(owner, name) => format!("cugl_probe_core<decltype(cugl_probe_{owner}::{name})>"),
                Probe::Offset(owner, name) => {
                    let head = format!("const volatile void *{OFFSET}{index}_(cugl_probe_{owner} *cugl_probe_at)");
                    return format!(
                        "__device__ __noinline__ {head} {{ return __builtin_addressof(cugl_probe_at->{name}); }}\n"
                    );
                }
            };
            format!("typedef {core}::cugl_probe_type cugl_probe_{index};\n")
        };
        let visit = |index: usize| match self.all[index] {
            (Probe::Offset(..), _) if self.compiles(index) => format!("{OFFSET}{index}_(nullptr);\n"),
            _ => format!("cugl_probe_visit<{index}>(cugl_probe_is<cugl_probe_{index}>(), 0);\n"),
        };
        let names: String = self.all.iter().enumerate().map(name).collect();
        let visits: String = (0..self.all.len()).map(visit).collect();
        // A user's macro may be called `T`.
        let templates = TEMPLATES.replace('T', "cugl_probe_t");
        let start = format!("#line 1 \"{FILE}\"\n");
        let kernel = "__global__ void cugl_probe_all(long cugl_probe_long)";
        format!("\n#line 1 \"cugl\"\n{templates}{start}{names}{kernel} {{\n{start}{visits}}}\n")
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

/// Code that declares these `extern "C"` kernels and variables again, with other types.
///
/// Their symbols lack their namespaces. The compiler refuses this code, and its messages have the full names.
pub fn conflicts<'a>(kernels_and_variables: impl Iterator<Item = (&'a str, bool)>) -> String {
    let mut code = format!("\n#line 1 \"{FILE}\"\n#pragma nv_diag_error 338\n");
    code += "struct cugl_probe_other { char cugl_probe_byte; };\n";
    for (name, is_kernel) in kernels_and_variables {
        code += &match is_kernel {
            true => format!("extern \"C\" __global__ void {name}(cugl_probe_other);\n"),
            false => format!("extern \"C\" {{ __device__ cugl_probe_other {name}; }}\n"),
        };
    }
    code
}

/// The name with its namespaces, if the compiler's messages about the [`conflicts`] have it.
pub fn qualified_in(messages: &str, name: &str) -> Option<String> {
    let messages = messages.replace("<unnamed>::", "");
    let ending = format!("::{name}");
    let mut words = messages.split(|c: char| !c.is_alphanumeric() && !"_:$".contains(c));
    words.find(|word| word.ends_with(&ending)).map(String::from)
}

/// The numbers that the probes' code adds to a pointer.
///
/// They should be the sizes and offsets that DWARF has. But nvcc lays out some structs with bases in one way for `sizeof`,
/// `offsetof` and DWARF, and in another in its code.
#[derive(Default)]
pub struct Steps<'a> {
    /// The step from one element to the next, by the symbol of a probe's result.
    pub strides: HashMap<&'a str, usize>,
    /// The step to a field, by the number of a [`Probe::Offset`].
    pub offsets: HashMap<usize, usize>,
}

/// What a function adds to its parameter, unless its code does anything else.
fn constant_step(body: &str) -> Option<usize> {
    let mut step = 0;
    for instruction in body.lines().filter_map(|line| line.trim().strip_suffix(';')) {
        if instruction.starts_with("add.s64") {
            step += instruction.rsplit(' ').next()?.parse::<usize>().ok()?;
        } else if !["ld.param", "st.param", "mov.b64", "mov.u64", "ret", "."]
            .iter()
            .any(|it| instruction.starts_with(it))
        {
            return None;
        }
    }
    // A step of zero proves nothing: the compiler may have put the constant parameter into the function.
    (step > 0).then_some(step)
}

impl<'a> Steps<'a> {
    pub fn read(ptx: &'a str) -> Self {
        let mut steps = Self::default();
        for function in ptx.split_inclusive("\n}") {
            let Some((head, body)) = function.rsplit_once("\n{") else { continue };
            let Some(declaration) = head.lines().rfind(|line| line.contains(".func ")) else { continue };
            let Some(symbol) = declaration.split([' ', '(']).find(|word| word.contains("cugl_probe_")) else {
                continue;
            };
            let Some(step) = constant_step(body) else { continue };
            match symbol.split_once(OFFSET).and_then(|(_, rest)| rest.split('_').next()?.parse().ok()) {
                Some(probe) => steps.offsets.insert(probe, step),
                None => steps.strides.insert(symbol, step),
            };
        }
        steps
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
    /// For a surface.
    pub texel_bytes: usize,
    /// How the compiler's code disagrees with DWARF about the type, if it does.
    pub contradiction: Option<String>,
}

impl Probed {
    /// If the function is the result of a probe.
    pub fn by(symbol: &str) -> Option<Self> {
        let symbol = symbol.contains("cugl_probe_found").then(|| Symbol::new(symbol))?;
        let [probe, name, align, sign, texel] = arguments(&symbol.name, ['<', '>'])?.1[..] else { return None };
        Some(Self {
            probe: probe.parse().ok()?,
            name: name.into(),
            align: align.parse().ok()?,
            is_signed: sign == "1",
            texel_bytes: texel.parse().ok()?,
            contradiction: None,
        })
    }
}
