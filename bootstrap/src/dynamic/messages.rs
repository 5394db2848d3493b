//! What groups of ranks tell each other when they meet, and what a rank may ask of its launcher.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Card, Secret};

/// Who a process is, and all that it takes to open a link to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    /// Its job, as [`Ticket::job`](crate::Ticket::job) gives it.
    pub job: u64,
    /// Its number in that job: its world's `first`, plus its rank in that world.
    pub rank: u32,
    /// Its addresses.
    pub card: Card,
    /// The secret of its job, which a dialer must prove.
    pub secret: Secret,
}

/// One group, as it presents itself to another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Introduction {
    /// In the order of their ranks.
    pub members: Vec<Contact>,
    /// Tells this meeting from any other of the same groups.
    pub nonce: u64,
}

/// Where a launched rank's world stands in its job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct World {
    /// The number that its rank 0 has in the job. Only a spawned world has another than 0.
    pub first: u32,
    /// The slots of the job's hosts.
    pub slots: u32,
    /// The group that spawned it.
    pub parents: Option<Introduction>,
}

/// A request that gets one [`Answer`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ask {
    /// Start a new world. The answer comes when all its ranks have joined, or one cannot.
    Spawn(SpawnRequest),
    /// Repeat the answer to the spawn whose parents have this nonce, since their root could not pass it on. If that
    /// request has not come yet, it is refused. So all parents who live get the new world, or it never starts.
    RecallSpawn(u64),
    /// To a port: accept this group.
    Connect(Introduction),
    /// To a port: the answer has come. To the launcher of a lone process: let the ranks outlive it. It gets no answer.
    Confirm,
    /// Keep a name for the rest of the job.
    Publish {
        /// The name.
        service: String,
        /// What it stands for.
        port: String,
    },
    /// Forget a name, if it stands for this port.
    Unpublish {
        /// The name.
        service: String,
        /// What it stands for.
        port: String,
    },
    /// Find a name.
    LookUp {
        /// The name.
        service: String,
    },
}

/// The reply to an [`Ask`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    /// The spawned world, or the group behind the port.
    Group(Introduction),
    /// The new world would be on other hosts, so the parents must listen beyond loopback and ask again.
    NeedsNetwork,
    /// What the name stood for before the request.
    Port(Option<String>),
    /// Another of the parents has given up the spawn, since their communicator has failed.
    GivenUp,
    /// Why it cannot be done.
    Refused(String),
}

/// A world to start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpawnRequest {
    /// Their ranks follow each other in this order.
    pub programs: Vec<SpawnProgram>,
    /// The group that asks.
    pub parents: Introduction,
    /// All its members listen beyond loopback.
    pub outward: bool,
}

/// One program of a world that is to be spawned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpawnProgram {
    /// The program's name and its arguments.
    pub command: Vec<OsString>,
    /// How many ranks run it.
    pub ranks: u32,
    /// A host list, as `--host` takes it. With neither this nor a file, the job's hosts serve.
    pub hosts: Option<String>,
    /// A host file, by its absolute path on the launcher's host.
    pub hostfile: Option<PathBuf>,
    /// Where it starts.
    pub directory: PathBuf,
    /// Laid over the job's environment.
    pub environment: Vec<(OsString, OsString)>,
}
