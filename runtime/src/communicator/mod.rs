//! Communicators: joining a job, making new ones, and ending.

mod collectives;
mod dynamic;
pub(crate) mod in_place;
mod lists;
mod messages;
mod options;
mod recovery;
mod reductions;
pub(crate) mod varying;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::options::Options;
use crate::membership::{Membership, finalize_at_exit};
use crate::{Error, ErrorKind, Reduction, Result, Source, UniqueId};
use ringmesh_engine::exchange::Side;
use ringmesh_engine::{Call, Comm, Engine, Reducer, Settings};

pub use dynamic::Port;
pub use messages::{ANY_SOURCE, ANY_TAG};

/// Joins the job that this process was started in, and returns the communicator of all its ranks.
///
/// With no launcher the job has one rank. The rank leaves the job when the process exits, so nothing needs to be called
/// at the end. A second call is an error; tests use [`testing`](crate::testing) instead.
///
/// MPI: `MPI_Init`.
#[track_caller]
pub fn init() -> Result<Communicator> {
    static CALLED: AtomicBool = AtomicBool::new(false);
    if CALLED.swap(true, Ordering::Relaxed) {
        let text = "ringmesh::init was called twice: clone its communicator, or use ringmesh::testing in tests";
        return Err(Error::new(ErrorKind::InvalidUsage, text));
    }
    let membership = Membership::new(Engine::from_environment()?, None);
    if let Some(parents) = ringmesh_engine::dynamic::parents(&membership.engine, Call::here("init"))? {
        membership.parents.get_or_init(|| parents);
    }
    finalize_at_exit(membership.clone())?;
    Ok(Communicator::world(membership))
}

/// An ordered set of ranks whose messages never meet those of another communicator.
///
/// A clone is the same communicator, and any thread may use it. All its ranks must make the same collective calls in
/// the same order; if they do not, the calls fail and say how they differ.
///
/// A buffer is any [`Source`] or [`Sink`](crate::Sink): a value, an array, a slice, a `Vec` or a view of a slice.
/// A refused argument or a truncated message fails only that call. After any other error the communicator stays
/// failed, and its calls have let go of their buffers.
///
/// MPI: `MPI_Comm`.
#[derive(Clone)]
pub struct Communicator {
    comm: Comm,
    membership: Arc<Membership>,
    /// The ranks that sends and receives address: all, or the remote group of an intercommunicator.
    peers: Side,
    options: Options,
}

impl Communicator {
    pub(crate) fn world(membership: Arc<Membership>) -> Self {
        let comm = membership.engine.world();
        Self { peers: Side::all(&comm), comm, membership, options: Options::default() }
    }

    /// Another communicator of the same rank.
    pub(crate) fn child(&self, comm: Comm) -> Self {
        Self { peers: Side::all(&comm), comm, ..self.clone() }
    }

    /// The same communicator, whose sends and receives address only `peers`, numbered from 0.
    pub(crate) fn addressing(self, peers: Side) -> Self {
        Self { peers, ..self }
    }

    #[inline]
    pub(crate) fn peers(&self) -> Side {
        self.peers
    }

    /// The engine's communicator behind this one. It is internal, and may change in any release.
    #[doc(hidden)]
    #[inline]
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    pub(crate) fn membership(&self) -> &Membership {
        &self.membership
    }

    /// Becomes `rank` of the `size` ranks that share `id`, and returns when all of them have.
    ///
    /// The rank leaves that job when its last communicator is dropped. If that happens in a panic, nothing is waited
    /// for, and the others see it as lost.
    ///
    /// MPI: `MPI_Comm_create_from_group`.
    pub fn join(id: &UniqueId, rank: usize, size: usize) -> Result<Self> {
        let (Ok(rank), Ok(size)) = (rank.try_into(), size.try_into()) else {
            return Err(Error::new(ErrorKind::InvalidArgument, format!("rank {rank} of {size} is out of range")));
        };
        Ok(Self::world(Membership::new(Engine::join(&id.0, rank, size, Settings::from_environment()?)?, None)))
    }

    /// This rank's number, from 0.
    ///
    /// MPI: `MPI_Comm_rank`.
    #[inline]
    pub fn rank(&self) -> usize {
        self.comm.rank() as usize
    }

    /// How many ranks there are.
    ///
    /// MPI: `MPI_Comm_size`.
    #[inline]
    pub fn size(&self) -> usize {
        self.comm.size() as usize
    }

    /// The number that `rank` has in the whole job, or `None` if there is no such rank. Spawned ranks are numbered
    /// onward from the earlier ones, and a rank of another job has its number there.
    ///
    /// MPI: `MPI_Group_translate_ranks`.
    pub fn world_rank(&self, rank: usize) -> Option<usize> {
        self.comm.world_ranks().get(rank).map(|&peer| self.comm.engine().identity(peer).rank as usize)
    }

    /// The name of the host that `rank` runs on, or `None` if there is no such rank.
    ///
    /// MPI: `MPI_Get_processor_name`.
    pub fn host(&self, rank: usize) -> Option<&str> {
        self.comm.world_ranks().get(rank).map(|&rank| self.comm.engine().host_of(rank))
    }

    /// A new communicator of the same ranks, such as for a library's own traffic. All ranks call it; none waits.
    ///
    /// MPI: `MPI_Comm_dup`.
    pub fn duplicate(&self) -> Self {
        self.child(self.comm.duplicate())
    }

    /// A communicator of the ranks that give the same `color`, ordered by `key` and then by their rank here.
    /// A collective. Ranks that are to be in no communicator give a colour of their own and drop the result.
    ///
    /// MPI: `MPI_Comm_split`.
    #[track_caller]
    pub fn split(&self, color: usize, key: usize) -> Result<Self> {
        let choices = self.caller(Call::here("split")).allgather([color, key])?;
        Ok(self.child(self.comm.split_by(&choices, |_| true).expect("every rank has a colour")))
    }

    /// A communicator of the ranks on this rank's host. All ranks call it; none waits.
    ///
    /// MPI: `MPI_Comm_split_type` with `MPI_COMM_TYPE_SHARED`.
    pub fn split_by_host(&self) -> Self {
        let is_here = |&rank: &u32| self.comm.engine().shares_host(self.comm.world_ranks()[rank as usize]);
        self.subset(&Vec::from_iter((0..self.comm.size()).filter(is_here)))
    }

    pub(crate) fn subset(&self, ranks: &[u32]) -> Self {
        self.child(self.comm.subset(ranks).expect("a rank is in its own part"))
    }

    /// Fails this communicator on all its ranks, with [`ErrorKind::Aborted`]. Calls that wait on it return, also on
    /// other threads. It needs no other rank and never waits.
    ///
    /// MPI: `MPIX_Comm_revoke`.
    pub fn abort(&self, reason: &str) {
        let text = format!("rank {} aborted the communicator: {reason}", self.comm.engine().rank());
        self.comm.revoke(Error::new(ErrorKind::Aborted, text));
    }

    /// Why this communicator has failed, if it has.
    ///
    /// MPI: `MPIX_Comm_is_revoked`.
    pub fn error(&self) -> Option<Error> {
        self.comm.error()
    }

    /// Ends every process of the job at once, with this exit status and reason. No destructor runs.
    /// In [`testing`](crate::testing) it panics instead, which fails the test.
    ///
    /// MPI: `MPI_Abort`.
    #[track_caller]
    pub fn abort_job(&self, status: u8, reason: &str) -> ! {
        assert!(self.membership.supervisor.is_none(), "the job was aborted with status {status}: {reason}");
        let _ = std::io::Write::flush(&mut std::io::stdout());
        self.comm.engine().abort_job(status.into(), reason)
    }

    /// Leaves the job now, once all that this rank has sent is on its way. Its other communicators fail from then on.
    ///
    /// This otherwise happens by itself, and an error is then printed.
    ///
    /// MPI: `MPI_Finalize`.
    #[track_caller]
    pub fn finalize(self) -> Result<()> {
        self.membership.finalize(Call::here("finalize"))
    }

    /// The engine's form of `op`, for the data of `data`.
    #[inline(always)]
    pub(crate) fn reducer<S: Source + ?Sized>(
        &self,
        call: Call,
        op: impl Reduction<S::Element>,
        data: &S,
    ) -> Result<Reducer> {
        op.reducer(self, &data.region()?).map_err(|error| self.blame(call, error))
    }

    /// The engine's form of a rank.
    #[inline(always)]
    pub(crate) fn peer(&self, call: Call, role: &str, rank: usize) -> Result<u32> {
        self.member(self.peers, call, role, rank)
    }

    /// The same for a rank of one group of an intercommunicator.
    #[inline(always)]
    pub(crate) fn member(&self, group: Side, call: Call, role: &str, rank: usize) -> Result<u32> {
        group.rank_of(rank).ok_or_else(|| self.no_such_rank(group, call, role, rank))
    }

    #[cold]
    fn no_such_rank(&self, group: Side, call: Call, role: &str, rank: usize) -> Error {
        let whole = if group == Side::all(&self.comm) { "communicator" } else { "group" };
        let text = format!("{role} {rank} is out of range: the {whole} has ranks 0 to {}", group.len - 1);
        self.blame(call, Error::new(ErrorKind::InvalidRank, text))
    }

    #[cold]
    pub(crate) fn invalid(&self, call: Call, text: impl Into<String>) -> Error {
        self.blame(call, Error::new(ErrorKind::InvalidArgument, text))
    }

    /// The error, saying who met it and where.
    #[cold]
    pub(crate) fn blame(&self, call: Call, error: Error) -> Error {
        error.in_call(call, self.comm.engine().rank())
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Communicator").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
