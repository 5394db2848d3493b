//! What stands behind a request.

use std::any::Any;
use std::sync::Arc;

use ringmesh_engine::{self as engine, Call, Request};

use crate::abi::*;
use crate::environment::lifecycle::engine;
use crate::errors::{Error, Result};

/// The common cases are plain values, so that their requests cost no allocation.
#[derive(Clone)]
pub enum Activity {
    /// A null request, or a persistent one between its rounds.
    Inactive,
    /// It ended at once and has nothing to tell.
    Done,
    /// A receive from `MPI_PROC_NULL`.
    FromNobody,
    /// A send, a collective, or another operation of the engine's that has no status.
    Transfer(Request),
    /// `first_peer` is the engine's rank of the peer that the program calls 0.
    Receive {
        request: Request,
        first_peer: u32,
    },
    Other(Arc<dyn Operation>),
}

/// An operation of several parts, or one that owns memory. All waiting is the engine's, so that it can be diagnosed.
pub trait Operation: Any + Send + Sync {
    /// A request that must end before this operation can; `None` once it has ended. Never blocks.
    fn blocker(&self) -> Option<Request>;

    /// The outcome. Called only after the end, but possibly several times.
    fn report(&self, status: StatusOut) -> Result<()>;

    /// Called once, after the end, when the request goes.
    fn release(&self) -> Result<()> {
        Ok(())
    }

    /// The standard lets a cancellation fail, and the operation go on.
    fn cancel(&self) -> Result<()> {
        Ok(())
    }
}

impl Activity {
    pub fn other(operation: impl Operation) -> Activity {
        Activity::Other(Arc::new(operation))
    }

    /// A send or, with a `first_peer`, a receive.
    #[inline(always)]
    pub fn plain(request: Request, first_peer: Option<u32>) -> Activity {
        first_peer.map_or(Activity::Transfer(request), |first_peer| Activity::Receive { request, first_peer })
    }

    /// For a nonblocking call that could not start. If its peers are the cause, ULFM has the error at its completion.
    #[cold]
    pub fn failed(error: Error) -> Result<Activity> {
        let failure = Failure(error.code(), error.message().to_owned());
        if error.is_failure_of_peers() { Ok(Activity::other(failure)) } else { Err(error) }
    }

    #[inline(always)]
    pub fn is_active(&self) -> bool {
        !matches!(self, Activity::Inactive)
    }

    /// The engine's request, if that is all that there is to wait for.
    #[inline(always)]
    pub fn sole_request(&self) -> Option<Request> {
        if let Activity::Transfer(request) | Activity::Receive { request, .. } = *self { Some(request) } else { None }
    }

    /// The operation, if it is a `T`.
    pub fn downcast<T: Operation>(&self) -> Option<&T> {
        let Activity::Other(operation) = self else { return None };
        (&**operation as &dyn Any).downcast_ref()
    }

    /// As [`Operation::blocker`].
    #[inline(always)]
    pub fn blocker(&self) -> Option<Request> {
        match self {
            Activity::Inactive | Activity::Done | Activity::FromNobody => None,
            Activity::Transfer(request) | Activity::Receive { request, .. } => unfinished(*request),
            Activity::Other(operation) => operation.blocker(),
        }
    }

    /// As [`Operation::report`].
    pub fn report(&self, status: StatusOut) -> Result<()> {
        match self {
            Activity::Inactive => status.fill_empty(),
            Activity::Done => status.fill_blank(false),
            Activity::FromNobody => status.fill_from_nobody(),
            Activity::Transfer(request) => status.fill_blank(outcome(*request)?.cancelled),
            Activity::Receive { request, first_peer } => report_receive(&outcome(*request)?, *first_peer, status)?,
            Activity::Other(operation) => operation.report(status)?,
        }
        Ok(())
    }

    /// Waits for the end, reports it, and lets go of the operation.
    #[inline(always)]
    pub fn wait(&self, call: Call, status: StatusOut) -> Result<()> {
        match self {
            Activity::Transfer(request) => {
                status.fill_blank(engine().wait(call, *request)?.cancelled);
                Ok(())
            }
            Activity::Receive { request, first_peer } => {
                report_outcome(engine().wait(call, *request), *first_peer, status)
            }
            _ => self.wait_in_steps(call, status),
        }
    }

    #[inline(never)]
    fn wait_in_steps(&self, call: Call, status: StatusOut) -> Result<()> {
        while let Some(request) = self.blocker() {
            engine().wait_any(call, &[request])?;
        }
        let outcome = self.report(status);
        if let Activity::Other(operation) = self { outcome.and(operation.release()) } else { outcome }
    }

    pub fn cancel(&self) -> Result<()> {
        match self {
            Activity::Inactive | Activity::Done | Activity::FromNobody => {}
            Activity::Transfer(request) | Activity::Receive { request, .. } => engine().cancel(*request),
            Activity::Other(operation) => operation.cancel()?,
        }
        Ok(())
    }

    /// Lets the operation go on with nobody waiting for it.
    pub fn abandon(self) -> Result<()> {
        match self {
            Activity::Inactive | Activity::Done | Activity::FromNobody => {}
            Activity::Transfer(request) | Activity::Receive { request, .. } => engine().detach(request),
            Activity::Other(operation) => super::abandoned::add(operation)?,
        }
        Ok(())
    }
}

/// An error's code and message.
struct Failure(i32, String);

impl Operation for Failure {
    fn blocker(&self) -> Option<Request> {
        None
    }

    fn report(&self, status: StatusOut) -> Result<()> {
        status.fill_blank(false);
        Err(Error::new(self.0, self.1.clone()))
    }
}

fn unfinished(request: Request) -> Option<Request> {
    (!engine().is_done(request)).then_some(request)
}

fn outcome(request: Request) -> Result<engine::Status> {
    Ok(engine().peek(request).expect("an operation is reported only after its end")?)
}

/// Fills the status of a receive or a probe, and makes a truncation an error.
#[inline(always)]
pub fn report_receive(received: &engine::Status, first_peer: u32, status: StatusOut) -> Result<()> {
    let source = received.source.wrapping_sub(first_peer) as i32;
    if received.cancelled {
        status.fill_blank(true);
    } else {
        status.fill(source, received.tag, received.bytes, false);
    }
    if received.truncated { Err(truncation(received, source)) } else { Ok(()) }
}

/// The same for a receive that may have failed. It reads the status where it lies: a copy would be a store-forwarding stall.
#[inline(always)]
pub fn report_outcome(outcome: engine::Result<engine::Status>, first_peer: u32, status: StatusOut) -> Result<()> {
    match outcome {
        Ok(ref received) => report_receive(received, first_peer, status),
        Err(error) => Err(error.into()),
    }
}

#[cold]
fn truncation(engine::Status { tag, bytes, sent, .. }: &engine::Status, source: i32) -> Error {
    let message = format!("the message from rank {source} with tag {tag} has {sent} bytes, the buffer only {bytes}");
    Error::new(ERR_TRUNCATE, message)
}

/// A request of the engine's that is part of an [`Operation`], and is freed with it.
pub struct Held(pub Request);

impl Held {
    #[inline(always)]
    pub fn blocker(&self) -> Option<Request> {
        unfinished(self.0)
    }

    /// Only after the end.
    pub fn outcome(&self) -> Result<engine::Status> {
        outcome(self.0)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        engine().detach(self.0);
    }
}
