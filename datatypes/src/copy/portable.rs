//! Chooses among the loops that need no vector tables. They serve every processor and every layout.

use std::ops::Range;

use super::Copier;
use super::block::{self, Block, Ends, Exactly, LINE, Pair};
use super::loops::{Bodies, Loop, Plane, Runs, Step, Strided};
use crate::layout::{Form, Origins, Repeat};

/// A body with at most this many runs is moved run by run across a tile of bodies, so that each loop knows its length.
const FEW_RUNS: usize = 16;
/// The bodies in such a tile: their lines stay in the first-level cache from one run to the next.
const TILE: usize = 64;
/// An inner loop this long is worth setting up on its own.
const LONG_ROW: usize = 32;

impl<const PACK: bool> Copier<PACK> {
    pub(super) fn bodies_by_loop(&mut self, repeat: &Repeat, at: isize, which: Range<usize>) {
        if which.is_empty() {
            return;
        }
        let (origins, size, base) = (&repeat.origins, repeat.body.size, self.base.wrapping_offset(at));
        let bodies = Bodies { at: base, origins, which: which.clone(), packed: self.packed, size };
        // SAFETY: the promise of the mover's maker.
        let moved = unsafe {
            if repeat.body.is_run() {
                self.cpu.move_blocks::<PACK>(bodies);
                true
            } else {
                plane::<PACK>(repeat, &bodies) || records::<PACK>(repeat, bodies)
            }
        };
        if moved {
            self.take(which.len() * size);
        } else {
            let _ = repeat.walk_each(at, which, self);
        }
    }
}

/// Moves a strided loop of strided loops of short runs, if it is one whose rows are short or that transposes.
unsafe fn plane<const PACK: bool>(repeat: &Repeat, bodies: &Bodies) -> bool {
    let (Some(Strided { at, packed, step: outer }), Form::Repeat(row)) = (bodies.strided(), &repeat.body.form) else {
        return false;
    };
    let (&Origins::Strided { count, stride: inner_stride }, true) = (&row.origins, row.body.is_run()) else {
        return false;
    };
    let (len, stride) = (row.body.size, outer.stride);
    let inner = Step { count, stride: inner_stride, size: len };
    let transposes = stride.unsigned_abs() <= LINE / 2 && inner_stride.unsigned_abs() >= LINE && outer.count > 1;
    // Loads from a column that stays in the first-level cache gain nothing.
    let cached = PACK && count <= 512 && inner_stride % (2 * LINE as isize) != 0;
    if transposes && count > FEW_RUNS && !cached {
        // Neighbouring columns share cache lines, so a few are taken across, row by row. More than 8 packed rows at
        // once would overflow one cache set.
        for first in (0..outer.count).step_by(8) {
            let across = Step { count: (outer.count - first).min(8), ..outer };
            let (at, packed) = (at.wrapping_offset(stride * first as isize), packed.wrapping_add(first * outer.size));
            // SAFETY: the caller's promise; these are the same places in another order.
            unsafe { each::<PACK>(len, Plane { at, packed, outer: inner, inner: across }) };
        }
    } else if count < LONG_ROW && len <= LINE {
        // SAFETY: the caller's promise.
        unsafe { each::<PACK>(len, Plane { at, packed, outer, inner }) };
    } else {
        return false;
    }
    true
}

/// Moves bodies that have few runs, such as structs. Declines any others.
unsafe fn records<const PACK: bool>(repeat: &Repeat, bodies: Bodies) -> bool {
    if repeat.body.runs > FEW_RUNS || repeat.body.size > FEW_RUNS * LINE || bodies.which.len() < 4 {
        return false;
    }
    let (mut runs, mut count) = ([(0, 0); FEW_RUNS], 0);
    repeat.body.each_run(0, |offset, len| (runs[count], count) = ((offset, len), count + 1));
    if let [(_, first @ 4..=32), (offset, second @ 4..=32)] = runs[..count]
        && let Some(bodies) = bodies.strided()
    {
        let is_usual = |len| matches!(len, 4 | 8 | 12 | 16 | 24);
        // SAFETY: the caller's promise, and each kind of block gets a length that it can move.
        unsafe {
            match first {
                4 if is_usual(second) => common_pair::<PACK, 4>(bodies, offset),
                8 if is_usual(second) => common_pair::<PACK, 8>(bodies, offset),
                12 if is_usual(second) => common_pair::<PACK, 12>(bodies, offset),
                16 if is_usual(second) => common_pair::<PACK, 16>(bodies, offset),
                24 if is_usual(second) => common_pair::<PACK, 24>(bodies, offset),
                ..=8 => pair::<PACK>(bodies, Ends::<4>(first), offset, second),
                9..=16 => pair::<PACK>(bodies, Ends::<8>(first), offset, second),
                _ => pair::<PACK>(bodies, Ends::<16>(first), offset, second),
            }
        }
        return true;
    }
    for first in bodies.which.clone().step_by(TILE) {
        let mut packed = bodies.packed.wrapping_add((first - bodies.which.start) * bodies.size);
        for &(offset, len) in &runs[..count] {
            let (at, which) = (bodies.at.wrapping_offset(offset), first..bodies.which.end.min(first + TILE));
            // SAFETY: the caller's promise; these are the same places in another order.
            unsafe { each::<PACK>(len, Bodies { at, which, packed, ..bodies }) };
            packed = packed.wrapping_add(len);
        }
    }
    true
}

/// Moves bodies of two runs that are each 1 to 3 floats or doubles, or 4 floats, with the fewest stores.
#[inline(never)]
unsafe fn common_pair<const PACK: bool, const FIRST: usize>(bodies: Strided, offset: isize) {
    let (first, start) = (Exactly::<FIRST>, FIRST);
    // SAFETY: the caller's promise.
    unsafe {
        match bodies.step.size - FIRST {
            4 => bodies.run::<PACK>(Pair { first, second: Exactly::<4>, offset, start }),
            8 => bodies.run::<PACK>(Pair { first, second: Exactly::<8>, offset, start }),
            12 => bodies.run::<PACK>(Pair { first, second: Exactly::<12>, offset, start }),
            16 => bodies.run::<PACK>(Pair { first, second: Exactly::<16>, offset, start }),
            _ => bodies.run::<PACK>(Pair { first, second: Exactly::<24>, offset, start }),
        }
    }
}

/// Moves bodies of two runs, the second of `len` bytes, from 4 to 32, at `offset`.
unsafe fn pair<const PACK: bool>(bodies: Strided, first: impl Block, offset: isize, len: usize) {
    let start = bodies.step.size - len;
    // SAFETY: the caller's promise, and each kind of block gets a length that it can move.
    unsafe {
        match len {
            ..=8 => bodies.run::<PACK>(Pair { first, second: Ends::<4>(len), offset, start }),
            9..=16 => bodies.run::<PACK>(Pair { first, second: Ends::<8>(len), offset, start }),
            _ => bodies.run::<PACK>(Pair { first, second: Ends::<16>(len), offset, start }),
        }
    }
}

/// Not inlined: no caller has constants that would make its own copy of the loops faster.
#[inline(never)]
unsafe fn each<const PACK: bool>(len: usize, places: impl Loop) {
    // SAFETY: the caller's promise.
    unsafe { block::each::<PACK>(len, places) }
}

/// Moves bodies that are one run each.
pub unsafe fn move_blocks<const PACK: bool>(bodies: Bodies) {
    // SAFETY: the caller's promise.
    unsafe { block::each::<PACK>(bodies.size, bodies) }
}

pub unsafe fn move_runs<const PACK: bool>(runs: Runs) {
    // SAFETY: the caller's promise.
    runs.each(|at, packed, len| unsafe { block::any::<PACK>(at, packed, len) });
}
