//! The calls of a program's inner loop, for valid arguments and predefined types.
//!
//! Each function here is tried before the one of the same name that the table gives, and returns `None`, having done
//! nothing, to leave the call to that one. With no error to describe, and no derived type to keep alive, its values
//! stay in registers.

use std::mem::ManuallyDrop;

use ringmesh_engine::{Buffer, Call, Collective, Reducer, SendMode};

use crate::abi::*;
use crate::comm::{self, Communicator};
use crate::environment::lifecycle::engine;
use crate::errors::Result;
use crate::objects::Ref;
use crate::op;
use crate::p2p::{Destination, Filter};
use crate::request::{self, Form, Mode, report_receive};
pub use crate::rma::atomic::add_to_counter as fetch_and_op;

type Shortcut = Option<Result<()>>;

/// A buffer of a predefined type owns nothing, so it need not be dropped.
#[inline(always)]
fn plain(address: Address, count: i64, datatype: DatatypeHandle) -> Option<ManuallyDrop<Buffer>> {
    address.plain_buffer(count, datatype).map(ManuallyDrop::new)
}

#[inline(always)]
pub fn send(
    address: Address,
    count: i64,
    datatype: DatatypeHandle,
    dest: i32,
    tag: i32,
    comm: CommHandle,
    form: Form,
) -> Shortcut {
    let (comm, buffer) = (comm::find(comm)?, plain(address, count, datatype)?);
    let Destination { rank, tag } = Destination::valid(&comm, dest, tag)?;
    Some(match form.mode {
        Mode::Blocking(_) => comm.engine.send(form.call, &buffer, rank, tag, SendMode::Standard).map_err(Into::into),
        Mode::Immediate(handle) => match comm.engine.start_send(form.call, &buffer, rank, tag, SendMode::Standard) {
            Ok(request) => request::hand_out_plain(request, None, &comm, handle),
            Err(error) => Err(error.into()),
        },
        Mode::Persistent(_) => return None,
    })
}

#[inline(always)]
pub fn recv(
    address: Address,
    count: i64,
    datatype: DatatypeHandle,
    source: i32,
    tag: i32,
    comm: CommHandle,
    form: Form,
) -> Shortcut {
    let (comm, buffer) = (comm::find(comm)?, plain(address, count, datatype)?);
    let (Filter { source, tag }, first_peer) = (Filter::valid(&comm, source, tag)?, comm.peers.first);
    Some(match form.mode {
        Mode::Blocking(status) => match comm.engine.receive(form.call, &buffer, source, tag) {
            Ok(ref received) => report_receive(received, first_peer, status),
            Err(error) => Err(error.into()),
        },
        Mode::Immediate(handle) => match comm.engine.start_receive(form.call, &buffer, source, tag) {
            Ok(request) => request::hand_out_plain(request, Some(first_peer), &comm, handle),
            Err(error) => Err(error.into()),
        },
        Mode::Persistent(_) => return None,
    })
}

#[inline(always)]
pub fn wait(handle: Out<RequestHandle>, status: StatusOut, call: Call) -> Shortcut {
    let (request, first_peer) = request::plain(handle.get())?;
    let outcome = match engine().wait(call, request) {
        Ok(ref ended) => match first_peer {
            Some(first_peer) => report_receive(ended, first_peer, status),
            None => {
                status.fill_blank(ended.cancelled);
                Ok(())
            }
        },
        Err(error) => Err(error.into()),
    };
    Some(request::free_plain(handle, outcome))
}

/// The communicator of a blocking collective within one group.
#[inline(always)]
fn blocking(comm: CommHandle, form: Form) -> Option<Ref<Communicator>> {
    matches!(form.mode, Mode::Blocking(_)).then(|| comm::find(comm))?.filter(|comm| !comm.is_inter())
}

/// Runs a collective of plain buffers and kernels, which owns nothing.
#[inline(always)]
fn run(comm: &Communicator, collective: Collective, form: Form) -> Shortcut {
    Some(comm.engine.run(form.call, &ManuallyDrop::new(collective)).map_err(Into::into))
}

#[inline(always)]
pub fn barrier(comm: CommHandle, form: Form) -> Shortcut {
    run(&*blocking(comm, form)?, Collective::Barrier, form)
}

#[inline(always)]
pub fn bcast(
    address: Address,
    count: i64,
    datatype: DatatypeHandle,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Shortcut {
    let comm = blocking(comm, form)?;
    let root = comm.local.find(root)?;
    run(&comm, Collective::Broadcast { buffer: address.plain_buffer(count, datatype)?, root }, form)
}

#[inline(always)]
pub fn allreduce(
    send: Address,
    receive: Address,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    comm: CommHandle,
    form: Form,
) -> Shortcut {
    let (comm, kernel) = (blocking(comm, form)?, op::scalar_kernel(op, datatype)?);
    let in_place = send.is_in_place() || send.value() == receive.value();
    let input = if in_place { None } else { Some(send.plain_buffer(count, datatype)?) };
    let output = receive.plain_buffer(count, datatype)?;
    run(&comm, Collective::Allreduce { input, output, reducer: Reducer::Builtin(*kernel) }, form)
}
