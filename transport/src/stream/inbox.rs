//! Cuts a byte stream into frames. It does no I/O, so tests feed it bytes in any split.

use crate::frame::{Header, Sink};

/// Enough for a burst of small frames in one read; the rest of a large payload bypasses it.
const CAPACITY: usize = 16 << 10;
/// After a frame that did not fit, the next is probably as long. Little more than its header is then read at first,
/// which spares the rest a copy.
const AFTER_LONG_FRAME: usize = 1 << 10;

/// Bytes that were read from the stream and not yet handed on.
pub struct Inbox {
    bytes: Box<[u8]>,
    start: usize,
    end: usize,
    /// The frame being read, and how much of its payload is still to come.
    current: Option<(Header, usize)>,
    latest_was_long: bool,
}

impl Default for Inbox {
    fn default() -> Self {
        Self { bytes: vec![0; CAPACITY].into(), start: 0, end: 0, current: None, latest_was_long: false }
    }
}

impl Inbox {
    /// Room for more of the stream. It is not empty after [`Inbox::header`] or [`Inbox::drain`] came up short.
    pub fn room(&mut self) -> &mut [u8] {
        self.bytes.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let expects_long = self.latest_was_long && self.current.is_none();
        &mut self.bytes[self.end..if expects_long { CAPACITY.min(self.end + AFTER_LONG_FRAME) } else { CAPACITY }]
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
            self.latest_was_long = header.payload_len() >= CAPACITY;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_after_a_long_frame_is_little_more_than_a_header_read() {
        let mut inbox = Inbox::default();
        for (len, next_read) in [(CAPACITY, AFTER_LONG_FRAME), (1 << 20, AFTER_LONG_FRAME), (9000, CAPACITY)] {
            let header = Header::new(1, len, 0, 0, [0; 2]);
            inbox.room()[..Header::SIZE].copy_from_slice(bytemuck::bytes_of(&header));
            inbox.filled(Header::SIZE + header.gap());
            assert_eq!(inbox.header().map(|header| header.payload_len()), Some(len));
            assert_eq!(inbox.room().len(), CAPACITY, "the end of a payload may be read with what follows it");
            assert_eq!(inbox.bypassed(len), 0);
            assert_eq!(inbox.room().len(), next_read);
        }
    }
}
