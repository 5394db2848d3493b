//! Acts on what the mesh and the coordinator tell of other ranks.

use std::io::Write;
use std::time::{Duration, Instant};

use ringmesh_bootstrap::{Down, Up};
use ringmesh_transport::Event;

use super::Suspect;
use crate::state::State;
use crate::{Error, ErrorKind};

/// How long the coordinator has to explain a broken link before this rank draws its own conclusion.
const GRACE: Duration = Duration::from_secs(2);

/// Ends this process at once, without running exit handlers that could call back into the engine.
pub(crate) fn end_process(status: i32, last_words: Option<&str>) -> ! {
    if let Some(text) = last_words {
        let _ = std::io::stderr().write_all(format!("ringmesh: {text}\n").as_bytes());
    }
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(status) }
}

impl State {
    #[cold]
    pub fn handle_trouble(&mut self) {
        while self.mesh.has_events() || self.faults.has_due() {
            for (id, error, tell_members) in std::mem::take(&mut self.faults.due) {
                self.revoke(id, error, tell_members);
            }
            for event in self.mesh.take_events() {
                match event {
                    Event::Broken { peer, why } => self.suspect(peer, why, GRACE),
                    Event::Exhausted { why } => self.fail_all(Error::new(ErrorKind::System, why)),
                    Event::Watched => self.hear_coordinator(),
                }
            }
        }
    }

    pub fn hear_coordinator(&mut self) {
        while let Some(channel) = &self.faults.channel {
            let is_peer = |rank: u32| rank != self.rank && (rank as usize) < self.peers.len();
            match channel.try_receive() {
                Ok(None) => return,
                Ok(Some(Down::Probe)) => self.report(),
                Ok(Some(Down::Lost { rank, why })) if is_peer(rank) => self.lose(rank, why, false),
                Ok(Some(Down::Finalized { rank })) if is_peer(rank) => self.peer_finalized(rank, false),
                Ok(Some(Down::Fail(verdict))) => self.fail_all(verdict.into()),
                Ok(Some(Down::Abort { status })) => end_process(status, None),
                Ok(Some(_)) => {}
                Err(_) if self.faults.launched => {
                    end_process(1, Some(&format!("rank {} has lost its launcher", self.rank)))
                }
                Err(_) => self.faults.channel = None,
            }
        }
    }

    /// Tells the coordinator what this rank is doing.
    pub(super) fn report(&mut self) {
        if let Some(channel) = &self.faults.channel {
            // A lost coordinator shows itself to the reading side.
            let _ = channel.send(&Up::Report(self.snapshot(self.rank_state())));
        }
    }

    /// `all_read` says that the peer's last frame has come; the coordinator's word may overtake its frames.
    pub fn peer_finalized(&mut self, peer: u32, all_read: bool) {
        self.faults.finalized.insert(peer);
        self.changes += 1;
        let suspects = self.faults.suspects.len();
        self.faults.suspects.retain(|suspect| suspect.peer != peer);
        if all_read || self.faults.suspects.len() < suspects {
            self.hang_up(peer);
        }
    }

    /// Stops listening to a peer that has broken the protocol.
    #[cold]
    pub fn distrust(&mut self, peer: u32, what: &str) {
        self.mesh.close(peer);
        self.peers[peer as usize].incoming = None;
        self.changes += 1;
        self.suspect(peer, format!("it sent {what}"), Duration::ZERO);
    }

    fn suspect(&mut self, peer: u32, why: String, grace: Duration) {
        if self.faults.finalized.contains(&peer) {
            self.hang_up(peer);
        } else if !self.peers[peer as usize].gone {
            let grace = if self.faults.channel.is_some() { grace } else { Duration::ZERO };
            self.faults.suspects.push(Suspect { peer, why, until: Instant::now() + grace });
        }
    }

    pub fn check_deadlines(&mut self) {
        if self.faults.alarm.take_if(|at| *at <= Instant::now()).is_some() {
            self.retry_windows();
        }
        while let Some(place) = self.faults.suspects.iter().position(|suspect| suspect.until <= Instant::now()) {
            let Suspect { peer, why, .. } = self.faults.suspects.swap_remove(place);
            let host = &self.cards[peer as usize].host;
            self.lose(peer, format!("rank {} has lost rank {peer} on {host}: {why}", self.rank), true);
        }
    }
}
