//! Which nonblocking sends may wait for the next flush, and so share a system call or a wake-up.

use super::Messages;

/// This many sends in a row reach their peer at once, since the program may compute after them.
const UNDELAYED: u32 = 2;
/// After this many longer bursts in a row the peer will probably need the later messages too, and the first ones gain
/// nothing by going ahead.
const USUAL: u32 = 4;
/// After a short burst was held back by mistake, the run of long ones must grow by this factor to be trusted again.
const CAUTION: u32 = 8;
/// So many long bursts save more time than one mistake costs.
const ALWAYS_TRUSTED: u32 = 1024;

/// The nonblocking sends to one peer. A *burst* is those between two flushes.
#[derive(Default)]
pub(super) struct Bursts {
    /// The number of the flush that the latest burst came after, and its sends.
    flush: u64,
    sends: u32,
    /// How many bursts in a row before it had more than [`UNDELAYED`].
    long_ones: u32,
    /// How many it takes since the latest mistake.
    needed: u32,
}

impl Bursts {
    #[inline(always)]
    fn may_wait(&mut self, flush: u64) -> bool {
        if self.flush != flush {
            self.begin(flush);
        }
        self.sends = self.sends.saturating_add(1);
        self.sends > UNDELAYED || self.expects_long()
    }

    #[inline(always)]
    fn begin(&mut self, flush: u64) {
        if self.sends > UNDELAYED {
            self.long_ones = self.long_ones.saturating_add(1);
        } else {
            self.needed = if self.expects_long() { self.long_ones.saturating_mul(CAUTION) } else { self.needed };
            self.long_ones = 0;
        }
        (self.flush, self.sends) = (flush, 0);
    }

    #[inline(always)]
    fn expects_long(&self) -> bool {
        self.long_ones >= self.needed.clamp(USUAL, ALWAYS_TRUSTED)
    }
}

impl Messages {
    /// Counts a nonblocking send, and says whether it is part of a burst.
    #[inline(always)]
    pub fn in_burst(&mut self, to: u32) -> bool {
        self.connections.to(to).bursts.may_wait(self.flushes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent_at_once(lengths: &[usize]) -> Vec<usize> {
        let mut bursts = Bursts::default();
        (1..).zip(lengths).map(|(flush, &len)| (0..len).filter(|_| !bursts.may_wait(flush)).count()).collect()
    }

    #[test]
    fn the_first_sends_wait_only_where_every_burst_is_long() {
        assert_eq!(sent_at_once(&[9, 9, 9, 9, 9, 9, 1, 1, 9]), [2, 2, 2, 2, 0, 0, 0, 1, 2]);
        assert_eq!(sent_at_once(&[9, 1, 9, 2, 9, 1, 9, 1, 9, 1]), [2, 1, 2, 2, 2, 1, 2, 1, 2, 1]);
    }

    #[test]
    fn a_lone_send_that_recurs_among_long_bursts_is_held_back_only_once() {
        for period in [5, 6, 40, 1000] {
            let lengths = Vec::from_iter((1..=20 * period).map(|burst| if burst % period == 0 { 1 } else { 9 }));
            let held = sent_at_once(&lengths).into_iter().zip(&lengths).filter(|&(sent, &len)| (sent, len) == (0, 1));
            assert_eq!(held.count(), 1, "every {period} bursts");
        }
    }
}
