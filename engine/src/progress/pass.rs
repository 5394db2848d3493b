//! One pass over everything that can move without waiting.

use std::time::Duration;

use super::State;
use crate::agreement::AGREEMENT_FRAME;
use crate::collective::Mismatch;
use crate::message::{Event, Frame, Reading, kind};
use crate::rma::WINDOW_FRAME;

/// The most frames of higher layers read from one peer before the others have their turn.
const TURN: usize = 128;
const WINDOW_TICK: Duration = Duration::from_millis(1);

/// How far a pass looks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Look {
    /// Only at the peers from which some operation needs frames.
    Expected,
    /// At all peers that have sent any.
    All,
    /// At all peers, sockets and timers: after this, nothing is left that would not wake a sleeper.
    Thorough,
}

impl State {
    #[inline]
    pub fn progress(&mut self, look: Look) {
        self.messages.push();
        let narrow = look == Look::Expected && self.messages.served == 0;
        match if narrow { self.messages.refresh_expected() } else { None } {
            Some(peers) => (0..peers).for_each(|index| self.pull(self.messages.expected()[index], Reading::Needed)),
            None => self.pull_all(look == Look::Thorough, |_, _| Reading::All),
        }
        self.follow_up();
    }

    /// Serves what a busy caller would otherwise never get to: connections, the coordinator, peers that it ignores.
    #[cold]
    pub(super) fn attend(&mut self) {
        self.watchdog.polls.ask_for_samples();
        self.pull_all(
            true,
            |state, from| if state.messages.is_being_read(from) { Reading::Needed } else { Reading::All },
        );
        self.follow_up();
    }

    pub(super) fn pull_all(&mut self, thorough: bool, reading: impl Fn(&mut Self, u32) -> Reading) {
        self.messages.mesh.refresh_all(thorough);
        if self.messages.has_backlog() {
            // A link may just have been made, or have room again.
            self.messages.push();
        }
        for index in 0..self.messages.mesh.active().len() {
            let from = self.messages.mesh.active()[index];
            let reading = reading(self, from);
            self.pull(from, reading);
        }
        if thorough && self.retry_at.take_if(|due| *due <= self.platform.now()).is_some() {
            self.retry_windows(true);
        }
    }

    #[inline(always)]
    pub(super) fn pull(&mut self, from: u32, mut reading: Reading) {
        let finished = self.messages.requests.finished;
        for _ in 0..TURN {
            let Some(frame) = self.messages.pull(from, reading) else { return };
            self.dispatch(from, frame);
            if reading == Reading::All && self.messages.requests.finished != finished {
                reading = Reading::Needed;
            }
        }
    }

    #[inline(never)]
    fn dispatch(&mut self, from: u32, Frame { header, payload }: Frame) {
        let outcome = match header.kind() {
            WINDOW_FRAME => self.windows.handle(&mut self.messages, from, &header, &payload),
            AGREEMENT_FRAME => self.handle_vote(from, &header, &payload),
            kind::SLOTS => {
                self.collectives.handle_slots_frame(from, &header, &mut self.messages);
                Ok(())
            }
            _ => self.handle_notice(from, &header, &payload),
        };
        outcome.unwrap_or_else(|what| self.messages.note_violation(from, what));
        self.messages.recycle(payload);
        self.schedule_retry();
    }

    /// Passes on what the layers have to tell each other.
    #[inline(always)]
    pub fn follow_up(&mut self) {
        if self.collectives.has_work(&self.messages) {
            self.collectives.advance(&mut self.messages);
            self.messages.push();
        }
        // The answers to a burst of commands on a window leave together.
        self.messages.mesh.flush();
        if self.has_events() {
            self.handle_events();
        }
    }

    #[inline(always)]
    pub(super) fn has_events(&self) -> bool {
        self.messages.mesh.has_events()
            || !self.messages.events.is_empty()
            || !self.collectives.mismatches.is_empty()
            || self.failures.has_due()
    }

    #[inline(never)]
    fn handle_events(&mut self) {
        while self.has_events() {
            while let Some(event) = self.messages.events.pop() {
                match event {
                    Event::Unexpected { key, arguments } => {
                        self.collectives.check_unexpected(key, arguments, &self.messages)
                    }
                    Event::Violation { peer, what } => self.link_broke(peer, format!("it sent {what}")),
                }
            }
            for mismatch in std::mem::take(&mut self.collectives.mismatches) {
                match mismatch {
                    Mismatch::Fatal(id, error) => self.revoke(id, error, true),
                    Mismatch::Tolerated(what, text) => self.warn(what, &text),
                }
            }
            self.messages.mesh.take_events().into_iter().for_each(|event| self.handle_mesh_event(event));
            self.handle_due_losses();
        }
    }

    pub fn retry_windows(&mut self, is_tick: bool) {
        self.windows.retry(&mut self.messages, is_tick);
        self.schedule_retry();
    }

    #[inline]
    fn schedule_retry(&mut self) {
        if self.windows.needs_tick && self.retry_at.is_none() {
            self.retry_at = Some(self.platform.now() + WINDOW_TICK);
        }
    }

    /// The last look before sleeping. True if nothing happened, and any news from now on will wake the watcher.
    pub(super) fn prepare_to_sleep(&mut self) -> bool {
        let before = self.messages.activity();
        self.messages.recall_single_copies();
        self.collectives.ask_to_be_woken(&mut self.messages);
        self.messages.mesh.announce_sleep(self.messages.has_backlog());
        self.progress(Look::Thorough);
        let is_quiet = self.messages.activity() == before;
        if !is_quiet && !self.sleepers.has_watcher() {
            self.messages.mesh.announce_waking();
        }
        is_quiet
    }
}
