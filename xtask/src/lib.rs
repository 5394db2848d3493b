//! The repository's own tasks. They are a library too, so that tests can install what they test.

mod chaos;
mod fortran;
mod front;
mod install;
mod man;
mod wheel;

pub use chaos::chaos;
pub use install::{Profile, install};
pub use wheel::{Platform, wheel};
