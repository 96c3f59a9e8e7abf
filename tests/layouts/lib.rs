//! Empty. The package is its build script and its test.
