//! Collectives among the neighbours of a topology.

use ringmesh_engine::Buffer;

use super::blocks::Blocks;
use super::launch;
use crate::abi::*;
use crate::comm;
use crate::errors::Result;
use crate::request::Form;
use crate::topology::neighbors;

/// `outgoing` is told how many blocks to make.
fn with_neighbors(
    comm: CommHandle,
    outgoing: impl FnOnce(usize) -> Result<Vec<Buffer>>,
    incoming: Blocks,
    form: Form,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let neighbors = neighbors(&comm)?;
    let (outgoing, incoming) = (outgoing(neighbors.destinations.len())?, incoming.list(neighbors.sources.len())?);
    launch(&comm, neighbors.exchange(&outgoing, &incoming), form)
}

/// The same block for all. A process without neighbours need not have one.
fn repeated(address: Address, count: i64, datatype: DatatypeHandle) -> impl FnOnce(usize) -> Result<Vec<Buffer>> {
    move |len| (0..len).map(|_| address.buffer(count, datatype)).collect()
}

pub fn neighbor_allgather(
    send: Address,
    send_count: i64,
    send_type: DatatypeHandle,
    receive: Address,
    count: i64,
    receive_type: DatatypeHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    with_neighbors(comm, repeated(send, send_count, send_type), Blocks::Even(receive, count, receive_type), form)
}

pub fn neighbor_allgatherv(
    send: Address,
    send_count: i64,
    send_type: DatatypeHandle,
    receive: Address,
    counts: Counts,
    at: Counts,
    receive_type: DatatypeHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    with_neighbors(comm, repeated(send, send_count, send_type), Blocks::Varied(receive, counts, at, receive_type), form)
}

pub fn neighbor_alltoall(
    send: Address,
    send_count: i64,
    send_type: DatatypeHandle,
    receive: Address,
    count: i64,
    receive_type: DatatypeHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let outgoing = |len| Blocks::Even(send, send_count, send_type).list(len);
    with_neighbors(comm, outgoing, Blocks::Even(receive, count, receive_type), form)
}

pub fn neighbor_alltoallv(
    send: Address,
    send_counts: Counts,
    send_at: Counts,
    send_type: DatatypeHandle,
    receive: Address,
    counts: Counts,
    at: Counts,
    receive_type: DatatypeHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let outgoing = |len| Blocks::Varied(send, send_counts, send_at, send_type).list(len);
    with_neighbors(comm, outgoing, Blocks::Varied(receive, counts, at, receive_type), form)
}

pub fn neighbor_alltoallw(
    send: Address,
    send_counts: Counts,
    send_at: Counts,
    send_types: Values<DatatypeKind>,
    receive: Address,
    counts: Counts,
    at: Counts,
    receive_types: Values<DatatypeKind>,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let outgoing = |len| Blocks::Typed(send, send_counts, send_at, send_types).list(len);
    with_neighbors(comm, outgoing, Blocks::Typed(receive, counts, at, receive_types), form)
}
