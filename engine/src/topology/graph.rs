//! Graphs of which each rank knows only its own edges.

use super::Neighbors;
use crate::Result;
use crate::caller::Caller;

/// The other end of an edge.
#[derive(Clone, Copy, Debug)]
pub struct End {
    /// `None` marks the edge of the domain, as in a grid.
    pub rank: Option<u32>,
    /// Kept for the program; nothing depends on it.
    pub weight: u32,
}

/// An edge between ranks of the communicator.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    /// Where it starts.
    pub from: u32,
    /// Where it ends.
    pub to: End,
}

/// The edges of one rank.
#[derive(Clone, Debug, Default)]
pub struct Adjacency {
    /// Those that end at it.
    pub incoming: Vec<End>,
    /// Those that start at it.
    pub outgoing: Vec<End>,
}

impl Adjacency {
    /// This rank's edges, among those that any rank names. A collective.
    pub fn distribute(caller: Caller, edges: impl IntoIterator<Item = Edge>) -> Result<Self> {
        const NOBODY: u32 = u32::MAX;
        // Both ends of an edge are told whether it is incoming there, its other end, and its weight.
        let mut notices = vec![Vec::new(); caller.comm.size() as usize];
        for Edge { from, to } in edges {
            notices[from as usize].push([0, to.rank.unwrap_or(NOBODY), to.weight]);
            if let Some(rank) = to.rank {
                notices[rank as usize].push([1, from, to.weight]);
            }
        }
        let mut own = Self::default();
        for [is_incoming, rank, weight] in caller.alltoall_lists(&notices)?.concat() {
            let ends = if is_incoming == 1 { &mut own.incoming } else { &mut own.outgoing };
            ends.push(End { rank: Some(rank).filter(|&rank| rank != NOBODY), weight });
        }
        Ok(own)
    }

    /// The ranks at their other ends.
    pub fn neighbors(&self) -> Neighbors {
        let ranks = |ends: &[End]| ends.iter().map(|end| end.rank).collect();
        Neighbors::of_graph(ranks(&self.incoming), ranks(&self.outgoing))
    }
}
