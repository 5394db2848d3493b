//! Reading and writing a peer's own memory, with no frame and no work by that peer.
//!
//! A peer writes only once the owner has allowed that. Before the owner lets go of such memory, it says so where the
//! peer looks, and then waits for the write that may be under way.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use super::delivery::{Delivery, may_deliver};
use super::{ShmLink, single_copy};

/// A process that was alive so recently cannot have passed its number on.
const STAYS_ALIVE: Duration = Duration::from_millis(1);

/// One for each ring, for the writes of its writer. All zero, none is allowed.
#[repr(C, align(64))]
pub struct WriteGate {
    is_open: AtomicU32,
    /// Odd during a write.
    count: AtomicU64,
    delivery: Delivery,
}

#[derive(Default)]
pub(super) struct RemoteAccess {
    cannot_read: bool,
    cannot_write: bool,
    seen_alive: Option<Instant>,
    /// Whether it has been decided if the peer may write here.
    is_decided: bool,
}

impl ShmLink {
    /// Fills `room` from the peer's own memory. False if that cannot be done, and it is then not tried again.
    pub fn fetch_from_peer(&mut self, address: usize, room: &mut [MaybeUninit<u8>]) -> bool {
        let Some(pid) = self.peer.pid.filter(|_| !self.remote.cannot_read) else { return false };
        if let Err(error) = single_copy::fetch(pid, address, room) {
            tracing::debug!("cannot read the memory of process {pid}, so gets from it go by frames: {error}");
            self.remote.cannot_read = true;
        }
        !self.remote.cannot_read
    }

    /// Copies the bytes at `from` to `address` in the peer's own memory, if that `is_exposed`. False if some or all are
    /// still to be written.
    pub fn write_to_peer(&mut self, from: Range<usize>, address: usize, is_exposed: impl FnOnce() -> bool) -> bool {
        let (gate, remote) = (self.writing.ring.write_gate(), &mut self.remote);
        if remote.cannot_write || gate.is_open.load(SeqCst) == 0 {
            return false;
        }
        let now = Instant::now();
        remote.seen_alive = remote
            .seen_alive
            .filter(|&seen| now - seen < STAYS_ALIVE)
            .or_else(|| self.peer.pid_if_alive().map(|_| now));
        let Some(pid) = remote.seen_alive.and(self.peer.pid) else { return false };
        gate.delivery.prepare(address, from.len());
        // Either the owner sees this count, or the loads below see that it has closed the gate or the memory.
        let count = gate.count.fetch_add(1, SeqCst);
        let outcome =
            if gate.is_open.load(SeqCst) != 0 && is_exposed() { gate.delivery.write(pid, from) } else { Ok(false) };
        gate.count.store(count.wrapping_add(2), Release);
        outcome.unwrap_or_else(|error| {
            tracing::debug!("cannot write to the memory of process {pid}, so puts to it go by frames: {error}");
            remote.cannot_write = true;
            false
        })
    }

    /// Lets the peer write into this process, if this one can tell when such a write has ended.
    pub fn allow_writes(&mut self) {
        if !std::mem::replace(&mut self.remote.is_decided, true) && self.peer.pid.is_some_and(may_deliver) {
            self.reading.ring.write_gate().is_open.store(1, SeqCst);
        }
    }

    /// Returns once no write of the peer's that has begun by now can change a byte.
    pub fn await_writes(&self) {
        let gate = self.reading.ring.write_gate();
        if let Some(pid) = self.peer.pid.filter(|_| self.remote.is_decided) {
            let count = gate.count.load(SeqCst);
            gate.delivery.await_end(pid, || count % 2 == 1 && gate.count.load(SeqCst) == count);
        }
    }
}

impl Drop for ShmLink {
    fn drop(&mut self) {
        if self.remote.is_decided {
            self.reading.ring.write_gate().is_open.store(0, SeqCst);
            self.await_writes();
        }
    }
}
