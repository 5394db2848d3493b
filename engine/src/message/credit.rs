//! Credit: how much payload a peer may make this rank hold before a receive wants it.
//!
//! Each pair starts with a window that both work out from the size of their world. A receiver widens the windows of the
//! peers that use theirs, out of one budget, so a rank with a few busy neighbours is as fast in a large job as in a small.

use super::{Messages, kind};

/// What holding a message costs a receiver beyond its payload.
const ENVELOPE: usize = 256;
const SMALLEST_WINDOW: usize = 64 << 10;
const LARGEST_WINDOW: usize = 4 << 20;
/// The sum of the first windows of a world, and again of what is added to the busy ones.
const BUDGET: usize = 32 << 20;
/// By this length, the round trip of a rendezvous is small beside the transfer.
pub(super) const LONGEST_EAGER: usize = 512 << 10;

#[inline(always)]
pub(super) fn cost(len: usize) -> usize {
    len + ENVELOPE
}

/// Both directions of one connection.
#[derive(Default)]
pub(super) struct Credit {
    /// What this rank may still spend, and the window that the peer gives it.
    pub available: usize,
    pub granted: usize,
    /// The window that this rank gives the peer; what that has spent of it; and how much of that is free to go back.
    pub window: usize,
    pub spent: usize,
    free: usize,
}

impl Credit {
    /// `world_size` is `None` for a peer of another world.
    pub fn new(world_size: Option<u32>) -> Self {
        let window = world_size.map_or(0, |size| BUDGET / size as usize).clamp(SMALLEST_WINDOW, LARGEST_WINDOW);
        Self { available: window, granted: window, window, spent: 0, free: 0 }
    }

    /// Messages of this length or more take the rendezvous. A receive that is sure to come soon allows longer ones,
    /// above all on a link where a round trip is slow.
    #[inline(always)]
    pub fn eager_limit(&self, receive_is_near: bool, shares_memory: bool) -> usize {
        let longest = if receive_is_near && !shares_memory { LARGEST_WINDOW / 2 } else { LONGEST_EAGER };
        longest.min(self.granted / if receive_is_near { 2 } else { 4 })
    }
}

/// What a rank may still add to its windows.
pub(super) struct Budget {
    /// For peers that use their window.
    spare: usize,
    /// For senders that have run out of credit: what is left, and all that the coordinator has had raised.
    raised_spare: usize,
    raised: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { spare: BUDGET, raised_spare: 0, raised: 0 }
    }
}

impl Messages {
    /// Notes that this rank no longer holds a message of `len` bytes for `from`.
    #[inline(always)]
    pub(super) fn release_credit(&mut self, from: u32, len: usize) {
        let credit = &mut self.connections.to(from).credit;
        credit.free += cost(len);
        if credit.free >= credit.window / 4 {
            self.return_credit(from);
        }
    }

    /// Gives back what is free, and doubles the window if the budget allows.
    #[cold]
    pub(super) fn return_credit(&mut self, to: u32) {
        let window = self.connections.to(to).credit.window;
        let growth = window.min(LARGEST_WINDOW.saturating_sub(window)).min(self.budget.spare);
        self.budget.spare -= growth;
        self.grant(to, growth);
    }

    /// The same for a peer whose window was too small for an eager message of `len` bytes.
    pub(super) fn widen_for(&mut self, peer: u32, len: usize) {
        if len < LONGEST_EAGER && len >= self.connections.to(peer).credit.window / 4 && self.budget.spare > 0 {
            self.return_credit(peer);
        }
    }

    fn grant(&mut self, to: u32, growth: usize) {
        let credit = &mut self.connections.to(to).credit;
        let free = std::mem::take(&mut credit.free);
        (credit.spent, credit.window) = (credit.spent - free, credit.window + growth);
        let arguments = [(free + growth) as u64, credit.window as u64];
        self.signal(to, kind::CREDIT, arguments);
    }

    /// Makes room for a message of `len` bytes whose sender lacked credit, and for more like it. It needs a raised limit.
    pub(super) fn admit_beyond_window(&mut self, from: u32, len: usize) -> bool {
        let Some(spare) = self.budget.raised_spare.checked_sub(cost(len)) else { return false };
        let credit = &mut self.connections.to(from).credit;
        (credit.window, credit.spent) = (credit.window + cost(len), credit.spent + cost(len));
        // Credit that is on its way back makes the growth needless.
        let growth = if credit.spent - credit.free > credit.window / 2 { (credit.window / 2).min(spare) } else { 0 };
        self.budget.raised_spare = spare - growth;
        self.grant(from, growth);
        true
    }

    /// Whether [`Self::raise_buffer_limit`] would do anything.
    pub fn can_raise_buffer_limit(&self, most: usize) -> bool {
        self.budget.raised < most
    }

    /// Lets senders that have run out of credit go on, with up to `most` bytes in all.
    pub fn raise_buffer_limit(&mut self, most: usize) {
        let raised = (8 * self.budget.raised).max(2 * BUDGET).min(most).max(self.budget.raised);
        self.budget.raised_spare += raised - std::mem::replace(&mut self.budget.raised, raised);
        self.changes += 1;
        self.fetch_throttled();
    }
}
