//! Memory of the library's own that an operation sends from or receives into.

use std::ptr::NonNull;

use ringmesh_datatypes::Basic;
use ringmesh_engine::Buffer;

use crate::abi::ERR_NO_MEM;
use crate::errors::{Error, Result};

/// Zeroed bytes, aligned for any C type, that stay where they are.
pub struct Scratch {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: it owns its memory, and hands out only raw pointers to it.
unsafe impl Send for Scratch {}
// SAFETY: as above.
unsafe impl Sync for Scratch {}

impl Scratch {
    pub fn new(len: usize) -> Result<Scratch> {
        // SAFETY: it has no preconditions.
        let start = NonNull::new(unsafe { libc::calloc(len.max(1), 1) }.cast());
        Ok(Scratch { start: start.ok_or_else(|| Error::new(ERR_NO_MEM, format!("cannot allocate {len} bytes")))?, len })
    }

    /// The packed bytes of a buffer.
    pub fn copy_of(buffer: &Buffer) -> Result<Scratch> {
        let mut scratch = Scratch::new(buffer.len())?;
        scratch.copy_from(buffer);
        Ok(scratch)
    }

    /// Packs as many bytes of a buffer as both have.
    pub fn copy_from(&mut self, buffer: &Buffer) {
        // SAFETY: our buffer is gone before this function returns.
        unsafe { self.buffer() }.copy_from(buffer);
    }

    /// Unpacks as many bytes into a buffer as both have.
    pub fn copy_to(&self, buffer: &Buffer) {
        // SAFETY: our buffer is gone before this function returns.
        buffer.copy_from(&unsafe { self.buffer() });
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are initialised and ours, and no operation uses them while `self` is borrowed mutably.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(), self.len) }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn pointer(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// # Safety
    /// `self` outlives every operation on the buffer.
    pub unsafe fn buffer(&self) -> Buffer {
        // SAFETY: the caller's promise.
        unsafe { Buffer::of(self.pointer(), self.len, Basic::Byte) }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: the memory came from `calloc`.
        unsafe { libc::free(self.pointer().cast()) }
    }
}
