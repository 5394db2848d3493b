//! Graphs of which each process knows only its own edges.

use ringmesh_engine::Call;
use ringmesh_engine::caller::Caller;
use ringmesh_engine::topology::{Adjacency, Edge, End};

use super::{Topology, create, lacks, rank_or_null};
use crate::abi::*;
use crate::comm::{self, Communicator};
use crate::errors::{Result, natural};
use crate::info::Info;

pub struct Edges {
    pub own: Adjacency,
    weighted: bool,
}

/// An edge without a weight has the weight 1.
fn read_ends(comm: &Communicator, len: usize, ranks: Array<i32>, weights: Array<i32>) -> Result<Vec<End>> {
    let weights = if weights.address() == UNWEIGHTED { vec![1; len] } else { weights.slice(len)?.to_vec() };
    let end = |(&rank, weight): (&i32, i32)| {
        let weight = natural(weight, ERR_ARG, "a weight")? as u32;
        // Programs mark the edge of a domain this way, as in a Cartesian topology.
        let rank = (rank != PROC_NULL).then(|| comm.local.member(rank, ERR_RANK, "a neighbour")).transpose()?;
        Ok(End { rank, weight })
    };
    ranks.slice(len)?.iter().zip(weights).map(end).collect()
}

fn write_ends(ends: &[End], weighted: bool, room: usize, ranks: ArrayOut<i32>, weights: ArrayOut<i32>) -> Result<()> {
    ranks.write(&Vec::from_iter(ends.iter().map(|end| rank_or_null(end.rank))), room)?;
    if weighted && weights.address() != UNWEIGHTED {
        weights.write(&Vec::from_iter(ends.iter().map(|end| end.weight as i32)), room)?;
    }
    Ok(())
}

fn edges_of(comm: &Communicator) -> Result<&Edges> {
    match comm.topology.as_deref() {
        Some(Topology::Distributed(edges)) => Ok(edges),
        _ => Err(lacks(comm, "distributed graph topology")),
    }
}

pub fn dist_graph_create_adjacent(
    comm: CommHandle,
    indegree: i32,
    sources: Array<i32>,
    source_weights: Array<i32>,
    outdegree: i32,
    destinations: Array<i32>,
    destination_weights: Array<i32>,
    info: InfoHandle,
    _reorder: i32,
    new: Out<CommHandle>,
) -> Result<()> {
    let comm = comm::get(comm)?;
    Info::hints(info)?;
    let own = Adjacency {
        incoming: read_ends(&comm, natural(indegree, ERR_ARG, "indegree")?, sources, source_weights)?,
        outgoing: read_ends(&comm, natural(outdegree, ERR_ARG, "outdegree")?, destinations, destination_weights)?,
    };
    let edges =
        Edges { own, weighted: source_weights.address() != UNWEIGHTED || destination_weights.address() != UNWEIGHTED };
    create(&comm, comm.local.len as usize, Topology::Distributed(edges), new)
}

pub fn dist_graph_create(
    comm: CommHandle,
    n: i32,
    sources: Array<i32>,
    degrees: Array<i32>,
    destinations: Array<i32>,
    weights: Array<i32>,
    info: InfoHandle,
    _reorder: i32,
    new: Out<CommHandle>,
    call: Call,
) -> Result<()> {
    let (comm, n) = (comm::get(comm)?, natural(n, ERR_ARG, "n")?);
    comm.ensure_intra()?;
    Info::hints(info)?;
    let mut starts = Vec::new();
    for (&source, &degree) in sources.slice(n)?.iter().zip(degrees.slice(n)?) {
        let source = comm.local.member(source, ERR_RANK, "a source")?;
        starts.extend(std::iter::repeat_n(source, natural(degree, ERR_ARG, "a degree")?));
    }
    let ends = read_ends(&comm, starts.len(), destinations, weights)?;
    let named = starts.into_iter().zip(ends).map(|(from, to)| Edge { from, to });
    let own = Adjacency::distribute(Caller::new(&comm.engine, call), named)?;
    let edges = Edges { own, weighted: weights.address() != UNWEIGHTED };
    create(&comm, comm.local.len as usize, Topology::Distributed(edges), new)
}

pub fn dist_graph_neighbors_count(
    comm: CommHandle,
    indegree: Out<i32>,
    outdegree: Out<i32>,
    weighted: Out<i32>,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let edges = edges_of(&comm)?;
    indegree.set(edges.own.incoming.len() as i32);
    outdegree.set(edges.own.outgoing.len() as i32);
    weighted.set(edges.weighted.into());
    Ok(())
}

pub fn dist_graph_neighbors(
    comm: CommHandle,
    max_in: i32,
    sources: ArrayOut<i32>,
    source_weights: ArrayOut<i32>,
    max_out: i32,
    destinations: ArrayOut<i32>,
    destination_weights: ArrayOut<i32>,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let Edges { own, weighted } = edges_of(&comm)?;
    write_ends(&own.incoming, *weighted, natural(max_in, ERR_ARG, "maxindegree")?, sources, source_weights)?;
    write_ends(&own.outgoing, *weighted, natural(max_out, ERR_ARG, "maxoutdegree")?, destinations, destination_weights)
}
