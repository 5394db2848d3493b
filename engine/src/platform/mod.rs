//! What an engine is given: time, threads, links and its coordinator.
//!
//! [`Engine::with_ticket`](crate::Engine::with_ticket) gives it the real ones. A simulation gives its own to
//! [`Engine::in_environment`](crate::Engine::in_environment), and can then run a whole job on one thread.

mod linux;
mod memory;

use std::io;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use linux::{Linux, PROGRESS_THREAD, spawn_unsignalled};
use ringmesh_bootstrap::dynamic::World;
use ringmesh_bootstrap::{Channel, Down, Report, Up, Verdict};
use ringmesh_transport::{AddressBook, Network};

/// Work for a thread, or the wait for a thread's end.
pub type Task = Box<dyn FnOnce() + Send>;

/// The clock and the threads of one rank.
pub trait Platform: Send + Sync {
    /// The time.
    fn now(&self) -> Instant;

    /// Lets others have the core.
    fn yield_now(&self);

    /// Something for one thread to sleep on.
    fn parker(&self) -> io::Result<Box<dyn Parker>>;

    /// Starts a thread, and returns what waits for its end.
    fn spawn(&self, name: &str, work: Task) -> io::Result<Task>;

    /// How many threads of this process might make a call, if that can be told.
    fn possible_callers(&self) -> Option<usize>;

    /// The bytes of memory that all ranks of this host share.
    fn memory(&self) -> usize;

    /// Tells the user something, where no launcher will.
    fn print(&self, text: &str);

    /// Ends this process at once.
    fn exit(&self, status: i32) -> !;
}

/// Puts one thread to sleep.
pub trait Parker: Send + Sync {
    /// Sleeps until [`Parker::unpark`], until the time is up or, with `watch_network`, until the network has news. It may
    /// return for no reason.
    fn park(&self, watch_network: bool, until: Option<Instant>);

    /// Ends the present sleep, or the next.
    fn unpark(&self);
}

/// A rank's channel to its coordinator. The methods are those of [`Channel`].
pub trait Control: Send + Sync {
    /// Sends a message.
    fn send(&self, message: &Up) -> io::Result<()>;

    /// The next message, if one is there. An error means that the coordinator is lost.
    fn try_receive(&self) -> io::Result<Option<Down>>;

    /// Sends the rank's last report.
    fn finalize(&self, report: Report) -> Result<(), Verdict>;
}

impl Control for Channel {
    fn send(&self, message: &Up) -> io::Result<()> {
        Channel::send(self, message)
    }

    fn try_receive(&self) -> io::Result<Option<Down>> {
        Channel::try_receive(self)
    }

    fn finalize(&self, report: Report) -> Result<(), Verdict> {
        Channel::finalize(self, report)
    }
}

/// What a waiting caller does before it sleeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pacing {
    /// It spins, and then yields: each rank has a core.
    Spin,
    /// It yields at once: the host has more ranks than cores.
    Yield,
    /// Nothing.
    Sleep,
}

/// How a rank was started.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// By `ringmesh run`.
    pub by_launcher: bool,
    /// The launcher lets the job outlive a failed rank.
    pub keep_going: bool,
    /// Which of the launcher's programs it runs, from 0.
    pub program_index: u32,
    /// Where its world stands in the job.
    pub world: World,
}

/// All that one rank is given.
pub struct Environment {
    /// Who its peers are.
    pub book: Arc<AddressBook>,
    /// Where its links come from. It must report news of `control`.
    pub network: Box<dyn Network>,
    /// `None` for a rank that has no coordinator.
    pub control: Option<Arc<dyn Control>>,
    /// Its clock and threads.
    pub platform: Arc<dyn Platform>,
    /// How it waits.
    pub pacing: Pacing,
    /// How it was started.
    pub launch: Launch,
}
