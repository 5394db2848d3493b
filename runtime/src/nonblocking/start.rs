//! Starts the operations of both requests and scopes.
//!
//! Each function is unsafe in the way of [`readable`] or [`writable`]: its buffer must stay borrowed and in its place
//! until the operation has ended.

use crate::{Communicator, Reduction, Result, Sink, Source};
use ringmesh_engine::region::{readable, writable};
use ringmesh_engine::{Call, Collective, Request, SendMode};

#[inline]
pub(super) unsafe fn send(
    on: &Communicator,
    call: Call,
    data: &(impl Source + ?Sized),
    to: usize,
    tag: u32,
) -> Result<Request> {
    let (to, tag) = (on.peer(call, "rank", to)?, on.tag(call, tag)?);
    // SAFETY: the caller's promise.
    on.comm().start_send(call, &unsafe { readable(data) }?, to, tag, SendMode::Standard)
}

#[inline]
pub(super) unsafe fn receive(
    on: &Communicator,
    call: Call,
    into: &mut (impl Sink + ?Sized),
    from: Option<usize>,
    tag: Option<u32>,
) -> Result<Request> {
    let (from, tag) = on.pattern(call, from, tag)?;
    // SAFETY: the caller's promise.
    on.comm().start_receive(call, &unsafe { writable(into) }?, from, tag)
}

pub(super) unsafe fn broadcast(
    on: &Communicator,
    call: Call,
    data: &mut (impl Sink + ?Sized),
    root: usize,
) -> Result<Request> {
    let root = on.peer(call, "root", root)?;
    // SAFETY: the caller's promise.
    on.comm().start(call, &Collective::Broadcast { buffer: unsafe { writable(data) }?, root })
}

pub(super) unsafe fn allreduce<D: Sink + ?Sized>(
    on: &Communicator,
    call: Call,
    data: &mut D,
    op: impl Reduction<D::Element>,
) -> Result<Request> {
    let reducer = on.reducer(call, op, data)?;
    // SAFETY: the caller's promise.
    on.comm().start(call, &Collective::Allreduce { input: None, output: unsafe { writable(data) }?, reducer })
}

pub(super) unsafe fn allgather(on: &Communicator, call: Call, data: &mut (impl Sink + ?Sized)) -> Result<Request> {
    // SAFETY: the caller's promise.
    on.comm().start(call, &Collective::Allgather { input: None, output: unsafe { writable(data) }? })
}
