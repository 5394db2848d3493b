//! Where links come from, and the table in which a mesh keeps them.

use ringmesh_bootstrap::Card;

use crate::link::{Link, Resources};
use crate::shm::ShmLink;

/// Makes links, and tells which of them have news. No method blocks.
pub trait Network: Send {
    /// Starts to connect to `peer`. Sooner or later it calls [`Links::add`] or [`Links::give_up`].
    fn dial(&mut self, peer: u32, links: &mut Links);

    /// Goes on with connections that are being made, and signals the links that have news.
    fn poll(&mut self, links: &mut Links);

    /// Goes on with the connections that waited for the address book to grow.
    fn resume(&mut self, links: &mut Links);

    /// Stops connecting to `peer`.
    fn forget(&mut self, peer: u32);

    /// Stops listening, and drops every connection that is not a link yet.
    fn stop(&mut self);

    /// The card by which a peer that joins later reaches this rank: from this host or, with `outward`, from any.
    fn listen(&mut self, outward: bool) -> ringmesh_bootstrap::Result<Card>;
}

/// Something that the mesh's user must deal with.
#[derive(Debug)]
pub enum Event {
    /// A link has ended after its last frame was read, or could not be made.
    Broken {
        /// The peer at its other end.
        peer: u32,
        /// The cause, with the peer as "it".
        why: String,
    },
    /// A peer cannot be dialed until the address book has its card.
    CardNeeded {
        /// Which one.
        peer: u32,
    },
    /// This process has run out of descriptors or memory.
    Exhausted {
        /// The cause and the cure.
        why: String,
    },
    /// A link is slower than it should be.
    Fallback {
        /// Which one, and the cause.
        why: String,
    },
    /// The control channel has news.
    Control,
}

pub(crate) enum State {
    Absent,
    Dialing,
    /// Apart from the others, so that its short frames take no indirect call.
    Shm(Box<ShmLink>),
    Other(Box<dyn Link>),
    Closed,
}

pub(crate) struct Slot {
    pub state: State,
    /// Whether it is in the list of that name.
    pub active: bool,
    pub unflushed: bool,
    pub holding: bool,
}

impl Slot {
    pub const ABSENT: Self = Self { state: State::Absent, active: false, unflushed: false, holding: false };

    #[inline]
    pub fn link(&mut self) -> Option<&mut dyn Link> {
        match &mut self.state {
            State::Shm(link) => Some(&mut **link),
            State::Other(link) => Some(&mut **link),
            _ => None,
        }
    }
}

/// One rank's links, by peer.
pub struct Links {
    pub(crate) slots: Vec<Slot>,
    /// The peers that have or had a link.
    pub(crate) linked: Vec<u32>,
    /// The links that may have a frame without signalling it.
    pub(crate) active: Vec<u32>,
    /// How many slots are in these two states.
    pub(crate) dialing: usize,
    pub(crate) streams: usize,
    pub(crate) events: Vec<Event>,
    pub(crate) resources: Resources,
}

impl Links {
    /// Whether `peer` has no link, and never had one.
    pub fn lacks(&self, peer: u32) -> bool {
        matches!(self.slots[peer as usize].state, State::Absent | State::Dialing)
    }

    /// Whether the link to `peer` has ended for good.
    pub fn is_closed(&self, peer: u32) -> bool {
        matches!(self.slots[peer as usize].state, State::Closed)
    }

    /// Takes a new link.
    pub fn add(&mut self, peer: u32, link: Box<dyn Link>) {
        self.install(peer, State::Other(link));
    }

    pub(crate) fn install(&mut self, peer: u32, link: State) {
        self.set(peer, link);
        self.linked.push(peer);
        self.activate(peer);
    }

    /// No link to `peer` can be made.
    pub fn give_up(&mut self, peer: u32, why: String) {
        self.set(peer, State::Closed);
        self.report(Event::Broken { peer, why });
    }

    /// Passes on [`Link::signal`].
    #[inline]
    pub fn signal(&mut self, peer: u32, hung_up: bool) {
        self.resources.moved += 1;
        if let Some(link) = self.slots[peer as usize].link() {
            link.signal(hung_up);
            self.activate(peer);
        }
    }

    /// Queues an event for the mesh's user.
    pub fn report(&mut self, event: Event) {
        self.resources.moved += 1;
        self.events.push(event);
    }

    #[inline]
    pub(crate) fn activate(&mut self, peer: u32) {
        if !std::mem::replace(&mut self.slots[peer as usize].active, true) {
            self.active.push(peer);
        }
    }

    pub(crate) fn set(&mut self, peer: u32, state: State) {
        self.resources.moved += 1;
        self.dialing += usize::from(matches!(state, State::Dialing));
        self.streams += usize::from(matches!(state, State::Other(_)));
        let before = std::mem::replace(&mut self.slots[peer as usize].state, state);
        self.dialing -= usize::from(matches!(before, State::Dialing));
        self.streams -= usize::from(matches!(before, State::Other(_)));
    }
}
