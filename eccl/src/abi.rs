//! The numbers of `eccl.h`, and checks of what C passes for them.

use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::LazyLock;

use ringmesh_collectives::{Element, Float8, Kernel, Op};
use ringmesh_datatypes::Basic;
use ringmesh_engine::{Error, Result};

use crate::error::invalid;

/// `ecclResult_t`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub enum Code {
    Success = 0,
    SystemError = 2,
    InternalError = 3,
    InvalidArgument = 4,
    InvalidUsage = 5,
    InProgress = 7,
}

impl From<()> for Code {
    #[inline(always)]
    fn from((): ()) -> Self {
        Self::Success
    }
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

/// `ecclFloat8e4m3`, after which comes `ecclFloat8e5m2`.
const FIRST_FLOAT8: c_int = 16;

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
pub fn element(datatype: c_int) -> Result<Element> {
    match TYPES.get(datatype as usize) {
        Some(&basic) => Ok(Element::Basic(basic)),
        None => float8(datatype).map(Element::Float8),
    }
}

#[cold]
fn float8(datatype: c_int) -> Result<Float8> {
    let format = Float8::ALL.get(datatype.wrapping_sub(FIRST_FLOAT8) as usize).copied();
    format.ok_or_else(|| invalid(format!("type {datatype} is out of range: it is no value of ecclDataType_t")))
}

/// The type of a buffer of `datatype`.
#[inline(always)]
pub fn basic(datatype: c_int) -> Result<Basic> {
    element(datatype).map(Element::stored_as)
}

/// The kernel of a predefined op. `None` for any other op, and for a type out of range.
#[inline(always)]
pub fn kernel(datatype: c_int, op: c_int) -> Option<Kernel> {
    match KERNELS.get(datatype as usize) {
        Some(kernels) => kernels.get(op as usize).copied(),
        None => element(datatype).ok()?.kernel(*OPS.get(op as usize)?),
    }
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
