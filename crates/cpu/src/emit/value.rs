//! How the machine code holds a value for all the lanes of a gang.

use cranelift_codegen::ir::types::{I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{self, Value};

use crate::analysis::Uniformity;
use crate::gang::Gang;

/// A register's value in every lane of a gang.
#[derive(Clone, Debug)]
pub(super) struct GangValue {
    pub uniformity: Uniformity,
    /// The Cranelift values that hold it. They have integer types, even if they stand for floats.
    ///
    /// - Uniform or affine: one scalar, which is the first lane's value.
    /// - Indexed: the scalar base, and then the parts of the index.
    /// - Varying: as many 128-bit vectors as the lanes need.
    pub parts: Vec<Value>,
}

impl GangValue {
    pub fn uniform(value: Value) -> Self {
        Self { uniformity: Uniformity::Uniform, parts: vec![value] }
    }

    pub fn is_uniform(&self) -> bool {
        self.uniformity == Uniformity::Uniform
    }
}

/// The types of the parts of a value.
pub(super) fn part_types(gang: Gang, uniformity: Uniformity, is_wide: bool) -> Vec<ir::Type> {
    match (uniformity, is_wide) {
        (Uniformity::Varying, false) => vec![I32X4; gang.lanes / 4],
        (Uniformity::Varying, true) => vec![I64X2; gang.lanes / 2],
        (Uniformity::Indexed { step: Some(_), .. }, _) => vec![I64, I32],
        (Uniformity::Indexed { .. }, _) => [vec![I64], part_types(gang, Uniformity::Varying, false)].concat(),
        (_, false) => vec![I32],
        (_, true) => vec![I64],
    }
}
