//! The portable representation `external32`: big-endian, with the sizes that the standard fixes.

use std::cell::Cell;

use ringmesh_datatypes::Basic;

use super::named::{Element, Scalar};
use super::pack::{advance, total};
use super::{Description, get};
use crate::abi::*;
use crate::errors::{Result, ensure};
use crate::scratch::Scratch;

const _: () = assert!(cfg!(target_endian = "little"));

/// Skips the types that only repeat another: they add nothing to the order of the scalars.
fn core(mut description: &Description) -> &Description {
    while let (None, [only]) = (description.element, description.recipe.types.as_slice()) {
        description = only;
    }
    description
}

/// The members of a struct, each with its bytes in one element.
fn members(description: &Description) -> impl Iterator<Item = (&Description, usize)> {
    let recipe = &description.recipe;
    recipe
        .types
        .iter()
        .enumerate()
        .map(|(block, member)| (&**member, recipe.block_length(block) * member.layout.size()))
}

/// Visits the scalars in `bytes` packed bytes of whole elements, in order.
fn for_each_scalar(description: &Description, bytes: usize, visit: &mut impl FnMut(Scalar)) {
    let description = core(description);
    match description.element {
        _ if bytes == 0 => {}
        Some(Element::Scalar(scalar)) => (0..bytes / scalar.basic.size()).for_each(|_| visit(scalar)),
        Some(Element::Pair(value, index)) => {
            (0..bytes / (value.basic.size() + index.basic.size())).flat_map(|_| [value, index]).for_each(visit);
        }
        None => {
            for _ in 0..bytes / description.layout.size() {
                members(description).for_each(|(member, bytes)| for_each_scalar(member, bytes, visit));
            }
        }
    }
}

/// What `bytes` packed bytes of whole elements become. Never more than they were.
fn external_size(description: &Description, bytes: usize) -> usize {
    let description = core(description);
    let (native, external): (usize, usize) = match description.element {
        _ if bytes == 0 => return 0,
        Some(Element::Scalar(scalar)) => (scalar.basic.size(), scalar.external_size.into()),
        Some(Element::Pair(value, index)) => {
            (value.basic.size() + index.basic.size(), (value.external_size + index.external_size).into())
        }
        None => {
            (description.layout.size(), members(description).map(|(member, bytes)| external_size(member, bytes)).sum())
        }
    };
    bytes / native * external
}

/// The numbers that a scalar consists of: how many, and the native and external size of each.
fn parts(scalar: Scalar) -> (usize, usize, usize) {
    let is_complex = matches!(scalar.basic, Basic::Complex32 | Basic::Complex64 | Basic::ComplexLongDouble)
        || (scalar.basic == Basic::U32 && scalar.arithmetic.is_none());
    let count = if is_complex { 2 } else { 1 };
    (count, scalar.basic.size() / count, usize::from(scalar.external_size) / count)
}

fn is_x87(scalar: Scalar) -> bool {
    cfg!(target_arch = "x86_64") && matches!(scalar.arithmetic, Some(Basic::LongDouble | Basic::ComplexLongDouble))
}

/// x87 extended precision and IEEE quadruple precision share sign and exponent. The former spells out its leading bit.
fn x87_to_quadruple(bits: u128) -> u128 {
    (bits >> 64 & 0xffff) << 112 | (bits & (u64::MAX >> 1) as u128) << 49
}

fn quadruple_to_x87(bits: u128) -> u128 {
    const INFINITY: u128 = 0x7fff << 112;
    let (sign, magnitude) = (bits >> 127, bits & u128::MAX >> 1);
    // Rounds to nearest, ties to even; a carry moves on into the exponent. A NaN stays one.
    let rounded = match magnitude {
        ..=INFINITY => (magnitude + (1 << 48) - 1 + (magnitude >> 49 & 1)) >> 49,
        _ => magnitude >> 49 | 1 << 62,
    };
    let exponent = rounded >> 63;
    sign << 79 | exponent << 64 | u128::from(exponent != 0) << 63 | rounded & (u64::MAX >> 1) as u128
}

/// Takes the next `len` bytes off the front of a buffer.
fn take<'a>(bytes: &mut &'a [Cell<u8>], len: usize) -> &'a [Cell<u8>] {
    bytes.split_off(..len).expect("the sizes of both buffers come from the same type")
}

fn encode(scalar: Scalar, native: &mut &[Cell<u8>], external: &mut &[Cell<u8>]) {
    let (count, native_size, external_size) = parts(scalar);
    for _ in 0..count {
        let bits = take(native, native_size).iter().rev().fold(0, |bits, byte| bits << 8 | u128::from(byte.get()));
        let bits = if is_x87(scalar) { x87_to_quadruple(bits) } else { bits };
        take(external, external_size).iter().rev().zip(bits.to_le_bytes()).for_each(|(cell, byte)| cell.set(byte));
    }
}

fn decode(scalar: Scalar, external: &mut &[Cell<u8>], native: &mut &[Cell<u8>]) {
    let (count, native_size, external_size) = parts(scalar);
    for _ in 0..count {
        let bytes = take(external, external_size);
        // `long` is the one signed type that widens; `wchar_t` widens too, but is a code unit.
        let sign = if scalar.basic == Basic::I64 && bytes[0].get() >= 0x80 { u128::MAX } else { 0 };
        let bits = bytes.iter().fold(sign, |bits, byte| bits << 8 | u128::from(byte.get()));
        let bits = if is_x87(scalar) { quadruple_to_x87(bits) } else { bits };
        take(native, native_size).iter().zip(bits.to_le_bytes()).for_each(|(cell, byte)| cell.set(byte));
    }
}

fn check_representation(name: Text) -> Result<()> {
    let name = name.bytes()?;
    ensure(name == b"external32", ERR_UNSUPPORTED_DATAREP, || {
        format!("datarep is \"{}\", but must be \"external32\"", name.escape_ascii())
    })
}

pub fn pack_external(
    representation: Text,
    input: Address,
    count: i64,
    datatype: DatatypeHandle,
    output: Address,
    size: i64,
    position: CountOut,
) -> Result<()> {
    check_representation(representation)?;
    let (input, datatype) = (input.buffer(count, datatype)?, get(datatype)?);
    let len = external_size(&datatype.description, input.len());
    advance(output, size, position, len, |output| {
        let mut scratch = Scratch::copy_of(&input)?;
        let (mut native, mut external) = (scratch.cells(), output.bytes().cells(len)?);
        for_each_scalar(&datatype.description, input.len(), &mut |scalar| encode(scalar, &mut native, &mut external));
        Ok(())
    })
}

pub fn unpack_external(
    representation: Text,
    input: Address,
    size: i64,
    position: CountOut,
    output: Address,
    count: i64,
    datatype: DatatypeHandle,
) -> Result<()> {
    check_representation(representation)?;
    let (output, datatype) = (output.buffer(count, datatype)?, get(datatype)?);
    let len = external_size(&datatype.description, output.len());
    advance(input, size, position, len, |input| {
        let mut scratch = Scratch::new(output.len())?;
        let (mut external, mut native) = (input.bytes().cells(len)?, scratch.cells());
        for_each_scalar(&datatype.description, output.len(), &mut |scalar| decode(scalar, &mut external, &mut native));
        scratch.copy_to(&output);
        Ok(())
    })
}

pub fn pack_external_size(representation: Text, count: i64, datatype: DatatypeHandle, size: CountOut) -> Result<()> {
    check_representation(representation)?;
    let datatype = get(datatype)?;
    size.set(external_size(&datatype.description, total(count, datatype.layout().size())?));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extended_precision_converts_both_ways() {
        let one = (0x3fff_8000_0000_0000_0000, 0x3fff << 112);
        let minus_three = (0xc000_c000_0000_0000_0000, 0xc000_8000 << 96);
        let infinity = (0x7fff_8000_0000_0000_0000, 0x7fff << 112);
        let least = (1, 1 << 49);
        for (x87, quadruple) in [(0, 0), one, minus_three, infinity, least] {
            assert_eq!((x87_to_quadruple(x87), quadruple_to_x87(quadruple)), (quadruple, x87));
        }
        assert_eq!(quadruple_to_x87(one.1 - 1), one.0, "rounding carries into the exponent");
        assert_eq!(quadruple_to_x87(infinity.1 + 1), infinity.0 | 1 << 62, "a NaN stays a NaN");
    }
}
