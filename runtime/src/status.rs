//! What a receive or a probe tells about a message.

use crate::{Communicator, Error, ErrorKind, Result, Sendable};
use ringmesh_engine::region::packed_size;
use ringmesh_engine::{self as engine, Buffer, Call, type_check};

/// Who sent a message, with which tag, and how long it is. For other operations than receives, all are 0.
///
/// MPI: `MPI_Status`.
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
    ///
    /// MPI: `MPI_Get_count`.
    pub fn count<T: Sendable>(&self) -> usize {
        self.bytes.checked_div(packed_size::<T>()).unwrap_or(0)
    }

    /// That of a send or a collective.
    pub(crate) const NONE: Self = Self { source: 0, tag: 0, bytes: 0 };

    #[inline(always)]
    pub(crate) fn of_message(on: &Communicator, status: engine::Status) -> Self {
        let source = status.source.saturating_sub(on.peers().first) as usize;
        Self { source, tag: status.tag as u32, bytes: status.bytes }
    }

    /// Checks the type and the length of the message that `into` has received.
    #[inline(always)]
    pub(crate) fn of_receive(on: &Communicator, call: Call, into: &Buffer, status: engine::Status) -> Result<Self> {
        type_check::check(on.comm(), call, into, &status)?;
        let checked = Self::of_message(on, status);
        if status.truncated { Err(on.blame(call, truncation(checked, status.sent))) } else { Ok(checked) }
    }
}

#[cold]
fn truncation(Status { source, tag, bytes }: Status, sent: usize) -> Error {
    let text = format!("the message from rank {source} with tag {tag} has {sent} bytes, but the buffer holds {bytes}");
    Error::new(ErrorKind::Truncated, text)
}
