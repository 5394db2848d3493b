//! A contiguous copy of an array section.

use super::section::{Direction, Section};

pub struct Staged {
    section: Section,
    /// Only its capacity is used. The element type aligns it for any Fortran type.
    room: Vec<u128>,
    written: bool,
}

// SAFETY: the program has lent the array to MPI, for whichever thread completes the operation.
unsafe impl Send for Staged {}

impl Staged {
    /// `None` if memory is short. `written` says whether the operation may change the buffer.
    ///
    /// # Safety
    /// The array is alive whenever `fill` or `deliver` is called.
    pub unsafe fn new(section: Section, written: bool) -> Option<Staged> {
        let mut room = Vec::new();
        room.try_reserve_exact(section.bytes().div_ceil(size_of::<u128>())).ok()?;
        Some(Staged { section, room, written })
    }

    pub fn address(&mut self) -> *mut u8 {
        self.room.as_mut_ptr().cast()
    }

    /// Also for a receive, which may leave some of the elements as they are.
    pub fn fill(&mut self) {
        let address = self.address();
        // SAFETY: the promise made to `new`.
        unsafe { self.section.copy(address, Direction::Pack) }
    }

    pub fn deliver(&mut self) {
        let address = self.address();
        if self.written {
            // SAFETY: the promise made to `new`.
            unsafe { self.section.copy(address, Direction::Unpack) }
        }
    }
}
