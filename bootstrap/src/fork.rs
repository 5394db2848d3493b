//! Keeps a forked child from holding a rank's control connections open, which would hide the rank's death.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use nix::libc;

/// A bit for each descriptor, up to the kernel's default limit. It takes no lock, so a fork can come at any time.
static MARKED: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
/// How many of those words have ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);

/// While this lives, forked children do not share a descriptor. It must be dropped before the descriptor is closed.
#[derive(Debug)]
pub(crate) struct NotInChildren(usize);

impl NotInChildren {
    pub fn new(descriptor: impl AsFd) -> NotInChildren {
        static REGISTER: Once = Once::new();
        // SAFETY: the handler makes only system calls, as the child of a process with threads must.
        REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(disconnect_child)) });
        let number = descriptor.as_fd().as_raw_fd() as usize;
        if let Some(word) = MARKED.get(number / 64) {
            USED.fetch_max(number / 64 + 1, Relaxed);
            word.fetch_or(1 << (number % 64), Relaxed);
        }
        NotInChildren(number)
    }
}

impl Drop for NotInChildren {
    fn drop(&mut self) {
        if let Some(word) = MARKED.get(self.0 / 64) {
            word.fetch_and(!(1 << (self.0 % 64)), Relaxed);
        }
    }
}

/// Puts a socket that leads nowhere in place of each, so that their numbers stay with their owners.
extern "C" fn disconnect_child() {
    // SAFETY: the call takes numbers only.
    let nowhere = unsafe { libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0) };
    for (index, word) in MARKED[..USED.load(Relaxed)].iter().enumerate() {
        let bits = word.swap(0, Relaxed);
        for bit in (0..64).filter(|bit| bits >> bit & 1 == 1) {
            // SAFETY: the marked descriptor stays open and valid, as another socket.
            unsafe { libc::dup3(nowhere, (64 * index + bit) as i32, libc::O_CLOEXEC) };
        }
    }
    // SAFETY: nothing else knows this descriptor.
    unsafe { libc::close(nowhere) };
}
