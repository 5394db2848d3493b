//! What a plan is made of.

use std::ops::Range;

use crate::Algorithm;

/// One of the four buffers that a plan names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// The caller's input. Never written.
    Input,
    /// The caller's output.
    Output,
    /// [`Plan::scratch`] elements of working memory.
    Scratch,
    /// [`Plan::wide`] f32 accumulators, used only when [`Shape::widens`](crate::Shape::widens).
    Wide,
}

/// A run of elements in one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    /// The buffer.
    pub place: Place,
    /// The index of the first element.
    pub start: usize,
    /// The number of elements. Only a message can be empty.
    pub len: usize,
}

impl Span {
    pub(crate) fn end(self) -> usize {
        self.start + self.len
    }

    pub(crate) fn is_wide(self) -> bool {
        self.place == Place::Wide
    }

    pub(crate) fn part(self, range: Range<usize>) -> Span {
        Span { start: self.start + range.start, len: range.len(), ..self }
    }

    pub(crate) fn shifted(self, by: usize) -> Span {
        Span { start: self.start + by, ..self }
    }

    /// One of `shards` parts whose lengths differ by at most one.
    pub(crate) fn shard(self, index: usize, shards: usize) -> Span {
        let start = |index: usize| index * (self.len / shards) + index.min(self.len % shards);
        self.part(start(index)..start(index + 1))
    }
}

/// The most bytes that a slot holds.
pub const LONGEST_POST: usize = 4 << 10;

/// One of the two slots that a rank has for each call, in memory that all ranks of its host read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// For operands and partial results.
    Up,
    /// For the result.
    Down,
}

/// Where a receive finds its data, if that is no message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fetch {
    /// The sender's slot.
    pub slot: Slot,
    /// The index there of the first element.
    pub start: usize,
}

/// What a step does. All spans of one action have the same length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Sends a message. It need not complete before it is received.
    Send {
        /// The receiving rank.
        to: u32,
        /// The data.
        from: Span,
    },
    /// Fills one of this rank's slots. It never waits, and stands for the sends to all ranks that fetch from it.
    Post {
        /// Which one.
        slot: Slot,
        /// The data.
        from: Span,
    },
    /// Receives the next message from a rank.
    Recv {
        /// The sending rank.
        from: u32,
        /// Where the data goes.
        into: Span,
        /// Set if it is read from a slot. No later step starts until that has been filled.
        fetch: Option<Fetch>,
    },
    /// Receives the next message from a rank and reduces it as it arrives.
    RecvReduce {
        /// The sending rank.
        from: u32,
        /// The other operand.
        with: Span,
        /// The result: either `with` itself or apart from it.
        into: Span,
        /// Whether the message was sent from [`Place::Wide`].
        incoming_wide: bool,
        /// Whether the message is the left operand.
        incoming_left: bool,
        /// As for [`Action::Recv`].
        fetch: Option<Fetch>,
    },
    /// Reduces two local spans.
    Reduce {
        /// The left operand.
        left: Span,
        /// The right operand.
        right: Span,
        /// The result: either an operand itself or apart from it.
        into: Span,
    },
    /// Copies like `memmove`, converting if just one side is [`Place::Wide`].
    Copy {
        /// The data.
        from: Span,
        /// Where it goes.
        into: Span,
    },
    /// Divides by the number of ranks.
    Average {
        /// The sums.
        span: Span,
    },
}

/// An action and what it waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// What to do.
    pub action: Action,
    /// The step starts once all steps with a lower index than this are complete. It never falls along a plan.
    pub after: u32,
}

/// One rank's part in a collective.
///
/// Steps start in order. The k-th send from one rank to another meets the k-th receive there from that rank, with
/// the same length. No rank sends to itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The steps.
    pub steps: Vec<Step>,
    /// The length of [`Place::Scratch`], in elements.
    pub scratch: usize,
    /// The length of [`Place::Wide`], in f32s.
    pub wide: usize,
    /// The family that made this plan.
    pub algorithm: Algorithm,
    /// The same call, with the same bits in its result, for a host whose ranks all use their slots. All ranks have such
    /// a plan or none, and it ends on no rank before all have begun it.
    pub through_slots: Option<Box<Plan>>,
}
