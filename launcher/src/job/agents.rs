//! The connections to all of a job's hosts.

use std::time::{Duration, Instant};

use ringmesh_bootstrap::Settings;
use ringmesh_bootstrap::control::{ToRank, encode};

use super::connection::{Connection, Phase, Source};
use super::plan::Plan;
use super::starter::Starter;
use crate::Result;
use crate::link::{FromAgent, ToAgent, frame};
use crate::system::Watch;

/// After this long, the user is told which hosts have not answered.
const SLOW_START: Duration = Duration::from_secs(10);

/// Something that the supervisor must act on.
pub(super) enum Notice {
    Message(usize, Box<FromAgent>, Vec<u8>),
    /// The host never got an agent, for this reason.
    Unreachable(usize, String),
    Lost(usize, String),
    SlowStart,
}

pub(super) struct Agents<'a> {
    plan: &'a Plan,
    starter: Starter,
    /// In the order of the plan's nodes. After a failure there may be fewer.
    connections: Vec<Connection>,
    host_timeout: Duration,
    join_timeout: Duration,
    began: Instant,
    noted_slow: bool,
    notices: Vec<Notice>,
}

impl<'a> Agents<'a> {
    pub(super) fn new(plan: &'a Plan, starter: Starter, settings: &Settings) -> Agents<'a> {
        let Settings { host_timeout, join_timeout, .. } = *settings;
        let (connections, notices) = (Vec::new(), Vec::new());
        Agents {
            plan,
            starter,
            connections,
            host_timeout,
            join_timeout,
            began: Instant::now(),
            noted_slow: false,
            notices,
        }
    }

    /// Starts the next node's agent, with its first orders.
    pub(super) fn connect(&mut self, orders: Vec<std::rc::Rc<Vec<u8>>>) -> Result<()> {
        let node = &self.plan.nodes[self.connections.len()];
        let mut connection = Connection::open(&self.starter, node, self.host_timeout)?;
        orders.into_iter().for_each(|order| connection.send_frame(order));
        connection.flush();
        self.connections.push(connection);
        Ok(())
    }

    pub(super) fn nodes_in(&self, phase: Phase) -> impl Iterator<Item = usize> {
        (0..self.connections.len()).filter(move |&node| self.connections[node].phase() == phase)
    }

    pub(super) fn count_in(&self, phase: Phase) -> usize {
        self.nodes_in(phase).count()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.count_in(Phase::Closed) == self.connections.len()
    }

    pub(super) fn broadcast(&mut self, order: &ToAgent) {
        let frame = frame(order, &[]);
        self.connections.iter_mut().for_each(|connection| connection.send_frame(frame.clone()));
    }

    pub(super) fn send_input(&mut self, bytes: &[u8]) {
        self.connections[self.plan.node_of[0]].send(&ToAgent::Input, bytes);
    }

    /// Each host gets the message once, however many of its ranks it is for.
    pub(super) fn send_control(&mut self, mut ranks: Vec<u32>, message: &ToRank) {
        let (encoded, node_of) = (encode(message), |rank: &u32| self.plan.node_of[*rank as usize]);
        ranks.sort_by_key(node_of);
        for ranks in ranks.chunk_by(|left, right| node_of(left) == node_of(right)) {
            self.connections[node_of(&ranks[0])].send(&ToAgent::Control { ranks: ranks.to_vec() }, &encoded);
        }
    }

    pub(super) fn flush(&mut self) {
        self.connections.iter_mut().for_each(Connection::flush);
    }

    /// Hangs up on the hosts in this phase.
    pub(super) fn abandon(&mut self, phase: Phase) {
        let chosen = self.connections.iter_mut().filter(|connection| connection.phase() == phase);
        chosen.for_each(|connection| connection.abandon(Instant::now()));
    }

    pub(super) fn reset_timeout(&mut self) {
        self.connections.iter_mut().for_each(|connection| connection.reset_timeout(Instant::now()));
    }

    pub(super) fn watch<'w, Event>(&'w self, watch: &mut Watch<'w, Event>, event: impl Fn(usize, Source) -> Event) {
        for (node, connection) in self.connections.iter().enumerate() {
            connection.watch(watch, |source| event(node, source));
        }
        if self.count_in(Phase::Connecting) > 0 {
            watch.until(Some(self.began + self.join_timeout));
            watch.until((!self.noted_slow).then(|| self.began + SLOW_START));
        }
    }

    pub(super) fn serve(&mut self, node: usize, source: Source, now: Instant) {
        match self.connections[node].serve(source, &self.starter, now) {
            Ok(message) => self.notices.extend(
                message.into_iter().map(|(message, payload)| Notice::Message(node, Box::new(message), payload)),
            ),
            Err(error) => self.give_up(node, error.message, now),
        }
    }

    /// Does what time has made due, and returns all that has happened since the last call.
    pub(super) fn advance(&mut self, now: Instant) -> Vec<Notice> {
        for node in 0..self.connections.len() {
            let connection = &mut self.connections[node];
            if let Some(why) = connection.advance(now) {
                self.give_up(node, why, now);
            } else if connection.phase() == Phase::Connecting && self.began + self.join_timeout <= now {
                let silence = format!("no answer in {} s (--join-timeout)", self.join_timeout.as_secs_f64());
                let why = connection.with_stderr(&silence);
                self.give_up(node, why, now);
            }
        }
        if self.began + SLOW_START <= now && !std::mem::replace(&mut self.noted_slow, true) {
            self.notices.push(Notice::SlowStart);
        }
        std::mem::take(&mut self.notices)
    }

    fn give_up(&mut self, node: usize, why: String, now: Instant) {
        let connection = &mut self.connections[node];
        connection.abandon(now);
        self.notices.push(if connection.was_greeted() {
            Notice::Lost(node, why)
        } else {
            Notice::Unreachable(node, why)
        });
    }
}
