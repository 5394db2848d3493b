//! New peers for a job that runs: spawning them, meeting them at a port or over a socket, and published names.

mod meeting;
mod names;
mod ports;
mod spawn;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use meeting::{Meeting, is_on_one_host};
pub use names::{look_up, publish, unpublish};
pub use ports::{Port, accept, connect, join};
pub use ringmesh_bootstrap::dynamic::{MOST_RANKS, SpawnProgram};
pub use spawn::{parents, spawn, universe_size};

use crate::caller::Caller;
use crate::{Error, ErrorKind, Result, Status};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does blocking `work` on a thread of its own, so that the caller waits in the engine, where reports and timeouts
/// see it. `work` gets a function that turns false when the caller's communicator fails.
fn wait_for_blocking<T: Send + 'static>(
    caller: Caller,
    work: impl FnOnce(&dyn Fn() -> bool) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (engine, comm, outcome) = (caller.comm.engine(), caller.comm.clone(), Arc::new(Mutex::new(None)));
    let (request, result) = (engine.start_external(), outcome.clone());
    let started = engine.spawn("ringmesh-meet", move || {
        let done = work(&|| comm.error().is_none());
        *lock(&result) = Some(done.map_err(|error| comm.error().unwrap_or(error)));
        comm.engine().finish_external(request, Ok(Status::default()));
    });
    if let Err(error) = started {
        *lock(&outcome) = Some(Err(error));
        engine.finish_external(request, Ok(Status::default()));
    }
    engine.wait(caller.call, request)?;
    lock(&outcome).take().unwrap_or_else(|| Err(unexpected_answer()))
}

fn unexpected_answer() -> Error {
    Error::new(ErrorKind::System, "the answer does not fit the request")
}
