//! Runs of plain requests, each of which stands for one request of the engine's. The table and the engine are locked
//! once for a run, and not once for each request. Anything unusual ends the run, and is left to [`super::complete`].

use ringmesh_engine::{Call, Request};

use super::{Activity, Entry, REQUESTS};
use crate::abi::*;
use crate::environment::lifecycle::engine;

/// The longest run.
const RUN: usize = 32;
/// A search for any ended request asks the engine about this many at a time, since it often ends early.
const SEARCHED: usize = 8;

/// Completes requests from index `first` on, and returns how many. There may be more plain ones after them.
#[inline]
pub(super) fn complete_run(requests: Elements<RequestKind>, first: usize, call: Call, statuses: StatusOut) -> usize {
    let (mut awaited, mut first_peers, mut len) = ([Request::COMPLETE; RUN], [None; RUN], 0);
    REQUESTS.read(|slots| {
        for index in (first..requests.iter().len()).take(RUN) {
            (awaited[len], first_peers[len]) = match slots.find(requests.get(index)).map(|entry| &entry.activity) {
                Some(&Activity::Transfer(request)) => (request, None),
                Some(&Activity::Receive { request, first_peer }) => (request, Some(first_peer)),
                _ => break,
            };
            len += 1;
        }
    });
    if len == 0 {
        return 0;
    }
    let done = engine().wait_each(call, &awaited[..len], |index, ended| {
        let status = statuses.at(first + index);
        match first_peers[index] {
            _ if ended.truncated => return false,
            Some(first_peer) => _ = super::report_receive(ended, first_peer, status),
            None => status.fill_blank(ended.cancelled),
        }
        true
    });
    REQUESTS.write(|slots| {
        for index in first..first + done {
            requests.update(index, |request| match slots.get_mut(request.get()) {
                Ok(Entry { activity, restart: Some(_), .. }) => *activity = Activity::Inactive,
                // A plain request owns nothing.
                _ => std::mem::forget(slots.take(request.replace(REQUEST_NULL))),
            });
        }
    });
    done
}

/// The index of the first request that has ended, if only null and plain ones come before it.
#[inline]
pub(super) fn first_ended(requests: Elements<RequestKind>) -> Option<usize> {
    let mut active = requests.iter().enumerate().filter(|&(_, handle)| handle != REQUEST_NULL);
    loop {
        let (mut awaited, mut indices, mut len) = ([Request::COMPLETE; SEARCHED], [0; SEARCHED], 0);
        REQUESTS.read(|slots| {
            for (index, handle) in active.by_ref().take(SEARCHED) {
                let Some(request) = slots.find(handle).and_then(|entry| entry.activity.sole_request()) else { break };
                (awaited[len], indices[len]) = (request, index);
                len += 1;
            }
        });
        match (len > 0).then(|| engine().first_done(&awaited[..len]))? {
            None if len == SEARCHED => {}
            found => return found.map(|found| indices[found]),
        }
    }
}
