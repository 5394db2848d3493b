//! The portable representation `external32`: big-endian, with the sizes that the standard fixes.

use std::ops::Range;

use ringmesh_datatypes::Basic;
use ringmesh_engine::Buffer;

use super::entries::Entries;
use super::named::{Element, Scalar};
use super::pack::{advance, total};
use super::{Description, get};
use crate::abi::*;
use crate::errors::{Result, ensure};
use crate::scratch::Scratch;

const _: () = assert!(cfg!(target_endian = "little"));

/// The external bytes that are converted in one step, so that the packed copy stays in the cache.
const STEP: usize = 32 << 10;

fn scalars(element: Element) -> impl Iterator<Item = Scalar> {
    match element {
        Element::Scalar(scalar) => [Some(scalar), None],
        Element::Pair(value, index) => [Some(value), Some(index)],
    }
    .into_iter()
    .flatten()
}

/// The external size of a predefined type.
pub fn size_of(_: DatatypeHandle, element: Element) -> Result<usize> {
    Ok(scalars(element).map(|scalar| usize::from(scalar.external_size)).sum())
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

fn reverse_each<const N: usize>(from: &[u8], to: &mut [u8]) {
    for (from, to) in from.as_chunks::<N>().0.iter().zip(to.as_chunks_mut::<N>().0) {
        *to = std::array::from_fn(|byte| from[N - 1 - byte]);
    }
}

/// Converts `count` scalars off the front of `from` to the front of `to`; with `PACK`, to the external form.
fn convert<const PACK: bool>(scalar: Scalar, count: usize, from: &mut &[u8], to: &mut &mut [u8]) {
    let (numbers, native_size, external_size) = parts(scalar);
    let (from_size, to_size) = if PACK { (native_size, external_size) } else { (external_size, native_size) };
    let both = from.split_off(..count * numbers * from_size).zip(to.split_off_mut(..count * numbers * to_size));
    let (from, to) = both.expect("the sizes of both buffers come from the same type");
    match (from_size, to_size) {
        (1, 1) => to.copy_from_slice(from),
        (2, 2) => reverse_each::<2>(from, to),
        (4, 4) => reverse_each::<4>(from, to),
        (8, 8) => reverse_each::<8>(from, to),
        _ => (from.chunks_exact(from_size).zip(to.chunks_exact_mut(to_size)))
            .for_each(|(from, to)| if PACK { encode(scalar, from, to) } else { decode(scalar, from, to) }),
    }
}

fn encode(scalar: Scalar, native: &[u8], external: &mut [u8]) {
    let bits = native.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
    let bits = if is_x87(scalar) { x87_to_quadruple(bits) } else { bits };
    external.copy_from_slice(&bits.to_be_bytes()[16 - external.len()..]);
}

fn decode(scalar: Scalar, external: &[u8], native: &mut [u8]) {
    // `long` is the one signed type that widens; `wchar_t` widens too, but is a code unit.
    let sign = if scalar.basic == Basic::I64 && external[0] >= 0x80 { u128::MAX } else { 0 };
    let bits = external.iter().fold(sign, |bits, &byte| bits << 8 | u128::from(byte));
    let bits = if is_x87(scalar) { quadruple_to_x87(bits) } else { bits };
    native.copy_from_slice(&bits.to_le_bytes()[..native.len()]);
}

/// Converts a buffer to or from `external32`, in order and any part at a time.
pub struct Converter {
    memory: Buffer,
    entries: Entries,
    external_len: usize,
    done: usize,
    /// Holds the packed bytes of one step. No value is more than twice as long as its external form.
    packed: Scratch,
}

impl Converter {
    /// `memory` consists of elements of `description`.
    pub fn new(memory: Buffer, description: &Description) -> Result<Converter> {
        let entries = Entries::of(description, &size_of)?;
        let (external_len, packed) = (entries.stored_len(memory.len())?, Scratch::new(memory.len().min(2 * STEP))?);
        Ok(Converter { memory, entries, external_len, done: 0, packed })
    }

    pub fn external_len(&self) -> usize {
        self.external_len
    }

    /// The packed bytes of memory that have been converted.
    pub fn done(&self) -> usize {
        self.done
    }

    /// Converts as many of the next values as fit whole in `external`, and returns the bytes that they take.
    pub fn pack(&mut self, external: &mut [u8]) -> usize {
        self.in_steps(external.len(), |Converter { memory, entries, done, packed, .. }, room| {
            packed.copy_from(&memory.slice(*done, packed.len().min(memory.len() - *done)));
            convert_values::<true>(entries, *done..memory.len(), room.len(), packed.bytes(), &mut external[room])
        })
    }

    /// Converts the whole values in `external`, and returns the bytes that they took.
    pub fn unpack(&mut self, external: &[u8]) -> usize {
        self.in_steps(external.len(), |Converter { memory, entries, done, packed, .. }, room| {
            let lens =
                convert_values::<false>(entries, *done..memory.len(), room.len(), &external[room], packed.bytes());
            packed.copy_to(&memory.slice(*done, lens.0));
            lens
        })
    }

    /// `step` gets a range of the external bytes, and returns what [`Entries::take`] does.
    fn in_steps(&mut self, len: usize, mut step: impl FnMut(&mut Self, Range<usize>) -> (usize, usize)) -> usize {
        let mut used = 0;
        while self.done < self.memory.len()
            && let (packed @ 1.., external) = step(self, used..len.min(used + STEP))
        {
            (self.done, used) = (self.done + packed, used + external);
        }
        used
    }
}

/// As [`Entries::take`].
fn convert_values<const PACK: bool>(
    entries: &Entries,
    packed: Range<usize>,
    room: usize,
    mut from: &[u8],
    mut to: &mut [u8],
) -> (usize, usize) {
    entries.take(packed, room, |element, count| match element {
        Element::Scalar(scalar) => convert::<PACK>(scalar, count, &mut from, &mut to),
        Element::Pair(..) => {
            (0..count).flat_map(|_| scalars(element)).for_each(|scalar| convert::<PACK>(scalar, 1, &mut from, &mut to));
        }
    })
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
    let mut converter = Converter::new(input.buffer(count, datatype)?, &get(datatype)?.description)?;
    let len = converter.external_len();
    advance(output, size, position, len, |output| {
        let mut external = Scratch::new(len)?;
        converter.pack(external.bytes());
        external.copy_to(&output.buffer(len as i64, BYTE)?);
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
    let mut converter = Converter::new(output.buffer(count, datatype)?, &get(datatype)?.description)?;
    let len = converter.external_len();
    advance(input, size, position, len, |input| {
        converter.unpack(Scratch::copy_of(&input.buffer(len as i64, BYTE)?)?.bytes());
        Ok(())
    })
}

pub fn pack_external_size(representation: Text, count: i64, datatype: DatatypeHandle, size: CountOut) -> Result<()> {
    check_representation(representation)?;
    let datatype = get(datatype)?;
    size.set(Entries::of(&datatype.description, &size_of)?.stored_len(total(count, datatype.layout().size())?)?);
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
