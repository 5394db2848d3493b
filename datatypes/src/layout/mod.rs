//! Where the bytes of a datatype lie: its description without the basic types, compiled into a few nested loops.
//!
//! Offsets wrap. A constructor has checked that every final displacement fits, so the wrapped sums are exact.

mod checks;
mod compile;
mod outline;
mod sequence;
mod walk;

use std::sync::Arc;

use crate::Datatype;
use crate::copy::Strategy;
pub use outline::{Outline, is_ascending, outline};
pub(crate) use walk::Visitor;

/// Bytes in packing order, at offsets from the first of them.
pub(crate) struct Layout {
    pub size: usize,
    /// How many runs of adjacent bytes it has, at most.
    pub runs: usize,
    pub form: Form,
}

pub(crate) enum Form {
    /// All bytes are adjacent.
    Run,
    Repeat(Repeat),
    Sequence(Sequence),
}

/// One body at many origins.
pub(crate) struct Repeat {
    pub origins: Origins,
    pub body: Arc<Layout>,
    pub strategy: Strategy,
}

pub(crate) enum Origins {
    Strided {
        count: usize,
        stride: isize,
    },
    /// Half the memory traffic of `Far`, which counts when bodies are small.
    Near(Box<[i32]>),
    Far(Box<[isize]>),
}

impl Origins {
    pub fn len(&self) -> usize {
        match self {
            Origins::Strided { count, .. } => *count,
            Origins::Near(offsets) => offsets.len(),
            Origins::Far(offsets) => offsets.len(),
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> isize {
        match self {
            Origins::Strided { stride, .. } => stride.wrapping_mul(index as isize),
            Origins::Near(offsets) => offsets[index] as isize,
            Origins::Far(offsets) => offsets[index],
        }
    }
}

/// Different parts, one after the other.
pub(crate) struct Sequence {
    pub offsets: Box<[isize]>,
    /// Where each part starts in the packed bytes, and at last where they end.
    pub starts: Box<[usize]>,
    /// Empty if all parts are runs.
    pub parts: Box<[Arc<Layout>]>,
}

/// A layout and the displacement of its first byte.
#[derive(Clone)]
pub(crate) struct Placed {
    pub offset: isize,
    pub layout: Arc<Layout>,
}

impl Layout {
    #[inline]
    pub fn is_run(&self) -> bool {
        matches!(self.form, Form::Run)
    }
}

impl Datatype {
    /// Compiles the layout now. Otherwise its first use does.
    pub fn commit(&self) {
        self.stream();
    }

    /// The displacement at which `count` elements start, if they are one run of adjacent bytes in packing order.
    #[inline]
    pub fn contiguous_offset(&self, count: usize) -> Option<isize> {
        if count == 0 || self.size() == 0 {
            return Some(0);
        }
        let element = self.element();
        (element.layout.is_run() && (count == 1 || self.extent() == self.size() as isize)).then_some(element.offset)
    }

    /// About how long a run of adjacent bytes is in an array of elements; `usize::MAX` if the array is one run.
    #[inline]
    pub fn mean_run(&self) -> usize {
        let layout = &self.element().layout;
        if self.contiguous_offset(2).is_some() { usize::MAX } else { layout.size / layout.runs }
    }
}
