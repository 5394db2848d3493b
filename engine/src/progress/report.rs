//! Describes what this rank is doing: whom it waits for, and whether anything else could free it.

use std::collections::BTreeSet;
use std::time::Duration;

use ringmesh_bootstrap::{RankState, Report, Traffic, Up, Wait, WaitKind};
use ringmesh_transport::LinkKind;

use super::{Polled, State};
use crate::message::{ANY, Key, Messages, Operation, Transfer};
use crate::{Call, Request};

/// The share of its host's memory that all ranks there may fill with messages that wait for a receive.
const BUFFER_SHARE: usize = 4;

/// The peers that some waits depend on.
#[derive(Default)]
struct Needs {
    peers: BTreeSet<u32>,
    /// One of several may be enough.
    any: bool,
    /// Something else than a peer may end a wait, or has.
    is_uncertain: bool,
}

impl State {
    /// Tells the coordinator what this rank is doing.
    pub(super) fn report(&mut self, message: fn(Report) -> Up) {
        if self.coordinator.is_connected() {
            self.coordinator.send(&message(self.snapshot(self.rank_state())));
        }
    }

    pub fn snapshot(&self, state: RankState) -> Report {
        let used = self.messages.traffic().filter(|(_, sent, received)| sent.frames + received.frames > 0);
        let traffic = used.filter_map(|(peer, sent, received)| {
            Some(Traffic { peer: self.messages.peers.number(peer)?, sent: sent.frames, received: received.frames })
        });
        Report { state, traffic: traffic.collect(), collectives: self.collectives.latest_calls(&self.messages) }
    }

    /// The most that this rank may hold of messages that wait for a receive, once the coordinator has raised its limit.
    pub(super) fn most_buffered(&self) -> usize {
        let book = &self.messages.peers.book;
        self.platform.memory() / BUFFER_SHARE / book.world().host(book.own()).ranks as usize
    }

    /// Whether a link to a peer that has left is still open, and may bring frames.
    pub(super) fn is_draining(&self, peer: u32) -> bool {
        self.messages.peers.has_finalized(peer) && self.messages.mesh.kind(peer) != LinkKind::None
    }

    pub(super) fn rank_state(&self) -> RankState {
        let waiters = || self.watchdog.waiters.iter().map(|(_, waiter)| waiter);
        let Some(oldest) = waiters().min_by_key(|waiter| waiter.since) else { return self.polling_state() };
        let is_busy =
            self.collectives.has_work(&self.messages) || self.collectives.has_user_work() || self.has_events();
        let is_busy = is_busy || self.collectives.is_in_user_op();
        let mut needs =
            Needs { is_uncertain: is_busy || self.retry_at.is_some() || self.has_broken_links(), ..Needs::default() };
        for waiter in waiters() {
            self.add_needs(&mut needs, &waiter.requests);
            needs.is_uncertain |= waiter.has_deadline;
        }
        let callers = self
            .watchdog
            .one_caller
            .then_some(1 + self.watchdog.extra_callers)
            .or_else(|| self.platform.possible_callers());
        needs.is_uncertain |= callers.is_none_or(|callers| callers > self.watchdog.waiters.len());
        let waited = oldest.timeout.map_or_else(|| self.platform.now() - oldest.since, |timer| timer.elapsed());
        RankState::Waiting(self.wait_of(oldest.call, &oldest.requests, needs, waited))
    }

    fn polling_state(&self) -> RankState {
        self.polling().map_or(RankState::Computing, |streak| {
            let needs = Needs { peers: streak.peers.clone(), any: true, is_uncertain: true };
            let wait = self.wait_of(streak.call, &[], needs, self.platform.now() - streak.since);
            RankState::Waiting(Wait { kind: WaitKind::Polling, detail: streak.detail.clone(), ..wait })
        })
    }

    /// The peers that could make a poll succeed, and its arguments in words.
    pub(super) fn describe_poll(&self, polled: Polled) -> (BTreeSet<u32>, String) {
        let mut needs = Needs::default();
        let detail = match polled {
            Polled::Futures => {
                return self.describe_poll(Polled::Requests(&Vec::from_iter(self.messages.requests.awaited())));
            }
            Polled::Requests([]) => String::new(),
            Polled::Requests(requests) => {
                self.add_needs(&mut needs, requests);
                self.detail(requests)
            }
            Polled::Message(key) => {
                self.add_senders(&mut needs, key);
                format!("probe, {}", tag_in_words(key))
            }
        };
        (needs.peers, detail)
    }

    /// A wait of `call` for any of these operations, such as "in recv (tag 4), waiting for rank 1".
    pub fn describe_wait(&self, call: Call, requests: &[Request]) -> String {
        let mut needs = Needs::default();
        self.add_needs(&mut needs, requests);
        in_words(&self.wait_of(call, requests, needs, Duration::ZERO))
    }

    fn wait_of(&self, call: Call, requests: &[Request], needs: Needs, waited: Duration) -> Wait {
        let messages = &self.messages;
        // Whatever frees one step may start others, and those may free the ranks that are waited for.
        let steps = messages.requests.iter().filter(|entry| entry.body.is_transfer() && entry.body.key.is_collective());
        let others = steps.map(|step| step.body.key.peer).chain(self.windows.possible_lock_holders(messages));
        let also = BTreeSet::from_iter(others.filter(|peer| !needs.peers.contains(peer)));
        let can_raise = messages.can_raise_buffer_limit(self.most_buffered());
        let numbers =
            |peers: &BTreeSet<u32>| Vec::from_iter(peers.iter().filter_map(|&peer| messages.peers.number(peer)));
        let mut details = Vec::from_iter(Some(self.detail(requests)).filter(|detail| !detail.is_empty()));
        if !can_raise && messages.throttled().next().is_some() {
            details
                .push(format!("its {} MiB for messages that wait for a receive are full", self.most_buffered() >> 20));
        }
        // This rank's coordinator knows nothing of another job, whose ranks may help until they have left.
        let is_foreign = |peer: &u32| messages.peers.number(*peer).is_none();
        let has_left = |peer: &u32| messages.peers.has_finalized(*peer) && messages.is_closed(*peer);
        if let Some(peer) = needs.peers.iter().copied().filter(is_foreign).find(has_left) {
            details.push(format!("{} has finalized", messages.peers.name(peer)));
        }
        let mut involved = needs.peers.iter().chain(&also).copied();
        Wait {
            epoch: messages.epoch(),
            call: call.name.into(),
            detail: details.join("; "),
            location: call.location.map(|place| format!("{}:{}", place.file(), place.line())),
            waited,
            needs: numbers(&needs.peers),
            kind: if needs.any { WaitKind::Any } else { WaitKind::All },
            also: numbers(&also),
            certain: !needs.is_uncertain && involved.clone().filter(is_foreign).all(|peer| has_left(&peer)),
            draining: involved.any(|peer| self.is_draining(peer)),
            throttled: numbers(&messages.throttled().filter(|_| can_raise).collect()),
        }
    }

    /// For a wait for any of `requests` or, with none, for the delivery of all frames.
    fn add_needs(&self, needs: &mut Needs, requests: &[Request]) {
        let messages = &self.messages;
        needs.any |= requests.len() > 1;
        for peer in messages.undelivered().filter(|_| requests.is_empty()) {
            // What the kernel holds is only late.
            needs.is_uncertain |= messages.mesh.has_undelivered(peer);
            needs.any = true;
            needs.peers.insert(peer);
        }
        let (mut collectives, mut wildcards) = (BTreeSet::new(), BTreeSet::new());
        for &request in requests {
            // Another thread may have ended a wait whose own thread has yet to wake.
            needs.is_uncertain |= messages.requests.is_ready(request);
            let Some(operation @ Operation { key, .. }) = messages.requests.get(request).map(|entry| &entry.body)
            else {
                continue;
            };
            match operation.is_transfer() {
                true if key.peer == ANY && !wildcards.insert(key.context) => {}
                true => self.add_senders(needs, *key),
                false if key.is_collective() => {
                    _ = collectives.insert((key.context, self.collectives.tag_awaited_by(*key)))
                }
                // It is a face's own request.
                false => needs.is_uncertain = true,
            }
        }
        if !collectives.is_empty() {
            let mut without_steps = collectives.clone();
            for Operation { key, .. } in
                messages.requests.iter().map(|entry| &entry.body).filter(|step| step.is_transfer())
            {
                if collectives.contains(&(key.context, key.tag)) {
                    without_steps.remove(&(key.context, key.tag));
                    needs.peers.insert(key.peer);
                }
            }
            needs.is_uncertain |= !without_steps.is_empty();
        }
    }

    /// Adds the peer that `key` names, or all others that it admits.
    fn add_senders(&self, needs: &mut Needs, key: Key) {
        let Messages { communicators, peers, .. } = &self.messages;
        let is_other = |peer: &u32| *peer != peers.own();
        needs.any |= key.peer == ANY;
        match communicators.find(key.context) {
            _ if key.peer != ANY => _ = needs.peers.insert(key.peer),
            Some(communicator) => needs.peers.extend(communicator.group.peers.iter().copied().filter(is_other)),
            None => needs.peers.extend((0..peers.book.count()).filter(is_other)),
        }
    }

    fn detail(&self, requests: &[Request]) -> String {
        let &[request] = requests else {
            return if requests.is_empty() { String::new() } else { format!("any of {} requests", requests.len()) };
        };
        let Some(Operation { key, transfer }) = self.messages.requests.get(request).map(|entry| &entry.body) else {
            return String::new();
        };
        let tag = tag_in_words(*key);
        match transfer {
            Transfer::None | Transfer::Fetch => self.collectives.describe(request).unwrap_or_default(),
            Transfer::Send(outbound) => format!("send of {}, {tag}", outbound.from.describe()),
            Transfer::Receive(_) => format!("receive, {tag}"),
            Transfer::Probe => format!("probe, {tag}"),
            Transfer::Reply(purpose) => format!("{purpose} the window of {}", self.messages.peers.name(key.peer)),
        }
    }
}

fn tag_in_words(key: Key) -> String {
    if key.tag == ANY { "any tag".into() } else { format!("tag {}", key.tag) }
}

pub(super) fn in_words(wait: &Wait) -> String {
    let ranks: Vec<String> = wait.needs.iter().map(u32::to_string).collect();
    let detail = if wait.detail.is_empty() { String::new() } else { format!(" ({})", wait.detail) };
    let whom = if ranks.is_empty() { "nobody".into() } else { format!("rank {}", ranks.join(", ")) };
    format!("in {}{detail}, waiting for {whom}", wait.call)
}
