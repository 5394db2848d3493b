//! How a job gets new peers while it runs: by spawning them, or by meeting them at a port.
//!
//! The ranks that start together are a world. A launcher numbers the ranks of each world that it spawns onward from
//! the last, so one job has one coordinator, one secret and one numbering, however many worlds it has.

mod messages;
mod name_file;
mod own_launcher;
mod port;
mod port_name;
mod socket;

use std::time::Duration;

pub use messages::{Answer, Ask, Contact, Introduction, SpawnProgram, SpawnRequest, World};
pub use name_file::NameFile;
pub use own_launcher::{OWN_LAUNCHER_COMMAND, OwnLauncher};
pub use port::{Port, connect};
pub use socket::exchange_over;

use crate::Error;
pub use crate::join::MOST_RANKS;

/// How often a blocking call asks whether it is still wanted.
pub(crate) const CANCEL_CHECK: Duration = Duration::from_millis(50);

pub(crate) fn given_up() -> Error {
    Error::usage("the wait was given up")
}
