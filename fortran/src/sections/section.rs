//! The memory of an array that is not contiguous.

use smallvec::SmallVec;

/// `count` equal blocks, `stride` bytes apart.
#[derive(Clone, Copy, PartialEq)]
pub struct Level {
    pub count: usize,
    pub stride: isize,
}

/// Runs of contiguous bytes, in array element order.
pub struct Section {
    pub base: *mut u8,
    pub run: usize,
    /// From the innermost.
    pub levels: SmallVec<[Level; 3]>,
}

impl Section {
    pub fn bytes(&self) -> usize {
        self.levels.iter().fold(self.run, |bytes, level| bytes * level.count)
    }

    /// Copies the elements to `packed`, or from it.
    ///
    /// # Safety
    /// The array is still alive, and `packed` has room for [`Self::bytes`].
    pub unsafe fn copy(&self, packed: *mut u8, direction: Direction) {
        // A run of known size is copied by one move, not by a call.
        let walk = match self.run {
            4 => walk::<4>,
            8 => walk::<8>,
            16 => walk::<16>,
            _ => walk::<0>,
        };
        // SAFETY: the caller's promise.
        unsafe { walk(self.base, &self.levels, self.run, packed, direction) };
    }
}

#[derive(Clone, Copy)]
pub enum Direction {
    Pack,
    Unpack,
}

/// Returns where the packed bytes end. `RUN` is `run`, or 0 for any length.
unsafe fn walk<const RUN: usize>(
    start: *mut u8,
    levels: &[Level],
    run: usize,
    mut packed: *mut u8,
    direction: Direction,
) -> *mut u8 {
    let Some((outer, inner)) = levels.split_last() else { return packed };
    let run = if RUN == 0 { run } else { RUN };
    let blocks = (0..outer.count as isize).map(|index| start.wrapping_offset(index * outer.stride));
    if !inner.is_empty() {
        // SAFETY: each block is a part of what the caller promised.
        return blocks.fold(packed, |packed, block| unsafe { walk::<RUN>(block, inner, run, packed, direction) });
    }
    for block in blocks {
        // SAFETY: likewise.
        unsafe {
            match direction {
                Direction::Pack => packed.copy_from_nonoverlapping(block, run),
                Direction::Unpack => packed.copy_to_nonoverlapping(block, run),
            }
        }
        packed = packed.wrapping_add(run);
    }
    packed
}
