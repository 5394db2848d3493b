//! What the launcher and the agents tell each other. A rank is named by its number in the job.

use std::ffi::OsString;
use std::time::Duration;

use ringmesh_bootstrap::coordinator::Event;
use serde::{Deserialize, Serialize};

use super::{Assignment, NodeId, Stream, World};
use crate::placement::Shape;
use crate::tree::{Target, TreeSettings};
use crate::{Error, RankSet};

/// Between the two ends of one link.
#[derive(Serialize, Deserialize)]
pub(crate) enum ToNeighbour {
    /// The first frame that an agent gets.
    Setup(Box<Setup>),
    Heartbeat,
    /// The address at which ssh reached the agent's host.
    Address(std::net::IpAddr),
    /// An agent's last frame: it and its descendants are done.
    Goodbye,
}

/// An agent's place in the tree.
#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    pub target: Target,
    /// The hosts whose agents it is to start, directly or through one another.
    pub descendants: Vec<Target>,
    pub settings: TreeSettings,
}

/// From the launcher to an agent.
#[derive(Serialize, Deserialize)]
pub(crate) enum ToAgent {
    /// Keep the payload as a file for this job: a program, or a library that it needs.
    Store {
        name: OsString,
    },
    /// Describes the world of the next `Start`.
    World(Box<World>),
    Start(Assignment),
    /// The payload is standard input for the ranks that read it. An empty one ends it.
    Input,
    /// The payload is an encoded control message for those of these ranks that run on the host.
    Control {
        ranks: RankSet,
    },
    /// All ranks of the world that begins with rank `first` have entered a PMI barrier, after storing these pairs.
    PmiBarrierDone {
        first: u32,
        pairs: Vec<(String, String)>,
    },
    /// Pass a signal on to these ranks.
    Signal {
        ranks: RankSet,
        signal: i32,
    },
    /// Send every rank this signal, kill what is left after `grace`, and finish.
    Stop {
        signal: i32,
        grace: Duration,
    },
    /// All ranks have ended, and no more will start.
    Finish,
    /// Leave all other output unread.
    Output(Wanted),
    /// The user has suspended the launcher, so its silence means nothing until it speaks again.
    Suspended,
    /// Look which ranks are stopped, then answer with `FromAgent::Inspected`.
    Inspect,
    /// Report each rank's stack, then answer in the same way.
    TakeStacks,
}

/// From an agent to the launcher.
#[derive(Serialize, Deserialize)]
pub(crate) enum FromAgent {
    /// The agent runs.
    Ready(HostFacts),
    /// The link to one of its children has failed.
    BranchLost(LostBranch),
    /// The host cannot do its part.
    Failed(Error),
    /// Someone other than the launcher, such as a scheduler, has told the agent to end.
    Signalled(i32),
    /// For the user.
    Note(String),
    /// News of one rank.
    Rank(u32, RankNews),
    Inspected,
    /// No process of the job is left on the host.
    Finished,
}

/// What an agent reports about a rank.
#[derive(Serialize, Deserialize)]
pub(crate) enum RankNews {
    Started {
        pid: u32,
    },
    /// It cannot start, and the agent will not try the rest of its world. Their exits follow.
    NotStarted(Error),
    /// The payload is whole lines, or a piece of one that should not wait.
    Output(Stream),
    /// It has read so many more bytes of its input.
    InputTaken(usize),
    /// It will read no more.
    InputClosed,
    /// Its binding, in words, and why it is so.
    Bound {
        place: String,
        reason: String,
    },
    /// The payload is the stacks of its threads.
    Stack,
    Pmi(PmiEvent),
    /// For the coordinator. A rank's exit follows all that it wrote and sent.
    Event(Event),
}

/// What a rank that speaks PMI has done, as far as other hosts are concerned.
#[derive(Serialize, Deserialize)]
pub(crate) enum PmiEvent {
    Initialized,
    /// It waits for all the others, having stored these pairs since the last barrier.
    Barrier(Vec<(String, String)>),
    Aborted {
        status: i32,
        message: String,
    },
    /// It asked for something that we do not serve.
    Unsupported(String),
    Finalized,
}

/// What the launcher may need to know of a host before it places ranks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct HostFacts {
    pub shape: Shape,
    pub free_port: Option<u16>,
}

/// A child of the launcher or of an agent, and all hosts that were reached through it.
#[derive(Serialize, Deserialize)]
pub(crate) struct LostBranch {
    /// The child comes first.
    pub nodes: Vec<NodeId>,
    /// Whether the child's agent ever ran.
    pub was_reached: bool,
    pub error: Error,
}

/// The ranks whose output is to be read.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Wanted {
    All,
    Only(Vec<u32>),
}

impl Wanted {
    pub(crate) fn includes(&self, rank: u32) -> bool {
        match self {
            Wanted::All => true,
            Wanted::Only(ranks) => ranks.contains(&rank),
        }
    }
}
