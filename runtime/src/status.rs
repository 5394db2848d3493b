//! What a receive or a probe tells about a message.

use crate::{Error, ErrorKind, Result, Sendable};
use ringmesh_engine::region::packed_size;
use ringmesh_engine::{self as engine, Call};

/// Who sent a message, with which tag, and how long it is. For other operations than receives, all are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank in the communicator.
    pub source: usize,
    /// The message's tag.
    pub tag: u32,
    /// The bytes of data in the message. Padding and gaps do not count.
    pub bytes: usize,
}

impl Status {
    /// How many whole values of `T` the message holds.
    pub fn count<T: Sendable>(&self) -> usize {
        self.bytes.checked_div(packed_size::<T>()).unwrap_or(0)
    }

    /// A truncated message is an error.
    #[inline]
    pub(crate) fn checked(status: engine::Status, call: Call, comm: &engine::Comm) -> Result<Self> {
        if status.truncated {
            return Err(truncation(&status).in_call(call, comm.engine().rank()));
        }
        Ok(Self { source: status.source as usize, tag: status.tag as u32, bytes: status.bytes })
    }
}

#[cold]
fn truncation(status: &engine::Status) -> Error {
    let engine::Status { source, tag, sent, bytes, .. } = status;
    let text = format!("the message from rank {source} with tag {tag} has {sent} bytes, but the buffer holds {bytes}");
    Error::new(ErrorKind::Truncated, text)
}
