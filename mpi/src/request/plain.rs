//! Runs of plain requests, each of which stands for one request of the engine's. The table and the engine are locked
//! once for a run, and not once for each request. Anything unusual ends the run, and is left to [`super::complete`].

use ringmesh_engine::{Call, Request};

use super::{Activity, Entry, REQUESTS, ended};
use crate::abi::*;
use crate::environment::lifecycle::engine;
use crate::objects::Slots;

/// The longest run.
const RUN: usize = 32;
/// A search for any ended request asks the engine about this many at a time, since it often ends early.
const SEARCHED: usize = 8;

/// The engine's request behind a plain one and, for a receive, the first peer.
#[inline(always)]
fn find(slots: &Slots<RequestKind, Entry>, handle: RequestHandle) -> Option<(Request, Option<u32>)> {
    if ended::is(handle) {
        return Some((Request::COMPLETE, None));
    }
    match slots.find(handle)?.activity {
        Activity::Transfer(request) => Some((request, None)),
        Activity::Receive { request, first_peer } => Some((request, Some(first_peer))),
        _ => None,
    }
}

/// Completes requests from index `first` on, and returns how many. There may be more plain ones after them.
#[inline]
pub(super) fn complete_run(requests: Elements<RequestKind>, first: usize, call: Call, statuses: StatusOut) -> usize {
    let (mut awaited, mut first_peers) = ([Request::COMPLETE; RUN], [None; RUN]);
    let most = RUN.min(requests.iter().len() - first);
    let len = REQUESTS.read(|slots| {
        let is_plain = |&place: &usize| {
            find(slots, requests.get(first + place)).map(|found| (awaited[place], first_peers[place]) = found).is_some()
        };
        (0..most).take_while(is_plain).count()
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
            let handle = requests.get(index);
            match if ended::is(handle) { None } else { slots.get_mut(handle).ok() } {
                Some(Entry { activity, restart: Some(_), .. }) => *activity = Activity::Inactive,
                entry => {
                    if entry.is_some() {
                        // A plain request owns nothing.
                        std::mem::forget(slots.take(handle));
                    }
                    requests.update(index, |request| request.set(REQUEST_NULL));
                }
            }
        }
    });
    done
}

/// The index of a request that has ended. `None` may also mean that an unusual one ended the search.
#[inline]
pub(super) fn any_ended(requests: Elements<RequestKind>) -> Option<usize> {
    // Messages mostly arrive in the order of their requests.
    let first = requests.position(0, |handle| handle != REQUEST_NULL)?;
    let (request, _) = REQUESTS.read(|slots| find(slots, requests.get(first)))?;
    if engine().is_done(request) {
        return Some(first);
    }
    requests.position(first, ended::is).or_else(|| search(requests, first + 1))
}

fn search(requests: Elements<RequestKind>, first: usize) -> Option<usize> {
    let mut active = requests.iter().enumerate().skip(first).filter(|&(_, handle)| handle != REQUEST_NULL);
    loop {
        let (mut awaited, mut indices, mut len) = ([Request::COMPLETE; SEARCHED], [0; SEARCHED], 0);
        REQUESTS.read(|slots| {
            for (index, handle) in active.by_ref().take(SEARCHED) {
                let Some((request, _)) = find(slots, handle) else { break };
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
