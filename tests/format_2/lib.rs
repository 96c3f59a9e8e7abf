//! The bindings of `kernels`, for the suite to run.

cugl::include_kernels!("motion", "picking");
