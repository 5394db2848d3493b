//! Packing and unpacking.

use std::ops::ControlFlow;

use crate::Datatype;

#[derive(Default)]
pub(crate) struct Strategy {}

impl Datatype {
    /// Copies `len` bytes, from `offset` on, of the packed stream of the array of elements at `base` to `out`.
    ///
    /// # Safety
    /// Those bytes of the type map must be readable, and `out` writable for `len` bytes that are not among them.
    /// `base` may be null if the displacements are addresses.
    pub unsafe fn pack(&self, base: *const u8, offset: usize, mut out: *mut u8, len: usize) {
        let _ = self.walk(offset, len, &mut |at, len| {
            // SAFETY: the caller's promise.
            unsafe { out.copy_from_nonoverlapping(base.wrapping_offset(at), len) };
            out = out.wrapping_add(len);
            ControlFlow::Continue(())
        });
    }

    /// The reverse of [`pack`](Self::pack).
    ///
    /// # Safety
    /// Those bytes of the type map must be writable, and `input` readable for `len` bytes that are not among them.
    pub unsafe fn unpack(&self, base: *mut u8, offset: usize, mut input: *const u8, len: usize) {
        let _ = self.walk(offset, len, &mut |at, len| {
            // SAFETY: the caller's promise.
            unsafe { input.copy_to_nonoverlapping(base.wrapping_offset(at), len) };
            input = input.wrapping_add(len);
            ControlFlow::Continue(())
        });
    }
}
