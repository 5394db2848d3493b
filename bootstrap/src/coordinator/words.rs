//! The phrases from which messages are made.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::Exit;

/// Longer lists are cut short, so that a table of thousands of ranks fits a screen.
const MOST_RUNS: usize = 12;
const MOST_HOSTS: usize = 3;

/// "rank 2", "ranks 0, 1 and 3" or "ranks 0-5 and 9", from sorted ranks.
pub(crate) fn ranks(ranks: &[u32]) -> String {
    let mut parts = Vec::new();
    let mut named = 0;
    for run in ranks.chunk_by(|a, b| a.checked_add(1) == Some(*b)).take(MOST_RUNS) {
        named += run.len();
        match run {
            [first, _, .., last] => parts.push(format!("{first}-{last}")),
            _ => parts.extend(run.iter().map(u32::to_string)),
        }
    }
    let rest = if named < ranks.len() { format!(" (and {} more)", ranks.len() - named) } else { String::new() };
    let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
    match parts.split_last() {
        None => "no rank".to_owned(),
        Some((only, [])) => format!("{noun} {only}"),
        Some((last, others)) => format!("{noun} {} and {last}{rest}", others.join(", ")),
    }
}

pub(super) fn have(ranks: &[u32]) -> &'static str {
    if ranks.len() == 1 { "has" } else { "have" }
}

/// The distinct known hosts, in order of appearance.
pub(super) fn hosts<'a>(hosts: impl Iterator<Item = &'a str>) -> String {
    let mut seen = std::collections::HashSet::new();
    let hosts: Vec<&str> = hosts.filter(|host| !host.is_empty() && seen.insert(*host)).collect();
    match hosts.split_at_checked(MOST_HOSTS) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} (and {} more)", shown.join(", "), rest.len()),
        _ => hosts.join(", "),
    }
}

pub(crate) fn seconds(duration: Duration) -> String {
    let decimals = if duration < Duration::from_millis(100) { 3 } else { 1 };
    let number = format!("{:.decimals$}", duration.as_secs_f64());
    format!("{} s", number.trim_end_matches('0').trim_end_matches('.'))
}

pub(super) fn exit(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("exited with status {code}"),
        Exit::Signal(number) => match Signal::try_from(number) {
            Ok(signal) => format!("was killed by {signal} (signal {number})"),
            Err(_) => format!("was killed by signal {number}"),
        },
    }
}

/// Whether the other ranks are expected to enter a call of this name too. It only chooses between two phrases.
pub(super) fn is_collective(call: &str) -> bool {
    let call = call.to_ascii_lowercase();
    let kinds = "reduce barrier cast gather scatter alltoall all_to_all scan split dup create free fence finalize";
    kinds.split(' ').any(|kind| call.contains(kind))
}
