//! One pass over everything that can move without waiting.

use crate::state::State;

/// Up to this many sockets are simply read. With more, asking the kernel which are ready is cheaper.
const READ_BLINDLY: usize = 2;
/// Passes that need no system call still ask the kernel this often, for connections that come in.
const POLL_EVERY: u64 = 256;

/// How far a pass looks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Look {
    /// Only at the peers from which some operation needs frames.
    Expected,
    /// At all peers.
    All,
    /// At all peers, sockets and timers: after this, nothing is left that would not wake a sleeper.
    Thorough,
}

impl State {
    #[inline]
    pub fn progress(&mut self, look: Look) {
        self.passes += 1;
        self.push_out();
        if look == Look::Expected && self.wildcards == 0 {
            self.pull_expected();
        } else {
            self.pull_all(look == Look::Thorough);
        }
        self.follow_up();
    }

    /// Sends what nonblocking calls have held back for coalescing.
    #[inline(always)]
    pub fn flush(&mut self) {
        self.passes += 1;
        self.mesh.flush();
    }

    /// Serves what a busy caller would otherwise never get to: connections, the coordinator, peers that it ignores.
    #[cold]
    pub fn attend(&mut self) {
        self.passes += 1;
        self.push_out();
        self.mesh.poll();
        for index in 0..self.mesh.linked().len() {
            let from = self.mesh.linked()[index];
            let peer = &mut self.peers[from as usize];
            let served = std::mem::replace(&mut peer.received_when_attended, peer.received) != peer.received;
            self.pull(from, served);
        }
        self.check_deadlines();
        self.follow_up();
    }

    #[inline]
    fn push_out(&mut self) {
        if !self.backlog.is_empty() {
            self.push_backlog();
        }
        self.mesh.flush();
    }

    #[inline]
    fn follow_up(&mut self) {
        if self.executor.has_ready() {
            self.advance_ready();
            self.push_out();
        }
        // The answers to a burst of demands on a window leave together.
        self.mesh.flush();
        if self.mesh.has_events() || self.faults.has_due() {
            self.handle_trouble();
        }
    }

    /// What it takes to see a peer's frames, against [`READ_BLINDLY`].
    #[inline]
    fn reads_needed(&self, peer: u32) -> usize {
        match (self.mesh.is_shared(peer), self.mesh.is_tcp(peer)) {
            (true, _) => 0,
            (_, true) => 1,
            _ if self.peers[peer as usize].gone => 0,
            _ => READ_BLINDLY + 1,
        }
    }

    #[inline]
    fn pull_expected(&mut self) {
        let peers = &mut self.peers;
        self.expected.retain(|&from| {
            let peer = &mut peers[from as usize];
            peer.listed_as_expected = peer.expecting > 0;
            peer.listed_as_expected
        });
        let poll = self.mesh.is_dialing()
            || self.expected.iter().map(|&from| self.reads_needed(from)).sum::<usize>() > READ_BLINDLY;
        if poll {
            self.mesh.poll();
        }
        for index in 0..self.expected.len() {
            let from = self.expected[index];
            if !poll {
                self.mesh.expect(from);
            }
            self.pull(from, true);
        }
    }

    fn pull_all(&mut self, thorough: bool) {
        let reads: usize = self.mesh.linked().iter().map(|&from| self.reads_needed(from)).sum();
        let poll = thorough || reads > READ_BLINDLY || self.mesh.is_dialing() || self.passes.is_multiple_of(POLL_EVERY);
        if poll {
            self.mesh.poll();
            // A link may just have been made, or have room again.
            self.push_out();
        }
        for index in 0..self.mesh.linked().len() {
            let from = self.mesh.linked()[index];
            if !poll {
                // The end of such a link shows only in a poll.
                if self.mesh.is_shared(from) && !self.mesh.has_frame(from) {
                    continue;
                }
                self.mesh.expect(from);
            }
            self.pull(from, false);
        }
        if thorough {
            self.check_deadlines();
        }
    }

    /// The last look before sleeping. True if nothing happened, and any news from now on will wake the mesh's descriptor.
    pub fn settle(&mut self) -> bool {
        let before = self.activity();
        self.stop_lending();
        self.mesh.announce_sleep(!self.backlog.is_empty());
        self.progress(Look::Thorough);
        let settled = self.activity() == before;
        if !settled && self.sleepers.is_empty() {
            self.mesh.announce_waking();
        }
        settled
    }
}
