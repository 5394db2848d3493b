//! Between slices and the engine's buffers.

use std::ops::Range;
use std::slice;

use bytemuck::Pod;
use ringmesh_datatypes::Basic;
use ringmesh_engine::{Buffer, Call, Comm, Request, SendMode};

use crate::view::Pieces;
use crate::{Direction, Result};

/// Lends `values` as a buffer. `action` must not keep it, and must end any operation that it is given to.
pub fn with_buffer<T: Pod, R>(values: &mut [T], basic: Basic, action: impl FnOnce(Buffer) -> R) -> R {
    // SAFETY: the slice is borrowed for as long as the buffer is used, and any bytes are a valid `T`.
    action(unsafe { Buffer::of(values.as_mut_ptr().cast(), size_of_val(values) / basic.size(), basic) })
}

/// The bytes of a buffer that lie in a row, for a system call or a copy out of them.
pub fn readable(buffer: &Buffer) -> Option<&[u8]> {
    // SAFETY: the buffer's maker promised that they can be read, and that nobody writes them.
    buffer.contiguous().map(|start| unsafe { slice::from_raw_parts(start, buffer.len()) })
}

/// The same, for a buffer that an access stores into.
pub fn writable(buffer: &mut Buffer) -> Option<&mut [u8]> {
    // SAFETY: the buffer's maker promised that they can be written, and that nobody else touches them.
    buffer.contiguous().map(|start| unsafe { slice::from_raw_parts_mut(start, buffer.len()) })
}

/// The first `len` bytes of a staging vector, which grows if it must.
pub fn room(staging: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if staging.len() < len {
        *staging = vec![0; len];
    }
    &mut staging[..len]
}

/// Copies ascending `pieces` between `memory` and `image`, which stands for the file from `offset` on.
pub fn copy_pieces(direction: Direction, pieces: Pieces, memory: &Buffer, image: &mut [u8], offset: usize) {
    // SAFETY: the slice is borrowed for the whole call.
    unsafe { copy_pieces_raw(direction, pieces, memory, image, offset) }
}

/// # Safety
/// `image` can be read and, for [`Direction::Write`], written. Others may touch the bytes between the pieces.
pub unsafe fn copy_pieces_raw(direction: Direction, pieces: Pieces, memory: &Buffer, image: *mut [u8], offset: usize) {
    if pieces.is_empty() {
        return;
    }
    let (span, (filetype, first)) = (pieces.span(), pieces.layout());
    assert!(pieces.ascend() && offset <= span.start && span.end - offset <= image.len());
    let origin = image.cast::<u8>().wrapping_sub(offset).wrapping_add(pieces.origin());
    // SAFETY: only the slice is used, and its bytes were just found to lie in the image.
    let file = unsafe { Buffer::typed(origin, (first + pieces.len()).div_ceil(filetype.size()), filetype) }
        .slice(first, pieces.len());
    match direction {
        Direction::Read => memory.copy_from(&file),
        Direction::Write => file.copy_from(memory),
    }
}

/// Messages in flight, and the staging memory that some of them use, which is out of reach until they have ended.
pub struct Messages<'a> {
    comm: &'a Comm,
    call: Call,
    requests: Vec<(Request, Direction)>,
    staging: Vec<u8>,
}

impl<'a> Messages<'a> {
    pub fn new(comm: &'a Comm, call: Call, staging: Vec<u8>) -> Self {
        Self { comm, call, requests: Vec::new(), staging }
    }

    /// A part of the staging memory, for one of these messages alone.
    pub fn staged(&mut self, range: Range<usize>) -> Buffer {
        assert!(range.start <= range.end && range.end <= self.staging.len());
        // SAFETY: it lies in the vector, which is neither touched nor dropped before all messages have ended.
        unsafe { Buffer::of(self.staging.as_mut_ptr().add(range.start), range.len(), Basic::Byte) }
    }

    pub fn send(&mut self, from: &Buffer, to: u32, tag: i32) -> Result<()> {
        self.requests.push((self.comm.start_send(self.call, from, to, tag, SendMode::Standard)?, Direction::Write));
        Ok(())
    }

    pub fn receive(&mut self, into: &Buffer, from: u32, tag: i32) -> Result<()> {
        self.requests.push((self.comm.start_receive(self.call, into, Some(from), Some(tag))?, Direction::Read));
        Ok(())
    }

    /// Waits for all, and returns the staging memory and how many bytes were received.
    pub fn finish(mut self) -> Result<(Vec<u8>, usize)> {
        let mut received = 0;
        while let Some((request, direction)) = self.requests.pop() {
            let status = self.comm.engine().wait(self.call, request)?;
            received += if direction == Direction::Read { status.bytes } else { 0 };
        }
        Ok((std::mem::take(&mut self.staging), received))
    }
}

impl Drop for Messages<'_> {
    fn drop(&mut self) {
        if !self.requests.is_empty() {
            let text = format!("rank {} gave up a collective file access", self.comm.engine().rank());
            // This makes the messages let go of their buffers, and frees the ranks that wait for them.
            self.comm.revoke(ringmesh_engine::Error::new(ringmesh_engine::ErrorKind::Aborted, text));
            self.requests.iter().for_each(|&(request, _)| self.comm.engine().detach(request));
        }
    }
}
