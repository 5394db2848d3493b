//! A rank's standard input, when it comes over the link.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use crate::link::Outbox;
use crate::system::{Watch, set_nonblocking};

/// It holds what comes before the rank has started.
#[derive(Default)]
pub(super) struct StdinPipe {
    sink: Option<File>,
    outbox: Outbox,
    ended: bool,
}

impl StdinPipe {
    /// Returns the end that the rank reads.
    pub(super) fn connect(&mut self) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        set_nonblocking(&writer)?;
        self.connect_to(OwnedFd::from(writer).into());
        Ok(reader.into())
    }

    /// For a rank that reads from a terminal, of which `sink` is the other side.
    pub(super) fn connect_to(&mut self, sink: File) {
        self.sink = Some(sink);
    }

    /// No bytes mean the end of the input.
    pub(super) fn push(&mut self, bytes: Rc<Vec<u8>>) {
        self.ended |= bytes.is_empty();
        self.outbox.push(bytes);
    }

    pub(super) fn backlog(&self) -> usize {
        self.outbox.backlog()
    }

    pub(super) fn watch_unsent<'a, Event>(&'a self, watch: &mut Watch<'a, Event>, event: Event) {
        if let Some(sink) = &self.sink {
            self.outbox.watch(sink, watch, event);
        }
    }

    /// Returns how much the rank took, or nothing once it has closed its input or has all of it.
    pub(super) fn flush(&mut self) -> Option<usize> {
        let before = self.outbox.backlog();
        let is_read = self.outbox.flush(self.sink.as_ref()?);
        (is_read && !(self.ended && self.outbox.backlog() == 0)).then(|| before - self.outbox.backlog())
    }
}
