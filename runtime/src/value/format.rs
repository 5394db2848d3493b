//! The encoding of values: a marker byte, then what it announces. Numbers are little-endian.
//!
//! It describes itself, as untagged enums, flattened fields and checks of types need, and a list of numbers is one run
//! of bytes that is copied whole. No format on offer does both.

use std::fmt;

pub const UNIT: u8 = 1;
pub const FALSE: u8 = 2;
pub const TRUE: u8 = 3;
pub const NONE: u8 = 4;
/// A value follows.
pub const SOME: u8 = 5;
/// Four bytes follow.
pub const CHAR: u8 = 6;
/// A length follows, in 7-bit digits from the lowest with the top bit set on all but the last, and so many bytes.
/// A unit variant is its name.
pub const STRING: u8 = 7;
/// As [`STRING`].
pub const BYTES: u8 = 8;
/// Values follow until [`END`].
pub const SEQUENCE: u8 = 9;
/// Keys and values follow until [`END`]. A struct maps its fields' names, and a variant its own name to its contents.
pub const MAP: u8 = 10;
pub const END: u8 = 11;
/// Plus the code of a basic type. The number follows.
pub const NUMBER: u8 = 0x20;
/// Plus the code of a basic type. The numbers follow as [`BYTES`] do.
pub const NUMBERS: u8 = 0x40;
/// The bits of a marker that hold the code.
pub const CODE: u8 = 0x1f;

/// Deeper values are refused, so that no message can overflow the stack.
const MAX_DEPTH: u32 = 256;

/// How deep within a value the encoder or the decoder is.
#[derive(Default)]
pub struct Depth(u32);

impl Depth {
    #[inline]
    pub fn enter(&mut self) -> Result<()> {
        self.0 += 1;
        if self.0 > MAX_DEPTH {
            Err(Error::new(format_args!("it is nested more than {MAX_DEPTH} deep")))
        } else {
            Ok(())
        }
    }

    #[inline]
    pub fn leave(&mut self) {
        self.0 -= 1;
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Why a value cannot be encoded or decoded.
#[derive(Debug)]
pub struct Error(Box<str>);

impl Error {
    #[cold]
    pub fn new(text: impl fmt::Display) -> Self {
        Self(text.to_string().into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl serde::ser::Error for Error {
    fn custom<T: fmt::Display>(text: T) -> Self {
        Self::new(text)
    }
}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(text: T) -> Self {
        Self::new(text)
    }
}
