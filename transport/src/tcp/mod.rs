//! A link over one nonblocking TCP socket.

mod inbox;
mod sys;

use std::io::{self, ErrorKind, IoSlice};

use socket2::Socket;

use crate::frame::{Bounce, Header, Runs, Sink, Source};
pub use inbox::Inbox;

/// Payloads up to this size are copied behind their header: cheaper than a vectored write, and they can coalesce.
const SMALL: usize = 8 << 10;
/// The outbox is written out at this size. It is also the step in which scattered data is packed.
const OUTBOX: usize = 63 << 10;

pub(crate) struct TcpLink {
    socket: Socket,
    inbox: Inbox,
    /// `outbox[unsent..queued]` still has to go to the socket.
    outbox: Vec<u8>,
    unsent: usize,
    queued: usize,
    /// How much of the payload of a partly written frame has been taken.
    taken: Option<usize>,
    /// False once a read came up short, until the socket signals again.
    pub readable: bool,
    /// The peer has closed, so a short read says nothing about the end of file behind it.
    pub hung_up: bool,
    /// Why nothing more will arrive.
    pub ended: Option<String>,
    /// Whether the mesh has this link on its list of those to flush.
    pub listed: bool,
}

impl TcpLink {
    pub fn new(socket: Socket) -> Self {
        Self {
            socket,
            inbox: Inbox::default(),
            outbox: Vec::new(),
            unsent: 0,
            queued: 0,
            taken: None,
            readable: true,
            hung_up: false,
            ended: None,
            listed: false,
        }
    }

    /// Takes as much of a frame as it can; true once it has all. With `more`, a small frame waits for [`Self::flush`].
    pub fn write(&mut self, header: &Header, source: &(impl Source + ?Sized), more: bool, moved: &mut u64) -> bool {
        let len = header.payload_len();
        let mut taken = match self.taken {
            Some(taken) => taken,
            None => {
                if self.queued >= OUTBOX && !self.flush(moved) {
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
                self.flush(moved);
            }
            return true;
        }
        while taken < len {
            let mut runs = Runs::new();
            runs.push(IoSlice::new(&self.outbox[self.unsent..self.queued]));
            source.runs(taken, len - taken, &mut runs);
            if runs.len() > 1 {
                let written = sys::send_vectored(&self.socket, &runs).unwrap_or(0);
                drop(runs);
                if written == 0 {
                    break;
                }
                *moved += 1;
                taken += self.sent(written);
            } else {
                drop(runs);
                if self.queued >= OUTBOX && !self.flush(moved) {
                    break;
                }
                let step = (len - taken).min(OUTBOX);
                source.copy_to(taken, self.reserve(step));
                taken += step;
                self.flush(moved);
            }
        }
        self.taken = (taken < len).then_some(taken);
        taken == len
    }

    /// Writes out the outbox; true if it is empty. A broken socket shows itself to the reading side.
    pub fn flush(&mut self, moved: &mut u64) -> bool {
        if self.has_unsent()
            && let Ok(written) = sys::send(&self.socket, &self.outbox[self.unsent..self.queued])
        {
            *moved += 1;
            self.sent(written);
        }
        !self.has_unsent()
    }

    pub fn has_unsent(&self) -> bool {
        self.unsent < self.queued
    }

    /// Whether closing now could lose bytes: a reset discards whatever the peer has not acknowledged.
    pub fn has_unacknowledged(&self) -> bool {
        !self.hung_up && (self.has_unsent() || sys::unacknowledged(&self.socket) > 0)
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
    fn sent(&mut self, written: usize) -> usize {
        let own = written.min(self.queued - self.unsent);
        self.unsent += own;
        if self.unsent == self.queued {
            (self.unsent, self.queued) = (0, 0);
        }
        written - own
    }

    #[inline]
    pub fn peek(&mut self, moved: &mut u64) -> Option<Header> {
        loop {
            if let Some(header) = self.inbox.header() {
                return Some(header);
            }
            self.refill(moved)?;
        }
    }

    /// The next header if all of its frame has been read from the socket.
    #[inline]
    pub fn peek_whole(&mut self) -> Option<Header> {
        self.inbox.header().filter(|_| self.inbox.is_whole())
    }

    /// Hands on what has arrived of the current frame; true at its end. `bounce` serves sinks that offer no room.
    pub fn read(&mut self, sink: &mut impl Sink, bounce: &mut Bounce, moved: &mut u64) -> bool {
        let mut missing = self.inbox.drain(sink);
        while missing > 0 && self.readable {
            if missing <= SMALL {
                self.refill(moved);
                missing = self.inbox.drain(sink);
            } else if let Some(room) = sink.room(missing) {
                let (asked, result) = (room.len(), sys::receive_uninit(&self.socket, room));
                let len = self.received(result, asked, moved).unwrap_or(0);
                sink.filled(len);
                missing = self.inbox.bypassed(len);
            } else {
                let bounce = bounce.up_to(missing);
                let (asked, result) = (bounce.len(), sys::receive(&self.socket, bounce));
                let len = self.received(result, asked, moved).unwrap_or(0);
                sink.put(&bounce[..len]);
                missing = self.inbox.bypassed(len);
            }
        }
        missing == 0
    }

    fn refill(&mut self, moved: &mut u64) -> Option<()> {
        if !self.readable {
            return None;
        }
        let room = self.inbox.room();
        let (asked, result) = (room.len(), sys::receive(&self.socket, room));
        let len = self.received(result, asked, moved)?;
        self.inbox.filled(len);
        Some(())
    }

    fn received(&mut self, result: io::Result<usize>, asked: usize, moved: &mut u64) -> Option<usize> {
        self.readable = false;
        match result {
            Ok(0) => self.ended = Some("it closed its connection".into()),
            Ok(len) => {
                self.readable = len == asked || self.hung_up;
                *moved += 1;
                return Some(len);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => self.ended = Some(format!("its connection broke: {error}")),
        }
        None
    }
}
