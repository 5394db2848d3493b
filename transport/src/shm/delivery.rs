//! A write into another process's memory, which that process can wait for or revoke.
//!
//! A writer that was stopped just before its system call cannot be waited for. So the `iovec` lies in shared memory, where
//! the receiver can empty it before the kernel has read it.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use nix::unistd::gettid;

/// A delivery that takes longer than this may never end.
const DELIVERY_TIME: Duration = Duration::from_millis(2);

/// Where the threads of a frozen cgroup wait in the kernel.
const FREEZERS: [&str; 3] = ["do_freezer_trap", "get_signal", "__refrigerator"];

#[derive(Default)]
#[repr(C)]
pub struct Delivery {
    iovec: [AtomicUsize; 2],
    /// The writer's thread.
    thread: AtomicI32,
}

impl Delivery {
    /// The writer says where `len` bytes go. It must then let the receiver know, before it [writes](Self::write).
    pub fn prepare(&self, address: usize, len: usize) {
        thread_local!(static THREAD: i32 = gettid().as_raw());
        self.thread.store(THREAD.with(|thread| *thread), Relaxed);
        self.iovec[0].store(address, Relaxed);
        self.iovec[1].store(len, Relaxed);
    }

    /// Writes the bytes at these addresses to process `pid`. False if it was revoked, or got only part of the way.
    pub fn write(&self, pid: i32, from: Range<usize>) -> io::Result<bool> {
        let local = libc::iovec { iov_base: from.start as *mut libc::c_void, iov_len: from.len() };
        // SAFETY: the kernel only reads this process's memory, and checks all addresses. Two words are an `iovec`.
        match unsafe { libc::process_vm_writev(pid, &local, 1, self.iovec.as_ptr().cast(), 1, 0) } {
            -1 => Err(io::Error::last_os_error()),
            done => Ok(done as usize == from.len()),
        }
    }

    /// The receiver waits while a delivery of process `pid` `is_under_way`. False if it has revoked it instead.
    pub fn await_end(&self, pid: i32, is_under_way: impl Fn() -> bool) -> bool {
        let mut began = None;
        while is_under_way() {
            if began.get_or_insert_with(Instant::now).elapsed() > DELIVERY_TIME {
                self.iovec[1].store(0, SeqCst);
                if is_held_outside_delivery(pid, self.thread.load(Relaxed)) {
                    return false;
                }
                thread::yield_now();
            }
            std::hint::spin_loop();
        }
        true
    }
}

/// Whether this process runs under valgrind, which sees no other process's writes.
pub static WATCHED: LazyLock<bool> =
    LazyLock::new(|| env::var("LD_PRELOAD").is_ok_and(|list| list.contains("vgpreload")));

/// Whether process `pid` may write into this one: one must be able to see it stop. Valgrind would take what it delivers
/// for uninitialised.
pub fn may_deliver(pid: i32) -> bool {
    let numbers_agree =
        || fs::read_link("/proc/self").is_ok_and(|own| own.to_str() == Some(&std::process::id().to_string()));
    let may = !*WATCHED && numbers_agree() && fs::read(format!("/proc/{pid}/stat")).is_ok();
    if !may {
        let why = if *WATCHED { "this one runs under valgrind" } else { "/proc does not show it" };
        tracing::debug!("process {pid} may not write into this one, since {why}");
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

    fn own_pid() -> i32 {
        std::process::id() as i32
    }

    /// Awaits a delivery that `thread` has prepared and not made, and then makes it.
    fn assert_revoked(pid: i32, thread: i32) {
        let (delivery, bytes, mut room) = (Delivery::default(), [7u8; 9], [0u8; 9]);
        delivery.prepare(room.as_mut_ptr().expose_provenance(), room.len());
        delivery.thread.store(thread, Relaxed);
        assert!(!delivery.await_end(pid, || true));
        let from = bytes.as_ptr().expose_provenance();
        assert!(!delivery.write(own_pid(), from..from + bytes.len()).unwrap_or(false));
        assert_eq!(room, [0; 9]);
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
