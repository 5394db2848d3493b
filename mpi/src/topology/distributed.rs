//! Graphs of which each process knows only its own edges.

use ringmesh_engine::Call;

use super::{Topology, create, lacks};
use crate::abi::*;
use crate::collective::internal::exchange_lists;
use crate::comm::{self, Communicator};
use crate::errors::{Result, natural};
use crate::info::Info;

/// The other ends of some edges. An edge without a weight has the weight 1.
#[derive(Default)]
pub struct Ends {
    pub ranks: Vec<i32>,
    weights: Vec<i32>,
}

impl Ends {
    fn read(comm: &Communicator, len: usize, ranks: Array<i32>, weights: Array<i32>) -> Result<Ends> {
        let ends = Ends {
            ranks: ranks.slice(len)?.to_vec(),
            weights: if weights.address() == UNWEIGHTED { vec![1; len] } else { weights.slice(len)?.to_vec() },
        };
        for (&rank, &weight) in ends.ranks.iter().zip(&ends.weights) {
            natural(weight, ERR_ARG, "a weight")?;
            // Programs mark the edge of a domain this way, as in a Cartesian topology.
            if rank != PROC_NULL {
                comm.local.member(rank, ERR_RANK, "a neighbour")?;
            }
        }
        Ok(ends)
    }

    fn write(&self, weighted: bool, room: usize, ranks: ArrayOut<i32>, weights: ArrayOut<i32>) -> Result<()> {
        ranks.write(&self.ranks, room)?;
        if weighted && weights.address() != UNWEIGHTED { weights.write(&self.weights, room) } else { Ok(()) }
    }
}

#[derive(Default)]
pub struct Edges {
    pub incoming: Ends,
    pub outgoing: Ends,
    weighted: bool,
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
    let edges = Edges {
        incoming: Ends::read(&comm, natural(indegree, ERR_ARG, "indegree")?, sources, source_weights)?,
        outgoing: Ends::read(&comm, natural(outdegree, ERR_ARG, "outdegree")?, destinations, destination_weights)?,
        weighted: source_weights.address() != UNWEIGHTED || destination_weights.address() != UNWEIGHTED,
    };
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
        comm.local.member(source, ERR_RANK, "a source")?;
        starts.extend(std::iter::repeat_n(source, natural(degree, ERR_ARG, "a degree")?));
    }
    let ends = Ends::read(&comm, starts.len(), destinations, weights)?;

    // Both ends of an edge hear of it: whether it is incoming there, its other end, and its weight.
    let mut news = vec![Vec::new(); comm.local.len as usize];
    for ((&source, &destination), &weight) in starts.iter().zip(&ends.ranks).zip(&ends.weights) {
        news[source as usize].push([0, destination, weight]);
        if destination != PROC_NULL {
            news[destination as usize].push([1, source, weight]);
        }
    }
    let mut edges = Edges { weighted: weights.address() != UNWEIGHTED, ..Edges::default() };
    for [incoming, rank, weight] in exchange_lists(&comm.engine, &news, call)?.concat() {
        let ends = if incoming == 1 { &mut edges.incoming } else { &mut edges.outgoing };
        ends.ranks.push(rank);
        ends.weights.push(weight);
    }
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
    indegree.set(edges.incoming.ranks.len() as i32);
    outdegree.set(edges.outgoing.ranks.len() as i32);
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
    let Edges { incoming, outgoing, weighted } = edges_of(&comm)?;
    incoming.write(*weighted, natural(max_in, ERR_ARG, "maxindegree")?, sources, source_weights)?;
    outgoing.write(*weighted, natural(max_out, ERR_ARG, "maxoutdegree")?, destinations, destination_weights)
}
