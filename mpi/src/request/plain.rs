//! Runs of plain requests, each of which stands for one request of the engine's. The table and the engine are locked
//! once for a run, and not once for each request. Anything unusual ends the run, and is left to [`super::complete`].

use ringmesh_engine::{Call, Request};
use smallvec::SmallVec;

use super::{Activity, Entry, REQUESTS, ended};
use crate::abi::*;
use crate::environment::lifecycle::engine;
use crate::errors::Result;
use crate::objects::Slots;

/// The longest run.
const RUN: usize = 32;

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

/// The index of a request that has ended, after waiting for one. `None` if none is active, or some is unusual.
#[inline]
pub(super) fn wait_for_any(requests: Elements<RequestKind>, call: Call) -> Result<Option<usize>> {
    // Requests mostly end in their order, and programs such as mpi4py's tests rely on getting the first.
    let Some(first) = requests.position(0, |handle| handle != REQUEST_NULL) else { return Ok(None) };
    match REQUESTS.read(|slots| find(slots, requests.get(first))) {
        Some((request, _)) if engine().is_done(request) => Ok(Some(first)),
        Some(_) => requests.position(first, ended::is).map_or_else(|| search(requests, call), |ended| Ok(Some(ended))),
        None => Ok(None),
    }
}

fn search(requests: Elements<RequestKind>, call: Call) -> Result<Option<usize>> {
    let mut active = requests.iter().enumerate().filter(|&(_, handle)| handle != REQUEST_NULL);
    let (mut awaited, mut indices) = (SmallVec::<[Request; 2 * RUN]>::new(), SmallVec::<[u32; 2 * RUN]>::new());
    let are_plain = REQUESTS.read(|slots| {
        active.all(|(index, handle)| {
            indices.push(index as u32);
            find(slots, handle).map(|(request, _)| awaited.push(request)).is_some()
        })
    });
    Ok(if are_plain { Some(indices[engine().wait_any(call, &awaited)?] as usize) } else { None })
}
