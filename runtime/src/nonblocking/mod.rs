//! Operations that go on while the caller computes.
//!
//! No destructor is relied on, so `mem::forget` is harmless: a [`Request`] owns its buffer, and a [`Scope`] is only
//! ever lent to the caller.

mod request;
mod scope;
mod start;

pub use request::Request;
pub use scope::{Pending, Scope};

use crate::{Communicator, Error, ErrorKind, Result};
use ringmesh_engine::{self as engine, Call};

/// The index of an operation that has ended, once one has.
fn wait_any<'a>(call: Call, operations: impl Iterator<Item = (&'a Communicator, engine::Request)>) -> Result<usize> {
    let (owners, requests): (Vec<_>, Vec<_>) = operations.unzip();
    let Some(first) = owners.first() else {
        return Err(Error::new(ErrorKind::InvalidArgument, "wait_any: there is nothing to wait for"));
    };
    if !owners.iter().all(|owner| std::ptr::eq(owner.membership(), first.membership())) {
        return Err(first.blame(call, Error::new(ErrorKind::InvalidArgument, "the operations are of different jobs")));
    }
    first.comm().engine().wait_any(call, &requests)
}

/// Moves what can move, and tells whether an operation has ended.
fn poll(communicator: &Communicator, request: engine::Request) -> bool {
    let engine = communicator.comm().engine();
    engine.progress();
    engine.is_done(request)
}
