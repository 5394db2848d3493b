//! Strings. Fortran pads them with blanks, and passes their lengths after the last argument.

use std::cell::Cell;

use crate::Integer;

/// What the program wrote, without its padding.
fn trimmed(text: &[Cell<u8>]) -> Vec<u8> {
    let len = text.iter().rposition(|letter| letter.get() != b' ').map_or(0, |last| last + 1);
    text[..len].iter().map(Cell::get).collect()
}

/// A C string in which leading blanks count, such as the name of an object.
pub fn label(text: &[Cell<u8>]) -> Vec<u8> {
    let mut bytes = trimmed(text);
    bytes.push(0);
    bytes
}

/// A C string with no blank at either end.
pub fn word(text: &[Cell<u8>]) -> Vec<u8> {
    label(&text[text.iter().take_while(|letter| letter.get() == b' ').count()..])
}

/// Receives a string. The variable stays as it is if the function writes none.
pub struct Output<'a> {
    variable: &'a [Cell<u8>],
    /// It holds no terminator until the function writes one.
    room: Vec<u8>,
}

impl<'a> Output<'a> {
    /// `MPI_MAX_LIBRARY_VERSION_STRING`. No function gives a longer one, whatever the length of the variable.
    const ROOM: usize = 8192;

    pub fn new(variable: &'a [Cell<u8>]) -> Self {
        Output { variable, room: vec![b' '; Self::ROOM] }
    }

    pub fn as_ptr(&mut self) -> *mut u8 {
        self.room.as_mut_ptr()
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        if let Some(len) = self.room.iter().position(|&letter| letter == 0) {
            let padded = self.room[..len].iter().chain(std::iter::repeat(&b' '));
            self.variable.iter().zip(padded).for_each(|(cell, &letter)| cell.set(letter));
        }
    }
}

/// The size of a buffer going in, and of the string coming out. C counts a terminator in both, and takes zero for a
/// question about the length.
pub struct Length<'a>(&'a Integer, i32);

impl<'a> Length<'a> {
    pub fn new(variable: &'a Integer) -> Self {
        Length(variable, variable.get().saturating_add((variable.get() > 0).into()))
    }

    pub fn as_ptr(&mut self) -> *mut i32 {
        &mut self.1
    }
}

impl Drop for Length<'_> {
    fn drop(&mut self) {
        self.0.set(self.1 - i32::from(self.1 > 0));
    }
}
