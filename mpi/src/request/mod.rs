//! Requests: their table, and the three forms in which an operation can be called.

pub mod abandoned;
mod activity;
mod ended;
pub mod generalized;
pub mod many;
mod plain;
mod signal;
pub mod single;
pub mod status;

use std::sync::Arc;

use ringmesh_engine::{Call, Request};

pub use self::activity::{Activity, Held, Operation, report_outcome, report_receive};
pub use self::signal::Signal;
use crate::abi::*;
use crate::comm::Communicator;
use crate::errors::{Blame, Error, Result};
use crate::objects::{Ref, Table};

static REQUESTS: Table<RequestKind, Entry> = Table::new();

/// Starts one round of a persistent request.
enum Restart {
    /// A send, or a receive with its first peer. Its result comes back in registers: copying an activity out of
    /// memory would be a store-forwarding stall, behind the slow stores of the message.
    Plain(Box<dyn Fn(Call) -> ringmesh_engine::Result<Request> + Send + Sync>, Option<u32>),
    Other(Box<dyn Fn(Call) -> Result<Activity> + Send + Sync>),
}

struct Entry {
    activity: Activity,
    blame: Blame,
    restart: Option<Restart>,
}

/// Which of the functions that share an implementation was called.
#[derive(Clone, Copy)]
pub struct Form {
    pub call: Call,
    pub mode: Mode,
}

#[derive(Clone, Copy)]
pub enum Mode {
    Blocking(StatusOut),
    Immediate(Out<RequestHandle>),
    Persistent(Out<RequestHandle>),
}

impl Form {
    /// Starts an operation and waits for it, or hands out a request for it, or keeps it to be started later.
    #[inline(always)]
    pub fn issue(
        self,
        comm: &Ref<Communicator>,
        start: impl Fn(&Communicator, Call) -> Result<Activity> + Send + Sync + 'static,
    ) -> Result<()> {
        match self.mode {
            Mode::Persistent(request) => keep(comm, request, |comm| {
                Restart::Other(Box::new(move |call| start(&comm, call).or_else(Activity::failed)))
            }),
            _ => self.follow(start(comm, self.call).or_else(Activity::failed)?, comm.origin()),
        }
    }

    /// Waits for an operation that has started, or hands out a request for it.
    #[inline(always)]
    pub fn follow(self, activity: Activity, blame: Blame) -> Result<()> {
        match self.mode {
            Mode::Blocking(status) => activity.wait(self.call, status).map_err(|error| error.blaming(blame)),
            Mode::Immediate(request) | Mode::Persistent(request) => hand_out(activity, blame, request),
        }
    }
}

#[inline(always)]
fn insert(entry: Entry, request: Out<RequestHandle>) -> Result<()> {
    request.set(REQUESTS.write(
        #[inline(always)]
        |slots| slots.insert(|_| entry),
    )?);
    Ok(())
}

/// Gives the program a request for an operation that has started.
#[inline(always)]
pub fn hand_out(activity: Activity, blame: Blame, request: Out<RequestHandle>) -> Result<()> {
    insert(Entry { activity, blame, restart: None }, request)
}

/// The same for a send or a receive, which may have failed to start. A receive has a `first_peer`.
#[inline(always)]
pub fn hand_out_plain(
    started: ringmesh_engine::Result<Request>,
    first_peer: Option<u32>,
    comm: &Communicator,
    handle: Out<RequestHandle>,
) -> Result<()> {
    let request = match started {
        Ok(Request::COMPLETE) if first_peer.is_none() => {
            handle.set(ended::handle());
            return Ok(());
        }
        Ok(request) => request,
        Err(error) => return hand_out_failed(error, comm, handle),
    };
    // The entry is made in its place: moving it would wait for the stores of the latest message.
    let blame = comm.origin();
    let entry = move |_| Entry { activity: Activity::plain(request, first_peer), blame, restart: None };
    handle.set(REQUESTS.write(
        #[inline(always)]
        |slots| slots.insert(entry),
    )?);
    Ok(())
}

/// Gives the program a persistent request for a send or a receive.
pub fn keep_plain(
    start: impl Fn(&Communicator, Call) -> ringmesh_engine::Result<Request> + Send + Sync + 'static,
    first_peer: Option<u32>,
    comm: &Ref<Communicator>,
    handle: Out<RequestHandle>,
) -> Result<()> {
    keep(comm, handle, |comm| Restart::Plain(Box::new(move |call| start(&comm, call)), first_peer))
}

/// Gives the program a persistent request, which holds on to its communicator.
fn keep(
    comm: &Ref<Communicator>,
    handle: Out<RequestHandle>,
    restart: impl FnOnce(Arc<Communicator>) -> Restart,
) -> Result<()> {
    insert(Entry { activity: Activity::Inactive, blame: comm.origin(), restart: Some(restart(comm.share())) }, handle)
}

#[cold]
fn hand_out_failed(error: ringmesh_engine::Error, comm: &Communicator, handle: Out<RequestHandle>) -> Result<()> {
    hand_out(Activity::failed(error.into())?, comm.origin(), handle)
}

/// What a request is doing, and where its errors go. A null request is inactive.
#[inline(always)]
pub fn inspect(request: RequestHandle) -> Result<(Activity, Blame)> {
    if request == REQUEST_NULL {
        return Ok((Activity::Inactive, Blame::Nothing));
    } else if ended::is(request) {
        return Ok((Activity::Transfer(Request::COMPLETE), Blame::Nothing));
    }
    REQUESTS.read(
        #[inline(always)]
        |slots| slots.get(request).map(|entry| (entry.activity.clone(), entry.blame)),
    )
}

/// Waits for a request, and then frees it or, if it is persistent, makes it inactive.
#[inline(always)]
fn complete(request: Out<RequestHandle>, call: Call, status: StatusOut) -> Result<()> {
    let handle = request.get();
    let (activity, blame) = inspect(handle)?;
    let outcome = activity.wait(call, status);
    if ended::is(handle) {
        request.set(REQUEST_NULL);
    } else if handle != REQUEST_NULL && !outcome.as_ref().is_err_and(Error::is_pending) {
        // `activity` is dropped after the table is let go, so no destructor runs inside it.
        REQUESTS.write(
            #[inline(always)]
            |slots| match slots.get_mut(handle)? {
                Entry { activity, restart: Some(_), .. } => {
                    *activity = Activity::Inactive;
                    Ok(())
                }
                _ => slots.remove(handle).map(|_| request.set(REQUEST_NULL)),
            },
        )?;
    }
    outcome.map_err(|error| error.blaming(blame))
}
