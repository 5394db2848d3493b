//! Communicators: ordered sets of ranks whose messages never meet another's.

use std::sync::Arc;

use ringmesh_bootstrap::Up;
use ringmesh_datatypes::Basic;

use super::Engine;
use super::engine::WORLD_SLOT;
use super::order::Order;
use crate::membership::Group;
use crate::progress::{Entered, State};
use crate::{Buffer, Call, Collective, Error, Result};

/// A communicator. Clones are the same one; operations go on after the last is dropped.
#[derive(Clone)]
pub struct Comm(pub(super) Arc<Inner>);

pub(super) struct Inner {
    engine: Engine,
    pub slot: usize,
    id: u64,
    pub group: Arc<Group>,
    order: Order,
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.slot != WORLD_SLOT {
            self.engine.shared.enter_quietly().close_communicator(self.slot);
        }
    }
}

impl Comm {
    pub(super) fn at(engine: &Engine, state: &State, slot: usize) -> Self {
        let communicator = &state.messages.communicators[slot];
        let (id, group) = (communicator.id, communicator.group.clone());
        Self(Arc::new(Inner { engine: engine.clone(), slot, id, group, order: Order::default() }))
    }

    /// This rank's number in the communicator.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.0.group.rank
    }

    /// How many ranks it has.
    #[inline]
    pub fn size(&self) -> u32 {
        self.0.group.size() as u32
    }

    /// Equal on all its members, and on no other communicator.
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// The rank that this handle belongs to.
    #[inline]
    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// Each member's index among the engine's peers. For a member of this rank's world, that is its rank there.
    #[inline]
    pub fn world_ranks(&self) -> &[u32] {
        &self.0.group.peers
    }

    /// A new communicator of the same ranks. All must call it in the same order, but it needs no message.
    pub fn duplicate(&self) -> Comm {
        self.child(Some(self.0.group.clone())).expect("this rank is a member")
    }

    /// Like [`Comm::duplicate`], for these of its ranks in this order; `None` if this one is not among them.
    /// Ranks that are in no list, or in different ones, call it too. All in the list must be in range.
    pub fn subset(&self, ranks: &[u32]) -> Option<Comm> {
        let peers = || Vec::from_iter(ranks.iter().map(|&rank| self.world_ranks()[rank as usize]));
        let rank = ranks.iter().position(|&rank| rank == self.rank());
        self.child(rank.map(|rank| Group::new(peers(), rank as u32, &self.engine().shared.book)))
    }

    fn child(&self, group: Option<Arc<Group>>) -> Option<Comm> {
        let mut state = self.engine().shared.enter_quietly();
        let origin = state.messages.communicators.next_child(self.0.slot);
        let slot = state.open_communicator(origin, group?);
        Some(Self::at(self.engine(), &state, slot))
    }

    /// A communicator for each colour, ordered by key and then by rank. A collective.
    pub fn split(&self, call: Call, color: Option<u32>, key: i64) -> Result<Option<Comm>> {
        let mut choices = vec![[color.map_or(-1, i64::from), key]; self.size() as usize];
        // SAFETY: the vector is not touched until the collective has ended.
        let output = unsafe { Buffer::of(choices.as_mut_ptr().cast(), 2 * choices.len(), Basic::I64) };
        self.run(call, &Collective::Allgather { input: None, output })?;
        Ok(self.split_by(&choices, |color| color >= 0))
    }

    /// The local part of a split, given each rank's colour and key. `None` unless this rank's colour `is_defined`.
    pub fn split_by<T: Ord + Copy>(&self, choices: &[[T; 2]], is_defined: impl Fn(T) -> bool) -> Option<Comm> {
        let color = Some(choices[self.rank() as usize][0]).filter(|&color| is_defined(color));
        let mut ranks = Vec::from_iter((0..self.size()).filter(|&rank| Some(choices[rank as usize][0]) == color));
        ranks.sort_by_key(|&rank| choices[rank as usize][1]);
        self.subset(&ranks)
    }

    /// Fails the communicator on all its ranks. Here, all its operations have let go of their buffers on return.
    pub fn revoke(&self, error: Error) {
        self.engine().shared.enter_quietly().revoke(self.id(), error, true);
        self.0.order.cancel();
    }

    /// Like [`Comm::revoke`], but tells no other rank, so that none fails before this one has said why it did.
    pub fn abandon(&self, error: Error) {
        self.engine().shared.enter_quietly().revoke(self.id(), error, false);
        self.0.order.cancel();
    }

    /// Why a collective would fail, if one would: the communicator is revoked, or a member is lost.
    pub fn error(&self) -> Option<Error> {
        self.engine().shared.enter_quietly().messages.communicators[self.0.slot].error().cloned()
    }

    /// Whether every call on it fails. After the mere loss of a member, the others can still exchange messages.
    pub fn is_revoked(&self) -> bool {
        self.revocation().is_some()
    }

    /// Why every call on it fails, if it does.
    pub fn revocation(&self) -> Option<Error> {
        self.engine().shared.enter_quietly().messages.communicators[self.0.slot].revoked.clone()
    }

    /// The ranks that are lost, in the order in which this one heard of them.
    pub fn failed(&self) -> Vec<u32> {
        self.engine().shared.enter_quietly().messages.communicators[self.0.slot]
            .lost
            .iter()
            .map(|lost| lost.0)
            .collect()
    }

    /// Acknowledges the first `count` of [`Comm::failed`], so that they no longer fail a receive from any source, nor
    /// the job. Returns how many are acknowledged now.
    pub fn acknowledge(&self, count: usize) -> usize {
        let mut state = self.engine().shared.enter_quietly();
        let communicator = &mut state.messages.communicators[self.0.slot];
        let (before, now) =
            (communicator.acknowledged, count.clamp(communicator.acknowledged, communicator.lost.len()));
        communicator.acknowledged = now;
        let peers =
            Vec::from_iter(communicator.lost[before..now].iter().map(|lost| self.world_ranks()[lost.0 as usize]));
        if !peers.is_empty() {
            state
                .coordinator
                .send(&Up::Acknowledged(peers.iter().filter_map(|&peer| state.messages.peers.number(peer)).collect()));
            state.messages.review_wildcards();
        }
        now
    }

    /// Where its calls queue. Two handles have the same one exactly if they are clones.
    pub(crate) fn order(&self) -> &Order {
        &self.0.order
    }

    /// Copies between two buffers, unless the communicator has failed. A revocation waits for the copy.
    pub(crate) fn copy(&self, call: Call, from: &Buffer, into: &Buffer) -> Result<()> {
        self.enter_for(call, true).map(|_entered| into.copy_from(from))
    }

    /// Locks the engine, unless the communicator is revoked.
    #[inline(always)]
    pub(crate) fn enter(&self, call: Call) -> Result<Entered<'_>> {
        self.enter_for(call, false)
    }

    #[inline(always)]
    pub(super) fn enter_for(&self, call: Call, collective: bool) -> Result<Entered<'_>> {
        self.0.order.give_way(collective);
        let state = self.engine().shared.enter(call);
        let communicator = &state.messages.communicators[self.0.slot];
        match if collective { communicator.error() } else { communicator.revoked.as_ref() } {
            None => Ok(state),
            Some(error) => Err(error.in_call(call, self.engine().rank())),
        }
    }
}
