//! A rank's handle on its engine: joining a job, requests, and leaving.

use std::os::fd::AsFd;
use std::sync::Arc;

use ringmesh_bootstrap::{Card, RankState, Settings, Ticket, UniqueId, Up};
use ringmesh_collectives::Algorithm;
use ringmesh_transport::{Listeners, Mesh, Options};

use super::context::{Group, WORLD, derive_id};
use super::drive::{Entered, Helper, Home, Lock, Look, Shared, Trace};
use super::fault::{Awaited, Faults, end_process};
use super::message::{Linger, kind};
use super::operation::{Body, Inbound, Owner};
use super::state::State;
use super::{Buffer, Call, Comm, Error, ErrorKind, Message, Request, Result, Status};

/// The slot of the communicator of all ranks, which lives as long as the engine.
pub(super) const WORLD_SLOT: usize = 0;

/// One rank. Clones are the same rank, and any thread may use one.
///
/// Dropping the last handle without [`Engine::finalize`] leaves the job as a crash would.
#[derive(Clone)]
pub struct Engine {
    helper: Arc<Helper>,
    pub(super) shared: Arc<Shared>,
}

impl Engine {
    /// Joins the job that this process was started in, or makes one of a single rank.
    pub fn from_environment() -> Result<Self> {
        let settings = Settings::from_environment()?;
        Self::with_ticket(Ticket::from_environment(&settings)?, settings)
    }

    /// Joins the job of `id`, and returns when all its ranks have.
    pub fn join(id: &UniqueId, rank: u32, size: u32, settings: Settings) -> Result<Self> {
        Self::with_ticket(Ticket::from_id(id, rank, size, &settings)?, settings)
    }

    /// Joins the job that `ticket` admits to.
    pub fn with_ticket(ticket: Ticket, settings: Settings) -> Result<Self> {
        let forced =
            settings.algorithm.as_deref().filter(|&name| name != "auto").map(str::parse::<Algorithm>).transpose();
        let forced =
            forced.map_err(|error| Error::new(ErrorKind::InvalidArgument, format!("RINGMESH_ALGORITHM: {error}")))?;
        let mut card = Card::here(&ticket);
        let listeners = if ticket.size > 1 {
            Listeners::open(&settings, ticket.loopback_only, &mut card)?
        } else {
            Listeners::default()
        };
        let (rank, secret, launched, program_index) =
            (ticket.rank, ticket.secret.clone(), ticket.launched, ticket.program_index);
        let (cards, channel) = ticket.join(card, &settings)?;
        let (cards, channel): (Arc<[Card]>, _) = (cards.into(), channel.map(Arc::new));

        let refused = |error| Error::new(ErrorKind::System, format!("rank {rank} cannot start: {error}"));
        let own = &cards[rank as usize];
        let neighbours = |cards: &[Card]| cards.iter().filter(|card| card.host_key == own.host_key).count();
        let crowded = neighbours(&cards) > own.cores as usize;
        let options = Options { rank, secret, crowded, host_timeout: settings.host_timeout };
        let mesh = Mesh::new(options, cards.clone(), listeners).map_err(refused)?;
        channel.iter().try_for_each(|channel| mesh.watch(channel.as_fd())).map_err(refused)?;
        if let (true, Some(channel)) = (launched && !settings.tcp_only, &channel) {
            ringmesh_transport::admit_fetches_under(channel.as_fd());
        }
        let mut state =
            State::new(rank, cards.clone(), mesh, forced, Faults::new(channel.clone(), launched, settings.timeout));
        state.open_context(WORLD, Group::new(Vec::from_iter(0..cards.len() as u32)), rank);
        if crowded {
            state.home = Home::at(neighbours(&cards[..rank as usize]), neighbours(&cards));
        }
        state.hear_coordinator();

        let trace = (settings.trace && launched).then(Trace::default);
        let linger = match (&trace, crowded) {
            (Some(_), _) => Linger::No,
            (None, true) => Linger::Yielding,
            (None, false) => Linger::Spinning,
        };
        let (state, entries, attention) = (Lock::new(state), 0.into(), false.into());
        let shared = Arc::new(Shared {
            state,
            entries,
            attention,
            crowded,
            linger,
            rank,
            cards,
            channel,
            trace,
            launched,
            program_index,
        });
        Ok(Self { helper: Arc::new(Helper::start(shared.clone()).map_err(refused)?), shared })
    }

    /// This rank, among all of the job.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.shared.rank
    }

    /// How many ranks the job has.
    #[inline]
    pub fn size(&self) -> u32 {
        self.shared.cards.len() as u32
    }

    /// Whether both are handles on the same rank.
    pub(crate) fn is(&self, other: &Engine) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// The communicator of all ranks.
    pub fn world(&self) -> Comm {
        Comm::at(self, &self.shared.enter_quietly(), WORLD_SLOT)
    }

    /// The name of a rank's host.
    pub fn host_of(&self, rank: u32) -> &str {
        &self.shared.cards[rank as usize].host
    }

    /// Whether a rank runs on this one's host.
    pub fn shares_host(&self, rank: u32) -> bool {
        self.shared.cards[rank as usize].host_key == self.shared.cards[self.rank() as usize].host_key
    }

    /// Whether a rank may share memory with this one: it is this one, or on its host with neither held to TCP.
    pub fn shares_memory(&self, rank: u32) -> bool {
        let willing = |rank: u32| self.shared.cards[rank as usize].local_socket.is_some();
        rank == self.rank() || (self.shares_host(rank) && willing(rank) && willing(self.rank()))
    }

    /// Whether `ringmesh run` started this process.
    pub fn launched(&self) -> bool {
        self.shared.launched
    }

    /// Which of the launcher's programs this process runs, from 0.
    pub fn program_index(&self) -> u32 {
        self.shared.program_index
    }

    /// Promises that no thread will call while another is in a call. That makes more deadlocks certain.
    pub fn promise_one_caller(&self) {
        self.shared.enter_quietly().faults.one_caller = true;
    }

    /// Promises never to call [`Self::cancel`]. A wait for a rank that has finalized then fails among many threads too.
    pub fn promise_not_to_cancel(&self) {
        self.shared.enter_quietly().faults.never_cancels = true;
    }

    /// A communicator of these ranks, which must include this one. It needs no message: the n-th call with the same
    /// ranks and label gives the same communicator on each of them.
    pub fn comm_of(&self, world_ranks: &[u32], label: u64) -> Comm {
        let mut state = self.shared.enter_quietly();
        let made = state.labels.entry(derive_id([label, 0], world_ranks)).or_default();
        *made += 1;
        let id = derive_id([!label, !*made], world_ranks);
        let rank = world_ranks.iter().position(|&member| member == self.rank());
        let slot = state.open_context(id, Group::new(world_ranks), rank.unwrap_or(0) as u32);
        if rank.is_none() || world_ranks.iter().any(|&member| member >= self.size()) {
            state.contexts[slot].error =
                Some(Error::new(ErrorKind::InvalidRank, "a communicator needs this rank, and only ranks of the job"));
        }
        Comm::at(self, &state, slot)
    }

    /// Moves whatever can move without waiting.
    pub fn progress(&self) {
        self.glance(&mut self.shared.enter_quietly());
    }

    /// The same, and then whether any of these operations has ended.
    #[inline]
    pub fn test_any(&self, requests: &[Request]) -> bool {
        let mut state = self.shared.enter_quietly();
        self.glance(&mut state);
        requests.iter().any(|&request| state.is_done(request))
    }

    /// One pass for a caller that polls. If that finds nothing, a rank that shares its core gives way.
    #[inline]
    pub(super) fn glance(&self, state: &mut Entered) {
        let before = state.activity();
        state.progress(Look::All);
        if self.shared.crowded && state.activity() == before {
            state.step_aside();
        }
    }

    /// Has the helper thread drive from now on, for a caller that is about to block elsewhere.
    pub fn hand_over(&self) {
        self.helper.take_over();
    }

    /// Whether an operation has ended. This moves nothing.
    pub fn is_done(&self, request: Request) -> bool {
        request == Request::COMPLETE || self.shared.enter_quietly().is_done(request)
    }

    /// The outcome of an operation that has ended, which stays. This moves nothing.
    pub fn peek(&self, request: Request) -> Option<Result<Status>> {
        self.shared.enter_quietly().outcome(request, false)
    }

    /// Moves what can move; then, if the operation has ended, frees it and returns its outcome.
    pub fn test(&self, request: Request) -> Option<Result<Status>> {
        let mut state = self.shared.enter_quietly();
        if state.is_done(request) {
            state.flush();
        } else {
            self.glance(&mut state);
        }
        state.outcome(request, true)
    }

    /// Waits for an operation and frees it.
    #[inline]
    pub fn wait(&self, call: Call, request: Request) -> Result<Status> {
        self.shared.enter(call).wait(call, request)
    }

    /// Waits until one of the operations has ended, and returns its index. None is freed.
    pub fn wait_any(&self, call: Call, requests: &[Request]) -> Result<usize> {
        if requests.is_empty() {
            return Err(
                Error::new(ErrorKind::InvalidArgument, "there is no request to wait for").in_call(call, self.rank())
            );
        }
        let mut state = self.shared.enter(call);
        state.flush();
        let first_done = |state: &State| requests.iter().position(|&request| state.is_done(request));
        let (mut found, mut finished) = (first_done(&state), state.finished);
        if found.is_none() {
            state.wait_until(call, Awaited::Requests(requests), |state| {
                if std::mem::replace(&mut finished, state.finished) != state.finished {
                    found = first_done(state);
                }
                found.is_some()
            });
        }
        Ok(found.unwrap_or(0))
    }

    /// Cancels a receive or a send that has not matched yet. It must still be waited for; its status tells.
    pub fn cancel(&self, request: Request) {
        self.shared.enter_quietly().cancel(request);
    }

    /// Lets an operation go on by itself, and frees it when it ends.
    pub fn detach(&self, request: Request) {
        let mut state = self.shared.enter_quietly();
        if state.outcome(request, true).is_none()
            && let Some(operation) = state.operation(request)
        {
            operation.owner = Owner::Nobody;
        }
    }

    /// Starts to receive a message that a matched probe has set aside.
    pub fn receive_matched(&self, message: Message, into: &Buffer) -> Request {
        let mut state = self.shared.enter_quietly();
        let inbound = Inbound::new(into.clone(), message.source, None);
        let request = state.begin(message.key, Owner::Caller, Body::Receive(inbound));
        let failed = state.context_of(message.key.context).and_then(|context| context.error.clone());
        match failed.or_else(|| state.faults.failed.clone()) {
            Some(error) => state.finish(request, Err(error)),
            None => state.receive_arrival(request, message.slot),
        }
        request
    }

    /// Leaves the job in good order, once all that was sent has left. It needs no call on any other rank.
    /// It fails if the engine has, or if another rank's collective found no counterpart here.
    pub fn finalize(&self, call: Call) -> Result<()> {
        let mut state = self.shared.enter_quietly();
        if std::mem::replace(&mut state.faults.finalizing, true) {
            return Ok(());
        }
        let unattended = state.operations.iter().map(|(_, operation)| operation);
        let unattended =
            unattended.filter(|operation| matches!((operation.owner, &operation.body), (Owner::Nobody, Body::Send(_))));
        for request in Vec::from_iter(unattended.map(|operation| operation.request)) {
            // Its failure is the communicator's, and has been or will be told.
            let _ = state.wait(call, request);
        }
        let departed = |state: &mut State| state.faults.failed.is_some() || state.backlog.is_empty();
        state.progress(Look::Thorough);
        state.wait_until(call, Awaited::Departure, departed);
        let outcome = state.check_leftovers();
        for peer in state.mesh.linked().to_vec() {
            state.signal(peer, kind::GOODBYE, [0; 2]);
        }
        state.wait_until(call, Awaited::Departure, |state| {
            state.faults.failed.is_some() || state.owed_frames().next().is_none()
        });
        let outcome = state.faults.failed.clone().map_or(outcome, Err);
        let (channel, report) = (state.faults.channel.take(), state.snapshot(RankState::Finalized));
        state.fail_all(Error::new(ErrorKind::InvalidUsage, "this rank has finalized"));
        state.mesh.shut_down();
        drop(state);
        self.helper.stop();
        self.shared.record(None);
        let verdict = channel.map_or(Ok(()), |channel| channel.finalize(report));
        outcome.and(verdict.map_err(Error::from)).map_err(|error| error.in_call(call, self.rank()))
    }

    /// Fails every communicator of this rank, and tells no other rank.
    pub fn fail(&self, error: Error) {
        self.shared.enter_quietly().fail_all(error);
    }

    /// Ends every rank of the job with `status`. It takes no lock, so it works from inside a custom reduction.
    pub fn abort_job(&self, status: i32, message: &str) -> ! {
        self.shared.record(None);
        let abort = Up::Abort { status, message: message.into() };
        let told = self.shared.channel.as_ref().is_some_and(|channel| channel.send(&abort).is_ok());
        end_process(status, (!(told && self.shared.launched)).then_some(message))
    }
}
