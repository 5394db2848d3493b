//! What the launcher and an agent tell each other.

use std::ffi::OsString;
use std::time::Duration;

use ringmesh_bootstrap::control::Welcome;
use ringmesh_bootstrap::coordinator::Event;
use serde::{Deserialize, Serialize};

use crate::Error;

/// From the launcher to an agent.
#[derive(Serialize, Deserialize)]
pub(crate) enum ToAgent {
    /// Send heartbeats from now on, and give the launcher up after so long a silence.
    StartHeartbeats {
        timeout: Duration,
    },
    /// Keep the payload as a file for this job: a program, or a library that it needs. Comes before `Start`.
    Store {
        name: OsString,
    },
    Start(Box<Assignment>),
    /// The payload is for rank 0's standard input. An empty one ends it.
    Input,
    /// The payload is an encoded control message for these ranks.
    Control {
        ranks: Vec<u32>,
    },
    /// Pass a signal on to every rank.
    Signal(i32),
    /// Send this signal, and kill what is left after `grace`.
    Stop {
        signal: i32,
        grace: Duration,
    },
    /// Leave all other output unread.
    Output(Wanted),
    /// The user has suspended the launcher, so its silence means nothing until it speaks again.
    Suspended,
    /// Look which ranks are stopped, then answer with `FromAgent::Inspected`.
    Inspect,
    Heartbeat,
}

/// From an agent to the launcher.
#[derive(Serialize, Deserialize)]
pub(crate) enum FromAgent {
    Started {
        rank: u32,
        pid: u32,
    },
    /// The host cannot do its part.
    Failed(Error),
    /// The payload is whole lines, or a piece of one that should not wait.
    Output {
        rank: u32,
        stream: Stream,
    },
    /// Rank 0 has read so many more bytes of its input.
    InputTaken(usize),
    /// For the coordinator. A rank's exit follows all that it wrote and sent.
    Event {
        rank: u32,
        event: Event,
    },
    Inspected,
    Heartbeat,
    /// No process of the job is left on the host.
    Finished,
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

/// One host's part of a job.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    /// The user's name for the host.
    pub host: String,
    /// What every rank is told, once the agent has filled in the cores and the program.
    pub welcome: Welcome,
    /// Each rank, with its position in `programs`.
    pub ranks: Vec<(u32, usize)>,
    pub programs: Vec<Invocation>,
    /// Laid over the agent's own environment.
    pub environment: Vec<(OsString, OsString)>,
    pub binds: bool,
    pub keeps_mpi_library: bool,
    pub capturing: Capturing,
    /// Rank 0's input comes in `ToAgent::Input`. Otherwise it is the agent's own.
    pub relays_input: bool,
}

/// How to start the ranks of one program.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub executable: Executable,
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    /// None for the agent's own.
    pub directory: Option<OsString>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Executable {
    /// A path, or a name to look up in `PATH`.
    Named(OsString),
    /// A file that came by `ToAgent::Store`.
    Stored(OsString),
    /// The agent's own program, for `ringmesh bench` and the like.
    Ringmesh,
}

/// How a rank's output streams are connected.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Capturing {
    /// Both end up in one file, so they share one pipe, which keeps their order.
    pub merged: bool,
    /// For each `Stream`.
    pub terminals: [Option<Terminal>; 2],
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Terminal {
    pub rows: u16,
    pub columns: u16,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Stream {
    Output,
    Error,
}

impl Stream {
    pub(crate) const BOTH: [Stream; 2] = [Stream::Output, Stream::Error];
}
