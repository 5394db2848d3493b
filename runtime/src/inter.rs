//! Intercommunicators: two groups of ranks that talk to each other.

use std::fmt;
use std::time::Duration;

use ringmesh_engine::exchange::{Side, Transfers};
use ringmesh_engine::inter::{Bridge, Intercomm};
use ringmesh_engine::region::writable;
use ringmesh_engine::{Buffer, Call, Collective, Reducer};

use crate::{
    Communicator, Error, Op, Persistent, Receivable, Reduction, Request, Result, Sendable, Sink, Source, Status,
};

/// Two groups of ranks, such as two coupled models. Every message goes from one group to the other.
///
/// A rank in a send, a receive or a [`Status`] is one of the remote group.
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
    pub fn rank(&self) -> usize {
        self.both.rank() - self.local.first as usize
    }

    /// How many ranks its own group has.
    pub fn size(&self) -> usize {
        self.local.len as usize
    }

    /// How many ranks the other group has.
    pub fn remote_size(&self) -> usize {
        self.both.peers().len as usize
    }

    /// As [`Communicator::with_timeout`].
    #[must_use = "only the result has the timeout"]
    pub fn with_timeout(&self, timeout: impl Into<Option<Duration>>) -> Self {
        Self { both: self.both.with_timeout(timeout), local: self.local }
    }

    /// A new intercommunicator between the same groups. All ranks call it; none waits.
    pub fn duplicate(&self) -> Self {
        Self { both: self.both.duplicate().addressing(self.both.peers()), local: self.local }
    }

    /// An intercommunicator between the ranks of both groups that give the same `color`, ordered by `key`.
    /// `None` if no remote rank gives it. A collective.
    #[track_caller]
    pub fn split(&self, color: u32, key: i32) -> Result<Option<Self>> {
        Ok(self.intercomm().split(Call::here("split"), Some(color), key)?.map(|part| Self::new(&self.both, part)))
    }

    /// One communicator of both groups, in which a group that says `high` comes second. A collective.
    #[track_caller]
    pub fn merge(&self, high: bool) -> Result<Communicator> {
        Ok(self.both.child(self.intercomm().merge(self.both.caller(Call::here("merge")), high)?))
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

/// Collectives, which all ranks of both groups call. A buffer of blocks has one for each remote rank.
/// The other ranks of the root's group use no buffer.
impl Intercommunicator {
    /// Copies the root's `data` into that of the ranks of the other group.
    #[track_caller]
    pub fn broadcast(&self, data: &mut (impl Sink + ?Sized), root: Root) -> Result<()> {
        let call = Call::here("broadcast");
        // SAFETY: the collective has ended when the call returns.
        let data = unsafe { writable(data) }?;
        let (at_root, at_leaf) = self.rooted(call, root, || Ok(self.both.peers().repeat(&data)), &data)?;
        self.both.run(call, &Collective::exchange(at_root, at_leaf))
    }

    /// Hands each rank of the other group its block of the root's `input`.
    #[track_caller]
    pub fn scatter<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        root: Root,
    ) -> Result<()> {
        self.both.run_on_blocks(Call::here("scatter"), input, output, |blocks| {
            let (at_root, at_leaf) =
                self.rooted(blocks.call, root, || blocks.evenly("input", &blocks.input), &blocks.output)?;
            Ok(Collective::exchange(at_root, at_leaf))
        })
    }

    /// Collects the `input` of each rank of the other group as a block of the root's `output`.
    #[track_caller]
    pub fn gather<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        root: Root,
    ) -> Result<()> {
        self.both.run_on_blocks(Call::here("gather"), input, output, |blocks| {
            let (at_root, at_leaf) =
                self.rooted(blocks.call, root, || blocks.evenly("output", &blocks.output), &blocks.input)?;
            Ok(Collective::exchange(at_leaf, at_root))
        })
    }

    /// Combines the `input` of the ranks of the other group into the root's `output`. `op` cannot be [`Op::Average`].
    #[track_caller]
    pub fn reduce<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        op: impl Reduction<I::Element>,
        root: Root,
    ) -> Result<()> {
        let call = Call::here("reduce");
        let reducer = self.reducer(call, op, input)?;
        self.both.run_on_blocks(call, input, output, |blocks| {
            let (receives, sends) =
                self.rooted(call, root, || Ok(self.both.peers().repeat(&blocks.output)), &blocks.input)?;
            Ok(Collective::Exchange { sends, receives, reducer: Some(reducer) })
        })
    }

    /// Combines the `input` of the ranks of the other group into `output`. `op` cannot be [`Op::Average`].
    #[track_caller]
    pub fn allreduce<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        op: impl Reduction<I::Element>,
    ) -> Result<()> {
        let (call, remote) = (Call::here("allreduce"), self.both.peers());
        let reducer = self.reducer(call, op, input)?;
        self.both.copy(call, input, output, |input, output| {
            Collective::reduce_from(remote, remote.repeat(&input), &output, reducer)
        })
    }

    /// Collects the `input` of each rank of the other group as a block of `output`.
    #[track_caller]
    pub fn allgather<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
    ) -> Result<()> {
        self.both.run_on_blocks(Call::here("allgather"), input, output, |blocks| {
            let received = blocks.cut_evenly("output", &blocks.output, self.remote_size())?;
            Ok(Collective::allgather_varying(
                self.both.comm(),
                self.both.peers(),
                Some(blocks.input),
                self.both.peers().assign(received),
            ))
        })
    }

    /// Block `j` of rank `i`'s `input` becomes block `i` of the remote rank `j`'s `output`.
    #[track_caller]
    pub fn alltoall<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
    ) -> Result<()> {
        self.both.run_on_blocks(Call::here("alltoall"), input, output, |blocks| {
            Ok(Collective::exchange(blocks.evenly("input", &blocks.input)?, blocks.evenly("output", &blocks.output)?))
        })
    }

    /// The root's transfers with the other group, and a remote rank's with the root. A rank has at most one of the two.
    fn rooted(
        &self,
        call: Call,
        root: Root,
        at_root: impl FnOnce() -> Result<Transfers>,
        at_leaf: &Buffer,
    ) -> Result<(Transfers, Transfers)> {
        Ok(match root {
            Root::Local(root) if self.both.member(self.local, call, "root", root)? == self.both.comm().rank() => {
                (at_root()?, Transfers::new())
            }
            Root::Local(_) => Default::default(),
            Root::Remote(root) => {
                (Transfers::new(), [(self.both.peer(call, "root", root)?, at_leaf.clone())].into_iter().collect())
            }
        })
    }

    fn reducer<I: Source + ?Sized>(&self, call: Call, op: impl Reduction<I::Element>, input: &I) -> Result<Reducer> {
        match self.both.reducer(call, op, input)? {
            Reducer::Builtin(kernel) if kernel.op() == Op::Average.builtin() => {
                Err(self.both.invalid(call, "an intercommunicator cannot average: use Op::Sum, and divide"))
            }
            reducer => Ok(reducer),
        }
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
