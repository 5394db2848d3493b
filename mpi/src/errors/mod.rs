//! Errors, and the way from a failed call to an error handler.

pub mod codes;
pub mod file;
pub mod handler;
mod raise;

use std::fmt::Display;

use ringmesh_engine::{self as engine, ErrorKind};

use self::handler::Handler;
pub use self::raise::{Blame, guarded, unsupported};
use crate::abi::*;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. One pointer wide, so that a `Result<()>` stays in a register.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    code: i32,
    /// Names the bad value. The name of the call is added when the error is raised.
    message: String,
    /// Set where the call's arguments do not show whose handler is due.
    blame: Option<Blame>,
    /// Set where the object is gone: its handler, and the handle that it had.
    handler: Option<(Handler, usize)>,
    /// The program asked for the handler to be called, so the call itself succeeds.
    requested: bool,
}

impl Error {
    #[cold]
    pub fn new(code: i32, message: String) -> Error {
        Error(Box::new(Details { code, message, blame: None, handler: None, requested: false }))
    }

    /// What `MPI_Comm_call_errhandler` and its like return, to have the handler called.
    pub fn requested(code: i32) -> Error {
        let mut error = Error::new(code, "the program reported an error".to_owned());
        error.0.requested = true;
        error
    }

    pub fn code(&self) -> i32 {
        self.0.code
    }

    /// Whether a lost process or a revocation is its cause, and not the call.
    pub fn is_failure_of_peers(&self) -> bool {
        matches!(self.code(), MPIX_ERR_PROC_FAILED | MPIX_ERR_REVOKED)
    }

    /// Whether it leaves its request as it was.
    pub fn is_pending(&self) -> bool {
        self.code() == MPIX_ERR_PROC_FAILED_PENDING
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Sends the error to the handler of an object that the call has freed.
    pub fn for_handler(mut self, handler: Handler, owner: usize) -> Error {
        self.0.handler = Some((handler, owner));
        self
    }

    /// Sends the error to the handler of another object than the call's arguments suggest.
    #[cold]
    pub fn blaming(mut self, blame: Blame) -> Error {
        self.0.blame = Some(blame);
        self
    }

    /// The error of a call that completes several requests, of which the one at `index` was the first to fail.
    #[cold]
    pub fn in_status(mut self, index: usize) -> Error {
        self.0.message = format!("request {index}: {} ({})", self.0.message, codes::describe(self.0.code));
        self.0.code = ERR_IN_STATUS;
        self
    }
}

impl From<engine::Error> for Error {
    #[cold]
    fn from(error: engine::Error) -> Error {
        let class = match error.kind() {
            ErrorKind::InvalidArgument => ERR_ARG,
            ErrorKind::InvalidRank => ERR_RANK,
            ErrorKind::InvalidTag => ERR_TAG,
            ErrorKind::Truncated => ERR_TRUNCATE,
            ErrorKind::OutOfBounds => ERR_RMA_RANGE,
            ErrorKind::Mismatch => ERR_NOT_SAME,
            ErrorKind::PeerLost | ErrorKind::Aborted => MPIX_ERR_PROC_FAILED,
            ErrorKind::PeerLostPending => MPIX_ERR_PROC_FAILED_PENDING,
            ErrorKind::Revoked => MPIX_ERR_REVOKED,
            _ => ERR_OTHER,
        };
        Error::new(class, error.to_string())
    }
}

impl From<ringmesh_datatypes::Error> for Error {
    #[cold]
    fn from(error: ringmesh_datatypes::Error) -> Error {
        Error::new(ERR_ARG, error.to_string())
    }
}

/// An error of this class unless the condition holds.
#[inline(always)]
pub fn ensure(holds: bool, class: i32, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(class, message())) }
}

/// An argument that must not be negative.
#[inline(always)]
pub fn natural(value: impl Into<i64>, class: i32, name: impl Display) -> Result<usize> {
    #[cold]
    fn negative(value: i64, class: i32, name: impl Display) -> Error {
        Error::new(class, format!("{name} is {value}, but must not be negative"))
    }
    let value = value.into();
    if value >= 0 { Ok(value as usize) } else { Err(negative(value, class, name)) }
}

/// An argument that must be from 0 to `len - 1`.
#[inline(always)]
pub fn index(value: i32, len: usize, class: i32, name: &str) -> Result<usize> {
    if (value as usize) < len { Ok(value as usize) } else { Err(out_of_range(value, len, class, name)) }
}

#[cold]
fn out_of_range(value: i32, len: usize, class: i32, name: &str) -> Error {
    let allowed =
        len.checked_sub(1).map_or("no value is valid here".to_owned(), |last| format!("must be from 0 to {last}"));
    Error::new(class, format!("{name} is {value}, but {allowed}"))
}
