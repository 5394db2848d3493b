//! Packing and unpacking: the loops that move bytes between a layout and a packed buffer.
//!
//! Throughout, `at` points into the user's memory and `packed` into the packed buffer, and the constant `PACK` says
//! which way the bytes go. No loop reads or writes a byte of the user's memory that the layout does not name, and
//! none touches the packed buffer outside the range that it was asked for. Each `unsafe fn` here needs exactly those
//! bytes to be valid, and the two sides not to overlap.

mod block;
mod bytes;
mod loops;
#[cfg(not(target_arch = "x86_64"))]
mod other;
mod portable;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::{ControlFlow, Range};
use std::sync::OnceLock;

use crate::Datatype;
use crate::layout::{Repeat, Sequence, Visitor};
pub use bytes::copy_bytes;
#[cfg(not(target_arch = "x86_64"))]
use other::{Cpu, VectorPlan};
#[cfg(target_arch = "x86_64")]
use x86::{Cpu, VectorPlan};

/// The tables of a loop's vector code, made when it is first used for enough bodies to be worth their cost.
#[derive(Default)]
pub(crate) struct Strategy(OnceLock<Option<Box<VectorPlan>>>);

/// Fewer bodies than this are moved without vector tables.
const FEW_BODIES: usize = 16;

impl Datatype {
    /// Copies `len` bytes, from `offset` on, of the packed stream of the array of elements at `base` to `out`.
    ///
    /// It keeps no state, so a message can be cut at any bytes, and its pieces packed in any order.
    ///
    /// # Safety
    /// Those bytes of the type map must be readable, and `out` writable for `len` bytes that are not among them.
    /// `base` may be null if the displacements are addresses.
    pub unsafe fn pack(&self, base: *const u8, offset: usize, out: *mut u8, len: usize) {
        let _ = self.walk(offset, len, &mut Copier::<true> { base: base.cast_mut(), packed: out, cpu: Cpu::detect() });
    }

    /// The reverse of [`pack`](Self::pack). It writes no byte outside the type map, not even with its old value.
    /// A byte that the type map names twice gets either value.
    ///
    /// # Safety
    /// Those bytes of the type map must be writable, and `input` readable for `len` bytes that are not among them.
    pub unsafe fn unpack(&self, base: *mut u8, offset: usize, input: *const u8, len: usize) {
        let _ = self.walk(offset, len, &mut Copier::<false> { base, packed: input.cast_mut(), cpu: Cpu::detect() });
    }
}

/// Moves the bytes of a walk. Its creator must ensure that they are valid on both sides.
struct Copier<const PACK: bool> {
    base: *mut u8,
    packed: *mut u8,
    cpu: Cpu,
}

impl<const PACK: bool> Copier<PACK> {
    /// The next `len` packed bytes.
    #[inline]
    fn take(&mut self, len: usize) -> *mut u8 {
        let taken = self.packed;
        self.packed = taken.wrapping_add(len);
        taken
    }

    /// Moves bodies by the loop's vector plan, if it has one, and returns those that are left.
    fn bodies_by_plan(&mut self, repeat: &Repeat, at: isize, which: Range<usize>) -> Range<usize> {
        let Some(plan) = self.plan(repeat, which.len()) else { return which };
        let start = self.base.wrapping_offset(at);
        let first = which.start + plan.unaligned_prefix(repeat, start, &which);
        self.bodies_by_loop(repeat, at, which.start..first);
        // SAFETY: the promise of the mover's maker, and the plan was made for this loop and this processor.
        let moved = unsafe { plan.run::<PACK>(repeat, start, first..which.end, self.packed) };
        self.take(moved * repeat.body.size);
        first + moved..which.end
    }

    fn plan<'a>(&self, repeat: &'a Repeat, bodies: usize) -> Option<&'a VectorPlan> {
        if bodies < FEW_BODIES {
            return None;
        }
        let plan = repeat.strategy.0.get_or_init(|| VectorPlan::new(repeat, self.cpu).map(Box::new));
        plan.as_deref().filter(|plan| plan.suits::<PACK>(bodies))
    }
}

impl<const PACK: bool> Visitor for Copier<PACK> {
    #[inline]
    fn run(&mut self, at: isize, len: usize) -> ControlFlow<()> {
        // SAFETY: the promise of the mover's maker.
        unsafe { block::any::<PACK>(self.base.wrapping_offset(at), self.take(len), len) };
        ControlFlow::Continue(())
    }

    fn bodies(&mut self, repeat: &Repeat, at: isize, which: Range<usize>) -> ControlFlow<()> {
        let left = self.bodies_by_plan(repeat, at, which);
        self.bodies_by_loop(repeat, at, left);
        ControlFlow::Continue(())
    }

    fn runs(&mut self, sequence: &Sequence, at: isize, which: Range<usize>) -> ControlFlow<()> {
        let packed = self.take(sequence.starts[which.end] - sequence.starts[which.start]);
        let runs = loops::Runs { at: self.base.wrapping_offset(at), sequence, which, packed };
        // SAFETY: the promise of the mover's maker.
        unsafe { self.cpu.move_runs::<PACK>(runs) };
        ControlFlow::Continue(())
    }
}
