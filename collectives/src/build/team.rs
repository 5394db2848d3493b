//! The arguments of an algorithm: who takes part, and on what data.

use crate::Span;

/// The ranks that run an algorithm together. They are *members* 0 to `size - 1`.
#[derive(Clone, Copy)]
pub(crate) struct Team<'a> {
    /// `None` where each member is the rank of the same number.
    ranks: Option<&'a [u32]>,
    pub size: usize,
    pub me: usize,
}

impl<'a> Team<'a> {
    pub fn all(size: usize, rank: u32) -> Self {
        Team { ranks: None, size, me: rank as usize }
    }

    pub fn of(ranks: &'a [u32], me: usize) -> Self {
        Team { ranks: Some(ranks), size: ranks.len(), me }
    }

    pub fn rank(self, member: usize) -> u32 {
        self.ranks.map_or(member as u32, |ranks| ranks[member])
    }

    /// The member `distance` places on round the ring.
    pub fn ahead(self, distance: usize) -> usize {
        (self.me + distance) % self.size
    }

    /// The member `distance` places back round the ring, for a distance up to the size.
    pub fn behind(self, distance: usize) -> usize {
        self.ahead(self.size - distance)
    }

    /// 1, 2, 4, … below the size.
    pub fn doubling_distances(self) -> impl Iterator<Item = usize> {
        (0..usize::BITS).map(|bit| 1 << bit).take_while(move |&distance| distance < self.size)
    }

    /// The other members, starting with the next, so that not all ranks serve the same one first.
    pub fn others(self) -> impl DoubleEndedIterator<Item = usize> {
        (1..self.size).map(move |distance| self.ahead(distance))
    }
}

/// The span of each member's block.
pub(crate) type Blocks<'a> = &'a dyn Fn(usize) -> Span;

/// Where a reduction ends.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    pub span: Span,
    /// Whether it then holds all ranks' contributions, so that it is averaged and rounded.
    pub last: bool,
}

/// One chunk of a collective. Where a buffer has a block per member, its span is the chunk's part of block 0.
#[derive(Clone, Copy)]
pub(crate) struct Task {
    pub source: Span,
    pub target: Span,
    /// The distance from one block to the next.
    pub stride: usize,
    pub root: usize,
    /// See [`Goal::last`].
    pub last: bool,
}

impl Task {
    pub fn goal(self) -> Goal {
        Goal { span: self.target, last: self.last }
    }

    pub fn source_block(self, member: usize) -> Span {
        self.source.shifted(member * self.stride)
    }

    pub fn target_block(self, member: usize) -> Span {
        self.target.shifted(member * self.stride)
    }
}
