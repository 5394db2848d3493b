//! The constructors, with the meaning and the order of arguments of their MPI namesakes.

use std::sync::OnceLock;

use super::{Datatype, PerBlock, Shape};
use crate::{Basic, Error};

impl Datatype {
    /// One entry at displacement 0.
    #[inline]
    pub fn basic(basic: Basic) -> Datatype {
        basic.datatype().clone()
    }

    /// `count` elements in a row.
    ///
    /// MPI: `MPI_Type_contiguous`.
    pub fn contiguous(count: usize, of: &Datatype) -> Result<Datatype, Error> {
        Datatype::new("contiguous", Shape::Strided { count: 1, length: count, stride: 0, of: of.clone() })
    }

    /// `count` blocks of `length` elements, which start `stride` elements apart.
    ///
    /// MPI: `MPI_Type_vector`.
    pub fn vector(count: usize, length: usize, stride: isize, of: &Datatype) -> Result<Datatype, Error> {
        let stride = if count > 1 { of.displacement_of(stride, "vector")? } else { 0 };
        Datatype::new("vector", Shape::Strided { count, length, stride, of: of.clone() })
    }

    /// `count` blocks of `length` elements, which start `stride` bytes apart.
    ///
    /// MPI: `MPI_Type_create_hvector`.
    pub fn hvector(count: usize, length: usize, stride: isize, of: &Datatype) -> Result<Datatype, Error> {
        Datatype::new("hvector", Shape::Strided { count, length, stride, of: of.clone() })
    }

    /// Blocks of `lengths[i]` elements, at `displacements[i]` elements.
    ///
    /// MPI: `MPI_Type_indexed`.
    pub fn indexed(lengths: &[usize], displacements: &[isize], of: &Datatype) -> Result<Datatype, Error> {
        let displacements = of.displacements_of(displacements, "indexed")?;
        blocks("indexed", displacements, PerBlock::Each(lengths.into()), PerBlock::Same(of.clone()))
    }

    /// Blocks of `lengths[i]` elements, at `displacements[i]` bytes.
    ///
    /// MPI: `MPI_Type_create_hindexed`.
    pub fn hindexed(lengths: &[usize], displacements: &[isize], of: &Datatype) -> Result<Datatype, Error> {
        blocks("hindexed", displacements.into(), PerBlock::Each(lengths.into()), PerBlock::Same(of.clone()))
    }

    /// Blocks of `length` elements, at `displacements[i]` elements.
    ///
    /// MPI: `MPI_Type_create_indexed_block`.
    pub fn indexed_block(length: usize, displacements: &[isize], of: &Datatype) -> Result<Datatype, Error> {
        let displacements = of.displacements_of(displacements, "indexed_block")?;
        blocks("indexed_block", displacements, PerBlock::Same(length), PerBlock::Same(of.clone()))
    }

    /// Blocks of `length` elements, at `displacements[i]` bytes.
    ///
    /// MPI: `MPI_Type_create_hindexed_block`.
    pub fn hindexed_block(length: usize, displacements: &[isize], of: &Datatype) -> Result<Datatype, Error> {
        blocks("hindexed_block", displacements.into(), PerBlock::Same(length), PerBlock::Same(of.clone()))
    }

    /// A struct: blocks of `lengths[i]` elements of `types[i]`, at `displacements[i]` bytes.
    ///
    /// MPI: `MPI_Type_create_struct`.
    pub fn structure(lengths: &[usize], displacements: &[isize], types: &[Datatype]) -> Result<Datatype, Error> {
        blocks("struct", displacements.into(), PerBlock::Each(lengths.into()), PerBlock::Each(types.into()))
    }

    /// The entries of `of`, with other bounds.
    ///
    /// MPI: `MPI_Type_create_resized`.
    pub fn resized(lower_bound: isize, extent: isize, of: &Datatype) -> Result<Datatype, Error> {
        Datatype::new("resized", Shape::Resized { lower_bound, extent, of: of.clone() })
    }

    /// The same type map. It adds no level of nesting, since datatypes are immutable.
    ///
    /// MPI: `MPI_Type_dup`.
    pub fn dup(&self) -> Datatype {
        self.clone()
    }

    fn displacement_of(&self, index: isize, name: &'static str) -> Result<isize, Error> {
        index.checked_mul(self.extent()).ok_or(Error::Overflow(name))
    }

    fn displacements_of(&self, indices: &[isize], name: &'static str) -> Result<Box<[isize]>, Error> {
        let (extent, mut overflows) = (self.extent(), false);
        let scaled = indices.iter().map(|index| index.overflowing_mul(extent));
        let displacements = scaled.inspect(|scaled| overflows |= scaled.1).map(|scaled| scaled.0).collect();
        if overflows { Err(Error::Overflow(name)) } else { Ok(displacements) }
    }
}

impl Basic {
    /// The datatype of one such entry, without a change to any reference count.
    #[inline]
    pub fn datatype(self) -> &'static Datatype {
        static ALL: [OnceLock<Datatype>; Basic::COUNT] = [const { OnceLock::new() }; Basic::COUNT];
        ALL[self as usize].get_or_init(|| Datatype::new(self.name(), Shape::Basic(self)).expect("one entry fits"))
    }
}

fn blocks(
    name: &'static str,
    displacements: Box<[isize]>,
    lengths: PerBlock<usize>,
    types: PerBlock<Datatype>,
) -> Result<Datatype, Error> {
    if let PerBlock::Each(lengths) = &lengths {
        same_length(name, ("block lengths", lengths.len()), ("displacements", displacements.len()))?;
    }
    if let PerBlock::Each(types) = &types {
        same_length(name, ("types", types.len()), ("displacements", displacements.len()))?;
    }
    Datatype::new(name, Shape::Blocks { displacements, lengths, types })
}

/// Checks that two lists of arguments, each given by its name and length, are equally long.
pub(super) fn same_length(name: &str, a: (&str, usize), b: (&str, usize)) -> Result<(), Error> {
    if a.1 == b.1 {
        Ok(())
    } else {
        Err(Error::InvalidArgument(format!("{name}: {} {} but {} {}", a.1, a.0, b.1, b.0)))
    }
}
