//! Ends the operations of communicators that have failed.

use ringmesh_transport::Header;

use crate::message::{Destination, Key, LONGEST_NOTE, kind};
use crate::operation::{Body, Owner};
use crate::state::State;
use crate::{Error, ErrorKind, Request};

/// The kinds of error that one rank passes on to others, by their number in a frame.
const PASSED_ON: [ErrorKind; 5] =
    [ErrorKind::Aborted, ErrorKind::Mismatch, ErrorKind::PeerLost, ErrorKind::Stuck, ErrorKind::System];

impl State {
    /// Fails the communicator `id` here and, with `tell_members`, on its other ranks. Its first error stays.
    pub fn revoke(&mut self, id: u64, error: Error, tell_members: bool) {
        match self.context_slots.get(&id).map(|&slot| &mut self.contexts[slot]) {
            Some(context) if context.error.is_some() => {}
            Some(context) => {
                context.error = Some(error.clone());
                let members = context.group.clone();
                let text = error.to_string();
                let text = &text.as_bytes()[..text.len().min(LONGEST_NOTE)];
                let code = PASSED_ON.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
                for &member in members.world_ranks.iter().filter(|_| tell_members) {
                    if member != self.rank {
                        self.send_frame(member, Header::new(kind::REVOKE, text.len(), id, code as u32, [0; 2]), text);
                    }
                }
            }
            None if self.faults.freed.iter().any(|freed| freed.0 == id) => {}
            None => _ = self.faults.early.entry(id).or_insert_with(|| error.clone()),
        }
        self.fail_operations(&error, |key| key.context & !1 == id);
    }

    pub fn heard_revoke(&mut self, header: &Header, text: &[u8]) {
        let kind = PASSED_ON.get(header.tag as usize).copied().unwrap_or(ErrorKind::Aborted);
        self.faults.condemn(header.context & !1, Error::new(kind, String::from_utf8_lossy(text)), false);
    }

    /// Fails every communicator, now and for ever.
    pub fn fail_all(&mut self, error: Error) {
        self.faults.failed.get_or_insert_with(|| error.clone());
        self.contexts.iter_mut().for_each(|(_, context)| _ = context.error.get_or_insert_with(|| error.clone()));
        self.fail_operations(&error, |_| true);
    }

    /// Fails every communicator of which `peer` is a member.
    pub(super) fn lose(&mut self, peer: u32, why: String, tell_members: bool) {
        let error = self.faults.lost.entry(peer).or_insert_with(|| Error::new(ErrorKind::PeerLost, why)).clone();
        self.faults.suspects.retain(|suspect| suspect.peer != peer);
        // Operations outlive their communicator's handle, and then nothing says who its members were.
        let orphans = self
            .operations
            .iter()
            .map(|(_, operation)| operation.key.context & !1)
            .filter(|id| !self.context_slots.contains_key(id));
        let shared = self
            .contexts
            .iter()
            .filter(|(_, context)| context.group.rank_of(peer).is_some())
            .map(|(_, context)| context.id);
        let mut doomed: Vec<u64> = orphans.chain(shared).collect();
        doomed.sort_unstable();
        doomed.dedup();
        doomed.into_iter().for_each(|id| self.revoke(id, error.clone(), tell_members));
        self.hang_up(peer);
    }

    fn fail_operations(&mut self, error: &Error, doomed: impl Fn(Key) -> bool) {
        self.changes += 1;
        let pending = self
            .operations
            .iter()
            .map(|(_, operation)| operation)
            .filter(|operation| !operation.is_done() && doomed(operation.key));
        let mut requests: Vec<(bool, Request)> =
            pending.map(|operation| (!matches!(operation.owner, Owner::Step { .. }), operation.request)).collect();
        self.posted.remove_where(|key, _| doomed(key));
        self.fail_windows(&doomed);
        for peer in 0..self.peers.len() {
            self.unlend(peer as u32, &doomed);
            if let Some(incoming) = &mut self.peers[peer].incoming
                && let Destination::Receive(request) = incoming.destination
                && doomed(self.operations[request.slot()].key)
            {
                incoming.destination = Destination::Nowhere;
            }
        }
        // Steps first, then their collectives.
        requests.sort_by_key(|request| request.0);
        for (_, request) in requests {
            if let Body::Collective(run) = self.operations[request.slot()].body {
                self.executor.unload(run);
            }
            self.finish(request, Err(error.clone()));
        }
    }
}
