//! The least or greatest value together with its index, on packed pairs of any two ordered types.

use std::cmp::Ordering;

use half::{bf16, f16};
use ringmesh_datatypes::Basic;

use super::Op;
use super::long_double::LongDouble;

/// Says which of two values wins: `Less` for the first.
type Contest = unsafe fn(*const u8, *const u8, greatest: bool) -> Ordering;

#[derive(Clone, Copy, Debug)]
pub(super) struct Located {
    values: Contest,
    indices: Contest,
    value_size: u8,
    pair_size: u8,
    greatest: bool,
}

impl Located {
    pub fn new(op: Op, value: Basic, index: Basic) -> Option<Located> {
        matches!(op, Op::MinLocation | Op::MaxLocation).then_some(Located {
            values: contest_of(value)?,
            indices: contest_of(index)?,
            value_size: value.size() as u8,
            pair_size: (value.size() + index.size()) as u8,
            greatest: op == Op::MaxLocation,
        })
    }

    /// # Safety
    ///
    /// As for [`super::Kernel::combine`].
    pub unsafe fn combine(self, into: *mut u8, left: *const u8, right: *const u8, count: usize) {
        let (index, size) = (usize::from(self.value_size), usize::from(self.pair_size));
        for at in (0..count * size).step_by(size) {
            // SAFETY: each pair lies within the caller's `count`, and the contests are those of its two types.
            unsafe {
                let (left, right) = (left.add(at), right.add(at));
                let order = (self.values)(left, right, self.greatest)
                    .then_with(|| (self.indices)(left.add(index), right.add(index), false));
                into.add(at).copy_from(if order.is_le() { left } else { right }, size);
            }
        }
    }
}

fn contest_of(basic: Basic) -> Option<Contest> {
    Some(match basic {
        Basic::I8 => contest::<i8>,
        Basic::U8 | Basic::Bool => contest::<u8>,
        Basic::I16 => contest::<i16>,
        Basic::U16 => contest::<u16>,
        Basic::I32 => contest::<i32>,
        Basic::U32 => contest::<u32>,
        Basic::I64 => contest::<i64>,
        Basic::U64 => contest::<u64>,
        Basic::I128 => contest::<i128>,
        Basic::U128 => contest::<u128>,
        Basic::F16 => contest::<f16>,
        Basic::BF16 => contest::<bf16>,
        Basic::F32 => contest::<f32>,
        Basic::F64 => contest::<f64>,
        Basic::LongDouble => contest::<LongDouble>,
        Basic::Byte | Basic::Complex32 | Basic::Complex64 | Basic::ComplexLongDouble => return None,
    })
}

unsafe fn contest<T: PartialOrd>(left: *const u8, right: *const u8, greatest: bool) -> Ordering {
    // SAFETY: the caller passes two values, and any bits are a `T`.
    let (left, right) = unsafe { (left.cast::<T>().read_unaligned(), right.cast::<T>().read_unaligned()) };
    let is_number = |value: &T| value.partial_cmp(value).is_some();
    match left.partial_cmp(&right) {
        Some(order) if greatest => order.reverse(),
        Some(order) => order,
        None => is_number(&left).cmp(&is_number(&right)),
    }
}
