//! An operation, before and after its start. Requests, scopes and persistent operations differ only in who keeps its
//! buffers alive.

use ringmesh_engine::caller::Caller;
use ringmesh_engine::{self as engine, Buffer, Call, Collective, Message, Request, SendMode};

use crate::{Communicator, Error, ErrorKind, Result, Sink, Source, Status};

/// What to do, with checked arguments.
#[allow(clippy::large_enum_variant, reason = "it is made in place and started at once, or kept in a `Persistent`")]
pub(crate) enum Operation {
    Send { data: Buffer, to: u32, tag: i32, mode: SendMode },
    Receive { into: Buffer, from: Option<u32>, tag: Option<i32> },
    Probe { from: Option<u32>, tag: Option<i32> },
    Collective(Collective),
}

impl Operation {
    /// # Safety
    /// `data` must stay borrowed and in its place while the operation runs.
    #[inline(always)]
    pub unsafe fn send(
        on: &Communicator,
        call: Call,
        data: &(impl Source + ?Sized),
        (to, tag): (usize, u32),
        mode: SendMode,
    ) -> Result<Self> {
        let (to, tag) = (on.peer(call, "rank", to)?, on.tag(call, tag)?);
        // SAFETY: the caller's promise.
        Ok(Self::Send { data: unsafe { on.outgoing(data) }?, to, tag, mode })
    }

    /// # Safety
    /// `into` must stay mutably borrowed and in its place while the operation runs.
    #[inline(always)]
    pub unsafe fn receive(
        on: &Communicator,
        call: Call,
        into: &mut (impl Sink + ?Sized),
        from: Option<usize>,
        tag: Option<u32>,
    ) -> Result<Self> {
        let (from, tag) = on.pattern(call, from, tag)?;
        // SAFETY: the caller's promise.
        Ok(Self::Receive { into: unsafe { on.incoming(into) }?, from, tag })
    }

    #[inline(always)]
    pub fn start(&self, on: &Communicator, call: Call) -> Result<Started> {
        let comm = on.comm();
        let (request, kind) = match *self {
            Self::Send { ref data, to, tag, mode } => (comm.start_send(call, data, to, tag, mode)?, Kind::Send),
            Self::Receive { ref into, from, tag } => {
                (comm.start_receive(call, into, from, tag)?, Kind::Receive(into.clone()))
            }
            Self::Probe { from, tag } => (comm.start_probe(call, from, tag)?, Kind::Probe),
            Self::Collective(ref collective) => (comm.start(call, collective)?, Kind::Collective),
        };
        Ok(Started { request, kind })
    }
}

/// An operation that has been started, and whose outcome has not been taken.
pub(crate) struct Started {
    pub request: Request,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Send,
    Receive(Buffer),
    Probe,
    Collective,
}

impl Started {
    pub fn receive_matched(on: &Communicator, message: Message, into: Buffer) -> Self {
        Self { request: on.comm().engine().receive_matched(message, &into), kind: Kind::Receive(into) }
    }

    /// Waits until it has ended, one way or another.
    #[inline(always)]
    pub fn wait(&self, on: &Communicator, caller: Caller) -> Result<Status> {
        let status = match self.kind {
            Kind::Collective => caller.wait_for_collective(self.request)?,
            _ => caller.wait_for_message(self.request)?,
        };
        self.checked(on, caller.call, status)
    }

    /// Its outcome, if the engine's is `status`.
    #[inline(always)]
    pub fn checked(&self, on: &Communicator, call: Call, status: engine::Status) -> Result<Status> {
        match &self.kind {
            _ if status.cancelled => Err(cancelled(on, call)),
            Kind::Receive(into) => Status::of_receive(on, call, into, status),
            Kind::Probe => Ok(Status::of_message(on, status)),
            Kind::Send | Kind::Collective => Ok(Status::NONE),
        }
    }

    /// Cancels a receive or a probe that has not matched. Anything else goes on.
    pub fn cancel_if_unmatched(&self, on: &Communicator) {
        if matches!(self.kind, Kind::Receive(_) | Kind::Probe) {
            on.comm().engine().cancel(self.request);
        }
    }
}

#[cold]
fn cancelled(on: &Communicator, call: Call) -> Error {
    on.blame(call, Error::new(ErrorKind::Cancelled, "the operation was cancelled"))
}
