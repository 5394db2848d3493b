//! The memory that its owner has attached to a dynamic window.

use std::collections::BTreeMap;
use std::ops::Range;

/// The end of each block, by its start. No two overlap.
#[derive(Default)]
pub struct Attached {
    blocks: BTreeMap<usize, usize>,
    /// The starts of blocks with no bytes, which may lie anywhere and be attached many times.
    empty: Vec<usize>,
    pub bytes: usize,
}

impl Attached {
    /// False if it overlaps a block.
    pub fn attach(&mut self, block: Range<usize>) -> bool {
        if block.is_empty() {
            self.empty.push(block.start);
        } else if self.blocks.range(..block.end).next_back().is_some_and(|(_, &end)| end > block.start) {
            return false;
        } else {
            self.bytes += block.len();
            self.blocks.insert(block.start, block.end);
        }
        true
    }

    /// False if no block starts there.
    pub fn detach(&mut self, start: usize) -> bool {
        match self.empty.iter().position(|&empty| empty == start) {
            Some(place) => _ = self.empty.swap_remove(place),
            None => match self.blocks.remove(&start) {
                Some(end) => self.bytes -= end - start,
                None => return false,
            },
        }
        true
    }

    /// Whether all these bytes are attached, in one block or in several that touch.
    pub fn covers(&self, mut range: Range<usize>) -> bool {
        while !range.is_empty() {
            match self.blocks.range(..=range.start).next_back() {
                Some((_, &end)) if end > range.start => range.start = end,
                _ => return false,
            }
        }
        true
    }
}
