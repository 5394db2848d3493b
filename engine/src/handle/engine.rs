//! A rank's handle on its engine: who it is, its peers, and what it promises.

use std::fmt::Display;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ringmesh_bootstrap::dynamic::{Answer, Ask, NameFile, OwnLauncher};
use ringmesh_bootstrap::{Contact, Settings, Up};
use ringmesh_transport::PeerId;

use super::Comm;
use crate::membership::{Group, Origin};
use crate::platform::Launch;
use crate::progress::{IS_EXTRA_CALLER, ProgressThread, Shared};
use crate::{Call, Error, ErrorKind, Result};

/// The slot of the communicator of all ranks, which lives as long as the engine.
pub(super) const WORLD_SLOT: usize = 0;

/// One rank. Clones are the same rank, and any thread may use one.
///
/// Its *peers* are numbered from 0. The ranks that were started with it, its world, come first and in their order.
/// Dropping the last handle without [`Engine::finalize`] leaves the job as a crash would.
#[derive(Clone)]
pub struct Engine {
    pub(super) owned: Arc<Owned>,
    pub(crate) shared: Arc<Shared>,
}

/// What the handles share, but not the progress thread.
pub(super) struct Owned {
    pub thread: ProgressThread,
    pub finalized: AtomicBool,
    pub holdings: Mutex<Holdings>,
}

/// What a rank keeps outside its process until it finalizes.
#[derive(Default)]
pub(crate) struct Holdings {
    /// Those of the worlds that it has spawned, if it has no launcher to ask.
    pub launchers: Vec<OwnLauncher>,
    /// What it has published, by service.
    pub names: Vec<(String, NameFile)>,
}

/// What a rank has done so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    /// The receives that no message has matched yet.
    pub posted: usize,
    /// The messages that wait for a receive.
    pub unexpected: usize,
    /// The payload bytes sent through shared memory, and over TCP.
    pub bytes_sent: [u64; 2],
    /// The same for those received.
    pub bytes_received: [u64; 2],
    /// The sum of the waits that went beyond spinning.
    pub time_waiting: Duration,
}

impl Engine {
    /// This rank, among those of its world.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.shared.book.own()
    }

    /// How many ranks its world has.
    #[inline]
    pub fn size(&self) -> u32 {
        self.shared.book.world().size()
    }

    /// Whether both are handles on the same rank.
    pub(crate) fn is(&self, other: &Engine) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// The communicator of all ranks of its world.
    pub fn world(&self) -> Comm {
        Comm::at(self, &self.shared.enter_quietly(), WORLD_SLOT)
    }

    /// The name of a peer's host.
    pub fn host_of(&self, peer: u32) -> &str {
        self.shared.book.host(peer)
    }

    /// Whether a peer runs on this rank's host.
    pub fn shares_host(&self, peer: u32) -> bool {
        self.shared.book.is_local(peer)
    }

    /// Whether a peer may share memory with this rank: it is this one, or on its host with neither held to TCP.
    pub fn shares_memory(&self, peer: u32) -> bool {
        self.shared.book.shares_memory(peer)
    }

    /// Who a peer is, the same in every process. Indices beyond the world differ from one process to the next.
    pub fn identity(&self, peer: u32) -> PeerId {
        self.shared.book.id(peer)
    }

    /// What another process needs to add this rank as a peer: one on this host or, with `outward`, on any.
    pub fn contact(&self, outward: bool) -> Result<Contact> {
        let card = self.shared.enter_quietly().messages.mesh.listen(outward)?;
        Ok(self.shared.book.in_own_job(self.rank(), card))
    }

    /// Adds peers, and returns their indices. Those that were known keep theirs. Both sides must add each other.
    pub fn add_peers(&self, contacts: &[Contact]) -> Vec<u32> {
        let mut state = self.shared.enter_quietly();
        contacts.iter().map(|contact| state.messages.mesh.add_peer(contact)).collect()
    }

    pub(crate) fn holdings(&self) -> &Mutex<Holdings> {
        &self.owned.holdings
    }

    /// Sends a request to the launcher that started this rank, and waits for the answer.
    pub(crate) fn ask_launcher(&self, call: Call, ask: Ask) -> Result<Answer> {
        let (request, mut state) = (self.start_external(), self.shared.enter(call));
        state.coordinator.asked.push((request, None));
        if state.coordinator.is_connected() {
            state.coordinator.send(&Up::Ask(request.0, ask));
        } else {
            state.messages.finish(request, None);
        }
        let outcome = state.wait(call, request);
        let answer =
            state.coordinator.asked.extract_if(.., |asked| asked.0 == request).next().and_then(|asked| asked.1);
        outcome.and(answer.ok_or_else(|| Error::new(ErrorKind::InvalidUsage, "this rank has finalized")))
    }

    /// Whether `ringmesh run` started this process.
    pub fn launched(&self) -> bool {
        self.launch().by_launcher
    }

    /// Which of the launcher's programs this process runs, from 0.
    pub fn program_index(&self) -> u32 {
        self.launch().program_index
    }

    /// How this rank was started.
    pub fn launch(&self) -> &Launch {
        &self.shared.launch
    }

    /// Its options.
    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// Prints a warning, unless some rank of the job has given one on this topic.
    pub fn warn(&self, topic: &str, message: &str) {
        self.shared.enter_quietly().warn(topic, message);
    }

    /// Whether this rank has called [`Self::warn`] on this topic.
    pub(crate) fn has_warned(&self, topic: &str) -> bool {
        self.shared.enter_quietly().coordinator.warned.contains(topic)
    }

    /// For a call that breaks a rule, but can go on with no harm: a warning or, if checks are strict, an error.
    /// `fault` says what is wrong, and `remedy` what is done about it.
    #[cold]
    pub fn tolerate(&self, call: Call, topic: &str, fault: impl Display, remedy: &str) -> Result<()> {
        if self.settings().strict {
            return Err(Error::new(ErrorKind::InvalidArgument, fault.to_string()).in_call(call, self.rank()));
        }
        let (name, rank) = (call.name, self.rank());
        self.warn(
            topic,
            &format!("{name} on rank {rank}: {fault}. {remedy}; RINGMESH_CHECKS=strict makes this an error"),
        );
        Ok(())
    }

    /// Promises that no thread will call while another is in a call. That makes more deadlocks certain.
    pub fn promise_one_caller(&self) {
        self.shared.enter_quietly().watchdog.one_caller = true;
    }

    /// Takes back [`Self::promise_one_caller`].
    pub fn allow_many_callers(&self) {
        self.shared.enter_quietly().watchdog.one_caller = false;
    }

    /// Promises never to call [`Self::cancel`]. A wait for a rank that has finalized then fails among many threads too.
    pub fn promise_not_to_cancel(&self) {
        self.shared.enter_quietly().watchdog.never_cancels = true;
    }

    /// Runs `work` on a new thread that takes no signals. Until it returns, it counts as a caller beside the program's.
    /// It never runs a user's operation.
    pub fn spawn(&self, name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
        struct ExtraCaller(Arc<Shared>);
        impl Drop for ExtraCaller {
            fn drop(&mut self) {
                self.0.enter_quietly().watchdog.extra_callers -= 1;
            }
        }
        self.shared.enter_quietly().watchdog.extra_callers += 1;
        let caller = ExtraCaller(self.shared.clone());
        let work = move || {
            let _caller = caller;
            IS_EXTRA_CALLER.set(true);
            work();
        };
        let started = self.shared.platform.spawn(name, Box::new(work));
        started.map(drop).map_err(|error| Error::new(ErrorKind::System, format!("cannot start a thread: {error}")))
    }

    /// A communicator of these peers, which must include this rank. It needs no message: the n-th call with the same
    /// members and label gives the same communicator on each of them.
    pub fn comm_of(&self, peers: &[u32], label: u64) -> Comm {
        let book = &self.shared.book;
        let rank = peers
            .iter()
            .position(|&peer| peer == self.rank())
            .filter(|_| peers.iter().all(|&peer| peer < book.count()));
        let group =
            rank.map_or_else(|| Group::new([self.rank()], 0, book), |rank| Group::new(peers, rank as u32, book));
        let mut state = self.shared.enter_quietly();
        let slot = state.open_communicator(Origin::Label(label), group);
        if rank.is_none() {
            let error = Error::new(ErrorKind::InvalidRank, "a communicator needs this rank, and only ranks of the job");
            state.messages.communicators[slot].revoked = Some(error);
        }
        Comm::at(self, &state, slot)
    }

    /// What this rank has done so far.
    pub fn counters(&self) -> Counters {
        let state = self.shared.enter_quietly();
        let [posted, unexpected] = state.messages.queue_lengths();
        let mut counters =
            Counters { posted, unexpected, time_waiting: state.watchdog.time_waiting, ..Counters::default() };
        for (peer, sent, received) in state.messages.traffic() {
            let link = usize::from(!self.shares_memory(peer));
            counters.bytes_sent[link] += sent.bytes;
            counters.bytes_received[link] += received.bytes;
        }
        counters
    }
}
