//! `MPI_Status`, in the layout of the ABI that the program called.

use std::cell::Cell;

use super::constants::*;
use super::pointer::null_pointer;
use super::{Abi, kind};
use crate::errors::Result;

/// Which word of a status holds what. The ABIs fix the first three; the rest is the library's choice.
struct Layout {
    source: usize,
    tag: usize,
    error: usize,
    /// Two words: the length of the message in packed bytes, and in the top bit whether it was cancelled.
    length: usize,
    words: usize,
}

const CANCELLED: u64 = 1 << 63;

#[inline(always)]
fn layout(abi: Abi) -> Layout {
    match abi {
        Abi::Standard => Layout { source: 0, tag: 1, error: 2, length: 3, words: F_STATUS_SIZE as usize },
        Abi::Mpich => Layout { length: 0, source: 2, tag: 3, error: 4, words: 5 },
    }
}

/// A status that exists.
#[derive(Clone, Copy)]
pub struct Status<'a> {
    /// These are also the integers that Fortran sees.
    pub words: &'a [Cell<i32>],
    abi: Abi,
}

impl<'a> Status<'a> {
    /// A status of the library's own, in room that fits one of either ABI.
    pub(super) fn within(room: &'a [Cell<i32>; F_STATUS_SIZE as usize], abi: Abi) -> Self {
        Status { words: &room[..layout(abi).words], abi }
    }

    pub fn source(self) -> i32 {
        self.abi.decode::<kind::Rank>(self.words[layout(self.abi).source].get())
    }

    #[inline(always)]
    pub fn set_source(self, source: i32) {
        self.words[layout(self.abi).source].set(self.abi.encode::<kind::Rank>(source));
    }

    pub fn tag(self) -> i32 {
        self.abi.decode::<kind::Tag>(self.words[layout(self.abi).tag].get())
    }

    #[inline(always)]
    pub fn set_tag(self, tag: i32) {
        self.words[layout(self.abi).tag].set(self.abi.encode::<kind::Tag>(tag));
    }

    pub fn error(self) -> i32 {
        self.abi.decode::<kind::Error>(self.words[layout(self.abi).error].get())
    }

    pub fn set_error(self, code: i32) {
        self.words[layout(self.abi).error].set(self.abi.encode::<kind::Error>(code));
    }

    fn length(self) -> u64 {
        bytemuck::cast([0, 1].map(|half| self.words[layout(self.abi).length + half].get()))
    }

    #[inline(always)]
    fn set_length(self, length: u64) {
        self.words[layout(self.abi).length].set(length as i32);
        self.words[layout(self.abi).length + 1].set((length >> 32) as i32);
    }

    pub fn bytes(self) -> usize {
        (self.length() & !CANCELLED) as usize
    }

    pub fn set_bytes(self, bytes: usize) {
        self.set_length(self.length() & CANCELLED | bytes as u64 & !CANCELLED);
    }

    pub fn cancelled(self) -> bool {
        self.length() & CANCELLED != 0
    }

    pub fn set_cancelled(self, cancelled: bool) {
        self.set_length(self.length() & !CANCELLED | u64::from(cancelled) << 63);
    }

    #[inline(always)]
    pub(super) fn fill(self, source: i32, tag: i32, bytes: usize, cancelled: bool) {
        self.set_source(source);
        self.set_tag(tag);
        self.set_length(bytes as u64 | u64::from(cancelled) << 63);
    }
}

/// Where a status goes, or an array of them; possibly nowhere.
#[derive(Clone, Copy)]
pub struct StatusOut(*const Cell<i32>, Abi);

impl StatusOut {
    /// `MPI_STATUS_IGNORE`.
    pub const IGNORED: StatusOut = StatusOut(std::ptr::null(), Abi::Standard);

    /// # Safety
    /// `start` is `MPI_STATUS_IGNORE` or valid, as the module describes.
    #[inline(always)]
    pub(super) unsafe fn new(start: *mut i32, abi: Abi) -> Self {
        StatusOut(start.cast(), abi)
    }

    /// `MPI_STATUS_IGNORE` is 0 in the standard ABI, and 1 in MPICH's.
    #[inline(always)]
    fn is_ignored(self) -> bool {
        self.0 as usize <= 1
    }

    /// One element of an array of statuses.
    #[inline(always)]
    pub fn at(self, index: usize) -> StatusOut {
        if self.is_ignored() { self } else { StatusOut(self.0.wrapping_add(index * layout(self.1).words), self.1) }
    }

    #[inline(always)]
    pub fn get(self) -> Option<Status<'static>> {
        // SAFETY: the promise made to `new`.
        let words = || unsafe { std::slice::from_raw_parts(self.0, layout(self.1).words) };
        if self.is_ignored() { None } else { Some(Status { words: words(), abi: self.1 }) }
    }

    pub fn required(self) -> Result<Status<'static>> {
        self.get().ok_or_else(|| null_pointer("status"))
    }

    /// Leaves the error field alone, as the standard demands of calls that return one status.
    #[inline(always)]
    pub fn fill(self, source: i32, tag: i32, bytes: usize, cancelled: bool) {
        if let Some(status) = self.get() {
            status.fill(source, tag, bytes, cancelled);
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
            status.set_error(code);
        }
    }
}
