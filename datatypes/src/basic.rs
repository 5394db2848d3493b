//! The basic types that every type map is made of.

use std::fmt;

/// The type of one entry of a type map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Basic {
    /// An untyped byte: it matches any type by length.
    Byte,
    /// A byte that is 0 or 1.
    Bool,
    /// `i8`.
    I8,
    /// `u8`.
    U8,
    /// `i16`.
    I16,
    /// `u16`.
    U16,
    /// `i32`.
    I32,
    /// `u32`.
    U32,
    /// `i64`.
    I64,
    /// `u64`.
    U64,
    /// `i128`.
    I128,
    /// `u128`.
    U128,
    /// IEEE 754 half precision.
    F16,
    /// bfloat16: the upper 16 bits of an `f32`.
    BF16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// C's `long double`, in 16 bytes.
    LongDouble,
    /// Two `f32`: the real part, then the imaginary.
    Complex32,
    /// Two `f64`.
    Complex64,
    /// Two of C's `long double`.
    ComplexLongDouble,
}

/// Each type with its name, size and alignment, in the order of the codes.
const PROPERTIES: [(Basic, &str, usize, usize); Basic::COUNT] = [
    (Basic::Byte, "byte", 1, 1),
    (Basic::Bool, "bool", 1, 1),
    (Basic::I8, "i8", 1, 1),
    (Basic::U8, "u8", 1, 1),
    (Basic::I16, "i16", 2, 2),
    (Basic::U16, "u16", 2, 2),
    (Basic::I32, "i32", 4, 4),
    (Basic::U32, "u32", 4, 4),
    (Basic::I64, "i64", 8, 8),
    (Basic::U64, "u64", 8, 8),
    (Basic::I128, "i128", 16, 16),
    (Basic::U128, "u128", 16, 16),
    (Basic::F16, "f16", 2, 2),
    (Basic::BF16, "bf16", 2, 2),
    (Basic::F32, "f32", 4, 4),
    (Basic::F64, "f64", 8, 8),
    (Basic::LongDouble, "long double", 16, 16),
    (Basic::Complex32, "complex f32", 8, 4),
    (Basic::Complex64, "complex f64", 16, 8),
    (Basic::ComplexLongDouble, "complex long double", 32, 16),
];

impl Basic {
    /// How many basic types there are: their codes are `0..COUNT`.
    pub const COUNT: usize = 20;

    /// The size in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        PROPERTIES[self as usize].2
    }

    /// The alignment in bytes.
    #[inline]
    pub const fn align(self) -> usize {
        PROPERTIES[self as usize].3
    }

    /// The name used in messages, such as `i32`.
    pub const fn name(self) -> &'static str {
        PROPERTIES[self as usize].1
    }

    /// The inverse of `basic as u8`.
    #[inline]
    pub const fn from_code(code: u8) -> Option<Basic> {
        if (code as usize) < Basic::COUNT { Some(PROPERTIES[code as usize].0) } else { None }
    }
}

impl fmt::Display for Basic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
