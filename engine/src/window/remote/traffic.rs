//! Joins the windows of a rank to its engine: frames in and out, timers and failure.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ringmesh_transport::Header;
use rustc_hash::FxHashMap;

use super::lane::Lane;
use super::server::{Breach, Reply, Server};
use super::wire::{Frame, Refusal};
use crate::Request;
use crate::data::View;
use crate::message::Key;
use crate::operation::{Body, Operation, Owner};
use crate::state::State;

/// What an operation of a window waits for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Completion,
    Lock,
}

impl Purpose {
    pub fn describe(self, peer: u32) -> String {
        match self {
            Self::Completion => format!("access to the window of rank {peer}"),
            Self::Lock => format!("lock on the window of rank {peer}"),
        }
    }
}

struct Open {
    server: Server,
    /// By the target's world rank.
    lanes: FxHashMap<u32, Lane>,
    /// Tells callers that never take the engine's lock.
    failed: Arc<AtomicBool>,
    /// Whether it counts among the engine's wildcards.
    watched: bool,
}

#[derive(Default)]
pub(crate) struct Windows {
    /// By the id of each window's own communicator.
    open: FxHashMap<u64, Open>,
    /// The buffer of the last frame, for the next.
    pub spare: Vec<u8>,
}

fn replies(state: &mut State, window: u64) -> impl Reply {
    move |to, frame: Frame, payload: &[u8]| {
        state.send_view(to, frame.encode(window, payload.len()), View::of(payload), true)
    }
}

impl State {
    pub(in super::super) fn open_window(&mut self, id: u64, server: Server, failed: Arc<AtomicBool>) {
        self.windows.open.insert(id, Open { server, lanes: FxHashMap::default(), failed, watched: false });
    }

    /// Has every pass look for demands, as it would for a message from any source.
    pub(in super::super) fn watch_window(&mut self, id: u64) {
        if let Some(open) = self.windows.open.get_mut(&id) {
            self.wildcards += usize::from(!std::mem::replace(&mut open.watched, true));
        }
    }

    /// After this the engine touches neither the window's memory nor a buffer of its operations.
    pub(in super::super) fn close_window(&mut self, id: u64) {
        if let Some(open) = self.windows.open.remove(&id) {
            self.wildcards -= usize::from(open.watched);
            open.failed.store(true, Ordering::Relaxed);
        }
    }

    /// Closes the windows whose communicators have failed. The caller ends their operations.
    pub fn fail_windows(&mut self, doomed: impl Fn(Key) -> bool) {
        let ids = self.windows.open.keys().copied().filter(|&context| doomed(Key { context, peer: 0, tag: 0 }));
        Vec::from_iter(ids).into_iter().for_each(|id| self.close_window(id));
    }

    /// Lends a window out of the state, so that `work` can send frames and end operations. Neither comes back here.
    #[inline]
    fn with_window<T>(&mut self, id: u64, work: impl FnOnce(&mut State, &mut Open) -> T) -> Option<T> {
        let mut windows = std::mem::take(&mut self.windows.open);
        let outcome = windows.get_mut(&id).map(|open| work(self, open));
        self.windows.open = windows;
        outcome
    }

    /// `None` if the window is closed.
    #[inline]
    pub(in super::super) fn with_lane<T>(
        &mut self,
        id: u64,
        peer: u32,
        work: impl FnOnce(&mut State, &mut Lane) -> T,
    ) -> Option<T> {
        self.with_window(id, |state, open| work(state, open.lanes.entry(peer).or_insert_with(|| Lane::new(id, peer))))
    }

    /// Visits the lanes that were ever used.
    pub(in super::super) fn for_each_lane(&mut self, id: u64, mut visit: impl FnMut(&mut State, &mut Lane)) {
        self.with_window(id, |state, open| open.lanes.values_mut().for_each(|lane| visit(state, lane)));
    }

    pub(in super::super) fn server(&mut self, id: u64) -> Option<&mut Server> {
        self.windows.open.get_mut(&id).map(|open| &mut open.server)
    }

    pub(super) fn begin_access(&mut self, window: u64, peer: u32, purpose: Purpose) -> Request {
        self.begin(Key { context: window, peer, tag: 0 }, Owner::Caller, Body::Access(purpose))
    }

    /// Acts on a frame of a window.
    pub fn window_frame(&mut self, from: u32, header: &Header, mut payload: Vec<u8>) -> Result<(), Breach> {
        let (id, frame) = (header.context, Frame::decode(header).ok_or("a malformed frame for a window")?);
        if self.context_of(id).is_some_and(|context| context.group.rank_of(from).is_none()) {
            return Err("a frame for a window of others");
        }
        let outcome = self.with_window(id, |state, open| match frame {
            Frame::Demand { demand, confirm } => {
                open.server.serve(from, demand, confirm, &payload, &mut replies(state, id))?;
                state.faults.set_alarm(open.server.next_retry());
                Ok(())
            }
            Frame::Answer(refusal) => match open.lanes.get_mut(&from) {
                Some(lane) => lane.take_answer(state, refusal, &payload),
                None => Err("an answer from a window that nobody asked for"),
            },
            Frame::Grant { token } => match state.operation(Request(token)) {
                Some(Operation { key, body: Body::Access(Purpose::Lock), .. })
                    if (key.context, key.peer) == (id, from) =>
                {
                    state.finish(Request(token), Ok(Default::default()));
                    Ok(())
                }
                _ => Err("a lock that nobody asked for"),
            },
        });
        // The origin hears of a failure by other ways, and with its cause.
        let failed =
            || self.faults.failed.is_some() || self.context_of(id).is_some_and(|context| context.error.is_some());
        if outcome.is_none() && matches!(frame, Frame::Demand { confirm: true, .. }) && !failed() {
            replies(self, id)(from, Frame::Answer(Some(Refusal::Closed)), &[]);
        }
        payload.clear();
        self.windows.spare = payload;
        outcome.unwrap_or(Ok(()))
    }

    /// Goes on with demands that found a latch taken, and with queues for locks.
    #[cold]
    pub fn retry_windows(&mut self) {
        for id in Vec::from_iter(self.windows.open.keys().copied()) {
            let breaches = self.with_window(id, |state, open| {
                let breaches = open.server.retry(&mut replies(state, id));
                state.faults.set_alarm(open.server.next_retry());
                breaches
            });
            breaches.into_iter().flatten().for_each(|(origin, breach)| self.distrust(origin, breach));
        }
        // A frame for a link that is not there yet changes nothing else that a sleeper would notice.
        self.changes += u64::from(!self.backlog.is_empty());
        self.mesh.flush();
    }

    /// The ranks that may hold a lock for which this rank waits, or keeps a queue. Nobody records who does.
    pub fn possible_lock_holders(&self) -> impl Iterator<Item = u32> {
        let awaited =
            self.operations.iter().filter(|(_, operation)| matches!(operation.body, Body::Access(Purpose::Lock)));
        let queued = self.windows.open.iter().filter(|(_, open)| open.server.has_lock_waiters());
        let ids = awaited.map(|(_, operation)| operation.key.context).chain(queued.map(|(&id, _)| id));
        ids.filter_map(|id| self.context_of(id)).flat_map(|context| context.group.world_ranks.iter().copied())
    }
}
