//! Two cores on one loan: the reader fetches from the front, while an idle writer delivers from the back.
//!
//! This is the only time that a peer writes into a message buffer, and it is over when [`Split::close`] returns. A
//! writer that was stopped just before a delivery cannot be waited for. So the delivery's `iovec` lies in shared memory,
//! where the reader can empty it before the kernel has read it.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

/// A side claims half of what is left, so that the two end together, but enough to be worth a system call.
pub const SMALLEST_CLAIM: usize = 128 << 10;
/// A delivery that takes longer than this may never end.
const PATIENCE: Duration = Duration::from_millis(2);

/// What nobody has claimed yet, and how the writer's latest claim stands.
#[derive(Clone, Copy)]
struct Claims {
    front: usize,
    back: usize,
    delivering: bool,
    failed: bool,
}

impl Claims {
    const DELIVERING: u64 = 1 << 48;
    const FAILED: u64 = 1 << 49;

    fn decode(word: u64) -> Self {
        let field = |shift: u32| (word >> shift) as usize & 0xff_ffff;
        Self {
            front: field(0),
            back: field(24),
            delivering: word & Self::DELIVERING != 0,
            failed: word & Self::FAILED != 0,
        }
    }

    fn share(self) -> usize {
        let left = self.back.saturating_sub(self.front);
        (left / 2).max(SMALLEST_CLAIM).next_multiple_of(4096).min(left)
    }
}

/// One for each ring. All zero, nothing is on offer.
#[repr(C, align(64))]
pub struct Split {
    claims: AtomicU64,
    /// Where the payload goes, in the reader's memory.
    room: AtomicUsize,
    /// The `iovec` of the writer's latest claim.
    delivery: [AtomicUsize; 2],
}

impl Split {
    /// The reader asks for help with `len` bytes. It must [`Self::close`] before the room is used for anything else.
    pub fn open(&self, room: usize, len: usize) {
        self.room.store(room, Relaxed);
        self.claims.store((len as u64) << 24, SeqCst);
    }

    /// How many further bytes from the front are the reader's to fetch. It is 0 once all are claimed.
    pub fn claim_front(&self) -> usize {
        let claim = |word| Some(word + Claims::decode(word).share() as u64);
        self.claims.fetch_update(SeqCst, SeqCst, claim).map_or(0, |word| Claims::decode(word).share())
    }

    /// Ends the help of process `pid`. True if it has delivered all that it claimed; else it must not be asked again.
    pub fn close(&self, pid: i32) -> bool {
        while self.claim_front() > 0 {}
        let (began, claims) = (Instant::now(), || Claims::decode(self.claims.load(SeqCst)));
        while claims().delivering {
            if began.elapsed() > PATIENCE {
                self.delivery[1].store(0, SeqCst);
                // A process stops only outside the kernel.
                if is_still(pid) {
                    return false;
                }
                thread::yield_now();
            }
            std::hint::spin_loop();
        }
        !claims().failed
    }

    /// The writer delivers some of `payload`, in its own memory, to process `pid`. False if there is nothing to do.
    pub fn deliver(&self, pid: i32, payload: Range<usize>) -> bool {
        let word = self.claims.load(SeqCst);
        let (claims, len) = (Claims::decode(word), Claims::decode(word).share());
        if len == 0 || claims.failed || claims.back > payload.len() {
            return false;
        }
        let start = claims.back - len;
        self.delivery[0].store(self.room.load(Relaxed).wrapping_add(start), Relaxed);
        self.delivery[1].store(len, Relaxed);
        let claimed = (word - ((len as u64) << 24)) | Claims::DELIVERING;
        if self.claims.compare_exchange(word, claimed, SeqCst, Relaxed).is_ok() {
            let local = libc::iovec { iov_base: (payload.start + start) as *mut libc::c_void, iov_len: len };
            // SAFETY: the kernel only reads this process's memory, and checks all addresses. Two words are an `iovec`.
            let done = unsafe { libc::process_vm_writev(pid, &local, 1, self.delivery.as_ptr().cast(), 1, 0) };
            self.claims.fetch_xor(Claims::DELIVERING | if done == len as isize { 0 } else { Claims::FAILED }, SeqCst);
        }
        true
    }
}

/// Whether process `pid` may be asked for help: one must be able to see it stop. Valgrind would take what it delivers
/// for uninitialised.
pub fn may_help(pid: i32) -> bool {
    static WATCHED: LazyLock<bool> =
        LazyLock::new(|| env::var("LD_PRELOAD").is_ok_and(|list| list.contains("vgpreload")));
    let numbers_agree =
        || fs::read_link("/proc/self").is_ok_and(|own| own.to_str() == Some(&std::process::id().to_string()));
    !*WATCHED && numbers_agree() && fs::read(format!("/proc/{pid}/stat")).is_ok()
}

/// Whether every thread of a process is stopped or dead.
fn is_still(pid: i32) -> bool {
    let is_gone = |error: io::Error| matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH));
    // The state follows the name, which is in brackets and may hold any bytes.
    let is_stopped = |stat: Vec<u8>| {
        let state = stat.iter().rposition(|&byte| byte == b')').and_then(|end| stat.get(end + 2));
        state.is_some_and(|state| b"TtZX".contains(state))
    };
    fs::read_dir(format!("/proc/{pid}/task")).map_or_else(is_gone, |mut threads| {
        threads.all(|thread| {
            thread.and_then(|thread| fs::read(thread.path().join("stat"))).map_or_else(is_gone, is_stopped)
        })
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use nix::sys::signal::{Signal, kill};
    use nix::unistd::Pid;

    use super::*;

    const LEN: usize = 5 * SMALLEST_CLAIM + 7;

    fn opened(room: usize) -> Split {
        let split = Split { claims: 0.into(), room: 0.into(), delivery: [0.into(), 0.into()] };
        split.open(room, LEN);
        split
    }

    fn own_pid() -> i32 {
        std::process::id() as i32
    }

    #[test]
    fn the_writer_delivers_exactly_what_the_reader_has_not_claimed() {
        let (payload, mut room) = (vec![7u8; LEN], vec![0u8; LEN + 1]);
        let (from, split) = (payload.as_ptr().expose_provenance(), opened(room.as_mut_ptr().expose_provenance()));
        assert!(!split.deliver(own_pid(), from..from + LEN - 1), "the reader asked for more than was lent");
        let claimed = split.claim_front();
        while split.deliver(own_pid(), from..from + LEN) {}
        assert_eq!(split.claim_front(), 0);
        // A sandbox may forbid the system call. The reader must then hear of it.
        let delivered = if split.close(own_pid()) { LEN - claimed } else { 0 };
        assert_eq!(room, [vec![0; LEN - delivered], vec![7; delivered], vec![0]].concat());
    }

    #[test]
    fn a_failed_delivery_is_reported_and_none_follows_the_close() {
        let payload = vec![7u8; LEN];
        let (from, split) = (payload.as_ptr().expose_provenance(), opened(0));
        assert!(split.deliver(own_pid(), from..from + LEN));
        assert!(!split.close(own_pid()));
        let split = opened(0);
        assert!(split.close(own_pid()));
        assert!(!split.deliver(own_pid(), from..from + LEN));
    }

    #[test]
    fn a_writer_that_stops_or_dies_before_its_delivery_is_not_waited_for() {
        for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
            let mut writer = Command::new("sleep").arg("60").spawn().unwrap();
            let (pid, split) = (writer.id() as i32, opened(4096));
            split.delivery[1].store(SMALLEST_CLAIM, Relaxed);
            split.claims.fetch_or(Claims::DELIVERING, SeqCst);
            let seemed_still = is_still(pid);
            kill(Pid::from_raw(pid), signal).unwrap();
            let complete = split.close(pid);
            writer.kill().and_then(|()| writer.wait()).unwrap();
            assert_eq!((seemed_still, complete, split.delivery[1].load(Relaxed)), (false, false, 0));
            assert!(is_still(pid));
        }
    }
}
