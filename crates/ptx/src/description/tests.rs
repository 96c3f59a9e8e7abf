//! Tests with handmade debug information, of kinds that no known nvcc writes.

use gimli::constants::*;

use super::{Body, Definition, describe};

/// Describes `struct Body : Base { unsigned charge; }`.
///
/// The entry for the base has the tag `tag`, and the DWARF expression `location` for its offset.
fn body_with(tag: DwTag, location: [u8; 2]) -> Definition {
    let name = [DW_AT_name.0, DW_FORM_string.0];
    let size = [DW_AT_byte_size.0, DW_FORM_data1.0];
    let ty = [DW_AT_type.0, DW_FORM_ref1.0];
    let offset = [DW_AT_data_member_location.0, DW_FORM_block1.0];
    let kinds = [
        (DW_TAG_compile_unit, 1, vec![]),
        (DW_TAG_base_type, 0, vec![name, size]),
        (DW_TAG_structure_type, 1, vec![name, size]),
        (DW_TAG_member, 0, vec![name, ty, offset]),
        (tag, 0, vec![ty, offset]),
        (DW_TAG_variable, 0, vec![name, ty]),
    ];
    let mut abbreviations = Vec::new();
    for (code, (tag, has_children, attributes)) in (1..).zip(kinds) {
        abbreviations.extend([code, tag.0 as u8, has_children]);
        abbreviations.extend(attributes.concat().into_iter().map(|number| number as u8).chain([0, 0]));
    }
    abbreviations.push(0);

    // The DWARF 2 header of the compilation unit, and then the unit's own entry.
    let mut info = vec![0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 8, 1];
    let mut add = |parts: &[&[u8]]| {
        let at = info.len() as u8;
        info.extend(parts.concat());
        at
    };
    let plus = DW_OP_plus_uconst.0;
    let number = add(&[b"\x02unsigned\0\x04"]);
    let base = add(&[b"\x03Base\0\x04", b"\x04mass\0", &[number, 2, plus, 0, 0]]);
    let body = add(&[b"\x03Body\0\x08", &[5, base, 2], &location, b"\x04charge\0", &[number, 2, plus, 4, 0]]);
    add(&[b"\x06body\0", &[body, 0]]);
    info[0] = info.len() as u8 - 4;

    let section = |name: &str, bytes: &[u8]| {
        let lines = String::from_iter(bytes.iter().map(|byte| format!(".b8 {byte}\n")));
        format!(".section {name}\n{{\n{lines}}}\n")
    };
    let debug = section(".debug_abbrev", &abbreviations) + &section(".debug_info", &info);
    let description = describe(".global .align 4 .b8 body[8];", &[], |_| Ok(debug.clone()), |_| None).unwrap();
    description.definitions.last().unwrap().clone()
}

/// A member that is not understood is never left out. It makes the whole struct opaque, with a reason.
#[test]
fn debug_information_that_is_not_understood_is_not_padding() {
    let at_zero = [DW_OP_plus_uconst.0, 0];
    let understood = body_with(DW_TAG_inheritance, at_zero);
    assert!(understood.body != Body::Opaque && understood.defect.is_none(), "{understood:?}");

    for (tag, location, reason) in [
        (DW_TAG_variant_part, at_zero, "DW_TAG_variant_part"),
        (DW_TAG_inheritance, [DW_OP_dup.0, DW_OP_deref.0], "offset cannot be read"),
    ] {
        let body = body_with(tag, location);
        assert_eq!((&body.body, body.bytes), (&Body::Opaque, 8));
        assert!(body.defect.as_ref().is_some_and(|defect| defect.contains(reason)), "{body:?}");
    }
}
