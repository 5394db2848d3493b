//! A link through shared memory: a ring of cells each way, with longer payloads in the sender's pool.

mod pool;
mod ring;
mod segment;
pub(crate) mod sleep_flag;
mod sync {
    pub use std::sync::atomic::{AtomicU32, Ordering, fence};
}

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use socket2::Socket;

use crate::frame::{Header, Sink, Source};
use pool::CHUNK;
pub(crate) use pool::{Pool, PoolView};
pub(crate) use ring::PAIR_SIZE;
use ring::{BODY, CELLS, Reader, Writer};
pub use segment::Segment;

/// A payload is cut into about this many pieces, so that the receiver copies one while the sender copies the next.
const PIECES: usize = 8;
const SMALLEST_PIECE: usize = 4 << 10;
const LINE: usize = 64;

/// A piece of the pool that the peer may still be reading.
struct Lent {
    /// It is free once this many cells are released.
    until: u64,
    chunk: u32,
    size: u32,
}

pub(crate) struct ShmLink {
    reader: Reader,
    writer: Writer,
    peer_pool: PoolView,
    /// Carries wake-ups, and tells of the peer's end. A link to oneself has none.
    bell: Option<Socket>,
    /// How much of the current frame's payload has been read, and written.
    read: usize,
    written: usize,
    /// Bytes of the peer's pool that were read since the last release.
    unreleased: usize,
    lent: VecDeque<Lent>,
    lent_bytes: usize,
    /// The most that `lent_bytes` may reach while the pool has plenty.
    window: usize,
    /// The chunk that is being filled, and how far.
    open: Option<(u32, usize)>,
    /// Why nothing more will arrive after what the ring holds.
    pub ended: Option<String>,
}

impl ShmLink {
    /// `sides` says which ring of the pair is written, and which is read.
    pub fn new(rings: Segment, sides: [bool; 2], peer_pool: PoolView, bell: Option<Socket>, window: usize) -> Self {
        let rings = Arc::new(rings);
        Self {
            writer: Writer::new(rings.clone(), sides[0]),
            reader: Reader::new(rings, sides[1]),
            peer_pool,
            bell,
            read: 0,
            written: 0,
            unreleased: 0,
            lent: VecDeque::with_capacity(CELLS as usize),
            lent_bytes: 0,
            window,
            open: None,
            ended: None,
        }
    }

    pub fn to_self(pool: &Pool, window: usize) -> io::Result<Self> {
        Ok(Self::new(Segment::private(PAIR_SIZE)?, [false; 2], pool.view().clone(), None, window))
    }

    /// Whether a payload of `len` bytes travels in the pool.
    #[inline]
    pub fn needs_pool(len: usize) -> bool {
        len > BODY
    }

    /// Writes a frame that fits one cell; false if the ring is full.
    #[inline]
    pub fn write_inline(&mut self, header: &Header, source: &(impl Source + ?Sized)) -> bool {
        if !self.writer.has_room() {
            return false;
        }
        let mut body = [0; BODY];
        source.copy_to(0, &mut body[..header.payload_len()]);
        self.writer.push(header, &body);
        self.notify(sleep_flag::FRAMES);
        true
    }

    /// Takes as much of a longer frame as it can; true once it has all.
    pub fn write(
        &mut self,
        header: &Header,
        source: &(impl Source + ?Sized),
        pool: &mut Pool,
        moved: &mut u64,
    ) -> bool {
        let len = header.payload_len();
        let shared = source.shared_as().filter(|_| len >= CHUNK / 2);
        let piece =
            if shared.is_some() { CHUNK } else { (len / PIECES).next_power_of_two().clamp(SMALLEST_PIECE, CHUNK) };
        let before = self.written;
        while self.written < len && self.writer.has_room() {
            let size = piece.min(len - self.written);
            let content = shared.map(|(name, start)| (name, start + self.written));
            let Some((offset, filled)) = self.borrow(pool, size, content) else { break };
            if !filled {
                source.copy_to(self.written, pool.room(offset, size));
            }
            self.writer.push(header, &bytemuck::cast([offset as u64, size as u64, 0, 0]));
            self.written += size;
        }
        if self.written > before {
            *moved += 1;
            self.notify(sleep_flag::FRAMES);
        }
        let done = self.written == len;
        if done {
            self.written = 0;
        }
        done
    }

    /// Finds `size` bytes of the pool for the next cell. The flag says that they already hold `content`.
    #[inline]
    fn borrow(&mut self, pool: &mut Pool, size: usize, content: Option<pool::Content>) -> Option<(usize, bool)> {
        let size = size.next_multiple_of(LINE);
        let (chunk, start, filled) = match (self.open, content) {
            (Some((chunk, used)), None) if used + size <= CHUNK => {
                pool.retain(chunk);
                (chunk, used, false)
            }
            _ => {
                self.reclaim(pool);
                if self.lent_bytes >= if pool.is_scarce() { CHUNK } else { self.window } {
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
        self.lent.push_back(Lent { until: self.writer.position() + 1, chunk, size: size as u32 });
        self.lent_bytes += size;
        Some((Pool::offset(chunk) + start, filled))
    }

    /// Returns to the pool what the peer has finished with.
    pub fn reclaim(&mut self, pool: &mut Pool) {
        if !self.lent.is_empty() {
            let released = self.writer.released();
            while let Some(lent) = self.lent.front().filter(|lent| lent.until <= released) {
                pool.release(lent.chunk);
                self.lent_bytes -= lent.size as usize;
                self.lent.pop_front();
            }
        }
    }

    /// Whether a payload of `len` bytes would need another chunk.
    #[inline]
    pub fn outgrows_chunk(&self, len: usize) -> bool {
        self.written == 0 && self.open.is_none_or(|(_, used)| used + len > CHUNK)
    }

    /// Returns everything to the pool, for a peer that will read no more.
    pub fn close(self, pool: &mut Pool) {
        self.lent
            .iter()
            .map(|lent| lent.chunk)
            .chain(self.open.map(|open| open.0))
            .for_each(|chunk| pool.release(chunk));
    }

    #[inline]
    pub fn peek(&self) -> Option<Header> {
        self.reader.front().map(|(header, _)| header)
    }

    /// Hands on what has arrived of the current frame, whose payload has `len` bytes; true at its end.
    #[inline]
    pub fn read(&mut self, len: usize, sink: &mut impl Sink, moved: &mut u64) -> Result<bool, &'static str> {
        while let Some((_, body)) = self.reader.front() {
            let piece = if Self::needs_pool(len) {
                let [offset, size, ..] = bytemuck::cast::<_, [u64; 4]>(*body).map(|word| word as usize);
                let piece = self.peer_pool.piece(offset, size).filter(|_| size <= len - self.read);
                self.unreleased += size.min(CHUNK) + LINE;
                piece.ok_or("it pointed outside its shared memory")?
            } else {
                &body[..len]
            };
            sink.put(piece);
            self.read += piece.len();
            *moved += 1;
            // Releasing costs a fence, so small frames share one. The writer never waits for less than this.
            if self.reader.pop() >= CELLS / 4 || self.unreleased >= CHUNK / 2 {
                self.unreleased = 0;
                self.reader.release();
                self.notify(sleep_flag::ROOM);
            }
            if self.read == len {
                self.read = 0;
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn notify(&self, news: u32) {
        if self.peer_pool.sleep_flag().claim(news) {
            self.ring_bell();
        }
    }

    #[cold]
    fn ring_bell(&self) {
        if let Some(bell) = &self.bell {
            // A full socket already holds a wake-up, and a broken one has nobody to wake.
            let _ = bell.send_with_flags(&[0], libc::MSG_NOSIGNAL);
        }
    }

    /// Empties the bell's socket, and notices if the peer has gone.
    pub fn answer_bell(&mut self) {
        let Some(mut bell) = self.bell.as_ref() else { return };
        loop {
            match bell.read(&mut [0; 64]) {
                Ok(1..) => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                _ => return self.ended = Some("it closed its connection".into()),
            }
        }
    }
}
