//! The memory side of an access.

use ringmesh_engine::Buffer;

use crate::Result;

/// Which way the bytes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the file to memory.
    Read,
    /// From memory to the file.
    Write,
}

/// What an access reads into or writes from.
pub enum Data {
    /// The file holds the bytes as they are in memory.
    Native(Buffer),
    /// The file holds them in another representation.
    Converted(Box<dyn Conversion>),
}

/// Translates the entries of one buffer, in order and some at a time, to or from the file's representation.
pub trait Conversion: Send {
    /// The bytes that all entries take in the file.
    fn file_len(&self) -> usize;

    /// The packed bytes in memory of the entries that have been converted.
    fn memory_done(&self) -> usize;

    /// Converts as many of the next entries as fit whole into `file`, and returns the bytes that they take.
    fn encode(&mut self, file: &mut [u8]) -> Result<usize>;

    /// Converts the whole entries in `file`, and returns the bytes that they took.
    fn decode(&mut self, file: &mut [u8]) -> Result<usize>;
}

impl Data {
    pub(crate) fn file_len(&self) -> usize {
        match self {
            Data::Native(buffer) => buffer.len(),
            Data::Converted(conversion) => conversion.file_len(),
        }
    }
}
