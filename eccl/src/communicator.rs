//! What an `ecclComm_t` names, from its making to its end.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use ringmesh_engine::stream;
use ringmesh_engine::{Call, Comm, Engine, Error, ErrorKind, Result};

use crate::error::{Record, lock, record};
use crate::handles::{Handle, Table};

/// How long an abort waits for the last messages of destroyed relatives to leave.
const FAREWELL: Duration = Duration::from_millis(300);

pub static COMMUNICATORS: Table<Communicator> = Table::new("communicator");

/// A rank's place in a job, which a communicator shares with those that are split from it.
pub struct Membership {
    engine: Engine,
    /// One of them was destroyed in good health, so its peers must not be told that this rank is lost.
    owes_farewell: AtomicBool,
}

pub struct Communicator {
    pub comm: Comm,
    pub device: c_int,
    pub membership: Arc<Membership>,
    pub latest: Mutex<Option<Record>>,
    /// Its failure is on record.
    failure_seen: AtomicBool,
}

impl Communicator {
    /// The communicator of all ranks of a job.
    pub fn of_job(engine: Engine, device: c_int) -> Result<Handle> {
        engine.promise_not_to_cancel();
        Self::register(engine.world(), device, Arc::new(Membership { engine, owes_farewell: false.into() }))
    }

    pub fn register(comm: Comm, device: c_int, membership: Arc<Membership>) -> Result<Handle> {
        COMMUNICATORS.insert(Self { comm, device, membership, latest: Mutex::new(None), failure_seen: false.into() })
    }
}

/// What has gone wrong in the background, if anything. It is put on record when first seen.
pub fn async_error(handle: Handle) -> Result<Option<Error>> {
    let this = COMMUNICATORS.get(handle)?;
    let failure = stream::failure_of(&this.comm);
    if let Some(error) = &failure
        && !this.failure_seen.swap(true, Relaxed)
    {
        record(handle, error.clone());
    }
    Ok(failure)
}

pub fn destroy(handle: Handle) -> Result<()> {
    let call = Call::named("ecclCommDestroy");
    // The handle stays valid meanwhile, so that another thread can still abort it.
    let comm = COMMUNICATORS.get(handle)?.comm.clone();
    stream::drain(&comm);
    let Communicator { membership, latest, .. } = COMMUNICATORS.remove(handle, |_| ())?;
    let failure = comm.error();
    membership.owes_farewell.fetch_or(failure.is_none(), Relaxed);
    let last = Arc::into_inner(membership).filter(|last| last.owes_farewell.load(Relaxed));
    let finalized = last.map_or(Ok(()), |last| last.engine.finalize(call));
    match failure {
        None => finalized,
        // A rank that only sent has had no other chance to learn of it.
        Some(error) if error.kind() == ErrorKind::Mismatch && lock(&latest).is_none() => Err(error),
        Some(_) => Ok(()),
    }
}

pub fn abort(handle: Handle) -> Result<()> {
    let Communicator { membership, .. } = COMMUNICATORS.remove(handle, |Communicator { comm, .. }| {
        let (rank, engine) = (comm.engine().rank(), comm.engine());
        let text = format!("rank {rank} on {} aborted the communicator", engine.host_of(rank));
        comm.revoke(Error::new(ErrorKind::Aborted, text));
        engine.hand_over();
    })?;
    if let Some(last) = Arc::into_inner(membership).filter(|last| last.owes_farewell.load(Relaxed)) {
        // A stopped peer could hold that up for ever.
        let (done, is_done) = mpsc::channel();
        let farewell = move || done.send(last.engine.finalize(Call::named("ecclCommAbort")));
        if let Ok(thread) = thread::Builder::new().spawn(farewell)
            && is_done.recv_timeout(FAREWELL).is_ok()
        {
            let _ = thread.join();
        }
    }
    Ok(())
}
