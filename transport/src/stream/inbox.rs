//! Cuts a byte stream into frames. It does no I/O, so tests feed it bytes in any split.

use crate::frame::{Header, Sink};

/// Enough for a burst of small frames in one read; the rest of a large payload bypasses it.
const CAPACITY: usize = 16 << 10;

/// Bytes that were read from the stream and not yet handed on.
pub struct Inbox {
    bytes: Box<[u8]>,
    start: usize,
    end: usize,
    /// The frame being read, and how much of its payload is still to come.
    current: Option<(Header, usize)>,
}

impl Default for Inbox {
    fn default() -> Self {
        Self { bytes: vec![0; CAPACITY].into(), start: 0, end: 0, current: None }
    }
}

impl Inbox {
    /// Room for more of the stream. It is not empty after [`Inbox::header`] or [`Inbox::drain`] came up short.
    pub fn room(&mut self) -> &mut [u8] {
        self.bytes.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        &mut self.bytes[self.end..]
    }

    /// The first `len` bytes of [`Inbox::room`] were written.
    pub fn filled(&mut self, len: usize) {
        self.end += len;
    }

    /// The header of the current frame, once all of it is here.
    #[inline]
    pub fn header(&mut self) -> Option<Header> {
        if self.current.is_none() && self.end - self.start >= Header::SIZE {
            let header: Header = bytemuck::pod_read_unaligned(&self.bytes[self.start..][..Header::SIZE]);
            if self.end - self.start < Header::SIZE + header.gap() {
                return None;
            }
            self.start += Header::SIZE + header.gap();
            self.current = Some((header, header.payload_len()));
        }
        self.current.map(|(header, _)| header)
    }

    /// Whether all of the current frame is here.
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.current.is_some_and(|(_, missing)| missing <= self.end - self.start)
    }

    /// Hands on what is here of the current frame's payload, and returns how much is missing. At 0 the frame ends.
    #[inline]
    pub fn drain(&mut self, sink: &mut (impl Sink + ?Sized)) -> usize {
        let len = self.current.map_or(0, |(_, missing)| missing).min(self.end - self.start);
        if len > 0 {
            sink.put(&self.bytes[self.start..][..len]);
            self.start += len;
        }
        self.bypassed(len)
    }

    /// Like [`Inbox::drain`], for `len` bytes that went from the stream to the sink directly.
    #[inline]
    pub fn bypassed(&mut self, len: usize) -> usize {
        let Some((_, missing)) = &mut self.current else { return 0 };
        *missing -= len;
        let missing = *missing;
        if missing == 0 {
            self.current = None;
        }
        missing
    }
}
