//! Recorded work: collected as steps, and run again as CUDA graphs.

mod chain;
mod lanes;
mod record;
mod replay;
mod side_streams;

pub(super) use record::Decoy;
pub(crate) use record::is_recording;
pub(crate) use replay::Replay;
