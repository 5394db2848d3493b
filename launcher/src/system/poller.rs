//! A standing set of descriptors, for loops that have thousands.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

/// It is readable while one of its members is. A member leaves it by being closed.
pub(crate) struct Poller(Epoll);

impl Poller {
    pub(crate) fn new() -> nix::Result<Poller> {
        Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).map(Poller)
    }

    pub(crate) fn add(&self, source: impl AsFd, token: u64) -> nix::Result<()> {
        self.0.add(source, EpollEvent::new(EpollFlags::EPOLLIN, token))
    }

    /// The tokens of up to `MOST` members that are readable now. The others come first next time.
    pub(crate) fn readable<const MOST: usize>(&self) -> Vec<u64> {
        let mut events = [EpollEvent::empty(); MOST];
        let count = self.0.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
        events[..count].iter().map(EpollEvent::data).collect()
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.0.as_fd()
    }
}
