//! The repository's own tasks. They are a library too, so that tests can install what they test.

mod chaos;
mod fortran;
mod front;
mod install;
mod man;

pub use chaos::chaos;
pub use install::{Profile, install};
