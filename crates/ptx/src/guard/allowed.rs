//! The instructions and special registers that a guarded kernel may use. Whatever is not listed here is refused.

use crate::Space;
use crate::fault::{Access, Geometry};

/// The instructions that compute registers from registers, whatever their modifiers are.
#[rustfmt::skip]
const ARITHMETIC: &[&str] = &[
    "abs", "add", "and", "bfe", "bfi", "bfind", "bmsk", "brev", "clz", "cnot", "copysign", "cos", "cvt", "div", "dp2a",
    "dp4a", "ex2", "fma", "fns", "isspacep", "lg2", "lop3", "mad", "mad24", "max", "min", "mov", "mul", "mul24", "neg",
    "not", "or", "popc", "prmt", "rcp", "rem", "rsqrt", "sad", "selp", "set", "setp", "shf", "shl", "shr", "sin", "slct",
    "sqrt", "sub", "szext", "tanh", "testp", "vabsdiff", "vabsdiff2", "vabsdiff4", "vadd", "vadd2", "vadd4", "vavrg2",
    "vavrg4", "vmad", "vmax", "vmax2", "vmax4", "vmin", "vmin2", "vmin4", "vset", "vset2", "vset4", "vshl", "vshr",
    "vsub", "vsub2", "vsub4", "xor",
];

/// The modifiers of a load or a store that only advise the caches.
#[rustfmt::skip]
const CACHE_HINTS: &[&str] = &[
    "weak", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1::evict_normal", "L1::evict_unchanged", "L1::evict_first",
    "L1::evict_last", "L1::no_allocate", "L2::evict_normal", "L2::evict_first", "L2::evict_last", "L2::64B", "L2::128B",
    "L2::256B",
];

const ORDERS: &[&str] = &["relaxed", "acquire", "release", "acq_rel", "sc", "cta", "gpu", "sys"];

const ATOMIC_OPERATIONS: &[&str] = &["exch", "cas", "inc", "dec", "add", "min", "max", "and", "or", "xor", "noftz"];

/// The special registers whose values do not change while a thread runs.
#[rustfmt::skip]
const STEADY_REGISTERS: &[&str] = &[
    "%tid", "%ntid", "%ctaid", "%nctaid", "%laneid", "%nwarpid", "%nsmid", "%gridid", "%lanemask_eq", "%lanemask_le",
    "%lanemask_lt", "%lanemask_ge", "%lanemask_gt", "%dynamic_smem_size", "%total_smem_size", "%clusterid", "%nclusterid",
    "%cluster_ctaid", "%cluster_nctaid", "%cluster_ctarank", "%cluster_nctarank", "%is_explicit_cluster", "%envreg0",
    "%envreg1", "%envreg2", "%envreg3",
];

/// The special registers that may have another value at each read.
const CHANGING_REGISTERS: &[&str] =
    &["%warpid", "%smid", "%clock", "%clock_hi", "%clock64", "%globaltimer", "%globaltimer_lo", "%globaltimer_hi"];

/// Returns whether a special register may change while a thread runs, or `None` if it is not allowed.
pub(super) fn special_register_changes(name: &str) -> Option<bool> {
    let register = name.strip_suffix(['x', 'y', 'z']).and_then(|rest| rest.strip_suffix('.')).unwrap_or(name);
    let changes = CHANGING_REGISTERS.contains(&register);
    (changes || STEADY_REGISTERS.contains(&register)).then_some(changes)
}

/// What an instruction does, as far as its safety depends on that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Its result depends on its sources alone, so it may be moved.
    Pure,
    /// It uses no memory but must stay in its place, as a fence or an addition with a carry must.
    Ordered,
    /// `cvta` between a state space and generic addresses.
    Cast { space: Space, to_generic: bool },
    /// A barrier for all the threads of a block.
    Barrier,
    /// A warp collective. If it has a member mask, that is its last source.
    Collective { has_mask: bool },
    /// A load, a store or an atomic. Its first source is the address.
    Memory(MemoryUse),
    /// `cp.async` of this many bytes. Its first sources are the shared and the global address.
    AsyncCopy(u64),
    /// A use of a texture or a surface, which is its first source.
    Image(ImageUse),
    /// `trap` or `brkpt`.
    Trap,
    /// A call of `__assertfail`. Its source is the address of the condition's text.
    Assert,
    /// A report of an index by `cugl.cuh`. Its sources are the index and the length.
    BadIndex,
    /// A call of `vprintf`. Its sources are the addresses of the format and of the arguments.
    Printf,
    /// An instruction that is not allowed. Only code that is analysed and not guarded has these.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct MemoryUse {
    pub space: Space,
    pub access: Access,
    /// Whether the instruction works on shared memory as well as on global memory.
    pub allows_shared: bool,
    /// Whether it also works on local memory, constants and parameters, which an atomic does not.
    pub allows_private: bool,
    /// Whether it is atomic or volatile, or has a memory order, so that threads can communicate through it.
    pub is_ordered: bool,
}

impl MemoryUse {
    pub fn plain(space: Space, bytes: u64, writes: bool) -> Self {
        Self { space, access: Access { bytes, writes }, allows_shared: true, allows_private: true, is_ordered: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ImageUse {
    /// `txq` or `suq`.
    Query { is_texture: bool },
    /// `tex` or `tld4`. A fetch is a 1-D lookup with an integer coordinate.
    Lookup { geometry: Geometry, is_fetch: bool },
    /// `suld` or `sust`. `traps` says that it is in `.trap` mode.
    Surface { geometry: Geometry, access: Access, traps: bool },
}

/// Returns the size of a type such as `f32`, in bits.
pub(super) fn type_bits(word: &str) -> Option<u32> {
    Some(match word {
        "pred" => 1,
        "b8" | "u8" | "s8" => 8,
        "b16" | "u16" | "s16" | "f16" | "bf16" => 16,
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" => 32,
        "b64" | "u64" | "s64" | "f64" => 64,
        "b128" => 128,
        _ => return None,
    })
}

fn space_named(word: &str) -> Option<Space> {
    Some(match word {
        "global" => Space::Global,
        "const" => Space::Constant,
        "local" => Space::Local,
        "shared" | "shared::cta" => Space::Shared,
        "param" | "param::entry" | "param::func" => Space::Parameter,
        _ => return None,
    })
}

fn geometry_named(word: &str) -> Option<Geometry> {
    [Geometry::Line, Geometry::Flat, Geometry::Layered, Geometry::Volume]
        .into_iter()
        .find(|geometry| geometry.to_string() == word)
}

/// The modifiers of an opcode that have not been recognised yet.
struct Modifiers<'a>(Vec<&'a str>);

impl Modifiers<'_> {
    /// Removes the first modifier that `parse` accepts.
    fn take<T>(&mut self, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, parsed) = self.0.iter().enumerate().find_map(|(index, word)| Some((index, parse(word)?)))?;
        self.0.remove(index);
        Some(parsed)
    }

    /// Removes every modifier that is in `words`, and returns whether there was one.
    fn take_any(&mut self, words: &[&str]) -> bool {
        let before = self.0.len();
        self.0.retain(|word| !words.contains(word));
        self.0.len() < before
    }

    /// Removes the type and the vector length, and returns the size of the whole in bytes.
    fn take_bytes(&mut self) -> Option<u64> {
        let len = self.take(|word| ["v2", "v4", "v8"].iter().position(|known| *known == word)).map_or(1, |at| 2 << at);
        Some(u64::from(self.take(type_bits)?) / 8 * len).filter(|bytes| (1..=32).contains(bytes))
    }
}

/// Returns what an instruction does and whether its first operand is its result, or `None` if it is not allowed.
///
/// Branches and calls are not instructions in this sense. The size of an asynchronous copy is an operand, so it is
/// returned as 0.
pub(super) fn classify(opcode: &str) -> Option<(Kind, bool)> {
    let mut words = opcode.split('.');
    let name = words.next()?;
    if ARITHMETIC.contains(&name) {
        return Some((if words.any(|word| word == "cc") { Kind::Ordered } else { Kind::Pure }, true));
    }
    let modifiers = &mut Modifiers(words.collect());
    let classified = match name {
        "addc" | "subc" | "madc" => return Some((Kind::Ordered, true)),
        "shfl" | "vote" | "match" | "redux" | "elect" | "activemask" => {
            return Some((Kind::Collective { has_mask: modifiers.take_any(&["sync"]) }, true));
        }
        "nanosleep" => return Some((Kind::Ordered, false)),
        "trap" | "brkpt" => (Kind::Trap, false),
        "membar" | "fence" => {
            modifiers.take_any(ORDERS);
            modifiers.take_any(&["gl"]);
            (Kind::Ordered, false)
        }
        "bar" if opcode == "bar.warp.sync" => return Some((Kind::Collective { has_mask: true }, false)),
        "bar" | "barrier" => {
            modifiers.take_any(&["cta", "aligned", "sync", "popc", "and", "or", "u32", "pred"]);
            (Kind::Barrier, modifiers.take_any(&["red"]))
        }
        "cvta" => {
            modifiers.take_any(&["u64"]);
            (Kind::Cast { space: modifiers.take(space_named)?, to_generic: !modifiers.take_any(&["to"]) }, true)
        }
        "ld" | "ldu" | "st" | "atom" | "red" => (Kind::Memory(memory(name, modifiers)?), !matches!(name, "st" | "red")),
        "cp" => (async_copy(modifiers)?, false),
        "tex" | "tld4" | "txq" | "suld" | "sust" | "suq" => (Kind::Image(image(name, modifiers)?), name != "sust"),
        _ => return None,
    };
    modifiers.0.is_empty().then_some(classified)
}

fn memory(name: &str, modifiers: &mut Modifiers) -> Option<MemoryUse> {
    let is_atomic = matches!(name, "atom" | "red");
    let is_vector = modifiers.0.iter().any(|word| matches!(*word, "v2" | "v4" | "v8"));
    let space = modifiers.take(space_named).unwrap_or(Space::Generic);
    let bytes = modifiers.take_bytes()?;
    let has_order = modifiers.take_any(ORDERS);
    modifiers.take_any(if is_atomic { ATOMIC_OPERATIONS } else { CACHE_HINTS });
    let is_ordered = modifiers.take_any(&["volatile"]) || is_atomic || has_order;
    let allows_shared = bytes <= 16 && !(is_atomic && is_vector);
    let access = Access { bytes, writes: is_atomic || name == "st" };
    Some(MemoryUse {
        space,
        access,
        allows_shared,
        allows_private: allows_shared && !is_atomic && !has_order,
        is_ordered,
    })
}

fn async_copy(modifiers: &mut Modifiers) -> Option<Kind> {
    modifiers.take_any(&["async"]).then_some(())?;
    if modifiers.take_any(&["commit_group", "wait_group", "wait_all"]) {
        return Some(Kind::Ordered);
    }
    modifiers.take_any(CACHE_HINTS);
    let spaces = [modifiers.take(space_named)?, modifiers.take(space_named)?];
    (spaces == [Space::Shared, Space::Global]).then_some(Kind::AsyncCopy(0))
}

fn image(name: &str, modifiers: &mut Modifiers) -> Option<ImageUse> {
    if let "txq" | "suq" = name {
        modifiers.take_any(&["width", "height", "depth", "array_size", "b32"]);
        return Some(ImageUse::Query { is_texture: name == "txq" });
    }
    let geometry = modifiers.take(geometry_named)?;
    if let "tex" | "tld4" = name {
        let is_fetch = geometry == Geometry::Line && modifiers.0.last() == Some(&"s32");
        modifiers.take_any(&["base", "level", "grad", "r", "g", "b", "a", "v2", "v4"]);
        modifiers.take_any(&["u32", "s32", "f16", "f16x2", "f32"]);
        return Some(ImageUse::Lookup { geometry, is_fetch });
    }
    // No image is a 1-D surface. `.b` moves raw bytes, where `.p` would convert them.
    (geometry != Geometry::Line && modifiers.take_any(&["b"])).then_some(())?;
    let access = Access { bytes: modifiers.take_bytes().filter(|&bytes| bytes <= 16)?, writes: name == "sust" };
    modifiers.take_any(CACHE_HINTS);
    let traps = modifiers.take(|word| ["trap", "clamp", "zero"].contains(&word).then(|| word == "trap"))?;
    Some(ImageUse::Surface { geometry, access, traps })
}
