//! Applies a reduction to buffers of any layout.

use std::sync::Arc;

use ringmesh_collectives::Kernel;
use ringmesh_datatypes::Basic;

use super::{Buffer, View};

/// The size of the accumulator of a 16-bit float.
pub(crate) const WIDE: usize = 4;
/// The step in which scattered operands are packed, reduced and unpacked.
const STEP: usize = 8 << 10;

/// A reduction that the user wrote. It runs only on threads that have called into the engine, outside its lock.
pub trait CustomOp: Send + Sync {
    /// The packed size of one element.
    fn element_size(&self) -> usize;
    /// Whether operands may be swapped.
    fn commutative(&self) -> bool;
    /// Computes `right = left (op) right` on whole packed elements.
    fn apply(&self, left: &[u8], right: &mut [u8]);
}

/// How elements are combined.
#[derive(Clone)]
pub enum Reducer {
    /// One of the vectorised loops.
    Builtin(Kernel),
    /// The user's own function.
    Custom(Arc<dyn CustomOp>),
}

impl Reducer {
    /// The packed size of one element, at least 1.
    #[inline]
    pub fn element_size(&self) -> usize {
        match self {
            Self::Builtin(kernel) => kernel.element_size(),
            Self::Custom(op) => op.element_size().max(1),
        }
    }

    /// Computes `into = left (op) into` on this rank alone.
    pub fn accumulate(&self, left: &Buffer, into: &Buffer) {
        let size = self.element_size();
        let (count, left, into) = (left.len().min(into.len()) / size, left.view(), into.view());
        match self {
            Self::Builtin(kernel) => combine(*kernel, [into, left, into], count, [false; 3]),
            Self::Custom(op) => in_steps([into, left, into], [size; 3], count, |[into, left, right], _| {
                op.apply(left, right);
                into.copy_from_slice(right);
            }),
        }
    }
}

/// Bytes that are aligned for any element, as a user's function expects.
#[derive(Default)]
pub(crate) struct Aligned {
    words: Vec<u128>,
    len: usize,
}

impl Aligned {
    /// Makes it `len` bytes long, with any contents.
    pub fn resize(&mut self, len: usize) -> &mut [u8] {
        self.words.resize(self.words.len().max(len.div_ceil(size_of::<u128>())), 0);
        self.len = len;
        self.bytes()
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len]
    }

    /// Its bytes as the buffer of an operation, which must end before this is next used or dropped.
    pub fn as_buffer(&mut self) -> Buffer {
        // SAFETY: the vector's memory stays in place when it is moved, and its owner keeps the rule above.
        unsafe { Buffer::of(self.words.as_mut_ptr().cast(), self.len, Basic::Byte) }
    }
}

/// Computes `into = left (op) right` on the first `count` elements. `wide` says which of them hold accumulators.
#[inline(always)]
pub(crate) fn combine(kernel: Kernel, operands: [View; 3], count: usize, wide: [bool; 3]) {
    let size = |index: usize| if wide[index] { WIDE } else { kernel.element_size() };
    let [into, left, right] = operands;
    let (into, left, right) =
        (into.slice(0, count * size(0)), left.slice(0, count * size(1)), right.slice(0, count * size(2)));
    if let (Some(into), Some(left), Some(right)) = (into.contiguous(), left.contiguous(), right.contiguous()) {
        // SAFETY: each view was just cut to `count` elements of the size that the kernel will assume.
        return unsafe { kernel.combine(into, left, right, count, wide) };
    }
    in_steps([into, left, right], [size(0), size(1), size(2)], count, |[into, left, right], count| {
        // SAFETY: each slice holds `count` elements of the size that the kernel will assume.
        unsafe { kernel.combine(into.as_mut_ptr(), left.as_ptr(), right.as_ptr(), count, wide) }
    });
}

/// Packs the operands a step at a time, has `reduce` fill the first slice, and unpacks that.
#[inline(never)]
fn in_steps(operands: [View; 3], sizes: [usize; 3], count: usize, reduce: impl Fn([&mut [u8]; 3], usize)) {
    let step = (STEP / sizes[0]).max(1);
    let [mut into, mut left, mut right] = <[Aligned; 3]>::default();
    for first in (0..count).step_by(step) {
        let count = step.min(count - first);
        operands[1].read(first * sizes[1], left.resize(count * sizes[1]));
        operands[2].read(first * sizes[2], right.resize(count * sizes[2]));
        reduce([into.resize(count * sizes[0]), left.bytes(), right.bytes()], count);
        operands[0].write(first * sizes[0], into.bytes());
    }
}

/// Runs `work` on the memory of `view` or, if that is scattered, on packed copies of it, which are then stored.
/// `work` gets the address, and the offset and length in bytes; these are multiples of `size`.
fn packed(view: View, size: usize, store: bool, mut work: impl FnMut(*mut u8, usize, usize)) {
    if let Some(base) = view.contiguous() {
        return work(base, 0, view.len());
    }
    let mut bounce = vec![0; STEP / size * size];
    for offset in (0..view.len()).step_by(bounce.len()) {
        let len = bounce.len().min(view.len() - offset);
        view.read(offset, &mut bounce[..len]);
        work(bounce.as_mut_ptr(), offset, len);
        if store {
            view.write(offset, &bounce[..len]);
        }
    }
}

/// Widens `narrow` into `wide`, or rounds the other way. Accumulators are the engine's own memory, so contiguous.
pub(crate) fn convert(kernel: &Kernel, narrow: View, wide: View, to_wide: bool) {
    let size = kernel.element_size();
    packed(narrow, size, !to_wide, |narrow, offset, len| {
        let Some(wide) = wide.slice(offset / size * WIDE, len / size * WIDE).contiguous() else { return };
        let (into, from) = if to_wide { (wide, narrow) } else { (narrow, wide) };
        // SAFETY: both sides hold `len / size` elements.
        unsafe { kernel.convert(into, from, len / size, to_wide) };
    });
}

/// Divides each element by `ranks`.
pub(crate) fn average(kernel: &Kernel, data: View, wide: bool, ranks: usize) {
    let size = if wide { WIDE } else { kernel.element_size() };
    // SAFETY: `packed` gives `len` valid bytes.
    packed(data, size, true, |data, _, len| unsafe { kernel.average(data, len / size, wide, ranks) });
}
