//! The open windows of a rank: frames in and out, retries and failure.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ringmesh_bootstrap::maps::FxHashMap;
use ringmesh_transport::Header;

use super::access::Operation as Access;
use super::origin::{LOCK, Origin};
use super::target::{Reply, Server};
use super::wire::{Command, Frame, Refusal};
use crate::Request;
use crate::data::View;
use crate::message::{Messages, Operation, Transfer, Violation};

struct Open {
    server: Server,
    /// By the peer that is their target.
    origins: FxHashMap<u32, Origin>,
    /// Tells callers that never take the engine's lock.
    closed: Arc<AtomicBool>,
    is_served: bool,
}

/// The window layer of one rank.
#[derive(Default)]
pub(crate) struct Windows {
    /// By the id of each window's own communicator.
    open: FxHashMap<u64, Open>,
    /// [`Self::retry`] must be called about a millisecond from now.
    pub needs_tick: bool,
}

fn replies(messages: &mut Messages, window: u64) -> impl Reply {
    move |to, frame: Frame, payload: &[u8]| {
        messages.send_view(to, frame.encode(window, payload.len()), View::of(payload), true)
    }
}

fn is_lock_wait(operation: &Operation) -> bool {
    matches!(operation.transfer, Transfer::Reply(LOCK))
}

impl Windows {
    pub fn open(&mut self, id: u64, server: Server, closed: Arc<AtomicBool>) {
        self.open.insert(id, Open { server, origins: FxHashMap::default(), closed, is_served: false });
    }

    pub fn mark_served(&mut self, id: u64, messages: &mut Messages) {
        if let Some(open) = self.open.get_mut(&id) {
            messages.served += usize::from(!std::mem::replace(&mut open.is_served, true));
        }
    }

    /// After this no rank touches the window's memory, nor the engine a buffer of its operations.
    pub fn close(&mut self, id: u64, messages: &mut Messages) {
        if let Some(open) = self.open.remove(&id) {
            open.server.part().expose(false);
            messages.mesh.linked().iter().for_each(|&peer| messages.mesh.await_writes(peer));
            messages.served -= usize::from(open.is_served);
            open.closed.store(true, Ordering::Relaxed);
        }
    }

    pub fn ids(&self) -> Vec<u64> {
        self.open.keys().copied().collect()
    }

    /// This rank's operations on the part of `peer`. `None` if the window is closed.
    #[inline]
    pub fn origin(&mut self, id: u64, peer: u32) -> Option<&mut Origin> {
        Some(self.open.get_mut(&id)?.origins.entry(peer).or_insert_with(|| Origin::new(id, peer)))
    }

    /// The same for all parts that were ever reached by frames.
    pub fn origins(&mut self, id: u64) -> impl Iterator<Item = &mut Origin> {
        self.open.get_mut(&id).into_iter().flat_map(|open| open.origins.values_mut())
    }

    pub fn server(&mut self, id: u64) -> Option<&mut Server> {
        self.open.get_mut(&id).map(|open| &mut open.server)
    }

    /// Acts on a frame of a window. A flush must follow.
    pub fn handle(
        &mut self,
        messages: &mut Messages,
        from: u32,
        header: &Header,
        payload: &[u8],
    ) -> Result<(), Violation> {
        let (id, frame) = (header.context, Frame::decode(header).ok_or("a malformed frame for a window")?);
        if messages.communicators.find(id).is_some_and(|communicator| !communicator.group.contains(from)) {
            return Err("a frame for a window of others");
        }
        match (frame, self.open.get_mut(&id)) {
            (Frame::Command { command, confirm }, Some(open)) => {
                if matches!(command, Command::Access { operation: Access::Put, .. }) && open.server.part().is_exposed()
                {
                    messages.mesh.allow_writes(from);
                }
                open.server.serve(from, command, confirm, payload, &mut replies(messages, id))?;
                self.needs_tick |= open.server.needs_ticks();
            }
            (Frame::Answer(refusal), Some(open)) => {
                let origin = open.origins.get_mut(&from).ok_or("an answer from a window that nobody asked for")?;
                origin.take_answer(messages, refusal, payload)?;
            }
            (Frame::Grant { token }, Some(_)) => match messages.requests.get(Request(token)).map(|entry| &entry.body) {
                Some(wait) if is_lock_wait(wait) && (wait.key.context, wait.key.peer) == (id, from) => {
                    messages.finish(Request(token), None)
                }
                _ => return Err("a lock that nobody asked for"),
            },
            // The origin hears of a failure by other ways, and with its cause.
            (Frame::Command { confirm: true, .. }, None) if messages.communicators.revocation(id).is_none() => {
                replies(messages, id)(from, Frame::Answer(Some(Refusal::Closed)), &[]);
            }
            (_, None) => {}
        }
        Ok(())
    }

    /// Goes on with commands that found a latch taken, and with queues for locks.
    #[cold]
    pub fn retry(&mut self, messages: &mut Messages, is_tick: bool) {
        self.needs_tick = false;
        for (&id, open) in &mut self.open {
            let violations = open.server.retry(is_tick, &mut replies(messages, id));
            violations.into_iter().for_each(|(origin, what)| messages.note_violation(origin, what));
            self.needs_tick |= open.server.needs_ticks();
        }
        // A frame for a link that is not there yet changes nothing else that a sleeper would notice.
        messages.changes += u64::from(messages.has_backlog());
        messages.flush();
    }

    /// The peers that may hold a lock for which this rank waits, or keeps a queue. Nobody records who does.
    pub fn possible_lock_holders(&self, messages: &Messages) -> Vec<u32> {
        let awaited =
            messages.requests.iter().filter(|entry| is_lock_wait(&entry.body)).map(|entry| entry.body.key.context);
        let queued = self.open.iter().filter(|(_, open)| open.server.has_lock_waiters()).map(|(&id, _)| id);
        let communicators = awaited.chain(queued).filter_map(|id| messages.communicators.find(id));
        communicators.flat_map(|communicator| communicator.group.peers.iter().copied()).collect()
    }
}
