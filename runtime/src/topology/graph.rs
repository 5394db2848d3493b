//! Graphs of ranks, and the collectives among neighbours.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use ringmesh_engine::topology::{Adjacency, Edge, End, Neighbors};
use ringmesh_engine::{Call, Collective};

use crate::communicator::varying::Blocks;
use crate::nonblocking::Operation;
use crate::{Communicator, Persistent, Receivable, Request, Result, Sink, Source};

/// A [`Communicator`] on which each rank has *sources* that send to it and *destinations* that it sends to.
///
/// In a neighbour collective, which all ranks call, a buffer of blocks has one for each source or destination, in their
/// order. Several edges between two ranks pair up in their order.
///
/// ```
/// # ringmesh::testing::run(3, |world| {
/// let (previous, next) = ((world.rank() + 2) % 3, (world.rank() + 1) % 3);
/// let ring = world.graph(&[previous], &[next])?;
/// assert_eq!(ring.neighbor_alltoall_vec(&[vec![world.rank(); 2]])?, [[previous; 2]]);
/// # Ok(()) });
/// ```
#[derive(Clone)]
pub struct GraphCommunicator {
    communicator: Communicator,
    neighbors: Arc<Neighbors>,
}

impl Communicator {
    /// A graph in which this rank has these neighbours. A collective, which fails unless both ends name each edge.
    ///
    /// MPI: `MPI_Dist_graph_create_adjacent`.
    #[track_caller]
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<GraphCommunicator> {
        let call = Call::here("graph");
        let ranks = |role, ranks: &[usize]| -> Result<Vec<_>> {
            ranks.iter().map(|&rank| self.peer(call, role, rank).map(Some)).collect()
        };
        let neighbors = Neighbors::of_graph(ranks("source", sources)?, ranks("destination", destinations)?);
        neighbors.check_symmetry(self.caller(call))?;
        Ok(GraphCommunicator::new(self.duplicate(), neighbors))
    }

    /// A graph of the `(from, to)` edges that any rank names. A collective.
    ///
    /// MPI: `MPI_Dist_graph_create`.
    #[track_caller]
    pub fn graph_of_edges(&self, edges: &[(usize, usize)]) -> Result<GraphCommunicator> {
        let call = Call::here("graph_of_edges");
        let edge = |&(from, to): &(usize, usize)| {
            let to = End { rank: Some(self.peer(call, "destination", to)?), weight: 1 };
            Ok(Edge { from: self.peer(call, "source", from)?, to })
        };
        let own = Adjacency::distribute(self.caller(call), edges.iter().map(edge).collect::<Result<Vec<_>>>()?)?;
        Ok(GraphCommunicator::new(self.duplicate(), own.neighbors()))
    }
}

impl GraphCommunicator {
    pub(super) fn new(communicator: Communicator, neighbors: Neighbors) -> Self {
        Self { communicator, neighbors: Arc::new(neighbors) }
    }

    /// As [`Communicator::with_timeout`].
    #[must_use = "only the result has the timeout"]
    pub fn with_timeout(&self, timeout: impl Into<Option<Duration>>) -> Self {
        Self { communicator: self.communicator.with_timeout(timeout), neighbors: self.neighbors.clone() }
    }

    /// The sender of each incoming block. Only a grid has `None`: beyond its edge, where the block is left alone.
    ///
    /// MPI: `MPI_Dist_graph_neighbors`.
    pub fn sources(&self) -> Vec<Option<usize>> {
        self.neighbors.sources.iter().map(|rank| rank.map(|rank| rank as usize)).collect()
    }

    /// The receiver of each outgoing block. Only a grid has `None`: beyond its edge, where the block is not sent.
    ///
    /// MPI: `MPI_Dist_graph_neighbors`.
    pub fn destinations(&self) -> Vec<Option<usize>> {
        self.neighbors.destinations.iter().map(|rank| rank.map(|rank| rank as usize)).collect()
    }

    /// Sends `input` to every destination, and receives a block of `output` from each source.
    ///
    /// MPI: `MPI_Neighbor_allgather`.
    #[track_caller]
    pub fn neighbor_allgather<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
    ) -> Result<()> {
        self.run_on_blocks(Call::here("neighbor_allgather"), input, output, |blocks| self.allgather_of(blocks))
    }

    /// Sends each destination its block of `input`, and receives a block of `output` from each source.
    ///
    /// MPI: `MPI_Neighbor_alltoall`.
    #[track_caller]
    pub fn neighbor_alltoall<I: Source + ?Sized>(
        &self,
        input: &I,
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
    ) -> Result<()> {
        self.run_on_blocks(Call::here("neighbor_alltoall"), input, output, |blocks| self.alltoall_of(blocks))
    }

    /// As [`neighbor_alltoall`](Self::neighbor_alltoall), with a count for each destination and each source.
    ///
    /// MPI: `MPI_Neighbor_alltoallv`.
    #[track_caller]
    pub fn neighbor_alltoall_varying<I: Source + ?Sized>(
        &self,
        input: &I,
        input_counts: &[usize],
        output: &mut (impl Sink<Element = I::Element> + ?Sized),
        output_counts: &[usize],
    ) -> Result<()> {
        self.run_on_blocks(Call::here("neighbor_alltoall_varying"), input, output, |blocks| {
            let outgoing = blocks.cut("input", &blocks.input, input_counts, self.neighbors.destinations.len())?;
            let incoming = blocks.cut("output", &blocks.output, output_counts, self.neighbors.sources.len())?;
            Ok(self.neighbors.exchange(&outgoing, &incoming))
        })
    }

    /// Sends `list` to every destination, and returns the list from each source.
    ///
    /// MPI: `MPI_Neighbor_allgatherv`.
    #[track_caller]
    pub fn neighbor_allgather_vec<T: Receivable>(&self, list: &[T]) -> Result<Vec<Vec<T>>> {
        let lists = vec![list; self.neighbors.destinations.len()];
        self.neighbors.exchange_lists(self.caller(Call::here("neighbor_allgather_vec")), &lists)
    }

    /// Sends each destination its list, and returns the list from each source.
    ///
    /// MPI: `MPI_Neighbor_alltoallv`.
    #[track_caller]
    pub fn neighbor_alltoall_vec<T: Receivable>(&self, lists: &[impl AsRef<[T]>]) -> Result<Vec<Vec<T>>> {
        let (call, destinations) = (Call::here("neighbor_alltoall_vec"), self.neighbors.destinations.len());
        if lists.len() != destinations {
            return Err(self.invalid(call, format!("there are {} lists for {destinations} destinations", lists.len())));
        }
        self.neighbors.exchange_lists(self.caller(call), &Vec::from_iter(lists.iter().map(AsRef::as_ref)))
    }

    /// Starts [`neighbor_allgather`](Self::neighbor_allgather). The request gives back the input and the output.
    ///
    /// MPI: `MPI_Ineighbor_allgather`.
    #[track_caller]
    pub fn start_neighbor_allgather<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        input: I,
        output: O,
    ) -> Result<Request<(I, O)>> {
        self.start_on_blocks(Call::here("start_neighbor_allgather"), input, output, |blocks| self.allgather_of(blocks))
    }

    /// [`neighbor_allgather`](Self::neighbor_allgather), to be started many times.
    ///
    /// MPI: `MPI_Neighbor_allgather_init`.
    #[track_caller]
    pub fn persistent_neighbor_allgather<T: Receivable>(&self, input: Vec<T>, output: Vec<T>) -> Result<Persistent<T>> {
        self.persistent(Call::here("persistent_neighbor_allgather"), input, output, Self::allgather_of)
    }

    /// Starts [`neighbor_alltoall`](Self::neighbor_alltoall). The request gives back the input and the output.
    ///
    /// MPI: `MPI_Ineighbor_alltoall`.
    #[track_caller]
    pub fn start_neighbor_alltoall<I: Source + Send, O: Sink<Element = I::Element> + Send>(
        &self,
        input: I,
        output: O,
    ) -> Result<Request<(I, O)>> {
        self.start_on_blocks(Call::here("start_neighbor_alltoall"), input, output, |blocks| self.alltoall_of(blocks))
    }

    /// [`neighbor_alltoall`](Self::neighbor_alltoall), to be started many times.
    ///
    /// MPI: `MPI_Neighbor_alltoall_init`.
    #[track_caller]
    pub fn persistent_neighbor_alltoall<T: Receivable>(&self, input: Vec<T>, output: Vec<T>) -> Result<Persistent<T>> {
        self.persistent(Call::here("persistent_neighbor_alltoall"), input, output, Self::alltoall_of)
    }

    fn persistent<T: Receivable>(
        &self,
        call: Call,
        input: Vec<T>,
        output: Vec<T>,
        collective: fn(&Self, Blocks) -> Result<Collective>,
    ) -> Result<Persistent<T>> {
        Persistent::new(self, call, (input, Some(output)), |(input, output)| {
            // SAFETY: the operation keeps the buffers.
            let blocks = unsafe { Blocks::new(self, call, input, output.get_or_insert_default()) }?;
            collective(self, blocks).map(Operation::Collective)
        })
    }

    fn allgather_of(&self, blocks: Blocks) -> Result<Collective> {
        let incoming = blocks.cut_evenly("output", &blocks.output, self.neighbors.sources.len())?;
        Ok(self.neighbors.exchange(&vec![blocks.input; self.neighbors.destinations.len()], &incoming))
    }

    fn alltoall_of(&self, blocks: Blocks) -> Result<Collective> {
        let outgoing = blocks.cut_evenly("input", &blocks.input, self.neighbors.destinations.len())?;
        let incoming = blocks.cut_evenly("output", &blocks.output, self.neighbors.sources.len())?;
        Ok(self.neighbors.exchange(&outgoing, &incoming))
    }
}

impl Deref for GraphCommunicator {
    type Target = Communicator;

    fn deref(&self) -> &Communicator {
        &self.communicator
    }
}

impl fmt::Debug for GraphCommunicator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("GraphCommunicator");
        fields.field("communicator", &self.communicator).field("sources", &self.sources());
        fields.field("destinations", &self.destinations()).finish()
    }
}
