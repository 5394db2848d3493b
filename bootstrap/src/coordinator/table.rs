//! What each rank is doing, for verdicts and for `ringmesh ps`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::words;

/// Up to this many ranks that wait for each other get a row each, which shows the cycle.
const LONGEST_CYCLE_SHOWN: usize = 8;

/// The state of a job. As text, ranks in the same state share a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// One entry for each rank, in order.
    pub ranks: Vec<RankRow>,
}

/// The state of one rank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RankRow {
    /// Its rank in the job.
    pub rank: u32,
    /// Its host.
    pub host: String,
    /// Its process, once it has joined.
    pub pid: Option<u32>,
    /// What it is doing.
    pub state: Activity,
    /// The call in which it waits.
    pub call: Option<String>,
    /// That call's arguments, or how the process ended.
    pub detail: Option<String>,
    /// That call's source line.
    pub location: Option<String>,
    /// The ranks that it waits for.
    pub waits_for: Vec<u32>,
    /// How long it has waited.
    pub waited_seconds: Option<f64>,
}

/// What a rank is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    /// It runs, and has not called init.
    #[default]
    Starting,
    /// It waits in init for the others.
    Joining,
    /// It runs outside the library.
    Computing,
    /// It is blocked in a call.
    Waiting,
    /// A signal or a debugger has stopped it.
    Stopped,
    /// It has finalized.
    Finalized,
    /// Its process ended without finalizing.
    Exited,
    /// It left the job without finalizing, or its host was lost.
    Lost,
}

const HEADINGS: [&str; 6] = ["RANK", "HOST", "STATE", "WAITS FOR", "TIME", "AT"];

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows: Vec<[String; 6]> = self.groups().iter().map(|group| cells(group)).collect();
        let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let columns: Vec<(usize, usize)> =
            (0..HEADINGS.len()).filter(|&c| widest(c) > 0).map(|c| (c, widest(c).max(HEADINGS[c].len()))).collect();
        let line = |cells: &[String; 6]| {
            let padded: String = columns.iter().map(|&(column, width)| format!("  {:width$}", cells[column])).collect();
            padded.trim_end().to_owned()
        };
        f.write_str(&line(&HEADINGS.map(str::to_owned)))?;
        rows.iter().try_for_each(|row| write!(f, "\n{}", line(row)))
    }
}

impl Table {
    fn groups(&self) -> Vec<Vec<&RankRow>> {
        let alike = group_by(&self.ranks, |row| (row.state, &row.call, &row.detail, &row.location));
        let mut groups = Vec::new();
        for group in alike {
            let is_cycle = group.len() <= LONGEST_CYCLE_SHOWN && outsiders(&group).is_empty();
            if is_cycle {
                groups.extend(group_by(group, |row| &row.waits_for));
            } else {
                groups.push(group);
            }
        }
        groups.sort_by_key(|group| group[0].rank);
        groups
    }
}

fn group_by<'a, K: Ord>(
    rows: impl IntoIterator<Item = &'a RankRow>,
    key: impl Fn(&'a RankRow) -> K,
) -> Vec<Vec<&'a RankRow>> {
    let mut groups: BTreeMap<K, Vec<&RankRow>> = BTreeMap::new();
    for row in rows {
        groups.entry(key(row)).or_default().push(row);
    }
    groups.into_values().collect()
}

/// The ranks outside `group` for which it waits.
fn outsiders(group: &[&RankRow]) -> Vec<u32> {
    let mut awaited: BTreeSet<u32> = group.iter().flat_map(|row| &row.waits_for).copied().collect();
    for row in group {
        awaited.remove(&row.rank);
    }
    awaited.into_iter().collect()
}

fn cells(group: &[&RankRow]) -> [String; 6] {
    let first = group[0];
    let state = match (first.state, first.call.as_deref().unwrap_or("a call"), &first.detail) {
        (Activity::Starting, ..) => "running, before init".to_owned(),
        (Activity::Joining, ..) => "in init".to_owned(),
        (Activity::Computing, ..) => "computing".to_owned(),
        (Activity::Waiting, call, None) => format!("in {call}"),
        (Activity::Waiting, call, Some(detail)) => format!("in {call} ({detail})"),
        (Activity::Stopped, ..) => "stopped".to_owned(),
        (Activity::Finalized, ..) => "finalized".to_owned(),
        (Activity::Exited, _, detail) => detail.as_deref().unwrap_or("exited").to_owned(),
        (Activity::Lost, ..) => "lost".to_owned(),
    };
    let waits_for = match outsiders(group) {
        outsiders if !outsiders.is_empty() => words::ranks(&outsiders),
        _ if first.waits_for.is_empty() => String::new(),
        _ if group.len() == 1 => "itself".to_owned(),
        _ => "each other".to_owned(),
    };
    let waited = group.iter().filter_map(|row| Duration::try_from_secs_f64(row.waited_seconds?).ok()).max();
    [
        words::ranks(&group.iter().map(|row| row.rank).collect::<Vec<_>>()),
        words::hosts(group.iter().map(|row| row.host.as_str())),
        state,
        waits_for,
        waited.map(words::seconds).unwrap_or_default(),
        first.location.clone().unwrap_or_default(),
    ]
}
