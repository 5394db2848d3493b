//! Watches over long waits, and describes them to the coordinator, which alone can see a cycle.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ringmesh_bootstrap::{RankState, Report, SERVICE_THREAD, Traffic, Wait, WaitKind};
use smallvec::SmallVec;

use crate::drive::HELPER_THREAD;
use crate::message::{ANY, Key};
use crate::operation::{Body, Operation, Owner};
use crate::state::State;
use crate::{Call, Error, ErrorKind, Request};

/// A wait in which nothing has happened for this long is reported.
const REPORT_AFTER: Duration = Duration::from_millis(500);
/// After a timeout, the coordinator has this long to give its verdict with everyone's state.
const VERDICT_TIME: Duration = Duration::from_secs(5);
/// The kernel gives no signal when a socket's last bytes have been acknowledged.
const DEPARTURE_POLL: Duration = Duration::from_millis(2);

/// What a caller waits for.
#[derive(Clone, Copy)]
pub(crate) enum Awaited<'a> {
    /// Any of these operations.
    Requests(&'a [Request]),
    /// A message that this pattern admits.
    Message(Key),
    /// That all frames have left.
    Departure,
}

/// A caller that has had to sleep.
pub(super) struct Waiting {
    call: Call,
    since: Instant,
    requests: SmallVec<[Request; 1]>,
    message: Option<Key>,
}

/// The timers of one such wait.
pub(crate) struct Vigil {
    slot: usize,
    departing: bool,
    changes: u64,
    /// `None` once the present standstill has been reported.
    report_at: Option<Instant>,
    time_out_at: Option<Instant>,
    timed_out: bool,
}

impl State {
    #[inline]
    pub fn is_collective(&self, awaited: Awaited) -> bool {
        matches!(awaited, Awaited::Requests([request]) if self.operations.get(request.slot()).is_some_and(|operation| matches!(operation.body, Body::Collective(_))))
    }

    pub fn begin_vigil(&mut self, call: Call, awaited: Awaited) -> Vigil {
        let since = Instant::now();
        let (requests, message) = match awaited {
            Awaited::Requests(requests) => (requests.into(), None),
            Awaited::Message(key) => (SmallVec::new(), Some(key)),
            Awaited::Departure => (SmallVec::new(), None),
        };
        // A new wait is a new epoch.
        self.changes += 1;
        Vigil {
            slot: self.faults.waits.insert(Waiting { call, since, requests, message }),
            departing: matches!(awaited, Awaited::Departure),
            changes: self.changes,
            report_at: Some(since + REPORT_AFTER),
            time_out_at: self.faults.timeout.and_then(|timeout| since.checked_add(timeout)),
            timed_out: false,
        }
    }

    pub fn end_vigil(&mut self, vigil: Vigil) {
        self.faults.waits.remove(vigil.slot);
    }

    /// Does what is due, and returns when to be called again.
    pub fn keep_vigil(&mut self, vigil: &mut Vigil) -> Option<Instant> {
        let now = Instant::now();
        if std::mem::replace(&mut vigil.changes, self.changes) != self.changes {
            vigil.report_at = Some(now + REPORT_AFTER);
        }
        if vigil.report_at.take_if(|at| *at <= now).is_some() {
            self.check_arrivals();
            self.condemn_forsaken();
            self.report();
            if self.faults.channel.is_none() {
                self.judge_alone();
                vigil.report_at = Some(now + REPORT_AFTER);
            }
        }
        if vigil.time_out_at.take_if(|at| *at <= now).is_some() {
            if !std::mem::replace(&mut vigil.timed_out, true) && self.faults.channel.is_some() {
                self.report();
                vigil.time_out_at = Some(now + VERDICT_TIME);
            } else if let RankState::Waiting(wait) = self.rank_state() {
                let text = format!("timed out after {:.1} s {}", wait.waited.as_secs_f64(), in_words(&wait));
                self.fail_all(Error::new(ErrorKind::Stuck, text));
            }
        }
        [vigil.report_at, vigil.time_out_at, vigil.departing.then(|| now + DEPARTURE_POLL)].into_iter().flatten().min()
    }

    /// After a standstill, fails the communicators that wait for a rank that has finalized and whose frames are all in.
    fn condemn_forsaken(&mut self) {
        let has_left = |&peer: &u32| {
            self.faults.finalized.contains(&peer)
                && (self.peers[peer as usize].gone || !self.mesh.linked().contains(&peer))
        };
        let pending = self.operations.iter().map(|(_, operation)| operation).filter(|operation| !operation.is_done());
        let keys =
            pending.map(|operation| operation.key).filter(|key| self.faults.never_cancels && has_left(&key.peer));
        for Key { context, peer, .. } in Vec::from_iter(keys) {
            let host = &self.cards[peer as usize].host;
            let text =
                format!("rank {peer} on {host} destroyed its communicator while rank {} waits for it", self.rank);
            self.faults.condemn(context & !1, Error::new(ErrorKind::PeerLost, text), true);
        }
    }

    /// With no coordinator, a rank can still tell that it waits only for itself or for ranks that have left.
    fn judge_alone(&mut self) {
        let helpless = |&peer: &u32| peer == self.rank || self.peers[peer as usize].gone;
        if let RankState::Waiting(wait) = self.rank_state()
            && wait.certain
            && wait.needs.iter().chain(&wait.also).all(helpless)
        {
            let text = format!("deadlock {}: every other rank that could help has finalized", in_words(&wait));
            self.fail_all(Error::new(ErrorKind::Stuck, text));
        }
    }

    pub fn snapshot(&self, state: RankState) -> Report {
        let traffic = (0..).zip(&self.peers).filter(|(_, peer)| peer.sent + peer.received > 0);
        let healthy = self.contexts.iter().map(|(_, context)| context).filter(|context| context.error.is_none());
        let histories = healthy
            .map(|context| (context.id, &context.history))
            .chain(self.faults.freed.iter().map(|freed| (freed.0, &freed.1)));
        Report {
            state,
            traffic: traffic
                .map(|(rank, peer)| Traffic { peer: rank, sent: peer.sent, received: peer.received })
                .collect(),
            collectives: histories.flat_map(|(id, history)| history.marks(id)).collect(),
        }
    }

    pub(super) fn rank_state(&self) -> RankState {
        let waits = || self.faults.waits.iter().map(|(_, waiting)| waiting);
        let Some(oldest) = waits().min_by_key(|waiting| waiting.since) else { return RankState::Computing };
        let (mut needs, mut also) = (BTreeSet::new(), BTreeSet::new());
        // Another thread may have ended a wait whose own thread has yet to wake.
        let mut freed = self.executor.has_ready() || self.faults.has_due();
        for waiting in waits() {
            freed |= waiting.requests.iter().any(|&request| self.is_done(request));
            for operation in waiting.requests.iter().filter_map(|request| self.operations.get(request.slot())) {
                needs.extend(self.could_end(operation));
            }
            if let Some(key) = waiting.message {
                freed |= self.arrivals.all.iter().any(|(_, arrival)| key.admits(arrival.key));
                needs.extend(self.senders_of(key));
            } else if waiting.requests.is_empty() {
                needs.extend(self.owed_frames());
            }
        }
        // Whatever frees one step may start others, and those may free the ranks that are waited for.
        let steps = self.operations.iter().filter(|(_, operation)| matches!(operation.owner, Owner::Step { .. }));
        also.extend(
            steps
                .map(|(_, step)| step.key.peer)
                .chain(self.possible_lock_holders())
                .filter(|peer| !needs.contains(peer)),
        );
        let alone =
            self.faults.one_caller || possible_callers().is_some_and(|threads| threads <= self.faults.waits.len());
        RankState::Waiting(Wait {
            epoch: self.changes,
            call: oldest.call.name.into(),
            detail: self.detail(oldest),
            location: oldest.call.location.map(|place| format!("{}:{}", place.file(), place.line())),
            waited: oldest.since.elapsed(),
            needs: needs.into_iter().collect(),
            also: also.into_iter().collect(),
            certain: alone && !freed && self.faults.next_deadline().is_none(),
            kind: WaitKind::Any,
            ..Wait::default()
        })
    }

    /// The peers for which this rank still holds frames.
    pub fn owed_frames(&self) -> impl Iterator<Item = u32> {
        (0..)
            .zip(&self.peers)
            .filter(|&(rank, peer)| !peer.outgoing.is_empty() || self.mesh.holds_frames_for(rank))
            .map(|(rank, _)| rank)
    }

    fn could_end(&self, operation: &Operation) -> Vec<u32> {
        match &operation.body {
            Body::Collective(own) => {
                let steps = self
                    .operations
                    .iter()
                    .filter(|(_, step)| matches!(step.owner, Owner::Step { run, .. } if run == *own));
                steps.map(|(_, step)| step.key.peer).collect()
            }
            Body::Receive(inbound) => match (inbound.sender, &inbound.group) {
                (Some(sender), _) => vec![sender],
                (None, Some(group)) => self.others(&group.world_ranks),
                (None, None) => vec![operation.key.peer],
            },
            Body::Send(_) | Body::Access(_) => vec![operation.key.peer],
            Body::Done(_) => Vec::new(),
        }
    }

    fn senders_of(&self, key: Key) -> Vec<u32> {
        match self.context_of(key.context) {
            Some(context) if key.peer == ANY => self.others(&context.group.world_ranks),
            _ => vec![key.peer],
        }
    }

    fn others(&self, world_ranks: &[u32]) -> Vec<u32> {
        world_ranks.iter().copied().filter(|&rank| rank != self.rank).collect()
    }

    fn detail(&self, waiting: &Waiting) -> String {
        let tagged = |verb: &str, key: Key| {
            if key.tag == ANY { format!("{verb}, any tag") } else { format!("{verb}, tag {}", key.tag) }
        };
        let operation = waiting.requests.first().and_then(|request| self.operations.get(request.slot()));
        match (waiting.message, operation) {
            (Some(key), _) => tagged("probe", key),
            (_, Some(_)) if waiting.requests.len() > 1 => format!("any of {} requests", waiting.requests.len()),
            (_, Some(Operation { body: Body::Collective(run), .. })) => self.executor.describe(*run),
            (_, Some(Operation { body: Body::Receive(_), key, .. })) => tagged("receive", *key),
            (_, Some(Operation { body: Body::Send(outbound), key, .. })) => {
                tagged(&format!("send of {}", outbound.from.describe()), *key)
            }
            (_, Some(Operation { body: Body::Access(purpose), key, .. })) => purpose.describe(key.peer),
            _ => String::new(),
        }
    }
}

fn in_words(wait: &Wait) -> String {
    let ranks: Vec<String> = wait.needs.iter().map(u32::to_string).collect();
    let detail = if wait.detail.is_empty() { String::new() } else { format!(" ({})", wait.detail) };
    let whom = if ranks.is_empty() { "nobody".into() } else { format!("rank {}", ranks.join(", ")) };
    format!("in {}{detail}, waiting for {whom}", wait.call)
}

/// The threads of this process, less those of ours that never make a call.
fn possible_callers() -> Option<usize> {
    let threads = std::fs::read_dir("/proc/self/task").ok()?.collect::<Result<Vec<_>, _>>().ok()?;
    let never_calls = |name: String| [HELPER_THREAD, SERVICE_THREAD].contains(&name.trim_end());
    let ours =
        threads.iter().filter(|thread| std::fs::read_to_string(thread.path().join("comm")).is_ok_and(never_calls));
    let ours = ours.count();
    // The listing can skip a thread while another ends. This count cannot.
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let all: usize = status.lines().find_map(|line| line.strip_prefix("Threads:")?.trim().parse().ok())?;
    (all == threads.len()).then(|| all - ours)
}
