//! Generates random CUDA kernels that have no race and no undefined result, so that every schedule gives the same
//! bytes.

use fastrand::Rng;

pub const BLOCKS: u32 = 3;

/// The kernels' argument `n`, a uniform value that the compiler cannot know.
pub const N: u64 = 7;

/// The largest number of threads in a launch.
const MAX_THREADS: usize = 256 * BLOCKS as usize;

/// Each statement that writes `out` has a section of its own, with 16 bytes for each thread. Each that writes the
/// surface has a row.
pub const SECTIONS: usize = 24;
pub const SECTION_BYTES: usize = 16 * MAX_THREADS;

/// The shapes of blocks: some fill their gangs and warps, and some do not.
const SHAPES: [[u32; 3]; 10] = [
    [256, 1, 1],
    [64, 1, 1],
    [96, 1, 1],
    [16, 16, 1],
    [32, 3, 1],
    [8, 4, 2],
    [4, 8, 1],
    [37, 1, 1],
    [15, 7, 1],
    [2, 16, 2],
];

/// The types of loads and stores, with their sizes. Surfaces take the first eight.
const TYPES: [(&str, u32); 13] = [
    ("unsigned char", 1),
    ("unsigned short", 2),
    ("unsigned", 4),
    ("uchar2", 2),
    ("uchar4", 4),
    ("ushort4", 8),
    ("uint2", 8),
    ("uint4", 16),
    ("signed char", 1),
    ("short", 2),
    ("short2", 4),
    ("u64", 8),
    ("ulonglong2", 16),
];

/// The threads that are certain to reach a statement together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Together {
    Thread,
    Warp,
    Block,
}

pub struct Program {
    /// The kernel, which is called `kernel_SEED`.
    pub source: String,
    pub block: [u32; 3],
    /// The size of `in`, which is just large enough for the widest access of each thread.
    pub input_bytes: usize,
}

struct Generator {
    rng: Rng,
    threads: u32,
    sections: usize,
}

pub fn generate(seed: u64) -> Program {
    let block = SHAPES[seed as usize % SHAPES.len()];
    let threads: u32 = block.iter().product();
    let mut generator = Generator { rng: Rng::with_seed(seed), threads, sections: 1 };
    let body = generator.statements(10, 2, Together::Block);
    let source = format!(
        "extern \"C\" __global__ void kernel_{seed}(const char *in, char *out, cudaSurfaceObject_t from,
            cudaSurfaceObject_t to, cudaTextureObject_t texture, u64 wide_n) {{
        __shared__ unsigned tile[{threads}], counts[16];
        const unsigned n = wide_n, x = blockIdx.x * blockDim.x + threadIdx.x, y = threadIdx.y;
        const unsigned t = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
        const unsigned i = blockIdx.x * {threads} + t;
        unsigned a = ((const unsigned *)in)[i], b = i * 2654435761u, c = n + y, d = x;
        tile[t] = a;
        if (t < 16) counts[t] = 0;
        __syncthreads();
        {body}
        __syncthreads();
        ((uint4 *)out)[i] = {{a, b + tile[t], c + counts[t % 16], d}};
        }}\n"
    );
    Program { source, block, input_bytes: 16 * (BLOCKS * threads) as usize }
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn variable(&mut self) -> &'static str {
        self.pick(&["a", "b", "c", "d"])
    }

    /// An `unsigned` expression that reads no memory.
    fn value(&mut self, depth: u32) -> String {
        if depth == 0 {
            return self.pick(&["a", "b", "c", "d", "a", "b", "i", "t", "x", "n", "0x80000001u"]).into();
        }
        let [p, q, r] = [(); 3].map(|()| self.value(depth - 1));
        let divisor = self.pick(&["n", "(n - 6)", "(0 - n)", "(n << 28)", "(n * 12345)"]);
        match self.rng.u32(..8) {
            0 | 1 => format!("({p} {} {q})", self.pick(&["+", "-", "*", "^", "|"])),
            2 => format!("({p} {} {})", self.pick(&[">>", "<<"]), self.rng.u32(1..20)),
            3 => format!("({p} {} {divisor})", self.pick(&["/", "%"])),
            4 => format!("unsigned(int({p}) {} int({divisor}))", self.pick(&["/", "%"])),
            5 => format!("({} ? {p} : {q})", self.condition()),
            6 => {
                // The masks keep each half finite.
                let name = self.pick(&["add", "subtract", "multiply", "fuse", "fuse"]);
                format!("{name}_halves({p} & 0xfbffbfff, {q} & 0xbffffbff, {r} & 0xfbfffbff)")
            }
            _ => p,
        }
    }

    fn condition(&mut self) -> String {
        let bound = self.rng.u32(..self.threads);
        match self.rng.u32(..7) {
            0 => format!("({} & {})", self.variable(), 1 << self.rng.u32(..12)),
            1 => format!("(t {} {bound})", self.pick(&["<", ">=", "!="])),
            2 => format!("(int(x) - 9 {} int(n))", self.pick(&["<", ">", "<="])),
            3 => format!("(x - 5 < n + {bound})"),
            4 => format!("(y + blockIdx.x > {})", self.rng.u32(..3)),
            5 => format!("({} {} {})", self.condition(), self.pick(&["&&", "||", "!="]), self.condition()),
            _ => "(a < b)".into(),
        }
    }

    /// An index that may be out of range, in one of the forms that the compiler tells apart.
    fn index(&mut self, len: u32) -> String {
        let shift = self.rng.i32(-3..4);
        match self.rng.u32(..7) {
            0 => format!("x + {shift}"),
            1 => format!("{len} - 20 + t"),
            2 => format!("min(max(int(x) + {shift}, 0), {len} - 9)"),
            3 => format!("{} * x + y", self.pick(&[2, 3, 17, 300])),
            4 => format!("n + {shift}"),
            5 => format!("t + {shift}"),
            _ => format!("{} % ({len} + 9)", self.variable()),
        }
    }

    /// Loads one to three neighbouring elements of an array, if they are all in range.
    fn loads(&mut self, array: &str, len: u32) -> String {
        let offsets = self.pick(&[&[0][..], &[0], &[0, 1], &[2, 0, 1], &[0, 17, 16]]);
        let terms = Vec::from_iter(offsets.iter().map(|offset| format!("digest(at[{offset}]) * {}", 2 * offset + 1)));
        let end = len - offsets.iter().max().expect("there is an offset");
        format!(
            "{{ const {} k = {}; if (unsigned(k) < {end}) {{ const auto *at = {array} + k; {} += {}; }} }}",
            self.pick(&["int", "unsigned"]),
            self.index(len),
            self.variable(),
            terms.join(" + ")
        )
    }

    /// Returns the number of a section that no other statement writes, unless none is left.
    fn section(&mut self) -> Option<usize> {
        self.sections += 1;
        (self.sections <= SECTIONS).then_some(self.sections - 1)
    }

    fn store(&mut self) -> Option<String> {
        let section = self.section()?;
        let start = format!("(out + {})", section * SECTION_BYTES);
        let value = self.value(1);
        let total = BLOCKS * self.threads;
        Some(match self.rng.u32(..6) {
            0 => {
                let (ty, bytes) = self.pick(&TYPES[..8]);
                format!("surf2Dwrite(made<{ty}>({value}), to, (i - 3) * {bytes}, {section}, cudaBoundaryModeZero);")
            }
            1 => {
                let (ty, name) = self.pick(&[
                    ("unsigned", "Add"),
                    ("int", "Min"),
                    ("unsigned", "Max"),
                    ("unsigned", "Xor"),
                    ("u64", "Add"),
                    ("u64", "Max"),
                    ("u64", "Or"),
                ]);
                format!("atomic{name}(({ty} *){start} + {} % 9, ({ty})({value} * 0x100000003ull));", self.value(0))
            }
            2 => format!("atomicAdd((float *){start} + {} % 5, float({value} % 16));", self.value(0)),
            3 => {
                let call = self.pick(&["atomicExch(@,", "atomicAdd(@,", "atomicCAS(@, a & 1,"]);
                format!("{} += {} {value});", self.variable(), call.replace('@', &format!("(unsigned *){start} + i")))
            }
            _ => {
                let (ty, _) = self.pick(&TYPES);
                let index =
                    self.pick(&["i", "i", "TOTAL - 1 - i", "(i + n) % TOTAL"]).replace("TOTAL", &total.to_string());
                format!("(({ty} *){start})[{index}] = made<{ty}>({value});")
            }
        })
    }

    fn image_load(&mut self) -> String {
        let row = self.pick(&["y", "y + n - 8", "(a & 7) - 1", "y + 3"]);
        let column = self.pick(&["x", "x - 2", "x + 5", "i", "b % 70"]);
        if self.rng.bool() {
            let (ty, bytes) = self.pick(&TYPES[..8]);
            let read = format!("surf2Dread<{ty}>(from, ({column}) * {bytes}, {row}, cudaBoundaryModeZero)");
            return format!("{} += digest({read});", self.variable());
        }
        // The texels are small integers and the weights are sixteenths, so the blend is exact.
        let read = format!("tex2D<float>(texture, int({column}) * 0.75f - 1, int({row}) * 1.25f)");
        format!("{} += unsigned(16 * {read});", self.variable())
    }

    fn collective(&mut self) -> String {
        let to = self.variable();
        let value = self.value(1);
        if !self.threads.is_multiple_of(32) || self.rng.u32(..4) == 0 {
            return format!("{to} += __{}_sync(~0u, {});", self.pick(&["ballot", "any", "all"]), self.condition());
        }
        let name = self.pick(&["shfl", "shfl_up", "shfl_down", "shfl_xor"]);
        let width = if name == "shfl_xor" { 32 } else { self.pick(&[32, 32, 16, 4]) };
        let lane = self.pick(&["1", "3", "16", "n", "c % 32"]);
        // A mask that the compiler cannot know takes another path through the scheduler.
        format!("{to} += __{name}_sync({}, {value}, {lane}, {width});", self.pick(&["~0u", "~0u", "6 - n"]))
    }

    fn with_barriers(&mut self) -> String {
        let middle = match self.rng.u32(..4) {
            0 => return format!("{} += __syncthreads_count({});", self.variable(), self.condition()),
            1 => {
                let name = self.pick(&["Add", "Max", "Xor"]);
                format!("atomic{name}(&counts[{} % 16], {});", self.value(0), self.value(1))
            }
            2 => format!("{} += atomicAdd(&tile[t], b);", self.variable()),
            _ => format!("tile[{}] = {};", self.pick(&["t", "t", "sizeof tile / 4 - 1 - t"]), self.value(1)),
        };
        format!("__syncthreads(); if ({}) {middle} __syncthreads();", self.condition())
    }

    fn statements(&mut self, count: u32, depth: u32, together: Together) -> String {
        (0..count).map(|_| self.statement(depth, together) + "\n").collect()
    }

    fn statement(&mut self, depth: u32, together: Together) -> String {
        match self.rng.u32(..if depth == 0 { 12 } else { 17 }) {
            0 | 1 => {
                let (ty, bytes) = self.pick(&TYPES);
                self.loads(&format!("(const {ty} *)in"), 16 * BLOCKS * self.threads / bytes)
            }
            2 => self.loads("tile", self.threads),
            3 | 4 if let Some(store) = self.store() => store,
            5 | 6 => self.image_load(),
            7 | 8 if together >= Together::Warp => self.collective(),
            9 | 10 if together == Together::Block => self.with_barriers(),
            12.. => self.control_flow(depth - 1, together),
            _ => format!("{} = {};", self.variable(), self.value(2)),
        }
    }

    fn control_flow(&mut self, depth: u32, together: Together) -> String {
        let counter = format!("j{depth}");
        let repeat = |count: &str| format!("for (unsigned {counter} = 0, end = {count}; {counter} < end; ++{counter})");
        let (head, within) = match self.rng.u32(..5) {
            0 => (repeat("n - 5"), Together::Block),
            1 => (repeat("a % 4"), Together::Thread),
            2 => (format!("if (t / 32 % 2 == {})", self.rng.u32(..2)), Together::Warp),
            3 => {
                let condition = self.condition();
                (
                    format!("if ({condition}) {{ {} }} else", self.statements(2, depth, Together::Thread)),
                    Together::Thread,
                )
            }
            _ => (format!("if ({})", self.condition()), Together::Thread),
        };
        format!("{head} {{\n{}}}", self.statements(3, depth, within.min(together)))
    }
}
