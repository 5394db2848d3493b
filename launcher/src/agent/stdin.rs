//! Rank 0's standard input, when it comes over the link.

use std::io::{self, PipeReader, PipeWriter};
use std::rc::Rc;

use crate::link::Outbox;
use crate::system::{Watch, set_nonblocking};

#[derive(Default)]
pub(super) struct StdinPipe {
    pipe: Option<PipeWriter>,
    outbox: Outbox,
    ended: bool,
}

impl StdinPipe {
    /// Returns the end that the rank reads.
    pub(super) fn connect(&mut self) -> io::Result<PipeReader> {
        let (reader, writer) = io::pipe()?;
        set_nonblocking(&writer)?;
        self.pipe = Some(writer);
        Ok(reader)
    }

    /// No bytes mean the end of the input.
    pub(super) fn push(&mut self, bytes: Vec<u8>) {
        self.ended |= bytes.is_empty();
        self.outbox.push(Rc::new(bytes));
    }

    pub(super) fn watch<'a, Event>(&'a self, watch: &mut Watch<'a, Event>, event: Event) {
        if let Some(pipe) = &self.pipe {
            self.outbox.watch(pipe, watch, event);
        }
    }

    /// Returns how much the rank took. One that has closed its input takes nothing, so the launcher stops reading.
    pub(super) fn flush(&mut self) -> usize {
        let Some(pipe) = &self.pipe else { return 0 };
        let before = self.outbox.backlog();
        let is_read = self.outbox.flush(pipe);
        if !is_read || self.ended && self.outbox.backlog() == 0 {
            self.pipe = None;
        }
        if is_read { before - self.outbox.backlog() } else { 0 }
    }
}
