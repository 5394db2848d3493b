//! Calls on one request.

use ringmesh_engine::Call;

use super::{REQUESTS, complete, inspect};
use crate::abi::*;
use crate::environment::lifecycle::engine;
use crate::errors::{Error, Result, natural};

#[inline(never)]
pub fn wait(request: Out<RequestHandle>, status: StatusOut, call: Call) -> Result<()> {
    complete(request, call, status)
}

/// Gives the engine one turn, and says whether the request has ended.
fn has_ended(request: RequestHandle) -> Result<bool> {
    let (activity, _) = inspect(request)?;
    if activity.is_active() {
        engine().progress();
    }
    Ok(activity.blocker().is_none())
}

pub fn test(request: Out<RequestHandle>, flag: Out<i32>, status: StatusOut, call: Call) -> Result<()> {
    flag.set(has_ended(request.get())?.into());
    if flag.get() != 0 { complete(request, call, status) } else { Ok(()) }
}

pub fn request_get_status(request: RequestHandle, flag: Out<i32>, status: StatusOut) -> Result<()> {
    flag.set(has_ended(request)?.into());
    if flag.get() != 0 { report(request, status) } else { Ok(()) }
}

/// The outcome of a request that has ended, which stays as it is.
pub(super) fn report(request: RequestHandle, status: StatusOut) -> Result<()> {
    let (activity, blame) = inspect(request)?;
    activity.report(status).map_err(|error| error.blaming(blame))
}

pub fn request_free(request: Out<RequestHandle>) -> Result<()> {
    let entry = REQUESTS.write(|slots| slots.remove(request.get()))?;
    request.set(REQUEST_NULL);
    entry.activity.abandon().map_err(|error| error.blaming(entry.blame))
}

pub fn cancel(request: Out<RequestHandle>) -> Result<()> {
    if request.get() == REQUEST_NULL {
        return Err(REQUEST_NULL.invalid());
    }
    let (activity, blame) = inspect(request.get())?;
    activity.cancel().map_err(|error| error.blaming(blame))
}

pub fn start(request: Out<RequestHandle>, call: Call) -> Result<()> {
    let handle = request.get();
    let (restart, active, blame) = REQUESTS.read(|slots| {
        slots.get(handle).map(|entry| (entry.restart.clone(), entry.activity.is_active(), entry.blame))
    })?;
    let started = match restart {
        Some(restart) if !active => restart(call),
        Some(_) => Err(Error::new(ERR_REQUEST, format!("request {handle} is still active"))),
        None => Err(Error::new(ERR_REQUEST, format!("request {handle} is not persistent"))),
    };
    let activity = started.map_err(|error| error.blaming(blame))?;
    REQUESTS.write(|slots| slots.get_mut(handle).map(|entry| entry.activity = activity))
}

pub fn startall(count: i32, requests: Values<RequestKind>, call: Call) -> Result<()> {
    let requests = requests.elements(natural(count, ERR_COUNT, "count")?)?;
    (0..count as usize).try_for_each(|index| requests.update(index, |request| start(request, call)))
}
