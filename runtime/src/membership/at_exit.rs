//! Finalizes the process's rank as the process exits.
//!
//! A destructor would run too early: before `main`'s error is printed, and without knowing of it. The other ranks could
//! then fail first, waiting for this one, and be reported as the cause.

use std::ffi::c_int;
use std::sync::{Arc, OnceLock};

use super::Membership;
use crate::{Error, ErrorKind, Result};

/// With the id of its process, since a forked child runs the exit handlers too.
static RANK: OnceLock<(Arc<Membership>, u32)> = OnceLock::new();

/// Keeps the membership until the process exits.
pub(crate) fn finalize_at_exit(membership: Arc<Membership>) -> Result<()> {
    if RANK.set((membership, std::process::id())).is_ok() && register() {
        return Ok(());
    }
    Err(Error::new(ErrorKind::System, "cannot register the exit handler that finalizes this rank"))
}

/// A rank that fails does not finalize: its status is the job's first cause.
fn exiting(status: c_int) {
    if let Some((membership, process)) = RANK.get()
        && status == 0
        && *process == std::process::id()
        && !membership.finalize_implicitly()
    {
        // SAFETY: flushing all streams and `_exit` have no precondition.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(1)
        }
    }
}

#[cfg(target_env = "gnu")]
fn register() -> bool {
    use std::ffi::c_void;

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn handler(status: c_int, _: *mut c_void) {
        exiting(status);
    }
    // SAFETY: the handler has the type that glibc documents, and ignores its argument.
    unsafe { on_exit(handler, std::ptr::null_mut()) == 0 }
}

/// Other C libraries do not tell the status.
#[cfg(not(target_env = "gnu"))]
fn register() -> bool {
    extern "C" fn handler() {
        exiting(0);
    }
    // SAFETY: the handler is a function of this program.
    unsafe { libc::atexit(handler) == 0 }
}
