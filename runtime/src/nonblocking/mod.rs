//! Operations that go on while the caller computes.
//!
//! No destructor is relied on, so `mem::forget` is harmless: a [`Request`] and a [`Persistent`] own their buffers, and
//! the caller only ever gets a reference to a [`Scope`].

mod collectives;
mod future;
mod messages;
mod operation;
mod persistent;
mod request;
mod scope;
mod varying;

pub(crate) use future::SpinBackoff;
pub(crate) use operation::{Operation, Started};
pub use persistent::Persistent;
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
        return Err(first.invalid(call, "the operations are of different jobs"));
    }
    first.caller(call).wait_any(&requests)
}
