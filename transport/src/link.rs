//! The contract between the mesh and one link. `tests/contract.rs` holds every kind of link to it.

use std::time::Duration;

use crate::frame::{Bounce, Header, Sink, Source};
use crate::huge_pages::HugePages;
use crate::mesh::Options;
use crate::shm::{Pool, Turn};

/// A connection to one peer that carries frames both ways.
///
/// **Order.** Frames arrive whole, once, and in the order in which they were written. The two directions are
/// independent: neither waits for the other to be read.
///
/// **Back-pressure.** No method waits for the peer, but for the end of a write of the peer's into this process. A link
/// holds a bounded number of bytes, and [`Link::write`] takes no more until the peer reads. A frame of at most
/// [`MAX_INLINE`](crate::MAX_INLINE) bytes is taken whole or not at all.
///
/// **Buffers.** A source belongs to the link from the first `write` of its frame until one returns true, or until
/// [`Link::recall`]. A sink belongs to it only during [`Link::read`].
///
/// **Wake-ups.** When a frame arrives, or room after a refused write, the link's network signals it. A frame that was
/// written with `more` need not leave before [`Link::flush`].
///
/// **Failure.** When the peer closes or dies, what it had delivered can still be read. After that [`Link::take_end`]
/// gives the cause. Writing to such a link is harmless. Bytes that make no sense end the link, and never cause a panic.
pub trait Link: Send {
    /// Takes as much of a frame as it can, and returns true once it has all. Until then, each call must pass the same
    /// frame.
    fn write(&mut self, header: &Header, source: &dyn Source, more: bool, resources: &mut Resources) -> bool;

    /// Sends what was held back. True if nothing is left for a later flush.
    fn flush(&mut self, resources: &mut Resources) -> bool;

    /// Whether a flush has anything to do.
    fn needs_flush(&self) -> bool;

    /// Whether dropping the link now could lose a frame that it has taken.
    fn has_undelivered(&self) -> bool {
        false
    }

    /// Whether the peer's host has left what was sent unanswered for more than `limit`. A slow reader is not silent.
    fn is_silent(&self, _limit: Duration) -> bool {
        false
    }

    /// Makes sure that the peer does not read the source of a partly written frame; the next write copies it. Without
    /// `even_if_begun`, a peer that is reading it may go on. True if that changed anything.
    fn recall(&mut self, _even_if_begun: bool) -> bool {
        false
    }

    /// The header of the next frame. Not to be called in the middle of a frame.
    fn peek(&mut self, resources: &mut Resources) -> Option<Header>;

    /// The same with no system call. A frame of at most `MAX_INLINE` bytes that it shows is read in one piece.
    fn peek_whole(&mut self) -> Option<Header>;

    /// Gives `sink` what has arrived of the frame of `len` bytes that a peek showed. True at its end.
    fn read(&mut self, len: usize, sink: &mut dyn Sink, resources: &mut Resources) -> bool;

    /// The network has seen news for this link or, with `hung_up`, its end.
    fn signal(&mut self, hung_up: bool);

    /// Tries to leave the set of links that are polled. It succeeds if nothing has been read since the last try, and
    /// nothing waits to be. Any later frame then signals the link, or rings bit `doorbell` of this rank's doorbell.
    fn go_idle(&mut self, doorbell: u32) -> bool;

    /// Why nothing more will arrive, if so. It is asked after a peek or a read has come up short.
    fn take_end(&mut self) -> Option<String>;
}

/// What the links of one rank share.
pub struct Resources {
    pub(crate) options: Options,
    pub(crate) pool: Pool,
    pub(crate) turn: Turn,
    pub(crate) bounce: Bounce,
    pub(crate) huge_pages: HugePages,
    /// A link adds to this whenever bytes move, so that a waiting rank can tell progress from a standstill.
    pub moved: u64,
}
