//! A rank's way into its job.

mod agent;
mod cancel;
mod channel;
pub(crate) mod dial;
mod environment;
mod master;
pub mod pmi;
mod pmix;
pub(crate) mod wire;

use std::time::Duration;

use crate::control::{Card, Down, FromRank, Joining, ToRank};
use crate::coordinator::words;
use crate::dynamic::World;
use crate::{Directory, Error, Result, Secret, Settings, UniqueId, host, settings};
pub use cancel::Canceller;
pub use channel::Channel;
use environment::Origin;
pub(crate) use wire::Wire;

/// The most ranks in a job. It bounds what one wrong number makes a service allocate.
pub const MOST_RANKS: u32 = 1 << 20;

/// The service gives the verdict on ranks that do not join. This is how much longer a rank waits for that verdict.
const VERDICT_TIME: Duration = Duration::from_secs(5);

/// A rank's place in a job that it has yet to join.
#[derive(Debug)]
pub struct Ticket {
    /// This rank.
    pub rank: u32,
    /// The number of ranks.
    pub size: u32,
    /// What every connection of the mesh must prove.
    pub secret: Secret,
    /// All ranks are on this host, so nothing need listen beyond loopback.
    pub loopback_only: bool,
    /// Our launcher started this rank.
    pub launched: bool,
    /// Our launcher lets the job outlive a failed rank.
    pub keep_going: bool,
    /// Which of the command line's programs this rank runs.
    pub program_index: u32,
    /// The number that this world's rank 0 has in the job, and who spawned the world.
    pub world: World,
    /// The job's cores on this host, if our launcher has counted them.
    cores: Option<u32>,
    wire: Option<Wire>,
    /// The process ends with its job and takes the service along, so it must be the last to finalize.
    leaves_last: bool,
    pmi: Option<pmi::Client>,
}

impl Ticket {
    /// Rank 0 of 1, whatever the environment says.
    pub fn alone() -> Ticket {
        Ticket {
            rank: 0,
            size: 1,
            secret: Secret::random(),
            loopback_only: true,
            launched: false,
            keep_going: false,
            program_index: 0,
            world: World::default(),
            cores: None,
            wire: None,
            leaves_last: false,
            pmi: None,
        }
    }

    /// See [`Secret::job`].
    pub fn job(&self) -> u64 {
        self.secret.job()
    }

    /// The place that whoever started this process gave it: our launcher, a PMI or PMIx server, `RANK` and `WORLD_SIZE`, or
    /// nobody. A launcher's channel can be claimed once. From here on, a crash prints a backtrace.
    pub fn from_environment(settings: &Settings) -> Result<Ticket> {
        let ticket = match environment::origin(&settings::variable)? {
            Origin::Alone => Ok(Ticket::alone()),
            Origin::Agent { socket, rank } => agent::ticket(&socket, rank),
            Origin::Pmi(job) => pmi::ticket(&job, settings),
            Origin::Pmix => pmix::ticket(settings),
            Origin::Master(job) => master::ticket(&job, settings),
        };
        ticket.inspect(|ticket| crate::crash::install(ticket.world.first + ticket.rank))
    }

    /// A place in the job of the service behind `id`. It does not wait for the other ranks.
    pub fn from_id(id: &UniqueId, rank: u32, size: u32, settings: &Settings) -> Result<Ticket> {
        check_place(rank, size)?;
        let candidates = id.candidates();
        if candidates.is_empty() {
            return Err(Error::argument("the unique id has no rendezvous service behind it"));
        }
        let admission = dial::by_id(&candidates, &id.secret(), rank, settings)?;
        Ok(Ticket::admitted(admission, rank, size, id.loopback_only()))
    }

    fn admitted(admission: dial::Admission, rank: u32, size: u32, loopback_only: bool) -> Ticket {
        let dial::Admission { wire, secret } = admission;
        Ticket { rank, size, secret, loopback_only, wire: Some(wire), ..Ticket::alone() }
    }

    /// Publishes `card`, and waits until all have joined. A lone rank with no launcher has no channel.
    pub fn enter(self, card: Card, settings: &Settings) -> Result<(Directory, Option<Channel>)> {
        let Some(mut wire) = self.wire else { return Ok((Directory::from_cards(vec![card]), None)) };
        let own = card.clone();
        let join_timeout = (!self.launched).then_some(settings.join_timeout.min(settings::LONGEST));
        // Fewer cores than the mask has means a quota, which other ranks' masks do not raise.
        let bound_to = if self.launched {
            Vec::new()
        } else {
            crate::hardware::allowed_cpus().into_iter().map(|cpu| cpu as u16).collect()
        };
        let bound_to = if bound_to.len() == card.cores as usize { bound_to } else { Vec::new() };
        let (timeout, host_timeout, leaves_last) = (settings.timeout, settings.host_timeout, self.leaves_last);
        let joining = Joining { card, size: self.size, timeout, join_timeout, host_timeout, bound_to, leaves_last };

        let coordinator = if self.launched { "the launcher" } else { "the process that made the unique id" };
        let lost = |error| Error::io(format_args!("lost {coordinator} before all ranks had joined"), &error);
        let unexpected = || Error::system(format!("{coordinator} sent something else than the job's layout"));
        // If this fails, the reason may be waiting to be read.
        let _ = wire.send(&FromRank::Join(joining));
        match wire.receive(join_timeout.map(|limit| limit + VERDICT_TIME)).map_err(lost)? {
            Some(ToRank::Start { layout, cards, colocated }) => {
                let (first, cards) =
                    if cards.len() == self.size as usize { (0, cards) } else { (self.rank, vec![own]) };
                let directory = Directory::new(layout, first, cards).filter(|directory| directory.size() == self.size);
                let directory = directory.ok_or_else(unexpected)?;
                let colocated = colocated.into_iter().filter(|&rank| rank < self.size);
                let colocated = colocated.map(|rank| (rank, directory.host(rank).name.clone()));
                let role = channel::Role { rank: self.rank, leaves_last, launched: self.launched };
                let channel = Channel::new(wire, role, colocated.collect(), self.pmi, host_timeout);
                Ok((directory, Some(channel).filter(|_| self.launched || self.size > 1)))
            }
            Some(ToRank::Refused { message }) => Err(Error::usage(message)),
            Some(ToRank::Down(Down::Fail(verdict))) => Err(Error::system(verdict.message)),
            Some(_) => Err(unexpected()),
            None => Err(Error::system(format!(
                "timeout: {coordinator} said nothing for {} ({}); is it stopped?",
                words::seconds(settings.join_timeout),
                settings::JOIN_TIMEOUT
            ))),
        }
    }
}

impl Card {
    /// This process's card, still without any way to reach it.
    pub fn here(ticket: &Ticket) -> Card {
        Card {
            host: host::host_name(),
            host_key: host::host_key(),
            pid: std::process::id(),
            cores: ticket.cores.unwrap_or_else(host::usable_cores),
            cache_domain: crate::hardware::Topology::usable().cache_domain(),
            local_socket: None,
            addresses: Vec::new(),
        }
    }
}

pub(crate) fn check_place(rank: u32, size: u32) -> Result<()> {
    if !(1..=MOST_RANKS).contains(&size) {
        return Err(Error::argument(format!("the number of ranks is {size}, but must be from 1 to {MOST_RANKS}")));
    }
    if rank >= size {
        return Err(Error::argument(format!("rank {rank} is out of range: it must be from 0 to {}", size - 1)));
    }
    Ok(())
}
