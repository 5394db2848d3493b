//! The crate's one error type.

use std::fmt::Display;
use std::io;

use nix::errno::Errno;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A value is wrong in itself.
    InvalidArgument,
    /// The ranks, or the calls of one rank, contradict each other.
    InvalidUsage,
    /// The system, the network or another process failed.
    System,
}

/// A failure whose text names the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn argument(message: impl Into<String>) -> Error {
        Error { kind: ErrorKind::InvalidArgument, message: message.into() }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Error {
        Error { kind: ErrorKind::InvalidUsage, message: message.into() }
    }

    pub(crate) fn system(message: impl Into<String>) -> Error {
        Error { kind: ErrorKind::System, message: message.into() }
    }

    /// A failure of the system: what was attempted, and why it failed.
    pub fn io(attempt: impl Display, cause: &io::Error) -> Error {
        let cure = if lacks_descriptors(cause) { "; raise the limit with `ulimit -n`" } else { "" };
        Error::system(format!("{attempt}: {cause}{cure}"))
    }
}

pub(crate) fn lacks_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error().map(Errno::from_raw), Some(Errno::EMFILE | Errno::ENFILE))
}
