//! Process topologies: grids, graphs, and the collectives among neighbours. Ranks are never reordered.

mod dims;
mod graph;
mod grid;

pub use dims::fill_dims;
pub use graph::{Adjacency, Edge, End};
pub use grid::{Axis, Grid};

use crate::{Buffer, Collective};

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

    /// Pairs one block for each destination with its rank.
    pub fn sends<T: Clone>(&self, blocks: &[T]) -> Vec<(u32, T)> {
        self.destinations.iter().zip(blocks).filter_map(|(&to, block)| Some((to?, block.clone()))).collect()
    }

    /// Pairs one block for each source with its rank, in the order in which they arrive.
    pub fn receives<T: Clone>(&self, blocks: &[T]) -> Vec<(u32, T)> {
        // What is sent downwards arrives from above. The order matters where both neighbours are one rank.
        let order = (0..self.sources.len()).map(|block| block ^ usize::from(self.is_grid));
        order.filter_map(|block| Some((self.sources[block]?, blocks[block].clone()))).collect()
    }

    /// The collective that sends a block to each destination and receives one from each source.
    pub fn exchange(&self, outgoing: &[Buffer], incoming: &[Buffer]) -> Collective {
        Collective::exchange(self.sends(outgoing), self.receives(incoming))
    }
}
