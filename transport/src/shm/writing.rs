//! The sending half of a shared-memory link.

use std::collections::VecDeque;

use super::loan::Stage;
use super::pool::{CHUNK, Content, Pool};
use super::ring::{CELLS, Writer};
use super::{IN_POOL, IN_TRAY, LENT, LINE, ShmLink, prefetch};
use crate::frame::{AT_ONCE, Header, Source};

/// A payload is cut into about this many pieces, so that the receiver copies one while the sender copies the next.
const PIECES: usize = 8;
const SMALLEST_PIECE: usize = AT_ONCE;

/// A piece of the pool that the peer may still be reading.
struct Piece {
    /// It is free once this many cells are released.
    until: u64,
    chunk: u32,
    size: u32,
}

pub(super) struct Writing {
    ring: Writer,
    /// How much of the current frame's payload is in the pool; `None` before the frame has begun.
    written: Option<usize>,
    /// The cell of the loan that the current frame is out on.
    loan: Option<u64>,
    /// Where that frame's payload lies.
    lent: usize,
    may_lend: bool,
    pieces: VecDeque<Piece>,
    bytes_out: usize,
    /// The most that `bytes_out` may reach while the pool has plenty.
    window: usize,
    /// The chunk that is being filled, and how far.
    open: Option<(u32, usize)>,
}

impl Writing {
    pub fn new(ring: Writer, window: usize, may_lend: bool) -> Self {
        let pieces = VecDeque::with_capacity(CELLS as usize);
        Self { ring, written: None, loan: None, lent: 0, may_lend, pieces, bytes_out: 0, window, open: None }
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

    fn call_off(&self, stage: Stage) -> bool {
        self.loan.is_some_and(|position| self.ring.loan().advance(position, stage, Stage::CalledOff))
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        _ = self.call_off(Stage::Offered) || self.call_off(Stage::Fetching);
    }
}

impl ShmLink {
    /// Writes a frame that fits one cell; false if the ring is full.
    #[inline(always)]
    pub fn write_inline(&mut self, header: &Header, source: &(impl Source + ?Sized), more: bool) -> bool {
        if !self.writing.ring.has_room() {
            return false;
        }
        self.writing.ring.push(
            header,
            #[inline(always)]
            |body| source.copy_to(0, &mut body[..header.payload_len()]),
        );
        if more {
            self.writing.ring.prefetch();
        }
        true
    }

    /// Whether the next write starts a frame, and could lend it.
    #[inline]
    pub fn could_lend(&mut self) -> bool {
        self.writing.written.is_none() && self.writing.may_lend && self.writing.ring.has_room()
    }

    /// Starts a frame by lending the memory at `address`. [`Self::write`] tells when it is done and, if `helpful`,
    /// does some of the copying.
    pub fn lend(&mut self, header: &Header, address: usize, helpful: bool) {
        let writing = &mut self.writing;
        writing.lent = address;
        (writing.written, writing.loan) = (Some(0), Some(writing.ring.position()));
        writing.ring.loan().offer(writing.ring.position());
        writing.ring.push_words(
            header,
            [address as u64, header.payload_len() as u64, LENT, if helpful { std::process::id().into() } else { 0 }],
        );
        self.announce();
    }

    /// Ends a loan that the peer has not begun to fetch or, with `even_if_begun`, any. True if there was one to end.
    pub fn call_off_loan(&self, even_if_begun: bool) -> bool {
        self.writing.call_off(Stage::Offered) || (even_if_begun && self.writing.call_off(Stage::Fetching))
    }

    /// Takes as much of a longer frame as it can; true once it has all, and must then be announced.
    pub fn write(
        &mut self,
        header: &Header,
        source: &(impl Source + ?Sized),
        pool: &mut Pool,
        moved: &mut u64,
    ) -> bool {
        let (writing, len) = (&mut self.writing, header.payload_len());
        if writing.loan.is_some() {
            match writing.ring.loan().stage() {
                Stage::Offered => return false,
                Stage::Fetching => {
                    let payload = writing.lent..writing.lent + len;
                    *moved += u64::from(writing.ring.split().deliver(|| self.peer.pid_if_alive(), payload));
                    return false;
                }
                Stage::Fetched => writing.written = Some(len),
                Stage::CalledOff => {}
                Stage::Forbidden => writing.may_lend = false,
            }
            writing.loan = None;
        }
        let shared = source.shared_as().filter(|_| len >= CHUNK / 2);
        let piece =
            if shared.is_some() { CHUNK } else { (len / PIECES).next_power_of_two().clamp(SMALLEST_PIECE, CHUNK) };
        let before = writing.written.unwrap_or(0);
        let mut written = before;
        while shared.is_none()
            && written < len
            && writing.ring.has_room()
            && let Some((tray, room)) = self.trays.give(piece.min(len - written))
        {
            source.copy_to(written, room);
            writing.ring.push_words(header, [tray as u64, room.len() as u64, IN_TRAY, 0]);
            written += room.len();
        }
        let all_in_trays = written == len;
        while written < len && writing.ring.has_room() {
            let size = piece.min(len - written);
            let content = shared.map(|(name, start)| (name, start + written));
            let Some((offset, filled)) = writing.place(pool, size, content) else { break };
            if !filled {
                source.copy_to(written, pool.room(offset, size));
            }
            writing.ring.push_words(header, [offset as u64, size as u64, IN_POOL, 0]);
            written += size;
        }
        writing.written = (written < len).then_some(written);
        if let Some((chunk, used)) = writing.open.filter(|_| len <= SMALLEST_PIECE && !all_in_trays) {
            // The next message is probably as long, and these lines are still in the peer's cache.
            let next = pool.room(Pool::offset(chunk) + used, len.min(CHUNK - used));
            next.chunks(LINE).for_each(|line| prefetch::for_writing(line.as_ptr()));
        }
        if written > before {
            *moved += 1;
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

    /// Whether starting a payload of `len` bytes would need another chunk.
    #[inline]
    pub fn outgrows_chunk(&self, len: usize) -> bool {
        self.writing.written.is_none() && self.writing.open.is_none_or(|(_, used)| used + len > CHUNK)
    }
}
