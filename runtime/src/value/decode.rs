//! From bytes to a value. Nothing in them is trusted.

use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::format::{self, CODE, Depth, Error, Result};
use super::numbers::NumberVec;
use crate::Basic;

/// With `numbers`, the bytes are a bare list of that type.
pub fn decode<T: DeserializeOwned>(input: &[u8], numbers: Option<Basic>) -> Result<T> {
    let implied = numbers.map(|basic| format::NUMBERS + basic as u8);
    let mut decoder = Decoder { input, implied, is_bare_list: implied.is_some(), depth: Depth::default() };
    let value = decoder.value(PhantomData)?;
    match decoder.input.len() {
        0 => Ok(value),
        left => Err(Error::new(format_args!("{left} bytes follow the value"))),
    }
}

struct Decoder<'de> {
    input: &'de [u8],
    /// The next marker, where the input has none: before a bare list, and within any list of numbers.
    implied: Option<u8>,
    /// The list has no length either.
    is_bare_list: bool,
    depth: Depth,
}

#[cold]
fn cut_short() -> Error {
    Error::new("the message ends within the value")
}

#[cold]
fn unknown(marker: u8) -> Error {
    Error::new(format_args!("the byte {marker:#04x} begins no value"))
}

fn basic_of(marker: u8) -> Result<Basic> {
    Basic::from_code(marker & CODE).ok_or_else(|| unknown(marker))
}

impl<'de> Decoder<'de> {
    #[inline]
    fn value<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let marker = self.peek()?;
        // Any other seed may do more than `Vec`'s own `Deserialize` does.
        if marker & !CODE == format::NUMBERS
            && typeid::of::<S>() == typeid::of::<PhantomData<S::Value>>()
            && let Some(mut numbers) = NumberVec::of(basic_of(marker)?)
        {
            self.marker()?;
            numbers.list().copy_from(self.numbers(basic_of(marker)?)?);
            return Ok(numbers.into_inner());
        }
        seed.deserialize(self)
    }

    #[inline]
    fn peek(&self) -> Result<u8> {
        self.implied.or(self.input.first().copied()).ok_or_else(cut_short)
    }

    #[inline]
    fn marker(&mut self) -> Result<u8> {
        self.implied.take().map_or_else(|| self.array().map(u8::from_le_bytes), Ok)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.input.split_first_chunk().ok_or_else(cut_short)?;
        self.input = rest;
        Ok(*bytes)
    }

    #[inline]
    fn counted(&mut self) -> Result<&'de [u8]> {
        let mut len = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let [digit] = self.array()?;
            len |= usize::from(digit & 0x7f) << shift;
            if digit < 0x80 {
                return self.input.split_off(..len).ok_or_else(cut_short);
            }
        }
        Err(cut_short())
    }

    #[inline]
    fn string(&mut self) -> Result<&'de str> {
        str::from_utf8(self.counted()?).map_err(Error::new)
    }

    fn numbers(&mut self, basic: Basic) -> Result<&'de [u8]> {
        let bytes =
            if std::mem::take(&mut self.is_bare_list) { std::mem::take(&mut self.input) } else { self.counted()? };
        if bytes.len().is_multiple_of(basic.size()) { Ok(bytes) } else { Err(cut_short()) }
    }

    #[inline]
    fn nested<R>(&mut self, visit: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        self.depth.enter()?;
        visit(self).inspect(|_| self.depth.leave())
    }

    /// Has `visit` read the parts of a sequence or a map, which must be all of them.
    #[inline]
    fn parts<R>(&mut self, visit: impl FnOnce(Parts<'_, 'de>) -> Result<R>) -> Result<R> {
        let value = self.nested(|decoder| visit(Parts { decoder, number: None }))?;
        if self.marker()? == format::END { Ok(value) } else { Err(too_many()) }
    }

    /// The same for a list of numbers.
    fn listed<R>(&mut self, basic: Basic, visit: impl FnOnce(Parts<'_, 'de>) -> Result<R>) -> Result<R> {
        let mut list =
            Decoder { input: self.numbers(basic)?, implied: None, is_bare_list: false, depth: Depth::default() };
        let value = visit(Parts { decoder: &mut list, number: Some(format::NUMBER + basic as u8) })?;
        if list.input.is_empty() { Ok(value) } else { Err(too_many()) }
    }

    fn number<V: Visitor<'de>>(&mut self, marker: u8, visitor: V) -> Result<V::Value> {
        match basic_of(marker)? {
            Basic::I8 => visitor.visit_i8(i8::from_le_bytes(self.array()?)),
            Basic::I16 => visitor.visit_i16(i16::from_le_bytes(self.array()?)),
            Basic::I32 => visitor.visit_i32(i32::from_le_bytes(self.array()?)),
            Basic::I64 => visitor.visit_i64(i64::from_le_bytes(self.array()?)),
            Basic::I128 => visitor.visit_i128(i128::from_le_bytes(self.array()?)),
            Basic::U8 => visitor.visit_u8(u8::from_le_bytes(self.array()?)),
            Basic::U16 => visitor.visit_u16(u16::from_le_bytes(self.array()?)),
            Basic::U32 => visitor.visit_u32(u32::from_le_bytes(self.array()?)),
            Basic::U64 => visitor.visit_u64(u64::from_le_bytes(self.array()?)),
            Basic::U128 => visitor.visit_u128(u128::from_le_bytes(self.array()?)),
            Basic::F32 => visitor.visit_f32(f32::from_le_bytes(self.array()?)),
            Basic::F64 => visitor.visit_f64(f64::from_le_bytes(self.array()?)),
            _ => Err(unknown(marker)),
        }
    }

    /// serde would round any number to a float without a word.
    #[inline]
    fn float<V: Visitor<'de>>(&mut self, wanted: Basic, visitor: V) -> Result<V::Value> {
        let marker = self.peek()?;
        if marker & !CODE == format::NUMBER && ![wanted, Basic::F32].contains(&basic_of(marker)?) {
            return Err(de::Error::invalid_type(de::Unexpected::Other(basic_of(marker)?.name()), &visitor));
        }
        self.deserialize_any(visitor)
    }
}

#[cold]
fn too_many() -> Error {
    Error::new("it has more elements than the type")
}

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.marker()? {
            format::UNIT => visitor.visit_unit(),
            format::FALSE => visitor.visit_bool(false),
            format::TRUE => visitor.visit_bool(true),
            format::NONE => visitor.visit_none(),
            format::SOME => self.nested(|decoder| visitor.visit_some(decoder)),
            format::CHAR => visitor.visit_char(u32::from_le_bytes(self.array()?).try_into().map_err(Error::new)?),
            format::STRING => visitor.visit_borrowed_str(self.string()?),
            format::BYTES => visitor.visit_borrowed_bytes(self.counted()?),
            format::SEQUENCE => self.parts(|parts| visitor.visit_seq(parts)),
            format::MAP => self.parts(|parts| visitor.visit_map(parts)),
            marker if marker & !CODE == format::NUMBER => self.number(marker, visitor),
            marker if marker & !CODE == format::NUMBERS => {
                self.listed(basic_of(marker)?, |parts| visitor.visit_seq(parts))
            }
            marker => Err(unknown(marker)),
        }
    }

    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.float(Basic::F32, visitor)
    }

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.float(Basic::F64, visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.peek()? {
            format::NONE | format::SOME | format::UNIT => self.deserialize_any(visitor),
            _ => self.nested(|decoder| visitor.visit_some(decoder)),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        self.nested(|decoder| visitor.visit_newtype_struct(decoder))
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        match self.peek()? {
            format::STRING => visitor.visit_enum(self.marker().and_then(|_| self.string())?.into_deserializer()),
            format::MAP => {
                self.marker().and_then(|_| self.parts(|parts| visitor.visit_enum(MapAccessDeserializer::new(parts))))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

/// The elements of a sequence or of a list of numbers, or the entries of a map.
struct Parts<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    /// In a list of numbers, the marker that each would have.
    number: Option<u8>,
}

impl<'de> de::SeqAccess<'de> for Parts<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let is_at_end =
            if self.number.is_some() { self.decoder.input.is_empty() } else { self.decoder.peek()? == format::END };
        if is_at_end {
            return Ok(None);
        }
        self.decoder.implied = self.number;
        self.decoder.value(seed).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.decoder.input.len() / basic_of(self.number?).ok()?.size())
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.decoder.value(seed)
    }
}
