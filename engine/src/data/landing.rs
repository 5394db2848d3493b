//! Where arriving payload goes: straight from the transport into its destination, reduced on the way if need be.

use std::mem::MaybeUninit;

use ringmesh_datatypes::copy_crawls;
use ringmesh_transport::Sink;

use super::caches::has_slow_shared_cache;
use super::{Reducer, View, WIDE};

/// How arriving elements are combined with local ones.
pub(crate) struct Fold<'a> {
    pub reducer: &'a Reducer,
    pub with: View<'a>,
    /// Which of the destination, `with` and the arriving elements are accumulators.
    pub wide: [bool; 3],
    pub incoming_left: bool,
}

impl Fold<'_> {
    /// Reduces whole elements that start `offset` bytes into the message.
    #[inline(always)]
    pub fn apply(&self, into: View, offset: usize, incoming: &[u8]) {
        let narrow = self.reducer.element_size();
        let size = |index: usize| if self.wide[index] { WIDE } else { narrow };
        let sizes = [size(0), size(1), size(2)];
        let (first, count) = (divide(offset, sizes[2]), divide(incoming.len(), sizes[2]));
        let into = into.slice(first * sizes[0], count * sizes[0]);
        let with = self.with.slice(first * sizes[1], count * sizes[1]);
        let (operands, wide) = match self.incoming_left {
            true => ([into, View::of(incoming), with], [self.wide[0], self.wide[2], self.wide[1]]),
            false => ([into, with, View::of(incoming)], self.wide),
        };
        self.reducer.combine(operands, count, wide);
    }

    #[inline]
    fn incoming_size(&self) -> usize {
        if self.wide[2] { WIDE } else { self.reducer.element_size() }
    }
}

/// Spares the division for the usual element sizes.
#[inline]
pub(crate) fn divide(bytes: usize, size: usize) -> usize {
    if size.is_power_of_two() { bytes >> size.trailing_zeros() } else { bytes / size }
}

/// The sink of one receive. What does not fit the destination is dropped.
pub(crate) struct Landing<'a> {
    pub into: View<'a>,
    pub fold: Option<Fold<'a>>,
    pub past_caches: bool,
    /// How much of the message has been put.
    pub received: &'a mut usize,
    /// An element that was cut in two. For a custom reduction, which must wait for a caller's thread, the whole message.
    pub held: &'a mut Vec<u8>,
}

impl Sink for Landing<'_> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        let mut offset = *self.received;
        *self.received += bytes.len();
        let Some(fold) = &self.fold else {
            if let Some(room) = self.into.len().checked_sub(offset) {
                let bytes = &bytes[..room.min(bytes.len())];
                if self.past_caches {
                    self.into.write_past_caches(offset, bytes)
                } else {
                    self.into.write(offset, bytes)
                }
            }
            return;
        };
        if matches!(fold.reducer, Reducer::Custom(_)) {
            return self.held.extend_from_slice(bytes);
        }
        let (size, mut bytes) = (fold.incoming_size(), bytes);
        if !self.held.is_empty() {
            let (rest, later) = bytes.split_at((size - self.held.len()).min(bytes.len()));
            self.held.extend_from_slice(rest);
            (offset, bytes) = (offset + rest.len(), later);
            if self.held.len() == size {
                fold.apply(self.into, offset - size, self.held);
                self.held.clear();
            }
        }
        let (whole, cut) = bytes.split_at(divide(bytes.len(), size) * size);
        fold.apply(self.into, offset, whole);
        if !cut.is_empty() {
            self.held.extend_from_slice(cut);
        }
    }

    fn room(&mut self, len: usize) -> Option<&mut [MaybeUninit<u8>]> {
        let room = self.into.len().saturating_sub(*self.received).min(len);
        if room == 0 || self.fold.is_some() { None } else { self.into.slice(*self.received, room).room() }
    }

    fn takes_loan(&self, address: usize) -> bool {
        match self.into.contiguous() {
            Some(into) if self.fold.is_none() => !copy_crawls(address, into.addr().wrapping_add(*self.received)),
            _ => has_slow_shared_cache() && !self.past_caches,
        }
    }

    fn filled(&mut self, len: usize) {
        *self.received += len;
    }
}

/// The sink of a message that comes in one piece. What does not fit is dropped.
pub(crate) struct Copying<'a>(pub View<'a>);

impl Sink for Copying<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.0.write(0, &bytes[..self.0.len().min(bytes.len())]);
    }
}

/// The same for one that is reduced, and is known to fit.
pub(crate) struct Folded<'a>(pub View<'a>, pub Fold<'a>);

impl Sink for Folded<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.1.apply(self.0, 0, bytes);
    }
}

/// The sink of payload that nobody wants any more.
pub(crate) struct Discard;

impl Sink for Discard {
    fn put(&mut self, _: &[u8]) {}
}
