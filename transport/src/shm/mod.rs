//! A link through shared memory: a ring of cells each way. A longer payload lies in the link's trays or in the
//! sender's pool, or is lent.

mod loan;
mod pool;
mod prefetch;
mod reading;
mod ring;
mod segment;
pub(crate) mod sleep_flag;
mod split;
mod sync {
    pub use std::sync::atomic::{AtomicU32, Ordering, fence};
}
mod trays;
mod writing;

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::sync::Arc;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt};
use socket2::Socket;

pub use loan::admit_fetches_under;
pub(crate) use pool::{Pool, PoolView};
use reading::Reading;
pub(crate) use ring::PAIR_SIZE;
pub use segment::Segment;
pub(crate) use split::SMALLEST_CLAIM;
use trays::Trays;
pub(crate) use trays::segment_size;
use writing::Writing;

const LINE: usize = 64;

/// The third word of a cell that points at its payload. The first two are the position and the length. A writer
/// that has time to help with a loan puts its process id in the fourth.
const IN_POOL: u64 = 0;
const LENT: u64 = 1;
const IN_TRAY: u64 = 2;

pub(crate) struct ShmLink {
    reading: Reading,
    writing: Writing,
    trays: Trays,
    peer: Neighbour,
    /// Why nothing more will arrive after what the ring holds.
    pub ended: Option<String>,
    /// Whether the mesh has this link on its list of those to flush.
    pub listed: bool,
}

/// The other end of a link.
struct Neighbour {
    pool: PoolView,
    /// Carries wake-ups, and tells of the peer's end. A link to oneself has none.
    bell: Option<Socket>,
    /// `None` if this process cannot see it.
    pid: Option<i32>,
}

impl Neighbour {
    #[inline(always)]
    fn notify(&self, news: u32) {
        if self.pool.sleep_flag().claim(news) {
            self.ring_bell();
        }
    }

    /// Its process id, unless it has ended: the number may then be another's.
    fn pid_if_alive(&self) -> Option<i32> {
        let mut hang_up = [PollFd::new(self.bell.as_ref()?.as_fd(), PollFlags::empty())];
        self.pid.filter(|_| poll(&mut hang_up, PollTimeout::ZERO) == Ok(0))
    }

    #[cold]
    fn ring_bell(&self) {
        if let Some(bell) = &self.bell {
            // A full socket already holds a wake-up, and a broken one has nobody to wake.
            let _ = bell.send_with_flags(&[0], libc::MSG_NOSIGNAL);
        }
    }
}

impl ShmLink {
    /// `sides` says which ring of the pair is written, and which is read.
    pub fn new(rings: Segment, sides: [bool; 2], pool: PoolView, bell: Option<Socket>, window: usize) -> Self {
        let rings = Arc::new(rings);
        let credentials = bell.as_ref().and_then(|bell| getsockopt(bell, sockopt::PeerCredentials).ok());
        let pid = credentials.map(|peer| peer.pid()).filter(|&pid| pid > 0);
        Self {
            writing: Writing::new(ring::Writer::new(rings.clone(), sides[0]), window, pid.is_some()),
            trays: Trays::new(rings.clone(), sides[0]),
            reading: Reading::new(ring::Reader::new(rings, sides[1])),
            peer: Neighbour { pool, bell, pid },
            ended: None,
            listed: false,
        }
    }

    pub fn to_self(pool: &Pool, window: usize) -> io::Result<Self> {
        Ok(Self::new(Segment::private(PAIR_SIZE)?, [false; 2], pool.view().clone(), None, window))
    }

    /// Whether a payload of `len` bytes fits beside its header.
    #[inline]
    pub fn is_inline(len: usize) -> bool {
        len <= ring::BODY
    }

    /// The core on which the peer last waited.
    #[inline]
    pub fn core(&self) -> u32 {
        self.peer.pool.core().load(sync::Ordering::Relaxed)
    }

    /// Wakes the peer if it sleeps. This waits until the frames written so far are visible to it.
    #[inline]
    pub fn announce(&self) {
        self.peer.notify(sleep_flag::FRAMES);
    }

    /// Empties the bell's socket, and notices if the peer has gone.
    pub fn answer_bell(&mut self) {
        let Some(mut bell) = self.peer.bell.as_ref() else { return };
        loop {
            match bell.read(&mut [0; 64]) {
                Ok(1..) => {}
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
}
