//! Sends in all four modes.

use ringmesh_engine::SendMode;

use super::{Destination, buffered};
use crate::abi::*;
use crate::comm;
use crate::errors::Result;
use crate::request::{Activity, Form, Mode, hand_out_plain, keep_plain};

#[inline(always)]
fn send_in(
    mode: SendMode,
    address: Address,
    count: i64,
    datatype: DatatypeHandle,
    dest: i32,
    tag: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let buffer = address.buffer(count, datatype)?;
    match (Destination::new(&comm, dest, tag)?, form.mode) {
        (Some(to), Mode::Blocking(_)) => Ok(comm.engine.send(form.call, &buffer, to.rank, to.tag, mode)?),
        (Some(to), Mode::Immediate(handle)) => {
            hand_out_plain(comm.engine.start_send(form.call, &buffer, to.rank, to.tag, mode), None, &comm, handle)
        }
        (Some(to), Mode::Persistent(handle)) => keep_plain(
            move |comm, call| comm.engine.start_send(call, &buffer, to.rank, to.tag, mode),
            None,
            &comm,
            handle,
        ),
        (None, _) => form.issue(&comm, |comm, _| comm.ensure_not_revoked().map(|()| Activity::Done)),
    }
}

/// Also the ready mode, whose promise the engine has no use for.
#[inline(always)]
pub fn send(
    address: Address,
    count: i64,
    datatype: DatatypeHandle,
    dest: i32,
    tag: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    send_in(SendMode::Standard, address, count, datatype, dest, tag, comm, form)
}

pub fn ssend(
    address: Address,
    count: i64,
    datatype: DatatypeHandle,
    dest: i32,
    tag: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    send_in(SendMode::Synchronous, address, count, datatype, dest, tag, comm, form)
}

pub fn bsend(
    address: Address,
    count: i64,
    datatype: DatatypeHandle,
    dest: i32,
    tag: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let (buffer, to) = (address.buffer(count, datatype)?, Destination::new(&comm, dest, tag)?);
    form.issue(&comm, move |comm, call| {
        to.map_or(Ok(()), |to| buffered::send(comm, &buffer, to, call)).map(|()| Activity::Done)
    })
}
