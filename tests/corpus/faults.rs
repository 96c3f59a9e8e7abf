//! Checks that the CPU backend returns errors for out-of-bounds accesses, deadlocks and malformed PTX.
//!
//! These kernels would fault or hang a GPU. Never run them on one.

use cugl::{Backend, Cpu, Error, Format, ReadWrite};

use crate::builds::{BOTH, Build};
use crate::rig;
use crate::snippet::{Kernels, ptx, run, run_in};

cugl::kernels! {
    struct OnImage {
        fn run(from: &Surface<f32>, to: &mut Surface<f32>);
    }
}

#[test]
fn an_access_outside_touches_nothing_and_is_named() {
    let device = &Cpu::without_gl().unwrap();
    let run = |code: &str| run(device, ".const .b32 fixed; .global .b32 two[2]; .extern .shared .b32 words[];", code);
    for space in ["", ".global", ".volatile.global"] {
        // The lanes' addresses are first evenly spaced, then scattered, then all the same.
        let past = run(&format!("mad.wide.u32 at, i, 4, out; st{space}.u32 [at], 1;"));
        assert_fails!(
            past,
            Error::InvalidAccess { block: [1, 0, 0], thread: [36, 0, 0], .. },
            "`run`",
            "a write of 4",
            "index 100 is out of bounds for `to`",
            "byte offset 400"
        );
        let scattered = run(&format!(
            "setp.eq.u32 p, i, 77; selp.s32 x, -1, t, p; mad.wide.s32 at, x, 4, in; ld{space}.u32 x, [at];"
        ));
        assert_fails!(
            scattered,
            Error::InvalidAccess { thread: [13, 0, 0], .. },
            "a read of 4",
            "`from`",
            "byte offset -4"
        );
        assert_fails!(
            run(&format!("ld{space}.v2.u32 {{x, y}}, [out+400];")),
            Error::InvalidAccess { .. },
            "a read of 8",
            "byte offset 400"
        );
        assert_fails!(
            run(&format!("mad.wide.u32 at, t, 4, in; st{space}.u32 [at], 1;")),
            Error::InvalidAccess { .. },
            "`from`",
            "read-only"
        );
        for step in [0, 4] {
            // Only the second warp is misaligned, so the instruction has already accessed this memory successfully.
            let odd = format!(
                "setp.ge.u32 p, t, 32; mad.wide.u32 at, t, {step}, out; @p add.u64 at, at, 2; ld{space}.u32 x, [at];"
            );
            assert_fails!(run(&odd), Error::InvalidAccess { thread: [32, 0, 0], .. }, "not aligned to 4");
        }
        assert_fails!(run(&format!("mov.u64 at, 0; st{space}.u32 [at], 1;")), Error::InvalidAccess { address: 0, .. });
    }
    for address in [i64::MAX - 7, i64::MIN, -8] {
        let code = format!("shr.u32 x, t, 9; cvt.u64.u32 at, x; or.b64 at, at, {address}; ld.global.u32 x, [at];");
        assert_fails!(run(&code), Error::InvalidAccess { .. });
    }
    assert_fails!(run("atom.add.u32 x, [in], 1;"), Error::InvalidAccess { .. }, "read-only");
    assert_fails!(run("red.global.add.u32 [out+400], 1;"), Error::InvalidAccess { .. }, "byte offset 400");
    assert_fails!(
        run("cvta.const.u64 at, fixed; st.u32 [at], 1;"),
        Error::InvalidAccess { .. },
        "`fixed`",
        "read-only"
    );
    assert_fails!(run("st.global.u32 [two+8], 1;"), Error::InvalidAccess { .. }, "`two`, which has 8 bytes");
    let shared = run("mov.u32 x, words; mad.lo.u32 x, t, 4, x; st.shared.u32 [x], 1;");
    assert_fails!(shared, Error::InvalidAccess { thread: [16, 0, 0], .. }, "`words`, which has 64 bytes");
    for (space, address) in [(".local", "mov.u64"), ("", "cvta.local.u64")] {
        let local =
            run(&format!(".local .b32 own[5]; {address} at, own; mad.wide.u32 at, t, 4, at; st{space}.u32 [at], 1;"));
        assert_fails!(local, Error::InvalidAccess { thread: [5, 0, 0], .. }, "local memory, which has 20 bytes");
    }
    assert_fails!(run("{ .param .b32 a; call out, (a), any; }"), Error::InvalidAccess { .. }, "no function");
    assert_eq!(
        run("setp.lt.u32 p, i, 100; mad.wide.u32 at, i, 4, out; @p st.global.u32 [at], i;").unwrap(),
        Vec::from_iter(0..100)
    );
}

/// nvcc seldom emits these forms, and the stored answers cover none of them.
#[test]
fn rare_forms_do_what_ptx_says() {
    let device = &Cpu::without_gl().unwrap();
    let table =
        "rem.u32 x, t, 3; list: .branchtargets A, B, C; brx.idx x, list; A: add.u32 x, x, 10; B: add.u32 x, x, 20; C:
        mad.wide.u32 at, t, 4, out; st.global.u32 [at], x;";
    assert_eq!(run(device, "", table).unwrap()[..4], [30, 21, 2, 30]);
    let wide = "setp.ne.u32 p, i, 0; @p ret; .reg .b128 old, new; mov.b128 new, {1, 0x300000002}; \
        ld.global.b128 old, [in];
        atom.global.cas.b128 old, [out], old, new; mov.b128 {_, at}, old; st.global.u64 [out+16], at; \
        st.volatile.b128 [out+32], new;";
    assert_eq!(run(device, "", wide).unwrap()[..12], [1, 0, 2, 3, 7, 7, 7, 7, 1, 0, 2, 3]);
    // C++ takes a member function's address for a virtual one's if it is odd.
    let even = "mov.u64 at, b; cvt.u32.u64 x, at; and.b32 x, x, 1; st.global.u32 [out], x;";
    assert_eq!(run(device, ".func a() { ret; } .func b() { ret; }", even).unwrap()[0], 0);
    let aligned = ".shared .b32 one; mov.u32 x, words; and.b32 x, x, 1023; st.global.u32 [out], x;";
    assert_eq!(run(device, ".extern .shared .align 1024 .b8 words[];", aligned).unwrap()[0], 0);
    let exits = ".func quit() { exit; }";
    let code = "setp.lt.u32 p, t, 9; @p call quit; bar.red.popc.u32 x, 0, !p; st.global.u32 [out], x;";
    assert_eq!(run(device, exits, code).unwrap()[0], 55);
}

/// The addresses are in bounds until the 32-bit index wraps around, which happens in the middle of a SIMD vector of
/// lanes.
#[test]
fn an_index_that_wraps_is_checked_as_it_is() {
    for (of, first) in [("s32", i32::MAX as u32 - 40), ("u32", u32::MAX - 40)] {
        let code = format!(
            "add.u32 x, t, {first}; sub.u64 at, out, {}; mad.wide.{of} at, x, 4, at; st.global.u32 [at], 1;",
            4 * u64::from(first)
        );
        assert_fails!(run(&Cpu::without_gl().unwrap(), "", &code), Error::InvalidAccess { thread: [41, 0, 0], .. });
    }
}

#[test]
fn an_image_is_checked_too() {
    let device = rig::cpu().device;
    let [mut first, mut second] = [(); 2].map(|()| device.texture::<glium::Texture2d>(Format::R32F, (2, 2)).unwrap());
    let mut mapped = device.map((first.with(ReadWrite), second.with(ReadWrite))).unwrap();
    let (from, mut to) = mapped.view();
    let mut run = |code| unsafe { OnImage::load(&device, &ptx("", code))?.run(1, &from, &mut to) };
    assert_fails!(run("sust.b.2d.b32.zero [in, {0, 0}], {t};"), Error::InvalidAccess { .. }, "`from` is read-only");
    assert_fails!(
        run("sust.b.2d.b32.trap [out, {0, 2}], {t};"),
        Error::InvalidAccess { .. },
        "row 2",
        "out of bounds for `to`"
    );
    assert_fails!(run("suld.b.2d.b32.zero {x}, [out, {2, 0}];"), Error::InvalidAccess { .. }, "not aligned");
    assert_fails!(run("suld.b.3d.b32.zero {x}, [out, {0, 0, 0, 0}];"), Error::InvalidAccess { .. }, "a 3D surface");
    assert_fails!(run("tex.2d.v4.f32.s32 {x, x, x, x}, [out, {0, 0}];"), Error::InvalidAccess { .. }, "a 2D texture");
    assert_fails!(
        run("add.u64 at, out, 1; suld.b.2d.b32.zero {x}, [at, {0, 0}];"),
        Error::InvalidAccess { .. },
        "not one of the launch's arguments"
    );
}

#[test]
fn what_would_hang_or_crash_is_an_error() {
    let device = &Cpu::without_gl().unwrap();
    let diverged = |first, second| run(device, "", &format!("setp.lt.u32 p, t, 8; @p {first}; @!p {second};"));
    assert_fails!(diverged("bar.sync 0", "bar.sync 1"), Error::Deadlock { .. }, "barrier 0", "8 of 64");
    assert_fails!(diverged("bar.warp.sync -1", "bar.sync 0"), Error::Deadlock { thread: [0, 0, 0], .. }, "0xffffffff");
    assert_fails!(run(device, "", "bar.sync 0, 128;"), Error::Deadlock { .. }, "64 of 128");
    assert_fails!(run(device, "", "bar.sync 16;"), Error::Deadlock { .. }, "has 16");
    diverged("exit", "bar.sync 0").unwrap();
    assert_fails!(
        run(device, ".func again() { call again; ret; }", "call again;"),
        Error::StackOverflow { .. },
        "`run`"
    );
    // The second block waits for what the first never writes.
    let waits =
        "setp.lt.u32 p, i, 64; @p trap; AGAIN: ld.volatile.global.u32 x, [out]; setp.eq.u32 p, x, 7; @p bra AGAIN;";
    assert_fails!(run(device, "", waits), Error::KernelTrap { block: [0, 0, 0], line: 7, .. });
}

#[test]
fn what_the_cpu_cannot_run_loads_and_is_refused_by_name() {
    let device = &Cpu::without_gl().unwrap();
    let refused = [
        ("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {x, y}, {x, y}, {x}, {x, y};", "`mma.sync"),
        ("cp.async.bulk.commit_group;", "`cp.async.bulk"),
        ("barrier.cluster.arrive;", "`barrier.cluster"),
        ("mov.u32 x, %clusterid.x;", "`%clusterid.x`"),
        ("add.unheard.u32 x, x, x;", "`add.unheard.u32`"),
        ("{ .param .b64 a; .param .b64 b; call (a), malloc, (b); }", "`malloc`"),
    ];
    for (code, name) in refused {
        let code = format!("st.global.u32 [in], 0; {code}");
        Kernels::load(device, &ptx("", &code)).unwrap();
        assert_fails!(run(device, "", &code), Error::NeedsGpu { .. }, "`run`", name, "line 7");
    }
}

#[test]
fn what_was_written_before_an_error_reaches_opengl() {
    let device = &rig::cpu().device;
    let mut buffer = device.buffer_zeroed::<u32>(1).unwrap();
    let mut from = device.array::<u32>(1).unwrap();
    for (value, end) in [(1, "trap;"), (2, "mov.u64 at, refused; call at, (), any;")] {
        let ptx = ptx(".func refused() { barrier.cluster.wait; }", &format!("st.global.u32 [out], {value}; {end}"));
        let kernels = Kernels::load(device, &ptx).unwrap();
        unsafe { kernels.run(1, &from.view(), &mut buffer.map(cugl::WriteDiscard).unwrap().view()) }.unwrap_err();
        assert_eq!(buffer.gl().read().unwrap(), [value]);
    }
}

#[test]
fn the_limits_of_the_text_are_errors() {
    let device = &Cpu::without_gl().unwrap();
    let nested = |open: &str, close: &str| open.repeat(100_000) + &close.repeat(100_000);
    for code in [
        nested("{", "}"),
        format!("mov.b32 x, {};", nested("[", "]")),
        format!("mov.b32 x, {};", nested("(", ")")),
        format!("mov.b32 x, {}1;", "-~".repeat(100_000)),
        format!("mov.b32 x, {}1;", "0 ? 1 : ".repeat(100_000)),
        format!("mov.b32 {}x, x;", "x|".repeat(100_000)),
    ] {
        assert_fails!(run(device, "", &code), Error::MalformedPtx { .. }, "limit of 64");
    }
    assert_fails!(run(device, "", ".local .b8 huge[600000];"), Error::MalformedPtx { .. }, "`huge`", "524288");
    assert_fails!(run(device, "", ".shared .b8 huge[60000];"), Error::MalformedPtx { .. }, "`huge`", "50176");
    assert_fails!(run(device, ".global .b8 few[1] = {1, 2};", ""), Error::MalformedPtx { .. }, "longer");
    assert_fails!(run(device, "", "mov.u32 x, 1 / (2 - 2);"), Error::MalformedPtx { .. }, "`/`");
    run(device, "", ".reg .b32 many<4000000000>; mov.u32 many3999999999, 1;").unwrap();
}

/// Fuzzes the parser and the compiler. The PTX has no loop, and a mutation can make one only by recursion, so every run
/// ends.
#[test]
fn damaged_ptx_runs_or_is_an_error() {
    const BEFORE: &str =
        ".global .align 8 .u64 table [ 2 ] = { twice , generic ( table ) + 8 } ; .extern .shared .b32 words [ ] ;
        .func ( .param .b32 r ) twice ( .param .b32 a ) { .reg .b32 v ; ld.param.b32 v , [ a ] ; shl.b32 v , v , 1 ;
        st.param.b32 [ r + 0 ] , v ; ret ; }";
    const CODE: &str = ".local .align 8 .b8 own [ 16 ] ; .reg .b16 h < 2 > ; .reg .v2 .b32 both ; \
        setp.ge.u32 p , t , 50 ; @ p bra END ;
        mad.wide.u32 at , t , 4 , in ; ld.global.u32 x , [ at ] ; cvt.rn.f32.u32 y , x ; \
        fma.rn.f32 y , y , 0f3F800000 , 1.5e-3 ;
        mov.b32 { h0 , h1 } , y ; st.local.v2.b16 [ own + 4 ] , { h0 , h1 } ; \
        shfl.sync.idx.b32 x | p , x , 0 , 31 , - 1 ;
        { .param .b32 a ; .param .b32 b ; st.param.b32 [ a ] , x ; call.uni ( b ) , twice , ( a ) ; \
        ld.param.b32 y , [ b ] ; }
        atom.shared.add.u32 x , [ words ] , y ; bar.sync 0 ; ld.local.v2.b32 both , [ own ] ; \
        add.cc.u32 x , both.y , x ;
        selp.b32 x , x , %laneid , p ; st.global.u32 [ out + 8 ] , x ; END : ret ;";
    let device = &Cpu::without_gl().unwrap();
    let rng = &mut fastrand::Rng::with_seed(26);
    run_in(Build::Unchecked, device, BEFORE, CODE).unwrap();
    let words = Vec::from_iter(
        BEFORE.split(' ').chain(CODE.split(' ')).filter(|word| !word.is_empty() && !word.starts_with("END")),
    );
    let opcodes = "add sub mul mad div rem abs min shl shr shf.l.wrap bfe bfi bfind brev clz popc prmt sad setp.lt \
        set.eq selp slct cvt cvt.rzi cvt.pack.sat mov fma.rn rcp testp.normal copysign ld st atom.add atom.cas \
        red.min vadd4 vadd22 vset2.lt dp4a szext.clamp cvta.local match.any.sync redux.sync.add vote.sync.all \
        bar.red.or tex.2d.v4 suld.b.1d.trap isspacep.local addc madc.hi mul24.hi mul.wide";
    let suffixes =
        "pred b8 s8 u16 s32 b32 u64 b128 f16 f16x2 s16x2 bf16 f32 f64 e4m3x2 tf32 v2 v4 v8 sat ftz cc hi global param";
    let opcodes = Vec::from_iter(opcodes.split(' '));
    let suffixes = Vec::from_iter(suffixes.split(' '));
    let scraps = [
        "é",
        "\"",
        "/*",
        "99999999999999999999",
        "-9223372036854775808",
        "9223372036854775807",
        "_",
        "!",
        "0x",
        "%tid.w",
        "\0",
    ];
    let (mut ran, mut refused) = (0, 0);
    for build in BOTH.repeat(2000) {
        let mut parts = [BEFORE, CODE].map(|text| Vec::from_iter(text.split(' ').map(String::from)));
        if rng.bool() {
            let operands = (0..rng.usize(1..5))
                .map(|_| rng.choice(["x", "y", "at", "p", "1", "[out]", "{x, y}", "x|p", "0d1"]).unwrap());
            let operands = Vec::from_iter(operands).join(", ");
            let types = String::from_iter((0..rng.usize(1..3)).map(|_| format!(".{}", rng.choice(&suffixes).unwrap())));
            parts = [
                Vec::new(),
                vec![format!("{}{types} x, {operands}; st.global.u32 [out], x;", rng.choice(&opcodes).unwrap())],
            ];
        } else {
            let part = &mut parts[usize::from(rng.u8(..4) > 0)];
            let place = rng.usize(..part.len());
            part[place] = match rng.u8(..8) {
                0 => String::new(),
                1 => rng.choice(scraps).unwrap().into(),
                2 => format!("{}.{}", part[place], rng.choice(&suffixes).unwrap()),
                _ => rng.choice(&words).unwrap().to_string(),
            };
        }
        let [before, code] = parts.map(|words| words.join(" "));
        match run_in(build, device, &before, &code) {
            Ok(_) => ran += 1,
            Err(error) if error.to_string().contains("cannot be compiled") => panic!("{error}\n{before}\n{code}"),
            Err(_) => refused += 1,
        }
    }
    assert!(ran > 100 && refused > 1000, "{ran} ran and {refused} were refused");
}
