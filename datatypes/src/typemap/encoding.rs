//! A datatype as bytes, so that another process can lay data out by it.
//!
//! The encoding lists each distinct node once, children first and the root last. A node is a tag and its numbers,
//! all as LEB128 (signed ones in zigzag form); it names a child by its place in the list.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Axis, Datatype, Node, PerBlock, Shape};
use crate::{Basic, Error};

const BASIC: usize = 0;
const STRIDED: usize = 1;
const BLOCKS: usize = 2;
const GRID: usize = 3;
const RESIZED: usize = 4;

impl Datatype {
    /// Appends the description to `out`. Names of constructors and fields are left out.
    pub fn encode(&self, out: &mut Vec<u8>) {
        Writer { out, places: HashMap::new() }.node(self);
    }

    /// The datatype that [`encode`](Self::encode) wrote as exactly `bytes`.
    ///
    /// Any other bytes give an error or some valid datatype, in time and memory proportional to their length.
    pub fn decode(bytes: &[u8]) -> Result<Datatype, Error> {
        let mut reader = Reader { bytes, nodes: Vec::new() };
        while !reader.bytes.is_empty() {
            let node = reader.node()?;
            reader.nodes.push(node);
        }
        reader.nodes.pop().ok_or(Error::Malformed("it is empty"))
    }
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    places: HashMap<*const Node, usize>,
}

impl Writer<'_> {
    fn node(&mut self, datatype: &Datatype) {
        if self.places.contains_key(&Arc::as_ptr(&datatype.0)) {
            return;
        }
        datatype.0.shape.children().iter().for_each(|child| self.node(child));
        match &datatype.0.shape {
            Shape::Basic(basic) => self.numbers([BASIC, *basic as usize]),
            Shape::Strided { count, length, stride, of } => {
                self.numbers([STRIDED, *count, *length, zigzag(*stride), self.place(of)]);
            }
            Shape::Blocks { displacements, lengths, types } => {
                self.numbers([BLOCKS, displacements.len()]);
                self.numbers(displacements.iter().copied().map(zigzag));
                self.per_block(lengths, |_, length| *length);
                self.per_block(types, Writer::place);
            }
            Shape::Grid { axes, of } => {
                self.numbers([GRID, axes.len()]);
                self.numbers(axes.iter().flat_map(|axis| [axis.size, axis.start, axis.count, axis.block, axis.period]));
                self.numbers([self.place(of)]);
            }
            Shape::Resized { lower_bound, extent, of } => {
                self.numbers([RESIZED, zigzag(*lower_bound), zigzag(*extent), self.place(of)]);
            }
        }
        self.places.insert(Arc::as_ptr(&datatype.0), self.places.len());
    }

    fn place(&self, child: &Datatype) -> usize {
        self.places[&Arc::as_ptr(&child.0)]
    }

    fn per_block<T>(&mut self, values: &PerBlock<T>, number: impl Fn(&Self, &T) -> usize) {
        self.numbers([usize::from(matches!(values, PerBlock::Each(_)))]);
        values.stored().iter().for_each(|value| self.numbers([number(self, value)]));
    }

    fn numbers(&mut self, numbers: impl IntoIterator<Item = usize>) {
        for mut number in numbers {
            while number >= 0x80 {
                self.out.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.out.push(number as u8);
        }
    }
}

fn zigzag(number: isize) -> usize {
    ((number << 1) ^ (number >> (isize::BITS - 1))) as usize
}

struct Reader<'a> {
    bytes: &'a [u8],
    nodes: Vec<Datatype>,
}

impl Reader<'_> {
    fn node(&mut self) -> Result<Datatype, Error> {
        match self.number()? {
            BASIC => {
                let basic = u8::try_from(self.number()?).ok().and_then(Basic::from_code);
                basic.map(Datatype::basic).ok_or(Error::Malformed("unknown basic type"))
            }
            STRIDED => Datatype::hvector(self.number()?, self.number()?, self.signed()?, &self.child()?),
            BLOCKS => {
                let count = self.number()?;
                let displacements = self.list(count, Reader::signed)?;
                let (lengths, types) = (self.per_block(count, Reader::number)?, self.per_block(count, Reader::child)?);
                Datatype::new("blocks", Shape::Blocks { displacements, lengths, types })
            }
            GRID => {
                let count = self.number()?;
                Datatype::new("array", Shape::Grid { axes: self.list(count, Reader::axis)?, of: self.child()? })
            }
            RESIZED => Datatype::resized(self.signed()?, self.signed()?, &self.child()?),
            _ => Err(Error::Malformed("unknown constructor")),
        }
    }

    fn axis(&mut self) -> Result<Axis, Error> {
        let (size, start, count) = (self.number()?, self.number()?, self.number()?);
        let axis = Axis { size, start, count, block: self.number()?, period: self.number()? };
        axis.reach().map(|_| axis).ok_or(Error::Malformed("a selection reaches outside its array"))
    }

    fn child(&mut self) -> Result<Datatype, Error> {
        let place = self.number()?;
        self.nodes.get(place).cloned().ok_or(Error::Malformed("a type is used before it is described"))
    }

    fn per_block<T>(&mut self, count: usize, read: fn(&mut Self) -> Result<T, Error>) -> Result<PerBlock<T>, Error> {
        if self.number()? == 0 { read(self).map(PerBlock::Same) } else { self.list(count, read).map(PerBlock::Each) }
    }

    /// Grows with what is read, so a false `count` allocates nothing.
    fn list<T>(&mut self, count: usize, read: fn(&mut Self) -> Result<T, Error>) -> Result<Box<[T]>, Error> {
        (0..count).map(|_| read(self)).collect()
    }

    fn signed(&mut self) -> Result<isize, Error> {
        self.number().map(|number| (number >> 1) as isize ^ -((number & 1) as isize))
    }

    fn number(&mut self) -> Result<usize, Error> {
        let mut number = 0u128;
        for shift in (0..usize::BITS).step_by(7) {
            let byte = *self.bytes.split_off_first().ok_or(Error::Malformed("it ends early"))?;
            number |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return usize::try_from(number).map_err(|_| Error::Malformed("a number is too large"));
            }
        }
        Err(Error::Malformed("a number is too long"))
    }
}
