//! What an agent is told about the ranks that it is to start.

use std::ffi::OsString;

use ringmesh_bootstrap::control::Welcome;
use serde::{Deserialize, Serialize};

use crate::RankSet;
use crate::placement::{Binding, Slots};

pub(crate) type Environment = Vec<(OsString, OsString)>;

/// The ranks that start together. It is the same for all their hosts.
#[derive(Serialize, Deserialize)]
pub(crate) struct World {
    /// What every rank is told, once the agent has filled in the cores and the program.
    pub welcome: Welcome,
    pub programs: Vec<Invocation>,
    /// The launcher's environment, for the hosts that do not inherit it.
    pub launcher_environment: Environment,
    /// The launcher's directory, for the same hosts. None if the ranks need none.
    pub launcher_directory: Option<OsString>,
    /// What the options set, for all programs.
    pub environment: Environment,
    /// The variables that the ranks do not get.
    pub unset: Vec<OsString>,
    /// Where a program is looked for before `PATH`.
    pub search_path: Option<OsString>,
    pub keeps_mpi_library: bool,
    /// The ranks also get the variables that `torchrun` sets for each.
    pub sets_torch_variables: bool,
    /// Its name for PMI, which no other world shares.
    pub pmi_name: String,
    /// Which ranks share a host, in the form of `PMI_process_mapping`.
    pub process_mapping: String,
    pub binding: Binding,
    /// Each rank sees only so many of its host's GPUs.
    pub gpus_per_rank: Option<usize>,
    pub capturing: Capturing,
    /// The ranks that get the launcher's standard input.
    pub readers: RankSet,
    /// That input comes in `ToAgent::Input`. Otherwise it is the agent's own.
    pub relays_input: bool,
    /// That input is each key as it is pressed, for the terminal of the debugged rank.
    pub relays_keys: bool,
    /// The rank that runs under gdb.
    pub debugged: Option<u32>,
}

/// One host's part of a world.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    /// The host's position among those of the world.
    pub host_index: u32,
    /// Each rank's number in its world, rising, with its position in `World::programs`.
    pub ranks: Vec<(u32, usize)>,
    /// The cores of each, if a rank file gives them.
    pub slots: Vec<Slots>,
}

/// How to start the ranks of one program.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub executable: Executable,
    pub arguments: Vec<OsString>,
    pub environment: Environment,
    /// Of `World::launcher_environment`, only ringmesh's own variables apply.
    pub withholds_environment: bool,
    /// An absolute path, if the user chose one.
    pub directory: Option<OsString>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Executable {
    /// A path, or a name to look up in `PATH`.
    Named(OsString),
    /// The same on the launcher's host, and elsewhere the file that `ToAgent::Store` brought as `stored`.
    Copied { name: OsString, stored: OsString },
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
