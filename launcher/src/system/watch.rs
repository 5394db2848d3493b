//! One wait of an event loop.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

use crate::Result;
use crate::error::Context;

/// The descriptors and deadlines that a loop cares about in this turn, each descriptor with its own event.
///
/// The set is made afresh each turn, so a source is throttled by leaving it out.
pub(crate) struct Watch<'a, Event> {
    descriptors: Vec<PollFd<'a>>,
    events: Vec<Event>,
    deadline: Option<Instant>,
}

impl<'a, Event> Watch<'a, Event> {
    pub(crate) fn new() -> Self {
        Watch { descriptors: Vec::new(), events: Vec::new(), deadline: None }
    }

    pub(crate) fn readable(&mut self, source: &'a impl AsFd, event: Event) {
        self.add(source.as_fd(), PollFlags::POLLIN, event);
    }

    pub(crate) fn writable(&mut self, sink: &'a impl AsFd, event: Event) {
        self.add(sink.as_fd(), PollFlags::POLLOUT, event);
    }

    fn add(&mut self, descriptor: BorrowedFd<'a>, flags: PollFlags, event: Event) {
        self.descriptors.push(PollFd::new(descriptor, flags));
        self.events.push(event);
    }

    /// The earliest deadline wins.
    pub(crate) fn until(&mut self, deadline: Option<Instant>) {
        self.deadline = self.deadline.into_iter().chain(deadline).min();
    }

    /// Sleeps until something is ready, and returns its events in the order in which they were added.
    pub(crate) fn wait(mut self) -> Result<Vec<Event>> {
        let timeout = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).into());
        match ppoll(&mut self.descriptors, timeout, None) {
            Err(Errno::EINTR) => return Ok(Vec::new()),
            other => other.context("cannot wait for events")?,
        };
        let ready = self.descriptors.iter().map(|descriptor| descriptor.any() != Some(false));
        Ok(self.events.into_iter().zip(ready).filter_map(|(event, ready)| ready.then_some(event)).collect())
    }
}
