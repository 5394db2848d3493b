//! The table of peers, and which of them have left.

use std::sync::Arc;

use ringmesh_bootstrap::maps::{FxHashMap, FxHashSet};
use ringmesh_transport::{AddressBook, PeerId};

use super::Group;
use crate::Error;

pub(crate) struct Peers {
    pub book: Arc<AddressBook>,
    /// By identity, because word of a death may come before the address book has that peer.
    lost: FxHashMap<PeerId, Error>,
    /// The same, in the order in which this rank heard of them.
    losses: Vec<PeerId>,
    finalized: FxHashSet<PeerId>,
}

impl Peers {
    pub fn new(book: Arc<AddressBook>) -> Self {
        Self { book, lost: FxHashMap::default(), losses: Vec::new(), finalized: FxHashSet::default() }
    }

    /// This rank's index.
    #[inline]
    pub fn own(&self) -> u32 {
        self.book.own()
    }

    /// The identity of the process that has this number in this rank's job.
    pub fn in_own_job(&self, number: u32) -> PeerId {
        PeerId { rank: number, ..self.book.id(self.own()) }
    }

    /// The number by which this rank's coordinator knows a peer; `None` for a peer of another job.
    pub fn number(&self, peer: u32) -> Option<u32> {
        let id = self.book.id(peer);
        (id == self.in_own_job(id.rank)).then_some(id.rank)
    }

    /// "rank 3", for a message.
    pub fn name(&self, peer: u32) -> String {
        let job = if self.number(peer).is_some() { "" } else { " of another job" };
        format!("rank {}{job}", self.book.id(peer).rank)
    }

    /// "rank 3 on b".
    pub fn name_and_host(&self, peer: u32) -> String {
        format!("{} on {}", self.name(peer), self.book.host(peer))
    }

    /// False if that was known.
    pub fn note_lost(&mut self, id: PeerId, error: &Error) -> bool {
        let is_news = !self.lost.contains_key(&id);
        if is_news {
            self.lost.insert(id, error.clone());
            self.losses.push(id);
        }
        is_news
    }

    pub fn note_finalized(&mut self, id: PeerId) {
        self.finalized.insert(id);
    }

    /// Why a peer counts as dead, if it does.
    #[inline]
    pub fn loss(&self, peer: u32) -> Option<&Error> {
        if self.any_lost() { self.lost.get(&self.book.id(peer)) } else { None }
    }

    #[inline(always)]
    pub fn any_lost(&self) -> bool {
        !self.losses.is_empty()
    }

    pub fn latest_loss(&self) -> Option<&Error> {
        self.lost.get(self.losses.last()?)
    }

    pub fn has_finalized(&self, peer: u32) -> bool {
        self.finalized.contains(&self.book.id(peer))
    }

    pub fn has_left(&self, peer: u32) -> bool {
        self.loss(peer).is_some() || self.has_finalized(peer)
    }

    /// The ranks of a group that are lost, in the order in which this rank heard of them.
    pub fn lost_ranks(&self, group: &Group) -> Vec<(u32, Error)> {
        let rank = |id: &PeerId| Some((group.rank_of(self.book.index_of(*id)?)?, self.lost[id].clone()));
        self.losses.iter().filter_map(rank).collect()
    }
}
