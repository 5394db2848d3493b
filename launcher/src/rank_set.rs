//! Sets of ranks, as runs of consecutive numbers.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Prints and parses as `0-3,8`. All the ranks of a job take as little room as one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankSet {
    /// The first and last rank of each run, in rising order. No two runs touch.
    runs: Vec<(u32, u32)>,
}

impl RankSet {
    pub(crate) fn all() -> RankSet {
        RankSet { runs: vec![(0, u32::MAX)] }
    }

    pub(crate) fn runs(&self) -> &[(u32, u32)] {
        &self.runs
    }

    pub(crate) fn contains(&self, rank: u32) -> bool {
        self.runs.get(self.runs.partition_point(|&(_, last)| last < rank)).is_some_and(|&(first, _)| first <= rank)
    }

    /// The members that are less than `limit`.
    pub(crate) fn below(&self, limit: u32) -> impl Iterator<Item = u32> {
        self.runs.iter().flat_map(move |&(first, last)| first..limit.min(last.saturating_add(1)))
    }

    /// `rank 2` or `ranks 2-5`.
    pub(crate) fn with_noun(&self) -> String {
        match self.runs[..] {
            [(first, last)] if first == last => format!("rank {first}"),
            _ => format!("ranks {self}"),
        }
    }

    fn from_runs(mut runs: Vec<(u32, u32)>) -> RankSet {
        runs.sort_unstable();
        runs.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        RankSet { runs }
    }
}

impl FromIterator<u32> for RankSet {
    fn from_iter<Ranks: IntoIterator<Item = u32>>(ranks: Ranks) -> RankSet {
        RankSet::from_runs(ranks.into_iter().map(|rank| (rank, rank)).collect())
    }
}

impl FromStr for RankSet {
    type Err = String;

    fn from_str(text: &str) -> Result<RankSet, String> {
        let run = |run: &str| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            first.trim().parse().ok().zip(last.trim().parse().ok()).filter(|(first, last)| first <= last)
        };
        match text {
            "all" => Ok(RankSet::all()),
            "none" => Ok(RankSet::default()),
            _ => (text.split(',').map(run).collect::<Option<_>>().map(RankSet::from_runs))
                .ok_or_else(|| "it must be all, none, or ranks such as 0,2-5".to_owned()),
        }
    }
}

impl fmt::Display for RankSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run =
            |&(first, last): &(u32, u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
        formatter.write_str(&self.runs.iter().map(run).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::RankSet;

    #[test]
    fn runs_are_sorted_and_joined() {
        let set: RankSet = "8,2-3,0-1,3,10-11".parse().unwrap();
        assert_eq!(set.to_string(), "0-3,8,10-11");
        assert_eq!(set, [11, 10, 8, 3, 2, 1, 0].into_iter().collect());
        assert_eq!(Vec::from_iter((0..20).filter(|&rank| set.contains(rank))), Vec::from_iter(set.below(20)));
        assert_eq!(Vec::from_iter(RankSet::all().below(2)), [0, 1]);
        assert!(["", "3-1", "a", "1,,2", "-1"].iter().all(|text| text.parse::<RankSet>().is_err()));
    }
}
