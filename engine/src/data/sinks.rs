//! Where arriving payload goes: straight from the link into its destination, reduced on the way if need be.

use std::mem::MaybeUninit;

use ringmesh_collectives::Kernel;
use ringmesh_transport::Sink;
use smallvec::SmallVec;

use super::{Buffer, View, WIDE, combine};

/// How arriving elements are combined with local ones.
#[derive(Clone, Copy)]
pub(crate) struct Fold {
    pub kernel: Kernel,
    /// Which of the destination, the local operand and the arriving elements are accumulators.
    pub wide: [bool; 3],
    pub incoming_left: bool,
}

impl Fold {
    #[inline(always)]
    fn size(&self, operand: usize) -> usize {
        if self.wide[operand] { WIDE } else { self.kernel.element_size() }
    }

    /// Reduces whole elements that start `offset` bytes into the message. Those beyond `into` are dropped.
    #[inline(always)]
    fn apply(&self, [into, with]: [View; 2], offset: usize, incoming: &[u8]) {
        let room = divide(into.len(), self.size(0));
        let first = divide(offset, self.size(2)).min(room);
        let count = divide(incoming.len(), self.size(2)).min(room - first);
        let into = into.slice(first * self.size(0), count * self.size(0));
        self.combine([into, with.slice(first * self.size(1), count * self.size(1))], incoming, count);
    }

    #[inline(always)]
    fn combine(&self, [into, with]: [View; 2], incoming: &[u8], count: usize) {
        let (operands, wide) = match self.incoming_left {
            true => ([into, View::of(incoming), with], [self.wide[0], self.wide[2], self.wide[1]]),
            false => ([into, with, View::of(incoming)], self.wide),
        };
        combine(self.kernel, operands, count, wide);
    }
}

/// Spares the division for the usual element sizes.
#[inline(always)]
pub(crate) fn divide(bytes: usize, size: usize) -> usize {
    if size.is_power_of_two() { bytes >> size.trailing_zeros() } else { bytes / size }
}

/// The reduction of a receive whose message may come in any number of pieces.
pub(crate) struct PendingFold {
    fold: Fold,
    with: Buffer,
    /// The start of an element that was cut in two.
    partial: SmallVec<[u8; 32]>,
}

impl PendingFold {
    /// It takes the memory of `spare`, if there is one.
    pub fn new(fold: Fold, with: Buffer, spare: Option<Box<Self>>) -> Box<Self> {
        let fresh = Self { fold, with, partial: SmallVec::new() };
        let Some(mut spare) = spare else { return Box::new(fresh) };
        *spare = fresh;
        spare
    }

    fn put(&mut self, into: &Buffer, mut offset: usize, mut bytes: &[u8]) {
        let (size, operands) = (self.fold.size(2), [into.view(), self.with.view()]);
        if !self.partial.is_empty() {
            let (rest, later) = bytes.split_at((size - self.partial.len()).min(bytes.len()));
            self.partial.extend_from_slice(rest);
            (offset, bytes) = (offset + rest.len(), later);
            if self.partial.len() == size {
                self.fold.apply(operands, offset - size, &self.partial);
                self.partial.clear();
            }
        }
        let (whole, cut) = bytes.split_at(divide(bytes.len(), size) * size);
        self.fold.apply(operands, offset, whole);
        if !cut.is_empty() {
            self.partial.extend_from_slice(cut);
        }
    }
}

/// The sink of a posted receive. What does not fit the destination is dropped.
pub(crate) struct ReceiveSink {
    pub into: Buffer,
    pub fold: Option<Box<PendingFold>>,
    /// How much of the message has been put.
    pub received: usize,
}

impl ReceiveSink {
    #[inline(always)]
    fn store(&mut self, bytes: &[u8], past_caches: bool) {
        let (into, offset) = (self.into.view(), self.received);
        self.received += bytes.len();
        if let Some(fold) = &mut self.fold {
            fold.put(&self.into, offset, bytes);
        } else if let Some(room) = into.len().checked_sub(offset) {
            let bytes = &bytes[..room.min(bytes.len())];
            if past_caches { into.write_past_caches(offset, bytes) } else { into.write(offset, bytes) }
        }
    }
}

impl Sink for ReceiveSink {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.store(bytes, false);
    }

    fn put_past_caches(&mut self, bytes: &[u8]) {
        self.store(bytes, true);
    }

    fn room(&mut self, len: usize) -> Option<&mut [MaybeUninit<u8>]> {
        let room = self.into.len().saturating_sub(self.received).min(len);
        if room == 0 || self.fold.is_some() { None } else { self.into.view().slice(self.received, room).room() }
    }

    fn filled(&mut self, len: usize) {
        self.received += len;
    }
}

/// The sink of a message that comes in one piece. What does not fit is dropped.
pub(crate) struct CopySink<'a>(pub View<'a>);

impl Sink for CopySink<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.0.write(0, &bytes[..self.0.len().min(bytes.len())]);
    }
}

/// The sink of one that fits exactly, and is reduced: the destination, the local operand, and how.
pub(crate) struct FoldSink<'a>(pub [View<'a>; 2], pub Fold);

impl Sink for FoldSink<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.1.combine(self.0, bytes, divide(bytes.len(), self.1.size(2)));
    }
}

/// The sink of payload that nobody wants any more.
pub(crate) struct Discard;

impl Sink for Discard {
    fn put(&mut self, _: &[u8]) {}
}
