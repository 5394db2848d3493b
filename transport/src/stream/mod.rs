//! A link over an ordered stream of bytes, such as a TCP connection.

mod inbox;

use std::io::{self, ErrorKind, IoSlice};
use std::mem::MaybeUninit;
use std::time::Duration;

use crate::frame::{Header, Runs, Sink, Source, as_room};
use crate::link::{Link, Resources};
pub use inbox::Inbox;

/// Payloads up to this size are copied behind their header: cheaper than a vectored write, and they can coalesce.
const SMALL: usize = crate::MAX_INLINE;
/// The outbox is written out at this size. It is also the step in which scattered data is packed.
const OUTBOX: usize = 63 << 10;

/// Behaves like a nonblocking socket.
pub(crate) trait ByteStream: Send {
    fn send(&mut self, runs: &[IoSlice]) -> io::Result<usize>;

    /// Stores only initialised bytes. 0 is the end of the stream.
    fn receive(&mut self, room: &mut [MaybeUninit<u8>]) -> io::Result<usize>;

    /// How many sent bytes would be lost if the stream were reset.
    fn unacknowledged(&self) -> usize;

    /// See [`Link::is_silent`].
    fn is_silent(&self, _limit: Duration) -> bool {
        false
    }
}

pub(crate) struct StreamLink<S> {
    stream: S,
    inbox: Inbox,
    /// `outbox[unsent..queued]` still has to go to the stream.
    outbox: Vec<u8>,
    unsent: usize,
    queued: usize,
    /// How much of the payload of a partly written frame has been taken.
    taken: Option<usize>,
    /// False once a read came up short, until the link is signalled again.
    readable: bool,
    /// The peer has closed, so a short read says nothing about the end of the stream behind it.
    hung_up: bool,
    /// Something was read since the last try to go idle.
    busy: bool,
    /// Why nothing more will arrive.
    ended: Option<String>,
}

/// The kernel could not use a buffer. Copying it here instead makes the process fault at the bad address, as it would
/// on any other link.
fn is_bad_buffer(result: &io::Result<usize>) -> bool {
    result.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EFAULT))
}

impl<S: ByteStream> StreamLink<S> {
    pub fn new(stream: S) -> Self {
        Self {
            stream,
            inbox: Inbox::default(),
            outbox: Vec::new(),
            unsent: 0,
            queued: 0,
            taken: None,
            readable: true,
            hung_up: false,
            busy: false,
            ended: None,
        }
    }

    fn reserve(&mut self, len: usize) -> &mut [u8] {
        let start = self.queued;
        self.queued += len;
        if self.outbox.len() < self.queued {
            self.outbox.resize(self.queued, 0);
        }
        &mut self.outbox[start..self.queued]
    }

    /// Accounts for `written` bytes, outbox first, and returns how many lay beyond it.
    fn sent(&mut self, written: usize, resources: &mut Resources) -> usize {
        resources.moved += 1;
        let own = written.min(self.queued - self.unsent);
        self.unsent += own;
        if self.unsent == self.queued {
            (self.unsent, self.queued) = (0, 0);
        }
        written - own
    }

    fn refill(&mut self, resources: &mut Resources) -> Option<()> {
        if !self.readable {
            return None;
        }
        let room = as_room(self.inbox.room());
        let (asked, result) = (room.len(), self.stream.receive(room));
        let len = self.received(result, asked, &mut resources.moved)?;
        self.inbox.filled(len);
        Some(())
    }

    fn received(&mut self, result: io::Result<usize>, asked: usize, moved: &mut u64) -> Option<usize> {
        self.readable = false;
        match result {
            Ok(0) => self.ended = Some("it closed its connection".into()),
            Ok(len) => {
                (self.readable, self.busy) = (len == asked || self.hung_up, true);
                *moved += 1;
                return Some(len);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => self.ended = Some(format!("its connection broke: {error}")),
        }
        None
    }
}

impl<S: ByteStream> Link for StreamLink<S> {
    fn write(&mut self, header: &Header, source: &dyn Source, more: bool, resources: &mut Resources) -> bool {
        let len = header.payload_len();
        let mut taken = match self.taken {
            Some(taken) => taken,
            None => {
                if self.queued >= OUTBOX && !self.flush(resources) {
                    return false;
                }
                self.reserve(Header::SIZE).copy_from_slice(bytemuck::bytes_of(header));
                self.reserve(header.gap()).fill(0);
                0
            }
        };
        if len <= SMALL {
            source.copy_to(0, self.reserve(len));
            if !more {
                self.flush(resources);
            }
            return true;
        }
        while taken < len {
            let mut runs = Runs::new();
            runs.push(IoSlice::new(&self.outbox[self.unsent..self.queued]));
            source.runs(taken, len - taken, &mut runs);
            let direct = (runs.len() > 1).then(|| self.stream.send(&runs)).filter(|result| !is_bad_buffer(result));
            drop(runs);
            match direct {
                Some(Ok(written @ 1..)) => taken += self.sent(written, resources),
                Some(_) => break,
                None if self.queued >= OUTBOX && !self.flush(resources) => break,
                None => {
                    let step = (len - taken).min(OUTBOX);
                    source.copy_to(taken, self.reserve(step));
                    taken += step;
                    self.flush(resources);
                }
            }
        }
        self.taken = (taken < len).then_some(taken);
        taken == len
    }

    /// A broken stream shows itself to the reading side.
    fn flush(&mut self, resources: &mut Resources) -> bool {
        if self.needs_flush()
            && let Ok(written) = self.stream.send(&[IoSlice::new(&self.outbox[self.unsent..self.queued])])
        {
            self.sent(written, resources);
        }
        !self.needs_flush()
    }

    fn needs_flush(&self) -> bool {
        self.unsent < self.queued
    }

    fn has_undelivered(&self) -> bool {
        !self.hung_up && (self.needs_flush() || self.stream.unacknowledged() > 0)
    }

    fn is_silent(&self, limit: Duration) -> bool {
        self.stream.is_silent(limit)
    }

    fn peek(&mut self, resources: &mut Resources) -> Option<Header> {
        loop {
            if let Some(header) = self.inbox.header() {
                return Some(header);
            }
            self.refill(resources)?;
        }
    }

    fn peek_whole(&mut self) -> Option<Header> {
        self.inbox.header().filter(|_| self.inbox.is_whole())
    }

    fn read(&mut self, _: usize, sink: &mut dyn Sink, resources: &mut Resources) -> bool {
        let mut missing = self.inbox.drain(sink);
        while missing > 0 && self.readable {
            if missing <= SMALL {
                self.refill(resources);
                missing = self.inbox.drain(sink);
                continue;
            }
            let direct = sink.room(missing).map(|room| (room.len(), self.stream.receive(room)));
            let len = if let Some((asked, result)) = direct.filter(|(_, result)| !is_bad_buffer(result)) {
                let len = self.received(result, asked, &mut resources.moved).unwrap_or(0);
                sink.filled(len);
                len
            } else {
                let bounce = resources.bounce.up_to(missing);
                let (asked, result) = (bounce.len(), self.stream.receive(as_room(bounce)));
                let len = self.received(result, asked, &mut resources.moved).unwrap_or(0);
                sink.put(&bounce[..len]);
                len
            };
            missing = self.inbox.bypassed(len);
        }
        missing == 0
    }

    fn signal(&mut self, hung_up: bool) {
        (self.readable, self.hung_up) = (true, self.hung_up || hung_up);
    }

    fn go_idle(&mut self, _: u32) -> bool {
        !std::mem::take(&mut self.busy) && !self.readable && self.ended.is_none() && self.inbox.header().is_none()
    }

    fn take_end(&mut self) -> Option<String> {
        self.ended.take()
    }
}
