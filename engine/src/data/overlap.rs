//! Whether a call would write memory that it also reads.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use rustc_hash::FxHasher;

use super::Buffer;

const REMEMBERED: usize = 32;

thread_local! {
    /// Hashes of sets of buffers that interleave and were found to share no byte. A halo exchange repeats a few such.
    static KNOWN_APART: [Cell<u64>; REMEMBERED] = const { [const { Cell::new(0) }; REMEMBERED] };
    static NEXT_PLACE: Cell<usize> = const { Cell::new(0) };
}

impl Buffer {
    /// Whether the two have a byte in common.
    #[inline(always)]
    pub fn overlaps(&self, other: &Buffer) -> bool {
        match (self.contiguous(), other.contiguous()) {
            (Some(one), Some(two)) => {
                intersect(&(one.addr()..one.addr() + self.len()), &(two.addr()..two.addr() + other.len()))
            }
            _ => overlap([self].into_iter(), [other].into_iter()),
        }
    }
}

#[inline(always)]
fn intersect(one: &Range<usize>, two: &Range<usize>) -> bool {
    one.start.max(two.start) < one.end.min(two.end)
}

/// Whether any of `reads` has a byte in common with any of `writes`.
#[inline(never)]
pub(crate) fn overlap<'a, I: Iterator<Item = &'a Buffer> + Clone>(reads: I, writes: I) -> bool {
    let hull = |buffers: I| {
        let spans = buffers.filter(|buffer| !buffer.is_empty()).map(Buffer::span);
        spans.reduce(|all, span| all.start.min(span.start)..all.end.max(span.end)).unwrap_or(0..0)
    };
    let read_hull = hull(reads.clone());
    if !intersect(&read_hull, &hull(writes.clone())) {
        return false;
    }
    let mut hasher = FxHasher::default();
    for side in [reads.clone(), writes.clone()] {
        for buffer in side.filter(|buffer| !buffer.is_empty()) {
            (buffer.span().start.wrapping_sub(read_hull.start), buffer.len(), buffer.layout_id()).hash(&mut hasher);
        }
        hasher.write_usize(usize::MAX);
    }
    let key = hasher.finish() | 1;
    if KNOWN_APART.with(|known| known.iter().any(|known| known.get() == key)) {
        return false;
    }
    let found = runs_overlap(reads, writes);
    if !found {
        let place = NEXT_PLACE.replace((NEXT_PLACE.get() + 1) % REMEMBERED);
        KNOWN_APART.with(|known| known[place].set(key));
    }
    found
}

#[cold]
fn runs_overlap<'a, I: Iterator<Item = &'a Buffer>>(reads: I, writes: I) -> bool {
    let mut written = Vec::new();
    writes.for_each(|buffer| buffer.for_each_run(|run| written.push(run)));
    written.sort_unstable_by_key(|run| run.start);
    // Each run then reaches as far as any before it.
    for index in 1..written.len() {
        written[index].end = written[index].end.max(written[index - 1].end);
    }
    let mut found = false;
    for buffer in reads {
        buffer.for_each_run(|run| {
            let before = written.partition_point(|other| other.start < run.end);
            found |= before > 0 && written[before - 1].end > run.start;
        });
    }
    found
}
