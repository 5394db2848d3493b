//! Process topologies: grids, graphs, and the collectives among neighbours. Ranks are never reordered.

mod dims;
mod graph;
mod grid;

pub use dims::fill_dims;
pub use graph::{Adjacency, Edge, End};
pub use grid::{Axis, Grid};

use ringmesh_datatypes::Receivable;

use crate::caller::Caller;
use crate::{Buffer, Collective, Error, ErrorKind, Result};

/// The ranks with which one rank exchanges blocks. `None` is a neighbour beyond the edge, whose block is left alone.
#[derive(Clone, Debug)]
pub struct Neighbors {
    /// The sender of each incoming block.
    pub sources: Vec<Option<u32>>,
    /// The receiver of each outgoing block.
    pub destinations: Vec<Option<u32>>,
    /// The neighbours come in pairs, below and above on one axis.
    is_grid: bool,
}

impl Neighbors {
    /// In a graph. Several edges between two ranks pair up in their order.
    pub fn of_graph(sources: Vec<Option<u32>>, destinations: Vec<Option<u32>>) -> Self {
        Self { sources, destinations, is_grid: false }
    }

    /// In a grid: for each axis the neighbour below, then the one above.
    fn of_grid(pairs: Vec<Option<u32>>) -> Self {
        Self { sources: pairs.clone(), destinations: pairs, is_grid: true }
    }

    /// The index and the receiver of each block that is sent.
    #[inline]
    pub fn outgoing(&self) -> impl Iterator<Item = (usize, u32)> {
        self.destinations.iter().enumerate().filter_map(|(block, &to)| Some((block, to?)))
    }

    /// The index and the sender of each block that is received, in the order in which they arrive.
    #[inline]
    pub fn incoming(&self) -> impl Iterator<Item = (usize, u32)> {
        // What is sent downwards arrives from above. The order matters where both neighbours are one rank.
        let order = (0..self.sources.len()).map(|block| block ^ usize::from(self.is_grid));
        order.filter_map(|block| Some((block, self.sources[block]?)))
    }

    /// Pairs one block for each destination with its rank.
    pub fn sends<T: Clone>(&self, blocks: &[T]) -> Vec<(u32, T)> {
        self.outgoing().filter_map(|(block, to)| Some((to, blocks.get(block)?.clone()))).collect()
    }

    /// Pairs one block for each source with its rank.
    pub fn receives<T: Clone>(&self, blocks: &[T]) -> Vec<(u32, T)> {
        self.incoming().map(|(block, from)| (from, blocks[block].clone())).collect()
    }

    /// The collective that sends a block to each destination and receives one from each source.
    pub fn exchange(&self, outgoing: &[Buffer], incoming: &[Buffer]) -> Collective {
        Collective::exchange(self.sends(outgoing), self.receives(incoming))
    }

    /// Sends each destination its list, and returns the list from each source: an empty one from beyond the edge.
    pub fn exchange_lists<T: Receivable>(&self, caller: Caller, lists: &[&[T]]) -> Result<Vec<Vec<T>>> {
        let (places, sources): (Vec<_>, Vec<_>) = self.incoming().unzip();
        let mut incoming = vec![Vec::new(); self.sources.len()];
        for (place, list) in places.into_iter().zip(caller.exchange_lists(&self.sends(lists), &sources)?) {
            incoming[place] = list;
        }
        Ok(incoming)
    }

    /// Fails the communicator unless each edge is named by both its ends. A collective.
    pub fn check_symmetry(&self, caller: Caller) -> Result<()> {
        let count = |ranks: &[Option<u32>]| {
            let mut edges = vec![0_u32; caller.comm.size() as usize];
            ranks.iter().flatten().for_each(|&rank| edges[rank as usize] += 1);
            edges
        };
        let (mut theirs, ours) = (count(&self.destinations), count(&self.sources));
        caller.run_on(&mut theirs, |output| Collective::AllToAll { input: None, output })?;
        if let Some(rank) = (0..ours.len()).find(|&rank| theirs[rank] != ours[rank]) {
            let (own, theirs, ours) = (caller.comm.rank(), theirs[rank], ours[rank]);
            let text = format!("rank {rank} names {theirs} edges to rank {own}, but rank {own} names {ours} from it");
            return Err(caller.give_up(Error::new(ErrorKind::Mismatch, text)));
        }
        // No rank may go on with a graph that another has refused.
        caller.run(&Collective::Barrier)
    }
}
