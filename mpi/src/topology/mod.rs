//! Process topologies. Ranks are never reordered.

pub mod cartesian;
pub mod dims;
pub mod distributed;
pub mod graph;

use std::sync::Arc;

use crate::abi::*;
use crate::comm::{self, Communicator};
use crate::errors::{Error, Result, ensure};

pub enum Topology {
    Cartesian(cartesian::Grid),
    Graph(graph::Graph),
    Distributed(distributed::Edges),
}

/// The blocks of a neighbourhood collective, in the order in which they travel: each with its index and its peer.
pub struct Neighbors {
    pub sources: Vec<(usize, Option<u32>)>,
    pub destinations: Vec<(usize, Option<u32>)>,
}

fn in_order(ranks: &[i32]) -> Vec<(usize, Option<u32>)> {
    ranks.iter().map(|&rank| u32::try_from(rank).ok()).enumerate().collect()
}

fn lacks(comm: &Communicator, kind: &str) -> Error {
    Error::new(ERR_TOPOLOGY, format!("communicator {} has no {kind}", comm.handle))
}

pub fn neighbors(comm: &Communicator) -> Result<Neighbors> {
    Ok(match comm.topology.as_deref().ok_or_else(|| lacks(comm, "topology"))? {
        Topology::Cartesian(grid) => {
            let destinations = in_order(&grid.neighbors(comm.rank));
            // What is sent downwards arrives from above. The order matters where both are the same process.
            let sources = (0..destinations.len()).map(|block| destinations[block ^ 1]).collect();
            Neighbors { sources, destinations }
        }
        Topology::Graph(graph) => {
            let both = in_order(graph.neighbors(comm.rank as usize));
            Neighbors { sources: both.clone(), destinations: both }
        }
        Topology::Distributed(edges) => {
            Neighbors { sources: in_order(&edges.incoming.ranks), destinations: in_order(&edges.outgoing.ranks) }
        }
    })
}

/// The rank that this process gets in a topology of `nodes` processes.
fn map(comm: &Communicator, nodes: usize) -> Result<i32> {
    comm.ensure_intra()?;
    let size = comm.local.len as usize;
    ensure(nodes <= size, ERR_ARG, || format!("the topology has {nodes} processes, the communicator only {size}"))?;
    Ok(if (comm.rank as usize) < nodes { comm.rank as i32 } else { UNDEFINED })
}

/// Hands out a communicator of some ranks of `comm`.
fn attach(comm: &Communicator, ranks: &[u32], topology: Topology, new: Out<CommHandle>) -> Result<()> {
    let with_topology = |engine| {
        let mut child = Communicator::new(engine);
        child.topology = Some(Arc::new(topology));
        child
    };
    comm.hand_out_child(comm.engine.subset(ranks).map(with_topology), new)
}

/// Hands out a communicator of the first `nodes` ranks of `comm`.
fn create(comm: &Communicator, nodes: usize, topology: Topology, new: Out<CommHandle>) -> Result<()> {
    map(comm, nodes)?;
    attach(comm, &(0..nodes as u32).collect::<Vec<_>>(), topology, new)
}

pub fn topo_test(comm: CommHandle, kind: Out<i32>) -> Result<()> {
    kind.set(match comm::get(comm)?.topology.as_deref() {
        Some(Topology::Cartesian(_)) => CART,
        Some(Topology::Graph(_)) => GRAPH,
        Some(Topology::Distributed(_)) => DIST_GRAPH,
        None => UNDEFINED,
    });
    Ok(())
}
