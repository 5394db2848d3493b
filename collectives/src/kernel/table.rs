//! Which loop serves which operation on which type.

use ringmesh_datatypes::Basic;

use super::isa::{Combine, Isa};
use super::long_double::{LongDouble, Quadruple};
use super::narrow::Narrow;
use super::number::Number;
use super::{Divide, Loops, Op, rules};

pub(super) fn loops(isa: Isa, op: Op, basic: Basic) -> Option<Loops> {
    match basic {
        Basic::Byte => bitwise(isa, op, 1),
        Basic::Bool => boolean(isa, op),
        Basic::I8 => integer::<i8, u8>(isa, op),
        Basic::U8 => integer::<u8, u8>(isa, op),
        Basic::I16 => integer::<i16, u16>(isa, op),
        Basic::U16 => integer::<u16, u16>(isa, op),
        Basic::I32 => integer::<i32, u32>(isa, op),
        Basic::U32 => integer::<u32, u32>(isa, op),
        Basic::I64 => integer::<i64, u64>(isa, op),
        Basic::U64 => integer::<u64, u64>(isa, op),
        Basic::I128 => integer::<i128, u128>(isa, op),
        Basic::U128 => integer::<u128, u128>(isa, op),
        Basic::F16 => narrow(isa, op, Narrow::f16(isa)),
        Basic::BF16 => narrow(isa, op, Narrow::bf16(isa)),
        Basic::F32 => real::<f32, f32>(isa, op, 1),
        Basic::F64 => real::<f64, f64>(isa, op, 1),
        Basic::LongDouble => real::<LongDouble, LongDouble>(isa, op, 1),
        Basic::Complex32 => complex::<f32>(isa, op),
        Basic::Complex64 => complex::<f64>(isa, op),
        Basic::ComplexLongDouble => complex::<LongDouble>(isa, op),
    }
}

pub(super) fn quadruple(isa: Isa, op: Op, is_complex: bool) -> Option<Loops> {
    if is_complex { complex::<Quadruple>(isa, op) } else { real::<Quadruple, Quadruple>(isa, op, 1) }
}

pub(super) fn narrow(isa: Isa, op: Op, narrow: &'static Narrow) -> Option<Loops> {
    Some(Loops::Narrow { combine: combine::<f32, f32>(isa, op)?, narrow })
}

/// Where the sign makes no difference, `T` shares the loops of `Unsigned`.
fn combine<T: Number, Unsigned: Number>(isa: Isa, op: Op) -> Option<Combine> {
    Some(match op {
        Op::Sum | Op::Average => isa.combine::<Unsigned, rules::Sum>(),
        Op::Product => isa.combine::<Unsigned, rules::Product>(),
        Op::Min => isa.combine::<T, rules::Min>(),
        Op::Max => isa.combine::<T, rules::Max>(),
        Op::LogicalAnd => isa.combine::<Unsigned, rules::LogicalAnd>(),
        Op::LogicalOr => isa.combine::<Unsigned, rules::LogicalOr>(),
        Op::LogicalXor => isa.combine::<Unsigned, rules::LogicalXor>(),
        _ => return None,
    })
}

fn real<T: Number, Unsigned: Number>(isa: Isa, op: Op, parts: u8) -> Option<Loops> {
    Some(Loops::Plain { combine: combine::<T, Unsigned>(isa, op)?, divide: Some(rules::divide::<T> as Divide), parts })
}

fn integer<T: Number, Unsigned: Number>(isa: Isa, op: Op) -> Option<Loops> {
    real::<T, Unsigned>(isa, op, 1).or_else(|| bitwise(isa, op, size_of::<T>() as u8))
}

fn bitwise(isa: Isa, op: Op, bytes: u8) -> Option<Loops> {
    let combine = match op {
        Op::BitAnd => isa.combine::<u8, rules::BitAnd>(),
        Op::BitOr => isa.combine::<u8, rules::BitOr>(),
        Op::BitXor => isa.combine::<u8, rules::BitXor>(),
        _ => return None,
    };
    Some(Loops::Plain { combine, divide: None, parts: bytes })
}

/// Whatever the bytes that come in, only 0 and 1 come out.
fn boolean(isa: Isa, op: Op) -> Option<Loops> {
    let logical = match op {
        Op::LogicalAnd | Op::BitAnd | Op::Min => Op::LogicalAnd,
        Op::LogicalOr | Op::BitOr | Op::Max => Op::LogicalOr,
        Op::LogicalXor | Op::BitXor => Op::LogicalXor,
        _ => return None,
    };
    real::<u8, u8>(isa, logical, 1)
}

fn complex<T: Number>(isa: Isa, op: Op) -> Option<Loops> {
    match op {
        Op::Sum | Op::Average => real::<T, T>(isa, op, 2),
        Op::Product => {
            Some(Loops::Plain { combine: isa.combine::<[T; 2], rules::ComplexProduct>(), divide: None, parts: 1 })
        }
        _ => None,
    }
}
