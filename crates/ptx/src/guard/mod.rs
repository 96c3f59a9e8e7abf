//! Rewrites a kernel so that it checks each of its accesses.

use crate::fault;

/// Describes an index that a checked build of `cugl.cuh` has reported.
pub fn describe_bad_index(_text: &str, _offset: usize, _parameters: &[&str], index: i64, len: u64) -> String {
    fault::index_out_of_bounds(index, "an array", len)
}
