//! The one error type of all faces.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use ringmesh_bootstrap::{Cause, Verdict};

use crate::Call;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or a setting has a value that it may not have.
    InvalidArgument,
    /// A rank or root is not in the communicator.
    InvalidRank,
    /// A tag is negative.
    InvalidTag,
    /// The call is not allowed in this state.
    InvalidUsage,
    /// A message was longer than the buffer that received it.
    Truncated,
    /// An access reaches outside a window.
    OutOfBounds,
    /// Ranks disagree on a collective or its arguments.
    Mismatch,
    /// Another rank died, left or cannot be reached.
    PeerLost,
    /// A rank aborted the communicator.
    Aborted,
    /// The ranks are deadlocked, or a wait outlasted the timeout.
    Stuck,
    /// The operating system refused something.
    System,
    /// A call's own deadline passed. The job goes on.
    TimedOut,
    /// A rank revoked the communicator, so that its members can recover from a failure together.
    Revoked,
    /// A rank that could have matched this receive from any source is lost. The receive is still pending.
    PeerLostPending,
    /// The program cancelled the operation before it had matched. Nothing was sent or received.
    Cancelled,
}

/// A failure. Its text names the call, the rank and the cause.
#[derive(Clone)]
pub struct Error(Arc<(ErrorKind, String)>);

impl Error {
    #[doc(hidden)]
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new((kind, message.into())))
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// The same error, saying who met it and where.
    #[doc(hidden)]
    #[inline(always)]
    pub fn in_call(&self, call: Call, rank: u32) -> Self {
        // Passed whole, the call would be copied in every caller, whether or not it fails.
        self.met_in(call.name, call.location, rank)
    }

    #[cold]
    fn met_in(&self, name: &str, location: Option<&Location>, rank: u32) -> Self {
        let place = location.map_or_else(String::new, |place| format!(" ({}:{})", place.file(), place.line()));
        Self::new(self.kind(), format!("{name} on rank {rank}{place}: {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

/// The text itself, since this is what `main` prints when it returns an error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<ringmesh_bootstrap::Error> for Error {
    fn from(error: ringmesh_bootstrap::Error) -> Self {
        let kind = match error.kind() {
            ringmesh_bootstrap::ErrorKind::InvalidArgument => ErrorKind::InvalidArgument,
            ringmesh_bootstrap::ErrorKind::InvalidUsage => ErrorKind::InvalidUsage,
            ringmesh_bootstrap::ErrorKind::System => ErrorKind::System,
        };
        Self::new(kind, error.to_string())
    }
}

impl From<Verdict> for Error {
    fn from(verdict: Verdict) -> Self {
        let kind = match verdict.cause {
            Cause::Mismatch => ErrorKind::Mismatch,
            Cause::Deadlock | Cause::Timeout => ErrorKind::Stuck,
            Cause::RankFailed | Cause::RankLeft | Cause::Unreachable => ErrorKind::PeerLost,
            Cause::Aborted => ErrorKind::Aborted,
            Cause::System => ErrorKind::System,
        };
        Self::new(kind, verdict.message)
    }
}

impl From<ringmesh_datatypes::Error> for Error {
    fn from(error: ringmesh_datatypes::Error) -> Self {
        Self::new(ErrorKind::InvalidArgument, error.to_string())
    }
}
