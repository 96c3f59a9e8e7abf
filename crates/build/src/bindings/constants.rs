//! Generates a Rust constant for each numeric `constexpr` variable.

use cugl_ptx::description::number::Scalar;
use cugl_ptx::description::{Constant, Type};

use super::docs;
use super::names::{self, Candidates};
use super::types::Types;

/// Returns the definitions of a file's constants.
pub fn constants(types: &Types) -> String {
    let constants = &types.description.constants;
    let candidates = constants.iter().map(|it| Candidates::for_constant(&it.name, types.description.data_model));
    // A tuple struct's name is a value too.
    let names = names::choose(candidates.collect(), &types.reserved_parameter_names());

    let mut code = String::new();
    for (constant, name) in constants.iter().zip(names) {
        let Some((rust_type, value)) = type_and_value(types, constant) else { continue };
        let docs = docs::doc_comment(Some(&constant.place), &constant.name, "");
        code += &format!("\n{docs}pub const {name}: {rust_type} = {value};\n");
    }
    code
}

fn type_and_value(types: &Types, &Constant { ref of, bits, .. }: &Constant) -> Option<(String, String)> {
    let unused_bits = 64usize.checked_sub(8 * types.description.bytes(of)).filter(|&unused| unused < 64)?;
    let value = match of {
        Type::Number(Scalar::Bool) => return Some(("bool".into(), (bits != 0).to_string())),
        Type::Number(Scalar::Signed(_)) | Type::Char => ((bits << unused_bits) as i64 >> unused_bits).to_string(),
        Type::Number(Scalar::Unsigned(_)) | Type::Size => (bits << unused_bits >> unused_bits).to_string(),
        Type::Number(Scalar::Float(4)) => float("f32", format!("{:?}", f32::from_bits(bits as u32)), bits),
        Type::Number(Scalar::Float(8)) => float("f64", format!("{:?}", f64::from_bits(bits)), bits),
        _ => return None,
    };
    Some((types.rust_type(of)?, value))
}

/// Returns the expression for a float, given its `Debug` text. That is a literal with the same bits if it is finite.
fn float(rust_type: &str, text: String, bits: u64) -> String {
    match &*text {
        "inf" => format!("{rust_type}::INFINITY"),
        "-inf" => format!("{rust_type}::NEG_INFINITY"),
        "NaN" => format!("{rust_type}::from_bits({bits:#x})"),
        _ => text,
    }
}
