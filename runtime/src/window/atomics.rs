//! Atomic operations on one number.

use super::Window;
use super::place::offset_of;
use crate::{Basic, Op, Receivable, Result};
use ringmesh_engine::Call;
use ringmesh_engine::region::{readable, writable};
use ringmesh_engine::window::{Completion, Effect, Target};

const fn number<T: Receivable>() -> Basic {
    match T::BASIC {
        Some(basic) if basic.size() == size_of::<T>() => basic,
        _ => panic!("this atomic operation needs elements that are numbers; a ReservationWindow can update others"),
    }
}

/// These compile only if `T` is a number. All are atomic against each other and against
/// [`accumulate`](Self::accumulate), whichever ranks call them, and have taken effect when they return.
impl<T: Receivable> Window<T> {
    /// Reads an element.
    ///
    /// MPI: `MPI_Fetch_and_op` with `MPI_NO_OP`.
    #[track_caller]
    #[inline]
    pub fn load(&self, rank: usize, index: usize) -> Result<T> {
        self.fetch(Call::here("load"), T::zeroed(), rank, index, Effect::Read)
    }

    /// Stores `value` in an element, and returns what it was.
    ///
    /// MPI: `MPI_Fetch_and_op` with `MPI_REPLACE`.
    #[track_caller]
    #[inline]
    pub fn swap(&self, value: T, rank: usize, index: usize) -> Result<T> {
        self.fetch(Call::here("swap"), value, rank, index, Effect::Replace)
    }

    /// Combines an element with `value`, and returns what it was. `op` cannot be [`Op::Average`].
    ///
    /// MPI: `MPI_Fetch_and_op`.
    #[track_caller]
    #[inline]
    pub fn fetch_and_op(&self, value: T, rank: usize, index: usize, op: Op) -> Result<T> {
        self.fetch(Call::here("fetch_and_op"), value, rank, index, Effect::Combine(op.builtin()))
    }

    /// Stores `new` in an element if it has the bits of `expected`. Either way, returns what it was.
    ///
    /// MPI: `MPI_Compare_and_swap`.
    #[track_caller]
    #[inline]
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, index: usize) -> Result<T> {
        let (call, mut old) = (Call::here("compare_and_swap"), T::zeroed());
        let target = self.one_number(call, rank, index)?;
        // SAFETY: the call blocks until it has let go of the buffers.
        let buffers = unsafe { [readable(&new)?, readable(&expected)?, writable(&mut old)?] };
        self.engine().compare_swap(call, const { number::<T>() }, buffers.each_ref(), target, Completion::Blocking)?;
        Ok(old)
    }

    #[inline(always)]
    fn fetch(&self, call: Call, value: T, rank: usize, index: usize, effect: Effect) -> Result<T> {
        let (target, mut old) = (self.one_number(call, rank, index)?, T::zeroed());
        // SAFETY: the call blocks until it has let go of the buffers.
        let (operand, result) = unsafe { (readable(&value)?, writable(&mut old)?) };
        let rule = (const { number::<T>() }.into(), effect);
        self.engine().accumulate(call, rule, &operand, Some(&result), target, Completion::Blocking)?;
        Ok(old)
    }

    #[inline(always)]
    fn one_number(&self, call: Call, rank: usize, index: usize) -> Result<Target<'static>> {
        Ok(Target::bytes(self.rank(call, rank)?, offset_of::<T>(index), const { number::<T>() }.size()))
    }
}
