//! The outermost layer of every exported function.

use std::panic::{self, AssertUnwindSafe};

use super::handler::Handler;
use super::{Error, Result, codes, file};
use crate::abi::*;
use crate::comm;
use crate::environment::lifecycle::abort_job;

/// Whose error handler is called. The variants with a handle are named after the parameter's type.
#[derive(Clone, Copy, Debug)]
#[repr(usize)]
pub enum Blame {
    /// The call concerns no object.
    Nothing,
    Comm(CommHandle),
    /// The communicator that a request was made on, which may be freed by now. Its errors were fatal then.
    FatalOrigin(CommHandle),
    /// The same, but it returned them.
    ReturningOrigin(CommHandle),
    Win(WinHandle),
    Session(SessionHandle),
    /// For a handle that is no file, the handler of `MPI_FILE_NULL` serves.
    File(FileHandle),
    /// The call names its own handler.
    Errhandler(ErrhandlerHandle),
    /// No handler: the code is returned.
    Caller,
}

impl Blame {
    /// The handler, and the handle to pass to it. `None` if the object is invalid.
    fn handler(self) -> Option<(Handler, usize)> {
        match self {
            Blame::Nothing => None,
            Blame::Win(handle) => Some((crate::rma::get(handle).ok()?.errors.handler(), handle.value())),
            Blame::Session(handle) => Some((crate::session::get(handle).ok()?.errors.handler(), handle.value())),
            Blame::Comm(handle) => Some((comm::get(handle).ok()?.errors.handler(), handle.value())),
            Blame::FatalOrigin(handle) => Blame::Comm(handle).handler().or(Some((Handler::Fatal, 0))),
            Blame::ReturningOrigin(handle) => Blame::Comm(handle).handler().or(Some((Handler::Return, 0))),
            Blame::File(handle) => Some(file::handler_of(handle)),
            Blame::Errhandler(handle) => Some((Handler::find(handle).ok()?, COMM_NULL.value())),
            Blame::Caller => Some((Handler::Return, 0)),
        }
    }
}

/// Since MPI-4 errors without an object go to `MPI_COMM_SELF`. Older programs expect `MPI_COMM_WORLD`, so that one
/// serves until the program chooses a handler for `MPI_COMM_SELF`.
fn default_handler() -> (Handler, usize) {
    let chosen = |handle| Some((comm::get(handle).ok()?.errors.chosen()?, handle.value()));
    [COMM_SELF, COMM_WORLD].into_iter().find_map(chosen).unwrap_or((Handler::Fatal, 0))
}

/// Runs the body of a call and turns its result into an error code. No panic gets past it.
#[inline(always)]
pub fn guarded(call: &'static str, blame: Blame, body: impl FnOnce() -> Result<()>) -> i32 {
    match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => SUCCESS,
        Ok(Err(error)) => raise(call, blame, error),
        Err(_) => raise(call, blame, Error::new(ERR_INTERN, "ringmesh panicked; please report this".to_owned())),
    }
}

/// The body of a function that the library lacks.
#[cold]
pub fn unsupported(call: &'static str, blame: Blame) -> i32 {
    raise(call, blame, Error::new(ERR_UNSUPPORTED_OPERATION, "ringmesh does not provide this function".to_owned()))
}

#[cold]
#[inline(never)]
fn raise(call: &'static str, blame: Blame, error: Error) -> i32 {
    let super::Details { mut code, message, blame: preferred, handler, requested } = *error.0;
    // The engine's own messages name the call already.
    let prefix = if message.starts_with(call) { String::new() } else { format!("{call}: ") };
    let report = format!("{prefix}{message} ({})", codes::describe(code));
    let (handler, owner) = handler.or_else(|| preferred.unwrap_or(blame).handler()).unwrap_or_else(default_handler);
    if !requested {
        codes::remember(code, &report);
    }
    match handler {
        Handler::Return => {}
        Handler::Fatal | Handler::Abort => abort_job(if (1..=ERR_ABI).contains(&code) { code } else { 1 }, &report),
        Handler::Custom(custom) => code = custom.function.call(owner, code),
    }
    if requested { SUCCESS } else { code }
}
