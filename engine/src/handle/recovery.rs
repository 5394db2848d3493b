//! How the members of a communicator go on after a loss: they agree, and make a communicator of those who are left.

use std::sync::{Arc, OnceLock};

use ringmesh_bootstrap::Up;

use crate::agreement::{Absence, Decision, Started};
use crate::membership::hash;
use crate::{Call, Comm, Error, ErrorKind, Request, Result};

/// An agreement that has started. Once its request has succeeded, it tells the same on every member that lives.
pub struct Agreement {
    comm: Comm,
    request: Request,
    number: u64,
    decision: Arc<OnceLock<Decision>>,
}

impl Comm {
    /// Starts an agreement among the members that are left, even if the communicator is revoked or more of them die.
    ///
    /// All make their agreements in the same order, which is apart from that of their collectives.
    pub fn start_agreement(&self, call: Call, flags: u64) -> Result<Agreement> {
        let mut entered = self.engine().shared.enter(call);
        let state = &mut *entered;
        if let Some(error) = &state.messages.communicators.all_failed {
            return Err(error.in_call(call, self.engine().rank()));
        }
        let Started { request, number, decision } = state.agreements.start(&mut state.messages, self.0.slot, flags);
        state.follow_up();
        Ok(Agreement { comm: self.clone(), request, number, decision })
    }

    /// Makes an agreement, and waits for it.
    pub fn agree(&self, call: Call, flags: u64) -> Result<Agreement> {
        let agreement = self.start_agreement(call, flags)?;
        self.engine().wait(call, agreement.request).map(|_| agreement)
    }

    /// A communicator of the members that have neither been lost nor finalized. All of those call it.
    /// It starts with [`Comm::revoke_if_failed`].
    pub fn survivors(&self, call: Call) -> Result<Comm> {
        self.revoke_if_failed();
        Ok(self.agree(call, 0)?.survivors())
    }

    /// After the loss of a member, brings the others out of their calls too: one may be blocked on a rank that lives.
    pub fn revoke_if_failed(&self) {
        self.error().into_iter().for_each(|error| self.revoke(error));
    }
}

/// Apart from [`Agreement::request`], these panic unless that request has succeeded.
impl Agreement {
    /// It must be waited for or detached.
    pub fn request(&self) -> Request {
        self.request
    }

    fn decision(&self) -> &Decision {
        self.decision.get().expect("the agreement has succeeded")
    }

    /// The bitwise AND of the flags of all survivors, and perhaps of some who have died since they gave them.
    pub fn flags(&self) -> u64 {
        self.decision().flags
    }

    /// The first loss that some member had not [acknowledged](Comm::acknowledge) when it joined.
    pub fn unacknowledged_loss(&self) -> Option<Error> {
        let (&rank, _) = self.decision().absent.iter().find(|(_, absence)| **absence == Absence::Lost)?;
        let state = self.comm.engine().shared.enter_quietly();
        let known = state.messages.peers.loss(self.comm.world_ranks()[rank as usize]).cloned();
        Some(known.unwrap_or_else(|| Error::new(ErrorKind::PeerLost, format!("rank {rank} was lost"))))
    }

    /// The ranks that are neither lost nor finalized, in order.
    pub fn present(&self) -> impl Iterator<Item = u32> {
        (0..self.comm.size()).filter(|rank| !self.decision().absent.contains_key(rank))
    }

    /// A new communicator of [`Agreement::present`]. Each of them calls this once, or none does.
    pub fn survivors(&self) -> Comm {
        let peers = Vec::from_iter(self.present().map(|rank| self.comm.world_ranks()[rank as usize]));
        self.comm.engine().comm_of(&peers, hash([self.comm.id(), self.number]))
    }

    /// Like [`Agreement::survivors`], and the deaths that it leaves behind no longer fail the job.
    pub fn shrink(&self) -> Comm {
        let state = self.comm.engine().shared.enter_quietly();
        let lost = self.decision().absent.iter().filter(|(_, absence)| **absence == Absence::Lost);
        let lost = lost.map(|(&rank, _)| self.comm.world_ranks()[rank as usize]);
        let numbers = Vec::from_iter(lost.filter_map(|peer| state.messages.peers.number(peer)));
        if !numbers.is_empty() {
            state.coordinator.send(&Up::Acknowledged(numbers));
        }
        drop(state);
        self.survivors()
    }
}
