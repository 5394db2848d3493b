//! The datatypes that have a name in the header.

use std::ffi::c_char;
use std::sync::{Arc, OnceLock};

use ringmesh_datatypes::{Basic, Datatype};

use super::decode::Recipe;
use super::{Description, Type};
use crate::abi::*;
use crate::errors::Result;
use crate::objects::Name;

/// A named type that is one number or character.
#[derive(Clone, Copy, PartialEq)]
pub struct Scalar {
    /// How it travels.
    pub basic: Basic,
    /// What reductions take it for. `None` for Fortran formats that no basic type has.
    pub arithmetic: Option<Basic>,
    /// Its size in `external32`.
    pub external_size: u8,
}

impl Scalar {
    /// Whether it is Fortran's `REAL(16)` or `COMPLEX(16)`, which travel as `long double` but have kernels of their own.
    #[inline(always)]
    pub fn is_quadruple(self) -> bool {
        self.arithmetic.is_none() && matches!(self.basic, Basic::LongDouble | Basic::ComplexLongDouble)
    }
}

/// What a reduction combines.
#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    Scalar(Scalar),
    /// A value and an index, for `MPI_MINLOC` and `MPI_MAXLOC`.
    Pair(Scalar, Scalar),
}

const fn plain(basic: Basic) -> Scalar {
    Scalar { basic, arithmetic: Some(basic), external_size: basic.size() as u8 }
}

const fn narrowed(basic: Basic, external_size: u8) -> Scalar {
    Scalar { external_size, ..plain(basic) }
}

const fn opaque(basic: Basic) -> Scalar {
    Scalar { arithmetic: None, ..plain(basic) }
}

const fn define(handle: DatatypeHandle) -> Option<Element> {
    use Basic::*;
    const fn pair(value: Scalar, index: Basic) -> Option<Element> {
        Some(Element::Pair(value, plain(index)))
    }
    Some(Element::Scalar(match handle {
        BYTE => Scalar { arithmetic: Some(U8), ..plain(Byte) },
        PACKED => opaque(Byte),
        C_BOOL | CXX_BOOL => plain(Bool),
        CHAR | CHARACTER => plain(if c_char::MIN == 0 { U8 } else { I8 }),
        WCHAR => narrowed(I32, 2),
        SIGNED_CHAR | INT8_T | INTEGER1 | LOGICAL1 => plain(I8),
        UNSIGNED_CHAR | UINT8_T => plain(U8),
        SHORT | INT16_T | INTEGER2 | LOGICAL2 => plain(I16),
        UNSIGNED_SHORT | UINT16_T => plain(U16),
        INT | INT32_T | INTEGER | INTEGER4 | LOGICAL | LOGICAL4 => plain(I32),
        UNSIGNED | UINT32_T => plain(U32),
        LONG => narrowed(I64, 4),
        UNSIGNED_LONG => narrowed(U64, 4),
        LONG_LONG | INT64_T | AINT | COUNT | OFFSET | INTEGER8 | LOGICAL8 => plain(I64),
        UNSIGNED_LONG_LONG | UINT64_T => plain(U64),
        INTEGER16 | LOGICAL16 => plain(I128),
        REAL2 | MPIX_C_FLOAT16 => plain(F16),
        MPIX_BFLOAT16 => plain(BF16),
        FLOAT | REAL | REAL4 => plain(F32),
        DOUBLE | DOUBLE_PRECISION | REAL8 => plain(F64),
        LONG_DOUBLE => plain(LongDouble),
        REAL16 => opaque(LongDouble),
        COMPLEX4 => opaque(U32),
        C_FLOAT_COMPLEX | CXX_FLOAT_COMPLEX | COMPLEX | COMPLEX8 => plain(Complex32),
        C_DOUBLE_COMPLEX | CXX_DOUBLE_COMPLEX | DOUBLE_COMPLEX | COMPLEX16 => plain(Complex64),
        C_LONG_DOUBLE_COMPLEX | CXX_LONG_DOUBLE_COMPLEX => plain(ComplexLongDouble),
        COMPLEX32 => opaque(ComplexLongDouble),
        SHORT_INT => return pair(plain(I16), I32),
        TWO_INT | TWO_INTEGER => return pair(plain(I32), I32),
        LONG_INT => return pair(narrowed(I64, 4), I32),
        FLOAT_INT => return pair(plain(F32), I32),
        DOUBLE_INT => return pair(plain(F64), I32),
        LONG_DOUBLE_INT => return pair(plain(LongDouble), I32),
        TWO_REAL => return pair(plain(F32), F32),
        TWO_DOUBLE_PRECISION => return pair(plain(F64), F64),
        _ => return None,
    }))
}

/// The ABI numbers the named datatypes within this many from `MPI_DATATYPE_NULL`.
const RANGE: usize = 256;

static ELEMENTS: [Option<Element>; RANGE] = {
    let mut elements = [None; RANGE];
    let mut offset = 0;
    while offset < RANGE {
        elements[offset] = define(Handle::new(DATATYPE_NULL.value() + offset));
        offset += 1;
    }
    elements
};

/// Made on first use; most programs never need one.
static OBJECTS: [OnceLock<Arc<Type>>; RANGE] = [const { OnceLock::new() }; RANGE];

#[inline(always)]
fn offset(handle: DatatypeHandle) -> usize {
    handle.value().wrapping_sub(DATATYPE_NULL.value())
}

/// The fast path of every message: one look-up.
#[inline(always)]
pub fn scalar(handle: DatatypeHandle) -> Option<Scalar> {
    match ELEMENTS.get(offset(handle)) {
        Some(Some(Element::Scalar(scalar))) => Some(*scalar),
        _ => None,
    }
}

/// A value for some of the named types.
pub struct ByHandle<T>(Box<[Option<T>; RANGE]>);

impl<T: Copy> ByHandle<T> {
    pub fn new(value_of: impl Fn(Element) -> Option<T>) -> Self {
        Self(Box::new(ELEMENTS.map(|element| value_of(element?))))
    }

    #[inline(always)]
    pub fn get(&self, handle: DatatypeHandle) -> Option<T> {
        *self.0.get(offset(handle))?
    }
}

#[inline]
pub(super) fn object(handle: DatatypeHandle) -> Option<&'static Arc<Type>> {
    let element = *ELEMENTS.get(offset(handle)).filter(|element| element.is_some() || handle == LB || handle == UB)?;
    Some(OBJECTS[offset(handle)].get_or_init(|| {
        let layout = element
            .map_or_else(|| Ok(Datatype::structure(&[], &[], &[])?), Element::layout)
            .expect("a struct of up to two scalars is valid");
        let description = Description::new(layout, element, Recipe::new(COMBINER_NAMED, Width::Int));
        description.permanent.get_or_init(|| handle);
        Arc::new(Type { name: Name::new(handle), ..Type::new(description, true) })
    }))
}

impl Element {
    /// A pair is laid out as the C struct of its two members.
    pub fn layout(self) -> Result<Datatype> {
        match self {
            Element::Scalar(scalar) => Ok(Datatype::basic(scalar.basic)),
            Element::Pair(value, index) => {
                let offset = value.basic.size().next_multiple_of(index.basic.align()) as isize;
                let members = [value, index].map(|member| Datatype::basic(member.basic));
                Ok(Datatype::structure(&[1, 1], &[0, offset], &members)?)
            }
        }
    }
}
