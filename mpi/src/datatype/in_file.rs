//! How a datatype lies in a file whose representation is not the native one.
//!
//! Its constructors are run again on predefined types of the file's sizes, with no alignment. So displacements that
//! were given in elements are scaled, and those that were given in bytes stay (MPI-5.0, "Datatypes for File
//! Interoperability").

use std::ptr;
use std::sync::Arc;

use ringmesh_datatypes::{Basic, Datatype};
use rustc_hash::FxHashMap;

use super::Description;
use super::construct::{distribution, valid_order, with_marked_bounds};
use super::entries::Sizes;
use crate::abi::*;
use crate::errors::Result;

pub fn layout(description: &Description, sizes: Sizes) -> Result<Datatype> {
    Builder { sizes, built: FxHashMap::default() }.build(description)
}

struct Builder<'a> {
    sizes: Sizes<'a>,
    /// A type may be a part of another any number of times.
    built: FxHashMap<*const Description, Datatype>,
}

impl Builder<'_> {
    fn build(&mut self, mut description: &Description) -> Result<Datatype> {
        while description.recipe.combiner == COMBINER_DUP {
            description = &description.recipe.types[0];
        }
        if let Some(known) = self.built.get(&ptr::from_ref(description)) {
            return Ok(known.clone());
        }
        let layout = match description.predefined() {
            Some((handle, element)) => Datatype::contiguous((self.sizes)(handle, element)?, Basic::Byte.datatype())?,
            None if description.recipe.types.is_empty() => description.layout.clone(),
            None => {
                let parts: Result<Vec<_>> = description.recipe.types.iter().map(|part| self.build(part)).collect();
                construct(description, &parts?)?
            }
        };
        self.built.insert(description, layout.clone());
        Ok(layout)
    }
}

/// Repeats the constructor of `description` on other parts.
fn construct(description: &Description, parts: &[Datatype]) -> Result<Datatype> {
    let (combiner, mut given) = (description.recipe.combiner, description.recipe.arguments());
    let signed = |values: Vec<i64>| Vec::from_iter(values.into_iter().map(|value| value as isize));
    let unsigned = |values: Vec<i64>| Vec::from_iter(values.into_iter().map(|value| value as usize));
    Ok(match combiner {
        COMBINER_CONTIGUOUS => Datatype::contiguous(given.count(), &parts[0]),
        COMBINER_VECTOR => Datatype::vector(given.count(), given.count(), given.counts(1)[0] as isize, &parts[0]),
        COMBINER_HVECTOR => Datatype::hvector(given.count(), given.count(), given.addresses(1)[0] as isize, &parts[0]),
        COMBINER_INDEXED | COMBINER_HINDEXED | COMBINER_STRUCT => {
            let n = given.count();
            let lengths = unsigned(given.counts(n));
            match combiner {
                COMBINER_INDEXED => Datatype::indexed(&lengths, &signed(given.counts(n)), &parts[0]),
                COMBINER_HINDEXED => Datatype::hindexed(&lengths, &signed(given.addresses(n)), &parts[0]),
                _ => {
                    let handle = |part: &Arc<Description>| part.permanent.get().copied().unwrap_or(DATATYPE_NULL);
                    let (at, handles) = (signed(given.addresses(n)), description.recipe.types.iter().map(handle));
                    return with_marked_bounds(
                        Datatype::structure(&lengths, &at, parts)?,
                        &Vec::from_iter(handles),
                        &at,
                    );
                }
            }
        }
        COMBINER_INDEXED_BLOCK => {
            let n = given.count();
            Datatype::indexed_block(given.count(), &signed(given.counts(n)), &parts[0])
        }
        COMBINER_HINDEXED_BLOCK => {
            let n = given.count();
            Datatype::hindexed_block(given.count(), &signed(given.addresses(n)), &parts[0])
        }
        COMBINER_SUBARRAY => {
            let n = given.integers(1)[0] as usize;
            let [sizes, subsizes, starts] = [(); 3].map(|()| unsigned(given.counts(n)));
            Datatype::subarray(&sizes, &subsizes, &starts, valid_order(given.integers(1)[0])?, &parts[0])
        }
        COMBINER_DARRAY => {
            let [size, rank, n] = [(); 3].map(|()| given.integers(1)[0] as usize);
            let (sizes, kinds, arguments) = (unsigned(given.counts(n)), given.integers(n), given.integers(n));
            let distributions = kinds.iter().zip(arguments).map(distribution).collect::<Result<Vec<_>>>()?;
            let grid = Vec::from_iter(given.integers(n).iter().map(|&along| along as usize));
            Datatype::darray(size, rank, &sizes, &distributions, &grid, valid_order(given.integers(1)[0])?, &parts[0])
        }
        COMBINER_RESIZED => {
            Datatype::resized(given.addresses(1)[0] as isize, given.addresses(1)[0] as isize, &parts[0])
        }
        _ => unreachable!("the other combiners make predefined types"),
    }?)
}
