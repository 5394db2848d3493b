//! Which nonblocking sends may wait for the next flush, and so share a system call or a wake-up.

use super::Messages;

/// This many sends in a row reach their peer at once, since the program may compute after them.
const UNDELAYED: u32 = 2;
/// After this many longer bursts in a row the peer will probably need the later messages too, and the first ones gain
/// nothing by going ahead.
const USUAL: u32 = 4;

/// The nonblocking sends to one peer. A *burst* is those between two flushes.
#[derive(Default)]
pub(super) struct Bursts {
    /// The number of the flush that the latest burst came after, and its sends.
    flush: u64,
    sends: u32,
    /// How many bursts in a row before it had more than [`UNDELAYED`].
    long_ones: u32,
}

impl Bursts {
    #[inline(always)]
    fn may_wait(&mut self, flush: u64) -> bool {
        if self.flush != flush {
            let long_ones = if self.sends > UNDELAYED { self.long_ones.saturating_add(1) } else { 0 };
            *self = Self { flush, sends: 0, long_ones };
        }
        self.sends = self.sends.saturating_add(1);
        self.sends > UNDELAYED || self.long_ones >= USUAL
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
}
