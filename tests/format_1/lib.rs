//! The PTX that `cugl-build` makes of the files in `kernels`, for the suite to run.

pub const CHECKED: &str = cugl::include_ptx!("checked");
pub const TYPED: &str = cugl::include_ptx!("typed");
