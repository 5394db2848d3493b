//! The list of basic types alone: its length, its hash, and its prefixes.

use super::{Datatype, PerBlock, Shape};
use crate::Basic;

/// A digest of a list of basic types. Equal lists have equal signatures, whatever their layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The type of all entries, if they have one. [`Basic::Byte`] if any entry is untyped, or if there is none.
    pub basic: Option<Basic>,
    /// A hash of a mixed list; 0 if `basic` is set.
    pub hash: u32,
}

impl From<Basic> for Signature {
    #[inline]
    fn from(basic: Basic) -> Signature {
        Signature { basic: Some(basic), hash: 0 }
    }
}

/// A polynomial hash modulo a prime: the hash of two joined lists follows from the hashes of the two.
#[derive(Clone, Copy)]
struct Hash {
    value: u64,
    /// `BASE` to the power of the list's length.
    shift: u64,
}

impl Hash {
    const PRIME: u64 = (1 << 61) - 1;
    const BASE: u64 = 0x1E37_79B9_7F4A_7C15;
    const EMPTY: Hash = Hash { value: 0, shift: 1 };

    fn then(self, next: Hash) -> Hash {
        let multiply_add = |a: u64, b: u64, c: u64| {
            let wide = u128::from(a) * u128::from(b) + u128::from(c);
            let folded = (wide as u64 & Hash::PRIME) + (wide >> 61) as u64;
            if folded >= Hash::PRIME { folded - Hash::PRIME } else { folded }
        };
        Hash { value: multiply_add(self.value, next.shift, next.value), shift: multiply_add(self.shift, next.shift, 0) }
    }

    #[inline]
    fn repeated(self, count: usize) -> Hash {
        let Some(bits) = count.checked_ilog2() else { return Hash::EMPTY };
        (0..bits)
            .rev()
            .fold(self, |all, bit| if count >> bit & 1 == 1 { all.then(all).then(self) } else { all.then(all) })
    }
}

/// A summary of a list of basic types. `None` from its functions means overflow.
#[derive(Clone, Copy)]
pub(super) struct Entries {
    pub size: usize,
    count: usize,
    /// One bit for each basic type that occurs.
    kinds: u32,
    hash: Hash,
}

impl Entries {
    const EMPTY: Entries = Entries { size: 0, count: 0, kinds: 0, hash: Hash::EMPTY };

    pub fn of(shape: &Shape) -> Option<Entries> {
        match shape {
            Shape::Basic(basic) => {
                let hash = Hash { value: *basic as u64 + 1, shift: Hash::BASE };
                Some(Entries { size: basic.size(), count: 1, kinds: 1 << *basic as u32, hash })
            }
            Shape::Strided { count, length, of, .. } => of.0.entries.repeated(count.checked_mul(*length)?),
            Shape::Blocks { displacements, lengths, types: PerBlock::Same(of) } => {
                of.0.entries.repeated(match lengths {
                    PerBlock::Same(length) => length.checked_mul(displacements.len())?,
                    PerBlock::Each(lengths) => lengths.iter().copied().try_fold(0, usize::checked_add)?,
                })
            }
            Shape::Blocks { lengths, types: PerBlock::Each(types), .. } => (types.iter().enumerate())
                .try_fold(Entries::EMPTY, |all, (block, of)| all.then(of.0.entries.repeated(*lengths.get(block))?)),
            Shape::Grid { axes, of } => axes.iter().try_fold(of.0.entries, |all, axis| all.repeated(axis.count)),
            Shape::Resized { of, .. } => Some(of.0.entries),
        }
    }

    fn then(self, next: Entries) -> Option<Entries> {
        let size = Some(self.size + next.size).filter(|&size| isize::try_from(size).is_ok())?;
        let hash = self.hash.then(next.hash);
        Some(Entries { size, count: self.count + next.count, kinds: self.kinds | next.kinds, hash })
    }

    fn repeated(self, count: usize) -> Option<Entries> {
        let size = self.size.checked_mul(count).filter(|&size| isize::try_from(size).is_ok())?;
        let kinds = if count == 0 { 0 } else { self.kinds };
        Some(Entries { size, count: self.count * count, kinds, hash: self.hash.repeated(count) })
    }

    /// The type of all entries, if there are entries and all have the same type.
    #[inline]
    fn only(&self) -> Option<Basic> {
        Basic::from_code(self.kinds.trailing_zeros() as u8).filter(|_| self.kinds.is_power_of_two())
    }

    #[inline]
    fn signature(&self, count: usize) -> Signature {
        if count == 0 || self.kinds == 0 || self.kinds & (1 << Basic::Byte as u32) != 0 {
            return Basic::Byte.into();
        }
        self.only().map(Signature::from).unwrap_or_else(|| {
            let value = self.hash.repeated(count).value;
            Signature { basic: None, hash: (value ^ (value >> 32)) as u32 }
        })
    }
}

impl Datatype {
    /// The signature of `count` elements.
    #[inline]
    pub fn signature(&self, count: usize) -> Signature {
        self.0.entries.signature(count)
    }

    /// The signature of the first `bytes` packed bytes of an array: what a shorter message must have to match.
    ///
    /// `None` if they end inside a basic element.
    pub fn signature_of_bytes(&self, bytes: usize) -> Option<Signature> {
        match self.0.entries.only() {
            Some(basic) => bytes.is_multiple_of(basic.size()).then(|| self.signature(bytes)),
            None => self.prefix(bytes, |entries| entries.size).map(|entries| entries.signature(1)),
        }
    }

    /// The basic elements in the first `bytes` packed bytes of an array; `None` if they end inside one.
    ///
    /// MPI: `MPI_Get_elements`.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.prefix(bytes, |entries| entries.size).map(|entries| entries.count)
    }

    /// The packed bytes of the first `elements` basic elements of an array; `None` if it cannot hold so many.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        self.prefix(elements, |entries| entries.count).map(|entries| entries.size)
    }

    /// A bit for each basic type that occurs in it, by their codes.
    #[doc(hidden)]
    #[inline]
    pub fn basic_types(&self) -> u32 {
        self.0.entries.kinds
    }

    /// The types of its first two entries, if it is nothing but such pairs.
    #[doc(hidden)]
    pub fn as_pairs(&self) -> Option<[Basic; 2]> {
        let first = (self.size() > 0).then(|| self.basic_at(0))?;
        let second = self.basic_at(first.size());
        let pair = first.datatype().0.entries.then(second.datatype().0.entries)?;
        let pairs = pair.repeated(self.size() / pair.size)?;
        (pairs.size == self.size() && pairs.hash.value == self.0.entries.hash.value).then_some([first, second])
    }

    /// The type of the entry that holds the packed byte `byte` of an array that is not empty.
    pub(crate) fn basic_at(&self, byte: usize) -> Basic {
        let mut byte = byte % self.size();
        match &self.0.shape {
            Shape::Basic(basic) => *basic,
            Shape::Blocks { lengths, types: PerBlock::Each(types), .. } => {
                let mut block = 0;
                while let Some(rest) = byte.checked_sub(lengths.get(block) * types[block].size()) {
                    (byte, block) = (rest, block + 1);
                }
                types[block].basic_at(byte)
            }
            shape => shape.children()[0].basic_at(byte),
        }
    }

    /// The first entries of an array of this type, up to exactly `amount` by `measure`.
    fn prefix(&self, mut amount: usize, measure: fn(&Entries) -> usize) -> Option<Entries> {
        let (mut taken, mut inside) = (Entries::EMPTY, self);
        while amount > 0 {
            let unit = measure(&inside.0.entries);
            taken = taken.then(inside.0.entries.repeated(amount.checked_div(unit)?)?)?;
            amount %= unit;
            inside = match &inside.0.shape {
                _ if amount == 0 => break,
                Shape::Blocks { lengths, types: PerBlock::Each(types), .. } => {
                    let mut block = 0;
                    loop {
                        let whole = types[block].0.entries.repeated(*lengths.get(block))?;
                        let Some(rest) = amount.checked_sub(measure(&whole)) else { break &types[block] };
                        (taken, amount, block) = (taken.then(whole)?, rest, block + 1);
                    }
                }
                shape => shape.children().first()?,
            };
        }
        Some(taken)
    }
}
