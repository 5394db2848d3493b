//! Compares the signatures of collective calls across ranks.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::words;
use crate::control::Mark;

/// The marks in each rank's latest report.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    calls: HashMap<(u64, u64), Call>,
    keys: HashMap<u32, Vec<(u64, u64)>>,
    /// Communicators found at fault. All their later calls would be too.
    condemned: HashSet<u64>,
}

/// One collective, on which all ranks seen so far agree.
#[derive(Debug)]
struct Call {
    /// A typed one, if there has been any.
    model: Mark,
    model_rank: u32,
    /// The ranks that hold it now, and whether each used the model's words.
    holders: BTreeMap<u32, bool>,
}

impl Ledger {
    /// Replaces a rank's marks, and describes the earliest that contradicts another rank's.
    pub fn replace(&mut self, rank: u32, mut marks: Vec<Mark>) -> Option<String> {
        for key in self.keys.remove(&rank).unwrap_or_default() {
            if let Some(call) = self.calls.get_mut(&key) {
                call.holders.remove(&rank);
                if call.holders.is_empty() {
                    self.calls.remove(&key);
                }
            }
        }
        marks.sort_by_key(|mark| mark.sequence);
        let mut verdict = None;
        for mark in marks {
            if self.condemned.contains(&mark.communicator) {
                continue;
            }
            let key = (mark.communicator, mark.sequence);
            let new = || Call { model: mark.clone(), model_rank: rank, holders: BTreeMap::new() };
            let call = self.calls.entry(key).or_insert_with(new);
            if !agree(&call.model, &mark) {
                self.condemned.insert(mark.communicator);
                verdict.get_or_insert_with(|| call.describe(rank, &mark));
                continue;
            }
            if call.model.types == 0 && mark.types != 0 {
                call.holders.values_mut().for_each(|alike| *alike = false);
                (call.model, call.model_rank) = (mark.clone(), rank);
            }
            call.holders.insert(rank, mark.text == call.model.text);
            self.keys.entry(rank).or_default().push(key);
        }
        verdict
    }
}

fn agree(a: &Mark, b: &Mark) -> bool {
    a.digest == b.digest && (a.types == b.types || a.types == 0 || b.types == 0)
}

impl Call {
    fn describe(&self, rank: u32, mark: &Mark) -> String {
        let mut others: Vec<u32> = self.holders.iter().filter(|(_, alike)| **alike).map(|(rank, _)| *rank).collect();
        if others.is_empty() {
            others.push(self.model_rank);
        }
        let (others, odd) = (words::ranks(&others), words::ranks(&[rank]));
        let what = if self.model.digest == mark.digest { "types" } else { "calls or arguments" };
        format!(
            "mismatched collective: the {what} differ\n  {others} called {}\n  {odd} called {}",
            self.model.text, mark.text
        )
    }
}
