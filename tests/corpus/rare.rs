//! Checks PTX forms that nvcc emits seldom, or only for newer GPUs, against the results that the PTX manual specifies.

use cugl::{Auto, Cpu, Error};

use crate::snippet::{run, run_for_x};

without_gl!(
    a_generic_atomic_keeps_subnormals_in_shared_memory,
    operands_are_constant_expressions,
    an_initial_value_gives_an_array_its_size,
    an_asynchronous_copy_fills_up_with_zeros,
);

/// Each of 64 threads adds the smallest subnormal.
fn a_generic_atomic_keeps_subnormals_in_shared_memory(device: &Auto) {
    let code = ".shared .b32 sum; st.shared.u32 [sum], 0; bar.sync 0; cvta.shared.u64 at, sum;
        atom.add.f32 y, [at], 0f00000001; bar.sync 0; ld.shared.u32 x, [sum];";
    assert_eq!(run_for_x(device, "", code), [64; 64]);
}

fn operands_are_constant_expressions(device: &Auto) {
    let cases = [
        ("(1<<4)", 16),
        ("1 + 2 * 3 - 4 / 2", 5),
        ("20 - 5 - 3", 12),
        ("1 | 6 & 3 ^ 8", 11),
        ("1 << 2 + 1", 8),
        ("-(3 - 5) * ~0", -2),
        ("-7 / 2", -3),
        ("17 % 5", 2),
        ("-16 >> 60", -1),
        ("(.u64)-16 >> 60", 15),
        ("(-1 < 1) + 2 * (-1 < 1U)", 1),
        ("!0 + (2 && 0) + (0 || 3) + (2 >= 2) + (1 != 1)", 3),
        ("WARP_SZ == 32 ? 7 : 9", 7),
    ];
    let mut code = String::from("mov.u32 x, 0;");
    for (index, (expression, _)) in cases.iter().enumerate() {
        code += &format!("setp.eq.u32 p, t, {index}; @p mov.s32 x, {expression};\n");
    }
    for (seen, (expression, expected)) in run_for_x(device, "", &code).into_iter().zip(cases) {
        assert_eq!(seen as i32, expected, "{expression}");
    }
    assert_eq!(run_for_x(device, "", "mov.f32 x, (1.0 + 2.0) / 4.0;")[0], 0.75f32.to_bits());
    let table = ".global .u32 table[4] = {1 << 0, 1 << 1, (1 << 2) + 1, 8};";
    assert_eq!(run_for_x(device, table, "ld.global.u32 x, [table + (1 << 3)];")[0], 5);
}

fn an_initial_value_gives_an_array_its_size(device: &Auto) {
    let cases: [(&str, &[u32]); 3] = [
        ("table[] = {1, 2, 3}", &[1, 2, 3]),
        ("table[][2] = {{1, 2}, {3, 4}, {5, 6}}", &[1, 2, 3, 4, 5, 6]),
        ("table[3][2] = {{1, 2}, {3}}", &[1, 2, 3, 0, 0, 0]),
    ];
    for (declaration, expected) in cases {
        let len = expected.len();
        let code = format!("rem.u32 x, t, {len}; mov.u64 at, table; mad.wide.u32 at, x, 4, at; ld.global.u32 x, [at];");
        assert_eq!(run_for_x(device, &format!(".global .u32 {declaration};"), &code)[..len], *expected);
    }
}

/// Each thread copies the first `t % 17` of 16 bytes, and then all or none of 4. Each word of the source is 7.
fn an_asynchronous_copy_fills_up_with_zeros(device: &Auto) {
    let code = ".shared .align 16 .b32 words[512]; .reg .b32 slot, w<5>;
        mov.u32 slot, words; mad.lo.u32 slot, t, 32, slot; st.shared.v4.u32 [slot], {t, t, t, t}; \
        st.shared.u32 [slot+16], t;
        rem.u32 y, t, 17; cp.async.cg.shared.global [slot], [in], 16, y; cp.async.commit_group;
        setp.lt.u32 p, t, 20; cp.async.ca.shared.global [slot+16], [in], 4, p;
        cp.async.ca.shared.global.L2::128B [slot+24], [in+8], 8; cp.async.wait_all;
        ld.shared.v4.u32 {w0, w1, w2, w3}, [slot]; ld.shared.u32 w4, [slot+16]; ld.shared.u32 x, [slot+28];
        add.u32 x, x, w0; add.u32 x, x, w1; add.u32 x, x, w2; add.u32 x, x, w3; mad.lo.u32 x, w4, 100, x;";
    let expected = (0..64u32).map(|thread| 7 + 7 * (thread % 17).div_ceil(4) + if thread < 20 { 0 } else { 700 });
    assert_eq!(run_for_x(device, "", code), Vec::from_iter(expected));
}

#[test]
fn an_asynchronous_copy_is_checked_as_far_as_it_reads() {
    let copy = |operands: &str| {
        let code = format!("cp.async.ca.shared.global [words], {operands};");
        run(&Cpu::without_gl().unwrap(), ".shared .align 16 .b32 words[4];", &code)
    };
    copy("[in+400], 16, 0").unwrap();
    for operands in ["[in+400], 16", "[in+400], 16, 1"] {
        assert_fails!(copy(operands), Error::InvalidAccess { .. }, "byte offset 400");
    }
    assert_fails!(copy("[in+4], 16, 8"), Error::InvalidAccess { .. }, "not aligned to 16");
}

/// Each thread copies a row of 32 bytes from a table to one of the output's first twelve, and swaps its ends.
#[test]
fn loads_and_stores_may_have_256_bits() {
    let device = &Cpu::without_gl().unwrap();
    let table = ".global .align 32 .u32 table[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};";
    let forms = [
        ("v4.b64", "{d0, d1, d2, d3}", "{d3, d1, d2, d0}", [6, 7, 2, 3, 4, 5, 0, 1]),
        ("v8.b32", "{w0, w1, w2, w3, w4, w5, w6, w7}", "{w7, w1, w2, w3, w4, w5, w6, w0}", [7, 1, 2, 3, 4, 5, 6, 0]),
    ];
    for (form, loaded, stored, row) in forms {
        let copy = |threads: u32, offset: u32| {
            let code = format!(
                ".reg .b64 d<4>; .reg .b32 w<8>; setp.ge.u32 p, i, {threads}; @p ret; and.b32 x, t, 1; \
                mov.u64 at, table;
                mad.wide.u32 at, x, 32, at; ld.global.{form} {loaded}, [at];
                mad.wide.u32 at, t, 32, out; st.global.{form} [at+{offset}], {stored};"
            );
            run(device, table, &code)
        };
        let two_rows = [row, row.map(|word| word + 8)].concat();
        assert_eq!(copy(12, 0).unwrap()[..96], two_rows.repeat(6), "{form}");
        assert_fails!(copy(13, 0), Error::InvalidAccess { thread: [12, 0, 0], .. }, "a write of 32 bytes");
        assert_fails!(copy(1, 16), Error::InvalidAccess { .. }, "not aligned to 32");
    }
}

/// Each thread picks bytes from its number and from another word.
#[test]
fn a_constant_prmt_moves_bytes() {
    let seen = run_for_x(&Cpu::without_gl().unwrap(), "", "add.u32 y, t, 0x11223300; prmt.b32 x, t, y, 0x0745;");
    assert_eq!(seen, Vec::from_iter((0..64).map(|thread| thread << 24 | 0x11_0033 | thread << 8)));
}

/// The emulated processor has nothing later than SSE3.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[ignore = "needs qemu-user"]
fn qemu_runs_kernels_on_a_processor_without_ssse3() {
    let mut qemu = std::process::Command::new("qemu-x86_64");
    qemu.args(["-cpu", "qemu64"]).arg(std::env::current_exe().unwrap()).arg("a_constant_prmt_moves_bytes");
    let output = qemu.output().expect("qemu-x86_64 should be on the path");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains(" 1 passed"), "{text}");
}
