//! A link through shared memory: a ring of cells each way.
//!
//! A payload that does not fit its cell lies in the link's pair buffers or in the sender's pool, or stays in the
//! sender's own memory for a single copy.

mod delivery;
mod doorbell;
mod method;
mod pair_buffers;
mod pool;
mod pool_view;
mod prefetch;
mod reading;
mod remote_access;
mod ring;
mod segment;
mod shared_copy;
mod single_copy;
pub(crate) mod sleep_flag;
mod slots;
mod sync {
    pub use std::sync::atomic::{AtomicU32, Ordering, fence};
}
mod writing;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt};
use socket2::Socket;

use crate::descriptors;
use crate::frame::{Header, MAX_INLINE, Sink, Source};
use crate::link::{Link, Resources};
pub(crate) use doorbell::DOORBELLS;
pub(crate) use method::Turn;
use pair_buffers::PairBuffers;
pub(crate) use pair_buffers::segment_size;
pub(crate) use pool::Pool;
pub(crate) use pool_view::PoolView;
use reading::Reading;
use remote_access::RemoteAccess;
pub(crate) use ring::PAIR_SIZE;
pub use segment::Segment;
pub use single_copy::allow_single_copy_under;
pub use slots::{FirstCall, Post, SlotId, Slots};
use writing::Writing;

const LINE: usize = 64;

/// The third word of a cell that points at its payload. The first two are the position and the length. The fourth is
/// the process id of a writer that has time to help with a single copy, or 1 for a piece to copy past the caches.
const IN_POOL: u64 = 0;
const IN_SENDER: u64 = 1;
const IN_PAIR_BUFFER: u64 = 2;

pub(crate) struct ShmLink {
    reading: Reading,
    writing: Writing,
    pair_buffers: PairBuffers,
    peer: Peer,
    /// A frame was written that the peer has not been told of.
    unannounced: bool,
    remote: RemoteAccess,
    /// What the peer has passed, oldest first; `None` for a file that could not be received.
    files: VecDeque<Option<OwnedFd>>,
    /// Why nothing more will arrive after what the ring holds.
    ended: Option<String>,
}

/// The other end of a link.
struct Peer {
    pool: PoolView,
    /// Carries wake-ups, and tells of the peer's end. A link to oneself has none.
    socket: Option<Socket>,
    /// `None` if this process cannot see it.
    pid: Option<i32>,
}

impl Peer {
    /// Wakes it if it sleeps for such news. This waits until all that was written so far is visible to it.
    #[inline(always)]
    fn notify(&self, news: u32) {
        // A rank that sends to itself is awake, and must leave its flag raised for others.
        if let Some(socket) = &self.socket
            && self.pool.sleep_flag().claim(news)
        {
            wake(socket);
        }
    }

    /// Its process id, unless it has ended: the number may then be another's.
    fn pid_if_alive(&self) -> Option<i32> {
        let mut hang_up = [PollFd::new(self.socket.as_ref()?.as_fd(), PollFlags::empty())];
        self.pid.filter(|_| poll(&mut hang_up, PollTimeout::ZERO) == Ok(0))
    }
}

#[cold]
fn wake(socket: &Socket) {
    // A full socket already holds a wake-up, and a broken one has nobody to wake.
    let _ = socket.send_with_flags(&[0], libc::MSG_NOSIGNAL);
}

impl ShmLink {
    /// `sides` says which ring of the pair is written, and which is read.
    pub fn new(rings: Segment, sides: [bool; 2], pool: PoolView, socket: Option<Socket>, own: &Resources) -> Self {
        let rings = Arc::new(rings);
        let credentials = socket.as_ref().and_then(|socket| getsockopt(socket, sockopt::PeerCredentials).ok());
        let pid = credentials.map(|peer| peer.pid()).filter(|&pid| pid > 0 && own.options.single_copy);
        Self {
            writing: Writing::new(
                ring::Writer::new(rings.clone(), sides[0]),
                own.options.oversubscribed,
                pid.is_some(),
            ),
            pair_buffers: PairBuffers::new(rings.clone(), sides[0]),
            reading: Reading::new(ring::Reader::new(rings, sides[1])),
            peer: Peer { pool, socket, pid },
            unannounced: false,
            remote: RemoteAccess::default(),
            files: VecDeque::new(),
            ended: None,
        }
    }

    pub fn to_self(own: &Resources) -> io::Result<Self> {
        Ok(Self::new(Segment::private(PAIR_SIZE)?, [false; 2], own.pool.view().clone(), None, own))
    }

    /// Whether a payload of `len` bytes fits beside its header.
    #[inline]
    pub fn fits_cell(len: usize) -> bool {
        len <= ring::BODY
    }

    #[inline(always)]
    pub fn is_open_and_empty(&self) -> bool {
        self.reading.ring.front().is_none() && self.ended.is_none()
    }

    /// What the peer last announced of its core.
    #[inline]
    pub fn core(&self) -> u32 {
        self.peer.pool.core().load(sync::Ordering::Relaxed)
    }

    /// Whether long messages may take a single copy, as far as this side knows.
    pub fn can_single_copy(&self) -> bool {
        self.peer.pid.is_some()
    }

    /// Passes a file to the peer.
    pub fn send_file(&self, file: BorrowedFd) -> io::Result<()> {
        descriptors::send(self.peer.socket.as_ref().ok_or(ErrorKind::Unsupported)?, &[0], &[file])
    }

    /// The oldest file that the peer has passed.
    pub fn take_file(&mut self) -> Option<OwnedFd> {
        self.signal(false);
        self.files.pop_front().flatten()
    }

    /// Tells the peer of the frames written so far, if it sleeps or has stopped polling this link.
    #[inline(always)]
    pub fn announce(&mut self) {
        self.unannounced = false;
        self.peer.notify(sleep_flag::FRAMES);
        if self.writing.ring.is_idle() {
            self.ring_doorbell();
        }
    }

    #[cold]
    fn ring_doorbell(&self) {
        if let Some(bit) = self.writing.ring.end_idleness() {
            self.peer.pool.doorbell().ring(bit);
            // The peer may have begun to sleep after the first look at its flag, and before the bit was set.
            self.peer.notify(sleep_flag::FRAMES);
        }
    }
}

impl Link for ShmLink {
    fn write(&mut self, header: &Header, source: &dyn Source, more: bool, resources: &mut Resources) -> bool {
        let len = header.payload_len();
        if Self::fits_cell(len) {
            self.unannounced |= more;
            return self.write_cell(header, source, more);
        }
        if len > MAX_INLINE && self.begin_long_frame(header, source, resources) {
            return false;
        }
        let taken = self.write_pieces(header, source, resources);
        if taken && more && len <= MAX_INLINE {
            self.unannounced = true;
        } else if taken {
            self.announce();
        }
        taken
    }

    fn flush(&mut self, _: &mut Resources) -> bool {
        self.announce();
        true
    }

    fn needs_flush(&self) -> bool {
        self.unannounced
    }

    fn recall(&mut self, even_if_begun: bool) -> bool {
        self.writing.withdraw_offer(even_if_begun)
    }

    #[inline(always)]
    fn peek(&mut self, _: &mut Resources) -> Option<Header> {
        self.peek_whole()
    }

    #[inline(always)]
    fn peek_whole(&mut self) -> Option<Header> {
        self.reading.ring.front().map(|(header, _)| header)
    }

    fn read(&mut self, len: usize, sink: &mut dyn Sink, resources: &mut Resources) -> bool {
        if Self::fits_cell(len) {
            return self.read_cell(len, sink);
        }
        self.read_pieces(len, sink, resources).unwrap_or_else(|why| {
            self.ended = Some(why.into());
            false
        })
    }

    /// Empties the socket, and notices if the peer has gone.
    fn signal(&mut self, _: bool) {
        let Some(socket) = self.peer.socket.as_ref() else { return };
        loop {
            match descriptors::receive(socket, &mut [0; 64]) {
                Ok((1.., Some(files))) => self.files.extend(files.into_iter().map(Some)),
                Ok((1.., None)) => self.files.push_back(None),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                _ => {
                    // Its number may soon be another process's.
                    self.peer.pid = None;
                    return self.ended = Some("it closed its connection".into());
                }
            }
        }
    }

    fn go_idle(&mut self, doorbell: u32) -> bool {
        self.ended.is_none() && self.reading.ring.go_idle(doorbell)
    }

    #[inline]
    fn take_end(&mut self) -> Option<String> {
        // Spares the store while a rank polls.
        self.ended.take_if(|_| true)
    }
}
