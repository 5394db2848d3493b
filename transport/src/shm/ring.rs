//! A ring of cache-line cells with one writer and one reader. A small frame is one line and nothing else is shared.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

use super::remote_access::WriteGate;
use super::shared_copy::SharedCopy;
use super::single_copy::OfferWord;
use super::{Segment, prefetch};
use crate::frame::Header;

pub const CELLS: u64 = 256;
/// The bytes of a cell that follow the header.
pub const BODY: usize = 32;
/// The size of a segment that holds one ring for each direction.
pub const PAIR_SIZE: usize = 2 * size_of::<Ring>();

#[repr(C, align(64))]
struct Cell {
    /// The header's first word, stored last. Its top bit alternates with each lap, so stale cells look empty.
    word: AtomicU32,
    tag: UnsafeCell<u32>,
    context: UnsafeCell<u64>,
    arguments: UnsafeCell<[u64; 2]>,
    body: UnsafeCell<[u8; BODY]>,
}

/// Aligned to two lines, since processors fetch lines in pairs.
#[repr(C, align(128))]
struct Ring {
    cells: [Cell; CELLS as usize],
    /// How many cells the reader has given back.
    released: AtomicU64,
    offer: OfferWord,
    shared_copy: SharedCopy,
    write_gate: WriteGate,
    idle: Idle,
}

/// While the reader does not poll the ring, its bit of the doorbell plus 1. It has lines of its own, since the writer
/// reads it with every frame.
#[repr(align(128))]
struct Idle(AtomicU32);

/// How many cells ahead a burst is prefetched.
const AHEAD: u64 = 3;
const LAP_BIT: u32 = 1 << 31;

#[inline]
fn lap_bit(position: u64) -> u32 {
    if (position / CELLS).is_multiple_of(2) { LAP_BIT } else { 0 }
}

/// One end of a ring.
struct End {
    ring: *const Ring,
    position: u64,
    _segment: Arc<Segment>,
}

// SAFETY: the pointer leads into the segment, which `End` keeps mapped.
unsafe impl Send for End {}

impl End {
    fn new(segment: Arc<Segment>, index: bool) -> Self {
        assert!(segment.size() >= PAIR_SIZE);
        Self { ring: segment.as_ptr().cast::<Ring>().wrapping_add(index.into()), position: 0, _segment: segment }
    }

    #[inline]
    fn ring(&self) -> &Ring {
        // SAFETY: `new` checked the size; the mapping is page-aligned; any bytes are a valid `Ring`.
        unsafe { &*self.ring }
    }

    #[inline]
    fn cell(&self) -> &Cell {
        &self.ring().cells[(self.position % CELLS) as usize]
    }

    #[inline]
    fn cell_ahead(&self, cells: u64) -> *const u8 {
        (&raw const self.ring().cells[((self.position + cells) % CELLS) as usize]).cast()
    }
}

pub struct Writer {
    end: End,
    /// The last value seen of the ring's `released`.
    released: u64,
}

impl Writer {
    pub fn new(segment: Arc<Segment>, index: bool) -> Self {
        Self { end: End::new(segment, index), released: 0 }
    }

    /// How many cells have been written.
    #[inline]
    pub fn position(&self) -> u64 {
        self.end.position
    }

    pub fn offer(&self) -> &OfferWord {
        &self.end.ring().offer
    }

    pub fn shared_copy(&self) -> &SharedCopy {
        &self.end.ring().shared_copy
    }

    pub fn write_gate(&self) -> &WriteGate {
        &self.end.ring().write_gate
    }

    /// Whether the reader has stopped polling. A fence must lie between this and the last [`Self::push`].
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.end.ring().idle.0.load(Ordering::Relaxed) != 0
    }

    /// The bit of the reader's doorbell that must now be rung.
    pub fn end_idleness(&self) -> Option<u32> {
        self.end.ring().idle.0.swap(0, Ordering::Relaxed).checked_sub(1)
    }

    /// How many cells the reader is done with. This fetches a line from the other core.
    pub fn released(&mut self) -> u64 {
        // Pairs with the store in `Reader::release`.
        self.released = self.end.ring().released.load(Ordering::Acquire).min(self.end.position);
        self.released
    }

    #[inline]
    pub fn has_room(&mut self) -> bool {
        self.end.position - self.released < CELLS || self.end.position - self.released() < CELLS
    }

    /// Makes ready for more cells. The very next is left alone, since the reader may be watching it.
    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch::for_writing(self.end.cell_ahead(AHEAD));
    }

    /// Publishes a cell that points at its payload.
    #[inline]
    pub fn push_words(&mut self, header: &Header, words: [u64; 4]) {
        self.push(header, |body| *body = bytemuck::cast(words));
    }

    /// Publishes one cell. [`Self::has_room`] must have said yes.
    #[inline(always)]
    pub fn push(&mut self, header: &Header, fill: impl FnOnce(&mut [u8; BODY])) {
        debug_assert!(self.end.position - self.released < CELLS);
        let cell = self.end.cell();
        // SAFETY: the reader has released this cell, and reads these fields only after it sees the new word.
        unsafe {
            fill(&mut *cell.body.get());
            *cell.tag.get() = header.tag;
            *cell.context.get() = header.context;
            *cell.arguments.get() = header.arguments;
        }
        // Pairs with the load in `Reader::front`.
        cell.word.store(header.word | lap_bit(self.end.position), Ordering::Release);
        self.end.position += 1;
    }
}

pub struct Reader {
    end: End,
    released: u64,
    /// The position at the last try to go idle.
    last_checked: u64,
}

impl Reader {
    pub fn new(segment: Arc<Segment>, index: bool) -> Self {
        Self { end: End::new(segment, index), released: 0, last_checked: 0 }
    }

    /// Asks the writer to ring `doorbell` with its next cell. False if the ring is in use.
    pub fn go_idle(&mut self, doorbell: u32) -> bool {
        if std::mem::replace(&mut self.last_checked, self.end.position) != self.end.position {
            return false;
        }
        self.end.ring().idle.0.store(doorbell + 1, Ordering::Relaxed);
        // Pairs with the fence before `Writer::is_idle`: either the writer sees the request, or this sees its cell.
        fence(Ordering::SeqCst);
        self.front().is_none()
    }

    /// How many cells have been popped.
    pub fn position(&self) -> u64 {
        self.end.position
    }

    pub fn offer(&self) -> &OfferWord {
        &self.end.ring().offer
    }

    pub fn shared_copy(&self) -> &SharedCopy {
        &self.end.ring().shared_copy
    }

    pub fn write_gate(&self) -> &WriteGate {
        &self.end.ring().write_gate
    }

    /// The oldest cell that has not been popped.
    #[inline(always)]
    pub fn front(&self) -> Option<(Header, &[u8; BODY])> {
        self.at(self.end.position)
    }

    /// A cell that has not been popped.
    #[inline(always)]
    fn at(&self, position: u64) -> Option<(Header, &[u8; BODY])> {
        let cell = &self.end.ring().cells[(position % CELLS) as usize];
        // Pairs with the store in `Writer::push`.
        let word = cell.word.load(Ordering::Acquire);
        if word & LAP_BIT != lap_bit(position) {
            return None;
        }
        // SAFETY: the writer has published this cell and leaves it alone until `release`, which needs `&mut self`.
        unsafe {
            let (tag, context, arguments) = (*cell.tag.get(), *cell.context.get(), *cell.arguments.get());
            Some((Header { word: word & !LAP_BIT, tag, context, arguments }, &*cell.body.get()))
        }
    }

    /// Makes ready for a burst. Returns the body of the cell behind the front, if that is there and points at a payload.
    #[inline(always)]
    pub fn prefetch(&self) -> Option<[u64; 4]> {
        prefetch::for_reading(self.end.cell_ahead(AHEAD));
        let (header, body) = self.at(self.end.position + 1)?;
        (header.payload_len() > BODY).then(|| bytemuck::cast(*body))
    }

    /// Moves past the front cell and returns how many cells now wait for [`Self::release`].
    #[inline]
    pub fn pop(&mut self) -> u64 {
        self.end.position += 1;
        self.end.position - self.released
    }

    pub fn release(&mut self) {
        self.released = self.end.position;
        // Pairs with the load in `Writer::released`.
        self.end.ring().released.store(self.released, Ordering::Release);
    }
}
