//! The sending half of a shared-memory link.

use std::collections::VecDeque;

use super::method::{Method, Methods};
use super::pool::{CHUNK, Content, Pool};
use super::ring::{CELLS, Writer};
use super::shared_copy::SMALLEST_CLAIM;
use super::single_copy::Stage;
use super::{IN_PAIR_BUFFER, IN_POOL, IN_SENDER, LINE, ShmLink, prefetch};
use crate::frame::{Header, MAX_INLINE, SingleCopy, Source};
use crate::link::Resources;

/// The payload in flight on one link. A short window stays in the caches, but a rank that shares its core would have
/// to be scheduled once for each.
const WINDOW: usize = 256 << 10;
const OVERSUBSCRIBED_WINDOW: usize = 512 << 10;
/// A payload is cut into about this many pieces, so that the receiver copies one while the sender copies the next.
const PIECES: usize = 8;
/// Where ranks share cores the two seldom run at once, and fewer pieces are less work.
const OVERSUBSCRIBED_PIECES: usize = 2;
const SMALLEST_PIECE: usize = MAX_INLINE;

/// A piece of the pool that the peer may still be reading.
struct Piece {
    /// It is free once this many cells are released.
    until: u64,
    chunk: u32,
    size: u32,
}

pub(super) struct Writing {
    pub ring: Writer,
    /// How much of the current frame's payload is in the pool; `None` before the frame has begun.
    written: Option<usize>,
    /// The cell in which the current frame is offered for a single copy, and where its payload lies.
    offer: Option<(u64, usize)>,
    may_offer: bool,
    methods: Methods,
    latest_turn: u64,
    /// The reader is to copy the current frame past its caches.
    streams: bool,
    pieces: VecDeque<Piece>,
    bytes_out: usize,
    /// The most that `bytes_out` may reach while the pool has plenty.
    window: usize,
    /// The chunk that is being filled, and how far.
    open: Option<(u32, usize)>,
}

impl Writing {
    pub fn new(ring: Writer, oversubscribed: bool, may_offer: bool) -> Self {
        let window = if oversubscribed { OVERSUBSCRIBED_WINDOW } else { WINDOW };
        let pieces = VecDeque::with_capacity(CELLS as usize);
        Self {
            ring,
            written: None,
            offer: None,
            may_offer,
            methods: Methods::default(),
            latest_turn: 0,
            streams: false,
            pieces,
            bytes_out: 0,
            window,
            open: None,
        }
    }

    /// Finds `size` bytes of the pool for the next cell. The flag says that they already hold `content`.
    #[inline]
    fn place(&mut self, pool: &mut Pool, size: usize, content: Option<Content>) -> Option<(usize, bool)> {
        let size = size.next_multiple_of(LINE);
        let (chunk, start, filled) = match (self.open, content) {
            (Some((chunk, used)), None) if used + size <= CHUNK => {
                pool.retain(chunk);
                (chunk, used, false)
            }
            _ => {
                self.reclaim(pool);
                if self.bytes_out >= if pool.is_scarce() { CHUNK } else { self.window } {
                    return None;
                }
                match content.and_then(|content| pool.find(content)) {
                    Some(chunk) => (chunk, 0, true),
                    None => (pool.take(content)?, 0, false),
                }
            }
        };
        if content.is_none() {
            pool.retain(chunk);
            if let Some((before, _)) = self.open.replace((chunk, start + size)) {
                pool.release(before);
            }
        }
        self.pieces.push_back(Piece { until: self.ring.position() + 1, chunk, size: size as u32 });
        self.bytes_out += size;
        Some((Pool::offset(chunk) + start, filled))
    }

    fn reclaim(&mut self, pool: &mut Pool) {
        if !self.pieces.is_empty() {
            let released = self.ring.released();
            while let Some(piece) = self.pieces.front().filter(|piece| piece.until <= released) {
                pool.release(piece.chunk);
                self.bytes_out -= piece.size as usize;
                self.pieces.pop_front();
            }
        }
    }

    /// Ends an offer that the peer has not begun to fetch or, with `even_if_begun`, any. True if there was one to end.
    pub fn withdraw_offer(&self, even_if_begun: bool) -> bool {
        let withdraw =
            |stage| self.offer.is_some_and(|(cell, _)| self.ring.offer().advance(cell, stage, Stage::Withdrawn));
        withdraw(Stage::Offered) || (even_if_begun && withdraw(Stage::Fetching))
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        self.withdraw_offer(true);
    }
}

impl ShmLink {
    /// Writes a frame that fits one cell; false if the ring is full. With `more`, [`Self::announce`] must follow.
    #[inline(always)]
    pub fn write_cell(&mut self, header: &Header, source: &(impl Source + ?Sized), more: bool) -> bool {
        let has_room = self.writing.ring.has_room();
        if has_room {
            self.writing.ring.push(
                header,
                #[inline(always)]
                |body| source.copy_to(0, &mut body[..header.payload_len()]),
            );
        }
        if more {
            self.writing.ring.prefetch()
        } else {
            self.announce()
        }
        has_room
    }

    /// Writes a frame of at most [`MAX_INLINE`] bytes into a pair buffer; false if there is no room that way. With `more`,
    /// [`Self::announce`] must follow.
    #[inline(never)]
    pub fn write_short(&mut self, header: &Header, source: &impl Source, more: bool) -> bool {
        let (ring, len) = (&mut self.writing.ring, header.payload_len());
        let Some((buffer, room)) = ring.has_room().then(|| self.pair_buffers.give(len)).flatten() else { return false };
        source.copy_to(0, room);
        ring.push_words(header, [buffer as u64, len as u64, IN_PAIR_BUFFER, 0]);
        if more {
            ring.prefetch()
        } else {
            self.announce()
        }
        true
    }

    /// Chooses how a frame is copied, unless it has begun. True if it has been offered for a single copy:
    /// [`Self::write_pieces`] then tells when that is done, and may do some of the copying.
    pub fn begin_long_frame(&mut self, header: &Header, source: &dyn Source, resources: &mut Resources) -> bool {
        let (writing, len, oversubscribed) =
            (&mut self.writing, header.payload_len(), resources.options.oversubscribed);
        if writing.written.is_some() || !writing.may_offer || !writing.ring.has_room() {
            return false;
        }
        // Where ranks share cores, one copy into the pool for all that read it is the least work.
        let candidate = source.single_copy().filter(|_| !(oversubscribed && source.shared_as().is_some()));
        let Some(SingleCopy { address, sender_is_busy }) = candidate else { return false };
        let method = match oversubscribed {
            true => resources.turn.choose(len, &mut writing.latest_turn),
            false => writing.methods.choose(len, sender_is_busy, self.peer.pid.unwrap_or(0)),
        };
        // A method that is chosen by its times must not lose for lack of huge pages.
        if method == Method::SingleCopy || !oversubscribed {
            resources.huge_pages.note(address, len);
        }
        if method != Method::SingleCopy {
            (writing.written, writing.streams) = (Some(0), method == Method::Streaming);
            return false;
        }
        let helpful = !sender_is_busy && !oversubscribed && len >= 2 * SMALLEST_CLAIM;
        (writing.written, writing.offer) = (Some(0), Some((writing.ring.position(), address)));
        writing.ring.offer().offer(writing.ring.position());
        let helper = if helpful { std::process::id().into() } else { 0 };
        writing.ring.push_words(header, [address as u64, len as u64, IN_SENDER, helper]);
        self.announce();
        true
    }

    /// Takes as much of a longer frame as it can; true once it has all, and must then be announced.
    pub fn write_pieces(&mut self, header: &Header, source: &dyn Source, resources: &mut Resources) -> bool {
        let (writing, len, pool) = (&mut self.writing, header.payload_len(), &mut resources.pool);
        if let Some((_, address)) = writing.offer {
            match writing.ring.offer().stage() {
                Stage::Offered => return false,
                Stage::Fetching => {
                    let helped =
                        writing.ring.shared_copy().deliver(|| self.peer.pid_if_alive(), address..address + len);
                    resources.moved += u64::from(helped);
                    return false;
                }
                Stage::Fetched => writing.written = Some(len),
                Stage::Withdrawn => {
                    tracing::debug!("a frame of {len} bytes is copied twice, since its reader did not fetch it in time")
                }
                Stage::Forbidden => {
                    let pid = self.peer.pid.unwrap_or(0);
                    tracing::debug!(
                        "process {pid} cannot or may not fetch from this one, so long messages to it are copied twice"
                    );
                    writing.may_offer = false;
                }
            }
            writing.offer = None;
        }
        let shared = source.shared_as().filter(|_| len >= CHUNK / 2);
        let share = if resources.options.oversubscribed { len / OVERSUBSCRIBED_PIECES } else { len / PIECES };
        let piece = if shared.is_some() { CHUNK } else { share.next_power_of_two().clamp(SMALLEST_PIECE, CHUNK) };
        let before = writing.written.unwrap_or(0);
        let mut written = before;
        while shared.is_none()
            && written < len
            && writing.ring.has_room()
            && let Some((buffer, room)) = self.pair_buffers.give(piece.min(len - written))
        {
            source.copy_to(written, room);
            writing.ring.push_words(header, [buffer as u64, room.len() as u64, IN_PAIR_BUFFER, writing.streams.into()]);
            written += room.len();
        }
        let all_in_pair_buffers = written == len;
        while written < len && writing.ring.has_room() {
            let size = piece.min(len - written);
            let content = shared.map(|(name, start)| (name, start + written));
            let Some((offset, filled)) = writing.place(pool, size, content) else { break };
            if !filled {
                source.copy_to(written, pool.room(offset, size));
            }
            writing.ring.push_words(header, [offset as u64, size as u64, IN_POOL, writing.streams.into()]);
            written += size;
        }
        writing.written = (written < len).then_some(written);
        writing.streams &= written < len;
        if let Some((chunk, used)) = writing.open.filter(|_| len <= SMALLEST_PIECE && !all_in_pair_buffers) {
            // The next message is probably as long, and these lines are still in the peer's cache.
            let next = pool.room(Pool::offset(chunk) + used, len.min(CHUNK - used));
            next.chunks(LINE).for_each(|line| prefetch::for_writing(line.as_ptr()));
        }
        if written > before {
            resources.moved += 1;
            if written < len {
                self.announce();
            }
        }
        written == len
    }

    /// Returns to the pool what the peer has finished with.
    pub fn reclaim(&mut self, pool: &mut Pool) {
        self.writing.reclaim(pool);
    }

    /// Whether there may be anything to reclaim.
    #[inline]
    pub fn holds_chunks(&self) -> bool {
        !self.writing.pieces.is_empty()
    }

    /// Whether starting a payload of `len` bytes would need another chunk.
    #[inline]
    pub fn outgrows_chunk(&self, len: usize) -> bool {
        self.writing.written.is_none() && self.writing.open.is_none_or(|(_, used)| used + len > CHUNK)
    }
}
