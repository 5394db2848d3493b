//! Processors with no vector code of their own. NEON has no masked moves, so it could not shuffle a struct without
//! touching its gaps; the portable loops already move blocks through its registers.

use std::ops::Range;

use super::loops::{Bodies, Runs};
use super::portable;
use crate::layout::Repeat;

#[derive(Clone, Copy, Debug)]
pub struct Cpu;

impl Cpu {
    #[inline]
    pub fn detect() -> Cpu {
        Cpu
    }

    #[cfg(test)]
    pub fn all_usable() -> Vec<Cpu> {
        vec![Cpu]
    }

    pub unsafe fn move_blocks<const PACK: bool>(self, bodies: Bodies) {
        // SAFETY: the caller's promise.
        unsafe { portable::move_blocks::<PACK>(bodies) }
    }

    pub unsafe fn move_runs<const PACK: bool>(self, runs: Runs) {
        // SAFETY: the caller's promise.
        unsafe { portable::move_runs::<PACK>(runs) }
    }
}

/// These processors have no vector plans.
pub enum VectorPlan {}

impl VectorPlan {
    pub fn new(_: &Repeat, _: Cpu) -> Option<VectorPlan> {
        None
    }

    pub fn suits<const PACK: bool>(&self, _: usize) -> bool {
        match *self {}
    }

    pub fn unaligned_prefix(&self, _: &Repeat, _: *const u8, _: &Range<usize>) -> usize {
        match *self {}
    }

    pub unsafe fn run<const PACK: bool>(&self, _: &Repeat, _: *mut u8, _: Range<usize>, _: *mut u8) -> usize {
        match *self {}
    }
}
