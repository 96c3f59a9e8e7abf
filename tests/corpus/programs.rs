//! Generates kernels with random control flow, whose lanes diverge, yield and reconverge in every way. Their results on
//! the CPU backend must match a Rust model that runs one thread at a time.

use cugl::{Backend, Cpu, Launch};
use fastrand::Rng;

use crate::HEADER;
use crate::builds::BOTH;

cugl::kernels! {
    struct Kernels {
        fn run(input: *const u32, output: *mut u64);
    }
}

const REGISTERS: usize = 4;
const WORDS: u32 = 512;

#[derive(Default)]
struct Thread {
    narrow: [u32; REGISTERS],
    wide: [u64; REGISTERS],
    number: u32,
    block: u32,
}

/// A few PTX instructions, and the Rust code that models them.
type Step = (String, Box<dyn Fn(&mut Thread)>);

fn word(index: u32) -> u32 {
    index.wrapping_mul(0x9e37_79b9) >> 7
}

fn step(rng: &mut Rng) -> Step {
    let [to, a, b] = [(); 3].map(|()| rng.usize(..REGISTERS));
    // Some of these constants make an index wrap around between neighbouring lanes.
    let k = rng.choice([1, 2, 3, 4, 7, 0x7fff_fffd, 0xffff_fffb, u32::MAX]).unwrap();
    macro_rules! step {
        ($ptx:literal, |$thread:ident| $rust:expr) => {
            (format!($ptx), Box::new(move |$thread: &mut Thread| $rust))
        };
    }
    match rng.u8(..24) {
        0 | 1 => step!("mov.u32 r{to}, number;", |t| t.narrow[to] = t.number),
        2 => step!("mov.u32 r{to}, %ctaid.x;", |t| t.narrow[to] = t.block),
        3 => step!("mov.u32 r{to}, {k};", |t| t.narrow[to] = k),
        4 | 5 => step!("add.u32 r{to}, r{a}, {k};", |t| t.narrow[to] = t.narrow[a].wrapping_add(k)),
        6 => step!("add.u32 r{to}, r{a}, r{b};", |t| t.narrow[to] = t.narrow[a].wrapping_add(t.narrow[b])),
        7 => step!("sub.u32 r{to}, r{a}, r{b};", |t| t.narrow[to] = t.narrow[a].wrapping_sub(t.narrow[b])),
        8 => step!("mul.lo.u32 r{to}, r{a}, {k};", |t| t.narrow[to] = t.narrow[a].wrapping_mul(k)),
        9 => step!("mul.wide.s32 d{to}, r{a}, {k};", |t| t.wide[to] =
            (t.narrow[a] as i32 as i64 * k as i32 as i64) as u64),
        10 => step!("cvt.u64.u32 d{to}, r{a};", |t| t.wide[to] = t.narrow[a].into()),
        11 => step!("cvt.u32.u64 r{to}, d{a};", |t| t.narrow[to] = t.wide[a] as u32),
        12 => step!("add.u64 d{to}, d{a}, d{b};", |t| t.wide[to] = t.wide[a].wrapping_add(t.wide[b])),
        13 => step!("sub.u64 d{to}, {k}, d{a};", |t| t.wide[to] = u64::from(k).wrapping_sub(t.wide[a])),
        14 => step!("shl.b64 d{to}, d{a}, 3;", |t| t.wide[to] = t.wide[a] << 3),
        15 => step!("and.b32 spare, r{a}, 511; mad.wide.u32 at, spare, 4, in; ld.global.u32 r{to}, [at];", |t| t
            .narrow[to] =
            word(t.narrow[a] % WORDS)),
        16 => step!("nanosleep.u32 0;", |_t| ()),
        17 => step!("barrier.sync 0;", |_t| ()),
        18 => step!("st.local.u32 [own], r{a}; ld.local.u32 r{to}, [own];", |t| t.narrow[to] = t.narrow[a]),
        19 => step!("setp.lt.s32 p, r{a}, r{b}; selp.u32 r{to}, 1, 6, p;", |t| t.narrow[to] =
            if (t.narrow[a] as i32) < t.narrow[b] as i32 { 1 } else { 6 }),
        20 => step!("setp.ge.u32 p, r{a}, {k}; selp.u32 r{to}, 1, 6, p;", |t| t.narrow[to] =
            if t.narrow[a] >= k { 1 } else { 6 }),
        21 => step!("setp.gt.u64 p, {k}, d{a}; selp.u32 r{to}, 1, 6, p;", |t| t.narrow[to] =
            if u64::from(k) > t.wide[a] { 1 } else { 6 }),
        22 => step!("add.u32 r{to}, number, {k}; cvt.s64.s32 d{to}, r{to};", |t| {
            t.narrow[to] = t.number.wrapping_add(k);
            t.wide[to] = t.narrow[to] as i32 as u64
        }),
        _ => step!(
            "{{ .param .b32 x; .param .b32 y; st.param.b32 [x], r{a}; call (y), odd, (x); ld.param.b32 r{to}, [y]; }}",
            |t| t.narrow[to] = if t.narrow[a].is_multiple_of(2) { t.narrow[a] / 2 } else { t.narrow[a] }
        ),
    }
}

/// A function from which lanes return at different points.
const ODD: &str = ".func (.param .b32 y) odd(.param .b32 x) { .reg .b32 v, low; .reg .pred p;
    ld.param.b32 v, [x]; st.param.b32 [y], v; and.b32 low, v, 1; setp.ne.u32 p, low, 0; @p ret;
    nanosleep.u32 0; shr.u32 v, v, 1; st.param.b32 [y], v; ret; }";

#[test]
fn random_control_flow_matches_one_thread_at_a_time() {
    check_random_programs(150, 2..9, 0);
}

/// The padding makes the kernel so large that it is compiled in several sections.
#[test]
fn control_flow_may_span_sections() {
    check_random_programs(10, 6..12, 1500);
}

/// There are more basic blocks at which lanes may wait than the compiled code keeps lane masks for.
#[test]
fn control_flow_may_have_many_basic_blocks() {
    check_random_programs(2, 100..120, 0);
}

/// Checks `programs` random kernels, in each build in turn. Each basic block begins with `padding` instructions that have no effect.
fn check_random_programs(programs: usize, blocks: std::ops::Range<usize>, padding: usize) {
    let device = Cpu::without_gl().unwrap();
    let rng = &mut Rng::with_seed(25);
    let mut input = device.array(WORDS as usize).unwrap();
    input.view().fill_with(|index| word(index as u32)).unwrap();
    for build in BOTH.into_iter().cycle().take(programs) {
        // A basic block branches to its first target if one bit of a register is set. Each block uses up one unit of
        // `fuel`, so every thread terminates.
        let count = rng.usize(blocks.clone());
        let blocks = Vec::from_iter((0..count).map(|index| {
            let steps = Vec::from_iter((0..rng.usize(..5)).map(|_| step(rng)));
            (
                steps,
                rng.usize(..REGISTERS),
                1u32 << rng.u32(..5),
                [rng.usize(..=count), if rng.bool() { index + 1 } else { rng.usize(..=count) }],
            )
        }));
        let mut code =
            String::from_iter((0..REGISTERS).map(|index| format!("mov.u32 r{index}, 0; mov.u64 d{index}, 0; ")));
        for (index, (steps, register, bit, [yes, no])) in blocks.iter().enumerate() {
            code += &format!("\nB{index}: sub.u32 fuel, fuel, 1; setp.eq.u32 p, fuel, 0; @p bra B{count};\n");
            code += &"mov.u32 spare, 0;".repeat(padding);
            code.extend(steps.iter().map(|(ptx, _)| format!("{ptx}\n")));
            code += &format!("and.b32 spare, r{register}, {bit}; setp.ne.u32 p, spare, 0; @p bra B{yes}; bra B{no};");
        }
        code += &format!(
            "\nB{count}: mov.u32 spare, %ctaid.x; mad.lo.u32 spare, spare, 64, number; \
            mad.wide.u32 at, spare, 64, out;\n"
        );
        code.extend(
            (0..REGISTERS)
                .map(|at| format!("st.global.u32 [at+{}], r{at}; st.global.u64 [at+{}], d{at};", 16 * at, 16 * at + 8)),
        );
        let ptx = format!(
            "{HEADER}{ODD}\n.entry run(.param .u64 input, .param .u64 output) {{ .local .b32 own; .reg .pred p;
            .reg .b32 r<4>, number, spare, fuel; .reg .b64 d<4>, in, out, at; ld.param.u64 in, [input]; \
            ld.param.u64 out, [output];
            mov.u32 spare, %tid.y; mov.u32 fuel, %ntid.x; mov.u32 number, %tid.x; \
            mad.lo.u32 number, spare, fuel, number;
            mov.u32 fuel, 24; {code} }}"
        );

        let [width, height] = rng.choice([[64, 1], [37, 1], [8, 5], [4, 9], [7, 9]]).unwrap();
        let mut output = device.array::<u64>(2 * 64 * 2 * REGISTERS).unwrap();
        let launch = |kernels: Kernels| unsafe {
            kernels.run(Launch::grid([2], [width, height]), &input.view(), &mut output.view())
        };
        build.load(&device, &ptx).and_then(launch).unwrap_or_else(|error| panic!("{error}\n{ptx}"));
        let seen = output.view().to_vec().unwrap();
        for (block, number) in (0..2).flat_map(|block| (0..width * height).map(move |number| (block, number))) {
            let mut thread = Thread { block, number, ..Thread::default() };
            let mut at = 0;
            for _ in 1..24 {
                let Some((steps, register, bit, targets)) = blocks.get(at) else { break };
                steps.iter().for_each(|(_, step)| step(&mut thread));
                at = targets[usize::from(thread.narrow[*register] & bit == 0)];
            }
            let expected = Vec::from_iter(
                thread.narrow.into_iter().zip(thread.wide).flat_map(|(narrow, wide)| [narrow.into(), wide]),
            );
            assert_eq!(
                seen[(64 * block + number) as usize * 8..][..8],
                expected,
                "thread {number} of {width} x {height}:\n{ptx}"
            );
        }
    }
}
