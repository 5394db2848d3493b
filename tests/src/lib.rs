//! Runs Rust functions and C programs as the ranks of real jobs, under a debug install of this checkout.

#[cfg(doctest)]
mod manual;
mod prefix;
mod process;
mod program;

pub use prefix::{prefix, repository, scratch, shielded, tool};
pub use process::{Finish, Outcome};
pub use program::{Job, Program, TRANSPORTS};
