//! Requests: their table, and the three forms in which an operation can be called.

mod activity;
pub mod generalized;
pub mod many;
mod signal;
pub mod single;
pub mod status;

use std::sync::{Arc, Mutex};

use ringmesh_engine::{Call, Request};

pub use self::activity::{Activity, Held, Operation, report_receive};
pub use self::signal::Signal;
use crate::abi::*;
use crate::comm::Communicator;
use crate::errors::{Blame, Error, Result};
use crate::objects::{Ref, Table, lock};

static REQUESTS: Table<RequestKind, Entry> = Table::new();
/// Operations whose requests were freed before they ended. They may own memory that is still in use.
static ABANDONED: Mutex<Vec<Arc<dyn Operation>>> = Mutex::new(Vec::new());

/// Starts one round of a persistent request.
type Restart = Arc<dyn Fn(Call) -> Result<Activity> + Send + Sync>;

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
    pub fn issue(
        self,
        comm: &Ref<Communicator>,
        start: impl Fn(&Communicator, Call) -> Result<Activity> + Send + Sync + 'static,
    ) -> Result<()> {
        match self.mode {
            Mode::Persistent(request) => {
                let (blame, comm) = (comm.origin(), comm.share());
                let restart: Restart = Arc::new(move |call| start(&comm, call));
                insert(Entry { activity: Activity::Inactive, blame, restart: Some(restart) }, request)
            }
            _ => self.follow(start(comm, self.call)?, comm.origin()),
        }
    }

    /// Waits for an operation that has started, or hands out a request for it.
    pub fn follow(self, activity: Activity, blame: Blame) -> Result<()> {
        match self.mode {
            Mode::Blocking(status) => activity.wait(self.call, status).map_err(|error| error.blaming(blame)),
            Mode::Immediate(request) | Mode::Persistent(request) => hand_out(activity, blame, request),
        }
    }
}

fn insert(entry: Entry, request: Out<RequestHandle>) -> Result<()> {
    request.set(REQUESTS.write(|slots| slots.insert(|_| entry))?);
    Ok(())
}

/// As [`hand_out`], for a [`plain`] request. Its entry is built in its slot.
#[inline(always)]
pub fn hand_out_plain(
    request: Request,
    first_peer: Option<u32>,
    comm: &Communicator,
    handle: Out<RequestHandle>,
) -> Result<()> {
    let entry = move |_| Entry {
        activity: match first_peer {
            Some(first_peer) => Activity::Receive { request, first_peer },
            None => Activity::Transfer(request),
        },
        blame: comm.origin(),
        restart: None,
    };
    handle.set(REQUESTS.write(
        #[inline(always)]
        move |slots| slots.insert(entry),
    )?);
    Ok(())
}

/// Gives the program a request for an operation that has started.
pub fn hand_out(activity: Activity, blame: Blame, request: Out<RequestHandle>) -> Result<()> {
    insert(Entry { activity, blame, restart: None }, request)
}

/// What a request is doing, and where its errors go. A null request is inactive.
pub fn inspect(request: RequestHandle) -> Result<(Activity, Blame)> {
    if request == REQUEST_NULL {
        return Ok((Activity::Inactive, Blame::Nothing));
    }
    REQUESTS.read(|slots| slots.get(request).map(|entry| (entry.activity.clone(), entry.blame)))
}

/// The engine's request behind one that is not persistent and owns nothing; for a receive, with its `first_peer`.
#[inline(always)]
pub fn plain(handle: RequestHandle) -> Option<(Request, Option<u32>)> {
    REQUESTS.read(
        #[inline(always)]
        |slots| match *slots.find(handle)? {
            Entry { activity: Activity::Transfer(request), restart: None, .. } => Some((request, None)),
            Entry { activity: Activity::Receive { request, first_peer }, restart: None, .. } => {
                Some((request, Some(first_peer)))
            }
            _ => None,
        },
    )
}

/// Frees a [`plain`] request that has ended with `outcome`.
#[inline(always)]
pub fn free_plain(request: Out<RequestHandle>, outcome: Result<()>) -> Result<()> {
    #[cold]
    fn blamed(error: Error, request: RequestHandle) -> Error {
        error.blaming(inspect(request).map_or(Blame::Nothing, |(_, blame)| blame))
    }
    let handle = request.replace(REQUEST_NULL);
    let outcome = outcome.map_err(|error| blamed(error, handle));
    REQUESTS.write(
        #[inline(always)]
        |slots| std::mem::forget(slots.take(handle)),
    );
    outcome
}

/// Waits for a request, and then frees it or, if it is persistent, makes it inactive.
fn complete(request: Out<RequestHandle>, call: Call, status: StatusOut) -> Result<()> {
    let handle = request.get();
    let (activity, blame) = inspect(handle)?;
    let outcome = activity.wait(call, status);
    if handle != REQUEST_NULL {
        // `activity` is dropped after the table is let go, so no destructor runs inside it.
        REQUESTS.write(|slots| match slots.get_mut(handle)? {
            Entry { activity, restart: Some(_), .. } => {
                *activity = Activity::Inactive;
                Ok(())
            }
            _ => slots.remove(handle).map(|_| request.set(REQUEST_NULL)),
        })?;
    }
    outcome.map_err(|error| error.blaming(blame))
}

/// Releases the abandoned operations that have ended.
pub fn release_abandoned() -> Result<()> {
    let ended: Vec<_> = lock(&ABANDONED).extract_if(.., |operation| operation.blocker().is_none()).collect();
    ended.iter().map(|operation| operation.release()).fold(Ok(()), Result::and)
}
