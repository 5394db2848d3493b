//! What a rank tells about itself.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// A snapshot of one rank, taken at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// What it is doing.
    pub state: RankState,
    /// Its frames to and from each peer. A peer that is left out has exchanged none.
    pub traffic: Vec<Traffic>,
    /// The latest collectives of its communicators. It may leave any out.
    pub collectives: Vec<CollectiveCall>,
}

/// What a rank is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RankState {
    /// It is not blocked in the library.
    Computing,
    /// It is blocked in a call, or polls and finds nothing.
    Waiting(Wait),
    /// It has left the job in good order.
    Finalized,
}

/// A blocked call, or a run of polls that found nothing.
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
    /// How long it has waited. Under a timeout, this is only the time in which the rank ran.
    pub waited: Duration,
    /// The ranks that it waits for.
    pub needs: Vec<u32>,
    /// Whether it needs all of them.
    pub kind: WaitKind,
    /// Ranks that could free it indirectly.
    pub also: Vec<u32>,
    /// False if anything else, such as another thread, might free it.
    pub certain: bool,
    /// A rank that could free it has left the job, but their link is still open and may bring frames.
    pub draining: bool,
    /// The senders that this rank's buffer limit holds back, if [`RaiseBufferLimit`] would let them go on.
    ///
    /// [`RaiseBufferLimit`]: super::Down::RaiseBufferLimit
    pub throttled: Vec<u32>,
}

impl Wait {
    /// Whether it has outlasted the limit on one call. Each poll is a call of its own.
    pub fn times_out(&self, timeout: Duration) -> bool {
        self.kind != WaitKind::Polling && self.waited >= timeout
    }
}

/// What it takes to end a [`Wait`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitKind {
    /// Each of the ranks that it needs must act.
    #[default]
    All,
    /// One of them may be enough, as for a wildcard receive or a wait for any of several requests.
    Any,
    /// Nothing: the rank polls, and may stop at any time.
    Polling,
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
pub struct CollectiveCall {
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
    /// The kernel's id of the thread that made it.
    pub thread: u32,
    /// When it began, by `CLOCK_REALTIME`.
    pub start_ns: u64,
    /// How long it took.
    pub duration_ns: u64,
    /// The rank that it waited for.
    pub waited_for: Option<u32>,
    /// How long it waited.
    pub waited_ns: u64,
}

impl TraceEvent {
    /// A call that this thread makes now.
    pub fn begin(call: &str) -> TraceEvent {
        let start_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let thread = nix::unistd::gettid().as_raw() as u32;
        TraceEvent { call: call.to_owned(), thread, start_ns, duration_ns: 0, waited_for: None, waited_ns: 0 }
    }
}
