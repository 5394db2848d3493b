//! The arithmetic of reductions.
//!
//! A result's bits depend on its operands alone: not on the instruction set, the alignment, the thread's
//! floating-point mode or how a buffer is cut into calls. For that, every NaN that a kernel computes is the positive quiet
//! NaN with no payload.

mod element;
mod float8;
mod float_mode;
mod isa;
mod located;
mod long_double;
mod narrow;
mod number;
mod op;
mod rules;
mod table;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

pub use element::Element;
pub use float_mode::{FloatMode, FloatModeGuard};
pub use float8::Float8;
use isa::{Combine, Isa};
use located::Located;
use narrow::Narrow;
pub use op::Op;
use ringmesh_datatypes::Basic;

/// Divides `count` values by a number of ranks.
type Divide = unsafe fn(data: *mut u8, count: usize, ranks: usize);

/// The loops of one operation on one type.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(&'static Recipe);

#[derive(Debug)]
struct Recipe {
    op: Op,
    element_size: u8,
    loops: Loops,
}

#[derive(Clone, Copy, Debug)]
enum Loops {
    /// An element is `parts` values that are reduced apart, such as the halves of a complex sum.
    Plain {
        combine: Combine,
        divide: Option<Divide>,
        parts: u8,
    },
    /// Floats of 16 and 8 bits, by way of the f32 loop.
    Narrow {
        combine: Combine,
        narrow: &'static Narrow,
    },
    Located(Located),
}

const OPS: usize = Op::ALL.len();
const BASICS: usize = Basic::ComplexLongDouble as usize + 1;

impl Recipe {
    fn using(isa: Isa, op: Op, basic: Basic) -> Option<Recipe> {
        Some(Recipe { op, element_size: basic.size() as u8, loops: table::loops(isa, op, basic)? })
    }
}

impl Kernel {
    /// `None` where the operation has no meaning for the type.
    #[inline]
    pub fn new(op: Op, basic: Basic) -> Option<Kernel> {
        static KNOWN: [[OnceLock<Option<Recipe>>; BASICS]; OPS] = [const { [const { OnceLock::new() }; BASICS] }; OPS];
        KNOWN[op as usize][basic as usize].get_or_init(|| Recipe::using(Isa::best(), op, basic)).as_ref().map(Kernel)
    }

    fn float8(op: Op, format: Float8) -> Option<Kernel> {
        static KNOWN: [[OnceLock<Option<Recipe>>; 2]; OPS] = [const { [const { OnceLock::new() }; 2] }; OPS];
        let recipe =
            || Some(Recipe { op, element_size: 1, loops: table::narrow(Isa::best(), op, format.conversions())? });
        KNOWN[op as usize][format as usize].get_or_init(recipe).as_ref().map(Kernel)
    }

    /// For IEEE binary128 numbers in the place of a real or complex `long double`, which on x86-64 has another format.
    pub fn quadruple(op: Op, stored_as: Basic) -> Option<Kernel> {
        static KNOWN: [[OnceLock<Option<Recipe>>; 2]; OPS] = [const { [const { OnceLock::new() }; 2] }; OPS];
        let form = [Basic::LongDouble, Basic::ComplexLongDouble].iter().position(|&basic| basic == stored_as)?;
        let (is_complex, element_size) = (form == 1, stored_as.size() as u8);
        let recipe = || Some(Recipe { op, element_size, loops: table::quadruple(Isa::best(), op, is_complex)? });
        KNOWN[op as usize][form].get_or_init(recipe).as_ref().map(Kernel)
    }

    #[cfg(test)]
    fn using(isa: Isa, op: Op, basic: Basic) -> Option<Kernel> {
        Some(Kernel(Box::leak(Box::new(Recipe::using(isa, op, basic)?))))
    }

    /// [`Op::MinLocation`] or [`Op::MaxLocation`] on pairs that are packed, with no padding. `None` for another
    /// operation, or if a type has no order.
    pub fn located(op: Op, value: Basic, index: Basic) -> Option<Kernel> {
        let loops = Loops::Located(Located::new(op, value, index)?);
        let recipe = || Recipe { op, element_size: (value.size() + index.size()) as u8, loops };
        static KNOWN: [[[OnceLock<Recipe>; BASICS]; BASICS]; 2] =
            [const { [const { [const { OnceLock::new() }; BASICS] }; BASICS] }; 2];
        Some(Kernel(KNOWN[usize::from(op == Op::MinLocation)][value as usize][index as usize].get_or_init(recipe)))
    }

    /// The operation.
    #[inline]
    pub fn op(&self) -> Op {
        self.0.op
    }

    /// The bytes of one element.
    #[inline]
    pub fn element_size(&self) -> usize {
        usize::from(self.0.element_size)
    }

    /// Whether partial results must be kept as f32, so that the final one is rounded once.
    #[inline]
    pub fn widens(&self) -> bool {
        matches!(self.0.loops, Loops::Narrow { .. }) && matches!(self.0.op, Op::Sum | Op::Product | Op::Average)
    }

    /// Sets `into[i] = left[i] (op) right[i]`. For [`Op::Average`] that is the sum. `wide` says which of `into`, `left`
    /// and `right` hold f32 in place of a narrow float; other types ignore it.
    ///
    /// # Safety
    ///
    /// Each pointer is valid for `count` elements, at any alignment. `into` is either exactly an operand, of the same
    /// width, or does not overlap it.
    #[inline]
    pub unsafe fn combine(&self, into: *mut u8, left: *const u8, right: *const u8, count: usize, wide: [bool; 3]) {
        let _mode = FloatMode::default().enter();
        // SAFETY: the loops were picked for this type and this CPU, and ask what the caller promises.
        unsafe {
            match self.0.loops {
                Loops::Plain { combine, parts, .. } => combine(into, left, right, count * usize::from(parts)),
                Loops::Narrow { combine, narrow } => narrow.combine(combine, into, [left, right], count, wide),
                Loops::Located(located) => located.combine(into, left, right, count),
            }
        }
    }

    /// Converts narrow floats to f32 or, rounding to nearest even, back. Other types are copied.
    ///
    /// # Safety
    ///
    /// Both pointers are valid for `count` elements of their widths, at any alignment, and do not overlap.
    pub unsafe fn convert(&self, into: *mut u8, from: *const u8, count: usize, to_wide: bool) {
        let _mode = FloatMode::default().enter();
        // SAFETY: as for `combine`.
        unsafe {
            match self.0.loops {
                Loops::Narrow { narrow, .. } if to_wide => (narrow.widen)(into, from, count),
                Loops::Narrow { narrow, .. } => (narrow.round)(into, from, count),
                _ => into.copy_from(from, count * self.element_size()),
            }
        }
    }

    /// Divides sums by `ranks`. It does nothing unless the operation is [`Op::Average`] and `ranks` is at least 2.
    ///
    /// # Safety
    ///
    /// `data` is valid for `count` elements, at any alignment: f32 in place of a narrow float if `wide`.
    pub unsafe fn average(&self, data: *mut u8, count: usize, wide: bool, ranks: usize) {
        if self.0.op != Op::Average || ranks < 2 {
            return;
        }
        let _mode = FloatMode::default().enter();
        // SAFETY: as for `combine`.
        unsafe {
            match self.0.loops {
                Loops::Plain { divide: Some(divide), parts, .. } => divide(data, count * usize::from(parts), ranks),
                Loops::Narrow { .. } if wide => rules::divide::<f32>(data, count, ranks),
                Loops::Narrow { narrow, .. } => narrow.divide(data, count, ranks),
                _ => {}
            }
        }
    }
}
