//! Tests of datatypes through their public interface.

mod description;
mod elements;
mod examples;
mod limits;
mod naive;
mod ndarray_views;
mod properties;
mod vectors;
mod views;
