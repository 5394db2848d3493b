//! Collectives among the neighbours of a topology.

use ringmesh_engine::Collective;

use super::blocks::Blocks;
use super::launch;
use crate::abi::*;
use crate::comm;
use crate::errors::Result;
use crate::request::Form;
use crate::topology::neighbors;

fn with_neighbors(comm: CommHandle, outgoing: Blocks, incoming: Blocks, form: Form) -> Result<()> {
    let comm = comm::get(comm)?;
    let neighbors = neighbors(&comm)?;
    let sends = outgoing.assign(neighbors.outgoing(), neighbors.destinations.len())?;
    launch(&comm, Collective::exchange(sends, incoming.assign(neighbors.incoming(), neighbors.sources.len())?), form)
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
    with_neighbors(comm, Blocks::Same(send, send_count, send_type), Blocks::Even(receive, count, receive_type), form)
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
    with_neighbors(
        comm,
        Blocks::Same(send, send_count, send_type),
        Blocks::Varied(receive, counts, at, receive_type),
        form,
    )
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
    let outgoing = Blocks::Even(send, send_count, send_type);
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
    let outgoing = Blocks::Varied(send, send_counts, send_at, send_type);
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
    let outgoing = Blocks::Typed(send, send_counts, send_at, send_types);
    with_neighbors(comm, outgoing, Blocks::Typed(receive, counts, at, receive_types), form)
}
