//! A program's reduction function, which wants elements as they lie in its memory, applied to packed ones.

use std::sync::Arc;

use ringmesh_engine::CustomOp;

use crate::abi::callback::Combine;
use crate::abi::*;
use crate::datatype::Type;
use crate::environment::lifecycle::abort_job;
use crate::errors::Result;
use crate::scratch::Scratch;

/// The strictest alignment of a C scalar.
const MAX_ALIGN: usize = 16;
/// Elements that need a copy are taken about this many bytes at a time, which stay in the cache.
const BATCH_BYTES: usize = 64 << 10;

/// What `MPI_Op_create` was given.
#[derive(Clone, Copy)]
pub struct Function {
    pub callback: Callback<Combine>,
    pub width: Width,
    pub commutative: bool,
}

impl Function {
    /// # Safety
    /// `left` and `right` each hold `count` elements of `datatype`, which has this `extent`.
    pub unsafe fn call(self, left: *const u8, right: *mut u8, count: usize, datatype: DatatypeHandle, extent: isize) {
        let most = if self.width == Width::Int { i32::MAX as usize } else { usize::MAX };
        for first in (0..count).step_by(most) {
            let offset = extent.wrapping_mul(first as isize);
            let (left, right) = (left.wrapping_offset(offset), right.wrapping_offset(offset));
            // SAFETY: these are some of the elements that the caller promised.
            unsafe { self.callback.call(left, right, most.min(count - first), self.width, datatype) };
        }
    }
}

/// A function with the datatype of one reduction.
pub struct Applied {
    function: Function,
    handle: DatatypeHandle,
    /// Also keeps `handle` valid, if the program frees it.
    datatype: Arc<Type>,
}

impl Applied {
    pub fn new(function: Function, handle: DatatypeHandle, datatype: Arc<Type>) -> Applied {
        Applied { function, handle, datatype }
    }

    /// Whether packed elements at these addresses look just as they do in the program's memory.
    fn usable_in_place(&self, left: *const u8, right: *const u8) -> bool {
        let layout = self.datatype.layout();
        // A C type's alignment divides its size.
        let alignment = MAX_ALIGN.min(1 << layout.size().trailing_zeros());
        layout.contiguous_offset(2) == Some(0) && (left as usize | right as usize).is_multiple_of(alignment)
    }

    fn apply_to_copies(&self, left: &[u8], right: &mut [u8]) -> Result<()> {
        let layout = self.datatype.layout();
        let (size, stride) = (layout.size(), layout.extent().unsigned_abs());
        let batch = (BATCH_BYTES / stride.max(size)).clamp(1, left.len() / size);
        let touched = layout.byte_range(batch).expect("the program's buffers hold as many elements");
        // Functions assign whole structs, so the padding up to an element's bounds needs room too.
        let margin = stride.min(BATCH_BYTES) as isize;
        let start = (touched.start - margin) & -(MAX_ALIGN as isize);
        let room = (touched.end + margin - start) as usize;
        let copies = [Scratch::new(room)?, Scratch::new(room)?];
        let [left_base, right_base] = copies.each_ref().map(|copy| copy.pointer().wrapping_offset(-start));
        for (left, right) in left.chunks(batch * size).zip(right.chunks_mut(batch * size)) {
            // SAFETY: each copy covers the bytes that `batch` elements at its base touch, and a chunk is no longer.
            unsafe {
                layout.unpack(left_base, 0, left.as_ptr(), left.len());
                layout.unpack(right_base, 0, right.as_ptr(), right.len());
                self.function.call(left_base, right_base, left.len() / size, self.handle, layout.extent());
                layout.pack(right_base, 0, right.as_mut_ptr(), right.len());
            }
        }
        Ok(())
    }
}

impl CustomOp for Applied {
    fn element_size(&self) -> usize {
        self.datatype.layout().size().max(1)
    }

    fn commutative(&self) -> bool {
        self.function.commutative
    }

    fn apply(&self, left: &[u8], right: &mut [u8]) {
        let size = self.element_size();
        assert!(left.len() == right.len() && left.len().is_multiple_of(size));
        if left.is_empty() {
            return;
        }
        if self.usable_in_place(left.as_ptr(), right.as_ptr()) {
            // SAFETY: both slices hold this many elements, laid out as the datatype says.
            unsafe {
                self.function.call(left.as_ptr(), right.as_mut_ptr(), left.len() / size, self.handle, size as isize)
            }
        } else if self.apply_to_copies(left, right).is_err() {
            abort_job(ERR_NO_MEM, &format!("out of memory for a reduction of datatype {}", self.handle));
        }
    }
}
