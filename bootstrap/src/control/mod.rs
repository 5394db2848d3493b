//! What a rank and its coordinator say to each other.
//!
//! Under our launcher a rank sends [`FromRank::Hello`] to its agent and gets [`ToRank::Welcome`]. With a rendezvous
//! service it proves the secret and gets [`ToRank::Salt`]. From there both go alike: [`FromRank::Join`],
//! [`ToRank::Start`], and then [`Up`] and [`Down`] until the rank finalizes.

mod framing;
mod report;
mod verdict;

use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::dynamic::{Answer, Ask, World};
use crate::{Layout, UniqueId};
pub use framing::{Decoder, LONGEST_MESSAGE, decode, encode};
pub use report::{CollectiveCall, RankState, Report, TraceEvent, Traffic, Wait, WaitKind};
pub use verdict::{Cause, Verdict};

/// The variable that names the abstract Unix socket of a rank's agent, without the leading NUL.
pub const AGENT_VARIABLE: &str = "RINGMESH_AGENT";
/// The variable that holds a launched process's rank.
pub const RANK_VARIABLE: &str = "RINGMESH_RANK";
/// The variable that holds a launched job's number of ranks.
pub const SIZE_VARIABLE: &str = "RINGMESH_SIZE";

/// Anything that a rank sends on its control connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FromRank {
    /// Claims a rank's channel from its agent. Its form never changes, so that any version can be refused by name.
    Hello {
        /// The rank's [`VERSION`](crate::VERSION).
        version: String,
        /// The rank that it claims.
        rank: u32,
    },
    /// The rank is ready, and waits for the others.
    Join(Joining),
    /// A message from a rank that has joined.
    Up(Up),
}

/// Anything that a rank receives on its control connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToRank {
    /// An agent's answer to [`FromRank::Hello`].
    Welcome(Welcome),
    /// A service's first message. The mesh's secret is derived from it, so it is fresh even if the service's is not.
    Salt([u8; 16]),
    /// Everyone has joined.
    Start {
        /// Each rank's host.
        layout: Layout,
        /// One for each rank, or none if they are to be looked up.
        cards: Vec<Card>,
        /// The ranks in the coordinator's own process: if the coordinator is gone, so are they.
        colocated: Vec<u32>,
    },
    /// The rank cannot join, because of how it or another rank asked to.
    Refused {
        /// The reason.
        message: String,
    },
    /// A message from the coordinator. Before [`ToRank::Start`] it can only be [`Down::Fail`].
    Down(Down),
}

/// What an agent tells a rank about its job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Welcome {
    /// Holds the job's secret.
    pub id: UniqueId,
    /// The number of ranks.
    pub size: u32,
    /// The cores that the job may use on this host.
    pub cores: u32,
    /// All ranks are on this host.
    pub loopback_only: bool,
    /// The job outlives a failed rank.
    pub keep_going: bool,
    /// Which of the command line's programs this rank runs.
    pub program_index: u32,
    /// Where its world stands in the job.
    pub world: World,
}

/// A rank's request to join.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Joining {
    /// What the others need to know.
    pub card: Card,
    /// The number of ranks, as this one sees it.
    pub size: u32,
    /// Its longest wait in one call.
    pub timeout: Option<Duration>,
    /// How long it will wait for the others, unless `timeout` alone decides that.
    pub join_timeout: Option<Duration>,
    /// How long its host may be silent.
    pub host_timeout: Duration,
    /// The cores that it is bound to, if `card.cores` counts only those and not the whole job's.
    pub bound_to: Vec<u16>,
    /// The service lives and dies with this rank, which therefore stays connected until all others have left.
    pub leaves_last: bool,
}

/// How to reach a rank.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    /// Its host's name, for messages.
    pub host: String,
    /// Equal for ranks that share a kernel and a network namespace.
    pub host_key: u64,
    /// Its process.
    pub pid: u32,
    /// The cores that the job may use on its host.
    pub cores: u32,
    /// Equal for the ranks of a host that are bound within one last-level cache, or else within one NUMA node.
    pub cache_domain: Option<u32>,
    /// The abstract Unix socket on which it offers shared memory; `None` if it uses TCP only.
    pub local_socket: Option<String>,
    /// Candidates for its TCP listener, the best first.
    pub addresses: Vec<SocketAddr>,
}

/// From a rank to the coordinator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Up {
    /// What the rank is doing: the answer to [`Down::Probe`], or its last word.
    Report(Report),
    /// The same of its own accord, after a long wait. It may have crossed a probe, so it answers none.
    LongWait(Report),
    /// End the whole job.
    Abort {
        /// The job's exit status.
        status: i32,
        /// The reason, naming the call.
        message: String,
    },
    /// Something that the user should know, although the job goes on.
    Warning {
        /// Of all warnings with one topic, from any rank, only the first is printed.
        topic: String,
        /// The text.
        message: String,
    },
    /// The link to a peer broke, or could not be made. The answer is a verdict, or word that the peer is gone.
    LinkBroken {
        /// The rank at the other end.
        peer: u32,
        /// What happened to the link.
        why: String,
    },
    /// Asks who holds up this wait. The answer is [`Down::Explanation`], and the job goes on.
    Explain(Wait),
    /// Recorded calls, for the launcher.
    Trace(Vec<TraceEvent>),
    /// Asks for a card that the [`Directory`](crate::Directory) lacks. The answer is [`Down::Card`] or
    /// [`Down::Finalized`].
    LookUp {
        /// Whose.
        rank: u32,
    },
    /// A request to the launcher. The [`Down::Answer`] has the same number.
    Ask(u64, Ask),
    /// The program has acknowledged the death of these ranks, and goes on without them.
    Acknowledged(Vec<u32>),
}

/// From the coordinator to a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Down {
    /// Answer with a [`Report`].
    Probe,
    /// The reply to the [`Up::Ask`] with this number.
    Answer(u64, Answer),
    /// A rank died, or left without finalizing.
    Lost {
        /// Which one.
        rank: u32,
        /// A sentence that names the rank and the cause.
        why: String,
    },
    /// The answer to [`Up::LookUp`].
    Card {
        /// Whose it is.
        rank: u32,
        /// How to reach that rank.
        card: Card,
    },
    /// A rank has finalized, or exited with 0, and sends nothing more. Where cards are looked up, it may go only to the
    /// ranks that looked that rank up or were looked up by it.
    Finalized {
        /// Which one.
        rank: u32,
    },
    /// A verdict on a job that is not killed: calls fail with it.
    Fail(Verdict),
    /// Only the limit on buffered messages blocks the job: raise it.
    RaiseBufferLimit,
    /// A rank has exited with 0 without finalizing, so the barrier of those that do finalize would never end.
    SkipFinalBarrier,
    /// The answer to [`Up::Explain`].
    Explanation {
        /// What a verdict on a timeout would say, with the table of all ranks.
        text: String,
    },
    /// End this process: a rank aborted a job that has no launcher of ours.
    Abort {
        /// The exit status.
        status: i32,
    },
}
