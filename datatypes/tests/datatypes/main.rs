//! Tests of datatypes through their public interface.

mod description;
mod vectors;
