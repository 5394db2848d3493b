//! How a job gets new peers while it runs: by spawning them, or by meeting them at a port.
//!
//! The ranks that start together are a world. A launcher numbers the ranks of each world that it spawns onward from
//! the last, so one job has one coordinator, one secret and one numbering, however many worlds it has.

mod messages;

pub use messages::{Answer, Ask, Contact, Introduction, SpawnProgram, SpawnRequest, World};
