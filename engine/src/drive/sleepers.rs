//! The threads that sleep on an engine. Whoever changes anything wakes them all, and each looks for itself.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::time::Instant;

use nix::sys::eventfd::{EfdFlags, EventFd};

/// Wakes one thread.
pub(crate) struct Bell(EventFd);

impl Bell {
    pub fn new() -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?)))
    }

    pub fn ring(&self) {
        // It fails only if it has been rung 2^64 times already.
        let _ = self.0.write(1);
    }

    /// Sleeps until the bell rings, `also` is readable, a signal comes or the time is up.
    pub fn sleep(&self, also: Option<RawFd>, until: Option<Instant>) {
        let mut files =
            [self.0.as_raw_fd(), also.unwrap_or(-1)].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        let milliseconds = |until: Instant| until.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
        let timeout = until.map_or(-1, |until| milliseconds(until).min(i32::MAX as u128) as i32);
        // SAFETY: the array has the two entries that the call is told of.
        unsafe { libc::poll(files.as_mut_ptr(), 2, timeout) };
        if files[0].revents != 0 {
            let _ = self.0.read();
        }
    }
}

#[derive(Default)]
pub(crate) struct Sleepers {
    asleep: Vec<Arc<Bell>>,
    /// Bells that callers have used, for the next.
    pub spare: Vec<Arc<Bell>>,
    /// How many callers sleep, or have been woken and are not back yet.
    pub callers: usize,
    /// The engine's activity when the sleepers last looked.
    seen: u64,
}

impl Sleepers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.asleep.is_empty()
    }

    pub fn add(&mut self, bell: &Arc<Bell>, activity: u64) {
        self.remove(bell);
        self.wake_if_behind(activity);
        self.seen = activity;
        self.asleep.push(bell.clone());
    }

    pub fn remove(&mut self, bell: &Arc<Bell>) {
        self.asleep.retain(|other| !Arc::ptr_eq(other, bell));
    }

    #[inline]
    pub fn wake_if_behind(&mut self, activity: u64) {
        if !self.asleep.is_empty() && activity != self.seen {
            self.wake();
        }
    }

    #[cold]
    pub fn wake(&mut self) {
        self.asleep.drain(..).for_each(|bell| bell.ring());
    }
}
