//! Checks that a launch fails if and only if an active thread makes a bad access, for each form of address that has a
//! check of its own. The addresses lie at the edges of their memory, and earlier gangs have filled the checks' caches.

use cugl_cpu::{Error, Fault, Kernel, Module};
use fastrand::Rng;

use crate::{Memory, Parameter, launch, seeds, surface};

const THREADS: usize = 64;

/// The size of the array, of the shared variable, and of each of the surface's three rows.
const BYTES: i64 = 1024;

/// Where each thread's index comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    /// The index is `first + step * threadIdx.x`.
    Affine(i32),
    Uniform,
    /// The index is loaded from a table.
    Loaded,
    /// The same, but it is widened in a way that the compiler does not follow.
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    Global,
    Generic,
    Shared,
    /// This row of a surface, which traps outside its bounds.
    Surface(i32),
}

#[derive(Debug)]
struct Case {
    form: Form,
    target: Target,
    /// `ld`, `st` or `red`.
    operation: &'static str,
    bytes: i64,
    /// The bytes by which the address grows with the index.
    scale: i64,
    is_signed: bool,
    /// The constant offset of each access.
    offsets: Vec<i64>,
}

impl Case {
    fn random(rng: &mut Rng) -> Self {
        let forms = [
            Form::Affine(1),
            Form::Affine(1),
            Form::Affine(3),
            Form::Uniform,
            Form::Loaded,
            Form::Loaded,
            Form::Opaque,
        ];
        let targets = [Target::Global, Target::Global, Target::Generic, Target::Shared, Target::Surface(rng.i32(0..3))];
        let target = rng.choice(targets).unwrap();
        let is_surface = matches!(target, Target::Surface(_));
        let operation = rng.choice(&["ld", "ld", "st", "red"][..if is_surface { 3 } else { 4 }]).unwrap();
        let bytes = if *operation == "red" { 4 } else { 1 << rng.u32(..4) };
        let scale = rng.choice([bytes, bytes, 1, 3 * bytes]).unwrap();
        let count = if *operation == "ld" && !is_surface { rng.usize(1..4) } else { 1 };
        let offsets = (0..count).map(|_| if is_surface { 0 } else { bytes * rng.i64(-20..20) }).collect();
        Self { form: rng.choice(forms).unwrap(), target, operation, bytes, scale, is_signed: rng.bool(), offsets }
    }

    /// A kernel whose `table` has an index and a flag for each thread. A thread whose flag is set makes the accesses,
    /// and replaces the flag with the sum of what it has loaded.
    fn ptx(&self) -> String {
        let Self { operation, scale, .. } = self;
        let sign = if self.is_signed { "s" } else { "u" };
        let index = match self.form {
            Form::Affine(step) => format!("mad.lo.s32 index, t, {step}, first;"),
            Form::Uniform => "mov.u32 index, first;".into(),
            Form::Loaded | Form::Opaque => "ld.global.u32 index, [entry];".into(),
        };
        let hidden = if self.form == Form::Opaque { "xor.b64 distance, distance, zero;" } else { "" };
        let wide = format!("mul.wide.{sign}32 distance, index, {scale}; {hidden} add.u64 at, array, distance;");
        let (address, space, register) = match self.target {
            Target::Global => (wide, ".global", "at"),
            Target::Generic => (wide, "", "at"),
            Target::Shared => (format!("mov.u32 x, tile; mad.lo.s32 x, index, {scale}, x;"), ".shared", "x"),
            Target::Surface(_) => (format!("mul.lo.s32 x, index, {scale};"), "", ""),
        };
        let bits = 8 * self.bytes;
        let access = |offset: &i64| match (*operation, self.target) {
            ("ld", Target::Surface(row)) => {
                let value = ["short", "short", "word", "value"][self.bytes.ilog2() as usize];
                format!(
                    "suld.b.2d.b{bits}.trap {{{value}}}, [image, {{x, {row}}}];
                    cvt.u64.u{bits} value, {value}; add.u64 sum, sum, value;"
                )
            }
            (_, Target::Surface(row)) => format!("sust.b.2d.b{bits}.trap [image, {{x, {row}}}], {{0}};"),
            ("ld", _) => format!("ld{space}.u{bits} value, [{register}+{offset}]; add.u64 sum, sum, value;"),
            ("st", _) => format!("st{space}.u{bits} [{register}+{offset}], 0;"),
            _ => format!("red{space}.and.b32 [{register}+{offset}], 0;"),
        };
        let accesses: String = self.offsets.iter().map(access).collect();
        // The shared variable starts as a copy of the array, and is copied back.
        let [copy_in, copy_out] = match self.target {
            Target::Shared => [
                "ld.global.v2.u64 {a, b}, [own]; st.shared.v2.u64 [own_shared], {a, b}; bar.sync 0;",
                "bar.sync 0; ld.shared.v2.u64 {a, b}, [own_shared]; st.global.v2.u64 [own], {a, b};",
            ],
            _ => ["", ""],
        };
        format!(
            ".version 8.1\n.target sm_90\n.address_size 64
            .visible .entry run(.param .u64 array_, .param .u64 table_, .param .u64 image_, .param .u64 first_) {{
            .shared .align 16 .b8 before[256]; .shared .align 16 .b8 tile[{BYTES}]; .shared .align 16 .b8 after[256];
            .reg .pred p; .reg .b16 short; .reg .b32 t, first, index, x, word, own_shared;
            .reg .b64 array, entry, image, own, at, distance, zero, value, sum, a, b;
            ld.param.u64 array, [array_]; ld.param.u64 entry, [table_]; ld.param.u64 image, [image_];
            ld.param.u32 first, [first_]; ld.param.u32 zero, [first_+4]; mov.u32 t, %tid.x;
            mad.wide.u32 entry, t, 16, entry; mad.wide.u32 own, t, 16, array;
            mov.u32 own_shared, tile; mad.lo.u32 own_shared, t, 16, own_shared;
            {copy_in}
            ld.global.u64 sum, [entry+8]; setp.eq.u64 p, sum, 0; @p bra SKIP;
            {index} {address} {accesses}
            st.global.u64 [entry+8], sum;
            SKIP: {copy_out} ret; }}"
        )
    }

    /// The offset in bytes that an index stands for.
    fn distance(&self, index: i32) -> i64 {
        match self.target {
            Target::Shared | Target::Surface(_) => index.wrapping_mul(self.scale as i32).into(),
            _ if self.is_signed => i64::from(index) * self.scale,
            _ => i64::from(index as u32) * self.scale,
        }
    }

    fn is_valid(&self, index: i32) -> bool {
        let mut starts = self.offsets.iter().map(|offset| self.distance(index) + offset);
        starts.all(|start| (0..=BYTES - self.bytes).contains(&start) && start % self.bytes == 0)
    }

    /// Each thread's index. They are mostly near an end of the memory.
    fn indices(&self, rng: &mut Rng) -> Vec<i32> {
        let len = (BYTES / self.scale) as i32;
        let first = rng.choice([0, len - THREADS as i32, len / 2]).unwrap() + rng.i32(-40..40);
        let is_scattered = rng.bool();
        let index = |thread: i32| match self.form {
            Form::Affine(step) => first + step * thread,
            Form::Uniform => first,
            _ if !is_scattered => first + thread,
            _ if rng.u32(..16) == 0 => rng.choice([i32::MIN, i32::MAX, 1 << 30, -1]).unwrap(),
            _ => rng.i32(-20..len + 20),
        };
        (0..THREADS as i32).map(index).collect()
    }

    /// Launches the kernel with the valid threads active, and perhaps one other. Returns whether it was stopped.
    fn check(&self, kernel: &Kernel, rng: &mut Rng) -> bool {
        let indices = self.indices(rng);
        let is_sparse = rng.u32(..4) == 0;
        let mut flags = Vec::from_iter(indices.iter().map(|&index| self.is_valid(index) && (!is_sparse || rng.bool())));
        // The bad thread is next to a good one if there is such a thread, so that it is only just wrong.
        let is_at_edge =
            |&thread: &usize| !self.is_valid(indices[thread]) && (flags[thread ^ 1] || flags[thread.max(1) - 1]);
        let edges = Vec::from_iter((0..THREADS).filter(is_at_edge));
        let others = Vec::from_iter((0..THREADS).filter(|&thread| !self.is_valid(indices[thread])));
        let bad = rng.choice(edges).or(rng.choice(others)).filter(|_| rng.bool());
        bad.inspect(|&thread| flags[thread] = true);

        let mut bytes = vec![0; 3 * BYTES as usize];
        rng.fill(&mut bytes);
        let (row, len) = if let Target::Surface(row) = self.target { (i64::from(row), 3 * BYTES) } else { (0, BYTES) };
        let mut array = Memory::new(&bytes[..BYTES as usize]);
        let mut image = Memory::new(&bytes);
        let mut entries = Vec::from_iter(indices.iter().zip(&flags).map(|(&index, &flag)| [index as u64, flag.into()]));
        let mut table = Memory::new(bytemuck::cast_slice(&entries));
        let parameters = &mut [
            Parameter::Pointer(&mut array),
            Parameter::Pointer(&mut table),
            Parameter::Image(&mut image, surface([BYTES as u32, 3])),
            Parameter::Value((indices[0] as u32).into()),
        ];
        let outcome = launch(kernel, [[1; 3], [THREADS as u32, 1, 1]], parameters, false);
        if let Some(bad) = bad {
            let Err(Error::Fault { fault: Fault::InvalidAccess(..), location }) = outcome else {
                panic!("thread {bad} got {outcome:?}: {self:?}, {indices:?}")
            };
            assert_eq!(location.thread[0] as usize, bad, "{self:?}");
            return true;
        }
        outcome.unwrap_or_else(|error| panic!("{error}: {self:?}"));
        for [index, sum] in entries.iter_mut().filter(|[_, flag]| *flag != 0) {
            for offset in &self.offsets {
                let start = row * BYTES + self.distance(*index as i32) + offset;
                let value = &mut bytes[start as usize..][..self.bytes as usize];
                match self.operation {
                    "ld" => *sum = sum.wrapping_add(value.iter().rfold(0, |all, &byte| all << 8 | u64::from(byte))),
                    _ => value.fill(0),
                }
            }
        }
        let mut accessed = if len == BYTES { array } else { image };
        assert!(accessed.bytes() == &bytes[..len as usize], "the memory is wrong: {self:?}");
        assert!(table.bytes() == bytemuck::cast_slice::<_, u8>(&entries), "the loads are wrong: {self:?}");
        false
    }
}

#[test]
fn exactly_the_bad_accesses_are_stopped() {
    let mut outcomes = [0; 2];
    for seed in seeds(300) {
        let rng = &mut Rng::with_seed(seed);
        let case = Case::random(rng);
        let kernel = Kernel::new(&Module::new(&case.ptx()), "run", "run");
        (0..60).for_each(|_| outcomes[usize::from(case.check(&kernel, rng))] += 1);
    }
    let [passed, stopped] = outcomes;
    assert!(passed > stopped / 4 && stopped > passed / 4, "{passed} launches passed, and {stopped} were stopped");
}

/// The texture takes over 4 GiB of address space, of which Linux allocates only the pages that are touched.
#[test]
#[cfg(target_os = "linux")]
fn a_texture_may_have_more_texels_than_32_bits_count() {
    let ptx = ".version 8.1\n.target sm_90\n.address_size 64
        .visible .entry run(.param .u64 image_, .param .u64 out_) { .reg .b32 t, r, g, b, a; .reg .b64 image, out;
        ld.param.u64 image, [image_]; ld.param.u64 out, [out_]; mov.u32 t, %tid.x; mad.wide.u32 out, t, 4, out;
        add.u32 t, t, 1023; tex.3d.v4.u32.s32 {r, g, b, a}, [image, {5, 6, t, t}]; st.global.u32 [out], r; ret; }";
    let size = [2048, 2048, 1025];
    let sampling = Some(cugl_cpu::Sampling { returns_integers: true, ..Default::default() });
    let image = cugl_cpu::Image { size, kind: cugl_cpu::ImageKind::Volume, sampling, ..surface([1, 1]) };
    let mut texels = Memory { chunks: vec![0; image.bytes() / 16], len: image.bytes() };
    for (slice, value) in [(1023, 7), (1024, 9)] {
        texels.bytes()[5 + 2048 * (6 + 2048 * slice)] = value;
    }
    let mut output = Memory::new(&[1; 12]);
    let parameters = &mut [Parameter::Image(&mut texels, image), Parameter::Pointer(&mut output)];
    launch(&Kernel::new(&Module::new(ptx), "run", "run"), [[1; 3], [3, 1, 1]], parameters, false).unwrap();
    assert_eq!(bytemuck::cast_slice::<_, u32>(output.bytes()), [7, 9, 0]);
}
