//! The type map as the standard defines it: a plain list, built with no cleverness.

use ringmesh_datatypes::{Basic, Datatype, Error, Selection};

use crate::description::{Description, basic_named};

#[derive(Clone, Default)]
pub struct TypeMap {
    pub entries: Vec<(Basic, isize)>,
    /// The lower and upper bound markers.
    markers: Vec<(isize, isize)>,
}

impl TypeMap {
    pub fn of(description: &Description) -> TypeMap {
        use Description::*;
        let at = |of: &Description, blocks: Vec<(usize, isize)>, in_extents: bool| {
            let (old, mut map) = (TypeMap::of(of), TypeMap::default());
            let unit = if in_extents { old.extent() } else { 1 };
            blocks.into_iter().for_each(|(length, displacement)| map.push(&old, length, displacement * unit));
            map
        };
        let strided =
            |count: usize, length: usize, stride: isize| (0..count as isize).map(|i| (length, i * stride)).collect();
        let paired =
            |lengths: &[usize], places: &[isize]| lengths.iter().copied().zip(places.iter().copied()).collect();
        let uniform = |length: usize, places: &[isize]| places.iter().map(|&place| (length, place)).collect();
        match description {
            Named { name } => TypeMap { entries: vec![(basic_named(name), 0)], markers: vec![] },
            Contiguous { count, of } => at(of, vec![(*count, 0)], true),
            Vector { count, blocklength, stride, of } => at(of, strided(*count, *blocklength, *stride), true),
            Hvector { count, blocklength, stride, of } => at(of, strided(*count, *blocklength, *stride), false),
            Indexed { blocklengths, displacements, of } => at(of, paired(blocklengths, displacements), true),
            Hindexed { blocklengths, displacements, of } => at(of, paired(blocklengths, displacements), false),
            IndexedBlock { blocklength, displacements, of } => at(of, uniform(*blocklength, displacements), true),
            HindexedBlock { blocklength, displacements, of } => at(of, uniform(*blocklength, displacements), false),
            Struct { blocklengths, displacements, types } => {
                let mut map = TypeMap::default();
                (0..types.len()).for_each(|i| map.push(&TypeMap::of(&types[i]), blocklengths[i], displacements[i]));
                map
            }
            Subarray { sizes, subsizes, starts, order, of } => {
                TypeMap::of(of).in_array(sizes, order, |d, index| (starts[d]..starts[d] + subsizes[d]).contains(&index))
            }
            Darray { rank, gsizes, distribs, dargs, psizes, order, of, .. } => {
                TypeMap::of(of).in_array(gsizes, order, |d, index| {
                    let block = match distribs[d].as_str() {
                        "block" => dargs[d].unwrap_or(gsizes[d].div_ceil(psizes[d])),
                        "cyclic" => dargs[d].unwrap_or(1),
                        _ => gsizes[d],
                    };
                    index / block % psizes[d] == rank / psizes[d + 1..].iter().product::<usize>() % psizes[d]
                })
            }
            Resized { lb, extent, of } => TypeMap { markers: vec![(*lb, lb + extent)], ..TypeMap::of(of) },
            Dup { of } => TypeMap::of(of),
        }
    }

    pub fn push(&mut self, old: &TypeMap, count: usize, displacement: isize) {
        let extent = old.extent();
        for origin in (0..count as isize).map(|index| displacement + index * extent) {
            self.entries.extend(old.entries.iter().map(|&(basic, at)| (basic, origin + at)));
            self.markers.extend(old.markers.iter().map(|&(lower, upper)| (origin + lower, origin + upper)));
        }
    }

    fn in_array(self, sizes: &[usize], order: &str, holds: impl Fn(usize, usize) -> bool) -> TypeMap {
        let mut dimensions: Vec<_> = (0..sizes.len()).collect();
        if order == "c" {
            dimensions.reverse();
        }
        dimensions.into_iter().fold(self, |old, dimension| {
            let (mut map, extent) = (TypeMap::default(), old.extent());
            let held = (0..sizes[dimension]).filter(|&index| holds(dimension, index));
            held.for_each(|index| map.push(&old, 1, index as isize * extent));
            TypeMap { markers: vec![(0, sizes[dimension] as isize * extent)], ..map }
        })
    }

    /// The displacement of each packed byte.
    pub fn places(&self) -> Vec<isize> {
        self.entries.iter().flat_map(|&(basic, at)| at..at + basic.size() as isize).collect()
    }

    pub fn true_bounds(&self) -> (isize, isize) {
        let ends = self.entries.iter().map(|&(basic, at)| at + basic.size() as isize);
        (self.entries.iter().map(|entry| entry.1).min().unwrap_or(0), ends.max().unwrap_or(0))
    }

    pub fn bounds(&self) -> (isize, isize) {
        let marked = self.markers.iter().map(|mark| mark.0).min().zip(self.markers.iter().map(|mark| mark.1).max());
        marked.unwrap_or_else(|| {
            let (lower, upper) = self.true_bounds();
            let align = self.entries.iter().map(|entry| entry.0.align()).max().unwrap_or(1);
            (lower, lower + upper.abs_diff(lower).next_multiple_of(align) as isize)
        })
    }

    fn extent(&self) -> isize {
        let (lower, upper) = self.bounds();
        upper - lower
    }
}

/// Checks that `count` elements, moved in chunks that end at `cuts`, are the bytes at `places`.
/// Returns whether a view refuses to receive into them.
pub fn check_moves(datatype: &Datatype, count: usize, places: &[isize], cuts: &[usize]) -> bool {
    let (low, high) = (places.iter().copied().fold(0, isize::min), places.iter().copied().fold(0, isize::max));
    let memory: Vec<u8> = (0..=(high - low) as u32).map(|at| (at.wrapping_mul(0x9E37_79B1) >> 24) as u8 | 1).collect();
    let (mut packed, mut unpacked) = (vec![0; places.len()], vec![0; memory.len()]);
    let mut cuts: Vec<_> = cuts.iter().map(|cut| cut % (places.len() + 1)).chain([0, places.len()]).collect();
    cuts.sort();
    // Backwards, since no chunk may depend on an earlier one or spill into a later one.
    for (start, len) in cuts.windows(2).rev().map(|pair| (pair[0], pair[1] - pair[0])) {
        // SAFETY: the buffers hold all places, which are the datatype's unless the test fails.
        unsafe {
            datatype.pack(memory.as_ptr().offset(-low), start, packed.as_mut_ptr().add(start), len);
            datatype.unpack(unpacked.as_mut_ptr().offset(-low), start, packed.as_ptr().add(start), len);
        }
    }
    let mut expected = vec![0; memory.len()];
    places.iter().for_each(|place| expected[place.abs_diff(low)] = memory[place.abs_diff(low)]);
    assert!(packed.iter().eq(places.iter().map(|place| &memory[place.abs_diff(low)])), "packed wrongly:\n{datatype}");
    assert!(unpacked == expected, "unpacked wrongly:\n{datatype}");
    match Selection::typed(low.unsigned_abs(), count, datatype).unwrap().view_mut(&mut unpacked) {
        Ok(_) => false,
        Err(Error::Overlap(byte)) => places.iter().filter(|&&place| place == byte + low).count() > 1,
        Err(error) => panic!("{error}"),
    }
}
