//! Checks the printed form of a kernel's IR.

use super::{Kernel, Module};

fn ir_text(body: &str) -> String {
    let ptx = format!(
        ".version 8.1\n.target sm_80\n.address_size 64\n.visible .entry test(.param .u64 out)\n{{\n{body}\n}}\n"
    );
    Kernel::new(&Module::new(&ptx), "test", "test").ir_text().unwrap()
}

#[test]
fn prints_a_small_kernel() {
    let text = ir_text(
        ".reg .pred %p; .reg .b32 %i; .reg .f32 %x; .reg .b64 %a;
        ld.param.u64 %a, [out];
        mov.u32 %i, %tid.x;
        setp.lt.u32 %p, %i, 4;
        @%p bra SKIP;
        ld.global.f32 %x, [%a+8];
        add.ftz.rn.f32 %x, %x, 0f3F800000;
        st.global.f32 [%a], %x;
        SKIP:
        bar.sync 0;
        ret;",
    );
    let expected = "\
.entry {
    .shared 0 bytes;
    .frame 0 bytes, align 16;
    .params [0..8] -> [];
bb0:
    ld.param.u64 %rd9, [0];
    mov %rd8, %rd9;
    mov %r10, %tid.x;
    mov %r6, %r10;
    setp.lt.u32 %r11, %r6, 4;
    mov %r5, %r11;
    mov %r12, %r5;
    bra %r12 ? bb2 : bb1;
bb1:
    ld.global.f32 %r13, [%rd8+8];
    mov %r7, %r13;
    add.rn.ftz.f32 %r14, %r7, 0x3f800000;
    mov %r7, %r14;
    st.global.f32 [%rd8], %r7;
    bra bb2;
bb2:
    pause bar.sync 0, 0 -> bb3;
bb3:
    exit;
}
";
    assert_eq!(text, expected);
}

#[test]
fn keeps_memory_orders_and_scopes() {
    let cases = [
        ("ld.global.cg.u32 %x, [%a];", "ld.global.u32"),
        ("AGAIN: ld.global.cg.u32 %x, [%a]; bra AGAIN;", "ld.uncached.global.u32"),
        ("ld.volatile.global.u32 %x, [%a];", "ld.volatile.global.u32"),
        ("ld.acquire.sys.global.u32 %x, [%a];", "ld.acquire.sys.global.u32"),
        ("st.release.cta.u32 [%a], %x;", "st.release.cta.u32"),
        ("red.global.add.u32 [%a], 1;", "atom.add.relaxed.gpu.global.u32"),
        ("atom.acq_rel.cta.shared.cas.b32 %x, [%a], 0, 1;", "atom.cas.acq_rel.cta.shared.b32"),
        ("fence.sys;", "fence.acq_rel.sys"),
        ("membar.gl;", "fence.sc.gpu"),
        ("mbarrier.arrive.shared.b64 _, [%a];", "mbarrier.arrive.release.cta.shared.u64"),
    ];
    for (instruction, opcode) in cases {
        let text = ir_text(&format!(".reg .b32 %x; .reg .b64 %a; {instruction} ret;"));
        assert!(text.split([' ', ';']).any(|word| word == opcode), "`{instruction}` is not `{opcode}` in:\n{text}");
    }
}
