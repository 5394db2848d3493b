//! The real clock and threads.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::thread::JoinHandleExt;
use std::sync::LazyLock;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SigSet, SigmaskHow};
use ringmesh_bootstrap::SERVICE_THREAD;

use super::{Parker, Platform, Task};

/// The name of every progress thread. Linux keeps 15 bytes.
pub(crate) const PROGRESS_THREAD: &str = "ringmesh-progr";

static MEMORY: LazyLock<usize> = LazyLock::new(super::memory::available);

/// Starts a thread with all signals blocked, so that the program's signals go to the program's threads.
pub(crate) fn spawn_unsignalled(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = thread::Builder::new().name(name.into()).spawn(work);
    mask.thread_set_mask()?;
    thread
}

pub(crate) struct Linux {
    /// Readable when the network has news. The engine keeps it open for as long as any thread may sleep.
    pub network: RawFd,
}

impl Platform for Linux {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn yield_now(&self) {
        thread::yield_now();
    }

    fn parker(&self) -> io::Result<Box<dyn Parker>> {
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        Ok(Box::new(EventParker { event, network: self.network }))
    }

    fn spawn(&self, name: &str, work: Task) -> io::Result<Task> {
        let (thread, process) = (spawn_unsignalled(name, work)?, std::process::id());
        Ok(Box::new(move || {
            // SAFETY: it has no precondition. `thread::current` would allocate a handle that valgrind calls a leak.
            let caller = unsafe { libc::pthread_self() };
            // A forked child has no such thread.
            if process != std::process::id() {
                std::mem::forget(thread);
            } else if thread.as_pthread_t() != caller {
                let _ = thread.join();
            }
        }))
    }

    fn possible_callers(&self) -> Option<usize> {
        let threads = std::fs::read_dir("/proc/self/task").ok()?.collect::<Result<Vec<_>, _>>().ok()?;
        let never_calls = |name: String| [PROGRESS_THREAD, SERVICE_THREAD].contains(&name.trim_end());
        let ours =
            threads.iter().filter(|thread| std::fs::read_to_string(thread.path().join("comm")).is_ok_and(never_calls));
        let ours = ours.count();
        // The listing can skip a thread while another ends. This count cannot.
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let all: usize = status.lines().find_map(|line| line.strip_prefix("Threads:")?.trim().parse().ok())?;
        (all == threads.len()).then(|| all - ours)
    }

    fn memory(&self) -> usize {
        *MEMORY
    }

    fn print(&self, text: &str) {
        let _ = io::stderr().write_all(format!("ringmesh: {text}\n").as_bytes());
    }

    /// It runs no exit handlers, which could call back into the engine.
    fn exit(&self, status: i32) -> ! {
        // SAFETY: `_exit` has no precondition.
        unsafe { libc::_exit(status) }
    }
}

struct EventParker {
    event: EventFd,
    network: RawFd,
}

impl Parker for EventParker {
    fn park(&self, watch_network: bool, until: Option<Instant>) {
        let files = [self.event.as_raw_fd(), if watch_network { self.network } else { -1 }];
        let mut files = files.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        let milliseconds = |until: Instant| until.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
        let timeout = until.map_or(-1, |until| milliseconds(until).min(i32::MAX as u128) as i32);
        // SAFETY: the array has the two entries that the call is told of.
        unsafe { libc::poll(files.as_mut_ptr(), 2, timeout) };
        if files[0].revents != 0 {
            let _ = self.event.read();
        }
    }

    fn unpark(&self) {
        // It fails only if it has been written 2^64 times already.
        let _ = self.event.write(1);
    }
}
