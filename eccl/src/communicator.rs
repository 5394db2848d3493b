//! What an `ecclComm_t` names, from its making to its end.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use ringmesh_collectives::Element;
use ringmesh_engine::stream::{self, Factor};
use ringmesh_engine::{Call, Comm, Engine, Error, ErrorKind, PendingJoin, Result};

use crate::abi::Code;
use crate::config::Config;
use crate::error::{Record, code_of, lock, misuse, record};
use crate::handles::{Handle, Table};

/// How long an abort waits for the last messages of destroyed relatives to leave.
const FLUSH_TIME: Duration = Duration::from_millis(300);

pub static COMMUNICATORS: Table<Communicator> = Table::new("communicator");

/// A rank's place in a job, which a communicator shares with those that are made from it.
pub struct Membership {
    engine: Engine,
    /// One of them was destroyed in good health, so its peers must not be told that this rank is lost.
    must_finalize: AtomicBool,
}

/// What a communicator has once its ranks have joined.
pub struct Member {
    pub comm: Comm,
    pub membership: Arc<Membership>,
    /// The pre-multiplied sums, by `ecclRedOp_t`.
    pub operators: Mutex<BTreeMap<c_int, (Element, Factor)>>,
    /// The handles of registered buffers and windows.
    pub registrations: Mutex<BTreeSet<usize>>,
}

impl Member {
    pub fn new(comm: Comm, membership: Arc<Membership>) -> Self {
        Self { comm, membership, operators: Mutex::default(), registrations: Mutex::default() }
    }

    fn of_job(engine: Engine) -> Self {
        engine.promise_not_to_cancel();
        Self::new(engine.world(), Arc::new(Membership { engine, must_finalize: false.into() }))
    }
}

impl Deref for Member {
    type Target = Comm;

    #[inline(always)]
    fn deref(&self) -> &Comm {
        &self.comm
    }
}

pub struct Communicator {
    member: OnceLock<Member>,
    /// Where the member comes from, unless the communicator was made from another.
    join: Option<PendingJoin>,
    pub device: c_int,
    pub config: Config,
    pub latest: Mutex<Option<Record>>,
    finalized: AtomicBool,
    /// Its failure is on record.
    failure_seen: AtomicBool,
}

impl Communicator {
    /// The communicator of all ranks of a job.
    pub fn joining(join: PendingJoin, device: c_int, config: Config) -> Result<Handle> {
        Self::register(OnceLock::new(), Some(join), device, config)
    }

    /// A communicator that was made from another.
    pub fn derived(member: Member, device: c_int, config: Config) -> Result<Handle> {
        Self::register(member.into(), None, device, config)
    }

    fn register(member: OnceLock<Member>, join: Option<PendingJoin>, device: c_int, config: Config) -> Result<Handle> {
        let (finalized, failure_seen) = (false.into(), false.into());
        COMMUNICATORS.insert(Self { member, join, device, config, latest: Mutex::new(None), finalized, failure_seen })
    }

    /// If the ranks are still joining, a communicator that blocks waits for them, and any other fails.
    #[inline(always)]
    pub fn member(&self) -> Result<&Member> {
        self.member.get().map_or_else(|| self.first_member(), Ok)
    }

    /// The same, for a call that communicates.
    #[inline(always)]
    pub fn open_member(&self) -> Result<&Member> {
        if self.finalized.load(Relaxed) { Err(misuse("the communicator has been finalized")) } else { self.member() }
    }

    #[cold]
    fn first_member(&self) -> Result<&Member> {
        let early = "the ranks are still joining: wait until ecclCommGetAsyncError no longer gives ecclInProgress";
        self.await_member(if self.config.blocking { Duration::MAX } else { Duration::ZERO })?
            .ok_or_else(|| misuse(early))
    }

    /// `None` if the ranks have not joined within `limit`.
    fn await_member(&self, limit: Duration) -> Result<Option<&Member>> {
        if let (None, Some(join)) = (self.member.get(), &self.join)
            && let Some(engine) = join.wait(limit).transpose()?
        {
            self.member.get_or_init(|| Member::of_job(engine));
        }
        Ok(self.member.get())
    }

    /// Whether it is still being made or finalized, or else what has gone wrong in the background.
    fn is_in_progress(&self) -> Result<bool> {
        let Some(member) = self.await_member(Duration::ZERO)? else { return Ok(true) };
        let draining = self.finalized.load(Relaxed) && !stream::is_drained(member);
        stream::failure_of(member).map_or(Ok(draining), Err)
    }
}

/// What `ecclCommGetAsyncError` gives. A failure is put on record when first seen.
pub fn state(handle: Handle) -> Result<Code> {
    let this = COMMUNICATORS.get(handle)?;
    Ok(match this.is_in_progress() {
        Ok(false) => Code::Success,
        Ok(true) => {
            // A caller that polls may share its core with the thread that does the work.
            thread::yield_now();
            Code::InProgress
        }
        Err(error) if this.failure_seen.swap(true, Relaxed) => code_of(&error),
        Err(error) => record(handle, error),
    })
}

pub fn finalize(handle: Handle) -> Result<Code> {
    let this = COMMUNICATORS.get(handle)?;
    let member = this.open_member()?;
    this.finalized.store(true, Relaxed);
    if this.config.blocking {
        stream::drain(member);
    }
    Ok(if this.is_in_progress()? { Code::InProgress } else { Code::Success })
}

pub fn destroy(handle: Handle) -> Result<()> {
    // The handle stays valid meanwhile, so that another thread can still abort it.
    if let Ok(Some(member)) = COMMUNICATORS.get(handle)?.await_member(Duration::MAX) {
        stream::drain(member);
    }
    let Communicator { member, latest, .. } = COMMUNICATORS.remove(handle, |_| ())?;
    let Some(Member { comm, membership, .. }) = member.into_inner() else { return Ok(()) };
    let failure = comm.error();
    membership.must_finalize.fetch_or(failure.is_none(), Relaxed);
    let finalized =
        left_to_finalize(membership).map_or(Ok(()), |engine| engine.finalize(Call::named("ecclCommDestroy")));
    match failure {
        None => finalized,
        // A rank that only sent has had no other chance to learn of it.
        Some(error) if error.kind() == ErrorKind::Mismatch && lock(&latest).is_none() => Err(error),
        Some(_) => Ok(()),
    }
}

pub fn abort(handle: Handle) -> Result<()> {
    let Communicator { member, .. } = COMMUNICATORS.remove(handle, |this| {
        this.join.iter().for_each(PendingJoin::cancel);
        if let Ok(Some(comm)) = this.await_member(Duration::ZERO) {
            revoke(comm);
        }
    })?;
    if let Some(engine) = member.into_inner().and_then(|member| left_to_finalize(member.membership)) {
        // A stopped peer could hold that up for ever.
        let (done, is_done) = mpsc::channel();
        let finalize = move || done.send(engine.finalize(Call::named("ecclCommAbort")));
        if let Ok(thread) = thread::Builder::new().spawn(finalize)
            && is_done.recv_timeout(FLUSH_TIME).is_ok()
        {
            let _ = thread.join();
        }
    }
    Ok(())
}

/// Cancels the communicator's work, and fails it on all ranks.
pub fn revoke(comm: &Comm) {
    let (rank, engine) = (comm.engine().rank(), comm.engine());
    let text = format!("rank {rank} on {} aborted the communicator", engine.host_of(rank));
    comm.revoke(Error::new(ErrorKind::Aborted, text));
    engine.hand_over();
}

/// The engine, if this was its last communicator and it must leave the job in good order.
fn left_to_finalize(membership: Arc<Membership>) -> Option<Engine> {
    Arc::into_inner(membership).filter(|last| last.must_finalize.load(Relaxed)).map(|last| last.engine)
}
