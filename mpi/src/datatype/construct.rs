//! The constructors of derived datatypes.

use std::sync::atomic::Ordering;

use ringmesh_datatypes::{Datatype, Distribution, Order};

use super::decode::Recipe;
use super::{Description, TYPES, Type, get, manage};
use crate::abi::*;
use crate::errors::{Error, Result, natural};

type New = Out<DatatypeHandle>;

fn publish(layout: Datatype, recipe: Recipe, new: New) -> Result<()> {
    let mut elements = recipe.types.iter().filter(|part| part.layout.size() > 0).map(|part| part.element);
    let first = elements.next().unwrap_or_else(|| recipe.types.first().and_then(|part| part.element));
    let element = first.filter(|_| elements.all(|other| other == first));
    new.set(TYPES.insert(|_| Type::new(Description::new(layout, element, recipe), false))?);
    Ok(())
}

fn valid_count(count: i64) -> Result<usize> {
    natural(count, ERR_COUNT, "count")
}

fn valid_length(length: i64) -> Result<usize> {
    natural(length, ERR_ARG, "blocklength")
}

/// An array of lengths, none of them negative.
fn lengths(array: Counts, len: usize) -> Result<Vec<i64>> {
    let given = array.to_vec(len)?;
    if given.iter().fold(0, |signs, length| signs | length) < 0 {
        let index = given.iter().take_while(|&&length| length >= 0).count();
        natural(given[index], ERR_ARG, format_args!("{}[{index}]", array.name()))?;
    }
    Ok(given)
}

fn as_sizes(lengths: &[i64]) -> &[usize] {
    bytemuck::cast_slice(lengths)
}

fn as_offsets(displacements: &[i64]) -> &[isize] {
    bytemuck::cast_slice(displacements)
}

pub(super) fn valid_order(order: i32) -> Result<Order> {
    match order {
        ORDER_C => Ok(Order::C),
        ORDER_FORTRAN => Ok(Order::Fortran),
        _ => Err(Error::new(ERR_ARG, format!("order is {order}, but must be MPI_ORDER_C or MPI_ORDER_FORTRAN"))),
    }
}

pub fn type_contiguous(count: i64, old: DatatypeHandle, new: New, width: Width) -> Result<()> {
    let old = get(old)?;
    let layout = Datatype::contiguous(valid_count(count)?, old.layout())?;
    publish(layout, Recipe::new(COMBINER_CONTIGUOUS, width).counts(&[count]).of(&old), new)
}

pub fn type_vector(count: i64, length: i64, stride: i64, old: DatatypeHandle, new: New, width: Width) -> Result<()> {
    let old = get(old)?;
    let layout = Datatype::vector(valid_count(count)?, valid_length(length)?, stride as isize, old.layout())?;
    publish(layout, Recipe::new(COMBINER_VECTOR, width).counts(&[count, length, stride]).of(&old), new)
}

pub fn type_create_hvector(
    count: i64,
    length: i64,
    stride: i64,
    old: DatatypeHandle,
    new: New,
    width: Width,
) -> Result<()> {
    let old = get(old)?;
    let layout = Datatype::hvector(valid_count(count)?, valid_length(length)?, stride as isize, old.layout())?;
    publish(layout, Recipe::new(COMBINER_HVECTOR, width).counts(&[count, length]).addresses(&[stride]).of(&old), new)
}

pub fn type_indexed(count: i64, blocks: Counts, at: Counts, old: DatatypeHandle, new: New, width: Width) -> Result<()> {
    let (old, blocks) = (get(old)?, lengths(blocks, valid_count(count)?)?);
    let at = at.to_vec(blocks.len())?;
    let layout = Datatype::indexed(as_sizes(&blocks), as_offsets(&at), old.layout())?;
    publish(layout, Recipe::new(COMBINER_INDEXED, width).counts(&[count]).counts(&blocks).counts(&at).of(&old), new)
}

pub fn type_create_hindexed(
    count: i64,
    blocks: Counts,
    at: Counts,
    old: DatatypeHandle,
    new: New,
    width: Width,
) -> Result<()> {
    let (old, blocks) = (get(old)?, lengths(blocks, valid_count(count)?)?);
    let at = at.to_vec(blocks.len())?;
    let layout = Datatype::hindexed(as_sizes(&blocks), as_offsets(&at), old.layout())?;
    publish(layout, Recipe::new(COMBINER_HINDEXED, width).counts(&[count]).counts(&blocks).addresses(&at).of(&old), new)
}

pub fn type_create_indexed_block(
    count: i64,
    length: i64,
    at: Counts,
    old: DatatypeHandle,
    new: New,
    width: Width,
) -> Result<()> {
    let (old, at) = (get(old)?, at.to_vec(valid_count(count)?)?);
    let layout = Datatype::indexed_block(valid_length(length)?, as_offsets(&at), old.layout())?;
    publish(layout, Recipe::new(COMBINER_INDEXED_BLOCK, width).counts(&[count, length]).counts(&at).of(&old), new)
}

pub fn type_create_hindexed_block(
    count: i64,
    length: i64,
    at: Counts,
    old: DatatypeHandle,
    new: New,
    width: Width,
) -> Result<()> {
    let (old, at) = (get(old)?, at.to_vec(valid_count(count)?)?);
    let layout = Datatype::hindexed_block(valid_length(length)?, as_offsets(&at), old.layout())?;
    publish(layout, Recipe::new(COMBINER_HINDEXED_BLOCK, width).counts(&[count, length]).addresses(&at).of(&old), new)
}

pub fn type_create_struct(
    count: i64,
    blocks: Counts,
    at: Counts,
    types: Values<DatatypeKind>,
    new: New,
    width: Width,
) -> Result<()> {
    let blocks = lengths(blocks, valid_count(count)?)?;
    let at = at.to_vec(blocks.len())?;
    let mut recipe = Recipe::new(COMBINER_STRUCT, width).counts(&[count]).counts(&blocks).addresses(&at);
    let types = types.to_vec(blocks.len())?;
    for &member in &types {
        recipe = recipe.of(&*get(member)?);
    }
    let members: Vec<_> = recipe.types.iter().map(|member| member.layout.clone()).collect();
    let layout = Datatype::structure(as_sizes(&blocks), as_offsets(&at), &members)?;
    publish(with_marked_bounds(layout, &types, as_offsets(&at))?, recipe, new)
}

/// Applies `MPI_LB` and `MPI_UB`, the members that set a struct's bounds in programs written for MPI-1.
pub(super) fn with_marked_bounds(layout: Datatype, types: &[DatatypeHandle], at: &[isize]) -> Result<Datatype> {
    let marks = |marker| types.iter().zip(at).filter(move |(member, _)| **member == marker).map(|(_, at)| *at);
    let (lower, upper) = (marks(LB).min(), marks(UB).max());
    if lower.is_none() && upper.is_none() {
        return Ok(layout);
    }
    let upper = upper.unwrap_or(layout.lower_bound() + layout.extent());
    let lower = lower.unwrap_or(layout.lower_bound());
    Ok(Datatype::resized(lower, upper.wrapping_sub(lower), &layout)?)
}

pub fn type_create_subarray(
    ndims: i32,
    sizes: Counts,
    subsizes: Counts,
    starts: Counts,
    order: i32,
    old: DatatypeHandle,
    new: New,
    width: Width,
) -> Result<()> {
    let (old, n) = (get(old)?, natural(ndims, ERR_ARG, "ndims")?);
    let (sizes, subsizes, starts) = (lengths(sizes, n)?, lengths(subsizes, n)?, lengths(starts, n)?);
    let layout = Datatype::subarray(
        as_sizes(&sizes),
        as_sizes(&subsizes),
        as_sizes(&starts),
        valid_order(order)?,
        old.layout(),
    )?;
    let recipe = Recipe::new(COMBINER_SUBARRAY, width).integers(&[ndims]);
    publish(layout, recipe.counts(&[sizes, subsizes, starts].concat()).integers(&[order]).of(&old), new)
}

pub(super) fn distribution((&kind, &argument): (&i32, &i32)) -> Result<Distribution> {
    let block = || (argument != DISTRIBUTE_DFLT_DARG).then(|| natural(argument, ERR_ARG, "a darg")).transpose();
    match kind {
        DISTRIBUTE_BLOCK => Ok(Distribution::Block(block()?)),
        DISTRIBUTE_CYCLIC => Ok(Distribution::Cyclic(block()?)),
        DISTRIBUTE_NONE => Ok(Distribution::None),
        _ => Err(Error::new(ERR_ARG, format!("{kind} is not a distribution"))),
    }
}

pub fn type_create_darray(
    size: i32,
    rank: i32,
    ndims: i32,
    sizes: Counts,
    kinds: Values<kind::Distribution>,
    arguments: Values<kind::Darg>,
    grid: Array<i32>,
    order: i32,
    old: DatatypeHandle,
    new: New,
    width: Width,
) -> Result<()> {
    let (old, n) = (get(old)?, natural(ndims, ERR_ARG, "ndims")?);
    let (sizes, kinds, arguments) = (lengths(sizes, n)?, kinds.to_vec(n)?, arguments.to_vec(n)?);
    let layout = Datatype::darray(
        natural(size, ERR_ARG, "size")?,
        natural(rank, ERR_RANK, "rank")?,
        as_sizes(&sizes),
        &kinds.iter().zip(&arguments).map(distribution).collect::<Result<Vec<_>>>()?,
        as_sizes(&lengths(grid.into(), n)?),
        valid_order(order)?,
        old.layout(),
    )?;
    let recipe = Recipe::new(COMBINER_DARRAY, width).integers(&[size, rank, ndims]).counts(&sizes);
    publish(layout, recipe.integers(&[&kinds, &arguments, grid.slice(n)?, &[order]].concat()).of(&old), new)
}

pub fn type_create_resized(old: DatatypeHandle, lower_bound: i64, extent: i64, new: New, width: Width) -> Result<()> {
    let old = get(old)?;
    let layout = Datatype::resized(lower_bound as isize, extent as isize, old.layout())?;
    publish(layout, Recipe::new(COMBINER_RESIZED, width).addresses(&[lower_bound, extent]).of(&old), new)
}

pub fn type_dup(handle: DatatypeHandle, new: New) -> Result<()> {
    let old = get(handle)?.share();
    publish(old.layout().dup(), Recipe::new(COMBINER_DUP, Width::Int).of(&old), new)?;
    let duplicate = get(new.get())?.share();
    duplicate.committed.store(old.committed.load(Ordering::Relaxed), Ordering::Relaxed);
    old.attributes.copy_to(handle, &duplicate.attributes).inspect_err(|_| {
        // The failure of the copy function is the one to report.
        let _ = manage::type_free(new);
        new.set(DATATYPE_NULL);
    })
}
