//! Hand-written PTX for each thing that can fault a GPU. It must be checked, or else refused.

use cugl_cpu::ImageKind;
use cugl_ptx::cooperative::with_workspace;

use super::oracle::{Arguments, Setup};
use crate::snippet::ptx;

const VARIABLES: &str = ".const .b32 fixed[2]; .global .b32 two[2]; .shared .b32 first[16]; .shared .b32 second[16];
    .extern .shared .align 4 .b8 dynamic[];";

const PRINTF: &str = ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 arguments);";

/// Asserts that the guards and the CPU stop the same thread at the same line, and say `problem` in the same words.
#[track_caller]
fn assert_stops(setup: &Setup, before: &str, code: &str, problem: &str) -> [u32; 2] {
    let mistake = setup.run(&ptx(before, code)).expect_err(code);
    assert!(mistake.problem.contains(problem), "{code}: {}", mistake.problem);
    mistake.thread
}

/// Asserts that a guard stops what the CPU would let pass, although it could fault a GPU.
#[track_caller]
fn assert_guard_stops(before: &str, code: &str, problem: &str) {
    let mistake = Setup::default().run_guarded(&ptx(before, code), "run").expect_err(code);
    assert!(mistake.problem.contains(problem), "{code}: {}", mistake.problem);
}

#[track_caller]
fn assert_refused(before: &str, code: &str, reason: &str) {
    let refusal = Setup::default().guard(&ptx(before, code), "run").expect_err(code);
    assert!(refusal.contains(reason) && refusal.contains("at PTX line"), "{code}: {refusal}");
}

/// Declares a string literal as nvcc does.
fn literal(name: &str, text: &str) -> String {
    format!(
        ".global .align 1 .b8 {name}[{}] = {{{}}};",
        text.len() + 1,
        Vec::from_iter(text.bytes().map(|it| it.to_string())).join(", ")
    )
}

#[test]
fn every_state_space_has_its_bounds() {
    let setup = &Setup::default();
    let stops = |code: &str, problem| assert_stops(setup, VARIABLES, code, problem);
    for space in ["", ".global", ".volatile.global"] {
        let past = stops(
            &format!("mad.wide.u32 at, i, 4, out; st{space}.u32 [at], 1;"),
            "index 100 is out of bounds for `to`, which has 100 elements, in a write of 4 bytes at byte offset 400",
        );
        assert_eq!(past, [1, 36]);
        stops(&format!("mad.wide.s32 at, t, 4, in; ld{space}.u32 x, [at+-4];"), "index -1 is out of bounds for `from`");
        stops(&format!("ld{space}.v4.u32 {{x, x, y, y}}, [out+400];"), "a read of 16 bytes at byte offset 400");
    }
    stops("mad.wide.u32 at, i, 4, out; red.global.add.u32 [at], 1;", "index 100");
    stops("st.global.u32 [two+8], 1;", "out of bounds for `two`, which has 8 bytes");
    stops(
        "mov.u64 at, fixed; mad.wide.u32 at, t, 4, at; ld.const.u32 x, [at];",
        "offset 8 is out of bounds for `fixed`",
    );
    for name in ["first", "second", "dynamic"] {
        let code = format!("mov.u32 x, {name}; mad.lo.u32 x, t, 4, x; st.shared.u32 [x], 1;");
        assert_eq!(stops(&code, "at byte offset 64 is out of bounds"), [0, 16]);
        stops(&format!("cvta.shared.u64 at, {name}; mad.wide.u32 at, t, 4, at; ld.u32 x, [at];"), name);
    }
    for (space, address) in [(".local", "mov.u64"), ("", "cvta.local.u64")] {
        let code = format!(".local .b32 own[5]; {address} at, own; mad.wide.u32 at, t, 4, at; st{space}.u32 [at], 1;");
        assert_eq!(stops(&code, "local memory, which has 20 bytes"), [0, 5]);
    }
    stops("mov.u64 at, to; mad.wide.u32 at, t, 4, at; ld.param.u32 x, [at];", "offset 8 is out of bounds for `to`");
    stops("ld.param.u32 x, [to+8];", "out of bounds for `to`, which has 8 bytes");
    let copy = "mov.u32 x, first; cp.async.ca.shared.global [x+#], [in+@], 8; cp.async.wait_all;";
    assert_guard_stops(VARIABLES, &copy.replace('#', "64").replace('@', "0"), "`first`");
    stops(&copy.replace('#', "0").replace('@', "400"), "`from`");
}

#[test]
fn a_misaligned_address_is_stopped() {
    let stops = |code: &str| assert_stops(&Setup::default(), VARIABLES, code, "is not aligned");
    assert_eq!(stops("mad.wide.u32 at, t, 2, out; ld.global.u32 x, [at];"), [0, 1]);
    stops("mad.wide.u32 at, t, 4, in; ld.global.v2.u32 {x, y}, [at];");
    stops("ld.global.u16 x, [in+1];");
    stops("mov.u32 x, first; and.b32 y, t, 7; add.u32 x, x, y; atom.shared.add.u32 x, [x], 1;");
    // The first access is valid, and its check covers the bytes of the second.
    stops("ld.global.v2.u32 {x, y}, [in]; bar.sync 0; ld.global.u32 x, [in+2];");
}

#[test]
fn what_is_read_only_is_not_written() {
    let stops = |code: &str| assert_stops(&Setup::default(), VARIABLES, code, "is read-only");
    stops("ld.global.u32 x, [in]; bar.sync 0; st.global.u32 [in], x;");
    stops("atom.add.u32 x, [in], 1;");
    stops("cvta.const.u64 at, fixed; st.u32 [at], 1;");
    assert_eq!(stops("setp.lt.u32 p, t, 9; selp.b64 at, out, in, p; st.u32 [at], 1;"), [0, 9]);
    // `printf` trusts its format, so no kernel may change one.
    assert_guard_stops(&literal("$str", "%d"), "st.global.u8 [$str+1], 115;", "a string literal is read-only");
}

#[test]
fn an_address_from_nowhere_is_compared_with_all_memory() {
    for address in ["0", "-8", "0x7fffffffffffff00", "0x8000000000000000"] {
        assert_guard_stops(VARIABLES, &format!("mov.u64 at, {address}; st.u32 [at], 1;"), "is out of bounds");
    }
    assert_guard_stops("", "ld.shared.u32 x, [1024];", "it has none at that address");
    assert_guard_stops("", "cvta.to.local.u64 at, out; ld.local.u32 x, [at];", "it has none at that address");
    // `at` is never written on one path.
    assert_guard_stops("", "setp.eq.u32 p, t, 0; @p mov.u64 at, out; st.u32 [at], 1;", "out of bounds for `to`");
    assert_guard_stops("", ".local .b32 own; cvta.local.u64 at, own; atom.add.u32 x, [at], 1;", "is out of bounds");
}

#[test]
fn an_index_is_checked_as_it_wraps() {
    let setup = &Setup::default();
    for (ty, first) in [("s32", i32::MAX as u32 - 40), ("u32", u32::MAX - 40)] {
        let before = 4 * u64::from(first);
        let code =
            format!("add.u32 x, t, {first}; sub.u64 at, out, {before}; mad.wide.{ty} at, x, 4, at; st.u32 [at], 1;");
        assert_eq!(assert_stops(setup, "", &code, "out of bounds"), [0, 41]);
    }
    // These are valid, although a part of each address is negative or wraps around.
    setup.run(&ptx("", "sub.u32 x, t, 5; mad.wide.s32 at, x, 4, out; st.global.u32 [at+20], t;")).unwrap();
    let wraps = "cvt.u64.u32 at, t; add.u64 at, at, 0x4000000000000000; shl.b64 at, at, 2; add.u64 at, at, out;";
    setup.run(&ptx("", &format!("{wraps} st.global.u32 [at], t;"))).unwrap();
}

#[test]
fn a_pointer_keeps_its_bounds_through_calls_and_the_stack() {
    let store = ".func store(.param .b64 a, .param .b32 b) { .reg .b64 at; .reg .b32 x;
        ld.param.b64 at, [a]; ld.param.u8 x, [b]; mad.wide.u32 at, x, 4, at; st.u32 [at], x; ret; }";
    let call = |pointer: &str| {
        format!(
            "{pointer} {{ .param .b64 a; .param .b32 b; st.param.b64 [a], at; st.param.b32 [b], i; call store, (a, b); }}"
        )
    };
    assert_eq!(assert_stops(&Setup::default(), store, &call("mov.u64 at, out;"), "index 100"), [1, 36]);
    assert_guard_stops(store, &call(".local .b32 own[9]; cvta.local.u64 at, own;"), "local memory, which has 36 bytes");
    let saved = ".local .b64 saved; st.local.u64 [saved], out; ld.local.u64 at, [saved];";
    assert_stops(&Setup::default(), store, &call(saved), "index 100 is out of bounds for `to`");
}

#[test]
fn images_are_checked_by_kind_shape_and_access() {
    let surfaces = &Setup { arguments: Arguments::Surfaces, ..Setup::default() };
    let stops = |code: &str, problem| assert_stops(surfaces, "", code, problem);
    stops("sust.b.2d.b32.zero [in, {0, 0}], {t};", "`from` is read-only");
    assert_eq!(
        stops("sust.b.2d.b32.trap [out, {0, t}], {t};", "y = 5 is out of bounds for `to`, whose height is 5"),
        [0, 5]
    );
    assert_eq!(
        stops("shl.b32 x, t, 3; suld.b.2d.v2.b32.trap {x, y}, [in, {x, 0}];", "whose rows have 16 bytes"),
        [0, 2]
    );
    stops("suld.b.2d.b32.trap {x}, [in, {-4, 0}];", "x is out of bounds");
    stops("suld.b.2d.b32.clamp {x}, [out, {t, 0}];", "is not aligned");
    stops("suld.b.3d.b32.zero {x}, [out, {0, 0, 0, 0}];", "`to` as a 3D surface");
    stops("tex.2d.v4.f32.s32 {x, x, x, x}, [out, {0, 0}];", "`to` as a 2D texture");
    stops("add.u64 at, out, 9; suld.b.2d.b32.zero {x}, [at, {0, 0}];", "not one of the launch's arguments");
    stops("mov.u64 at, 0; suq.width.b32 x, [at];", "not one of the launch's arguments");
    let either = "setp.lt.u32 p, t, 9; selp.b64 at, out, in, p;";
    assert_eq!(stops(&format!("{either} sust.b.2d.b32.zero [at, {{0, 0}}], {{t}};"), "`from` is read-only"), [0, 9]);
    surfaces.run(&ptx("", &format!("{either} suld.b.2d.b32.trap {{x}}, [at, {{12, 4}}];"))).unwrap();
    surfaces.run(&ptx("", "shl.b32 x, t, 2; sust.b.2d.b32.zero [out, {x, t}], {t};")).unwrap();

    let images = |kind| Setup { arguments: Arguments::Images { kind, depth: 3 }, ..Setup::default() };
    let layer = "sust.b.a2d.b32.trap [out, {t, 0, 0, 0}], {t};";
    assert_eq!(assert_stops(&images(ImageKind::Layered), "", layer, "z = 3 is out of bounds"), [0, 3]);
    let lookup = "tex.3d.v4.f32.f32 {x, y, y, y}, [in, {t, t, t, t}];";
    assert_stops(&images(ImageKind::Layered), "", lookup, "`from` as a 3D texture");
    images(ImageKind::Volume).run(&ptx("", lookup)).unwrap();
    assert_stops(
        &images(ImageKind::Volume),
        "",
        "suld.b.3d.b32.zero {x}, [in, {0, 0, 0, 0}];",
        "`from` as a 3D surface",
    );
}

#[test]
fn traps_and_bad_branches_are_reported() {
    let setup = &Setup::default();
    assert_eq!(assert_stops(setup, "", "setp.eq.u32 p, i, 70; @p trap;", "executed a trap"), [1, 6]);
    assert_stops(setup, "", "brkpt;", "executed a trap");
    let table = "list: .branchtargets A, B; brx.idx t, list; A: add.u32 x, t, 1; B: ret;";
    assert_eq!(assert_stops(setup, "", table, "beyond its list of targets"), [0, 2]);

    let declared =
        ".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);";
    let assert = "setp.lt.u32 p, t, 3; @p ret; mov.u64 at, $str; cvta.global.u64 at, at;
        { .param .b64 a; .param .b64 b; .param .b32 c; .param .b64 d; .param .b64 e; st.param.b64 [a], at;
        call __assertfail, (a, b, c, d, e); }";
    assert_stops(setup, &(literal("$str", "t < 3") + declared), assert, "the assertion `t < 3` failed");

    let index = "cvt.u64.u32 at, t; setp.lt.u32 p, t, 7; @p ret; { .reg .pred cugl_bad_index; setp.ge.u64 cugl_bad_index, at, 7; }";
    assert_stops(setup, "", index, "index 7 is out of bounds");
    assert_guard_stops("", "shfl.sync.idx.b32 x, t, 0, 31, 0xfffffff7;", "not in the member mask");
}

#[test]
fn printf_reads_only_its_own_arguments() {
    let call = ".local .align 8 .b8 values[8]; cvta.local.u64 at, values; st.u64 [at], 0;
        { .param .b64 a; .param .b64 b; .param .b32 n; .reg .b64 text; mov.u64 text, $str; cvta.global.u64 text, text;
        st.param.b64 [a], text; st.param.b64 [b], at; call (n), vprintf, (a, b); ld.param.b32 x, [n]; }
        st.global.u32 [out], x;";
    let with = |format| literal("$str", format) + PRINTF;
    assert_eq!(Setup::default().run(&ptx(&with("%.0d%.0x"), call)).unwrap()[0], 2);
    assert_guard_stops(
        &with("%d%f"),
        call,
        "a read of 8 bytes at byte offset 8 is out of bounds for the thread's local memory",
    );
    for conversion in ["%s", "%-8s", "%n", "%ls", "%"] {
        assert_refused(&with(conversion), call, &format!("calls `printf` with `{conversion}`"));
    }
    assert_refused(&with("%d"), &call.replace("mov.u64 text, $str", "mov.u64 text, in"), "not a literal");
    assert_refused(&with("%d").replace("$str", "name"), &call.replace("$str", "name"), "not a literal");
    assert_refused(&with("%d").replace("[3]", "[2]"), call, "not a literal");
}

#[test]
fn what_cannot_be_checked_is_refused() {
    let stored = "follows a pointer that is stored";
    assert_refused("", "ld.global.u64 at, [in]; ld.u32 x, [at];", stored);
    assert_refused(
        ".const .b64 pointer;",
        "ld.const.u64 at, [pointer]; mad.wide.u32 at, t, 4, at; st.global.u32 [at], 1;",
        stored,
    );
    assert_refused("", "ld.u64 at, [in]; setp.eq.u32 p, t, 0; selp.b64 at, at, out, p; ld.u32 x, [at];", stored);
    assert_refused("", "ld.global.u64 at, [in]; txq.width.b32 x, [at];", "object that is not a parameter");
    assert_refused("", "{ .param .b32 a; call out, (a), any; }", "calls a function through a pointer");
    assert_refused(".func f() { ret; }", "mov.u64 at, f;", "takes a function's address");
    assert_refused(".func g(); .func f() { call g; ret; } .func g() { call f; ret; }", "call f;", "is recursive");
    assert_refused(".func f(.param .b64 a) { ret; }", "{ .param .b32 a; call f, (a); }", "do not match its parameters");
    assert_refused(".extern .func free(.param .b64 a);", "{ .param .b64 a; call free, (a); }", "calls `free`");
    assert_refused(".extern .global .b32 elsewhere;", "ld.global.u32 x, [elsewhere];", "defined elsewhere");
    assert_refused(".global .texref old;", "mov.u64 at, old;", "whose size cugl cannot tell");
    assert_refused(".global .b32 $$v0;", "ret;", "has the name `$$v0`");
    assert_refused("", "mov.u32 x, %reserved_smem_offset_1;", "`%reserved_smem_offset_1`");
    assert_refused("", "ld.global.u32 x, [t];", "an address of 32 bits");
    for barrier in ["bar.sync 16", "bar.sync t", "bar.sync 1, 64", "bar.red.popc.u32 x, 0, 32, p"] {
        assert_refused("", &format!("{barrier};"), "has a barrier with a count");
    }
    for instruction in [
        "alloca.u64 at, 8",
        "bar.arrive 1, 64",
        "barrier.cluster.wait",
        "ld.shared::cluster.u32 x, [t]",
        "ld.global.L2::cache_hint.u32 x, [in], at",
        "mbarrier.init.shared.b64 [t], 1",
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {x}, [t]",
        "cp.async.ca.shared.global [t], [in], 8, x",
        "sust.p.2d.b32.trap [out, {0, 0}], {t}",
        "tex.cube.v4.f32.f32 {x, x, x, x}, [in, {t, t, t, t}]",
        "discard.global.L2 [out], 128",
        "add.u32 x, [in], 1",
        "yet_to_come x",
    ] {
        let opcode = instruction.split(' ').next().unwrap();
        assert_refused("", &format!("{instruction};"), &format!("uses `{opcode}`"));
    }
    let doubling = (1..40).map(|level| format!(".func f{level}() {{ call f{0}; call f{0}; ret; }}", level - 1));
    assert_refused(
        &format!(".func f0() {{ ret; }} {}", String::from_iter(doubling)),
        "call f39;",
        "once its calls are inlined",
    );
}

/// In each kernel, the first thread fails before it does what the others wait for. If they did not notice, the test
/// would never end.
#[test]
fn threads_that_wait_for_a_failed_one_give_up() {
    let fails = "setp.eq.u32 p, t, 0; @p ld.global.u32 x, [in+400]; @p st.volatile.global.u32 [out], 0;";
    let waits = [
        "AGAIN: ld.volatile.global.u32 x, [out]; setp.ne.u32 p, x, 0; @p bra AGAIN;",
        // A lock, whose outcome reaches the loop's condition only through a branch.
        "mov.u32 y, 0; AGAIN: atom.global.cas.b32 x, [out], 0, 0; setp.ne.u32 p, x, 0; @p bra BUSY; mov.u32 y, 1;
            BUSY: setp.eq.u32 p, y, 0; @p bra AGAIN;",
        "AGAIN: ld.volatile.global.u32 x, [out]; setp.eq.u32 p, x, 0; @p exit; bra AGAIN;",
        "AGAIN: setp.eq.u32 p, t, 0; bar.red.or.pred p, 0, p; @!p bra AGAIN;",
        "AGAIN: ld.global.u32 x, [out]; setp.ne.u32 p, x, 0; @p bra AGAIN;",
        // Loops that never end, unless the word that they read before they start has been written.
        "bar.sync 0; ld.global.u32 x, [out]; cvt.u64.u32 at, x; AGAIN: setp.ne.u64 p, at, 0; add.u64 at, at, 2;
            @p bra AGAIN;",
        ".local .b32 own; ld.volatile.global.u32 x, [out]; st.local.u32 [own], x;
            AGAIN: ld.local.u32 y, [own]; setp.ne.u32 p, y, 0; @p bra AGAIN;",
        // A loop with two entries.
        "setp.eq.u32 p, t, 5; @p bra TEST; AGAIN: ld.volatile.global.u32 x, [out]; TEST: setp.ne.u32 p, x, 0; @p bra AGAIN;",
    ];
    for wait in waits {
        assert_guard_stops("", &format!("{fails} {wait}"), "index 100");
    }
}

#[test]
fn a_grid_sync_ends_even_if_a_block_never_arrives() {
    // Thread 0 of each block adds 1 to the workspace's second word, and waits for that to reach 2.
    let sync = "mov.u32 x, %envreg2; mov.u32 y, %envreg1; mov.b64 at, {x, y}; setp.ne.u32 p, t, 0; @p bra ARRIVED;
        red.add.u32 [at+4], 1; AGAIN: ld.volatile.u32 x, [at+4]; setp.ne.u32 p, x, 2; @p bra AGAIN;
        ARRIVED: bar.sync 0;";
    let run = |code: &str| Setup::default().run(&with_workspace(&ptx("", code)));
    let write = "mad.wide.u32 at, i, 4, out; setp.lt.u32 p, i, 100; @p st.global.u32 [at], 1;";
    let read = "setp.eq.u32 p, i, 0; @p ld.global.u32 x, [out+396]; @p st.global.u32 [out+4], x;";
    assert_eq!(run(&format!("{write} {sync} {read}")), Ok(vec![1; 100]));
    let mistake = run(&format!("setp.eq.u32 p, i, 64; @p ld.global.u32 x, [in+400]; {sync}")).unwrap_err();
    assert_eq!(mistake.thread, [1, 0]);
}

#[test]
fn a_loop_that_no_other_thread_can_affect_does_not_poll() {
    let polls = |code| Setup::default().guard(&ptx("", code), "run").unwrap().1.contains("%$polls");
    let count_down = "AGAIN: sub.u32 x, x, 1; setp.ne.u32 p, x, 0; @p bra AGAIN; st.global.u32 [out], x;";
    let cases = [
        ("ld.global.u32 x, [out];", false),
        ("bar.sync 0; ld.global.u32 x, [in];", false),
        ("bar.sync 0; ld.global.u32 x, [out];", true),
    ]
    .map(|(load, expected)| (format!("{load} {count_down}"), expected));
    for (code, expected) in &cases {
        assert_eq!(polls(code), *expected, "{code}");
    }
}

#[test]
fn ptxas_gets_no_promise_that_is_not_checked() {
    let guarded = |code| Setup::default().guard(&ptx(VARIABLES, code), "run").unwrap().1;
    let kernel = |code| guarded(code).split_once(".entry").unwrap().1.to_owned();
    assert!(kernel("ld.global.nc.u32 x, [in]; st.global.u32 [out], x;").contains("ld.global.nc"));
    for code in ["ld.global.nc.u32 x, [out]; st.global.u32 [out+4], x;", "ld.global.nc.u32 x, [two];"] {
        assert!(!kernel(code).contains(".nc"), "{code}");
    }
    let promises =
        kernel("ldu.global.u32 x, [in]; prefetch.global.L2 [at]; setp.eq.u32 p, x, 0; @p bra.uni END; END: ret;");
    assert!(
        !promises.contains("ldu") && !promises.contains("prefetch") && !promises.contains("bra.uni $$B"),
        "{promises}"
    );
}

#[test]
fn a_kernel_with_more_spans_than_bounds_is_still_checked() {
    let stores = (0..400).map(|word| format!("setp.ne.u32 p, t, {word}; @!p st.global.u32 [out+{}], t;\n", 4 * word));
    let setup = Setup { blocks: 1, threads: 400, words: [Vec::new(), vec![0; 399]], ..Setup::default() };
    assert_eq!(assert_stops(&setup, "", &String::from_iter(stores), "index 399"), [0, 399]);
}

#[test]
fn declarations_are_read_as_ptxas_reads_them() {
    // An alignment may be octal, and an external array that has a size is not dynamic.
    let store = "st.shared.v2.u64 [eight], {in, out};";
    let module = Setup::default().guard(&ptx(".shared .align 010 .b8 eight[32];", store), "run").unwrap().1;
    assert!(module.contains("bra.uni $$F"), "{module}");
    let sized = ptx(".extern .shared .align 4 .b8 sized[256];", "st.shared.u32 [sized+252], 1;");
    assert!(!Setup::default().guard(&sized, "run").unwrap().1.contains("$$F"));

    // Each element of this string has sixteen characters, and the first has "A%s".
    let call = "{ .param .b64 a; .param .b64 b; .param .b32 c; cvta.global.u64 at, $wide;
        st.param.b64 [a], at; st.param.b64 [b], 0; call (c), vprintf, (a, b); }";
    assert_refused(&format!("{PRINTF} .global .b128 $wide[2] = {{0x732541, 0}};"), call, "printf");
    assert_refused("", "st.shared.u32 [%clock64], 1;", "cannot check");
}

#[test]
fn a_check_does_not_separate_a_product_from_its_sum() {
    let products_after_checks = |also: &str| {
        let code = format!(
            "ld.global.u32 x, [in]; mul.f32 y, x, x; {also} mad.wide.u32 at, x, 4, out; ld.global.u32 x, [at];
            sub.f32 x, x, y; st.global.u32 [at], x;"
        );
        let module = Setup::default().guard(&ptx("", &code), "run").unwrap().1;
        module.rsplit_once("bra.uni $$F").unwrap().1.matches("mul.f32").count()
    };
    assert_eq!(products_after_checks(""), 1);
    // ptxas does not fuse a product that is also stored.
    assert_eq!(products_after_checks("st.global.u32 [out], y;"), 0);
}
