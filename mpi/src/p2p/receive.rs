//! Receives and probes.

use ringmesh_engine::{Call, Message};

use super::Filter;
use crate::abi::*;
use crate::comm;
use crate::environment::lifecycle::engine;
use crate::errors::{Blame, Result};
use crate::objects::Table;
use crate::request::{Activity, Form, Mode, hand_out_plain, keep_plain, report_outcome, report_receive};

/// A message that a matched probe took.
struct Matched {
    message: Message,
    first_peer: u32,
    blame: Blame,
}

static MESSAGES: Table<MessageKind, Matched> = Table::new();

#[inline(always)]
pub fn recv(
    address: Address,
    count: i64,
    datatype: DatatypeHandle,
    source: i32,
    tag: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let (buffer, first_peer) = (address.buffer(count, datatype)?, comm.peers.first);
    match (Filter::new(&comm, source, tag)?, form.mode) {
        (Some(from), Mode::Blocking(status)) => {
            report_outcome(comm.engine.receive(form.call, &buffer, from.source, from.tag), first_peer, status)
        }
        (Some(from), Mode::Immediate(handle)) => {
            let started = comm.engine.start_lasting_receive(form.call, &buffer, from.source, from.tag);
            hand_out_plain(started, Some(first_peer), &comm, handle)
        }
        (Some(Filter { source, tag }), Mode::Persistent(handle)) => keep_plain(
            move |comm, call| comm.engine.start_lasting_receive(call, &buffer, source, tag),
            Some(first_peer),
            &comm,
            handle,
        ),
        (None, _) => form.issue(&comm, |comm, _| comm.ensure_not_revoked().map(|()| Activity::FromNobody)),
    }
}

/// Says whether there is such a message. Without a `flag`, waits until there is. With a `handle`, takes it.
fn look(
    source: i32,
    tag: i32,
    comm: CommHandle,
    flag: Option<Out<i32>>,
    handle: Option<Out<MessageHandle>>,
    status: StatusOut,
    call: Call,
) -> Result<()> {
    let (comm, block) = (comm::get(comm)?, flag.is_none());
    let Some(from) = Filter::new(&comm, source, tag)? else {
        flag.inspect(|flag| flag.set(1));
        handle.inspect(|handle| handle.set(MESSAGE_NO_PROC));
        status.fill_from_nobody();
        return Ok(());
    };
    let (first_peer, blame) = (comm.peers.first, comm.origin());
    let found = match handle {
        None => comm.engine.probe(call, from.source, from.tag, block)?,
        Some(handle) => match comm.engine.probe_matched(call, from.source, from.tag, block)? {
            Some((message, found)) => {
                handle.set(MESSAGES.write(|slots| slots.insert(|_| Matched { message, first_peer, blame }))?);
                Some(found)
            }
            None => {
                handle.set(MESSAGE_NULL);
                None
            }
        },
    };
    flag.inspect(|flag| flag.set(found.is_some().into()));
    found.map_or(Ok(()), |found| report_receive(&found, first_peer, status))
}

pub fn probe(source: i32, tag: i32, comm: CommHandle, status: StatusOut, call: Call) -> Result<()> {
    look(source, tag, comm, None, None, status, call)
}

pub fn iprobe(source: i32, tag: i32, comm: CommHandle, flag: Out<i32>, status: StatusOut, call: Call) -> Result<()> {
    look(source, tag, comm, Some(flag), None, status, call)
}

pub fn mprobe(
    source: i32,
    tag: i32,
    comm: CommHandle,
    message: Out<MessageHandle>,
    status: StatusOut,
    call: Call,
) -> Result<()> {
    look(source, tag, comm, None, Some(message), status, call)
}

pub fn improbe(
    source: i32,
    tag: i32,
    comm: CommHandle,
    flag: Out<i32>,
    message: Out<MessageHandle>,
    status: StatusOut,
    call: Call,
) -> Result<()> {
    look(source, tag, comm, Some(flag), Some(message), status, call)
}

pub fn mrecv(
    address: Address,
    count: i64,
    datatype: DatatypeHandle,
    handle: Out<MessageHandle>,
    form: Form,
) -> Result<()> {
    let buffer = address.buffer(count, datatype)?;
    let (activity, blame) = if handle.get() == MESSAGE_NO_PROC {
        (Activity::FromNobody, Blame::Nothing)
    } else {
        let Matched { message, first_peer, blame } = MESSAGES.write(|slots| slots.remove(handle.get()))?;
        (Activity::Receive { request: engine().receive_matched(message, &buffer), first_peer }, blame)
    };
    handle.set(MESSAGE_NULL);
    form.follow(activity, blame)
}
