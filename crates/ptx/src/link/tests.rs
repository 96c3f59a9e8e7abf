//! Tests with handmade PTX. `crates/build/tests` and cugl's suite link what the compilers write.

use super::{Linked, Unit, has_undefined_symbols, link};

/// Links these declarations as the files a.cu, b.cu and c.cu.
fn link_bodies(bodies: &[&str]) -> Result<Linked, String> {
    let texts = Vec::from_iter(
        bodies.iter().map(|body| format!(".version 8.1\n.target sm_75, debug\n.address_size 64\n{body}")),
    );
    let units = ["a.cu", "b.cu", "c.cu"].into_iter().zip(&texts);
    link(&Vec::from_iter(units.map(|(name, text)| Unit { name, ptx: Ok(text) })))
}

const CALLER: &str =
    ".extern .func _Z1ff(.param .b32 x);\n.visible .entry k() { .loc 1 7 0\n call _Z1ff; }\n.file 1 \"a.cu\"\n";
const CALLEE: &str = ".visible .func _Z1ff(.param .b32 x) { ret; }";

#[test]
fn only_what_is_reached_is_linked_and_each_symbol_comes_before_its_use() {
    let library = ".extern .func missing();\n.extern .global .u32 far;\n.visible .global .u64 near = generic(far);
        .visible .func _Z1ff(.param .b32 x) { .loc 1 3 0\n ld.u64 %rd, [near]; }
        .visible .func idle() { call missing; }\n.visible .entry other() { call idle; }\n.file 1 \"b.cu\"\n";
    let Linked { ptx, used, warnings } = link_bodies(&[CALLER, library, ".visible .global .u32 far;"]).unwrap();
    let expected = ".version 8.1\n.target sm_75\n.address_size 64\n.visible .func _Z1ff(.param .b32 x);
.visible .global .u32 far;\n.visible .global .u64 near = generic(far);
.visible .entry k() { .loc\t1 7 0\n call _Z1ff; }
.visible .func _Z1ff(.param .b32 x) { .loc\t2 3 0\n ld.u64 %rd, [near]; }
\t.file\t1 \"a.cu\"\n\t.file\t2 \"b.cu\"\n";
    assert_eq!((&*ptx, Vec::from_iter(used), &*warnings), (expected, vec![1, 2], ""));
    assert!(!has_undefined_symbols(&ptx));
}

#[test]
fn internal_names_stay_apart_and_weak_variables_are_merged() {
    let both =
        ".extern .func vprintf();\n.global .b8 $str[1];\n.const .u32 __nv_static_3__id_gain;\n.weak .global .u32 once;
        .weak .func inlined() { mov %r, $str; mov %r, __nv_static_3__id_gain; mov %r, once; call vprintf; }\n";
    let main = both.to_owned() + &CALLER.replace("call", "call inlined; call");
    let library = both.to_owned() + &CALLEE.replace("ret", "call inlined");
    let ptx = link_bodies(&[&main, &library]).unwrap().ptx;
    assert!(ptx.contains("inlined() { mov %r, $str; mov %r, gain; mov %r, once; call vprintf; }"), "{ptx}");
    assert!(ptx.contains("inlined$() { mov %r, $str$; mov %r, b_gain; mov %r, once; call vprintf; }"), "{ptx}");
    assert_eq!([".u32 once;", "vprintf();"].map(|text| ptx.matches(text).count()), [1, 1], "{ptx}");
}

#[test]
fn a_reference_needs_exactly_one_definition_of_its_type() {
    let error = |bodies: &[&str]| link_bodies(bodies).unwrap_err();
    assert!(error(&[CALLER, &CALLEE.replace(".visible", "")]).starts_with("a.cu:7: `f(float)` is declared, but no"));
    assert!(error(&[CALLER, CALLEE, CALLEE]).contains("is defined in both b.cu and c.cu"));
    assert!(error(&[CALLER, &CALLEE.replace("b32", "b64")]).contains("another type in b.cu"));
    let reader = ".extern .global .b8 v[8];\n.entry k() { mov %r, v; }";
    assert!(error(&[reader, ".visible .global .b8 v[4];"]).contains("another type"));
    assert!(error(&[reader, ".visible .const .b8 v[8];"]).contains("another type"));

    let weak = CALLEE.replace(".visible", ".weak");
    assert_eq!(Vec::from_iter(link_bodies(&[CALLER, &weak, &weak]).unwrap().used), [1]);
    assert_eq!(Vec::from_iter(link_bodies(&[CALLER, &weak, CALLEE]).unwrap().used), [2]);
}

#[test]
fn a_variable_that_two_files_kernels_use_is_reported() {
    let reader = ".extern .global .u32 count;\n.entry k() { mov %r, count; }";
    let warnings = |definition: &str| link_bodies(&[reader, definition, reader]).unwrap().warnings;
    assert!(warnings(".visible .global .u32 count;").starts_with("The kernels of a.cu and of c.cu both use `count`"));
    assert_eq!(warnings(".visible .global .u32 count = 1;"), "");
}

#[test]
fn a_librarys_kernels_go_with_what_only_they_use() {
    let body = ".global .b8 _ZN6thrust3seqE[1];\n.global .u32 idle;\n.func theirs() { ret; }\n.func ours() { ret; }
        .visible .entry _ZN3cub4SortEv() { call theirs; call ours; }\n.visible .entry k() { call ours; }";
    let ptx = link_bodies(&[body]).unwrap().ptx;
    assert!(["idle", "ours", ".entry k"].iter().all(|name| ptx.contains(name)), "{ptx}");
    assert!(!["cub", "thrust", "theirs"].iter().any(|name| ptx.contains(name)), "{ptx}");
}
