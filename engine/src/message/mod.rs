//! The protocol between two ranks.
//!
//! A message that is short enough, and for which the sender has credit, travels at once as one `EAGER` frame.
//! Any other is an `OFFER`, which the receiver answers with `ACCEPT` once a receive matches; then `DATA` follows.
//! So the payload that a rank holds for receives not yet posted is bounded, and an envelope is never held back.

mod arrivals;
mod at_once;
mod dispatch;
#[cfg(test)]
mod hostile_tests;
mod queue;
mod receive;
mod send;

use std::collections::VecDeque;

pub(crate) use arrivals::Arrivals;
pub(crate) use at_once::Linger;
pub(crate) use dispatch::{Destination, Incoming, LONGEST_NOTE};
pub(crate) use queue::{ANY, Key};
pub(crate) use send::{Envelope, Hints, Manner, Outgoing};

use super::Request;

/// Receives that no message has matched yet.
pub(crate) type Posted = queue::Queue<Request, true>;

/// The kinds of frame. Where not said otherwise, `context` and `tag` are the message's.
pub(crate) mod kind {
    /// A whole message. The arguments are its signature.
    pub const EAGER: u8 = 1;
    /// The arguments are the signature; the payload is the length and the sender's request.
    pub const OFFER: u8 = 2;
    /// The arguments are the sender's request and the receiver's.
    pub const ACCEPT: u8 = 3;
    /// The next part of an accepted message. The first argument is the receiver's request.
    pub const DATA: u8 = 4;
    /// The first argument is credit that the receiver of this frame may spend again.
    pub const CREDIT: u8 = 5;
    /// Takes back the offer whose request is the first argument, unless it has matched.
    pub const WITHDRAW: u8 = 6;
    /// Confirms that.
    pub const WITHDRAWN: u8 = 7;
    /// The communicator has failed. The payload says why; the tag is the kind of error.
    pub const REVOKE: u8 = 8;
    /// The sender has finalized, and this is its last frame.
    pub const GOODBYE: u8 = 9;
    /// Concerns a window, whose own protocol gives the rest its meaning.
    pub const WINDOW: u8 = 32;

    /// Whether such a frame could end a wait, and so counts as traffic in reports.
    pub fn is_counted(kind: u8) -> bool {
        kind != CREDIT && kind != GOODBYE
    }
}

/// What holding a message costs a receiver beyond its payload.
const ENVELOPE_COST: usize = 256;

/// The same on every rank of a job.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// What one peer may make this rank hold.
    pub credit: usize,
    /// The longest eager message. By this length, the round trip of an offer is small beside the transfer.
    pub eager: usize,
    /// The same within a collective, whose receives are sure to come soon.
    pub eager_in_collective: usize,
}

impl Limits {
    pub fn for_job_of(ranks: usize) -> Self {
        let credit = ((32 << 20) / ranks).clamp(64 << 10, 4 << 20);
        Self { credit, eager: (credit / 4).min(512 << 10), eager_in_collective: credit / 2 }
    }
}

/// The state of the conversation with one rank.
#[derive(Default)]
pub(crate) struct Peer {
    pub outgoing: VecDeque<Outgoing>,
    /// The frame that is partly read.
    pub incoming: Option<Incoming>,
    /// What this rank may still make the peer hold.
    pub credit: usize,
    /// Credit that the peer has spent and not got back, and how much of that is free to go back.
    pub spent: usize,
    pub owed: usize,
    /// How many operations need frames from it.
    pub expecting: u32,
    /// How many of its messages wait for a receive.
    pub unexpected: u32,
    /// Nonblocking sends since the pass `burst_pass`.
    pub burst: u32,
    pub burst_pass: u64,
    pub listed_as_expected: bool,
    pub listed_in_backlog: bool,
    /// Nothing more will come from it, and nothing reaches it.
    pub gone: bool,
    /// Frames that could end a wait, by which the coordinator knows that none is in flight.
    pub sent: u64,
    pub received: u64,
    pub received_when_attended: u64,
}

impl Peer {
    pub fn new(credit: usize) -> Self {
        Self { credit, ..Self::default() }
    }
}
