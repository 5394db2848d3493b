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
    /// Receives the next message from a rank.
    Recv {
        /// The sending rank.
        from: u32,
        /// Where the data goes.
        into: Span,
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
}
