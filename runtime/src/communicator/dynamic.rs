//! New ranks for a job that runs: spawning them, or meeting another job at a port.

use std::ffi::OsStr;
use std::fmt;
use std::process::Command;
use std::sync::Arc;

use ringmesh_engine::Call;
use ringmesh_engine::caller::Caller;
use ringmesh_engine::dynamic::{self, MOST_RANKS, SpawnProgram};

use crate::{Communicator, Error, ErrorKind, Intercommunicator, Result};

/// The rank whose arguments count.
const ROOT: u32 = 0;

impl Communicator {
    /// Starts `count` ranks that run `command`, and returns when all have called [`init`](crate::init). A collective,
    /// in which only rank 0's arguments count. The new ranks find the other end in [`parents`](Self::parents).
    ///
    /// They go to the job's hosts, free slots first. Of `command`, the program, the arguments, the directory and the
    /// variables that it sets are used. If a rank cannot start, all callers get an error and the job goes on.
    ///
    /// MPI: `MPI_Comm_spawn`.
    ///
    /// ```no_run
    /// # fn main() -> ringmesh::Result<()> {
    /// let world = ringmesh::init()?;
    /// match world.parents() {
    ///     Some(parents) => parents.send(&world.rank(), 0, 0)?,
    ///     None => {
    ///         let workers = world.spawn(&std::process::Command::new(std::env::current_exe().unwrap()), 4)?;
    ///         (0..4).try_for_each(|worker| workers.receive(&mut 0usize, worker, 0).map(drop))?;
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn spawn(&self, command: &Command, count: usize) -> Result<Intercommunicator> {
        self.spawn_as(Call::here("spawn"), None, command, count)
    }

    /// As [`spawn`](Self::spawn), on `hosts`, which are written as for `--host`: `a:2,b`. They need not be the job's.
    ///
    /// MPI: `MPI_Comm_spawn`.
    #[track_caller]
    pub fn spawn_on(&self, hosts: &str, command: &Command, count: usize) -> Result<Intercommunicator> {
        self.spawn_as(Call::here("spawn_on"), Some(hosts), command, count)
    }

    fn spawn_as(&self, call: Call, hosts: Option<&str>, command: &Command, count: usize) -> Result<Intercommunicator> {
        let programs = || Ok(vec![program(hosts, command, count)?]);
        Ok(Intercommunicator::new(self, dynamic::spawn(Caller::new(&self.comm, call), ROOT, programs)?))
    }

    /// The intercommunicator with the ranks that spawned this process, if any did.
    ///
    /// MPI: `MPI_Comm_get_parent`.
    pub fn parents(&self) -> Option<Intercommunicator> {
        self.membership.parents.get().map(|parents| Intercommunicator::new(self, parents.clone()))
    }

    /// Opens a port, at which this communicator can accept others. A collective.
    ///
    /// MPI: `MPI_Open_port`.
    ///
    /// ```
    /// # ringmesh::testing::run(4, |world| {
    /// # let (is_server, comm) = (world.rank() == 0, world.split(world.rank().min(1), 0)?);
    /// if is_server {
    ///     let port = comm.open_port()?;
    ///     // Hand port.name() to the other job, as you would a password.
    /// #   world.send(port.name(), 1, 0)?;
    ///     assert_eq!(port.accept()?.remote_size(), 3);
    /// } else {
    /// #   let name = if comm.rank() == 0 { world.receive_vec(0, 0)?.0 } else { Vec::new() };
    /// #   let name = String::from_utf8(name).unwrap();
    ///     assert_eq!(comm.connect(&name)?.remote_size(), 1);
    /// }
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn open_port(&self) -> Result<Port> {
        let caller = self.caller(Call::here("open_port"));
        let listener = (self.comm.rank() == ROOT).then(|| dynamic::Port::open(self.comm.engine()).map(Arc::new));
        let listener = listener.transpose().map_err(|error| caller.give_up(error))?;
        let mut name = listener.as_ref().map_or_else(Vec::new, |port| port.name().as_bytes().to_vec());
        caller.broadcast_list(&mut name, ROOT)?;
        Ok(Port { comm: self.clone(), listener, name: String::from_utf8_lossy(&name).into_owned() })
    }

    /// Meets the ranks that [accept](Port::accept) at the port of this name, in this job or another. A collective, in
    /// which only rank 0's argument and timeout count. After an error the communicator is as usable as before.
    ///
    /// MPI: `MPI_Comm_connect`.
    #[track_caller]
    pub fn connect(&self, port_name: &str) -> Result<Intercommunicator> {
        let port = || Ok((port_name.to_owned(), self.timeout()));
        Ok(Intercommunicator::new(self, dynamic::connect(Caller::new(&self.comm, Call::here("connect")), ROOT, port)?))
    }
}

fn program(hosts: Option<&str>, command: &Command, count: usize) -> Result<SpawnProgram> {
    let invalid = |text: String| Error::new(ErrorKind::InvalidArgument, text);
    let ranks = u32::try_from(count).ok().filter(|ranks| (1..=MOST_RANKS).contains(ranks));
    let variable = |(name, value): (&OsStr, Option<&OsStr>)| match value {
        Some(value) => Ok((name.to_owned(), value.to_owned())),
        None => Err(invalid(format!("the command removes {}, but it can only set variables", name.display()))),
    };
    let directory = std::path::absolute(command.get_current_dir().unwrap_or(".".as_ref()));
    Ok(SpawnProgram {
        command: [command.get_program()].into_iter().chain(command.get_args()).map(OsStr::to_owned).collect(),
        ranks: ranks.ok_or_else(|| invalid(format!("count is {count}, but must be from 1 to {MOST_RANKS}")))?,
        hosts: hosts.map(str::to_owned),
        hostfile: None,
        directory: directory.map_err(|error| invalid(format!("the command has no directory: {error}")))?,
        environment: command.get_envs().map(variable).collect::<Result<_>>()?,
    })
}

/// Where other ranks [connect](Communicator::connect) to those of a communicator. Dropping it turns away who waits there.
pub struct Port {
    comm: Communicator,
    /// At the root.
    listener: Option<Arc<dynamic::Port>>,
    name: String,
}

impl Port {
    /// All that a client on any host needs. It holds a secret, and whoever has it can join and end the job.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Waits for the next ranks that connect. A collective on the port's communicator, with rank 0's timeout.
    ///
    /// MPI: `MPI_Comm_accept`.
    #[track_caller]
    pub fn accept(&self) -> Result<Intercommunicator> {
        let caller = Caller::new(&self.comm.comm, Call::here("accept"));
        let port = || Ok((self.listener.clone().expect("the root listens"), self.comm.timeout()));
        Ok(Intercommunicator::new(&self.comm, dynamic::accept(caller, ROOT, port)?))
    }
}

/// It leaves out the name.
impl fmt::Debug for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Port").field("comm", &self.comm).finish_non_exhaustive()
    }
}
