//! Bytes that wait for a descriptor to take them.

use std::collections::VecDeque;
use std::io::{IoSlice, Write};
use std::os::fd::AsFd;
use std::rc::Rc;

use crate::system::{Watch, is_transient};

/// A queue in front of a nonblocking pipe or socket. Write errors only drop the queue: the end of a connection is
/// detected on its reading side, so that the peer's last messages are not lost.
#[derive(Default)]
pub(crate) struct Outbox {
    chunks: VecDeque<Rc<Vec<u8>>>,
    /// How much of the first chunk has gone.
    offset: usize,
    backlog: usize,
}

impl Outbox {
    pub(crate) fn push(&mut self, chunk: Rc<Vec<u8>>) {
        self.backlog += chunk.len();
        self.chunks.push_back(chunk);
    }

    /// The bytes still to be written.
    pub(crate) fn backlog(&self) -> usize {
        self.backlog
    }

    pub(crate) fn watch<'a, Event>(&self, sink: &'a impl AsFd, watch: &mut Watch<'a, Event>, event: Event) {
        if self.backlog > 0 {
            watch.writable(sink, event);
        }
    }

    /// Writes what `sink` takes now. False if its reader is gone.
    pub(crate) fn flush(&mut self, mut sink: impl Write) -> bool {
        while self.backlog > 0 {
            let mut slices: Vec<IoSlice> = self.chunks.iter().take(64).map(|chunk| IoSlice::new(chunk)).collect();
            slices[0].advance(self.offset);
            match sink.write_vectored(&slices) {
                Ok(count) => self.advance(count),
                Err(error) if is_transient(&error) => break,
                Err(_) => {
                    *self = Outbox::default();
                    return false;
                }
            }
        }
        true
    }

    fn advance(&mut self, count: usize) {
        self.backlog -= count;
        self.offset += count;
        while let Some(length) = self.chunks.front().map(|chunk| chunk.len()).filter(|&length| length <= self.offset) {
            self.offset -= length;
            self.chunks.pop_front();
        }
    }
}
