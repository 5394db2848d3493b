//! The control channel: what this rank and its coordinator tell each other.

use std::sync::Arc;

use ringmesh_bootstrap::dynamic::Answer;
use ringmesh_bootstrap::maps::FxHashSet;
use ringmesh_bootstrap::{Down, Up};
use ringmesh_transport::{Event, LinkKind};

use super::{Shared, State};
use crate::platform::Control;
use crate::{Error, ErrorKind, Request};

/// This rank's side of the conversation.
pub(crate) struct Coordinator {
    /// `None` once it is lost or this rank has finalized, and for a lone rank.
    pub control: Option<Arc<dyn Control>>,
    is_launcher: bool,
    /// The requests to the launcher that have not been collected, each with its answer.
    pub asked: Vec<(Request, Option<Answer>)>,
    /// The peers whose card has been asked for.
    looking_up: FxHashSet<u32>,
    /// The topics of the warnings that this rank has given.
    pub warned: FxHashSet<String>,
    /// It has said [`Down::SkipFinalBarrier`].
    pub skips_final_barrier: bool,
}

impl Coordinator {
    pub fn new(control: Option<Arc<dyn Control>>, is_launcher: bool) -> Self {
        let (asked, looking_up, warned) = Default::default();
        Self { control, is_launcher, asked, looking_up, warned, skips_final_barrier: false }
    }

    pub fn is_connected(&self) -> bool {
        self.control.is_some()
    }

    /// A lost coordinator shows itself to the reading side.
    pub fn send(&self, message: &Up) {
        self.control.iter().for_each(|control| _ = control.send(message));
    }
}

impl Shared {
    /// Ends every rank of the job with `status`. It does not take the engine's lock.
    pub fn abort_job(&self, status: i32, message: &str) -> ! {
        self.record(None);
        let abort = Up::Abort { status, message: message.into() };
        if !(self.control.as_ref().is_some_and(|control| control.send(&abort).is_ok()) && self.launch.by_launcher) {
            self.platform.print(message);
        }
        self.platform.exit(status)
    }
}

impl State {
    #[cold]
    pub(super) fn handle_mesh_event(&mut self, event: Event) {
        match event {
            Event::Broken { peer, why } => self.link_broke(peer, why),
            Event::Exhausted { why } => self.fail_all(Error::new(ErrorKind::System, why)),
            Event::Fallback { why } => self.warn("fallback to TCP", &why),
            Event::Control => self.read_control(),
            Event::CardNeeded { peer } => match self.messages.peers.number(peer) {
                Some(rank) if self.coordinator.is_connected() && !self.messages.peers.has_finalized(peer) => {
                    self.coordinator.looking_up.insert(peer);
                    self.coordinator.send(&Up::LookUp { rank });
                }
                _ => self.link_broke(peer, "nobody is left who knows its address".into()),
            },
        }
    }

    /// Acts on all that the coordinator has sent.
    pub fn read_control(&mut self) {
        while let Some(control) = &self.coordinator.control {
            match control.try_receive() {
                Ok(None) => return,
                Ok(Some(message)) => self.handle_control(message),
                Err(_) if self.coordinator.is_launcher => {
                    self.platform.print(&format!(
                        "{} has lost its launcher",
                        self.messages.peers.name(self.messages.peers.own())
                    ));
                    self.platform.exit(1)
                }
                Err(_) => {
                    self.coordinator.control = None;
                    let unanswered = std::mem::take(&mut self.coordinator.looking_up);
                    unanswered.into_iter().for_each(|peer| self.handle_mesh_event(Event::CardNeeded { peer }));
                    self.give_up_broken_links();
                }
            }
        }
    }

    fn handle_control(&mut self, message: Down) {
        let peers = &self.messages.peers;
        let is_other = |rank: u32| peers.number(peers.own()) != Some(rank);
        match message {
            Down::Probe => self.report(Up::Report),
            Down::Lost { rank, why } if is_other(rank) => {
                self.lose(peers.in_own_job(rank), Error::new(ErrorKind::PeerLost, why), false)
            }
            Down::Finalized { rank } if is_other(rank) => self.heard_finalized(rank),
            Down::Card { rank, card } => {
                if let Some(peer) = peers.book.index_of(peers.in_own_job(rank)) {
                    self.coordinator.looking_up.remove(&peer);
                    self.messages.mesh.add_peer(&peers.book.in_own_job(peer, card));
                }
            }
            Down::Answer(number, answer) => {
                let is_open = |asked: &&mut (Request, Option<Answer>)| asked.0 == Request(number) && asked.1.is_none();
                if let Some((request, slot)) = self.coordinator.asked.iter_mut().find(is_open) {
                    *slot = Some(answer);
                    self.messages.finish(*request, None);
                }
            }
            Down::Fail(verdict) => self.fail_all(verdict.into()),
            Down::RaiseBufferLimit => self.messages.raise_buffer_limit(self.most_buffered()),
            Down::SkipFinalBarrier => self.skip_final_barrier(),
            Down::Abort { status } => self.platform.exit(status),
            Down::Lost { .. } | Down::Finalized { .. } | Down::Explanation { .. } => {}
        }
    }

    /// Ends the final barrier, if this rank is in it. Its communicator stays usable, for the sends that are left.
    pub fn skip_final_barrier(&mut self) {
        self.coordinator.skips_final_barrier = true;
        if let Some(id) = self.collectives.in_final_barrier() {
            let error = Error::new(ErrorKind::PeerLost, "a rank has exited without finalizing");
            self.collectives.fail_where(&mut self.messages, &error, |communicator, _| communicator == id);
        }
    }

    /// The coordinator's word may overtake the peer's last frames, so a link that works is read to its end.
    fn heard_finalized(&mut self, number: u32) {
        let id = self.messages.peers.in_own_job(number);
        self.messages.peers.note_finalized(id);
        let Some(peer) = self.messages.peers.book.index_of(id) else { return };
        // It may have connected while this rank was asking for its card.
        self.messages.mesh.poll();
        let is_unreachable =
            self.coordinator.looking_up.remove(&peer) && self.messages.mesh.kind(peer) == LinkKind::None;
        self.peer_finalized(peer, is_unreachable);
    }

    /// Has the first warning of a topic printed, among those of all ranks.
    pub fn warn(&mut self, topic: &str, message: &str) {
        if !self.coordinator.warned.insert(topic.into()) {
        } else if self.coordinator.is_connected() {
            self.coordinator.send(&Up::Warning { topic: topic.into(), message: message.into() });
        } else {
            self.platform.print(&format!("warning: {message}"));
        }
    }
}
