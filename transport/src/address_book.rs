//! Who a rank's peers are, and how to reach them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use ringmesh_bootstrap::maps::FxHashMap;
use ringmesh_bootstrap::{Card, Contact, Directory, Secret};

/// Names a process, the same way in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId {
    /// Its job.
    pub job: u64,
    /// Its number in that job.
    pub rank: u32,
}

/// A peer that is not of this rank's world.
struct Added {
    id: PeerId,
    host: String,
    is_local: bool,
    shares_memory: bool,
}

#[derive(Default)]
struct Learned {
    indices: FxHashMap<PeerId, u32>,
    contacts: FxHashMap<u32, Contact>,
}

/// The peers of one rank, by index. The ranks that were started with it, its world, come first and in their order.
/// Others get the next index when they are added, so their indices differ from process to process.
///
/// It only grows, and any thread may read it.
pub struct AddressBook {
    world: Directory,
    /// The world's rank 0.
    first: PeerId,
    own: u32,
    secret: Secret,
    added: boxcar::Vec<Added>,
    learned: Mutex<Learned>,
}

impl AddressBook {
    /// The book of rank `own` of a world whose rank 0 is `first`.
    pub fn new(world: Directory, first: PeerId, own: u32, secret: Secret) -> Self {
        Self { world, first, own, secret, added: boxcar::Vec::new(), learned: Mutex::default() }
    }

    /// The hosts of the world.
    #[inline]
    pub fn world(&self) -> &Directory {
        &self.world
    }

    /// This rank's index.
    #[inline]
    pub fn own(&self) -> u32 {
        self.own
    }

    /// How many peers it has, this rank included.
    pub fn count(&self) -> u32 {
        self.world.size() + self.added.count() as u32
    }

    /// What a peer must prove to connect to this rank.
    pub fn secret(&self) -> &Secret {
        &self.secret
    }

    /// This rank's card as it joined.
    pub fn own_card(&self) -> &Card {
        self.world.card(self.own).expect("a directory has its own rank's card")
    }

    /// A peer's name in all processes.
    pub fn id(&self, peer: u32) -> PeerId {
        self.added(peer).map_or(PeerId { rank: self.first.rank + peer, ..self.first }, |added| added.id)
    }

    /// The reverse of [`Self::id`].
    pub fn index_of(&self, id: PeerId) -> Option<u32> {
        let in_world = id.rank.checked_sub(self.first.rank).filter(|&rank| rank < self.world.size());
        in_world.filter(|_| id.job == self.first.job).or_else(|| self.learned().indices.get(&id).copied())
    }

    /// The name of a peer's host.
    pub fn host(&self, peer: u32) -> &str {
        self.added(peer).map_or_else(|| &self.world.host(peer).name, |added| &added.host)
    }

    /// Whether a peer runs on this rank's host.
    pub fn is_local(&self, peer: u32) -> bool {
        let in_world = || self.world.host_index(peer) == self.world.host_index(self.own);
        self.added(peer).map_or_else(in_world, |added| added.is_local)
    }

    /// Whether a peer is this rank, or on its host with neither held to TCP.
    pub fn shares_memory(&self, peer: u32) -> bool {
        let offers = self.added(peer).map_or_else(|| self.world.shares_memory(peer), |added| added.shares_memory);
        peer == self.own || (offers && self.world.shares_memory(self.own) && self.is_local(peer))
    }

    /// How to dial a peer, if that is known yet.
    pub fn contact(&self, peer: u32) -> Option<Contact> {
        let learned = self.learned().contacts.get(&peer).cloned();
        learned.or_else(|| Some(self.in_own_job(peer, self.world.card(peer)?.clone())))
    }

    /// The contact of a peer of this rank's job that has this card.
    pub fn in_own_job(&self, peer: u32, card: Card) -> Contact {
        let PeerId { job, rank } = self.id(peer);
        Contact { job, rank, card, secret: self.secret.clone() }
    }

    /// Adds a peer, or replaces its contact, and returns its index.
    pub(crate) fn add(&self, contact: &Contact) -> u32 {
        let (id, card) = (PeerId { job: contact.job, rank: contact.rank }, &contact.card);
        let peer = self.index_of(id).unwrap_or_else(|| {
            let (is_local, shares_memory) = (card.host_key == self.own_card().host_key, card.local_socket.is_some());
            let added = Added { id, host: card.host.clone(), is_local, shares_memory };
            let peer = self.world.size() + self.added.push(added) as u32;
            self.learned().indices.insert(id, peer);
            peer
        });
        self.learned().contacts.insert(peer, contact.clone());
        peer
    }

    fn added(&self, peer: u32) -> Option<&Added> {
        self.added.get(peer.checked_sub(self.world.size())? as usize)
    }

    fn learned(&self) -> MutexGuard<'_, Learned> {
        self.learned.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
