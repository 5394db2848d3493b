//! Communicators whose ranks have neighbours. Ranks keep their numbers.

mod cartesian;
mod graph;
#[cfg(feature = "ndarray")]
mod halo;

pub use cartesian::CartesianCommunicator;
pub use graph::GraphCommunicator;
