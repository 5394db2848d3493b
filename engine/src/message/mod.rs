//! Messages between two ranks: matching, the eager and rendezvous protocols, and credit.
//!
//! A message that is short enough, and for which the sender has credit, travels as one `EAGER` frame. Any other starts
//! with a request to send (`RTS`), which the receiver answers with `CTS` once a receive matches; then `DATA` follows.
//! So the payload that a rank holds for receives not yet posted is bounded, and an envelope is never held back.
//!
//! Frames of other kinds are handed to the caller of [`Messages::pull`], and so is all else that a higher layer must act on.

mod burst;
mod connection;
mod credit;
mod dispatch;
mod failure;
mod inline;
mod operation;
mod queue;
mod receive;
mod send;
mod unexpected;

use connection::Connections;
pub(crate) use dispatch::{Frame, Reading};
pub(crate) use inline::POLLS_PER_PASS;
pub(crate) use operation::{ChildEnded, Operation, Transfer};
use queue::Queue;
pub(crate) use queue::{ANY, Key};
pub(crate) use receive::ReceiveOptions;
use ringmesh_transport::Mesh;
pub(crate) use send::{Envelope, SendOptions};
use unexpected::Unexpected;

use crate::Request;
use crate::data::PendingFold;
use crate::membership::{Communicators, Peers};
use crate::request::Requests;

/// The kinds of frame. Where not said otherwise, `context` and `tag` are the message's.
pub(crate) mod kind {
    /// A whole message. The arguments are the signature of a collective, or else the type tag and the sender's rank.
    pub const EAGER: u8 = 1;
    /// The same arguments. The payload is the length, the sender's request, and 1 if it only lacked credit.
    pub const RTS: u8 = 2;
    /// The arguments are the sender's request and the receiver's, which is 0 if no receive has matched yet.
    pub const CTS: u8 = 3;
    /// The next part of a message. The arguments are those of its `CTS`.
    pub const DATA: u8 = 4;
    /// The arguments are credit that may be spent again, and the size of the window.
    pub const CREDIT: u8 = 5;
    /// Takes back the `RTS` whose request is the first argument, unless it has matched.
    pub const CANCEL: u8 = 6;
    /// Confirms that.
    pub const CANCELLED: u8 = 7;
    /// This kind and all above belong to higher layers.
    pub const FIRST_FOREIGN: u8 = 16;
    /// Offers or declines a communicator's slots, or wakes a rank that sleeps until one is filled.
    pub const SLOTS: u8 = 126;
    /// The sender has finalized, and this is its last frame.
    pub const GOODBYE: u8 = 127;

    /// Whether such a frame could end a wait, and so counts as traffic in reports.
    pub fn is_counted(kind: u8) -> bool {
        !matches!(kind, CREDIT | SLOTS | GOODBYE)
    }
}

/// The longest payload of a frame of a higher layer.
pub(crate) const LONGEST_FOREIGN: usize = 64 << 10;

/// What a peer sent that it never should.
pub(crate) type Violation = &'static str;

/// Something that a higher layer must deal with.
pub(crate) enum Event {
    /// A message of a collective came before its receive.
    Unexpected { key: Key, arguments: [u64; 2] },
    /// A peer broke the protocol by sending this. Its link has been closed.
    Violation { peer: u32, what: Violation },
}

/// The message layer of one rank, with the layers below it.
pub(crate) struct Messages {
    pub requests: Requests<Operation>,
    pub communicators: Communicators,
    pub peers: Peers,
    pub mesh: Mesh,
    pub events: Vec<Event>,
    pub children_ended: Vec<ChildEnded>,
    /// Grows whenever a call begins or a frame is dealt with.
    pub changes: u64,
    /// How many windows other ranks reach by frames. While there is one, a frame from any peer may be urgent.
    pub served: usize,
    /// Whose message completed the latest receive, for traces.
    pub last_sender: Option<u32>,

    connections: Connections,
    budget: credit::Budget,
    /// Receives that no message has matched yet.
    posted: Queue<Request, true>,
    probes: Vec<Request>,
    unexpected: Unexpected,
    /// The peers from which some operation needs frames, and perhaps some from which none does any more.
    expected: Vec<u32>,
    /// How many operations need frames from any peer.
    wildcards: usize,
    /// The peers for which frames are queued.
    backlog: Vec<u32>,
    /// Grows with each flush.
    flushes: u64,
    /// The payload of the latest foreign frame, for the next.
    spare_payload: Vec<u8>,
    #[expect(clippy::vec_box, reason = "the boxes are what is reused")]
    spare_folds: Vec<Box<PendingFold>>,
}

impl Messages {
    pub fn new(peers: Peers, mesh: Mesh) -> Self {
        Self {
            requests: Requests::default(),
            communicators: Communicators::default(),
            connections: Connections::new(&peers.book),
            peers,
            mesh,
            events: Vec::new(),
            children_ended: Vec::with_capacity(32),
            changes: 0,
            served: 0,
            last_sender: None,
            budget: credit::Budget::default(),
            posted: Queue::default(),
            probes: Vec::with_capacity(4),
            unexpected: Unexpected::default(),
            expected: Vec::with_capacity(32),
            wildcards: 0,
            backlog: Vec::with_capacity(32),
            flushes: 0,
            spare_payload: Vec::new(),
            spare_folds: Vec::with_capacity(8),
        }
    }

    /// A number that changes whenever anything happens that could end a wait.
    #[inline(always)]
    pub fn epoch(&self) -> u64 {
        self.changes + self.requests.finished
    }

    /// A number that also changes when a part of a frame moves.
    #[inline(always)]
    pub fn activity(&self) -> u64 {
        self.epoch() + self.mesh.moved()
    }

    /// Sends what nonblocking calls have held back for coalescing.
    #[inline(always)]
    pub fn flush(&mut self) {
        self.flushes += 1;
        self.mesh.flush();
    }

    /// How many receives are posted, and how many messages wait for one.
    pub fn queue_lengths(&self) -> [usize; 2] {
        [self.posted.len(), self.unexpected.all.len()]
    }
}
