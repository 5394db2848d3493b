//! `ndarray` arrays and views of any strides. Their elements are sent in logical order, the last index fastest.

use std::borrow::Cow;

use ndarray::{ArrayBase, Data, DataMut, Dimension};

use super::{Items, Receivable, Region, Sendable, Sink, Source};
use crate::{Datatype, Error};

fn region<S: Data<Elem: Sendable>, D: Dimension>(
    first: *const S::Elem,
    array: &ArrayBase<S, D>,
) -> Result<Region<'static>, Error> {
    if array.is_standard_layout() {
        return Ok(Region::of(first, array.len()));
    }
    let mut datatype = S::Elem::datatype().clone();
    for (&length, &stride) in array.shape().iter().zip(array.strides()).rev().filter(|(length, _)| **length != 1) {
        let stride = stride.checked_mul(size_of::<S::Elem>() as isize).ok_or(Error::Overflow("ndarray"))?;
        datatype = Datatype::hvector(length, 1, stride, &datatype)?;
    }
    Ok(Region { base: first.cast_mut().cast(), count: 1, items: Items::Typed(Cow::Owned(datatype)) })
}

// SAFETY: the region is exactly the array's elements.
unsafe impl<S: Data<Elem: Sendable>, D: Dimension> Source for ArrayBase<S, D> {
    type Element = S::Elem;

    fn region(&self) -> Result<Region<'_>, Error> {
        region(self.as_ptr(), self)
    }
}

// SAFETY: the elements of a mutable array are all distinct.
unsafe impl<S: DataMut<Elem: Receivable>, D: Dimension> Sink for ArrayBase<S, D> {
    fn region_mut(&mut self) -> Result<Region<'_>, Error> {
        // `as_mut_ptr` unshares a copy-on-write array, which may change its strides, so it comes first.
        region(self.as_mut_ptr(), self)
    }
}
