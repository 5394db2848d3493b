//! Tests of datatypes through their public interface.

mod description;
mod elements;
#[cfg(feature = "ndarray")]
mod ndarray_views;
mod vectors;
mod views;
