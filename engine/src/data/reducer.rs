//! Applies a reduction to buffers of any layout.

use std::sync::Arc;

use ringmesh_collectives::Kernel;

use super::{Buffer, View};

/// The size of the accumulator of a 16-bit float.
pub(crate) const WIDE: usize = 4;
/// The step in which scattered operands are packed, reduced and unpacked.
const STEP: usize = 8 << 10;

/// A reduction that the user wrote. It runs only on threads that have called into the engine, with the engine locked.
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
        let count = left.len().min(into.len()) / self.element_size();
        self.combine([into.view(), left.view(), into.view()], count, [false; 3]);
    }

    /// Computes `into = left (op) right` on the first `count` elements. `wide` says which of them hold accumulators.
    #[inline(always)]
    pub(crate) fn combine(&self, operands: [View; 3], count: usize, wide: [bool; 3]) {
        let narrow = self.element_size();
        let size = |index: usize| if wide[index] { WIDE } else { narrow };
        let sizes = [size(0), size(1), size(2)];
        let cut = |index: usize| operands[index].slice(0, count * sizes[index]);
        let [into, left, right] = [cut(0), cut(1), cut(2)];
        match (self, into.contiguous(), left.contiguous(), right.contiguous()) {
            // SAFETY: each view was just cut to `count` elements of the size that the kernel will assume.
            (Self::Builtin(kernel), Some(into), Some(left), Some(right)) => unsafe {
                kernel.combine(into, left, right, count, wide)
            },
            _ => self.combine_packed([into, left, right], sizes, count, wide),
        }
    }

    #[inline(never)]
    fn combine_packed(&self, operands: [View; 3], sizes: [usize; 3], count: usize, wide: [bool; 3]) {
        let step = (STEP / self.element_size()).clamp(1, count.max(1));
        // Of `u128`, so that a user's function finds its elements aligned.
        let mut packed = sizes.map(|size| vec![0u128; (step * size).div_ceil(16)]);
        for first in (0..count).step_by(step) {
            let count = step.min(count - first);
            let mut sized =
                packed.iter_mut().zip(sizes).map(|(words, size)| &mut bytemuck::cast_slice_mut(words)[..count * size]);
            let [into, left, right]: [&mut [u8]; 3] = std::array::from_fn(|_| sized.next().unwrap_or_default());
            operands[1].read(first * sizes[1], left);
            operands[2].read(first * sizes[2], right);
            let result = match self {
                Self::Builtin(kernel) => {
                    // SAFETY: each slice holds `count` elements of the size that the kernel will assume.
                    unsafe { kernel.combine(into.as_mut_ptr(), left.as_ptr(), right.as_ptr(), count, wide) };
                    into
                }
                Self::Custom(op) => {
                    op.apply(left, right);
                    right
                }
            };
            operands[0].write(first * sizes[0], result);
        }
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
