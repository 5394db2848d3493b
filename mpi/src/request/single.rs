//! Calls on one request.

use ringmesh_engine::Call;

use super::{Activity, REQUESTS, Restart, complete, ended, inspect};
use crate::abi::*;
use crate::environment::lifecycle::engine;
use crate::errors::{Error, Result, ensure, natural};

#[inline(always)]
pub fn wait(request: Out<RequestHandle>, status: StatusOut, call: Call) -> Result<()> {
    complete(request, call, status)
}

/// Gives the engine one turn, and says whether the request has ended.
fn has_ended(request: RequestHandle, call: Call) -> Result<bool> {
    let (activity, _) = inspect(request)?;
    Ok(match activity {
        Activity::Transfer(request) | Activity::Receive { request, .. } => engine().test_any(call, &[request]),
        _ if !activity.is_active() => true,
        _ => {
            engine().test_any(call, activity.blocker().as_slice());
            activity.blocker().is_none()
        }
    })
}

pub fn test(request: Out<RequestHandle>, flag: Out<i32>, status: StatusOut, call: Call) -> Result<()> {
    flag.set(has_ended(request.get(), call)?.into());
    let outcome = if flag.get() != 0 { complete(request, call, status) } else { Ok(()) };
    outcome.inspect_err(|error| flag.set((!error.is_pending()).into()))
}

pub fn request_get_status(request: RequestHandle, flag: Out<i32>, status: StatusOut) -> Result<()> {
    flag.set(has_ended(request, Call::named("MPI_Request_get_status"))?.into());
    if flag.get() != 0 { report(request, status) } else { Ok(()) }
}

/// The outcome of a request that has ended, which stays as it is.
pub(super) fn report(request: RequestHandle, status: StatusOut) -> Result<()> {
    let (activity, blame) = inspect(request)?;
    activity.report(status).map_err(|error| error.blaming(blame))
}

pub fn request_free(request: Out<RequestHandle>) -> Result<()> {
    if ended::is(request.get()) {
        request.set(REQUEST_NULL);
        return Ok(());
    }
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

#[inline(always)]
pub fn start(request: Out<RequestHandle>, call: Call) -> Result<()> {
    let handle = request.get();
    ensure(!ended::is(handle), ERR_REQUEST, || format!("request {handle} is not persistent"))?;
    // The table must not be held during the start, so the function is taken out of it meanwhile.
    let (restart, blame) = REQUESTS.write(|slots| {
        let entry = slots.get_mut(handle)?;
        let is_active = entry.activity.is_active();
        let why = if entry.restart.is_some() { "still active" } else { "not persistent" };
        let refusal = || Error::new(ERR_REQUEST, format!("request {handle} is {why}")).blaming(entry.blame);
        Ok::<_, Error>((entry.restart.take_if(|_| !is_active).ok_or_else(refusal)?, entry.blame))
    })?;
    let started = match restart {
        Restart::Plain(ref start, first_peer) => match start(call) {
            Ok(request) => return put_back(handle, restart, || Activity::plain(request, first_peer)),
            Err(error) => Activity::failed(error.into()),
        },
        Restart::Other(ref start) => start(call),
    };
    match started {
        Ok(activity) => put_back(handle, restart, || activity),
        Err(error) => put_back(handle, restart, || Activity::Inactive).and(Err(error.blaming(blame))),
    }
}

#[inline(always)]
fn put_back(handle: RequestHandle, restart: Restart, activity: impl FnOnce() -> Activity) -> Result<()> {
    REQUESTS.write(
        #[inline(always)]
        |slots| {
            let entry = slots.get_mut(handle)?;
            // The old values are `Inactive` and `None`, and forgetting them keeps drop code off the fast path.
            std::mem::forget((std::mem::replace(&mut entry.activity, activity()), entry.restart.replace(restart)));
            Ok(())
        },
    )
}

pub fn startall(count: i32, requests: Values<RequestKind>, call: Call) -> Result<()> {
    let requests = requests.elements(natural(count, ERR_COUNT, "count")?)?;
    (0..count as usize).try_for_each(|index| requests.update(index, |request| start(request, call)))
}
