//! A memory fence that one thread has all others of the process make, so that they need none of their own.

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};

static IS_REGISTERED: AtomicBool = AtomicBool::new(false);

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call touches no memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

pub(super) fn is_registered() -> bool {
    IS_REGISTERED.load(Ordering::Acquire)
}

/// This takes tens of milliseconds if the process has several threads.
pub(super) fn register() {
    if !is_registered() {
        let is_allowed = membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
            && membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
        IS_REGISTERED.fetch_or(is_allowed, Ordering::Release);
        if !is_allowed {
            tracing::debug!("membarrier is not available, so each call takes its lock with an atomic instruction");
        }
    }
}

/// Registers if that takes no time.
pub(crate) fn register_if_single_threaded() {
    // A folder has two links, and one more for each folder in it.
    if std::fs::metadata("/proc/self/task").is_ok_and(|threads| threads.nlink() == 3) {
        register();
    }
}

/// Only once [`is_registered`].
pub(super) fn fence_all_threads() {
    if !membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
        // A filter that was installed later forbids it. No store stays in a core's buffer for this long.
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}
