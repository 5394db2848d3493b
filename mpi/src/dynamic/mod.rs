//! New processes for a job that runs: spawning, ports and published names.

pub mod names;
pub mod ports;
pub mod spawn;

use std::cell::Cell;

use ringmesh_engine::caller::Caller;
use ringmesh_engine::inter::Intercomm;
use ringmesh_engine::{self as engine, Call, ErrorKind};

use crate::abi::*;
use crate::comm::{self, Communicator};
use crate::errors::{Error, Result};

/// The error under `class`, unless a failed communicator is its cause.
fn classed(class: i32) -> impl Fn(engine::Error) -> Error {
    move |error| match error.kind() {
        ErrorKind::PeerLost | ErrorKind::Revoked | ErrorKind::Mismatch | ErrorKind::Stuck => error.into(),
        _ => Error::new(class, error.to_string()),
    }
}

/// The checks of the arguments that count only at the root. The engine tells the other ranks if they fail.
#[derive(Default)]
struct AtRoot(Cell<Option<Error>>);

impl AtRoot {
    fn check<T>(&self, outcome: Result<T>) -> engine::Result<T> {
        outcome.map_err(|error| {
            let told = engine::Error::new(ErrorKind::InvalidArgument, error.message());
            self.0.set(Some(error));
            told
        })
    }
}

/// Hands out the intercommunicator of `comm` and the group that `meet` finds. If that fails, the error has `class`.
fn hand_out_meeting(
    (comm, root, call): (CommHandle, i32, Call),
    class: i32,
    new: Out<CommHandle>,
    meet: impl FnOnce(Caller, u32, &AtRoot) -> engine::Result<Intercomm>,
) -> Result<()> {
    new.set(COMM_NULL);
    let (comm, at_root) = (comm::get(comm)?, AtRoot::default());
    comm.ensure_intra()?;
    let root = comm.local.member(root, ERR_ROOT, "root")?;
    let met = meet(Caller::new(&comm.engine, call), root, &at_root);
    let inter = met.map_err(|error| at_root.0.take().unwrap_or_else(|| classed(class)(error)))?;
    comm.hand_out_child(Some(Communicator::between(inter)), new)
}

fn string(text: Text) -> Result<String> {
    Ok(String::from_utf8_lossy(text.bytes()?).into_owned())
}
