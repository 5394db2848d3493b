//! The repository's own tasks. They are a library too, so that tests can install what they test.

mod install;

pub use install::{Profile, install};
