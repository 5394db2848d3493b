//! Graphs of which every process knows the whole.

use super::{Topology, create, lacks, map};
use crate::abi::*;
use crate::comm::{self, Communicator};
use crate::errors::{Result, ensure, index, natural};

pub struct Graph {
    /// For each node, where its edges end.
    ends: Vec<i32>,
    edges: Vec<i32>,
}

impl Graph {
    fn new(nodes: i32, ends: Array<i32>, edges: Array<i32>) -> Result<Graph> {
        let ends = ends.slice(natural(nodes, ERR_ARG, "nnodes")?)?.to_vec();
        let mut total = 0;
        for (node, &end) in ends.iter().enumerate() {
            ensure(end >= total, ERR_ARG, || format!("index[{node}] is {end}, but must be at least {total}"))?;
            total = end;
        }
        let edges = edges.slice(total as usize)?.to_vec();
        for &node in &edges {
            index(node, ends.len(), ERR_ARG, "an edge")?;
        }
        Ok(Graph { ends, edges })
    }

    pub(super) fn neighbors(&self, node: usize) -> &[i32] {
        let start = node.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.edges[start as usize..self.ends[node] as usize]
    }
}

fn graph_of(comm: &Communicator) -> Result<&Graph> {
    match comm.topology.as_deref() {
        Some(Topology::Graph(graph)) => Ok(graph),
        _ => Err(lacks(comm, "graph topology")),
    }
}

fn neighbors_of(comm: &Communicator, rank: i32) -> Result<&[i32]> {
    Ok(graph_of(comm)?.neighbors(comm.local.member(rank, ERR_RANK, "rank")? as usize))
}

pub fn graph_create(
    comm: CommHandle,
    nodes: i32,
    ends: Array<i32>,
    edges: Array<i32>,
    _reorder: i32,
    new: Out<CommHandle>,
) -> Result<()> {
    let (comm, graph) = (comm::get(comm)?, Graph::new(nodes, ends, edges)?);
    create(&comm, graph.ends.len(), Topology::Graph(graph), new)
}

pub fn graph_map(comm: CommHandle, nodes: i32, _ends: Array<i32>, _edges: Array<i32>, rank: Out<i32>) -> Result<()> {
    rank.set(map(&*comm::get(comm)?, natural(nodes, ERR_ARG, "nnodes")?)?);
    Ok(())
}

pub fn graphdims_get(comm: CommHandle, nodes: Out<i32>, edges: Out<i32>) -> Result<()> {
    let comm = comm::get(comm)?;
    let graph = graph_of(&comm)?;
    nodes.set(graph.ends.len() as i32);
    edges.set(graph.edges.len() as i32);
    Ok(())
}

pub fn graph_get(
    comm: CommHandle,
    max_ends: i32,
    max_edges: i32,
    ends: ArrayOut<i32>,
    edges: ArrayOut<i32>,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let graph = graph_of(&comm)?;
    ends.write(&graph.ends, natural(max_ends, ERR_ARG, "maxindex")?)?;
    edges.write(&graph.edges, natural(max_edges, ERR_ARG, "maxedges")?)
}

pub fn graph_neighbors_count(comm: CommHandle, rank: i32, count: Out<i32>) -> Result<()> {
    count.set(neighbors_of(&*comm::get(comm)?, rank)?.len() as i32);
    Ok(())
}

pub fn graph_neighbors(comm: CommHandle, rank: i32, room: i32, neighbors: ArrayOut<i32>) -> Result<()> {
    neighbors.write(neighbors_of(&*comm::get(comm)?, rank)?, natural(room, ERR_ARG, "maxneighbors")?)
}
