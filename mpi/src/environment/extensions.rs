//! The extensions of MPICH's that prebuilt packages use to ask what the library can do.

use super::lifecycle::running_engine;
use crate::abi::*;
use crate::errors::Result;
use crate::{comm, request};

/// Buffers must be in the host's memory.
pub fn no_gpu_support() -> i32 {
    0
}

pub fn gpu_query_support(_gpu_type: i32, is_supported: Out<i32>) -> Result<()> {
    is_supported.set(no_gpu_support());
    Ok(())
}

/// No communicator of threads can be made.
pub fn comm_test_threadcomm(comm: CommHandle, flag: Out<i32>) -> Result<()> {
    comm::get(comm).map(|_| flag.set(0))
}

pub fn request_is_complete(request: RequestHandle) -> i32 {
    request::inspect(request).is_ok_and(|(activity, _)| activity.blocker().is_none()).into()
}

/// No stream can be made, so this is the null stream, which stands for all communication.
pub fn stream_progress(_stream: i32) -> Result<()> {
    running_engine()?.progress();
    Ok(())
}

/// The engine's progress thread always runs.
pub fn progress_thread(_stream: i32) -> Result<()> {
    running_engine().map(drop)
}
