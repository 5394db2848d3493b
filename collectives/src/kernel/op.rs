//! The built-in reductions.

/// A built-in reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Op {
    /// The sum. Integers wrap.
    Sum,
    /// The product. Integers wrap.
    Product,
    /// The least value. NaN wins, and -0 is less than +0.
    Min,
    /// The greatest value. NaN wins, and +0 is greater than -0.
    Max,
    /// The sum divided by the number of ranks; toward zero for integers.
    Average,
    /// 1 if no value is zero, else 0.
    LogicalAnd,
    /// 1 if some value is not zero, else 0.
    LogicalOr,
    /// 1 if an odd number of values are not zero, else 0.
    LogicalXor,
    /// Bitwise and.
    BitAnd,
    /// Bitwise or.
    BitOr,
    /// Bitwise exclusive or.
    BitXor,
    /// The (value, index) pair with the least value, and among those the least index. NaN wins.
    MinLocation,
    /// The (value, index) pair with the greatest value, and among those the least index. NaN wins.
    MaxLocation,
}

impl Op {
    /// Every operation, in the order of their codes.
    pub const ALL: [Op; 13] = [
        Op::Sum,
        Op::Product,
        Op::Min,
        Op::Max,
        Op::Average,
        Op::LogicalAnd,
        Op::LogicalOr,
        Op::LogicalXor,
        Op::BitAnd,
        Op::BitOr,
        Op::BitXor,
        Op::MinLocation,
        Op::MaxLocation,
    ];

    /// The name used in messages.
    pub const fn name(self) -> &'static str {
        match self {
            Op::Sum => "sum",
            Op::Product => "product",
            Op::Min => "min",
            Op::Max => "max",
            Op::Average => "average",
            Op::LogicalAnd => "logical and",
            Op::LogicalOr => "logical or",
            Op::LogicalXor => "logical xor",
            Op::BitAnd => "bitwise and",
            Op::BitOr => "bitwise or",
            Op::BitXor => "bitwise xor",
            Op::MinLocation => "min location",
            Op::MaxLocation => "max location",
        }
    }

    /// The inverse of `op as u8`.
    pub fn from_code(code: u8) -> Option<Op> {
        Op::ALL.get(usize::from(code)).copied()
    }
}
