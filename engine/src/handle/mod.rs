//! The handles that the faces hold: an [`Engine`] for a rank, and a [`Comm`] for each of its communicators.

mod collectives;
mod comm;
mod engine;
#[cfg(test)]
mod hostile_tests;
mod lifecycle;
mod messages;
mod order;
mod pipeline;
mod recovery;
mod requests;

pub use comm::Comm;
pub use engine::{Counters, Engine};
pub use messages::{Message, SendMode};
pub(crate) use order::Turn;
pub use recovery::Agreement;
