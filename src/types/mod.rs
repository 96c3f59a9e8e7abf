//! Plain data types that all the other modules share. Nothing here calls OpenGL or CUDA.

pub mod access;
pub mod format;
pub mod info;
pub mod launch;
pub mod object;
pub mod region;
pub mod sampling;
pub mod transport;
