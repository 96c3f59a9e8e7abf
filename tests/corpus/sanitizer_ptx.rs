//! Checks the sanitizer with hand-written PTX, which needs no nvcc: its rules for each kind of memory, and for views
//! that are mapped `WriteDiscard`.
//!
//! The wrong kernels could hang or fault a GPU. Never run them on one.

use cugl::{Backend, Cpu, Error, Format, Launch, ReadWrite, WriteDiscard};

use crate::builds::{BOTH, Build};
use crate::rig;
use crate::snippet::{Kernels, ptx};

cugl::kernels! {
    struct OnSurface {
        fn run(from: *const u32, to: &mut Surface<u32>);
    }
}

/// `own` is the address of the thread's word of `words`, and `at` that of its word of `out`.
const SETUP: &str = ".shared .align 16 .b32 words[128]; .reg .b32 own; mov.u32 own, words; mad.lo.u32 own, t, 4, own;
    mad.wide.u32 at, i, 4, out;";

/// Runs blocks of 64 threads, with a word of output for each thread.
fn run_blocks(build: Build, blocks: u32, code: &str) -> cugl::Result<Vec<u32>> {
    let device = Cpu::without_gl()?;
    let mut array = device.array::<u32>(128 * blocks as usize)?;
    let (mut output, input) = array.view().split_at(64 * blocks as usize)?;
    let kernels: Kernels = build.load(&device, &ptx("", &format!("{SETUP}\n{code}")))?;
    unsafe { kernels.run(Launch::grid([blocks], [64]), &input, &mut output) }?;
    output.to_vec()
}

fn run(code: &str) -> cugl::Result<Vec<u32>> {
    run_blocks(Build::Checked, 2, code)
}

#[test]
fn a_race_names_both_threads_and_only_a_checked_build_looks_for_it() {
    let broadcast = |barrier| {
        format!(
            "setp.eq.u32 p, t, 5; @p st.shared.u32 [words+12], 9; {barrier}
            ld.shared.u32 x, [words+12]; st.global.u32 [at], x;"
        )
    };
    let Err(Error::DataRace { thread, line, other, problem, .. }) = run(&broadcast("")) else { panic!("no race") };
    assert_eq!((thread, other.thread, line), ([0, 0, 0], [5, 0, 0], other.line + 1));
    assert!(problem.contains("index 3 of `words`"), "{problem}");
    assert_eq!(run(&broadcast("bar.sync 0;")).unwrap(), [9; 128]);
    run_blocks(Build::Unchecked, 2, &broadcast("")).unwrap();
}

/// Only two of very many blocks race, and they are far apart.
#[test]
fn the_verdict_is_the_same_with_any_number_of_cores() {
    let code = "setp.eq.u32 p, i, 64007; @p st.global.u32 [out+400], 0; st.global.u32 [at], i;";
    for threads in [1, 2, 7] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert_fails!(
            pool.install(|| run_blocks(Build::Checked, 1024, code)),
            Error::DataRace { block: [1000, 0, 0], thread: [7, 0, 0], .. },
            "index 100 of `to`",
            "thread [36, 0, 0] of block [1, 0, 0]"
        );
    }
}

/// Each block waits for the one before it, and adds to the total that the first word holds.
#[test]
fn a_chain_of_blocks_passes_on_what_each_has_written() {
    let chain = |fence| {
        format!(
            "setp.ne.u32 p, t, 0; @p ret; mov.u32 y, %ctaid.x;
            WAIT: ld.volatile.global.u32 x, [out+4]; setp.ne.u32 p, x, y; @p bra WAIT; fence.gpu;
            ld.global.u32 x, [out]; add.u32 x, x, y; st.global.u32 [out], x; {fence}
            add.u32 y, y, 1; st.volatile.global.u32 [out+4], y;"
        )
    };
    assert_eq!(run_blocks(Build::Checked, 500, &chain("fence.gpu;")).unwrap()[..2], [499 * 250, 500]);
    for fence in ["", "fence.cta;"] {
        assert_fails!(run(&chain(fence)), Error::DataRace { block: [1, 0, 0], .. }, "index 0 of `to`");
    }
}

/// Thread 0 writes one size, and thread 1 reads another at each offset.
#[test]
fn accesses_of_different_sizes_race_exactly_where_they_overlap() {
    let forms = [(1usize, "u8", "x"), (2, "u16", "x"), (4, "u32", "x"), (16, "v4.u32", "{x, y, i, t}")];
    for (written, store, values) in forms {
        for (read, load, results) in forms {
            for offset in [16 - read, 16, (16 + written - 1) / read * read, (16 + written).next_multiple_of(read)] {
                let outcome = run(&format!(
                    "mov.u32 x, 1; mov.u32 y, 2; setp.eq.u32 p, i, 0; @p st.global.{store} [out+16], {values};
                    setp.eq.u32 p, i, 1; @p ld.global.{load} {results}, [out+{offset}];"
                ));
                let overlaps = offset < 16 + written && 16 < offset + read;
                assert_eq!(matches!(outcome, Err(Error::DataRace { .. })), overlaps, "{store}, {load} at {offset}");
                assert_eq!(outcome.is_ok(), !overlaps);
            }
        }
    }
}

/// Random threads read or write a few words, with barriers in between. The expected verdict compares every pair.
#[test]
fn random_accesses_race_exactly_if_no_barrier_separates_two() {
    let rng = &mut fastrand::Rng::with_seed(32);
    let mut races = 0;
    for _ in 0..150 {
        let mut code = String::new();
        // Each access has its thread, its word, whether it writes, and how many barriers of each kind precede it.
        let mut accesses = Vec::new();
        let mut barriers = [0; 2];
        for value in 1..rng.usize(3..16) {
            let kind = rng.usize(..5);
            if let Some(barrier) = ["bar.sync 0;", "bar.warp.sync -1;"].get(kind) {
                barriers[kind] += 1;
                code += barrier;
                continue;
            }
            let thread = rng.choice([0, 1, 17, 40, 41, 41, 0, 64]).unwrap();
            let word = 4 * rng.usize(..2);
            let writes = rng.usize(..3) == 0;
            let access = if writes {
                format!("st.global.u32 [out+{word}], {value}")
            } else {
                format!("ld.global.u32 x, [out+{word}]")
            };
            code += &format!("setp.eq.u32 p, i, {thread}; @p {access};\n");
            accesses.push((thread, word, writes, barriers));
        }
        let has_race = accesses.iter().any(|a| {
            accesses.iter().any(|b| {
                let is_ordered =
                    a.0 == b.0 || a.0 / 64 == b.0 / 64 && a.3[0] != b.3[0] || a.0 / 32 == b.0 / 32 && a.3 != b.3;
                a.1 == b.1 && a.2 && !is_ordered
            })
        });
        let outcome = run(&code);
        assert_eq!((outcome.is_ok(), matches!(outcome, Err(Error::DataRace { .. }))), (!has_race, has_race), "{code}");
        races += usize::from(has_race);
    }
    assert!((30..120).contains(&races), "{races}");
}

/// Only the lowest byte of each thread's word is written, and `x` is the whole word.
#[test]
fn an_unwritten_value_is_reported_only_where_it_matters() {
    let store = "st.global.u32 [at], x;";
    let with = |code: &str| run(&format!("st.shared.u8 [own], t; ld.shared.u32 x, [own]; {code}"));
    let harmless = [
        "and.b32 x, x, 255;",
        "shl.b32 x, x, 24; shr.u32 x, x, 24;",
        "cvt.u32.u8 x, x;",
        "prmt.b32 x, x, 0, 0x4440;",
        "add.u32 y, x, 1; setp.lt.u32 p, t, 64; selp.u32 x, t, y, p;",
        "st.shared.u32 [own+256], x; ld.shared.u8 x, [own+256];",
        "red.shared.and.b32 [own], 255; atom.shared.or.b32 x, [own], 0;",
        "shfl.sync.bfly.b32 x, x, 0, 31, -1; and.b32 x, x, 63;",
    ];
    for code in harmless {
        assert_eq!(with(&format!("{code} {store}")).unwrap()[..64], Vec::from_iter(0..64), "{code}");
    }
    let uses = [
        (format!("add.u32 x, x, 1; {store}"), "the value stored in index 0 of `to`"),
        (format!("ld.shared.u32 x, [own+256]; {store}"), "the value stored in index 0 of `to`"),
        (format!("ld.shared.u8 x, [own+1]; {store}"), "the value stored in index 0 of `to`"),
        (format!("shl.b32 x, x, 1; {store}"), "the value stored in index 0 of `to`"),
        (format!("red.shared.or.b32 [own], 256; ld.shared.u32 x, [own]; {store}"), "the value stored"),
        ("red.global.add.u32 [at], x;".into(), "the value stored in index 0 of `to`"),
        ("and.b32 x, x, 256; setp.eq.u32 p, x, 0; @p st.global.u32 [at], 1;".into(), "a branch"),
        ("shr.u32 x, x, 31; mad.wide.u32 at, x, 4, in; ld.global.u32 x, [at];".into(), "an address"),
        ("shr.u32 x, x, 31; bar.sync x;".into(), "an operand of a barrier"),
        // With a step of zero, this loop would never end.
        (
            "mov.u32 y, 0; shr.u32 x, x, 8; AGAIN: add.u32 y, y, x; setp.lt.u32 p, y, 9; @p bra AGAIN;".into(),
            "a branch",
        ),
    ];
    for (code, words) in uses {
        assert_fails!(with(&code), Error::UnwrittenMemory { thread: [0, 0, 0], .. }, words, "of `words`");
    }
}

#[test]
fn only_an_aligned_barrier_must_be_the_same_instruction() {
    let in_branches = |barrier| {
        run(&format!(
            "setp.lt.u32 p, t, 32; @p bra OTHER; {barrier} 0; st.global.u32 [at], 1; ret;\nOTHER: {barrier} 0;"
        ))
    };
    assert_fails!(in_branches("bar.sync"), Error::DivergentBarrier { .. }, "PTX line 9", "PTX line 10");
    assert_eq!(in_branches("barrier.sync").unwrap(), [[0; 32], [1; 32]].concat().repeat(2));
}

/// The other half is the kernel's read-only argument, and the next shared array is one that it uses too.
#[test]
fn an_overrun_into_a_neighbour_is_caught_in_every_build() {
    for build in BOTH {
        assert_fails!(
            run_blocks(build, 2, "ld.global.u32 x, [at+4];"),
            Error::InvalidAccess { block: [1, 0, 0], thread: [63, 0, 0], .. },
            "index 128 is out of bounds for `to`"
        );
        assert_fails!(
            run_blocks(build, 2, ".shared .b32 next[8]; st.shared.u32 [next], 0; st.shared.u32 [own+260], 0;"),
            Error::InvalidAccess { thread: [63, 0, 0], .. },
            "out of bounds for `words`"
        );
    }
}

#[test]
fn a_view_that_is_mapped_write_discard_is_unwritten_until_something_writes_it() {
    let device = rig::cpu().device;
    let mut input = device.array::<u32>(1).unwrap();
    let mut buffer = device.buffer_from_slice(&[5u32; 128]).unwrap();
    let load = |code: &str| Build::Checked.load::<Kernels>(&device, &ptx("", &format!("{SETUP} {code}"))).unwrap();
    let increment = load("ld.global.u32 x, [at]; add.u32 x, x, 1; st.global.u32 [at], x;");
    let write_all_but_70 = load("setp.ne.u32 p, i, 70; @p st.global.u32 [at], 1;");
    let launch = Launch::grid([2], [64]);
    let input = input.view();

    let mut mapped = buffer.map(WriteDiscard).unwrap();
    unsafe { write_all_but_70.run(launch, &input, &mut mapped.view()) }.unwrap();
    let outcome = unsafe { increment.run(launch, &input, &mut mapped.view()) };
    assert_fails!(outcome, Error::UnwrittenMemory { block: [1, 0, 0], thread: [6, 0, 0], .. }, "index 70 of `to`");
    mapped.view().slice(70..71).unwrap().fill(1).unwrap();
    unsafe { increment.run(launch, &input, &mut mapped.view()) }.unwrap();
    drop(mapped);

    let mut mapped = buffer.map(WriteDiscard).unwrap();
    mapped.view().slice(..100).unwrap().fill(1).unwrap();
    let outcome = unsafe { increment.run(launch, &input, &mut mapped.view()) };
    assert_fails!(outcome, Error::UnwrittenMemory { .. }, "index 100 of `to`");
    drop(mapped);
    unsafe { increment.run(launch, &input, &mut buffer.map(ReadWrite).unwrap().view()) }.unwrap();
}

/// The image has a texel for each thread, at `{x, y}`.
#[test]
fn a_surface_is_checked_for_races_and_unwritten_texels() {
    let device = rig::cpu().device;
    let mut input = device.array::<u32>(1).unwrap();
    let input = input.view();
    let mut texture = device.texture::<glium::texture::UnsignedTexture2d>(Format::R32Ui, (64, 2)).unwrap();
    let mut mapped = texture.map(WriteDiscard).unwrap();
    let mut run = |code: &str| {
        let code = format!(".reg .b32 next, v; shl.b32 x, t, 2; mov.u32 y, %ctaid.x; xor.b32 next, x, 128; {code}");
        let kernels: OnSurface = Build::Checked.load(&device, &ptx("", &code))?;
        unsafe { kernels.run(Launch::grid([2], [64]), &input, &mut mapped.view()) }
    };
    let from_neighbour = |barrier| {
        format!("suld.b.2d.b32.trap {{v}}, [out, {{next, y}}]; {barrier} sust.b.2d.b32.trap [out, {{x, y}}], {{v}};")
    };
    run("setp.ne.u32 p, i, 99; @p sust.b.2d.b32.trap [out, {x, y}], {i};").unwrap();
    assert_fails!(run(&from_neighbour("bar.sync 0;")), Error::UnwrittenMemory { .. }, "texel [35, 1] of `to`");
    run(&from_neighbour("bar.sync 0;")).unwrap();
    assert_fails!(run(&from_neighbour("")), Error::DataRace { .. }, "texel [0, 0] of `to`");
    run("sust.b.2d.b32.trap [out, {x, 0}], {t};").unwrap();
    assert_fails!(run("sust.b.2d.b32.trap [out, {x, 0}], {i};"), Error::DataRace { block: [1, 0, 0], .. });
}
