//! Recordings on the GPU. `record` collects a stream's work as [steps](crate::steps), and `replay` runs those as CUDA
//! graphs.

mod branches;
mod chain;
mod record;
mod replay;
mod side_streams;

pub(super) use record::DecoyStream;
pub(crate) use record::is_recording;
pub(crate) use replay::Replay;
