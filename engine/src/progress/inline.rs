//! Waiting on the inline path: a blocking call that lacks one short message or post, and has no request for it.

use super::pacing::{
    INLINE_TURNS, KEPT_TURNS, OVERSUBSCRIBED_POLLS, OVERSUBSCRIBED_YIELD_TIME, POLLS_FOR_WORKING_SENDER,
    YIELDS_PER_CLOCK,
};
use super::{Entered, Shared, State};
use crate::collective::Missing;
use crate::message::{POLLS_PER_PASS, Reading};

impl Shared {
    /// How many passes a blocking probe makes before it needs a request.
    #[inline]
    pub fn passes_before_probe(&self) -> u32 {
        if self.yields_inline { YIELDS_PER_CLOCK } else { self.polls / POLLS_PER_PASS }
    }
}

impl Entered<'_> {
    /// For a caller that has looked for what is `missing` in vain, and has done so `tries` times before. It reads the frames
    /// that stand in the way or, where ranks share cores, gives way a few times. True if the caller should look again,
    /// and false if it should wait in the general way. The lock may have been released.
    #[inline(never)]
    pub fn wait_inline(&mut self, missing: &Missing, tries: u32) -> bool {
        let (peer, is_post) = (missing.peer, self.collectives.is_posted(missing).is_some());
        let has_come = |state: &State| {
            state.collectives.is_posted(missing).unwrap_or_else(|| !state.messages.is_yet_to_send(peer))
        };
        if tries >= INLINE_TURNS {
            return false;
        } else if !is_post && self.messages.is_behind_other_frame(peer) {
            self.pull(peer, Reading::NoMessages);
        } else if self.messages.has_command() {
            self.pull_all(false, |_, _| Reading::NoMessages);
        } else if !self.shared.yields_inline || self.messages.requests.pending > 0 || self.messages.has_backlog() {
            return false;
        } else if has_come(self) {
            // Either it has come this moment, or it is not what the caller can take.
            return tries == 0;
        } else {
            return self.give_way(missing, has_come);
        }
        self.follow_up();
        true
    }

    /// Gives the core away until something `has_come` or a window needs serving. False if that takes too many turns.
    #[inline(always)]
    fn give_way(&mut self, missing: &Missing, has_come: impl Fn(&State) -> bool + Copy) -> bool {
        let Some(core) = self.affinity.current_core() else { return false };
        self.messages.flush();
        self.messages.mesh.announce_core(core, false);
        let (mut began, mut has_news) = (None, false);
        for turn in 0..INLINE_TURNS {
            // Reading the clock costs a tenth of a turn, so the first is not timed.
            if turn % YIELDS_PER_CLOCK == 1 {
                let now = self.platform.now();
                if now - *began.get_or_insert(now) > OVERSUBSCRIBED_YIELD_TIME {
                    break;
                }
            }
            has_news = self.keeps_core(&[missing.peer], missing.is_last_of_core && turn < KEPT_TURNS, has_come) || {
                self.yield_now();
                has_come(self) || self.messages.has_command()
            };
            if has_news {
                break;
            }
        }
        self.messages.mesh.announce_core(core, true);
        let waited = began.map(|began| self.platform.now() - began);
        self.watchdog.time_waiting += waited.unwrap_or_default();
        has_news
    }
}

impl State {
    /// Where ranks share cores, the last of a core to join a collective spins for a moment. If the other cores are as
    /// far, it ends this call and begins the next in one turn, which saves a switch between processes. So does a rank
    /// whose `senders` are all on other cores, while one is at work there. True once what it waits for `has_come`.
    #[inline]
    pub(super) fn keeps_core(&self, senders: &[u32], is_last: bool, has_come: impl Fn(&Self) -> bool) -> bool {
        let states = || senders.iter().map(|&peer| self.messages.mesh.works_elsewhere(peer));
        if senders.is_empty() || self.messages.has_backlog() || states().any(|works| works.is_none()) {
            return false;
        }
        for _ in 0..if is_last { OVERSUBSCRIBED_POLLS } else { POLLS_FOR_WORKING_SENDER } {
            let goes_on = is_last || states().any(|works| works == Some(true));
            if has_come(self) {
                return true;
            } else if !goes_on {
                break;
            }
            std::hint::spin_loop();
        }
        false
    }
}
