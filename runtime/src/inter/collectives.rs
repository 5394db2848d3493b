//! The collectives between two groups.

use std::ops::Range;

use ringmesh_engine::exchange::Transfers;
use ringmesh_engine::region::writable;
use ringmesh_engine::{Buffer, Call, Collective, Pattern, Reducer};

use crate::communicator::varying::Blocks;
use crate::nonblocking::Operation;
use crate::{Intercommunicator, Op, Reduction, Request, Result, Root, Sink, Source};

/// Makes the pattern of a root and its leaves.
type Direction = fn(u32, Range<u32>) -> Pattern;

/// Collectives, which all ranks of both groups call. A buffer of blocks has one for each remote rank.
/// The other ranks of the root's group use no buffer.
impl Intercommunicator {
    /// Copies the root's `data` into that of the ranks of the other group.
    ///
    /// MPI: `MPI_Bcast`.
    #[track_caller]
    pub fn broadcast(&self, data: &mut (impl Sink + ?Sized), root: Root) -> Result<()> {
        let call = Call::here("broadcast");
        // SAFETY: the collective has ended when the call returns.
        self.both.run(call, &self.broadcast_of(call, unsafe { writable(data) }?, root)?)
    }

    /// Hands each rank of the other group its block of the root's `input`.
    ///
    /// MPI: `MPI_Scatter`.
    #[track_caller]
    pub fn scatter<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        root: Root,
    ) -> Result<()> {
        self.both.run_on_blocks(Call::here("scatter"), input, output, |blocks| self.scatter_of(blocks, root))
    }

    /// Collects the `input` of each rank of the other group as a block of the root's `output`.
    ///
    /// MPI: `MPI_Gather`.
    #[track_caller]
    pub fn gather<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        root: Root,
    ) -> Result<()> {
        self.both.run_on_blocks(Call::here("gather"), input, output, |blocks| self.gather_of(blocks, root))
    }

    /// Combines the `input` of the ranks of the other group into the root's `output`. `op` cannot be [`Op::Average`].
    ///
    /// MPI: `MPI_Reduce`.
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
        self.both.run_on_blocks(call, input, output, |blocks| self.reduce_of(blocks, reducer, root))
    }

    /// Combines the `input` of the ranks of the other group into `output`. `op` cannot be [`Op::Average`].
    ///
    /// MPI: `MPI_Allreduce`.
    #[track_caller]
    pub fn allreduce<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        op: impl Reduction<I::Element>,
    ) -> Result<()> {
        let call = Call::here("allreduce");
        let reducer = self.reducer(call, op, input)?;
        self.both.run_on_blocks(call, input, output, |blocks| allreduce_of(blocks, reducer))
    }

    /// Collects the `input` of each rank of the other group as a block of `output`.
    ///
    /// MPI: `MPI_Allgather`.
    #[track_caller]
    pub fn allgather<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
    ) -> Result<()> {
        self.both.run_on_blocks(Call::here("allgather"), input, output, allgather_of)
    }

    /// Block `j` of rank `i`'s `input` becomes block `i` of the remote rank `j`'s `output`.
    ///
    /// MPI: `MPI_Alltoall`.
    #[track_caller]
    pub fn alltoall<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
    ) -> Result<()> {
        self.both.run_on_blocks(Call::here("alltoall"), input, output, alltoall_of)
    }
}

/// Nonblocking collectives. The request gives back the buffers.
impl Intercommunicator {
    /// Starts a [`broadcast`](Self::broadcast).
    ///
    /// MPI: `MPI_Ibcast`.
    #[track_caller]
    pub fn start_broadcast<B: Sink + Send>(&self, data: B, root: Root) -> Result<Request<B>> {
        let call = Call::here("start_broadcast");
        Request::start(&self.both, call, data, |data| {
            // SAFETY: the request keeps the buffer.
            self.broadcast_of(call, unsafe { writable(data) }?, root).map(Operation::Collective)
        })
    }

    /// Starts a [`scatter`](Self::scatter).
    ///
    /// MPI: `MPI_Iscatter`.
    #[track_caller]
    pub fn start_scatter<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        input: I,
        output: O,
        root: Root,
    ) -> Result<Request<(I, O)>> {
        self.both.start_on_blocks(Call::here("start_scatter"), input, output, |blocks| self.scatter_of(blocks, root))
    }

    /// Starts a [`gather`](Self::gather).
    ///
    /// MPI: `MPI_Igather`.
    #[track_caller]
    pub fn start_gather<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        input: I,
        output: O,
        root: Root,
    ) -> Result<Request<(I, O)>> {
        self.both.start_on_blocks(Call::here("start_gather"), input, output, |blocks| self.gather_of(blocks, root))
    }

    /// Starts a [`reduce`](Self::reduce).
    ///
    /// MPI: `MPI_Ireduce`.
    #[track_caller]
    pub fn start_reduce<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        input: I,
        output: O,
        op: impl Reduction<I::Element>,
        root: Root,
    ) -> Result<Request<(I, O)>> {
        let call = Call::here("start_reduce");
        let reducer = self.reducer(call, op, &input)?;
        self.both.start_on_blocks(call, input, output, |blocks| self.reduce_of(blocks, reducer, root))
    }

    /// Starts an [`allreduce`](Self::allreduce).
    ///
    /// MPI: `MPI_Iallreduce`.
    #[track_caller]
    pub fn start_allreduce<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        input: I,
        output: O,
        op: impl Reduction<I::Element>,
    ) -> Result<Request<(I, O)>> {
        let call = Call::here("start_allreduce");
        let reducer = self.reducer(call, op, &input)?;
        self.both.start_on_blocks(call, input, output, |blocks| allreduce_of(blocks, reducer))
    }

    /// Starts an [`allgather`](Self::allgather).
    ///
    /// MPI: `MPI_Iallgather`.
    #[track_caller]
    pub fn start_allgather<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        input: I,
        output: O,
    ) -> Result<Request<(I, O)>> {
        self.both.start_on_blocks(Call::here("start_allgather"), input, output, allgather_of)
    }

    /// Starts an [`alltoall`](Self::alltoall).
    ///
    /// MPI: `MPI_Ialltoall`.
    #[track_caller]
    pub fn start_alltoall<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        input: I,
        output: O,
    ) -> Result<Request<(I, O)>> {
        self.both.start_on_blocks(Call::here("start_alltoall"), input, output, alltoall_of)
    }
}

impl Intercommunicator {
    fn broadcast_of(&self, call: Call, data: Buffer, root: Root) -> Result<Collective> {
        self.rooted(call, root, Pattern::Broadcast, || Ok(self.both.peers().repeat(&data)), &data, None)
    }

    fn scatter_of(&self, blocks: Blocks, root: Root) -> Result<Collective> {
        let at_root = || blocks.evenly("input", &blocks.input);
        self.rooted(blocks.call, root, Pattern::Scatter, at_root, &blocks.output, None)
    }

    fn gather_of(&self, blocks: Blocks, root: Root) -> Result<Collective> {
        let at_root = || blocks.evenly("output", &blocks.output);
        self.rooted(blocks.call, root, Pattern::Gather, at_root, &blocks.input, None)
    }

    fn reduce_of(&self, blocks: Blocks, reducer: Reducer, root: Root) -> Result<Collective> {
        let at_root = || Ok(self.both.peers().repeat(&blocks.output));
        self.rooted(blocks.call, root, Pattern::Gather, at_root, &blocks.input, Some(reducer))
    }

    /// An exchange between the root and the ranks of the other group, in the direction of `pattern`.
    fn rooted(
        &self,
        call: Call,
        root: Root,
        pattern: Direction,
        at_root: impl FnOnce() -> Result<Transfers>,
        at_leaf: &Buffer,
        reducer: Option<Reducer>,
    ) -> Result<Collective> {
        let comm = self.both.comm();
        let (pattern, at_root, at_leaf) = match root {
            Root::Local(root) if self.both.member(self.local, call, "root", root)? == comm.rank() => {
                (pattern(comm.rank(), self.both.peers().ranks()), at_root()?, Transfers::new())
            }
            Root::Local(_) => return Ok(Collective::exchange(Transfers::new(), Transfers::new())),
            Root::Remote(root) => {
                let root = self.both.peer(call, "root", root)?;
                (pattern(root, self.local.ranks()), Transfers::new(), vec![(root, at_leaf.clone())])
            }
        };
        let (sends, receives) =
            if matches!(pattern, Pattern::Gather(..)) { (at_leaf, at_root) } else { (at_root, at_leaf) };
        Ok(Collective::Exchange { sends, receives, reducer }.following(pattern, comm.size()))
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

fn allreduce_of(Blocks { on, call, input, output, .. }: Blocks, reducer: Reducer) -> Result<Collective> {
    if input.len() != output.len() {
        let text = format!("the input has {} bytes, but the output {}", input.len(), output.len());
        return Err(on.invalid(call, text));
    }
    Ok(Collective::allreduce_remote(on.comm(), on.peers(), &input, &output, reducer))
}

fn allgather_of(blocks: Blocks) -> Result<Collective> {
    let (on, receives) = (blocks.on, blocks.evenly("output", &blocks.output)?);
    Ok(Collective::allgather_varying(on.comm(), on.peers(), Some(blocks.input), receives))
}

fn alltoall_of(blocks: Blocks) -> Result<Collective> {
    let (sends, receives) = (blocks.evenly("input", &blocks.input)?, blocks.evenly("output", &blocks.output)?);
    Ok(Collective::exchange(sends, receives).following(Pattern::AllToAll, blocks.on.comm().size()))
}
