//! Compares the signatures of collective calls across ranks.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::words;
use crate::control::CollectiveCall;

/// The collectives in each rank's latest report.
#[derive(Debug, Default)]
pub(super) struct SignatureTable {
    calls: HashMap<(u64, u64), Agreed>,
    keys: HashMap<u32, Vec<(u64, u64)>>,
    /// Communicators with a mismatch. Their later calls are not compared.
    mismatched: HashSet<u64>,
}

/// One collective, on which all ranks seen so far agree.
#[derive(Debug)]
struct Agreed {
    /// One rank's call, with types if any rank gave them.
    reference: CollectiveCall,
    reference_rank: u32,
    /// The ranks that hold it now, and whether each used the reference's text.
    holders: BTreeMap<u32, bool>,
}

impl SignatureTable {
    /// Replaces a rank's calls, and describes the earliest that contradicts another rank's.
    pub fn replace(&mut self, rank: u32, mut latest: Vec<CollectiveCall>) -> Option<String> {
        for key in self.keys.remove(&rank).unwrap_or_default() {
            if let Some(call) = self.calls.get_mut(&key) {
                call.holders.remove(&rank);
                if call.holders.is_empty() {
                    self.calls.remove(&key);
                }
            }
        }
        latest.sort_by_key(|reported| reported.sequence);
        let mut verdict = None;
        for reported in latest {
            if self.mismatched.contains(&reported.communicator) {
                continue;
            }
            let key = (reported.communicator, reported.sequence);
            let new = || Agreed { reference: reported.clone(), reference_rank: rank, holders: BTreeMap::new() };
            let call = self.calls.entry(key).or_insert_with(new);
            if !agree(&call.reference, &reported) {
                self.mismatched.insert(reported.communicator);
                verdict.get_or_insert_with(|| call.describe(rank, &reported));
                continue;
            }
            if call.reference.types == 0 && reported.types != 0 {
                call.holders.values_mut().for_each(|alike| *alike = false);
                (call.reference, call.reference_rank) = (reported.clone(), rank);
            }
            call.holders.insert(rank, reported.text == call.reference.text);
            self.keys.entry(rank).or_default().push(key);
        }
        verdict
    }
}

fn agree(a: &CollectiveCall, b: &CollectiveCall) -> bool {
    a.digest == b.digest && (a.types == b.types || a.types == 0 || b.types == 0)
}

impl Agreed {
    fn describe(&self, rank: u32, reported: &CollectiveCall) -> String {
        let mut others: Vec<u32> = self.holders.iter().filter(|(_, alike)| **alike).map(|(rank, _)| *rank).collect();
        if others.is_empty() {
            others.push(self.reference_rank);
        }
        let (others, odd) = (words::ranks(&others), words::ranks(&[rank]));
        let what = if self.reference.digest == reported.digest { "types" } else { "calls or arguments" };
        format!(
            "mismatched collective: the {what} differ\n  {others} called {}\n  {odd} called {}",
            self.reference.text, reported.text
        )
    }
}
