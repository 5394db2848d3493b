//! Operations in progress, and how they end.

use std::sync::Arc;

use super::context::Group;
use super::message::{ANY, Hints, Key};
use super::state::State;
use super::window::Purpose;
use super::{Buffer, Result};

/// Names an operation. A stale one names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request(pub(crate) u64);

impl Request {
    /// Stands for any operation that succeeded at once and has nothing to tell.
    pub const COMPLETE: Self = Self(0);

    #[inline]
    pub(crate) fn slot(self) -> usize {
        self.0 as u32 as usize
    }
}

/// What a finished operation has to tell. Only `cancelled` has meaning for other operations than receives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The sender's rank in the communicator.
    pub source: u32,
    /// The message's tag.
    pub tag: i32,
    /// How many packed bytes were stored; for a probe, how many were sent.
    pub bytes: usize,
    /// How many packed bytes were sent.
    pub sent: usize,
    /// The operation was cancelled before it matched.
    pub cancelled: bool,
    /// The message was longer than the buffer, and the rest was dropped.
    pub truncated: bool,
}

/// Who is told when an operation ends.
#[derive(Clone, Copy)]
pub(crate) enum Owner {
    Caller,
    Nobody,
    Step { run: u32, step: u32 },
}

pub(crate) struct Operation {
    pub request: Request,
    /// Its peer is a world rank. A receive keeps its wildcards here.
    pub key: Key,
    pub owner: Owner,
    pub body: Body,
}

pub(crate) enum Body {
    Send(Outbound),
    Receive(Inbound),
    /// The executor's slot for it.
    Collective(u32),
    /// A wait for a window of its peer.
    Access(Purpose),
    Done(Result<Status>),
}

pub(crate) struct Outbound {
    pub from: Buffer,
    pub hints: Hints,
    /// It was offered rather than sent, and so needs an answer.
    pub offered: bool,
    pub accepted: bool,
}

pub(crate) struct Inbound {
    pub into: Buffer,
    /// The world rank of the sender, once a message has matched.
    pub sender: Option<u32>,
    /// `sent` is the length of the whole message.
    pub status: Status,
    pub received: usize,
    pub held: Vec<u8>,
    /// For a receive from any source, to tell the sender's rank.
    pub group: Option<Arc<Group>>,
}

impl Inbound {
    #[inline(always)]
    pub fn new(into: Buffer, source: u32, group: Option<Arc<Group>>) -> Self {
        Self {
            into,
            sender: None,
            // With `..Status::default()` it is copied from the stack, by a load that stalls.
            status: Status { source, tag: 0, bytes: 0, sent: 0, cancelled: false, truncated: false },
            received: 0,
            held: Vec::new(),
            group,
        }
    }
}

impl Body {
    /// Whether it needs frames from its peer.
    #[inline(always)]
    fn listens(&self) -> bool {
        matches!(self, Body::Receive(_) | Body::Access(_) | Body::Send(Outbound { offered: true, .. }))
    }
}

impl Operation {
    #[inline]
    pub fn is_done(&self) -> bool {
        matches!(self.body, Body::Done(_))
    }
}

impl State {
    pub fn begin(&mut self, key: Key, owner: Owner, body: Body) -> Request {
        self.begin_with(key, owner, || body)
    }

    #[inline(always)]
    pub fn begin_with(&mut self, key: Key, owner: Owner, body: impl FnOnce() -> Body) -> Request {
        self.pending += 1;
        let Operation { request, ref body, .. } = *self.operations.insert(key, owner, body);
        if body.listens() {
            if key.peer == ANY {
                self.wildcards += 1;
            } else {
                let peer = &mut self.peers[key.peer as usize];
                peer.expecting += 1;
                if !std::mem::replace(&mut peer.listed_as_expected, true) {
                    self.expected.push(key.peer);
                }
            }
        }
        request
    }

    #[inline]
    pub fn operation(&mut self, request: Request) -> Option<&mut Operation> {
        self.operations.get_mut(request.slot()).filter(|operation| operation.request == request)
    }

    /// Whether nothing is left to wait for.
    #[inline]
    pub fn is_done(&self, request: Request) -> bool {
        self.operations.get(request.slot()).is_none_or(|operation| operation.request != request || operation.is_done())
    }

    /// Ends a pending operation. Nothing in the engine may still point at its buffer.
    #[inline(always)]
    pub fn finish(&mut self, request: Request, outcome: Result<Status>) {
        let operation = &mut self.operations[request.slot()];
        if operation.body.listens() {
            match operation.key.peer {
                ANY => self.wildcards -= 1,
                peer => self.peers[peer as usize].expecting -= 1,
            }
        }
        self.pending -= 1;
        self.finished += 1;
        self.changes += 1;
        if let Owner::Caller = operation.owner {
            operation.body = Body::Done(outcome);
        } else {
            self.finish_unattended(request, outcome.is_ok());
        }
    }

    fn finish_unattended(&mut self, request: Request, succeeded: bool) {
        let operation = self.operations.remove(request.slot());
        // A step fails only together with its collective.
        if let (Owner::Step { run, step }, true) = (operation.owner, succeeded) {
            let held = if let Body::Receive(inbound) = operation.body { inbound.held } else { Vec::new() };
            self.executor.step_ended(run, step, held);
        }
    }

    /// The outcome of an operation that is done. With `free`, its request becomes stale.
    #[inline(always)]
    pub fn outcome(&mut self, request: Request, free: bool) -> Option<Result<Status>> {
        match self.operation(request).map(|operation| &operation.body) {
            None => Some(Ok(Status::default())),
            Some(&Body::Done(Ok(status))) => {
                if free {
                    self.operations.remove_succeeded(request.slot());
                }
                Some(Ok(status))
            }
            Some(Body::Done(Err(error))) => {
                let error = error.clone();
                if free {
                    self.operations.remove(request.slot());
                }
                Some(Err(error))
            }
            Some(_) => None,
        }
    }
}
