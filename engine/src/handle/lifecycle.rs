//! Joining a job, and leaving it.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};

use ringmesh_bootstrap::dynamic::OwnLauncher;
use ringmesh_bootstrap::{Card, RankState, Settings, Ticket, UniqueId};
use ringmesh_collectives::Algorithm;
use ringmesh_transport::{AddressBook, Listeners, PeerId, Sockets};

use super::Engine;
use super::engine::Owned;
use crate::membership::{Group, Origin};
use crate::message::Transfer;
use crate::platform::{Control, Environment, Launch, Linux, Pacing};
use crate::progress::{Awaited, Look, ProgressThread, Shared, State, membarrier};
use crate::request::Owner;
use crate::{Call, Error, ErrorKind, Result};

fn forced_algorithm(settings: &Settings) -> Result<Option<Algorithm>> {
    let forced = settings.algorithm.as_deref().filter(|&name| name != "auto").map(str::parse::<Algorithm>).transpose();
    forced.map_err(|error| Error::new(ErrorKind::InvalidArgument, format!("RINGMESH_ALGORITHM: {error}")))
}

fn cannot_start(rank: u32) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::new(ErrorKind::System, format!("rank {rank} cannot start: {error}"))
}

impl Engine {
    /// Joins the job that this process was started in, or makes one of a single rank.
    pub fn from_environment() -> Result<Self> {
        Self::with_settings(Settings::from_environment()?)
    }

    /// The same, with other settings than those of the environment.
    pub fn with_settings(settings: Settings) -> Result<Self> {
        membarrier::register_if_single_threaded();
        Self::with_ticket(Ticket::from_environment(&settings)?, settings)
    }

    /// Joins the job of `id`, and returns when all its ranks have.
    pub fn join(id: &UniqueId, rank: u32, size: u32, settings: Settings) -> Result<Self> {
        Self::with_ticket(Ticket::from_id(id, rank, size, &settings)?, settings)
    }

    /// Joins the job that `ticket` admits to.
    pub fn with_ticket(ticket: Ticket, settings: Settings) -> Result<Self> {
        // A bad name is refused before the other ranks count on this one.
        forced_algorithm(&settings)?;
        let Ticket { rank, launched, keep_going, program_index, .. } = ticket;
        let launch = Launch { by_launcher: launched, keep_going, program_index, world: ticket.world.clone() };
        let (first, secret, mut card) =
            (PeerId { job: ticket.job(), rank: launch.world.first }, ticket.secret.clone(), Card::here(&ticket));
        let has_peers = ticket.size > 1 || launch.world.parents.is_some();
        let listeners = if has_peers {
            Listeners::open(&settings, ticket.loopback_only, &mut card)?
        } else {
            Listeners::for_later(&settings, &mut card)
        };
        let (directory, channel) = ticket.enter(card, &settings)?;

        let host = directory.host(rank);
        let pacing = if host.ranks > host.cores { Pacing::Yield } else { Pacing::Spin };
        let how = if pacing == Pacing::Spin { "spin" } else { "yield at once" };
        tracing::debug!(
            "rank {rank}: its waits {how}, since {} has {} ranks for {} cores",
            host.name,
            host.ranks,
            host.cores
        );
        let book = Arc::new(AddressBook::new(directory, first, rank, secret));
        let descriptor = channel.as_ref().map(AsFd::as_fd);
        let sockets =
            Sockets::new(book.clone(), listeners, descriptor, settings.clone()).map_err(cannot_start(rank))?;
        if let Some(descriptor) = descriptor.filter(|_| launched && !settings.tcp_only && settings.single_copy) {
            ringmesh_transport::allow_single_copy_under(descriptor);
        }
        let platform = Arc::new(Linux { network: sockets.descriptor() });
        let control = channel.map(|channel| Arc::new(channel) as Arc<dyn Control>);
        Self::in_environment(
            Environment { book, network: Box::new(sockets), control, platform, pacing, launch },
            settings,
        )
    }

    /// A rank that has joined its job, and is given its time, threads and links.
    pub fn in_environment(environment: Environment, settings: Settings) -> Result<Self> {
        let (book, forced) = (environment.book.clone(), forced_algorithm(&settings)?);
        let shared = Arc::new(Shared::new(environment, settings, forced).map_err(cannot_start(book.own()))?);
        let mut state = shared.enter_quietly();
        state.open_communicator(Origin::World, Group::new(Vec::from_iter(0..book.world().size()), book.own(), &book));
        state.read_control();
        drop(state);
        let thread = ProgressThread::start(&shared).map_err(cannot_start(book.own()))?;
        Ok(Self { owned: Arc::new(Owned { thread, finalized: false.into(), holdings: Default::default() }), shared })
    }

    /// Returns once no send that was [detached](Engine::detach) uses its buffer any more.
    pub fn wait_for_detached_sends(&self, call: Call) {
        let mut state = self.shared.enter_quietly();
        let entries = state.messages.requests.iter();
        let detached =
            entries.filter(|entry| entry.owner == Owner::Nobody && matches!(entry.body.transfer, Transfer::Send(_)));
        for request in Vec::from_iter(detached.map(|entry| entry.request)) {
            // Its failure is the communicator's, and has been or will be told.
            let _ = state.wait(call, request);
        }
    }

    /// Leaves the job in good order, once all that was sent has left. It needs no call on any other rank.
    /// It fails if the engine has, or if another rank's collective found no counterpart here.
    pub fn finalize(&self, call: Call) -> Result<()> {
        if self.owned.finalized.swap(true, Relaxed) {
            return Ok(());
        }
        self.wait_for_detached_sends(call);
        let mut state = self.shared.enter_quietly();
        let has_failed = |state: &State| state.messages.communicators.all_failed.is_some();
        state.progress(Look::Thorough);
        state.wait_until(call, Awaited::Delivery, None, |state| has_failed(state) || !state.messages.has_backlog());
        let State { collectives, messages, .. } = &mut *state;
        collectives.check_leftovers(messages);
        let mismatch = collectives.first_mismatch();
        state.follow_up();
        state.say_goodbye();
        state.wait_until(call, Awaited::Delivery, None, |state| {
            // Frames may have been lost on a link that broke, so the coordinator's word on that must come first.
            has_failed(state) || (state.messages.undelivered().next().is_none() && !state.has_broken_links())
        });
        let outcome = state.messages.communicators.all_failed.clone().or(mismatch).map_or(Ok(()), Err);
        let (control, report) = (state.coordinator.control.take(), state.snapshot(RankState::Finalized));
        state.fail_all(Error::new(ErrorKind::InvalidUsage, "this rank has finalized"));
        state.messages.mesh.shut_down();
        drop(state);
        self.owned.thread.stop();
        self.shared.record(None);
        let verdict = control.map_or(Ok(()), |control| control.finalize(report));
        let holdings = std::mem::take(&mut *self.holdings().lock().unwrap_or_else(PoisonError::into_inner));
        drop(holdings.names);
        holdings.launchers.into_iter().for_each(OwnLauncher::finish);
        outcome.and(verdict.map_err(Error::from)).map_err(|error| error.in_call(call, self.rank()))
    }

    /// Fails every communicator of this rank, and tells no other rank.
    pub fn fail(&self, error: Error) {
        self.shared.enter_quietly().fail_all(error);
    }

    /// Ends every rank of the job with `status`. It takes no lock, so it works from a signal handler's thread too.
    pub fn abort_job(&self, status: i32, message: &str) -> ! {
        self.shared.abort_job(status, message)
    }
}
