//! Process topologies. Ranks are never reordered.

pub mod cartesian;
pub mod dims;
pub mod distributed;
pub mod graph;

use std::sync::Arc;

use ringmesh_engine::topology::{Grid, Neighbors};

use crate::abi::*;
use crate::comm::{self, Communicator};
use crate::errors::{Error, Result, ensure};

pub enum Topology {
    Cartesian(Grid),
    Graph(graph::Graph),
    Distributed(distributed::Edges),
}

/// C's form of a neighbour.
fn rank_or_null(rank: Option<u32>) -> i32 {
    rank.map_or(PROC_NULL, |rank| rank as i32)
}

fn lacks(comm: &Communicator, kind: &str) -> Error {
    Error::new(ERR_TOPOLOGY, format!("communicator {} has no {kind}", comm.handle))
}

pub fn neighbors(comm: &Communicator) -> Result<&Neighbors> {
    match comm.neighbors.get() {
        Some(known) => Ok(known),
        None => find_neighbors(comm).map(|found| comm.neighbors.get_or_init(|| found)),
    }
}

fn find_neighbors(comm: &Communicator) -> Result<Neighbors> {
    Ok(match comm.topology.as_deref().ok_or_else(|| lacks(comm, "topology"))? {
        Topology::Cartesian(grid) => grid.neighbors(comm.rank),
        Topology::Graph(graph) => {
            let both = Vec::from_iter(graph.neighbors(comm.rank as usize).iter().map(|&rank| Some(rank as u32)));
            Neighbors::of_graph(both.clone(), both)
        }
        Topology::Distributed(edges) => edges.own.neighbors(),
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
