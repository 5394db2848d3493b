//! What a kernel can reduce: the basic types, and the 8-bit floats, which no datatype holds.

use ringmesh_datatypes::Basic;

use super::{Float8, Kernel, Op};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// A basic type.
    Basic(Basic),
    /// An 8-bit float.
    Float8(Float8),
}

impl Element {
    /// The basic type of a buffer of these.
    #[inline]
    pub const fn stored_as(self) -> Basic {
        match self {
            Self::Basic(basic) => basic,
            Self::Float8(_) => Basic::U8,
        }
    }

    /// A number that no other element has.
    #[inline]
    pub const fn code(self) -> u8 {
        match self {
            Self::Basic(basic) => basic as u8,
            Self::Float8(format) => Basic::COUNT as u8 + format as u8,
        }
    }

    /// The inverse of [`Element::code`].
    #[inline]
    pub fn from_code(code: u8) -> Option<Self> {
        let float8 = || Float8::ALL.get(usize::from(code) - Basic::COUNT).copied().map(Self::Float8);
        Basic::from_code(code).map(Self::Basic).or_else(float8)
    }

    /// The name used in messages.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Basic(basic) => basic.name(),
            Self::Float8(format) => format.name(),
        }
    }

    /// `None` where the operation has no meaning for the type.
    #[inline]
    pub fn kernel(self, op: Op) -> Option<Kernel> {
        match self {
            Self::Basic(basic) => Kernel::new(op, basic),
            Self::Float8(format) => Kernel::float8(op, format),
        }
    }
}
