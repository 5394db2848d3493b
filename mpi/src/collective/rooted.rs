//! Broadcast, gather and scatter. Arguments that matter only at the root are not looked at elsewhere.

use ringmesh_engine::exchange::without;
use ringmesh_engine::{Buffer, Collective, Pattern};

use super::blocks::Blocks;
use super::{Role, in_place, launch, per_peer, unless_in_place};
use crate::abi::*;
use crate::comm::{self, Communicator};
use crate::errors::Result;
use crate::request::Form;

pub fn bcast(
    address: Address,
    count: i64,
    datatype: DatatypeHandle,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let role = Role::new(&comm, root)?;
    if !comm.is_inter() {
        return launch(
            &comm,
            Collective::Broadcast { buffer: address.buffer(count, datatype)?, root: root as u32 },
            form,
        );
    }
    let exchange = match role {
        Role::Root => Collective::exchange(comm.peers.repeat(&address.buffer(count, datatype)?), vec![]),
        Role::Leaf(root) => Collective::exchange(vec![], vec![(root, address.buffer(count, datatype)?)]),
        Role::Idle => Collective::exchange(vec![], vec![]),
    };
    launch(&comm, role.relay(&comm, exchange, Pattern::Broadcast), form)
}

/// Which way the blocks go.
#[derive(Clone, Copy)]
enum Direction {
    ToRoot,
    FromRoot,
}

/// A gather or a scatter with one block for each peer: this process's one block, and at the root all.
fn star(
    comm: &Communicator,
    root: i32,
    (address, count, datatype): (Address, i64, DatatypeHandle),
    at_root: Blocks,
    direction: Direction,
) -> Result<Collective> {
    let (role, with_all) = (Role::new(comm, root)?, || per_peer(comm, at_root));
    let (own, all) = match role {
        Role::Root if comm.is_inter() => (vec![], with_all()?),
        Role::Root if in_place(comm, address) => (vec![], without(comm.rank, with_all()?)),
        Role::Root => (vec![(comm.rank, address.buffer(count, datatype)?)], with_all()?),
        Role::Leaf(root) => (vec![(root, address.buffer(count, datatype)?)], vec![]),
        Role::Idle => (vec![], vec![]),
    };
    Ok(match direction {
        Direction::ToRoot => role.relay(comm, Collective::exchange(own, all), Pattern::Gather),
        Direction::FromRoot => role.relay(comm, Collective::exchange(all, own), Pattern::Scatter),
    })
}

/// Within one group: this process's block, unless it is in place, and at the root all blocks as one buffer.
#[inline(always)]
fn even_star(
    comm: &Communicator,
    root: i32,
    own: (Address, i64, DatatypeHandle),
    all: (Address, i64, DatatypeHandle),
) -> Result<(Option<Buffer>, Buffer)> {
    Ok(match Role::new(comm, root)? {
        Role::Root => (unless_in_place(comm, own.0, own.1, own.2)?, all.0.blocks(all.1, all.2, comm.peers.len)?),
        _ => (Some(own.0.buffer(own.1, own.2)?), Buffer::EMPTY),
    })
}

pub fn gather(
    send: Address,
    send_count: i64,
    send_type: DatatypeHandle,
    receive: Address,
    receive_count: i64,
    receive_type: DatatypeHandle,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (comm, own) = (comm::get(comm)?, (send, send_count, send_type));
    let collective = if comm.is_inter() {
        star(&comm, root, own, Blocks::Even(receive, receive_count, receive_type), Direction::ToRoot)?
    } else {
        let (input, output) = even_star(&comm, root, own, (receive, receive_count, receive_type))?;
        Collective::Gather { input, output, root: root as u32 }
    };
    launch(&comm, collective, form)
}

pub fn scatter(
    send: Address,
    send_count: i64,
    send_type: DatatypeHandle,
    receive: Address,
    receive_count: i64,
    receive_type: DatatypeHandle,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (comm, own) = (comm::get(comm)?, (receive, receive_count, receive_type));
    let collective = if comm.is_inter() {
        star(&comm, root, own, Blocks::Even(send, send_count, send_type), Direction::FromRoot)?
    } else {
        let (output, input) = even_star(&comm, root, own, (send, send_count, send_type))?;
        Collective::Scatter { input, output, root: root as u32 }
    };
    launch(&comm, collective, form)
}

pub fn gatherv(
    send: Address,
    send_count: i64,
    send_type: DatatypeHandle,
    receive: Address,
    counts: Counts,
    displacements: Counts,
    receive_type: DatatypeHandle,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (comm, at_root) = (comm::get(comm)?, Blocks::Varied(receive, counts, displacements, receive_type));
    launch(&comm, star(&comm, root, (send, send_count, send_type), at_root, Direction::ToRoot)?, form)
}

pub fn scatterv(
    send: Address,
    counts: Counts,
    displacements: Counts,
    send_type: DatatypeHandle,
    receive: Address,
    receive_count: i64,
    receive_type: DatatypeHandle,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (comm, at_root) = (comm::get(comm)?, Blocks::Varied(send, counts, displacements, send_type));
    launch(&comm, star(&comm, root, (receive, receive_count, receive_type), at_root, Direction::FromRoot)?, form)
}
