//! What a rank tells about itself.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A snapshot of one rank, taken at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// What it is doing.
    pub state: RankState,
    /// Its frames to and from each peer. A peer that is left out has exchanged none.
    pub traffic: Vec<Traffic>,
    /// The latest collectives of each of its communicators.
    pub marks: Vec<Mark>,
}

/// What a rank is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RankState {
    /// It is not blocked in the library.
    Computing,
    /// It is blocked in a call.
    Waiting(Wait),
    /// It has left the job in good order.
    Finalized,
}

/// A blocked call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// Changes with each new wait and each frame.
    pub epoch: u64,
    /// The name that the user called.
    pub call: String,
    /// Its arguments, in short.
    pub detail: String,
    /// The caller's source line, if known.
    pub location: Option<String>,
    /// How long it has waited.
    pub waited: Duration,
    /// The ranks that it waits for. Any of them may free it.
    pub needs: Vec<u32>,
    /// Ranks that could free it indirectly.
    pub also: Vec<u32>,
    /// False if anything else, such as another thread, might free it.
    pub certain: bool,
}

/// Counts of frames. Nothing is in flight between two ranks whose counts agree in both directions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// The other rank.
    pub peer: u32,
    /// Frames to it.
    pub sent: u64,
    /// Frames from it.
    pub received: u64,
}

/// The signature of one collective call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Equal on all members of a communicator, and on no other.
    pub communicator: u64,
    /// The call's number on that communicator.
    pub sequence: u64,
    /// A hash of what must be equal on all members.
    pub digest: u64,
    /// A hash of the type signature; 0 matches any.
    pub types: u64,
    /// The call and its arguments, in words.
    pub text: String,
}

/// One recorded call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceEvent {
    /// The name that the user called.
    pub call: String,
    /// When it began, by `CLOCK_REALTIME`.
    pub start_ns: u64,
    /// How long it took.
    pub duration_ns: u64,
    /// The rank that it waited for.
    pub waited_for: Option<u32>,
    /// How long it waited.
    pub waited_ns: u64,
}
