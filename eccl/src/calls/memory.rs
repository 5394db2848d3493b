//! Checks the buffers that C passes.

use std::ops::Range;

use ringmesh_datatypes::Basic;
use ringmesh_engine::{Buffer, Error, Result};

use crate::error::invalid;
use crate::host_memory;

/// A buffer argument. Only C makes one, and so promises that it is valid until the call's work has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Address(*const u8);

/// Elements in a row that are not at null and do not leave the address space.
#[derive(Clone, Copy)]
pub struct Elements {
    start: Address,
    count: usize,
    basic: Basic,
}

impl Address {
    /// `blocks` times `count` elements. `name` is the argument's.
    #[inline(always)]
    pub fn blocks(self, name: &str, blocks: u32, count: usize, basic: Basic) -> Result<Elements> {
        let total = count.checked_mul(blocks as usize).ok_or_else(|| too_long(name, count, basic))?;
        self.at(name, 0, total, basic)
    }

    /// `count` elements, after `skip` others.
    #[inline(always)]
    pub fn at(self, name: &str, skip: usize, count: usize, basic: Basic) -> Result<Elements> {
        if count != 0 && self.0.is_null() {
            return Err(null(name, count));
        }
        let bytes = skip.checked_add(count).and_then(|end| end.checked_mul(basic.size()));
        let end = bytes.and_then(|bytes| self.0.addr().checked_add_signed(bytes.try_into().ok()?));
        if count != 0 && end.is_none() {
            return Err(too_long(name, skip.saturating_add(count), basic));
        }
        let start = self.0.wrapping_add(skip.wrapping_mul(basic.size()));
        if count != 0 {
            host_memory::check(name, start)?;
        }
        Ok(Elements { start: Self(start), count, basic })
    }
}

impl Elements {
    #[inline(always)]
    pub fn buffer(self) -> Buffer {
        // SAFETY: C's promise for an `Address`.
        unsafe { Buffer::of(self.start.0, self.count, self.basic) }
    }

    #[inline(always)]
    pub fn bytes(self) -> Range<usize> {
        self.start.0.addr()..self.start.0.addr() + self.count * self.basic.size()
    }

    /// Block `index` of `blocks` equal ones.
    pub fn block(self, index: u32, blocks: u32) -> Self {
        let count = self.count / blocks as usize;
        Self { start: Address(self.start.0.wrapping_add(index as usize * count * self.basic.size())), count, ..self }
    }

    /// A copy of its bytes as they are now.
    pub fn read(self) -> Vec<u8> {
        // SAFETY: C's promise for an `Address`.
        unsafe { std::slice::from_raw_parts(self.start.0, self.bytes().len()) }.to_vec()
    }

    /// Its buffer, or `None` if it is in place: block `index` of `whole`. Any other overlap is an error.
    #[inline(always)]
    pub fn unless_block(self, index: u32, whole: Elements) -> Result<Option<Buffer>> {
        let (part, whole) = (self.bytes(), whole.bytes());
        if part.start == whole.start + index as usize * part.len() {
            Ok(None)
        } else if part.start < whole.end && whole.start < part.end {
            Err(overlap())
        } else {
            Ok(Some(self.buffer()))
        }
    }
}

#[cold]
fn null(name: &str, count: usize) -> Error {
    invalid(format!("{name} is null, but must hold {count} elements"))
}

#[cold]
fn too_long(name: &str, count: usize, basic: Basic) -> Error {
    invalid(format!("the count is too large: with {count} elements of {}, {name} cannot fit in memory", basic.name()))
}

#[cold]
pub fn overlap() -> Error {
    invalid("the buffers overlap, but not in the way that means in place".into())
}
