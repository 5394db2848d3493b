//! The numbers of `eccl.h`, and checks of what C passes for them.

use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::LazyLock;

use ringmesh_collectives::{Kernel, Op};
use ringmesh_datatypes::Basic;
use ringmesh_engine::{Error, Result};

use crate::error::invalid;

/// `ecclResult_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub enum Code {
    Success = 0,
    SystemError = 2,
    InternalError = 3,
    InvalidArgument = 4,
    InvalidUsage = 5,
}

/// `ecclUniqueId`.
#[repr(C)]
pub struct IdBytes(pub [u8; 128]);

/// `ECCL_SPLIT_NOCOLOR`.
pub const NO_COLOR: c_int = -1;

/// By `ecclDataType_t`.
const TYPES: [Basic; 10] = {
    use Basic::*;
    [I8, U8, I32, U32, I64, U64, F16, F32, F64, BF16]
};

/// By `ecclRedOp_t`.
const OPS: [Op; 5] = [Op::Sum, Op::Product, Op::Max, Op::Min, Op::Average];

static KERNELS: LazyLock<[[Kernel; OPS.len()]; TYPES.len()]> =
    LazyLock::new(|| TYPES.map(|basic| OPS.map(|op| Kernel::new(op, basic).expect("each op fits each type"))));

/// A number from 0 to below `limit`.
#[inline(always)]
pub fn below(what: &str, value: c_int, limit: usize) -> Result<usize> {
    #[cold]
    fn out_of_range(what: &str, value: c_int, limit: usize) -> Error {
        invalid(format!("{what} {value} is out of range: it must be from 0 to {}", limit - 1))
    }
    usize::try_from(value).ok().filter(|&value| value < limit).ok_or_else(|| out_of_range(what, value, limit))
}

pub fn at_least(what: &str, value: c_int, least: u32) -> Result<u32> {
    let fits = u32::try_from(value).ok().filter(|&value| value >= least);
    fits.ok_or_else(|| invalid(format!("{what} is {value}, but must be at least {least}")))
}

#[inline(always)]
pub fn basic(datatype: c_int) -> Result<Basic> {
    Ok(TYPES[below("type", datatype, TYPES.len())?])
}

#[inline(always)]
pub fn kernel(datatype: c_int, op: c_int) -> Result<&'static Kernel> {
    Ok(&KERNELS[below("type", datatype, TYPES.len())?][below("op", op, OPS.len())?])
}

/// Where a function stores a result.
#[repr(transparent)]
pub struct Out<T>(Option<NonNull<T>>);

impl<T> Out<T> {
    /// Refuses a null pointer, which `name` spells.
    pub fn checked(self, name: &str) -> Result<Place<T>> {
        self.0.map(Place).ok_or_else(|| invalid(format!("{name} is null")))
    }
}

/// An [`Out`] that is not null.
pub struct Place<T>(NonNull<T>);

impl<T> Place<T> {
    pub fn set(&self, value: T) {
        // SAFETY: only C makes an `Out`, and it promises a valid pointer.
        unsafe { self.0.write(value) }
    }

    /// The place that many elements further on.
    ///
    /// # Safety
    /// C must have passed an array that long.
    pub unsafe fn at(&self, index: usize) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { self.0.add(index) })
    }
}
