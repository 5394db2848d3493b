//! `MPI_Status`.

use std::cell::Cell;

use super::constants::*;
use super::pointer::null_pointer;
use crate::errors::Result;

/// `MPI_Status`, with the meaning that this library gives its five internal words.
#[repr(C)]
#[derive(Default)]
pub struct Status {
    pub source: Cell<i32>,
    pub tag: Cell<i32>,
    pub error: Cell<i32>,
    /// In halves, because a status is aligned to only 4 bytes.
    bytes: Cell<[u32; 2]>,
    pub cancelled: Cell<i32>,
    unused: Cell<[i32; 2]>,
}

/// A status as the integers that Fortran sees.
pub type StatusWords = [i32; F_STATUS_SIZE as usize];

const _: () = assert!(size_of::<Status>() == size_of::<StatusWords>() && align_of::<Status>() == 4);

impl Status {
    /// The length of the message in packed bytes.
    pub fn bytes(&self) -> usize {
        bytemuck::cast(self.bytes.get())
    }

    pub fn set_bytes(&self, bytes: usize) {
        self.bytes.set(bytemuck::cast(bytes));
    }

    pub fn to_words(&self) -> StatusWords {
        let [low, high] = self.bytes.get().map(u32::cast_signed);
        [self.source.get(), self.tag.get(), self.error.get(), low, high, self.cancelled.get(), 0, 0]
    }

    pub fn set_words(&self, [source, tag, error, low, high, cancelled, unused @ ..]: StatusWords) {
        self.source.set(source);
        self.tag.set(tag);
        self.error.set(error);
        self.bytes.set([low, high].map(i32::cast_unsigned));
        self.cancelled.set(cancelled);
        self.unused.set(unused);
    }
}

/// Where a status goes, or an array of them; possibly nowhere.
#[derive(Clone, Copy)]
pub struct StatusOut(*const Status);

impl StatusOut {
    /// `MPI_STATUS_IGNORE`.
    pub const IGNORED: StatusOut = StatusOut(std::ptr::null());

    /// # Safety
    /// `start` is null or valid, as the module describes.
    #[inline(always)]
    pub(super) unsafe fn new(start: *mut Status) -> Self {
        StatusOut(start)
    }

    /// One element of an array of statuses.
    pub fn at(self, index: usize) -> StatusOut {
        if self.0.is_null() { self } else { StatusOut(self.0.wrapping_add(index)) }
    }

    #[inline(always)]
    pub fn get(self) -> Option<&'static Status> {
        // SAFETY: the promise made to `new`.
        unsafe { self.0.as_ref() }
    }

    pub fn required(self) -> Result<&'static Status> {
        self.get().ok_or_else(|| null_pointer("status"))
    }

    /// Leaves the error field alone, as the standard demands of calls that return one status.
    #[inline(always)]
    pub fn fill(self, source: i32, tag: i32, bytes: usize, cancelled: bool) {
        if let Some(status) = self.get() {
            status.source.set(source);
            status.tag.set(tag);
            status.set_bytes(bytes);
            status.cancelled.set(cancelled.into());
        }
    }

    /// The status of an operation that received nothing.
    #[inline(always)]
    pub fn fill_blank(self, cancelled: bool) {
        self.fill(ANY_SOURCE, ANY_TAG, 0, cancelled);
    }

    /// The status of a receive from `MPI_PROC_NULL`.
    pub fn fill_from_nobody(self) {
        self.fill(PROC_NULL, ANY_TAG, 0, false);
    }

    /// The standard's empty status, for a null or inactive request.
    pub fn fill_empty(self) {
        self.fill_blank(false);
        self.set_error(SUCCESS);
    }

    pub fn set_error(self, code: i32) {
        if let Some(status) = self.get() {
            status.error.set(code);
        }
    }
}
