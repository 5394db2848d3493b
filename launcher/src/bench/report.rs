//! The results as a table, and as JSON.

use std::collections::BTreeSet;

use super::case::{Member, Timing, name_of};
use super::{Collective, Row};

/// Such as "4 ranks on a, b; shared memory and TCP".
pub(crate) fn describe_job(ranks: &[Member]) -> String {
    let hosts = Vec::from_iter(BTreeSet::from_iter(ranks.iter().map(|rank| rank.host.as_str())));
    let sharing = ranks.iter().filter(|rank| rank.shared_memory).count();
    let place = if hosts.len() <= 4 { hosts.join(", ") } else { format!("{} hosts", hosts.len()) };
    match (ranks.len(), sharing) {
        (1, _) => format!("1 rank on {place}"),
        (size, 0) => format!("{size} ranks on {place}, over TCP"),
        (size, _) if sharing == size && hosts.len() == 1 => format!("{size} ranks on {place}, over shared memory"),
        (size, _) => format!("{size} ranks on {place}, over shared memory and TCP"),
    }
}

fn columns(case: [&str; 5], timings: [[&str; 4]; 2], algorithm: &str) -> String {
    let [size, count, element, op, root] = case;
    let [first, second] =
        timings.map(|[time, algbw, busbw, wrong]| format!("{time:>10} {algbw:>7} {busbw:>7} {wrong:>6}"));
    format!("{size:>11} {count:>11} {element:>5} {op:>5} {root:>4} {first} {second}  {algorithm}").trim_end().to_owned()
}

pub(super) fn heading(collective: Collective) -> String {
    let names =
        columns(["size", "count", "type", "redop", "root"], [["time", "algbw", "busbw", "#wrong"]; 2], "algorithm");
    let units = columns(["(B)", "(elements)", "", "", ""], [["(us)", "(GB/s)", "(GB/s)", ""]; 2], "");
    format!("#\n# {:<42}{:^34}{:>20}\n#{names}\n#{units}\n", name_of(&collective), "out-of-place", "in-place")
}

pub(super) fn line(row: &Row) -> String {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let case = [
        row.bytes.to_string(),
        row.count.to_string(),
        or_dash(row.element.as_ref().map(name_of)),
        or_dash(row.op.as_ref().map(name_of)),
        or_dash(row.root.map(|root| root.to_string())),
    ];
    let cells = |Timing { time_us, algbw_gb_s, busbw_gb_s, wrong, .. }| {
        [format!("{time_us:.2}"), format!("{algbw_gb_s:.2}"), format!("{busbw_gb_s:.2}"), wrong.to_string()]
    };
    let timings =
        [row.out_of_place, row.in_place].map(|timing| timing.map_or_else(|| ["-"; 4].map(String::from), cells));
    let timings = timings.each_ref().map(|cells| cells.each_ref().map(String::as_str));
    format!(" {}\n", columns(case.each_ref().map(String::as_str), timings, &or_dash(row.algorithm.clone())))
}

pub(super) fn summary(rows: &[Row], wrong: u64) -> String {
    let bandwidths: Vec<f64> =
        rows.iter().filter(|row| row.bytes > 0).flat_map(Row::timings).map(|timing| timing.busbw_gb_s).collect();
    let mut text = format!("#\n# Wrong elements: {wrong}\n");
    if let Some(peak) = bandwidths.iter().copied().reduce(f64::max) {
        let mean = bandwidths.iter().sum::<f64>() / bandwidths.len() as f64;
        text += &format!("# Bus bandwidth: {mean:.2} GB/s on average, {peak:.2} GB/s at best");
    }
    text
}

pub(super) fn json(ranks: &[Member], rows: &[Row]) -> String {
    format!("{:#}", serde_json::json!({ "version": ringmesh_bootstrap::VERSION, "ranks": ranks, "results": rows }))
}

/// In the largest unit of which it is a whole number, such as "64 KiB".
pub(crate) fn in_units(bytes: usize) -> String {
    let power = if bytes == 0 { 0 } else { (bytes.trailing_zeros() / 10).min(3) };
    format!("{} {}", bytes >> (10 * power), ["B", "KiB", "MiB", "GiB"][power as usize])
}
