//! From a value to its bytes.

use serde::ser::{self, Serialize, Serializer};

use super::format::{self, Depth, Error, Result};
use super::numbers::as_numbers;
use crate::Basic;

pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    let mut encoder = Encoder { bytes: Vec::with_capacity(128), depth: Depth::default() };
    encoder.value(value)?;
    Ok(encoder.bytes)
}

struct Encoder {
    bytes: Vec<u8>,
    depth: Depth,
}

impl Encoder {
    #[inline]
    fn value(&mut self, value: &(impl Serialize + ?Sized)) -> Result<()> {
        match as_numbers(value) {
            Some((basic, bytes)) => self.counted(format::NUMBERS + basic as u8, bytes),
            None => value.serialize(self),
        }
    }

    fn nested(&mut self, value: &(impl Serialize + ?Sized)) -> Result<()> {
        self.depth.enter()?;
        self.value(value).inspect(|()| self.depth.leave())
    }

    #[inline]
    fn fixed(&mut self, marker: u8, bytes: &[u8]) -> Result<()> {
        self.bytes.push(marker);
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn counted(&mut self, marker: u8, bytes: &[u8]) -> Result<()> {
        let mut len = bytes.len();
        // The slack is for what follows a long list, which would otherwise be moved.
        self.bytes.try_reserve(len + 64).map_err(|_| Error::new("there is no memory for it"))?;
        self.bytes.push(marker);
        while len >= 0x80 {
            self.bytes.push(len as u8 | 0x80);
            len >>= 7;
        }
        self.fixed(len as u8, bytes)
    }

    #[inline]
    fn open(&mut self, marker: u8) -> Result<&mut Self> {
        self.depth.enter()?;
        self.bytes.push(marker);
        Ok(self)
    }

    #[inline]
    fn open_variant(&mut self, name: &str) -> Result<&mut Self> {
        self.open(format::MAP)?.serialize_str(name).map(|()| self)
    }

    #[inline]
    fn close(&mut self, levels: usize) -> Result<()> {
        for _ in 0..levels {
            self.depth.leave();
            self.bytes.push(format::END);
        }
        Ok(())
    }
}

macro_rules! numbers {
    ($($method:ident($number:ty) => $basic:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $number) -> Result<()> {
            self.fixed(format::NUMBER + Basic::$basic as u8, &value.to_le_bytes())
        }
    )*};
}

impl Serializer for &mut Encoder {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers! {
        serialize_i8(i8) => I8, serialize_i16(i16) => I16, serialize_i32(i32) => I32, serialize_i64(i64) => I64,
        serialize_u8(u8) => U8, serialize_u16(u16) => U16, serialize_u32(u32) => U32, serialize_u64(u64) => U64,
        serialize_i128(i128) => I128, serialize_u128(u128) => U128, serialize_f32(f32) => F32, serialize_f64(f64) => F64,
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result<()> {
        self.fixed(if value { format::TRUE } else { format::FALSE }, &[])
    }

    fn serialize_char(self, value: char) -> Result<()> {
        self.fixed(format::CHAR, &u32::from(value).to_le_bytes())
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result<()> {
        self.counted(format::STRING, value.as_bytes())
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<()> {
        self.counted(format::BYTES, value)
    }

    fn serialize_none(self) -> Result<()> {
        self.fixed(format::NONE, &[])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        self.bytes.push(format::SOME);
        self.nested(value)
    }

    fn serialize_unit(self) -> Result<()> {
        self.fixed(format::UNIT, &[])
    }

    fn serialize_unit_struct(self, _: &str) -> Result<()> {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<()> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result<()> {
        self.nested(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, variant: &str, value: &T) -> Result<()> {
        self.open_variant(variant)?.value(value)?;
        self.close(1)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Self> {
        self.open(format::SEQUENCE)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self> {
        self.open(format::SEQUENCE)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self> {
        self.open(format::SEQUENCE)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Self> {
        self.open_variant(variant)?.open(format::SEQUENCE)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self> {
        self.open(format::MAP)
    }

    #[inline]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Self> {
        self.open(format::MAP)
    }

    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Self> {
        self.open_variant(variant)?.open(format::MAP)
    }
}

/// Implements each trait for the parts of a compound value, which has opened so many levels.
macro_rules! compounds {
    ($($compound:ident closes $levels:literal { $($method:ident($($name:ident)?)),* })*) => {$(
        impl ser::$compound for &mut Encoder {
            type Ok = ();
            type Error = Error;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result<()> {
                    $(self.serialize_str($name)?;)?
                    self.value(value)
                }
            )*

            #[inline]
            fn end(self) -> Result<()> {
                self.close($levels)
            }
        }
    )*};
}

compounds! {
    SerializeSeq closes 1 { serialize_element() }
    SerializeTuple closes 1 { serialize_element() }
    SerializeTupleStruct closes 1 { serialize_field() }
    SerializeTupleVariant closes 2 { serialize_field() }
    SerializeMap closes 1 { serialize_key(), serialize_value() }
    SerializeStruct closes 1 { serialize_field(name) }
    SerializeStructVariant closes 2 { serialize_field(name) }
}
