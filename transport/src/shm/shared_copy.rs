//! Two cores on one single copy: the reader fetches from the front, while an idle writer delivers from the back.
//!
//! This is the only time that a peer writes into a message buffer, and it is over when [`SharedCopy::close`] returns. A
//! writer that was stopped just before a delivery cannot be waited for. So the delivery's `iovec` lies in shared memory,
//! where the reader can empty it before the kernel has read it.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nix::unistd::gettid;

/// A side claims half of what is left, so that the two end together, but enough to be worth a system call.
pub const SMALLEST_CLAIM: usize = 128 << 10;
/// A delivery that takes longer than this may never end.
const DELIVERY_TIME: Duration = Duration::from_millis(2);

/// Where the threads of a frozen cgroup wait in the kernel.
const FREEZERS: [&str; 3] = ["do_freezer_trap", "get_signal", "__refrigerator"];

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
pub struct SharedCopy {
    claims: AtomicU64,
    /// Where the payload goes, in the reader's memory.
    room: AtomicUsize,
    /// The `iovec` of the writer's latest claim.
    delivery: [AtomicUsize; 2],
    /// The thread that made it.
    deliverer: AtomicI32,
}

impl SharedCopy {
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

    /// Ends the help of process `pid`. True if it has delivered all that it claimed. A revoked writer is back from its
    /// delivery before it can make another offer.
    pub fn close(&self, pid: i32) -> bool {
        while self.claim_front() > 0 {}
        let (began, claims) = (Instant::now(), || Claims::decode(self.claims.load(SeqCst)));
        while claims().delivering {
            if began.elapsed() > DELIVERY_TIME {
                self.delivery[1].store(0, SeqCst);
                if is_held_outside_delivery(pid, self.deliverer.load(Relaxed)) {
                    return false;
                }
                thread::yield_now();
            }
            std::hint::spin_loop();
        }
        !claims().failed
    }

    /// The writer delivers some of `payload`, in its own memory, to the process that `reader` names. False if there is
    /// nothing to do.
    pub fn deliver(&self, reader: impl FnOnce() -> Option<i32>, payload: Range<usize>) -> bool {
        let word = self.claims.load(SeqCst);
        let claims = Claims::decode(word);
        let len = claims.share();
        if len == 0 || claims.failed || claims.back > payload.len() {
            return false;
        }
        let Some(pid) = reader() else { return false };
        let start = claims.back - len;
        self.deliverer.store(gettid().as_raw(), Relaxed);
        self.delivery[0].store(self.room.load(Relaxed).wrapping_add(start), Relaxed);
        self.delivery[1].store(len, Relaxed);
        let claimed = (word - ((len as u64) << 24)) | Claims::DELIVERING;
        if self.claims.compare_exchange(word, claimed, SeqCst, Relaxed).is_ok() {
            let local = libc::iovec { iov_base: (payload.start + start) as *mut libc::c_void, iov_len: len };
            // SAFETY: the kernel only reads this process's memory, and checks all addresses. Two words are an `iovec`.
            let done = unsafe { libc::process_vm_writev(pid, &local, 1, self.delivery.as_ptr().cast(), 1, 0) };
            let error = (done < 0).then(std::io::Error::last_os_error);
            self.claims.fetch_xor(Claims::DELIVERING | if done == len as isize { 0 } else { Claims::FAILED }, SeqCst);
            if let Some(error) = error {
                tracing::debug!("cannot write to the memory of process {pid}, so it fetches this frame alone: {error}");
            }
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
    let may = !*WATCHED && numbers_agree() && fs::read(format!("/proc/{pid}/stat")).is_ok();
    if !may {
        let why = if *WATCHED { "this one runs under valgrind" } else { "/proc does not show it" };
        tracing::debug!("process {pid} does no part of its single copies to this one, since {why}");
    }
    may
}

/// Whether a thread is dead, or stands still where no delivery can be under way. One that waits for a page is not.
fn is_held_outside_delivery(pid: i32, thread: i32) -> bool {
    let read = |name| fs::read(format!("/proc/{pid}/task/{thread}/{name}"));
    let stat = match read("stat") {
        Ok(stat) => stat,
        Err(error) => return matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)),
    };
    // The state follows the name, which is in brackets and may hold any bytes.
    let state = stat.iter().rposition(|&byte| byte == b')').and_then(|end| stat.get(end + 2));
    let is_stopped = state.is_some_and(|state| b"TtZX".contains(state));
    let is_frozen = || read("wchan").is_ok_and(|place| FREEZERS.iter().any(|freezer| place == freezer.as_bytes()));
    // A signal handler may block. The file starts with the number of the system call, or says "running".
    let call = |text: Vec<u8>| str::from_utf8(&text).ok()?.split(' ').next()?.parse::<libc::c_long>().ok();
    let waits_elsewhere =
        || read("syscall").ok().and_then(call).is_some_and(|call| call != libc::SYS_process_vm_writev);
    is_stopped || is_frozen() || waits_elsewhere()
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::sync::atomic::AtomicBool;
    use std::sync::mpsc;

    use nix::sys::signal::{Signal, kill};
    use nix::unistd::Pid;

    use super::*;

    const LEN: usize = 5 * SMALLEST_CLAIM + 7;

    fn opened(room: usize) -> SharedCopy {
        let copy = SharedCopy { claims: 0.into(), room: 0.into(), delivery: [0.into(), 0.into()], deliverer: 0.into() };
        copy.open(room, LEN);
        copy
    }

    fn own_pid() -> i32 {
        std::process::id() as i32
    }

    #[test]
    fn the_writer_delivers_exactly_what_the_reader_has_not_claimed() {
        let (payload, mut room) = (vec![7u8; LEN], vec![0u8; LEN + 1]);
        let (from, copy) = (payload.as_ptr().expose_provenance(), opened(room.as_mut_ptr().expose_provenance()));
        assert!(!copy.deliver(|| Some(own_pid()), from..from + LEN - 1), "the reader asked for more than was offered");
        let claimed = copy.claim_front();
        while copy.deliver(|| Some(own_pid()), from..from + LEN) {}
        assert_eq!(copy.claim_front(), 0);
        // A sandbox may forbid the system call. The reader must then hear of it.
        let delivered = if copy.close(own_pid()) { LEN - claimed } else { 0 };
        assert_eq!(room, [vec![0; LEN - delivered], vec![7; delivered], vec![0]].concat());
    }

    #[test]
    fn a_failed_delivery_is_reported_and_none_follows_the_close() {
        let payload = vec![7u8; LEN];
        let (from, copy) = (payload.as_ptr().expose_provenance(), opened(0));
        assert!(copy.deliver(|| Some(own_pid()), from..from + LEN));
        assert!(!copy.close(own_pid()));
        let copy = opened(0);
        assert!(copy.close(own_pid()));
        assert!(!copy.deliver(|| Some(own_pid()), from..from + LEN));
    }

    /// Closes a copy on which `thread` has made a claim and no delivery.
    fn assert_revoked(pid: i32, thread: i32) {
        let copy = opened(4096);
        copy.delivery[1].store(SMALLEST_CLAIM, Relaxed);
        copy.deliverer.store(thread, Relaxed);
        copy.claims.fetch_or(Claims::DELIVERING, SeqCst);
        assert_eq!((copy.close(pid), copy.delivery[1].load(Relaxed)), (false, 0));
    }

    #[test]
    fn a_writer_that_stops_or_dies_before_its_delivery_is_not_waited_for() {
        for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
            let mut writer = Command::new("sleep").arg("60").spawn().unwrap();
            let pid = writer.id() as i32;
            kill(Pid::from_raw(pid), signal).unwrap();
            assert_revoked(pid, pid);
            writer.kill().and_then(|()| writer.wait()).unwrap();
            assert_revoked(pid, pid);
        }
    }

    #[test]
    fn a_writer_that_blocks_in_another_call_is_not_waited_for() {
        let ((tell, told), (_release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        thread::spawn(move || tell.send(gettid().as_raw()).map(|()| released.recv()));
        assert_revoked(own_pid(), told.recv().unwrap());
    }

    #[test]
    fn a_writer_that_runs_is_waited_for() {
        static ENDED: AtomicBool = AtomicBool::new(false);
        let (tell, told) = mpsc::channel();
        thread::spawn(move || {
            tell.send(gettid().as_raw()).unwrap();
            while !ENDED.load(Relaxed) {
                std::hint::spin_loop();
            }
        });
        let thread = told.recv().unwrap();
        // On its way to the loop it may block, for a page or a lock.
        let seen_running = (0..10_000).any(|_| !is_held_outside_delivery(own_pid(), thread));
        ENDED.store(true, Relaxed);
        assert!(seen_running);
    }
}
