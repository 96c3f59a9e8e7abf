//! Generates probes, and reads their results.
//!
//! A *probe* is C++ that is appended to the user's source to make the compiler reveal more about one type. It names the
//! type, and instantiates the function template `cugl_probe_found` from `probes.cuh` for it. The instance's mangled
//! name then has the type's qualified name and alignment, and its parameter puts the type's fields into DWARF.

use std::collections::HashMap;

use super::symbol::{Symbol, arguments};

const TEMPLATES: &str = include_str!("probes.cuh");

/// The file name that the probes' lines have in the compiler's messages.
const FILE_NAME: &str = "cugl_probes";

/// The start of the name of a [`Probe::Offset`]'s function. The probe's ID and an underscore follow.
const OFFSET_PREFIX: &str = "cugl_probe_offset_";

/// The start of the name of a [`Probe::Constant`]'s variable. The probe's ID follows.
pub(super) const CONSTANT_PREFIX: &str = "cugl_probe_constant_";

/// The index of a probe in [`Probes`]. It stays the same from pass to pass.
pub(super) type ProbeId = usize;

/// A way to name a type in C++.
///
/// The type that is probed is the named type without its qualifiers, pointers, arrays, slices and lists.
#[derive(Clone, PartialEq)]
pub(super) enum Probe {
    /// The type of a kernel's parameter. `kernel_type` is the type of a pointer to the kernel.
    Parameter { kernel_type: String, index: usize },
    /// The type of the variable with this qualified name.
    Variable(String),
    /// The type with this name in the global namespace. This is a guess, for a struct that no other probe reaches.
    GlobalType(String),
    /// The type of a field of the type that `owner` found. `name` is qualified with a base if the field is hidden.
    Field { owner: ProbeId, name: String },
    /// Not a type, but a function that returns such a field's address, so that its offset shows in the generated code.
    Offset { owner: ProbeId, name: String },
    /// Not a type, but a device variable with the value of the `constexpr` variable that has this qualified name.
    Constant(String),
}

/// All the probes for one source file.
#[derive(Default)]
pub(super) struct Probes {
    slots: Vec<Slot>,
}

struct Slot {
    probe: Probe,
    /// Whether the probe is left out because it does not compile.
    is_disabled: bool,
}

impl Probes {
    /// Adds a probe unless there is an equal one already, and returns its ID.
    pub fn add(&mut self, probe: Probe) -> ProbeId {
        if let Some(id) = self.slots.iter().position(|slot| slot.probe == probe) {
            return id;
        }
        self.slots.push(Slot { probe, is_disabled: false });
        self.slots.len() - 1
    }

    pub fn count(&self) -> usize {
        self.slots.len()
    }

    pub fn has_disabled_any(&self) -> bool {
        self.slots.iter().any(|slot| slot.is_disabled)
    }

    /// Whether neither the probe nor any that it builds on is disabled.
    fn is_active(&self, id: ProbeId) -> bool {
        let slot = &self.slots[id];
        match slot.probe {
            _ if slot.is_disabled => false,
            Probe::Field { owner, .. } | Probe::Offset { owner, .. } => self.is_active(owner),
            _ => true,
        }
    }

    /// Returns the code to append to the source: the templates, the probes, and a kernel that uses them.
    ///
    /// Probe N is on line N + 1 of both the declarations and the kernel's body, so an error's line identifies it.
    pub fn code(&self) -> String {
        let declarations: String = (0..self.count()).map(|id| self.declaration(id)).collect();
        let calls: String = (0..self.count()).map(|id| self.call(id)).collect();
        // The user's source may define a macro `T`.
        let templates = TEMPLATES.replace('T', "cugl_probe_t");
        let restart_lines = format!("#line 1 \"{FILE_NAME}\"\n");
        // The parameter puts `long` into DWARF, which shows the data model.
        let kernel = "__global__ void cugl_probe_all(long cugl_probe_long)";
        format!("\n#line 1 \"cugl\"\n{templates}{restart_lines}{declarations}{kernel} {{\n{restart_lines}{calls}}}\n")
    }

    /// Returns the line that declares a probe: a typedef `cugl_probe_ID`, a function or a variable.
    fn declaration(&self, id: ProbeId) -> String {
        let type_trait = match &self.slots[id].probe {
            _ if !self.is_active(id) => "cugl_probe_is<void>".into(),
            Probe::Parameter { kernel_type, index } => format!("cugl_probe_parameter<{index}, {kernel_type}>"),
            Probe::Variable(name) => format!("cugl_probe_core<decltype(::{name})>"),
            Probe::GlobalType(name) => format!("cugl_probe_core<::{name}>"),
            Probe::Field { owner, name } => format!("cugl_probe_core<decltype(cugl_probe_{owner}::{name})>"),
            Probe::Constant(name) => {
                return format!("__device__ auto {CONSTANT_PREFIX}{id} = cugl_probe_number(::{name});\n");
            }
            Probe::Offset { owner, name } => {
                let head = format!("const volatile void *{OFFSET_PREFIX}{id}_(cugl_probe_{owner} *cugl_probe_at)");
                let body = format!("return __builtin_addressof(cugl_probe_at->{name});");
                return format!("__device__ __noinline__ {head} {{ {body} }}\n");
            }
        };
        format!("typedef {type_trait}::cugl_probe_type cugl_probe_{id};\n")
    }

    /// Returns the line of the kernel that makes the compiler generate code for a probe.
    fn call(&self, id: ProbeId) -> String {
        match self.slots[id].probe {
            Probe::Offset { .. } if self.is_active(id) => format!("{OFFSET_PREFIX}{id}_(nullptr);\n"),
            Probe::Constant(_) => "\n".into(),
            _ => format!("cugl_probe_visit<{id}>(cugl_probe_is<cugl_probe_{id}>(), 0);\n"),
        }
    }

    /// Disables the probes on whose lines the compiler reported errors, or every probe if that disables none.
    ///
    /// Returns whether any was newly disabled, and so whether it is worth compiling again.
    pub fn disable_failed(&mut self, messages: &str) -> bool {
        // An error starts like `cugl_probes(12): error`.
        let error_line = |rest: &str| rest.strip_prefix('(')?.split_once("): error")?.0.parse::<usize>().ok();
        let failed_lines: Vec<_> = messages.split(FILE_NAME).skip(1).filter_map(error_line).collect();
        self.disable_where(|id| failed_lines.contains(&(id + 1))) || self.disable_where(|_| true)
    }

    fn disable_where(&mut self, is_chosen: impl Fn(ProbeId) -> bool) -> bool {
        let mut has_changed = false;
        for (id, slot) in self.slots.iter_mut().enumerate() {
            if !slot.is_disabled && is_chosen(id) {
                slot.is_disabled = true;
                has_changed = true;
            }
        }
        has_changed
    }
}

/// Returns code that declares `extern "C"` kernels and variables again, with other types.
///
/// Their symbols lack their namespaces. The compiler rejects this code, and its messages have the qualified names.
/// `globals` has each name, and whether it is a kernel's.
pub(super) fn conflicting_declarations<'a>(globals: impl Iterator<Item = (&'a str, bool)>) -> String {
    let mut code = format!("\n#line 1 \"{FILE_NAME}\"\n#pragma nv_diag_error 338\n");
    code += "struct cugl_probe_other { char cugl_probe_byte; };\n";
    for (name, is_kernel) in globals {
        if is_kernel {
            code += &format!("extern \"C\" __global__ void {name}(cugl_probe_other);\n");
        } else {
            code += &format!("extern \"C\" {{ __device__ cugl_probe_other {name}; }}\n");
        }
    }
    code
}

/// Finds `name` with its namespaces in the compiler's messages about the [`conflicting_declarations`].
pub(super) fn find_qualified_name(messages: &str, name: &str) -> Option<String> {
    let messages = messages.replace("<unnamed>::", "");
    let ending = format!("::{name}");
    let mut words = messages.split(|c: char| !c.is_alphanumeric() && !"_:$".contains(c));
    words.find(|word| word.ends_with(&ending)).map(String::from)
}

/// The sizes and offsets that the probes' generated code adds to pointers.
///
/// They should equal those in DWARF. But nvcc lays out some structs with bases in one way for `sizeof`, `offsetof` and
/// DWARF, and in another way in its code.
#[derive(Default)]
pub(super) struct CodeLayout<'a> {
    /// The distance between array elements of each probed type, by the symbol of its `cugl_probe_found`.
    pub strides: HashMap<&'a str, usize>,
    /// The offset of the field of each [`Probe::Offset`].
    pub offsets: HashMap<ProbeId, usize>,
}

impl<'a> CodeLayout<'a> {
    pub fn read(ptx: &'a str) -> Self {
        let mut layout = Self::default();
        for function in ptx.split_inclusive("\n}") {
            let Some((head, body)) = function.rsplit_once("\n{") else { continue };
            let Some(declaration) = head.lines().rfind(|line| line.contains(".func ")) else { continue };
            let Some(symbol) = declaration.split([' ', '(']).find(|word| word.contains("cugl_probe_")) else {
                continue;
            };
            let Some(constant) = added_constant(body) else { continue };
            match symbol.split_once(OFFSET_PREFIX).and_then(|(_, rest)| rest.split('_').next()?.parse().ok()) {
                Some(probe) => layout.offsets.insert(probe, constant),
                None => layout.strides.insert(symbol, constant),
            };
        }
        layout
    }
}

/// Returns the constant that a function adds to its parameter, or `None` if its body does anything else.
fn added_constant(body: &str) -> Option<usize> {
    // The directives, and the instructions that only move a value.
    const IGNORED: [&str; 6] = [".", "ld.param", "st.param", "mov.b64", "mov.u64", "ret"];

    let mut sum = 0;
    for statement in body.lines().filter_map(|line| line.trim().strip_suffix(';')) {
        if statement.starts_with("add.s64") {
            sum += statement.rsplit(' ').next()?.parse::<usize>().ok()?;
        } else if !IGNORED.iter().any(|prefix| statement.starts_with(prefix)) {
            return None;
        }
    }
    // A sum of zero proves nothing, because the compiler may have folded the constant argument into the function.
    (sum > 0).then_some(sum)
}

/// The facts that a probe has revealed about a type.
pub(super) struct ProbeResult {
    pub probe: ProbeId,
    /// The qualified name.
    pub name: String,
    pub align: usize,
    /// Whether the type is an enum with a signed underlying type.
    pub is_signed: bool,
    /// The size of a texel if the type is a `cugl::Surface`, and otherwise 0.
    pub texel_bytes: usize,
    /// How the compiler's code disagrees with DWARF about the type, if it does.
    pub contradiction: Option<String>,
}

impl ProbeResult {
    /// Decodes the template arguments of an instance of `cugl_probe_found`. Returns `None` for any other symbol.
    pub fn from_symbol(mangled: &str) -> Option<Self> {
        if !mangled.contains("cugl_probe_found") {
            return None;
        }
        let symbol = Symbol::new(mangled);
        let (_, template_arguments) = arguments(&symbol.name, ['<', '>'])?;
        let [probe, name, align, sign, texel_bytes] = template_arguments[..] else { return None };
        Some(Self {
            probe: probe.parse().ok()?,
            name: name.into(),
            align: align.parse().ok()?,
            is_signed: sign == "1",
            texel_bytes: texel_bytes.parse().ok()?,
            contradiction: None,
        })
    }
}
