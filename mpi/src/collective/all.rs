//! The collectives in which every process has the same part: barrier, allgather and all-to-all.

use ringmesh_engine::exchange::without;
use ringmesh_engine::{Collective, Pattern};

use super::blocks::Blocks;
use super::staged::Staged;
use super::{in_place, launch, per_peer, unless_in_place};
use crate::abi::*;
use crate::comm::{self, Communicator};
use crate::errors::Result;
use crate::objects::Ref;
use crate::request::Form;

pub fn barrier(comm: CommHandle, form: Form) -> Result<()> {
    launch(&comm::get(comm)?, Collective::Barrier, form)
}

fn gather_blocks(comm: &Communicator, own: (Address, i64, DatatypeHandle), all: Blocks) -> Result<Collective> {
    let (blocks, own) = (per_peer(comm, all)?, unless_in_place(comm, own.0, own.1, own.2)?);
    Ok(Collective::allgather_varying(&comm.engine, *comm.peers, own, blocks))
}

pub fn allgather(
    send: Address,
    send_count: i64,
    send_type: DatatypeHandle,
    receive: Address,
    receive_count: i64,
    receive_type: DatatypeHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let collective = if comm.is_inter() {
        gather_blocks(&comm, (send, send_count, send_type), Blocks::Even(receive, receive_count, receive_type))?
    } else {
        Collective::Allgather {
            input: unless_in_place(&comm, send, send_count, send_type)?,
            output: receive.blocks(receive_count, receive_type, comm.peers.len)?,
        }
    };
    launch(&comm, collective, form)
}

pub fn allgatherv(
    send: Address,
    send_count: i64,
    send_type: DatatypeHandle,
    receive: Address,
    counts: Counts,
    displacements: Counts,
    receive_type: DatatypeHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (comm, all) = (comm::get(comm)?, Blocks::Varied(receive, counts, displacements, receive_type));
    launch(&comm, gather_blocks(&comm, (send, send_count, send_type), all)?, form)
}

fn swap_blocks(comm: &Ref<Communicator>, outgoing: Blocks, incoming: Blocks, form: Form) -> Result<()> {
    let all_to_all =
        |sends, receives| Collective::exchange(sends, receives).following(Pattern::AllToAll, comm.engine.size());
    let receives = per_peer(comm, incoming)?;
    if !in_place(comm, outgoing.address()) {
        return launch(comm, all_to_all(per_peer(comm, outgoing)?, receives), form);
    }
    // Each block is sent from a copy, because its replacement may arrive before it has left.
    let receives = without(comm.rank, receives);
    let total = receives.iter().fold(0_usize, |total, (_, block)| total.saturating_add(block.len()));
    let staged = Staged::with_memory(total, |memory| {
        let (mut sends, mut before, mut start) = (Vec::new(), Vec::new(), 0);
        for (peer, block) in &receives {
            let copy = memory.slice(start, block.len());
            start += block.len();
            before.push((copy.clone(), block.clone()));
            sends.push((*peer, copy));
        }
        let mut staged = Staged::new(all_to_all(sends, receives));
        staged.before = before;
        staged
    });
    staged?.launch(comm, form)
}

pub fn alltoall(
    send: Address,
    send_count: i64,
    send_type: DatatypeHandle,
    receive: Address,
    receive_count: i64,
    receive_type: DatatypeHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = comm::get(comm)?;
    if comm.is_inter() {
        let incoming = Blocks::Even(receive, receive_count, receive_type);
        return swap_blocks(&comm, Blocks::Even(send, send_count, send_type), incoming, form);
    }
    let input = (!send.is_in_place()).then(|| send.blocks(send_count, send_type, comm.peers.len)).transpose()?;
    let output = receive.blocks(receive_count, receive_type, comm.peers.len)?;
    launch(&comm, Collective::AllToAll { input, output }, form)
}

pub fn alltoallv(
    send: Address,
    send_counts: Counts,
    send_at: Counts,
    send_type: DatatypeHandle,
    receive: Address,
    receive_counts: Counts,
    receive_at: Counts,
    receive_type: DatatypeHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let incoming = Blocks::Varied(receive, receive_counts, receive_at, receive_type);
    swap_blocks(&comm::get(comm)?, Blocks::Varied(send, send_counts, send_at, send_type), incoming, form)
}

pub fn alltoallw(
    send: Address,
    send_counts: Counts,
    send_at: Counts,
    send_types: Values<DatatypeKind>,
    receive: Address,
    receive_counts: Counts,
    receive_at: Counts,
    receive_types: Values<DatatypeKind>,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let incoming = Blocks::Typed(receive, receive_counts, receive_at, receive_types);
    swap_blocks(&comm::get(comm)?, Blocks::Typed(send, send_counts, send_at, send_types), incoming, form)
}
