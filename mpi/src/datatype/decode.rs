//! The arguments that a datatype was made with, kept for `MPI_Type_get_contents`.

use std::sync::Arc;

use super::{Description, Type, get};
use crate::abi::*;
use crate::errors::{Result, ensure};

/// A constructor's arguments in the standard's arrays. Adding them in the order of the C parameters gets that right.
pub(super) struct Recipe {
    pub combiner: i32,
    width: Width,
    integers: Vec<i32>,
    addresses: Vec<i64>,
    large_counts: Vec<i64>,
    pub types: Vec<Arc<Description>>,
}

impl Recipe {
    pub fn new(combiner: i32, width: Width) -> Recipe {
        let (integers, addresses, large_counts, types) = Default::default();
        Recipe { combiner, width, integers, addresses, large_counts, types }
    }

    /// Arguments that are an `int` in both forms.
    pub fn integers(mut self, values: &[i32]) -> Recipe {
        self.integers.extend(values);
        self
    }

    /// Arguments that are an `int`, or an `MPI_Count` in the large form.
    pub fn counts(mut self, values: &[i64]) -> Recipe {
        match self.width {
            Width::Int => self.integers.extend(values.iter().map(|&value| value as i32)),
            Width::Large => self.large_counts.extend(values),
        }
        self
    }

    /// Arguments that are an `MPI_Aint`, or an `MPI_Count` in the large form.
    pub fn addresses(mut self, values: &[i64]) -> Recipe {
        match self.width {
            Width::Int => self.addresses.extend(values),
            Width::Large => self.large_counts.extend(values),
        }
        self
    }

    pub fn of(mut self, old: &Type) -> Recipe {
        self.types.push(old.description.clone());
        self
    }

    /// Reads the arguments back.
    pub fn arguments(&self) -> Arguments<'_> {
        Arguments { width: self.width, integers: &self.integers, addresses: &self.addresses, large: &self.large_counts }
    }

    /// The length of one block of a struct.
    pub fn block_length(&self, block: usize) -> usize {
        match self.width {
            Width::Int => self.integers[1 + block] as usize,
            Width::Large => self.large_counts[1 + block] as usize,
        }
    }

    /// The integer arguments as the program passed them. The constants among them come last.
    fn integers_in(&self, abi: Abi) -> Vec<i32> {
        let mut integers = self.integers.clone();
        if let ([arrays @ .., order], COMBINER_SUBARRAY | COMBINER_DARRAY) = (&mut integers[..], self.combiner) {
            *order = abi.encode::<kind::Order>(*order);
            if self.combiner == COMBINER_DARRAY {
                let (dimensions, len) = (arrays[2] as usize, arrays.len());
                let (distributions, arguments) =
                    arrays[len - 3 * dimensions..len - dimensions].split_at_mut(dimensions);
                distributions.iter_mut().for_each(|value| *value = abi.encode::<kind::Distribution>(*value));
                arguments.iter_mut().for_each(|value| *value = abi.encode::<kind::Darg>(*value));
            }
        }
        integers
    }

    fn ensure_narrow(&self, handle: DatatypeHandle) -> Result<()> {
        ensure(self.large_counts.is_empty(), ERR_TYPE, || {
            format!("datatype {handle} was made by a large-count function; decode it with the _c forms")
        })
    }
}

/// The arguments of a [`Recipe`] that are yet to be read. Each method takes what its namesake added.
pub(super) struct Arguments<'a> {
    width: Width,
    integers: &'a [i32],
    addresses: &'a [i64],
    large: &'a [i64],
}

fn take<'a, T>(values: &mut &'a [T], len: usize) -> &'a [T] {
    values.split_off(..len).expect("arguments are read as they were added")
}

impl<'a> Arguments<'a> {
    pub fn integers(&mut self, len: usize) -> &'a [i32] {
        take(&mut self.integers, len)
    }

    pub fn counts(&mut self, len: usize) -> Vec<i64> {
        match self.width {
            Width::Int => self.integers(len).iter().map(|&count| count.into()).collect(),
            Width::Large => take(&mut self.large, len).to_vec(),
        }
    }

    /// One count that is not negative.
    pub fn count(&mut self) -> usize {
        self.counts(1)[0] as usize
    }

    pub fn addresses(&mut self, len: usize) -> Vec<i64> {
        take(if self.width == Width::Int { &mut self.addresses } else { &mut self.large }, len).to_vec()
    }
}

pub fn type_get_envelope(
    handle: DatatypeHandle,
    integers: CountOut,
    addresses: CountOut,
    types: CountOut,
    combiner: Out<i32>,
) -> Result<()> {
    get(handle)?.description.recipe.ensure_narrow(handle)?;
    envelope(handle, [Some(integers), Some(addresses), None, Some(types)], combiner)
}

pub fn type_get_envelope_c(
    handle: DatatypeHandle,
    integers: CountOut,
    addresses: CountOut,
    large_counts: CountOut,
    types: CountOut,
    combiner: Out<i32>,
) -> Result<()> {
    envelope(handle, [integers, addresses, large_counts, types].map(Some), combiner)
}

fn lengths(recipe: &Recipe) -> [usize; 4] {
    [recipe.integers.len(), recipe.addresses.len(), recipe.large_counts.len(), recipe.types.len()]
}

fn envelope(handle: DatatypeHandle, outputs: [Option<CountOut>; 4], combiner: Out<i32>) -> Result<()> {
    let datatype = get(handle)?;
    for (output, length) in outputs.into_iter().zip(lengths(&datatype.description.recipe)) {
        output.inspect(|output| output.set(length));
    }
    combiner.set(datatype.description.recipe.combiner);
    Ok(())
}

pub fn type_get_contents(
    handle: DatatypeHandle,
    max_integers: i64,
    max_addresses: i64,
    max_types: i64,
    integers: ArrayOut<i32>,
    addresses: ArrayOut<i64>,
    types: Values<DatatypeKind>,
    abi: Abi,
) -> Result<()> {
    get(handle)?.description.recipe.ensure_narrow(handle)?;
    // There are no large counts, so the array that stands in for theirs is not written.
    type_get_contents_c(handle, max_integers, max_addresses, 0, max_types, integers, addresses, addresses, types, abi)
}

pub fn type_get_contents_c(
    handle: DatatypeHandle,
    max_integers: i64,
    max_addresses: i64,
    max_large_counts: i64,
    max_types: i64,
    integers: ArrayOut<i32>,
    addresses: ArrayOut<i64>,
    large_counts: ArrayOut<i64>,
    types: Values<DatatypeKind>,
    abi: Abi,
) -> Result<()> {
    let datatype = get(handle)?;
    let recipe = &datatype.description.recipe;
    ensure(recipe.combiner != COMBINER_NAMED, ERR_TYPE, || format!("{handle} is a named type and has no contents"))?;
    let rooms = [max_integers, max_addresses, max_large_counts, max_types];
    let names = ["integers", "addresses", "large_counts", "datatypes"];
    for ((room, needed), name) in rooms.into_iter().zip(lengths(recipe)).zip(names) {
        ensure(room >= needed as i64, ERR_ARG, || format!("max_{name} is {room}, but {needed} are needed"))?;
    }
    integers.write(&recipe.integers_in(abi), usize::MAX)?;
    addresses.write(&recipe.addresses, usize::MAX)?;
    large_counts.write(&recipe.large_counts, usize::MAX)?;
    types.write(&recipe.types.iter().map(Description::hand_out).collect::<Result<Vec<_>>>()?, usize::MAX)
}
