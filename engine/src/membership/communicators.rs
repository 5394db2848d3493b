//! The table of communicators: their ids, and which have failed.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use ringmesh_bootstrap::maps::FxHashMap;
use slab::Slab;

use super::{Group, Peers, hash};
use crate::{Error, ErrorKind};

pub(crate) struct Communicator {
    /// It is even. Its own messages carry it as their context, and those of its collectives the next odd number.
    pub id: u64,
    pub group: Arc<Group>,
    /// Once set, every call fails with it.
    pub revoked: Option<Error>,
    /// The members that are lost, in order. While there is one, every collective fails.
    pub lost: Vec<(u32, Error)>,
    /// How many of those the program has acknowledged. Any other fails a receive from any source.
    pub acknowledged: usize,
    children: u64,
}

impl Communicator {
    /// Why a collective on it would fail.
    #[inline(always)]
    pub fn error(&self) -> Option<&Error> {
        self.revoked.as_ref().or(self.lost.first().map(|(_, error)| error))
    }

    pub fn unacknowledged_loss(&self) -> Option<&Error> {
        self.lost.get(self.acknowledged).map(|(_, error)| error)
    }
}

/// Where a communicator comes from. With its members, that decides its id, so they need not talk to agree on one.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    World,
    /// See [`Communicators::next_child`].
    Child {
        parent: u64,
        number: u64,
    },
    /// The next that these members make with this label.
    Label(u64),
}

#[derive(Default)]
pub(crate) struct Communicators {
    open: Slab<Communicator>,
    slots: FxHashMap<u64, usize>,
    /// How many were made from each pair of a label and a group.
    labelled: FxHashMap<(u64, u64), u64>,
    /// The ids that have failed and are not open: either freed, or revoked by a peer before this rank made them.
    failed_ids: FxHashMap<u64, Error>,
    /// Once set, every communicator fails with it, new ones too.
    pub all_failed: Option<Error>,
}

impl Communicators {
    /// Counts a child of the communicator in `slot`. All its members must, also those that the child leaves out.
    pub fn next_child(&mut self, slot: usize) -> Origin {
        let parent = &mut self.open[slot];
        parent.children += 1;
        Origin::Child { parent: parent.id, number: parent.children }
    }

    /// Registers a communicator and returns its slot.
    pub fn open(&mut self, origin: Origin, group: Arc<Group>, peers: &Peers) -> usize {
        let words = match origin {
            Origin::World => [0, 0, 0],
            Origin::Child { parent, number } => [1, parent, number],
            Origin::Label(label) => {
                let made = self.labelled.entry((label, group.digest)).or_default();
                *made += 1;
                [2, label, *made]
            }
        };
        let id = hash(words.into_iter().chain([group.digest])) & !1;
        let mut revoked = self.all_failed.clone().or_else(|| self.failed_ids.remove(&id));
        if *self.slots.entry(id).or_insert(self.open.vacant_key()) != self.open.vacant_key() {
            revoked = Some(Error::new(ErrorKind::System, "the id of a new communicator collides with another's"));
        }
        let lost = peers.lost_ranks(&group);
        self.open.insert(Communicator { id, group, revoked, lost, acknowledged: 0, children: 0 })
    }

    pub fn close(&mut self, slot: usize) -> Communicator {
        let closed = self.open.remove(slot);
        if self.slots.get(&closed.id) == Some(&slot) {
            self.slots.remove(&closed.id);
        }
        closed
    }

    /// The slot of the communicator to which a frame's `context` belongs.
    pub fn slot_of(&self, context: u64) -> Option<usize> {
        self.slots.get(&(context & !1)).copied()
    }

    pub fn find(&self, context: u64) -> Option<&Communicator> {
        self.slot_of(context).map(|slot| &self.open[slot])
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Communicator)> {
        self.open.iter()
    }

    /// Marks a communicator as revoked. False if it was already: its first error stays.
    pub fn revoke(&mut self, id: u64, error: &Error) -> bool {
        let is_news = self.revocation(id).is_none();
        match self.slot_of(id) {
            _ if !is_news => {}
            Some(slot) => self.open[slot].revoked = Some(error.clone()),
            None => _ = self.failed_ids.insert(id, error.clone()),
        }
        is_news
    }

    /// Why the communicator of a context was revoked, whether or not it is open.
    pub fn revocation(&self, context: u64) -> Option<&Error> {
        match self.find(context) {
            Some(open) => open.revoked.as_ref(),
            None => self.all_failed.as_ref().or_else(|| self.failed_ids.get(&(context & !1))),
        }
    }

    pub fn revoke_all(&mut self, error: &Error) {
        self.all_failed.get_or_insert_with(|| error.clone());
        self.open.iter_mut().for_each(|(_, open)| _ = open.revoked.get_or_insert_with(|| error.clone()));
    }

    /// Notes a death in every communicator of which `peer` is a member.
    pub fn note_lost(&mut self, peer: u32, error: &Error) {
        for (_, open) in &mut self.open {
            open.lost.extend(open.group.rank_of(peer).map(|rank| (rank, error.clone())));
        }
    }
}

impl Index<usize> for Communicators {
    type Output = Communicator;

    #[inline(always)]
    fn index(&self, slot: usize) -> &Communicator {
        &self.open[slot]
    }
}

impl IndexMut<usize> for Communicators {
    #[inline(always)]
    fn index_mut(&mut self, slot: usize) -> &mut Communicator {
        &mut self.open[slot]
    }
}
