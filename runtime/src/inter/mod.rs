//! Intercommunicators: two groups of ranks that talk to each other.

mod collectives;

use std::fmt;
use std::time::Duration;

use ringmesh_engine::Call;
use ringmesh_engine::exchange::Side;
use ringmesh_engine::inter::{Bridge, Intercomm};

use crate::{Communicator, Error, Persistent, Receivable, Request, Result, Sendable, Sink, Source, Status};

/// Two groups of ranks, such as two coupled models. Every message goes from one group to the other.
///
/// A rank in a send, a receive or a [`Status`] is one of the remote group.
///
/// MPI: `MPI_Comm`.
///
/// ```
/// # ringmesh::testing::run(5, |world| {
/// let is_ocean = world.rank() < 2;
/// let model = world.split(is_ocean.into(), 0)?;
/// let coupling = model.intercommunicator(0, &world, if is_ocean { 2 } else { 0 }, 0)?;
/// let mut remote_ranks = 0;
/// coupling.allreduce(&1, &mut remote_ranks, ringmesh::Op::Sum)?;
/// assert_eq!(remote_ranks, if is_ocean { 3 } else { 2 });
/// # Ok(()) });
/// ```
#[derive(Clone)]
pub struct Intercommunicator {
    /// The communicator of both groups, which addresses the remote one.
    both: Communicator,
    local: Side,
}

/// The root of a collective on an [`Intercommunicator`]. Data moves between it and the group that it is not in.
///
/// MPI: `MPI_ROOT` and `MPI_PROC_NULL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank of the caller's own group.
    Local(usize),
    /// This rank of the other group.
    Remote(usize),
}

impl Communicator {
    /// An intercommunicator between the ranks of this communicator and those of another. A collective on both.
    ///
    /// Each group names one of its ranks as `leader`. Only the leaders use the other arguments: `bridge` holds them
    /// both, and `remote_leader` is the other's rank there. Calls that overlap on one bridge need different tags.
    ///
    /// MPI: `MPI_Intercomm_create`.
    #[track_caller]
    pub fn intercommunicator(
        &self,
        leader: usize,
        bridge: &Communicator,
        remote_leader: usize,
        tag: u32,
    ) -> Result<Intercommunicator> {
        let call = Call::here("intercommunicator");
        let leader = self.peer(call, "leader", leader)?;
        let remote_leader = bridge.peer(call, "remote leader", remote_leader);
        let bridge = remote_leader.and_then(|rank| Ok(Bridge::new(bridge.comm(), rank, bridge.tag(call, tag)?)));
        let created = Intercomm::create(self.caller(call), leader, bridge.clone().ok());
        match bridge {
            Err(error) if self.comm().rank() == leader => Err(error),
            _ => Ok(Intercommunicator::new(self, created?)),
        }
    }
}

impl Intercommunicator {
    /// `parent` is any communicator of this rank; its options are inherited.
    pub(crate) fn new(parent: &Communicator, Intercomm { comm, local, remote }: Intercomm) -> Self {
        Self { both: parent.child(comm).addressing(remote), local }
    }

    pub(crate) fn intercomm(&self) -> Intercomm {
        Intercomm { comm: self.both.comm().clone(), local: self.local, remote: self.both.peers() }
    }

    /// The communicator of both groups, which addresses the remote one.
    pub(crate) fn both(&self) -> &Communicator {
        &self.both
    }

    /// This rank's number in its own group.
    ///
    /// MPI: `MPI_Comm_rank`.
    pub fn rank(&self) -> usize {
        self.both.rank() - self.local.first as usize
    }

    /// How many ranks its own group has.
    ///
    /// MPI: `MPI_Comm_size`.
    pub fn size(&self) -> usize {
        self.local.len as usize
    }

    /// How many ranks the other group has.
    ///
    /// MPI: `MPI_Comm_remote_size`.
    pub fn remote_size(&self) -> usize {
        self.both.peers().len as usize
    }

    /// As [`Communicator::with_timeout`].
    #[must_use = "only the result has the timeout"]
    pub fn with_timeout(&self, timeout: impl Into<Option<Duration>>) -> Self {
        Self { both: self.both.with_timeout(timeout), local: self.local }
    }

    /// A new intercommunicator between the same groups. All ranks call it; none waits.
    ///
    /// MPI: `MPI_Comm_dup`.
    pub fn duplicate(&self) -> Self {
        Self { both: self.both.duplicate().addressing(self.both.peers()), local: self.local }
    }

    /// An intercommunicator between the ranks of both groups that give the same `color`, ordered by `key`.
    /// `None` if no remote rank gives it. A collective.
    ///
    /// MPI: `MPI_Comm_split`.
    #[track_caller]
    pub fn split(&self, color: u32, key: i32) -> Result<Option<Self>> {
        Ok(self.intercomm().split(Call::here("split"), Some(color), key)?.map(|part| Self::new(&self.both, part)))
    }

    /// One communicator of both groups, in which a group that says `high` comes second. A collective.
    ///
    /// MPI: `MPI_Intercomm_merge`.
    #[track_caller]
    pub fn merge(&self, high: bool) -> Result<Communicator> {
        Ok(self.both.child(self.intercomm().merge(self.both.caller(Call::here("merge")), high)?))
    }

    /// As [`merge`](Self::merge), but it needs no message, so no death can fail it on some ranks only. All ranks call
    /// it; none waits. Within one launched job, spawned ranks come after their parents.
    ///
    /// MPI: `MPI_Intercomm_merge`.
    pub fn unite(&self) -> Communicator {
        self.both.duplicate()
    }
}

/// Declares methods that are those of the same name of [`Communicator`].
macro_rules! delegate {
    ($(fn $name:ident $([$($generic:tt)*])? ($($argument:ident: $type:ty),* $(,)?) -> $result:ty;)*) => {$(
        #[doc = concat!("As [`Communicator::", stringify!($name), "`].")]
        #[track_caller]
        #[inline]
        pub fn $name$(<$($generic)*>)?(&self, $($argument: $type),*) -> $result {
            self.both().$name($($argument),*)
        }
    )*};
}

/// Calls that differ from those of a [`Communicator`] only in that their ranks are remote.
impl Intercommunicator {
    delegate! {
        fn send(data: &(impl Source + ?Sized), to: usize, tag: u32) -> Result<()>;
        fn send_synchronous(data: &(impl Source + ?Sized), to: usize, tag: u32) -> Result<()>;
        fn receive(
            into: &mut (impl Sink + ?Sized), from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>,
        ) -> Result<Status>;
        fn receive_vec[T: Receivable](
            from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>,
        ) -> Result<(Vec<T>, Status)>;
        fn receive_vec_async[T: Receivable](
            from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>,
        ) -> impl Future<Output = Result<(Vec<T>, Status)>> + Send + 'static;
        fn send_receive(
            data: &(impl Source + ?Sized), to: usize,
            into: &mut (impl Sink + ?Sized), from: impl Into<Option<usize>>, tag: u32,
        ) -> Result<Status>;
        fn probe(from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>) -> Result<Status>;
        fn try_probe(from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>) -> Result<Option<Status>>;
        fn start_send[B: Source + Send](data: B, to: usize, tag: u32) -> Result<Request<B>>;
        fn start_receive[B: Sink + Send](
            into: B, from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>,
        ) -> Result<Request<B>>;
        fn start_probe(from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>) -> Result<Request<()>>;
        fn persistent_send[T: Sendable](data: Vec<T>, to: usize, tag: u32) -> Result<Persistent<T>>;
        fn persistent_receive[T: Receivable](
            into: Vec<T>, from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>,
        ) -> Result<Persistent<T>>;
        fn allgather_varying[I: Source + ?Sized](
            input: &I, output: &mut (impl Sink<Element = I::Element> + ?Sized), counts: &[usize],
        ) -> Result<()>;
        fn alltoall_varying[I: Source + ?Sized](
            input: &I, input_counts: &[usize],
            output: &mut (impl Sink<Element = I::Element> + ?Sized), output_counts: &[usize],
        ) -> Result<()>;
        fn barrier() -> Result<()>;
        fn start_barrier() -> Result<Request<()>>;
        fn abort(reason: &str) -> ();
        fn error() -> Option<Error>;
    }

    #[cfg(feature = "serde")]
    delegate! {
        fn send_value(value: &(impl serde::Serialize + ?Sized), to: usize, tag: u32) -> Result<()>;
        fn receive_value[T: serde::de::DeserializeOwned](
            from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>,
        ) -> Result<(T, Status)>;
        fn start_send_value(value: &(impl serde::Serialize + ?Sized), to: usize, tag: u32) -> Result<Request<Vec<u8>>>;
        fn receive_value_async[T: serde::de::DeserializeOwned + 'static](
            from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>,
        ) -> impl Future<Output = Result<(T, Status)>> + Send + 'static;
    }
}

impl fmt::Debug for Intercommunicator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("Intercommunicator");
        fields
            .field("rank", &self.rank())
            .field("size", &self.size())
            .field("remote_size", &self.remote_size())
            .finish()
    }
}
