//! The names of the families of plans.

use std::fmt;
use std::str::FromStr;

/// A family of plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    /// One round: data goes straight to every rank that needs it.
    Direct,
    /// Two rounds: to rank 0 and back.
    Star,
    /// Two rounds: each rank reduces one shard and hands it out.
    Sharded,
    /// As `Sharded`, but the shards arrive one at a time and are reduced on arrival.
    Pairwise,
    /// Each rank talks to its neighbours only.
    Ring,
    /// Recursive doubling.
    Doubling,
    /// Recursive halving, then doubling.
    Halving,
    /// A binomial tree.
    Tree,
    /// Bruck's exchanges at doubling distances, for any number of ranks.
    Bruck,
    /// The dissemination barrier.
    Dissemination,
    /// Within each host first, so that data crosses the network as seldom as possible.
    Hierarchical,
}

impl Algorithm {
    /// Every family.
    pub const ALL: [Algorithm; 11] = [
        Algorithm::Direct,
        Algorithm::Star,
        Algorithm::Sharded,
        Algorithm::Pairwise,
        Algorithm::Ring,
        Algorithm::Doubling,
        Algorithm::Halving,
        Algorithm::Tree,
        Algorithm::Bruck,
        Algorithm::Dissemination,
        Algorithm::Hierarchical,
    ];

    /// The name that users type.
    pub const fn name(self) -> &'static str {
        match self {
            Algorithm::Direct => "direct",
            Algorithm::Star => "star",
            Algorithm::Sharded => "sharded",
            Algorithm::Pairwise => "pairwise",
            Algorithm::Ring => "ring",
            Algorithm::Doubling => "doubling",
            Algorithm::Halving => "halving",
            Algorithm::Tree => "tree",
            Algorithm::Bruck => "bruck",
            Algorithm::Dissemination => "dissemination",
            Algorithm::Hierarchical => "hierarchical",
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// A name that is no [`Algorithm`]. Its message lists those that are.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{}` is not an algorithm; the choices are auto, {}", .0, Algorithm::ALL.map(Algorithm::name).join(", "))]
pub struct UnknownAlgorithm(String);

impl FromStr for Algorithm {
    type Err = UnknownAlgorithm;

    fn from_str(name: &str) -> Result<Algorithm, UnknownAlgorithm> {
        Algorithm::ALL.into_iter().find(|known| known.name() == name).ok_or_else(|| UnknownAlgorithm(name.to_owned()))
    }
}
