//! Checks the guards that make a launch safe on a GPU, by running the guarded PTX on the CPU.
//!
//! The CPU checks every access itself, so if it ever stops a guarded kernel, a guard is missing. It also runs the plain
//! kernel, which must give the same result or the same error.
//!
//! Without their guards these kernels would fault a GPU. Never run them on one.

mod by_hand;
mod compiled;
mod oracle;
mod random;
