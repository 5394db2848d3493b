//! String arguments. They are bytes in no particular encoding.

use std::ffi::CStr;

use super::pointer::{Array, ArrayOut, null_pointer};
use crate::errors::Result;

/// A string that the call reads.
#[derive(Clone, Copy)]
pub struct Text {
    start: *const u8,
    name: &'static str,
}

impl Text {
    /// # Safety
    /// `start` is null or a C string.
    pub(super) unsafe fn new(start: *const u8, name: &'static str) -> Self {
        Text { start, name }
    }

    pub fn bytes(&self) -> Result<&[u8]> {
        if self.start.is_null() {
            return Err(null_pointer(self.name));
        }
        // SAFETY: the promise made to `new`.
        Ok(unsafe { CStr::from_ptr(self.start.cast()) }.to_bytes())
    }
}

/// Room for a string.
#[derive(Clone, Copy)]
pub struct TextOut(ArrayOut<u8>);

impl TextOut {
    /// # Safety
    /// `start` is null or has the room that the standard demands.
    pub(super) unsafe fn new(start: *mut u8, name: &'static str) -> Self {
        // SAFETY: the caller's promise.
        TextOut(unsafe { ArrayOut::new(start, name) })
    }

    /// Writes as much as fits in `room` bytes with the terminator, and returns that length without it.
    pub fn write(self, text: impl AsRef<[u8]>, room: usize) -> Result<i32> {
        let text = text.as_ref();
        let fitting = &text[..text.len().min(room.saturating_sub(1))];
        self.0.write(&[fitting, &[0]].concat(), room)?;
        Ok(fitting.len() as i32)
    }
}

/// An array of strings, such as `argv`.
#[derive(Clone, Copy)]
pub struct Strings(Array<*mut u8>);

impl Strings {
    /// # Safety
    /// `start` is null or an array of C strings, if it is ever read.
    pub(super) unsafe fn new(start: *mut *mut u8, name: &'static str) -> Self {
        // SAFETY: the caller's promise.
        Strings(unsafe { Array::new(start, name) })
    }

    /// For an array that a null pointer ends. One that is null itself is empty.
    pub fn until_null(self) -> Vec<Vec<u8>> {
        let starts = (1..).map_while(|len| self.0.slice(len).ok()?.last().copied());
        starts.map_while(|start| Some(Text { start, name: self.0.name }.bytes().ok()?.to_vec())).collect()
    }

    /// For an array of `len` such arrays. If it is null, so is each.
    pub fn lists(self, len: usize) -> impl Iterator<Item = Strings> {
        let starts =
            self.0.slice(len).unwrap_or_default().iter().copied().chain(std::iter::repeat(std::ptr::null_mut()));
        // SAFETY: the promise made to `new` holds for what the array points to.
        starts.take(len).map(move |start| unsafe { Strings::new(start.cast(), self.0.name) })
    }

    pub fn to_vec(self, len: usize) -> Result<Vec<Vec<u8>>> {
        self.0.slice(len)?.iter().map(|&start| Ok(Text { start, name: self.0.name }.bytes()?.to_vec())).collect()
    }
}
