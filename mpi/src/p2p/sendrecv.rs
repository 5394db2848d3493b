//! A send and a receive in one call.

use ringmesh_engine::{Buffer, Call, Request, SendMode};

use super::{Destination, Filter};
use crate::abi::*;
use crate::comm::{self, Communicator};
use crate::environment::lifecycle::engine;
use crate::errors::Result;
use crate::request::{Activity, Form, Mode, Operation, report_outcome};
use crate::scratch::Scratch;

struct Both {
    send: Activity,
    receive: Activity,
    /// What is sent, where the receive overwrites the original.
    _copy: Option<Scratch>,
}

impl Operation for Both {
    fn blocker(&self) -> Option<Request> {
        self.receive.blocker().or_else(|| self.send.blocker())
    }

    fn report(&self, status: StatusOut) -> Result<()> {
        self.receive.report(status).and(self.send.report(StatusOut::IGNORED))
    }

    fn release(&self) -> Result<()> {
        self.receive.clone().abandon().and(self.send.clone().abandon())
    }

    fn cancel(&self) -> Result<()> {
        self.receive.cancel().and(self.send.cancel())
    }
}

/// The receive comes first, so that the peer's message finds it.
fn start(
    comm: &Communicator,
    (outgoing, to): (&Buffer, Option<Destination>),
    (incoming, from): (&Buffer, Option<Filter>),
    call: Call,
) -> Result<(Activity, Activity)> {
    let receive = from.map(|from| comm.engine.start_receive(call, incoming, from.source, from.tag)).transpose()?;
    let send = to.map(|to| comm.engine.start_send(call, outgoing, to.rank, to.tag, SendMode::Standard)).transpose();
    if let (Err(_), Some(receive)) = (&send, receive) {
        // A failed call must let go of the buffer.
        engine().cancel(receive);
        let _ = engine().wait(call, receive);
    }
    Ok((
        send?.map_or(Activity::Done, Activity::Transfer),
        receive.map_or(Activity::FromNobody, |request| Activity::Receive { request, first_peer: comm.peers.first }),
    ))
}

fn follow(comm: &Communicator, (send, receive): (Activity, Activity), copy: Option<Scratch>, form: Form) -> Result<()> {
    match form.mode {
        Mode::Blocking(status) => receive.wait(form.call, status).and(send.wait(form.call, StatusOut::IGNORED)),
        _ => form.follow(Activity::other(Both { send, receive, _copy: copy }), comm.origin()),
    }
}

#[inline(always)]
pub fn sendrecv(
    send: Address,
    send_count: i64,
    send_type: DatatypeHandle,
    dest: i32,
    send_tag: i32,
    receive: Address,
    receive_count: i64,
    receive_type: DatatypeHandle,
    source: i32,
    receive_tag: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let outgoing = (&send.buffer(send_count, send_type)?, Destination::new(&comm, dest, send_tag)?);
    let incoming = (&receive.buffer(receive_count, receive_type)?, Filter::new(&comm, source, receive_tag)?);
    if outgoing.0.overlaps(incoming.0) && outgoing.1.is_some() && incoming.1.is_some() {
        super::tolerate_overlap(form.call)?;
        return exchange_copy(&comm, outgoing, incoming, form);
    }
    if let ((outgoing, Some(to)), (incoming, Some(from)), Mode::Blocking(status)) = (outgoing, incoming, form.mode) {
        let received =
            comm.engine.send_receive(form.call, (outgoing, to.rank, to.tag), (incoming, from.source, from.tag));
        return report_outcome(received, comm.peers.first, status);
    }
    follow(&comm, start(&comm, outgoing, incoming, form.call)?, None, form)
}

pub fn sendrecv_replace(
    address: Address,
    count: i64,
    datatype: DatatypeHandle,
    dest: i32,
    send_tag: i32,
    source: i32,
    receive_tag: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let (comm, buffer) = (comm::get(comm)?, address.buffer(count, datatype)?);
    let (to, from) = (Destination::new(&comm, dest, send_tag)?, Filter::new(&comm, source, receive_tag)?);
    exchange_copy(&comm, (&buffer, to), (&buffer, from), form)
}

/// Sends a copy, since the receive may overwrite the original.
#[inline(never)]
fn exchange_copy(
    comm: &Communicator,
    (original, to): (&Buffer, Option<Destination>),
    incoming: (&Buffer, Option<Filter>),
    form: Form,
) -> Result<()> {
    let copy = Scratch::copy_of(original)?;
    // SAFETY: `follow` keeps the copy until the send has ended.
    let outgoing = unsafe { copy.buffer() };
    follow(comm, start(comm, (&outgoing, to), incoming, form.call)?, Some(copy), form)
}
